"""A multilayer perceptron with two hidden layers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from runoff_cli.arrays import Floats
from runoff_cli.models.spec import ModelSpec
from runoff_cli.models.statistical.base import TableRegressor, standardise_target
from runoff_cli.models.statistical.fitted.layers import DenseNetwork
from runoff_cli.search.grid import Grid
lazy from runoff_cli.models.statistical.ann.kernels import TrainingProblem, train_network


@dataclass(kw_only=True, eq=False, repr=False)
class ANN(TableRegressor):
    """A multilayer perceptron with two hidden tanh layers, trained by L-BFGS.

    The loss and the initial weights are those of scikit-learn's `MLPRegressor`.

    Parameters
    ----------
    hidden
        Number of units in each hidden layer.
    alpha
        Strength of the L2 penalty on the weights.
    max_iter
        Maximum number of L-BFGS iterations.
    random_state
        Seed of the initial weights.
    """

    hidden: tuple[PositiveInt, PositiveInt] = (10, 7)
    alpha: NonNegativeFloat = 1.0
    max_iter: PositiveInt = 100
    random_state: int | None = None

    def _fit_form(self, features: Floats, target: Floats) -> DenseNetwork:
        scaled, mean, std = standardise_target(target)
        layers = _init_layers((features.shape[1], *self.hidden, 1), self.random_state)
        flat = np.concatenate([layer.ravel() for layer in layers])
        is_weight = np.concatenate([np.tile(np.arange(layer.shape[1])[::-1] > 0, len(layer)) for layer in layers])
        inputs = np.ascontiguousarray(np.vstack([features.T, np.ones(len(target))]))
        penalties = is_weight * (self.alpha / len(target))
        problem = TrainingProblem(inputs, scaled, penalties, (len(layers[0]), len(layers[1])))
        self.n_iter_ = train_network(flat, problem, self.max_iter)
        parts = np.split(flat, np.cumsum([layer.size for layer in layers[:-1]]))
        trained = [part.reshape(layer.shape) for part, layer in zip(parts, layers, strict=True)]
        *weights, last_weights = (layer[:, :-1].T.copy() for layer in trained)
        *biases, last_bias = (layer[:, -1].copy() for layer in trained)
        return DenseNetwork((*weights, last_weights * std), (*biases, last_bias * std + mean))


def _init_layers(widths: tuple[int, ...], seed: Any) -> list[Floats]:
    """Draw Glorot-uniform layers (Glorot and Bengio 2010), each with one row per unit and the bias last."""
    rng = seed if isinstance(seed, np.random.RandomState) else np.random.RandomState(seed)
    return [rng.uniform(-1, 1, (n_in + 1, n_out)).T * np.sqrt(6 / (n_in + n_out)) for n_in, n_out in pairwise(widths)]


SPECS = (
    ModelSpec(
        "ann",
        "Neural network with two hidden layers",
        ANN,
        Grid(hidden=((1, 5), (7, 7), (10, 7), (12, 4), (15, 4)), alpha=(1.0, 5.0, 25.0)),
        max_tuning_rows=3000,
        cost=2.0,
    ),
)
