"""Expanding-window cross-validation folds for hyperparameter tuning."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.search.base import Params

# Maps candidates to their predictions of `Folds.held_out_target`, one row per candidate.
type FoldPredictor = Callable[[Sequence[Params]], Floats]
# Builds, from a base estimator and the folds, a faster equivalent of fitting and predicting each candidate.
type FoldPredictorFactory = Callable[[Any, Folds], FoldPredictor]
# Maps candidates to a function of (candidate indices, held-out row indices) that predicts only that subset.
type RowPredictor = Callable[[Sequence[Params]], Callable[[Ints, Ints], Floats]]


@dataclass(frozen=True)
class Folds:
    """Training data split into expanding-window cross-validation folds.

    Attributes
    ----------
    features, target
        Feature matrix of shape (rows, features), and the target of each row.
    edges
        Row indices. Fold i trains on the rows before `edges[i]` and predicts the rows from there to `edges[i + 1]`.
    """

    features: Floats
    target: Floats
    edges: tuple[int, ...]

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The (start, stop) indices of each fold's held-out rows."""
        return list(pairwise(self.edges))

    @property
    def held_out_target(self) -> Floats:
        """The target of the held-out rows of all folds."""
        return self.target[self.edges[0] :]

    @cached_property
    def train_sizes(self) -> Ints:
        """For each held-out row, the number of training rows in its fold."""
        return np.repeat(self.edges[:-1], np.diff(self.edges))

    def predict_folds(self, fit_predict: Callable[..., Any], *args: Any) -> Floats:
        """Predict the held-out rows of every fold.

        Parameters
        ----------
        fit_predict
            Function of a fold's training features, training target and held-out features. It returns the
            predictions, or one row of predictions for each of several candidates.
        args
            Further positional arguments of `fit_predict`.

        Returns
        -------
        Floats
            The predictions of all folds, concatenated along the last axis.
        """
        X, y = self.features, self.target
        return np.hstack([fit_predict(X[:start], y[:start], X[start:stop], *args) for start, stop in self.spans])

    def subsample_rows(self, max_rows: int) -> Self:
        """Restrict the folds to evenly spaced rows.

        Parameters
        ----------
        max_rows
            Maximum number of rows to keep.

        Returns
        -------
        Folds
            The subsampled folds, without those that become empty.
        """
        rows = sample_rows_evenly(len(self.target), max_rows)
        edges = dict.fromkeys(np.searchsorted(rows, self.edges).tolist())
        return type(self)(self.features[rows], self.target[rows], tuple(edges))


def make_grouped_predictor(
    estimator: Any, folds: Folds, get_key: Callable[[Params], Hashable], predict_group: Callable[[list[Params]], Any]
) -> FoldPredictor:
    """Build a fold predictor that evaluates candidates in groups that share computation.

    Parameters
    ----------
    estimator
        Supplies the hyperparameters that a candidate omits.
    folds
        The cross-validation folds.
    get_key
        Maps a candidate's complete hyperparameters to the key of its group.
    predict_group
        Maps the complete hyperparameters of a group's candidates to their predictions of the held-out rows: one row
        per candidate, or a single row that applies to all of them.

    Returns
    -------
    FoldPredictor
        A function that returns the predictions in the order of its candidates.
    """
    defaults = estimator.get_params()

    def predict(candidates: Sequence[Params]) -> Floats:
        groups: dict[Hashable, dict[int, Params]] = {}
        for index, params in enumerate({**defaults, **candidate} for candidate in candidates):
            groups.setdefault(get_key(params), {})[index] = params
        predicted = np.empty((len(candidates), len(folds.train_sizes)))
        for group in groups.values():
            predicted[list(group)] = predict_group(list(group.values()))
        return predicted

    return predict


def sample_rows_evenly(n_rows: int, max_rows: int) -> np.ndarray:
    """Select evenly spaced rows, starting at the first and ending at the last.

    Parameters
    ----------
    n_rows
        Number of rows available.
    max_rows
        Maximum number of rows to select.

    Returns
    -------
    ndarray
        Sorted row indices.
    """
    return np.linspace(0, n_rows - 1, min(n_rows, max_rows)).round().astype(np.intp)
