"""Downsampling of long series, which bounds the size of a figure and preserves its extremes."""

from math import ceil

import numpy as np

from runoff_cli.arrays import Floats, Ints

MAX_POINTS = 1500


def select_extrema_indices(*series: Floats) -> Ints:
    """Downsample series for a line plot, keeping the minimum and the maximum of each bin of consecutive steps.

    Parameters
    ----------
    *series
        Arrays of equal length. A bin that is all NaN keeps one NaN, so that the gap is plotted.

    Returns
    -------
    Ints
        Sorted indices, at most `MAX_POINTS` per series, or all indices if the length is at most `2 * MAX_POINTS`.
    """
    length = len(series[0])
    if length <= 2 * MAX_POINTS:
        return np.arange(length)
    bin_size = ceil(length / (MAX_POINTS // 2))
    starts, indices = np.arange(0, length, bin_size), []
    for values in series:
        bins = np.pad(values, (0, len(starts) * bin_size - length), mode="edge").reshape(-1, bin_size)
        indices += [starts + np.nan_to_num(sign * bins, nan=-np.inf).argmax(axis=1) for sign in (1, -1)]
    return np.unique(indices)


def select_scatter_indices(observed: Floats, simulated: Floats) -> Ints:
    """Downsample points for a scatter plot, keeping the largest flows.

    Parameters
    ----------
    observed, simulated
        Streamflow arrays of equal length.

    Returns
    -------
    Ints
        The sorted indices of up to `MAX_POINTS` evenly spaced points, and of the `MAX_POINTS // 5` largest.
    """
    if len(observed) <= MAX_POINTS:
        return np.arange(len(observed))
    largest = np.argpartition(np.maximum(observed, simulated), -MAX_POINTS // 5)[-MAX_POINTS // 5 :]
    return np.union1d(largest, np.linspace(0, len(observed) - 1, MAX_POINTS).astype(int))
