"""Read the sections of a file in which each site, or each time step, has its own header and columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runoff_cli.errors import UserError
from runoff_cli.reading.date_formats import is_value
from runoff_cli.reading.date_names import is_date_name
from runoff_cli.reading.names import infer_kind
from runoff_cli.reading.raw_table import RawTable, Row, stack_columns, to_text, validate_size
from runoff_cli.reading.table import Table
from runoff_cli.timeseries.resampling import Spacing, find_modal_interval, infer_spacing
from runoff_cli.timeseries.steps import Step


def align_sections(table: RawTable, anchor: int, is_unit_row: Callable[[Row], bool]) -> RawTable:
    """Move the cells of each section to the columns that its header names.

    Parameters
    ----------
    table
        The rows below the first header.
    anchor
        Index of the date column. A header repeats its name, or has another name for dates above further rows.
    is_unit_row
        Tests whether the row below a header contains units.

    Returns
    -------
    RawTable
        The data rows. A column whose unit differs between sections is followed by a column named `unit`.
    """
    if not table.names[anchor]:
        return table
    texts = to_text(table.cells[anchor])
    is_header = pc.equal(texts, table.names[anchor]).to_numpy(zero_copy_only=False)
    is_text = pc.utf8_is_alpha(pc.utf8_slice_codeunits(texts, 0, 1)).to_numpy(zero_copy_only=False)
    for index in np.flatnonzero(is_text[:-1] & ~is_text[1:]).tolist():
        is_header[index] |= is_date_name(texts[index].as_py()) and not any(map(is_value, _get_row(table, index)))
    starts, is_data = np.flatnonzero(is_header).tolist(), ~is_header
    headers = [_get_row(table, start) for start in starts]
    for header in headers:
        header[anchor] = table.names[anchor]
    table = replace(table, section_lines=table.line_numbers[starts].tolist())
    first_units = dict(zip(table.names, table.units, strict=True))
    section_units = [first_units]
    for start, header in zip(starts, headers, strict=True):
        section_units.append({})
        if start + 1 < len(is_data) and is_unit_row(next_row := _get_row(table, start + 1)):
            is_data[start + 1], section_units[-1] = False, dict(zip(header, clean_units(next_row), strict=True))
    stated_units = {(name, unit) for units in section_units for name, unit in units.items() if name and unit}
    mixed_unit_names = {name for name, unit in stated_units if unit != first_units.get(name)}
    if not mixed_unit_names and all(header == table.names or any(map(is_value, header)) for header in headers):
        return table.filter_rows(is_data)

    sections = list(zip([table.names, *headers], pairwise([0, *starts, len(is_data)]), strict=True))
    names = list(dict.fromkeys(name for header, _ in sections for name in header if name))
    validate_size(len(is_data), len(names), table.path)
    columns = []
    for name in names:
        chunks = [
            table.cells[header.index(name)][start:stop] if name in header else pa.repeat("", stop - start)
            for header, (start, stop) in sections
        ]
        unit = table.units[table.names.index(name)] if name in table.names else ""
        columns.append((name, unit, stack_columns(chunks)))
        if name in mixed_unit_names:
            labels = pa.array([units.get(name) or first_units.get(name, "") for units in section_units])
            columns.append(("unit", "", labels.take(is_header.cumsum())))
    names, column_units, cells = map(list, zip(*columns, strict=True))
    return replace(table, names=names, units=column_units, cells=cells, has_sections=True).filter_rows(is_data)


def select_table(table: Table, section_lines: Sequence[int], number: str | None, step: Step | None) -> Table:
    """Select one table of a file whose sections cover the same site and period at different time steps.

    Parameters
    ----------
    table
        The rows of all sections.
    section_lines
        The line number of each header after the first.
    number
        The one-based number of the table, from `data.sheet`.
    step
        The time step of the run for which the file is read. Without `number`, it selects the table that has rain
        and this step.

    Returns
    -------
    Table
        The selected rows, or `table` if its sections continue each other or belong to different sites.

    Raises
    ------
    UserError
        If there are several tables, and neither `number` nor `step` selects one.
    """
    groups = np.split(np.arange(len(table.timestamps)), np.searchsorted(table.line_numbers, section_lines))
    groups = [rows for rows in groups if len(rows)]
    if len(groups) < 2 or (table.site_indices is not None and np.ptp(table.site_indices[[g[0] for g in groups]])):
        return table
    if not table.has_sections and (table.forecast_keys or len(table.sites) > 1):  # dates repeat within such a table
        return table
    times = [table.timestamps[rows] for rows in groups]
    has_overlap = any(first.min() <= second.max() and second.min() <= first.max() for first, second in pairwise(times))
    if not has_overlap or len(set(map(find_modal_interval, times))) == 1:
        return table
    tables = {str(i): table.take_rows(rows) for i, rows in enumerate(groups, 1)}
    if number in tables:
        return tables[number]
    if step:
        candidates = [part for part in tables.values() if "rain" in map(infer_kind, part.series)] or tables.values()
        return max(candidates, key=lambda part: infer_spacing(part.timestamps) == Spacing(step))
    listing = "; ".join(f"{i} from line {part.line_numbers[0]}: {', '.join(part.series)}" for i, part in tables.items())
    raise UserError(
        f"{table.path}: there are {len(tables)} tables with different time steps ({listing}). "
        "Set data.sheet or --sheet to the number of one, or save it as a separate file."
    )


def clean_units(row: Row) -> Row:
    """Strip the brackets from units, and clear rules and the column widths of USGS files, such as `15s`.

    Parameters
    ----------
    row
        A row of units.

    Returns
    -------
    Row
        The unit of each column, or "".
    """
    return ["" if re.fullmatch(r"\d+[sdn]|-+", unit) else unit.strip("()[]") for unit in row]


def _get_row(table: RawTable, index: int) -> Row:
    return [" ".join(to_text(column[index : index + 1])[0].as_py().split()) for column in table.cells]
