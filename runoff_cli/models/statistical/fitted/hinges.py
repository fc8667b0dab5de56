"""Sums of products of hinge functions."""

from dataclasses import dataclass

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.runtime.serialization import Serializable


@dataclass(frozen=True, eq=False)
class HingeExpansion(Serializable, saved_as="hinges"):
    """A fitted MARS model: a weighted sum of terms, each a product of hinges max(0, sign (x - knot)).

    Attributes
    ----------
    coefficients
        The weight of each term. The first term has no hinge and is the intercept.
    term, feature, knot, sign
        For each hinge: the index of its term, the index of its feature, its knot, and +1 or -1.
    """

    coefficients: Floats
    term: Ints
    feature: Ints
    knot: Floats
    sign: Floats

    def predict(self, features: Floats) -> Floats:
        """Evaluate the weighted sum of the terms.

        Parameters
        ----------
        features
            Shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        terms = np.repeat(self.coefficients[:, None], len(features), axis=1)
        for term, feature, knot, sign in zip(self.term, self.feature, self.knot, self.sign, strict=True):
            terms[term] *= np.maximum(sign * (features[:, feature] - knot), 0.0)
        return terms.sum(axis=0)
