"""Import sources that already have tracking results: point tables, library archives and API results."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from plantweb.corrections import Correction
from plantweb.editing.apply import apply_corrections
from plantweb.errors import InputError
from plantweb.files.atomic_write import sync_tree
from plantweb.formats.table_reader import RawTable
from plantweb.library.archive.reader import is_library_archive
from plantweb.library.ingest.archive_import import import_archive_in_transaction
from plantweb.library.ingest.transaction import ImportTransaction
from plantweb.library.review.edits import Edit
from plantweb.library.storage.linked_sources import compute_source_fingerprint
from plantweb.library.storage.results import get_result_path, save_result
from plantweb.media.hashing import compute_content_hash
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Tracking
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.table_import import import_points_table
from plantweb.pipeline.validation import validate_setup

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def try_import_tables_and_archives(transaction: ImportTransaction, originals_directory: Path) -> bool:
    """Import `originals_directory` if it holds only tables and library archives, and return whether it does."""
    files = sorted(path for path in originals_directory.rglob("*") if path.is_file())
    if is_library_archive(originals_directory):
        import_archive_in_transaction(transaction, originals_directory)
        return True
    if not all(_is_table_file(file) or is_library_archive(file) for file in files):
        return False
    for file in files:
        try:
            (_import_table if _is_table_file(file) else import_archive_in_transaction)(transaction, file)
        except InputError as error:
            if len(files) > 1:
                raise InputError(f"Nothing was added, because of {file.name}. {error}") from error
            raise
    return True


def import_tracked_recording(
    transaction: ImportTransaction,
    source: Path,
    clip: Clip,
    setup: Setup,
    tracking: Tracking,
    corrections: Sequence[Correction],
    *,
    copy: bool,
) -> str:
    """Add a recording with its result and corrections, and return its ID. Without `copy`, `source` is linked."""
    validate_setup(clip, setup, require_tips=False)
    apply_corrections(tracking, clip, corrections)
    library, id = transaction.library, transaction.reserve_recording_id()
    if copy:
        originals = transaction.create_scratch_directory()
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, originals / source.name)
        sync_tree(originals)
        recording = library.recording_store.insert(id, originals, originals / source.name, source.name, clip, setup)
    else:
        recording = library.recording_store.insert_linked(
            id, source.resolve(), compute_source_fingerprint(source), clip, setup
        )
    save_result(tracking, get_result_path(recording, compute_tracking_key(clip, setup)))
    library.result_store.attach_cached_result(recording)
    edits = [Edit(number, correction) for number, correction in enumerate(corrections, 1)]
    if errors := library.submit_edits(id, id, edits).errors:
        raise InputError(errors[0])
    return id


def _is_table_file(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def _import_table(transaction: ImportTransaction, path: Path) -> None:
    table = import_points_table(RawTable.read(path), path.stem, compute_content_hash(path))
    id = import_tracked_recording(
        transaction, path, table.clip, table.setup, table.tracking, list(table.labels), copy=True
    )
    if table.ruler:  # stored so that the user can correct a wrong ruler length in the setup
        ruler = Ruler(table.ruler, table.marker_tracks.ruler_mm)
        transaction.library.recording_store.update_setup(id, table.setup, ruler)
