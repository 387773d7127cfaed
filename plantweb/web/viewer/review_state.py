"""The review viewer's JSON state: everything that it shows of a recording and that an edit can change."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from plantweb.corrections import Unusable
from plantweb.errors import InputError
from plantweb.library.jobs.status import JobStatus
from plantweb.library.review.approval import Review
from plantweb.library.review.audit_log import AuditLogEntry
from plantweb.library.review.hand_in import HandInStatus, list_missing_calibration
from plantweb.library.review.omissions import compute_left_out_mask, describe_omissions
from plantweb.library.storage.recordings import Recording
from plantweb.metrics.columns import POSITION_COLUMNS
from plantweb.model.recording import get_trim_range
from plantweb.model.tracks import RootClass, Tracking, TrackStatus
from plantweb.model.unet_settings import UnetTracking
from plantweb.pipeline.analyze import select_trimmed_tips
from plantweb.plots.style import TRACK_COLORS
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import authenticate_class_member, is_own_recording
from plantweb.web.formatting import format_review_note, format_review_status
from plantweb.web.viewer.doubtful_spans import rank_doubtful_roots, rank_doubtful_spans

MAX_HISTORY_ENTRIES = 200  # only the newest are included, because the state is sent after every edit

_STATUS_LABELS = {
    TrackStatus.TRACKED: "tracked",
    TrackStatus.DOUBTFUL: "doubtful",
    TrackStatus.INTERPOLATED: "filled in",
    TrackStatus.LOST: "lost",
    TrackStatus.MANUAL: "moved by hand",
}
_STALE_RESULT_MESSAGE = (
    "The set-up was changed in another tab, so this result is out of date. Go to Tracking for the new one."
)


def build_review_state(recording_id: str, author: str) -> dict[str, Any]:
    """Build the state that the review viewer shows to `author`.

    Centerlines and root tips are too large to include, so the viewer fetches them per frame (see `frame_overlay`).
    """
    library = get_authorized_library()
    # Read these two first, so that they are never newer than the tracks.
    retracking_job, revision = library.get_correction_job_status(recording_id), library.get_revision(recording_id)
    tracking, labels = library.get_tracking(recording_id), library.get_labels(recording_id)
    if tracking is None or labels is None:
        raise InputError(_STALE_RESULT_MESSAGE)
    recording = library.get_recording(recording_id)
    first_frame, last_frame = get_trim_range(recording.clip, recording.setup)
    trimmed_tips = select_trimmed_tips(tracking, recording.clip, recording.setup)
    hand_in, audit_log = library.get_hand_in_status(recording_id), library.get_audit_log(recording_id)
    corrections = library.list_corrections(recording_id)
    unusable_ranges = [correction for correction in corrections if isinstance(correction, Unusable)]
    state = {
        "revision": revision,
        "first": first_frame,
        "last": last_frame,
        "turned": tracking.turned,
        "unreadable": tracking.unreadable,
        "has_curves": tracking.curves is not None,
        "can_undo": library.can_undo(recording_id, author),
        "can_redo": library.can_redo(recording_id, author),
        "busy": bool(retracking_job and retracking_job.is_active),
        "following": _describe_retracking_job(retracking_job, is_roots=recording.setup.kind == "roots"),
        "review": _build_review_summary(recording, hand_in.review),
        "hand_in": _build_hand_in_state(recording, hand_in),
        "label_choices": hand_in.assignment.definition.label_choices if hand_in.assignment else {},
        "omissions": describe_omissions(recording, corrections),
        "missing_calibration": list_missing_calibration(recording),
        "history": serialize_history(audit_log[-MAX_HISTORY_ENTRIES:], author),
        "earlier": max(len(audit_log) - MAX_HISTORY_ENTRIES, 0),
        "labels": labels.to_dict("records"),
    }
    if recording.setup.kind == "roots":
        return state | _build_root_state(tracking, trimmed_tips, unusable_ranges)
    return state | _build_shoot_state(tracking, trimmed_tips, unusable_ranges)


def serialize_history(audit_log: Sequence[AuditLogEntry], author: str) -> list[dict[str, Any]]:
    """Return the entries newest first, each with the `HistoryAction` kind that `author` may apply to it, or None."""
    user = authenticate_class_member()

    def find_action(entry: AuditLogEntry) -> str | None:
        if user and not user.is_reviewer and entry.author != author:
            return None
        return "revert" if entry.can_revert else "reapply" if entry.can_reapply else None

    return [
        {
            "id": entry.id,
            "at": entry.created_at.isoformat(),
            "author": entry.author,
            "kind": entry.kind,
            "text": entry.text,
            "undone": entry.is_undone,
            "action": find_action(entry),
        }
        for entry in reversed(audit_log)
    ]


def _build_review_summary(recording: Recording, review: Review) -> dict[str, Any]:
    changed_at = review.reviewed_at or review.handed_in_at
    return {
        "state": review.state,
        "at": changed_at and changed_at.isoformat(),
        "text": format_review_status(recording, review),
        "note": "" if review.state == "returned" else format_review_note(review),  # a return's is in the page's header
    }


def _build_hand_in_state(recording: Recording, status: HandInStatus) -> dict[str, Any]:
    return {
        "is_due": status.is_due and is_own_recording(recording),
        "missing": status.missing,
        "deviations": status.deviations,
    }


def _build_shoot_state(
    tracking: Tracking, trimmed_tips: pd.DataFrame, unusable_ranges: list[Unusable]
) -> dict[str, Any]:
    rows_by_track = dict(iter(trimmed_tips.groupby("track")))
    summary = [
        f"Frames of plant {track}: {_format_status_counts(rows, unusable_ranges)}."
        for track, rows in rows_by_track.items()
    ]
    if isinstance(tracking, UnetTracking):
        summary.append(tracking.describe_model_updates())
    tracks = [_encode_track(int(track), rows) for track, rows in rows_by_track.items()]
    doubtful_spans = rank_doubtful_spans(trimmed_tips, unusable_ranges, tracking.unreadable)
    return {"tracks": tracks, "status_names": list(TrackStatus), "summary": summary, "doubtful_spans": doubtful_spans}


def _build_root_state(
    tracking: Tracking, trimmed_tips: pd.DataFrame, unusable_ranges: list[Unusable]
) -> dict[str, Any]:
    summary = []
    for plant, roots in trimmed_tips.drop_duplicates("track").groupby("plant"):
        class_counts = roots.root_class.value_counts()
        counts_text = ", ".join(f"{class_counts[name]} {name}" for name in RootClass if name in class_counts)
        summary.append(f"Plant {plant} in all frames: {counts_text}.")
    flagged_tips = trimmed_tips[
        (trimmed_tips.status != TrackStatus.TRACKED) & ~trimmed_tips.frame.isin(tracking.unreadable)
    ]
    counts = flagged_tips.groupby(["frame", "status"]).size()
    return {
        "counts": [[int(frame), status, count] for (frame, status), count in counts.items()],
        "summary": [*summary, f"Tips in all frames: {_format_status_counts(trimmed_tips, unusable_ranges) or 'none'}."],
        "doubtful_spans": rank_doubtful_roots(trimmed_tips, unusable_ranges, tracking.unreadable),
    }


def _format_status_counts(rows: pd.DataFrame, unusable_ranges: list[Unusable]) -> str:
    """A row that a user has left out has the status `lost` too, but is counted apart from the tracker's."""
    is_left_out = compute_left_out_mask(rows, unusable_ranges) & (rows.status == TrackStatus.LOST)
    counts = rows.status[~is_left_out].value_counts()
    counts_by_label = {label: counts.get(status, 0) for status, label in _STATUS_LABELS.items()}
    counts_by_label["left out"] = is_left_out.sum()
    return ", ".join(f"{count:,} {label}" for label, count in counts_by_label.items() if count)


def _describe_retracking_job(job: JobStatus | None, *, is_roots: bool) -> str:
    if not job:
        return ""
    if job.is_active:
        activity = "Tracing the root" if is_roots else "Tracking the tip"
        return f"{activity}: {job.progress:.0%}. You can go on correcting meanwhile."
    if is_roots:
        return f"The root could not be traced, so its line is straight and in this frame only. {job.error or ''}"
    return f"The tip could not be tracked from there. {job.error or ''}"


def _encode_track(track: int, rows: pd.DataFrame) -> dict[str, Any]:
    """Encode a track's n rows as base64: `points` is (n, 2) float32 in pixels, and `statuses` is (n,) uint8.

    JSON arrays cannot hold the NaN of a lost tip, and are slow for long recordings.
    """
    points = rows[POSITION_COLUMNS].mask(rows.status == TrackStatus.LOST.value, axis=0).to_numpy("<f4")
    statuses = pd.Index([status.value for status in TrackStatus]).get_indexer(rows.status).astype(np.uint8)
    return {
        "id": track,
        "colour": TRACK_COLORS[(track - 1) % len(TRACK_COLORS)],
        "points": base64.b64encode(points.tobytes()).decode(),
        "statuses": base64.b64encode(statuses.tobytes()).decode(),
    }
