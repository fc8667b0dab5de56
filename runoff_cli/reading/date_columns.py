"""Find the columns that contain the timestamps: one column of dates, or one column per date field."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from runoff_cli.arrays import Dates, Floats, Mask
from runoff_cli.reading import date_formats, raw_table, timestamps
from runoff_cli.reading.calendars import resolve_midnights, validate_calendar
from runoff_cli.reading.date_formats import is_date, is_number, is_time, parse_date, parse_utc_offset
from runoff_cli.reading.date_names import DateField, infer_date_fields, is_date_name, is_full_date_name
from runoff_cli.reading.names import find_name, matches_name, tokenize_name
from runoff_cli.reading.raw_table import NoDatesError, RawTable, compute_fraction, encode_categories, fill_cells_forward
from runoff_cli.reading.timestamps import MAX_YEAR, MIN_YEAR, DateHints, add_seconds, build_dates, parse_timestamps
from runoff_cli.timeseries.resampling import DAY, HOUR, find_modal_interval
from runoff_cli.timeseries.steps import MAX_MONTH_DAYS

type FieldColumns = dict[DateField, int]

_FIELD_RANGES: dict[DateField, tuple[int, int]] = {
    "year": (0, MAX_YEAR),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (1, 366),
    "hour": (0, 2400),
    "minute": (0, 59),
}
# The offsets from the year's column that are tried in a file without a header.
_FIELD_OFFSETS: list[FieldColumns] = [
    {"month": 1, "day": 2},
    {"day": -2, "month": -1},
    {"month": -2, "day": -1},
    {"month": 1},
    {"month": -1},
    {"day of year": 1},
    {"month": 1, "day": 2, "hour": 3},
]
DAILY_DISTINCT_FRACTION = 0.7  # with more distinct days per row, the data may be daily
MAJORITY_FRACTION = 0.6  # of a column's cells; totals and footnotes may follow the data
MIN_DATE_FRACTION = 0.4  # of the cells in a date column; a short table may have as many notes as data rows
MIN_DISTINCT_FRACTION = 0.95  # of the number of distinct timestamps that the best of _FIELD_OFFSETS gives
MIN_SERIAL, MAX_SERIAL = 10_000, 80_000  # 1927 to 2119; smaller numbers in an unnamed column are probably row numbers


@dataclass(frozen=True, eq=False)
class ParsedDates:
    """The timestamps of a table's rows.

    Attributes
    ----------
    timestamps
        One local timestamp per row, or NaT if the row has no valid date.
    columns
        Indices of the columns from which they were parsed.
    description
        The names of those columns and the date order, which `runoff check` prints.
    order
        "dmy", "mdy" or "ymd", or None if the format of the dates is unambiguous.
    """

    timestamps: Dates
    columns: list[int]
    description: str
    order: str | None = None


def find_dates(table: RawTable, date_column: str | None, hints: DateHints) -> ParsedDates:
    """Find and parse the columns with the date, the time of day and the time zone.

    Parameters
    ----------
    table
        The cells of a file.
    date_column
        Name of the date column, the comma-separated names of its parts, or None to infer it.
    hints
        Settings that resolve ambiguous dates.

    Returns
    -------
    ParsedDates
        The timestamp of each row.

    Raises
    ------
    NoDatesError
        If no column contains dates.
    """
    named_fields = _locate_listed_fields(table, date_column or "")
    fields, order = named_fields or locate_date_fields(table), None
    has_fields = "year" in fields and ("month" in fields or "day of year" in fields)
    column = None if named_fields else find_date_column(table, date_column, allow_numeric=not has_fields)
    if column is not None and has_fields and not date_column and len(set(table.samples[column])) == 1:
        column = None  # a constant date, such as that of the export
    if column is not None:
        (dates, order), columns = parse_timestamps(table, column, hints), [column]
        if "day" in fields and _are_period_starts(dates, "M"):
            dates, columns = _set_day(dates, parse_integers(table.cells[fields["day"]]), "M"), [column, fields["day"]]
    elif has_fields or (fields := _locate_unnamed_fields(table)):
        dates = _combine_fields(table, fields)
        columns = [i for field, i in fields.items() if field not in ("hour", "minute")]
    else:
        candidates = [i for i, name in enumerate(table.names) if i == 0 or is_date_name(name)]
        validate_calendar(table, candidates, np.full(len(table.line_numbers), timestamps.NAT))
        names = ", ".join(filter(None, table.names[:12])) or "they have no names"
        raise NoDatesError(
            f"{table.path}: no column holds dates ({names}). Add a column with dates like 1979-01-31, or set "
            "data.date_column or --date-column to the name of the date column, or to the names of its parts as "
            "YEAR,MONTH,DAY."
        )
    validate_calendar(table, columns, dates)
    if _are_period_starts(dates, "D"):
        dates, time_columns = _add_time_columns(dates, table, fields, is_end=hints.is_stamped_at_end)
        columns += time_columns
    columns += [i for i in range(len(table.names)) if _is_zone_column(table, i)][:1]
    names = ", ".join(f'"{table.names[i]}"' if table.names[i] else f"column {i + 1}" for i in columns)
    description = f"{names}, {timestamps.ORDER_NAMES[order]}" if order else names
    if (resolved := resolve_midnights(table, dates)) is not dates:
        description += "; 00:00 is the end of its date"
    return ParsedDates(resolved, columns, description, order)


def _locate_listed_fields(table: RawTable, date_column: str) -> FieldColumns:
    """Return the columns that `date_column` lists as YEAR,MONTH[,DAY[,HOUR[,MINUTE]]], if `table` has them all."""
    names = [find_name(name, table.names) or "" for name in date_column.split(",")]
    fields = (field for field in _FIELD_RANGES if field != "day of year")
    return dict(zip(fields, map(table.names.index, names), strict=False)) if len(names) > 1 and all(names) else {}


def _is_zone_column(table: RawTable, column: int) -> bool:
    """Return whether `column` has time zones such as EDT or -04:00. Plain numbers need a matching column name."""
    has_zone_name, sample = matches_name(table.names[column], r"tz|time ?zone|(utc|gmt) offset"), table.samples[column]
    is_zone = (parse_utc_offset(cell) is not None and (has_zone_name or not is_number(cell)) for cell in sample)
    return compute_fraction(is_zone) > MAJORITY_FRACTION


def find_date_column(table: RawTable, name: str | None, *, allow_numeric: bool = False) -> int | None:
    """Find the first date column that has at least half as many distinct dates as any other.

    Parameters
    ----------
    table
        The cells of a file.
    name
        Name of a column that takes precedence if it exists.
    allow_numeric
        Whether numbers such as 197901 may be dates if no other column has dates.

    Returns
    -------
    int or None
        Index of the column, or None if there is none.
    """
    if name and (match := find_name(name, table.names)):
        return table.names.index(match)
    columns = [i for i, cells in enumerate(table.samples) if compute_fraction(map(is_date, cells)) >= MIN_DATE_FRACTION]
    if not columns and allow_numeric:
        columns = [i for i in range(len(table.cells)) if _has_numeric_dates(table, i)]
    distinct_counts = {i: len(set(table.samples[i])) for i in columns}
    return next((i for i in columns if distinct_counts[i] >= max(distinct_counts.values()) / 2), None)


def find_date_mismatches(table: RawTable, column: int, dates: Dates, hints: DateHints) -> Mask:
    """Compare a second date column with the timestamps of the rows.

    Parameters
    ----------
    table
        The cells of a file.
    column
        Index of the column to compare.
    dates
        The timestamp of each row.
    hints
        Settings that resolve ambiguous dates.

    Returns
    -------
    Mask
        True where the two differ by at least one time step. All false unless `column` has mostly distinct dates.
    """
    sample = table.samples[column]
    has_dates = compute_fraction(map(is_date, sample)) >= MIN_DATE_FRACTION
    if not has_dates or len(set(sample)) <= MAJORITY_FRACTION * len(sample):
        return np.zeros(len(dates), dtype=bool)
    seconds = find_modal_interval(dates) or DAY
    step = np.timedelta64(MAX_MONTH_DAYS * DAY if seconds == 30 * DAY else seconds, "s")
    return np.abs(parse_timestamps(table, column, hints)[0] - dates) >= step


def locate_date_fields(table: RawTable) -> FieldColumns:
    """Find the columns whose name is that of a date field and whose values are in its range.

    Parameters
    ----------
    table
        The cells of a file.

    Returns
    -------
    FieldColumns
        The column index of each field that is present.
    """
    fields: FieldColumns = {}
    for column, name in enumerate(table.names):
        candidates = list(infer_date_fields(name))
        if "day" in candidates and "month" not in fields:
            candidates.append("day of year")
        for field in candidates:
            low, high = (0, 24) if name in ("h", "H") else _FIELD_RANGES[field]  # larger values are a stage in cm
            if field not in fields and _is_in_range(table.samples[column], low, high):
                fields[field] = column
                break
    if "month" not in fields and "day" in fields and "year" in fields:
        fields.setdefault("day of year", fields.pop("day"))
    return fields


def parse_integers(cells: pa.Array) -> Floats:
    """Parse the cells of a date field.

    Parameters
    ----------
    cells
        A column of a `RawTable`.

    Returns
    -------
    Floats
        The value of an integer of up to four digits, the number of a month name, and NaN for other cells.
    """
    return raw_table.parse_cells(cells, _parse_integer)


def _parse_integer(text: str) -> float:
    match = re.fullmatch(r"M?(\d{1,4})(?:[.,]0*)?", text)
    return float(match[1]) if match else date_formats.MONTH_NUMBERS.get(tokenize_name(text), np.nan)


def _is_in_range(sample: list[str], low: int, high: int) -> bool:
    return compute_fraction(low <= _parse_integer(cell) <= high for cell in sample) > MAJORITY_FRACTION


def _are_period_starts(dates: Dates, unit: str) -> bool:
    return not (dates > dates.astype(f"datetime64[{unit}]")).any()


def _has_numeric_dates(table: RawTable, column: int) -> bool:
    """Return whether the first column, or one named as a date, has values like 197901, 1979001 or the serial 28856."""
    name, sample = table.names[column], table.samples[column]
    has_date_name = is_full_date_name(name) or bool({"month", "day"} & set(infer_date_fields(name)))
    if not has_date_name and (column > 0 or len(set(sample)) < len(sample) / 2):
        return False
    matches = (parse_date(cell) or (has_date_name and re.fullmatch(r"\d{6}", cell)) for cell in sample)
    if compute_fraction(matches) > MAJORITY_FRACTION:
        return True
    days = [day for day in map(date_formats.parse_serial_date, sample) if day is not None]
    if len(days) <= MAJORITY_FRACTION * len(sample) or all(MIN_YEAR < day < MAX_YEAR for day in days):
        return False
    if has_date_name:
        return min(days) > 366
    return min(days) > MIN_SERIAL and max(days) < MAX_SERIAL and days in (sorted(days), sorted(days)[::-1])


def _locate_unnamed_fields(table: RawTable) -> FieldColumns:
    """Return the smallest set of date fields that distinguishes the rows of a file without a header."""
    years = (i for i, sample in enumerate(table.samples) if _is_in_range(sample, MIN_YEAR, MAX_YEAR))
    if any(table.names) or (year_column := next(years, None)) is None:
        return {}
    candidates: list[tuple[FieldColumns, int]] = []
    for offsets in _FIELD_OFFSETS:
        fields: FieldColumns = {field: year_column + offset for field, offset in offsets.items()}
        fields["year"] = year_column
        in_bounds = all(0 <= i < len(table.cells) for i in fields.values())
        if in_bounds and all(_is_in_range(table.samples[i], *_FIELD_RANGES[field]) for field, i in fields.items()):
            dates = _add_time_columns(_combine_fields(table, fields), table, fields)[0]
            candidates.append((fields, len(np.unique(dates[~np.isnat(dates)]))))
    min_count = MIN_DISTINCT_FRACTION * max((count for _, count in candidates), default=0)
    return min((fields for fields, count in candidates if count >= min_count), key=len, default={})


def _combine_fields(table: RawTable, fields: FieldColumns) -> Dates:
    year = timestamps.infer_century(parse_integers(fill_cells_forward(table.cells[fields["year"]])))
    ones = np.ones(len(year))
    if "month" in fields and ("day" in fields or "day of year" not in fields):
        day = parse_integers(table.cells[fields["day"]]) if "day" in fields else ones
        return build_dates(year, parse_integers(fill_cells_forward(table.cells[fields["month"]])), day)
    return _set_day(build_dates(year, ones, ones), parse_integers(table.cells[fields["day of year"]]), "Y")


def _set_day(starts: Dates, day: Floats, unit: str) -> Dates:
    """Return day number `day` of each month (`unit` "M") or year ("Y") in `starts`, or NaT if it is out of range."""
    dates = add_seconds(starts, (day - 1) * DAY)
    return np.where(dates.astype(f"datetime64[{unit}]") == starts, dates, timestamps.NAT)


def _has_one_time_per_day(days: Dates, table: RawTable, time_column: int) -> bool:
    """Return whether the rows are daily: most have their own date, and no date has two different times."""
    if len(days) <= 2 or (day_count := len(np.unique(days))) <= DAILY_DISTINCT_FRACTION * len(days):
        return False
    times = np.where(np.isnat(days), 0, encode_categories(table.cells[time_column])[1])
    return len(set(zip(days.astype(np.int64).tolist(), times.tolist(), strict=True))) == day_count


def _add_time_columns(
    days: Dates, table: RawTable, fields: FieldColumns, *, is_end: bool = False
) -> tuple[Dates, list[int]]:
    """Add the time of day, unless each row starts its own day. Also return the time's columns."""
    clocks = (i for i, sample in enumerate(table.samples) if compute_fraction(map(is_time, sample)) > MAJORITY_FRACTION)
    columns = [fields[field] for field in ("hour", "minute") if field in fields and "hour" in fields]
    if (clock_column := next(clocks, None)) is not None:
        columns = [clock_column]
    if not columns or (not is_end and _has_one_time_per_day(days, table, columns[0])):
        return days, [i for i in columns if len(set(table.samples[i])) == 1]
    if clock_column is not None:
        return timestamps.add_time_of_day(days, table.cells[clock_column], is_end=is_end), columns
    hours = parse_integers(table.cells[columns[0]])
    if np.nanmax(hours) > 24:  # written like 0930
        hours = hours // 100 + hours % 100 / 60
    minutes = parse_integers(table.cells[columns[1]]) if len(columns) > 1 else 0
    return add_seconds(days, hours * HOUR + minutes * 60), columns
