"""Estimation of potential evapotranspiration (PET) from temperature."""

import numpy as np

from runoff_cli.arrays import Floats

SOLAR_CONSTANT = 0.0820  # MJ/m² per minute
LATENT_HEAT = 2.45  # MJ to evaporate 1 mm from 1 m²


def compute_extraterrestrial_radiation(time_of_year: Floats, latitude: float) -> Floats:
    """Compute solar radiation at the top of the atmosphere (Allen et al. 1998, FAO-56, equations 21 to 25).

    Parameters
    ----------
    time_of_year
        Fraction of the year since 1 January.
    latitude
        Degrees north.

    Returns
    -------
    Floats
        Radiation in MJ/m² per day.
    """
    year_angle, latitude_angle = 2 * np.pi * time_of_year, np.radians(latitude)
    inverse_distance = 1 + 0.033 * np.cos(year_angle)  # from the Earth to the Sun, relative to its mean
    declination = 0.409 * np.sin(year_angle - 1.39)
    sunset_angle = np.arccos(np.clip(-np.tan(latitude_angle) * np.tan(declination), -1, 1))
    incidence = sunset_angle * np.sin(latitude_angle) * np.sin(declination)
    incidence += np.cos(latitude_angle) * np.cos(declination) * np.sin(sunset_angle)
    return 24 * 60 / np.pi * SOLAR_CONSTANT * inverse_distance * incidence


def compute_oudin_pet(temperature: Floats, radiation: Floats | float) -> Floats:
    """Compute PET as radiation / latent heat x (T + 5) / 100 (Oudin et al. 2005).

    Parameters
    ----------
    temperature
        Mean air temperature T in °C.
    radiation
        Extraterrestrial radiation in MJ/m² per day.

    Returns
    -------
    Floats
        PET in mm per day. It is 0 below -5 °C.
    """
    return radiation / LATENT_HEAT * np.maximum(temperature + 5, 0) / 100


def adjust_pet_for_warming(pet: Floats, temperature: Floats, warming: Floats | float) -> Floats:
    """Scale PET in proportion to T + 5, as in Oudin's formula.

    Parameters
    ----------
    pet
        PET before the warming, in any unit.
    temperature
        Temperature T before the warming, in °C. Below 0 °C, the sensitivity at 0 °C applies.
    warming
        Temperature change in °C.

    Returns
    -------
    Floats
        PET after the warming. The scale factor is at least 0.
    """
    return pet * np.maximum(1 + warming / (np.maximum(temperature, 0) + 5), 0)


def estimate_zonal_temperature(time_of_year: Floats, latitude: float) -> Floats:
    """Estimate the climatological temperature of lowlands from latitude alone.

    The annual mean is 27 °C at the equator, 16 °C at 40 degrees and 2 °C at 60 degrees. The seasonal amplitude is
    a fifth of the latitude, with the minimum in mid-January in the northern hemisphere.

    Parameters
    ----------
    time_of_year
        Fraction of the year since 1 January.
    latitude
        Degrees north.

    Returns
    -------
    Floats
        Approximate temperature in °C.
    """
    return 27 - 0.007 * latitude**2 - 0.2 * latitude * np.cos(2 * np.pi * (time_of_year - 0.05))
