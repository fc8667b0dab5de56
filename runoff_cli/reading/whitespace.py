"""Split whitespace-separated tables, in which only the alignment of a line shows which cell is empty."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from runoff_cli.errors import UserError
from runoff_cli.reading.comments import is_comment_row
from runoff_cli.reading.date_formats import is_date, is_value
from runoff_cli.reading.preamble import MAX_SCANNED_LINES, find_preamble_rows
from runoff_cli.reading.raw_table import Row, compute_fraction, sample_indices

_CELL_PATTERN = re.compile(r'"[^"]*"|\S+')
_NAME_WITH_UNIT_PATTERN = re.compile(r"\S+(?: +[(\[][^)\]]*[)\]])?")
MIN_VALUE_FRACTION = 0.4  # of the cells in a data line; each value may be followed by a flag


def split_on_spaces(line: str) -> Row:
    """Split a line on runs of whitespace outside quotes.

    Parameters
    ----------
    line
        A line of text.

    Returns
    -------
    Row
        The cells, without their quotes.
    """
    return [cell.strip('"') for cell in _CELL_PATTERN.findall(line)] if '"' in line else line.split()


def iter_whitespace_rows(text: str, path: str) -> Iterator[Row]:
    """Split each line into cells. The cells of a short data line are assigned to columns by their position.

    Parameters
    ----------
    text
        The content of a file, in which every line ends with a line feed.
    path
        Path of the file, for error messages.

    Yields
    ------
    Row
        The cells of each line. Dated lines of the preamble become comments.

    Raises
    ------
    UserError
        If the positions in a short data line do not show which cell is empty.
    """
    lines = text.split("\n")[:-1]
    for index in find_preamble_rows([split_on_spaces(line) for line in lines[:MAX_SCANNED_LINES]]):
        lines[index] = f"# {lines[index]}"
    full_lines = _sample_full_lines(lines)
    width = _measure_width(split_on_spaces(full_lines[0])) if full_lines else 0
    spans, first_data_index = _find_column_spans(full_lines, width), _find_first_data_line(lines, width)
    field_count = 0 if spans else _count_delimited_fields(full_lines)
    for index, line in enumerate(lines):
        row = split_on_spaces(line)
        if index < first_data_index:
            row = (len(row) > width and _split_header(line.strip(), width)) or row
        elif len(row) < field_count and len(fields := _split_on_each_space(line)) == field_count:
            row = fields
        elif len(row) > 1 and (len(row) < width or not is_value(row[width - 1])) and _is_data_row(row):
            is_complete = len(row) >= width - 3 * (width > 31)  # a short month lacks up to three days
            if not (aligned_row := _split_by_position(line, spans, width)) and not is_complete:
                raise UserError(
                    f"{path}, line {index + 1}: {len(row)} cells where other lines have {width}, and the alignment "
                    "does not show which is empty. Write NA in the empty cells, or save the file as CSV."
                )
            row = aligned_row or row
        yield row


def _find_first_data_line(lines: Sequence[str], width: int) -> int:
    """Return the start of the run of data lines that contains the first full line. A title may contain numbers."""
    start = 0
    for index, row in enumerate(map(split_on_spaces, lines)):
        if _measure_width(row) >= width and _is_data_row(row):
            break
        if row and not (_is_data_row(row) and (is_date(row[0]) or len(row) > max(2, width / 2))):
            start = index + 1
    return start


def _split_header(line: str, width: int) -> Row | None:
    """Split a header that has a unit after each name, or wider gaps between its names than inside them."""
    candidates = (_NAME_WITH_UNIT_PATTERN.findall(line), re.split(r"\s{2,}|\t", line))
    return next((names for names in candidates if len(names) == width + (names[0] == "#")), None)


def _is_data_row(row: Row) -> bool:
    has_values = compute_fraction(map(is_value, row)) >= MIN_VALUE_FRACTION
    return has_values and not is_comment_row(row) and not row[0].endswith(":")


def _measure_width(row: Row) -> int:
    """Count the cells up to the last value, because trailing flags are optional."""
    return max((count for count, cell in enumerate(row, 1) if is_value(cell)), default=0)


def _sample_full_lines(lines: Sequence[str]) -> list[str]:
    """Return a sample of the data lines that have the largest width."""
    lines_by_length: dict[int, list[str]] = {}
    for line in lines:
        lines_by_length.setdefault(len(line.split()), []).append(line)
    # A length that occurs once, such as that of a header of day numbers, does not set the width.
    groups = [group for group in lines_by_length.values() if len(group) > 1 or len(lines) < 5]
    sample = [group[index] for group in groups for index in sample_indices(len(group))]
    widths = {line: _measure_width(row) for line in sample if _is_data_row(row := split_on_spaces(line))}
    max_width = max(widths.values(), default=0)
    return [line for line, width in widths.items() if width == max_width]


def _find_column_spans(full_lines: Sequence[str], width: int) -> list[tuple[int, int]]:
    """Return the character range of each column, or an empty list if the columns are not aligned."""
    rows = [[match.span() for match in _CELL_PATTERN.finditer(line.expandtabs())][:width] for line in full_lines]
    spans = [(min(column)[0], max(end for _, end in column)) for column in zip(*rows, strict=False)]
    return spans if all(left[1] < right[0] for left, right in pairwise(spans)) else []


def _split_on_each_space(line: str) -> Row:
    return next(csv.reader([line.replace("\t", " ")], delimiter=" "))


def _count_delimited_fields(full_lines: Sequence[str]) -> int:
    """Return the number of fields if exactly one space separates them in every line, or else 0."""
    counts = {len(_split_on_each_space(line)) for line in full_lines}
    return counts.pop() if counts == {max(map(len, map(split_on_spaces, full_lines)), default=0)} else 0


def _split_by_position(line: str, spans: Sequence[tuple[int, int]], width: int) -> Row | None:
    """Split `line` into `width` cells on single spaces or by `spans`. Return None if neither fits."""
    row = _split_on_each_space(line)
    if len(row) == width and not line.startswith(" "):
        return row
    row = [""] * width
    for match in _CELL_PATTERN.finditer(line.expandtabs()):
        columns = [i for i, (start, end) in enumerate(spans) if match.start() < end and match.end() > start]
        if spans and match.start() > spans[-1][1] and not is_value(match[0]):  # a trailing flag or label
            row.append(match[0].strip('"'))
        elif len(columns) != 1 or row[columns[0]]:
            return None
        else:
            row[columns[0]] = match[0].strip('"')
    return row
