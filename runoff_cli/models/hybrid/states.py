"""Initialization and inspection of the state of the hybrid's water-balance model."""

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.columns import DAYS
from runoff_cli.models.hybrid.stores import LANES, PARAMETER_DTYPE, SLOT_COUNT, STATE_DTYPE, STORES


def initialize_run(members: Floats, mean_flow: float, warm_up: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Build the parameter and state records of `run_stores`.

    Parameters
    ----------
    members
        Parameter values of shape (members, parameters). They are repeated to fill all lanes.
    mean_flow
        Mean flow in mm per step.
    warm_up
        Weather table of the warm-up, which gives the length of a step.

    Returns
    -------
    parameters : np.ndarray
        One record of `PARAMETER_DTYPE`.
    state : np.ndarray
        One record of `STATE_DTYPE`, before warm-up. The soil is 50% full, the routing store is 30% full, and the
        groundwater outflow is half of `mean_flow`.
    """
    parameters = np.resize(members, (LANES, members.shape[1])).T.ravel().view(PARAMETER_DTYPE)
    state = np.zeros(1, STATE_DTYPE)
    state["soil"] = 0.5
    state["routing"] = 0.3 * parameters["routing_capacity"]
    state["ground"] = 0.5 * (mean_flow / warm_up[:, DAYS].mean()) * parameters["ground_days"]
    return parameters, state


def compute_storage(parameters: np.ndarray, state: np.ndarray) -> dict[str, Floats]:
    """Compute the water content of every store.

    Parameters
    ----------
    parameters, state
        Records of `run_stores`.

    Returns
    -------
    dict[str, Floats]
        Storage in mm by store name, with one value per lane.
    """
    p, s = parameters[0], state[0]
    in_transit = (s["delayed"] + s["direct"]).reshape(SLOT_COUNT, LANES)[1:].sum(axis=0)
    derived_storage = {"snow": s["snow"], "soil": s["soil"] * p["soil_capacity"], "in_transit": in_transit}
    return derived_storage | {name: s[name] for name in STORES}
