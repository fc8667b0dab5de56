"""The hybrid's water-balance model: one function per store, and `run_stores`, which calls them in order.

    rain -> snow -> canopy -> soil -> queue -+-> quick store ----------------+-> channel -> flow
                      |        |        ^    +-> routing store -+------------+
                      +--------|--------+    +-> groundwater <--+ -----------+
                    impervious |             +-> direct runoff --------------+
                               +-> percolation, to the routing store

Depths are in mm over the catchment, times are in days, and dt is the length of a step. `p` holds the parameters of
`parameters.py`. `s` holds the state, which the functions modify in place.

Many parameter sets run at once, each in a SIMD lane: `p.soil_capacity[i]` and `s.soil[i]` belong to lane i. The
loops over lanes use only arithmetic, min, max and square roots, so that they compile to vector instructions.
A power, an exponential or a branch on a lane's value would make them several times slower.

Equations without a citation are original. All constants are empirical, and were tuned on the training periods of
French and US catchments.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual import columns
from runoff_cli.models.conceptual.columns import COSINE, DAYS, FLOW, PET, RAIN, SINE, TEMPERATURE
from runoff_cli.models.hybrid.parameters import ALL_PARAMETERS
from runoff_cli.runtime.jit import compile_kernel, helper

# Calibration needs one lane plus one per free parameter for finite differences. At least one parameter is always fixed.
LANES = 8 * math.ceil(len(ALL_PARAMETERS) / 8)
BAND_COUNT = 4  # elevation bands of equal area
SLOT_COUNT = 8  # length of each queue; the last slot stays empty
SUBSTEPS_PER_MONTH = 5  # equal substeps of a month without a daily pattern

HALF_INTENSITY_RAIN = 20.0  # mm per day at which the relative intensity is 0.5
REFERENCE_INTENSITY = 0.35  # relative intensity (11 mm per day) at which only `rain_factor` applies
DAILY_TEMPERATURE_RANGE, MONTHLY_TEMPERATURE_RANGE = 4.0, 10.0  # temperature range within a step, in °C
RAIN_MELT_FACTOR = 0.025  # mm of melt per mm of rain and °C
GROUND_LAG_DAYS = 20.0  # time constant of the ground temperature
FROST_THRESHOLD = 2.0  # ground temperature in °C; positive, since the ground freezes at night before its mean is 0
WETTING_DEPTH = 30.0  # mm above the canopy capacity at which all of `shed_share` runs off
QUADRATIC_FRACTION = 0.6  # weight of w^2 in the saturated area; the rest is the weight of w^6
DRY_SOIL_OFFSET = 0.2  # added to the soil level, so that intense rain also reduces infiltration into a dry soil
HALF_RETENTION_SNOW = 20.0  # mm of snow at which half of `snow_drag` applies
CHANNEL_HALF_SATURATION = 8.0  # mm in the channel at which half of `channel_bend` applies
FLOW_EPSILON = 0.02  # mm per day; keeps the relative error small at near-zero flow

# Stores whose state is their content in mm. The soil, the snowpacks and the queues have other representations.
STORES = ("canopy", "quick", "routing", "ground", "channel")
# Cumulative fluxes other than rain and flow, in mm.
GAIN_FLUXES = ("rain_correction", "exchange", "flow_correction")
LOSS_FLUXES = ("evaporation",)
_OTHER_STATE = (
    "soil",  # from 0 when empty to 1 when full
    "snow",  # mm, the mean of the bands' snowpacks
    "pack_temperature",  # °C
    "ground_temperature",  # °C
    "water",  # mm that reach the ground in this step
    "runoff",  # mm that leave the surface in this step
    "recharge",  # mm that percolate in this step
    "outflow",  # mm that pass the gauge in this step
    "error",  # observed minus simulated flow of the last step, in mm
    "relative_error",  # error / (observed + simulated), from -1 to 1
)
PARAMETER_DTYPE = np.dtype([(name, float, LANES) for name in ALL_PARAMETERS])
_VALUES_PER_LANE = dict.fromkeys((*STORES, *GAIN_FLUXES, *LOSS_FLUXES, *_OTHER_STATE), 1)
_VALUES_PER_LANE |= {"packs": BAND_COUNT, "delayed": SLOT_COUNT, "direct": SLOT_COUNT}
STATE_DTYPE = np.dtype([(name, float, count * LANES) for name, count in _VALUES_PER_LANE.items()])

type Lanes = Any  # one record of PARAMETER_DTYPE or STATE_DTYPE
ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "arcp", "nsz"}}
# Decorator for functions of one lane. They are inlined, so that the calling loop can be vectorised.
inline_jit = njit(inline="always", **ARITHMETIC)


@inline_jit
def release(store: float, residence_days: float, days: float) -> float:
    """Compute the outflow of a linear store, dS/dt = -S / k, over one implicit Euler step.

    Parameters
    ----------
    store
        Content S in mm.
    residence_days
        Residence time k in days.
    days
        Step length dt in days.

    Returns
    -------
    float
        Outflow S dt / (dt + k) in mm.
    """
    return store * days / (days + residence_days)


@helper(**ARITHMETIC)
def correct_rain(p: Lanes, s: Lanes, rain: float, days: float) -> None:
    """Set `s.water` to P x rain_factor x (1 + rain_bend x (h - 0.35)), with the relative intensity h = P / (P + 20 dt).

    Parameters
    ----------
    p, s
        Parameter and state records.
    rain
        Observed precipitation P in mm.
    days
        Step length dt in days.
    """
    intensity_excess = rain / (rain + HALF_INTENSITY_RAIN * days) - REFERENCE_INTENSITY
    for i in range(LANES):
        s.water[i] = rain * p.rain_factor[i] * (1 + p.rain_bend[i] * intensity_excess)
        s.rain_correction[i] += s.water[i] - rain


@helper(**ARITHMETIC)
def update_snow(p: Lanes, s: Lanes, temperature: float, cosine: float, days: float) -> None:
    """Advance a degree-day snowpack in each elevation band (Hock 2003), and set `s.water` to rain plus melt.

    Temperature is distributed uniformly over a fixed range within the step. The fraction above `snow_threshold`
    falls as rain, and the mean excess D over `melt_threshold` (°C) melts

        M = (melt_rate x (1 + melt_season x cos) x dt + 0.025 x rain) x D x pack / (pack + half_cover),

    where the last factor is the snow-covered fraction of the band. Melt uses the air temperature or, if the snowpack
    is colder, the mean of both temperatures.

    Parameters
    ----------
    p, s
        Parameter and state records.
    temperature
        Air temperature in °C.
    cosine
        Cosine of the time of year.
    days
        Step length dt in days.
    """
    temperature_range = DAILY_TEMPERATURE_RANGE if days <= 1 else MONTHLY_TEMPERATURE_RANGE
    for i in range(LANES):
        s.pack_temperature[i] += release(temperature - s.pack_temperature[i], p.pack_days[i], days)
        s.ground_temperature[i] += release(temperature - s.ground_temperature[i], GROUND_LAG_DAYS, days)
        s.runoff[i] = s.snow[i] = 0.0  # `runoff` temporarily accumulates the bands' liquid water
    for band in range(BAND_COUNT):
        elevation = (2 * band + 1) / BAND_COUNT - 1  # from -1 at the outlet to 1 at the top
        for i in range(LANES):
            cooling = elevation * p.band_spread[i]
            rain_fraction = min(max(0.5 + (temperature - cooling - p.snow_threshold[i]) / temperature_range, 0.0), 1.0)
            liquid = rain_fraction * s.water[i]
            pack = s.packs[band * LANES + i] + (s.water[i] - liquid) * p.snow_factor[i]
            s.rain_correction[i] += (s.water[i] - liquid) * (p.snow_factor[i] - 1) / BAND_COUNT

            excess = 0.5 * (temperature + min(s.pack_temperature[i], temperature)) - cooling - p.melt_threshold[i]
            melt_fraction = min(max(0.5 + excess / temperature_range, 0.0), 1.0)  # of the step above melt_threshold
            melt_degrees = 0.5 * temperature_range * melt_fraction * melt_fraction
            melt_degrees += max(excess - 0.5 * temperature_range, 0.0)
            rate = p.melt_rate[i] * (1 + p.melt_season[i] * cosine) * days + RAIN_MELT_FACTOR * liquid
            melt = min(pack, rate * melt_degrees * pack / (pack + p.half_cover[i]))
            s.packs[band * LANES + i] = pack - melt
            s.snow[i] += (pack - melt) / BAND_COUNT
            s.runoff[i] += (liquid + melt) / BAND_COUNT
    for i in range(LANES):
        s.water[i] = s.runoff[i]


@inline_jit
def update_canopy(p: Lanes, s: Lanes, i: int, pet: float) -> tuple[float, float, float]:
    """Advance the interception store, which evaporates at the potential rate and overflows above its capacity.

    First, up to `shed_share` of `s.water` runs off impervious area. That fraction increases with wetness.

    Parameters
    ----------
    p, s
        Parameter and state records.
    i
        Lane index.
    pet
        Corrected PET in mm.

    Returns
    -------
    tuple[float, float, float]
        Impervious runoff, throughfall, and the PET that remains for the soil, in mm.
    """
    water, capacity = s.water[i], p.canopy_capacity[i]
    impervious_runoff = water * p.shed_share[i] * min((s.canopy[i] + 0.5 * water) / (capacity + WETTING_DEPTH), 1.0)
    content = s.canopy[i] + water - impervious_runoff - pet
    s.canopy[i] = min(max(content, 0.0), capacity)
    return impervious_runoff, max(content - capacity, 0.0), max(-content, 0.0)


@inline_jit
def compute_infiltration_fraction(level: float, runoff_odds: float) -> float:
    """Compute the fraction of throughfall that enters the soil.

    As in HBV (Bergstrom 1976), the rest runs off a saturated area that grows with the level: a = 0.6 w^2 + 0.4 w^6.

    Parameters
    ----------
    level
        Soil level w, from 0 (empty) to 1 (full).
    runoff_odds
        Multiplier of the odds of runoff, the parameter `leakiness`.

    Returns
    -------
    float
        (1 - a) / (1 - a + runoff_odds x a), which is 1 for an empty soil and 0 for a full one.
    """
    square = level * level
    saturated = square * (QUADRATIC_FRACTION + (1 - QUADRATIC_FRACTION) * square * square)
    return (1 - saturated) / (1 - saturated + runoff_odds * saturated)


@helper(**ARITHMETIC)
def soil(p: Lanes, s: Lanes, pet: float, cosine: float, sine: float, days: float) -> None:
    """Advance the canopy and the soil store, and set `s.runoff` and `s.recharge`.

    The soil has the capacity C = `soil_capacity` mm and a level w from 0 to 1. Three processes apply in order.

    Infiltration: C dw = throughfall x infiltration fraction at the step's midpoint / (1 + reduction), up to w = 1.
    The reduction is storm_runoff x intensity (mm per day) x (0.2 + w), plus frost_runoff for each °C by which the
    ground is below 2 °C. Water that does not infiltrate is runoff.

    Evaporation: C dw = -demand x w^1.5 x (1 + stress_level) / (w^2 + stress_level), where demand is the PET that
    remains after the canopy. Evaporation equals the demand at w = 1 and is 0 at w = 0. With a `stress_level` under
    1/3, it slightly exceeds the demand in a moist soil.

    Percolation: C dw/dt = -percolation x w^4, in mm per day. That water recharges the routing store.

    Evaporation and percolation are integrated semi-implicitly as dw = -r w, with r from the old level and w the new
    level. That gives w / (1 + r), which is non-negative for any step length.

    Parameters
    ----------
    p, s
        Parameter and state records.
    pet
        Uncorrected PET in mm.
    cosine, sine
        Cosine and sine of the time of year.
    days
        Step length dt in days.
    """
    for i in range(LANES):
        level, capacity = s.soil[i], p.soil_capacity[i]
        potential = pet * p.pet_factor[i] * max(1 + p.pet_cosine[i] * cosine + p.pet_sine[i] * sine, 0.0)
        impervious_runoff, throughfall, demand = update_canopy(p, s, i, potential)

        inflow = throughfall / capacity
        midpoint = min(level + 0.5 * inflow * compute_infiltration_fraction(level, p.leakiness[i]), 1.0)
        frost = p.frost_runoff[i] * max(FROST_THRESHOLD - s.ground_temperature[i], 0.0)
        reduction = p.storm_runoff[i] * throughfall / days * (DRY_SOIL_OFFSET + level) + frost
        wet_level = min(level + inflow * compute_infiltration_fraction(midpoint, p.leakiness[i]) / (1 + reduction), 1.0)
        s.runoff[i] = impervious_runoff + throughfall - (wet_level - level) * capacity

        drying_rate = demand * (1 + p.stress_level[i]) / ((wet_level * wet_level + p.stress_level[i]) * capacity)
        dry_level = wet_level / (1 + drying_rate * math.sqrt(wet_level))
        s.evaporation[i] += potential - demand + (wet_level - dry_level) * capacity

        s.soil[i] = dry_level / (1 + p.percolation[i] * days * dry_level * dry_level * dry_level / capacity)
        s.recharge[i] = (dry_level - s.soil[i]) * capacity


@helper(**ARITHMETIC)
def queue(p: Lanes, s: Lanes) -> None:
    """Advance two unit hydrographs and add `s.runoff` to them. Slot 0 then holds their output for this step.

    A small part of the runoff is `direct`, and reaches the channel over four slots. The rest is `delayed` before it
    reaches the stores. It is interpolated between the two slots adjacent to `delay`, since the observation days of
    rain and flow rarely coincide.

    Parameters
    ----------
    p, s
        Parameter and state records.
    """
    for slot in range(SLOT_COUNT - 1):
        for i in range(LANES):
            index, next_index = slot * LANES + i, (slot + 1) * LANES + i
            retention = 1 - p.pace[i] if slot else 0.0
            s.delayed[index] = retention * s.delayed[index] + p.pace[i] * s.delayed[next_index]
            s.direct[index] = retention * s.direct[index] + p.pace[i] * s.direct[next_index]
    for i in range(LANES):
        s.runoff[i] /= 1 + p.direct_0[i] + p.direct_1[i] + p.direct_2[i] + p.direct_3[i]
        s.direct[i] += p.direct_0[i] * s.runoff[i]
        s.direct[LANES + i] += p.direct_1[i] * s.runoff[i]
        s.direct[2 * LANES + i] += p.direct_2[i] * s.runoff[i]
        s.direct[3 * LANES + i] += p.direct_3[i] * s.runoff[i]
    for slot in range(SLOT_COUNT - 1):
        for i in range(LANES):
            s.delayed[slot * LANES + i] += max(1 - abs(p.delay[i] - slot), 0.0) * s.runoff[i]


@inline_jit
def update_quick_store(p: Lanes, s: Lanes, i: int, runoff: float, days: float) -> tuple[float, float]:
    """Advance the linear quick store.

    It receives the fraction (quick_share + x) / (1 + x) of `runoff`, with x = storm_share x mm per day, which
    approaches 1 in an extreme storm. Snow cover divides that fraction by up to 1 + snow_drag.

    Parameters
    ----------
    p, s
        Parameter and state records.
    i
        Lane index.
    runoff
        Delayed runoff in mm.
    days
        Step length dt in days.

    Returns
    -------
    tuple[float, float]
        The store's outflow and the runoff that bypasses it, in mm.
    """
    storm, cover = p.storm_share[i] * runoff / days, s.snow[i] / (s.snow[i] + HALF_RETENTION_SNOW)
    inflow = runoff * min((p.quick_share[i] + storm) / ((1 + storm) * (1 + p.snow_drag[i] * cover)), 1.0)
    outflow = release(s.quick[i] + inflow, p.quick_days[i], days)
    s.quick[i] += inflow - outflow
    return outflow, runoff - inflow


@inline_jit
def update_routing_store(p: Lanes, s: Lanes, i: int, inflow: float, days: float) -> tuple[float, float]:
    """Advance the nonlinear routing store of GR4J (Perrin et al. 2003).

    With a content of R mm and f = R / routing_capacity, it gains exchange x min(f, 1) mm per day from other
    catchments, and retains the fraction (1 + f^4 dt)^(-1/4). The retained water also drains as from a linear store.

    Parameters
    ----------
    p, s
        Parameter and state records.
    i
        Lane index.
    inflow
        Slow runoff and percolation in mm.
    days
        Step length dt in days.

    Returns
    -------
    tuple[float, float]
        The store's outflow and its drainage to groundwater, in mm.
    """
    content = s.routing[i] + inflow
    level = content / p.routing_capacity[i]
    after_exchange = max(content + p.exchange[i] * days * min(level, 1.0), 0.0)
    s.exchange[i] += after_exchange - content
    retained = after_exchange / math.sqrt(math.sqrt(1 + days * (level * level) * (level * level)))
    drained = release(retained, p.drain_days[i], days)
    s.routing[i] = retained - drained
    return after_exchange - retained, drained


@inline_jit
def update_groundwater(p: Lanes, s: Lanes, i: int, inflow: float, days: float) -> float:
    """Advance the linear groundwater store.

    Parameters
    ----------
    p, s
        Parameter and state records.
    i
        Lane index.
    inflow
        Recharge in mm.
    days
        Step length dt in days.

    Returns
    -------
    float
        Base flow in mm: `ground_yield` times the outflow. The difference from the outflow counts as exchange.
    """
    outflow = release(s.ground[i] + inflow, p.ground_days[i], days)
    s.ground[i] += inflow - outflow
    s.exchange[i] += outflow * (p.ground_yield[i] - 1)
    return outflow * p.ground_yield[i]


@helper(**ARITHMETIC)
def route_runoff(p: Lanes, s: Lanes, days: float) -> None:
    """Distribute the delayed runoff among the three stores, and add their outflows and direct runoff to the channel.

    Parameters
    ----------
    p, s
        Parameter and state records.
    days
        Step length dt in days.
    """
    for i in range(LANES):
        quick_flow, slow_runoff = update_quick_store(p, s, i, s.delayed[i], days)
        deep_runoff = slow_runoff * p.deep_share[i]
        routed_flow, drained = update_routing_store(p, s, i, slow_runoff - deep_runoff + s.recharge[i], days)
        base_flow = update_groundwater(p, s, i, deep_runoff + drained, days)
        s.channel[i] += s.direct[i] + quick_flow + routed_flow + base_flow


@helper(**ARITHMETIC)
def update_channel(p: Lanes, s: Lanes, pet: float, days: float) -> None:
    """Advance the channel store, and add its outflow to `s.outflow`.

    With a content of S mm, its residence time is channel_days x (1 + channel_bend x S / (S + 8)). Of its outflow Q,
    the banks evaporate Q E / (Q + E), with E = bank_loss x `pet`: nearly E at high flow, and nearly Q at very low
    flow. `scale` multiplies the remainder.

    Parameters
    ----------
    p, s
        Parameter and state records.
    pet
        Uncorrected PET in mm.
    days
        Step length dt in days.
    """
    for i in range(LANES):
        saturation = s.channel[i] / (s.channel[i] + CHANNEL_HALF_SATURATION)
        outflow = release(s.channel[i], p.channel_days[i] * (1 + p.channel_bend[i] * saturation), days)
        s.channel[i] -= outflow
        net_outflow = outflow * outflow / (outflow + p.bank_loss[i] * pet + 1e-12)  # avoids 0 / 0
        s.evaporation[i] += outflow - net_outflow
        s.flow_correction[i] += (p.scale[i] - 1) * net_outflow
        s.outflow[i] += p.scale[i] * net_outflow


@helper(**ARITHMETIC)
def follow_gauge(p: Lanes, s: Lanes, observed: float, days: float) -> None:
    """Assimilate an observed flow: adjust each store by its gain times (observed - simulated) / (observed + simulated).

    That relative error lies between -1 and 1, so no store becomes negative. The update adds or removes water, so
    only free-running members, whose gains are 0, conserve mass.

    Parameters
    ----------
    p, s
        Parameter and state records.
    observed
        Observed flow in mm.
    days
        Step length dt in days.
    """
    for i in range(LANES):
        s.error[i] = observed - s.outflow[i]
        s.relative_error[i] = relative_error = s.error[i] / (observed + s.outflow[i] + FLOW_EPSILON * days)
        s.soil[i] += p.soil_gain[i] * relative_error * s.soil[i] * (1 - s.soil[i])
        s.quick[i] *= 1 + p.quick_gain[i] * relative_error
        s.routing[i] *= 1 + p.routing_gain[i] * relative_error
        s.ground[i] *= 1 + p.ground_gain[i] * relative_error
        s.channel[i] *= 1 + p.channel_gain[i] * relative_error


@compile_kernel(**ARITHMETIC)
def run_stores(parameters: np.ndarray, state: np.ndarray, weather: Floats) -> Floats:
    """Simulate flow in every lane.

    A step's observed flow is assimilated only after its simulated flow is written, so the output is causal.

    Parameters
    ----------
    parameters
        One record of `PARAMETER_DTYPE`.
    state
        One record of `STATE_DTYPE`, which is advanced in place to the end of the last step.
    weather
        Weather table. With pattern columns, each month is simulated at a daily step.

    Returns
    -------
    Floats
        Flow in mm, of shape (time steps, `LANES`).
    """
    p, s = parameters[0], state[0]
    flow = np.empty((len(weather), LANES))
    has_pattern = weather.shape[1] > columns.PATTERN_START
    for t in range(len(weather)):
        substep_count = int(weather[t, DAYS]) if has_pattern else SUBSTEPS_PER_MONTH if weather[t, DAYS] > 1 else 1
        rain, pet = weather[t, RAIN] / substep_count, weather[t, PET] / substep_count
        days = weather[t, DAYS] / substep_count
        temperature, cosine, sine = weather[t, TEMPERATURE], weather[t, COSINE], weather[t, SINE]
        for i in range(LANES):
            s.outflow[i] = 0.0
        for substep in range(substep_count):
            if has_pattern:
                rain = weather[t, RAIN] * weather[t, columns.RAIN_FRACTIONS + substep]
                pet = weather[t, PET] * weather[t, columns.PET_FRACTIONS + substep]
                temperature = weather[t, TEMPERATURE] + weather[t, columns.TEMPERATURE_ANOMALIES + substep]
            correct_rain(p, s, rain, days)
            if not math.isnan(temperature):
                update_snow(p, s, temperature, cosine, days)
            soil(p, s, pet, cosine, sine, days)
            queue(p, s)
            route_runoff(p, s, days)
            update_channel(p, s, pet, days)
        for i in range(LANES):
            s.error[i] *= p.error_kept[i]
            flow[t, i] = max(s.outflow[i] * (1 + p.miss_kept[i] * s.relative_error[i]) + s.error[i], 0.0)
            s.relative_error[i] = 0.0
        if not math.isnan(weather[t, FLOW]):
            follow_gauge(p, s, weather[t, FLOW], weather[t, DAYS])
    return flow
