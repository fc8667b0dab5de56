"""Base class of the models.

This module imports scikit-learn, which is slow. Code that predicts from a saved model must not import it.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache
from inspect import signature
from typing import Any, Self, get_type_hints

from sklearn.base import BaseEstimator, RegressorMixin

from runoff_cli.arrays import Floats
from runoff_cli.search.base import Params


class Estimator(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor with the methods that the pipeline needs besides `fit` and `predict`.

    Attributes
    ----------
    fitted_
        The fitted state, set by `fit`. It has a `predict` method, and is saved if it is `Serializable`.
    check_input
        Whether a `TableRegressor` validates its hyperparameters and arrays. `ModelSpec.build_estimator` sets it to
        False, because a run has validated both already.
    """

    fitted_: Any
    check_input = True

    def with_params(self, params: Params) -> Self:
        """Return a shallow copy with some hyperparameters replaced. This is much faster than `clone` and `set_params`.

        Parameters
        ----------
        params
            New values by hyperparameter name.

        Returns
        -------
        Estimator
            The copy, with the same `check_input`.
        """
        estimator = copy(self)
        estimator.__dict__.update(params)
        return estimator

    def export_state(self) -> Any:
        """Return the fitted state.

        Returns
        -------
        Any
            `fitted_`, which predicts without the estimator.
        """
        return self.fitted_

    def describe(self, feature_names: Sequence[str]) -> dict[str, Any]:
        """Return the fitted values to write to parameters.csv.

        Parameters
        ----------
        feature_names
            Name of each column of the feature matrix.

        Returns
        -------
        dict
            Values by parameter name. Empty by default.
        """
        return {}

    def predict_fitted_rows(self) -> Floats | None:
        """Predict the training rows, for a model whose `predict` would only reproduce their targets.

        Returns
        -------
        Floats or None
            One prediction per training row, or None (the default) if the caller should use `predict`.
        """
        return None


@cache
def get_parameter_types(cls: Any) -> dict[str, Any]:
    """Return the annotation of each hyperparameter of an estimator class, except `random_state`.

    Parameters
    ----------
    cls
        The estimator class.

    Returns
    -------
    dict
        Annotations by name, in the constructor's order. An unannotated parameter has `Any`. Do not modify the
        result, which is cached.
    """
    hints = get_type_hints(cls.__init__, include_extras=True)
    return {name: hints.get(name, Any) for name in signature(cls).parameters if name != "random_state"}
