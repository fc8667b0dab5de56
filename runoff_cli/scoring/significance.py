"""Significance tests of differences between models. Rows are blocks (catchments or water years), columns are models.

With few blocks the asymptotic approximations give too many false positives, so these are exact or permutation tests.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations
from math import factorial, lgamma

import numpy as np
lazy from scipy import stats

from runoff_cli.arrays import Floats, Ints, Mask

ALPHA = 0.05
PERMUTATION_COUNT = 19_999
MAX_PERMUTATION_BLOCKS = 50  # with more blocks, Iman and Davenport's F test has its nominal error rate
ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class FriedmanResult:
    """The result of Friedman's test.

    Attributes
    ----------
    mean_ranks
        Each model's mean rank over the blocks. 1 is best.
    chi_square, f_statistic
        Friedman's statistic, corrected for ties, and Iman and Davenport's F.
    p_value
        The p-value under the null hypothesis that the models are equivalent.
    critical_difference
        Nemenyi's critical difference between two mean ranks, at `ALPHA`.
    least_p
        The smallest attainable p-value, which results if every block ranks the models identically.
    """

    mean_ranks: Floats
    chi_square: float
    f_statistic: float
    p_value: float
    critical_difference: float
    least_p: float


def run_friedman_test(losses: Floats) -> FriedmanResult:
    """Run Friedman's test, corrected for ties, and compute Nemenyi's critical difference (Demsar 2006).

    With two models or at most `MAX_PERMUTATION_BLOCKS` blocks, the p-value is the fraction of within-block permutations
    whose rank sums are at least as dispersed. The critical difference is then the range of mean ranks that at most
    `ALPHA` of the permutations exceed. Otherwise both are asymptotic.

    Parameters
    ----------
    losses
        Shape (blocks, models). The lowest loss in a block has rank 1.

    Returns
    -------
    FriedmanResult
        The mean ranks and the test statistics.
    """
    n, k = losses.shape  # blocks and models, in Demsar's notation
    ranks = stats.rankdata(losses, axis=1)
    centred_ranks = ranks - (k + 1) / 2
    total_sum_of_squares, dispersion = (centred_ranks**2).sum(), (centred_ranks.sum(axis=0) ** 2).sum()
    chi_square = (k - 1) * dispersion / total_sum_of_squares if total_sum_of_squares else 0.0
    residual = n * (k - 1) - chi_square
    f_statistic = (n - 1) * chi_square / residual if residual > ROUNDING_TOLERANCE else np.inf
    if n <= MAX_PERMUTATION_BLOCKS or k == 2:
        sorted_ranks = tuple(sorted(map(tuple, np.sort(centred_ranks).tolist())))  # canonical form, for the cache
        null_dispersions, masses, critical_range = _compute_null_distribution(sorted_ranks)
        p_value = min(masses[null_dispersions >= dispersion - ROUNDING_TOLERANCE].sum() + (1 - masses.sum()), 1.0)
        critical_difference = critical_range / n
    else:
        p_value = stats.f.sf(f_statistic, k - 1, (k - 1) * (n - 1))
        # Rank sums differ by integers, so a continuity correction of 0.5 is added.
        critical_difference = _compute_studentized_range(k) * np.sqrt(k * (k + 1) / (12 * n)) + 0.5 / n
    min_p_value = np.exp(-(n - 1) * lgamma(k + 1))
    statistics = chi_square, f_statistic, p_value, critical_difference, min_p_value
    return FriedmanResult(ranks.mean(axis=0), *map(float, statistics))


@lru_cache
def _compute_studentized_range(model_count: int) -> float:
    return stats.studentized_range.ppf(1 - ALPHA, model_count, np.inf)


@lru_cache(maxsize=8)
def _compute_null_distribution(centred_ranks: tuple[tuple[float, ...], ...]) -> tuple[Floats, Floats, float]:
    """Return each outcome's sum of squared rank sums and its probability, and the critical range of the rank sums."""
    blocks, model_count = np.array(centred_ranks), len(centred_ranks[0])
    if model_count == 2:  # the sign test
        untied_count = np.count_nonzero(blocks[:, 0])
        wins = np.arange(untied_count + 1)
        rank_sums, masses = np.outer(wins - untied_count / 2, [1, -1]), stats.binom.pmf(wins, untied_count, 0.5)
    elif factorial(model_count) ** (len(blocks) - 1) <= PERMUTATION_COUNT:
        rank_sums = blocks[:1]
        for block in blocks[1:]:
            rank_sums = (rank_sums[:, None] + np.array(list(permutations(block)))).reshape(-1, model_count)
        masses = np.full(len(rank_sums), 1 / len(rank_sums))
    else:
        rng = np.random.default_rng(0)
        rank_sums = sum(rng.permuted(np.tile(block, (PERMUTATION_COUNT, 1)), axis=1) for block in blocks)  # type: ignore[assignment]
        # The remaining probability, 1 / (PERMUTATION_COUNT + 1), belongs to the observed outcome.
        masses = np.full(PERMUTATION_COUNT, 1 / (PERMUTATION_COUNT + 1))
    ranges = np.ptp(rank_sums, axis=1)
    descending_order = np.argsort(-ranges)
    tail_count = np.count_nonzero(np.cumsum(masses[descending_order]) <= ALPHA)
    return (rank_sums**2).sum(axis=1), masses, float(ranges[descending_order[tail_count]])


def run_pairwise_wilcoxon(losses: Floats) -> list[tuple[int, int, float, float]]:
    """Run Wilcoxon's signed-rank test on every pair of models.

    Parameters
    ----------
    losses
        Shape (blocks, models).

    Returns
    -------
    list of tuple
        For each pair: the two column indices, the p-value, and the p-value after Holm's correction.
    """
    pairs = list(combinations(range(losses.shape[1]), 2))
    p_values = [run_signed_rank_test(losses[:, first] - losses[:, second])[0] for first, second in pairs]
    adjusted_p_values = apply_holm_correction(p_values)
    return [(*pair, p, adjusted) for pair, p, adjusted in zip(pairs, p_values, adjusted_p_values, strict=True)]


def run_signed_rank_test(differences: Floats) -> tuple[float, float]:
    """Run Wilcoxon's signed-rank test.

    Parameters
    ----------
    differences
        One paired difference per block. Zeros are discarded.

    Returns
    -------
    p_value : float
        The two-sided p-value, or 1 if every difference is zero.
    sign : float
        The sign of the sum of the signed ranks: -1, 0 or 1.
    """
    differences = differences[differences != 0]
    if not len(differences):
        return 1.0, 0.0
    sign = np.sign(np.sign(differences) @ stats.rankdata(np.abs(differences)))
    return float(stats.wilcoxon(differences).pvalue), float(sign)


def compute_min_signed_rank_p(n_blocks: int) -> float:
    """Compute the smallest p-value that the two-sided signed-rank test can attain.

    Parameters
    ----------
    n_blocks
        Number of paired differences.

    Returns
    -------
    float
        The p-value if one model has the lower loss in every block.
    """
    return 2.0 ** (1 - n_blocks)


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Adjust p-values for multiple comparisons by Holm's step-down method.

    Parameters
    ----------
    p_values
        The unadjusted p-values of one family of tests.

    Returns
    -------
    list of float
        The adjusted p-values, in the same order.
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def select_block_rows(years: Ints) -> Mask:
    """Select the rows of the water years that are complete enough to be blocks of a test.

    A block has more than half as many rows as the year of the median row. The limit is relative, so that a seasonal
    gauge or a random split keeps its years.

    Parameters
    ----------
    years
        Each row's water year.

    Returns
    -------
    Mask
        True for the rows of a block.
    """
    _, year_indices, row_counts = np.unique(years, return_inverse=True, return_counts=True)
    return row_counts[year_indices] > np.median(row_counts[year_indices]) / 2


@dataclass(frozen=True)
class NseGain:
    """The difference in NSE between a model and a baseline, with its significance.

    Attributes
    ----------
    nse
        The model's NSE minus the baseline's.
    p_value
        The p-value of the signed-rank test on the RMSE of each water year.
    year_count, win_count
        Number of water years that are blocks, and of those in which the model has the lower RMSE.
    is_significant
        Whether `p_value` is below `ALPHA` and the signed ranks have the same sign as `nse`.
    """

    nse: float
    p_value: float
    year_count: int
    win_count: int
    is_significant: bool


def compute_nse_gain(*, observed: Floats, simulated: Floats, baseline: Floats, years: Ints) -> NseGain:
    """Compare a model with a baseline by Wilcoxon's signed-rank test on the RMSE of each water year.

    A gain that is due to a single flood, while most years are worse, is not significant.

    Parameters
    ----------
    observed
        Observed flow.
    simulated, baseline
        Flow predicted by the model and by the baseline.
    years
        Each row's water year.

    Returns
    -------
    NseGain
        The gain and its significance.
    """
    model_errors, baseline_errors = (observed - simulated) ** 2, (observed - baseline) ** 2
    rows = select_block_rows(years)
    _, year_indices, step_counts = np.unique(years[rows], return_inverse=True, return_counts=True)
    model_rmse = np.sqrt(np.bincount(year_indices, model_errors[rows]) / step_counts)
    yearly_gains = np.sqrt(np.bincount(year_indices, baseline_errors[rows]) / step_counts) - model_rmse
    p_value, sign = run_signed_rank_test(yearly_gains)
    gain = float((baseline_errors - model_errors).mean() / observed.var()) if np.ptp(observed) else np.nan
    return NseGain(gain, p_value, len(yearly_gains), int((yearly_gains > 0).sum()), p_value < ALPHA and sign * gain > 0)
