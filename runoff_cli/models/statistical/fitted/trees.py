"""Ensembles of trees with constant leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.runtime.jit import compile_kernel
from runoff_cli.runtime.serialization import Serializable

LEAF = -1


@dataclass(frozen=True, eq=False)
class TreeEnsemble(Serializable, saved_as="trees"):
    """Regression trees whose leaf values are summed.

    Attributes
    ----------
    roots
        Index of each tree's root node.
    feature
        For each node, the split feature, or `LEAF`.
    value
        For each node, the threshold. At a leaf, its contribution to the prediction.
    left, right
        For each node, the indices of its children, relative to the tree's root.
    """

    roots: Ints
    feature: Ints
    value: Floats
    left: Ints
    right: Ints

    @classmethod
    def from_node_arrays(cls, trees: Sequence[tuple[Ints, Floats, Ints, Ints]]) -> Self:
        """Build the ensemble that averages `trees`.

        Parameters
        ----------
        trees
            Each tree's `feature`, `value`, `left` and `right`.

        Returns
        -------
        TreeEnsemble
            The ensemble, with leaf values divided by the number of trees.
        """
        feature, value, left, right = (np.concatenate(column) for column in zip(*trees, strict=True))
        value[feature == LEAF] /= len(trees)
        roots = np.cumsum([0, *(len(tree[0]) for tree in trees[:-1])], dtype=np.int64)
        return cls(roots, feature.astype(np.int32), value, left.astype(np.int32), right.astype(np.int32))

    @classmethod
    def from_forest(cls, estimators: Sequence[Any]) -> Self:
        """Convert a fitted scikit-learn forest.

        Parameters
        ----------
        estimators
            The forest's regression trees.

        Returns
        -------
        TreeEnsemble
            The ensemble that averages them.
        """
        nodes = []
        for tree in (estimator.tree_ for estimator in estimators):
            is_leaf = tree.children_left < 0
            value = np.where(is_leaf, tree.value[:, 0, 0], tree.threshold)
            nodes.append((np.where(is_leaf, LEAF, tree.feature), value, tree.children_left, tree.children_right))
        return cls.from_node_arrays(nodes)

    def predict(self, features: Floats) -> Floats:
        """Sum the values of the leaves that each row reaches.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        rows = np.array(features, dtype=np.float32, order="C")  # the thresholds were chosen on float32 features
        return _sum_leaf_values(rows, self.roots, self.feature, self.value, self.left, self.right)


@compile_kernel()
def _sum_leaf_values(rows: Floats, roots: Ints, feature: Ints, value: Floats, left: Ints, right: Ints) -> Floats:
    total = np.zeros(len(rows))
    for root in roots:
        for row in range(len(rows)):
            node = root
            while feature[node] != LEAF:
                node = root + (left[node] if rows[row, feature[node]] <= value[node] else right[node])
            total[row] += value[node]
    return total
