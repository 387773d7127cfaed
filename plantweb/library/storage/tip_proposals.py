"""Store the shoot tips detected in a recording, keyed by the tracker's version."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from plantweb import apex
from plantweb.files.atomic_write import write_atomically
from plantweb.library.storage.recordings import Recording
from plantweb.model.tracks import Point


def get_tip_proposals_path(recording: Recording) -> Path:
    """Return the path of the recording's detected tips for the current tracker version and frames."""
    return recording.directory / f"tips-{apex.APEX_TRACKER_VERSION}{recording.clip.selection_digest}.json"


def save_tip_proposals(tips: Iterable[Point], path: Path) -> None:
    """Write `tips` to `path` as JSON."""
    with write_atomically(path) as file:
        file.write(json.dumps([asdict(tip) for tip in tips]).encode())


def load_tip_proposals(recording: Recording) -> tuple[Point, ...] | None:
    """Return the detected tips, or None if the detection has not run yet."""
    path = get_tip_proposals_path(recording)
    return tuple(Point(**tip) for tip in json.loads(path.read_bytes())) if path.exists() else None
