"""Empirical mode decomposition (Huang et al. 1998): x = IMF 1 + ... + IMF k + residue.

Modes that do not exist are zero. The stopping thresholds of the sifting are absolute, so each series or window is first
standardised by its own mean and standard deviation (an inference; the Ouahrane paper does not specify it). The mean is
part of the residue.
"""

import numpy as np
lazy import PyEMD

from runoff_cli.arrays import Floats
from runoff_cli.features.decompositions import Decomposer, standardise_series
lazy from runoff_cli.features.decompositions.emd_kernels import compute_emd_last_values


def compute_modes(series: Floats, n_modes: int) -> Floats:
    """Decompose a series with PyEMD, the reference implementation.

    Parameters
    ----------
    series
        Shape (steps,).
    n_modes
        The number of modes.

    Returns
    -------
    Floats
        Shape (steps, n_modes), in the unit of `series`, with the highest frequency first.
    """
    modes = np.zeros((len(series), n_modes))
    standardised, std = standardise_series(series)
    if standardised.any():
        sifter = PyEMD.EMD()
        with np.errstate(divide="ignore", invalid="ignore"):  # PyEMD's stopping criterion divides by the mode
            sifter.emd(standardised, max_imf=n_modes)
        imfs, _ = sifter.get_imfs_and_residue()
        modes[:, : len(imfs)] = imfs.T * std
    return modes


def compute_last_values(windows: Floats, n_modes: int, depth: int) -> Floats:
    """Compute the trailing values of each window's modes with the compiled kernel.

    Parameters
    ----------
    windows
        Shape (windows, steps).
    n_modes
        The number of modes.
    depth
        The number of trailing steps to return.

    Returns
    -------
    Floats
        Entry [w, j, k] is mode k of window w, j steps before its end.
    """
    standardised, std = standardise_series(windows)
    return compute_emd_last_values(standardised, n_modes, depth) * std[:, :, None]


EMD = Decomposer("emd", "imf", compute_modes, compute_last_values)
DECOMPOSERS = (EMD,)
