"""One set-up, one Track button and one table for the recordings that an input was separated into."""

from collections.abc import Sequence
from dataclasses import replace
from time import sleep

import pandas as pd
import streamlit as st

from plantweb.errors import InputError, InternalError
from plantweb.library.export.selection import Selection
from plantweb.library.jobs.scheduler import TIP_SEARCH_BUSY_MESSAGE
from plantweb.library.jobs.status import JobState
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import parse_duration
from plantweb.pipeline.validation import validate_setup
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.ui.autosave import save_setup_fields
from plantweb.web.ui.downloads import show_selection_downloads
from plantweb.web.ui.elements import show_error, show_paragraphs, show_title
from plantweb.web.ui.navigation import is_missing_tips
from plantweb.web.ui.recording_list import show_paginated_rows, show_recording_row
from plantweb.web.ui.root_setup_form import apply_dpi_values
from plantweb.web.ui.setup_form import MAX_LABEL_INPUT_LENGTH
from plantweb.web.viewer.setup_state import RECORDING_EDIT_LOCK

POLL_INTERVAL_S = 0.5


def show_group_page(recordings: Sequence[Recording]) -> None:
    """Show the common set-up of `recordings`, their progress and their results."""
    library, key = get_authorized_library(), f"group-{recordings[0].id}"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show_title(f"{len(recordings)} recordings")
        st.page_link("pages/upload.py", label="All recordings", icon=":material/video_library:")
    findings = (finding for recording in recordings for finding in recording.clip.findings)
    show_paragraphs(dict.fromkeys(finding.message for finding in findings if finding.check == "input"), muted=True)
    if _show_common_setup(recordings):
        st.session_state[f"{key}-pending"] = [recording.id for recording in recordings]
        st.session_state[f"{key}-errors"] = []
    progress_placeholder = st.empty()
    for message in (errors := st.session_state.get(f"{key}-errors", [])):
        show_error(message)
    recordings = library.list_group(recordings[0].id)
    pending_ids = st.session_state.get(f"{key}-pending", [])
    is_tracking = pending_ids or any(library.get_job_status(recording.id).is_active for recording in recordings)
    with st.container():
        if not is_tracking:
            _show_results(recordings)
    st.subheader("Recordings", anchor=False)
    with show_paginated_rows(recordings, "group") as page_rows:
        for recording in page_rows:
            show_recording_row(recording)
    if not is_tracking:
        return
    while True:
        _submit_pending(pending_ids, errors)
        statuses = [library.get_job_status(member.id) for member in recordings if library.find_recording(member.id)]
        if not (pending_ids or any(status.is_active for status in statuses)):
            st.rerun()
        done_count = sum(status.state is JobState.DONE for status in statuses)
        hint = " Keep this page open until all have started." if pending_ids else ""
        progress_placeholder.progress(done_count / len(recordings), f"Tracked {done_count} of {len(recordings)}.{hint}")
        sleep(POLL_INTERVAL_S)


def _show_common_setup(recordings: Sequence[Recording]) -> bool:
    """Show the form, save it when it is submitted, and return whether the user has asked to track."""
    scaled = next((recording for recording in recordings if recording.setup.calibration.mm_per_px), None)
    has_unscaled = any(not recording.setup.calibration.mm_per_px for recording in recordings)
    values = {}
    with st.form(f"group-{recordings[0].id}"):
        st.write("**One set-up for all.** An empty field leaves each recording as it is.")
        with st.container(horizontal=True):
            if recordings[0].setup.kind == "roots":
                values["dpi"] = st.text_input("Scanned at (dpi)", placeholder="such as 600", width=220)
            if any(recording.clip.frames > 1 for recording in recordings):
                help_text = "Leave it empty to use the times in the files."
                values["interval"] = st.text_input(
                    "One frame every…", placeholder="such as 2 min", help=help_text, width=220
                )
            for name in ("genotype", "treatment"):
                values[name] = st.text_input(name.capitalize(), max_chars=MAX_LABEL_INPUT_LENGTH, width=220)
        copies_scale = False
        if scaled and has_unscaled:
            show_paragraphs([f"{scaled.title} has a scale, and others have none."])
            copies_scale = st.checkbox("Use that scale for them: the camera's distance and zoom were the same")
        elif has_unscaled:
            st.caption("For a ruler's scale, mark it in one recording below, and return here to use it for all.")
        with st.container(horizontal=True):
            is_track_clicked = st.form_submit_button("Track all", type="primary")
            is_save_clicked = st.form_submit_button("Save for all")
        if not (is_track_clicked or is_save_clicked):
            return False
        try:
            _save_common_setup(recordings, values, scaled if copies_scale else None)
        except InputError as error:
            show_error(error)
            return False
        st.caption(f"Saved for {format_noun_count(len(recordings), 'recording')}.")
    return is_track_clicked


def _save_common_setup(recordings: Sequence[Recording], values: dict[str, str], scaled: Recording | None) -> None:
    """Apply the non-empty `values`, and the scale of `scaled` to the recordings of its size that have none."""
    library = get_authorized_library()
    values = {name: text.strip() for name, text in values.items() if text.strip()}
    interval_s = parse_duration(values["interval"]) if "interval" in values else None
    labels = {name: values[name] for name in ("genotype", "treatment") if name in values}
    for member in recordings:
        with RECORDING_EDIT_LOCK:
            recording = library.get_recording(member.id)
            setup, ruler = replace(recording.setup, **labels), None  # type: ignore[arg-type]
            if interval_s:
                setup = replace(setup, calibration=replace(setup.calibration, interval_s=interval_s, duration_s=None))
            if "dpi" in values:
                ruler = apply_dpi_values(recording, values).ruler
            elif scaled and not setup.calibration.mm_per_px and _has_same_size(recording, scaled):
                ruler = replace(recording.ruler, given_mm_per_px=scaled.setup.calibration.mm_per_px)
            library.update_setup(recording.id, setup, ruler, get_current_user().author)


def _has_same_size(first: Recording, second: Recording) -> bool:
    return sorted((first.clip.width, first.clip.height)) == sorted((second.clip.width, second.clip.height))


def _submit_pending(pending_ids: list[str], errors: list[str]) -> None:
    """Start tracking from the front of `pending_ids`, until a tip search or a job limit makes the rest wait."""
    while pending_ids:
        if recording := get_authorized_library().find_recording(pending_ids[0]):
            try:
                if not _try_start_tracking(recording):
                    return
            except (InputError, InternalError) as error:
                errors.append(f"{recording.title}: {error}")
        del pending_ids[0]


def _try_start_tracking(recording: Recording) -> bool:
    """Return whether the job is queued. Raise InputError if waiting would not help."""
    library = get_authorized_library()
    if is_missing_tips(recording):
        try:
            tips = library.poll_proposed_tips(recording.id)
        except InputError as error:
            if str(error) != TIP_SEARCH_BUSY_MESSAGE:
                raise
            return False
        if tips is None:
            return False
        if not tips:
            raise InputError("No moving plant was found, so mark the tip of each plant yourself.")
        with RECORDING_EDIT_LOCK:
            if is_missing_tips(recording := library.get_recording(recording.id)):
                recording = save_setup_fields(recording, tips=tips, bases=(None,) * len(tips))
    validate_setup(recording.clip, recording.setup)
    try:
        library.start_tracking(recording.id)
    except InputError:  # the setup is valid, so a job limit has been reached
        return False
    return True


def _show_results(recordings: Sequence[Recording]) -> None:
    library, kind = get_authorized_library(), recordings[0].setup.kind
    if not any(library.get_job_status(recording.id).state is JobState.DONE for recording in recordings):
        return
    st.subheader("Results", anchor=False)
    comparison = library.compare_recordings(recordings, kind)
    plants = comparison.plants
    if not plants.empty and any(recording.setup.calibration.mm_per_px for recording in recordings):
        table = pd.DataFrame({"Recording": plants.recording, "Plant": plants["name"]})
        for trait in comparison.traits:
            table[trait.heading] = plants[trait.column].astype(float).round(2)
        st.dataframe(table, hide_index=True)
    elif tables := [table for recording in recordings if (table := _build_plant_table(recording)) is not None]:
        st.dataframe(pd.concat(tables).round(2), hide_index=True)
    show_paragraphs(
        (f"{row.recording}: {row.reason}" for row in comparison.left_out.drop_duplicates("recording_id").itertuples()),
        muted=True,
    )
    show_selection_downloads(Selection([recording.id for recording in recordings], kind))


def _build_plant_table(recording: Recording) -> pd.DataFrame | None:
    """Return a row per plant in the recording's own units, since a comparison omits those without scale or time."""
    if not (analysis := get_authorized_library().get_analysis(recording.id)):
        return None
    plants = analysis.plants
    table = analysis.summary if analysis.kind == "shoots" else plants[plants.frame == plants.frame.max()]
    return table.assign(recording=recording.title)[["recording", *table.columns.drop("recording", errors="ignore")]]
