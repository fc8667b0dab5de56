"""Detection and differencing of rain that is summed since a forecast's time of issue.

Every function takes the rows of several series, sorted by `series_indices` and then by time.
"""

import numpy as np
import pandas as pd

from runoff_cli.arrays import Dates, Floats, Ints

ROUNDING_TOLERANCE = 0.01  # relative decrease that the packing of a forecast's values can cause
# Consecutive pairs of wet periods without a decrease that are rarely a coincidence. A repeated value is rarer.
MIN_WET_PAIRS, MIN_WET_PAIRS_WITH_PLATEAU = 4, 2


def is_running_total(values: Floats, series_indices: Ints) -> bool:
    """Return whether rain rises and never decreases, over more periods than rain per period plausibly would.

    Parameters
    ----------
    values, series_indices
        Each row's rain, or NaN, and the index of its series.

    Returns
    -------
    bool
        True if all series together look accumulated. Constant rain does not.
    """
    previous = _get_previous_maxima(values, series_indices)
    if (values < (1 - ROUNDING_TOLERANCE) * previous).any():
        return False
    is_wet_pair = (previous > 0) & (values > 0)
    pair_count, rise_count = is_wet_pair.sum(), (is_wet_pair & (values > previous)).sum()
    if pair_count >= MIN_WET_PAIRS:
        return bool((values > previous).any())
    return bool(pair_count >= MIN_WET_PAIRS_WITH_PLATEAU and 0 < rise_count < pair_count)


def find_decrease(values: Floats, series_indices: Ints) -> int | None:
    """Find the first running total that is negative or below an earlier one, by more than a rounding error.

    Parameters
    ----------
    values, series_indices
        Each row's running total, or NaN, and the index of its series.

    Returns
    -------
    int or None
        The row's index, or None if there is none.
    """
    previous = np.fmax(_get_previous_maxima(values, series_indices), 0)
    rows = np.flatnonzero(values < previous - ROUNDING_TOLERANCE * np.nanmax(values, initial=0))
    return int(rows[0]) if len(rows) else None


def deaccumulate(
    starts: Dates, durations: Floats, values: Floats, series_indices: Ints, origins: Dates
) -> tuple[Dates, Floats, Floats]:
    """Convert running totals to the total of each period.

    Parameters
    ----------
    starts, durations
        Each row's period, with its length in seconds.
    values, series_indices
        The running total at the end of that period, or NaN, and the index of its series.
    origins
        For each row, the latest time at which its series can have started to accumulate.

    Returns
    -------
    starts, durations : ndarray
        The periods, each extended back to the previous value of its series, so that missing rows lose no rain.
    totals : Floats
        The rain in each of them.
    """
    ends = starts.astype(np.int64) + durations
    previous_ends = _get_previous_maxima(np.where(np.isnan(values), np.nan, ends), series_indices)
    first_starts = pd.Series(np.minimum(starts, origins).astype(np.int64)).groupby(series_indices).transform("first")
    begins = np.where(np.isnan(previous_ends), first_starts, previous_ends)
    totals = np.maximum(values - np.fmax(_get_previous_maxima(values, series_indices), 0), 0)
    return begins.astype(np.int64).astype("datetime64[s]"), ends - begins, totals


def _get_previous_maxima(values: Floats, series_indices: Ints) -> Floats:
    """Return the maximum of the earlier values of each row's series, or NaN if it has none."""
    maxima = pd.Series(values).fillna(-np.inf).groupby(series_indices).cummax().groupby(series_indices).shift()
    return np.asarray(maxima.replace(-np.inf, np.nan))
