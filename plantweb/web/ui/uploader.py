"""The uploader component, which streams files to `plantweb.web.routes.uploads`."""

from plantweb.formats.rsml.image_matching import RSML_SUFFIXES
from plantweb.library.ingest.result_import import TABLE_SUFFIXES
from plantweb.library.storage.recordings import Recording
from plantweb.media.file_types import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from plantweb.model.analysis import RecordingKind
from plantweb.web.active_library import get_authorized_library
from plantweb.web.ui.components import FrontendComponent, acknowledge_events, get_unacknowledged_events
from plantweb.web.ui.navigation import open_app_page
from plantweb.web.urls import UPLOADS_URL

# The wildcards make a phone offer its gallery.
_ACCEPTED_FILE_TYPES = ",".join(
    ["video/*", "image/*", ".zip", *TABLE_SUFFIXES, *sorted(VIDEO_SUFFIXES), *sorted(IMAGE_SUFFIXES)]
)
_UPLOADER_COMPONENT = FrontendComponent("uploader")
_UPLOADER_LABELS = {
    "shoots": (
        "Choose a video or photos",
        "One or more videos, a series of photos, or a ZIP of photos. Also a Plant Tracer table, or plantweb's ZIP.",
    ),
    "roots": (
        "Choose scans",
        "A series of scans, a ZIP of them, a video, or a single image. Also a ZIP from plantweb.",
    ),
}


def show_recording_uploader(kind: RecordingKind) -> Recording | None:
    """Show the uploader, and return the new recording if an upload has produced exactly one.

    That event is not acknowledged, because the caller navigates to the recording. A ZIP from plantweb, or several
    tables, open the list of what was imported instead.
    """
    _, events = get_unacknowledged_events("uploader")
    recording_id = events[-1].get("recording") if events else None
    if not recording_id:  # one of several videos, which this run shows in the recording list
        acknowledge_events("uploader")
    _show_uploader("uploader", {"kind": kind}, *_UPLOADER_LABELS[kind], allow_multiple=True)
    library = get_authorized_library()
    recording = library.find_recording(recording_id) if recording_id else None
    if recording and (
        recording.is_from_archive or (not recording.clip.pictures and len(library.list_same_upload(recording.id)) > 1)
    ):
        open_app_page("imported", None, first=recording.id)
    return recording


def show_rig_uploader(recording: Recording) -> None:
    """Show an uploader for the image of the empty rig. The upload route stores it in the set-up."""
    key = f"rig-{recording.id}"
    acknowledge_events(key)
    _show_uploader(key, {"rig": recording.id}, "Choose the image", "The same size as the frames.", allow_multiple=False)


def show_tracing_uploader(recording: Recording) -> None:
    """Show an uploader for an RSML file. The upload route stores it in the set-up."""
    key = f"tracing-{recording.id}"
    acknowledge_events(key)
    hint = "Of one of these frames, with its points in pixels."
    file_types = ",".join(RSML_SUFFIXES)
    _show_uploader(
        key, {"tracing": recording.id}, "Choose the RSML file", hint, allow_multiple=False, file_types=file_types
    )


def _show_uploader(
    key: str,
    query: dict[str, str],
    button_label: str,
    hint: str,
    *,
    allow_multiple: bool,
    file_types: str = _ACCEPTED_FILE_TYPES,
) -> None:
    data = {
        "url": UPLOADS_URL,
        "accept": file_types,
        "query": query,
        "button": button_label,
        "note": hint,
        "many": allow_multiple,
        "videos": VIDEO_SUFFIXES,
    }
    _UPLOADER_COMPONENT.show(key, data)
