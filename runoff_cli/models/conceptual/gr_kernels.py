"""Compiled kernels of GR4J and GR2M, with a degree-day snow store.

Depths are in mm, and fluxes in mm per step. `gr.py` defines the parameters. The constants are the published ones.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.columns import COSINE, DAYS, PET, RAIN, SINE, TEMPERATURE
from runoff_cli.runtime.jit import compile_kernel, helper

# Indices of the state vector: three stores, three cumulative fluxes and, in GR4J, the unit hydrographs' contents.
SNOW, PRODUCTION, ROUTING, EVAPORATION, EXCHANGE, FLOW_CORRECTION, IN_TRANSIT = range(7)
FLUX_INDICES = {"exchange": EXCHANGE, "flow_correction": FLOW_CORRECTION, "evaporation": EVAPORATION}
ROUTED_FRACTION = 0.9  # fraction of GR4J's effective rain that enters the routing store
GR2M_ROUTING_CAPACITY = 60.0  # mm

JIT_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
inline_jit = njit(inline="always", error_model="numpy")


@inline_jit
def update_snow(p: Any, snowpack: float, weather: Floats, t: int) -> tuple[float, float]:
    """Advance the snow store by one step. It is an extension of the published models.

    Temperature is distributed uniformly over `snow_spread` degrees, within the step and across the catchment. The
    fraction above `snow_threshold` receives rain, and melts `melt_rate` mm per degree-day.

    Parameters
    ----------
    p
        Parameter record.
    snowpack
        Snow water equivalent at the start of the step, in mm.
    weather, t
        Weather table and row index.

    Returns
    -------
    water : float
        Rain and snowmelt that reach the ground, in mm.
    snowpack : float
        Snow water equivalent at the end of the step, in mm.
    """
    rain, temperature_excess = weather[t, RAIN], weather[t, TEMPERATURE] - p.snow_threshold
    if math.isnan(temperature_excess):
        return rain, snowpack
    rain_fraction = min(max(0.5 + temperature_excess / p.snow_spread, 0.0), 1.0)
    melt_degrees = 0.5 * p.snow_spread * rain_fraction**2 + max(temperature_excess - 0.5 * p.snow_spread, 0.0)
    snowpack += (1 - rain_fraction) * rain
    melt = min(snowpack, p.melt_rate * melt_degrees * weather[t, DAYS])
    return rain_fraction * rain + melt, snowpack - melt


@inline_jit
def compute_seasonal_pet(p: Any, weather: Floats, t: int) -> float:
    """Multiply PET by a seasonal curve, which is 1 unless PET is derived from default values.

    Parameters
    ----------
    p
        Parameter record.
    weather, t
        Weather table and row index.

    Returns
    -------
    float
        PET in mm.
    """
    curve = max(1 + p.pet_cosine * weather[t, COSINE] + p.pet_sine * weather[t, SINE], 0.0)
    return p.pet_factor * curve * weather[t, PET]


@inline_jit
def compute_stored_rain(store: float, x1: float, rain: float) -> float:
    """Compute Ps = x1 (1 - (S / x1)^2) tanh(Pn / x1) / (1 + S / x1 tanh(Pn / x1)).

    Parameters
    ----------
    store, x1
        Content S and capacity of the production store, in mm.
    rain
        Net rain Pn in mm.

    Returns
    -------
    float
        Rain Ps that enters the production store, in mm.
    """
    level, tanh_rain = store / x1, math.tanh(rain / x1)
    return x1 * (1 - level**2) * tanh_rain / (1 + level * tanh_rain)


@inline_jit
def compute_evaporation(store: float, x1: float, pet: float) -> float:
    """Compute Es = S (2 - S / x1) tanh(En / x1) / (1 + (1 - S / x1) tanh(En / x1)).

    Parameters
    ----------
    store, x1
        Content S and capacity of the production store, in mm.
    pet
        Net PET En in mm.

    Returns
    -------
    float
        Evaporation Es from the production store, in mm.
    """
    level, tanh_pet = store / x1, math.tanh(pet / x1)
    return store * (2 - level) * tanh_pet / (1 + (1 - level) * tanh_pet)


@inline_jit
def compute_outflow(store: float, capacity: float) -> float:
    """Compute S (1 - (1 + (S / capacity)^4)^(-1/4)), the form of both percolation and routed flow.

    Parameters
    ----------
    store, capacity
        Content S and reference capacity of the store, in mm.

    Returns
    -------
    float
        Outflow in mm.
    """
    return store * (1 - 1 / math.sqrt(math.sqrt(1 + (store / capacity) ** 4)))


@helper(**JIT_OPTIONS)
def compute_unit_hydrographs(x4: float, exponent: float) -> Floats:
    """Compute the ordinates of UH1 and UH2 as the increments of their S-curves.

    Parameters
    ----------
    x4
        Time base of UH1 in steps. That of UH2 is twice as long.
    exponent
        Exponent of the S-curves.

    Returns
    -------
    Floats
        Ordinates of shape (2, ceil(2 x4)).
    """
    ordinates = np.empty((2, math.ceil(2 * x4)))
    previous_1 = previous_2 = 0.0
    for step in range(ordinates.shape[1]):
        time = min((step + 1) / x4, 2.0)
        curve_1 = min(time, 1.0) ** exponent
        curve_2 = 0.5 * curve_1 if time <= 1 else 1 - 0.5 * (2 - time) ** exponent
        ordinates[0, step], ordinates[1, step] = curve_1 - previous_1, curve_2 - previous_2
        previous_1, previous_2 = curve_1, curve_2
    return ordinates


@compile_kernel(**JIT_OPTIONS)
def run_gr4j(parameters: np.ndarray, state: Floats, weather: Floats) -> Floats:
    """Simulate flow with GR4J (Perrin et al. 2003).

    `percolation_scale` and `hydrograph_exponent` are parameters because they differ at hourly steps (Mathevet 2005).

    Parameters
    ----------
    parameters
        Array of one parameter record.
    state
        State vector, which is advanced in place to the end of the last step.
    weather
        Weather table.

    Returns
    -------
    Floats
        Flow of each row of `weather`, in mm.
    """
    p = parameters[0]
    x1, x2, x3 = p.x1, p.x2, p.x3
    ordinates = compute_unit_hydrographs(p.x4, p.hydrograph_exponent)
    snowpack, production, routing = state[SNOW], state[PRODUCTION], state[ROUTING]
    in_transit = state[IN_TRANSIT:].reshape(2, -1)  # rows are UH1 and UH2; column 0 is this step's output
    flow = np.empty(len(weather))
    for t in range(len(weather)):
        rain, snowpack = update_snow(p, snowpack, weather, t)
        pet = compute_seasonal_pet(p, weather, t)

        # Interception leaves either net rain or net evaporation for the production store.
        net_rain, stored, evaporated = max(rain - pet, 0.0), 0.0, 0.0
        if rain > pet:
            stored = compute_stored_rain(production, x1, net_rain)
        else:
            evaporated = compute_evaporation(production, x1, pet - rain)
        production += stored - evaporated
        percolation = compute_outflow(production, p.percolation_scale * x1)
        production -= percolation
        effective = net_rain - stored + percolation

        for step in range(ordinates.shape[1]):
            in_transit[0, step] = in_transit[0, step + 1] + ordinates[0, step] * ROUTED_FRACTION * effective
            in_transit[1, step] = in_transit[1, step + 1] + ordinates[1, step] * (1 - ROUTED_FRACTION) * effective

        # Both branches gain F = x2 (R / x3)^(7/2) from other catchments. A loss is limited to their content.
        exchange = x2 * (routing / x3) ** 3 * math.sqrt(routing / x3)
        routed_gain = max(exchange, -routing - in_transit[0, 0])
        direct_gain = max(exchange, -in_transit[1, 0])
        routing = max(routing + in_transit[0, 0] + exchange, 0.0)
        routed_flow, direct_flow = compute_outflow(routing, x3), in_transit[1, 0] + direct_gain
        routing -= routed_flow
        flow[t] = p.scale * (routed_flow + direct_flow)

        state[EVAPORATION] += min(rain, pet) + evaporated
        state[EXCHANGE] += routed_gain + direct_gain
        state[FLOW_CORRECTION] += flow[t] - routed_flow - direct_flow
    state[SNOW], state[PRODUCTION], state[ROUTING] = snowpack, production, routing
    return flow


@compile_kernel(**JIT_OPTIONS)
def run_gr2m(parameters: np.ndarray, state: Floats, weather: Floats) -> Floats:
    """Simulate flow with GR2M (Mouelhi et al. 2006).

    The production store first receives the month's rain, and is then exposed to all of its PET.

    Parameters
    ----------
    parameters
        Array of one parameter record.
    state
        State vector, which is advanced in place to the end of the last step.
    weather
        Weather table.

    Returns
    -------
    Floats
        Flow of each row of `weather`, in mm.
    """
    p = parameters[0]
    snowpack, production, routing = state[SNOW], state[PRODUCTION], state[ROUTING]
    flow = np.empty(len(weather))
    for t in range(len(weather)):
        rain, snowpack = update_snow(p, snowpack, weather, t)
        stored = compute_stored_rain(production, p.x1, rain)
        evaporated = compute_evaporation(production + stored, p.x1, compute_seasonal_pet(p, weather, t))
        production += stored - evaporated
        percolation = production * (1 - (1 + (production / p.x1) ** 3) ** (-1 / 3))
        production -= percolation

        routing += rain - stored + percolation
        exchange = (p.x2 - 1) * routing
        routing += exchange
        routed_flow = routing**2 / (routing + GR2M_ROUTING_CAPACITY)
        routing -= routed_flow
        flow[t] = p.scale * routed_flow

        state[EVAPORATION] += evaporated
        state[EXCHANGE] += exchange
        state[FLOW_CORRECTION] += flow[t] - routed_flow
    state[SNOW], state[PRODUCTION], state[ROUTING] = snowpack, production, routing
    return flow
