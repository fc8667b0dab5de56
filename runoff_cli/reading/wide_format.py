"""Melt wide tables, which have one column per month or per day, into one row per date."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runoff_cli.arrays import Floats, Ints
from runoff_cli.errors import UserError
from runoff_cli.reading import date_columns, raw_table
from runoff_cli.reading.date_columns import MAJORITY_FRACTION, locate_date_fields, parse_integers
from runoff_cli.reading.date_formats import MONTH_NUMBERS, YEAR_SPAN_PATTERN, is_number
from runoff_cli.reading.date_names import infer_date_fields
from runoff_cli.reading.names import infer_kind, matches_name, tokenize_name
from runoff_cli.reading.raw_table import RawTable, compute_fraction, encode_categories, match_cells, to_text
from runoff_cli.reading.sites import is_label_name
from runoff_cli.reading.timestamps import DateHints, build_dates, infer_century

type ColumnGroups = dict[str, dict[int, int]]  # by variable name: the column index of each month or day, in file order
_MONTH_INITIALS = ("jfmamjjasond", "efmamjjasond")
_GENERIC_STEM_PATTERN = r"(d|day|j|jour|dia|tag|m|month|mois|mes|monat|x|v|value)?"
_POSITIVE_VALUE_PATTERN = r"^0*[1-8]|^0*[.,]0*[1-9]"  # excludes zero and sentinels such as -999 and 9999


def melt_wide_table(table: RawTable, year_label: str | None, hints: DateHints) -> RawTable:
    """Melt a table that has one column per month or per day.

    Parameters
    ----------
    table
        The cells of a file.
    year_label
        "start" or "end": the calendar year after which a water year is named. None infers it from the header.
    hints
        Settings that resolve ambiguous dates.

    Returns
    -------
    RawTable
        A table with one row per date, or `table` if it is not wide.
    """
    if len(table.cells) < 5:
        return table
    year_fractions = (compute_fraction(map(YEAR_SPAN_PATTERN.fullmatch, sample)) for sample in table.samples)
    year_columns = [i for i, fraction in enumerate(year_fractions) if fraction > MAJORITY_FRACTION]
    numbered = _group_columns(table, lambda token: int(token) if token.isdecimal() else None)
    months = _find_named_months(table) or _find_numbered_months(table, numbered, year_columns)
    year_columns = year_columns or [locate_date_fields(table).get("year", -1)]
    year_columns = [i for i in year_columns if i >= 0 and not _is_grouped(i, months)]
    if months and year_columns and date_columns.find_date_column(table, None) in (None, *year_columns):
        return _melt_months(table, months, year_columns, year_label)
    days = {stem: group for stem, group in numbered.items() if list(group) == list(range(1, 32))}
    return _melt_days(table, days, hints) if days else table


def _is_grouped(column: int, groups: ColumnGroups) -> bool:
    return any(column in group.values() for group in groups.values())


def _group_columns(table: RawTable, parse_token: Callable[[str], int | None]) -> ColumnGroups:
    """Group the columns whose names differ only in the token that `parse_token` converts to a number."""
    groups: ColumnGroups = defaultdict(dict)
    for column, name in enumerate(table.names):
        tokens = re.sub(r"(?<=\d) (st|nd|rd|th)$", "", tokenize_name(name)).split()
        numbers = [(i, number) for i, token in enumerate(tokens) if (number := parse_token(token))]
        if len(numbers) == 1:  # not a season such as Jan-Feb
            i, number = numbers[0]
            stem = " ".join(tokens[:i] + tokens[i + 1 :])
            groups["value" if re.fullmatch(_GENERIC_STEM_PATTERN, stem) else stem].setdefault(number, column)
    return {stem: group for stem, group in groups.items() if infer_kind(stem) != "flag"}


def _find_named_months(table: RawTable) -> ColumnGroups:
    initials = "".join(name.casefold() if len(name) == 1 else " " for name in table.names)
    for letters in _MONTH_INITIALS:
        for shift in range(12):
            if (start := initials.find(letters[shift:] + letters[:shift])) >= 0:
                return {"value": {(shift + i) % 12 + 1: start + i for i in range(12)}}
    return {stem: group for stem, group in _group_columns(table, MONTH_NUMBERS.get).items() if len(group) >= 3}


def _find_numbered_months(table: RawTable, numbered: ColumnGroups, year_columns: list[int]) -> ColumnGroups:
    """Find columns named 1 to 12, or twelve unnamed columns after the year, if no other column has the month."""
    if not year_columns or {"month", "day of year"} & set(locate_date_fields(table)):
        return {}
    if any(table.names):
        return {stem: group for stem, group in numbered.items() if sorted(group) == list(range(1, 13))}
    has_unique_years = len(encode_categories(table.cells[year_columns[0]])[0]) == len(table.line_numbers)
    if has_unique_years and len(table.cells) - year_columns[0] in (13, 14):
        return {"value": {month: year_columns[0] + month for month in range(1, 13)}}
    return {}


def _melt_months(table: RawTable, groups: ColumnGroups, year_columns: list[int], year_label: str | None) -> RawTable:
    months, year_cells = np.array(list(next(iter(groups.values())))), table.cells[year_columns[0]]
    _validate_month_names(table, groups, year_columns)
    if _is_chronological(months[::-1]):  # the columns run from right to left
        months = months[::-1]
    in_next_year = _is_chronological(months) & (months < months[0])
    texts, indices = encode_categories(raw_table.fill_cells_forward(year_cells))
    spans = [YEAR_SPAN_PATTERN.fullmatch(text) for text in texts]
    start_years = np.array([float(span[1]) if span else np.nan for span in spans])[indices]
    has_end_years = any(span and span[2] for span in spans)
    if has_end_years and not _is_chronological(months):
        raise UserError(
            f"{table.path}: the rows are water years, but the months are out of order, so their calendar years "
            "are ambiguous. Sort the columns in the order of the water year."
        )
    if not any(spans):
        start_years = infer_century(parse_integers(year_cells))
    elif in_next_year.any() and not has_end_years:
        start_years = _infer_start_years(table, start_years, year_columns, year_label)
    fields = _format_fields(year_cells, year=start_years[:, None] + in_next_year, month=months)
    day_columns = [i for i, name in enumerate(table.names) if "day" in infer_date_fields(name)]
    row_period = "water year" if in_next_year.any() else "year"
    if day_columns := [i for i in day_columns if not _is_grouped(i, groups)]:
        fields["day"] = table.cells[day_columns[0]].take(np.repeat(np.arange(len(start_years)), len(months)))
        row_period = "day of the month"
    layout = f"one row per {row_period}, one column per month"
    return _build_long_table(table, fields, groups, list(months), year_columns + day_columns, layout)


def _is_chronological(months: Ints) -> bool:
    """Return whether `months` advance within one twelve-month period, unlike months in alphabetical order."""
    return bool((np.diff(months) % 12).sum() < 12)


def _validate_month_names(table: RawTable, groups: ColumnGroups, year_columns: list[int]) -> None:
    """Raise `UserError` for a numeric column at the position of a missing month, whose name is probably misspelt."""
    group = next(iter(groups.values()))
    gaps = [range(group[i] + 1, group[j]) for i, j in pairwise(group) if (j - i) % 12 not in (1, 11)]
    columns = [min(group.values()) - 1, max(group.values()) + 1] if len(group) == 11 and not gaps else chain(*gaps)
    for column in columns if len(group) < 12 else ():
        is_unused = column in range(len(table.cells)) and column not in year_columns and not _is_grouped(column, groups)
        if is_unused and compute_fraction(map(is_number, table.samples[column])) > MAJORITY_FRACTION:
            raise UserError(
                f'{table.path}: column "{table.names[column]}" is at the position of a missing month, but does not '
                "name that month. Write the months as Jan, Feb and so on, or delete the column."
            )


def _infer_start_years(table: RawTable, years: Floats, columns: list[int], year_label: str | None) -> Floats:
    """Return the start year of each water year. October 1990 starts 1991 in the USA, but 1990 in South Africa."""
    name = table.names[columns[0]]
    if len(columns) > 1 and abs(np.nanmedian((other_years := parse_integers(table.cells[columns[1]])) - years)) == 1:
        return np.fmin(years, other_years)
    if year_label == "start" or (not year_label and matches_name(name, r"start\w*|begin\w*|from|debut|inicio")):
        return years
    if year_label == "end" or matches_name(name, r"end\w*|to|fin"):
        return years - 1
    raise UserError(
        f'{table.path}: the months span two calendar years, and it is ambiguous whether "{name}" is the year '
        "in which each water year starts or ends. Set data.year_label or --year-label to start or end."
    )


def _melt_days(table: RawTable, groups: ColumnGroups, hints: DateHints) -> RawTable:
    other_columns = [i for i in range(len(table.cells)) if not _is_grouped(i, groups)]
    dates = date_columns.find_dates(table.select_columns(other_columns), None, replace(hints, default_step="monthly"))
    date_indices = [other_columns[i] for i in dates.columns]
    months = dates.timestamps.astype("datetime64[M]")
    has_date = ~np.isnat(months)
    year, month = np.where(has_date, months.astype(np.int64) // 12 + 1970, np.nan), months.astype(np.int64) % 12 + 1
    is_invalid = {day: has_date & np.isnat(build_dates(year, month, np.full(len(year), day))) for day in (29, 30, 31)}
    if "value" not in groups:  # 31 gauges named S1 to S31 also have values on "31 April"
        last_cells = table.cells[next(iter(groups.values()))[31]]
        if (dates.timestamps > months).any() or match_cells(last_cells, _POSITIVE_VALUE_PATTERN)[is_invalid[31]].any():
            return table
    cells = list(table.cells)
    for group in groups.values():
        for day, mask in is_invalid.items():  # some agencies pad short months with zeros
            is_padding = mask & ~match_cells(cells[group[day]], _POSITIVE_VALUE_PATTERN)
            cells[group[day]] = raw_table.clear_cells(cells[group[day]], is_padding)
    fields = _format_fields(cells[date_indices[0]], year=year[:, None], month=month[:, None], day=np.arange(1, 32))
    layout = "one row per month, one column per day"
    short_lines = np.setdiff1d(table.short_lines, table.line_numbers[is_invalid[31]]).tolist()  # except short months
    table = replace(table, cells=cells, short_lines=short_lines)
    return _build_long_table(table, fields, groups, list(range(1, 32)), date_indices, layout)


def _format_fields(labels: pa.Array, **fields: Floats | Ints) -> dict[str, pa.Array]:
    """Broadcast `fields` to one text per melted cell. NaN is replaced by the row's text in `labels`, such as `Mean`."""
    rows, *grids = map(np.ravel, np.broadcast_arrays(np.arange(len(labels))[:, None], *fields.values()))
    texts = (pa.array(grid, from_pandas=True).cast(pa.string()) for grid in grids)
    return {name: pc.coalesce(text, to_text(labels).take(rows)) for name, text in zip(fields, texts, strict=True)}


def _build_long_table(
    table: RawTable,
    fields: dict[str, pa.Array],
    groups: ColumnGroups,
    keys: list[int],
    date_indices: list[int],
    layout: str,
) -> RawTable:
    """Combine the labels, the date `fields` and the values of the months or days in `keys`. Totals are dropped."""
    row_count, first_value_column = len(table.line_numbers), min(next(iter(groups.values())).values())
    rows = np.repeat(np.arange(row_count), len(keys))
    cell_indices = np.tile(np.arange(len(keys)), row_count) * row_count + rows
    ungrouped = [i for i in range(len(table.cells)) if i not in date_indices and not _is_grouped(i, groups)]
    texts = {i: list(filter(None, encode_categories(table.cells[i])[0])) for i in ungrouped}  # a sample may miss them
    label_columns = [
        i
        for i, name in enumerate(table.names)
        if i in texts
        if is_label_name(name)
        or (i < min(date_indices) and not name)
        or (i < first_value_column and compute_fraction(map(is_number, texts[i])) < 0.5)
    ]
    values = {
        stem: raw_table.stack_columns([table.cells[group[key]] for key in keys]).take(cell_indices)
        for stem, group in groups.items()
        if all(key in group for key in keys)
    }
    names = [*(table.names[i] for i in label_columns), *fields, *values]
    units = [""] * (len(names) - len(values)) + [table.units[groups[stem][keys[0]]] for stem in values]
    cells = [*(table.cells[i].take(rows) for i in label_columns), *fields.values(), *values.values()]
    metadata = table.parse_metadata | {"dates": layout}
    used = {*label_columns, *date_indices, *(groups[stem][key] for stem in values for key in keys)}
    numeric_columns = (i for i, sample in enumerate(table.samples) if any(map(is_number, texts.get(i, sample))))
    omitted = [table.names[i] or f"column_{i + 1}" for i in numeric_columns if i not in used]
    table = replace(table, names=names, units=units, cells=cells, line_numbers=table.line_numbers[rows])
    return replace(table, parse_metadata=metadata, omitted_columns=omitted)
