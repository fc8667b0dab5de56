"""Detection of sentinels (numbers such as -999 that encode a missing value) and of flatlined sensors.

A number is a sentinel only if its digits match a sentinel pattern and it is implausible among its neighbours.
For a positive number the test is local, so a flood in another year cannot make a sentinel plausible.
"""

import re

import numpy as np

from runoff_cli.arrays import Floats, Ints, Mask

_SENTINEL_PATTERN = re.compile(
    r"-(9{2,}(\.9+)?|(?P<digit>[1-8])(?P=digit){2,}(\.(?P=digit)+)?|9{2,}8|3276[78]|[1-9]00+)|"
    r"9{3,}(\.9+)?|99\.99+|8{4,}|32767|65535"
)
# These numbers are candidates only in a run of at least MIN_RUN_LENGTH equal values.
_RUN_SENTINEL_PATTERN = re.compile(r"-?((?P<digit>[789])(?P=digit)+(\.(?P=digit)+)?|9{2,}[0-8]|9{2,}\.[0-8])")
_MIN_PATTERN_MAGNITUDE = 77
MIN_RUN_LENGTH = 3
_MIN_FILL_VALUE = 1e19  # NetCDF's fill values are 1e20 and 9.97e36
_SMALL_SENTINELS = (-9.0, -9.9, -9.99, -9.999)  # valid values of a signed variable, such as temperature
WINDOW_RADIUS = 5
# Both are fractions of the candidate's value, tuned on observed floods and on sentinels inserted among them.
RELATIVE_TOLERANCE = 0.1
MIN_RECESSION_FRACTION = 0.08
MIN_SPIKE_RATIO = 3  # to the two observations on each side
MAX_SPIKE_RECESSION_FRACTION = 0.02  # the rise from the observation before a spike to the one after, over the spike
MIN_FLATLINE_Z_SCORE = 2  # distance of a flatline from its neighbours, in standard deviations of the series


def find_sentinels(values: Floats, *, non_negative: bool, has_floods: bool) -> Mask:
    """Find the values that encode a missing observation.

    Parameters
    ----------
    values
        Observations in chronological order.
    non_negative
        Whether the variable cannot be negative, which makes numbers such as -9.9 candidates.
    has_floods
        Whether `values` may be daily or hourly flow, whose peaks can far exceed their neighbours.

    Returns
    -------
    ndarray of bool
        True at each sentinel.
    """
    large_values = np.unique(values[np.abs(values) >= _MIN_PATTERN_MAGNITUDE]).tolist()
    matches = [x for x in large_values if abs(x) >= _MIN_FILL_VALUE or _SENTINEL_PATTERN.fullmatch(f"{x:.7g}")]
    run_matches = [x for x in large_values if _RUN_SENTINEL_PATTERN.fullmatch(f"{x:.7g}")]
    _, lengths = find_constant_runs(values)
    is_sentinel = np.isin(values, [*matches, *(_SMALL_SENTINELS if non_negative else ())])
    is_sentinel |= np.repeat(lengths >= MIN_RUN_LENGTH, lengths) & np.isin(values, run_matches)
    rows, valid_rows = np.flatnonzero(is_sentinel), np.flatnonzero(~is_sentinel & ~np.isnan(values))
    if not len(rows) or not len(valid_rows):
        return is_sentinel

    # One row per candidate: WINDOW_RADIUS valid observations before it, then as many after it.
    candidates, padded = values[rows], np.pad(values[valid_rows], WINDOW_RADIUS, mode="edge")
    neighbours = padded[np.searchsorted(valid_rows, rows)[:, None] + np.arange(2 * WINDOW_RADIUS)]
    is_plausible = _is_near_neighbours(candidates, neighbours) | _is_among_negatives(candidates, values[valid_rows])
    if has_floods:
        is_isolated = ~np.isin(rows - 1, rows) & ~np.isin(rows + 1, rows)
        is_plausible |= is_isolated & _is_flood_peak(candidates, neighbours)
    is_sentinel[rows[is_plausible]] = False
    return is_sentinel


def find_spikes(flow: Floats, max_flow: float) -> Mask:
    """Find the single values that far exceed their neighbours and, unlike a flood, are followed by no recession.

    Parameters
    ----------
    flow
        Observations in chronological order.
    max_flow
        A spike must exceed this value, unless its digits suggest a sentinel, as those of 99.9 do.

    Returns
    -------
    ndarray of bool
        True at each spike. Never at the first or last observation.
    """
    padded = np.pad(flow, 2, constant_values=np.nan)
    before, after = padded[1:-3], padded[3:-1]
    is_spike = flow > MIN_SPIKE_RATIO * np.fmax.reduce(np.abs([padded[:-4], before, after, padded[4:]]))
    is_spike &= after - before < MAX_SPIKE_RECESSION_FRACTION * flow
    is_spike[is_spike] = [x > max_flow or bool(_RUN_SENTINEL_PATTERN.fullmatch(f"{x:.7g}")) for x in flow[is_spike]]
    return is_spike


def find_constant_runs(values: Floats) -> tuple[Ints, Ints]:
    """Split a series into runs of equal values.

    Parameters
    ----------
    values
        The series. Each NaN is a run of its own.

    Returns
    -------
    starts, lengths : ndarray of int
        The first index and the length of each run.
    """
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    return starts, np.diff(starts, append=len(values))


def find_flatline_runs(finite_values: Floats) -> tuple[Ints, Ints]:
    """Find the non-zero constant runs that lie far outside the range of their neighbours.

    The distance must exceed `MIN_FLATLINE_Z_SCORE` standard deviations of the series. For a run of three it must
    also exceed three times the neighbours' range; that factor is inversely proportional to the run's length.

    Parameters
    ----------
    finite_values
        Observations in chronological order, without NaN.

    Returns
    -------
    starts, lengths : ndarray of int
        The first index and the length of each such run.
    """
    starts, lengths = find_constant_runs(finite_values)
    is_long = (lengths >= MIN_RUN_LENGTH) & (finite_values[starts] != 0)  # a run of zeros is a dry spell
    is_in_run = np.repeat(is_long, lengths)
    starts, lengths = starts[is_long], lengths[is_long]
    if is_in_run.sum() >= len(finite_values) / 2:  # a piecewise constant series, such as monthly means on each day
        return starts[:0], lengths[:0]
    offsets = np.arange(WINDOW_RADIUS)
    padded = np.pad(finite_values, WINDOW_RADIUS, constant_values=np.nan)
    neighbours = padded[np.hstack([starts[:, None] + offsets, (starts + lengths)[:, None] + WINDOW_RADIUS + offsets])]
    minimum, maximum = np.nanmin(neighbours, axis=1), np.nanmax(neighbours, axis=1)
    distance = np.maximum(finite_values[starts] - maximum, minimum - finite_values[starts])
    is_outlier = distance * lengths > MIN_RUN_LENGTH**2 * (maximum - minimum)
    is_outlier &= distance > MIN_FLATLINE_Z_SCORE * finite_values[~is_in_run].std()
    return starts[is_outlier], lengths[is_outlier]


def _is_near_neighbours(candidates: Floats, neighbours: Floats) -> Mask:
    """Flag the candidates whose distance from their neighbours of the same sign is within those neighbours' range."""
    mirrored = neighbours * np.sign(candidates)[:, None]
    maximum, magnitude = mirrored.max(axis=1), np.abs(candidates)
    value_range = maximum - np.maximum(mirrored.min(axis=1), 0)
    is_below_upper_bound = magnitude * (1 - RELATIVE_TOLERANCE) <= maximum + value_range
    return is_below_upper_bound & (magnitude * (1 + RELATIVE_TOLERANCE) >= maximum - 2 * value_range)


def _is_among_negatives(candidates: Floats, valid_values: Floats) -> Mask:
    """Flag the negative candidates that a signed series, such as net inflow, makes plausible in size and frequency."""
    negatives, counts = np.unique(valid_values[valid_values < 0], return_counts=True)
    if len(negatives) < MIN_RUN_LENGTH:
        return np.zeros(len(candidates), dtype=bool)
    _, indices, candidate_counts = np.unique(candidates, return_inverse=True, return_counts=True)
    lower_bounds = negatives[0] * np.where(candidates % 100 == 0, 2, 1)  # -400 is a rarer sentinel than -999
    return (lower_bounds <= candidates) & (candidates < 0) & (candidate_counts[indices] <= counts.max() + 2)


def _is_flood_peak(candidates: Floats, neighbours: Floats) -> Mask:
    """Flag the candidates that are followed by a recession from a raised flow. A sentinel leaves the flow unchanged."""
    before, after = np.split(neighbours, 2, axis=1)
    rise = after[:, 0] - before.min(axis=1)
    is_receding = (after[:, 0] > after[:, 1]) & (after[:, 0] < candidates)
    is_peak = (before[:, -1] >= before[:, -2]) | (after[:, 0] > 2 * before[:, -1])
    return (candidates > 0) & is_receding & is_peak & (rise >= MIN_RECESSION_FRACTION * candidates)
