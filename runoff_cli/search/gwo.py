"""The Grey Wolf Optimizer (Mirjalili, Mirjalili and Lewis 2014).

Each position x moves to the mean of three points, one for each leader:

    leader - A * |C * leader - x|,    A = a * (2 * r1 - 1),    C = 2 * r2

r1 and r2 are uniform on [0, 1). C scales the leader's absolute coordinates, so the steps stay large around an optimum
far from the origin, which is located less precisely than one at the origin.
"""

from collections.abc import Iterator

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.search.bounded import Cost, Optimiser

N_LEADERS = 3  # alpha, beta and delta: the best positions so far
INITIAL_STEP_SCALE = 2.0  # a, which decreases linearly towards zero
MAX_LEADER_WEIGHT = 2.0  # the upper limit of C


def run_gwo(
    cost: Cost, low: Floats, high: Floats, population: int, iterations: int, rng: np.random.Generator
) -> Iterator[None]:
    """Minimise `cost` with the Grey Wolf Optimizer.

    Parameters
    ----------
    cost
        The function to minimise.
    low, high
        The bounds of each dimension.
    population, iterations
        The population size and the number of iterations.
    rng
        The random number generator.

    Yields
    ------
    None
        Once after each iteration.
    """
    positions: Floats = rng.uniform(low, high, (population, len(low)))
    leaders, leader_costs = _select_leaders(positions, cost(positions))
    for iteration in range(iterations):
        step_scale = INITIAL_STEP_SCALE * (1 - iteration / iterations)
        shape = (len(leaders), *positions.shape)
        distances = np.abs(rng.uniform(0, MAX_LEADER_WEIGHT, shape) * leaders[:, None] - positions)
        targets = leaders[:, None] - rng.uniform(-step_scale, step_scale, shape) * distances
        positions = np.clip(targets.mean(axis=0), low, high)
        costs = cost(positions, to_beat=leader_costs[-1] if len(leaders) == N_LEADERS else np.inf)
        leaders, leader_costs = _select_leaders(np.vstack([leaders, positions]), np.append(leader_costs, costs))
        yield


def _select_leaders(positions: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """Return the `N_LEADERS` positions of lowest cost, and their costs."""
    indices = np.argsort(costs, kind="stable")[:N_LEADERS]
    return positions[indices], costs[indices]


OPTIMISERS = (Optimiser("gwo", "Grey wolf optimiser", run_gwo),)
