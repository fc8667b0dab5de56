"""Particle swarm optimisation (Kennedy and Eberhart 1995), constricted as in Clerc and Kennedy (2002).

    v <- chi * (v + c * r1 * (personal best - x) + c * r2 * (global best - x)),    x <- x + v

r1 and r2 are uniform on [0, 1), and drawn independently for each particle and dimension.
"""

from collections.abc import Iterator

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.search.bounded import Cost, Optimiser

ACCELERATION_COEFFICIENT = 2.05  # c
CONSTRICTION_FACTOR = 0.7298  # chi = 2 / (phi - 2 + sqrt(phi^2 - 4 phi)), with phi = 2 c


def run_pso(
    cost: Cost, low: Floats, high: Floats, population: int, iterations: int, rng: np.random.Generator
) -> Iterator[None]:
    """Minimise `cost` with a particle swarm.

    Velocities start at zero. A coordinate that crosses a bound is clipped, and its velocity is reset to zero.

    Parameters
    ----------
    cost
        The function to minimise.
    low, high
        The bounds of each dimension.
    population, iterations
        The number of particles and the number of iterations.
    rng
        The random number generator.

    Yields
    ------
    None
        Once after each iteration.
    """
    positions: Floats = rng.uniform(low, high, (population, len(low)))
    velocities = np.zeros_like(positions)
    best_positions, best_costs = positions.copy(), cost(positions)
    for _ in range(iterations):
        cognitive, social = ACCELERATION_COEFFICIENT * rng.random((2, *positions.shape))
        global_best = best_positions[best_costs.argmin()]
        acceleration = cognitive * (best_positions - positions) + social * (global_best - positions)
        velocities = CONSTRICTION_FACTOR * (velocities + acceleration)
        unclipped = positions + velocities
        positions = np.clip(unclipped, low, high)
        velocities[positions != unclipped] = 0
        costs = cost(positions, to_beat=best_costs)
        is_better = costs < best_costs
        best_positions[is_better], best_costs[is_better] = positions[is_better], costs[is_better]
        yield


OPTIMISERS = (Optimiser("pso", "Particle swarm optimisation", run_pso),)
