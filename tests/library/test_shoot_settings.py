"""Keyframes, target kinds and the camera's settings in a library."""

import hashlib
import json
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from plantweb import api
from plantweb.apex import APEX_TRACKER_VERSION
from plantweb.corrections import Move
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.model.recording import Clip, Setup
from plantweb.model.timeline import TimelineEdit
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.cache_key import compute_tracking_key

FRAME_COUNT = 40
TIP = Point(50, 60)
TRACKED_FIELDS = {
    "keyframes": ((Point(51, 60, 5), Point(52, 60, 30)),),
    "target_kinds": ("point",),
    "fixed_point": Point(5, 6, 7),
}


def add_bumped_recording(library, video, **fields):
    """Add a stationary tip, with a camera bump that moves the image 10 px right from frame 10."""
    frames = np.arange(FRAME_COUNT)
    table = pd.DataFrame({"track": 1, "frame": frames, "x_px": TIP.x + 10.0 * (frames >= 10), "y_px": float(TIP.y)})
    camera = np.tile(np.eye(2, 3), (FRAME_COUNT, 1, 1))
    camera[10:, 0, 2] = -10
    tracking = Tracking(table.assign(confidence=1.0, status="tracked"), camera)
    return library.add_with_result(video, Setup(tips=(TIP,), bases=(None,), **fields), tracking, copy=True)


def test_tracking_key_includes_only_non_default_fields():
    clip, setup = Clip(320, 240, FRAME_COUNT, None, None, "ab"), Setup(tips=(TIP,))
    request = {"tips": [{"x": 50.0, "y": 60.0, "frame": 0}], "method": "default", "weights": None}
    key_parts = ["ab", request | {"unet": asdict(setup.unet)}, APEX_TRACKER_VERSION]
    expected = hashlib.sha256(json.dumps(key_parts).encode()).hexdigest()
    assert compute_tracking_key(clip, setup) == expected
    equivalent = replace(setup, keyframes=((),), target_kinds=("auto",), is_stabilized=False)
    assert compute_tracking_key(clip, equivalent) == expected
    keys = {compute_tracking_key(clip, replace(setup, **{name: value})) for name, value in TRACKED_FIELDS.items()}
    assert len(keys - {expected}) == 3


def test_toggling_stabilization_keeps_result_and_corrections(library, video, submit_edits):
    recording = add_bumped_recording(library, video)
    assert not submit_edits(recording.id, Move(1, 20, 63, 61))
    for is_stabilized, expected_x_px in ((True, 53), (False, 63), (True, 53)):
        library.update_setup(recording.id, replace(recording.setup, is_stabilized=is_stabilized))
        assert library.get_job_status(recording.id).state is JobState.DONE
        row = library.get_analysis(recording.id).tracks.iloc[20]
        assert (row.x_px, row.y_px, row.steady_x_px, row.status) == (63, 61, expected_x_px, "manual")
        report = RecordingExporter(library, recording.id).render_report()
        assert (b"Stabilisation is off" in report) != is_stabilized


@pytest.mark.parametrize("name", TRACKED_FIELDS)
def test_changed_field_needs_tracking_and_earlier_setup_is_restorable(library, video, name):
    recording = add_bumped_recording(library, video)
    library.update_setup(recording.id, replace(recording.setup, **{name: TRACKED_FIELDS[name]}))
    assert library.get_tracking(recording.id) is None
    tracked_setups = [entry.tracked_setup for entry in library.get_audit_log(recording.id) if entry.tracked_setup]
    assert tracked_setups == [recording.setup]


def test_archive_round_trip_keeps_settings_and_result(library, video, tmp_path):
    recording = add_bumped_recording(library, video, is_stabilized=False, **TRACKED_FIELDS)
    RecordingExporter(library, recording.id).write_file("recording.zip", tmp_path / "bean.zip", lambda *_: None)
    api.import_recordings(tmp_path / "bean.zip", data=tmp_path / "target")
    with closing(Library(tmp_path / "target")) as target:
        [imported] = target.list_recordings()
        assert imported.setup == recording.setup
        assert target.get_analysis(imported.id).tracks.steady_x_px.iloc[-1] == 60


def test_timeline_edit_remaps_keyframes_and_drops_those_of_removed_frames(library, video):
    recording = library.add_from_path(video)
    library.update_setup(recording.id, replace(recording.setup, tips=(TIP,), **TRACKED_FIELDS))
    setup = library.edit_timeline(recording.id, TimelineEdit((0, *range(6, FRAME_COUNT)))).setup
    assert setup.keyframes == ((Point(52, 60, 25),),)
    assert (setup.target_kinds, setup.fixed_point) == (("point",), Point(5, 6, 2))
