"""Spikes, changes of scale and partly understood units never pass as valid values."""

import numpy as np
import pandas as pd
import pytest

from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.requirements import RecordRequirements
from runoff_cli.data.source import DataSource
from runoff_cli.data.units import parse_flow_unit
from runoff_cli.errors import UserError
from runoff_cli.timeseries.resampling import Spacing
from tests.builders import load_sample

FULDA = load_sample("fulda")[["precip_mm", "q_m3s"]].rename(columns={"precip_mm": "rain"})
RAIN, FLOW = FULDA["rain"], FULDA["q_m3s"]
DRY_ROWS = np.flatnonzero((RAIN.rolling(3).sum() < 0.01) & (FLOW.rolling(5, center=True).max() < 20))


def scale_rain(factor, first, last, step="D"):
    frame = FULDA.copy()
    frame.loc[first:last, "rain"] *= factor
    return frame.resample(step).agg({"rain": "sum", "q_m3s": "mean"})


@pytest.mark.parametrize("step", ["D", "MS"])
@pytest.mark.parametrize(
    ("factor", "first", "last", "cause"),
    [
        (10, "1987", "1988", "changes its unit: from about 1987-01 to 1988-12"),
        (10, "1979", "1983", "changes its unit"),
        (0.1, "1982-05", "1983-04", "changes its unit"),
        (0, "1981", "1985", "0 appears to mean missing"),
        (0, "1988", "1988", "0 appears to mean missing"),
    ],
)
def test_rain_that_changes_scale_is_rejected_unless_trusted(read_record, factor, first, last, cause, step):
    frame = scale_rain(factor, first, last, step)
    with pytest.raises(UserError, match=cause):
        read_record(frame)
    np.testing.assert_allclose(read_record(frame, trust="rain").rain, frame["rain"])


def test_dry_season_is_accepted(read_record):
    assert read_record(FULDA.assign(rain=RAIN.where(RAIN.index.month < 4, 0))).warnings == ()


@pytest.mark.parametrize("value", [99.9, 88.8, 2 * FLOW.max()])
@pytest.mark.parametrize("rows", [DRY_ROWS[:1], DRY_ROWS[-1:], DRY_ROWS[::40]], ids=["training", "test", "several"])
def test_spike_on_dry_days_is_masked_unless_trusted(read_record, value, rows):
    frame = FULDA.copy()
    frame.iloc[rows, 1] = value
    record = read_record(frame)
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(record.flow)), rows)
    assert f'line {rows[0] + 2}, column "q_m3s": a spike' in record.warnings[0]
    np.testing.assert_array_equal(read_record(frame, trust="q_m3s").flow, frame["q_m3s"])


@pytest.mark.parametrize(("rain", "next_flow"), [(80, 15), (0, 150)], ids=["rain", "recession"])
def test_flood_with_rain_or_recession_is_kept(read_record, rain, next_flow):
    frame, row = FULDA.copy(), DRY_ROWS[0]
    frame.iloc[row], frame.iloc[row + 1, 1] = (rain, 720), next_flow
    assert read_record(frame).flow[row] == 720


def test_training_spike_is_independent_of_test_floods(read_record):
    frame = FULDA.assign(q_m3s=FLOW.where(FLOW.index.year < 1988, 10 * FLOW))
    frame.iloc[DRY_ROWS[0], 1] = 720
    assert np.isnan(read_record(frame).flow[DRY_ROWS[0]])


def test_round_negative_inflows_are_kept_and_sentinels_are_masked(read_record):
    flow = FLOW.copy()
    flow.iloc[100:800:100] = -311, -217, -75, -300, -400, -111, -999
    record = read_record(flow, RecordRequirements(non_negative=False))
    np.testing.assert_array_equal(record.flow, flow.replace(-999, np.nan))


@pytest.mark.parametrize(("name", "value", "mm_per_unit"), [("rain (m)", -3e-8, 1000), ("rain", -0.1, 1)])
def test_slightly_negative_rain_is_zero(read_record, name, value, mm_per_unit):
    record = read_record(FLOW.to_frame().assign(**{name: (RAIN / mm_per_unit).replace(0, value)}))
    np.testing.assert_allclose(record.rain, RAIN)
    assert "slightly negative rain is read as 0" in record.warnings[-1]


def test_integer_tenths_in_dry_climate_need_a_unit(read_record):
    frame = FULDA.assign(rain=(10 * RAIN).round().where(RAIN > 15, 0))
    with pytest.raises(UserError, match="tenths of a mm"):
        read_record(frame)
    np.testing.assert_allclose(read_record(frame, units={"rain": "0.1mm"}).rain, frame["rain"] / 10)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((f"flow ({unit})", None) for unit in ("ML/h", "ML/month", "cfs/mi2", "l/s/ha", "l s-1 ha-1", "mm/yr")),
        *((f"flow ({unit})", None) for unit in ("Mm3/year", "hm3/month", "m3/s x 100", "thousand cfs", "m3/h")),
        ("flow_ML_week", None),
        ("cfs per square mile", None),
        ("flow (ML)", "ML/day"),
        ("flow (ML/d)", "ML/day"),
        ("Q (m3 s-1)", "m3/s"),
        ("Flow/Débit (m³/s) mean", "m3/s"),
        ("q_cfs_daily", "cfs"),
        ("q_mm_day_obs", "mm"),
        ("Qmm", "mm"),
    ],
)
def test_flow_unit_is_parsed_whole_or_unknown(label, expected):
    assert parse_flow_unit(label, Spacing("daily")) == expected


def test_gaugings_in_unknown_unit_are_rejected(runoff):
    FULDA.rename(columns={"q_m3s": "q (ML/h)"}).to_csv("river.csv")
    result = runoff("simulate", "river.csv", "--area", "3000", "--latitude", "50", "--target", "q (ML/h)", status=2)
    assert "is unknown" in result.stderr


def load_two_files(directory, second_unit, factor):
    paths = [str(directory / name) for name in ("old.csv", "new.csv")]
    for path, unit, flow in zip(paths, ("m3/s", second_unit), (FLOW[:2000], factor * FLOW[2000:]), strict=True):
        pd.concat([pd.Series({"": unit}), flow.rename(str)]).to_csv(path, header=["flow"], index_label="date")
    return load_record(find_catchments(DataSource(path=paths, target="flow"))[0])


def test_files_in_different_flow_units_are_converted(tmp_path):
    record = load_two_files(tmp_path, "l/s", 1000)
    assert record.target_unit == "m3/s"
    np.testing.assert_allclose(record.flow, FLOW)


@pytest.mark.parametrize(("unit", "cause"), [("ML/h", "Convert it to one unit"), ("mm", "has no area")])
def test_files_in_inconvertible_flow_units_are_rejected(tmp_path, unit, cause):
    with pytest.raises(UserError, match=cause):
        load_two_files(tmp_path, unit, 3.6)


def test_legend_gives_the_unit_before_a_trace_code(tmp_path):
    frame = FULDA.assign(rain=(10 * RAIN).round().replace(0, -1)).rename(columns={"rain": "RH"})
    (path := tmp_path / "river.txt").write_text(f"RH = Rainfall (in 0.1 mm) (-1 for <0.05 mm)\n\n{frame.to_csv()}")
    record = load_record(find_catchments(DataSource(path=str(path), target="q_m3s", precipitation="RH"))[0])
    np.testing.assert_allclose(record.rain, RAIN)
