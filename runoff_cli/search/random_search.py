"""Random search (Bergstra and Bengio 2012): the baseline for an optimiser, at an equal number of evaluations."""

from collections.abc import Iterator

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.search.bounded import Cost, Optimiser


def run_random_search(
    cost: Cost, low: Floats, high: Floats, population: int, iterations: int, rng: np.random.Generator
) -> Iterator[None]:
    """Minimise `cost` over positions drawn uniformly within the bounds, independently of the costs so far.

    Parameters
    ----------
    cost
        The function to minimise.
    low, high
        The bounds of each dimension.
    population, iterations
        The number of positions per batch, and the number of batches after the first.
    rng
        The random number generator.

    Yields
    ------
    None
        Once after each iteration.
    """
    shape = (population, len(low))
    best_cost = float(cost(rng.uniform(low, high, shape)).min())
    for _ in range(iterations):
        best_cost = float(cost(rng.uniform(low, high, shape), to_beat=best_cost).min(initial=best_cost))
        yield


OPTIMISERS = (Optimiser("random", "Random search", run_random_search),)
