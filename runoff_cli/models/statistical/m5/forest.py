"""A random forest of M5 model trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Annotated, override

import numpy as np
from pydantic import Field, PositiveInt

from runoff_cli.arrays import Floats
from runoff_cli.models.folds import FoldPredictor, Folds, make_grouped_predictor
from runoff_cli.models.predictors import FeatureTable
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor
from runoff_cli.models.statistical.m5.tree import Criterion, SplitThreshold, fit_model_trees
from runoff_cli.search.base import Params
from runoff_cli.search.grid import Grid
lazy from runoff_cli.models.statistical.fitted.model_trees import ModelTrees
lazy from runoff_cli.models.statistical.sorted_rows import SortedRows


@dataclass(kw_only=True, eq=False, repr=False)
class M5Forest(TableRegressor):
    """The mean of pruned and smoothed `M5` trees, each grown on a bootstrap sample (Breiman 2001).

    Each split draws a random `feature_share` of the features, rounded up; 1 is plain bagging. The Ouahrane paper
    does not state the fraction, so Breiman's default for regression, one third, is inferred.

    Parameters
    ----------
    n_trees
        Number of trees.
    min_leaf_size, split_threshold, criterion
        As in `M5`.
    feature_share
        Fraction of the features drawn at each split.
    random_state
        Seed of the bootstrap samples and feature draws.
    """

    n_trees: Annotated[int, Field(ge=1, le=10_000)] = 100
    min_leaf_size: PositiveInt = 4
    split_threshold: SplitThreshold = 0.05
    feature_share: Annotated[float, Field(gt=0, le=1)] = 1 / 3
    criterion: Criterion = "m5p"
    random_state: int | None = None

    def _fit_form(self, features: Floats, target: Floats) -> ModelTrees:
        return ModelTrees.from_trees([tree for (tree,) in _iter_bagged_trees(features, target, [vars(self)])])

    @override
    def describe(self, feature_names: Sequence[str]) -> dict[str, float]:
        return {"leaves_per_tree": len(self.fitted_.intercept) / len(self.fitted_.roots)}


def _iter_bagged_trees(features: Floats, target: Floats, group: Sequence[Params]) -> Iterator[list[ModelTrees]]:
    """Yield, per bootstrap sample, one tree per candidate. `group` differs only in stopping rule and `n_trees`."""
    rows, largest = SortedRows(features, target), max(group, key=itemgetter("n_trees"))
    for weights, tree_seed in islice(rows.iter_bootstraps(largest["random_state"]), largest["n_trees"]):
        yield fit_model_trees(rows, group, weights, tree_seed)


def make_forest_fold_predictor(estimator: M5Forest, folds: Folds) -> FoldPredictor:
    """Build a fold predictor in which candidates that differ only in stopping rule or `n_trees` share grown trees.

    Parameters
    ----------
    estimator
        Supplies the hyperparameters that a candidate omits.
    folds
        The cross-validation folds.

    Returns
    -------
    FoldPredictor
        A function from candidates to their predictions of the held-out rows.
    """

    def predict_fold(features: Floats, target: Floats, test_features: Floats, group: list[Params]) -> Floats:
        tree_counts = np.array([params["n_trees"] for params in group])
        totals = np.zeros((len(group), len(test_features)))
        for tree_index, trees in enumerate(_iter_bagged_trees(features, target, group)):
            predicted = {tree: tree.predict(test_features) for tree in set(trees)}
            for index in np.flatnonzero(tree_index < tree_counts).tolist():
                totals[index] += predicted[trees[index]]
        return totals / tree_counts[:, None]

    get_key = itemgetter("criterion", "feature_share", "random_state")
    return make_grouped_predictor(estimator, folds, get_key, partial(folds.predict_folds, predict_fold))


SPECS = (
    ModelSpec(
        "rf_m5",
        "Random forest of M5 model trees",
        M5Forest,
        Grid(n_trees=(100,), min_leaf_size=(4, 8, 32), split_threshold=(0.01, 0.05, 0.1)),
        shortcut=make_forest_fold_predictor,
        max_tuning_rows=4000,
        reads=FeatureTable(raw_units=True),
        cost=1.0,
    ),
)
