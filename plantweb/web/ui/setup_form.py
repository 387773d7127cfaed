"""The set-up fields outside the frame viewer. Each saves on change."""

from dataclasses import replace

import streamlit as st

from plantweb.apex import APEX_TRACKING_METHODS
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import format_duration, parse_duration
from plantweb.model.recording import compute_frame_times_s, get_trim_range
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.formatting import format_frame_count
from plantweb.web.ui.autosave import (
    AutosaveField,
    FieldValues,
    bind_text_field,
    discard_invalid_input,
    save_setup_fields,
)
from plantweb.web.ui.elements import show_existing_labels
from plantweb.web.ui.setup_restore import list_earlier_setups

MAX_LABEL_INPUT_LENGTH = 200  # characters; a label becomes a table cell

_FILE_TIMESTAMPS_LABEL = "Use the times in the files"
# The label and an example value, by field of `Calibration`.
_TIME_FIELDS = {"interval_s": ("One frame every…", "2 min"), "duration_s": ("The recording lasted…", "9 h 50 min")}
_VIEW_LABELS = {"side": "The side", "top": "Above"}
# An example value and a description, by field of `Setup`.
_LABEL_FIELDS = {
    "genotype": ("wild type", "Which variety or mutant the plant is."),
    "treatment": ("control", "What was done to the plant."),
}
_TRACKER_LABELS = {
    "default": ("Default", "The most accurate, and the only one that traces the stem for bend and length"),
    "unet": ("U-Net", "The tracker of Mao et al., with Model Update"),
    "klt": ("KLT", "A baseline: optical flow from frame to frame"),
    "block": ("Block matching", "A baseline: the best match of a small patch"),
}


def show_time_fields(recording: Recording) -> tuple[Recording, bool]:
    """Show the fields for the frame interval or the duration, and a caption with the resulting timing.

    Returns the current recording, and whether the input is valid.
    """
    time_field = AutosaveField(recording.id, "time", _read_time, _apply_time, _merge_saved_time)
    recording, error = time_field.try_sync_values(recording)
    field_name = st.radio(
        "**Real time**",
        format_func=lambda option: _TIME_FIELDS[option][0] if option in _TIME_FIELDS else _FILE_TIMESTAMPS_LABEL,
        help="Photos and scans are timed by the camera's clock or by a date in their names. "
        "A time-lapse plays much faster than it was filmed, so the video itself cannot tell. "
        "For an iPhone time-lapse, say how long the recording lasted.",
        **time_field.get_widget_kwargs("time", _list_time_options(recording)),
    )
    if field_name in _TIME_FIELDS:
        label, example = _TIME_FIELDS[field_name]
        st.text_input(
            label,
            placeholder=f"such as {example}",
            label_visibility="collapsed",
            **time_field.get_widget_kwargs(field_name),
        )
    if error:
        time_field.show_input_error(error)
    elif (timing := describe_frame_timing(recording)) and field_name != _get_time_option(recording):
        st.caption(f"Until you type a time here, the present one stays in use. {timing}")
    else:
        st.caption(timing or "Without a time, speeds are per frame instead of per hour.")
    return recording, error is None


def _list_time_options(recording: Recording) -> list[str]:
    return [*(["own"] if recording.clip.times_s else []), *_TIME_FIELDS]


def _get_time_option(recording: Recording) -> str:
    stored_options = (name for name in _TIME_FIELDS if getattr(recording.setup.calibration, name))
    return next(stored_options, _list_time_options(recording)[0])


def _read_time(recording: Recording) -> FieldValues:
    """While the files' times are in use, the text fields hold the last typed time, which switching back restores."""
    selected_option, calibration = _get_time_option(recording), recording.setup.calibration
    if selected_option == "own":
        calibrations = (setup.calibration for setup in list_earlier_setups(recording))
        calibration = next((other for other in calibrations if other.interval_s or other.duration_s), calibration)
    texts = {name: format_duration(value_s) if (value_s := getattr(calibration, name)) else "" for name in _TIME_FIELDS}
    return {"time": selected_option} | texts


def _merge_saved_time(input_values: FieldValues, stored_values: FieldValues) -> FieldValues:
    """Take the hidden text field from the stored values, so that selecting it later cannot revive a replaced time."""
    return stored_values | {name: input_values[name] for name in ("time", input_values["time"]) if name in input_values}


def _apply_time(recording: Recording, values: FieldValues) -> Recording:
    field_name = values["time"]
    text, stored_s = values.get(field_name, "").strip(), getattr(recording.setup.calibration, field_name, None)
    # Selecting an option changes nothing: its field is then empty, or holds the stored time, which may be rounded.
    if field_name in _TIME_FIELDS and text == (format_duration(stored_s) if stored_s else ""):
        return recording
    values_s = {field_name: parse_duration(text)} if text else {}
    calibration = replace(recording.setup.calibration, **{"interval_s": None, "duration_s": None, **values_s})
    # Called only to validate: raises InputError if the value does not fit the clip.
    calibration.compute_interval_s(recording.clip.capture_count, recording.clip.table_start)
    return replace(recording, setup=replace(recording.setup, calibration=calibration))


def describe_frame_timing(recording: Recording) -> str | None:
    """Return text such as "296 frames, 9 h 50 min: one frame every 2 min.", or None if the timing is unknown."""
    times_s = compute_frame_times_s(recording.clip, recording.setup.calibration)
    frame_count = recording.clip.content_frame_count
    if times_s is None or frame_count < 2:
        return None
    duration_s = times_s[frame_count - 1] - times_s[0]
    interval_text = f"one frame every {format_duration(duration_s / (recording.clip.capture_count - 1))}"
    is_irregular = recording.setup.calibration.compute_interval_s(frame_count) is None
    qualifier = " on average" if is_irregular else ""
    return f"{format_frame_count(recording)}, {format_duration(duration_s)}: {interval_text}{qualifier}."


def show_label_fields(recording: Recording) -> Recording:
    """Show the fields for name, genotype, treatment and a shoot's camera view, and return the current recording."""
    if recording.setup.kind == "shoots":
        view_kwargs = bind_text_field(recording, "view", "view", list(_VIEW_LABELS))
        st.radio("**Filmed from**", format_func=_VIEW_LABELS.get, horizontal=True, **view_kwargs)
    st.text_input("**Name**", max_chars=MAX_LABEL_INPUT_LENGTH, **bind_text_field(recording, "name", "name"))
    used_labels = get_authorized_library().list_used_labels()
    with st.container(horizontal=True, wrap=False):
        for field_name, (example, description) in _LABEL_FIELDS.items():
            with st.container(gap="xxsmall"):
                st.text_input(
                    f"**{field_name.capitalize()}**",
                    max_chars=MAX_LABEL_INPUT_LENGTH,
                    placeholder=f"such as {example}",
                    help=f"{description} Optional, for comparing groups. "
                    "If the plants here differ, label each in Review.",
                    **bind_text_field(recording, field_name, field_name),
                )
                show_existing_labels(
                    [label for label in used_labels[field_name] if label != getattr(recording.setup, field_name)]
                )
    return get_authorized_library().get_recording(recording.id)


def show_shoot_tracker_field(recording: Recording) -> Recording:
    """Show the choice of shoot tracker, and return the current recording."""
    widget_kwargs = bind_text_field(recording, "method", "tracker", APEX_TRACKING_METHODS)
    recording = get_authorized_library().get_recording(recording.id)
    with st.expander("Expert settings", expanded=recording.setup.method != "default"):
        st.radio(
            "**Tracker**",
            format_func=lambda method: _TRACKER_LABELS[method][0],
            captions=[_TRACKER_LABELS[method][1] for method in APEX_TRACKING_METHODS],
            **widget_kwargs,
        )
    return recording


def show_kind_switch(recording: Recording) -> None:
    """Show a button that switches the recording's kind between shoots and roots. Each kind keeps its method."""
    other_kind = "roots" if recording.setup.kind == "shoots" else "shoots"
    if st.button(f"Track {other_kind} in this recording instead", type="tertiary", icon=":material/swap_vert:"):
        methods = (setup.method for setup in list_earlier_setups(recording) if setup.kind == other_kind)
        discard_invalid_input(recording.id)
        save_setup_fields(recording, kind=other_kind, method=next(methods, "default"), weights=None, experiment=None)
        st.rerun()


def build_setup_checklist(recording: Recording) -> list[str]:
    """Return Markdown lines that summarize the marks, scale, crop and trim, and name what is missing."""
    clip, setup = recording.clip, recording.setup
    done_icon, pending_icon = ":material/check_circle:", ":material/radio_button_unchecked:"
    lines = [f"{pending_icon} No tip is marked yet. Track will look for them."]
    if setup.kind == "roots" and setup.tracing:
        lines = [f"{done_icon} The roots come from an RSML tracing."]
    elif setup.kind == "roots":
        plants_text = f"{format_noun_count(len(setup.sources), 'plant')} marked."
        lines = [
            f"{done_icon} {plants_text}"
            if setup.sources
            else f"{pending_icon} No plant is marked, so the proposed ones are used."
        ]
        if setup.crop:
            left, top, right, bottom = setup.crop
            lines.append(f":material/crop: Cropped to {right - left:,} x {bottom - top:,} px.")
    elif setup.tips:
        missing_base_count = len(setup.tips) - len([base for base in setup.bases if base])
        needs_base = missing_base_count and setup.method != "default" and setup.view == "side"
        base_hint = " This tracker finds no base, so mark it to get the lean." if needs_base else ""
        lines = [f"{done_icon} {format_noun_count(len(setup.tips), 'tip')} marked.{base_hint}"]
    if setup.kind == "shoots" and not setup.is_stabilized:
        lines.append(":material/videocam: The camera's movement is left in. Change that under Camera.")
    if mm_per_px := setup.calibration.mm_per_px:
        lines.append(f"{done_icon} Scale: the frame is {clip.width * mm_per_px:,.0f} mm wide.")
    else:
        scale_hint = "Give the dpi or use Ruler" if setup.kind == "roots" else "Set it under Ruler"
        lines.append(f"{pending_icon} No scale yet. {scale_hint} to get millimetres instead of pixels.")
    first_frame, last_frame = get_trim_range(clip, setup)
    if clip.card_start is not None:
        end_card_text = f"A closing logo (frames {clip.card_start} to {clip.frames - 1})"
        end_card_state = "kept" if last_frame >= clip.card_start else "left out"
        lines.append(f":material/content_cut: {end_card_text} is {end_card_state}. Change that under Trim.")
    if (first_frame, last_frame) != (0, clip.content_frame_count - 1):
        lines.append(f":material/content_cut: Frames {first_frame} to {last_frame} are measured.")
    return lines
