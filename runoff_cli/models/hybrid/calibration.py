"""Calibration of the hybrid model's ensemble members by randomised maximum likelihood.

Each member minimises its residuals plus its distance from its own sample of the prior, with its own random weights
on blocks of the record. Members then differ where the data do not constrain them, as posterior samples would.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.calibration import ParameterSpace, solve_least_squares
from runoff_cli.models.conceptual.columns import DAYS
from runoff_cli.models.conceptual.forcing_arrays import MIN_FLOW, ForcingArrays
from runoff_cli.models.conceptual.memoization import memoize_by_content
from runoff_cli.models.conceptual.simulation import run_simulation
from runoff_cli.models.hybrid.library import Prior
from runoff_cli.models.hybrid.states import initialize_run
from runoff_cli.models.hybrid.stores import run_stores
from runoff_cli.timeseries.steps import DAYS_PER_YEAR

# These settings were tuned by leave-one-out cross-validation on the library's catchments, scored on later years.
BLOCK_DAYS = 90  # length of the blocks to which each member assigns random weights
RECENCY_DECAY_DAYS = 3650  # e-folding age of an observation's weight, since catchments and gauges drift
DECORRELATION_DAYS = 31  # observations at least this far apart count as independent
SPIN_UP_YEARS = 3  # simulated before the first observation; earlier weather no longer affects the state
TOLERANCE = 1e-3  # calibration stops once an iteration reduces the cost (a log squared error) by less than this


@dataclass(frozen=True)
class CalibrationSettings:
    """Hyperparameters of an ensemble's calibration.

    Attributes
    ----------
    likelihood_weight
        Number of independent observations that one day of flow represents. It weights the data against the prior.
    max_iterations
        Maximum number of Levenberg-Marquardt iterations per member.
    prior_scale
        Standard deviation of the members' prior samples, relative to that of the prior.
    weight_shape
        Shape of the gamma distribution of the block weights. A larger value gives more uniform weights.
    flow_offsets
        Members fit sqrt(flow + offset x mean flow), cycling through these offsets. A small offset emphasises low
        flows, and a large one floods.
    """

    likelihood_weight: float
    max_iterations: int
    prior_scale: float = 1.0
    weight_shape: float = 1.0
    flow_offsets: tuple[float, ...] = (1.0, 8.0)


FREE_RUNNING_SETTINGS = CalibrationSettings(likelihood_weight=0.08, max_iterations=18)
ASSIMILATION_SETTINGS = CalibrationSettings(likelihood_weight=0.4, max_iterations=12, prior_scale=0.7, weight_shape=2.0)


def compute_recency_weights(flow: Floats, weather: Floats) -> Floats:
    """Compute sample weights that decay exponentially with age.

    Parameters
    ----------
    flow
        Observed flow. It is NaN at the steps that are excluded from fitting.
    weather
        Weather table of the same steps, which gives their lengths.

    Returns
    -------
    Floats
        The weight of each step: 1 at the last observation, less before it, and 0 where `flow` is NaN.
    """
    is_observed, elapsed_days = ~np.isnan(flow), np.cumsum(weather[:, DAYS])
    return is_observed * np.exp(-np.abs(elapsed_days[is_observed][-1] - elapsed_days) / RECENCY_DECAY_DAYS)


def compute_effective_sample_size(flow: Floats, weather: Floats) -> float:
    """Compute the length of a continuous daily record that is as informative as the observations.

    Each observation counts as the square root of the days since the previous one, capped at `DECORRELATION_DAYS`.

    Parameters
    ----------
    flow
        Observed flow. It is NaN at the steps that are excluded from fitting.
    weather
        Weather table of the same steps, which gives their lengths.

    Returns
    -------
    float
        The equivalent length in days.
    """
    elapsed_days = np.cumsum(weather[:, DAYS])[~np.isnan(flow)]
    return float(np.sqrt(np.minimum(np.diff(elapsed_days, prepend=-np.inf), DECORRELATION_DAYS)).sum())


@memoize_by_content
def calibrate_members(
    space: ParameterSpace,
    prior: Prior,
    warm_up: Floats,
    weather: Floats,
    flow: Floats,
    initial_points: Floats,
    settings: CalibrationSettings,
    seed: int,
) -> Floats:
    """Calibrate one ensemble member per row of `initial_points`.

    Parameters
    ----------
    space, prior
        Parameters to calibrate, and the prior distribution of their coordinates.
    warm_up, weather
        Weather tables of the warm-up and the training period.
    flow
        Observed flow in mm per step. It is NaN at the steps that are excluded from fitting.
    initial_points
        Leading coordinates from an earlier calibration, of shape (members, k), where k may be 0. The remaining
        coordinates start at the member's prior sample.
    settings
        Hyperparameters of the calibration.
    seed
        Seed of the prior samples and the block weights.

    Returns
    -------
    Floats
        Coordinates of shape (members, free parameters).
    """
    step_days, observed_rows = weather[:, DAYS].mean(), np.flatnonzero(~np.isnan(flow))
    skipped_years = max(int(observed_rows[0] * step_days / DAYS_PER_YEAR) - SPIN_UP_YEARS, 0)
    rows = slice(round(skipped_years * DAYS_PER_YEAR / step_days), observed_rows[-1] + 1)
    arrays, flow = ForcingArrays(warm_up, weather[rows], weather[rows], lead=0), flow[rows]
    block_indices = (np.arange(len(flow)) * step_days // BLOCK_DAYS).astype(int)
    recency_weights, mean_flow = compute_recency_weights(flow, arrays.observed), max(float(np.nanmean(flow)), MIN_FLOW)
    sample_size = settings.likelihood_weight * compute_effective_sample_size(flow, arrays.observed)
    precision = np.linalg.inv(prior.covariance) / sample_size
    solve = partial(solve_least_squares, max_iterations=settings.max_iterations, tolerance=TOLERANCE)

    def compute_residuals(offset: float, root_flow: Floats, root_weights: Floats, points: Floats) -> Floats:
        residuals = run_simulation(run_stores, *initialize_run(space.to_values(points), mean_flow, warm_up), arrays)
        np.sqrt(np.add(residuals, offset, out=residuals), out=residuals)
        residuals -= root_flow[:, None]
        residuals *= root_weights[:, None]
        return residuals[:, : len(points)]

    member_points, cholesky = [], np.linalg.cholesky(prior.covariance)
    for member_index, leading_coordinates in enumerate(initial_points):
        rng = np.random.default_rng([seed, member_index])
        # Sampled before the weights, so that it does not depend on the length of the record.
        prior_sample = prior.mean + settings.prior_scale * cholesky @ rng.standard_normal(len(cholesky))
        weights = rng.gamma(settings.weight_shape, size=block_indices.max() + 1)[block_indices] * recency_weights
        offset = mean_flow * settings.flow_offsets[member_index % len(settings.flow_offsets)]
        objective = partial(compute_residuals, offset, np.sqrt(np.fmax(flow, 0) + offset), np.sqrt(weights))
        initial_point = np.concatenate([leading_coordinates, prior_sample[len(leading_coordinates) :]])
        member_points.append(solve(objective, initial_point, prior_mean=prior_sample, prior_precision=precision))
    return np.array(member_points)
