"""Resumable, chunked uploads.

A manifest declares an upload's files. Each file is then appended to under its index, and acknowledged bytes are never
rewritten, so a duplicate or late chunk is harmless. The client's file names reach the disk only in `assemble_files`,
sanitized.
"""

import shutil
import struct
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from plantweb.errors import InputError
from plantweb.files.atomic_write import sync_file, sync_path, write_atomically
from plantweb.files.random_ids import generate_id, is_valid_id
from plantweb.library.ingest.questions import QUESTION_ERRORS
from plantweb.library.storage.file_names import replace_surrogates, sanitize_relative_paths
from plantweb.library.storage.quota import StorageQuota, check_free_disk_space
from plantweb.limits import LimitError, format_bytes, get_limits

UPLOAD_EXPIRY_S = 24 * 3600  # longer than a laptop's overnight suspend
UPLOAD_IDLE_TIMEOUT_S = 600  # after this, an upload's space reservation yields to new uploads
ASSEMBLED_DIRECTORY_NAME = "files"
QUESTION_FILE_NAME = "question.json"

_MANIFEST_FILE_NAME = "plan.json"
_CHECKPOINTS_FILE_NAME = "received"
# Per file: the durable byte count, and the CRC-32 of those bytes. Padded, so that no record spans two sectors.
_CHECKPOINT_STRUCT = struct.Struct("<QI4x")
_MAX_RETAINED_OUTCOMES = 1000  # of finalized uploads, for clients that retry after losing the response
_LOCK_TIMEOUT_S = 0.1
_COPY_CHUNK_BYTES = 16 << 20


class UploadExpiredError(InputError):
    """The upload does not exist, has expired, or was resumed under a new ID."""

    def __init__(self) -> None:
        super().__init__("This upload has expired, or goes on in another tab; choose the files again.")


@dataclass(frozen=True)
class _UploadManifest:
    owner: str
    files: Sequence[tuple[str, int]]  # name, and size in bytes
    key: str  # the resume key

    @property
    def total_bytes(self) -> int:
        return sum(size_bytes for _, size_bytes in self.files)


class _UploadOutcome(NamedTuple):
    owner: str
    error_message: str | None


class UploadStore:
    """The uploads in `directory`, one subdirectory each. Thread-safe. `closed` is set when the library shuts down."""

    def __init__(self, directory: Path, quota: StorageQuota, closed: threading.Event) -> None:
        self._directory, self._quota, self._closed = directory, quota, closed
        directory.mkdir(exist_ok=True)
        self._reservation_lock, self._lock = threading.Lock(), threading.Lock()
        self._upload_locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._reserved_extraction_bytes: Counter[str] = Counter()
        self._outcomes: dict[str, _UploadOutcome] = {}

    @property
    def is_closed(self) -> bool:
        """Whether the library is shutting down."""
        return self._closed.is_set()

    def create(self, owner: str = "", files: Sequence[tuple[str, int]] = (), resume_key: str = "") -> str:
        """Reserve space for `files`, given as (name, size in bytes), and return the new upload's ID.

        An unfinished upload with the same `owner`, `files` and nonempty `resume_key` is resumed instead.
        """
        manifest = _UploadManifest(owner, [(name, size_bytes) for name, size_bytes in files], resume_key)
        if files:
            name, size_bytes = max(files, key=lambda file: file[1])
            subject = f"{name} ({format_bytes(size_bytes)})"
            get_limits().check("file_bytes", size_bytes, subject, "choose a smaller file")
        with self._reservation_lock:
            other_manifests = self._read_all_manifests()
            for id, other_manifest in other_manifests.items():
                if resume_key and other_manifest == manifest:
                    with suppress(UploadExpiredError):
                        return self._resume_with_new_id(id, manifest)
            self._check_quota(owner, manifest.total_bytes, manifest.total_bytes, other_manifests)
            (directory := self._directory / generate_id()).mkdir()
            try:
                with write_atomically(directory / _CHECKPOINTS_FILE_NAME) as file:
                    file.write(bytes(_CHECKPOINT_STRUCT.size * len(files)))
                with write_atomically(directory / _MANIFEST_FILE_NAME) as file:
                    file.write(msgspec.json.encode(manifest))
                sync_path(self._directory)
            except OSError:
                self.discard(directory.name)
                raise
        return directory.name

    def create_from_path(self, path: Path, owner: str = "") -> str:
        """Copy the local file or directory `path` into a new upload, and return its ID."""
        paths = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        files = [(replace_surrogates(file.relative_to(path.parent).as_posix()), file.stat().st_size) for file in paths]
        id = self.create(owner, files)
        for file_index, file_path in enumerate(paths):
            with file_path.open("rb") as file:
                while chunk := file.read(_COPY_CHUNK_BYTES):
                    self.write_chunk(id, file_index, file.tell() - len(chunk), chunk)
        return id

    def get_owner(self, id: str) -> str:
        """Return the owner of the upload, even after it was finalized."""
        with suppress(UploadExpiredError):
            return self._get_manifest(id).owner
        if outcome := self._outcomes.get(id):
            return outcome.owner
        if (owner := self._quota.recording_store.find_owner(id)) is not None:
            return owner
        raise UploadExpiredError

    def get_checkpoints(self, id: str) -> list[tuple[int, int]]:
        """Return, for each file, the number of bytes received and their CRC-32."""
        try:
            return list(_CHECKPOINT_STRUCT.iter_unpack((self.get_directory(id) / _CHECKPOINTS_FILE_NAME).read_bytes()))
        except FileNotFoundError:
            raise UploadExpiredError from None

    def write_chunk(self, id: str, file_index: int, offset: int, data: bytes | bytearray) -> int:
        """Append the part of `data` that the file lacks, and return the byte offset of the next chunk."""
        with self.get_lock(id):
            directory, files = self.get_directory(id), self._get_manifest(id).files
            if not (0 <= file_index < len(files) and 0 <= offset <= files[file_index][1] - len(data)):
                raise InputError(
                    f"More was sent than this upload announced ({len(data):,} bytes at offset {offset:,} of file "
                    f"{file_index}); choose the files again."
                )
            with (directory / _CHECKPOINTS_FILE_NAME).open("r+b") as checkpoints_file:
                checkpoints_file.seek(file_index * _CHECKPOINT_STRUCT.size)
                received_bytes, crc = _CHECKPOINT_STRUCT.unpack(checkpoints_file.read(_CHECKPOINT_STRUCT.size))
                end_offset = offset + len(data)
                if not offset <= received_bytes < end_offset:
                    return received_bytes
                new_data = memoryview(data)[received_bytes - offset :]
                check_free_disk_space(directory, len(new_data))
                with (directory / f"{file_index}.data").open("r+b" if received_bytes else "wb") as file:
                    file.seek(received_bytes)
                    file.write(new_data)
                    sync_file(file)
                if not received_bytes:
                    sync_path(directory)
                checkpoints_file.seek(file_index * _CHECKPOINT_STRUCT.size)
                checkpoints_file.write(_CHECKPOINT_STRUCT.pack(end_offset, zlib.crc32(new_data, crc)))
                # A checkpoint lost to a power failure costs one retransmission, but no client resends the last chunk.
                if end_offset == files[file_index][1]:
                    sync_file(checkpoints_file)
            return end_offset

    def assemble_files(self, id: str) -> Path:
        """Move the complete files to their sanitized names in one directory, and return it. Idempotent."""
        directory, files = self.get_directory(id), self._get_manifest(id).files
        if not files:
            raise InputError("No file was chosen; choose a video, photos or a ZIP of photos.")
        if (complete_count := self._count_complete_files(id)) < len(files):
            raise InputError(f"{complete_count} of {len(files)} files arrived; upload them again.")
        for file_index, relative_path in enumerate(sanitize_relative_paths([name for name, _ in files])):
            (path := directory / ASSEMBLED_DIRECTORY_NAME / relative_path).parent.mkdir(parents=True, exist_ok=True)
            if not files[file_index][1]:
                path.touch()
            elif (data_path := directory / f"{file_index}.data").exists():
                data_path.rename(path)
            elif not path.exists():
                raise UploadExpiredError
        return directory / ASSEMBLED_DIRECTORY_NAME

    def reserve_extraction_space(self, id: str, extracted_bytes: int) -> None:
        """Reserve `extracted_bytes` for an archive in the upload. They count toward the quota instead of its size."""
        with self._reservation_lock:
            other_manifests = self._read_all_manifests()
            other_manifests.pop(id, None)
            total_bytes = self._reserved_extraction_bytes[id] + extracted_bytes
            self._check_quota(self.get_owner(id), total_bytes, extracted_bytes, other_manifests)
            self._reserved_extraction_bytes[id] = total_bytes

    @contextmanager
    def finalize(self, id: str) -> Iterator[None]:
        """Lock the upload, and remove it if the block succeeds or rejects its content.

        Other errors allow a retry, and so does a question about the content, even after an answer that fails.
        """
        with self.get_lock(id):
            try:
                manifest = self._get_manifest(id)
            except UploadExpiredError:
                if (outcome := self._outcomes.get(id)) and outcome.error_message:
                    raise InputError(outcome.error_message) from None
                raise
            try:
                yield
            except Exception as error:
                # During shutdown, an InputError may come from a canceled decoder call and not from the content.
                is_rejected = isinstance(error, InputError) and not self.is_closed
                has_question = (
                    isinstance(error, QUESTION_ERRORS) or (self._directory / id / QUESTION_FILE_NAME).exists()
                )
                is_retryable = manifest.files and (has_question or not is_rejected)
                if not is_retryable:
                    error_message = str(error if isinstance(error, InputError) else UploadExpiredError())
                    self._finish_upload(id, _UploadOutcome(manifest.owner, error_message))
                raise
            else:
                self._finish_upload(id, _UploadOutcome(manifest.owner, None))
            finally:
                self._reserved_extraction_bytes.pop(id, None)

    def has_succeeded(self, id: str) -> bool:
        """Return whether this process has recently finalized the upload without an error."""
        return id in self._outcomes and self._outcomes[id].error_message is None

    def get_lock(self, id: str) -> threading.RLock:
        """Return the lock that guards all changes to the upload."""
        with self._lock:
            return self._upload_locks.setdefault(id, threading.RLock())

    def get_directory(self, id: str) -> Path:
        """Return the upload's directory, or raise UploadExpiredError. `id` may be any string."""
        if not (is_valid_id(id) and (self._directory / id).is_dir()):
            raise UploadExpiredError
        return self._directory / id

    def discard(self, id: str) -> None:
        """Delete the upload, if it exists."""
        if is_valid_id(id):
            with self.get_lock(id):
                # The manifest is deleted first, so that a partly deleted upload cannot be resumed.
                (self._directory / id / _MANIFEST_FILE_NAME).unlink(missing_ok=True)
                shutil.rmtree(self._directory / id, ignore_errors=True)

    def discard_all(self, owner: str | None = None) -> None:
        """Delete the uploads of `owner`, or everyone's. It waits for an import that is in progress."""
        for id, manifest in self._read_all_manifests().items():
            if owner in (None, manifest.owner):
                self.discard(id)

    def delete_expired(self) -> None:
        """Delete the uploads that have been idle for longer than `UPLOAD_EXPIRY_S`."""
        for directory in self._directory.iterdir():
            if self._get_idle_time_s(directory.name) > UPLOAD_EXPIRY_S:
                self._discard_if_unlocked(directory.name)

    def _finish_upload(self, id: str, outcome: _UploadOutcome) -> None:
        with self._lock:
            self._outcomes[id] = outcome
            if len(self._outcomes) > _MAX_RETAINED_OUTCOMES:
                del self._outcomes[next(iter(self._outcomes))]
        self.discard(id)

    def _resume_with_new_id(self, id: str, manifest: _UploadManifest) -> str:
        """The new ID locks out a browser tab that is still sending, possibly from files with other content."""
        while self._count_complete_files(id) < len(manifest.files):
            # With a timeout, because the last chunk may arrive meanwhile, and `finalize` holds the lock for long.
            if (lock := self.get_lock(id)).acquire(timeout=_LOCK_TIMEOUT_S):
                try:
                    (directory := self.get_directory(id).rename(self._directory / generate_id())).touch()
                    return directory.name
                finally:
                    lock.release()
        return id

    def _discard_if_unlocked(self, id: str) -> None:
        if (lock := self.get_lock(id)).acquire(blocking=False):
            try:
                self.discard(id)
            finally:
                lock.release()

    def _check_quota(
        self, owner: str, quota_bytes: int, disk_bytes: int, other_manifests: dict[str, _UploadManifest]
    ) -> None:
        """Raise unless `quota_bytes` fit the owner's and the class's quota, and `disk_bytes` the disk.

        The owner's idle uploads are discarded if the quota is exceeded only because of them.
        """
        idle_ids = {
            id
            for id in other_manifests
            if self._get_idle_time_s(id) > UPLOAD_IDLE_TIMEOUT_S and not self._reserved_extraction_bytes[id]
        }
        reserved_bytes = 0
        for id in other_manifests.keys() - idle_ids:
            missing_bytes = other_manifests[id].total_bytes - self._count_received_bytes(id)
            reserved_bytes += missing_bytes + self._reserved_extraction_bytes[id]
        if owner:
            owners = self._quota.list_sharing_owners(owner)
            class_bytes_by_id = {
                id: max(manifest.total_bytes, self._reserved_extraction_bytes[id])
                for id, manifest in other_manifests.items()
                if manifest.owner
            }
            pending_bytes_by_id = {
                id: size_bytes for id, size_bytes in class_bytes_by_id.items() if other_manifests[id].owner in owners
            }
            active_bytes = sum(pending_bytes_by_id[id] for id in pending_bytes_by_id.keys() - idle_ids)
            self._quota.check_student_quota(owner, quota_bytes, active_bytes)
            try:
                self._quota.check_student_quota(owner, quota_bytes, sum(pending_bytes_by_id.values()))
            except LimitError:
                for id in idle_ids & pending_bytes_by_id.keys():
                    if other_manifests[id].owner == owner:
                        self._discard_if_unlocked(id)
            # An idle upload counts with what it has received, so that an abandoned one reserves nothing.
            idle_bytes = sum(self._count_received_bytes(id) for id in class_bytes_by_id.keys() & idle_ids)
            active_bytes = sum(class_bytes_by_id[id] for id in class_bytes_by_id.keys() - idle_ids)
            self._quota.check_class_quota(quota_bytes, active_bytes + idle_bytes)
        check_free_disk_space(self._directory, reserved_bytes + disk_bytes)

    def _read_all_manifests(self) -> dict[str, _UploadManifest]:
        manifests = {}
        for directory in self._directory.iterdir():
            with suppress(UploadExpiredError):
                manifests[directory.name] = self._get_manifest(directory.name)
        return manifests

    def _get_manifest(self, id: str) -> _UploadManifest:
        try:
            (path := self.get_directory(id) / _MANIFEST_FILE_NAME).stat()  # the cache must not hide a deletion
            return _read_upload_manifest(path)
        except FileNotFoundError:
            raise UploadExpiredError from None

    def _count_received_bytes(self, id: str) -> int:
        with suppress(UploadExpiredError):
            return sum(byte_count for byte_count, _ in self.get_checkpoints(id))
        return 0

    def _count_complete_files(self, id: str) -> int:
        pairs = zip(self.get_checkpoints(id), self._get_manifest(id).files, strict=True)
        return sum(received_bytes == size_bytes for (received_bytes, _), (_, size_bytes) in pairs)

    def _get_idle_time_s(self, id: str) -> float:
        modification_times_s = []
        for path in (self._directory / id, self._directory / id / _CHECKPOINTS_FILE_NAME):
            with suppress(OSError):
                modification_times_s.append(path.stat().st_mtime)
        return time.time() - max(modification_times_s) if modification_times_s else 0


@lru_cache(128)
def _read_upload_manifest(path: Path) -> _UploadManifest:
    """A manifest is immutable and every chunk needs it. Without the cache, uploading n files would take O(n²)."""
    return msgspec.json.decode(path.read_bytes(), type=_UploadManifest)
