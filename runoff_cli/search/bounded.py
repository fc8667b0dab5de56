"""Hyperparameter search within bounds, by any optimiser."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import Any, Protocol

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.runtime.discovery import discover_components
from runoff_cli.search.base import Objective, Params, SearchResult, Trial
from runoff_cli.search.ranges import FloatRange


class Cost(Protocol):
    """The function that an optimiser minimises."""

    def __call__(self, positions: Floats, to_beat: Floats | float = np.inf) -> Floats:
        """Evaluate a batch of positions.

        Parameters
        ----------
        positions
            Shape (positions, dimensions).
        to_beat
            A cutoff, for all positions or for each. A cost above it may be returned as infinity, which is faster.

        Returns
        -------
        Floats
            The cost of each position: infinity where the model cannot be fitted.
        """


@dataclass(frozen=True)
class Optimiser:
    """A population-based optimiser. A module registers its optimisers in a tuple named `OPTIMISERS`.

    Attributes
    ----------
    name
        The value of a model's `search` key.
    summary
        A one-line description.
    iterate
        The generator `iterate(cost, low, high, population, iterations, rng)`. It evaluates `population` initial
        positions, and yields once after each iteration. The caller tracks the best position evaluated so far. To
        break a tie, the generator may yield another position of equal cost instead of None.
    n_passes
        The number of times that it evaluates `population` positions in each iteration.
    """

    name: str
    summary: str
    iterate: Callable[[Cost, Floats, Floats, int, int, np.random.Generator], Iterator[Floats | None]]
    n_passes: int = 1


def get_optimisers() -> dict[str, Optimiser]:
    """Return the optimisers that the modules of this package register.

    Returns
    -------
    dict[str, Optimiser]
        The optimisers by name.
    """
    return discover_components(str(__package__), "OPTIMISERS")


@dataclass(eq=False)
class _CacheEntry:
    """A candidate's cached score. An infinite `score` shows only that the true score exceeds `cutoff`."""

    values: tuple[Any, ...]
    score: float = np.inf
    cutoff: float = -np.inf


@dataclass(frozen=True)
class BoundedSearch:
    """A `SearchStrategy` that runs an optimiser within the bounds of some hyperparameters.

    Attributes
    ----------
    optimiser
        The optimiser that proposes positions.
    ranges
        The bounds of each searched hyperparameter.
    fixed
        The values of the other hyperparameters.
    population, iterations
        The population size and the number of iterations.
    """

    optimiser: Optimiser
    ranges: Mapping[str, FloatRange]
    fixed: Params
    population: int = 30
    iterations: int = 100
    is_random = True

    @property
    def name(self) -> str:
        """The optimiser's name."""
        return self.optimiser.name

    @property
    def candidate_count(self) -> int:
        """The number of candidates that the optimiser proposes, including repeats."""
        return self.population * (self.optimiser.n_passes * self.iterations + 1) if self.ranges else 1

    def get_first_candidate(self) -> Params:
        """Return the only candidate of a search with no `ranges`.

        Returns
        -------
        Params
            The fixed hyperparameters.
        """
        return self.fixed

    def describe_space(self) -> dict[str, str]:
        """Describe the search space for display.

        Returns
        -------
        dict[str, str]
            The bounds or the value of each hyperparameter, then the optimiser's settings.
        """
        settings = {"search": self.name, "population": self.population, "iterations": self.iterations}
        return {name: str(value) for name, value in {**self.ranges, **self.fixed, **settings}.items()}

    def minimise_objective(self, objective: Objective, *, n_features: int, seed: int) -> SearchResult:
        """Run the optimiser. A repeated candidate is scored again only if it was pruned at a lower cutoff.

        Parameters
        ----------
        objective
            The function that scores candidates. NaN counts as infinity.
        n_features
            The number of dimensions of a `PerFeatureRange`.
        seed
            The optimiser's random seed.

        Returns
        -------
        SearchResult
            The best candidate, overall and after each iteration.
        """
        bounds = [value_range.get_bounds(n_features) for value_range in self.ranges.values()]
        slices = starmap(slice, pairwise(accumulate(map(len, bounds), initial=0)))
        range_slices = list(zip(self.ranges.values(), slices, strict=True))
        low, high = np.concatenate(bounds).astype(float).T
        cache: dict[tuple[Any, ...], _CacheEntry] = {}
        best = Trial({}, np.inf, 0)

        def decode_values(position: list[float]) -> tuple[Any, ...]:
            return tuple([value_range.decode_position(position[span]) for value_range, span in range_slices])

        def build_params(values: tuple[Any, ...]) -> Params:
            return {**self.fixed, **dict(zip(self.ranges, values, strict=True))}

        def compute_costs(positions: Floats, to_beat: Floats | float = np.inf) -> Floats:
            nonlocal best
            entries = [cache.setdefault(key, _CacheEntry(key)) for key in map(decode_values, positions.tolist())]
            pending: dict[_CacheEntry, float] = {}
            for entry, cutoff in zip(entries, np.broadcast_to(to_beat, len(entries)).tolist(), strict=True):
                if entry.score == np.inf and cutoff > entry.cutoff:
                    pending[entry] = entry.cutoff = cutoff
            if pending:
                scores = objective([build_params(entry.values) for entry in pending], np.array(list(pending.values())))
                for entry, score in zip(pending, np.where(np.isnan(scores), np.inf, scores).tolist(), strict=True):
                    entry.score = score
            best_entry = min(entries, key=lambda entry: entry.score)
            if best_entry.score < best.score or not best.evaluations:
                best = best._replace(params=build_params(best_entry.values), score=best_entry.score)
            best = best._replace(evaluations=best.evaluations + len(entries))
            return np.array([entry.score for entry in entries])

        rng, history = np.random.default_rng(seed), []
        for best_position in self.optimiser.iterate(compute_costs, low, high, self.population, self.iterations, rng):
            if best_position is not None:  # the optimiser's choice among candidates of equal cost
                best = best._replace(params=build_params(decode_values(best_position.tolist())))
            history.append(best)
        return SearchResult(best.params, tuple(history))
