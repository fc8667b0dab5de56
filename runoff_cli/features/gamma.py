"""The Gamma test (Stefansson, Koncar and Jones 1997; Evans and Jones 2002).

For k = 1..10, delta(k) is the mean squared distance from a row's inputs to those of its k-th nearest neighbour, and
gamma(k) is half the mean squared difference of their targets. Gamma, the intercept of the regression of gamma on
delta, estimates the variance that no smooth function of the inputs can explain.

Neighbours at the same distance share their ranks: each of those ranks gets their mean. Dry days cause many such ties,
which the row order would otherwise break.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from runoff_cli.arrays import Floats, Ints, Mask
from runoff_cli.errors import UserError
lazy from runoff_cli.features.gamma_kernels import compute_neighbour_sums

N_NEIGHBOURS = 10
# Distances that differ by less than this fraction of the inputs' standard deviation are tied. It is far above the
# rounding error of a unit conversion, and far below the resolution of a gauge.
TIE_TOLERANCE = 1e-10
# The search is exhaustive up to this many inputs, and beyond that while subsets times rows is within the budget.
MAX_EXHAUSTIVE_INPUTS, EXHAUSTIVE_BUDGET = 7, 2_500_000
MAX_GREEDY_CANDIDATES = 30  # inputs that the greedy search evaluates between its full passes
V_RATIO_TOLERANCE = 0.01  # a difference in V-ratio, which equals the loss in NSE
N_M_TEST_SIZES = 20


@dataclass(frozen=True)
class GammaResult:
    """The result of one Gamma test.

    Attributes
    ----------
    gamma
        The intercept, in the target's unit squared. Sampling error can make it negative.
    gradient
        The slope of gamma on delta.
    std_error
        The residual standard error of the regression. Its points are dependent, so it is not Gamma's sampling error.
    v_ratio
        `gamma` divided by the target's variance.
    n
        The number of rows.
    """

    gamma: float
    gradient: float
    std_error: float
    v_ratio: float
    n: int


@dataclass(frozen=True, eq=False)
class GammaSearchResult:
    """The evaluated subsets of inputs, sorted by Gamma and then by size.

    Attributes
    ----------
    masks
        Shape (subsets, inputs).
    results
        The test result of each subset.
    is_exhaustive
        Whether every subset was evaluated.
    """

    masks: Mask
    results: tuple[GammaResult, ...]
    is_exhaustive: bool

    @property
    def best_mask(self) -> Mask:
        """The subset with the lowest Gamma."""
        return self.masks[0]

    @property
    def parsimonious_index(self) -> int | None:
        """The index of the smallest subset within `V_RATIO_TOLERANCE` of the best, or None if that is the best."""
        max_v_ratio = max(self.results[0].v_ratio, 0.0) + V_RATIO_TOLERANCE  # a negative value is sampling error
        n_within_tolerance = sum(result.v_ratio <= max_v_ratio for result in self.results)
        return int(self.masks[:n_within_tolerance].sum(axis=1).argmin()) or None


def compute_gamma(inputs: Floats, target: Floats) -> GammaResult:
    """Run the Gamma test on unscaled inputs.

    Parameters
    ----------
    inputs
        Shape (rows, inputs).
    target
        Shape (rows,).

    Returns
    -------
    GammaResult
        The test statistics.
    """
    return _run_test(*_sort_rows(_to_columns(inputs, target), target))


def search_inputs(inputs: Floats, target: Floats, n_threads: int = 1) -> GammaSearchResult:
    """Run the Gamma test on subsets of the standardised inputs: exhaustively within the budget, otherwise greedily.

    Parameters
    ----------
    inputs
        Shape (rows, inputs).
    target
        Shape (rows,).
    n_threads
        The number of threads for an exhaustive search.

    Returns
    -------
    GammaSearchResult
        The evaluated subsets, best first.
    """
    columns, target = _sort_rows(_to_columns(inputs, target), target)
    columns, n_inputs = _standardise_columns(columns), len(columns)
    results: dict[tuple[int, ...], GammaResult] = {}

    def evaluate_subset(subset: tuple[int, ...]) -> float:
        if subset not in results:
            results[subset] = _run_test(columns[list(subset)], target)
        return results[subset].gamma

    is_exhaustive = n_inputs <= MAX_EXHAUSTIVE_INPUTS or 2**n_inputs * len(target) <= EXHAUSTIVE_BUDGET
    if is_exhaustive:
        subsets = [subset for size in range(1, n_inputs + 1) for subset in combinations(range(n_inputs), size)]
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(evaluate_subset, subsets))
    else:
        _run_forward_selection(evaluate_subset, n_inputs)
    ranking = sorted(results, key=lambda subset: (results[subset].gamma, len(subset), subset))
    masks = np.zeros((len(ranking), n_inputs), dtype=bool)
    for mask, subset in zip(masks, ranking, strict=True):
        mask[list(subset)] = True
    return GammaSearchResult(masks, tuple(results[subset] for subset in ranking), is_exhaustive)


def run_m_test(inputs: Floats, target: Floats) -> tuple[Ints, Floats]:
    """Compute Gamma on the first M rows of the standardised inputs, for increasing M.

    Parameters
    ----------
    inputs
        Shape (rows, inputs).
    target
        Shape (rows,).

    Returns
    -------
    tuple[Ints, Floats]
        The values of M, and Gamma for each. Gamma converges if there are enough rows.
    """
    rows, n_rows = _standardise_columns(_to_columns(inputs, target)).T, len(target)
    min_size = min(n_rows, max(3 * N_NEIGHBOURS, n_rows // N_M_TEST_SIZES))
    sizes = np.unique(np.linspace(min_size, n_rows, N_M_TEST_SIZES).round().astype(int))
    return sizes, np.array([compute_gamma(rows[:size], target[:size]).gamma for size in sizes])


def _run_forward_selection(evaluate_subset: Callable[[tuple[int, ...]], float], n_inputs: int) -> None:
    """Add the input that lowers Gamma most, until none lowers it or it is no longer positive.

    All inputs are evaluated when 0, 1, 2, 4, 8... are selected, and before stopping. In between, only the best
    `MAX_GREEDY_CANDIDATES` of the last full pass are evaluated.
    """
    selected: list[int] = []
    shortlist: list[int] = []
    best_gamma = np.inf

    def evaluate_addition(index: int) -> float:
        return evaluate_subset(tuple(sorted([*selected, index])))

    while len(selected) < n_inputs and best_gamma > 0:
        shortlist.sort(key=evaluate_addition)
        if len(selected).bit_count() <= 1 or not shortlist or evaluate_addition(shortlist[0]) >= best_gamma:
            remaining = [index for index in range(n_inputs) if index not in selected]
            shortlist = sorted(remaining, key=evaluate_addition)[:MAX_GREEDY_CANDIDATES]
        if evaluate_addition(shortlist[0]) >= best_gamma:
            return
        best_gamma = evaluate_addition(shortlist[0])
        selected.append(shortlist.pop(0))


def _to_columns(inputs: Floats, target: Floats) -> Floats:
    """Return `inputs` as shape (inputs, rows). Raise `UserError` for too few rows or a non-finite value."""
    if len(target) <= N_NEIGHBOURS:
        cause = f"{len(target)} rows are too few for {N_NEIGHBOURS} neighbours"
        raise UserError(f"Gamma test: {cause}. Use a longer record or shorter `lags`.")
    if not (np.isfinite(inputs).all() and np.isfinite(target).all()):
        raise UserError("Gamma test: `inputs` or `target` has missing or infinite values. Remove those rows.")
    return np.asarray(inputs, dtype=np.float64).reshape(len(inputs), -1).T


def _sort_rows(columns: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Sort the rows lexicographically, so that their original order cannot affect rounding."""
    order = np.lexsort((target, *columns))
    return np.ascontiguousarray(columns[:, order]), np.asarray(target, dtype=np.float64)[order]


def _standardise_columns(columns: Floats) -> Floats:
    """Scale each input to mean 0 and standard deviation 1. A constant input becomes 0."""
    std = np.where(np.ptp(columns, axis=1) > 0, columns.std(axis=1), np.inf)
    return (columns - columns.mean(axis=1, keepdims=True)) / std[:, None]


def _run_test(columns: Floats, target: Floats) -> GammaResult:
    """Compute delta and gamma from `columns` of shape (inputs, rows), and regress gamma on delta."""
    tolerance = TIE_TOLERANCE * (float(columns.std(axis=1).max()) or 1.0)
    # Quantisation merges rows that differ only by rounding error into one point, which is queried once.
    resolution = tolerance / 100
    sums = compute_neighbour_sums(np.rint(columns / resolution) * resolution, target.copy(), N_NEIGHBOURS, tolerance)
    delta, gamma = np.divide(sums, len(target))
    centred_delta = delta - delta.mean()
    # If every row has ten duplicates, delta is constant and Gamma is the variance of the duplicates' targets.
    has_slope = np.ptp(np.sqrt(delta)) > tolerance
    gradient = float(centred_delta @ gamma / (centred_delta @ centred_delta)) if has_slope else 0.0
    intercept = float(gamma.mean() - gradient * delta.mean())
    residuals = gamma - intercept - gradient * delta
    std_error = float(np.sqrt(residuals @ residuals / (N_NEIGHBOURS - 2)))
    variance = float(target.var())
    return GammaResult(intercept, gradient, std_error, intercept / variance if variance else 0.0, len(target))
