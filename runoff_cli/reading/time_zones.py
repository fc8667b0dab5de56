"""Express a table's timestamps at one UTC offset, and align tables with different offsets by instant."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta, timezone
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from runoff_cli.arrays import Dates, Floats
from runoff_cli.reading.date_formats import parse_time_zone, parse_utc_offset
from runoff_cli.reading.raw_table import RawTable, parse_cells, to_text
from runoff_cli.reading.table import Table
from runoff_cli.reading.timestamps import add_seconds
from runoff_cli.timeseries.resampling import DAY, HOUR, find_modal_interval
from runoff_cli.timeseries.steps import Step

type Offsets = Floats | int  # seconds, for each row or for all
_HEADER_ZONE_PATTERN = r"(?<![A-Z])(UTC|GMT)( ?[+-][\d:]+)?(?![A-Z])"
_BEFORE_ZONE_PATTERN = r"^(.*?[ T])?\d\d?[:h]\d\d(:[\d.,]+)?\s*([AP]M\s*)?|^\d{8}T\d+"


def find_utc_offsets(table: RawTable, columns: list[int], timestamps: Dates, zone_name: str | None) -> Floats:
    """Find each row's UTC offset in its cells, in a header such as `time_utc`, above the header, or in `zone_name`.

    Parameters
    ----------
    table
        The cells of a file.
    columns, timestamps
        Indices of the columns of dates, times and time zones, and the local timestamps that they give.
    zone_name
        The value of `data.timezone`.

    Returns
    -------
    Floats
        The offsets in seconds, or NaN where they are unknown.
    """
    header = re.search(_HEADER_ZONE_PATTERN, " ".join(f"{table.names[i]} {table.units[i]}" for i in columns).upper())
    stated = dict(pair for rows in pairwise(table.preamble) for pair in zip(*rows, strict=False))  # as in Open-Meteo
    offset = parse_utc_offset(header[0]) if header else pd.to_numeric(stated.get("utc_offset_seconds"), "coerce")
    offsets = np.full(len(timestamps), offset, float)
    for i in columns:
        if any(parse_utc_offset(re.sub(_BEFORE_ZONE_PATTERN, "", cell)) is not None for cell in table.samples[i]):
            zones = pc.replace_substring_regex(to_text(table.cells[i]), _BEFORE_ZONE_PATTERN, "")
            cell_offsets = parse_cells(zones, parse_utc_offset)
            offsets = np.where(np.isnan(cell_offsets), offsets, cell_offsets)
    if zone_name is None:
        return offsets
    local, zone = pd.DatetimeIndex(timestamps), parse_time_zone(zone_name)
    try:
        aware = local.tz_localize(zone, ambiguous="infer", nonexistent="shift_forward")
    except ValueError:  # the row order does not resolve the hour that occurs twice, so it is standard time
        aware = local.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")
    return np.where(np.isnan(offsets), (local - aware.tz_convert(None)).total_seconds(), offsets)


def to_standard_time(table: Table, offsets: Floats, step: Step | None) -> Table:
    """Convert a table to the smallest of its UTC offsets, so that daylight saving time repeats no hour.

    Parameters
    ----------
    table
        Rows in local time. The key `issued_offset` of a weather forecast, the offsets of its issue times, is removed.
    offsets
        The UTC offset of each timestamp in seconds, or NaN.
    step
        The finest step of the record that the table continues, if there is one.

    Returns
    -------
    Table
        The table with its `utc_offset`, if one is known. Daily and monthly rows keep their local date.
    """
    issued_offsets = table.forecast_keys.pop("issued_offset", offsets)
    if np.isnan(offset := np.fmin.reduce(issued_offsets if np.isnan(offsets).all() else offsets)):
        return table
    is_daily = _is_daily(table, step)
    return _shift_table(table, int(offset), offset if is_daily else offsets, issued_offsets, is_daily)


def align_tables(tables: Sequence[Table], utc_offset: int | None = None, step: Step | None = None) -> list[Table]:
    """Convert tables to one UTC offset. Timestamps without an offset are assumed to have that one, with a warning.

    Parameters
    ----------
    tables
        The tables to join.
    utc_offset, step
        The offset in seconds and the finest step of the record that `tables` continue, if there is one. The default
        offset is that of a table: daily rows take precedence over sub-daily ones, and then local time over UTC.

    Returns
    -------
    list of Table
        The tables, all with the same `utc_offset`.
    """
    offsets = [utc_offset] * bool(step) + [table.utc_offset for table in tables]
    if len(set(offsets)) <= 1:
        return list(tables)
    ranked = sorted(tables, key=lambda table: (not _is_daily(table, step), table.utc_offset == 0))
    offset = next(value for value in (utc_offset, *(table.utc_offset for table in ranked)) if value is not None)
    aligned = []
    for table in tables:
        is_daily, source_offset = _is_daily(table, step), offset if table.utc_offset is None else table.utc_offset
        if None in offsets and not is_daily:
            assumption = f"the joined timestamps without a UTC offset are read as {timezone(timedelta(seconds=offset))}"
            warning = f"{table.path}: {assumption}. If that is wrong, set data.timezone."
            table = replace(table, file_warnings=(*table.file_warnings, warning))
        aligned.append(_shift_table(table, offset, source_offset, source_offset, is_daily))
    return aligned


def _is_daily(table: Table, step: Step | None) -> bool:
    """Return whether the rows are daily or coarser. A single row is, unless it continues an hourly record."""
    return (find_modal_interval(table.timestamps) or (HOUR if step == "hourly" else DAY)) > 12 * HOUR


def _shift_table(table: Table, offset: int, offsets: Offsets, issued_offsets: Offsets, is_daily: bool) -> Table:
    """Convert the timestamps from `offsets`, and the issue times from `issued_offsets`, to `offset`."""

    def shift_times(times: Dates, source_offsets: Offsets) -> Dates:
        shifted = add_seconds(times, np.nan_to_num(offset - source_offsets))
        return np.where(times == times.astype("datetime64[D]"), times, shifted) if is_daily else shifted  # dates stay

    keys, timestamps = dict(table.forecast_keys), shift_times(table.timestamps, offsets)
    if "issued" in keys:
        keys["issued"] = shift_times(keys["issued"], issued_offsets)
    if is_daily and np.any(offsets != offset):  # midnight in daylight saving time is 23:00 in standard time
        timestamps = np.maximum(timestamps, (timestamps + np.timedelta64(1, "h")).astype("datetime64[D]"))
    return replace(table, timestamps=timestamps, forecast_keys=keys, utc_offset=offset)
