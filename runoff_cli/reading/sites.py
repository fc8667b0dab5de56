"""Identify the columns that label rows: the site, and the variable in a long table."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from runoff_cli.arrays import Dates, Ints
from runoff_cli.reading.date_formats import is_number
from runoff_cli.reading.names import infer_kind, tokenize_name
from runoff_cli.reading.raw_table import RawTable, compute_fraction, encode_categories, fill_cells_forward

# Patterns of tokenized column names.
_SITE = (
    r"(site|station|stn|sta|gauge|gage|catchment|basin|river|location|sub ?division|district|region|poste?|"
    r"estacion|estacao|stazione|bassin|cuenca|messstelle|stations)"
)
_ID = r"(id|no|nr|num|number|numero|code|codigo|cod|name|nom|nombre|ref|reference)"
_SITE_NAME = rf"({_ID} )?(de |du )?{_SITE} ?{_ID}?|.* {_SITE} {_ID}|(\w+ )?id|staid|name|(code|cd)( hydro)?"
_VARIABLE = r"(variable|var|param|parameter|parametre|parametro|element|grandeur|stat|statistic)( (name|code|cd|id))?"
_ROW_NUMBER = r"(index|row|no|nr|n|s no|sl no|sr no|unnamed 0|x)?"
_SITE_ATTRIBUTE = r"lat|latitude?|long?|longitude?|elev|elevation|altitude|alt|easting|northing|area( km 2)?"


def is_site_name(name: str) -> bool:
    """Test for the name of a site column.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        Whether it is a name such as `station`, `site_no` or `id`.
    """
    return re.fullmatch(_SITE_NAME, tokenize_name(name)) is not None


def is_variable_name(name: str) -> bool:
    """Test for the name of a long table's variable column.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        Whether it is a name such as `variable`, `parameter_code` or `statistic`.
    """
    return re.fullmatch(_VARIABLE, tokenize_name(name)) is not None


def is_label_name(name: str) -> bool:
    """Test for the name of a label column.

    Parameters
    ----------
    name
        A column name.

    Returns
    -------
    bool
        Whether it names a site column or a variable column.
    """
    return is_site_name(name) or is_variable_name(name)


def is_label_column(table: RawTable, column: int, first_date_column: int) -> bool:
    """Test whether a column contains labels rather than measurements, even if they are numeric.

    Parameters
    ----------
    table
        The cells of a file.
    column, first_date_column
        Indices of the column to test and of the first date column.

    Returns
    -------
    bool
        Whether it contains identifiers, site attributes such as coordinates, units or row numbers.
    """
    tokens, sample = tokenize_name(table.names[column]), table.samples[column]
    if re.fullmatch(rf"({_SITE_ATTRIBUTE})( [xymne]| deg\w*)?|units?", tokens):
        return True
    if is_label_name(table.names[column]) and tokens not in ("gauge", "gage", "river"):  # these may name a flow
        return bool(sample) and not _are_measurements(sample)
    if not sample or not all(cell.isalnum() for cell in sample):
        return False
    if is_label_name(table.names[column]):
        return len(sample[0]) > 3 or len(set(sample)) == 1
    is_padded = len(set(map(len, sample))) == 1 and len(sample[0]) > 2 and sample[0].startswith("0")
    return tokens == "record" or (column < first_date_column and (is_padded or bool(re.fullmatch(_ROW_NUMBER, tokens))))


def encode_labels(cells: pa.Array) -> tuple[list[str], Ints]:
    """Dictionary-encode labels. Variants such as `Kerala` and `KERALA.` merge into the most frequent of them.

    Parameters
    ----------
    cells
        A column of a `RawTable`. A sparse column is forward-filled.

    Returns
    -------
    tuple of list of str, and Ints
        The sorted labels, and each row's index into them.
    """
    texts, indices = encode_categories(fill_cells_forward(cells))
    keys = [unicodedata.normalize("NFKC", text).casefold().rstrip(".") for text in texts]
    labels = {keys[i]: texts[i] for i in np.argsort(np.bincount(indices), kind="stable")}
    key_indices = {key: index for index, key in enumerate(sorted(labels))}
    return [labels[key] for key in key_indices], np.array([key_indices[key] for key in keys], np.int32)[indices]


def find_site_column(table: RawTable, timestamps: Dates, candidates: list[int], variables: Ints | None) -> int | None:
    """Find the column that makes repeated timestamps unique, or else a constant column with a site name.

    Parameters
    ----------
    table
        The cells of a file.
    timestamps
        The timestamp of each row.
    candidates
        Indices of the columns to consider.
    variables
        The variable index of each row in a long table, or None.

    Returns
    -------
    int or None
        Index of the site column, or None if there is none.
    """
    if not candidates:
        return None
    is_valid = ~np.isin(table.line_numbers, list(table.row_errors))  # placeholder dates are not duplicates
    keys = pd.DataFrame({"timestamp": timestamps, "variable": 0 if variables is None else variables})
    duplicate_count = keys[is_valid].duplicated().sum()
    for column in sorted(candidates, key=lambda i: not is_site_name(table.names[i])):
        has_site_name = is_site_name(table.names[column])
        if not has_site_name and (duplicate_count < len(keys) / 10 or infer_kind(table.names[column]) == "flag"):
            continue
        sites, indices = encode_labels(table.cells[column])
        if not 1 < len(sites) <= max(len(keys) / 2, duplicate_count + 1 if has_site_name else 0):
            continue
        if variables is not None and len(np.unique(indices.astype(np.int64) << 32 | variables)) == variables.max() + 1:
            continue  # the variable determines this column
        remaining_count = keys.assign(site=indices)[is_valid].duplicated().sum()
        if remaining_count <= duplicate_count / 10 and (has_site_name or not _are_measurements(sites)):
            return column
    constant_columns = (i for i in candidates if is_site_name(table.names[i]) and len(set(table.samples[i])) == 1)
    return min(constant_columns, key=lambda i: tokenize_name(table.names[i]) == "code", default=None)


def _are_measurements(texts: list[str]) -> bool:
    return compute_fraction(is_number(text) and not text.isdecimal() for text in texts) > 0.5
