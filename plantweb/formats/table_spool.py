"""Concatenate the tables of many recordings, spilling rows to disk so that they need not fit in memory.

The tables are Arrow tables, because pandas takes longer to construct a small table than to write it.
"""

from collections.abc import Iterator
from typing import IO

import pandas as pd
import pyarrow as pa

# Small tables are merged up to this many rows, because the cost of writing is mostly per batch.
_BATCH_ROWS = 20_000
_IPC_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_IPC_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


def to_arrow_table(table: pd.DataFrame) -> pa.Table:
    """Convert `table` to Arrow: NaN becomes null, and text is dictionary-encoded so that it is escaped only once."""
    columns = pa.Table.from_pandas(table, preserve_index=False, nthreads=1).columns
    return pa.table([_encode_column(column) for column in columns], list(table.columns)).combine_chunks()


def _encode_column(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if column.null_count == len(column):  # its inferred type is numeric, which would not merge with text
        return pa.nulls(len(column))
    is_text = column.type in (pa.string(), pa.large_string())
    return column.cast(pa.string()).dictionary_encode() if is_text else column


def serialize_arrow_table(table: pa.Table) -> pa.Buffer:
    """Serialize `table` as an LZ4-compressed Arrow IPC stream."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema, options=_IPC_WRITE_OPTIONS) as stream:
        stream.write_table(table)
    return sink.getvalue()


def deserialize_arrow_table(content: bytes) -> pa.Table:
    """Read the output of `serialize_arrow_table`."""
    return pa.ipc.open_stream(content, options=_IPC_READ_OPTIONS).read_all()


class TableSpool:
    """Accumulates tables from `to_arrow_table`, and iterates over them in batches with the union of their columns.

    A column's name ends in its unit, so millimeters and pixels never share a column. Rows are spilled to `file`, if it
    is given. Add all tables before iterating.
    """

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.columns: list[str] = []
        self.row_count = 0
        self._file = file
        self._spilled_ranges: list[tuple[int, int]] = []  # (offset, size) in bytes
        self._spilled_row_count, self._spilled_is_ascii = 0, True
        self._buffered_tables: list[pa.Table] = []

    @classmethod
    def from_dataframe(cls, table: pd.DataFrame) -> TableSpool:
        """Return an in-memory spool of one table."""
        (spool := cls()).add(to_arrow_table(table))
        return spool

    def add(self, table: pa.Table) -> None:
        """Append the rows of `table`. A new column is inserted after the column that precedes it in `table`."""
        if (names := table.column_names) != self.columns:
            index = 0
            for name in names:
                if name not in self.columns:
                    self.columns.insert(index, name)
                index = self.columns.index(name) + 1
        if len(table):
            self._buffered_tables.append(table)
            self.row_count += len(table)
        if self._file and self.row_count - self._spilled_row_count >= _BATCH_ROWS:
            content = serialize_arrow_table(self._merge_buffered_tables())
            self._spilled_ranges.append((self._file.tell(), self._file.write(content)))
            self._spilled_row_count, self._spilled_is_ascii, self._buffered_tables = self.row_count, self.is_ascii, []

    @property
    def is_ascii(self) -> bool:
        """Whether all column names and strings are ASCII."""
        columns = (*batch.columns for batch in self._merge_buffered_tables().to_batches())
        texts = (*column.dictionary.tolist() for column in columns if isinstance(column, pa.DictionaryArray))
        return self._spilled_is_ascii and all(map(str.isascii, (*self.columns, *texts)))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for start, size in self._spilled_ranges:
            assert self._file
            self._file.seek(start)
            yield from self._align_columns(deserialize_arrow_table(self._file.read(size)))
        yield from self._align_columns(self._merge_buffered_tables())

    def _merge_buffered_tables(self) -> pa.Table:
        if len(self._buffered_tables) > 1:
            self._buffered_tables = [
                pa.concat_tables(self._buffered_tables, promote_options="permissive").combine_chunks()
            ]
        return self._buffered_tables[0] if self._buffered_tables else pa.table({})

    def _align_columns(self, table: pa.Table) -> list[pa.RecordBatch]:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        aligned = pa.table({name: columns[name] if name in columns else pa.nulls(len(table)) for name in self.columns})
        return aligned.to_batches(_BATCH_ROWS) if len(table) else []
