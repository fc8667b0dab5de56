"""Weighted sums of Gaussian (RBF) kernels."""

from dataclasses import dataclass

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.runtime.serialization import Serializable

BLOCK_SIZE = 512
# exp(-46) is about 1e-20. Exponents are clipped here to avoid subnormal numbers, on which arithmetic is 100 times
# slower.
MIN_EXPONENT = -46.0


def compute_squared_distances(rows: Floats, centres: Floats) -> Floats:
    """Compute pairwise squared Euclidean distances.

    Parameters
    ----------
    rows, centres
        Shapes (rows, features) and (centres, features).

    Returns
    -------
    Floats
        Shape (rows, centres).
    """
    distances = rows @ (-2 * centres.T)
    distances += (rows**2).sum(axis=1)[:, None]
    distances += (centres**2).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def compute_rbf_kernel(distances: Floats, sigma: float) -> Floats:
    """Compute exp(-d^2 / 2 sigma^2).

    Parameters
    ----------
    distances
        Squared distances d^2.
    sigma
        Width of the kernel.

    Returns
    -------
    Floats
        A new array with the shape of `distances`.
    """
    exponent = distances * (-0.5 / sigma**2)
    if exponent.min(initial=0) < MIN_EXPONENT:
        np.clip(exponent, MIN_EXPONENT, 0, out=exponent)
    return np.exp(exponent, out=exponent)


def make_row_blocks(n_rows: int) -> list[slice]:
    """Split rows into blocks of `BLOCK_SIZE`, to bound the size of a kernel matrix.

    Parameters
    ----------
    n_rows
        Number of rows.

    Returns
    -------
    list of slice
        Consecutive slices that cover the rows.
    """
    return [slice(start, start + BLOCK_SIZE) for start in range(0, n_rows, BLOCK_SIZE)]


@dataclass(frozen=True, eq=False)
class KernelExpansion(Serializable, saved_as="kernel_expansion"):
    """A weighted sum of RBF kernels plus a bias.

    Attributes
    ----------
    centres
        Shape (centres, features).
    weights
        The weight of each centre.
    bias
        The constant term.
    sigma
        Width of the kernel.
    """

    centres: Floats
    weights: Floats
    bias: float
    sigma: float

    def predict(self, features: Floats) -> Floats:
        """Evaluate the weighted sum of the kernels.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        predicted = np.full(len(features), self.bias)
        for block in make_row_blocks(len(features)):
            distances = compute_squared_distances(features[block], self.centres)
            predicted[block] += compute_rbf_kernel(distances, self.sigma) @ self.weights
        return predicted
