"""Regression problems like those of the two papers, built from the shipped records."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.harness import REPOSITORY
from runoff_cli.arrays import Floats

DAYS_IN_TWELVE_YEARS = 4383


@dataclass(frozen=True)
class Problem:
    """The features and target of a training period and of a test period."""

    features: Floats
    target: Floats
    test_features: Floats
    test_target: Floats

    def compute_nse(self, simulated: Floats) -> float:
        """Compute the Nash-Sutcliffe efficiency of the test predictions `simulated`."""
        return float(1 - np.mean((simulated - self.test_target) ** 2) / self.test_target.var())


def load_sample_frame(catchment: str) -> pd.DataFrame:
    """Read a shipped daily record. Its last column is the flow."""
    return pd.read_csv(REPOSITORY / "data" / f"{catchment}.csv", index_col="date", parse_dates=True)


@cache
def build_daily_problem(catchment: str, rain_lags: int = 3) -> Problem:
    """Build Gola's problem on the last twelve years: flow from `rain_lags` lags of rain (from 0) and three of flow."""
    days = load_sample_frame(catchment)
    rain, flow = days["precip_mm"], days.iloc[:, -1]
    columns = [*(rain.shift(lag) for lag in range(rain_lags)), *(flow.shift(lag) for lag in (1, 2, 3)), flow]
    return _split_table(pd.concat(columns, axis=1).tail(DAYS_IN_TWELVE_YEARS), 0.8)


@cache
def build_monthly_problem(catchment: str, lags: int) -> Problem:
    """Build Ouahrane's problem: monthly flow from `lags` lags (from 0) of each weather series."""
    months = load_sample_frame(catchment).resample("MS").mean().round(6)
    weather, flow = months.iloc[:, :-1], months.iloc[:, -1]
    return _split_table(pd.concat([*(weather.shift(lag) for lag in range(lags)), flow], axis=1), 0.75)


def shorten_problem(problem: Problem) -> Problem:
    """Return a problem made of the training period of `problem`, with its last third as the test period."""
    return _split_table(pd.DataFrame(np.column_stack([problem.features, problem.target])), 2 / 3)


def _split_table(table: pd.DataFrame, train_fraction: float) -> Problem:
    """Split the complete rows of `table` chronologically. Its last column is the target."""
    rows = table.dropna().to_numpy()
    train, test = np.split(rows, [round(train_fraction * len(rows))])
    return Problem(train[:, :-1].copy(), train[:, -1].copy(), test[:, :-1].copy(), test[:, -1].copy())


PROBLEMS = {
    "leaf daily": lambda: build_daily_problem("leaf"),
    "fulda daily": lambda: build_daily_problem("fulda"),
    "cauquenes daily": lambda: build_daily_problem("cauquenes"),
    "leaf monthly, 3 lags": lambda: build_monthly_problem("leaf", 3),
    "leaf monthly, 12 lags": lambda: build_monthly_problem("leaf", 12),
    "cauquenes monthly, 1 lag": lambda: build_monthly_problem("cauquenes", 1),
    "cauquenes monthly, 3 lags": lambda: build_monthly_problem("cauquenes", 3),
    "cauquenes monthly, 12 lags": lambda: build_monthly_problem("cauquenes", 12),
}

# With few features or rows, the edge-case rules of MARS's forward pass determine the model.
MARS_PROBLEMS = PROBLEMS | {
    "leaf daily, 1 day of rain": lambda: build_daily_problem("leaf", 1),
    "leaf daily, 2 days of rain": lambda: build_daily_problem("leaf", 2),
    "cauquenes daily, 1 day of rain": lambda: build_daily_problem("cauquenes", 1),
    "leaf monthly, 1 lag": lambda: build_monthly_problem("leaf", 1),
    "cauquenes monthly, 1 lag, shortened": lambda: shorten_problem(build_monthly_problem("cauquenes", 1)),
    "fulda monthly, 1 lag": lambda: build_monthly_problem("fulda", 1),
    "fulda monthly, 2 lags": lambda: build_monthly_problem("fulda", 2),
    "fulda monthly, 4 lags": lambda: build_monthly_problem("fulda", 4),
    "fulda monthly, 6 lags": lambda: build_monthly_problem("fulda", 6),
}
