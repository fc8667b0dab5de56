"""Apply what a file states outside its column names: units, catchment attributes and agency conventions."""

import re
from dataclasses import replace

import numpy as np

from runoff_cli.reading.comments import COMMENT_MARKERS
from runoff_cli.reading.header import UNIT_PATTERN
from runoff_cli.reading.names import infer_kind
from runoff_cli.reading.raw_table import RawTable, Row, encode_categories, match_cells
from runoff_cli.reading.table import Table

# A line that describes a column, such as `PRECTOTCORR  Precipitation (mm/day)`. Text may follow `(in 0.1 mm)`.
_DESCRIPTION_PATTERN = re.compile(
    r"(?P<name>[^\s:]+)[\s:].*[(\[](?!-\d)(?P<unit>(?P<in>in )?[^()\[\]]{1,20})[)\]](?(in).*|( *\(-\d.*)?)"
)
_UNIT_LINE_PATTERN = re.compile(r"(?i)(?:data\w* )?(?:units?(?: of measure\w*)?|einheit|unit[eé]|unidade?)[\s:=;]+(.+)")
_ATTRIBUTE_PATTERNS = {
    "area_km2": re.compile(
        r"(?i)(?=.*km)(?:catchment|drainage|basin) area(?: \(km\S*\))?[\s:=;]+(0*[1-9]\d*(?:\.\d+)?)(?: km\S*)?"
    ),
    "latitude": re.compile(r"(?i)latitude(?: \((?:dd|dec.*)\))?[\s:=;]+(-?[1-8]?\d\.\d+)"),
}
_USGS_UNITS = {"00060": "cfs", "00061": "cfs", "72137": "cfs", "30208": "m3/s", "00045": "in"}  # by parameter code
GRDC_MISSING = -999


def apply_metadata(table: Table, preamble: list[Row]) -> Table:
    """Add the units and catchment attributes that the lines above the header, or USGS parameter codes, state.

    Parameters
    ----------
    table
        The parsed table. Its own units take precedence.
    preamble
        The rows above the header.

    Returns
    -------
    Table
        The table with its units and attributes. A unit that names no column applies only to a sole series.
    """
    table = _merge_grdc_columns(table)
    lines = [" ".join(" ".join(row).split()).lstrip(COMMENT_MARKERS) for row in preamble]
    units = {match["name"]: match["unit"] for match in map(_DESCRIPTION_PATTERN.fullmatch, lines) if match}
    names = [name for name in table.series if infer_kind(name) != "flag"]
    stated_units = list(filter(UNIT_PATTERN.fullmatch, _find_values(_UNIT_LINE_PATTERN, lines)))
    if len(names) == len(stated_units) == 1 and re.fullmatch(r"[^\W_]+|column_\d+", names[0]):  # no unit in the name
        units[names[0]] = stated_units[0]
    for code, unit in _USGS_UNITS.items():
        units |= {name: unit for name in names if re.search(rf"_{code}(_\d{{5}})?$", name)}
    matches = {key: _find_values(pattern, lines) for key, pattern in _ATTRIBUTE_PATTERNS.items()}
    attributes = {key: float(texts[0]) for key, texts in matches.items() if len(texts) == 1 and len(table.sites) < 2}
    return replace(
        table, units={name: units[name] for name in names if name in units} | table.units, attributes=attributes
    )


def drop_superseded_rows(raw: RawTable) -> RawTable:
    """Drop the raw rows of a Hidroweb export that also have a reviewed version.

    Parameters
    ----------
    raw
        The cells of a file. In Hidroweb's `NivelConsistencia`, 1 marks a raw row and 2 a reviewed row.

    Returns
    -------
    RawTable
        The rows without those of level 1 whose station and date also have level 2. Other tables are unchanged.
    """
    if raw.names[:3] != ["EstacaoCodigo", "NivelConsistencia", "Data"]:
        return raw
    keys = encode_categories(raw.cells[0])[1].astype(np.int64) << 32 | encode_categories(raw.cells[2])[1]
    is_reviewed = match_cells(raw.cells[1], "^2$")
    return replace(raw, unfiltered=raw.unfiltered or raw).filter_rows(is_reviewed | ~np.isin(keys, keys[is_reviewed]))


def _find_values(pattern: re.Pattern[str], lines: list[str]) -> list[str]:
    return [match[1] for match in map(pattern.fullmatch, lines) if match]


def _merge_grdc_columns(table: Table) -> Table:
    """Fill the gaps in the provider's `Original` flow with the `Calculated` flow, as one series `Value`."""
    if list(table.series)[:2] != ["Original", "Calculated"] or table.errors:
        return table
    series = dict(table.series)
    original, calculated = series.pop("Original"), series.pop("Calculated")
    warnings = [*table.warnings["Original"], *table.warnings["Calculated"]]
    if count := np.count_nonzero((original > GRDC_MISSING) & (calculated > GRDC_MISSING) & (original != calculated)):
        warning = f'{table.path}: "Calculated" differs from "Original" in {count:,} rows, and is not used in them.'
        table = replace(table, file_warnings=(*table.file_warnings, warning))
    values = np.where(original > GRDC_MISSING, original, calculated)
    return replace(table, series={"Value": values} | series, warnings=table.warnings | {"Value": warnings})
