"""Find lines above a table that have a date and a number but are not observations, such as a gauge's history."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import permutations

from runoff_cli.reading.date_formats import extract_date, is_comment
from runoff_cli.reading.date_names import is_date_name
from runoff_cli.reading.raw_table import Row

MAX_SCANNED_LINES = 300
MAX_DATED_LINES = 20
MAX_OBSERVATION_GAP_DAYS = 62


def find_preamble_rows(rows: Sequence[Row]) -> list[int]:
    """Find a short run of dated rows that a row of text separates from the data below.

    The rows count as observations if no text precedes them, if they are below the table's header, or if their dates
    continue into the data and no label or header introduces the data.

    Parameters
    ----------
    rows
        The leading rows of a file.

    Returns
    -------
    list of int
        Indices of the dated rows that belong to the preamble.
    """
    rows = [[cell.strip() for cell in row if cell.strip()] for row in rows[:MAX_SCANNED_LINES]]
    date_indices = [i for i, row in enumerate(rows) if row and extract_date(row[0])]
    text_indices = [i for i, row in enumerate(rows) if row and i not in date_indices and not is_comment(row[0])]
    if not date_indices or not text_indices or text_indices[0] > date_indices[0]:
        return []
    for count in range(min(MAX_DATED_LINES, (len(date_indices) - 1) // 2), 0, -1):
        last, following = date_indices[count - 1], date_indices[count]
        text_rows = [rows[i] for i in text_indices if last < i < following and any(map(str.isalpha, "".join(rows[i])))]
        if text_rows and not any(_is_header(rows[i], rows[following]) for i in text_indices if i < last):
            has_label = text_rows[-1][-1].endswith(":") or _is_header(text_rows[-1], rows[following])
            if has_label or not _are_consecutive(rows[last][0], rows[following][0]):
                return date_indices[:count]
    return []


def _is_header(row: Row, data_row: Row) -> bool:
    return is_date_name(row[0]) and len(row) >= max(len(data_row) - 1, 2) and not row[-1].endswith(":")


def _are_consecutive(first: str, second: str) -> bool:
    """Return whether two dates could belong to consecutive observations, in any order of day, month and year."""
    for order in permutations(range(3)):
        with suppress(ValueError):
            days = [date(*((extract_date(cell) or ())[i] for i in order)) for cell in (first, second)]
            if abs((days[1] - days[0]).days) <= MAX_OBSERVATION_GAP_DAYS:
                return True
    return False
