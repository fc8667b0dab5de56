"""Simulation and forecasting with any water-balance kernel."""

from collections.abc import Callable, Iterator

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.forcing_arrays import ForcingArrays

# Maps (parameters, state, weather table) to the flow of each row, and advances the state in place.
type Kernel = Callable[[np.ndarray, np.ndarray, Floats], Floats]


def run_simulation(kernel: Kernel, parameters: np.ndarray, state: np.ndarray, arrays: ForcingArrays) -> Floats:
    """Simulate flow from the observed weather, after warm-up.

    Parameters
    ----------
    kernel, parameters
        The compiled model and its parameter record.
    state
        State before warm-up. It is not modified.
    arrays
        Warm-up and observed weather.

    Returns
    -------
    Floats
        The kernel's flow in mm, with one row per time step.
    """
    state = state.copy()
    kernel(parameters, state, arrays.warm_up)
    return kernel(parameters, state, arrays.observed)


def iter_forecasts(
    kernel: Kernel, parameters: np.ndarray, state: np.ndarray, arrays: ForcingArrays, lag: int = 0
) -> Iterator[tuple[Floats, np.ndarray]]:
    """Forecast each case up to step t from the state at step t - lead.

    Parameters
    ----------
    kernel, parameters
        The compiled model and its parameter record.
    state
        State before warm-up. It is not modified.
    arrays
        Weather tables, lead time and cases.
    lag
        Number of steps from t to the case's target step.

    Yields
    ------
    flows : Floats
        Flows of the steps after t - lead, ending at t. At lead 0, the latest simulated flows, also ending at t.
    state : np.ndarray
        State at t. The next iteration overwrites it.
    """
    state, lead, next_step = state.copy(), arrays.lead, 0
    flows = kernel(parameters, state, arrays.warm_up)
    forecast_state = state.copy()
    for case_index, t in enumerate((arrays.steps - lag).tolist()):
        if t - lead >= next_step:
            flows, next_step = kernel(parameters, state, arrays.observed[next_step : t - lead + 1]), t - lead + 1
        if lead == 0 or t < 0:
            yield flows, state
        else:
            forecast_state[:] = state
            yield kernel(parameters, forecast_state, arrays.get_trajectory(case_index, t, lag)), forecast_state
