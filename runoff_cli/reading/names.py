"""Interpret column names in English, French, Spanish, Portuguese, Italian and German."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, get_args

from runoff_cli.errors import UserError, suggest_name

WeatherKind = Literal["weather", "snow", "pet", "rain", "tmin", "tmax", "temperature", "humidity", "wind"]
ColumnKind = Literal["flag", "derived", "stage", "flow", WeatherKind]
TEMPERATURE_KINDS = ("tmin", "tmax", "temperature")
WEATHER_KINDS = get_args(WeatherKind)

_TEMPERATURE = r"temp|(air|luft|lucht|tages\w*|mittel|mean|min\w*|max\w*)?temperatu\w*"
# Media other than air, whose temperature or pressure is not weather. "Water" is listed in some 25 languages.
_OTHER_MEDIA = (
    r"water(?! vapou?r)|wtr|w|h 2 o|\w*wasser\w*|eaux?|aguas?|aigua|acqua|vod[aey]|wod[ay]|vatten|vann|vand|vatn\w*|"
    r"ve(si|den|e)|viz|ap(a|ei)|su(yu)?|udens|vandens|вод\w+|νερου|river|stream|lake|reservoir|spring|well|"
    r"riviere|rio|fiume|fluss|sea(?! level)|(?<!above )ground(?! level)|groundwater|sol|suelo|solo|suolo|boden|"
    r"pore|head|logger|sensor|probe|transducer|battery|panel"
)
_AIR_PROPERTY = rf"{_TEMPERATURE}|^t|t(min|max|mean|avg)|pressure|[hk]?pa|mbar"

# Each pattern matches whole words of a name. The first matching kind takes precedence.
_KIND_PATTERNS: dict[ColumnKind, str] = {
    "flag": r"\w*flags?|qc|qa|\w*code|codigo|cd|quali\w*|calidad|status|statut|estado|grade|symbol|sym|"
    r"methode?|continuite|remarks?|comments?|approval|attributes|\w*consistencia|completeness|^qn",
    "derived": r"anom\w*|index|indicator|diff\w*|change|delta|minus|ratio|coef\w*|effective|efficace|excess|count|"
    rf"soil|actual|aet|etr|balance|[mμu]g l|^rainy? day$|^(?=.*\b({_AIR_PROPERTY})\b).*\b({_OTHER_MEDIA})|"
    r"^(?!.*\b(sun|cloud)).*\b(range|days|hours|duration|intensity|type|frac\w*|prob\w*)",
    "snow": r"snow ?fall|prsn|\w*schneefall|solid\w* prec\w*|prec\w* (solid\w*|snow)|(new|fresh) snow|neuschnee\w*|"
    r"^(total )?(snow|neige|nieve|neve|schnee)( (sum|total|mm|cm|in|inch\w*|day|month))*$",
    "weather": r"\w*dew\w*|wet bulb|t 2 mwet|apparent|skin|pressure|[hk]?pa|mbar|rain on snow",
    "pet": r"pet|etp|eto|et 0|etref|et|pe|pev|evap\w*|\w*verdunstung|^e( mm)?$",
    "rain": r"precip\w*|prec|prectot\w*|prcp|pcp|ppt|pr|pp|rr|rain\w*|pluie\w*|pluv\w*|lluvias?|chuvas?|"
    r"pioggia|\w*niederschlag\w*|regen|rsk|ptot|^tp|^p|^rf|^r( (s )?\d+| mm|$)|^n mm|"
    r"neerslag|nedb\w+r|nederbord|opady?|srazky|padavin[ae]|csapadek|yag.s|hujan|осадки|\w*(降水|降雨|雨量|강수)\w*",
    "tmin": rf"tmin|tn|tnk|tasmin|mintp?|(t|temp\w*|{_TEMPERATURE})( \w+)* min\w*|min\w*( \w+)? (t|temp\w*)",
    "tmax": rf"tmax|tx|txk|tasmax|maxtp?|(t|temp\w*|{_TEMPERATURE})( \w+)* max\w*|max\w*( \w+)? (t|temp\w*)",
    "temperature": rf"{_TEMPERATURE}|tmean|tavg|tave|tmoy\w*|tmed\w*|tmit\w*|tair|tas|tmk|^(t|tm|ta|tg)",
    "humidity": r"rh(um|mean|avg|min|max)?|hurs|rel\w* (hum|feucht)\w*|hum\w* rel\w*",
    "wind": r"ws(mean|avg|min|max)?|wdsp|windspeed|wind speed|windgeschwindigkeit",
    "stage": r"stage|level|ga(u)?ge height|hauteur|niveau|nivel|cota|wasserstand|pegelstand|^h",
    "flow": r"^q|q(?! \d)|qobs|qmm|qls|qm|qmj|\w*flow|discharge|runoff|debits?|caudal\w*|vazao|portata|"
    r"abflu\w*|durchflu\w*|escorrentia|ecoulement|cumecs|cfs|m 3 s(e[cg])?",
}
_OTHER_WEATHER = (
    r"snow\w*|swe|snwd|neige|nieve|neve|schnee\w*|hum|h?umid\w*|humedad|\w*feuchte?\w*|huss|vpd?|qv|\w*wind\w*(?<!dow)|"
    r"wspd|awnd|ven?to?|viento|^[uv] (2|10)|s?rad|radia\w*|solar|\w*strahlung|rayonnement|irradiance|(short|long)wave|"
    r"rs|rn|r[sl]ds|ssrd?|allsky|dayl|sun(shine)?|insola\w*|cloud\w*|pres(ion)?|press\w*|luftdruck|m?slp|psl?|baro\w*"
)


@lru_cache(maxsize=4096)
def tokenize_name(name: str) -> str:
    """Split a name into lower-case words and numbers without accents.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    str
        The tokens, separated by spaces: `DébitMoyen (m³/s)` becomes `debit moyen m 3 s`.
    """
    letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", letters)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", spaced.casefold()))


def matches_name(name: str, pattern: str) -> bool:
    """Search the tokens of a name for a pattern.

    Parameters
    ----------
    name
        A column name.
    pattern
        A regular expression for the result of `tokenize_name`.

    Returns
    -------
    bool
        Whether `pattern` matches one or more whole tokens.
    """
    return re.search(rf"\b(?:{pattern})\b", tokenize_name(name)) is not None


@lru_cache(maxsize=4096)
def infer_kind(name: str) -> ColumnKind | None:
    """Infer the kind of a column from its name.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    ColumnKind or None
        The first matching kind, or None if no kind matches. "snow" is snowfall, and "weather" is any meteorological
        variable without a kind of its own. A name with terms of both weather and flow is "derived".
    """
    kind = next((kind for kind, pattern in _KIND_PATTERNS.items() if matches_name(name, pattern)), None)
    if kind in WEATHER_KINDS and matches_name(name, _KIND_PATTERNS["flow"]):
        return "derived"
    return kind or ("weather" if matches_name(name, _OTHER_WEATHER) else None)


def find_name(name: str, valid_names: Iterable[str]) -> str | None:
    """Look up a name exactly, or else ignoring case, or else also ignoring spaces, accents and punctuation.

    Parameters
    ----------
    name
        The name to look up.
    valid_names
        The names that exist.

    Returns
    -------
    str or None
        The matching element of `valid_names`, or None if there is no unique match.
    """
    valid_names = list(valid_names)
    for normalize in (str, str.casefold, lambda text: tokenize_name(text).replace(" ", "") or text):
        if len(matches := [other for other in valid_names if normalize(other) == normalize(name)]) == 1:
            return matches[0]
    return None


def require_name(name: str, valid_names: Iterable[str], location: str, noun: str = "column") -> str:
    """Look up a name that must exist, as `find_name` does.

    Parameters
    ----------
    name
        The name to look up.
    valid_names
        The names that exist.
    location, noun
        The prefix of the error message, and its word for the named object.

    Returns
    -------
    str
        The matching element of `valid_names`.

    Raises
    ------
    UserError
        If there is no unique match.
    """
    valid_names = list(valid_names)
    if (match := find_name(name, valid_names)) is None:
        raise UserError(f'{location}: there is no {noun} "{name}". {suggest_name(name, valid_names)}')
    return match
