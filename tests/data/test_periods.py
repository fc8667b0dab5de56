"""The period that each value of a record or a weather forecast covers."""

import numpy as np
import pandas as pd
import pytest

import runoff_cli
from runoff_cli.data.forecasts import read_forecasts
from runoff_cli.data.source import DataSource, ForecastOptions
from runoff_cli.errors import UserError
from runoff_cli.reading import read_table
from runoff_cli.reading.options import ReadOptions

HOUR = pd.Timedelta(hours=1)


def make_frame(frequency, periods=96, start="2021-03-01"):
    rng = np.random.default_rng(0)
    rain = rng.gamma(0.5, 12, periods).round(1) * (rng.random(periods) < 0.5) * (10 if frequency == "MS" else 1)
    columns = {"rain_mm": rain, "tmean_c": rng.normal(9, 3, periods).round(1), "q_m3s": rng.uniform(3, 9, periods)}
    return pd.DataFrame(columns, pd.date_range(start, periods=periods, freq=frequency, name="date"))


@pytest.fixture
def read_forecast(read_record, tmp_path):
    """Return a function that reads a frame as a forecast from 2022-01-01 on, to arrays of (issue, member, lead)."""

    def write_and_read(frame, horizon, frequency="D", record_frame=None, **options):
        record = read_record(make_frame(frequency) if record_frame is None else record_frame)
        frame.rename_axis("date").to_csv(tmp_path / "forecast.csv")
        table = read_table(str(tmp_path / "forecast.csv"), ReadOptions(), is_forecast=True)
        last_observed = None if "issued" in frame else np.datetime64("2021-12-31T23:00:00")
        return read_forecasts(table, record, horizon, ForecastOptions(**options), last_observed)[0].values

    return write_and_read


def make_days(**columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.date_range("2022-01-01", periods=len(frame)))


@pytest.mark.parametrize(
    ("frequency", "step"), [("15min", None), ("h", None), ("h", "daily"), ("3h", None), ("D", None), ("MS", None)]
)
@pytest.mark.parametrize("minutes_early", [0, 1])
def test_record_stamped_at_end_equals_record_stamped_at_start(read_record, frequency, step, minutes_early):
    frame = make_frame(frequency)
    at_end = frame.shift(1, freq=frequency).shift(-minutes_early, freq="min")
    expected = read_record(frame, step=step).frame
    pd.testing.assert_frame_equal(read_record(at_end, step=step, timestamps="end").frame, expected)


def test_check_and_init_accept_timestamps_at_end(runoff):
    make_frame("D").to_csv("river.csv")
    assert runoff("check", "river.csv", "--timestamps", "end", "--csv").stdout.splitlines()[1].startswith("2021-02-28")
    runoff("init", "river.csv", "--timestamps", "end")
    assert runoff("check", "river.yaml", "--csv").stdout.splitlines()[1].startswith("2021-02-28")
    assert runoff_cli.check("river.csv", reading={"timestamps": "end"}).errors == []


@pytest.mark.parametrize("frequency", ["15min", "h", "D"])
@pytest.mark.parametrize("early_rows", [slice(40, 60), slice(0, 30), slice(30, None), slice(1, None, 5)])
def test_timestamps_a_minute_early_keep_their_interval(read_record, frequency, early_rows):
    frame, minutes = make_frame(frequency), np.zeros(96)
    minutes[early_rows] = 1
    early = frame.set_axis((frame.index - pd.to_timedelta(minutes, "min")).rename("date"))
    pd.testing.assert_frame_equal(read_record(early).frame, read_record(frame).frame)


def test_record_that_is_always_stamped_at_2359_keeps_its_dates(read_record):
    frame = make_frame("D")
    pd.testing.assert_frame_equal(read_record(frame.shift(1439, freq="min")).frame, read_record(frame).frame)


def test_extra_observations_are_averaged_without_their_sentinels(read_record):
    frame = make_frame("D").drop(columns="rain_mm")
    extra = (frame[40:50] + 1).shift(6, freq="h")
    extra.iloc[0, 1] = -999
    record = read_record(pd.concat([frame, extra]).sort_index())
    np.testing.assert_allclose(record.flow - frame["q_m3s"], 0.5 * np.isin(np.arange(96), range(41, 50)), atol=1e-12)
    assert any("10 observations between its regular ones" in warning for warning in record.warnings)


def test_time_column_separates_the_observations_of_one_day(read_record):
    frame = make_frame("D")[["q_m3s"]]
    rows = pd.concat([frame.assign(time="07:00"), (frame[40:43] + 1).assign(time="16:00")]).sort_index(kind="stable")
    np.testing.assert_allclose(read_record(rows).flow, frame["q_m3s"] + 0.5 * np.isin(np.arange(96), range(40, 43)))


def test_time_column_of_2400_ends_its_own_day(read_record):
    frame = make_frame("D")
    record = read_record(frame.assign(time="24:00"), timestamps="end")
    pd.testing.assert_frame_equal(record.frame, read_record(frame).frame)


def test_extra_observation_of_a_total_is_rejected(read_record):
    frame = make_frame("D")
    with pytest.raises(UserError, match="interval between observations changes"):
        read_record(pd.concat([frame, frame[40:41].shift(6, freq="h")]).sort_index())


@pytest.mark.parametrize("frequencies", [("h", "3h", "D"), ("D", "15min", "h"), ("6h", "6h", "h")])
@pytest.mark.parametrize("timestamps", ["start", "end"])
def test_means_at_mixed_intervals_give_daily_means(read_record, frequencies, timestamps):
    days = make_frame("D", 31).drop(columns="rain_mm")
    parts = [days[10 * i : 10 * i + 11].resample(frequency).ffill()[:-1] for i, frequency in enumerate(frequencies)]
    if timestamps == "end":
        parts = [part.shift(1, freq=frequency) for part, frequency in zip(parts, frequencies, strict=True)]
    record = read_record(pd.concat(parts), step="daily", timestamps=timestamps)
    np.testing.assert_allclose(record.frame, days[:30])


@pytest.mark.parametrize("seed", range(12))
def test_forecast_conserves_rain_at_any_intervals(read_forecast, seed):
    rng = np.random.default_rng(seed)
    frequency, timestamps, layout = ("h", "D")[seed % 2], ("start", "end")[seed // 2 % 2], seed // 4
    intervals = np.sort(rng.choice([1, 3, 6, 12, 24], 3, replace=False))
    hours = np.concatenate([np.full(72 // interval, interval) for interval in intervals])
    rain, temperature = rng.gamma(0.5, 4, len(hours)), rng.normal(9, 3, len(hours))
    times = pd.Timestamp("2022-01-01") + (hours.cumsum() - hours * (timestamps == "start")) * HOUR
    columns = [{"rain_mm": rain}, {"precipitation (mm/h)": rain / hours}, {"rain_mm": rain.cumsum()}][layout]
    frame, step_hours = pd.DataFrame(columns | {"tmean_c": temperature}, times), 24 if frequency == "D" else 1
    values = read_forecast(frame, 216 // step_hours, frequency, timestamps=timestamps, accumulated=layout == 2)
    expected_rain, expected_temperature = (
        np.repeat(x, hours).reshape(-1, step_hours) for x in (rain / hours, temperature)
    )
    np.testing.assert_allclose(values["rain_mm"][0, 0], expected_rain.sum(axis=1), atol=1e-9)
    np.testing.assert_allclose(values["tmean_c"][0, 0], expected_temperature.mean(axis=1))


def test_forecast_period_across_midnight_is_divided(read_forecast):
    frame = pd.DataFrame(
        {"rain_mm": [0, 0, 0, 0, 12, 0, 0, 0, 0]}, pd.date_range("2021-12-31 22:00", periods=9, freq="6h")
    )
    np.testing.assert_allclose(read_forecast(frame, 2)["rain_mm"][0, 0], [4, 8])


def test_three_hourly_totals_in_hourly_rows_are_spread(read_forecast):
    frame = pd.DataFrame({"rain_mm": np.nan, "tmean_c": 4}, pd.date_range("2022-01-01", periods=9, freq="h"))
    frame.iloc[::3, 0] = 6, 0, 3
    np.testing.assert_allclose(read_forecast(frame, 9, "h")["rain_mm"][0, 0], np.repeat([2, 0, 1], 3))


def test_missing_forecast_row_is_not_a_longer_period(read_forecast):
    frame = make_days(rain_mm=[5, 4, 3, 2, 1]).drop(pd.Timestamp("2022-01-03"))
    np.testing.assert_array_equal(read_forecast(frame, 5)["rain_mm"][0, 0], [5, 4, np.nan, 2, 1])


def test_missing_row_of_a_running_total_loses_no_rain(read_forecast):
    frame = make_days(rain_mm=[5, 9, np.nan, 15, 14.99, 16])
    np.testing.assert_allclose(read_forecast(frame, 6, accumulated=True)["rain_mm"][0, 0], [5, 4, 3, 3, 0, 1])


@pytest.mark.parametrize("rain", [[3, 8, 8], [0, 0, 6, 6, 6, 6, 6], [1, 2, 4, 7, 9]])
def test_running_total_is_rejected_unless_declared(read_forecast, rain):
    with pytest.raises(UserError, match=r"running total.*--accumulated.*--no-accumulated"):
        read_forecast(make_days(rain_mm=rain), len(rain))
    for accumulated, expected in ((True, np.diff(rain, prepend=0)), (False, rain)):
        values = read_forecast(make_days(rain_mm=rain), len(rain), accumulated=accumulated)
        np.testing.assert_allclose(values["rain_mm"][0, 0], expected)


@pytest.mark.parametrize("rain", [[0, 0, 0, 0, 2, 9], [4] * 7, [0] * 7, [1, 2, 3]])
def test_plausible_rain_without_a_decrease_is_accepted(read_forecast, rain):
    np.testing.assert_array_equal(read_forecast(make_days(rain_mm=rain), len(rain))["rain_mm"][0, 0], rain)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"rain_mm": [3, 8, 2]}, {"accumulated": True}, "line 4.*decreases"),
        ({"rain (mm/h)": [3, 8, 9]}, {"accumulated": True}, "accumulated, not in mm/h"),
        ({"tp": [0.003, 0.008, 0]}, {}, '--units "tp=UNIT"'),
        ({"rain_a": [3, 8, 2], "rain_b": [1, 0, 2]}, {}, "could each be the rain"),
        ({"rain_sum": [3, 8, 2], "snowfall_sum (cm)": [1, 0, 2]}, {}, "may exclude"),
        ({"t2m": [280, 281, 279]}, {}, r'kelvin\. State its unit with --units "t2m=UNIT" to predict'),
        ({"rain_mm": [3, 8, 2]}, {"units": {"snow": "m"}}, 'no column "snow"'),
    ],
)
def test_ambiguous_forecast_is_rejected(read_forecast, columns, options, message):
    with pytest.raises(UserError, match=message):
        read_forecast(make_days(**columns), 3, **options)


@pytest.mark.parametrize(
    ("columns", "units"),
    [
        ({"Precip (inch)": [1, 0], "Temp (°F)": [50, 32]}, {}),
        ({"tp": [0.0254, 0], "t2m": [283.15, 273.15]}, {"tp": "m", "temperature": "K"}),
        ({"rain_mm": [2.54, 0], "tmin": [5, -2], "tmax": [15, 2]}, {"rain_mm": "cm"}),
        ({"rain (mm)": [9, 0], "rain_mm": [25.4, 0], "temperature_2m": [10, 0]}, {}),
        ({"rain": [9, 0], "precipitation_sum": [25.4, 0], "air_temperature": [10, 0]}, {}),
    ],
)
def test_forecast_columns_match_by_role(read_forecast, columns, units):
    values = read_forecast(make_days(**columns), 2, units=units)
    np.testing.assert_allclose([values["rain_mm"][0, 0], values["tmean_c"][0, 0]], [[25.4, 0], [10, 0]], atol=1e-9)


def test_forecast_snowfall_is_added_as_in_the_record(read_forecast):
    frame = make_frame("D").assign(snowfall_mm=lambda frame: frame["rain_mm"].shift(7, fill_value=0))
    values = read_forecast(make_days(rain_mm=[7, 0], snowfall_mm=[1, 4]), 2, record_frame=frame)
    np.testing.assert_array_equal(values["precipitation"][0, 0], [8, 4])


def test_forecast_with_another_name_does_not_inherit_the_runs_unit(read_forecast):
    inches = make_frame("D").eval("rain_mm = rain_mm / 25.4").rename(columns={"rain_mm": "rain (in)"})
    assert read_forecast(make_days(precip_mm=[7, 0]), 2, record_frame=inches)["rain (in)"][0, 0, 0] == 7
    with pytest.raises(UserError, match="states no unit"):
        read_forecast(make_days(prcp=[7, 0]), 2, record_frame=inches)


@pytest.mark.parametrize(
    "template", ["rain_member{:02} (mm)", "rain_mm_ens{}", "precip.EM{}", "member{}_rain", "tp_m{:02}"]
)
def test_members_in_columns_are_an_ensemble(read_forecast, template):
    frame = make_days(**{template.format(number): [number, 0] for number in (1, 2, 10)}, tmean_c=[4, 5])
    np.testing.assert_array_equal(read_forecast(frame, 2)["tmean_c"][0], [[4, 5]] * 3)
    np.testing.assert_array_equal(read_forecast(frame, 2)["rain_mm"][0], [[1, 0], [2, 0], [10, 0]])


def test_archive_uses_the_latest_run_of_each_day(read_forecast):
    runs = [
        make_days(rain_mm=[hour + day, 0]).shift(day, freq="D").assign(issued=pd.Timestamp("2021-12-31") + time * HOUR)
        for day in range(3)
        for hour in (12, 0)
        for time in [24 * day + hour]
    ]
    np.testing.assert_array_equal(read_forecast(pd.concat(runs), 1)["rain_mm"].ravel(), [12, 13, 14])


def test_archive_is_a_path_or_a_mapping(tmp_path):
    for archive in ("archive.csv", {"path": "archive.csv", "units": {"tp": "m"}}):
        section = DataSource.resolve_paths({"path": "river.csv", "target": "q", "forecasts": archive}, tmp_path)
        assert DataSource(**section).forecasts.path == str(tmp_path / "archive.csv")
