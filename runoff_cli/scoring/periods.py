"""Computation of the rows of metrics.csv from a predictions table, for both runs and comparisons."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
import pandas as pd

from runoff_cli.arrays import Dates, Floats, Mask
from runoff_cli.scoring.intervals import INTERVAL_METRICS, score_intervals
from runoff_cli.scoring.metrics import METRICS, compute_metrics
from runoff_cli.scoring.ranking import BASELINES
from runoff_cli.timeseries.steps import Step

SCORE_COLUMNS = (*METRICS, *(f"skill_{name}" for name in BASELINES), *INTERVAL_METRICS)
WET_THRESHOLD_MM: dict[Step, float] = {"hourly": 1.0, "daily": 10.0, "monthly": 100.0}
_SERIES_COLUMNS = ("scenario", "protocol", "model", "repeat", "lead")


class Observations(Protocol):
    """The attributes of a record that scoring uses."""

    @property
    def dates(self) -> Dates:
        """The date of each step."""

    @property
    def step(self) -> Step:
        """The time step."""

    @property
    def flow(self) -> Floats:
        """The observed flow at each step."""

    @property
    def rain(self) -> Floats:
        """The precipitation at each step, in mm."""


def score_periods(predictions: pd.DataFrame, observations: Observations, level: float) -> list[dict[str, Any]]:
    """Score each series of predictions over each period: train, validation, test and all.

    Parameters
    ----------
    predictions
        The predictions table of one catchment.
    observations
        That catchment's record.
    level
        Nominal coverage of the prediction intervals.

    Returns
    -------
    list of dict
        One row per series and period, followed by one per test fold if there are folds. Each `skill_*` value is the
        MSE skill score against that baseline.
    """
    rows = list(_iter_scores(predictions, observations, level))
    get_group_key = itemgetter("protocol", "repeat", "lead", "period", "fold")
    baseline_rmse = {(row["model"], get_group_key(row)): row["rmse"] for row in rows if row["model"] in BASELINES}
    for row in rows:
        for name in BASELINES:
            if rmse := baseline_rmse.get((name, get_group_key(row))):
                row[f"skill_{name}"] = 1 - (row["rmse"] / rmse) ** 2
    return rows


def _iter_scores(predictions: pd.DataFrame, record: Observations, level: float) -> Iterator[dict[str, Any]]:
    """Yield the rows of `score_periods` without their skill scores."""
    names = ["observed", "simulated", "lower", "upper", "crps"]
    columns = {name: values.to_numpy() for name, values in predictions.reindex(columns=names).items()}
    steps = np.searchsorted(record.dates, predictions["date"].to_numpy())
    columns["last_flow"] = record.flow[np.maximum(steps - np.maximum(predictions["lead"].to_numpy(), 1), 0)]
    columns["is_wet"] = record.rain[steps] > WET_THRESHOLD_MM[record.step]
    masks: dict[tuple[str, int | None], Mask] = {
        (period, None): (predictions["period"] == period).to_numpy() for period in ("train", "validation", "test")
    }
    masks["all", None] = ~masks["validation", None]
    for fold in np.unique(predictions.get("fold", [])).tolist():
        masks["test", fold] = masks["test", None] & (predictions["fold"] == fold).to_numpy()
    key_columns = [name for name in _SERIES_COLUMNS if name in predictions]
    indices_by_series = predictions.groupby(key_columns, observed=True).indices
    for key, indices in sorted(indices_by_series.items(), key=lambda item: item[1][0]):
        for (period, fold), mask in masks.items():
            values = {name: column[indices[mask[indices]]] for name, column in columns.items()}
            if len(values["observed"]):
                row = dict(zip(key_columns, key, strict=True)) | {"period": period, "fold": fold}
                row |= compute_metrics(observed=values["observed"], simulated=values["simulated"])
                yield row | (score_intervals(**values, level=level) if period == "test" else {})
