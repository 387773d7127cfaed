"""Write tables as CSV files, with protection against formula injection."""

import codecs
import io
import re
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from plantweb.formats.table_spool import TableSpool
from plantweb.workers.threads import map_in_threads

# A spreadsheet evaluates a cell with one of these prefixes, unless an apostrophe marks it as text.
_FORMULA_PREFIX_PATTERN = re.compile(r"^(\s*[=+\-@]|[\t\r])")
# In locales with a decimal comma, a spreadsheet splits at semicolons, so a formula can start inside a cell.
_EMBEDDED_FORMULA_PATTERN = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[=+\-@])")
_NEEDS_QUOTES_PATTERN = re.compile(r'[,"\r\n]')


def serialize_csv(table: pd.DataFrame) -> bytes:
    """Return the bytes that `write_csv` writes for `table`."""
    write_csv(file := io.BytesIO(), TableSpool.from_dataframe(table))
    return file.getvalue()


def write_csv(file: IO[bytes], table: TableSpool) -> None:
    """Write `table` as UTF-8. The byte-order mark, which Excel needs, is added only for non-ASCII text."""
    if not table.is_ascii:
        file.write(codecs.BOM_UTF8)
    file.write(_write_arrow_csv(pa.record_batch(dict.fromkeys(table.columns, pa.nulls(0))), include_header=True))
    file.writelines(map_in_threads(_serialize_rows, table))


def _serialize_rows(batch: pa.RecordBatch) -> pa.Buffer:
    columns, needs_quotes = batch.columns, False
    for index, column in enumerate(columns):
        if isinstance(column, pa.DictionaryArray):
            texts = [_escape_formula(text) for text in column.dictionary.to_pylist()]
            columns[index] = pa.array(texts, pa.string()).take(column.indices)
            needs_quotes |= any(map(_NEEDS_QUOTES_PATTERN.search, texts))
    # Arrow writes numbers ten times as fast as pandas does, but it quotes either all text or none.
    style = "needed" if needs_quotes else "none"
    return _write_arrow_csv(pa.record_batch(columns, batch.column_names), include_header=False, quoting_style=style)


def _write_arrow_csv(batch: pa.RecordBatch, **options: object) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    default_options = {"eol": "\r\n", "quoting_header": "none", "batch_size": 8192}
    pyarrow.csv.write_csv(batch, sink, pyarrow.csv.WriteOptions(**default_options, **options))
    return sink.getvalue()


def _escape_formula(cell: str) -> str:
    cell = _EMBEDDED_FORMULA_PATTERN.sub("'", cell)
    return f"'{cell}" if _FORMULA_PREFIX_PATTERN.match(cell) else cell
