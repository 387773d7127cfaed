"""The scale proposals that are stored beside a recording, and the warning that follows from them."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from plantweb.diagnostics import compute_code_version
from plantweb.files.atomic_write import write_atomically
from plantweb.library.storage.recordings import Recording
from plantweb.model.findings import Finding
from plantweb.model.scale_proposals import ScaleProposals

_FILE_GLOB = "scale-*.json"


def get_scale_proposals_path(recording: Recording) -> Path:
    """Return the path of the proposals that this version of plantweb finds in `recording`."""
    key = f"{compute_code_version()} {recording.clip.sha256} {recording.clip.selection_digest}"
    return recording.directory / _FILE_GLOB.replace("*", hashlib.sha256(key.encode()).hexdigest()[:16])


def load_scale_proposals(path: Path) -> ScaleProposals | None:
    """Return the proposals in `path`, or None if the file is missing or damaged."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=ScaleProposals)
    return None


def save_scale_proposals(path: Path, proposals: ScaleProposals) -> None:
    """Write `proposals` to `path`, and delete those of other versions."""
    with write_atomically(path, durable=False) as file:
        file.write(msgspec.json.encode(proposals))
    for other_path in set(path.parent.glob(_FILE_GLOB)) - {path}:
        other_path.unlink(missing_ok=True)


def read_scale_findings(recording: Recording) -> tuple[Finding, ...]:
    """Return a warning if the recording's scale disagrees with the ruler in its stored proposals.

    The proposals of any version count, so an upgrade removes no warning. They can arrive without a new revision.
    """
    for proposals in map(load_scale_proposals, recording.directory.glob(_FILE_GLOB)):
        if message := proposals and proposals.describe_disagreement(recording.setup.calibration.mm_per_px):
            return (Finding("input", message, from_metrics=True),)
    return ()
