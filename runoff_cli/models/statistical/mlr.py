"""Multiple linear regression."""

from collections.abc import Sequence
from typing import override

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.predictors import FeatureTable
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor
from runoff_cli.models.statistical.fitted.linear import Linear

MAX_EQUATION_TERMS = 40
LSTSQ_RCOND = 1e-6  # singular values below this fraction of the largest are treated as zero


def fit_least_squares(features: Floats, target: Floats) -> Linear:
    """Fit a linear model by ordinary least squares.

    Parameters
    ----------
    features, target
        Feature matrix of shape (rows, features), and the target of each row.

    Returns
    -------
    Linear
        The model. If the problem is rank-deficient, it is the minimum-norm solution in standardised units.
    """
    std = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1.0)
    mean = features.mean(axis=0)
    weights = np.linalg.lstsq((features - mean) / std, target - target.mean(), rcond=LSTSQ_RCOND)[0] / std
    return Linear(weights, float(target.mean() - mean @ weights))


class MLR(TableRegressor):
    """Q = b + sum of w_i x_i, by ordinary least squares."""

    def _fit_form(self, features: Floats, target: Floats) -> Linear:
        return fit_least_squares(features, target)

    @override
    def describe(self, feature_names: Sequence[str]) -> dict[str, str]:
        if len(feature_names) > MAX_EQUATION_TERMS:
            return {}
        terms = zip(self.fitted_.coefficients, feature_names, strict=True)
        signed_terms = "".join(f" {'-' if weight < 0 else '+'} {abs(weight):.4g} {name}" for weight, name in terms)
        return {"equation": f"Q = {self.fitted_.intercept:.4g}{signed_terms}"}


SPECS = (ModelSpec("mlr", "Multiple linear regression", MLR, reads=FeatureTable(raw_units=True)),)
