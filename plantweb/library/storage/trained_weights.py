"""The weights that were fine-tuned in the app, and the records of their jobs."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from plantweb.files.atomic_write import sync_path, write_atomically
from plantweb.library.storage.paths import SHA256_PATTERN, WEIGHTS_DIRECTORY_NAME
from plantweb.media.hashing import compute_content_hash
from plantweb.model.analysis import RecordingKind


@dataclass(frozen=True)
class TrainedWeights:
    """A fine-tuning job and its outcome. The fields are stored JSON keys."""

    id: str
    name: str  # user input
    kind: RecordingKind
    recording_ids: tuple[str, ...]
    author: str
    created_at: datetime  # in UTC
    state: Literal["queued", "done", "failed"] = "queued"  # queued while it runs too, so that a restart repeats it
    error: str | None = None
    sha256: str | None = None  # once done: the value for `Setup.weights`
    # Of each recording that is a student's, its `owner`, or its `student` if a reviewer imported it.
    # It outlasts the recording, which can expire before an erasure.
    students: tuple[str, ...] = ()


def find_weights_file(library_root: Path, sha256: str) -> Path | None:
    """Return the library's weights file with the hash `sha256`, which may be any untrusted text, or None."""
    path = library_root / WEIGHTS_DIRECTORY_NAME / f"{sha256}.pt"
    return path if re.fullmatch(SHA256_PATTERN, sha256) and path.is_file() else None


class WeightsStore:
    """A directory with ID.json for each job, and HASH.pt for each finished one. Callers serialize their writes."""

    def __init__(self, library_root: Path) -> None:
        self._directory = library_root / WEIGHTS_DIRECTORY_NAME

    def list_records(self) -> list[TrainedWeights]:
        """Return all records, oldest first."""
        records = []
        for path in self._directory.glob("*.json"):
            with suppress(FileNotFoundError):  # deleted meanwhile
                records.append(msgspec.json.decode(path.read_bytes(), type=TrainedWeights))
        return sorted(records, key=lambda record: record.created_at)

    def save_record(self, record: TrainedWeights) -> None:
        """Add or replace `record`."""
        self._directory.mkdir(exist_ok=True)
        with write_atomically(self._directory / f"{record.id}.json") as file:
            file.write(msgspec.json.encode(record))

    def redact_names(self, student_names: Iterable[str]) -> None:
        """Replace `student_names` in the names of finished weights, whose records no job writes any more."""
        if alternatives := "|".join(map(re.escape, filter(None, student_names))):
            pattern = re.compile(rf"(?<![^\W_])({alternatives})(?![^\W_])", re.IGNORECASE)
            for record in self.list_records():
                if record.state != "queued" and pattern.search(record.name):
                    self.save_record(replace(record, name=pattern.sub("(erased)", record.name)))

    def get_staging_path(self, record: TrainedWeights) -> Path:
        """Return the path at which a worker writes the weights of `record`."""
        return self._directory / f".{record.id}.part"

    def commit_staged_file(self, record: TrainedWeights) -> str:
        """Move the staged weights of `record` to their final path, and return their hash."""
        sync_path(staged_path := self.get_staging_path(record))
        sha256 = compute_content_hash(staged_path)
        staged_path.replace(self._directory / f"{sha256}.pt")
        return sha256

    def delete_record(self, record: TrainedWeights) -> None:
        """Remove `record`, and its weights unless another record has the same ones."""
        (self._directory / f"{record.id}.json").unlink(missing_ok=True)
        if record.sha256 and all(other.sha256 != record.sha256 for other in self.list_records()):
            (self._directory / f"{record.sha256}.pt").unlink(missing_ok=True)
