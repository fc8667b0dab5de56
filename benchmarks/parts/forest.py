"""Gola's random forest grid, against GridSearchCV on the same five folds."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import runoff_cli
from benchmarks.harness import REPOSITORY, Comparison, time_call
from runoff_cli.execution.plan import Plan


def measure_speed() -> Iterator[Comparison]:
    plan = Plan(runoff_cli.load_config(REPOSITORY / "configs" / "gola.yaml"))
    task = next(task for task in plan.sample.tasks if task.model == "rf")
    pipeline, values = task.experiment.test_pipeline, task.spec.search.values
    features, flow = pipeline.get_predictors(task.spec).build_training_data(pipeline.inputs, pipeline.training)
    grid = GridSearchCV(
        RandomForestRegressor(min_samples_leaf=3, random_state=0),
        {"n_estimators": values["n_trees"], "max_features": values["max_features"]},
        scoring="neg_mean_squared_error",
        cv=TimeSeriesSplit(5),
        refit=False,
    )
    seconds, result = time_call(lambda: pipeline.tune_hyperparameters(task.spec, 0), 1, warm_up=False)
    peer_seconds, _ = time_call(lambda: grid.fit(features, flow), 1, warm_up=False)
    rmse, peer_rmse = min(trial.score for trial in result.history), np.sqrt(-grid.best_score_)
    workload = f"Gola's forest grid, {task.spec.search.candidate_count} forests, {len(flow):,} rows"
    agreement = f"Best RMSE: {rmse:.3f} against {peer_rmse:.3f}"
    yield Comparison(workload, "GridSearchCV", 3, seconds, peer_seconds, agreement, rmse <= 1.02 * peer_rmse)
