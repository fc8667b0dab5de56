"""A data warning has the same text from every command, the API and the reports."""

import html
import logging
from pathlib import Path

import pytest

import runoff_cli
from runoff_cli.config.yaml_text import dump_yaml
from tests.builders import make_config, make_river

RIVER = make_river(1500, "daily")
RIVER = RIVER.assign(rain_mm=RIVER["rain_mm"] / 25.4).rename(columns={"rain_mm": "rain (in)"})
KEYS = {"leads": [1], "target_lags": [1], "future_inputs": ["precipitation"], "models": ["mlr", "gr4j"]}
CATCHMENT = {"area": 100, "latitude": 45}
COMMANDS = {
    "check a file": ["check", "{data}"],
    "check as CSV": ["check", "{data}", "--csv"],
    "check a config": ["check", "trial.yaml"],
    "init": ["init", "{data}"],
    "plan": ["plan", "trial.yaml"],
    "run": ["run", "trial.yaml", "--no-report"],
    "quiet run": ["run", "trial.yaml", "--no-report", "--quiet"],
    "audit": ["audit", "trial.yaml", "--repeats", "1", "--no-report"],
    "gamma-test": ["gamma-test", "trial.yaml", "--no-report"],
    "compare": ["compare", "{run}", "--no-report"],
    "predict": ["predict", "{run}", "{data}", "--no-report", "--out", "."],
    "fill": ["fill", "{run}", "{data}", "--no-report", "--out", "."],
    "simulate a run": ["simulate", "{data}", "--run", "{run}", "--no-report", "--out", "."],
    "simulate": ["simulate", "{data}", "--area", "100", "--latitude", "45", "--no-report"],
}
API_CALLS = {
    "check": lambda data, run, **options: runoff_cli.check(data, **options),
    "init": lambda data, run, **options: runoff_cli.init([data], **options),
    "plan": lambda data, run, **options: runoff_cli.plan("trial.yaml", **options),
    "run": lambda data, run, **options: runoff_cli.run("trial.yaml", report=False, **options),
    "audit": lambda data, run, **options: runoff_cli.audit("trial.yaml", repeats=1, report=False, **options),
    "gamma_test": lambda data, run, **options: runoff_cli.gamma_test("trial.yaml", report=False, **options),
    "compare": lambda data, run, **options: runoff_cli.compare([run], report=False, **options),
    "predict": lambda data, run, **options: runoff_cli.predict(run, data, **options),
    "fill": lambda data, run, **options: runoff_cli.fill(run, data, **options),
    "simulate a run": lambda data, run, **options: runoff_cli.simulate(data, run=run, **options),
    "simulate": lambda data, run, **options: runoff_cli.simulate(data, **CATCHMENT, **options),
}


def write_faulty_file(frame, path):
    """Write `frame` with a sentinel in line 3, and return the two warnings that the file must cause."""
    frame = frame.copy()
    frame.loc[frame.index[1], "tmean_c"] = -999
    frame.to_csv(path)
    return [
        f'{path}: "rain (in)" is converted from in to mm.',
        f'{path}, line 3, column "tmean_c": the missing-value code -999 is read as missing (1 cell).',
    ]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    data = tmp_path_factory.mktemp("warnings") / "river.csv"
    expected = write_faulty_file(RIVER, data)
    return data, runoff_cli.run(make_config(data, **KEYS), out=data.parent, jobs=1, report=False).path, expected


@pytest.fixture(autouse=True)
def config_file(runoff, saved):
    Path("trial.yaml").write_text(dump_yaml(make_config(saved[0], **KEYS)))


@pytest.mark.parametrize("name", COMMANDS)
def test_command_prints_each_warning_once(runoff, saved, name):
    data, run, expected = saved
    lines = runoff(*(argument.format(data=data, run=run) for argument in COMMANDS[name])).stderr.splitlines()
    assert [lines.count(warning) for warning in expected] == [1, 1]


@pytest.mark.parametrize("name", API_CALLS)
def test_api_logs_each_warning_and_passes_it_to_the_callback(saved, name, caplog):
    data, run, expected = saved
    messages = []
    API_CALLS[name](data, run, say=messages.append)
    logged = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert [(messages.count(warning), logged.count(warning)) for warning in expected] == [(1, 1), (1, 1)]
    assert not logging.getLogger("runoff_cli").handlers


@pytest.mark.parametrize("name", ["run", "audit", "gamma_test", "compare"])
def test_report_lists_each_warning(saved, name):
    data, run, expected = saved
    page = html.unescape(runoff_cli.write_report(API_CALLS[name](data, run)).read_text())
    assert [page.count(warning) for warning in expected] == [1, 1]


def test_weather_forecast_has_the_same_warnings_in_the_terminal_and_on_its_page(runoff, saved, tmp_path):
    _, run, _ = saved
    forecast = tmp_path / "forecast.csv"
    expected = write_faulty_file(RIVER[-3:].drop(columns="q_mm").assign(**{"rain (in)": 0.2}).shift(3, "D"), forecast)
    RIVER[-5:].to_csv("new.csv")
    printed = runoff("predict", run, "new.csv", "--forecast", forecast, "--out", ".").stderr
    page = html.unescape(Path("trial-forecast/forecast.html").read_text())
    assert [(printed.count(warning), page.count(warning)) for warning in expected] == [(1, 1), (1, 1)]


def test_forecast_archive_has_the_same_warnings(runoff, saved, tmp_path):
    archive, rows = tmp_path / "archive.csv", RIVER[-400:].drop(columns="q_mm")
    expected = write_faulty_file(rows.assign(issued=rows.index.shift(-1, "D")), archive)
    printed = runoff("plan", "trial.yaml", "--set", f"data.forecasts={archive}").stderr
    assert [printed.count(warning) for warning in expected] == [1, 1]


def test_run_of_several_catchments_reports_the_warnings_of_each(runoff, tmp_path):
    expected = {name: write_faulty_file(RIVER, tmp_path / f"{name}.csv") for name in ("a", "b")}
    printed = runoff("run", "trial.yaml", "--set", "data.path=./*.csv", "--set", "models=[mlr]", "--no-report").stderr
    for name, warnings in expected.items():
        assert runoff_cli.open_run("results/trial").list_warnings(name) == warnings
        assert all(warning in printed for warning in warnings)
