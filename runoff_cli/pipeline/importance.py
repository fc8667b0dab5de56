"""Permutation importance: the loss of NSE when the values of one input are permuted."""

import numpy as np

from runoff_cli.arrays import Floats, Mask
from runoff_cli.features.batch import PredictionBatch
from runoff_cli.features.inputs import ModelInputs
from runoff_cli.models.folds import sample_rows_evenly
from runoff_cli.pipeline.forecaster import Forecaster

PERMUTATION_COUNT, MAX_IMPORTANCE_ROWS = 5, 500


def compute_permutation_importance(
    forecaster: Forecaster, inputs: ModelInputs, simulated: Floats, rows: Mask
) -> dict[str, Floats]:
    """Compute the permutation importance of each series that a model reads.

    Parameters
    ----------
    forecaster, inputs
        The fitted model and its inputs.
    simulated
        Its prediction without permutation, at every step of the record.
    rows
        Mask of the steps to score. At most `MAX_IMPORTANCE_ROWS` of them are used, evenly spaced.

    Returns
    -------
    dict
        By series name, the decrease in NSE for each of `PERMUTATION_COUNT` permutations. Empty if the observed flow
        is constant.
    """
    steps, predictors, model = np.flatnonzero(rows), forecaster.predictors, forecaster.fitted_model
    batch = PredictionBatch(steps[sample_rows_evenly(len(steps), MAX_IMPORTANCE_ROWS)])
    observed, names = inputs.record.flow[batch.steps], predictors.get_weather_names(inputs)
    names += [inputs.record.target] if predictors.uses_flow(inputs.features) else []
    unpermuted_mse = np.mean((simulated[batch.steps] - observed) ** 2)
    importances: dict[str, Floats] = {}
    for name in names if np.ptp(observed) else ():
        rng = np.random.default_rng(0)
        predictions = [predictors.predict_permuted(model, inputs, batch, name, rng) for _ in range(PERMUTATION_COUNT)]
        flows = forecaster.to_flow(np.array(predictions).reshape(PERMUTATION_COUNT, -1))
        importances[name] = (np.mean((flows - observed) ** 2, axis=1) - unpermuted_mse) / observed.var()
    return importances
