"""Differential evolution (Storn and Price 1997): DE/best/1/bin, with the default constants of SciPy.

In each generation, every member x_i is compared with a trial vector u_i:

    v_i = x_best + F * (x_r1 - x_r2),    with i, r1 and r2 distinct
    u_ij = v_ij with probability CR, and always for one random j; otherwise x_ij

u_i replaces x_i unless its cost is higher. All trial vectors of a generation are evaluated in one batch. As in SciPy,
a coordinate of u_i that is out of bounds is drawn again, uniformly within the bounds.
"""

from collections.abc import Iterator

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.search.bounded import Cost, Optimiser

MUTATION_RANGE = (0.5, 1.0)  # F is uniform on this range, and drawn once per generation
CROSSOVER_RATE = 0.7  # CR


def run_differential_evolution(
    cost: Cost, low: Floats, high: Floats, population: int, iterations: int, rng: np.random.Generator
) -> Iterator[None]:
    """Minimise `cost` by differential evolution.

    Parameters
    ----------
    cost
        The function to minimise.
    low, high
        The bounds of each dimension.
    population, iterations
        The number of members, at least 2, and the number of generations.
    rng
        The random number generator.

    Yields
    ------
    None
        Once after each iteration.
    """
    members = rng.uniform(low, high, (population, len(low)))
    costs = cost(members)
    for _ in range(iterations):
        first, second = _draw_member_pairs(population, rng)
        mutants = members[costs.argmin()] + rng.uniform(*MUTATION_RANGE) * (members[first] - members[second])
        crossover_mask = rng.random(members.shape) < CROSSOVER_RATE
        crossover_mask[np.arange(population), rng.integers(len(low), size=population)] = True
        trials = np.where(crossover_mask, mutants, members)
        trials = np.where((low <= trials) & (trials <= high), trials, rng.uniform(low, high, members.shape))
        trial_costs = cost(trials, to_beat=costs)
        is_accepted = trial_costs <= costs
        members[is_accepted], costs[is_accepted] = trials[is_accepted], trial_costs[is_accepted]
        yield


def _draw_member_pairs(population: int, rng: np.random.Generator) -> Ints:
    """Draw r1 and r2 for each member i, as shape (2, population). If `population` is 2, r2 is i itself."""
    first_offsets = rng.integers(1, population, size=population)
    second_offsets = rng.integers(1, max(population - 1, 2), size=population)
    second_offsets += second_offsets >= first_offsets
    return (np.arange(population) + np.array([first_offsets, second_offsets])) % population


OPTIMISERS = (Optimiser("de", "Differential evolution", run_differential_evolution),)
