"""Trees with a linear model in each leaf."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.models.statistical.fitted.trees import LEAF
from runoff_cli.runtime.jit import compile_kernel
from runoff_cli.runtime.serialization import Serializable


@dataclass(frozen=True, eq=False)
class ModelTrees(Serializable, saved_as="model_trees"):
    """One or more model trees, whose predictions are averaged.

    A leaf model is its intercept plus slope * clip(feature, low, high) for each of its terms. Its coefficients
    already include smoothing.

    Attributes
    ----------
    roots
        Index of each tree's root node.
    feature, threshold
        For each node, the split feature (`LEAF` at a leaf) and the largest value that goes to the left child.
    link
        For each node, the index of its left child, which the right child follows. At a leaf, the leaf's index.
    intercept, n_terms
        For each leaf, its intercept and its number of terms.
    term_feature
        The feature of each term, ordered by leaf.
    terms
        Shape (terms, 3), with the columns slope, low and high.
    """

    roots: Ints
    feature: Ints
    threshold: Floats
    link: Ints
    intercept: Floats
    n_terms: Ints
    term_feature: Ints
    terms: Floats

    @classmethod
    def from_trees(cls, trees: Sequence[Self]) -> Self:
        """Concatenate trees into one ensemble.

        Parameters
        ----------
        trees
            The trees.

        Returns
        -------
        ModelTrees
            The ensemble, with node and leaf indices renumbered.
        """
        shifted, n_nodes, n_leaves = [], 0, 0
        for tree in trees:
            shift = np.where(tree.feature == LEAF, n_leaves, n_nodes).astype(tree.link.dtype)
            shifted.append(replace(tree, roots=tree.roots + n_nodes, link=tree.link + shift))
            n_nodes, n_leaves = n_nodes + len(tree.link), n_leaves + len(tree.intercept)
        return cls(*(np.concatenate([getattr(tree, field.name) for tree in shifted]) for field in fields(cls)))

    def predict(self, features: Floats) -> Floats:
        """Average the leaf models that each row reaches.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        rows = np.require(features, np.float64, ["C", "W"])
        nodes = self.roots, self.feature, self.threshold, self.link
        models = self.intercept, self.n_terms.cumsum(), self.term_feature, self.terms
        return _sum_leaf_models(rows, nodes, models) / len(self.roots)


@compile_kernel()
def _sum_leaf_models(
    rows: Floats, nodes: tuple[Ints, Ints, Floats, Ints], models: tuple[Floats, Ints, Ints, Floats]
) -> Floats:
    roots, feature, threshold, link = nodes
    intercept, term_ends, term_feature, terms = models
    total = np.zeros(len(rows))
    for root in roots:
        for row in range(len(rows)):
            node = root
            while feature[node] != LEAF:
                node = link[node] + (rows[row, feature[node]] > threshold[node])
            leaf = link[node]
            value = intercept[leaf]
            for term in range(term_ends[leaf - 1] if leaf else 0, term_ends[leaf]):
                slope, low, high = terms[term, 0], terms[term, 1], terms[term, 2]
                value += slope * min(max(rows[row, term_feature[term]], low), high)
            total[row] += value
    return total
