"""`Library`, the service through which the app, the commands and batches use a library directory."""

import shutil
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from plantweb.corrections import Correction
from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.library.classroom.ownership import store_missing_student_names
from plantweb.library.cleanup import run_cleanup_loop
from plantweb.library.ingest.example_import import import_example
from plantweb.library.ingest.pending_uploads import read_upload_questions, save_upload_question
from plantweb.library.ingest.questions import DEFAULT_IMPORT_OPTIONS, QUESTION_ERRORS, ImportOptions, ImportQuestion
from plantweb.library.ingest.result_import import import_tracked_recording, try_import_tables_and_archives
from plantweb.library.ingest.sidecars import read_group_id
from plantweb.library.ingest.source_import import SourceImporter
from plantweb.library.ingest.transaction import (
    is_upload_imported,
    open_import_transaction,
    recover_interrupted_imports,
)
from plantweb.library.jobs.scale_search import poll_scale_proposals
from plantweb.library.jobs.scheduler import DEFAULT_WORKER_COUNT
from plantweb.library.jobs.source_proposals import get_proposed_sources
from plantweb.library.jobs.status import JobStatus
from plantweb.library.jobs.upgrade_retry import retry_after_upgrade
from plantweb.library.operations.assignments import AssignmentOperations
from plantweb.library.operations.fine_tuning import FineTuningOperations
from plantweb.library.operations.timelines import TimelineOperations
from plantweb.library.previews.renderer import PixelBox
from plantweb.library.storage.linked_sources import compute_source_fingerprint, resolve_source_path
from plantweb.library.storage.recordings import Recording
from plantweb.media.hashing import compute_content_hash, has_content_hash
from plantweb.model.analysis import RecordingKind
from plantweb.model.recording import Clip, Setup
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline import inputs
from plantweb.pipeline.inputs import hash_reference_image
from plantweb.pipeline.tracing_import import read_starting_tracing
from plantweb.workers.process import DEFAULT_WORKER_COMMAND


class Library(AssignmentOperations, TimelineOperations, FineTuningOperations):
    """The library in the directory `root`, which is created if necessary. Thread-safe.

    Methods raise `InputError` for an id that is not in the library. Jobs wait until `start_workers` is called.
    """

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        with suppress(OSError):  # a library on a full disk can still be read
            recover_interrupted_imports(self)
            self.erase_expired_recordings()
            store_missing_student_names(self)

    def start_workers(
        self, worker_count: int = DEFAULT_WORKER_COUNT, command: Sequence[str] = DEFAULT_WORKER_COMMAND
    ) -> None:
        """Move decoding and tracking to worker processes, resume unfinished jobs, and start the hourly cleanup."""
        with suppress(OSError):  # on a full disk, the next start does it
            retry_after_upgrade(self.root, self.database)
        self.decoder_pool.start(command)
        self.background_decoder_pool.start(command)
        self._preview_cache.start_prefetch(command, self.is_saturated)
        self._scheduler.start_workers(worker_count, command)
        self._fine_tuning_queue.start_worker(command)
        threading.Thread(target=run_cleanup_loop, args=(self, self._closed), daemon=True).start()

    def is_saturated(self) -> bool:
        """Return whether a job, an upload or a preview is waiting for a worker, so that optional work should pause."""
        return self._scheduler.is_saturated() or bool(self.decoder_pool.list_blocked_tasks())

    # Recordings

    def add_from_path(self, path: Path, kind: RecordingKind = "shoots", owner: str = "") -> Recording:
        """Copy a video, a ZIP or a directory of images on this computer into the library."""
        upload = self.uploads.create_from_path(path, owner)
        try:
            return self.add_upload(upload, kind)
        except QUESTION_ERRORS:
            self.uploads.discard(upload)
            raise

    def add_upload(
        self, upload: str, kind: RecordingKind = "shoots", import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS
    ) -> Recording:
        """Import an upload, and return its first recording, which has the same id. Idempotent.

        If it raises one of `QUESTION_ERRORS`, the upload is retained, and `list_upload_questions` includes it.
        """
        with self.uploads.get_lock(upload):
            if is_upload_imported(self, upload):
                self.uploads.discard(upload)
                return self.get_recording(upload)
            try:
                with open_import_transaction(self, upload) as transaction:
                    originals = self.uploads.assemble_files(upload)
                    if not try_import_tables_and_archives(transaction, originals):
                        SourceImporter(transaction, kind, import_options).import_files(originals)
            except QUESTION_ERRORS as error:
                save_upload_question(self, upload, ImportQuestion.from_error(error, kind, import_options))
                raise
        return self._finish_import(transaction)

    def list_upload_questions(self, owner: str = "") -> dict[str, ImportQuestion]:
        """Return the open questions about the uploads of `owner`, by upload id."""
        return read_upload_questions(self, owner)

    def add_linked_source(
        self, path_text: str, kind: RecordingKind, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS
    ) -> Recording:
        """Add a directory or file on this computer, which is read in place and never copied, changed or deleted."""
        source = resolve_source_path(path_text, self.root)
        with open_import_transaction(self, self.uploads.create()) as transaction:
            SourceImporter(transaction, kind, import_options).import_linked(source)
        return self._finish_import(transaction)

    def add_with_result(
        self,
        source: Path,
        setup: Setup,
        tracking: Tracking,
        corrections: Iterable[Correction] = (),
        *,
        copy: bool,
        clip: Clip | None = None,
    ) -> Recording:
        """Add a file or directory with an existing result. Without `copy`, it is read in place.

        Pass `clip` if the source has no images or its metadata is known. Nothing is added unless all is valid.
        """
        clip = clip or self.decoder_pool.call(inputs.read_clip_metadata, source, setup.kind)
        with open_import_transaction(self, self.uploads.create()) as transaction:
            import_tracked_recording(transaction, source, clip, setup, tracking, list(corrections), copy=copy)
        return self._finish_import(transaction)

    def relink_source(self, id: str, path_text: str) -> None:
        """Change the path of a linked source to `path_text`, if the content there has the same hash."""
        source = resolve_source_path(path_text, self.root)
        fingerprint = compute_source_fingerprint(source)
        if not has_content_hash(source, self.get_recording(id).clip.sha256):
            raise InputError(
                "Those are not the same images, with the same names; to track them, open them as a new recording."
            )
        self.recording_store.update_linked_source(id, source, fingerprint)

    def add_example(self, kind: RecordingKind = "shoots", owner: str = "") -> Recording:
        """Add a synthetic example with its marks and calibration, and start tracking it."""
        with open_import_transaction(self, self.uploads.create(owner)) as transaction:
            import_example(transaction, kind)
        recording = self._finish_import(transaction)
        self.start_tracking(recording.id)
        return recording

    def add_rig_image(self, id: str, upload: str, author: str = "") -> Recording:
        """Make an upload of one file the recording's image of the empty rig. Idempotent."""
        with self.uploads.get_lock(upload):
            if self.uploads.has_succeeded(upload):
                return self.get_recording(id)
            with self.uploads.finalize(upload):
                if len(self.uploads.get_checkpoints(upload)) != 1:
                    raise InputError("Choose a single image of the empty rig.")
                (image_path,) = (path for path in self.uploads.assemble_files(upload).rglob("*") if path.is_file())
                reference = self.decoder_pool.call(hash_reference_image, image_path, self.get_recording(id).clip)
                with (
                    image_path.open("rb") as original,
                    write_atomically(self.get_recording(id).get_rig_image_path(reference)) as copy,
                ):
                    shutil.copyfileobj(original, copy)
                return self.update_setup(id, replace(self.get_recording(id).setup, reference=reference), author=author)

    def add_tracing(self, id: str, upload: str, author: str = "") -> Recording:
        """Make an upload of one RSML file the recording's starting point, in place of tracking. Idempotent."""
        with self.uploads.get_lock(upload):
            recording = self.get_recording(id)
            if self.uploads.has_succeeded(upload):
                return recording
            with self.uploads.finalize(upload):
                if recording.setup.kind != "roots" or len(self.uploads.get_checkpoints(upload)) != 1:
                    raise InputError("Choose a single RSML file, for a recording of roots.")
                (path,) = (path for path in self.uploads.assemble_files(upload).rglob("*") if path.is_file())
                size = recording.clip.width, recording.clip.height
                self.decoder_pool.call(read_starting_tracing, path, path.name, size)
                tracing_hash = compute_content_hash(path)
                with path.open("rb") as original, write_atomically(recording.get_tracing_path(tracing_hash)) as copy:
                    shutil.copyfileobj(original, copy)
                setup = replace(self.get_recording(id).setup, tracing=tracing_hash, tracing_name=path.name)
                return self.update_setup(id, setup, author=author)

    def list_group(self, id: str) -> list[Recording]:
        """Return the recordings that one input was separated into, including `id`, or [] if there are no others."""
        recording = self.get_recording(id)
        if not (group_id := read_group_id(recording.directory)):
            return []
        candidates = reversed(self.list_recordings(recording.owner))
        members = [member for member in candidates if read_group_id(member.directory) == group_id]
        return members if len(members) > 1 else []

    def list_same_upload(self, id: str) -> list[Recording]:
        """Return the recordings that came in one upload with `id`, including it."""
        return self.recording_store.list_same_upload(id)

    def get_preview(self, id: str, frame: int, *, flipped: bool = False) -> bytes:
        """Return a small JPEG of the whole frame, flipped vertically if `flipped`."""
        return self._preview_cache.get_preview(self.get_recording(id), frame, flipped)

    def render_region(self, id: str, frame: int, box: PixelBox, long_side: int, *, flipped: bool = False) -> bytes:
        """Return a JPEG of `box` in the displayed frame, at most `long_side` pixels long."""
        return self._preview_cache.render_region(self.get_recording(id), frame, box, long_side, flipped)

    def propose_sources(self, id: str) -> tuple[Point, ...]:
        """Return the sources that the root tracker uses if none is marked. The first call takes seconds."""
        return get_proposed_sources(self.background_decoder_pool, self.get_recording(id))

    def poll_scale_proposals(self, id: str) -> ScaleProposals | None:
        """Return the scales that the images suggest, or None while a worker searches for them. Cheap enough to poll."""
        return poll_scale_proposals(self.decoder_pool, self.get_recording(id))

    def poll_proposed_tips(self, id: str, timeout_s: float = 0) -> tuple[Point, ...] | None:
        """Return the tips of the moving shoots, or None if a worker is still searching for them after `timeout_s`."""
        recording = self.get_recording(id)
        return self._scheduler.poll_proposed_tips(recording, timeout_s) if recording.clip.pictures else ()

    # Tracking

    def get_job_status(self, id: str) -> JobStatus:
        """Return the status of the tracking of the recording's current setup. Cheap enough to poll."""
        return self._scheduler.get_status(self.get_recording(id))

    def get_upgrade_status(self, id: str) -> JobStatus | None:
        """Return the status of replacing a result of an earlier tracker version, or None if the result is not one."""
        return self._scheduler.get_upgrade_status(self.get_recording(id))

    def cancel_tracking(self, id: str) -> None:
        """Cancel the recording's queued or running tracking job."""
        self._scheduler.cancel(id)
