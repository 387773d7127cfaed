"""Ask about an ambiguous input, and continue its import with the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.ingest.questions import DEFAULT_IMPORT_OPTIONS, QUESTION_ERRORS, ImportOptions, ImportQuestion
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import RecordingKind
from plantweb.model.calibration import format_duration
from plantweb.model.timeline import TimelineAlternative
from plantweb.text import format_noun_count
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.elements import show_busy_indicator, show_error, show_paragraphs
from plantweb.web.ui.navigation import open_app_page

MAX_SHOWN_NAMES = 6
_LINKED_QUESTION_KEY = "linked-source-question"


def show_upload_questions() -> None:
    """Show the question about each of the user's uploads that has one."""
    library = get_authorized_library()
    for upload_id, question in library.list_upload_questions().items():
        with st.container(border=True):
            if import_options := show_question(question, upload_id):
                _import_and_open(partial(library.add_upload, upload_id, question.kind, import_options), lambda _: None)
            elif st.button("Discard these files", key=f"discard-{upload_id}", type="tertiary"):
                library.uploads.discard(upload_id)
                st.rerun()


def add_linked_source(
    path_text: str, kind: RecordingKind, import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS
) -> None:
    """Add a local directory and open it, or leave a question for `show_linked_source_question`."""

    def store_question(error: InputError) -> None:
        assert isinstance(error, QUESTION_ERRORS)
        st.session_state[_LINKED_QUESTION_KEY] = path_text, ImportQuestion.from_error(error, kind, import_options)

    st.session_state.pop(_LINKED_QUESTION_KEY, None)
    _import_and_open(
        partial(get_authorized_library().add_linked_source, path_text, kind, import_options), store_question
    )


def show_linked_source_question() -> None:
    """Show the question about the directory that the user last tried to open, if it has one."""
    if _LINKED_QUESTION_KEY in st.session_state:
        path_text, question = st.session_state[_LINKED_QUESTION_KEY]
        with st.container(border=True):
            if import_options := show_question(question, "linked"):
                add_linked_source(path_text, question.kind, import_options)


def show_question(question: ImportQuestion, key: str) -> ImportOptions | None:
    """Show `question` with a button for each answer. Return all answers so far once one is clicked."""
    import_options = question.import_options
    key = f"{key}-{len(import_options.assumptions)}"  # a double click must not answer the next question
    if question.groups:
        st.write("**One series, or separate plants?** These images do not look like one time-lapse:")
        lines = [f"{group.label}: {format_name_sequence(group.files)}" for group in question.groups[:MAX_SHOWN_NAMES]]
        hidden_count = len(question.groups) - len(lines)
        show_paragraphs([*lines, *([f"… and {hidden_count} more."] if hidden_count else [])])
        with st.container(horizontal=True):
            count_text = format_noun_count(len(question.groups), "recording")
            if st.button(f"Separate plants: {count_text}", key=f"separate-{key}", type="primary"):
                return replace(import_options, separate_series=True)
            if st.button("One series", key=f"one-series-{key}"):
                return replace(import_options, assumptions=(*import_options.assumptions, "one-series"))
        return None
    st.write("**In which order were these images taken?** The files allow more than one reading.")
    for alternative in question.alternatives:
        with st.container(border=True):
            show_paragraphs(_describe_alternative(alternative))
            if st.button("Use this reading", key=f"{alternative.assumption}-{key}"):
                return replace(import_options, assumptions=(*import_options.assumptions, alternative.assumption))
    return None


def open_imported_recording(recording: Recording) -> NoReturn:
    """Open the set-up of `recording`, or the common set-up of its group."""
    if get_authorized_library().list_group(recording.id):
        open_app_page("upload", None, group=recording.id)
    open_app_page("upload", recording)


def format_name_sequence(names: Sequence[str]) -> str:
    """Join `names`, omitting the middle of a long sequence."""
    if len(names) <= MAX_SHOWN_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[: MAX_SHOWN_NAMES - 2])}, …, {names[-1]} ({len(names):,} files)"


def _describe_alternative(alternative: TimelineAlternative) -> list[str]:
    description = alternative.description[:1].upper() + alternative.description[1:].rstrip(".")
    span_text = f", over {format_duration(alternative.times_s[-1])}" if alternative.times_s else ""
    return [f"{description}{span_text}.", format_name_sequence(alternative.names)]


def _import_and_open(add_recording: Callable[[], Recording], on_question: Callable[[InputError], None]) -> None:
    try:
        with show_busy_indicator("Reading the files. Many large scans take a few minutes…"):
            recording = add_recording()
    except QUESTION_ERRORS as error:
        on_question(error)
        st.rerun()
    except InputError as error:
        show_error(error)
    else:
        open_imported_recording(recording)
