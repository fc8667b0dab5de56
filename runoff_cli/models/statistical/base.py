"""Base class of the regressors on a feature matrix."""

from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError
from sklearn.utils.validation import check_is_fitted, validate_data

from runoff_cli.arrays import Floats
from runoff_cli.models.base import Estimator, get_parameter_types


class TableRegressor(Estimator):
    """A regressor on a feature matrix. A subclass implements `_fit_form`."""

    def _fit_form(self, features: Floats, target: Floats) -> Any:
        """Fit float64 arrays, and return the fitted state: a `Serializable` with a `predict` method."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y
            Array-like features of shape (rows, features), and the target of each row.

        Returns
        -------
        TableRegressor
            This estimator.

        Raises
        ------
        ValueError
            If `check_input` is true and a hyperparameter violates its annotation, or `X` or `y` is invalid.
        """
        if self.check_input:
            for name, adapter in _get_type_adapters(type(self)).items():  # type: ignore[arg-type]
                try:
                    adapter.validate_python(value := getattr(self, name))
                except ValidationError as error:
                    cause = error.errors()[0]["msg"]
                    raise ValueError(f"{type(self).__name__}: {name}={value!r} is invalid. {cause}.") from None
            X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.fitted_ = self._fit_form(np.asarray(X, dtype=np.float64), np.asarray(y, dtype=np.float64))
        return self

    def predict(self, X: Any) -> Floats:
        """Predict with the fitted model.

        Parameters
        ----------
        X
            Array-like features of shape (rows, features).

        Returns
        -------
        Floats
            One prediction per row.
        """
        if self.check_input:
            check_is_fitted(self)
            X = validate_data(self, X, dtype=np.float64, reset=False)
        return self.fitted_.predict(np.asarray(X, dtype=np.float64))


@cache
def _get_type_adapters(cls: Any) -> dict[str, TypeAdapter[Any]]:
    return {name: TypeAdapter(annotation) for name, annotation in get_parameter_types(cls).items()}


def standardise_target(target: Floats) -> tuple[Floats, float, float]:
    """Standardise the target, so that a penalty has the same effect in every catchment.

    Parameters
    ----------
    target
        The training target.

    Returns
    -------
    tuple
        The standardised target, its mean, and its standard deviation (1 for a constant target).
    """
    mean, std = float(target.mean()), float(target.std()) or 1.0
    return (target - mean) / std, mean, std
