"""The set-up fields for the camera of a recording of shoots: stabilization and the fixed point."""

from dataclasses import asdict, replace

import msgspec
import streamlit as st

from plantweb.library.storage.recordings import Recording
from plantweb.model.recording import get_trim_range
from plantweb.model.tracks import Point
from plantweb.web.ui.autosave import AutosaveField, FieldValues, save_setup_fields
from plantweb.web.ui.components import FrontendComponent, acknowledge_events, get_unacknowledged_events
from plantweb.web.urls import build_frame_url

_POINT_PICKER_COMPONENT = FrontendComponent("point_picker")
# The label and description of each option.
_STABILIZATION_LABELS = {
    "on": ("Remove it", "A bump or drift of the camera does not count as the plant's movement."),
    "off": ("Leave it in", "For a camera that stood still. Positions are measured as each frame shows them."),
}


def show_camera_fields(recording: Recording) -> Recording:
    """Show the stabilization switch and the fixed point, and return the current recording."""
    field = AutosaveField(recording.id, "camera setting", _read_stabilization, _apply_stabilization)
    recording = field.sync_values()
    setup = recording.setup
    # It starts open if a setting in it is not the default. A later change must not close it.
    is_customized = bool(setup.fixed_point) or not setup.is_stabilized
    with st.expander("Camera", expanded=st.session_state.setdefault(f"camera-open-{recording.id}", is_customized)):
        st.radio(
            "**Movement of the camera**",
            format_func=lambda option: _STABILIZATION_LABELS[option][0],
            captions=[description for _, description in _STABILIZATION_LABELS.values()],
            **field.get_widget_kwargs("stabilization", list(_STABILIZATION_LABELS)),
        )
        if recording.clip.pictures and (setup.fixed_point or (setup.is_stabilized and setup.method == "default")):
            _show_fixed_point_field(recording)
    return recording


def _read_stabilization(recording: Recording) -> FieldValues:
    return {"stabilization": "on" if recording.setup.is_stabilized else "off"}


def _apply_stabilization(recording: Recording, values: FieldValues) -> Recording:
    return replace(recording, setup=replace(recording.setup, is_stabilized=values["stabilization"] == "on"))


def _get_picker_key(recording: Recording) -> str:
    return f"fixed-point-{recording.id}"


def save_picked_fixed_point(recording: Recording) -> Recording:
    """Store the point that the picker has sent, if any, and return the current recording. Call it before drawing."""
    _, events = get_unacknowledged_events(key := _get_picker_key(recording))
    if events:
        recording = save_setup_fields(recording, fixed_point=msgspec.convert(events[-1]["point"], Point))
        acknowledge_events(key)
    return recording


def _show_fixed_point_field(recording: Recording) -> None:
    """The picker is hidden until it is asked for, so that a stray tap cannot discard a result."""
    clip, setup = recording.clip, recording.setup
    point = setup.fixed_point
    status = f"marked at {point.x:g}, {point.y:g} in frame {point.frame}" if point else "none"
    st.markdown(f"**Fixed point:** {status}")
    st.caption(
        "Optional. If the camera's movement is removed wrongly, mark something that never moves, "
        "such as the ruler or the pot's rim. Then press Track again."
    )
    picker_container = st.container()
    if point:  # below the picker, which would otherwise move under the pointer after the first click
        st.button("Remove the fixed point", on_click=save_setup_fields, args=(recording,), kwargs={"fixed_point": None})  # type: ignore[arg-type]
    if picker_container.toggle("Mark it in the frame", key=f"pick-{_get_picker_key(recording)}"):
        frame = next((mark.frame for mark in (point, *setup.tips) if mark), get_trim_range(clip, setup)[0])
        data = {
            "url": build_frame_url(recording.id, frame),
            "frame": frame,
            "width": clip.width,
            "height": clip.height,
            "point": point and asdict(point),
            "subject": "a corner or a mark on something that never moves.",
        }
        with picker_container:
            _POINT_PICKER_COMPONENT.show(_get_picker_key(recording), data)
