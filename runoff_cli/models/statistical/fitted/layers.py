"""Feed-forward networks."""

from dataclasses import dataclass

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.runtime.serialization import Serializable


@dataclass(frozen=True, eq=False)
class DenseNetwork(Serializable, saved_as="layers"):
    """A network of dense tanh layers and a linear output layer with one unit.

    Attributes
    ----------
    weights, biases
        For each layer, arrays of shapes (inputs, units) and (units,).
    """

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def predict(self, features: Floats) -> Floats:
        """Compute the forward pass.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        activations = features
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            activations = np.tanh(activations @ weights + biases)
        return (activations @ self.weights[-1] + self.biases[-1]).ravel()
