"""The review queue: its order, its list, and navigation to the next recording."""

from collections import Counter
from collections.abc import Sequence
from typing import NoReturn

import streamlit as st

from plantweb.library.review.hand_in import get_hand_in_stage, list_missing_calibration
from plantweb.library.review.summaries import ReviewQueueEntry
from plantweb.library.storage.recordings import Recording
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.formatting import REVIEW_STATE_LABELS, format_frame_count, format_review_note, format_review_status
from plantweb.web.ui.elements import show_recording_card
from plantweb.web.ui.navigation import open_app_page, show_next_step_button
from plantweb.web.ui.recording_list import show_paginated_rows
from plantweb.web.urls import build_frame_url

_SKIPPED_IDS_KEY = "queue-skipped-ids"
_INCLUDE_UNSUBMITTED_KEY = "queue-include-drafts"
_EMPTY_QUEUE_MESSAGES = {
    "open": "Nothing is waiting for review.",
    "returned": "No recording has been returned.",
    "approved": "No recording has been approved yet.",
}


def load_review_queue() -> list[ReviewQueueEntry]:
    """Load the tracked recordings: those with a warning first, then by descending doubtful fraction, then oldest."""
    progress_bar = st.empty()

    def show_progress(done: int, total: int) -> None:
        if total > 1:  # a single recording, such as the one just approved, is too fast for a progress bar
            progress_bar.progress(done / total, f"Counting the doubtful frames: recording {done + 1:,} of {total:,}")

    entries = [entry for entry in get_authorized_library().list_review_queue_entries(show_progress) if entry.is_tracked]
    progress_bar.empty()
    return sorted(entries, key=lambda entry: (not entry.warnings, -entry.doubtful_fraction, entry.recording.created_at))


def open_next_review(skipped_id: str | None = None) -> NoReturn:
    """Open the first recording that awaits review, or the queue page if there is none.

    `skipped_id` is passed over until the queue page is shown again. So is an assignment that is not handed in.
    """
    skipped_ids = st.session_state.setdefault(_SKIPPED_IDS_KEY, set())
    skipped_ids.add(skipped_id)
    for entry in load_review_queue():
        if entry.review.state == "open" and not _is_unsubmitted(entry) and entry.recording.id not in skipped_ids:
            _open_review_page(entry.recording)
    open_app_page("review_queue", None)


def show_review_queue(entries: list[ReviewQueueEntry]) -> None:
    """Show `entries`, filtered by the review state that the user selects."""
    st.session_state.pop(_SKIPPED_IDS_KEY, None)
    unsubmitted_count = sum(map(_is_unsubmitted, entries))
    if not st.session_state.get(_INCLUDE_UNSUBMITTED_KEY):
        entries = [entry for entry in entries if not _is_unsubmitted(entry)]
    counts = Counter[str](entry.review.state for entry in entries)
    state = st.segmented_control(
        "Show",
        list(REVIEW_STATE_LABELS),
        default="open",
        required=True,
        format_func=lambda state: f"{REVIEW_STATE_LABELS[state]} ({counts[state]:,})",
        key="queue-state",
        label_visibility="collapsed",
    )
    if unsubmitted_count and state == "open":
        st.checkbox(f"Include what is not handed in yet ({unsubmitted_count:,})", key=_INCLUDE_UNSUBMITTED_KEY)
    selected_entries = [entry for entry in entries if entry.review.state == state]
    if not selected_entries:
        st.info(_EMPTY_QUEUE_MESSAGES[state])
        if state == "open":
            show_next_step_button("Compare the plants", "compare", None)
        return
    if state == "open" and st.button("Start with the most doubtful", type="primary"):
        _open_review_page(selected_entries[0].recording)
    titles = {assignment.id: assignment.definition.title for assignment in get_authorized_library().list_assignments()}
    with show_paginated_rows(selected_entries, f"queue-{state}") as page_entries:
        for entry in page_entries:
            _show_queue_row(entry, titles.get(entry.recording.assignment_id, ""))


def _is_unsubmitted(entry: ReviewQueueEntry) -> bool:
    return bool(entry.recording.assignment_id) and get_hand_in_stage(entry.review) == "uploaded"


def _show_queue_row(entry: ReviewQueueEntry, assignment_title: str) -> None:
    recording, review = entry.recording, entry.review
    doubt_summary = "" if entry.warnings or entry.omissions else "Nothing doubtful"
    if entry.doubtful_frame_count:
        percentage = f"{entry.doubtful_fraction:.0%}" if entry.doubtful_fraction >= 0.01 else "Under 1%"
        doubt_summary = (
            f"{percentage} of tips need a look, in {format_frame_count(recording, entry.doubtful_frame_count)}"
        )
    details = [assignment_title, recording.setup.kind.capitalize(), format_frame_count(recording)]
    details += [format_noun_count(entry.correction_count, "correction")] if entry.correction_count else []
    missing_names = list_missing_calibration(recording)
    card_column, button_column = st.container(border=True).columns([5, 1], vertical_alignment="center")
    with card_column:
        show_recording_card(
            build_frame_url(recording.id, recording.clip.first_readable_frame),
            recording.qualified_title,
            _format_warnings(entry.warnings),
            entry.omissions and f"✂️ {entry.omissions}",
            doubt_summary,
            f"It has no {' and no '.join(missing_names)}" if missing_names else "",
            _format_plant_labels(entry.plant_labels),
            " · ".join(filter(None, details)),
            format_review_status(recording, review),
            format_review_note(review),
        )
    if button_column.container(horizontal_alignment="right").button("Review", key=f"review-{recording.id}"):
        _open_review_page(recording)


def _format_plant_labels(plant_labels: Sequence[tuple[str, str]]) -> str:
    """Format each group with its size, such as "Col-0 · dark (2 plants), no labels (1 plant)"."""
    counts = Counter(" · ".join(filter(None, labels)) or "no labels" for labels in plant_labels)
    return ", ".join(f"{group} ({format_noun_count(count, 'plant')})" for group, count in counts.items())


def _format_warnings(warnings: Sequence[str]) -> str:
    if not warnings:
        return ""
    return f"⚠️ Warning: {warnings[0]}" + (f" ({len(warnings) - 1:,} more)" if len(warnings) > 1 else "")


def _open_review_page(recording: Recording) -> NoReturn:
    open_app_page("review", recording, queue=1)
