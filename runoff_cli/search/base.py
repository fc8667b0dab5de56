"""The interface and the result types that all hyperparameter searches share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from runoff_cli.arrays import Floats

type Params = Mapping[str, Any]


class Objective(Protocol):
    """The function that a search minimises."""

    def __call__(self, candidates: Sequence[Params], to_beat: Floats | None = None) -> Floats:
        """Score a batch of candidates, which may share computation.

        Parameters
        ----------
        candidates
            The hyperparameters of each candidate.
        to_beat
            A cutoff for each candidate. A score above it may be returned as infinity.

        Returns
        -------
        Floats
            The score of each candidate. Lower is better.
        """


class Trial(NamedTuple):
    """A candidate of a grid, or an optimiser's best candidate after an iteration.

    Attributes
    ----------
    params, score
        The candidate's hyperparameters and its objective value.
    evaluations
        The number of candidates proposed so far.
    """

    params: Params
    score: float
    evaluations: int


@dataclass(frozen=True)
class SearchResult:
    """The result of a hyperparameter search.

    Attributes
    ----------
    best_params
        The hyperparameters with the lowest score.
    history
        One trial per candidate of a grid, or per iteration of an optimiser.
    """

    best_params: Params
    history: tuple[Trial, ...] = ()


class SearchStrategy(Protocol):
    """A search space and the method that explores it."""

    @property
    def name(self) -> str:
        """The value of a model's `search` key."""

    @property
    def candidate_count(self) -> int:
        """The maximum number of candidates that the search proposes."""

    @property
    def is_random(self) -> bool:
        """Whether the result depends on the seed."""

    def get_first_candidate(self) -> Params:
        """Return the only candidate of a search whose `candidate_count` is 1.

        Returns
        -------
        Params
            The candidate's hyperparameters.
        """

    def describe_space(self) -> dict[str, str]:
        """Describe the search space for display.

        Returns
        -------
        dict[str, str]
            The values or the bounds of each hyperparameter, by name.
        """

    def minimise_objective(self, objective: Objective, *, n_features: int, seed: int) -> SearchResult:
        """Search for the candidate with the lowest score.

        Parameters
        ----------
        objective
            The function that scores candidates.
        n_features
            The number of features, for hyperparameters that have one value per feature.
        seed
            The random seed.

        Returns
        -------
        SearchResult
            The best candidate and the search history.
        """
