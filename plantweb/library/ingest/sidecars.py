"""Optional files in a recording's directory, which say how it was imported. No result depends on them."""

from contextlib import suppress
from pathlib import Path

from plantweb.files.atomic_write import write_atomically
from plantweb.library.storage.recordings import Recording

_GROUP_FILE_NAME = "group.txt"
_CHECKED_FILE_NAME = "timeline-checked"


def write_group_id(directory: Path, group_id: str | None) -> None:
    """Store the ID that the recordings of one input share, or remove it if `group_id` is None."""
    if group_id is None:
        (directory / _GROUP_FILE_NAME).unlink(missing_ok=True)
        return
    with write_atomically(directory / _GROUP_FILE_NAME) as file:
        file.write(group_id.encode())


def read_group_id(directory: Path) -> str | None:
    """Return the ID that `write_group_id` stored, or None."""
    with suppress(FileNotFoundError):
        return (directory / _GROUP_FILE_NAME).read_text(encoding="ascii")
    return None


def is_timeline_checked(recording: Recording) -> bool:
    """Return False for a recording that a release without timelines stored, until `mark_timeline_checked`."""
    clip = recording.clip
    # A video that is read whole has no digest either, but only a clip stored without a timeline has raw pages.
    has_timeline = bool(clip.selection_digest) or not clip.has_raw_pages
    return has_timeline or not clip.pictures or (recording.directory / _CHECKED_FILE_NAME).exists()


def mark_timeline_checked(recording: Recording) -> None:
    """Record that the stored timeline equals a new reading of the files, or is a user's choice."""
    if not is_timeline_checked(recording):
        with suppress(OSError):  # on a full disk, the files are checked again
            (recording.directory / _CHECKED_FILE_NAME).touch()
