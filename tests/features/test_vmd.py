import numpy as np
import pytest
import vmdpy

from benchmarks.oracles.problems import load_sample_frame
from runoff_cli.features.decompositions.vmd import VMD

DAILY_RECORD = load_sample_frame("cauquenes")
SERIES = {
    "monthly rain": DAILY_RECORD["precip_mm"].resample("MS").sum().to_numpy(),
    "daily temperature": DAILY_RECORD["tmax_c"].to_numpy(),
    "impulse": np.eye(400)[20],
    "linear": np.arange(400.0),
}


def decompose_with_vmdpy(series, n_modes, tolerance=1e-7):
    standardised = (series - series.mean()) / series.std()
    modes, _, centres = vmdpy.VMD(standardised, 2000, 0, n_modes, 0, 1, tolerance)
    return modes[np.argsort(-centres[-1])].T * series.std(), len(centres)


@pytest.mark.parametrize(("length", "n_modes"), [(36, 4), (38, 1), (122, 7), (360, 4)])
@pytest.mark.parametrize("name", SERIES)
def test_modes_match_vmdpy_at_even_lengths(name, length, n_modes):
    series = SERIES[name][:length]
    np.testing.assert_allclose(VMD.compute_modes(series, n_modes), decompose_with_vmdpy(series, n_modes)[0], atol=1e-8)


@pytest.mark.parametrize("length", [36, 37, 39, 121, 359])
@pytest.mark.parametrize("name", SERIES)
def test_modes_match_vmdpy_on_the_mirrored_series_at_any_length(name, length):
    # The series plus its mirror image has an even length, and the same spectrum with twice the power. In that
    # spectrum, the bin that vmdpy copies to the Nyquist frequency is zero, so the copy is made here.
    series = SERIES[name][:length]
    expected = decompose_with_vmdpy(np.append(series, series[::-1]), 4, tolerance=2e-7)[0][:length]
    half = length // 2
    spectra = np.fft.rfft(np.pad(expected, [(half, length - half), (0, 0)], "symmetric"), axis=0)
    spectra[-1] = spectra[-2]
    expected = np.fft.irfft(spectra, axis=0)[half : half + length]
    np.testing.assert_allclose(VMD.compute_modes(series, 4), expected, atol=1e-8)


def test_iteration_limit_matches_vmdpy_without_convergence():
    series = SERIES["monthly rain"][:36]
    expected, n_updates = decompose_with_vmdpy(series, 4)
    assert n_updates == 499
    np.testing.assert_allclose(VMD.compute_modes(series, 4), expected, atol=1e-8)


def test_causal_modes_are_the_last_values_of_each_window():
    series = SERIES["monthly rain"][:90]
    modes = VMD.decompose_causal(series, 4, 60, depth=3)
    for t in (35, 59, 60, 89):
        expected = decompose_with_vmdpy(series[max(0, t - 59) : t + 1], 4)[0]
        np.testing.assert_allclose(modes[t, :, :4], expected[:-4:-1], atol=1e-8)


def test_two_sinusoids_are_separated_with_the_higher_frequency_first():
    t = np.arange(601)
    sinusoids = np.column_stack([np.sin(2 * np.pi * t / 5.3), 2 * np.sin(2 * np.pi * t / 40)])
    np.testing.assert_allclose(VMD.compute_modes(sinusoids.sum(axis=1), 2)[50:-50], sinusoids[50:-50], atol=0.05)
