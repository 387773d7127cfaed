"""Export the combined files of several recordings."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import pandas as pd

from plantweb.comparison.groups import Comparison, GroupBy
from plantweb.comparison.labels import LabelNormalizer
from plantweb.errors import InputError, prefix_input_errors
from plantweb.formats.csv_writer import write_csv
from plantweb.formats.table_spool import TableSpool
from plantweb.library.export.context import ExportContext
from plantweb.library.export.formats import (
    COMPARISON_TABLES,
    MEMBER_NAME_BY_ZIP_NAME,
    WORKBOOK_TABLES,
    list_recording_formats,
    list_selection_formats,
    sanitize_file_stem,
)
from plantweb.library.export.group_comparison import (
    DEFAULT_REVIEW_STATES,
    add_student_names,
    compare_stored_recordings,
    compute_comparison_digest,
)
from plantweb.library.export.table_cache import RecordingTableCache
from plantweb.library.review.approval import REVIEW_STATE_NAMES
from plantweb.library.review.summaries import build_review_queue_entries
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import RecordingKind
from plantweb.model.tracks import CameraView, ProgressCallback
from plantweb.plots.chart_files import list_chart_file_names, write_chart_file
from plantweb.plots.style import Chart
from plantweb.report.methods_text import describe_tracking_method
from plantweb.workers.progress import make_subtask_progress
lazy from plantweb.formats.xlsx import write_workbook
lazy from plantweb.library.archive.writer import write_archive
lazy from plantweb.plots.groups import build_group_charts
lazy from plantweb.report.comparison import build_comparison_metadata_table, render_comparison_report


@dataclass(frozen=True)
class Selection:
    """The ids of recordings of one kind, and the filters that `compare_stored_recordings` applies to their plants."""

    ids: Sequence[str]
    kind: RecordingKind
    genotypes: Sequence[str] = ()
    treatments: Sequence[str] = ()
    states: Sequence[str] = ()
    by: GroupBy = "both"
    view: CameraView | None = None
    expected_digest: str = ""  # `compute_comparison_digest` of the comparison that a page shows, if one does


class SelectionExporter:
    """Writes a selection's files. Ids of deleted recordings, or of recordings of another kind, are ignored.

    Raises InputError if the selection's comparison no longer has the `expected_digest`.
    """

    def __init__(self, library: ExportContext, selection: Selection) -> None:
        if unknown_states := set(selection.states) - set(REVIEW_STATE_NAMES):
            raise InputError(f"A review state is approved, open or returned, not {unknown_states.pop()!r}.")
        self._library, self._review_manager, self._selection = library, library.review_manager, selection
        recordings_by_id = {
            recording.id: recording
            for recording in self._review_manager.recording_store.list_recordings()
            if recording.setup.kind == selection.kind
        }
        self._recordings = [recordings_by_id[id] for id in dict.fromkeys(selection.ids) if id in recordings_by_id]
        self.title = selection.kind
        self.formats = list_selection_formats(selection.kind)
        if selection.expected_digest and selection.expected_digest != compute_comparison_digest(self._base_comparison):
            raise InputError(
                "A recording was changed or deleted after this page was drawn, so the file would not match it. "
                "Download it again when the page has updated, in a few seconds."
            )

    @cached_property
    def _base_comparison(self) -> Comparison:
        filters = {
            name: value for name, value in vars(self._selection).items() if name not in ("ids", "expected_digest")
        }
        return compare_stored_recordings(self._review_manager, self._recordings, **filters)

    @cached_property
    def comparison(self) -> Comparison:
        """The comparison of the selected plants, with the students' names."""
        student_names = {recording.id: recording.student for recording in self._recordings}
        return add_student_names(self._base_comparison, student_names)

    def list_chart_file_names(self) -> list[str]:
        """Return the names under which single charts can be exported."""
        return list_chart_file_names(self._charts)

    def write_file(self, name: str, path: Path, progress: ProgressCallback) -> None:
        """Write the file `name`, which is in `formats` or in `list_chart_file_names()`, to `path`."""
        table_name = name.removesuffix(".csv")
        if name == "comparison.html":
            path.write_bytes(self._render_report())
        elif name == "comparison.xlsx":
            self._write_comparison_workbook(path, progress)
        elif name == "workbook.xlsx":
            kind, read_progress = self._selection.kind, make_subtask_progress(progress, 0, 2)
            with self._open_table_spools(WORKBOOK_TABLES[kind], path.parent, read_progress) as spools:
                write_workbook(path, kind, spools, make_subtask_progress(progress, 1, 2))
        elif table_name in COMPARISON_TABLES:
            with path.open("wb") as file:
                write_csv(file, self._get_comparison_table(table_name))
        elif name.endswith(".csv"):
            with self._open_table_spools([table_name], path.parent, progress) as spools, path.open("wb") as file:
                write_csv(file, spools[table_name])
        elif name in MEMBER_NAME_BY_ZIP_NAME:
            self._write_per_recording_zip(MEMBER_NAME_BY_ZIP_NAME[name], path, progress)
        elif name == "recordings.zip":
            ids = [cache.recording.id for cache, _ in self._filter_recordings(tracked_only=False)]
            with path.open("wb") as file:
                write_archive(self._review_manager, ids, file, progress)
        else:
            write_chart_file(path, name, self._charts, progress)

    @cached_property
    def _charts(self) -> list[Chart]:
        return build_group_charts(self.comparison)

    def _get_comparison_table(self, name: str) -> TableSpool:
        return TableSpool.from_dataframe(getattr(self.comparison, COMPARISON_TABLES[name]))

    def _filter_recordings(self, *, tracked_only: bool = True) -> list[tuple[RecordingTableCache, set[int] | None]]:
        """Return the recordings that pass the filters, each with its plants that do, or None for all its plants."""
        selection, reviews = self._selection, self._review_manager.get_all_reviews()
        # Without a filter an archive is complete, since it is how a library's work is moved to another.
        states = selection.states or (DEFAULT_REVIEW_STATES if tracked_only else REVIEW_STATE_NAMES)
        caches = [
            RecordingTableCache(self._library, recording, reviews[recording.id][0])
            for recording in self._recordings
            if recording.id in reviews
            and reviews[recording.id][1].state in states
            and selection.view in (None, recording.setup.view)
        ]
        has_label_filters = selection.genotypes or selection.treatments
        if tracked_only or has_label_filters:
            # Only a tracked recording has a summary file, and checking for it is cheaper than finding the result.
            find_result = self._review_manager.result_store.find_current
            caches = [cache for cache in caches if cache.path.exists() or find_result(cache.recording)]
        matches: list[tuple[RecordingTableCache, set[int] | None]] = [(cache, None) for cache in caches]
        if caches and has_label_filters:
            plants_by_id = self._filter_plants_by_labels(caches)
            matches = [(cache, plants) for cache in caches if (plants := plants_by_id.get(cache.recording.id))]
        if not matches:
            noun = "tracked recording" if tracked_only else "recording"
            raise InputError(f"No {noun} is in this selection; choose others, or fewer filters.")
        return matches

    def _filter_plants_by_labels(self, caches: Sequence[RecordingTableCache]) -> dict[str, set[int]]:
        """Return the numbers of the plants that pass the genotype and treatment filters, by recording id."""
        plants = pd.DataFrame([plant | {"id": cache.recording.id} for cache in caches for plant in cache.get_labels()])
        is_selected = pd.Series(True, plants.index)
        for factor, labels in (("genotype", self._selection.genotypes), ("treatment", self._selection.treatments)):
            if labels:
                normalize = LabelNormalizer(plants[factor].tolist(), plants.id.tolist()).normalize
                is_selected &= plants[factor].map(normalize).isin(map(normalize, labels))
        return plants[is_selected].groupby("id").plant.agg(set).to_dict()

    @contextmanager
    def _open_table_spools(
        self, names: Sequence[str], scratch_directory: Path, progress: ProgressCallback
    ) -> Iterator[dict[str, TableSpool]]:
        """Yield the tables `names`, concatenated over the selected recordings, from at most one analysis of each."""
        with ExitStack() as stack:
            spools = {
                name: TableSpool(stack.enter_context(tempfile.TemporaryFile(dir=scratch_directory))) for name in names
            }
            matches = self._filter_recordings()
            for done_count, (cache, plants) in enumerate(matches, 1):
                with prefix_input_errors(cache.recording.qualified_title):
                    for name, table in cache.get_tables(names, plants).items():
                        spools[name].add(table)
                progress(done_count, len(matches))
            yield spools

    def _write_comparison_workbook(self, path: Path, progress: ProgressCallback) -> None:
        sheets = {name: self._get_comparison_table(name) for name in COMPARISON_TABLES}
        metadata = build_comparison_metadata_table(self.comparison, self._describe_filters(), self._describe_trackers())
        write_workbook(path, self._selection.kind, sheets | {"about": TableSpool.from_dataframe(metadata)}, progress)

    def _write_per_recording_zip(self, name: str, path: Path, progress: ProgressCallback) -> None:
        """Write a ZIP with the file `name` of each recording that supports that format."""
        caches = [
            cache
            for cache, _ in self._filter_recordings()
            if any(export_format.name == name for export_format in list_recording_formats(cache.recording))
        ]
        if not caches:
            raise InputError(f"No recording in this selection has a {name}; choose others.")
        temporary_path = path.with_name(f".{name}")
        used_stems: set[str] = set()
        with ZipFile(path, "w", ZIP_STORED if name.endswith(".mp4") else ZIP_DEFLATED, compresslevel=1) as archive:
            for index, cache in enumerate(caches):
                with prefix_input_errors(cache.recording.qualified_title):
                    cache.write_file(name, temporary_path, make_subtask_progress(progress, index, len(caches)))
                stem = sanitize_file_stem(cache.recording.qualified_title)
                if stem.casefold() in used_stems:
                    stem += f" {cache.recording.id[:8]}"
                used_stems.add(stem.casefold())
                archive.write(temporary_path, f"{stem}-{name}")
                progress(index + 1, len(caches))

    def _render_report(self) -> bytes:
        return render_comparison_report(
            self.comparison,
            self._charts,
            self._describe_filters(),
            self._describe_trackers(),
            self._build_review_table(),
        )

    def _describe_filters(self) -> dict[str, str]:
        selection = self._selection
        filters = {"Genotypes": selection.genotypes, "Treatments": selection.treatments, "Review": selection.states}
        return {name: ", ".join(value or "(none)" for value in values) for name, values in filters.items() if values}

    def _list_compared_recordings(self) -> list[Recording]:
        compared_ids = set(self.comparison.plants.recording_id)
        return [recording for recording in self._recordings if recording.id in compared_ids]

    def _describe_trackers(self) -> list[str]:
        descriptions = []
        for recording in self._list_compared_recordings():
            result = self._review_manager.result_store.find_current(recording)
            by_network = bool(result and result.by_network)
            descriptions.append(describe_tracking_method(recording.clip, recording.setup, by_network))
        return descriptions

    def _build_review_table(self) -> pd.DataFrame:
        """Return the review decision and the correction count of each compared recording."""
        rows = []
        for entry in build_review_queue_entries(self._review_manager, self._list_compared_recordings()):
            review = entry.review
            author, note = (review.author, review.note) if review.state != "open" else ("", "")
            rows.append((entry.recording.qualified_title, review.state, author, note, entry.correction_count))
        return pd.DataFrame(rows, columns=["recording", "review", "reviewer", "review_note", "corrections"])
