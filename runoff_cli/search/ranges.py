"""The bounds of a hyperparameter, and the mapping from an optimiser's coordinates to its value."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, override

import numpy as np

MIN_LOG_SCALE_RATIO = 30  # `high / low` from which a log scale is inferred


@dataclass(frozen=True)
class FloatRange:
    """A range of real numbers on a linear scale.

    Attributes
    ----------
    type_name
        The type of the values, for display.
    low, high
        The inclusive bounds.
    digits
        The number of significant digits to which values are rounded.
    """

    type_name: ClassVar[str] = "continuous"

    low: float
    high: float
    digits: int = field(default=3, kw_only=True)

    def get_bounds(self, n_features: int) -> list[tuple[float, float]]:
        """Return the bounds in the optimiser's coordinates.

        Parameters
        ----------
        n_features
            The number of features that the model receives.

        Returns
        -------
        list[tuple[float, float]]
            The lower and upper bound of each coordinate.
        """
        return [(self.low, self.high)]

    def decode_position(self, position: Sequence[float]) -> Any:
        """Convert the optimiser's coordinates to a hyperparameter value.

        Parameters
        ----------
        position
            One coordinate for each entry of `get_bounds`.

        Returns
        -------
        Any
            The value.
        """
        # Rounding makes a converged optimiser repeat candidates, whose scores are cached.
        return float(min(max(float(f"{position[0]:.{self.digits}g}"), self.low), self.high))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g} ({self.type_name})"


class IntRange(FloatRange):
    """A range of integers."""

    type_name = "integer"

    @override
    def decode_position(self, position: Sequence[float]) -> int:
        return round(position[0])


class LogRange(FloatRange):
    """A range of positive real numbers on a log scale."""

    type_name = "continuous, log scale"

    @override
    def get_bounds(self, n_features: int) -> list[tuple[float, float]]:
        return [(np.log10(self.low), np.log10(self.high))]

    @override
    def decode_position(self, position: Sequence[float]) -> float:
        return super().decode_position([10 ** position[0]])


class PerFeatureRange(FloatRange):
    """A range with one unrounded real number per feature."""

    @override
    def get_bounds(self, n_features: int) -> list[tuple[float, float]]:
        return [(self.low, self.high)] * n_features

    @override
    def decode_position(self, position: Sequence[float]) -> tuple[float, ...]:
        return tuple(position)

    def __str__(self) -> str:
        return f"{super().__str__()} for each feature"


@dataclass(frozen=True)
class CategoricalRange(FloatRange):
    """A choice among non-numeric values, such as kernel names.

    Attributes
    ----------
    options
        The values. Each occupies a unit interval of the coordinate.
    """

    options: tuple[Any, ...] = ()

    @override
    def decode_position(self, position: Sequence[float]) -> Any:
        return self.options[min(int(position[0]), len(self.options) - 1)]

    def __str__(self) -> str:
        return f"one of {', '.join(map(str, self.options))}"


def infer_range(values: Sequence[Any], template: FloatRange | None = None) -> FloatRange:
    """Build the range that spans `values`.

    Parameters
    ----------
    values
        The values that a config lists for a hyperparameter.
    template
        A numeric range whose type and rounding are copied. By default the type is inferred from `values`.

    Returns
    -------
    FloatRange
        The range from the minimum to the maximum, or a `CategoricalRange` if any value is not a number.
    """
    if not all(type(value) in (int, float) for value in values):
        return CategoricalRange(0, len(values), tuple(values))
    low, high = min(values), max(values)
    if template is not None and not isinstance(template, CategoricalRange):
        return replace(template, low=low, high=high)
    if all(type(value) is int for value in values):
        return IntRange(low, high)
    return LogRange(low, high) if low > 0 and high >= MIN_LOG_SCALE_RATIO * low else FloatRange(low, high)
