"""Recognize the names of columns that contain a date or a date field."""

import re
from functools import lru_cache
from typing import Literal

from runoff_cli.reading.names import tokenize_name

type DateField = Literal["year", "month", "day", "day of year", "hour", "minute"]

_FIELD_PATTERNS: dict[DateField, str] = {
    "year": r"(cal(endar)? )?year( nu)?|yr|yyyy|yy|y|annee|an|ano|anio|agno|anno|jahr|jaar|jjjj|aaaa|"
    r"y[i\u0131]l|rok|tahun|год|年",
    "month": r"month( (nu|no|num|number|name))?|mnth|mth|mon|mo|mm|m|mois|mes|mese|monat|maand|"
    r"ay|miesiac|bulan|месяц|月",
    "day": r"day( (nu|no|num|number|of month))?|dd|dy|da|d|jour|jj|dia|giorno|tag|dag|tt|gun|dzien|день|日",
    "day of year": r"doy|ddd|jday|yday|jd|day ?of ?(the )?year|julian( ?day)?|jour julien|dia juliano",
    "hour": r"hour|hr|hh|h|hh ?mm|heure|hora|ora|stunde|uur|time|saat",
    "minute": r"minutes?|minuto|min|mi|mn|mm",
}
_DATE_PATTERN = (
    r"(\w+ )?(dates?|datetime|timestamp|datum|fecha|dt)( \w+){0,4}|data( \w+)?|time( stamp| utc| series)?|"
    r"(valid|local|start|end) time|zeit(punkt|stempel)?|period[eo]?|year ?month|y{2,4} ?mm( ?dd)?( ?hh)?|"
    r"dd mm y+|mm dd y+|ymd|(unix|epoch|posix)( \w+)?"
)
_CALENDAR = r"week|weekday|day of week|dow|quarter|season|seconds?|(water|hydro\w*|dec\w*) ?year|wy|time ?zone|tz"


@lru_cache(maxsize=4096)
def infer_date_fields(name: str) -> tuple[DateField, ...]:
    """List the date fields that a name may denote.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    tuple of DateField
        The matching fields. For example, `mm` is a month or a minute.
    """
    tokens = re.sub(r" (utc|gmt|lst|local)$", "", tokenize_name(name))
    return tuple(field for field, pattern in _FIELD_PATTERNS.items() if re.fullmatch(pattern, tokens))


def is_full_date_name(name: str) -> bool:
    """Test for the name of a column of complete dates.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        Whether it is a name such as `date`, `timestamp` or `YYYYMMDD`.
    """
    return re.fullmatch(_DATE_PATTERN, tokenize_name(name)) is not None


def is_date_name(name: str) -> bool:
    """Test for the name of a column of dates or years.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        Whether it names such a column. A label in a title line, such as `Date:`, does not.
    """
    has_date_words = is_full_date_name(name) or (len(name) > 1 and "year" in infer_date_fields(name))
    return has_date_words and not name.rstrip().endswith(":") and not tokenize_name(name).startswith("data ")


def is_calendar_name(name: str) -> bool:
    """Test for a name that can only denote a calendar field.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        Whether the column is certainly not a measurement. `mm`, `h` and `min` may be measurements.
    """
    tokens = tokenize_name(name)
    return bool(re.fullmatch(_CALENDAR, tokens) or (infer_date_fields(name) and len(tokens) > 2 and tokens != "min"))
