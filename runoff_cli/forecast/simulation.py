"""The result type of `simulate`."""

from dataclasses import dataclass

import pandas as pd

from runoff_cli.data.record import Record


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation:
    """The result of `simulate`.

    Attributes
    ----------
    table
        One row per time step, with the columns date, simulated, lower, upper and extrapolated.
    statistics
        The long-term statistics, with the columns statistic, value, lower and upper. If there is a baseline weather
        to compare with, also baseline and change_percent.
    record
        The input weather, and any flow that was observed under it.
    level
        The nominal coverage of the intervals, in (0, 1).
    method
        Sentences that describe the model, its inputs and its assumptions.
    cautions
        The warnings about the inputs and the results.
    """

    table: pd.DataFrame
    statistics: pd.DataFrame
    record: Record
    level: float
    method: list[str]
    cautions: list[str]
