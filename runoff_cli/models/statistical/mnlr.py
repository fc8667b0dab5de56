"""Multivariate nonlinear regression."""

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor
from runoff_cli.models.statistical.fitted.linear import Linear, Quadratic
from runoff_cli.models.statistical.mlr import fit_least_squares


class MNLR(TableRegressor):
    """Q = b + sum of (v_i x_i + w_i x_i^2), by least squares (Anaraki et al. 2023, eq. 4)."""

    def _fit_form(self, features: Floats, target: Floats) -> Quadratic:
        fitted = fit_least_squares(np.hstack([features, features**2]), target)
        linear, squares = np.split(fitted.coefficients, 2)
        return Quadratic(Linear(linear, fitted.intercept), squares)


SPECS = (ModelSpec("mnlr", "Least squares on each feature and its square", MNLR),)
