"""A result object reads only its own run, wherever that run is now."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import runoff_cli
from runoff_cli.errors import UserError
from tests.builders import REPOSITORY, make_config, make_river

OPTIONS = {"jobs": 1, "report": False}
PLUGIN = """
from sklearn.base import BaseEstimator, RegressorMixin

class Constant(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return [{}] * len(X)
"""


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_river(seed, **options):
    return runoff_cli.run(make_config(), make_river(seed=seed), **OPTIONS | options)


def assert_same_run(results, expected):
    pd.testing.assert_frame_equal(results.metrics, expected.metrics)
    pd.testing.assert_frame_equal(results.predictions(), expected.predictions())
    pd.testing.assert_frame_equal(results.record().frame, expected.record().frame)
    rows = expected.record().frame.tail(30)
    pd.testing.assert_frame_equal(runoff_cli.predict(results, rows).table, runoff_cli.predict(expected, rows).table)


@pytest.mark.parametrize("fresh", [False, True])
def test_each_result_of_a_loop_keeps_its_own_run(fresh):
    runs = [run_river(seed, fresh=fresh) for seed in (0, 1, 0, 2)]
    for seed, results in zip((0, 1, 0, 2), runs, strict=True):
        assert_same_run(results, run_river(seed, out=f"separate{seed}"))
    assert len({results.path for results in runs}) == 4
    assert runs[-1].path == Path("results/trial")


def test_report_is_written_beside_its_own_run():
    first, second = run_river(0), run_river(1)
    nse = first.metrics.query("model == 'mlr' and period == 'test'")["nse"].item()
    assert f"NSE {nse:.3f}" in runoff_cli.write_report(first).read_text()
    assert not second.report_path.exists()


def test_result_survives_a_run_in_another_process(write_config):
    results, expected = run_river(0), run_river(0, out="separate")
    command = [
        sys.executable,
        "-m",
        "runoff_cli",
        "run",
        write_config(make_river(seed=1)),
        "--no-report",
        "--jobs",
        "1",
    ]
    subprocess.run([*command, "--out", Path("results").resolve()], cwd=REPOSITORY, check=True, capture_output=True)
    assert_same_run(pickle.loads(pickle.dumps(results)), expected)


def test_result_survives_a_change_of_working_directory(tmp_path, monkeypatch):
    results = run_river(0)
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    run_river(1)
    assert_same_run(results, run_river(0, out="separate"))


def test_result_is_readable_while_its_run_is_resumed():
    results = run_river(0)
    assert run_river(0).path == results.path
    (results.path / "manifest.json").write_text(json.dumps(results.manifest | {"status": "running"}))
    assert_same_run(results, run_river(0, out="separate"))


def test_result_of_a_redefined_estimator_keeps_its_scores():
    def run_constant(constant):
        Path("edited.py").write_text(PLUGIN.format(constant))
        runoff_cli.load_plugin("edited.py")
        return runoff_cli.run(make_config(models={"own": {"estimator": "edited.Constant"}}), make_river(), **OPTIONS)

    runs = [run_constant(constant) for constant in (1.0, 2.0)]
    assert [results.predictions().query("model == 'own'")["simulated"].max() for results in runs] == [1, 2]


@pytest.mark.parametrize(("command", "table"), [(runoff_cli.audit, "audit"), (runoff_cli.gamma_test, "gamma")])
def test_other_studies_keep_their_own_tables(command, table):
    first = command(make_config(lags=0), make_river(seed=0), **OPTIONS)
    expected = first.table(table)
    assert not command(make_config(lags=0), make_river(seed=1), **OPTIONS).table(table).equals(expected)
    pd.testing.assert_frame_equal(first.table(table), expected)


def test_result_of_an_earlier_release_follows_its_run():
    shutil.copytree(REPOSITORY / "tests/fixtures/format_1/emd", "results/trial")
    results = runoff_cli.open_run("results/trial")
    expected = results.predictions()
    run_river(0)
    pd.testing.assert_frame_equal(results.predictions(), expected)


@pytest.mark.parametrize("read", [lambda run: run.metrics, lambda run: run.record(), runoff_cli.write_report])
def test_deleted_run_is_an_error(read):
    results = run_river(0)
    run_river(1)
    shutil.rmtree("results/.history")
    with pytest.raises(UserError, match=r"no longer in this directory or in \.history"):
        read(results)
