"""Parameters of the hybrid's water-balance model. `stores.py` has the equations in which they appear.

Each `ParameterBounds` is a lower bound, a default and an upper bound. All are empirical, and were tuned on the
training periods of French and US catchments. Calibration is regularised towards the values of the donor library,
or towards the default where the library has none. After changing any bounds, rebuild the library.
"""

from runoff_cli.models.conceptual.calibration import ParameterBounds, ParameterSpace
from runoff_cli.models.conceptual.forcing_arrays import can_compute_pet
from runoff_cli.models.forcing import Forcing

SNOW_PARAMETERS = {
    "snow_threshold": ParameterBounds(-4, 0.5, 5),  # °C at which half of the precipitation is snow
    "band_spread": ParameterBounds(0.3, 3, 12),  # °C between the catchment's median and highest elevation
    "snow_factor": ParameterBounds(0.5, 1.05, 2),  # corrects the rain gauge's undercatch of snow
    "melt_threshold": ParameterBounds(-6, -1, 4),  # °C above which snow melts
    "melt_rate": ParameterBounds(0.7, 4.5, 18),  # mm per degree-day
    "melt_season": ParameterBounds(-0.95, 0, 0.95),  # relative increase of melt_rate on 1 January
    "half_cover": ParameterBounds(1, 25, 800),  # mm of snow at which half of a band is covered
    "pack_days": ParameterBounds(0.1, 1.5, 40),  # time constant of the snowpack temperature, in days
    "frost_runoff": ParameterBounds(1e-3, 0.03, 1),  # infiltration reduction per °C of ground frost
    "snow_drag": ParameterBounds(-0.5, 0.3, 5),  # reduction of the quick store's inflow under snow cover
}
SOIL_PARAMETERS = {
    "rain_factor": ParameterBounds(0.6, 1.05, 1.6),  # multiplier of the observed rain
    "rain_bend": ParameterBounds(-1.4, -0.2, 1.4),  # if positive, heavy rain gets a larger multiplier than light rain
    "pet_factor": ParameterBounds(0.4, 0.95, 2.5),  # multiplier of PET
    "pet_cosine": ParameterBounds(-0.25, 0, 0.25),  # relative increase of pet_factor on 1 January
    "pet_sine": ParameterBounds(-0.25, 0, 0.25),  # relative increase of pet_factor on 1 April
    "canopy_capacity": ParameterBounds(0.2, 4, 60),  # mm of interception by leaves, litter and depressions
    "shed_share": ParameterBounds(1e-3, 0.03, 0.5),  # impervious fraction of the area
    "soil_capacity": ParameterBounds(25, 280, 3000),  # mm in a saturated soil
    "leakiness": ParameterBounds(0.05, 1, 10),  # multiplier of the odds that rain runs off a partly saturated soil
    "storm_runoff": ParameterBounds(1e-5, 1e-3, 0.05),  # infiltration reduction per mm/day of rain intensity
    "stress_level": ParameterBounds(0.02, 0.5, 10),  # a larger value limits evaporation at a higher soil moisture
    "percolation": ParameterBounds(0.02, 1, 30),  # mm/day that drain from a saturated soil
}
ROUTING_PARAMETERS = {
    "delay": ParameterBounds(0, 0.7, 6),  # queue slots that runoff passes before it reaches the stores
    "pace": ParameterBounds(0.05, 0.6, 1),  # slots that the queue advances per step
    "direct_0": ParameterBounds(0, 0.02, 0.5),  # ratio of direct runoff, which bypasses the stores, to delayed runoff
    "direct_1": ParameterBounds(0, 0.03, 0.5),  # the same, one slot later
    "direct_2": ParameterBounds(0, 0.02, 0.5),  # two slots later
    "direct_3": ParameterBounds(0, 0.02, 0.5),  # three slots later
    "quick_share": ParameterBounds(0, 0.06, 1),  # fraction of low-intensity runoff that enters the quick store
    "storm_share": ParameterBounds(1e-4, 7e-3, 0.3),  # increase of that fraction per mm/day of runoff
    "quick_days": ParameterBounds(0.05, 0.7, 15),  # residence time of the quick store
    "routing_capacity": ParameterBounds(5, 50, 1500),  # mm, as GR4J's x3
    "exchange": ParameterBounds(-6, -0.5, 3),  # mm/day that a full routing store gains from other catchments
    "drain_days": ParameterBounds(3, 80, 2000),  # time constant of the routing store's drainage to groundwater
    "deep_share": ParameterBounds(0, 0.17, 1),  # fraction of the slow runoff that goes directly to groundwater
    "ground_days": ParameterBounds(5, 50, 1000),  # residence time of groundwater
    "ground_yield": ParameterBounds(0.1, 0.9, 2),  # ratio of base flow to groundwater outflow
    "channel_days": ParameterBounds(0.02, 0.25, 10),  # residence time of the channel at low flow
    "channel_bend": ParameterBounds(-0.95, -0.2, 4),  # relative increase of channel_days in a flood (flood plain)
    "bank_loss": ParameterBounds(1e-3, 0.02, 1),  # riparian evaporation from the channel, as a fraction of PET
    "scale": ParameterBounds(0.4, 1, 2.5),  # flow multiplier that corrects the area or the rating curve
}
# Gains of the data assimilation. All are 0 in a free-running member.
ASSIMILATION_GAINS = {
    "soil_gain": ParameterBounds(0, 0.15, 1),  # relative change of the store per unit of relative error
    "quick_gain": ParameterBounds(0, 0.45, 1),
    "routing_gain": ParameterBounds(0, 0.2, 1),
    "ground_gain": ParameterBounds(0, 0.2, 1),
    "channel_gain": ParameterBounds(0, 0.5, 1),
    "error_kept": ParameterBounds(0, 0.3, 1),  # fraction of the last error in mm that is added to the next flow
    "miss_kept": ParameterBounds(-0.5, 0.2, 2),  # relative change of the next flow per unit of relative error
}
# If PET cannot be computed, its whole seasonal cycle is calibrated.
UNKNOWN_PET_BOUNDS = {"pet_cosine": ParameterBounds(-1, 0, 1), "pet_sine": ParameterBounds(-1, 0, 1)}
UNKNOWN_AREA_BOUNDS = {"scale": ParameterBounds(0.1, 1, 10)}
SEASONAL_PARAMETERS = ("melt_season", "pet_cosine", "pet_sine")  # change sign in the southern hemisphere

# The gains must come last: assimilating members start from the calibrated values of the other parameters.
ALL_PARAMETERS = {**SNOW_PARAMETERS, **SOIL_PARAMETERS, **ROUTING_PARAMETERS, **ASSIMILATION_GAINS}


def build_parameter_space(forcing: Forcing, *, assimilate: bool) -> ParameterSpace:
    """Build the parameter space for calibration.

    Parameters
    ----------
    forcing
        Training data. Parameters that it cannot identify are fixed. Bounds are wider where it lacks PET or area.
    assimilate
        Whether the assimilation gains are free. Otherwise they are fixed at 0.

    Returns
    -------
    ParameterSpace
        The space, in the order of `ALL_PARAMETERS`.
    """
    settings: dict[str, ParameterBounds | float] = dict(ALL_PARAMETERS)
    if not assimilate:
        settings.update(dict.fromkeys(ASSIMILATION_GAINS, 0.0))
    if not can_compute_pet(forcing):
        settings.update(UNKNOWN_PET_BOUNDS)
    if forcing.mm_per_unit is None:
        settings.update(UNKNOWN_AREA_BOUNDS)
    if forcing.temperature is None:
        settings.update({name: bounds.default for name, bounds in SNOW_PARAMETERS.items()}, frost_runoff=0.0)
    if forcing.step == "hourly":  # `pace` stays free, so that the queue's few slots can span days
        settings.update(direct_3=0.0)
    else:
        settings.update(pace=1.0)
    return ParameterSpace(settings)
