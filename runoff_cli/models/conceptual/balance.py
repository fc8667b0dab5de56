"""Tabulation of a water-balance model's stores and fluxes."""

from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from runoff_cli.models.conceptual.columns import RAIN
from runoff_cli.models.conceptual.forcing_arrays import ForcingArrays
from runoff_cli.models.conceptual.simulation import Kernel
from runoff_cli.models.forcing import Forcing


@runtime_checkable
class HasWaterBalance(Protocol):
    """A fitted model that can report its stores and fluxes."""

    def compute_water_balance(self, forcing: Forcing) -> pd.DataFrame:
        """Compute the stores and fluxes of a simulation without data assimilation.

        Parameters
        ----------
        forcing
            Weather to simulate.

        Returns
        -------
        pd.DataFrame
            One row per time step, as `build_balance_table` returns it.
        """


def build_balance_table(
    kernel: Kernel,
    parameters: np.ndarray,
    state: np.ndarray,
    arrays: ForcingArrays,
    get_totals: Callable[[np.ndarray], Mapping[str, float]],
    get_stores: Callable[[np.ndarray], Mapping[str, float]],
    get_flow: Callable[[np.ndarray], float],
) -> pd.DataFrame:
    """Run a kernel one time step at a time, and record its fluxes and stores.

    Parameters
    ----------
    kernel, parameters
        The compiled model and its parameter record.
    state
        State before warm-up. It is modified in place.
    arrays
        Warm-up and observed weather.
    get_totals, get_stores
        Functions that return the cumulative fluxes and the storages of a state by name, in mm.
    get_flow
        Function that returns the flow in mm from the kernel's output for one step.

    Returns
    -------
    pd.DataFrame
        One row per time step, in mm: the fluxes during the step and, as `NAME_store`, the storages at its end.
    """
    kernel(parameters, state, arrays.warm_up)
    previous_totals, rows = dict(get_totals(state)), []
    for t in range(len(arrays.observed)):
        flow, totals = get_flow(kernel(parameters, state, arrays.observed[t : t + 1])), dict(get_totals(state))
        fluxes = {name: totals[name] - previous_totals[name] for name in totals}
        stores = {f"{name}_store": depth for name, depth in get_stores(state).items()}
        rows.append({"precipitation": arrays.observed[t, RAIN], **fluxes, "flow": flow, **stores})
        previous_totals = totals
    return pd.DataFrame(rows)
