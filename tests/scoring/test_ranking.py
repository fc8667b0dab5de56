from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from runoff_cli.scoring.metrics import compute_nse
from runoff_cli.scoring.ranking import compute_mean_ranks
from runoff_cli.scoring.significance import (
    apply_holm_correction,
    compute_nse_gain,
    run_friedman_test,
    run_pairwise_wilcoxon,
)

# The ranks of Table 6 in Demsar (2006), Journal of Machine Learning Research 7, 1-30.
DEMSAR_RANKS = np.array([
    [4, 3, 2, 1], [1, 2, 3, 4], [4, 1, 2, 3], [4, 1, 3, 2], [4, 2, 3, 1], [1, 2.5, 4, 2.5], [3, 2, 4, 1],
    [2.5, 2.5, 4, 1], [4, 3, 2, 1], [2.5, 2.5, 2.5, 2.5], [4, 2.5, 1, 2.5], [3, 2, 4, 1], [4, 1, 2, 3],
    [3, 1, 4, 2],
])  # fmt: skip


def test_mean_ranks_reproduce_the_top_five_of_ouahrane_table_5():
    # As published in Anaraki et al. (2023), doi:10.3390/w15203576.
    published = pd.read_csv(Path(__file__).with_name("ouahrane_table5.csv"))
    mean_ranks, top_five = compute_mean_ranks(published), published["friedman"].nsmallest(5)
    assert mean_ranks.nsmallest(5).index.tolist() == top_five.index.tolist()
    np.testing.assert_allclose(mean_ranks[top_five.index], top_five, atol=1e-4)


def test_friedman_test_reproduces_the_demsar_example():
    result = run_friedman_test(DEMSAR_RANKS)
    np.testing.assert_allclose(result.mean_ranks, [3.143, 2.000, 2.893, 1.964], atol=1e-3)
    assert result.critical_difference == pytest.approx(1.25, abs=0.1)  # the published value is asymptotic
    # The paper does not correct for ties: three pairs and one group of four, among 14 rows of 4.
    uncorrected = result.chi_square * (1 - (3 * (2**3 - 2) + (4**3 - 4)) / (14 * (4**3 - 4)))
    assert uncorrected == pytest.approx(9.28, abs=0.005)


def test_iman_davenport_f_equals_the_anova_of_the_ranks():
    ranks = stats.rankdata(np.random.default_rng(0).normal([0, 0.3, 0.8], size=(60, 3)), axis=1)
    between_variance = 60 * ((ranks.mean(axis=0) - 2) ** 2).sum() / 2
    within_variance = ((ranks - ranks.mean(axis=0)) ** 2).sum() / (2 * 59)
    result = run_friedman_test(ranks)
    assert result.f_statistic == pytest.approx(between_variance / within_variance)
    assert result.p_value == pytest.approx(stats.f.sf(between_variance / within_variance, 2, 118))


@pytest.mark.parametrize("seed", range(4))
def test_friedman_and_wilcoxon_tests_match_scipy(seed):
    losses = np.random.default_rng(seed).normal([0, 0.2, 0.5, 1], size=(25, 4)).round(1)
    assert run_friedman_test(losses).chi_square == pytest.approx(stats.friedmanchisquare(*losses.T).statistic)
    for first, second, p, adjusted in run_pairwise_wilcoxon(losses):
        assert p == pytest.approx(stats.wilcoxon(losses[:, first], losses[:, second]).pvalue)
        assert adjusted >= p


def test_holm_correction_matches_a_hand_calculation():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_identical_models_have_p_value_one():
    assert run_friedman_test(np.ones((5, 3))).p_value == run_pairwise_wilcoxon(np.ones((5, 2)))[0][3] == 1


@pytest.mark.parametrize(("block_count", "model_count"), [(2, 2), (7, 2), (3, 3), (5, 3), (3, 4), (7, 3)])
def test_friedman_p_value_with_few_blocks_matches_full_enumeration(block_count, model_count):
    losses = np.random.default_rng(block_count).normal(np.arange(model_count), size=(block_count, model_count))
    dispersion = ((stats.rankdata(losses, axis=1).sum(axis=0)) ** 2).sum()
    orderings = np.array(list(product(permutations(range(1, model_count + 1)), repeat=block_count)))
    expected = np.mean((orderings.sum(axis=1) ** 2).sum(axis=1) >= dispersion)
    tolerance = 0.005 if block_count * model_count > 15 else 1e-9
    assert run_friedman_test(losses).p_value == pytest.approx(expected, abs=tolerance)


def test_two_blocks_cannot_reach_significance():
    result = run_friedman_test(np.array([[1.0, 2], [1, 2]]))
    assert (result.p_value, result.least_p) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("model_count", [2, 3, 6])
@pytest.mark.parametrize("block_count", [2, 4, 6, 9, 20, 51])
def test_friedman_false_positive_rate_is_at_most_nominal(block_count, model_count):
    samples = np.random.default_rng(0).normal(size=(2000, block_count, model_count))
    results = [run_friedman_test(losses) for losses in samples]
    assert np.mean([result.p_value < 0.05 for result in results]) <= 0.06
    assert np.mean([np.ptp(result.mean_ranks) > result.critical_difference + 1e-9 for result in results]) <= 0.06


def simulate_gain(rng, year_count, error_ratio=1.0):
    """Compare two models whose errors are proportional to a flow that varies widely between years."""
    years = np.repeat(np.arange(year_count), 12)
    observed = rng.lognormal(0, 1, year_count)[years] * rng.gamma(1, 3, len(years))
    simulated, baseline = (observed * (1 + scale * rng.normal(0, 0.3, len(years))) for scale in (1, error_ratio))
    result = compute_nse_gain(observed=observed, simulated=simulated, baseline=baseline, years=years)
    model_nse, baseline_nse = (compute_nse(observed=observed, simulated=flow) for flow in (simulated, baseline))
    assert result.nse == pytest.approx(model_nse - baseline_nse)
    return result


@pytest.mark.parametrize("year_count", [5, 6, 10])
def test_nse_gain_has_power_and_a_nominal_false_positive_rate(year_count):
    rng = np.random.default_rng(0)
    assert np.mean([simulate_gain(rng, year_count).is_significant for _ in range(2000)]) <= 0.06
    power = np.mean([simulate_gain(rng, year_count, error_ratio=4).is_significant for _ in range(50)])
    assert power == 0 if year_count == 5 else power > 0.85


def test_nse_gain_from_a_single_flood_is_not_significant():
    observed, years = np.tile([1.0, 2], 15), np.repeat(np.arange(15), 2)
    baseline = observed + np.append(np.zeros(29), 50)
    result = compute_nse_gain(observed=observed, simulated=observed + 0.1 + years / 99, baseline=baseline, years=years)
    assert (result.nse > 0, result.p_value < 0.05, result.is_significant) == (True, True, False)
