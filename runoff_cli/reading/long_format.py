"""Pivot long tables, in which each row names the site, the variable and the unit of its value."""

from dataclasses import replace

import numpy as np
import pandas as pd

from runoff_cli.arrays import Ints
from runoff_cli.errors import UserError
from runoff_cli.reading.names import infer_kind, matches_name
from runoff_cli.reading.raw_table import RawTable, validate_size
from runoff_cli.reading.sites import encode_labels, find_site_column, is_site_name, is_variable_name
from runoff_cli.reading.table import CellIssue, Table


def apply_labels(
    table: Table, raw: RawTable, names: list[str], label_columns: list[int], site_column: int | None, date_column: int
) -> Table:
    """Create one series per variable, and assign each row its site and its unit.

    Parameters
    ----------
    table
        The parsed numeric columns.
    raw
        The unparsed cells of the same rows.
    names
        The unique name of each column of `raw`.
    label_columns
        Indices of the columns that contain text or identifiers.
    site_column
        Index of the site column, or None to infer it.
    date_column
        Index of the first date column. Numeric columns before it may identify sites.

    Returns
    -------
    Table
        The table with its variables, sites and units.
    """
    variable_columns = [i for i in label_columns if is_variable_name(names[i]) and i != site_column]
    variables, variable_indices = _encode_variables(raw, variable_columns)
    is_long = len(variables) > 1
    table = replace(table, row_units=_find_row_units(table, raw, names, is_long=is_long))
    value_names = [name for name in table.series if infer_kind(name) != "flag"]
    if is_long or (list(map(infer_kind, value_names)) == [None] and infer_kind(variables[0])):  # a sole variable
        table = _pivot_variables(table, value_names, variables, variable_indices)
    if site_column is None:
        numeric_columns = [i for i in range(date_column) if names[i] in table.series]
        candidates = [i for i in label_columns + numeric_columns if i not in variable_columns]
        if table.forecast_keys:  # dates repeat in any forecast, so only its name identifies the site column
            site_column = next((i for i in candidates if is_site_name(names[i])), None)
        else:
            site_column = find_site_column(raw, table.timestamps, candidates, variable_indices if is_long else None)
    table = table if site_column is None else _assign_sites(table, raw, site_column, names[site_column])
    return replace(table, units=table.resolve_units(), errors=_find_unit_changes(table) | table.errors)


def _encode_variables(raw: RawTable, columns: list[int]) -> tuple[list[str], Ints]:
    """Return the variable names and each row's index into them. A statistic is appended if it splits a variable."""
    variables, indices = [""], np.zeros(len(raw.line_numbers), dtype=np.int64)
    for column in sorted(columns, key=lambda i: matches_name(raw.names[i], r"stat|statistic")):
        labels, label_indices = encode_labels(raw.cells[column])
        pairs, pair_indices = np.unique(indices * len(labels) + label_indices, return_inverse=True)
        if len(pairs) > len(variables) or variables == [""]:
            variables = [f"{variables[pair // len(labels)]} {labels[pair % len(labels)]}" for pair in pairs]
            variables, indices = [name.strip() or "unnamed" for name in variables], pair_indices
    return variables, indices


def _pivot_variables(table: Table, value_names: list[str], variables: list[str], indices: Ints) -> Table:
    """Split each series into one per variable, with NaN in the rows of the other variables."""
    validate_size(len(table.timestamps), len(variables) * len(table.series), table.path)
    sources = {
        (variable if len(value_names) == 1 and not variable[0].isdecimal() else f"{name}_{variable}"): (name, index)
        for name in value_names
        for index, variable in enumerate(variables)
    }

    def copy_from_sources[T](values: dict[str, T]) -> dict[str, T]:
        return {name: values[source] for name, (source, _) in sources.items() if source in values}

    return replace(
        table,
        series={name: np.where(indices == i, table.series[source], np.nan) for name, (source, i) in sources.items()},
        units=copy_from_sources(table.units),
        row_units=copy_from_sources(table.row_units),
        errors=copy_from_sources(table.errors),
        warnings=copy_from_sources(table.warnings),
    )


def _assign_sites(table: Table, raw: RawTable, column: int, column_name: str) -> Table:
    sites, site_indices = encode_labels(raw.cells[column])
    if "" in sites and len(sites) == 2:  # among more sites, `drop_unnamed_site` removes these rows
        location = raw.format_location((site_indices == sites.index("")).argmax())
        raise UserError(f'{location}: column "{column_name}" names no site. Fill it in, or delete the row.')
    series = {name: values for name, values in table.series.items() if name != column_name}
    return replace(table, series=series, site_column=column_name, sites=tuple(sites), site_indices=site_indices)


def _find_row_units(table: Table, raw: RawTable, names: list[str], *, is_long: bool) -> dict[str, pd.Categorical]:
    """Assign each unit column to the series before it, or to all series if the table is long or has only one."""
    value_columns = [i for i, name in enumerate(names) if name in table.series and infer_kind(name) != "flag"]
    row_units: dict[str, pd.Categorical] = {}
    for column in (i for i, name in enumerate(raw.names) if matches_name(name, r"^units?( of measure\w*)?$")):
        targets = value_columns if is_long or len(value_columns) == 1 else {column - 1}.intersection(value_columns)
        labels, indices = encode_labels(raw.cells[column])
        row_units |= {names[i]: pd.Categorical([label or None for label in labels])[indices] for i in targets}
    return row_units


def _find_unit_changes(table: Table) -> dict[str, CellIssue]:
    """Return an error for each series whose unit changes within a site."""
    sites = np.zeros(len(table.line_numbers), dtype=np.int8) if table.site_indices is None else table.site_indices
    errors = {}
    for name in table.row_units.keys() & table.series.keys():
        rows = ~np.isnan(table.series[name]) & table.row_units[name].notna()
        units = pd.Series(table.row_units[name][rows], table.line_numbers[rows])
        expected = units.groupby(sites[rows]).transform("first")
        if len(lines := units.index[is_changed := units != expected].to_numpy()):
            cause = f'the unit of "{name}" changes from {expected[is_changed].iloc[0]} to {units[is_changed].iloc[0]}'
            errors[name] = CellIssue(f"{table.path}, line {lines[0]}: {cause}. Convert its values to one unit.", lines)
    return errors
