"""A paper's tables are of one record, and say which rows leak."""

import shlex
from pathlib import Path

import pandas as pd
import pytest

import runoff_cli
from tests.builders import make_config, make_river

OPTIONS = {"jobs": 1, "report": False}
PROTOCOLS = {"strict": {}, "published": {"select": "all_rows"}}
MODELS = {"mlr": {}, "svr": {"C": [1, 10]}, "rf": {"n_trees": [3, 5], "max_features": 2}}
TABLES = Path("results/gola-tables")


def make_gola_config(**keys):
    return make_config(name="gola", lags=0, protocols=PROTOCOLS, **{"models": MODELS} | keys)


def run_gola(**keys):
    runoff_cli.gamma_test(make_gola_config(**keys), make_river(), **OPTIONS)
    runoff_cli.run(make_gola_config(**keys), make_river(), **OPTIONS)


def read_error(runoff, paper):
    return " ".join(runoff("paper-tables", paper, status=2).stderr.split())


@pytest.mark.parametrize(
    ("frame", "data"),
    [
        (make_river(seed=1), {}),
        (make_river(), {"start": "1995-01-01"}),
        (make_river().eval("rain_mm = rain_mm + 1"), {}),
    ],
    ids=["river", "period", "rain"],
)
def test_gamma_test_of_another_record_is_rejected(runoff, frame, data):
    runoff_cli.gamma_test(make_gola_config(data=data), frame, **OPTIONS)
    runoff_cli.run(make_gola_config(models=["mlr"]), make_river(), **OPTIONS)
    assert "gola-gamma: its record differs" in read_error(runoff, "gola")
    assert not TABLES.exists()
    make_river().to_csv("copy.csv")
    runoff_cli.gamma_test(make_gola_config(), "copy.csv", **OPTIONS)
    assert "svr has no score under strict" in " ".join(runoff("paper-tables", "gola").stderr.split())


def test_gamma_test_without_a_saved_record_is_compared_by_its_data_hashes(runoff):
    run_gola(models=["mlr"])
    next(Path("results/gola-gamma/records").iterdir()).unlink()
    runoff("paper-tables", "gola")
    runoff_cli.run(make_gola_config(models=["mlr"]), make_river(seed=1), **OPTIONS)
    assert "its record differs" in read_error(runoff, "gola")


def test_scenarios_of_different_records_and_a_stale_comparison_are_rejected(runoff):
    def run_scenarios(numbers, seed):
        configs = (make_config(name=f"ouahrane_s{number}", lags=0) for number in numbers)
        return [runoff_cli.run(config, make_river(seed=seed), **OPTIONS) for config in configs]

    runoff_cli.compare(run_scenarios(range(1, 6), seed=0), "ouahrane", report=False)
    run_scenarios([3], seed=1)
    assert "ouahrane_s3: its record differs" in read_error(runoff, "ouahrane")
    run_scenarios([1, 2, 4, 5], seed=1)
    runoff(*shlex.split(read_error(runoff, "ouahrane").split("`")[1], posix=False)[1:], "--no-report")
    runoff("paper-tables", "ouahrane")


@pytest.mark.parametrize(
    "svr", [{}, {"C": 1, "gamma": 0.1}, {"search": "pso", "C": [0.1, 10.0], "population": 4, "iterations": 2}]
)
def test_svr_without_a_kernel_is_listed_with_the_default(runoff, svr):
    run_gola(models=MODELS | {"svr": svr})
    runoff("paper-tables", "gola")
    table = pd.read_csv(TABLES / "svr_kernels.csv")
    scores = pd.read_csv(TABLES / "table3_models.csv").query("protocol == 'strict' and model == 'svr'")
    assert table["kernel"].tolist() == ["rbf"]
    assert table["test_rmse"].item() == pytest.approx(scores["test_rmse"].item())


def test_every_format_states_which_rows_leak(runoff):
    run_gola()
    runoff("paper-tables", "gola")
    for name in ("table3_models", "mlr_equation"):
        labels = pd.read_csv(TABLES / f"{name}.csv", keep_default_na=False).set_index("protocol")["leaks"]
        assert labels.to_dict() == {"strict": "", "published": "select=all_rows"}
        assert "published leaks: select=all_rows" in (TABLES / f"{name}.md").read_text()
        assert r"published leaks: select=all\_rows" in (TABLES / f"{name}.tex").read_text()
