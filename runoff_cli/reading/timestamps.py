"""Parse a column of dates. The order of day and month is inferred from the whole column."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runoff_cli.arrays import Dates, Floats, Ints
from runoff_cli.errors import UserError
from runoff_cli.reading import date_formats
from runoff_cli.reading.date_formats import TIME_PATTERN, DateParts, parse_date, parse_serial_date
from runoff_cli.reading.raw_table import RawTable, compute_fraction, encode_categories, parse_cells, to_text
from runoff_cli.timeseries.resampling import DAY, find_modal_interval, infer_spacing
from runoff_cli.timeseries.steps import Step

MIN_YEAR, MAX_YEAR = 1600, 2300
NAT = np.datetime64("NaT", "s")
SERIAL_DATE_EPOCH = "1899-12-30"  # valid for spreadsheet dates from March 1900 onward
MIN_YYMMDD_FRACTION = 0.3  # if more cells have six digits and are invalid as YYYYMM, the column is YYMMDD
MIN_RELATIVE_COVERAGE = 0.6  # a date order remains a candidate with this fraction of the best calendar coverage
MAX_UNSORTED_FRACTION = 0.01  # of the rows, in a column with two date formats
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True)
class DateHints:
    """Settings that resolve ambiguous dates.

    Attributes
    ----------
    order
        The date order that the user set: "dmy", "mdy" or "ymd".
    default_order, default_step
        Date order and time step of the record that the file continues.
    timezone
        The time zone that the user set for timestamps without a UTC offset.
    is_stamped_at_end
        Whether the user declared that each timestamp is the end of its period.
    serial_epoch
        The date that has the serial number 0 in the file.
    """

    order: str | None = None
    default_order: str | None = None
    default_step: Step | None = None
    timezone: str | None = None
    is_stamped_at_end: bool = False
    serial_epoch: str = SERIAL_DATE_EPOCH


def build_dates(year: Floats | Ints, month: Floats | Ints, day: Floats | Ints) -> Dates:
    """Combine date fields into timestamps.

    Parameters
    ----------
    year, month, day
        The fields of each date. Months and days count from 1.

    Returns
    -------
    Dates
        Midnight of each date, or NaT if it does not exist or is outside `MIN_YEAR` to `MAX_YEAR`.
    """
    is_valid = (year >= MIN_YEAR) & (year <= MAX_YEAR) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.where(is_valid, day - 1, 0).astype(np.int64)
    return np.where(is_valid & (days.astype("datetime64[M]") == months), days.astype("datetime64[s]"), NAT)


def infer_century(years: Floats | Ints) -> Floats:
    """Expand two-digit years to the latest that are not after next year, keeping consecutive years consecutive.

    Parameters
    ----------
    years
        Years of two or four digits, in row order.

    Returns
    -------
    Floats
        Four-digit years.
    """
    is_short, full_years = (years >= 0) & (years < 100), years.astype(float)
    if is_short.any():
        next_year = date.today().year + 1
        expanded = next_year - (next_year - full_years[is_short]) % 100
        differences = np.diff(expanded, prepend=expanded[0])
        expanded -= 100 * np.cumsum(np.where(np.abs(differences) == 99, np.sign(differences), 0))
        full_years[is_short] = expanded - 100 * (expanded.max() > next_year)
    return full_years


def add_seconds(timestamps: Dates, seconds: Floats | Ints) -> Dates:
    """Add offsets that are rounded to whole minutes, because spreadsheets store 01:00 as 00:59:59.99.

    Parameters
    ----------
    timestamps
        The timestamps to shift.
    seconds
        The offset of each, in seconds.

    Returns
    -------
    Dates
        The shifted timestamps, or NaT where `seconds` is NaN.
    """
    return timestamps + (np.round(seconds / 60) * 60).astype("timedelta64[s]")


def add_time_of_day(days: Dates, times: pa.Array, *, is_end: bool) -> Dates:
    """Add a column of times to dates.

    Parameters
    ----------
    days
        Midnight of each row's date.
    times
        Each row's time of day as text, optionally with a time zone.
    is_end
        Whether the timestamps are read as the ends of periods, so that daily rows at 24:00 need their time.

    Returns
    -------
    Dates
        The local timestamps.
    """
    texts, indices = encode_categories(times)
    seconds = np.array(list(map(date_formats.parse_time, texts)))
    is_daily = np.all((seconds == DAY) | (np.array(texts) == ""))  # daily values, labelled 24:00
    return days if is_daily and not is_end else add_seconds(days, seconds[indices])


def parse_timestamps(table: RawTable, column: int, hints: DateHints) -> tuple[Dates, str | None]:
    """Parse a column of dates, which may include a time of day.

    Parameters
    ----------
    table
        The cells of a file.
    column
        Index of the column.
    hints
        Settings that resolve ambiguous dates.

    Returns
    -------
    timestamps : Dates
        The local timestamps, with NaT for invalid cells.
    order : str or None
        The date order, or None if the format is unambiguous.

    Raises
    ------
    UserError
        If the date order is ambiguous, or day and month appear to be swapped in some rows.
    """
    cells, sample = table.cells[column], table.samples[column]
    cells = cells if pa.types.is_timestamp(cells.type) else to_text(cells)
    with suppress(pa.ArrowInvalid):  # raised unless all cells are plain ISO 8601
        timestamps = cells.cast(pa.timestamp("s")).to_numpy(zero_copy_only=False)
        in_range = (timestamps >= np.datetime64(str(MIN_YEAR))) & (timestamps < np.datetime64(str(MAX_YEAR + 1)))
        return np.where(in_range, (timestamps + np.timedelta64(30, "s")).astype("datetime64[m]"), NAT), None
    if compute_fraction(parse_serial_date(cell) is not None and not parse_date(cell) for cell in sample) > 0.5:
        seconds = parse_cells(cells, parse_serial_date) * DAY
        return add_seconds(np.array(hints.serial_epoch, "datetime64[s]"), seconds), None

    times = pc.struct_field(pc.extract_regex(cells, f"(?P<time>{TIME_PATTERN})"), "time").fill_null("")
    texts, indices = encode_categories(pc.utf8_trim(pc.replace_substring_regex(cells, TIME_PATTERN, ""), " ,"))
    is_yymmdd = (len(cell) == 6 and cell.isdecimal() and not parse_date(cell) for cell in sample)
    if compute_fraction(is_yymmdd) > MIN_YYMMDD_FRACTION:
        texts = [f"{text[:2]}-{text[2:4]}-{text[4:]}" for text in texts]
    parts = np.array([parse_date(text) or DateParts(-1, 0, 0) for text in texts], dtype=np.int64)
    is_ambiguous = parts[:, 3] == 1
    order = (hints.order or _infer_order(parts, table, column, indices, hints)) if is_ambiguous.any() else None
    days = _apply_order(parts[indices], order or "ymd")
    if order and (~is_ambiguous[indices] & ~np.isnat(days)).any():
        # A spreadsheet that assumes the other order converts the dates up to the 12th, and swaps their day and month.
        is_increasing = np.diff(valid_days := days[~np.isnat(days)]) > np.timedelta64(0, "D")
        if min(is_increasing.sum(), (~is_increasing).sum()) > max(1, MAX_UNSORTED_FRACTION * len(valid_days)):
            raise UserError(
                f"{table.path}: the dates have two formats and are out of order, as when a spreadsheet has "
                "swapped day and month in some rows. Import the original file again with the dates as text."
            )
    return add_time_of_day(days, times, is_end=hints.is_stamped_at_end), order


def _apply_order(parts: Ints, order: str) -> Dates:
    """Convert rows of `DateParts` to timestamps, reading the ambiguous ones in `order`."""
    fields = parts[:, :3]
    year, month, day = np.where(parts[:, 3:4] == 1, fields[:, [order.index(field) for field in "ymd"]], fields).T
    return add_seconds(build_dates(infer_century(year), month, day), parts[:, 4])


def _infer_order(parts: Ints, table: RawTable, column: int, indices: Ints, hints: DateHints) -> str:
    """Return the date order with the most valid dates, and among those the highest calendar coverage."""
    dates = {order: _apply_order(parts, order) for order in ORDER_NAMES}
    valid_dates = {order: days[~np.isnat(days)] for order, days in dates.items()}
    max_count = max(map(len, valid_dates.values()))
    coverage = {order: _compute_coverage(days) for order, days in valid_dates.items() if len(days) == max_count}
    orders = [order for order in coverage if coverage[order] >= MIN_RELATIVE_COVERAGE * max(coverage.values())]
    if hints.default_order in orders:
        return hints.default_order
    if step := hints.default_step:
        orders = [order for order in orders if _is_monthly(valid_dates[order]) == (step == "monthly")] or orders
    differs = np.any([dates[order].astype(np.int64) != dates[orders[0]].astype(np.int64) for order in orders], axis=0)
    if not differs.any():
        return orders[0]
    row = int(differs[indices].argmax())
    alternatives = " or ".join(dict.fromkeys(str(dates[order][indices[row]])[:10] for order in orders))
    raise UserError(
        f'{table.format_location(row)}: the date "{to_text(table.cells[column])[row]}" is ambiguous: '
        f"it may be {alternatives}, and no other row determines the order of day and month. "
        f"Set data.date_order or --date-order to {' or '.join(orders)}."
    )


def _is_monthly(days: Dates) -> bool:
    return find_modal_interval(days) == 30 * DAY or bool((days == days.astype("datetime64[M]")).all())


def _compute_coverage(days: Dates) -> float:
    """Compute the fraction of the time steps from the first to the last of `days` that have a row."""
    if (spacing := infer_spacing(days)) is None:
        return 0.0
    step_numbers = np.unique(spacing.to_interval_numbers(days))
    return float(len(step_numbers) / (np.ptp(step_numbers) + 1))
