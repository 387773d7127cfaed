"""Import videos and images as one recording, or as several if they are separate series."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from natsort import natsorted

from plantweb.diagnostics import redact_log_path
from plantweb.errors import InputError
from plantweb.files.atomic_write import sync_path
from plantweb.library.ingest.questions import QUESTION_ERRORS, ImportOptions
from plantweb.library.ingest.sidecars import write_group_id
from plantweb.library.ingest.source_selection import (
    format_file_names,
    list_visible_files,
    narrow_source,
    select_sources,
)
from plantweb.library.ingest.transaction import ImportTransaction
from plantweb.library.storage.linked_sources import compute_source_fingerprint
from plantweb.library.storage.recordings import Recording
from plantweb.media.file_types import IMAGE_SUFFIXES
from plantweb.model.analysis import RecordingKind
from plantweb.model.findings import Finding
from plantweb.model.recording import Clip, Setup
from plantweb.model.timeline import SeriesGroup, SeveralSeriesError, TimelineOptions
from plantweb.pipeline import inputs


@dataclass(frozen=True)
class _Reading:
    """A recording that has been read, and is not stored yet."""

    name: str
    source: Path
    clip: Clip
    fingerprint: str | None  # None unless the source stays outside the library


class SourceImporter:
    """Adds the recordings of one file or directory to `transaction`.

    Its methods raise one of `QUESTION_ERRORS` if `import_options` leave the input ambiguous.
    """

    def __init__(self, transaction: ImportTransaction, kind: RecordingKind, import_options: ImportOptions) -> None:
        self._transaction, self._library = transaction, transaction.library
        self._kind, self._import_options = kind, import_options
        self._notes: list[str] = []  # about the files that are not in the recordings
        self._errors: list[InputError] = []

    def import_files(self, originals: Path) -> None:
        """Move or hard-link the files in the directory `originals` into the library."""
        source = originals
        while source.is_dir() and len(children := list(source.iterdir())) == 1:
            source = children[0]
        name = _name_loose_files(source) if source == originals else _get_name(source)
        readings = self._read_source(source, name, linked=False)
        for reading in readings:
            id = self._transaction.reserve_recording_id()
            directory, path = originals, reading.source
            if len(readings) > 1 or not path.is_relative_to(originals):
                directory, path = _link_originals(self._transaction, path)
            file_name = path.name if path.is_file() else f"{len(list_visible_files(path))} files"
            setup = Setup(name=reading.name, kind=self._kind)
            self._library.recording_store.insert(id, directory, path, file_name, reading.clip, setup)
        self._write_group(readings, source)

    def import_linked(self, source: Path) -> None:
        """Add recordings that read `source` in place."""
        readings = self._read_source(source, _get_name(source), linked=True)
        for reading in readings:
            assert reading.fingerprint is not None
            id, setup = self._transaction.reserve_recording_id(), Setup(name=reading.name, kind=self._kind)
            self._library.recording_store.insert_linked(id, reading.source, reading.fingerprint, reading.clip, setup)
        self._write_group(readings, source)

    def import_recording_source(self, recording: Recording) -> None:
        """Import the files of a stored recording again."""
        if recording.source_fingerprint is None:
            self.import_files(_link_originals(self._transaction, recording.source)[0])
        else:
            self.import_linked(recording.source)

    def _read_source(self, source: Path, name: str, *, linked: bool) -> list[_Reading]:
        """Read all recordings in `source`. One that is invalid is named in the findings of the others."""
        selection = select_sources(source)
        readings = []
        if selection.series:
            readings += self._read_series(name, source, linked)
        has_series = bool(readings)
        for path in selection.standalone_files:
            readings += (file_readings := self._read_series(path.stem, path, linked))
            if has_series and file_readings:
                self._notes.append(f"{path.name} was added as a recording of its own.")
        if not readings:
            raise self._errors[0] if len(self._errors) == 1 else InputError(" ".join(self._notes))
        if selection.unused_names:
            self._notes.append(f"Not added, as no part of a recording: {format_file_names(selection.unused_names)}.")
        findings = tuple(Finding("input", note, "info") for note in self._notes)
        return [
            replace(reading, clip=replace(reading.clip, findings=(*reading.clip.findings, *findings)))
            for reading in readings
        ]

    def _read_series(self, name: str, path: Path, linked: bool) -> list[_Reading]:
        try:
            return self._try_read(name, path, TimelineOptions(self._import_options.assumptions), linked)
        except SeveralSeriesError as error:
            if not self._import_options.separate_series:
                raise
            return self._read_groups(path, error.groups, linked)

    def _read_groups(self, source: Path, groups: Iterable[SeriesGroup], linked: bool) -> list[_Reading]:
        readings, used_paths = [], set[Path]()
        for group in groups:
            path, files = narrow_source(source, group.files)
            if files and not linked and all((path / name).is_file() for name in files):
                path, files = _link_originals(self._transaction, path, files)[1], None
            options = TimelineOptions((*self._import_options.assumptions, "one-series"), files)
            readings += self._try_read(group.label or _get_name(path), path, options, linked)
            used_paths.update(source / name for name in group.files)
        if unused_paths := [path for path in list_visible_files(source) if path not in used_paths]:
            unused_names = [path.relative_to(source).as_posix() for path in unused_paths]
            self._notes.append(f"In none of the series: {format_file_names(unused_names)}.")
        return readings

    def _try_read(self, name: str, source: Path, options: TimelineOptions, linked: bool) -> list[_Reading]:
        """Return a list of the one reading of `source`, or record the error and return an empty list."""
        try:
            fingerprint = compute_source_fingerprint(source) if linked else None
            clip = self._library.decoder_pool.call(inputs.read_clip_metadata, source, self._kind, options)
        except QUESTION_ERRORS:
            raise
        except InputError as error:
            if self._library.uploads.is_closed:  # the call was cancelled, which says nothing about the content
                raise
            self._errors.append(error)
            message = redact_log_path(str(error)).replace(str(source), source.name)
            self._notes.append(f"{source.name if source.is_file() else name} was not added. {message}")
            return []
        return [_Reading(name, source, clip, fingerprint)]

    def _write_group(self, readings: Sequence[_Reading], source: Path) -> None:
        # A video that accompanies one series shows the same plants, and so is no further member of a group.
        if len(readings) > 1 and (self._import_options.separate_series or readings[0].source != source):
            for id in self._transaction.recording_ids:
                write_group_id(self._library.recording_store.get_directory(id), self._transaction.upload_id)


def insert_copy(transaction: ImportTransaction, recording: Recording, clip: Clip, setup: Setup) -> Recording:
    """Add a recording with the files of `recording`, and with none of its results."""
    store, id = transaction.library.recording_store, transaction.reserve_recording_id()
    if recording.source_fingerprint is None:
        directory, source = _link_originals(transaction, recording.source)
        copy = store.insert(id, directory, source, recording.file_name, clip, setup)
    else:
        copy = store.insert_linked(id, recording.source, recording.source_fingerprint, clip, setup)
    for path in (recording.rig_image_path, recording.tracing_path):
        if path and path.exists():
            _link_file(transaction, path, copy.directory / path.name)
    return copy


def _link_originals(
    transaction: ImportTransaction, source: Path, files: Sequence[str] | None = None
) -> tuple[Path, Path]:
    """Hard-link `source`, or only its `files`, into a scratch directory. Return that, and the new path of `source`."""
    directory = transaction.create_scratch_directory()
    paths = [source] if source.is_file() else list_visible_files(source)
    if files:
        paths = [source / name for name in files]
    for path in paths:
        (destination := directory / path.relative_to(source.parent)).parent.mkdir(parents=True, exist_ok=True)
        _link_file(transaction, path, destination)
    return directory, directory / source.name


def _link_file(transaction: ImportTransaction, path: Path, destination: Path) -> None:
    try:
        destination.hardlink_to(path)
    except OSError:  # exFAT and some network file systems have no hard links
        transaction.library.uploads.reserve_extraction_space(transaction.upload_id, path.stat().st_size)
        sync_path(shutil.copyfile(path, destination))


def _get_name(source: Path) -> str:
    return source.name if source.is_dir() else source.stem


def _name_loose_files(directory: Path) -> str:
    """Name images that were chosen without their directory after the first and last, such as "dish3_01 to dish3_12"."""
    stems = natsorted({path.stem for path in list_visible_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES})
    return " to ".join(dict.fromkeys(stems[:1] + stems[-1:])) or "Images"
