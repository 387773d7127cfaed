"""The components of a library, and the operations that all groups of its methods need."""

import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from plantweb.errors import InputError
from plantweb.library.classroom.ownership import list_quota_owners
from plantweb.library.ingest.transaction import ImportTransaction
from plantweb.library.ingest.uploads import UploadStore
from plantweb.library.jobs.fine_tuning_queue import FineTuningQueue
from plantweb.library.jobs.fine_tuning_task import LabeledRecording, extract_training_labels
from plantweb.library.jobs.status import JobStatus
from plantweb.library.jobs.tasks import import_decoders
from plantweb.library.previews.cache import PreviewCache
from plantweb.library.review.manager import ReviewManager
from plantweb.library.review.setup_history import build_setup_entry_body
from plantweb.library.storage import history
from plantweb.library.storage.quota import StorageQuota
from plantweb.library.storage.recordings import Recording, store_setup
from plantweb.library.storage.serialization import is_same_tracking_request
from plantweb.model.calibration import Ruler
from plantweb.model.recording import Setup
from plantweb.pipeline.validation import validate_setup
from plantweb.workers.pool import PoolSettings, ProcessPool

# For calls that a page waits for, such as previews and the validation of uploads.
DECODER_POOL = PoolSettings(
    size=2, extra_size=4, niceness=1, idle_timeout_s=0, keep_alive_count=2, warm_up=import_decoders
)
# For calls that take seconds or minutes: source proposals and overlay videos.
BACKGROUND_DECODER_POOL = PoolSettings(size=1, extra_size=1, niceness=5, idle_timeout_s=0, keep_alive_count=1)


class LibraryBase(ReviewManager):
    """The stores, caches and worker pools of the library in `root`, which is created if necessary."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{root} cannot hold the library ({error.strerror}); choose another folder.") from error
        super().__init__(self.root)
        self._closed = threading.Event()
        quota = StorageQuota(self.recording_store, self.root / "previews", partial(list_quota_owners, self))
        self.uploads = UploadStore(self.root / "uploads", quota, self._closed)
        self.decoder_pool = ProcessPool(DECODER_POOL, self.root)
        self.background_decoder_pool = ProcessPool(BACKGROUND_DECODER_POOL, self.root)
        self._preview_cache = PreviewCache(self.root / "previews", self.decoder_pool, self.root)
        self._fine_tuning_queue = FineTuningQueue(self.root, self.load_training_labels)

    def notify_workers(self) -> None:
        """Make the scheduler check for jobs in rows that another module has added."""
        self._scheduler.notify_workers()

    def close(self) -> None:
        """Stop all background work. Unfinished jobs stay in the queue."""
        self._closed.set()
        self._fine_tuning_queue.close()
        for component in (self._scheduler, self._preview_cache, self.decoder_pool, self.background_decoder_pool):
            component.close()

    def list_recordings(self, owner: str | None = None) -> list[Recording]:
        """Return all recordings, or those of `owner`, newest first."""
        return self.recording_store.list_recordings(owner)

    def find_recording(self, id: str) -> Recording | None:
        """Return the recording, or None. `id` may be any untrusted text."""
        return self.recording_store.find(id)

    def get_recording(self, id: str) -> Recording:
        """Return the recording. Raises InputError if it does not exist."""
        return self.recording_store.get(id)

    def update_setup(self, id: str, setup: Setup, ruler: Ruler | None = None, author: str = "") -> Recording:
        """Store the setup. A change to the tracking request discards any job. A new `ruler` sets the scale."""
        if ruler:
            setup = replace(setup, calibration=replace(setup.calibration, mm_per_px=ruler.mm_per_px))
        with self.database.open_transaction() as connection:
            previous = self.get_recording(id)
            if is_request_changed := not is_same_tracking_request(previous.setup, setup):
                previous.require_images()
            store_setup(connection, id, setup, ruler or previous.ruler)
            if entry_body := build_setup_entry_body(previous.setup, setup):
                result = self.result_store.find_current(replace(previous, setup=setup))
                history.append_history_entry(
                    connection,
                    id,
                    "setup",
                    entry_body,
                    result=result.key if result else None,
                    author=author,
                )
        if is_request_changed:
            self._scheduler.discard_jobs(id)
        return self.get_recording(id)

    def get_download_directory(self, download_id: str, owner: str = "") -> Path:
        """Return the staging directory of a download. The same `download_id` maps to another one for each `owner`."""
        return self.root / "downloads" / f"{download_id}-{owner or 'lab'}"

    def start_tracking(self, id: str, *, upgrade: bool = False) -> JobStatus:
        """Queue the recording's tracking, unless it is already queued or its setup has a result.

        With `upgrade`, a result of an earlier tracker version is replaced, which clears an approval.
        """
        recording = self.get_recording(id)
        if recording.clip.pictures:
            validate_setup(recording.clip, recording.setup)
            self._scheduler.submit(recording, upgrade=upgrade)
        return self._scheduler.get_status(recording)

    def load_training_labels(self, id: str) -> LabeledRecording:
        """Return the labels that the recording's corrected tracks give. Raises InputError if there are none."""
        is_approved = self.get_review(id).state == "approved"
        return extract_training_labels(self.get_recording(id), self.get_analysis(id), is_approved=is_approved)

    def _finish_import(self, transaction: ImportTransaction) -> Recording:
        """Start the background work for an import, and return its first recording, which the app opens."""
        self.notify_workers()
        self._preview_cache.schedule_prefetch(recording := self.get_recording(transaction.upload_id))
        return recording
