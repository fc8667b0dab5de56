"""The text and tables that `runoff check` prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from runoff_cli.data.inspection import Inspection
from runoff_cli.data.record import Record
from runoff_cli.data.source import DataSource
from runoff_cli.data.source_inference import apply_roles, format_roles
from runoff_cli.data.summary import DataSummary, SeriesStatistics, compute_series_statistics
from runoff_cli.reading.table import ExclusionReason, Table
from runoff_cli.report.text_table import TextTable
from runoff_cli.store.tables import escape_cell
from runoff_cli.timeseries.steps import STEP_NOUN, format_dates


def format_inspection(inspection: Inspection) -> Iterator[str | TextTable]:
    """Describe how the data was read.

    Parameters
    ----------
    inspection
        The result of `check`.

    Yields
    ------
    str or TextTable
        Each line or table to print.
    """
    for table in inspection.tables:
        yield from _format_table_metadata(table)
    if files := inspection.files:
        title = f"{len(files)} files, a catchment each. Pick one with --site."
        yield TextTable("", title, ["site", "file"], [[Path(path).stem, path] for path in files])
    elif inspection.records is not None:
        yield _build_catchment_table(inspection.records, len(inspection.errors))
    elif data := inspection.data:
        span = " to ".join(format_dates(data.dates[[0, -1]], data.step))
        title = f"Step: {data.step}; {span}; {len(data.dates):,} {STEP_NOUN[data.step]}s"
        header = [name.replace("_", " ") for name in SeriesStatistics._fields]
        yield TextTable(
            "", title, header, list(map(list, compute_series_statistics(data.series, data.dates, data.step)))
        )
        if isinstance(data, Record):
            yield from _format_record_roles(data)
        elif data.roles.target:
            source = DataSource(path=inspection.tables[0].path, target=data.roles.target, target_unit=data.flow_unit)
            yield f"\nInferred roles: {format_roles(apply_roles(source, data.roles))}"
    elif not inspection.errors:
        yield _build_site_table(next(table for table in inspection.tables if len(table.sites) > 1))


def format_csv(data: DataSummary | Record) -> str:
    """Return the series as CSV text.

    Parameters
    ----------
    data
        One catchment's series.

    Returns
    -------
    str
        A row for each date.
    """
    series = {escape_cell(name): values for name, values in data.series.items()}
    return pd.DataFrame(series, format_dates(data.dates, data.step)).to_csv(index_label="date", lineterminator="\n")


def format_excluded_columns(table: Table) -> str:
    """List the columns that are not read as numbers, apart from those of dates and sites.

    Parameters
    ----------
    table
        A parsed file.

    Returns
    -------
    str
        Each column with its reason, or an empty string.
    """
    return ", ".join(
        f"{name} ({exclusion})"
        for name, exclusion in table.excluded_columns.items()
        if exclusion.reason is not ExclusionReason.DATES and name != table.site_column
    )


def _format_table_metadata(table: Table) -> list[str]:
    metadata = dict(table.parse_metadata) | {
        "site": table.sites[0] if len(table.sites) == 1 else "",
        "units": ", ".join(f"{name}: {unit}" for name, unit in table.units.items()),
        "catchment": ", ".join(f"{name}: {value:g}" for name, value in table.attributes.items()),
        "left out": format_excluded_columns(table),
    }
    return [table.path, *(f"  {key:<10}{text}" for key, text in metadata.items() if text)]


def _build_site_table(table: Table) -> TextTable:
    rows = [
        [site, *format_dates(np.array([part.timestamps.min(), part.timestamps.max()]), "daily"), len(part.timestamps)]
        for site, part in table.split_by_site().items()
    ]
    title = f'{len(rows)} sites in column "{table.site_column}". Pick one with --site.'
    return TextTable("", title, ["site", "first", "last", "rows"], rows)


def _format_record_roles(record: Record) -> list[str]:
    weighted = " + ".join(f"{weight:.3f} {gauge}" for gauge, weight in record.gauge_weights.items())
    averaged = " and ".join(record.temperature_columns)
    roles = {
        "target": f"{record.target} ({record.target_unit or 'unit unknown'})",
        "inputs": ", ".join(record.inputs),
        "precipitation": " + ".join(filter(None, [weighted, record.snowfall])) or record.precipitation,
        "PET": record.pet,
        "temperature": f"mean of {averaged}" if averaged else record.temperature,
        "area": record.area_km2 and f"{record.area_km2:g} km2",
        "latitude": None if record.latitude is None else f"{record.latitude:g}",
    }
    if record.file_step != record.step:
        summed = ", ".join(record.summed_columns) or "none"
        roles["aggregated"] = f"from {record.file_step}: totals of {summed}, means of the rest"
    return ["", *(f"  {key:<15}{text or 'none'}" for key, text in roles.items())]


def _build_catchment_table(records: Sequence[Record], error_count: int) -> TextTable:
    rows = []
    for record in records:
        (flow,) = compute_series_statistics({record.target: record.flow}, record.dates, record.step)
        statistics = flow.first, flow.last, flow.values, flow.missing, flow.mean
        rows.append([record.name, record.step, *statistics, record.area_km2, record.latitude])
    header = ["catchment", "step", "first flow", "last flow", "values", "missing", "mean", "area km2", "latitude"]
    title = f"{len(rows)} of {len(rows) + error_count} catchments can be read. --site shows one in full."
    return TextTable("", title, header, rows)
