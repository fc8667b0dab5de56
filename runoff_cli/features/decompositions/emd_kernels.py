"""Compiled sifting, which reproduces the modes of PyEMD's `EMD()` with its default settings.

Envelopes are cubic splines through the extrema, two of which are mirrored at each end (Rilling, Flandrin
and Goncalves 2003). Maxima and minima alternate, so they share one list: the even entries are the knots
of one envelope and the odd entries those of the other.

The CEEMDAN kernel is in this file because numba's cache is not invalidated by a change to a function in another file.
"""

import numpy as np
from numba import njit

from runoff_cli.arrays import Floats, Ints
from runoff_cli.runtime.jit import compile_kernel, helper

MAX_SIFTS = 999
# Sifting has converged when the change is below any of these three thresholds.
MAX_SCALED_VARIANCE, MAX_RELATIVE_CHANGE, MAX_ENERGY_RATIO = 0.001, 0.2, 0.2
MIN_ENERGY = 1e-10
# No further mode is extracted from a remainder that is below either threshold.
MIN_RANGE, MIN_L1_NORM = 0.001, 0.005
# The same for CEEMDAN, which also stops if the absolute local mean never exceeds MIN_LOCAL_MEAN.
ENSEMBLE_MIN_RANGE, ENSEMBLE_MIN_L1_NORM, MIN_LOCAL_MEAN = 0.01, 0.05, 1e-8
N_MIRRORED = 4  # extrema at each end, maxima and minima combined

# Rows of a spline's table, which has a column for each knot.
TIME, VALUE, SLOPE, QUADRATIC, CUBIC, GRADIENT, PIVOT = range(7)


@compile_kernel(error_model="numpy")
def compute_emd_last_values(windows: Floats, n_modes: int, depth: int) -> Floats:
    """Compute the trailing values of each window's EMD modes.

    Parameters
    ----------
    windows
        Standardised series, as shape (windows, steps).
    n_modes
        The number of modes.
    depth
        The number of trailing steps to return.

    Returns
    -------
    Floats
        Entry [w, j, k] is mode k of window w, j steps before its end.
    """
    n_windows, length = windows.shape
    values = np.zeros((n_windows, depth, n_modes))
    mode, mode_sum, mean = np.empty(length), np.empty(length), np.empty(length)
    extrema, starts = np.empty(length, np.int64), np.empty(length, np.uint64)
    spline = np.empty((PIVOT + 1, length + N_MIRRORED))
    for w in range(n_windows):
        for t in range(length):
            mode[t], mode_sum[t] = windows[w, t], 0.0
        for k in range(n_modes):
            n_extrema, is_exhausted = _sift_mode(mode, mean, extrema, spline, starts)
            for j in range(depth):
                values[w, j, k] = mode[length - 1 - j]
            for t in range(length):
                mode_sum[t] += mode[t]
                mode[t] = windows[w, t] - mode_sum[t]
            if is_exhausted or k == n_modes - 1 or _is_negligible(mode, MIN_RANGE, MIN_L1_NORM):
                if n_extrema <= 2:  # a trend, which belongs to the residue
                    for j in range(depth):
                        values[w, j, k] = 0.0
                break
    return values


@compile_kernel(error_model="numpy")
def compute_ceemdan_last_values(windows: Floats, noise: Floats, depth: int) -> Floats:
    """Compute the trailing values of each window's CEEMDAN modes.

    Parameters
    ----------
    windows
        Standardised series, as shape (windows, steps).
    noise
        `noise[k, i]` is the noise of trial i for mode k, per unit of the remainder's standard deviation.
    depth
        The number of trailing steps to return.

    Returns
    -------
    Floats
        Entry [w, j, k] is mode k of window w, j steps before its end.
    """
    n_modes, n_trials, length = noise.shape
    values = np.zeros((len(windows), depth, n_modes))
    noisy, first_mode, mean = np.empty(length), np.empty(length), np.empty(length)
    extrema, starts = np.empty(length, np.int64), np.empty(length, np.uint64)
    spline = np.empty((PIVOT + 1, length + N_MIRRORED))
    remainder, mode = np.empty(length), np.empty(length)
    for w in range(len(windows)):
        for t in range(length):
            remainder[t] = windows[w, t]
        for k in range(n_modes):
            if k > 0 and _is_negligible(remainder, ENSEMBLE_MIN_RANGE, ENSEMBLE_MIN_L1_NORM):
                break
            if k > 0 and not _extract_mode(remainder, first_mode, mean, extrema, spline, starts):
                break
            std = remainder.std()
            for t in range(length):
                mode[t] = 0.0
            for trial in range(n_trials):
                for t in range(length):
                    noisy[t] = remainder[t] + std * noise[k, trial, t]
                if not _extract_mode(noisy, first_mode, mean, extrema, spline, starts):
                    for t in range(length):  # as in PyEMD: the signal counts wholly as mode 1, or as 0 for a later mode
                        first_mode[t] = noisy[t] if k == 0 else 0.0
                for t in range(length):
                    mode[t] += first_mode[t] if k == 0 else remainder[t] - (noisy[t] - first_mode[t])
            for t in range(length):
                mode[t] /= n_trials
                remainder[t] -= mode[t]
            for j in range(depth):
                values[w, j, k] = mode[length - 1 - j]
    return values


@helper(error_model="numpy")
def _extract_mode(signal: Floats, mode: Floats, mean: Floats, extrema: Ints, spline: Floats, starts: Ints) -> bool:
    """Sift the first mode of `signal` into `mode`. Return False if `signal` is a trend or already a mode."""
    for t in range(len(signal)):
        mode[t] = signal[t]
    n_extrema, _ = _sift_mode(mode, mean, extrema, spline, starts)
    max_local_mean = 0.0
    for t in range(len(signal)):
        max_local_mean = max(max_local_mean, abs(signal[t] - mode[t]))
    return n_extrema > 2 and max_local_mean > MIN_LOCAL_MEAN


@helper(error_model="numpy")
def _sift_mode(mode: Floats, mean: Floats, extrema: Ints, spline: Floats, starts: Ints) -> tuple[int, bool]:
    """Sift `mode` in place. Return its number of extrema, and whether sifting stopped for lack of extrema."""
    n_extrema = _find_extrema(mode, extrema)
    for _ in range(MAX_SIFTS):
        if n_extrema <= 2:
            return n_extrema, True
        for t in range(len(mode)):
            mean[t] = 0.0
        straddles_zero = True
        for parity in range(2):
            n_knots = _set_knots(mode, extrema, n_extrema, parity, spline)
            sign = 1.0 if mode[extrema[parity]] > mode[extrema[parity + 1]] else -1.0
            for i in range(n_knots):
                straddles_zero &= sign * spline[VALUE, i] >= 0
            _fit_spline(spline, n_knots)
            _add_half_spline(spline, n_knots, starts, mean)
        for t in range(len(mode)):
            mode[t] -= mean[t]
        n_extrema = _find_extrema(mode, extrema)
        if straddles_zero and abs(n_extrema - _count_zero_crossings(mode)) < 2 and _has_converged(mode, mean):
            break
    return n_extrema, False


@helper()
def _find_extrema(signal: Floats, extrema: Ints) -> int:
    """Write the indices of the local extrema of `signal` to `extrema`, and return their number."""
    count, has_plateau = 0, signal[1] == signal[0]
    for t in range(1, len(signal) - 1):
        before, after = signal[t] - signal[t - 1], signal[t + 1] - signal[t]
        extrema[np.uint64(count)] = t  # overwritten unless counted, which avoids an unpredictable branch
        count += before * after < 0
        has_plateau |= after == 0
    return _find_extrema_among_plateaus(signal, extrema) if has_plateau else count


@helper()
def _find_extrema_among_plateaus(signal: Floats, extrema: Ints) -> int:
    """Find the extrema as `_find_extrema` does, counting a flat maximum or minimum once, at its midpoint."""
    # As in PyEMD, a plateau at index 0 takes the signal's last difference as its incoming slope, and a plateau that
    # starts at index 1 is skipped.
    count, first = 0, 0
    before = signal[-1] - signal[-2]
    for last in range(len(signal) - 1):
        after = signal[last + 1] - signal[last]
        if after != 0:
            if before * after < 0 and first != (1 if last > first else 0):
                extrema[count] = np.rint((first + last) / 2)
                count += 1
            first, before = last + 1, after
    return count


@helper()
def _count_zero_crossings(signal: Floats) -> int:
    """Count the sign changes and the runs of exact zeros."""
    count = int(signal[0] == 0)
    for t in range(len(signal) - 1):
        count += (signal[t] * signal[t + 1] < 0) | ((signal[t + 1] == 0) & (signal[t] != 0))
    return count


@helper()
def _set_knots(signal: Floats, extrema: Ints, count: int, parity: int, spline: Floats) -> int:
    """Write the knots of one envelope to `spline`, including the mirrored ones, and return their number."""
    n_knots = 0
    axis, nearest, farthest = _select_mirrored_extrema(signal, extrema, count, False)
    for rank in range(farthest, nearest - 1, -1):
        if rank % 2 == parity:
            t = extrema[rank] if rank >= 0 else 0
            spline[TIME, n_knots], spline[VALUE, n_knots] = 2 * axis - t, signal[t]
            n_knots += 1
    for i in range(parity, count, 2):
        spline[TIME, n_knots], spline[VALUE, n_knots] = extrema[i], signal[extrema[i]]
        n_knots += 1
    axis, nearest, farthest = _select_mirrored_extrema(signal, extrema, count, True)
    for rank in range(nearest, farthest + 1):
        if (count - 1 - rank) % 2 == parity:
            t = extrema[count - 1 - rank] if rank >= 0 else len(signal) - 1
            spline[TIME, n_knots], spline[VALUE, n_knots] = 2 * axis - t, signal[t]
            n_knots += 1
    return n_knots


@njit(inline="always")
def _select_mirrored_extrema(signal: Floats, extrema: Ints, count: int, at_end: bool) -> tuple[int, int, int]:
    """Return the time of the mirror axis, and the first and last rank to mirror, counted from the edge (rank -1)."""
    edge, outermost, inward = (len(signal) - 1, count - 1, -1) if at_end else (0, 0, 1)
    first, second = extrema[outermost], extrema[outermost + inward]
    if (signal[edge] - signal[second]) * (signal[first] - signal[second]) <= 0:
        return edge, -1, N_MIRRORED - 2  # the edge lies beyond the second extremum, so it counts as an extremum
    farthest = min(N_MIRRORED, count - 1)
    if abs(extrema[outermost + inward * (farthest - 1)] - first) >= abs(first - edge):
        return first, 1, farthest  # both envelopes then reach the edge
    return edge, 0, min(N_MIRRORED, count) - 1


@helper(error_model="numpy")
def _fit_spline(spline: Floats, n_knots: int) -> None:
    """Compute each piece's cubic coefficients from the tridiagonal system for the knot slopes (de Boor 1978).

    The end conditions are not-a-knot, or natural if there are only three knots.
    """
    time, value, slope = spline[TIME], spline[VALUE], spline[SLOPE]
    gradient, pivot = spline[GRADIENT], spline[PIVOT]
    last = n_knots - 1
    for i in range(last):
        gradient[i] = (value[i + 1] - value[i]) / (time[i + 1] - time[i])

    ratio, rhs = _compute_end_condition(time[1] - time[0], time[2] - time[1], gradient[0], gradient[1], n_knots)
    pivot[0], slope[0] = ratio, rhs
    for i in range(last - 1):
        before, after = time[i + 1] - time[i], time[i + 2] - time[i + 1]
        diagonal = 2 * (before + after) - after * ratio
        ratio = before / diagonal
        rhs = (3 * (after * gradient[i] + before * gradient[i + 1]) - after * rhs) / diagonal
        pivot[i + 1], slope[i + 1] = ratio, rhs
    outer, inner = time[last] - time[last - 1], time[last - 1] - time[last - 2]
    end_ratio, end_value = _compute_end_condition(outer, inner, gradient[last - 1], gradient[last - 2], n_knots)
    rhs = (end_value - end_ratio * rhs) / (1 - end_ratio * ratio)
    slope[last] = rhs
    for i in range(last - 1, -1, -1):
        rhs = slope[i] - pivot[i] * rhs
        slope[i] = rhs

    for i in range(last):
        inverse_width = 1 / (time[i + 1] - time[i])
        cubic_term = (slope[i] + slope[i + 1] - 2 * gradient[i]) * inverse_width
        spline[QUADRATIC, i] = (gradient[i] - slope[i]) * inverse_width - cubic_term
        spline[CUBIC, i] = cubic_term * inverse_width


@helper(error_model="numpy")
def _compute_end_condition(
    outer: float, inner: float, outer_gradient: float, inner_gradient: float, n_knots: int
) -> tuple[float, float]:
    """Return (a, b) of `end slope + a * next slope = b`, from the widths and gradients of the last two pieces."""
    if n_knots == 3:
        return 0.5, 1.5 * outer_gradient
    total_width = outer + inner
    weighted = (outer + 2 * total_width) * inner * outer_gradient + outer * outer * inner_gradient
    return total_width / inner, weighted / (total_width * inner)


@helper()
def _add_half_spline(spline: Floats, n_knots: int, starts: Ints, mean: Floats) -> None:
    """Add half of the spline's value at each step to `mean`. `starts` is a scratch array."""
    # The cumulative sum of `starts` is the piece index, which avoids a branch on each piece's length.
    for t in range(len(mean)):
        starts[t] = 0
    for i in range(1, n_knots - 1):
        if spline[TIME, i] < len(mean):
            starts[np.uint64(max(int(spline[TIME, i]), 0))] += np.uint64(1)
    piece = np.uint64(0)
    for t in range(len(mean)):
        piece += starts[t]
        dt = t - spline[TIME, piece]
        secant_slope = spline[SLOPE, piece] + dt * (spline[QUADRATIC, piece] + dt * spline[CUBIC, piece])
        mean[t] += 0.5 * (spline[VALUE, piece] + dt * secant_slope)


@helper(error_model="numpy")
def _has_converged(mode: Floats, mean: Floats) -> bool:
    """Return whether subtracting the envelope `mean`, which gave `mode`, meets PyEMD's stopping criterion."""
    energy = old_energy = change = relative_change = 0.0
    minimum, maximum = np.inf, -np.inf
    for t in range(len(mode)):
        old = mode[t] + mean[t]
        energy += mode[t] * mode[t]
        old_energy += old * old
        change += mean[t] * mean[t]
        relative_change += (mean[t] / mode[t]) ** 2
        minimum, maximum = min(minimum, old), max(maximum, old)
    is_small_change = change / (maximum - minimum) < MAX_SCALED_VARIANCE or change / old_energy < MAX_ENERGY_RATIO
    return energy >= MIN_ENERGY and (is_small_change or relative_change < MAX_RELATIVE_CHANGE)


@helper()
def _is_negligible(remainder: Floats, min_range: float, min_l1_norm: float) -> bool:
    """Return whether the range or the L1 norm of `remainder` is below its threshold."""
    minimum, maximum, l1_norm = np.inf, -np.inf, 0.0
    for value in remainder:
        minimum, maximum, l1_norm = min(minimum, value), max(maximum, value), l1_norm + abs(value)
        if maximum - minimum >= min_range and l1_norm >= min_l1_norm:
            return False
    return True
