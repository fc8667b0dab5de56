import numpy as np
import pytest

from runoff_cli.scoring.gap_filling import score_gap_filling


def test_gap_filling_scores_match_a_hand_calculation():
    observed, blocks = np.arange(1.0, 102), np.repeat([0, 1, 2], [50, 50, 1])
    scores = score_gap_filling(observed=observed, simulated=0.5 * observed + 10, blocks=blocks)
    assert scores == pytest.approx(
        {
            "nse": 1 - (15.5**2 + 850 / 4) / 850,  # the bias is 15.5, and the variance 850
            "volume_error": 100 * (35.5 / 51 - 1),
            "median_block_volume_error": 100 * (1 - 47.75 / 75.5),  # of 10.8, 36.8 and 40.1%
            "variance_error": -75,
            "high_flow_error": 100 * (58 / 96 - 1),
            "low_flow_error": 100 * (13 / 6 - 1),
        }
    )
