"""The options of a weather forecast's file, and ensembles whose members end early."""

import numpy as np
import pandas as pd
import pytest

import runoff_cli
from runoff_cli.errors import UserError
from tests.builders import make_river
from tests.forecast.helpers import run_from_csv

DAILY = make_river(1003, "daily")
HISTORY, OBSERVED = DAILY[:990], DAILY[990:1000]
WEATHER = DAILY[1000:].drop(columns="q_mm").assign(rain_mm=[12.0, 0.0, 5.0])
SETTINGS = {"target_lags": 1, "leads": [1, 2, 3], "future_inputs": ["precipitation"]}


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    return run_from_csv(tmp_path_factory.mktemp("saved"), HISTORY, **SETTINGS)


@pytest.fixture(scope="module")
def lead_0_run(tmp_path_factory):
    return run_from_csv(tmp_path_factory.mktemp("lead_0"), HISTORY)


def test_predict_options_describe_the_forecast(runoff, saved_run):
    OBSERVED.to_csv("new.csv")
    (WEATHER["rain_mm"].cumsum() / 1000).rename("tp").shift(1, freq="D").to_csv("weather.csv")
    options = ["--units", "tp=m", "--accumulated", "--timestamps", "end", "--no-report", "-o", "out.csv"]
    runoff("predict", saved_run.path, "new.csv", "--forecast", "weather.csv", *options)
    expected = runoff_cli.predict(saved_run, OBSERVED, forecast=WEATHER).table
    np.testing.assert_allclose(pd.read_csv("out.csv")["simulated"], expected["simulated"], rtol=1e-5)


def test_forecast_option_without_a_forecast_is_rejected(saved_run):
    with pytest.raises(UserError, match="--accumulated: it describes the file of --forecast"):
        runoff_cli.predict(saved_run, OBSERVED, accumulated=True)


@pytest.mark.parametrize("weather", [WEATHER.set_axis(["a", "b"], axis=1), WEATHER.shift(-30, freq="D")])
def test_forecast_without_a_usable_value_is_rejected(saved_run, weather):
    with pytest.raises(UserError, match="nothing in the forecast can be used: it has no rain_mm"):
        runoff_cli.predict(saved_run, OBSERVED, forecast=weather)


@pytest.mark.parametrize("run_name", ["saved_run", "lead_0_run"])
def test_each_step_uses_the_members_that_reach_it(request, run_name):
    run = request.getfixturevalue(run_name)
    members = [WEATHER.assign(rain_mm=WEATHER["rain_mm"] * (1 + number), member=number) for number in range(3)]
    cut = runoff_cli.predict(run, OBSERVED, forecast=pd.concat([members[0], members[1][:2], members[2][:1]]))
    for row, member_count in enumerate([3, 2, 1]):
        complete = runoff_cli.predict(run, OBSERVED, forecast=pd.concat(members[:member_count])).coming
        assert cut.coming["weather"][row] == complete["weather"][row]
        assert cut.coming["simulated"][row] == pytest.approx(complete["simulated"][row])
    assert any("3 from 1992-09-27, 2 from 1992-09-28, 1 from 1992-09-29" in warning for warning in cut.cautions)


def test_series_of_one_member_applies_to_all_members(tmp_path):
    run = run_from_csv(tmp_path, HISTORY, **SETTINGS | {"future_inputs": ["precipitation", "temperature"]})
    control, wet = WEATHER.assign(member=0), WEATHER.assign(rain_mm=30.0, member=1)
    expected, actual = (
        runoff_cli.predict(run, OBSERVED, forecast=pd.concat([control, member])).table
        for member in (wet, wet.assign(tmean_c=np.nan))
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_forecast_that_was_not_yet_issued_is_not_used(saved_run):
    earlier = WEATHER.assign(issued=OBSERVED.index[-4])
    later = WEATHER[2:].assign(rain_mm=40.0, issued=WEATHER.index[1])
    expected, actual = (
        runoff_cli.predict(saved_run, OBSERVED, forecast=pd.concat(runs)).table
        for runs in ([earlier], [earlier, later])
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_new_rows_follow_the_runs_timestamps(tmp_path, saved_run):
    run = run_from_csv(tmp_path, HISTORY.shift(1, freq="D"), **SETTINGS, data={"timestamps": "end"})
    expected = runoff_cli.predict(saved_run, OBSERVED, forecast=WEATHER).table
    for weather, timestamps in ((WEATHER, "start"), (WEATHER.shift(1, freq="D"), None)):
        forecast = runoff_cli.predict(run, OBSERVED.shift(1, freq="D"), forecast=weather, timestamps=timestamps)
        pd.testing.assert_frame_equal(forecast.table, expected)
