"""The set-up fields for each marked shoot: its target kind, and its keyframes."""

from dataclasses import replace

import streamlit as st

from plantweb.library.storage.recordings import Recording
from plantweb.model.marks import normalize_track_settings
from plantweb.model.tracks import Point
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.autosave import AutosaveField, FieldValues, save_setup_fields

# The label and description of each target kind.
_TARGET_KIND_LABELS = {
    "auto": ("Automatic", "plantweb decides from what is under the mark."),
    "apex": ("Growing tip", "The very end of the plant, even as it grows past a leaf."),
    "point": ("This spot", "The marked spot itself, such as one on a leaf or cotyledon."),
}


def show_target_fields(recording: Recording) -> Recording:
    """Show what each marked shoot's track follows, and return the current recording."""
    setup = recording.setup
    is_customized = any(setup.keyframes) or bool(set(setup.target_kinds) - {"auto"})
    if not setup.tips or (setup.method != "default" and not is_customized):
        return recording
    is_expanded = st.session_state.setdefault(f"targets-open-{recording.id}", is_customized)
    with st.expander("What each mark follows", expanded=is_expanded):
        st.caption("  \n".join(f"**{label}:** {description}" for label, description in _TARGET_KIND_LABELS.values()))
        for tip_index, tip in enumerate(setup.tips):
            _show_target_kind_field(recording, tip_index, tip)
        if keyframe_count := sum(map(len, setup.keyframes)):
            st.caption(f"The tracks also pass through {format_noun_count(keyframe_count, 'keyframe')} from a table.")
            st.button("Remove the keyframes", on_click=save_setup_fields, args=(recording,), kwargs={"keyframes": ()})  # type: ignore[arg-type]
    return get_authorized_library().get_recording(recording.id)


def _show_target_kind_field(recording: Recording, tip_index: int, tip: Point) -> None:
    # The name includes the position, so that a shoot that takes this index does not inherit the widget's state.
    name = f"target-{tip_index}-{tip.x:g}-{tip.y:g}-{tip.frame}"

    def read_values(current: Recording) -> FieldValues:
        return {name: current.setup.get_target_kind(tip_index)}

    def apply_values(current: Recording, values: FieldValues) -> Recording:
        setup = current.setup
        target_kinds = tuple(
            values[name] if (index, other) == (tip_index, tip) else setup.get_target_kind(index)
            for index, other in enumerate(setup.tips)
        )
        return replace(current, setup=normalize_track_settings(replace(setup, target_kinds=target_kinds)))

    field = AutosaveField(recording.id, f"target of plant {tip_index + 1}", read_values, apply_values)
    field.sync_values()
    st.radio(
        f"**Plant {tip_index + 1}**",
        format_func=lambda kind: _TARGET_KIND_LABELS[kind][0],
        horizontal=True,
        **field.get_widget_kwargs(name, list(_TARGET_KIND_LABELS)),
    )
