"""Comparison of a model's fit time and test NSE with an oracle program's."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from benchmarks.harness import Comparison, time_call
from benchmarks.oracles.problems import Problem
from benchmarks.oracles.programs import OracleResult

NSE_TOLERANCE = 0.02


def compare_fits(
    label: str, estimators: Sequence[Any], problem: Problem, peer: str, results: Sequence[OracleResult]
) -> Comparison:
    """Compare `estimators` with the peer's `results`, one per seed. `results` is empty if the peer is absent."""
    workload = "{}, {} rows, {} features".format(label, *problem.features.shape)
    seconds = min(time_call(partial(estimator.fit, problem.features, problem.target))[0] for estimator in estimators)
    if not results:
        return Comparison(workload, peer, 2, seconds, None)
    nse = fmean(problem.compute_nse(estimator.predict(problem.test_features)) for estimator in estimators)
    peer_nse = fmean(problem.compute_nse(result.simulated) for result in results)
    seeds = f" (means of {len(results)} seeds)" if len(results) > 1 else ""
    peer_seconds = min(result.seconds for result in results)
    agreement, agrees = f"test NSE {nse:.3f} against {peer_nse:.3f}{seeds}", nse >= peer_nse - NSE_TOLERANCE
    return Comparison(workload, f"{peer} {results[0].version}", 2, seconds, peer_seconds, agreement, agrees)
