"""The set-up fields that apply only to root scans."""

import re
from dataclasses import replace

import pandas as pd
import streamlit as st

from plantweb.errors import InputError
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import MM_PER_INCH, format_duration
from plantweb.model.tracks import Tracking
from plantweb.pipeline.scan_table import build_scan_table
from plantweb.roots import ROOT_PLANT_TYPES, ROOT_POLARITIES, ROOT_RESOLUTIONS, ROOT_TRACKING_METHODS
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.autosave import AutosaveField, FieldValues, bind_text_field, save_setup_fields
from plantweb.web.ui.elements import show_paragraphs
from plantweb.web.ui.uploader import show_rig_uploader, show_tracing_uploader

# Rejects "1,200" and "1.200", whose separator is ambiguous.
_DPI_PATTERN = re.compile(r"([1-9]\d{0,4}(?:[.,]\d\d?)?) *(?:dpi)?", re.IGNORECASE)

_METHOD_CAPTIONS = {
    "default": "A neural network, which finds and tracks whole roots",
    "forward": "Alabart's forward cost: where a tip should grow to",
    "backward": "Alabart's backward cost: the path that a tip grew along",
}
_RESOLUTION_CAPTIONS = {"high": "Separates fine laterals", "low": "Quicker, for thick roots"}
_POLARITY_LABELS = {"auto": "Automatic", "dark": "Darker", "bright": "Brighter"}
_PLANT_TYPE_LABELS = {"auto": "Automatic", "dicot": "Dicot", "cereal": "Cereal"}


def show_dpi_field(recording: Recording) -> tuple[Recording, bool]:
    """Show the field for the scanner's resolution, which sets the scale unless a ruler is marked.

    Returns the current recording, and whether the input is valid.
    """
    dpi_field = AutosaveField(recording.id, "scanner's resolution", _read_dpi, apply_dpi_values)
    recording, error = dpi_field.try_sync_values(recording)
    st.text_input(
        "**Scanned at (dpi)**",
        placeholder="such as 600; or mark a ruler",
        help="The scanner's setting. It gives the scale unless a ruler is marked. For a camera, mark a ruler.",
        disabled=bool(len(recording.ruler.ends) == 2 and recording.ruler.length_mm and not error),
        **dpi_field.get_widget_kwargs("dpi"),
    )
    if error:
        dpi_field.show_input_error(error)
    return recording, error is None


def _read_dpi(recording: Recording) -> FieldValues:
    mm_per_px = recording.ruler.given_mm_per_px
    return {"dpi": f"{round(MM_PER_INCH / mm_per_px, 2):.7g}" if mm_per_px else ""}


def apply_dpi_values(recording: Recording, values: FieldValues) -> Recording:
    """Return `recording` with the scale of the text `values["dpi"]` in its ruler. Raise InputError if invalid."""
    text = values["dpi"].strip()
    if not (dpi_match := _DPI_PATTERN.fullmatch(text)) and text:
        raise InputError(f"“{text}” is not a resolution: type a plain number, such as 600 or 1200.")
    mm_per_px = MM_PER_INCH / float(dpi_match[1].replace(",", ".")) if dpi_match else None
    return replace(recording, ruler=replace(recording.ruler, given_mm_per_px=mm_per_px))


def show_germination_field(recording: Recording) -> Recording:
    """Show a checkbox that sets the experiment to germination, and return the current recording."""
    is_germination = recording.setup.experiment == "germination"
    key = f"germination-{recording.id}-{is_germination}"

    def save_experiment() -> None:
        save_setup_fields(recording, experiment="germination" if st.session_state.pop(key) else None)

    st.checkbox(
        "**Germination experiment**",
        is_germination,
        key=key,
        on_change=save_experiment,
        help="Mark every seed. The series then has a result even if no seed germinates.",
    )
    return get_authorized_library().get_recording(recording.id)


def show_rig_image_field(recording: Recording) -> None:
    """Show an expander to upload or remove the reference image of the empty rig."""
    has_rig_image = recording.setup.reference is not None
    with st.expander(f"Image of the empty rig ({'in use' if has_rig_image else 'optional'})", expanded=has_rig_image):
        st.caption("Bars and clamps in it are not taken for roots. Without it they are worked out from the series.")
        if not has_rig_image:
            show_rig_uploader(recording)
        elif st.button("Do without it"):
            save_setup_fields(recording, reference=None)
            st.rerun()


def show_tracing_field(recording: Recording) -> None:
    """Show an expander to upload or remove an RSML file that replaces tracking."""
    has_tracing = recording.setup.tracing is not None
    with st.expander(f"Start from an RSML tracing ({'in use' if has_tracing else 'optional'})", expanded=has_tracing):
        if not has_tracing:
            st.caption(
                "Its roots are measured in place of tracking, and you can correct them in Review. It is taken to show "
                "the frame that it is named after or names, or else the last."
            )
            show_tracing_uploader(recording)
            return
        show_paragraphs(
            [f"Track takes the roots from {recording.setup.tracing_name}, and ignores the plants and crop."]
        )
        if st.button("Track from the images instead"):
            save_setup_fields(recording, tracing=None, tracing_name="")
            st.rerun()


def show_root_appearance_fields(recording: Recording) -> Recording:
    """Show the fields for the polarity and the plant type, and return the current recording."""
    polarity_kwargs = bind_text_field(recording, "polarity", "polarity", ROOT_POLARITIES)
    plant_type_kwargs = bind_text_field(recording, "plant_type", "plant type", ROOT_PLANT_TYPES)
    with st.expander("Polarity and plant type"):
        st.caption("Set these if roots are missed or wrongly classed. Only the default method takes them.")
        st.radio(
            "**Polarity**: against their background, the roots are",
            format_func=_POLARITY_LABELS.get,
            horizontal=True,
            **polarity_kwargs,
        )
        st.radio(
            "**Plant type**",
            format_func=_PLANT_TYPE_LABELS.get,
            horizontal=True,
            help="A dicot, such as Arabidopsis or bean, has one main root. "
            "A cereal, such as maize or barley, also has seminal roots.",
            **plant_type_kwargs,
        )
    return get_authorized_library().get_recording(recording.id)


def show_root_method_fields(recording: Recording) -> Recording:
    """Show the fields for the tracking method and resolution, and return the current recording."""
    radio_fields = (
        ("method", ROOT_TRACKING_METHODS, _METHOD_CAPTIONS),
        ("resolution", ROOT_RESOLUTIONS, _RESOLUTION_CAPTIONS),
    )
    with st.expander("Method and resolution"):
        for field_name, options, option_captions in radio_fields:
            st.radio(
                f"**{field_name.capitalize()}**",
                format_func=str.capitalize,
                captions=[option_captions.get(option, "") for option in options],
                **bind_text_field(recording, field_name, field_name, options),
            )
    return get_authorized_library().get_recording(recording.id)


def show_scan_order(recording: Recording, tracking: Tracking | None = None) -> None:
    """Show the scans' order and times and, with `tracking`, which scans were flipped or unreadable."""
    clip = recording.clip
    scans = build_scan_table(None, clip, recording.setup.calibration)
    times, gaps = (seconds.map(format_duration, "ignore") for seconds in (scans.time_s, scans.time_s.diff()))
    table = pd.DataFrame({"Frame": scans.frame, "Time": times, "Gap": gaps, "File": scans.file})
    if tracking:
        notes = dict.fromkeys(tracking.turned, "Turned upright") | dict.fromkeys(tracking.unreadable, "Unreadable")
        table.insert(3, "Note", scans.frame.map(notes))
    if clip.frames > 1:
        with st.expander("Order and times of the frames"):
            if clip.names and clip.times_s is None:
                st.caption("No times were found in the files or their names, so please check this order.")
            height_px = 35 * (min(clip.frames, 6) + 1) + 3  # px: up to six rows and the header, plus the border
            st.dataframe(table.dropna(axis="columns", how="all").fillna(""), hide_index=True, height=height_px)
