"""Causal EMD at the size of the Ouahrane paper, against pyemd-rs."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
lazy from pyemd_rs import emd

from benchmarks.harness import Comparison, time_call
from benchmarks.oracles.problems import load_sample_frame
from runoff_cli.arrays import Floats
from runoff_cli.features.decompositions import MIN_WINDOW
from runoff_cli.features.decompositions.emd import EMD

N_SERIES, N_MONTHS, N_MODES, WINDOW = 11, 552, 4, 360
TOLERANCE = 1e-6


def load_weather() -> list[Floats]:
    """Load `N_SERIES` monthly weather series from the shipped records, each tiled to `N_MONTHS` months."""
    months = [
        load_sample_frame(catchment).iloc[:, :-1].resample("MS").mean() for catchment in ("cauquenes", "leaf", "fulda")
    ]
    return [np.resize(table[name].dropna(), N_MONTHS) for table in months for name in table][:N_SERIES]


def get_window(series: Floats, t: int) -> Floats:
    """Return the window of up to `WINDOW` values that ends at index `t`."""
    return series[max(0, t + 1 - WINDOW) : t + 1]


def run_pyemd_rs(series: Floats) -> Floats:
    """Return the last value of each of pyemd-rs's modes, for the window that ends at each step."""
    last_values = np.zeros((len(series), N_MODES))
    for t in range(MIN_WINDOW - 1, len(series)):
        window = get_window(series, t)
        std = window.std()
        modes, _ = emd((window - window.mean()) / std, max_imf=N_MODES)
        last_values[t, : len(modes)] = modes[:, -1] * std
    return last_values


def measure_speed() -> Iterator[Comparison]:
    workload, all_series = f"Past-only EMD, {N_SERIES} series of {N_MONTHS} months", load_weather()
    seconds, modes = time_call(lambda: [EMD.decompose_causal(series, N_MODES, WINDOW) for series in all_series], 3)
    if not find_spec("pyemd_rs"):
        yield Comparison(workload, "pyemd-rs", 2, seconds, None)
        return
    peer_seconds, peer_values = time_call(lambda: [run_pyemd_rs(series) for series in all_series], 2, warm_up=False)
    last_values = np.array(modes)[:, :, 0, :-1]
    mismatches = np.argwhere(np.abs(last_values - peer_values).max(axis=2) > TOLERANCE)
    confirmed_count = 0
    for i, t in mismatches:
        pyemd_values = EMD.decompose_whole_record(get_window(all_series[i], t), N_MODES)[-1, :-1]
        confirmed_count += bool(np.abs(last_values[i, t] - pyemd_values).max() <= TOLERANCE)
    window_count = N_SERIES * (N_MONTHS - MIN_WINDOW + 1)
    agreement = f"{len(mismatches)} of {window_count} windows differ, and PyEMD sides with ours in {confirmed_count}"
    yield Comparison(workload, "pyemd-rs", 2, seconds, peer_seconds, agreement, confirmed_count == len(mismatches))
