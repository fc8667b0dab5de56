"""Parsing of units in column headers, and conversion to millimetres and degrees Celsius."""

import re
from typing import Literal, NamedTuple

import numpy as np

from runoff_cli.arrays import Dates, Floats
from runoff_cli.reading.names import matches_name, tokenize_name
from runoff_cli.timeseries.resampling import DAY, HOUR, Spacing

LATENT_HEAT = 2.45  # of vaporisation, in MJ/m2 per mm
MM_PER_DEPTH = {
    "mm": 1.0,
    "0.1mm": 0.1,
    "mm*100": 0.01,
    "cm": 10.0,
    "m": 1000.0,
    "in": 25.4,
    "in*10": 2.54,
    "in*100": 0.254,
    "MJ/m2": 1 / LATENT_HEAT,
    "W/m2": 1e-6 / LATENT_HEAT,  # per second
}
SECONDS_PER_PERIOD = {"s": 1, "min": 60, "h": HOUR, "day": DAY}  # "month" has a variable length
# (factor, offset), such that degrees Celsius = value * factor + offset.
TO_CELSIUS = {"C": (1.0, 0.0), "0.1C": (0.1, 0.0), "F": (5 / 9, -160 / 9), "K": (1.0, -273.15)}
CUBIC_METRES_PER_MM_KM2 = 1000

FlowUnit = Literal["m3/s", "l/s", "cfs", "ML/day", "m3/day", "Mm3/day", "Mm3", "mm", "mm/day", "mm/h", "in"]


class FlowUnitSpec(NamedTuple):
    """The definition of a flow unit.

    Attributes
    ----------
    scale
        The amount of water in one unit: mm if `is_depth`, otherwise cubic metres.
    is_depth
        Whether the amount is a depth rather than a volume.
    period_seconds
        The period of a rate, or None for an amount per step of the file.
    """

    scale: float
    is_depth: bool
    period_seconds: int | None


FLOW_UNIT_SPECS: dict[str, FlowUnitSpec] = {
    "m3/s": FlowUnitSpec(1, False, 1),
    "l/s": FlowUnitSpec(0.001, False, 1),
    "cfs": FlowUnitSpec(0.3048**3, False, 1),
    "ML/day": FlowUnitSpec(1000, False, DAY),
    "m3/day": FlowUnitSpec(1, False, DAY),
    "Mm3/day": FlowUnitSpec(1e6, False, DAY),
    "Mm3": FlowUnitSpec(1e6, False, None),
    "mm": FlowUnitSpec(1, True, None),
    "mm/day": FlowUnitSpec(1, True, DAY),
    "mm/h": FlowUnitSpec(1, True, HOUR),
    "in": FlowUnitSpec(MM_PER_DEPTH["in"], True, None),
}

# Patterns of units in headers. All but _SCALED and _MILLION_CUBIC_METRES match the output of `tokenize_name`.
_TENTHS = r"(0 1|1 10( ?(e|eme|th))?|(tenths?|dixiemes?|decimas?|zehntel)( of| de)?( an?)?)"
_HUNDREDTHS = r"(0 01|1 100( ?(e|eme|th))?|hundredths?( of)?( an?)?)"
_SCALED = re.compile(r"(mm|in|inch|inches)\s*[*x\N{MULTIPLICATION SIGN}/]\s*(100?)(?=[\s)\]]*$|/)", re.I)
_DEGREES = r"((deg|degrees?|o) ?)?"
_MM, _INCHES = r"(mm|millimet\w+)", r"(in|ins|inch(es)?)"
_DEPTHS = {
    "0.1mm": rf"{_TENTHS} {_MM}",
    "mm*100": rf"{_HUNDREDTHS} {_MM}",
    "in*10": rf"{_TENTHS} {_INCHES}",
    "in*100": rf"{_HUNDREDTHS} {_INCHES}",
    "MJ/m2": r"mj (per )?m 2",
    "W/m2": r"(w|watts?) ?(per )?m 2",
    "mm": rf"{_MM}|kg m 2",
    "cm": r"cm|centimet\w+",
    "in": _INCHES,
    "m": r"(?<!\d )m|met(er|re)s?",  # `2 m` is a height
}
_PERIODS = {
    "s": r"s|sec|second",
    "min": r"min|minutes?",
    "h": r"h|hr|hours?",
    "day": r"d|day|j|jour|dia|tag",
    "month": r"mo|mon|month|mois|mes|monat",
}
_TEMPERATURES = {
    "0.1C": rf"{_TENTHS} {_DEGREES}(c|celsius)",
    "C": rf"{_DEGREES}(c|celsius)",
    "F": rf"{_DEGREES}(f|fahrenheit)",
    "K": rf"{_DEGREES}(k|kelvin)",
}
_PER_DAY = rf"(per )?({_PERIODS['day']})"
# Patterns of flow units, after each slash became "per". {step} is the file's own step, as in Mm3/month.
_FLOW_UNITS: dict[FlowUnit, str] = {
    "m3/s": r"m 3 (per )?s(ec(ond)?|eg)?|cumecs?|cms|cubic met(er|re)s per second",
    "m3/day": rf"m 3 {_PER_DAY}",
    "cfs": r"cfs|cusecs?|ft 3 (per )?s(ec)?|cubic feet per second",
    "l/s": r"l (per )?s(ec)?|ls|qls|lps",
    "ML/day": rf"mld|(ml|megalit(er|re)s) {_PER_DAY}",
    "Mm3/day": rf"mcm {_PER_DAY}",
    "Mm3": r"mcm( (per )?({step}))?",
    "mm": r"q?mm( (per )?({step}))?",
}
# A token that continues a unit, as in cfs/mi2, l s-1 ha-1 and ML_h, and one that scales it, as in 1000 m3/s.
_UNIT_CONTINUATION = rf"per|{'|'.join(_PERIODS.values())}|days|weeks?|yr|years?|sq\w*|mi|km|ha|acres?|[mf]t? 2"
_SCALE_FACTOR = r"10 \d|1000|km 2|thousands?|x 10+|0 0*1"
_MILLION_CUBIC_METRES = re.compile(r"[mh]m\^?[3³]|mcm|(10\^?[6⁶]|1e6|millions?)[ _]*(m\^?[3³]|cubic met\w+)", re.I)


def parse_depth_unit(label: str) -> str | None:
    """Parse the depth or rate unit at the end of a header.

    Parameters
    ----------
    label
        The column header.

    Returns
    -------
    str or None
        The canonical unit, such as `in` or `mm/h`, or None if there is none.
    """
    label = _SCALED.sub(r" 1/\2 \1", label)  # `mm*10` means tenths of a mm
    for depth, depth_pattern in _DEPTHS.items():
        for period, period_pattern in {"": "", **_PERIODS}.items():
            if period and depth == "W/m2":  # already a rate
                break
            rate = rf" ?(per )?(?P<count>\d+ )?({period_pattern})( 1)?" if period else ""
            boundary = "" if depth == "mm" else r"\b"  # `mmd` is a rate, but `min` and `md` are not
            if match := re.search(rf"\b({depth_pattern}){boundary}{rate}$", tokenize_name(label)):
                return f"{depth}/{(match['count'] or '').strip()}{period}" if period else depth
    return None


def parse_temperature_unit(label: str) -> str | None:
    """Parse the temperature unit at the end of a header.

    Parameters
    ----------
    label
        The column header.

    Returns
    -------
    str or None
        A key of `TO_CELSIUS`, or None if there is no unit.
    """
    matches = (unit for unit, pattern in _TEMPERATURES.items() if re.search(rf"\b{pattern}$", tokenize_name(label)))
    return next(matches, None)


def parse_flow_unit(label: str, spacing: Spacing) -> FlowUnit | None:
    """Parse the unit of a flow column.

    Parameters
    ----------
    label
        The column's name, followed by its entry in the row of units.
    spacing
        The interval between the column's observations.

    Returns
    -------
    str or None
        A key of `FLOW_UNIT_SPECS`, or None if the unit is absent, or if any part of it is unsupported.
    """
    words = _MILLION_CUBIC_METRES.sub(" mcm ", label).replace("/", " per ")
    if matches_name(words, _SCALE_FACTOR):
        return None
    period = {"hourly": "h", "daily": "day", "monthly": "month"}[spacing.step]
    depth = parse_depth_unit(label)
    for unit, template in _FLOW_UNITS.items():
        pattern = template.format(step="$^" if spacing.seconds else _PERIODS[period])
        pattern += r"|ml|megalit(er|re)s" if unit == "ML/day" and spacing == Spacing("daily") else ""
        if matches_name(words, rf"({pattern})\b(?!( 1)? ({_UNIT_CONTINUATION})\b)") and not (unit == "mm" and depth):
            return unit
    depth = depth.removesuffix(f"/{period}") if depth and not spacing.seconds else depth
    if depth == "in" and not re.search(r"inch|[(\[]in", label, re.IGNORECASE):
        return None  # `flow_in` more likely means inflow
    return depth if depth in FLOW_UNIT_SPECS else None  # type: ignore[return-value]


def to_millimetres(values: Floats, unit: str, timestamps: Dates, durations: Floats) -> Floats:
    """Convert depths or rates to mm per observation interval.

    Parameters
    ----------
    values
        The observations, in `unit`.
    unit
        A unit from `parse_depth_unit`.
    timestamps
        The time of each observation.
    durations
        The length of each observation's period, in seconds.

    Returns
    -------
    ndarray
        The depth in each interval, in mm.
    """
    depth = max((depth for depth in MM_PER_DEPTH if unit.startswith(depth)), key=len)
    period = "s" if depth == "W/m2" else unit.removeprefix(depth).lstrip("/")
    if not period:
        return values * MM_PER_DEPTH[depth]
    count, name = re.findall(r"(\d*)(\D+)", period)[0]
    seconds = Spacing("monthly").compute_durations(timestamps) if name == "month" else SECONDS_PER_PERIOD[name]
    return values * (MM_PER_DEPTH[depth] * durations / (int(count or 1) * seconds))


def to_celsius(values: Floats, unit: str) -> Floats:
    """Convert temperatures to degrees Celsius.

    Parameters
    ----------
    values
        The temperatures, in `unit`.
    unit
        A key of `TO_CELSIUS`.

    Returns
    -------
    ndarray
        The temperatures in °C.
    """
    factor, offset = TO_CELSIUS[unit]
    return values * factor + offset


def compute_mm_per_unit(unit: str | None, area_km2: float | None, seconds: Floats) -> Floats | None:
    """Compute the factors that convert flow observations to runoff depths.

    Parameters
    ----------
    unit
        A key of `FLOW_UNIT_SPECS`, or None if unknown.
    area_km2
        The catchment area, or None if unknown.
    seconds
        The duration of each observation's interval.

    Returns
    -------
    ndarray or None
        The mm per interval for a flow of 1. None if `unit` is None, or is a volume and `area_km2` is None.
    """
    if unit is None:
        return None
    scale, is_depth, period_seconds = FLOW_UNIT_SPECS[unit]
    if not is_depth and area_km2 is None:
        return None
    depth = scale if is_depth or area_km2 is None else scale / (CUBIC_METRES_PER_MM_KM2 * area_km2)
    return depth * (seconds / period_seconds if period_seconds else np.ones(len(seconds)))


def is_additive_unit(unit: str | None) -> bool:
    """Return whether flow in a unit aggregates to a coarser step by summing.

    Parameters
    ----------
    unit
        A key of `FLOW_UNIT_SPECS`, or None if unknown.

    Returns
    -------
    bool
        True for an amount per step. False for a rate or an unknown unit.
    """
    return unit is not None and FLOW_UNIT_SPECS[unit].period_seconds is None
