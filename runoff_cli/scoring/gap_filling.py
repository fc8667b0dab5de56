"""Metrics of how well imputed flow preserves volume, variance, and high and low quantiles."""

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.scoring.metrics import compute_nse, compute_pbias


def score_gap_filling(*, observed: Floats, simulated: Floats, blocks: Ints) -> dict[str, float]:
    """Score imputed flow against the observations that were held out.

    Parameters
    ----------
    observed, simulated
        Observed and imputed flow.
    blocks
        Label of each row's cross-validation block.

    Returns
    -------
    dict
        The NSE, and errors in percent of the observed statistic, positive for overestimation.
        `median_block_volume_error` is the median of the blocks' absolute volume errors.
    """
    block_masks = (blocks == block for block in np.unique(blocks))
    volume_errors = [abs(compute_pbias(observed=observed[rows], simulated=simulated[rows])) for rows in block_masks]
    return {
        "nse": compute_nse(observed=observed, simulated=simulated),
        "volume_error": _compute_percent_error(simulated.sum(), observed.sum()),
        "median_block_volume_error": float(np.nanmedian(volume_errors)),
        "variance_error": _compute_percent_error(simulated.var(), observed.var()),
        "high_flow_error": _compute_percent_error(np.quantile(simulated, 0.95), np.quantile(observed, 0.95)),
        "low_flow_error": _compute_percent_error(np.quantile(simulated, 0.05), np.quantile(observed, 0.05)),
    }


def _compute_percent_error(simulated: np.floating, observed: np.floating) -> float:
    return float(100 * (simulated / observed - 1)) if observed else np.nan
