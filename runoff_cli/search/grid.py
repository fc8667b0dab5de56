"""Exhaustive grid search."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from runoff_cli.search.base import Objective, Params, SearchResult, Trial

GRID = "grid"


class Grid:
    """A `SearchStrategy` that scores every combination of the listed values.

    Parameters
    ----------
    **values
        The values of each hyperparameter, by name.
    """

    name = GRID
    is_random = False

    def __init__(self, **values: Sequence[Any]) -> None:
        self.values = {name: tuple(options) for name, options in values.items()}
        self.candidate_count = prod(map(len, self.values.values()))

    def get_first_candidate(self) -> Params:
        """Return the first combination.

        Returns
        -------
        Params
            The first value of each hyperparameter.
        """
        return {name: options[0] for name, options in self.values.items()}

    def list_candidates(self) -> list[Params]:
        """List every combination.

        Returns
        -------
        list[Params]
            The Cartesian product of the values. The last hyperparameter varies fastest.
        """
        return [dict(zip(self.values, combination, strict=True)) for combination in product(*self.values.values())]

    def describe_space(self) -> dict[str, str]:
        """Describe the grid for display.

        Returns
        -------
        dict[str, str]
            The comma-separated values of each hyperparameter.
        """
        return {
            name: ", ".join(str(list(option) if isinstance(option, tuple) else option) for option in options)
            for name, options in self.values.items()
        }

    def minimise_objective(self, objective: Objective, *, n_features: int, seed: int) -> SearchResult:
        """Score all candidates in one batch.

        Parameters
        ----------
        objective
            The function that scores candidates. NaN counts as infinity.
        n_features, seed
            Unused.

        Returns
        -------
        SearchResult
            The first candidate with the lowest score, and one trial per candidate.
        """
        candidates = self.list_candidates()
        scores = np.nan_to_num(objective(candidates), nan=np.inf, posinf=np.inf)
        history = tuple(map(Trial, candidates, scores.tolist(), range(1, len(scores) + 1), strict=True))
        return SearchResult(candidates[int(scores.argmin())], history)
