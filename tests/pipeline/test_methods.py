"""External regressors, target transforms, rolling-origin folds and permutation importance."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import runoff_cli
from runoff_cli.errors import UserError
from tests.builders import make_config, make_river, make_scenario

DAILY = make_river(1500, "daily")
PLUGIN_TEMPLATE = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

class ConstantRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), {})
"""


@pytest.fixture
def run_scenario(tmp_path):
    def run_scenario(frame=DAILY, **keys):
        frame.to_csv(tmp_path / "river.csv")
        return runoff_cli.run(make_config(tmp_path / "river.csv", **keys), out=tmp_path, jobs=1, report=False)

    return run_scenario


def get_predictions(results, model):
    return results.predictions().query("period == 'test' and model == @model").set_index("date")


def test_external_regressor_matches_the_built_in_and_predicts_by_refitting(run_scenario):
    results = run_scenario(models={"mlr": {}, "external": {"estimator": "sklearn.linear_model.LinearRegression"}})
    columns = ["simulated", "lower", "upper"]
    external = get_predictions(results, "external")
    np.testing.assert_allclose(external[columns], get_predictions(results, "mlr")[columns], atol=1e-5)
    refitted = runoff_cli.predict(results, DAILY, model="external").table
    np.testing.assert_allclose(refitted["simulated"][-300:], external["simulated"])


@pytest.mark.parametrize(
    "instance",
    [
        MLPRegressor(hidden_layer_sizes=(4, 3), max_iter=5),
        BaggingRegressor(Ridge(alpha=3), n_estimators=2),
        make_pipeline(PolynomialFeatures(2), Ridge()),
    ],
    ids=lambda instance: type(instance).__name__,
)
def test_estimator_instance_is_saved_as_its_class_and_parameters(run_scenario, instance):
    results = run_scenario(models={"custom": instance})
    assert results.config["models"]["custom"]["estimator"].endswith(f".{type(instance).__name__}")
    assert results.table("search").empty
    refitted = runoff_cli.predict(results, DAILY).table
    np.testing.assert_allclose(refitted["simulated"][-300:], get_predictions(results, "custom")["simulated"])


def test_pipeline_step_parameter_is_tuned_by_name(run_scenario):
    pipeline = make_pipeline(PolynomialFeatures(1), Ridge())
    results = run_scenario(models={"custom": {"estimator": pipeline, "ridge__alpha": [1e9, 1.0]}})
    assert results.table("parameters").query("parameter == 'ridge__alpha'")["value"].item() == "1.0"
    with pytest.raises(UserError, match="ridge__alpha"):
        make_scenario(models={"custom": {"estimator": pipeline, "ridge__alfa": 1}})


def test_integer_bounds_of_a_float_parameter_become_floats():
    settings = {"estimator": "sklearn.svm.SVR", "search": "pso", "epsilon": [0, 1], "degree": [2, 3]}
    validated = make_scenario(models={"custom": settings}).models["custom"]
    assert [type(validated[name][0]) for name in ("epsilon", "degree")] == [float, int]


def test_fold_without_flow_is_rejected_before_fitting(run_scenario):
    with pytest.raises(UserError, match="fewer folds"):
        run_scenario(DAILY.assign(q_mm=DAILY["q_mm"].mask(np.arange(1500) // 100 == 13)), split={"folds": 3})


def test_lightgbm_is_tuned_and_seeded(run_scenario):
    settings = {"n_estimators": [2, 20], "subsample": 0.5, "bagging_freq": 1, "verbose": -1}
    models = {"lightgbm": {"estimator": "lightgbm.LGBMRegressor", **settings}}
    results = run_scenario(models=models, repeats=2)
    first, second = (rows["simulated"] for _, rows in get_predictions(results, "lightgbm").groupby("repeat"))
    assert not np.allclose(first, second)
    assert set(results.table("parameters").query("parameter == 'n_estimators'")["value"]) == {"20"}
    rerun = run_scenario(models=models, name="rerun")
    np.testing.assert_array_equal(get_predictions(rerun, "lightgbm")["simulated"], first)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "subprocess.Popen"}, "not imported.*--plugin"),
        ({"estimator": "sklearn.svm._classes.SVR"}, "no public class"),
        ({"estimator": "sklearn.svm.SVM"}, "no class.*SV"),
        ({"estimator": "sklearn.smv.SVR"}, "cannot be imported"),
        ({"estimator": "sklearn.svm.SVC"}, "no regressor"),
        ({"estimator": "sklearn.utils.Bunch"}, "no regressor"),
        ({"estimator": "sklearn.svm.SVR", "gama": 1}, "unknown parameter.*gamma"),
        ({"estimator": "sklearn.svm.SVR", "C": [1, -1]}, "'C' parameter"),
        ({"estimator": "lightgbm.LGBMRegressor", "machines": "elsewhere"}, "unknown parameter"),
        ({"estimator": "sklearn.ensemble.BaggingRegressor", "estimator_": {"estimator": "os.system"}}, "not imported"),
    ],
)
def test_config_rejects_invalid_external_regressors(settings, message):
    with pytest.raises(UserError, match=f"models.custom.*{message}"):
        make_scenario(models={"custom": settings})


def test_missing_library_error_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(UserError, match="pip install xgboost"):
        make_scenario(models={"custom": {"estimator": "xgboost.XGBRegressor"}})


def test_plugin_is_opt_in_loads_in_workers_and_is_refitted_when_edited(runoff, write_config):
    def run_command(*arguments):
        return subprocess.run([sys.executable, "-P", "-m", "runoff_cli", *arguments], capture_output=True, text=True)

    write_config(models={"custom": {"estimator": "my_plugin.ConstantRegressor"}})
    for constant, jobs in ((3.0, "2"), (4.0, "1")):
        Path("my_plugin.py").write_text(PLUGIN_TEMPLATE.format(constant))
        process = run_command("run", "trial.yaml", "--plugin", "my_plugin.py", "--jobs", jobs, "--no-report")
        assert process.returncode == 0, process.stderr
        assert set(get_predictions(runoff_cli.open_run("results/trial"), "custom")["simulated"]) == {constant}
    Path("my_plugin.py").write_text(PLUGIN_TEMPLATE.format(5.0))
    process = run_command("predict", "results/trial", "river.csv", "--plugin", "my_plugin.py", "--no-report")
    assert "has changed" in process.stderr
    assert "--plugin my_plugin.py" in runoff("predict", "results/trial", "river.csv", status=2).stderr
    assert "my_plugin" not in sys.modules


@pytest.mark.parametrize("name", ["log", "sqrt"])
@pytest.mark.parametrize("model", ["mlr", "rf"])
def test_target_transform_is_inverted_without_volume_bias(run_scenario, name, model):
    rng = np.random.default_rng(0)
    frame = make_river(6000, "daily")
    signal = (frame["tmean_c"] - 12) / 10
    noise = rng.normal(0, 0.7, len(frame))
    frame["q_mm"] = np.exp(signal + noise) if name == "log" else (2 + signal / 2 + noise) ** 2
    settings = {"n_trees": 20, "max_features": 1} if model == "rf" else {}
    keys = {"data": {"target_unit": "l/s"}, "lags": 0, "split": {"train": 0.5}, "validation": 0}
    results = run_scenario(frame, target_transform=name, models={model: settings}, **keys)
    factor = float(results.table("parameters").query("parameter == 'bias_factor'")["value"].item())
    assert factor > 1.08
    assert abs(results.metrics.query("period == 'test' and model == @model")["pbias"].item()) < 6


def test_each_fold_equals_a_separate_run(run_scenario):
    keys = {"target_lags": 1, "leads": 2, "models": {"knn": {"k": [2, 9]}}}
    results = run_scenario(split={"train": 0.4, "folds": 3}, **keys)
    rows, columns = get_predictions(results, "knn"), ["simulated", "lower", "upper"]
    assert rows.index.equals(DAILY.index[600:].as_unit("s"))
    for fold, start in enumerate((600, 900, 1200), 1):
        split = {"test_from": DAILY.index[start]}
        single_fold = run_scenario(DAILY[: start + 300], name=f"fold{fold}", split=split, **keys)
        np.testing.assert_allclose(rows[rows["fold"] == fold][columns], get_predictions(single_fold, "knn")[columns])
    scores = results.metrics.query("period == 'test' and model == 'knn'")
    assert scores["fold"].fillna(0).tolist() == [0, 1, 2, 3]
    assert scores["rmse"].iloc[0] ** 2 == pytest.approx((scores["rmse"][1:] ** 2).mean())
    last_fold = runoff_cli.predict(results, DAILY).table.set_index("date")["simulated"][DAILY.index[1200:]]
    np.testing.assert_allclose(last_fold, rows["simulated"][-300:])
    assert "pools 3 folds" in runoff_cli.write_report(results).read_text()
    assert len(runoff_cli.compare([results, single_fold], out=results.path.parent, report=False).ranking) == 2


def test_importance_identifies_the_relevant_input_of_each_model_type(run_scenario):
    frame = DAILY.assign(noise=np.random.default_rng(1).normal(size=len(DAILY)))
    results = run_scenario(frame, inputs=["rain_mm", "tmean_c", "noise"], lags="0..6", models=["mlr", "gr4j"])
    table = results.table("importance").set_index(["model", "input"])
    assert set(table.loc["mlr"].index) == {"rain_mm", "tmean_c", "noise"}
    assert abs(table["importance"]["mlr", "noise"]) < 0.03
    assert (table.xs("rain_mm", level="input")["lowest"] > 0.8).all()


def test_linear_model_importance_is_twice_the_explained_variance(run_scenario):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=3000), "b": rng.normal(size=3000)}, make_river(3000, "daily").index)
    frame["q_mm"] = 20 + 2 * frame["a"] + frame["b"] + rng.normal(size=3000)
    table = run_scenario(frame, inputs=["a", "b"], lags=0, data={"target_unit": "l/s"}).table("importance")
    np.testing.assert_allclose(table["importance"], [2 * 4 / 6, 2 * 1 / 6], rtol=0.15)


def test_report_compares_an_optimiser_with_random_search_at_equal_budget(runoff, write_config):
    search = {"estimator": "knn", "k": [1, 40], "population": 3, "iterations": 2}
    models = {"gto_search": search | {"search": "gto"}, "random_search": search | {"search": "random"}}
    output = " ".join(runoff("run", write_config(models=models, repeats=2), "--no-report").stdout.split())
    assert "In 9 evaluations, gto_search's tuning error" in output
    assert "of 2 repeats, which are too few to tell that from noise" in output


def test_built_in_estimator_instance_runs_as_the_built_in_model(write_config, tmp_path):
    def run_model(model, directory_name):
        config = {"extends": str(write_config()), "name": "own", "models": {"neighbours": model}}
        return runoff_cli.run(config, out=tmp_path / directory_name, jobs=1, report=False)

    from_instance = run_model(runoff_cli.KNN(k=3), "instance")
    from_name = run_model({"estimator": "knn", "k": 3}, "name")
    assert from_instance.config["models"]["neighbours"] == {"estimator": "knn", "k": 3, "weights": 1.0}
    assert from_instance.metrics.equals(from_name.metrics)
    with pytest.raises(UserError, match="min_leaf_size"):
        run_model(runoff_cli.RandomForest(min_leaf_size=0), "invalid")
