"""Write tables as the sheets of an XLSX workbook."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError
lazy from xlsxwriter.worksheet import Worksheet

from plantweb.formats.column_definitions import get_column_definitions
from plantweb.formats.table_spool import TableSpool
from plantweb.model.analysis import RecordingKind
from plantweb.model.tracks import ProgressCallback

MAX_SHEET_ROWS = 1_048_575  # Excel's limit, less the header row
_MIN_COLUMN_WIDTH_CHARS, _MAX_COLUMN_WIDTH_CHARS = 10, 70
_WIDTH_SAMPLE_ROWS = 50  # enough to estimate the length of a column's strings
# XLSX stores a control character as _xHHHH_. After a literal "_x0041", that code's underscore would complete a code
# that XlsxWriter does not escape. It does escape it if the control character is encoded beforehand.
_AMBIGUOUS_CONTROL_PATTERN = re.compile(r"(?<=_x[0-9A-Fa-f]{4})[\x00-\x08\x0b-\x1f\ufffe\uffff]")


class _Sheet(NamedTuple):
    name: str
    table: TableSpool
    rows: range  # indices into `table`


def write_workbook(
    path: Path, kind: RecordingKind, tables: Mapping[str, TableSpool], progress: ProgressCallback
) -> None:
    """Write a sheet for each table, and the sheet "columns", which defines their columns.

    A table of more than `MAX_SHEET_ROWS` rows continues in "NAME 2", and so on. `progress` counts rows.
    """
    tables = {**tables, "columns": _build_definitions_table(kind, tables)}
    sheets = [*_split_into_sheets(name, table) for name, table in tables.items()]
    written_rows, total_rows = 0, sum(len(sheet.rows) for sheet in sheets)
    try:
        # `constant_memory` spools each finished row to disk, so memory use does not grow with the table.
        # `use_zip64` takes effect only above 2 GB; older spreadsheets cannot read such a file.
        with (
            TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as spool_directory,
            Workbook(path, {"constant_memory": True, "tmpdir": spool_directory, "use_zip64": True}) as workbook,
        ):
            for sheet in sheets:
                worksheet = _add_worksheet(workbook, sheet)
                for first_row, batch in _iter_sheet_batches(sheet):
                    _write_rows(worksheet, first_row, batch)
                    progress(written_rows := written_rows + len(batch), total_rows)
    except FileCreateError as error:
        raise error.args[0] from None  # the wrapped OSError, by whose errno callers detect a full disk


def _build_definitions_table(kind: RecordingKind, tables: Mapping[str, TableSpool]) -> TableSpool:
    rows = [
        (name, column, definition)
        for name, table in tables.items()
        for column, definition in get_column_definitions(kind, name, table.columns)
    ]
    return TableSpool.from_dataframe(pd.DataFrame(rows, columns=["sheet", "column", "definition"]))


def _split_into_sheets(name: str, table: TableSpool) -> Iterator[_Sheet]:
    rows = range(table.row_count)
    for number, start in enumerate(rows[::MAX_SHEET_ROWS] or [0], 1):
        yield _Sheet(f"{name} {number}" if start else name, table, rows[start : start + MAX_SHEET_ROWS])


def _add_worksheet(workbook: Workbook, sheet: _Sheet) -> Worksheet:
    """Add a worksheet with a bold, frozen header row, and column widths that fit the first rows."""
    worksheet, header_format = workbook.add_worksheet(sheet.name), workbook.add_format({"bold": True})
    worksheet.freeze_panes(1, 0)
    sample: dict[str, list[Any]] = next((batch[:_WIDTH_SAMPLE_ROWS].to_pydict() for batch in sheet.table), {})
    for index, column in enumerate(sheet.table.columns):
        max_length = max(len(value) for value in (column, *sample.get(column, ())) if isinstance(value, str))
        worksheet.set_column(index, index, min(max(max_length + 2, _MIN_COLUMN_WIDTH_CHARS), _MAX_COLUMN_WIDTH_CHARS))
        worksheet.write_string(0, index, column, header_format)
    return worksheet


def _iter_sheet_batches(sheet: _Sheet) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each batch of the sheet's rows with the worksheet index of its first row. The header has index 0."""
    offset = 0
    for batch in sheet.table:
        start, stop = max(sheet.rows.start - offset, 0), min(sheet.rows.stop - offset, len(batch))
        if start < stop:
            yield offset + start - sheet.rows.start + 1, batch[start:stop]
        offset += len(batch)


def _write_rows(worksheet: Worksheet, first_row: int, batch: pa.RecordBatch) -> None:
    columns = [
        (index, *_prepare_column(worksheet, column))
        for index, column in enumerate(batch.columns)
        if column.null_count < len(batch)
    ]
    for offset, row_index in enumerate(range(first_row, first_row + len(batch))):
        for column_index, write_cell, values in columns:
            if (value := values[offset]) is not None:
                write_cell(row_index, column_index, value)


def _prepare_column(worksheet: Worksheet, column: pa.Array) -> tuple[Callable[..., object], list[Any]]:
    """Return the worksheet method that writes this column's cells, and their values, with None for an empty cell.

    The typed methods are faster than `Worksheet.write`, and never convert a string to a formula, number or URL.
    """
    if isinstance(column, pa.DictionaryArray):
        texts = [_encode_ambiguous_controls(text) or None for text in column.dictionary.to_pylist()]
        return worksheet.write_string, pa.array(texts, pa.string()).take(column.indices).to_pylist()
    if isinstance(column, pa.BooleanArray):
        return worksheet.write_boolean, column.to_pylist()
    return worksheet.write_number, pc.if_else(pc.is_finite(column), column, None).to_pylist()


def _encode_ambiguous_controls(text: str) -> str:
    return _AMBIGUOUS_CONTROL_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
