"""Edit the timeline of a stored recording, or accept a new reading of its files."""

import json
from dataclasses import replace

import numpy as np
import pytest

from plantweb.corrections import Label, Move
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.jobs.status import JobState
from plantweb.library.storage.quota import StorageQuota
from plantweb.model.calibration import Calibration, Ruler
from plantweb.model.recording import compute_frame_times_s
from plantweb.model.timeline import TimelineEdit
from plantweb.model.tracks import Point

FRAMES = tuple(range(40))


def test_new_times_keep_result_and_corrections(library, video, add_static_result, submit_edits):
    id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
    library.update_setup(id, replace(library.get_recording(id).setup, calibration=Calibration(0.5, 60)))
    submit_edits(id, Move(1, 5, 52, 61))
    library.submit_review(id, "approved", "", "Dr X", library.get_revision(id))
    assert library.get_analysis(id).timeline.time_s.iloc[-1] == 39 * 60
    recording = library.edit_timeline(id, TimelineEdit(FRAMES, tuple(float(n * n) for n in FRAMES)))
    assert (recording.id, recording.setup.calibration) == (id, Calibration(0.5))
    assert library.get_analysis(id).timeline.time_s.iloc[-1] == 39 * 39
    assert (library.start_tracking(id).state, library.get_review(id).state) == (JobState.DONE, "open")
    assert library.list_corrections(id) == [Move(1, 5, 52, 61)]


def test_reordering_untracked_recording_replaces_it_and_keeps_marks_on_their_images(library, tmp_path, write_photos):
    old = library.add_from_path(write_photos(tmp_path / "pea", [f"{n}.png" for n in range(5)]))
    setup = replace(old.setup, tips=(Point(48, 47, 1),), bases=(Point(48, 60, 3),), trim=(1, 3), genotype="pgm")
    library.update_setup(old.id, setup, Ruler((Point(0, 0, 2), Point(50, 0, 2)), 10))
    with pytest.raises(InputError, match=r"tip is marked in 1\.png"):
        library.edit_timeline(old.id, TimelineEdit((0, 2)))
    preview = library.get_preview(old.id, 3)
    new = library.edit_timeline(old.id, TimelineEdit((3, 2, 1, 0)))
    assert library.list_recordings() == [new] and new.clip.names == ("3.png", "2.png", "1.png", "0.png")
    expected_marks = {"tips": (Point(48, 47, 2),), "bases": (Point(48, 60, 0),), "trim": (0, 2)}
    assert new.setup == replace(setup, calibration=Calibration(0.2), **expected_marks)
    assert [end.frame for end in new.ruler.ends] == [1, 1]
    assert library.get_preview(new.id, 0) == preview
    assert library.accept_timeline(new.id, library.propose_timeline(new.id)).clip.names == old.clip.names


def test_reordering_tracked_recording_adds_copy_with_labels_only(
    library, video, add_static_result, submit_edits, tmp_path
):
    id = add_static_result(library, library.add_from_path(video, owner="ann").id, Point(50, 60), Point(90, 60))
    submit_edits(id, Move(1, 5, 70, 80), Label(2, genotype="pgm"))
    quota = StorageQuota(library.recording_store, tmp_path / "no previews", lambda owner: {owner})
    used_bytes = quota.compute_used_bytes("ann")
    copy = library.edit_timeline(id, TimelineEdit(FRAMES[::-1]))
    assert (copy.title, copy.owner) == ("Bean 1 (new timeline)", "ann")
    assert quota.compute_used_bytes("ann") < used_bytes + 200
    assert library.get_job_status(copy.id).state is JobState.QUEUED
    assert library.list_corrections(id) == [Move(1, 5, 70, 80), Label(2, genotype="pgm")]
    with (tmp_path / "archive.zip").open("wb") as file:
        write_archive(library, [copy.id], file)
    assert import_archive(library, tmp_path / "archive.zip")[0].clip == copy.clip

    library.cancel_tracking(copy.id)
    add_static_result(library, copy.id, Point(50, 60, 39), Point(90, 60, 39))
    assert library.list_corrections(copy.id) == [Label(2, genotype="pgm")]
    assert library.get_labels(copy.id).genotype.tolist() == ["", "pgm"]


@pytest.mark.parametrize("removed_frame", [0, 7, 39])
def test_removing_frame_keeps_other_frames_intervals(library, video, removed_frame):
    recording = library.add_from_path(video)
    library.update_setup(recording.id, replace(recording.setup, calibration=Calibration(duration_s=39 * 60)))
    frames = tuple(frame for frame in FRAMES if frame != removed_frame)
    edited = library.edit_timeline(recording.id, TimelineEdit(frames))
    assert np.diff(compute_frame_times_s(edited.clip, edited.setup.calibration)) == pytest.approx(60 * np.diff(frames))


def test_new_video_is_not_read_again(library, video):
    assert library.is_timeline_checked(library.add_from_path(video).id)


def test_stored_order_stays_until_new_reading_is_accepted(library, tmp_path, write_photos):
    names = ["30-03-2025.png", "31-03-2025.png", "01-04-2025.png", "02-04-2025.png"]
    recording = library.add_from_path(write_photos(tmp_path / "pea", names))
    assert library.is_timeline_checked(recording.id)
    clip = {"width": 96, "height": 64, "frames": 4, "times_s": None, "card_start": None, "names": sorted(names)}
    library.database.execute("UPDATE recordings SET clip = ?", json.dumps(clip | {"sha256": recording.clip.sha256}))

    assert not library.is_timeline_checked(recording.id)
    proposal = library.propose_timeline(recording.id)
    assert library.get_recording(recording.id).clip.names == tuple(sorted(names))
    accepted = library.accept_timeline(recording.id, proposal)
    assert (accepted.clip.names, accepted.clip.times_s[-1]) == (tuple(names), 3 * 86400)
    assert library.is_timeline_checked(accepted.id)
