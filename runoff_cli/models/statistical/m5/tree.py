"""The M5 model tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from operator import itemgetter
from typing import Annotated, Literal, override

import numpy as np
from pydantic import Field, PositiveInt

from runoff_cli.arrays import Floats, Mask
from runoff_cli.models.folds import FoldPredictor, Folds, make_grouped_predictor
from runoff_cli.models.predictors import FeatureTable
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor
from runoff_cli.search.base import Params
from runoff_cli.search.grid import Grid
lazy from runoff_cli.models.statistical.fitted.model_trees import ModelTrees
lazy from runoff_cli.models.statistical.fitted.trees import LEAF
lazy from runoff_cli.models.statistical.m5.leaves import extract_leaf_terms, smooth_leaf_models
lazy from runoff_cli.models.statistical.m5.pruning import prune_tree
lazy from runoff_cli.models.statistical.sorted_rows import SortedRows
lazy from runoff_cli.models.statistical.tree_kernels import TreeArrays, TreeConfig, build_power_table

# Not `type` aliases, which pydantic would emit as `$defs` in the JSON Schema.
Criterion = Literal["m5p", "sdr"]
SplitThreshold = Annotated[float, Field(ge=0, lt=1)]
VARIANCE_POWER = {"m5p": 0.2, "sdr": 0.5}


@dataclass(kw_only=True, eq=False, repr=False)
class M5(TableRegressor):
    """A tree with linear models in its leaves (Quinlan 1992; Wang and Witten 1997).

    A split maximises s(S) - sum of |S_i| / |S| s(S_i), and leaves more than a fifth of the rows on each side. With
    `criterion="sdr"`, s is the target's standard deviation, as in the papers. The default, "m5p", uses the fifth
    root of the variance, which reproduces the predictions of Weka's M5P.

    A node is a leaf if it has fewer than `min_leaf_size` rows (Weka's -M; the leaves of a larger node may be
    smaller), or if its standard deviation is at most `split_threshold` times the whole target's.

    Each node gets a least-squares model of the features tested in its subtree, without those that are collinear or
    fail Akaike's criterion. The model replaces the subtree unless the subtree has the lower RMSE (n + 2v) / (n -
    v), for n rows and v parameters. Predictions are smoothed along the path to the root, with k = 15.

    One safeguard is in neither the papers nor Weka. A slope fitted to light rain would extrapolate a storm to an
    implausible flood, so a leaf model clips each feature to the range of the leaf's rows, extended by its width on
    both sides. On eight problems with three leaf sizes, this changes 7 of 8910 test predictions. The others match
    Weka 3.6.14 to within 0.00001.

    Parameters
    ----------
    min_leaf_size
        Minimum number of rows in a node that is split.
    split_threshold
        Relative standard deviation at or below which a node is not split.
    criterion
        The split criterion, "m5p" or "sdr".
    """

    min_leaf_size: PositiveInt = 4
    split_threshold: SplitThreshold = 0.05
    criterion: Criterion = "m5p"

    def _fit_form(self, features: Floats, target: Floats) -> ModelTrees:
        return fit_model_trees(SortedRows(features, target), [vars(self)])[0]

    @override
    def describe(self, feature_names: Sequence[str]) -> dict[str, int | str]:
        root = self.fitted_.feature[0]
        split = "none" if root == LEAF else f"{feature_names[root]} <= {self.fitted_.threshold[0]:.4g}"
        return {"leaves": len(self.fitted_.intercept), "first_split": split}


def fit_model_trees(
    rows: SortedRows, group: Sequence[Params], weights: Floats | None = None, seed: int = 0
) -> list[ModelTrees]:
    """Fit one pruned and smoothed tree per candidate, by truncating a single tree that is grown once.

    Parameters
    ----------
    rows
        The training data.
    group
        Hyperparameters of `M5` or `M5Forest` candidates that have the same `criterion` and `feature_share`.
    weights
        Number of times that each row is in the sample. None means once each.
    seed
        Seed of the feature draws.

    Returns
    -------
    list of ModelTrees
        One tree per candidate. Candidates whose stopping rules select the same nodes share one object.
    """
    weights = np.ones(len(rows.target)) if weights is None else weights
    stopping_rules = [(int(params["min_leaf_size"]), float(params["split_threshold"])) for params in group]
    min_size, min_std = map(min, zip(*stopping_rules, strict=True))
    n_drawn, power = ceil(group[0].get("feature_share", 1) * len(rows.columns)), VARIANCE_POWER[group[0]["criterion"]]
    config = TreeConfig(min_size, min_std, n_drawn, is_cart=False, power=power, power_table=build_power_table(power))
    tree = rows.grow_tree(config, weights, seed)
    splits = [(tree.size >= size) & (tree.relative_std > std) for size, std in stopping_rules]
    distinct = {is_split.tobytes(): is_split for is_split in splits}
    pruned = {key: _build_pruned_tree(rows, tree, is_split, weights) for key, is_split in distinct.items()}
    return [pruned[is_split.tobytes()] for is_split in splits]


def _build_pruned_tree(rows: SortedRows, tree: TreeArrays, is_split: Mask, weights: Floats) -> ModelTrees:
    """Truncate `tree` to the splits in `is_split`, then fit, prune and smooth its linear models."""
    feature = np.where(is_split, tree.feature, LEAF)
    models, sample, spans = prune_tree(
        rows.columns, rows.target, weights, feature, tree.threshold, tree.left, tree.size
    )
    nodes, link, leaves = smooth_leaf_models(feature, tree.left, tree.size, models)
    n_terms, term_feature, terms = extract_leaf_terms(
        leaves, rows.columns, sample, spans[nodes[feature[nodes] == LEAF]]
    )
    return ModelTrees(
        roots=np.zeros(1, np.int64),
        feature=feature[nodes],
        threshold=tree.threshold[nodes],
        link=link.copy(),  # copying frees the kernels' larger buffers
        intercept=leaves[:, -1].copy(),
        n_terms=n_terms,
        term_feature=term_feature.copy(),
        terms=terms.copy(),
    )


def make_m5_fold_predictor(estimator: M5, folds: Folds) -> FoldPredictor:
    """Build a fold predictor in which candidates with the same `criterion` share one grown tree per fold.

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

    def predict_fold(features: Floats, target: Floats, test_features: Floats, group: list[Params]) -> list[Floats]:
        return [tree.predict(test_features) for tree in fit_model_trees(SortedRows(features, target), group)]

    return make_grouped_predictor(estimator, folds, itemgetter("criterion"), partial(folds.predict_folds, predict_fold))


SPECS = (
    ModelSpec(
        "m5",
        "M5 model tree",
        M5,
        Grid(min_leaf_size=(4, 16, 64), split_threshold=(0.01, 0.05, 0.1)),
        shortcut=make_m5_fold_predictor,
        reads=FeatureTable(raw_units=True),
        cost=0.02,
    ),
)
