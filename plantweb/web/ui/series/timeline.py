"""The set-up's timeline: the frames' order and times, their editor, and the offer of a new reading."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from zlib import crc32

import msgspec
import streamlit as st

from plantweb.errors import InputError, InternalError
from plantweb.files.random_ids import generate_id
from plantweb.library.ingest.questions import DEFAULT_IMPORT_OPTIONS, QUESTION_ERRORS, ImportOptions, ImportQuestion
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration
from plantweb.model.findings import Finding
from plantweb.model.recording import Clip, compute_frame_times_s
from plantweb.model.timeline import TimelineEdit, has_same_frames
from plantweb.pipeline.timeline_table import parse_timeline_text, parse_times
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.ui.components import FrontendComponent, acknowledge_events, get_unacknowledged_events
from plantweb.web.ui.elements import show_busy_indicator, show_error, show_paragraphs
from plantweb.web.ui.navigation import open_app_page
from plantweb.web.ui.series.questions import format_name_sequence, open_imported_recording, show_question
from plantweb.web.urls import build_recording_url

_EDITOR_COMPONENT = FrontendComponent("timeline_editor")
_MAX_PASTED_LENGTH = 1_000_000  # characters: ten thousand rows with long file names
_MILLISECONDS_PER_UNIT = {"d": 86_400_000, "h": 3_600_000, "min": 60_000}


class _EditorEvent(msgspec.Struct):
    frames: tuple[int, ...]
    times: list[str]  # by new position
    has_edited_times: bool


@dataclass
class _ChangeState:
    """Shared by a session's script runs. A rerun can start while a change is saved, and stop the run that saves it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    new_ids: dict[str, str] = field(default_factory=dict)  # by old recording id, until the new recording is shown


def redirect_to_changed_recording() -> None:
    """If a change of frames has just made a new recording of the one in the URL, open that."""
    state, id = _get_change_state(), st.query_params.get("recording", "")
    with state.lock:
        state.new_ids = {old_id: new_id for old_id, new_id in state.new_ids.items() if old_id == id}
    library = get_authorized_library()
    if id in state.new_ids and (new_recording := library.find_recording(state.new_ids[id])):
        if library.find_recording(id):
            st.toast(
                "This is a new recording. The earlier one keeps its result, and counts in Compare until you delete it.",
                duration="infinite",
            )
        open_app_page("upload", new_recording)


def has_unapplied_timeline(recording: Recording) -> bool:
    """Return whether the editor holds changes that the user has neither applied nor discarded."""
    return bool(st.session_state.get(f"timeline-{recording.id}", {}).get("has_changes"))


def show_input_findings(recording: Recording) -> None:
    """Show the findings about the files, except those that `show_timeline_editor` shows."""
    findings = (finding for finding in recording.clip.findings if not _is_timeline_decision(finding))
    show_paragraphs((finding.message for finding in findings), muted=True)


def show_unreadable_files(recording: Recording) -> None:
    """List the files of a series that cannot be decoded, with a button that removes them from the timeline."""
    clip, tracking = recording.clip, get_authorized_library().get_tracking(recording.id)
    frames = {*clip.unreadable_frames, *(tracking.unreadable if tracking else ())}
    if not (clip.names and frames):
        return
    with st.container(border=True):
        file_list = ", ".join(f"{clip.names[frame]} (frame {frame})" for frame in sorted(frames))
        show_paragraphs([f"{format_noun_count(len(frames), 'file')} cannot be read: {file_list}."])
        st.caption(
            "Nothing is measured there, so removal is optional. It deletes no file, and the other frames keep their "
            f"intervals.{' They are then tracked as a new recording.' if tracking else ''}"
        )
        if st.button(f"Remove {'them' if len(frames) > 1 else 'it'} from the series"):
            edit = TimelineEdit(tuple(frame for frame in range(clip.frames) if frame not in frames))
            _apply_change(recording, lambda: _save_edit(recording, edit))


def show_timeline_editor(recording: Recording) -> None:
    """Show the frames' order and times, with the means to change them."""
    clip, key = recording.clip, f"timeline-{recording.id}"
    decisions = [finding.message for finding in clip.findings if _is_timeline_decision(finding)]
    with st.expander("Order and times", expanded=bool(clip.names or decisions)):
        show_paragraphs(decisions)
        if clip.names and clip.times_s is None:
            st.caption("No times were found in the files or their names, so please check this order.")
        editor_container = st.container()
        if events := get_unacknowledged_events(key)[1]:
            _apply_change(recording, lambda: _save_edit(recording, _parse_editor_event(recording, events[-1])))
        acknowledge_events(key)
        with editor_container:
            _EDITOR_COMPONENT.show(key, _build_editor_data(recording), "has_changes")
        if get_authorized_library().get_tracking(recording.id):
            st.caption(
                "New times need no tracking. Other frames are tracked as a new recording with the same marks and "
                "labels, and this one keeps its result and corrections."
            )
        with st.form(f"paste-{recording.id}", border=False):
            text = st.text_area(
                "Or paste one time per frame, or rows of file and time",
                placeholder="0\n1h30\n2 d",
                height=100,
            )
            if st.form_submit_button("Use these times"):
                _apply_change(recording, lambda: _save_edit(recording, _parse_pasted_text(text, clip)))
        if st.button("Read the order and times from the files again", type="tertiary", icon=":material/restart_alt:"):
            st.session_state[f"reread-{recording.id}"] = True
        if st.session_state.get(f"reread-{recording.id}"):
            _show_proposal(recording, is_requested=True)


def show_timeline_offer(recording: Recording) -> None:
    """If the files now read differently than when `recording` was stored, say so and offer the new reading."""
    is_requested = st.session_state.get(f"reread-{recording.id}")
    if not (is_requested or get_authorized_library().is_timeline_checked(recording.id)):
        _show_proposal(recording, is_requested=False)


def _show_proposal(recording: Recording, *, is_requested: bool) -> None:
    library, key = get_authorized_library(), f"proposal-{recording.id}"

    def close_proposal() -> None:
        st.session_state.pop(key, None)
        st.session_state.pop(f"reread-{recording.id}", None)

    if st.session_state.get(key, (None,))[0] != recording.clip:
        st.session_state[key] = recording.clip, _read_proposal(recording, DEFAULT_IMPORT_OPTIONS)
    proposal = st.session_state[key][1]
    if proposal is None or isinstance(proposal, str):  # a missing source is reported by the page's header
        if proposal is None:
            library.keep_timeline(recording.id)
        if is_requested:
            close_proposal()
            show_paragraphs([proposal or "The files give this same order and these times."])
        return
    with st.container(border=True):
        if isinstance(proposal, ImportQuestion):
            if import_options := show_question(proposal, key):
                st.session_state[key] = recording.clip, _read_proposal(recording, import_options)
                st.rerun()
        else:
            st.write("**The files now read differently.** This recording stays as it is unless you accept.")
            show_paragraphs(_describe_difference(recording, proposal))
            if st.button("Use the new reading", type="primary"):
                close_proposal()
                author = get_current_user().author
                _apply_change(recording, partial(library.accept_timeline, recording.id, proposal, author))
        if st.button("Keep the stored timeline"):
            library.keep_timeline(recording.id)
            close_proposal()
            st.rerun()


def _read_proposal(recording: Recording, import_options: ImportOptions) -> Clip | ImportQuestion | str | None:
    """Return the result of `propose_timeline`, its question, or its error message."""
    try:
        with show_busy_indicator("Checking the order and times…"):
            if import_options.separate_series:
                open_imported_recording(get_authorized_library().separate_recording(recording.id, import_options))
            return get_authorized_library().propose_timeline(recording.id, import_options)
    except QUESTION_ERRORS as error:
        return ImportQuestion.from_error(error, recording.setup.kind, import_options)
    except (InputError, InternalError) as error:
        return str(error)


def _describe_difference(recording: Recording, clip: Clip) -> list[str]:
    stored = recording.clip
    lines = [finding.message for finding in clip.findings if finding.check == "timeline"]
    for label, current in (("Stored", stored), ("New", clip)):
        span_text = f" over {format_duration(current.times_s[-1])}" if current.times_s else ""
        names_text = f": {format_name_sequence(current.names)}" if current.names else ""
        lines.append(f"{label}: {format_noun_count(current.frames, 'frame')}{span_text}{names_text}")
    if has_same_frames(stored.timeline, clip.timeline):
        lines.append("Only the times differ, so no tracking is needed.")
    elif get_authorized_library().get_tracking(recording.id):
        lines.append("The new reading becomes a new recording. This one keeps its result and corrections.")
    calibration = recording.setup.calibration
    if clip.times_s and (calibration.interval_s or calibration.duration_s):
        lines.append("The time that you entered under Real time still overrides the times in the files.")
    return lines


def _is_timeline_decision(finding: Finding) -> bool:
    return (finding.check, finding.severity) == ("timeline", "info")


def _get_change_state() -> _ChangeState:
    return st.session_state.setdefault("timeline-change-state", _ChangeState())


def _apply_change(recording: Recording, change: Callable[[], Recording]) -> None:
    """Call `change` and rerun the page. Returns only after showing an error."""
    state = _get_change_state()
    try:
        with show_busy_indicator("Saving the timeline…"), state.lock:
            if recording.id not in state.new_ids and (new_id := change().id) != recording.id:
                state.new_ids[recording.id] = new_id
    except InputError as error:
        show_error(error)
    else:
        acknowledge_events(f"timeline-{recording.id}")
        st.session_state[f"timeline-change-{recording.id}"] = generate_id()
        st.rerun()


def _save_edit(recording: Recording, edit: TimelineEdit) -> Recording:
    return get_authorized_library().edit_timeline(recording.id, edit, get_current_user().author)


def _parse_pasted_text(text: str, clip: Clip) -> TimelineEdit:
    if len(text) > _MAX_PASTED_LENGTH:
        raise InputError(f"The pasted text has {len(text):,} characters; paste only the files and their times.")
    return parse_timeline_text(text, clip)


def _parse_editor_event(recording: Recording, fields: dict[str, object]) -> TimelineEdit:
    try:
        event = msgspec.convert(fields, _EditorEvent)
    except msgspec.ValidationError as error:
        raise InputError(f"That change was not saved ({error}); load the page again.") from error
    calibration = recording.setup.calibration
    is_reordered = any(first > second for first, second in pairwise(event.frames))
    # Reordering discards the clip's times, whereas an interval or a duration still applies.
    needs_times = event.has_edited_times or (is_reordered and not (calibration.interval_s or calibration.duration_s))
    if not (needs_times and any(text.strip() for text in event.times)):
        return TimelineEdit(event.frames)
    cells = [text.strip() or ("" if position else "0") for position, text in enumerate(event.times)]
    if "" in cells:
        raise InputError(f"Frame {cells.index('')} has no time: give every frame one, such as 1h30 or 2 d.")
    return TimelineEdit(event.frames, parse_times(cells))


def _build_editor_data(recording: Recording) -> dict[str, object]:
    clip = recording.clip
    times_s = compute_frame_times_s(clip, recording.setup.calibration)
    times = [""] * clip.frames if times_s is None else [_format_exact_time(time_s) for time_s in times_s]
    return {
        "url": build_recording_url(recording.id),
        "names": clip.names or [f"video frame {index}" for index in clip.timeline.get_source_keys()],
        "times": times,
        # Also changes when an edit is saved that leaves the times as they are, so that the editor drops its draft.
        "version": f"{crc32(repr(times).encode())}-{st.session_state.get(f'timeline-change-{recording.id}')}",
    }


def _format_exact_time(time_s: float) -> str:
    """Format a time to the millisecond, unlike `format_duration`, so that parsing an unedited cell loses nothing."""
    remainder_ms, parts = round(time_s * 1000), []
    for unit, unit_ms in _MILLISECONDS_PER_UNIT.items():
        count, remainder_ms = divmod(remainder_ms, unit_ms)
        parts += [f"{count}{unit}"] if count else []
    return " ".join([*parts, *([f"{remainder_ms / 1000:g}s"] if remainder_ms else [])]) or "0"
