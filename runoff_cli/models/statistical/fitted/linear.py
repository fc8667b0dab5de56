"""Weighted sums of the features."""

from dataclasses import dataclass

from runoff_cli.arrays import Floats
from runoff_cli.runtime.serialization import Serializable


@dataclass(frozen=True, eq=False)
class Linear(Serializable, saved_as="linear"):
    """A linear model.

    Attributes
    ----------
    coefficients
        The weight of each feature.
    intercept
        The constant term.
    """

    coefficients: Floats
    intercept: float

    def predict(self, features: Floats) -> Floats:
        """Evaluate the linear model.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        return features @ self.coefficients + self.intercept


@dataclass(frozen=True, eq=False)
class Quadratic(Serializable, saved_as="quadratic"):
    """A linear model plus a weighted sum of the squared features.

    Attributes
    ----------
    linear
        The linear terms and the intercept.
    square_coefficients
        The weight of each squared feature.
    """

    linear: Linear
    square_coefficients: Floats

    def predict(self, features: Floats) -> Floats:
        """Evaluate the quadratic model.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        return self.linear.predict(features) + features**2 @ self.square_coefficients
