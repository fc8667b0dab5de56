"""Read Excel and OpenDocument workbooks. Numeric cells keep their type."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any
lazy from zipfile import BadZipFile, ZipFile

import pyarrow as pa
lazy import python_calamine as calamine

from runoff_cli.errors import UserError
from runoff_cli.reading.limits import MAX_WORKBOOK_BYTES
from runoff_cli.reading.names import require_name
from runoff_cli.reading.options import ReadOptions
from runoff_cli.reading.raw_table import Row, build_typed_column, validate_size
from runoff_cli.reading.timestamps import SERIAL_DATE_EPOCH

MAX_SETTINGS_BYTES = 10**7  # the settings precede the cells
# The setting of the 1904 date system, which calamine applies only to cells that are formatted as dates.
_XLS_1904_RECORDS = b"\x22\x00\x02\x00\x01\x00\x0e\x00\x02\x00"  # Date1904, followed by CalcPrecision
_ZIP_1904_PATTERNS = {"xl/workbook.xml": rb"""date1904=["'](1|true)""", "content.xml": rb'null-date [^>]*"1904-01-01'}


@dataclass(frozen=True, eq=False)
class Sheet:
    """A worksheet, with the same interface as `TextFile`.

    Attributes
    ----------
    path
        Path of the workbook, for error messages.
    format
        The description of the format that `runoff check` prints.
    content
        The rows of typed cells, starting at cell A1.
    serial_epoch
        The date that has the serial number 0 in the workbook's date system.
    """

    path: str
    format: str
    content: list[list[Any]]
    serial_epoch: str
    separator = ""

    def read_rows(self, line_count: int | None = None) -> list[Row]:
        """Convert the leading rows to text.

        Parameters
        ----------
        line_count
            The maximum number of rows, or None for all.

        Returns
        -------
        list of Row
            The text of each row's cells.
        """
        return [list(map(_format_cell, row)) for row in self.content[:line_count]]

    def read_columns(self, first_index: int, column_count: int) -> list[pa.Array]:
        """Convert the rows from `first_index` onward to columns.

        Parameters
        ----------
        first_index
            Zero-based index of the first row.
        column_count
            Unused, because all rows of a sheet have the same length.

        Returns
        -------
        list of pyarrow.Array
            Typed columns, as `build_typed_column` returns them.
        """
        return [
            build_typed_column(
                pa.array([cell if _is_number(cell) else None for cell in column], pa.float64()),
                pa.array(["" if _is_number(cell) else _format_cell(cell).strip() for cell in column], pa.string()),
            )
            for column in zip(*self.content[first_index:], strict=True)
        ]


def read_workbook(data: bytes, path: str, options: ReadOptions) -> Iterator[tuple[str, Sheet]]:
    """Read the sheet `options.sheet`, or by default every visible sheet. Empty sheets are skipped.

    Parameters
    ----------
    data, path
        The file's bytes and its path.
    options
        The user's settings, of which `sheet` applies.

    Yields
    ------
    tuple of str and Sheet
        The name and the cells of each sheet.

    Raises
    ------
    UserError
        If the workbook is too large, corrupt or encrypted, or has no sheet `options.sheet`.
    """
    if len(data) > MAX_WORKBOOK_BYTES:
        raise UserError(f"{path}: exceeds the workbook limit of {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {info.name: info for info in workbook.sheets_metadata if info.typ == calamine.SheetTypeEnum.WorkSheet}
        visible_names = [name for name, info in sheets.items() if info.visible == calamine.SheetVisibleEnum.Visible]
        epoch = "1904-01-01" if _uses_1904_dates(data) else SERIAL_DATE_EPOCH
        for name in [require_name(options.sheet, sheets, path, "sheet")] if options.sheet else visible_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.end:
                validate_size(sheet.end[0] + 1, sheet.end[1] + 1, path)
                yield name, Sheet(path, f'workbook, sheet "{name}"', sheet.to_python(skip_empty_area=False), epoch)
    except (calamine.CalamineError, BadZipFile) as error:
        hint = "Extract it if it is an archive, or save it again without a password."
        raise UserError(f"{path}: not a readable workbook ({error}). {hint}") from None


def _uses_1904_dates(data: bytes) -> bool:
    if not data.startswith(b"PK"):
        return _XLS_1904_RECORDS in data
    with ZipFile(io.BytesIO(data)) as archive:
        names = _ZIP_1904_PATTERNS.keys() & archive.namelist()
        return any(re.search(_ZIP_1904_PATTERNS[name], archive.open(name).read(MAX_SETTINGS_BYTES)) for name in names)


def _is_number(cell: object) -> bool:
    return type(cell) in (float, int)


def _format_cell(cell: object) -> str:
    match cell:
        case float() if cell.is_integer():
            return f"{cell:.0f}"
        case date() | time():
            return cell.isoformat()
        case timedelta():
            return "{:02}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60))
    return str(cell)
