"""Inverse-distance-weighted means of the nearest training rows."""

from dataclasses import dataclass

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.statistical.neighbour_search import compute_idw_mean, find_neighbours
from runoff_cli.runtime.serialization import Serializable


@dataclass(frozen=True, eq=False)
class NearestNeighbours(Serializable, saved_as="neighbours"):
    """A fitted KNN model.

    Attributes
    ----------
    points
        The training features, multiplied by `weights`.
    targets
        The target of each point.
    weights
        The factor of each feature.
    k
        Number of neighbours.
    """

    points: Floats
    targets: Floats
    weights: Floats
    k: int

    def predict(self, features: Floats) -> Floats:
        """Compute the inverse-distance-weighted mean of each row's `k` neighbours.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        return compute_idw_mean(*find_neighbours(features * self.weights, self.points, self.k), self.targets)

    def predict_leave_one_out(self) -> Floats:
        """Predict each training point from the other points.

        Returns
        -------
        Floats
            One prediction per point.
        """
        distances, indices = find_neighbours(self.points, self.points, self.k + 1)
        is_other = indices != np.arange(len(indices))[:, None]
        # A point with more than k duplicates may be missing from its own neighbours. Drop the last one instead.
        is_other[is_other.all(axis=1), -1] = False
        shape = (len(indices), indices.shape[1] - 1)
        return compute_idw_mean(distances[is_other].reshape(shape), indices[is_other].reshape(shape), self.targets)
