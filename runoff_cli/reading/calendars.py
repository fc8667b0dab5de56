"""Detect timestamps that do not follow the Gregorian calendar, or whose date does not change at midnight."""

import numpy as np
import pandas as pd

from runoff_cli.arrays import Dates
from runoff_cli.errors import UserError
from runoff_cli.reading.raw_table import NoDatesError, RawTable, match_cells
from runoff_cli.timeseries.resampling import DAY, find_modal_interval

_CALENDAR_PATTERNS = {
    "Unix times": r"^\d{9,10}(000)*([.,]\d*)?$",
    "in the Solar Hijri or lunar Hijri calendar": r"\b1(3[2-9]|4[0-5])\d([01]\d[0-3]\d)?\b",
    "in the Buddhist era (the Gregorian year plus 543)": r"\b2(4[4-9]|5\d)\d([01]\d[0-3]\d)?\b",
}
_DAY_30_PATTERN = r"^(\d+\D){0,2}30(\D|$)|^\d{4}0230"
MIN_SORTED_EXCESS = 0.5  # the fraction of rows that advance in time, less the fraction that go back


def validate_calendar(table: RawTable, columns: list[int], timestamps: Dates) -> None:
    """Check that dates are not invalid because they belong to another calendar.

    Parameters
    ----------
    table
        The cells of a file.
    columns
        Indices of the columns that hold the dates or their parts.
    timestamps
        The Gregorian timestamp of each row, or NaT.

    Raises
    ------
    NoDatesError
        If the columns hold Unix times, Hijri or Buddhist years, or a 30 February and no day 31.
    """
    if not (is_invalid := np.isnat(timestamps)).any():
        return
    days = pd.DatetimeIndex(timestamps[~is_invalid])
    omits_day_31 = 30 in days.day[days.days_in_month == 31] and 31 not in days.day
    majority = len(timestamps) / 2
    for column in columns:
        cells = table.cells[column].filter(is_invalid)
        names = [name for name, regex in _CALENDAR_PATTERNS.items() if match_cells(cells, regex).sum() > majority]
        if omits_day_31 and match_cells(cells, _DAY_30_PATTERN).any():
            names = ["in a 360-day calendar, which has a 30 February"]
        if names:
            raise NoDatesError(
                f'{table.format_location(is_invalid.argmax())}: the dates in "{table.names[column] or column + 1}" '
                f"are {names[0]}. Convert them to Gregorian dates, written like 1979-01-31."
            )


def resolve_midnights(table: RawTable, timestamps: Dates) -> Dates:
    """Read 00:00 as 24:00 if the row order shows that it is the last time of its date, as in 23:00, 00:00.

    Parameters
    ----------
    table
        The cells of a file.
    timestamps
        The timestamp of each row as written, or NaT.

    Returns
    -------
    Dates
        The timestamps, with each such midnight moved to the next date.

    Raises
    ------
    UserError
        If the date changes at another time, as in days from 09:00 to 08:00, since either part may be misdated.
    """
    rows = np.flatnonzero(~np.isnat(timestamps))
    seconds = timestamps[rows].astype(np.int64)
    signs = np.sign(np.diff(seconds[seconds % DAY > 0]))
    if not len(signs) or abs(signs.sum()) < MIN_SORTED_EXCESS * np.count_nonzero(signs):
        return timestamps
    rows, seconds = (rows[::-1], seconds[::-1]) if signs.sum() < 0 else (rows, seconds)
    is_first = np.diff(seconds, prepend=seconds[:1] - 1) != 0  # sites, variables or members may repeat a timestamp
    times = seconds[is_first]
    continues_date = np.diff(times // DAY, prepend=np.nan) == 0
    is_closing = (times % DAY == 0) & ~np.append(continues_date[1:], False)
    wraps = np.flatnonzero((continues_date & ~is_closing)[1:] & (np.diff(times) < 0)) + 1
    if len(wraps) > (~continues_date).sum() / 2 and len(np.unique(times)) == len(times):
        if np.median(times[wraps] + DAY - times[wraps - 1]) == find_modal_interval(timestamps[rows]):
            raise UserError(
                f"{table.format_location(rows[is_first][wraps[0]])}: the time passes midnight, but the date does not "
                "change. Give each row its calendar date, or sort the rows by time if the dates are correct."
            )
    elif (is_closing & continues_date).sum() > is_closing.sum() / 2:
        timestamps = timestamps.copy()
        timestamps[rows[is_closing[np.cumsum(is_first) - 1]]] += np.timedelta64(1, "D")
    return timestamps
