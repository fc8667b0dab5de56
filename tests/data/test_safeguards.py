"""Isolation between periods, sites and files: the values of one must not change how another is read."""

import numpy as np
import pandas as pd
import pytest

from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.continuation import extend_record
from runoff_cli.data.source import DataSource
from runoff_cli.data.source_inference import infer_source
from runoff_cli.errors import UserError
from tests.builders import make_river

DAILY_FRAME = make_river(1000, "daily")


@pytest.fixture
def write_source(tmp_path):
    def write_frame(frame, name="river.csv", **keys):
        frame.to_csv(tmp_path / name)
        return DataSource(path=str(tmp_path / name), target="q_mm", **keys)

    return write_frame


def load_catchment_record(source, index=0):
    return load_record(find_catchments(source)[index])


def extend_from_source(saved, source, **options):
    return extend_record(saved, find_catchments(source)[0].load_tables(), source, **options)[0]


def test_scaled_flow_with_rain_name_is_rejected(write_source):
    source = write_source(DAILY_FRAME.assign(R_mm=(DAILY_FRAME["q_mm"] * 3.7).round(3)))
    with pytest.raises(UserError, match="both named as rain"):
        infer_source(source.path, "q_mm")
    with pytest.raises(UserError, match=r"R_mm.*monotone"):
        load_catchment_record(source.model_copy(update={"precipitation": "rain_mm"}))
    with pytest.raises(UserError, match=r"R_mm.*monotone"):
        load_catchment_record(source.model_copy(update={"precipitation": "R_mm"}))


@pytest.mark.parametrize("later_flood", [30, 400, 1200, 5000])
def test_later_flood_does_not_affect_training_sentinels(write_source, later_flood):
    frame = DAILY_FRAME.copy()
    frame.iloc[100:130, 2], frame.iloc[950:952, 2] = 999, (later_flood, later_flood / 2)
    flow = load_catchment_record(write_source(frame)).flow
    assert np.isnan(flow[100:130]).all()
    assert flow[950] == later_flood


def test_sentinels_and_errors_are_per_site(write_source):
    small, large, invalid = (
        DAILY_FRAME.copy(),
        DAILY_FRAME.assign(q_mm=DAILY_FRAME["q_mm"] * 200),
        DAILY_FRAME.astype({"q_mm": object}),
    )
    small.iloc[5, 2] = 999
    large.iloc[4:7, 2] = 700, 999, 800
    invalid.iloc[:100, 2] = "about 12"
    source = write_source(
        pd.concat([small.assign(site="a"), large.assign(site="b"), invalid.assign(site="c")]),
        site_column="site",
        target_unit="l/s",
    )
    assert np.isnan(load_catchment_record(source, 0).flow[5])
    assert (load_catchment_record(source, 1).flow[5], load_catchment_record(source, 1).warnings) == (999, ())
    with pytest.raises(UserError, match="about 12"):
        load_catchment_record(source, 2)


def test_sentinels_in_new_rows_are_detected_with_saved_record_as_context(write_source):
    saved = load_catchment_record(
        write_source(DAILY_FRAME[:900].assign(q_mm=DAILY_FRAME["q_mm"] + 950), target_unit="l/s")
    )
    new_source = write_source(DAILY_FRAME[900:901].assign(rain_mm=999, q_mm=999), "new.csv")
    joined = extend_from_source(saved, new_source)
    assert np.isnan(joined.series["rain_mm"][-1])
    assert joined.flow[-1] == 999


def test_empty_flow_column_keeps_saved_observations(write_source):
    saved, weather = (
        load_catchment_record(write_source(DAILY_FRAME)),
        write_source(DAILY_FRAME.assign(q_mm=np.nan), "weather.csv"),
    )
    np.testing.assert_array_equal(extend_from_source(saved, weather, require_target=False).flow, saved.flow)


def test_month_split_between_saved_record_and_new_file_is_rejected(write_source):
    saved = load_catchment_record(write_source(DAILY_FRAME[:"1992-06-15"], step="monthly"))
    partial_month, full_month = (
        write_source(DAILY_FRAME["1992-06-16":], "partial_month.csv"),
        write_source(DAILY_FRAME["1992-06-01":], "full_month.csv"),
    )
    with pytest.raises(UserError, match="from 1992-06-01 on"):
        extend_from_source(saved, partial_month)
    rain = extend_from_source(saved, full_month).frame["rain_mm"]
    assert rain["1992-06-01"] == pytest.approx(DAILY_FRAME.loc["1992-06", "rain_mm"].sum())


def test_logging_interval_change_is_rejected(write_source):
    hours, quarters = (
        pd.date_range("2000", periods=400, freq="h"),
        pd.date_range("2000-02", periods=600, freq="15min"),
    )
    frame = DAILY_FRAME.set_index(hours.append(quarters).rename("date"))
    with pytest.raises(UserError, match="interval between observations changes"):
        load_catchment_record(write_source(frame))
    assert len(load_catchment_record(write_source(frame, start="2000-02-01")).dates) == 150


def test_inferred_roles_ignore_test_period_values(write_source):
    frame = DAILY_FRAME.assign(pet_mm=np.where(np.arange(1000) < 800, 1.0, -4.5))
    assert load_catchment_record(write_source(frame, trust="pet_mm")).pet == "pet_mm"
