"""The Gorilla Troops Optimizer (Abdollahzadeh, Gharehchopogh and Mirjalili 2021)."""

from collections.abc import Iterator

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.search.bounded import Cost, Optimiser

MIGRATION_PROBABILITY = 0.03  # p
COMPETITION_SCALE = 3.0  # beta
EXPLOITATION_THRESHOLD = 0.8  # W


def run_gto(
    cost: Cost, low: Floats, high: Floats, population: int, iterations: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Minimise `cost` with an exploration pass and an exploitation pass in each iteration.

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
    Floats
        The best position (the paper's silverback) after each iteration.
    """
    positions = rng.uniform(low, high, (population, len(low)))
    costs = cost(positions)
    candidates: Floats = positions.copy()  # GX

    def apply_selection(proposals: Floats) -> Floats:
        """Clip `proposals` to the bounds and return them. Each replaces its position if its cost is lower."""
        proposals = np.clip(proposals, low, high)
        proposal_costs = cost(proposals, to_beat=costs)
        is_better = proposal_costs < costs
        positions[is_better], costs[is_better] = proposals[is_better], proposal_costs[is_better]
        return proposals

    for iteration in range(1, iterations + 1):
        scale = (np.cos(2 * rng.random()) + 1) * (1 - iteration / iterations)  # C
        step = scale * rng.uniform(-1, 1)  # L
        candidates = apply_selection(_propose_exploration(positions, candidates, scale, step, low, high, rng))
        best = positions[costs.argmin()]
        if scale >= EXPLOITATION_THRESHOLD:
            # Eq. 18's power g and root 1/g cancel, which leaves the absolute mean of the candidates.
            candidates = apply_selection(step * np.abs(candidates.mean(axis=0)) * (positions - best) + positions)
        else:
            candidates = apply_selection(_propose_competition(positions, best, rng))
        yield positions[costs.argmin()]


def _propose_exploration(
    positions: Floats, previous: Floats, scale: float, step: float, low: Floats, high: Floats, rng: np.random.Generator
) -> Floats:
    """Move each member to a uniform position, towards another member, or relative to `previous` candidates (Eq. 11)."""
    size = len(positions)
    uniform = rng.uniform(low, high, positions.shape)
    peers = positions[rng.integers(size, size=size)]
    to_peer = (rng.random((size, 1)) - scale) * peers + step * rng.uniform(-scale, scale, positions.shape) * positions
    first, second = (positions - previous[rng.integers(size, size=size)] for _ in range(2))
    to_previous = positions - step * (step * first + rng.random((size, 1)) * second)
    is_migration, is_peer_move = rng.random((size, 1)) < MIGRATION_PROBABILITY, rng.random((size, 1)) >= 0.5
    return np.where(is_migration, uniform, np.where(is_peer_move, to_peer, to_previous))


def _propose_competition(positions: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """Rescale each member's offset from `best` by normal noise, per dimension or shared (Eq. 17, second branch)."""
    size = len(positions)
    factor = rng.uniform(-1, 1, (size, 1))
    noise = np.where(rng.random((size, 1)) >= 0.5, rng.normal(size=positions.shape), rng.normal(size=(size, 1)))
    return best - (best - positions) * factor * COMPETITION_SCALE * noise


OPTIMISERS = (Optimiser("gto", "Gorilla troops optimiser", run_gto, n_passes=2),)
