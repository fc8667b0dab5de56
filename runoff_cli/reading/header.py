"""Locate the header, the units and the first data row among titles and comments."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, zip_longest

import numpy as np
import pyarrow as pa

from runoff_cli.errors import UserError
from runoff_cli.reading import date_formats, raw_table
from runoff_cli.reading.comments import COMMENT_MARKERS, find_comment_rows, is_comment_row
from runoff_cli.reading.date_formats import is_date, is_number, is_time, is_value
from runoff_cli.reading.date_names import infer_date_fields, is_date_name
from runoff_cli.reading.limits import MAX_SCANNED_ROWS
from runoff_cli.reading.names import infer_kind, matches_name
from runoff_cli.reading.preamble import find_preamble_rows
from runoff_cli.reading.raw_table import NoDatesError, RawTable, Row, compute_fraction, match_cells
from runoff_cli.reading.sections import align_sections, clean_units
from runoff_cli.reading.sites import is_site_name, is_variable_name
from runoff_cli.reading.text import TextFile
from runoff_cli.reading.workbook import Sheet

MAX_ROWS_UNDER_HEADER = 12
# A title may contain a date or a year, so a header may follow up to MAX_DATA_LIKE_TITLES rows that look like data,
# within the first MAX_TITLE_ROWS rows.
MAX_DATA_LIKE_TITLES, MAX_TITLE_ROWS = 6, 200
MIN_ANCHOR_FRACTION = 0.8  # the anchor is the first column with this fraction of the highest count of dates
MIN_NUMERIC_FRACTION = 0.25  # of the data rows, for a column to be numeric
MIN_MONTH_DAYS = 28  # a wider table may have one column per day

UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|[-=_:+ ]+|\d+[sdn]|units?|text|%|(mm|cm|m|in|ft|l|ml|km|w|mj)[\d²³^]*(\s*[/ .]\s*\S+)*|"
    r"(°|º|deg\.?|degrees?)? ?(c|f|k|celsius)|cfs|cumecs?|cms|inches|[hk]?pa|mbar",
    re.IGNORECASE,
)
_DATE_FORMAT_PATTERN = re.compile(r"(?i)[(\[]?(yyyy|dd|hh|jj|tt|aaaa|mm[-/.](dd|yy))[-/.:ymdhsjta ]*[)\]]?|date|utc")


@dataclass(frozen=True)
class _DataLayout:
    """The layout of the data rows.

    Attributes
    ----------
    first_row
        Index of the first data row.
    anchor
        Index of the column that identifies a data row. It contains dates, or else years, or else numbers.
    numeric_columns
        Indices of the other columns that contain numbers.
    width
        The most common number of cells in a data row.
    time_column
        Index of the column with the time of day, if any.
    """

    first_row: int
    anchor: int
    numeric_columns: list[int]
    width: int
    time_column: int | None


def build_raw_table(source: TextFile | Sheet) -> RawTable:
    """Extract the table from a text file or a sheet.

    Parameters
    ----------
    source
        The cells, with one row per line.

    Returns
    -------
    RawTable
        The rows below the header, without comments, empty rows and repeated headers.

    Raises
    ------
    UserError
        If there are no data rows, or the header and the data differ in their number of cells.
    """
    rows, is_spaced = source.read_rows(MAX_SCANNED_ROWS), source.separator == " "
    all_rows, preamble_indices = rows, find_preamble_rows(rows)
    rows = [[] if i in preamble_indices else row for i, row in enumerate(rows)]
    layout = _infer_layout(rows, source.path)
    top_rows = {i: row for i in range(layout.first_row) if any(row := _align_names(rows[i], layout, is_spaced))}
    top_rows = _remove_alignment_tabs(top_rows, layout) if source.separator == "\t" else top_rows
    header_index = _find_header(top_rows, rows, layout, is_spaced)
    names, start = [""] * layout.width, layout.first_row
    units: Row = []
    if header_index is not None:
        names, units, start = _parse_header(top_rows, header_index, layout)
        names, units = _parse_header_block(top_rows, header_index, layout) or (names, units)
        if is_spaced and len(units) != len(names):  # whitespace does not show which columns have no unit
            units = []
    cells = source.read_columns(start, layout.width)
    required_width = max((i + 1 for i, name in enumerate(names) if not _is_optional_name(name)), default=0)
    if header_index is not None and (not _matches_width(names, layout) if is_spaced else required_width > len(cells)):
        hint = "Remove the spaces from the names, or save the file as CSV"
        hint = hint if is_spaced else "Write one name per column, and the separator of every empty cell"
        raise UserError(
            f"{source.path}, line {header_index + 1}: {len(names)} names for {layout.width} columns. {hint}."
        )
    header_location = "none" if header_index is None else f"line {header_index + 1}"
    cell_counts = sum(np.asarray(column.is_valid()) for column in cells)
    cells = [column.fill_null("") if column.null_count else column for column in cells]
    cells += [pa.repeat("", len(cells[0]))] * (len(names) - len(cells))
    table = RawTable(
        path=source.path,
        names=_pad_row(names, len(cells)),
        units=_pad_row(units, len(cells)),
        cells=cells,
        line_numbers=np.arange(len(cells[0]), dtype=np.int32) + start + 1,
        parse_metadata={"format": source.format, "header": header_location},
        preamble=all_rows[: start if header_index is None else header_index],
    )
    is_data = np.logical_or.reduce(list(map(raw_table.is_nonempty, cells))) & ~find_comment_rows(table, layout.anchor)
    table = align_sections(replace(table, unfiltered=table).filter_rows(is_data), layout.anchor, _is_unit_row)
    if header_index is None or source.separator in ("", " ") or table.has_sections:
        return table
    is_short = (cell_counts > layout.anchor + 1) & (cell_counts < required_width)
    table = replace(table, short_lines=(np.flatnonzero(is_short) + start + 1).tolist())
    return _flag_extra_cells(table, len(names), source.separator)


def _is_optional_name(name: str) -> bool:
    """Return whether rows may omit the column `name` at their end."""
    return not name or name.endswith(":") or infer_kind(name) == "flag" or matches_name(name, "notes?")


def _infer_layout(rows: Sequence[Row], path: str) -> _DataLayout:
    """Identify the data rows by the column with the most dates, or else years, or else numbers."""
    # A leading digit excludes a comment without a regular expression, which is faster for most rows.
    indices = [i for i, row in enumerate(rows) if len(row) > 1]
    indices = [i for i in indices if rows[i][0][:1].isdigit() or (any(rows[i]) and not is_comment_row(rows[i]))]
    sample = [[cell.strip() for cell in rows[indices[i]]] for i in raw_table.sample_indices(len(indices))]
    predicates: list[Callable[[str], object]] = [is_date, date_formats.YEAR_SPAN_PATTERN.fullmatch, is_number]
    counters = [Counter(i for row in sample for i, cell in enumerate(row) if matches(cell)) for matches in predicates]
    max_counts = [max(counter.values(), default=0) for counter in counters]
    if not any(max_counts):
        raise NoDatesError(f"{path}: no rows of data with dates. Write one row per date and one column per variable.")
    best = next(i for i, count in enumerate(max_counts) if count >= max(max_counts) / 2)
    anchor = min(i for i, count in counters[best].items() if count >= MIN_ANCHOR_FRACTION * max_counts[best])

    def is_data_row(row: Row) -> bool:
        return len(row) > anchor and bool(predicates[best](row[anchor].strip()))

    def is_header(row: Row) -> bool:
        has_names = any(map(is_date_name, row)) and _has_cells_in(row, numeric_columns)
        return has_names and not any(is_date(cell.strip()) for cell in row)

    data_rows = list(filter(is_data_row, sample))
    min_count = MIN_NUMERIC_FRACTION * len(data_rows)
    numeric_columns = [i for i, count in sorted(counters[2].items()) if count > min_count and i != anchor]
    starts = list(islice((i for i in indices if is_data_row(rows[i])), MAX_DATA_LIKE_TITLES))
    headers = [i for i in indices[:MAX_TITLE_ROWS] if starts[0] < i < starts[-1] and is_header(rows[i])]
    if headers and not any(map(is_header, rows[: starts[0]])):
        starts = [i for i in starts if i > rows.index(rows[headers[-1]])]  # the header may be repeated
    width = Counter(map(len, data_rows)).most_common(1)[0][0]
    time_column = next((i for i, cell in enumerate(data_rows[-1]) if is_time(cell)), None)
    return _DataLayout(starts[0], anchor, numeric_columns, width, time_column)


def _has_cells_in(row: Row, columns: Sequence[int]) -> bool:
    """Return whether `row` has content in at least half of `columns`."""
    return not columns or compute_fraction(i < len(row) and row[i].strip() for i in columns) >= 0.5


def _matches_width(names: Row, layout: _DataLayout) -> bool:
    """Return whether there is one name per column, allowing for trailing flags and for short months."""
    if len(names) > layout.width:
        return layout.width > MIN_MONTH_DAYS or (len(names) == layout.width + 1 and infer_kind(names[-1]) == "flag")
    return len(names) > max(layout.numeric_columns, default=0)


def _align_names(row: Row, layout: _DataLayout, is_spaced: bool) -> Row:
    """Strip the comment marker from a row above the data, and align its cells with the columns."""
    names, anchor = [" ".join(cell.split()) for cell in row], layout.anchor
    if is_comment_row(names):
        names[0] = names[0].lstrip(COMMENT_MARKERS)
        if not names[0] and (is_spaced or len(names) > layout.width):
            del names[0]
    if len(names) == layout.width - 1 and names:
        if is_spaced and layout.time_column is not None:
            names.insert(layout.time_column, "time")
        elif is_date_name(names[anchor - 1]) if anchor else is_spaced and not any(map(is_date_name, names)):
            names.insert(0, "")  # R and pandas write no name for the row labels
    return names


def _remove_alignment_tabs(top_rows: dict[int, Row], layout: _DataLayout) -> dict[int, Row]:
    """Remove the empty cells of a header that has one name per column without them, also from the rows around it."""
    for names in reversed(top_rows.values()):
        indices = [i for i, name in enumerate(names) if name]
        gaps = set(range(1, indices[-1])) - set(indices)
        is_complete = len(indices) in (layout.width, max(layout.numeric_columns, default=0) + 1)
        if gaps and is_complete and names[0] and not _is_optional_name(names[indices[-1]]):
            return {i: [cell for j, cell in enumerate(row) if cell or j not in gaps] for i, row in top_rows.items()}
    return top_rows


def _is_unit_row(row: Row) -> bool:
    cells = [cell for cell in row if cell and not _DATE_FORMAT_PATTERN.fullmatch(cell)]
    return compute_fraction(map(UNIT_PATTERN.fullmatch, cells)) > 0.5


def _is_horizontal_rule(row: Row) -> bool:
    return not any(character.isalnum() or character == "%" for cell in row for character in cell)


def _find_header(top_rows: dict[int, Row], rows: Sequence[Row], layout: _DataLayout, is_spaced: bool) -> int | None:
    """Return the index of the last row in `top_rows` that names the dates, or else has names, or else has units."""
    indices = [i for i in reversed(top_rows) if not _is_horizontal_rule(top_rows[i])]
    uncommented = [i for i in indices if not is_comment_row(rows[i])]
    max_width, anchor = layout.width + (not is_spaced), layout.anchor
    candidates = [
        i
        for i in sorted({*indices[:3], *uncommented[:MAX_ROWS_UNDER_HEADER]}, reverse=True)
        if _has_cells_in(top_rows[i], layout.numeric_columns) and not any(map(is_date, top_rows[i]))
        if not is_comment_row(rows[i]) or (_matches_width(top_rows[i], layout) and len(top_rows[i]) <= max_width)
    ]
    name_indices = [i for i in candidates if not _is_unit_row(top_rows[i])]
    for i in name_indices:
        if any(map(is_date_name, top_rows[i][max(anchor - 2, 0) : anchor + 1])):
            return i
    last = max((i for i in {*uncommented, *name_indices} if not _is_unit_row(top_rows[i])), default=None)
    if last in name_indices and not is_value(_pad_row(top_rows[last], layout.width + anchor)[anchor]):
        # A comment above a sole series, such as `#OPERATOR smith`, is a header only if it has a known name.
        is_note = is_comment_row(rows[last]) and layout.width == 2
        is_note = is_note and not any(infer_kind(name) or infer_date_fields(name) for name in top_rows[last])
        return last if not is_note and (not is_spaced or _matches_width(top_rows[last], layout)) else None
    return next((i for i in candidates if i == indices[0] and i not in name_indices), None)


def _parse_header(top_rows: dict[int, Row], index: int, layout: _DataLayout) -> tuple[Row, Row, int]:
    """Return the names and units of the header in row `index`, and the index of the first row below them."""
    names = top_rows[index]
    below = {i: row for i, row in top_rows.items() if i > index and (_is_unit_row(row) or _is_horizontal_rule(row))}
    units = clean_units(next((row for row in below.values() if not _is_horizontal_rule(row)), []))
    start = max([index, *below]) + 1
    value_names = [names[i] if i < len(names) else "" for i in layout.numeric_columns]
    if "" in value_names or len(set(value_names)) < len(value_names):  # one row of a two-row header with merged cells
        if index + 1 in top_rows and index + 1 not in below and not any(map(is_value, top_rows[index + 1])):
            return _merge_header_rows(names, top_rows[index + 1]), units, max(start, index + 2)
        if sum(map(bool, top_rows.get(index - 1, [])[layout.anchor + 1 :])) > 1:
            return _merge_header_rows(top_rows[index - 1], names), units, start
    return names, units, start


def _parse_header_block(top_rows: dict[int, Row], index: int, layout: _DataLayout) -> tuple[Row, Row] | None:
    """Return the names and units of a header whose rows have keys such as `Station`, `Variable` and `Unit`."""
    rows = [row for row in top_rows.values() if len(row) == layout.width and _has_cells_in(row, layout.numeric_columns)]
    sites = [row for row in rows if is_site_name(row[0]) and len(layout.numeric_columns) > 1]
    variables = [row for row in rows if is_variable_name(row[0]) or matches_name(row[0], "^(sensor|category)$")]
    has_names = top_rows[index] not in variables and any(map(infer_kind, top_rows[index][1:]))
    if layout.anchor or not sites + variables or has_names or is_date_name(top_rows[index][0]):
        return None
    variables.sort(key=lambda row: sum(len(name) for name in row if infer_kind(name)))
    names = [" ".join(parts).strip() for parts in zip(*sites[:1], *variables[-1:], strict=True)]
    return ["", *names[1:]], clean_units(["", *next((row[1:] for row in rows if _is_unit_row(row[1:])), [])])


def _merge_header_rows(groups: Row, names: Row) -> Row:
    """Prefix each of `names` with the merged cell of `groups` above it."""
    prefixes: Iterator[str] = accumulate(groups + [""] * (len(names) - len(groups)), lambda left, cell: cell or left)
    pairs = zip_longest(prefixes, names, fillvalue="")
    return [name if is_date_name(name) else f"{prefix} {name}".strip() for prefix, name in pairs]


def _pad_row(row: Row, width: int) -> Row:
    return (row + [""] * width)[:width]


def _flag_extra_cells(table: RawTable, width: int, separator: str) -> RawTable:
    """Mark the rows with a number beyond the header's `width` as invalid: their values may be in the wrong columns."""
    masks = [match_cells(column, r"^-?\d+([.,]\d+)?$") for column in table.cells[width:]]
    if not np.any(masks):
        return table
    hint = "Remove the extra cell, or name its column."
    hint += " If the comma is also the decimal mark, save the file with semicolons." * (separator == ",")
    lines = table.line_numbers[np.any(masks, axis=0)].tolist()
    errors = dict.fromkeys(lines, f"more cells than the header's {width}. {hint}")
    return replace(table.select_columns(range(width)), row_errors=errors)
