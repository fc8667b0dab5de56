"""Presorted training data for growing trees."""

from collections.abc import Iterator

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.statistical.tree_kernels import TreeArrays, TreeConfig, grow_tree


class SortedRows:
    """Training rows, sorted once by each feature for all trees that are grown on them.

    Parameters
    ----------
    features, target
        Feature matrix of shape (rows, features), and the target of each row.
    """

    def __init__(self, features: Floats, target: Floats) -> None:
        self.columns = np.array(features.T, dtype=np.float64, order="C")
        self.target = np.array(target, dtype=np.float64)
        self.sort_order = np.argsort(self.columns, axis=1).astype(np.uint32)

    def grow_tree(self, config: TreeConfig, weights: Floats, seed: int) -> TreeArrays:
        """Grow one unpruned tree.

        Parameters
        ----------
        config
            The split criterion and the stopping rule.
        weights
            Number of times that each row is in the sample.
        seed
            Seed of the feature draws.

        Returns
        -------
        TreeArrays
            The tree.
        """
        return grow_tree(self.columns, self.sort_order, self.target, weights, config, seed)

    def iter_bootstraps(self, seed: int | None) -> Iterator[tuple[Floats, int]]:
        """Generate bootstrap samples indefinitely.

        Parameters
        ----------
        seed
            Seed of the single random stream, so that a small forest is a prefix of a larger one.

        Yields
        ------
        tuple
            The number of times that each row was drawn, and a seed for the tree.
        """
        rng, n_rows = np.random.default_rng(seed), len(self.target)
        while True:
            weights = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows).astype(np.float64)
            yield weights, int(rng.integers(2**63))
