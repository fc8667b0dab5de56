"""Checks of time series for mistyped years, accumulated totals, patterns of gaps and inverted seasons."""

import numpy as np

from runoff_cli.arrays import Mask
from runoff_cli.data.columns import Column
from runoff_cli.timeseries.periods import MIN_COARSE_SUM_RUN
from runoff_cli.timeseries.resampling import find_coarser_segment, format_interval
from runoff_cli.timeseries.steps import DAYS_PER_YEAR, MAX_MONTH_DAYS, get_months

MAX_GAP_DAYS = 366
MAX_ISOLATED_ROWS = 3
SMALL_ROW_FRACTION = 0.1  # of a record's rows
MAX_BLOCK_DAYS = 300  # a valid record may have whole years missing between complete years
# The shortest intervals, in rows, that are unlikely to repeat at random among non-empty cells and among wet cells.
MIN_OBSERVED_GAP, MIN_WET_GAP = 3, 24
MIN_DRY_SPELLS, MIN_PARTIAL_DRY_SPELLS = 20, 60  # in a column without zeros, and between two zeros of any other
MIN_RECURRING_GAPS = 10
MAX_WEEKEND_GAP = np.timedelta64(5, "D")  # between the observations around a long weekend
MIN_WEEKDAY_Z_SCORE = 6  # of the number of gaps that end on one weekday, if all weekdays were equally likely
MIN_SEASONAL_LATITUDE = 28.0  # degrees; nearer the equator, a monsoon can make summer cooler than winter


def check_mistyped_year(column: Column) -> str | None:
    """Check for a mistyped year at either end of a column, which would extend the calendar and move the split.

    Parameters
    ----------
    column
        The column whose timestamps to check.

    Returns
    -------
    str or None
        The error message, or None if the check passes.
    """
    days = column.timestamps.astype("datetime64[D]").astype(np.int64)
    if len(days) < 3:
        return None
    gaps = np.diff(days)
    median_gap = max(float(np.median(gaps)), 1)
    breaks = np.flatnonzero(gaps > 2 * median_gap + 1)
    for break_index in sorted({*breaks[:1], *breaks[-1:], *np.flatnonzero(gaps >= MAX_GAP_DAYS - 1)}):
        is_before = np.arange(len(days)) <= break_index
        block = is_before if is_before.mean() < 0.5 else ~is_before
        row_count, span, gap = int(block.sum()), np.ptp(days[block]), gaps[break_index]
        is_small = block.mean() <= SMALL_ROW_FRACTION
        is_tiny = row_count <= min(MAX_ISOLATED_ROWS, (len(days) - 1) // 2) or (is_small and span < MAX_MONTH_DAYS)
        # Whether the block would be contiguous with the other rows if it were shifted by whole years.
        years = round((gap - median_gap) / DAYS_PER_YEAR)
        is_contiguous = years > 0 and abs(gap - median_gap - years * DAYS_PER_YEAR) <= (1 if median_gap == 1 else 4)
        is_shifted = is_small and span < MAX_BLOCK_DAYS and is_contiguous
        if (is_tiny and gap > MAX_GAP_DAYS) or is_shifted or _is_out_of_order(column, block):
            row = int(block.argmax())
            end_date = column.format_date(row + row_count - 1)
            rows = "the row" if row_count == 1 else f"the {row_count:,} rows up to {end_date}"
            return (
                f"{column.format_location(row)}: the date {column.format_date(row)} lies {gap:,} days from the rest "
                f"of the record, which suggests a mistyped year. Correct or delete {rows}, or set data.start and "
                "data.end. If the dates are correct, list the target in data.trust."
            )
    return None


def _is_out_of_order(column: Column, block: Mask) -> bool:
    """Return whether the rows in `block` lie in the interior of a file that is otherwise sorted by time."""
    block_lines = column.line_numbers[block]
    other_lines = column.line_numbers[~block & (column.file_indices == column.file_indices[block][0])]
    if len(other_lines) < 2 or np.ptp(column.file_indices[block]):
        return False
    is_sorted = abs(np.sign(np.diff(other_lines)).sum()) == len(other_lines) - 1
    return bool(is_sorted and other_lines.min() < block_lines.min() and block_lines.max() < other_lines.max())


def check_accumulated_totals(column: Column) -> str | None:
    """Check for totals of a coarser interval, such as a month's rain on its first day with the others empty or zero.

    Parameters
    ----------
    column
        A rain or PET column.

    Returns
    -------
    str or None
        The error message, or None if the check passes.
    """
    if column.spacing.step == "monthly":
        return None
    for mask, min_gap in ((~np.isnan(column.values), MIN_OBSERVED_GAP), (column.values > 0, MIN_WET_GAP)):
        subset = column.take_rows(mask)
        if (row := find_coarser_segment(subset.timestamps, column.spacing, MIN_COARSE_SUM_RUN, min_gap)) is not None:
            interval = format_interval(subset.timestamps[row : row + MIN_COARSE_SUM_RUN])
            return (
                f'{subset.format_location(row)}: the interval between readings changes in "{column.name}": from '
                f"{subset.format_date(row)} its values are {interval} apart, which suggests accumulated totals, but "
                f"the rows are {format_interval(column.timestamps)} apart. Export the record at one interval, empty "
                "those cells, or select a period with data.start and data.end."
            )
    return None


def check_gap_pattern(rain: Column) -> str | None:
    """Check for gaps that are not outages: omitted dry steps, or gaps that recur, such as every weekend.

    Parameters
    ----------
    rain
        A rain column.

    Returns
    -------
    str or None
        The error message, or None if the check passes.
    """
    observed = rain.take_rows(~np.isnan(rain.values))
    gap_ends = np.flatnonzero(np.diff(rain.spacing.to_interval_numbers(observed.timestamps)) > 1) + 1
    dates = observed.timestamps[gap_ends]
    is_short = dates - observed.timestamps[gap_ends - 1] <= MAX_WEEKEND_GAP
    weekdays = dates.astype("datetime64[D]").astype(np.int64) % 7
    is_weekly = is_short & (weekdays == np.bincount(weekdays[is_short], minlength=1).argmax())
    min_weekly_count = max(
        MIN_RECURRING_GAPS, is_short.sum() / 7 + MIN_WEEKDAY_Z_SCORE * np.sqrt(is_short.sum() * 6) / 7
    )
    index = find_coarser_segment(dates, rain.spacing, MIN_RECURRING_GAPS)
    wet_spells = np.cumsum(observed.values <= 0)  # numbers the segments between zeros
    gap_counts = np.bincount(wet_spells[gap_ends], minlength=wet_spells[-1] + 1)
    min_gap_count = MIN_PARTIAL_DRY_SPELLS if wet_spells[-1] else MIN_DRY_SPELLS
    has_no_dry_steps = gap_counts >= np.maximum(min_gap_count, SMALL_ROW_FRACTION * np.bincount(wet_spells))
    hint = "that were not read, and the next value is then their total. Divide each total among its steps."
    if is_weekly.sum() >= min_weekly_count:
        index = int(is_weekly.argmax())
        cause = f"{is_weekly.sum():,} gaps that end on a {dates[index].item():%A}. They are likely weekends {hint}"
    elif index is not None:
        cause = f"gaps that recur {format_interval(dates[index : index + 2])} apart. They are likely steps {hint}"
    elif has_no_dry_steps.any() and rain.spacing.step != "monthly":
        index = int(has_no_dry_steps[wet_spells[gap_ends]].argmax())
        cause = f"{gap_counts[has_no_dry_steps].sum():,} gaps and is never zero between them, so its dry steps appear "
        cause += "to be empty or omitted, and would be imputed with rain. Write 0 for each dry step."
    else:
        return None
    return f'{observed.format_location(gap_ends[index])}: "{rain.name}" has {cause}'


def check_hemisphere(column: Column, latitude: float | None) -> str | None:
    """Check that the seasonal cycle matches the sign of the latitude. Outside the tropics, it peaks in summer.

    Parameters
    ----------
    column
        A temperature or PET column.
    latitude
        Degrees north, or None to skip the check.

    Returns
    -------
    str or None
        The error message, or None if the check passes.
    """
    if latitude is None or abs(latitude) < MIN_SEASONAL_LATITUDE or column.observed_days < DAYS_PER_YEAR:
        return None
    values, months = column.finite_values, get_months(column.timestamps[~np.isnan(column.values)])
    december_to_february, june_to_august = (values[np.isin(months, season)] for season in ((12, 1, 2), (6, 7, 8)))
    if not (len(december_to_february) and len(june_to_august) and np.ptp(values)):
        return None
    if np.sign(latitude) * (december_to_february.mean() - june_to_august.mean()) < values.std():
        return None
    return (
        f'{column.paths[0]}: "{column.name}" is highest around {"January" if latitude > 0 else "July"}, which is '
        f"winter at latitude {latitude:g}. South of the equator the latitude is negative; check its sign."
    )
