"""Account for the rows and numeric cells that are not in a table: each is an error or is in a warning."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from runoff_cli.errors import UserError
from runoff_cli.reading.comments import is_observation
from runoff_cli.reading.date_columns import ParsedDates
from runoff_cli.reading.date_formats import is_comment
from runoff_cli.reading.names import infer_kind, matches_name
from runoff_cli.reading.numbers import parse_numbers
from runoff_cli.reading.raw_table import RawTable, encode_categories, match_cells
from runoff_cli.reading.sites import is_variable_name
from runoff_cli.reading.table import ExclusionReason, Table

MAX_UNLABELLED_TOTALS = 3  # rows above or below the data that have values and an empty date cell
MAX_LISTED_RANGES = 5
NUMERIC_PATTERN = r"^[^\pL\d]{0,2}\d"  # also matches malformed numbers, such as `<0.1` and `1.5,`
_SUMMARY_PATTERN = (
    r"(sub)?total\w*|sum\w*|somme|mean|average|avg|moy\w*|media\w*|promedio|mittel\w*|min\w*|max\w*|"
    r"annual|std\w*|count|normal\w*"
)


def find_invalid_dates(table: RawTable, dates: ParsedDates, value_columns: list[int]) -> dict[int, str]:
    """Find the rows that have values and no valid date, and are not totals, notes or repeated headers.

    Parameters
    ----------
    table
        All rows, with and without a date.
    dates
        The timestamps of those rows.
    value_columns
        Indices of the columns of measurements.

    Returns
    -------
    dict
        The cause and the remedy, by line number.
    """
    is_undated = np.isnat(dates.timestamps)
    undated = table.filter_rows(is_undated)
    undated_indices, dated_indices = np.flatnonzero(is_undated), np.flatnonzero(~is_undated)
    rows = undated.select_columns(range(max(dates.columns) + 1)).read_rows()[1:]
    # A cell that repeats its column's name is not a value.
    values = [parse_numbers(undated.cells[i], "", missing=[undated.names[i]]).values for i in value_columns]
    note = f" (the column is read as {dates.order}; data.date_order overrides that)" if dates.order else ""
    errors: dict[int, str] = {}
    unlabelled = {}
    for index in np.flatnonzero(~np.isnan(values).all(axis=0)):
        row, line = rows[index], int(undated.line_numbers[index])
        text = " ".join(row[i] for i in dates.columns).strip()
        if any(matches_name(label, _SUMMARY_PATTERN) for label in ([text] if text else row)):
            continue
        cause = f'"{text}" is not a date' if text else "there are values but no date"
        message = f"{cause}{note}. Correct the date, or delete the row."
        is_inside = not len(dated_indices) or dated_indices[0] < undated_indices[index] < dated_indices[-1]
        if is_inside or row[dates.columns[0]][:1].isdigit() or text.startswith("#"):  # such as #VALUE!
            errors.setdefault(line, message)
        elif not text:
            unlabelled[line] = message
    return errors | unlabelled if len(unlabelled) > MAX_UNLABELLED_TOTALS else errors


def drop_unnamed_site(table: Table) -> Table:
    """Remove the rows whose site is empty, because they may belong to any site. `list_unused_cells` reports them.

    Parameters
    ----------
    table
        All rows, with their sorted sites.

    Returns
    -------
    Table
        The rows of the named sites, or `table` if it has only one site.
    """
    if table.site_indices is None or len(table.sites) < 2 or table.sites[0]:
        return table
    rows = np.flatnonzero(table.site_indices)
    return replace(table, sites=table.sites[1:], site_indices=table.site_indices - 1).take_rows(rows)


def isolate_row_errors(table: Table, errors: dict[int, str]) -> Table:
    """Remove the invalid rows, and store the first error of each site in `Table.site_errors`.

    Parameters
    ----------
    table
        All rows, with their sites.
    errors
        The cause and the remedy, by line number.

    Returns
    -------
    Table
        The valid rows.

    Raises
    ------
    UserError
        If no site is valid, or the table has only one.
    """
    is_invalid = np.isin(table.line_numbers, list(errors))
    site_errors: dict[str, str] = {}
    if table.site_indices is not None:
        for site, line in zip(table.site_indices[is_invalid], table.line_numbers[is_invalid], strict=True):
            site_errors.setdefault(table.sites[site], f"{table.path}, line {line}: {errors[line]}")
    if len(site_errors) in (0, len(table.sites)):
        raise UserError(f"{table.path}, line {min(errors)}: {errors[min(errors)]}")
    return replace(table.take_rows(np.flatnonzero(~is_invalid)), site_errors=site_errors)


def list_unused_cells(table: Table, raw: RawTable, names: Sequence[str], invalid_lines: Collection[int]) -> list[str]:
    """Compare a parsed table with the cells of its file, whichever step of reading dropped a row or a column.

    Parameters
    ----------
    table
        The parsed table.
    raw, names
        The cells from which it was parsed, and the unique name of each of their columns.
    invalid_lines
        The lines that are already reported as errors.

    Returns
    -------
    list of str
        One warning each for unused lines that have numbers, for such columns, and for rows that were padded. Dates,
        labels, flags, and comments or titles that are not observations do not count.
    """
    body = raw.unfiltered or raw
    unused = body.filter_rows(~np.isin(body.line_numbers, table.line_numbers))
    lines = [number for number, row in enumerate(raw.preamble, 1) if is_observation(row)] + [
        number
        for number, row in zip(unused.line_numbers.tolist(), unused.read_rows()[1:], strict=True)
        if number not in invalid_lines
        if (is_observation(row) if is_comment(row[0]) else any(map(_is_numeric, set(row) - set(body.names))))
    ]
    columns = [name for i, name in enumerate(names) if _is_unused_column(table, raw, i, name)] + raw.omitted_columns
    warnings = []
    if lines:
        hint = "Only the rows of one table are read, if they have a date, are not comments, and have no empty site."
        warnings.append(f"{table.path}: the numbers in {_format_lines(lines)} are not used. {hint}")
    if listing := ", ".join(f'"{name}"' for name in columns if infer_kind(name) != "flag"):
        warnings.append(
            f"{table.path}: the numbers in {listing} are not used, because they are read as text or totals."
        )
    if raw.short_lines and (lines := table.line_numbers[np.isin(table.line_numbers, raw.short_lines)].tolist()):
        warnings.append(
            f"{table.path}: there are fewer cells in {_format_lines(sorted(set(lines)))} than in the header, so the "
            "last columns are read as empty. If another cell is missing, add its separator."
        )
    return warnings


def _is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[^\w]{0,2}\d[\d.,]*([eE][-+]?\d+)?( \S+|[A-Z*])?", cell) is not None


def _is_unused_column(table: Table, raw: RawTable, column: int, name: str) -> bool:
    """Return whether an excluded column has numbers that vary, unlike site attributes, and are not row numbers."""
    reason = table.excluded_columns[name].reason if name in table.excluded_columns else None
    if reason not in (ExclusionReason.TEXT, ExclusionReason.LABELS) or name == table.site_column:
        return False
    distinct_count = len(encode_categories(raw.cells[column])[0])
    if reason is ExclusionReason.LABELS and not len(table.sites) < distinct_count < len(raw.line_numbers):
        return False
    is_key = is_variable_name(name) or matches_name(name, "^units?")
    return distinct_count > 1 and not is_key and bool(match_cells(raw.cells[column], NUMERIC_PATTERN).any())


def _format_lines(lines: list[int]) -> str:
    """Format ascending line numbers as ranges, such as `lines 3, 7-9`."""
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    listing = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MAX_LISTED_RANGES])
    remainder = sum(map(len, runs[MAX_LISTED_RANGES:]))
    return f"line{'s' * (len(lines) > 1)} {listing}" + f" and {remainder:,} more" * (remainder > 0)
