"""The storage quotas of each student and of the class, and the reserve of free disk space."""

import errno
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plantweb.library.storage.recordings import RecordingStore
from plantweb.limits import format_bytes, get_limits

# Uploads and caches leave this much free for corrections and results, which take kilobytes each.
DISK_RESERVE_BYTES = 500 * 10**6
DISK_RESERVE_FRACTION = 0.1  # of the disk's capacity; applies instead if it is smaller
# Downloads up to this size may use the reserve, so that reports and tables can be saved from a nearly full disk.
SMALL_DOWNLOAD_BYTES = 20 * 10**6


@dataclass(frozen=True)
class StorageQuota:
    """Measures and limits the disk usage of each student, and of all of them together."""

    recording_store: RecordingStore
    previews_directory: Path
    list_sharing_owners: Callable[[str], set[str]]  # the owners that share one quota with an owner, including that one

    def compute_used_bytes(self, owner: str) -> int:
        """Return the size of the recordings in the quota of `owner`, with results, previews and deleted ones."""
        owners = self.list_sharing_owners(owner)
        ids = [row.recording_id for row in self.recording_store.list_stored_owners() if row.owner in owners]
        return _compute_directory_bytes(
            *map(self.recording_store.get_directory, ids), *(self.previews_directory / id for id in ids)
        )

    def check_student_quota(self, owner: str, requested_bytes: int, pending_bytes: int) -> None:
        """Raise LimitError unless `requested_bytes` fit beside the recordings and unfinished uploads of `owner`."""
        used_bytes = self.compute_used_bytes(owner)
        usage = [f"the {format_bytes(used_bytes)} of your recordings"] if used_bytes else []
        usage += [f"{format_bytes(pending_bytes)} still on the way"] if pending_bytes else []
        usage_clause = f", with {' and '.join(usage)}," if usage else ""
        subject = f"This upload of {format_bytes(requested_bytes)}{usage_clause}" if requested_bytes else "Your work"
        advice = "choose a smaller file"
        if used_bytes:
            advice += ", or ask your instructor to erase some: deleted recordings count, as do all under your name"
        get_limits().check("student_bytes", used_bytes + pending_bytes + requested_bytes, subject, advice)

    def check_class_quota(self, requested_bytes: int, pending_bytes: int) -> None:
        """Raise LimitError unless `requested_bytes` fit beside all students' recordings and unfinished uploads.

        Previews do not count, because listing those of a whole class would delay each upload.
        """
        ids = [row.recording_id for row in self.recording_store.list_stored_owners() if row.owner]
        used_bytes = _compute_directory_bytes(*map(self.recording_store.get_directory, ids))
        subject = f"This upload of {format_bytes(requested_bytes)}, with the recordings of the whole class,"
        advice = "ask your instructor to erase some"
        get_limits().check("class_bytes", used_bytes + pending_bytes + requested_bytes, subject, advice)


def check_free_disk_space(directory: Path, size_bytes: int) -> None:
    """Raise OSError(ENOSPC) if writing `size_bytes` to `directory` would leave less than the reserve."""
    total_bytes, _, free_bytes = shutil.disk_usage(directory)
    if free_bytes - size_bytes < min(DISK_RESERVE_BYTES, DISK_RESERVE_FRACTION * total_bytes):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def check_download_disk_space(directory: Path) -> None:
    """Raise OSError(ENOSPC) if the download being written to `directory` is large and has reached the reserve."""
    if _compute_directory_bytes(directory) > SMALL_DOWNLOAD_BYTES:
        check_free_disk_space(directory, 0)


def _compute_directory_bytes(*directories: Path) -> int:
    """Hard links to one file count once."""
    sizes_bytes: dict[int | Path, int] = {}
    for directory in directories:
        for parent, _, file_names in os.walk(directory):
            for file_name in file_names:
                with suppress(FileNotFoundError):
                    status = (path := Path(parent, file_name)).stat()
                    sizes_bytes[status.st_ino if status.st_nlink > 1 else path] = status.st_size
    return sum(sizes_bytes.values())
