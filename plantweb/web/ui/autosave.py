"""Set-up fields that save on change, show other tabs' changes, and never overwrite a value the user has not seen."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from plantweb.errors import InputError
from plantweb.library.storage.recordings import Recording
from plantweb.web.active_library import get_authorized_library
from plantweb.web.auth.session import get_current_user
from plantweb.web.ui.elements import show_error
from plantweb.web.viewer.setup_state import RECORDING_EDIT_LOCK

type FieldValues = dict[str, Any]  # by widget name

_INVALID_FIELDS_KEY = "autosave-invalid-fields"
_WAS_REDIRECTED_KEY = "autosave-was-redirected"


@dataclass(frozen=True)
class AutosaveField:
    """A set-up field that consists of one or more widgets.

    Call `sync_values` before drawing the widgets, and pass each one `**get_widget_kwargs(name)`.
    """

    recording_id: str
    display_name: str  # used in messages to the user
    read_values: Callable[[Recording], FieldValues]
    apply_values: Callable[[Recording, FieldValues], Recording]  # returns an updated copy; may raise InputError
    # Returns the widgets' values once the input is saved, from the input and the stored values.
    merge_saved_values: Callable[[FieldValues, FieldValues], FieldValues] = lambda input_values, _: input_values

    def get_widget_kwargs(self, name: str, options: Sequence[str] = ()) -> dict[str, Any]:
        """Return the keyword arguments for a text input or, with `options`, for radio buttons.

        The current value is also the widget's default. Streamlit sends a session-state value in one run only, and a
        slow browser that misses that run would send the default back as if the user had entered it.
        """
        value = st.session_state.get(key := self._get_widget_key(name), "")
        default = {"options": options, "index": options.index(value)} if options else {"value": value}
        return {"key": key, "on_change": self._on_change, **default}

    def sync_values(self) -> Recording:
        """Save the user's input, or load the stored values if another tab has changed them.

        Returns the current recording. Raises `InputError` if the input is invalid, and keeps that input in the
        session until it is corrected or discarded.
        """
        state = st.session_state
        with RECORDING_EDIT_LOCK:
            library = get_authorized_library()
            recording = library.get_recording(self.recording_id)
            stored_values = self.read_values(recording)
            snapshot_key = self._get_snapshot_key(stored_values)
            previous_input, previous_stored = state.get(snapshot_key, (stored_values, stored_values))
            invalid_inputs = _get_invalid_inputs(self.recording_id)
            # Streamlit discards the state of a widget that was not drawn, such as on another page.
            is_drawn = any(self._get_widget_key(name) in state for name in stored_values)
            if not is_drawn:
                previous_input = stored_values
            fallback_values = invalid_inputs.pop(self.display_name, previous_input)
            input_values = {
                name: state.get(self._get_widget_key(name), fallback_values[name]) for name in stored_values
            }
            if stored_values != previous_stored:
                if input_values not in (previous_input, stored_values):
                    st.toast(
                        f"Another tab had just changed the {self.display_name}, so your answer was not saved. "
                        "The field shows what is stored now.",
                        duration="infinite",
                    )
                input_values = stored_values
            elif input_values != previous_input:
                try:
                    updated = self.apply_values(recording, input_values)
                except InputError:
                    invalid_inputs[self.display_name] = input_values
                    self._set_widget_values(input_values)
                    raise
                ruler = updated.ruler if updated.ruler != recording.ruler else None
                recording = library.update_setup(
                    self.recording_id, updated.setup, ruler, author=get_current_user().author
                )
                input_values = self.merge_saved_values(input_values, self.read_values(recording))
            state[snapshot_key] = input_values, self.read_values(recording)
        self._set_widget_values(input_values)
        return recording

    def try_sync_values(self, recording: Recording) -> tuple[Recording, InputError | None]:
        """Call `sync_values`, and return (current recording, None) or, for invalid input, (`recording`, the error)."""
        try:
            return self.sync_values(), None
        except InputError as error:
            return recording, error

    def show_input_error(self, error: InputError) -> None:
        """Show `error`, with a button that discards the invalid input. Call it directly after the field's widgets."""
        show_error(error)
        if st.session_state.pop(_WAS_REDIRECTED_KEY, False):  # on a phone, the field is then off screen
            message = f"The {self.display_name} that you typed below was not saved. Correct or discard it first."
            st.toast(message, duration="long")
        st.button("Discard what I typed", key=f"discard-{self.display_name}", on_click=self._discard_input)

    def _discard_input(self) -> None:
        stored_values = self.read_values(get_authorized_library().get_recording(self.recording_id))
        _get_invalid_inputs(self.recording_id).pop(self.display_name, None)
        st.session_state[self._get_snapshot_key(stored_values)] = stored_values, stored_values
        self._set_widget_values(stored_values)

    def _set_widget_values(self, values: FieldValues) -> None:
        for name, value in values.items():
            if st.session_state.get(key := self._get_widget_key(name), ...) != value:
                st.session_state[key] = value

    def _get_snapshot_key(self, values: FieldValues) -> str:
        return f"autosave-{'-'.join(values)}-{self.recording_id}"

    def _get_widget_key(self, name: str) -> str:
        return f"{name}-{self.recording_id}"

    def _on_change(self) -> None:
        """Save before the page runs, so that a click on a link right after typing cannot interrupt the save."""
        with suppress(InputError, OSError):  # reported when the page reaches this field
            self.sync_values()


def redirect_if_input_invalid(recording_id: str) -> None:
    """Open Set up if one of its fields holds invalid input, so that no result silently uses the stored value."""
    if _get_invalid_inputs(recording_id):
        st.session_state[_WAS_REDIRECTED_KEY] = True  # a toast would not outlive the navigation
        st.switch_page("pages/upload.py", query_params={"recording": recording_id})


def discard_invalid_input(recording_id: str) -> None:
    """Forget the invalid input of all fields. Call it before a change after which one may no longer be shown."""
    _get_invalid_inputs(recording_id).clear()


def _get_invalid_inputs(recording_id: str) -> dict[str, FieldValues]:
    """Return the session's mutable mapping from a field's display name to its invalid input."""
    return st.session_state.setdefault(f"{_INVALID_FIELDS_KEY}-{recording_id}", {})


def bind_text_field(
    recording: Recording, field_name: str, display_name: str, options: Sequence[str] = ()
) -> dict[str, Any]:
    """Sync the string field `field_name` of the set-up, and return the keyword arguments for its widget."""

    def read_values(current: Recording) -> FieldValues:
        return {field_name: getattr(current.setup, field_name)}

    def apply_values(current: Recording, values: FieldValues) -> Recording:
        return replace(current, setup=replace(current.setup, **{field_name: values[field_name].strip()}))

    field = AutosaveField(recording.id, display_name, read_values, apply_values)
    field.sync_values()
    return field.get_widget_kwargs(field_name, options)


def save_setup_fields(recording: Recording, **changes: Any) -> Recording:
    """Apply `changes` to the currently stored set-up, which may be newer than `recording.setup`."""
    with RECORDING_EDIT_LOCK:
        library = get_authorized_library()
        setup = replace(library.get_recording(recording.id).setup, **changes)
        return library.update_setup(recording.id, setup, author=get_current_user().author)
