"""format_1_misordered/ has a series as the first release stored it. Never change it.

Its names are day-first dates, which that release sorted as text. It includes a copy, and one image's orientation tag
turns an unchanged scene. The tip is at (30, 50 - 4 * day) in the stored pixels.
"""

import io
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plantweb.batch.sync import _is_unchanged_since_format_1
from plantweb.library.archive.writer import write_archive
from plantweb.library.jobs.status import JobState
from plantweb.library.jobs.tasks import run_tracking_job
from plantweb.library.service import Library
from plantweb.library.storage.linked_sources import compute_source_fingerprint
from plantweb.model.timeline import map_frame_indices
from plantweb.pipeline import track
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.inputs import open_recording_frames, reread_clip_metadata

STORED_TIPS = [(30, 38), (30, 34), (65, 41), (30, 50), (30, 46), (30, 46), (30, 42)]


@pytest.fixture
def library(tmp_path):
    root = shutil.copytree(Path(__file__).with_name("format_1_misordered"), tmp_path / "library")
    with closing(Library(root)) as library:
        yield library


def find_tip(gray):
    y, x = np.argwhere(np.asarray(gray) > 210).mean(axis=0)
    return round(x), round(y)


def assert_stored_frames(library, recording):
    assert [find_tip(frame.grey()) for frame in recording.open_frames()] == STORED_TIPS
    previews = (Image.open(io.BytesIO(library.get_preview(recording.id, index))) for index in range(7))
    assert [find_tip(preview.convert("L")) for preview in previews] == STORED_TIPS
    assert recording.clip.times_s is None
    assert library.get_job_status(recording.id).state == JobState.DONE
    tracks = library.get_analysis(recording.id).tracks
    assert tracks.loc[3, ["x_px", "y_px", "status"]].tolist() == [30, 50, "manual"]


def test_stored_recording_keeps_frames_result_and_corrections(library):
    assert_stored_frames(library, *library.list_recordings())


def test_archive_keeps_stored_timeline(library, tmp_path):
    with (tmp_path / "bean.zip").open("wb") as file:
        write_archive(library, [recording.id for recording in library.list_recordings()], file)
    assert_stored_frames(library, library.add_from_path(tmp_path / "bean.zip"))


def test_tracking_job_reads_stored_timeline(library, monkeypatch):
    (recording,) = library.list_recordings()
    tracking, tips = library.get_tracking(recording.id), []
    monkeypatch.setattr(
        track, "track_frames", lambda frames, *_: tips.extend(find_tip(frame.grey()) for frame in frames) or tracking
    )
    run_tracking_job(recording, lambda *_: None)
    assert tips == STORED_TIPS


def test_new_reading_has_true_order_and_other_tracking_key(library):
    (recording,) = library.list_recordings()
    clip = reread_clip_metadata(recording.source, "shoots", recording.clip)
    frames = open_recording_frames(recording.source, clip)
    assert [find_tip(frame.grey()) for frame in frames] == [(30, 50 - 4 * day) for day in range(6)]
    assert clip.times_s == tuple(86400 * day for day in range(6))
    assert map_frame_indices(recording.clip.timeline, clip.timeline) == [3, 4, 5, 0, 1, None, 2]
    assert compute_tracking_key(clip, recording.setup) != compute_tracking_key(recording.clip, recording.setup)


@pytest.mark.parametrize("extra_name", ["overview.bmp", "overview.webp", "overview"])
def test_linked_directory_with_newly_supported_image_keeps_stored_frames(library, tmp_path, extra_name):
    (stored,) = library.list_recordings()
    source = shutil.copytree(stored.source, tmp_path / "linked")
    fingerprint = compute_source_fingerprint(source)  # as format 1 computed it, also with the extra image
    Image.new("L", (9, 9)).save(source / extra_name, None if "." in extra_name else "png")
    assert compute_source_fingerprint(source) != fingerprint
    library.recording_store.update_linked_source(stored.id, source, fingerprint)
    assert_stored_frames(library, library.get_recording(stored.id))
    assert _is_unchanged_since_format_1(library.get_recording(stored.id))

    library.relink_source(stored.id, str(source.rename(tmp_path / "moved")))
    with (tmp_path / "bean.zip").open("wb") as file:
        write_archive(library, [stored.id], file)
    assert_stored_frames(library, library.add_from_path(tmp_path / "bean.zip"))
