import numpy as np
import PyEMD
import pytest

from benchmarks.oracles.problems import load_sample_frame
from runoff_cli.features.decompositions import MIN_WINDOW
from runoff_cli.features.decompositions.emd import EMD

DAILY_RECORD = load_sample_frame("cauquenes")
MONTHLY_RAIN = DAILY_RECORD["precip_mm"].resample("MS").sum().to_numpy()
RNG = np.random.default_rng(0)


def decompose_with_pyemd(window, n_modes):
    sifter, modes = PyEMD.EMD(), np.zeros((len(window), n_modes))
    if np.ptp(window) > 0:
        with np.errstate(divide="ignore", invalid="ignore"):
            sifter.emd((window - window.mean()) / window.std(), max_imf=n_modes)
        modes[:, : len(sifter.imfs)] = sifter.imfs.T * window.std()
    return np.column_stack([modes, window - modes.sum(axis=1)])


@pytest.mark.parametrize(
    ("series", "window", "stride"),
    [
        pytest.param(MONTHLY_RAIN, 360, 23, id="monthly rain"),
        pytest.param(DAILY_RECORD["tmax_c"].to_numpy()[:900], 360, 61, id="daily temperature"),
        pytest.param(DAILY_RECORD["precip_mm"].to_numpy()[:900], 40, 9, id="dry days"),
        pytest.param(RNG.integers(3, size=140).astype(float), 36, 1, id="plateaus"),
        pytest.param((RNG.random(300) < 0.05) * RNG.integers(1, 4, 300) * 1.0, 50, 4, id="sparse rain"),
        pytest.param(np.full(50, 0.1), 40, 5, id="constant"),
        pytest.param(np.arange(50.0), 40, 5, id="linear"),
    ],
)
def test_compiled_kernel_matches_pyemd(series, window, stride):
    modes = EMD.decompose_causal(series, 4, window, depth=window)
    for t in range(MIN_WINDOW - 1, len(series), stride):
        expected = decompose_with_pyemd(series[max(0, t + 1 - window) : t + 1], 4)[::-1]
        np.testing.assert_allclose(modes[t, : len(expected)], expected, atol=1e-8)


def test_whole_record_modes_match_pyemd_and_absent_modes_are_zero():
    modes = EMD.decompose_whole_record(MONTHLY_RAIN, 12)
    np.testing.assert_allclose(modes, decompose_with_pyemd(MONTHLY_RAIN, 12), atol=1e-8)
    assert modes[:, 0].any()
    assert not modes[:, 11].any()


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_series_is_all_residue(value):
    np.testing.assert_array_equal(EMD.decompose_whole_record(np.full(60, value), 2), [[0, 0, value]] * 60)


def test_two_sinusoids_are_separated():
    t = np.arange(600)
    fast, slow = np.sin(2 * np.pi * t / 12.3), 2 * np.sin(2 * np.pi * t / 100)
    np.testing.assert_allclose(EMD.decompose_whole_record(fast + slow, 2)[50:-50, 0], fast[50:-50], atol=0.05)


def test_causal_modes_are_independent_of_future_values():
    modes = EMD.decompose_causal(MONTHLY_RAIN, 3, 60, depth=2)
    for end in (10, 36, 60, 61, 316, 400):
        np.testing.assert_array_equal(EMD.decompose_causal(MONTHLY_RAIN[:end], 3, 60, depth=2), modes[:end])


def test_causal_modes_are_nan_only_outside_the_window():
    is_missing = np.isnan(EMD.decompose_causal(MONTHLY_RAIN[:60], 3, 40, depth=45))
    t, lag, _ = np.indices(is_missing.shape)
    np.testing.assert_array_equal(is_missing, (t < MIN_WINDOW - 1) | (lag > t) | (lag >= 40))


def test_modes_scale_with_the_unit():
    modes, scaled_modes = (EMD.decompose_causal(MONTHLY_RAIN * factor, 4, 120) for factor in (1, 1e-7))
    np.testing.assert_allclose(scaled_modes * 1e7, modes, atol=1e-6)
