"""The summary file: the one on-disk cache of a recording's derived data.

It is a ZIP in the recording's directory, outside the library's format, and may be deleted at any time. Its members are
added on first use, so the review queue never waits for a report or for the export tables:

| Member | Content | Written by |
|---|---|---|
| `summary.json` | The rows for the review queue and the comparison | `library.review.summaries` |
| `*.arrow`, `plant-tracer.csv` | The tables that a selection concatenates | `library.export.table_cache` |
| `report.html` | The report without Plotly's script | `library.export.recording` |
| `batch-summary.arrow` | The rows of a batch's summary.csv | `batch.summary` |
"""

import hashlib
import io
import re
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from zipfile import BadZipFile, ZipFile

from plantweb.diagnostics import compute_code_version
from plantweb.files.atomic_write import write_atomically
from plantweb.library.storage.quota import check_free_disk_space
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.scale_proposals import read_scale_findings

SUMMARY_CACHE_FILE_NAME = "summary.zip"  # follows the key and a hyphen
_KEY_LENGTH = 24
# Also matches the four cache files of earlier releases, which nothing reads.
_CACHE_FILE_PATTERN = re.compile(
    rf"[0-9a-f]{{{_KEY_LENGTH}}}-(summary\.zip|overview\.json|tables\.zip|report\.html|batch\.arrow)"
)
# Adding members rewrites the file. Two processes can still overwrite each other's members, which are then recomputed.
_write_lock = threading.Lock()


class SummaryFile:
    """The summary file of `recording` at `revision`. A missing or damaged file reads as empty.

    The file name is a hash of all inputs, so a stale file is never read. Read `revision` before computing a member:
    a concurrent edit then leaves a stale file name, never stale content under a current one.
    """

    def __init__(self, recording: Recording, revision: int) -> None:
        inputs = compute_code_version(), recording.id, revision, recording.setup, read_scale_findings(recording)
        key = hashlib.sha256(ascii(inputs).encode()).hexdigest()[:_KEY_LENGTH]
        self.path = recording.directory / f"{key}-{SUMMARY_CACHE_FILE_NAME}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SummaryFile) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    def has_member(self, name: str) -> bool:
        """Return whether the member `name` is cached."""
        with suppress(OSError, BadZipFile), ZipFile(self.path) as archive:
            return name in archive.namelist()
        return False

    def read_member(self, name: str) -> bytes | None:
        """Return the content of the member `name`, or None if it is not cached."""
        return self.read_members([name]).get(name)

    def read_members(self, names: Collection[str] | None = None) -> dict[str, bytes]:
        """Return the content of the cached members among `names`, or of all members."""
        with suppress(OSError, EOFError, BadZipFile), ZipFile(self.path) as archive:
            return {name: archive.read(name) for name in archive.namelist() if names is None or name in names}
        return {}

    def add_members(self, members: Mapping[str, bytes]) -> None:
        """Add `members` and delete the recording's stale cache files.

        File errors are ignored: a full disk or a deleted recording must not fail the request that computed the data.
        """
        with _write_lock, suppress(OSError):
            for path in self.path.parent.iterdir():
                if path != self.path and _CACHE_FILE_PATTERN.fullmatch(path.name):
                    path.unlink(missing_ok=True)
            with ZipFile(buffer := io.BytesIO(), "w") as archive:
                for name, content in {**self.read_members(), **members}.items():
                    archive.writestr(name, content)
            check_free_disk_space(self.path.parent, buffer.tell())
            with write_atomically(self.path, durable=False) as file:
                file.write(buffer.getvalue())
