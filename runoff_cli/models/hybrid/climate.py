"""Descriptors of catchment similarity: area, latitude and climate indices."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from runoff_cli.arrays import Floats
from runoff_cli.models.conceptual.columns import COSINE, DAYS, PET, RAIN, SINE, TEMPERATURE
from runoff_cli.models.conceptual.day_pattern import to_daily_table
from runoff_cli.models.conceptual.evaporation import compute_extraterrestrial_radiation, compute_oudin_pet
from runoff_cli.models.conceptual.forcing_arrays import can_compute_pet
from runoff_cli.models.forcing import Forcing

# The name of each index, and its label in messages.
CLIMATE_INDICES = {
    "area": "area",  # log of km²
    "latitude": "distance from the equator",  # degrees
    "rain": "mean rain",  # log of mm per day
    "aridity": "aridity",  # log of PET / rain
    "temperature": "mean temperature",  # °C
    "temperature_swing": "seasonality of temperature",  # amplitude of the annual harmonic, in °C
    "snow": "snow fraction",  # square root of the fraction of precipitation that falls below about 0 °C
    "rain_swing": "seasonality of rain",  # amplitude of the annual harmonic / mean
    "summer_rain": "warm-season rain fraction",  # the component of that harmonic in phase with PET
    "pet_swing": "seasonality of PET",  # amplitude of the annual harmonic / mean
    "pet_level": "PET relative to temperature",  # log of PET / Oudin's PET, since PET products differ by 50%
    "dry": "fraction of dry steps",
    "storm": "storm intensity",  # log of the 99th percentile of rain / mean
    "persistence": "persistence of rain",  # lag-1 autocorrelation of the rain anomaly
}
DEPTH_EPSILON = 0.01  # mm per day; keeps logarithms finite where there is no rain
DRY_THRESHOLD = 1 - 1e-6  # mm per day; 1 mm counts as wet despite rounding errors from unit conversion
SNOW_TRANSITION_RANGE = 6.0  # °C over which precipitation changes from rain to snow

MIN_CLIMATE_DAYS = 330  # days of observed rain required for the climate indices


@dataclass(frozen=True, eq=False)
class CatchmentDescriptors:
    """The attributes by which a catchment is matched to donor catchments.

    Attributes
    ----------
    name
        Catchment name, which may contain a gauge number.
    latitude
        Degrees north, or None if it is unknown.
    is_southern
        Whether the catchment is in the southern hemisphere.
    indices
        Values in the order of `CLIMATE_INDICES`. An index that the data do not determine is NaN.
    """

    name: str
    latitude: float | None
    is_southern: bool
    indices: Floats

    @classmethod
    def from_forcing(cls, forcing: Forcing, weather: Floats) -> Self:
        """Compute the descriptors from the steps with observed rain.

        Parameters
        ----------
        forcing
            Weather and attributes of the catchment.
        weather
            The weather table of `forcing`.

        Returns
        -------
        CatchmentDescriptors
            The descriptors. With fewer than `MIN_CLIMATE_DAYS` days, all indices but area and latitude are NaN.
        """
        weather, latitude = to_daily_table(weather[forcing.has_observed_rain]), forcing.latitude
        values = {"area": np.log(forcing.area_km2 or np.nan), "latitude": np.nan if latitude is None else abs(latitude)}
        if weather[:, DAYS].sum() >= MIN_CLIMATE_DAYS:
            values |= _compute_climate_indices(weather, latitude, has_pet=can_compute_pet(forcing))
        # Without a latitude, the hemisphere is inferred from PET, which peaks around 1 January in the south.
        pet = weather[:, PET] / weather[:, DAYS]
        is_southern = (pet - pet.mean()) @ weather[:, COSINE] > DEPTH_EPSILON if latitude is None else latitude < 0
        indices = np.array([values.get(name, np.nan) for name in CLIMATE_INDICES])
        return cls(forcing.name, latitude, bool(is_southern), indices)

    def get_climate_index(self, name: str) -> float:
        """Return the value of one index.

        Parameters
        ----------
        name
            A key of `CLIMATE_INDICES`.

        Returns
        -------
        float
            The value, or NaN if the data do not determine it.
        """
        return float(self.indices[list(CLIMATE_INDICES).index(name)])


def _compute_climate_indices(weather: Floats, latitude: float | None, *, has_pet: bool) -> dict[str, float]:
    days, temperature = weather[:, DAYS], weather[:, TEMPERATURE]
    rain, pet = weather[:, RAIN] / days, weather[:, PET] / (days if has_pet else np.nan)
    mean_rain, mean_pet = rain.mean() + DEPTH_EPSILON, pet.mean() + DEPTH_EPSILON
    # Harmonic regression. Each fit holds the intercept and the coefficients of the annual cosine and sine.
    basis = np.column_stack([np.ones(len(days)), weather[:, COSINE], weather[:, SINE]])
    rain_fit, pet_fit, temperature_fit = (np.linalg.pinv(basis) @ np.column_stack([rain, pet, temperature])).T
    summer_phase, anomaly = pet_fit[1:] if has_pet else temperature_fit[1:], rain - basis @ rain_fit
    snow_fraction = np.clip(0.5 - temperature / SNOW_TRANSITION_RANGE, 0, 1)
    time_of_year = np.arctan2(weather[:, SINE], weather[:, COSINE]) / (2 * np.pi) % 1
    radiation = np.nan if latitude is None else compute_extraterrestrial_radiation(time_of_year, latitude)
    return {
        "rain": np.log(mean_rain),
        "aridity": np.log(mean_pet / mean_rain),
        "temperature": temperature.mean(),
        "temperature_swing": np.hypot(*temperature_fit[1:]),
        "snow": np.sqrt((snow_fraction * rain).mean() / mean_rain),
        "rain_swing": np.hypot(*rain_fit[1:]) / mean_rain,
        "summer_rain": rain_fit[1:] @ summer_phase / (np.hypot(*summer_phase) + DEPTH_EPSILON) / mean_rain,
        "pet_swing": np.hypot(*pet_fit[1:]) / mean_pet,
        "pet_level": np.log(mean_pet / (compute_oudin_pet(temperature, radiation).mean() + DEPTH_EPSILON)),
        "dry": (rain < DRY_THRESHOLD).mean(),
        "storm": np.log((np.quantile(rain, 0.99) + DEPTH_EPSILON) / mean_rain),
        "persistence": anomaly[1:] @ anomaly[:-1] / (anomaly @ anomaly + DEPTH_EPSILON),
    }
