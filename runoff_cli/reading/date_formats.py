"""Recognize and parse the date, time of day, month or time zone in one cell."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from math import isnan, nan
from typing import NamedTuple
from zoneinfo import ZoneInfo

from runoff_cli.reading.names import tokenize_name

_MONTH_NAMES = (
    "january janvier enero janeiro gennaio januar janner januari",
    "february fevrier febrero fevereiro febbraio februar februari",
    "march mars marzo marco marz maerz mrz maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juin junio junho giugno juni",
    "july juillet julio julho luglio juli",
    "august aout agosto augustus",
    "september septembre septiembre setiembre setembro settembre",
    "october octobre octubre outubro ottobre oktober",
    "november novembre noviembre novembro",
    "december decembre diciembre dezembro dicembre dezember",
)
MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, len(name))
    if name[:length] != "jui"
}
_IGNORED = re.compile(r"de|del|of|st|nd|rd|th|er|m|t|z|[年月日]|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
# Hours from UTC. An abbreviation that several countries use, such as CST, has its North American value.
_ZONE_HOURS: dict[str, float] = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "MEZ": 1}
_ZONE_HOURS |= {"CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3, "AWST": 8, "JST": 9, "AEST": 10, "NZST": 12, "HST": -10}
_ZONE_HOURS |= {"AKST": -9, "PST": -8, "MST": -7, "CST": -6, "EST": -5, "AST": -4, "NST": -3.5, "ACST": 9.5}

COMMENT_PATTERN = r'^[ "]*(#|%|//|!)'
SPREADSHEET_ERROR_PATTERN = r'^[ "]*#(N/[AD]|NV|[¡¿]?[A-Z/0]+[!?]|#{3,}$)'
YEAR_PATTERN = r"(?:1[6-9]|2[01])\d\d"
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
TIME_PATTERN = (
    r"(?:T|\b)(?P<hour>\d{1,2})[:h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?:\s*(?P<meridiem>[AaPp])\.?\s?[Mm]\b\.?)?\s*(?:Z|UTC|MES?Z|[A-Z]{2,3}T)?(?:\s*[+-]\d\d:?(?:\d\d)?)?"
)
NUMBER_PATTERN = re.compile(r"[-+\u2212]?(\d+([.,]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
YEAR_SPAN_PATTERN = re.compile(rf"({YEAR_PATTERN})(?:\.0|\s*[-/\u2013]\s*(\d\d|{YEAR_PATTERN}))?\*?")
_COMPACT_DATE = re.compile(rf"({YEAR_PATTERN})({_MONTH})({_DAY})(?:[T _/-]?([01]\d|2[0-4]):?(\d\d)?(?:\d\d)?Z?|\.0)?")
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/._ ]) ?(\d{1,2})\2 ?(\d{1,4})\.?(?:[ T](\d\d)|[Z+-])?")
_YEAR_FIRST = re.compile(rf"({YEAR_PATTERN})(?:[-/._](\d\d?)|({_MONTH})|-?([0-3]\d\d))")
_MONTH_FIRST = re.compile(rf"(\d\d?)[-/.]({YEAR_PATTERN})")
_SERIAL_DATE = re.compile(r"\d{1,5}([.,]\d+)?")


class DateParts(NamedTuple):
    """The numbers in a date.

    Attributes
    ----------
    first, second, third
        Year, month and day, or the numbers in their written order if `has_ambiguous_order`.
    has_ambiguous_order
        Whether the format does not determine the order, as in 01/02/03.
    seconds
        Offset from the start of that day.
    """

    first: int
    second: int
    third: int
    has_ambiguous_order: bool = False
    seconds: int = 0


def is_comment(text: str) -> bool:
    """Test for a comment marker.

    Parameters
    ----------
    text
        A line or its first cell.

    Returns
    -------
    bool
        Whether `text` starts a comment. Spreadsheet errors such as `#N/A` do not.
    """
    return re.match(COMMENT_PATTERN, text) is not None and re.match(SPREADSHEET_ERROR_PATTERN, text) is None


def is_number(cell: str) -> bool:
    """Test for a number.

    Parameters
    ----------
    cell
        The trimmed text of a cell.

    Returns
    -------
    bool
        Whether `cell` is a number, with a decimal point or a decimal comma.
    """
    return NUMBER_PATTERN.fullmatch(cell) is not None


def is_time(cell: str) -> bool:
    """Test for a time of day.

    Parameters
    ----------
    cell
        The trimmed text of a cell.

    Returns
    -------
    bool
        Whether `cell` is a time of day without a date.
    """
    return re.fullmatch(TIME_PATTERN, cell) is not None


def parse_serial_date(cell: str) -> float | None:
    """Parse a spreadsheet serial date.

    Parameters
    ----------
    cell
        The trimmed text of a cell.

    Returns
    -------
    float or None
        The days since the epoch, or None unless `cell` is an unsigned number with up to five integer digits.
    """
    return float(cell.replace(",", ".")) if _SERIAL_DATE.fullmatch(cell) else None


@lru_cache(maxsize=4096)
def is_date(cell: str) -> bool:
    """Test for an unambiguous date.

    Parameters
    ----------
    cell
        The trimmed text of a cell.

    Returns
    -------
    bool
        Whether `cell` can only be a date. 197901 and 10.1979 may also be numbers.
    """
    return extract_date(cell) is not None


def extract_date(cell: str) -> DateParts | None:
    """Parse the date in a cell that may also have a time of day.

    Parameters
    ----------
    cell
        The trimmed text of a cell.

    Returns
    -------
    DateParts or None
        The date, or None unless `cell` can only be a date.
    """
    if len(cell) >= 60 or (is_number(cell) and not _COMPACT_DATE.fullmatch(cell)):
        return None
    return parse_date(re.sub(TIME_PATTERN, "", cell).strip(" ,"))


def is_value(cell: str) -> bool:
    """Test for a data value.

    Parameters
    ----------
    cell
        The trimmed text of a cell.

    Returns
    -------
    bool
        Whether `cell` is a number, a date or a time of day.
    """
    return is_number(cell) or is_date(cell) or is_time(cell)


def parse_date(text: str) -> DateParts | None:
    """Parse a date, without checking that the day exists.

    Parameters
    ----------
    text
        A date from which any time that matches `TIME_PATTERN` has been removed.

    Returns
    -------
    DateParts or None
        The date, or None if `text` matches no format.
    """
    if match := _THREE_NUMBERS.fullmatch(text):
        first, separator, second, third, hour = match.groups()
        if (separator == " " and (hour or max(len(first), len(third)) < 4)) or 3 in (len(first), len(third)):
            return None
        return DateParts(int(first), int(second), int(third), len(first) < 4, int(hour or 0) * 3600)
    if match := _COMPACT_DATE.fullmatch(text):
        year, month, day, hour, minute = (int(part or 0) for part in match.groups())
        return DateParts(year, month, day, seconds=hour * 3600 + minute * 60)
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, compact_month, day = (int(part or 0) for part in match.groups())
        return DateParts(year, 1, 1, seconds=(day - 1) * 86400) if day else DateParts(year, month or compact_month, 1)
    if match := _MONTH_FIRST.fullmatch(text):
        return DateParts(int(match[2]), int(match[1]), 1)
    return _parse_textual_date(text)


def _parse_textual_date(text: str) -> DateParts | None:
    """Parse a date that contains letters: `31 Jan 2024`, `January 31st, 2024`, `janv.-79` or `1979M01`."""
    tokens = [token for token in tokenize_name(text).split() if not _IGNORED.fullmatch(token)]
    numbers = [token for token in tokens if token.isdecimal() and len(token) <= 4]
    months = [MONTH_NUMBERS[token] for token in tokens if token in MONTH_NUMBERS]
    if len(numbers) + len(months) != len(tokens) or not re.fullmatch(r"[\w ,./'-]*[^\W\d][\w ,./'-]*", text):
        return None
    match months, numbers:
        case [month], [year] if len(year) == 4 or (len(year) == 2 and tokens[-1] == year):
            return DateParts(int(year), month, 1)
        case [month], [first, second]:
            year, day = (first, second) if len(first) == 4 else (second, first)
            return DateParts(int(year), month, int(day))
        case [], [year, month_text, *days] if len(year) == 4 and len(days) <= 1:
            return DateParts(int(year), int(month_text), int(days[0]) if days else 1)
    return None


def parse_time(text: str) -> float:
    """Parse a time of day.

    Parameters
    ----------
    text
        A time with an optional time zone, or "" for midnight.

    Returns
    -------
    float
        Seconds after local midnight, or NaN if the time is invalid.
    """
    if not (match := re.fullmatch(TIME_PATTERN, text)):
        return nan if text else 0.0
    hour, minute = int(match["hour"]), int(match["minute"])
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"] in "Pp")
    seconds = hour * 3600 + minute * 60 + float((match["second"] or "0").replace(",", "."))
    return seconds if seconds <= 86400 and minute < 60 else nan


def parse_utc_offset(text: str) -> float | None:
    """Parse a UTC offset or the abbreviation of a time zone.

    Parameters
    ----------
    text
        A numeric offset such as -04:00, or an abbreviation such as EDT.

    Returns
    -------
    float or None
        The offset from UTC in seconds; NaN for an unknown abbreviation; None if `text` is not a time zone.
    """
    if match := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4]):?([0-5]\d)?", text):
        return int(f"{match[1]}1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60)
    hours = _ZONE_HOURS.get(text.replace("DT", "ST"), nan) + text.endswith("DT")
    return None if isnan(hours) and not re.fullmatch(r"[A-Z]{1,2}[DS]T", text) else hours * 3600


def parse_time_zone(text: str) -> tzinfo:
    """Parse the value of `data.timezone`.

    Parameters
    ----------
    text
        A text that `parse_utc_offset` accepts, or an IANA name such as Europe/Paris.

    Returns
    -------
    tzinfo
        The time zone.

    Raises
    ------
    ValueError
        If `text` is neither.
    """
    offset = parse_utc_offset(text)
    try:
        return ZoneInfo(text) if offset is None else timezone(timedelta(seconds=offset))
    except KeyError, OSError, ValueError:
        raise ValueError(f'unknown time zone "{text}". Use "+10:00", in quotes, or a name like Europe/Paris') from None
