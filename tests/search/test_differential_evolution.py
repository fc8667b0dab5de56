"""Differential evolution against the equations of Storn and Price (1997), and against SciPy's implementation."""

from collections import Counter
from functools import cache
from itertools import pairwise, permutations

import numpy as np
import pytest
from scipy import optimize, stats

from runoff_cli.search import de

BOUND = 5.0
MIN_P_VALUE = 0.01
# Each function takes positions of shape (dimensions, members), as SciPy passes them.
FUNCTIONS = {
    "sphere": lambda x: ((x - 1.5) ** 2).sum(axis=0),
    "rosenbrock": optimize.rosen,
    "rastrigin": lambda x: ((x - 1.5) ** 2 + 10 * (1 - np.cos(2 * np.pi * (x - 1.5)))).sum(axis=0),
    "minimum at a corner": lambda x: (x + BOUND).sum(axis=0),
}
POPULATION, DIMENSION_COUNT, GENERATION_COUNT, SEEDS = 20, 5, 25, range(30)


def run_generations(function, population, dimension_count, generation_count, seed=0):
    """Return the evaluated positions, as shape (batches, members, dimensions), and the cutoff of each batch."""
    batches, cutoffs = [], []

    def record_cost(positions, to_beat=np.inf):
        batches.append(positions.copy())
        cutoffs.append(np.copy(to_beat))
        return function(positions.T)

    high, rng = np.full(dimension_count, BOUND), np.random.default_rng(seed)
    list(de.run_differential_evolution(record_cost, -high, high, population, generation_count, rng))
    return np.array(batches), cutoffs


def iter_generations(function, batches):
    """Yield each generation's members and trial vectors, by applying the selection rule to `batches`."""
    members = batches[0]
    for trials in batches[1:]:
        yield members, trials
        members = np.where((function(trials.T) <= function(members.T))[:, None], trials, members)


def infer_mutation_factor(members, trials, best):
    """Return the most frequent ratio of a mutated coordinate's offset from `best` to a difference of two members."""
    is_mutated, ratios = trials != members, Counter()
    with np.errstate(divide="ignore", invalid="ignore"):
        for first, second in permutations(members, 2):
            values = ((trials - best) / (first - second))[is_mutated]
            ratios.update(values[np.isfinite(values) & (values > 0)].round(10).tolist())
    return ratios.most_common(1)[0][0]


def compute_final_costs(name):
    function = FUNCTIONS[name]
    runs = [run_generations(function, POPULATION, DIMENSION_COUNT, GENERATION_COUNT, seed)[0] for seed in SEEDS]
    return [function(np.vstack(batches).T).min() for batches in runs]


@cache
def compute_scipy_final_costs(name):
    """Run SciPy with its default strategy, mutation range and crossover rate."""
    settings = {"maxiter": GENERATION_COUNT, "popsize": POPULATION // DIMENSION_COUNT, "init": "random", "tol": 0}
    settings |= {"polish": False, "vectorized": True, "updating": "deferred"}
    bounds = [(-BOUND, BOUND)] * DIMENSION_COUNT
    return [optimize.differential_evolution(FUNCTIONS[name], bounds, rng=seed, **settings).fun for seed in SEEDS]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_final_costs_do_not_differ_significantly_from_scipy(name):
    assert stats.mannwhitneyu(compute_final_costs(name), compute_scipy_final_costs(name)).pvalue > MIN_P_VALUE


@pytest.mark.parametrize(("constant", "value"), [("CROSSOVER_RATE", 0.3), ("MUTATION_RANGE", (0.8, 1.0))])
def test_scipy_comparison_detects_a_wrong_constant(monkeypatch, constant, value):
    monkeypatch.setattr(de, constant, value)
    assert stats.mannwhitneyu(compute_final_costs("sphere"), compute_scipy_final_costs("sphere")).pvalue < MIN_P_VALUE


@pytest.mark.parametrize("population", [2, 3, 8])
def test_mutant_is_the_best_member_plus_a_scaled_difference_of_two_others(population):
    function = FUNCTIONS["sphere"]
    for members, trials in iter_generations(function, run_generations(function, population, 60, 5)[0]):
        best = members[function(members.T).argmin()]
        factor = infer_mutation_factor(members, trials, best)
        assert 0.5 <= factor < 1
        for index, trial in enumerate(trials):
            others = np.delete(members, index, axis=0) if population > 2 else members
            mutants = np.array([best + factor * (first - second) for first, second in permutations(others, 2)])
            is_explained = (trial == members[index]) | np.isclose(trial, mutants) | (np.abs(mutants) > BOUND)
            assert is_explained.all(axis=1).any()


def test_mutation_factor_is_uniform_on_its_range():
    function = FUNCTIONS["sphere"]
    runs = [run_generations(function, 4, 30, 1, seed)[0] for seed in range(200)]
    factors = [
        infer_mutation_factor(members, trials, members[function(members.T).argmin()]) for members, trials in runs
    ]
    assert stats.kstest(factors, stats.uniform(0.5, 0.5).cdf).pvalue > MIN_P_VALUE


def test_member_pairs_are_uniform_over_distinct_other_members():
    rng = np.random.default_rng(0)
    counts = Counter(
        triple for _ in range(1000) for triple in zip(range(5), *de._draw_member_pairs(5, rng), strict=True)
    )
    assert set(counts) == set(permutations(range(5), 3))
    assert stats.chisquare(list(counts.values())).pvalue > MIN_P_VALUE


def test_crossover_takes_one_coordinate_plus_a_binomial_number():
    members, trials = run_generations(FUNCTIONS["sphere"], 5000, 4, 1)[0]
    counts = np.bincount((trials != members).sum(axis=1))
    assert counts[0] == 0
    assert stats.chisquare(counts[1:], 5000 * stats.binom.pmf(range(4), 3, 0.7)).pvalue > MIN_P_VALUE


def test_cutoff_is_the_lowest_cost_of_each_member_so_far():
    function = FUNCTIONS["rastrigin"]
    batches, cutoffs = run_generations(function, 8, 3, 20)
    np.testing.assert_array_equal(cutoffs[1:], np.minimum.accumulate([function(batch.T) for batch in batches[:-1]]))


def test_trial_vector_replaces_a_member_of_equal_cost(monkeypatch):
    monkeypatch.setattr(de, "CROSSOVER_RATE", 0.0)
    for members, trials in pairwise(run_generations(lambda x: np.zeros(x.shape[1]), 20, 30, 4)[0]):
        assert ((trials != members).sum(axis=1) == 1).all()


def test_coordinate_out_of_bounds_is_redrawn_and_not_clipped():
    batches, _ = run_generations(FUNCTIONS["minimum at a corner"], 20, 3, 20)
    assert (np.abs(batches) < BOUND).all()
