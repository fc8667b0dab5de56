"""Only weather is a default input. Other inputs are unverified, and an exact function of the flow is rejected."""

import numpy as np
import pytest

from runoff_cli.data.requirements import RecordRequirements
from runoff_cli.errors import UserError
from tests.builders import load_sample, make_scenario

DAILY = load_sample("fulda")[["precip_mm", "tmean_c", "q_m3s"]]
MONTHLY = DAILY.resample("MS").agg({"precip_mm": "sum", "tmean_c": "mean", "q_m3s": "mean"})
BOTH_STEPS = pytest.mark.parametrize("frame", [DAILY, MONTHLY], ids=["daily", "monthly"])
FLOW_DERIVED = {
    "runoff_coefficient": lambda frame: frame["q_m3s"] / (frame["precip_mm"] + 1),
    "rain_minus_flow": lambda frame: frame["precip_mm"] - frame["q_m3s"],
    "P/Q": lambda frame: frame["precip_mm"] / frame["q_m3s"],
    "effective_rainfall": lambda frame: frame["q_m3s"].diff().clip(0),
    "imf2": lambda frame: frame["q_m3s"].rolling(5, center=True).mean() - frame["q_m3s"].mean(),
    "baseflow": lambda frame: frame["q_m3s"].rolling(7, center=True).min(),
    "x": lambda frame: 22.5 * frame["q_m3s"].rolling(7, center=True).max(),
}


def compute_stage(flow):
    return (0.3 * flow**0.45).round(2)


@BOTH_STEPS
@pytest.mark.parametrize("name", FLOW_DERIVED)
def test_derived_column_is_unused_by_default_and_unverified_as_input(read_record, frame, name):
    frame = frame.assign(**{name: FLOW_DERIVED[name](frame)}).round(3)
    record = read_record(frame)
    assert (record.inputs, record.unused_columns, record.unverified) == (("precip_mm", "tmean_c"), (name,), {})
    assert any(f'not named as weather: "{name}"' in warning for warning in record.warnings)
    record = read_record(frame, RecordRequirements(inputs=["precipitation", name]))
    assert (record.inputs, list(record.unverified)) == (("precip_mm", name), [name])
    assert any(f'leakage is not ruled out: "{name}"' in warning for warning in record.warnings)


@BOTH_STEPS
@pytest.mark.parametrize("name", ["stage", "wind"])
def test_monotone_function_of_flow_is_rejected_unless_trusted(read_record, frame, name):
    frame, requirements = frame.assign(**{name: compute_stage(frame["q_m3s"])}), RecordRequirements(inputs=[name])
    with pytest.raises(UserError, match=rf'"{name}" would leak.*same step.*data\.trust'):
        read_record(frame, requirements)
    assert "monotone function" in read_record(frame, requirements, trust=name).unverified[name]


@pytest.mark.parametrize(
    ("shift", "keys", "is_leak"),
    [
        (1, {}, False),
        (0, {"leads": [1, 2]}, False),
        (0, {"lags": "1..2"}, False),
        (0, {"lags": {"stage": 1}}, False),
        (0, {"leads": [0, 1]}, True),
        (0, {"leads": 1, "future_inputs": ["stage"]}, True),
        (-1, {"leads": 1}, True),
    ],
)
def test_stage_leaks_only_if_it_holds_the_predicted_flow(read_record, shift, keys, is_leak):
    frame = DAILY.assign(stage=compute_stage(DAILY["q_m3s"]).shift(shift))
    requirements = make_scenario(inputs=["stage"], **keys).requirements
    if is_leak:
        with pytest.raises(UserError, match="would leak"):
            read_record(frame, requirements)
    else:
        assert list(read_record(frame, requirements).unverified) == ["stage"]


@BOTH_STEPS
def test_upstream_gauge_is_accepted(read_record, frame):
    upstream = (frame["q_m3s"] * np.random.default_rng(0).normal(0.5, 0.01, len(frame))).round(1)
    assert read_record(frame.assign(upstream=upstream), RecordRequirements(inputs=["upstream"])).inputs == ("upstream",)


@pytest.mark.parametrize("name", ["cauquenes", "fulda", "leaf"])
@pytest.mark.parametrize("step", ["daily", "monthly"])
def test_measured_record_is_verified(read_record, name, step):
    frame = load_sample(name)
    record = read_record(frame, step=step, target=frame.columns[-1])
    assert (record.inputs, record.unverified) == (tuple(frame.columns[:-1]), {})


@pytest.mark.parametrize(("frequency", "window"), [("D", 5), ("D", 15), ("MS", 3), ("MS", 7)])
def test_target_with_centred_filter_is_unverified_but_trailing_filter_is_not(read_record, frequency, window):
    frame = load_sample("leaf").resample(frequency).sum()
    for is_centred in (True, False):
        smoothed = frame.assign(q_mm=frame["q_mm"].rolling(window, center=is_centred).mean())
        assert list(read_record(smoothed, target="q_mm").unverified) == ["q_mm"] * is_centred
