"""The Gamma test over all 127 masks of Gola's seven candidate inputs, against scipy's k-d tree."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.harness import Comparison, time_call
from benchmarks.oracles.problems import build_daily_problem
from runoff_cli.arrays import Floats, Mask
from runoff_cli.features.gamma import N_NEIGHBOURS, search_inputs


def compute_scipy_gammas(inputs: Floats, target: Floats, masks: Mask) -> Floats:
    """Compute the Gamma statistic of each of `masks` with scipy's neighbour search."""
    standardized = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    gammas = []
    for mask in masks:
        points = standardized[:, mask]
        distances, neighbours = cKDTree(points).query(points, N_NEIGHBOURS + 1)
        delta = np.mean(distances[:, 1:] ** 2, axis=0)
        gamma = np.mean((target[neighbours[:, 1:]] - target[:, None]) ** 2, axis=0) / 2
        gammas.append(np.polyfit(delta, gamma, 1)[1])
    return np.array(gammas)


def measure_speed() -> Iterator[Comparison]:
    problem = build_daily_problem("leaf", rain_lags=4)
    inputs = np.vstack([problem.features, problem.test_features])
    target = np.concatenate([problem.target, problem.test_target])
    seconds, search = time_call(lambda: search_inputs(inputs, target), repeats=3)
    peer_seconds, _ = time_call(lambda: compute_scipy_gammas(inputs, target, search.masks), repeats=2, warm_up=False)

    # scipy breaks ties by row order, so the results are compared on inputs with jitter, which have no ties.
    jittered = inputs + np.random.default_rng(0).normal(0, 0.01, inputs.shape)
    search = search_inputs(jittered, target)
    gammas = [result.gamma for result in search.results]
    differences = np.abs(gammas - compute_scipy_gammas(jittered, target, search.masks)) / target.var()
    workload = f"Gamma test, {len(search.masks)} masks, {len(target)} days"
    agreement = f"without ties, V-ratios differ by {differences.max():.0e} at most"
    yield Comparison(workload, "scipy's cKDTree", 2, seconds, peer_seconds, agreement, bool(differences.max() < 1e-3))
