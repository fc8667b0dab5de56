"""Calibration of every donor catchment, and estimation of the covariance of the parameters.

The first round's prior is centred on the default parameters. Each later round takes its prior from the previous one,
as in stochastic expectation-maximisation, so similar catchments constrain the parameters that one record cannot.
"""

from dataclasses import replace

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.calibration import ParameterSpace
from runoff_cli.models.conceptual.forcing_arrays import CatchmentClimatology
from runoff_cli.models.hybrid.calibration import FREE_RUNNING_SETTINGS, calibrate_members
from runoff_cli.models.hybrid.library import DonorLibrary, Prior, compute_seasonal_signs
from scripts.library_builder.catchments import DonorCatchment

ROUND_COUNT = 3
PARAMETER_SET_COUNT = 2  # per catchment
CALIBRATION_YEARS = {"daily": 10, "monthly": 25}  # the most recent years that have flow
# With the full ensemble spread of a user's calibration, the covariance would grow in every round.
DONOR_SETTINGS = replace(FREE_RUNNING_SETTINGS, max_iterations=12, prior_scale=0.85, weight_shape=2.0)
COVARIANCE_JITTER = 0.01  # keeps the covariance invertible when there are few catchments


def calibrate_donor(
    catchment: DonorCatchment, seed: int, *, space: ParameterSpace, library: DonorLibrary | None
) -> Floats:
    """Return `PARAMETER_SET_COUNT` calibrated points, with the seasonal signs of the northern hemisphere.

    The prior comes from the donors in `library`, or from the default parameters if `library` is None.
    """
    forcing, descriptors, flow = catchment.to_forcing(), catchment.descriptors, catchment.flow.copy()
    flow[np.flatnonzero(np.isfinite(flow))[: -catchment.count_steps(CALIBRATION_YEARS[catchment.step])]] = np.nan
    arrays = CatchmentClimatology.from_forcing(forcing).build_arrays(forcing)
    prior = library.find_donors(descriptors).build_prior(space) if library else Prior.from_defaults(space)
    points = calibrate_members(
        space, prior, arrays.warm_up, arrays.observed, flow, np.empty((PARAMETER_SET_COUNT, 0)), DONOR_SETTINGS, seed
    )
    return points * compute_seasonal_signs(space.free_names, descriptors)


def update_library(library: DonorLibrary, catchments: list[DonorCatchment], points: Floats) -> DonorLibrary:
    """Return `library` with the calibrated `points` and their covariance about each catchment's prior mean.

    The points are stored as float16, whose rounding error is far below the uncertainty of a calibration.
    """
    library = replace(library, points=points.astype(np.float16))
    prior_means = np.array([library.find_donors(catchment.descriptors).prior_mean for catchment in catchments])
    deviations = np.concatenate(points - prior_means[:, None])
    covariance = deviations.T @ deviations / len(deviations) + COVARIANCE_JITTER * np.eye(deviations.shape[1])
    return replace(library, covariance=covariance)
