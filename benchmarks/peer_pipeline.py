"""Scenario 4 implemented directly with PyEMD, mealpy and scikit-learn.

`python -m benchmarks.peer_pipeline FILE` prints each model's test NSE.
"""

import json
import sys

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
lazy from mealpy import FloatVar
lazy from mealpy.swarm_based.AGTO import OriginalAGTO
lazy from PyEMD import EMD


def predict_knn(position, features, flow, test_features):
    """Fit and predict with KNN. `position` holds the neighbour count, then one weight per feature."""
    regressor = KNeighborsRegressor(round(position[0]), weights="distance")
    return regressor.fit(features * position[1:], flow).predict(test_features * position[1:])


def predict_lssvm(position, features, flow, test_features):
    """Fit and predict with kernel ridge regression on centred flow, scikit-learn's closest model to LSSVM.

    `position` holds log10 of gamma and of sigma.
    """
    gamma, sigma = 10**position
    regressor = KernelRidge(alpha=1 / gamma, kernel="rbf", gamma=0.5 / sigma**2)
    return regressor.fit(features, flow - flow.mean()).predict(test_features) + flow.mean()


PREDICTORS = {"knn": predict_knn, "lssvm": predict_lssvm}


def run_gto(model_name, features, flow):
    """Return the best position after 100 GTO iterations with a population of 30, and its cross-validated RMSE."""
    predict, folds = PREDICTORS[model_name], list(TimeSeriesSplit(5).split(features))

    def compute_pooled_rmse(position):
        errors = [
            predict(position, features[train], flow[train], features[test]).clip(0) - flow[test]
            for train, test in folds
        ]
        return np.sqrt(np.mean(np.concatenate(errors) ** 2))

    feature_count = features.shape[1]
    low, high = ([1] + [0] * feature_count, [15] + [1] * feature_count) if model_name == "knn" else ([-1, -1], [3, 2])
    problem = {"obj_func": compute_pooled_rmse, "bounds": FloatVar(low, high), "minmax": "min", "log_to": None}
    best = OriginalAGTO(epoch=100, pop_size=30).solve(problem, seed=0)
    return best.solution, best.target.fitness


def compute_causal_modes(series):
    """Return, for each step, the last values of four modes and the residue of a window of up to 360 steps."""
    modes = np.full((len(series), 5), np.nan)
    for t in range(35, len(series)):
        window, emd = series[max(0, t - 359) : t + 1], EMD()
        emd.emd((window - window.mean()) / window.std(), max_imf=4)
        last_values = emd.get_imfs_and_residue()[0][:, -1] * window.std()
        modes[t] = [*last_values, *[0] * (4 - len(last_values)), window[-1] - last_values.sum()]
    return pd.DataFrame(modes)


def main(path):
    record = pd.read_csv(path).drop(columns="date")
    flow = record.pop("q_mm").to_numpy()
    modes = pd.concat([compute_causal_modes(record[name].to_numpy()) for name in record], axis=1)
    table = pd.concat([modes.shift(lag) for lag in range(25)], axis=1).to_numpy()
    first_row, test_start = 35 + 24, round(0.7 * len(flow))
    for start, stop in ((int(0.75 * test_start), test_start), (test_start, len(flow))):  # validation, then test
        train_flow = flow[first_row:start]
        is_selected = np.abs(pd.DataFrame(table[first_row:start]).corrwith(pd.Series(train_flow))).to_numpy() >= 0.1
        preprocessor = make_pipeline(StandardScaler(), PCA(0.99))
        features = preprocessor.fit_transform(table[first_row:start, is_selected])
        test_features = preprocessor.transform(table[start:stop, is_selected])
        scores = {}
        for name, predict in PREDICTORS.items():
            position, _ = run_gto(name, features, train_flow)
            simulated = predict(position, features, train_flow, test_features).clip(0)
            scores[f"{name}_gto"] = r2_score(flow[start:stop], simulated)
    print(json.dumps(scores))


if __name__ == "__main__":
    main(sys.argv[1])
