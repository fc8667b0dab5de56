"""The climatology of a series: its mean at each time of year."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from runoff_cli.arrays import Floats, Ints
from runoff_cli.runtime.serialization import Serializable

N_BINS = 366
# In bins. The window smooths daily values, and is shorter than a month so that monthly values are never mixed.
HALF_WINDOW = 14


@dataclass(frozen=True, eq=False)
class SeasonalMean(Serializable, saved_as="seasonal"):
    """A smoothed day-of-year climatology.

    Attributes
    ----------
    normals
        The mean in each of `N_BINS` equal parts of the year.
    """

    normals: Floats

    @classmethod
    def from_series(cls, year_fraction: Floats, values: Floats) -> Self:
        """Average the values within `HALF_WINDOW` days of each day of the year.

        Parameters
        ----------
        year_fraction
            The time of year of each value, from 0 to 1.
        values
            The series; NaN where missing.

        Returns
        -------
        SeasonalMean
            The climatology. Days with no value in their window are interpolated.
        """
        is_finite = np.isfinite(values)
        bins = _to_bins(year_fraction[is_finite])
        totals = _sum_circular_windows(np.bincount(bins, weights=values[is_finite], minlength=N_BINS))
        counts = _sum_circular_windows(np.bincount(bins, minlength=N_BINS))
        nonempty = np.flatnonzero(counts)
        return cls(np.interp(np.arange(N_BINS), nonempty, totals[nonempty] / counts[nonempty], period=N_BINS))

    def predict(self, year_fraction: Floats) -> Floats:
        """Look up the climatology.

        Parameters
        ----------
        year_fraction
            Times of year, as a vector or as the first column of a matrix.

        Returns
        -------
        Floats
            The mean at each time.
        """
        return self.normals[_to_bins(np.column_stack([year_fraction])[:, 0])]


def _to_bins(year_fraction: Floats) -> Ints:
    return (year_fraction % 1 * N_BINS).astype(np.intp) % N_BINS


def _sum_circular_windows(values: np.ndarray) -> Floats:
    return np.convolve(np.pad(values, HALF_WINDOW, mode="wrap"), np.ones(2 * HALF_WINDOW + 1), mode="valid")
