"""Plain-text formatting shared by the Streamlit pages and the HTML templates."""

from collections.abc import Sequence
from datetime import datetime

from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.review.approval import Review
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration
from plantweb.model.experiments import EXPERIMENT_TITLES
from plantweb.model.tracks import VIEW_DESCRIPTIONS
from plantweb.text import format_noun_count

REVIEW_STATE_LABELS = {"open": "To review", "returned": "Returned", "approved": "Approved"}


def format_review_status(recording: Recording, review: Review) -> str:
    """Format the review state, as every page shows it, such as "Approved by Ann, 08 Jan 2027, 14:56"."""
    label = REVIEW_STATE_LABELS[review.state]
    if review.reviewed_at:
        change_text = ", and changed since" if review.changed_since_review else ""
        return f"{label} by {review.author or 'a reviewer'}, {format_local_datetime(review.reviewed_at)}{change_text}"
    if review.superseded and review.superseded.state == "approved":
        return f"{label}: changed since {review.superseded.author or 'a reviewer'} approved it"
    if review.handed_in_at:
        return f"{label}: handed in {'again ' if review.superseded else ''}{format_local_datetime(review.handed_in_at)}"
    return f"{label}: not handed in yet" if recording.assignment_id else label


def format_review_note(review: Review) -> str:
    """Format the reviewer's note, or that of the return which a new hand-in answers. May be empty."""
    if review.superseded and review.superseded.state == "returned":
        return f"Earlier note: {review.superseded.note}"
    return review.note


def describe_assignment(definition: AssignmentDefinition) -> str:
    """Format what an assignment asks for, such as "Tropism (shoots), seen from the side, a frame every 2 min"."""
    parts = [f"{EXPERIMENT_TITLES[definition.experiment]} ({definition.kind})"]
    parts += [f"seen from {VIEW_DESCRIPTIONS[definition.view]}"] if definition.kind == "shoots" else []
    parts += [f"a frame every {format_duration(definition.interval_s)}"] if definition.interval_s else []
    return ", ".join(parts)


def format_local_datetime(timestamp: datetime) -> str:
    """Format `timestamp` to the minute in the server's time zone."""
    return f"{timestamp.astimezone():%d %b %Y, %H:%M}"


def format_frame_count(recording: Recording, count: int | None = None) -> str:
    """Format `count` (default: the recording's length) as "12 frames"."""
    return format_noun_count(recording.clip.content_frame_count if count is None else count, "frame")


def describe_backups(backup_times: Sequence[datetime]) -> str:
    """Return the warning that an erasure does not reach the backups of `backup_times`, or "" if there are none."""
    if not backup_times:
        return ""
    first, last = map(format_local_datetime, (backup_times[0], backup_times[-1]))
    if len(backup_times) == 1:
        return f"The backup of {first} is not changed, so delete it yourself."
    return f"The {len(backup_times)} backups from {first} to {last} are not changed, so delete them yourself."
