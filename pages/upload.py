"""The upload page: add or open a recording, then set it up."""

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import RecordingKind
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_classroom_context, is_class_reviewer
from plantweb.web.ui.assignments import show_assignment_picker, show_student_assignments
from plantweb.web.ui.camera_form import save_picked_fixed_point, show_camera_fields
from plantweb.web.ui.elements import show_busy_indicator, show_error
from plantweb.web.ui.fine_tuning import show_weights_field
from plantweb.web.ui.frame_viewer import show_setup_viewer
from plantweb.web.ui.job_progress import open_result_or_progress, start_tracking
from plantweb.web.ui.navigation import show_overview_links, show_page_header
from plantweb.web.ui.recording_list import show_recording_list
from plantweb.web.ui.root_setup_form import (
    show_dpi_field,
    show_germination_field,
    show_rig_image_field,
    show_root_appearance_fields,
    show_root_method_fields,
    show_tracing_field,
)
from plantweb.web.ui.series.group import show_group_page
from plantweb.web.ui.series.questions import (
    add_linked_source,
    open_imported_recording,
    show_linked_source_question,
    show_upload_questions,
)
from plantweb.web.ui.series.timeline import (
    has_unapplied_timeline,
    redirect_to_changed_recording,
    show_input_findings,
    show_timeline_editor,
    show_timeline_offer,
    show_unreadable_files,
)
from plantweb.web.ui.setup_form import (
    build_setup_checklist,
    show_kind_switch,
    show_label_fields,
    show_shoot_tracker_field,
    show_time_fields,
)
from plantweb.web.ui.target_form import show_target_fields
from plantweb.web.ui.uploader import show_recording_uploader

KIND_LABELS: dict[RecordingKind, str] = {"shoots": "Shoots in a time-lapse", "roots": "Roots in scans"}


def show_start_page() -> None:
    """Show the uploader, the examples and the list of recordings."""
    st.title("plantweb", anchor=False)
    st.write("Measure how a plant moves and grows: the path and speed of a shoot, or the growth of every root.")
    with st.container():
        show_student_assignments()
    upload_column, example_column = st.columns([2, 1])
    with upload_column:
        kind = st.radio(
            "**What do you want to track?**", list(KIND_LABELS), format_func=KIND_LABELS.get, horizontal=True
        )
        if uploaded_recording := show_recording_uploader(kind):
            open_imported_recording(uploaded_recording)
        show_upload_questions()
        if not get_classroom_context():
            show_linked_source_question()
            show_linked_directory_form(kind)
    with example_column.container(border=True, height="stretch", vertical_alignment="center"):
        st.write("**No recording yet?** See a result for two drawn plants.")
        show_example_button("shoots", "Try the example", "potted_plant")
        st.write("Or for six days of two drawn root systems.")
        show_example_button("roots", "Try the root example", "account_tree")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.subheader("All recordings" if is_class_reviewer() else "Your recordings", anchor=False)
        show_overview_links()
    if get_classroom_context() and not is_class_reviewer():
        st.caption("Only you and your instructors see them. To get them back on another device, keep **My link**.")
    show_recording_list()


def show_linked_directory_form(kind: RecordingKind) -> None:
    """Show a form that adds a local directory as a recording without copying it."""
    with st.expander("Open a folder on this computer, without copying it"), st.form("folder", border=False):
        directory_path = st.text_input("Path of the folder", help="Copy it from your file manager's address bar.")
        st.caption("Best for large scans. plantweb reads them where they are, and never changes or deletes them.")
        if st.form_submit_button("Use this folder"):
            add_linked_source(directory_path, kind)


def show_example_button(kind: RecordingKind, label: str, icon: str) -> None:
    """Show a button that adds a synthetic recording and opens its result."""
    if st.button(label, icon=f":material/{icon}:"):
        try:
            with show_busy_indicator("Drawing the example…"):
                recording = get_authorized_library().add_example(kind)
        except InputError as error:
            show_error(error)
        else:
            open_result_or_progress(recording, get_authorized_library().get_job_status(recording.id), "metrics")


def show_setup_page(recording: Recording) -> None:
    """Show the frame viewer beside the set-up form."""
    recording = save_picked_fixed_point(recording)
    offer_container = st.container()
    with st.container():
        if group := get_authorized_library().list_group(recording.id):
            label = f"Set up and track all {len(group)} recordings"
            st.page_link("pages/upload.py", label=label, icon=":material/stacks:", query_params={"group": recording.id})
        show_input_findings(recording)
        show_unreadable_files(recording)
    viewer_column, form_column = st.columns([2, 1], gap="medium")
    with viewer_column:
        show_setup_viewer(recording)
        # It is below the viewer, so that the image does not move when a changed mark clears it.
        if job_error := get_authorized_library().get_job_status(recording.id).error:
            show_error(f"Tracking failed. {job_error}")
        if not recording.clip.pictures:
            st.caption("This recording came as a table, so it has no frames and cannot be tracked again.")
    is_roots, is_dpi_valid, is_time_valid = recording.setup.kind == "roots", True, True
    with form_column:
        with st.container():
            show_assignment_picker(recording)
        checklist_placeholder = st.empty()
        if is_roots:
            with st.container():
                recording, is_dpi_valid = show_dpi_field(recording)
        if recording.clip.frames > 1:
            with st.container():
                recording, is_time_valid = show_time_fields(recording)
        recording = show_label_fields(recording)
        button_container = st.container()
        if is_roots:
            if recording.clip.pictures:
                if recording.clip.frames > 1:
                    recording = show_germination_field(recording)
                show_tracing_field(recording)
            if recording.clip.pictures and not recording.setup.tracing:
                show_rig_image_field(recording)
                recording = show_weights_field(show_root_method_fields(show_root_appearance_fields(recording)))
        elif recording.clip.pictures:
            with st.container():
                recording = show_target_fields(recording)
            recording = show_weights_field(show_shoot_tracker_field(show_camera_fields(recording)))
        else:
            recording = show_camera_fields(recording)
        checklist_placeholder.markdown("  \n".join(build_setup_checklist(recording)))
        button_label = "Track" if recording.clip.pictures else "Check the result"
        with button_container:
            button_icon = ":material/arrow_forward:"
            if st.button(button_label, type="primary", width="stretch", icon=button_icon, icon_position="right"):
                if has_unapplied_timeline(recording):
                    show_error("Apply or discard your changes under Order and times, below.")
                elif is_dpi_valid and is_time_valid:
                    start_tracking(recording)
                else:
                    show_error(f"Correct the {'time' if is_dpi_valid else 'resolution'} above, or leave it empty.")
        if recording.clip.pictures:
            show_kind_switch(recording)
    if recording.clip.pictures and recording.clip.frames > 1:
        show_timeline_editor(recording)
    with offer_container:  # filled last, because reading the files can take long
        show_timeline_offer(recording)


def find_requested_group() -> list[Recording]:
    """Return the group of the recording in the query parameter `group`, or an empty list."""
    library = get_authorized_library()
    member = library.find_recording(st.query_params["group"]) if "group" in st.query_params else None
    return library.list_group(member.id) if member else []


redirect_to_changed_recording()
if current_recording := show_page_header("upload"):
    show_setup_page(current_recording)
elif requested_group := find_requested_group():
    show_group_page(requested_group)
else:
    show_start_page()
