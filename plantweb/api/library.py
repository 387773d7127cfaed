"""List, load, compare, export, import and back up a library's recordings, even while the app runs.

`data` is the library's directory, by default the user's own. A recording is identified by its ID, a prefix of its
ID, or its name.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from plantweb.api.arguments import validate_kind
from plantweb.comparison.groups import Comparison
from plantweb.errors import InputError
from plantweb.files.paths import PathArgument
from plantweb.library.export.exporter import export_library_files
from plantweb.library.export.selection import Selection, SelectionExporter
from plantweb.library.jobs.fine_tuning_task import LabeledRecording
from plantweb.library.service import Library
from plantweb.library.storage.paths import DATABASE_FILE_NAME, get_default_library_directory
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import Analysis, RecordingKind
from plantweb.model.tracks import ProgressCallback
lazy from plantweb.library.ingest.archive_import import import_archive
lazy from plantweb.library.storage.backup import backup_library

_MIN_ID_PREFIX_LENGTH = 6  # characters; fewer could be a mistyped name
_RECORDING_LIST_COLUMNS = ["recording_id", "recording", "kind", "frames", "tracked", "review", "added", "student"]

NamesArgument = str | Iterable[str]


def list_recordings(*, data: PathArgument | None = None) -> pd.DataFrame:
    """Return a row per recording, newest first.

    The columns are recording_id, recording, kind, frames, tracked, review, added and student.
    """
    with _open_existing_library(data) as library:
        return _build_recording_table(library, library.list_recordings())


def load(recording: str, *, data: PathArgument | None = None) -> Analysis:
    """Return the analysis of a tracked recording, with its corrections applied."""
    with _open_existing_library(data) as library:
        (match,) = _resolve_recordings(library, [recording])
        if (analysis := library.get_analysis(match.id)) is None:
            raise InputError(f"{recording!r} has no tracking result; track it in the app first.")
        return analysis


def compare_groups(
    recordings: NamesArgument | None = None, *, data: PathArgument | None = None, **filters: Any
) -> Comparison:
    """Compare the plants of `recordings` (default: all) by group, as plants, groups, tests, courses and left_out.

    `filters` are kind, genotypes, treatments, states, by and view, as for `plantweb export`.
    """
    with _open_existing_library(data) as library:
        return SelectionExporter(library, _build_selection(library, recordings, **filters)).comparison


def export(
    recordings: NamesArgument | None = None,
    files: NamesArgument = (),
    *,
    out: PathArgument,
    data: PathArgument | None = None,
    progress: ProgressCallback | None = None,
    **filters: Any,
) -> list[Path]:
    """Write `files` (default: the report and the workbook) to the directory `out`, and return their paths.

    A string names one recording. A list, or None for all, is a selection, which takes `compare_groups`'s `filters`.
    """
    with _open_existing_library(data) as library:
        subject: str | Selection
        if isinstance(recordings, str) and not any(filters.values()):
            subject, default_files = _resolve_recordings(library, [recordings])[0].id, ["report.html", "workbook.xlsx"]
        else:
            subject, default_files = (
                _build_selection(library, recordings, **filters),
                ["comparison.html", "comparison.xlsx"],
            )
        try:
            return export_library_files(library, subject, _to_name_list(files) or default_files, Path(out), progress)
        except OSError as error:
            raise InputError(f"The files cannot be written in {out} ({error.strerror}).") from error


def import_recordings(path: PathArgument, *, data: PathArgument | None = None) -> pd.DataFrame:
    """Add the recordings in a ZIP that plantweb exported, and return their rows of `list_recordings`."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file, so check its name.")
    with closing(Library(Path(data or get_default_library_directory()))) as library:
        try:
            return _build_recording_table(library, import_archive(library, Path(path)))
        except OSError as error:
            raise InputError(f"{path} cannot be imported ({error.strerror}).") from error


def back_up(out: PathArgument, *, data: PathArgument | None = None, progress: ProgressCallback | None = None) -> int:
    """Copy the library to the new directory `out`, which is then a library too. Return the number of recordings."""
    with _open_existing_library(data) as library:
        try:
            return backup_library(library, Path(out), progress)
        except OSError as error:
            cause = error.strerror or error.args[0][0][2]  # copytree lists its failures
            raise InputError(f"No backup was made in {out} ({cause}); check that folder and its disk.") from error


def load_training_labels(recordings: NamesArgument, data: PathArgument | None) -> list[LabeledRecording]:
    """Return the labels that the corrected tracks of `recordings` give, for `train`."""
    with _open_existing_library(data) as library:
        return [
            library.load_training_labels(match.id) for match in _resolve_recordings(library, _to_name_list(recordings))
        ]


@contextmanager
def _open_existing_library(data: PathArgument | None) -> Iterator[Library]:
    root = Path(data or get_default_library_directory())
    if not (root / DATABASE_FILE_NAME).is_file():
        raise InputError(f"There is no library in {root}; upload a recording in the app, or name another folder.")
    with closing(Library(root)) as library:
        yield library


def _build_recording_table(library: Library, recordings: Sequence[Recording]) -> pd.DataFrame:
    reviews = library.get_all_reviews()
    rows = [
        (
            *(recording.id, recording.title, recording.setup.kind, recording.clip.frames),
            *(
                library.result_store.find_current(recording) is not None,
                reviews[recording.id][1].state,
                recording.created_at,
                recording.student,
            ),
        )
        for recording in recordings
        if recording.id in reviews
    ]
    return pd.DataFrame(rows, columns=_RECORDING_LIST_COLUMNS)


def _to_name_list(names: NamesArgument) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _resolve_recordings(library: Library, identifiers: Sequence[str]) -> list[Recording]:
    recordings_by_id, resolved = {recording.id: recording for recording in library.list_recordings()}, []
    for identifier in identifiers:
        matches = (
            [recordings_by_id[identifier]]
            if identifier in recordings_by_id
            else [recording for recording in recordings_by_id.values() if recording.title == identifier]
        )
        if not matches and len(identifier) >= _MIN_ID_PREFIX_LENGTH:
            matches = [recording for id, recording in recordings_by_id.items() if id.startswith(identifier)]
        if len(matches) != 1:
            count_text = f"{len(matches)} recordings are" if matches else "No recording is"
            raise InputError(f"{count_text} called {identifier!r}, so give one of the ids that `plantweb list` shows.")
        resolved += matches
    return resolved


def _build_selection(
    library: Library,
    recordings: NamesArgument | None,
    *,
    kind: RecordingKind | None = None,
    genotypes: NamesArgument = (),
    treatments: NamesArgument = (),
    states: NamesArgument = (),
    by: Any = None,
    view: Any = None,
) -> Selection:
    selected = (
        library.list_recordings() if recordings is None else _resolve_recordings(library, _to_name_list(recordings))
    )
    kinds = {recording.setup.kind for recording in selected}
    validate_kind(kind)
    if kind is None and len(kinds) > 1:
        raise InputError("These recordings hold both shoots and roots, so say which kind to take.")
    if not (kind in kinds if kind else kinds):
        raise InputError(f"There are no recordings{f' of {kind}' if kind else ''} here, so upload some in the app.")
    filters = _to_name_list(genotypes), _to_name_list(treatments), _to_name_list(states)
    return Selection([recording.id for recording in selected], kind or kinds.pop(), *filters, by or "both", view)
