"""Change the timeline of a stored recording.

A recording's frames never change, because its results, corrections and cached previews refer to them by index. New
times are stored in place, and other frames make a new recording.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace

from plantweb.corrections import Correction, Label
from plantweb.errors import InputError
from plantweb.library.ingest.questions import ImportOptions
from plantweb.library.ingest.sidecars import read_group_id, write_group_id
from plantweb.library.ingest.source_import import insert_copy
from plantweb.library.ingest.transaction import ImportContext, open_import_transaction
from plantweb.library.review.setup_history import build_setup_entry_body
from plantweb.library.storage.decoder_failures import record_decoder_failures
from plantweb.library.storage.history import append_history_entry
from plantweb.library.storage.recordings import Recording, store_setup
from plantweb.library.storage.serialization import serialize_clip
from plantweb.model.calibration import Calibration
from plantweb.model.marks import map_points, normalize_track_settings
from plantweb.model.recording import Clip, Setup
from plantweb.model.timeline import SeveralSeriesError, TimelineOptions, has_same_frames, map_frame_indices
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.inputs import reread_clip_metadata
from plantweb.workers.pool import ProcessPool

_TIMES_TOLERANCE_S = 1e-3


def reread_timeline(decoder_pool: ProcessPool, recording: Recording, import_options: ImportOptions) -> Clip | None:
    """Return a new reading of the recording's files, or None if it equals the stored timeline."""
    recording.require_images()
    recording.check_source_unchanged()
    stored = recording.clip

    def read_clip(options: TimelineOptions) -> Clip:
        with record_decoder_failures(recording, "timeline"):
            return decoder_pool.call(reread_clip_metadata, recording.source, recording.setup.kind, stored, options)

    try:
        clip = read_clip(TimelineOptions(import_options.assumptions))
    except SeveralSeriesError as error:
        files = next((group.files for group in error.groups if set(group.files) >= set(stored.names or ())), None)
        if not (files or stored.selection_digest):  # no user has said yet that these are one series
            raise
        clip = read_clip(TimelineOptions((*import_options.assumptions, "one-series"), files))
    return None if has_same_frames(stored.timeline, clip.timeline) and _has_same_times(stored, clip) else clip


def _has_same_times(first: Clip, second: Clip) -> bool:
    """Return whether two clips with the same frames have the same times and capture steps."""
    if first.capture_steps != second.capture_steps or bool(first.times_s) != bool(second.times_s):
        return False
    pairs = zip(first.times_s or (), second.times_s or (), strict=True)
    return all(abs(first_s - second_s) <= _TIMES_TOLERANCE_S for first_s, second_s in pairs)


def build_edited_calibration(recording: Recording, clip: Clip, *, has_entered_times: bool) -> Calibration:
    """Return the calibration for `clip`, which is the recording's clip after a user's edit."""
    calibration = recording.setup.calibration
    if has_entered_times:  # an interval or a duration would override them
        return replace(calibration, interval_s=None, duration_s=None)
    if calibration.duration_s and clip.capture_count != recording.clip.capture_count:  # it spans the removed frames
        interval_s = calibration.compute_interval_s(recording.clip.capture_count)
        return replace(calibration, interval_s=interval_s, duration_s=None)
    return calibration


def check_marked_frames_retained(recording: Recording, clip: Clip) -> None:
    """Raise InputError if `clip` omits a frame with a marked tip, which is elsewhere in any other frame."""
    new_indices = map_frame_indices(recording.clip.timeline, clip.timeline)
    for tip in recording.setup.tips if recording.setup.kind == "shoots" else ():
        if new_indices[tip.frame] is None:
            name = recording.clip.names[tip.frame] if recording.clip.names else f"frame {tip.frame}"
            raise InputError(f"A tip is marked in {name}: mark it in another frame before you remove this one.")


def store_times(library: ImportContext, id: str, clip: Clip, calibration: Calibration, author: str) -> None:
    """Store `clip`, which has the recording's frames, and the interval and duration of `calibration`."""
    with library.database.open_transaction() as connection:
        recording = library.recording_store.get(id)
        calibration = replace(calibration, mm_per_px=recording.setup.calibration.mm_per_px)
        store_setup(connection, id, setup := replace(recording.setup, calibration=calibration), recording.ruler)
        connection.execute("UPDATE recordings SET clip = ? WHERE id = ?", (serialize_clip(clip), id))
        result = library.result_store.find_current(recording)
        fields = build_setup_entry_body(recording.setup, setup) or {"changed": ["calibration"], "previous": {}}
        append_history_entry(connection, id, "setup", fields, result=result.key if result else None, author=author)


def add_retimed_copy(
    library: ImportContext,
    recording: Recording,
    clip: Clip,
    setup: Setup,
    corrections: Iterable[Correction],
    author: str,
) -> Recording:
    """Add a recording with the files of `recording` and the frames of `clip`, and return it.

    `setup` and `corrections` refer to the frames of `recording`. Only the labels among the corrections are copied.
    """
    new_indices = map_frame_indices(recording.clip.timeline, clip.timeline)
    setup = _map_setup(setup, new_indices, clip)
    ruler = replace(recording.ruler, ends=tuple(_map_point(end, new_indices) for end in recording.ruler.ends))
    plant_count = len(setup.sources if setup.kind == "roots" else setup.tips)
    labels = [label for label in corrections if isinstance(label, Label) and label.plant <= plant_count]
    with open_import_transaction(library, library.uploads.create(recording.owner)) as transaction:
        copy = insert_copy(transaction, recording, clip, setup)
        library.recording_store.copy_student_and_assignment(recording, copy.id)
        write_group_id(copy.directory, read_group_id(recording.directory))
        result_key = compute_tracking_key(clip, setup)  # of the future result, which numbers plants by their marks
        with library.database.open_transaction() as connection:
            store_setup(connection, copy.id, setup, ruler)
            for label in labels:
                append_history_entry(connection, copy.id, label.kind, vars(label), result=result_key, author=author)
    write_group_id(recording.directory, None)
    return library.recording_store.get(copy.id)


def _map_setup(setup: Setup, new_indices: Sequence[int | None], clip: Clip) -> Setup:
    retained_indices = {index for index, new_index in enumerate(new_indices) if new_index is not None}
    trim = None
    if setup.trim and setup.trim != (0, len(new_indices) - 1):
        if indices := [index for index in new_indices[setup.trim[0] : setup.trim[1] + 1] if index is not None]:
            trim = min(indices), max(indices)
    elif setup.trim:
        trim = 0, clip.frames - 1
    # A keyframe in an omitted frame is dropped, since the tip is elsewhere in any other frame.
    keyframes = tuple(tuple(point for point in points if point.frame in retained_indices) for points in setup.keyframes)
    setup = replace(setup, keyframes=keyframes, trim=trim)
    return normalize_track_settings(map_points(setup, lambda point: _map_point(point, new_indices)))


def _map_point(point: Point, new_indices: Sequence[int | None]) -> Point:
    """A point in an omitted frame moves to the preceding frame, which is the original of a repeat or a copy."""
    retained = {index: new_index for index, new_index in enumerate(new_indices) if new_index is not None}
    old_indices = list(retained)
    position = max(bisect_right(old_indices, point.frame) - 1, 0)
    return replace(point, frame=retained[old_indices[position]] if retained else 0)
