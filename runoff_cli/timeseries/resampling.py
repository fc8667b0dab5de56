"""Inference of the sampling interval from timestamps, and aggregation onto a regular calendar."""

from typing import NamedTuple

import numpy as np

from runoff_cli.arrays import Dates, Floats, Ints
from runoff_cli.errors import UserError
from runoff_cli.timeseries.steps import NUMPY_UNITS, Step, format_dates, get_step_days

MAX_STEPS = 2_000_000  # length of one record's calendar: 228 years at hourly steps
MINUTE, HOUR, DAY = 60, 3600, 86400  # seconds
MIN_MONTH_DAYS = 28
MIN_STEP_COVERAGE = 0.9  # fraction of an aggregated step that its observations must cover
_STEPS_BY_INTERVAL: dict[int, Step] = {HOUR: "hourly", DAY: "daily", 30 * DAY: "monthly"}


class Spacing(NamedTuple):
    """The sampling interval of a series. An interval of 15 minutes is `Spacing("hourly", 900)`.

    Attributes
    ----------
    step
        Finest time step that is a whole multiple of the interval.
    seconds
        Interval between observations, or None if there is one observation per step.
    """

    step: Step
    seconds: int | None = None

    def to_interval_numbers(self, timestamps: Dates) -> Ints:
        """Convert timestamps to the numbers of the sampling intervals that contain them.

        Parameters
        ----------
        timestamps
            Observation times, as `datetime64[s]`.

        Returns
        -------
        Ints
            Whole intervals since 1970-01-01.
        """
        return timestamps.astype(np.int64) // self.seconds if self.seconds else to_step_numbers(timestamps, self.step)

    def compute_durations(self, timestamps: Dates) -> Floats:
        """Compute the duration of each observation's sampling interval.

        Parameters
        ----------
        timestamps
            Observation times.

        Returns
        -------
        Floats
            Durations in seconds.
        """
        if self.step == "monthly":
            return get_step_days(to_step_starts(to_step_numbers(timestamps, "monthly"), "monthly"), "monthly") * DAY
        return np.full(len(timestamps), float(self.seconds or (HOUR if self.step == "hourly" else DAY)))

    def count_observations(self, dates: Dates, step: Step) -> Floats:
        """Count the observations that each step of a calendar has when none is missing.

        Parameters
        ----------
        dates
            Start of each step.
        step
            Time step of the calendar.

        Returns
        -------
        Floats
            Expected observation count of each step.
        """
        return np.round(get_step_days(dates, step) * DAY / self.compute_durations(dates))


def find_modal_interval(timestamps: Dates) -> int | None:
    """Find the most frequent interval between consecutive timestamps.

    Parameters
    ----------
    timestamps
        Observation times in any order, as `datetime64[s]`.

    Returns
    -------
    int or None
        The interval in seconds, with every month counted as 30 days. None if there are not two distinct timestamps.
    """
    intervals: Floats = np.diff(np.sort(timestamps.astype(np.int64), kind="stable")).astype(float)
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return None
    # A logger's clock may be off by seconds or a minute.
    resolutions = np.select([intervals > 25 * MINUTE, intervals > 1.5 * MINUTE], [5 * MINUTE, MINUTE], 1)
    intervals = np.round(intervals / resolutions) * resolutions
    # Round to whole days, because a manual gauge is not read at exactly the same time each day.
    intervals = np.where(intervals > 0.75 * DAY, np.round(intervals / DAY) * DAY, intervals)
    intervals[(intervals >= 28 * DAY) & (intervals <= 31 * DAY)] = 30 * DAY
    distinct_intervals, counts = np.unique(intervals, return_counts=True)
    return int(distinct_intervals[counts.argmax()])


def format_interval(timestamps: Dates) -> str:
    """Format the modal interval between timestamps for a message.

    Parameters
    ----------
    timestamps
        Observation times, as `datetime64[s]`.

    Returns
    -------
    str
        A phrase such as `a month` or `15 minutes`.
    """
    seconds = find_modal_interval(timestamps) or 0
    if phrase := {HOUR: "an hour", DAY: "a day", 30 * DAY: "a month"}.get(seconds):
        return phrase
    if seconds > DAY:
        return f"{seconds / DAY:g} days"
    return f"{seconds / 60:g} minutes" if seconds % HOUR else f"{seconds // HOUR} hours"


def infer_spacing(timestamps: Dates) -> Spacing | None:
    """Infer the sampling interval from the modal interval between timestamps.

    Parameters
    ----------
    timestamps
        Observation times, as `datetime64[s]`.

    Returns
    -------
    Spacing or None
        None if there are not two distinct timestamps, or the interval is neither a month nor a divisor of a day.
    """
    if (seconds := find_modal_interval(timestamps)) is None:
        return None
    if step := _STEPS_BY_INTERVAL.get(seconds):
        return Spacing(step)
    return Spacing("daily" if HOUR % seconds else "hourly", seconds) if DAY % seconds == 0 else None


def find_coarser_segment(timestamps: Dates, spacing: Spacing, min_length: int, min_gap: int = 2) -> int | None:
    """Find the first segment that is sampled at a constant interval longer than `spacing`.

    Parameters
    ----------
    timestamps
        Observation times in ascending order.
    spacing
        Sampling interval of the series as a whole.
    min_length
        Minimum number of consecutive equal gaps between timestamps.
    min_gap
        Minimum length of those gaps, in sampling intervals.

    Returns
    -------
    int or None
        Index of the segment's first timestamp, or None if there is no such segment.
    """
    gaps = np.diff(spacing.to_interval_numbers(timestamps))
    gaps[(gaps >= MIN_MONTH_DAYS) & (gaps <= 31)] = 30  # monthly gaps in a daily series count as equal
    starts = np.flatnonzero(np.diff(gaps, prepend=-1))
    coarse_starts = starts[(np.diff(starts, append=len(gaps)) >= min_length) & (gaps[starts] >= min_gap)]
    return int(coarse_starts[0]) if len(coarse_starts) else None


def to_step_numbers(timestamps: Dates, step: Step) -> Ints:
    """Convert timestamps to the numbers of the time steps that contain them.

    Parameters
    ----------
    timestamps
        Times to convert.
    step
        Time step.

    Returns
    -------
    Ints
        Whole steps since 1970-01-01.
    """
    return timestamps.astype(f"datetime64[{NUMPY_UNITS[step]}]").astype(np.int64)


def to_step_starts(numbers: Ints, step: Step) -> Dates:
    """Convert step numbers to dates.

    Parameters
    ----------
    numbers
        Whole steps since 1970-01-01.
    step
        Time step.

    Returns
    -------
    Dates
        Start of each step, as `datetime64[s]`.
    """
    return numbers.astype(f"datetime64[{NUMPY_UNITS[step]}]").astype("datetime64[s]")


def build_calendar(timestamps: Dates, step: Step, location: str) -> Dates:
    """Build the regular calendar that spans the timestamps.

    Parameters
    ----------
    timestamps
        At least one observation time, in any order.
    step
        Time step of the calendar.
    location
        Prefix of the error message, such as a file name.

    Returns
    -------
    Dates
        Start of every step from the earliest timestamp to the latest.

    Raises
    ------
    UserError
        If the calendar would have more than `MAX_STEPS` steps.
    """
    bounds = np.array([timestamps.min(), timestamps.max()])
    first, last = to_step_numbers(bounds, step)
    if last - first >= MAX_STEPS:
        raise UserError(
            f"{location}: {' to '.join(format_dates(bounds, step))} exceeds the limit of {MAX_STEPS:,} {step} steps. "
            "Check for a mistyped year, or set data.start and data.end."
        )
    return to_step_starts(np.arange(first, last + 1), step)


def to_step_indices(timestamps: Dates, dates: Dates, step: Step) -> Ints:
    """Convert timestamps to indices into a regular calendar.

    Parameters
    ----------
    timestamps
        Times to convert.
    dates
        The calendar.
    step
        Time step of the calendar.

    Returns
    -------
    Ints
        Index of the step that contains each timestamp. It is out of bounds for a timestamp outside the calendar.
    """
    return to_step_numbers(timestamps, step) - to_step_numbers(dates[:1], step)


def aggregate_values(
    timestamps: Dates,
    values: Floats,
    spacing: Spacing,
    dates: Dates,
    step: Step,
    *,
    total: bool,
    durations: Floats | None = None,
    series_indices: Ints | None = None,
) -> Floats:
    """Aggregate observations onto regular calendars, for records and weather forecasts alike.

    A period that spans several steps is divided among them in proportion to time, so totals are conserved. A period
    as long as a step belongs to the step in which it starts, as does a day that runs from 09:00 to 09:00.

    Parameters
    ----------
    timestamps, values
        Observation times and values. NaN is a missing value. Observations outside the calendar are ignored.
    spacing
        Sampling interval of the observations.
    dates, step
        The calendar and its time step. For several series, `dates` has a calendar along its last axis for each.
    total
        Whether to sum the values of a step instead of averaging them. A sum is scaled up for missing observations.
    durations
        The length in seconds of the period that starts at each timestamp. By default, each observation covers the
        sampling interval that contains its timestamp.
    series_indices
        Each observation's calendar, as a flat index over the leading axes of `dates`.

    Returns
    -------
    Floats
        The values, in the shape of `dates`. NaN where they cover less than `MIN_STEP_COVERAGE` of the step.
    """
    rows = np.flatnonzero(~np.isnan(values))
    intervals = spacing.compute_durations(timestamps)
    if durations is None:
        durations, numbers, overlaps = intervals, to_step_numbers(timestamps[rows], step), intervals[rows]
    else:
        parts, numbers, overlaps = _split_periods(timestamps[rows], durations[rows], step)
        rows = rows[parts]
    calendars, length = (0 if series_indices is None else series_indices[rows]), dates.shape[-1]
    positions = numbers - to_step_numbers(dates.ravel()[::length], step)[calendars]
    indices = np.where((positions >= 0) & (positions < length), calendars * length + positions, dates.size)

    def sum_by_step(terms: Floats) -> Floats:
        return np.bincount(indices, terms, dates.size + 1)[:-1].reshape(dates.shape)

    step_seconds = Spacing(step).compute_durations(dates.ravel()).reshape(dates.shape)
    covered_seconds = sum_by_step(overlaps)
    is_covered = covered_seconds >= MIN_STEP_COVERAGE * step_seconds - 1e-3
    if total:
        scales = step_seconds / np.where(is_covered, np.minimum(covered_seconds, step_seconds), np.nan)
        return sum_by_step(values[rows] * (overlaps / durations[rows])) * scales
    weights = overlaps / intervals[rows]
    return sum_by_step(values[rows] * weights) / np.where(is_covered, sum_by_step(weights), np.nan)


def _split_periods(starts: Dates, durations: Floats, step: Step) -> tuple[Ints, Ints, Floats]:
    """Split periods at step boundaries. Return each part's period index, step number and length in seconds."""
    first_numbers = to_step_numbers(starts, step)
    step_starts, step_ends = (to_step_starts(first_numbers + i, step).astype(np.int64) for i in (0, 1))
    begins = np.where(durations == step_ends - step_starts, step_starts, starts.astype(np.int64))
    ends = begins + durations
    if (ends <= step_ends).all():
        return np.arange(len(starts)), first_numbers, durations
    counts = to_step_numbers((np.ceil(ends).astype(np.int64) - 1).astype("datetime64[s]"), step) - first_numbers + 1
    parts = np.repeat(np.arange(len(starts)), counts)
    numbers = first_numbers[parts] + np.arange(len(parts)) - (np.cumsum(counts) - counts)[parts]
    lower, upper = (to_step_starts(numbers + i, step).astype(np.int64) for i in (0, 1))
    return parts, numbers, np.minimum(ends[parts], upper) - np.maximum(begins[parts], lower)
