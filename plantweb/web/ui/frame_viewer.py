"""The frame viewer component, with its set-up or review layer. It saves through `plantweb.web.routes.edits`."""

from typing import Any

import streamlit as st

from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration
from plantweb.model.recording import compute_frame_times_s
from plantweb.plots.style import TRACK_COLORS
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import USER_NAME_COOKIE, get_classroom_context, get_current_user
from plantweb.web.ui.components import FrontendComponent
from plantweb.web.ui.navigation import is_missing_tips
from plantweb.web.ui.setup_restore import show_tracked_setups
from plantweb.web.urls import build_recording_url
from plantweb.web.viewer.review_state import build_review_state
from plantweb.web.viewer.setup_state import build_setup_state

_VIEWER_COMPONENT = FrontendComponent("viewer")


def show_setup_viewer(recording: Recording) -> None:
    """Show the viewer for marking shoots or plants, crop, ruler and trim, and the earlier set-ups below it."""
    state = build_setup_state(recording.id)
    # Without a scale, the user confirms a proposed ruler first, or marks one while a worker detects the tips.
    is_ruler_next = state["scale_proposals"]["ruler"] or is_missing_tips(recording)
    tab = st.query_params.get("tab", "ruler" if is_ruler_next and not recording.setup.calibration.mm_per_px else None)
    _show_viewer("setup", recording, {"state": state, "start": recording.clip.first_readable_frame, "tab": tab})
    show_tracked_setups(recording)


def show_review_viewer(recording: Recording) -> str | None:
    """Show the viewer for correcting tracks, at the frame in the query parameter `frame`.

    Returns "metrics" or "next" if the user navigates there.
    """
    user = get_current_user()
    state = build_review_state(recording.id, user.author)
    start_frame = state["first"]
    if recording.setup.kind == "roots":  # the last readable scan shows the most roots
        start_frame = max(set(range(start_frame, state["last"] + 1)) - set(state["unreadable"]), default=start_frame)
    requested_frame = st.query_params.get("frame", "")
    layer_data = {
        "state": state,
        "start": int(requested_frame[:9]) if requested_frame.isdecimal() else start_frame,
        "mm_per_px": recording.setup.calibration.mm_per_px,
        "suggestions": get_authorized_library().list_used_labels(),
        "person": {"name": user.name, "may_review": user.is_reviewer},
        "name_cookie": None if get_classroom_context() else USER_NAME_COOKIE,  # in class mode, login sets the name
        "queued": user.is_reviewer and "queue" in st.query_params,
    }
    return _show_viewer("review", recording, layer_data)


def _show_viewer(layer_name: str, recording: Recording, layer_data: dict[str, Any]) -> str | None:
    clip = recording.clip
    data = {
        "layer": layer_name,
        "kind": recording.setup.kind,
        "url": build_recording_url(recording.id),
        "width": clip.width,
        "height": clip.height,
        "frames": clip.frames,
        "pictures": clip.pictures,
        "captions": _build_frame_captions(recording),
        "colours": TRACK_COLORS,
    }
    key = f"{layer_name}-{recording.setup.kind}-{recording.id}"
    return _VIEWER_COMPONENT.show(key, data | layer_data, "revision", "leave").get("leave")


def _build_frame_captions(recording: Recording) -> list[str]:
    """Return each scan's time and file name, or an empty list for a recording that is not a series of scans."""
    if recording.setup.kind != "roots" or not recording.clip.names:
        return []
    times_s = compute_frame_times_s(recording.clip, recording.setup.calibration)
    if times_s is None:
        return list(recording.clip.names)
    return [
        f"{format_duration(time_s)} · {file_name}"
        for time_s, file_name in zip(times_s, recording.clip.names, strict=True)
    ]
