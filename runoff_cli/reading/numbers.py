"""Parse cells as numbers, with decimal marks, thousands separators, flags and missing-value sentinels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runoff_cli.arrays import Floats, Ints, Mask
from runoff_cli.reading.names import TEMPERATURE_KINDS, infer_kind
from runoff_cli.reading.raw_table import encode_categories, is_nonempty, match_cells, split_typed_column
from runoff_cli.reading.table import format_cell_count

MAX_UNPARSABLE_FRACTION = 0.02
DECIMAL_MARK_SAMPLE_SIZE = 1000
AMBIGUOUS_MARK_MESSAGE = (
    'is ambiguous: its mark may separate decimals or thousands. Set data.decimal or --decimal to "," or "."'
)
# Words for an amount that is too small to measure. They are read as 0.
ZERO_WORD_PATTERN = (
    r"(?i)^(t|tr|traces?|traza|tra[cç]o|tracce|spur(en)?|ip|nil|dry|no (flow|rain)|(à )?seco?|trocken)\.?$"
)

_MISSING_PATTERN = re.compile(r"|n[./]?[ad]\.?|nan|null|none|missing|m|s/d|[-+]?inf(inity)?|#.*|\W+", re.IGNORECASE)
_CELL_PATTERN = re.compile(
    r"(?P<sign>[-+]?) ?(?P<digits>\d{1,3}(?:[ ']\d{3})+(?:[.,]\d*)?|\d[\d.,]*|[.,]\d+)"
    r"(?P<exponent>[eE][-+]?\d+)?(?P<minus>-$)? ?(?P<suffix>(?:[^\d\s.,:/+-].*)?)"
)
_UNIT_PATTERN = re.compile(r"(?!.*\d\d).{0,10}")  # two consecutive digits indicate an identifier, such as 09ZZ001
_FLAG_PATTERN = re.compile(r"[A-Z]{1,2}|[a-jn-z]|[*?!#^]+|\([A-Za-z*]+\)|# .*")
# By mark: numbers such as 1,234, in which it may separate decimals or thousands.
_AMBIGUOUS_PATTERNS = {mark: rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$" for mark in ".,"}
# By mark: numbers that are valid only if it is the decimal mark.
_DECIMAL_PATTERNS = {
    mark: rf"^[-+]?(\d*[{mark}](\d\d?|\d{{4,}})|(0?|\d{{4,}})[{mark}]\d+|\d{{1,3}}([{other} ]\d{{3}})+[{mark}]\d+|"
    rf"\d{{1,3}}([{other}]\d{{3}}){{2,}}|\d[{mark}]\d+[eE][-+]?\d+)( ?[^\d.,].*)?$"
    for mark, other in ((".", ","), (",", "."))
}


class _ParseStatus(IntEnum):
    OK = 0
    FLAGGED = 1
    TEXT = 2
    UNPARSABLE = 3
    ZERO = 4


_WARNINGS = {
    _ParseStatus.FLAGGED: "and similar cells are read without their flag",
    _ParseStatus.TEXT: "and other text is read as missing",
    _ParseStatus.UNPARSABLE: "is not a number, and is read as missing",
    _ParseStatus.ZERO: "is read as 0",
}


@dataclass(eq=False)
class ParsedNumbers:
    """A column that was parsed as numbers.

    Attributes
    ----------
    values
        The value of each cell, or NaN if it is missing.
    is_text
        Whether the column contains text rather than measurements.
    unit
        The suffix of most numbers, such as `m3/s`, or "".
    error, warnings
        Why the column is unusable, and which cells were not read as written. Each is the indices of the affected
        rows and a message about the first of them.
    """

    values: Floats
    is_text: bool = False
    unit: str = ""
    error: tuple[Ints, str] | None = None
    warnings: list[tuple[Ints, str]] = field(default_factory=list)


def detect_decimal_mark(columns: Sequence[pa.Array]) -> str | None:
    """Detect the decimal mark by a majority of the unambiguous cells.

    Parameters
    ----------
    columns
        Columns of a `RawTable`.

    Returns
    -------
    str or None
        "." or ",", or None if no cell has a comma or the counts are equal.
    """
    columns = [split_typed_column(cells)[1] for cells in columns]
    if not any(pc.any(pc.match_substring(cells, ",")).as_py() for cells in columns):
        return None
    points, commas = (sum(match_cells(cells, _DECIMAL_PATTERNS[mark]).sum() for cells in columns) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def parse_numbers(
    cells: pa.Array, name: str, decimal: str | None = None, file_decimal: str | None = None, missing: Sequence[str] = ()
) -> ParsedNumbers:
    """Parse a column as numbers.

    Parameters
    ----------
    cells, name
        A column of a `RawTable`, and its name.
    decimal
        The decimal mark that the user set.
    file_decimal
        The decimal mark of the whole file, which applies if the column does not determine its own.
    missing
        The user's sentinels for a missing value.

    Returns
    -------
    ParsedNumbers
        The values, with NaN for sentinels, text and infinities.
    """
    typed_values, cells = split_typed_column(cells)
    typed_count = 0 if typed_values is None else int(np.count_nonzero(~np.isnan(typed_values)))
    if missing:
        cells = pc.if_else(pc.is_in(cells, pa.array(missing, pa.string())), "", cells)
    try:
        numbers = ParsedNumbers(_cast_to_float(cells, is_nonempty(cells)))
        if (decimal or file_decimal) == "," and match_cells(cells, _AMBIGUOUS_PATTERNS["."]).any():
            numbers = _parse_mixed_cells(cells, name, decimal, file_decimal, typed_count)
    except pa.ArrowInvalid:
        numbers = _parse_mixed_cells(cells, name, decimal, file_decimal, typed_count)
    values = numbers.values
    if typed_values is not None:
        np.copyto(values, typed_values, where=~np.isnan(typed_values))
    sentinels = [_split_number(text, decimal or file_decimal or ".")[0] for text in missing]
    values[np.isinf(values) | np.isin(values, [value for value in sentinels if value is not None])] = np.nan
    return numbers


def _cast_to_float(cells: pa.Array, mask: Mask) -> Floats:
    """Cast the cells in `mask`, and return NaN for the others."""
    cells = cells if mask.all() else pc.if_else(mask, cells, None)
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _parse_mixed_cells(
    cells: pa.Array, name: str, decimal: str | None, file_decimal: str | None, typed_count: int
) -> ParsedNumbers:
    """Parse a column that Arrow cannot cast. `typed_count` of its cells are stored as numbers and have no text."""
    has_points = file_decimal == "," and match_cells(cells, _DECIMAL_PATTERNS["."]).any()
    mark = decimal or detect_decimal_mark([cells]) or ("." if has_points else file_decimal)
    is_plain = match_cells(cells, rf"^-?\d+([{mark or '.'}]\d+)?$")
    values = _cast_to_float(pc.replace_substring(cells, ",", "."), is_plain)
    statuses = np.full(len(cells), _ParseStatus.OK)
    other_rows = np.flatnonzero(~is_plain & is_nonempty(cells))
    texts, indices = encode_categories(cells.take(other_rows))
    unit = _find_unit_suffix(texts, np.bincount(indices), mark or ".", plain_count=int(is_plain.sum()) + typed_count)
    results = np.array([_parse_cell(text, mark or ".", unit) for text in texts]).reshape(-1, 2)
    values[other_rows], statuses[other_rows] = results[indices].T

    number_count = np.count_nonzero(~np.isnan(values)) + typed_count
    is_unparsable = statuses == _ParseStatus.UNPARSABLE
    is_measurement = infer_kind(name) not in (None, "flag", "derived", "weather", "snow")
    # Malformed decimals in a column of measurements are reported; the column is not dropped as text.
    is_malformed = is_measurement and (is_unparsable & match_cells(cells, r"\d[.,]\d")).any()
    is_mostly_text = np.count_nonzero(statuses == _ParseStatus.TEXT) > 10 * number_count and not is_measurement
    is_text = (is_unparsable.sum() > number_count and not is_malformed) or is_mostly_text
    if number_count and infer_kind(name) not in (*TEMPERATURE_KINDS, "stage", "flag"):
        pattern = ZERO_WORD_PATTERN + (r"|^< ?0?[.,]\d+$" if is_measurement else "")  # or below the detection limit
        zero_rows = other_rows[match_cells(cells.take(other_rows), pattern)]
        values[zero_rows], statuses[zero_rows], is_unparsable[zero_rows] = 0, _ParseStatus.ZERO, False
    numbers = ParsedNumbers(values, bool(is_text), unit)
    for status, message in _WARNINGS.items():
        if (mask := statuses == status).any():
            numbers.warnings.append(_describe_cells(cells, mask, f"{message} ({format_cell_count(mask)})"))
    if is_unparsable.sum() > max(3, MAX_UNPARSABLE_FRACTION * number_count):
        message = f"is not a number ({format_cell_count(is_unparsable)}). Correct them, or list them in data.missing"
        numbers.error = _describe_cells(cells, is_unparsable, message)
    if not decimal and (mask := match_cells(cells, _AMBIGUOUS_PATTERNS["." if mark == "," else ","])).any():
        if mark is None or np.abs(values[is_plain]).max(initial=0) >= 1000:  # other cells do not separate thousands
            numbers.error = _describe_cells(cells, mask, AMBIGUOUS_MARK_MESSAGE)
        else:
            numbers.warnings.append(_describe_cells(cells, mask, f"is read as {values[mask.argmax()]:g}"))
    return numbers


def _describe_cells(cells: pa.Array, mask: Mask, message: str) -> tuple[Ints, str]:
    """Return the indices of the cells in `mask`, and `message` after the quoted text of the first."""
    return np.flatnonzero(mask), f'"{cells[int(mask.argmax())]}" {message}'


def _find_unit_suffix(texts: Sequence[str], counts: Ints, mark: str, plain_count: int) -> str:
    """Return the most frequent suffix, as in `1.5 m3/s`. `plain_count` further numbers have the suffix ""."""
    suffix_counts = Counter({"": plain_count})
    for text, count in zip(texts, counts, strict=True):
        value, suffix = _split_number(text, mark)
        if value is not None and _UNIT_PATTERN.fullmatch(suffix) and not _FLAG_PATTERN.fullmatch(suffix):
            suffix_counts[suffix] += count
    return suffix_counts.most_common(1)[0][0]


def _parse_cell(text: str, mark: str, unit: str) -> tuple[float, _ParseStatus]:
    value, suffix = _split_number(text, mark)
    if value is not None and suffix in ("", unit):
        return value, _ParseStatus.OK
    if value is not None and _FLAG_PATTERN.fullmatch(suffix):
        return value, _ParseStatus.FLAGGED
    if _MISSING_PATTERN.fullmatch(text):
        return np.nan, _ParseStatus.OK
    return np.nan, _ParseStatus.UNPARSABLE if any(map(str.isdigit, text)) else _ParseStatus.TEXT


def find_ambiguous_thousands(columns: dict[int, pa.Array]) -> Iterator[tuple[int, tuple[Ints, str]]]:
    """Find numbers such as 1.234 among integers such as 987, as in German files of flow in litres per second.

    Parameters
    ----------
    columns
        The columns of measurements of a file without decimal commas, by index.

    Yields
    ------
    tuple
        The index and the error of each column whose point may be a thousands separator. Nothing is yielded if the
        first `DECIMAL_MARK_SAMPLE_SIZE` cells of any column have an unambiguous decimal point.
    """
    texts, pattern = {i: split_typed_column(cells)[1] for i, cells in columns.items()}, _DECIMAL_PATTERNS["."]
    if any(match_cells(text[:DECIMAL_MARK_SAMPLE_SIZE], pattern).any() for text in texts.values()):
        return
    for i, text in texts.items():
        mask = match_cells(text, _AMBIGUOUS_PATTERNS["."])
        if mask.any() and match_cells(text, r"^[1-9]\d\d$").any() and not match_cells(text, pattern).any():
            yield i, _describe_cells(text, mask, AMBIGUOUS_MARK_MESSAGE)


def _split_number(text: str, mark: str) -> tuple[float | None, str]:
    """Split `text` into a number, or None, and its suffix. The decimal `mark` applies only if `text` is ambiguous."""
    text = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", text)).replace("\u2019", "'").lstrip("'")
    if not (match := _CELL_PATTERN.fullmatch(text)):
        return None, ""
    digits, exponent = re.sub("[ ']", "", match["digits"]), match["exponent"] or ""
    thousands_mark = "," if mark == "." else "."
    if re.match(_DECIMAL_PATTERNS[thousands_mark], match["digits"] + exponent):
        mark, thousands_mark = thousands_mark, mark
    if not re.fullmatch(rf"(\d*|\d{{1,3}}([{thousands_mark}]\d{{3}})+)([{mark}]\d*)?", digits):
        return None, ""
    value = float(digits.replace(thousands_mark, "").replace(mark, ".") + exponent)
    return -value if match["sign"] == "-" or match["minus"] else value, match["suffix"]
