"""Training of a network that predicts a catchment's model parameters from its climate indices.

The loss is the error of the flow simulated with those parameters. Its gradient comes from finite differences, one
per SIMD lane of the kernel, and is backpropagated through the network to Adam (Kingma and Ba 2015).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.calibration import FINITE_DIFFERENCE_STEP, ParameterSpace
from runoff_cli.models.conceptual.forcing_arrays import CatchmentClimatology, ForcingArrays
from runoff_cli.models.hybrid.ensemble import Ensemble
from runoff_cli.models.hybrid.library import ParameterNetwork, compute_seasonal_signs
from runoff_cli.models.hybrid.network import Adam
from scripts.library_builder.catchments import DonorCatchment

# These hyperparameters were chosen by holding out catchments, later years and whole sources.
HIDDEN_UNITS = (48, 48)
UPDATE_COUNT, BATCH_SIZE = 1600, 16
WINDOW_YEARS = 3  # simulated for each catchment in a batch
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.02
INPUT_NOISE_STD = 0.25  # in standard deviations of the indices; prevents overfitting to single catchments
PRIOR_PRECISION = 0.012  # shrinks each coordinate towards its default
FLOW_OFFSET = 3.0  # errors are computed on sqrt(flow + FLOW_OFFSET * mean flow)
LOSS_EPSILON = 0.07  # the loss is log(1 - NSE + LOSS_EPSILON)
MAX_GRADIENT_NORM = 4.0  # each catchment's gradient is clipped to this norm


class _CatchmentLoss:
    """The loss of one catchment as a function of the model parameters."""

    def __init__(self, catchment: DonorCatchment, space: ParameterSpace) -> None:
        forcing = catchment.to_forcing()
        self.catchment, self.space = catchment, space
        self.signs = compute_seasonal_signs(space.free_names, catchment.descriptors)
        climatology = CatchmentClimatology.from_forcing(forcing)
        arrays, self.mean_flow = climatology.build_arrays(forcing), climatology.mean_flow
        self.weather, self.warm_up_steps = np.vstack([arrays.warm_up, arrays.observed]), len(arrays.warm_up)
        self.offset = FLOW_OFFSET * np.nanmean(catchment.flow) + 1e-3
        self.observed = np.sqrt(catchment.flow + self.offset)
        self.gauged_steps, self.variance = np.flatnonzero(np.isfinite(catchment.flow)), np.nanvar(self.observed) + 1e-9

    def compute_gradient(self, point: Floats, rng: Generator) -> Floats:
        """Compute the clipped gradient at `point`, over a random window of `WINDOW_YEARS` years."""
        length = self.catchment.count_steps(WINDOW_YEARS)
        start = max(min(int(rng.choice(self.gauged_steps)) - length // 2, len(self.observed) - length), 0)
        warm_up, weather = np.split(self.weather[start : start + self.warm_up_steps + length], [self.warm_up_steps])
        points = self.signs * (point + np.vstack([0 * point, FINITE_DIFFERENCE_STEP * np.eye(len(point))]))
        ensemble = Ensemble.from_table(self.space.to_values(points), len(points), self.mean_flow)
        observed = self.observed[start : start + length]
        rows = np.isfinite(observed)
        flows = np.sqrt(ensemble.simulate_flows(ForcingArrays(warm_up, weather, weather, lead=0))[rows] + self.offset)
        errors, jacobian = flows[:, 0] - observed[rows], (flows[:, 1:] - flows[:, :1]) / FINITE_DIFFERENCE_STEP
        gradient = 2 * errors @ jacobian / (errors @ errors + LOSS_EPSILON * len(errors) * self.variance)
        return gradient / max(1.0, float(np.linalg.norm(gradient)) / MAX_GRADIENT_NORM)


def train_network(
    catchments: Sequence[DonorCatchment], indices: Floats, space: ParameterSpace, seed: int, n_updates: int
) -> ParameterNetwork:
    """Train a network for `n_updates` batches. `indices` are standardised, with one row per catchment."""
    rng, losses = np.random.default_rng(seed), [_CatchmentLoss(catchment, space) for catchment in catchments]
    widths = indices.shape[1], *HIDDEN_UNITS
    weights = [
        np.vstack([rng.standard_normal((n_in, n_out)) / np.sqrt(n_in), np.zeros(n_out)])
        for n_in, n_out in pairwise(widths)
    ]
    network = ParameterNetwork((*weights, np.zeros((widths[-1] + 1, len(space.free_names)))))
    adam = Adam(network.weights, LEARNING_RATE, n_updates)
    for _ in range(n_updates):
        batch = rng.integers(len(catchments), size=BATCH_SIZE)
        *inputs, points = network.compute_activations(rng.normal(indices[batch], INPUT_NOISE_STD))
        point_gradients = [
            losses[index].compute_gradient(point, rng) for index, point in zip(batch, points, strict=True)
        ]
        delta = (np.array(point_gradients) + PRIOR_PRECISION * points) / BATCH_SIZE
        gradients: list[Floats] = []
        for layer, values in zip(network.weights[::-1], inputs[::-1], strict=True):
            gradients.insert(0, np.vstack([values.T @ delta, delta.sum(axis=0)]))
            delta = delta @ layer[:-1].T * (1 - values**2)
        learning_rate = adam.apply_gradients(gradients)
        for layer in network.weights:
            layer[:-1] *= 1 - learning_rate * WEIGHT_DECAY
    return network
