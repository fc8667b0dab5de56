"""The period that each observation covers, from its timestamp and the timestamps around it."""

import numpy as np
import pandas as pd

from runoff_cli.arrays import Dates, Floats, Ints
from runoff_cli.timeseries.resampling import (
    DAY,
    HOUR,
    MIN_MONTH_DAYS,
    MINUTE,
    Spacing,
    find_coarser_segment,
    to_step_numbers,
    to_step_starts,
)
from runoff_cli.timeseries.steps import Step

CLOCK_TOLERANCE = 0.1  # fraction of the sampling interval by which a timestamp may precede its interval
# Consecutive equal gaps that count as a sampling interval, and not as missing rows. Forecasts seldom lack rows.
MIN_RECORD_RUN, MIN_FORECAST_RUN = 6, 2
# In a record, this many consecutive observations at a longer interval are an error. A total may cover either interval.
# A mean only loses those steps as incomplete, and only if the interval exceeds `_MAX_SAMPLE_SECONDS`.
MIN_COARSE_SUM_RUN, MIN_COARSE_MEAN_RUN = MIN_RECORD_RUN, 200
MIN_MONTHLY_SUM_RUN = 2  # month-long intervals are rarely accidental, so a shorter run is enough
_MAX_SAMPLE_SECONDS: dict[Step, int] = {"hourly": HOUR, "daily": DAY, "monthly": DAY}  # that one sample represents


def to_period_starts(timestamps: Dates, spacing: Spacing, *, is_stamped_at_end: bool) -> Dates:
    """Convert a record's timestamps to times within the sampling interval that each observation belongs to.

    Parameters
    ----------
    timestamps
        Observation times in any order.
    spacing
        The record's sampling interval.
    is_stamped_at_end
        Whether each timestamp is the end of its period.

    Returns
    -------
    Dates
        The start of each period, or of its last sampling interval if it is longer and stamped at its end.
        A start just before a boundary moves to the boundary if that makes the series more regular, so 15:59 is 16:00
        after 15:00, but not in a series that is always stamped at 59 minutes.
    """
    if spacing.step == "monthly":
        return _to_month_starts(timestamps) if is_stamped_at_end else timestamps
    interval = int(spacing.compute_durations(timestamps[:1])[0])
    if not is_stamped_at_end and not (timestamps.astype(np.int64) % interval).any():
        return timestamps
    times, rows = np.unique(timestamps.astype(np.int64), return_inverse=True)
    if is_stamped_at_end:
        times = times - np.minimum(np.diff(times, prepend=times[0] - interval), interval)
    boundaries = (times + int(CLOCK_TOLERANCE * interval)) // interval * interval
    regular_count, snapped_count = (np.count_nonzero(np.diff(x // interval) == 1) for x in (times, boundaries))
    if is_stamped_at_end or snapped_count > regular_count:
        # Observations that are finer than the interval keep their own times.
        is_last = np.diff(times, append=times[-1] + interval) > interval / 2
        times = np.where(is_last, np.maximum(times, boundaries), times)
    return times[rows].astype("datetime64[s]")


def infer_sample_periods(
    timestamps: Dates, spacing: Spacing, step: Step, *, is_stamped_at_end: bool
) -> tuple[Dates, Floats]:
    """Infer the period that each sample of a state, such as flow or temperature, represents.

    Samples within one sampling interval share it equally. In a segment with a longer constant interval, each sample
    represents that interval.

    Parameters
    ----------
    timestamps
        Distinct observation times in ascending order.
    spacing
        The sampling interval of the series as a whole.
    step
        The time step of the output. One sample represents at most a step or a day.
    is_stamped_at_end
        Whether a longer period ends with the sampling interval of its timestamp, instead of starting with it.

    Returns
    -------
    starts : Dates
        The start of each sample's interval.
    durations : Floats
        The length of each period, in seconds.
    """
    durations, max_seconds = spacing.compute_durations(timestamps), _MAX_SAMPLE_SECONDS[step]
    if spacing.step == "monthly" or not len(timestamps):
        return timestamps, durations
    numbers, interval = spacing.to_interval_numbers(timestamps), int(durations[0])
    starts = (numbers * interval).astype("datetime64[s]")
    is_coarser = interval < max_seconds and find_coarser_segment(timestamps, spacing, MIN_RECORD_RUN) is not None
    if is_coarser or not np.diff(numbers).all():
        numbers, rows, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        sign = -1 if is_stamped_at_end else 1
        lengths = _infer_durations(sign * interval * numbers[::sign], 0 * numbers, interval, MIN_RECORD_RUN)[::sign]
        lengths = np.where(lengths > max_seconds, interval, lengths)
        starts, durations = starts - is_stamped_at_end * (lengths - interval)[rows], (lengths / counts)[rows]
    return starts, durations


def find_ambiguous_interval(timestamps: Dates, spacing: Spacing, step: Step, *, is_summed: bool) -> int | None:
    """Find a change of a record's interval that leaves the period of a total, or the mean of many steps, unknown.

    Parameters
    ----------
    timestamps
        Observation times in ascending order.
    spacing
        The sampling interval of the series as a whole.
    step
        The time step of the output.
    is_summed
        Whether the observations are totals.

    Returns
    -------
    int or None
        The index of the first observation at the other interval, or None if the series can be aggregated.
    """
    if spacing.step == "monthly" or not len(timestamps) or (spacing == Spacing(step) and not is_summed):
        return None
    if not is_summed:
        min_gap = _MAX_SAMPLE_SECONDS[step] // int(spacing.compute_durations(timestamps[:1])[0]) + 1
        return find_coarser_segment(timestamps, spacing, MIN_COARSE_MEAN_RUN, min_gap)
    finer_rows = np.flatnonzero(np.diff(spacing.to_interval_numbers(timestamps)) == 0)
    row = int(finer_rows[0]) if len(finer_rows) else find_coarser_segment(timestamps, spacing, MIN_COARSE_SUM_RUN)
    return find_coarser_segment(timestamps, spacing, MIN_MONTHLY_SUM_RUN, MIN_MONTH_DAYS) if row is None else row


def infer_forecast_periods(
    timestamps: Dates, series_indices: Ints, spacing: Spacing, *, is_stamped_at_end: bool
) -> tuple[Dates, Floats]:
    """Infer the period of each row of weather forecasts, whose interval may change with the lead time.

    Parameters
    ----------
    timestamps, series_indices
        Each row's time, and the index of its forecast and member. They are sorted by index and then by time.
    spacing
        The most frequent interval between the rows of a series.
    is_stamped_at_end
        Whether each timestamp is the end of its period.

    Returns
    -------
    starts : Dates
        The start of each period.
    durations : Floats
        The length of each period, in seconds.
    """
    if spacing.step == "monthly":
        starts = _to_month_starts(timestamps, is_stamped_at_end)
        return starts, spacing.compute_durations(starts)
    times, interval = timestamps.astype(np.int64), int(spacing.compute_durations(timestamps[:1])[0])
    if not is_stamped_at_end:
        return timestamps, _infer_durations(times, series_indices, interval, MIN_FORECAST_RUN).astype(float)
    durations = _infer_durations(-times[::-1], series_indices[::-1], interval, MIN_FORECAST_RUN)[::-1]
    is_minute_early = times % HOUR == HOUR - MINUTE  # 23:59 ends the day
    return (times + MINUTE * is_minute_early - durations).astype("datetime64[s]"), durations.astype(float)


def _to_month_starts(timestamps: Dates, is_stamped_at_end: bool = True) -> Dates:
    """Return the start of each month. As ends, both 31 January and 1 February belong to January."""
    return to_step_starts(
        to_step_numbers(timestamps - np.timedelta64(15 * is_stamped_at_end, "D"), "monthly"), "monthly"
    )


def _infer_durations(times: Ints, series_indices: Ints, interval: int, min_run: int) -> Ints:
    """Return the seconds from each of the ascending `times` to the end of its period."""
    # A period reaches the next time of its series, unless that is further than the sampling intervals before and after
    # it. Then rows are missing, and the interval before it applies. Sampling intervals are the gaps that divide
    # `interval` or repeat `min_run` times.
    gaps = np.append(np.where(np.diff(series_indices) == 0, np.diff(times), np.inf), np.inf)
    run_indices = np.cumsum(np.append(True, gaps[1:] != gaps[:-1]))
    is_interval = ((np.bincount(run_indices)[run_indices] >= min_run) & (gaps <= DAY)) | (interval % gaps == 0)
    intervals = pd.Series(np.where(is_interval, gaps, np.nan)).groupby(series_indices)
    previous, following = intervals.ffill().to_numpy(), intervals.bfill().to_numpy()
    limits = np.where((gaps <= following) | np.isnan(previous), following, previous)
    return np.minimum(gaps, np.nan_to_num(limits, nan=interval)).astype(np.int64)
