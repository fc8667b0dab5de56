"""Records, new rows and forecasts are aligned by instant."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from runoff_cli.config.yaml_text import parse_yaml
from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.data.continuation import extend_record
from runoff_cli.data.forecasts import read_forecasts
from runoff_cli.data.source import DataSource, ForecastOptions
from runoff_cli.forecast.latest_weather import read_latest_forecast
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions

HOURS = pd.date_range("2021-06-01", periods=96, freq="h", tz="+10:00", name="time")
RIVER = pd.DataFrame({"rain_mm": np.tile([0, 0, 4.5, 0, 0, 0, 9, 0], 12), "flow": 5 + np.sin(np.arange(96))}, HOURS)
DAILY_RIVER = RIVER.set_axis(pd.date_range("2021-06-01", periods=96, tz="+10:00", name="time"))


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_frames(*frames):
    for number, frame in enumerate(frames):
        frame.to_csv(f"file{number}.csv")
    return [f"file{number}.csv" for number in range(len(frames))]


def load_frames(*frames, **keys):
    return load_record(find_catchments(DataSource(path=write_frames(*frames), target="flow", **keys))[0])


def read_frame(frame, *, is_forecast=False, **options):
    return read_table(write_frames(frame)[0], ReadOptions(**options), is_forecast=is_forecast)


def extend_with_frame(record, frame):
    return extend_record(record, [read_frame(frame)], DataSource(path="file0.csv", target="flow"))[0]


@pytest.mark.parametrize(
    ("header", "template", "hours"),
    [
        ("time", "{:%FT%H:%M}Z", 0),
        ("time", "{:%Y%m%dT%H%M}Z", 0),
        ("time", "{:%F %H:%M}-03:30", -3.5),
        ("time", "{:%F %H:%M} AEDT", 11),
        ("date,time", "{:%F,%H:%M}+0100", 1),
        ("time,tz_cd", "{:%F %H:%M},EST", -5),
        ("time_utc", "{:%F %H:%M}", 0),
        ("date,Time (GMT-05:00)", "{:%F,%H:%M}", -5),
        ("time", "{:%F %H:%M}", None),
        ("time,tz", "{:%F %H:%M},IST", None),
    ],
)
def test_table_keeps_the_offset_that_the_file_states(header, template, hours):
    Path("data.csv").write_text(f"{header},flow\n" + "".join(f"{template.format(t)},{t.hour}.5\n" for t in HOURS))
    table = read_table("data.csv", ReadOptions())
    assert table.utc_offset == (None if hours is None else hours * 3600)
    np.testing.assert_array_equal(table.timestamps, HOURS.tz_localize(None))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_joined_files_are_aligned_by_instant(zone):
    record = load_frames(RIVER[["flow"]], RIVER[["rain_mm"]].tz_convert(zone))
    assert (record.utc_offset, record.dates[0]) == (36000, np.datetime64("2021-06-01"))
    np.testing.assert_array_equal(record.rain, RIVER.rain_mm)


def test_hourly_rain_is_summed_over_the_local_days_of_daily_flow():
    record = load_frames(RIVER[["rain_mm"]].tz_convert("UTC"), DAILY_RIVER[["flow"]][:4])
    assert record.rain.tolist() == [40.5] * 4


@pytest.mark.parametrize("zone", ["+10:00", "AEST", "Australia/Brisbane"])
def test_timezone_applies_only_to_timestamps_without_an_offset(zone):
    record = load_frames(RIVER[["rain_mm"]].tz_convert("UTC"), RIVER[["flow"]].tz_localize(None), timezone=zone)
    np.testing.assert_array_equal(record.rain, RIVER.rain_mm)
    assert not any("data.timezone" in warning for warning in record.warnings)


def test_assumed_offset_is_reported():
    record = load_frames(RIVER[["rain_mm"]], RIVER[["flow"]].tz_localize(None))
    assert any("read as UTC+10:00" in warning for warning in record.warnings)


@pytest.mark.parametrize("start", ["2021-03-27", "2021-10-30"])
def test_named_timezone_removes_daylight_saving_time(runoff, start):
    hours = pd.date_range(start, periods=96, freq="h", tz="Europe/Paris", name="time")
    [path] = write_frames(RIVER.set_axis(hours.tz_localize(None)))
    table = pd.read_csv(StringIO(runoff("check", path, "--csv", "--timezone", "Europe/Paris").stdout), index_col=0)
    assert pd.to_datetime(table.index).tolist() == hours.tz_convert("+01:00").tz_localize(None).tolist()
    assert table.rain_mm.tolist() == RIVER.rain_mm.tolist()


@pytest.mark.parametrize("zone", ["Mars/Olympus", "600", "+25:00", "Europe", "IST"])
def test_unknown_timezone_is_an_error(runoff, zone):
    assert "unknown time zone" in runoff("check", *write_frames(RIVER), "--timezone", zone, status=2).stderr


@pytest.mark.parametrize("river", [RIVER, DAILY_RIVER])
@pytest.mark.parametrize("row_count", [1, 14])
def test_new_rows_are_aligned_by_instant(river, row_count):
    record = extend_with_frame(load_frames(river[:82]), river[82 : 82 + row_count].tz_convert("UTC"))
    np.testing.assert_allclose(record.flow, river.flow[: 82 + row_count])


def test_utc_instants_of_local_midnights_keep_their_dates_in_daylight_saving_time():
    river = DAILY_RIVER.set_axis(pd.date_range("2021-09-01", periods=96, tz="Australia/Sydney", name="time"))
    np.testing.assert_allclose(
        extend_with_frame(load_frames(river[:80]), river[80:].tz_convert("UTC")).flow, river.flow
    )


def test_daily_rows_at_midnight_keep_their_dates():
    river = DAILY_RIVER.tz_localize(None)
    record = extend_with_frame(load_frames(river[:80], timezone="-05:00"), river[80:].tz_localize("UTC"))
    np.testing.assert_allclose(record.flow, river.flow)


@pytest.mark.parametrize("issue_zone", [None, "UTC", "+10:00", "-05:00"])
def test_latest_forecast_is_aligned_by_instant(issue_zone):
    forecast = RIVER[["rain_mm"]][80:].tz_convert("UTC")
    forecast = forecast.assign(issued=HOURS[79].tz_convert(issue_zone)) if issue_zone else forecast
    latest = read_latest_forecast(
        [read_frame(forecast, is_forecast=True)], load_frames(RIVER[:80]), 16, ForecastOptions()
    )
    assert (latest.values["rain_mm"][0].tolist(), latest.age_steps) == (RIVER.rain_mm[80:].tolist(), 0)


def test_issue_time_of_a_daily_forecast_is_converted_to_the_local_date():
    forecast = DAILY_RIVER[["rain_mm"]][2:4].tz_localize(None).assign(issued="2021-06-01T18:00Z")
    forecasts, _ = read_forecasts(
        read_frame(forecast, is_forecast=True), load_frames(DAILY_RIVER), 2, ForecastOptions()
    )
    assert (forecasts.issued[0], forecasts.values["rain_mm"][0, 0, 0]) == (np.datetime64("2021-06-02"), 4.5)


def test_offset_above_the_header_takes_precedence_over_timezone():
    preamble = "latitude,longitude,utc_offset_seconds,timezone\n50.0,9.0,3600,Europe/Berlin\n\n"
    Path("data.csv").write_text(preamble + RIVER.tz_localize(None).to_csv())
    assert read_table("data.csv", ReadOptions(timezone="+10:00")).utc_offset == 3600


def test_invalid_date_of_one_site_leaves_the_offset_of_another():
    text = pd.concat([RIVER.assign(site="a"), RIVER.assign(site="b")]).to_csv()
    Path("data.csv").write_text(text.replace("2021-06-02 05", "2021-06-32 05", 1))
    table = read_table("data.csv", ReadOptions(site_column="site")).select_site("b")
    assert table.utc_offset == 36000
    np.testing.assert_array_equal(table.timestamps, HOURS.tz_localize(None))


def test_timezone_option_of_init_is_written_to_the_config(runoff):
    runoff("init", *write_frames(DAILY_RIVER.tz_localize(None)), "--target", "flow", "--timezone", "+10:00")
    assert parse_yaml(Path("file0.yaml").read_text(), "file0.yaml")["data"]["timezone"] == "+10:00"
