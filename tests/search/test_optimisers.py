from functools import cache
from itertools import count

import numpy as np
import pytest

from runoff_cli.config.model_settings import build_model_spec, validate_models
from runoff_cli.errors import UserError
from runoff_cli.search.bounded import BoundedSearch, get_optimisers
from runoff_cli.search.ranges import PerFeatureRange

# GTO and GWO are biased towards the origin, so every optimum is shifted away from it.
FUNCTIONS = {
    "sphere": (lambda x: (x**2).sum(axis=1), [3.1, -2.2, 4.0, 1.3, -3.7]),
    "rastrigin": (lambda x: (x**2 + 10 * (1 - np.cos(2 * np.pi * x))).sum(axis=1), [2.6, -3.4]),
    "rosenbrock": (lambda x: 100 * (x[:, 1] + 1 - (x[:, 0] + 1) ** 2) ** 2 + x[:, 0] ** 2, [-2.5, 1.5]),
}
TOLERANCE = 0.01  # of the median distance from the optimum
EXPECTED_FAILURES = {("gwo", "rosenbrock"): "GWO's error is 0.02: its steps stay large far from the origin"}
LOW, HIGH = np.array([0.1, -3.0, 7.0]), np.array([0.3, 1e3, 7.0])


@cache
def run_searches(optimiser, name):
    """Return the search and its result for each of seven seeds."""
    function, optimum = FUNCTIONS[name]

    def compute_scores(candidates, to_beat):
        return function(np.array([params["x"] for params in candidates]) - optimum)

    search = BoundedSearch(get_optimisers()[optimiser], {"x": PerFeatureRange(-5, 5)}, {})
    return search, [search.minimise_objective(compute_scores, n_features=len(optimum), seed=seed) for seed in range(7)]


def compute_median_error(optimiser, name):
    positions = [result.best_params["x"] for result in run_searches(optimiser, name)[1]]
    return np.median(np.abs(np.subtract(positions, FUNCTIONS[name][1])).max(axis=1))


def record_batches(optimiser, cost, population=6, iterations=8, seed=0, low=LOW, high=HIGH):
    """Return every evaluated batch of positions, and the number of batches at each yield."""
    batches = []

    def record_cost(positions, to_beat=np.inf):
        batches.append(positions.copy())
        return cost(positions)

    iterate = get_optimisers()[optimiser].iterate
    counts = [
        len(batches) for _ in iterate(record_cost, low, high, population, iterations, np.random.default_rng(seed))
    ]
    return np.array(batches), counts


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("optimiser", get_optimisers())
def test_history_never_worsens_and_counts_every_evaluation(optimiser, name):
    search, results = run_searches(optimiser, name)
    for result in results:
        assert (np.diff([trial.score for trial in result.history]) <= 0).all()
        assert result.history[-1].evaluations == search.candidate_count


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("optimiser", [name for name in get_optimisers() if name != "random"])
def test_optimiser_finds_a_shifted_optimum(request, optimiser, name):
    error = compute_median_error(optimiser, name)
    if reason := EXPECTED_FAILURES.get((optimiser, name)):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError))
    assert error < TOLERANCE


@pytest.mark.parametrize(("optimiser", "name"), EXPECTED_FAILURES)
def test_expected_failure_has_a_tenth_of_the_error_of_random_search(optimiser, name):
    assert compute_median_error(optimiser, name) < compute_median_error("random", name) / 10


@pytest.mark.parametrize("name", FUNCTIONS)
def test_random_search_does_not_meet_the_tolerance(name):
    assert compute_median_error("random", name) > 5 * TOLERANCE


def test_random_search_has_the_expected_minimum_of_uniform_draws():
    # The minimum of n standard uniform draws has mean 1 / (n + 1), and about the same standard deviation.
    runs = [record_batches("random", lambda x: x[:, 0], 3, 2, seed)[0] for seed in range(2500)]
    minima = (np.min(runs, axis=(1, 2)) - LOW)[:, :2] / (HIGH - LOW)[:2]
    np.testing.assert_allclose(minima.mean(axis=0), 1 / 10, rtol=3 / np.sqrt(2500))


COSTS = {
    "minimum at a corner": lambda x: x[:, 0] - x[:, 1],
    "constant": lambda x: np.zeros(len(x)),
    "partly infinite": lambda x: np.where(x[:, 0] < 0.25, np.inf, x[:, 0]),
    "infinite": lambda x: np.full(len(x), np.inf),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("population", [2, 4, 7])
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("optimiser", get_optimisers())
def test_optimiser_evaluates_full_populations_within_the_bounds(optimiser, cost, population):
    n_passes = get_optimisers()[optimiser].n_passes
    batches, counts = record_batches(optimiser, COSTS[cost], population)
    assert counts == [1 + n_passes * iteration for iteration in range(1, 9)]
    assert batches.shape == (counts[-1], population, 3)
    assert ((batches >= LOW) & (batches <= HIGH)).all()


@pytest.mark.parametrize("optimiser", get_optimisers())
def test_equal_bounds_give_a_constant_position(optimiser):
    assert (record_batches(optimiser, COSTS["constant"], high=LOW)[0] == LOW).all()


@pytest.mark.parametrize("optimiser", [name for name in get_optimisers() if name != "random"])
def test_optimiser_finds_an_optimum_near_infinite_costs(optimiser):
    optimum = np.array([3.1, -2.2, 4.0])

    def compute_cost(x):
        return np.where(x[:, 0] < 2, np.inf, ((x - optimum) ** 2).sum(axis=1))

    positions = np.vstack(
        record_batches(optimiser, compute_cost, 30, 100, low=np.full(3, -5.0), high=np.full(3, 5.0))[0]
    )
    np.testing.assert_allclose(positions[compute_cost(positions).argmin()], optimum, atol=TOLERANCE)


@pytest.mark.parametrize("optimiser", get_optimisers())
def test_positions_are_determined_by_the_seed(optimiser):
    cost = COSTS["minimum at a corner"]
    first, other, repeat = (record_batches(optimiser, cost, seed=seed)[0] for seed in (1, 2, 1))
    np.testing.assert_array_equal(first, repeat)
    assert (first != other).any()


@pytest.mark.parametrize("optimiser", get_optimisers())
def test_cost_function_error_propagates_unchanged(optimiser):
    calls = count()

    def compute_cost(positions):
        if next(calls):
            raise UserError("too few rows")
        return positions[:, 0].copy()

    with pytest.raises(UserError, match="too few rows"):
        record_batches(optimiser, compute_cost)


def test_settings_narrow_or_fix_parameters_and_no_candidate_is_scored_twice():
    evaluated = []

    def compute_scores(candidates, to_beat):
        evaluated.extend(tuple(params.items()) for params in candidates)
        return np.array([abs(np.log(params["penalty"] / 4.5)) + abs(params["max_terms"] - 7) for params in candidates])

    settings = {"search": "gto", "max_terms": [5, 9], "degree": 1, "iterations": 40}
    search = build_model_spec("mars", validate_models({"mars": settings})["mars"]).search
    result = search.minimise_objective(compute_scores, n_features=3, seed=0)
    assert result.best_params == {"degree": 1, "penalty": pytest.approx(4.5, rel=0.01), "max_terms": 7}
    assert (len(result.history), result.history[-1].evaluations) == (40, 30 * 81)
    assert len(evaluated) == len(set(evaluated))
    assert {dict(params)["max_terms"] for params in evaluated} <= {5, 6, 7, 8, 9}
