"""Both GTO searches at the size of the Ouahrane paper, against mealpy with scikit-learn."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from benchmarks import peer_pipeline
from benchmarks.harness import Comparison, time_call
from benchmarks.synthetic import generate_ouahrane_record
from runoff_cli.models.folds import Folds
from runoff_cli.models.registry import get_model_specs
from runoff_cli.models.tuning import tune_hyperparameters

N_ROWS, N_FEATURES = 362, 60
PEER = "mealpy with scikit-learn"


def measure_speed() -> Iterator[Comparison]:
    record = generate_ouahrane_record()
    flow = record.pop("q_mm").to_numpy()[24:][:N_ROWS]
    lagged = pd.concat([record.shift(lag) for lag in range(25)], axis=1).to_numpy()[24:][:N_ROWS]
    features = np.ascontiguousarray(PCA(N_FEATURES, svd_solver="full").fit_transform(scale(lagged)))
    folds = Folds(features, flow, tuple(range(62, N_ROWS + 1, 60)))
    for model, target_speedup in (("knn", 15), ("lssvm", 8)):
        workload = f"{model.upper()}-GTO, 30 x 100, {N_ROWS} rows, {N_FEATURES} features"
        spec = get_model_specs()[f"{model}_gto"]
        seconds, result = time_call(partial(tune_hyperparameters, spec, folds, seed=0, floor=0.0), 2)
        if not find_spec("mealpy"):
            yield Comparison(workload, PEER, target_speedup, seconds, None)
            continue
        peer_seconds, (_, peer_rmse) = time_call(
            partial(peer_pipeline.run_gto, model, features, flow), 1, warm_up=False
        )
        rmse = result.history[-1].score
        agreement = f"RMSE reached: {rmse:.2f} against {peer_rmse:.2f}"
        yield Comparison(workload, PEER, target_speedup, seconds, peer_seconds, agreement, rmse <= 1.02 * peer_rmse)
