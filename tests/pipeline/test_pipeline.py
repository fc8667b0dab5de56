"""Rows, lags, splits and gaps, verified against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from runoff_cli.execution.plan import plan_catchment
from runoff_cli.execution.task import run_task
from runoff_cli.features.batch import PredictionBatch
from runoff_cli.splitters.shuffled import iter_shuffled_splits
from tests.builders import make_record, make_river, make_scenario


def make_plan(frame, step="daily", **keys):
    return plan_catchment(make_scenario(**keys), "river", make_record(frame, step))


def make_monthly_pipeline(frame, **keys):
    return make_plan(frame, "monthly", **keys).tasks[0].experiment.test_pipeline


def build_candidates(pipeline):
    return pipeline.inputs.build_candidates(PredictionBatch.from_mask(pipeline.scorable_rows))


@pytest.mark.parametrize("lead", [0, 1, 3])
def test_regression_matches_a_manually_lagged_one(lead):
    frame = make_river(500, "daily")
    frame.iloc[[40, 41, 450], 2] = np.nan
    columns = [frame[name].shift(lead + lag) for name in ("rain_mm", "tmean_c") for lag in (0, 2)]
    columns += [frame["q_mm"].shift(max(lead, 1) + lag - 1) for lag in (1, 2)]
    table = pd.concat([*columns, frame["q_mm"]], axis=1, ignore_index=True).reset_index(drop=True).dropna()
    training, test = table.loc[: 400 - max(lead, 1)].to_numpy(), table.loc[400:]
    expected = LinearRegression().fit(training[:, :-1], training[:, -1]).predict(test.to_numpy()[:, :-1])

    tasks = {task.model: task for task in make_plan(frame, lags=[0, 2], target_lags="1..2", leads=lead).tasks}
    actual, persistence = (run_task(tasks[name])[0].series["test"] for name in ("mlr", "persistence"))
    assert actual.steps.tolist() == persistence.steps.tolist() == test.index.tolist()
    np.testing.assert_allclose(actual.simulated, expected.clip(0), atol=1e-9)
    np.testing.assert_array_equal(persistence.simulated, test[4])


def test_climatology_is_the_monthly_training_mean():
    frame = make_river(240)
    actual = run_task(make_plan(frame, "monthly").tasks[-1])[0].series["test"]
    means = frame["q_mm"][:192].groupby(lambda date: date.month).mean()
    np.testing.assert_allclose(actual.simulated, means[frame.index[192:].month])


def test_gap_is_imputed_with_climatology_and_scored_up_to_max_gap():
    frame = make_river(240)
    frame.iloc[200:206, 0] = np.nan
    pipeline = make_monthly_pipeline(frame, lags=0)
    assert np.flatnonzero(~pipeline.scorable_rows).tolist() == [203, 204, 205]
    assert build_candidates(pipeline)[200, 0] == pytest.approx(frame["rain_mm"].iloc[200 % 12 : 192 : 12].mean())


def test_weather_before_the_first_flow_is_warm_up():
    frame = make_river(300)
    frame.iloc[:100, 2] = np.nan
    pipeline = make_monthly_pipeline(frame, lags="0..24")
    assert (pipeline.training.sum(), pipeline.held_out.sum()) == (160, 40)


def test_random_split_depends_on_the_seed_and_not_on_the_lags():
    def get_held_out_mask(**keys):
        return make_monthly_pipeline(make_river(), protocols={"shuffled": {"split": "random"}}, **keys).split.held_out

    assert get_held_out_mask(lags=0).sum() == 48
    assert np.array_equal(get_held_out_mask(lags=0), get_held_out_mask(lags="0..24", emd={"max_num_imf": 2}))
    assert not np.array_equal(get_held_out_mask(seed=0), get_held_out_mask(seed=1))


@pytest.mark.parametrize("training_fraction", [0.5, 0.7, 0.85])
def test_random_split_rotations_hold_out_every_date(training_fraction):
    periods = make_plan(make_river(), "monthly", split={"train": training_fraction}).periods
    assert np.any([split.held_out for split in iter_shuffled_splits(periods, 0, 3)], axis=0).all()


def test_causal_and_whole_record_decompositions_score_the_same_dates():
    protocols = {"strict": {}, "whole": {"decompose": "whole_record"}}
    tasks = make_plan(make_river(), "monthly", emd={"max_num_imf": 2}, protocols=protocols).tasks
    causal, whole_record = tasks[0].experiment.test_pipeline, tasks[-1].experiment.test_pipeline
    assert np.array_equal(causal.scorable_rows, whole_record.scorable_rows)


@pytest.mark.parametrize("variant", ["last_values", "one_window"])
def test_lagged_modes_sum_to_the_lagged_input(variant):
    frame = make_river()
    pipeline = make_monthly_pipeline(frame, lags=[0, 5], leads=2, emd={"max_num_imf": 3, "variant": variant})
    summed = build_candidates(pipeline).reshape(-1, 2, 4, 2).sum(axis=2)
    np.testing.assert_allclose(summed[:, 0, 1], frame["rain_mm"].shift(7)[pipeline.scorable_rows], atol=1e-8)


def test_correlation_filter_uses_absolute_r_unless_r_signed():
    frame = make_river()
    r = frame[:192].corr()["q_mm"][:2].to_numpy()
    assert r[1] < -0.2 < 0.2 < r[0]
    for signed, expected_mask in ((False, [True, True]), (True, [True, False])):
        selection = make_monthly_pipeline(frame, lags=0, r_threshold=0.2, r_signed=signed).preprocessor.selection
        np.testing.assert_allclose(selection.correlations, r)
        assert selection.selected_mask.tolist() == expected_mask


@pytest.mark.parametrize("keys", [{}, {"pca": {"variance": 1}}, {"pca": {"components": 500}}])
def test_predictions_are_finite_with_more_features_than_rows(keys):
    models = {"mlr": {}, "mnlr": {}, "knn": {}, "lssvm": {}, "m5": {}, "mars": {}}
    plan = make_plan(make_river(130), "monthly", lags="0..24", emd={"max_num_imf": 5}, models=models, **keys)
    for task in plan.tasks:
        assert build_candidates(task.experiment.test_pipeline).shape == (71, 300)
        assert np.isfinite(run_task(task)[0].series["test"].simulated).all()


def test_repeats_of_a_deterministic_model_are_one_task():
    plan = make_plan(make_river(), "monthly", repeats=3, models={"mlr": {}, "ann": {}})
    assert [task.model for task in plan.distinct_tasks] == ["mlr", "ann", "climatology", "ann", "ann"]


def test_negative_predictions_are_clipped_only_if_non_negative():
    frame = make_river().assign(q_mm=lambda frame: frame["q_mm"] ** 3)
    minima = [
        run_task(make_plan(frame, "monthly", non_negative=clip).tasks[0])[0].series["train"].simulated.min()
        for clip in (True, False)
    ]
    assert minima[1] < minima[0] == 0
