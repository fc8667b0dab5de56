"""Interpret the flags and day counts that explain why rain is missing: a trace, or a total over several days."""

import numpy as np

from runoff_cli.reading.names import infer_kind
from runoff_cli.reading.numbers import ZERO_WORD_PATTERN
from runoff_cli.reading.raw_table import RawTable, match_cells, split_typed_column
from runoff_cli.reading.table import CellIssue, Table, format_cell_count

_TOTAL_WORD_PATTERN = r"(?i)^acc?\.?$|[ck]umul|accum|multi.?day|^incl"
_TOTAL_FLAG_PATTERN = r"^[\d., ]*[AF]$"  # accumulated; A also means approved, so its rows must follow gaps
MIN_MATCH_FRACTION = 0.8  # of the marked values, for a flag or a day count to describe the gaps before them


def explain_rain_gaps(table: Table, raw: RawTable, names: list[str]) -> Table:
    """Read missing rain that is flagged as a trace as 0, and set an error on rain that has multi-day totals.

    Parameters
    ----------
    table
        The parsed table, with its sites.
    raw, names
        The unparsed cells of the same rows, and the unique name of each column.

    Returns
    -------
    Table
        The updated table. A flag applies to the rain column before it, or to the only one.
    """
    gauges = [name for name in table.series if infer_kind(name) == "rain"]
    order = np.lexsort((table.timestamps, *(() if table.site_indices is None else (table.site_indices,))))
    for name in gauges:
        rain, days = table.series[name], np.zeros(len(order))
        rows = order[~np.isnan(rain[order])]
        days[rows[1:]] = np.diff(table.timestamps[rows]) / np.timedelta64(1, "D")  # since the previous value
        if not (ends_gap := days > 1.5 * np.median(days[rows[1:]] if len(rows) > 1 else 1)).any():
            continue
        nearby = names[names.index(name) :][:2] if len(gauges) > 1 and name in names else names
        others = {table.site_column, *(key for key in table.series if key != name and infer_kind(key) != "flag")}
        columns = [raw.cells[names.index(key)] for key in nearby if key not in others]
        is_trace, has_word, has_flag = (
            np.any([match_cells(split_typed_column(cells)[1], pattern) for cells in columns], axis=0)
            for pattern in (ZERO_WORD_PATTERN, _TOTAL_WORD_PATTERN, _TOTAL_FLAG_PATTERN)
        )
        is_missing = np.isnan(rain) & (name in names)  # in a long table, the rows of other variables are NaN too
        markers = [(has_word, ends_gap | is_missing), (has_flag & (rain > 0), ends_gap)]
        markers += [
            ((counts > 1) & (rain > 0), ends_gap & (counts == days.round()))
            for counts in table.series.values()
            if counts is not rain
        ]
        matches = [mask & fits for mask, fits in markers if fits[mask].sum() > MIN_MATCH_FRACTION * mask.sum()]
        if matches:
            lines = table.line_numbers[matches[0]]
            cause = f'a flag or a day count marks "{name}" as a total of several days, so imputing them counts it twice'
            hint = "Divide each total among its days, or empty it and its flags."
            table.errors.setdefault(name, CellIssue(f"{table.path}, line {lines[0]}: {cause}. {hint}", lines))
        is_trace &= is_missing
        if len(lines := table.line_numbers[is_trace]):
            message = f'{table.path}, line {lines[0]}: "{name}" is flagged as a trace, and is read as 0'
            issue = CellIssue(f"{message} ({format_cell_count(is_trace)}).", lines)
            rain[is_trace], table.warnings[name] = 0, [*table.warnings.get(name, ()), issue]
    return table
