"""Distinguish comments from data rows whose first cell is a label such as `#3`."""

import numpy as np

from runoff_cli.arrays import Mask
from runoff_cli.reading.date_formats import COMMENT_PATTERN, YEAR_SPAN_PATTERN, is_comment, is_date, is_number, is_value
from runoff_cli.reading.raw_table import RawTable, Row, encode_categories, match_cells
from runoff_cli.reading.sites import is_site_name

COMMENT_MARKERS = "#%/! "


def is_observation(row: Row) -> bool:
    """Test whether a row that is outside the table, or in a comment, has the form of a data row.

    Parameters
    ----------
    row
        The cells of a line.

    Returns
    -------
    bool
        Whether it has a date or a year, a number after that, and values in at least a third of its cells.
    """
    cells = [text for cell in row if (text := cell.strip(COMMENT_MARKERS))]
    start = next((i for i, cell in enumerate(cells) if _is_date_or_year(cell)), len(cells))
    return any(map(is_number, cells[start + 1 :])) and 3 * sum(map(is_value, cells)) >= len(cells)


def is_comment_row(row: Row) -> bool:
    """Test whether a row is a comment.

    Parameters
    ----------
    row
        The cells of a line.

    Returns
    -------
    bool
        Whether it starts with a comment marker, unless that is part of a label before an observation.
    """
    if not row or not is_comment(row[0]):
        return False
    label = row[0].lstrip(COMMENT_MARKERS)
    return not label or is_date(label) or not is_observation(row[1:])


def find_comment_rows(table: RawTable, anchor: int) -> Mask:
    """Find the comments among the rows below the header.

    Parameters
    ----------
    table
        The rows.
    anchor
        Index of the column of dates or years. A label can only precede it.

    Returns
    -------
    Mask
        True for a comment. `#3` is a site if it is repeated or in a site column, and no other row has the label `3`.
    """
    if not (is_marked := match_cells(table.cells[0], COMMENT_PATTERN)).any():
        return is_marked
    labels, indices = encode_categories(table.cells[0])
    is_comment_label = np.array(list(map(is_comment, labels)))
    for index in np.unique(indices[is_marked & match_cells(table.cells[anchor], r"\d")]) if anchor else ():
        site_rows = table.filter_rows(indices == index).read_rows()[1:]
        is_site = len(site_rows) > 1 or is_site_name(table.names[0])
        if is_site and labels[index].lstrip(COMMENT_MARKERS) not in labels:
            is_comment_label[index] = all(map(is_comment_row, site_rows))
    return is_comment_label[indices]


def _is_date_or_year(cell: str) -> bool:
    is_numeric_date = cell.isdecimal() and len(cell) > 4  # such as 197901, or the serial number 28856
    return is_numeric_date or is_date(cell) or YEAR_SPAN_PATTERN.fullmatch(cell) is not None
