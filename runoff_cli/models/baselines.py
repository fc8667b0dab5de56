"""Baseline forecasts, which a model must outperform to be useful."""

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.features.seasonal import SeasonalMean
from runoff_cli.models.predictors import LastFlow, TimeOfYear
from runoff_cli.models.spec import FallbackPriority, ModelSpec
from runoff_cli.models.statistical.base import TableRegressor
from runoff_cli.models.statistical.fitted.linear import Linear


class Climatology(TableRegressor):
    """The mean training flow for the time of year. The first feature is the fraction of the year elapsed."""

    def _fit_form(self, features: Floats, target: Floats) -> SeasonalMean:
        return SeasonalMean.from_series(features[:, 0], target)


class Persistence(TableRegressor):
    """The last observed flow, which is the first feature."""

    def _fit_form(self, features: Floats, target: Floats) -> Linear:
        return Linear(np.eye(features.shape[1])[0], 0.0)


SPECS = (
    ModelSpec(
        "climatology",
        "Reference: the mean flow for the time of year",
        Climatology,
        reads=TimeOfYear(),
        fallback=FallbackPriority.BASELINE,
    ),
    ModelSpec("persistence", "Reference: the last observed flow", Persistence, reads=LastFlow()),
)
