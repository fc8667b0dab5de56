"""Time steps, and date arithmetic on them."""

from typing import Literal

import numpy as np

from runoff_cli.arrays import Dates, Floats, Ints

# Not a `type` statement, which would change the JSON Schema of the pydantic fields that use it.
Step = Literal["hourly", "daily", "monthly"]

FINEST_FIRST: tuple[Step, ...] = ("hourly", "daily", "monthly")
STEP_NOUN: dict[Step, str] = {"hourly": "hour", "daily": "day", "monthly": "month"}
DAYS_PER_YEAR = 365.25
MAX_MONTH_DAYS = 31
STEPS_PER_YEAR: dict[Step, float] = {"hourly": 24 * DAYS_PER_YEAR, "daily": DAYS_PER_YEAR, "monthly": 12.0}
NUMPY_UNITS: dict[Step, str] = {"hourly": "h", "daily": "D", "monthly": "M"}


def shift_dates(dates: Dates, steps: int | Ints, step: Step) -> Dates:
    """Shift dates by whole time steps.

    Parameters
    ----------
    dates
        Dates to shift. Each is first truncated to the start of its step.
    steps
        Number of steps to add, for all dates or for each.
    step
        Time step.

    Returns
    -------
    Dates
        The shifted dates, with the dtype of `dates`.
    """
    unit = NUMPY_UNITS[step]
    return (dates.astype(f"datetime64[{unit}]") + np.asarray(steps).astype(f"timedelta64[{unit}]")).astype(dates.dtype)


def format_dates(dates: Dates | np.datetime64, step: Step) -> np.ndarray:
    """Format dates as ISO 8601 strings.

    Parameters
    ----------
    dates
        One date, or an array of dates.
    step
        Time step. Hours and minutes are included only if it is hourly.

    Returns
    -------
    numpy.ndarray
        Strings, in the shape of `dates`.
    """
    return np.datetime_as_string(dates, unit="m" if step == "hourly" else "D")


def get_months(dates: Dates) -> Ints:
    """Return the calendar month of each date.

    Parameters
    ----------
    dates
        Dates of any resolution.

    Returns
    -------
    Ints
        1 for January to 12 for December.
    """
    return dates.astype("datetime64[M]").astype(np.int64) % 12 + 1


def to_year_fraction(dates: Dates, step: Step) -> Floats:
    """Convert dates to their position within the calendar year.

    Parameters
    ----------
    dates
        Dates to convert.
    step
        Time step. A monthly date is taken at the middle of its month, and any other at the middle of its day.

    Returns
    -------
    Floats
        Elapsed fraction of the year, in (0, 1).
    """
    if step == "monthly":
        return (get_months(dates) - 0.5) / 12
    years = dates.astype("datetime64[Y]")
    year_starts = years.astype("datetime64[D]")
    year_days = ((years + np.timedelta64(1, "Y")).astype("datetime64[D]") - year_starts).astype(float)
    return ((dates.astype("datetime64[D]") - year_starts).astype(float) + 0.5) / year_days


def get_step_days(dates: Dates, step: Step) -> Floats:
    """Return the duration of each time step.

    Parameters
    ----------
    dates
        Start of each step.
    step
        Time step.

    Returns
    -------
    Floats
        Durations in days.
    """
    return (shift_dates(dates, 1, step) - dates) / np.timedelta64(1, "D")


def to_water_year(dates: Dates, first_month: int) -> Ints:
    """Convert dates to water years.

    Parameters
    ----------
    dates
        Dates to convert.
    first_month
        Month in which a water year begins, from 1 to 12.

    Returns
    -------
    Ints
        The calendar year in which each date's water year begins.
    """
    return (dates.astype("datetime64[M]").astype(np.int64) - (first_month - 1)) // 12 + 1970
