from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from runoff_cli.cli.app import app
from runoff_cli.config.load import load_scenario


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke_cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def write_record(path, column_names=("rain", "flow"), step_count=400, frequency="D"):
    values = (
        np.random.default_rng(0).exponential(60 if frequency == "MS" else 3, (step_count, len(column_names))).round(2)
    )
    dates = pd.date_range("2000-01-01", periods=step_count, freq=frequency, name="date")
    table = pd.DataFrame(values, dates, list(column_names))
    Path(path).parent.mkdir(exist_ok=True)
    table.to_csv(path)
    return table


def test_example_includes_its_data_and_overwrites_no_file():
    assert invoke_cli("init", "--example", "--output", "demo/first.yaml").exit_code == 0
    scenario = load_scenario("demo/first.yaml")
    assert Path(scenario.data.path).parent == Path("demo").absolute()
    assert "hybrid" in scenario.models
    assert max(scenario.leads) >= 1
    Path("demo/first.yaml").write_text("user content")
    Path("fulda.csv").write_text("user content")
    assert invoke_cli("init", "--example", "--output", "demo/first.yaml").exit_code == 2
    assert invoke_cli("init", "--example").exit_code == 2
    assert Path("demo/first.yaml").read_text() == Path("fulda.csv").read_text() == "user content"


@pytest.mark.parametrize(
    ("column_names", "step_count", "frequency"),
    [(("rain", "flow"), 900, "h"), (("S1", "S2", "tmin", "tmax", "Q"), 30, "MS"), (("flow",), 400, "D")],
)
def test_generated_config_passes_plan(column_names, step_count, frequency):
    table = write_record("my river.csv", column_names, step_count, frequency)
    table.assign(**{name: table[name] % 30 for name in column_names if name[0] == "t"}).to_csv("my river.csv")
    assert invoke_cli("init", "my river.csv").exit_code == 0
    plan = invoke_cli("plan", "my_river.yaml")
    assert plan.exit_code == 0, plan.stderr
    assert ("hybrid" in load_scenario("my_river.yaml").models) == (len(column_names) > 1)


def test_column_names_with_yaml_syntax_are_preserved():
    column_names = ("NO", "1:3", "007", "a: b # c", "[red]", 'say "é"', "null", "1e-3")
    write_record("r.csv", column_names)
    assert invoke_cli("init", "r.csv", "--target", "1e-3").exit_code == 0
    text = Path("r.yaml").read_text()
    Path("r.yaml").write_text(text.replace("\ninputs:", "\n# old:").replace("\n# inputs:", "\ninputs:"))
    scenario = load_scenario("r.yaml")
    assert (*scenario.inputs, scenario.data.target) == column_names


def test_stage_column_is_excluded_with_a_warning():
    table = write_record("r.csv")
    table.assign(stage=table.flow**0.5).to_csv("r.csv")
    assert 'not named as weather: "stage"' in invoke_cli("init", "r.csv", "--target", "flow").stderr
    assert load_scenario("r.yaml").inputs == ("rain",)


def test_ambiguous_target_error_lists_the_columns():
    write_record("r.csv", ("a", "b"))
    result = invoke_cli("init", "r.csv")
    assert result.exit_code == 2
    assert "--target to one of: a, b" in result.stderr
    assert not Path("r.yaml").exists()


def test_glob_and_file_options_are_written_to_the_config():
    write_record("rivers/a.csv")
    write_record("rivers/b.csv")
    assert invoke_cli("init", "rivers/*.csv", "--missing", "-1", "--decimal", ".").exit_code == 0
    data = load_scenario("rivers.yaml").data
    assert (Path(data.path).name, data.missing, data.decimal) == ("*.csv", ["-1"], ".")
