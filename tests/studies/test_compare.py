"""A comparison scores and recommends as a run does, on the dates common to its runs."""

import numpy as np
import pandas as pd
import pytest

import runoff_cli
from runoff_cli.scoring.ranking import recommend_model
from tests.builders import make_config, make_river


def run_scenario(tmp_path, name, **overrides):
    settings = make_config(name=name, target_lags=1, leads=[0, 1], models={"mlr": {}, "knn": {"k": 9}}) | overrides
    return runoff_cli.run(settings, make_river(), out=tmp_path, jobs=1, report=False)


def test_comparison_of_one_run_keeps_its_scores_and_recommendation(tmp_path):
    results = run_scenario(tmp_path, "a")
    comparison = runoff_cli.compare([results], out=tmp_path, report=False)
    pd.testing.assert_frame_equal(comparison.metrics[results.metrics.columns], results.metrics)
    assert comparison.catchments["recommended"].item() == results.catchments["recommended"].item()


def test_recommendation_and_skill_are_computed_on_common_dates(tmp_path):
    runs = [run_scenario(tmp_path, "short", lags=0), run_scenario(tmp_path, "long", lags="0..12")]
    comparison = runoff_cli.compare(runs, out=tmp_path, report=False)
    rows = pd.concat(run.predictions().assign(scenario=run.path.name) for run in runs)
    rows = rows.assign(squared_error=(rows["simulated"] - rows["observed"]) ** 2)
    mse = rows.groupby(["period", "scenario", "model", "lead"], observed=True)["squared_error"].mean()
    mean_rmse = np.sqrt(mse["validation"]).unstack().mean(axis=1).drop(["climatology", "persistence"], level=1)
    assert comparison.catchments["recommended"].item() == "/".join(mean_rmse.idxmin())
    scores = comparison.metrics.set_index(["period", "scenario", "model", "lead"])
    expected = 1 - mse["test", "long", "mlr", 1] / mse["test", "short", "persistence", 1]
    assert scores.loc[("test", "long", "mlr", 1), "skill_persistence"] == pytest.approx(expected)


def test_recommendation_excludes_baselines_and_models_that_failed_at_a_lead():
    rmse_by_lead = {"persistence": [1, 1], "failed": [2], "a": [3, 9], "b": [5, 6]}
    errors = [(model, lead, rmse) for model, values in rmse_by_lead.items() for lead, rmse in enumerate(values)]
    metrics = pd.DataFrame(errors, columns=["model", "lead", "rmse"]).assign(repeat=0, period="validation")
    reversed_test_metrics = metrics.assign(period="test", rmse=-metrics["rmse"])
    assert recommend_model(pd.concat([metrics, reversed_test_metrics], ignore_index=True)) == "b"
    assert recommend_model(metrics.assign(period="test")) is None
