"""A recording's tables in the form that a selection concatenates, cached in its summary file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from plantweb.formats.plant_tracer.writer import serialize_plant_tracer_csv
from plantweb.formats.table_spool import deserialize_arrow_table, serialize_arrow_table, to_arrow_table
from plantweb.library.export.context import ExportContext
from plantweb.library.export.formats import WORKBOOK_TABLES
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import LABEL_COLUMNS, TABLE_NAMES_BY_KIND
from plantweb.model.tracks import ProgressCallback

# A longer table takes about as long to write as to compute, so caching it would only fill the disk.
MAX_CACHED_TABLE_ROWS = 100_000
_PLANT_TRACER_FILE_NAME = "plant-tracer.csv"  # cached verbatim
_PLANT_COLUMN = "_plant"  # each row's plant number, for filtering


class RecordingTableCache:
    """The cached tables of `recording` at `revision`, which the caller reads first (see `SummaryFile`)."""

    def __init__(self, library: ExportContext, recording: Recording, revision: int) -> None:
        self._library, self.recording = library, recording
        self._summary_file = SummaryFile(recording, revision)
        self.path = self._summary_file.path

    @property
    def is_populated(self) -> bool:
        """Whether `populate` has cached the tables."""
        return self._summary_file.has_member(_get_member_name("labels"))

    def populate(self) -> None:
        """Compute and cache all tables from one analysis, unless they are cached."""
        if self.is_populated:
            return
        exporter, kind = RecordingExporter(self._library, self.recording.id), self.recording.setup.kind
        members = {
            _get_member_name(name): bytes(serialize_arrow_table(self._build_table(exporter, name)))
            for name in dict.fromkeys(("labels", *TABLE_NAMES_BY_KIND[kind], *WORKBOOK_TABLES[kind]))
            if name not in TABLE_NAMES_BY_KIND[kind] or len(exporter.get_table(name)) <= MAX_CACHED_TABLE_ROWS
        }
        if kind == "shoots" and len(exporter.analysis.tracks) <= MAX_CACHED_TABLE_ROWS:
            members[_PLANT_TRACER_FILE_NAME] = serialize_plant_tracer_csv(exporter.analysis, self.recording.clip.height)
        self._summary_file.add_members(members)

    def get_tables(self, names: Sequence[str], plants: set[int] | None = None) -> dict[str, pa.Table]:
        """Return the tables `names`, with the rows of `plants` or of all plants, populating the cache if necessary.

        Each row starts with its recording, review state and labels.
        """
        tables = self._read_cached_tables(names)
        if len(tables) < len(names):
            self.populate()
            tables = self._read_cached_tables(names)
        if uncached_names := [name for name in names if name not in tables]:
            exporter = RecordingExporter(self._library, self.recording.id)
            tables |= {name: self._build_table(exporter, name) for name in uncached_names}
        return {name: _filter_by_plant(tables[name], plants) for name in names}

    def get_labels(self) -> list[dict[str, str | int]]:
        """Return each plant's number and `LABEL_COLUMNS`. The recording need not be measurable."""
        if tables := self._read_cached_tables(["labels"]):
            return tables["labels"].select(["plant", *LABEL_COLUMNS]).to_pylist()
        labels = self._library.review_manager.get_labels(self.recording.id)
        return [] if labels is None else labels.to_dict("records")

    def write_file(self, name: str, path: Path, progress: ProgressCallback) -> None:
        """Write the file `name` as `RecordingExporter.write_file` does, but from the cache if possible."""
        if name == _PLANT_TRACER_FILE_NAME and (content := self._summary_file.read_member(name)):
            path.write_bytes(content)
        else:
            RecordingExporter(self._library, self.recording.id).write_file(name, path, progress)

    @cached_property
    def _review_state(self) -> str:
        return self._library.review_manager.get_review(self.recording.id).state

    def _read_cached_tables(self, names: Sequence[str]) -> dict[str, pa.Table]:
        table_names = {_get_member_name(name): name for name in names}
        members = self._summary_file.read_members(table_names)
        return {table_names[member_name]: deserialize_arrow_table(content) for member_name, content in members.items()}

    def _build_table(self, exporter: RecordingExporter, name: str) -> pa.Table:
        table, analysis = exporter.get_table(name), exporter.analysis
        constants = {"recording": exporter.title, "recording_id": self.recording.id, "review": self._review_state}
        columns = {column: pa.repeat(text, len(table)).dictionary_encode() for column, text in constants.items()}
        if "plant" in table or "track" in table:
            if "plant" in table or analysis.kind == "shoots":
                plant_numbers = table.get("plant", table.get("track"))
            else:
                plant_numbers = table.track.map(analysis.summary.set_index("track").plant)
            label_indices = pd.Index(analysis.labels.plant).get_indexer(plant_numbers)
            labels = to_arrow_table(analysis.labels).take(pa.array(label_indices, mask=label_indices < 0))
            columns |= {column: labels[column] for column in LABEL_COLUMNS}
            columns[_PLANT_COLUMN] = pa.array(plant_numbers, pa.int64())
        arrow_table = to_arrow_table(table)
        columns |= {column: arrow_table[column] for column in arrow_table.column_names if column not in columns}
        return pa.table(columns)


def _get_member_name(table_name: str) -> str:
    return f"{table_name}.arrow"


def _filter_by_plant(table: pa.Table, plants: set[int] | None) -> pa.Table:
    if _PLANT_COLUMN not in table.column_names:
        return table
    if plants is not None:
        table = table.filter(pa.array([plant in plants for plant in table[_PLANT_COLUMN].to_pylist()], pa.bool_()))
    return table.drop_columns(_PLANT_COLUMN)
