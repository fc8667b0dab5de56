"""Neural network training against scikit-learn, with the same loss and iteration count."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Comparison, time_call
from benchmarks.oracles.comparison import NSE_TOLERANCE
from benchmarks.oracles.problems import Problem, build_daily_problem, build_monthly_problem
from runoff_cli.models.statistical.ann.model import ANN
from runoff_cli.models.statistical.base import standardise_target

SEEDS = range(10)


def _compare_training(problem: Problem) -> Comparison:
    scaler = StandardScaler().fit(problem.features)
    features, test_features = scaler.transform(problem.features), scaler.transform(problem.test_features)
    target, mean, std = standardise_target(problem.target)
    settings = {"hidden_layer_sizes": (10, 7), "activation": "tanh", "solver": "lbfgs", "alpha": 1, "max_iter": 100}
    seconds, scores = [], []
    for build in (ANN, lambda random_state: MLPRegressor(random_state=random_state, **settings)):
        with warnings.catch_warnings(action="ignore"):
            total_seconds, networks = time_call(
                lambda build=build: [build(random_state=seed).fit(features, target) for seed in SEEDS], 3
            )
        seconds.append(total_seconds / len(SEEDS))
        scores.append(
            np.mean([problem.compute_nse(network.predict(test_features) * std + mean) for network in networks])
        )
    workload = f"One network, {len(target)} rows, {features.shape[1]} features"
    agreement = f"test NSE {scores[0]:.3f} against {scores[1]:.3f} (means of {len(SEEDS)} seeds)"
    agrees = scores[0] > scores[1] - NSE_TOLERANCE
    return Comparison(workload, "scikit-learn's MLPRegressor", 2, seconds[0], seconds[1], agreement, agrees)


def measure_speed() -> Iterator[Comparison]:
    yield from map(_compare_training, (build_monthly_problem("cauquenes", 3), build_daily_problem("leaf")))
