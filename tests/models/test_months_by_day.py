"""A monthly `hybrid` is simulated at a daily step if the weather is daily."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import runoff_cli
from runoff_cli.data.catchments import find_catchments, load_record
from runoff_cli.errors import UserError
from runoff_cli.execution.plan import plan_catchment
from runoff_cli.execution.task import run_task
from runoff_cli.models.conceptual.columns import DAYS, RAIN, TEMPERATURE
from runoff_cli.models.conceptual.day_pattern import to_daily_table
from runoff_cli.models.conceptual.forcing_arrays import CatchmentClimatology
from runoff_cli.models.hybrid.ensemble import Ensemble
from runoff_cli.models.hybrid.parameters import build_parameter_space
from runoff_cli.store.files import compute_digest
from tests.builders import load_sample, make_config, make_scenario

DAILY = load_sample("fulda")[["precip_mm", "tmean_c", "q_m3s"]]
MONTHLY = DAILY.resample("MS").agg({"precip_mm": "sum", "tmean_c": "mean", "q_m3s": "mean"})
DATA_CONFIG = {"target": "q_m3s", "step": "monthly", "area_km2": 2976.41, "latitude": 50.7}
CONFIG = {"models": ["hybrid", "mlr"], "split": {"train": 0.6}, "lags": 0}


def run_models(output_directory, name, *frames, **overrides):
    files = [output_directory / f"{name}{number}.csv" for number in range(len(frames))]
    for frame, file in zip(frames, files, strict=True):
        frame.to_csv(file)
    settings = make_config(name=name, data=DATA_CONFIG | {"path": list(map(str, files))}, **CONFIG | overrides)
    return runoff_cli.run(settings, out=output_directory, jobs=1, report=False)


def get_hybrid_error(results):
    return 1 - results.metrics.query("model == 'hybrid' and period == 'test'")["nse"].item()


@pytest.fixture(scope="module")
def daily_results(tmp_path_factory):
    return run_models(tmp_path_factory.mktemp("months"), "daily", DAILY)


def build_task(frame, tmp_path, **overrides):
    frame.to_csv(tmp_path / "catchment.csv")
    settings = make_scenario(data=DATA_CONFIG | {"path": str(tmp_path / "catchment.csv")}, **CONFIG | overrides)
    record = load_record(find_catchments(settings.data)[0], settings.requirements)
    return plan_catchment(settings, "catchment", record).tasks[0]


def test_monthly_flow_equals_sum_of_daily_flows(tmp_path):
    task = build_task(DAILY, tmp_path)
    forcing = task.spec.reads.build_forcing(task.experiment.test_pipeline.inputs)
    arrays = CatchmentClimatology.from_forcing(forcing).build_arrays(forcing)
    space = build_parameter_space(forcing, assimilate=False)
    daily_table = to_daily_table(arrays.observed)
    np.testing.assert_allclose(daily_table[:, [RAIN, TEMPERATURE]], DAILY[["precip_mm", "tmean_c"]], atol=1e-9)

    parameters = space.to_values(np.random.default_rng(0).normal(size=(3, len(space.free_names))))
    monthly_flows = Ensemble.from_table(parameters, 3, arrays.warm_up[:, DAYS].mean()).simulate_flows(arrays)
    daily_arrays = replace(arrays, warm_up=to_daily_table(arrays.warm_up), observed=daily_table)
    daily_flows = Ensemble.from_table(parameters, 3, 1.0).simulate_flows(daily_arrays)
    np.testing.assert_allclose(monthly_flows, pd.DataFrame(daily_flows, DAILY.index).resample("MS").sum(), rtol=1e-9)


def test_daily_weather_reduces_monthly_error(daily_results, tmp_path):
    monthly_results = run_models(tmp_path, "monthly", MONTHLY)
    assert get_hybrid_error(daily_results) < 0.7 * get_hybrid_error(monthly_results)
    assert set(monthly_results.metrics["weather_step"]) == {"monthly"}


def test_monthly_flow_file_gives_same_error_as_daily_flow(daily_results, tmp_path):
    mixed_results = run_models(tmp_path, "mixed", DAILY.drop(columns="q_m3s"), MONTHLY[["q_m3s"]])
    assert get_hybrid_error(mixed_results) == pytest.approx(get_hybrid_error(daily_results), rel=1e-3)


def test_metrics_and_report_state_daily_weather_step(daily_results, runoff):
    steps = daily_results.metrics.set_index("model")["weather_step"].to_dict()
    assert steps == {"hybrid": "daily", "mlr": "monthly", "climatology": "monthly"}
    assert "hybrid read the daily weather" in runoff_cli.write_report(daily_results).read_text()


def test_predict_requires_daily_weather_and_reproduces_run(daily_results):
    with pytest.raises(UserError, match="Give a file of daily values"):
        runoff_cli.predict(daily_results, MONTHLY[-12:], model="hybrid")
    assert len(runoff_cli.predict(daily_results, MONTHLY[-12:], model="mlr").table) == 12
    predicted = runoff_cli.predict(daily_results, DAILY["1988":], model="hybrid").table
    expected = daily_results.predictions().query("model == 'hybrid' and period == 'test'")
    np.testing.assert_allclose(predicted["simulated"], expected["simulated"][-12:], rtol=1e-9)


@pytest.mark.parametrize("overrides", [{}, {"future_inputs": ["precipitation"]}], ids=["no forecast", "monthly totals"])
@pytest.mark.parametrize("lead", [0, 2])
def test_daily_values_after_issue_time_affect_neither_fit_nor_prediction(tmp_path, lead, overrides):
    reordered = DAILY.copy()
    reordered.loc["1987":, "precip_mm"] = DAILY["1987":]["precip_mm"].resample("MS").transform(np.sort)
    (original, original_fit), (perturbed, perturbed_fit) = (
        run_task(build_task(frame, tmp_path, leads=lead, target_lags=1, **overrides)) for frame in (DAILY, reordered)
    )
    assert compute_digest(original_fit) == compute_digest(perturbed_fit)
    differs = ~np.isclose(original.series["test"].simulated, perturbed.series["test"].simulated, rtol=1e-7)
    assert MONTHLY.index[original.series["test"].steps[differs.argmax()]] == pd.Timestamp(1987, 1 + lead, 1)
