"""Array type aliases that all packages use, and lagging of a series."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Mask = NDArray[np.bool_]
type Dates = NDArray[np.datetime64]


def lag_values(values: np.ndarray, steps: int) -> np.ndarray:
    """Shift a series later in time.

    Parameters
    ----------
    values
        Float or boolean array with time on its first axis.
    steps
        Lag in time steps, at least 0.

    Returns
    -------
    numpy.ndarray
        Array whose row `t` is `values[t - steps]`. The first `steps` rows are NaN, or False for a boolean array.
    """
    lagged = np.full_like(values, False if values.dtype == bool else np.nan)
    lagged[steps:] = values[: max(len(values) - steps, 0)]
    return lagged
