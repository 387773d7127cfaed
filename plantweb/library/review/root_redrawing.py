"""Determine the centerline of which a `RedrawRoot` replaces a part."""

from collections.abc import Sequence
from typing import Any

from plantweb.corrections import RedrawRoot, TraceRoot
from plantweb.errors import InputError
from plantweb.library.review.replay import ReplayState
from plantweb.library.storage.history import HistoryEntry
from plantweb.model.centerlines import CENTERLINE_DECIMALS


def build_redrawing_fields(
    correction: RedrawRoot, state: ReplayState, history_entries: Sequence[HistoryEntry]
) -> dict[str, Any]:
    """Return the further fields of the history entry of `correction`, from which a worker traces it.

    `state` is that before the correction. The fields are empty for an invalid track or frame, which the replay rejects.
    Raises InputError while the root is being traced, since its centerline is then provisional.
    """
    editable, track = state.editable_tracks, correction.track
    last_kinds = {entry.target: entry.kind for entry in history_entries}
    for number, earlier in state.applied_corrections.items():
        if isinstance(earlier, TraceRoot | RedrawRoot) and not earlier.followed:
            traced_track = earlier.new if isinstance(earlier, TraceRoot) else earlier.track
            if traced_track == track and last_kinds.get(number) not in ("followed", "failed"):
                raise InputError(f"Root {track} is still being traced, so wait for its line before you redraw it.")
    if track not in editable.hierarchy or not 0 <= correction.frame < editable.clip.frames:
        return {}
    centerline = editable.get_centerline(track, correction.frame)
    return {} if centerline is None else {"centerline": centerline.round(CENTERLINE_DECIMALS).tolist()}
