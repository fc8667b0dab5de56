import time

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.oracles.problems import build_daily_problem
from runoff_cli.errors import UserError
from runoff_cli.features.gamma import compute_gamma, run_m_test, search_inputs


def compute_gamma_by_brute_force(inputs, target):
    """Return Gamma, the gradient and the standard error from all pairs of rows. Ties must be exact."""
    deltas, gammas = [], []
    for i, distances in enumerate(cdist(inputs, inputs, "sqeuclidean")):
        distances, half_squares = np.delete(distances, i), np.delete(target - target[i], i) ** 2 / 2
        deltas.append(np.sort(distances)[:10])
        gammas.append([half_squares[distances == distance].mean() for distance in deltas[-1]])
    (gradient, intercept), (squares,), *_ = np.polyfit(np.mean(deltas, 0), np.mean(gammas, 0), 1, full=True)
    return intercept, gradient, np.sqrt(squares / 8)


def make_noisy_sine(n_rows, n_inputs=1):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 2 * np.pi, (n_rows, n_inputs))
    return inputs, np.sin(inputs[:, 0]) + rng.normal(0, np.sqrt(0.075), n_rows)


@pytest.mark.parametrize("n_inputs", [1, 2, 5, 12])
@pytest.mark.parametrize("kind", ["continuous", "dry days", "binary"])
def test_gamma_matches_brute_force(kind, n_inputs):
    rng = np.random.default_rng(n_inputs)
    inputs = rng.exponential(8, (300, n_inputs))
    if kind == "dry days":
        inputs = inputs.round() * (rng.random(inputs.shape) < 0.3)
    elif kind == "binary":
        inputs = np.column_stack([inputs > 6, rng.integers(20, size=300)]).astype(float)
    target = inputs.sum(axis=1) + rng.normal(size=300)
    result = compute_gamma(inputs, target)
    assert (result.gamma, result.gradient, result.std_error) == pytest.approx(
        compute_gamma_by_brute_force(inputs, target)
    )
    assert (result.v_ratio, result.n) == pytest.approx((result.gamma / target.var(), 300))


def test_gamma_recovers_the_noise_variance_of_a_sine():
    assert compute_gamma(*make_noisy_sine(5000)).gamma == pytest.approx(0.075, abs=0.004)


def test_henon_map_needs_two_lags():
    x = [0.1, 0.1]
    for _ in range(1100):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    lagged, target = np.column_stack([x[99:-1], x[98:-2]]), np.array(x[100:])
    assert compute_gamma(lagged[:, :1], target).v_ratio > 0.05
    assert abs(compute_gamma(lagged, target).v_ratio) < 0.001


def compute_v_ratios(inputs, target):
    search = search_inputs(inputs, target)
    return {tuple(mask): result.v_ratio for mask, result in zip(search.masks, search.results, strict=True)}


def test_v_ratio_is_independent_of_row_order_and_units_with_dry_days():
    problem = build_daily_problem("cauquenes")
    inputs, target = problem.features[:1500, :5], problem.target[:1500]
    assert np.mean(inputs[:, 0] == 0) > 0.5
    expected = compute_v_ratios(inputs, target)
    permutation = np.random.default_rng(0).permutation(len(target))
    assert compute_v_ratios(inputs[permutation], target[permutation]) == expected
    converted = inputs * [1 / 25.4, 1e-3, 1.8, 35.3147, 1e6] + [0, 0, 273.15, 0, 0]
    assert compute_v_ratios(converted, target * 35.3147) == pytest.approx(expected, abs=1e-8)


def test_many_identical_rows_are_fast_and_give_the_target_variance():
    target = np.random.default_rng(0).normal(size=200_000)
    compute_gamma(*make_noisy_sine(20))  # excludes compilation from the timing
    start_time = time.process_time()
    result = compute_gamma(np.zeros((len(target), 2)), target)
    assert time.process_time() - start_time < 3
    assert (result.gamma, result.gradient) == pytest.approx((target.var(ddof=1), 0))


def test_few_inputs_are_searched_exhaustively_and_ranked():
    search = search_inputs(*make_noisy_sine(1000, 4))
    gammas = [result.gamma for result in search.results]
    assert search.is_exhaustive
    assert len(np.unique(search.masks, axis=0)) == 15
    assert gammas == sorted(gammas)
    assert search.best_mask[0]


def test_parsimonious_subset_excludes_an_irrelevant_input():
    inputs, _ = make_noisy_sine(1000, 2)
    search = search_inputs(inputs, np.sin(inputs[:, 0]))
    assert search.best_mask.tolist() == [True, True]  # its Gamma is slightly negative
    assert search.masks[search.parsimonious_index].tolist() == [True, False]
    assert search_inputs(inputs, np.sin(inputs).sum(axis=1)).parsimonious_index is None


def test_many_inputs_are_searched_greedily():
    inputs = np.random.default_rng(0).normal(size=(400, 60))
    search = search_inputs(inputs, inputs[:, [3, 17, 41, 55]].sum(axis=1))
    assert not search.is_exhaustive
    assert search.best_mask[[3, 17, 41, 55]].all()
    assert search.best_mask.sum() < 10


def test_m_test_uses_leading_rows_and_converges():
    inputs, target = make_noisy_sine(3000)
    sizes, gammas = run_m_test(inputs, target)
    assert sizes[-1] == 3000
    assert gammas[2] == pytest.approx(compute_gamma(inputs[: sizes[2]], target[: sizes[2]]).gamma)
    assert gammas[-5:] == pytest.approx(0.075, abs=0.006)


@pytest.mark.parametrize("function", [compute_gamma, search_inputs, run_m_test])
def test_too_few_rows_and_missing_values_raise_user_error(function):
    with pytest.raises(UserError, match="10 rows are too few"):
        function(*make_noisy_sine(10))
    with pytest.raises(UserError, match="missing"):
        function(np.full((20, 1), np.nan), np.zeros(20))
