from contextlib import closing

import pytest

from plantweb.corrections import AddShoot, Move, TrackOn
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.model.tracks import Point


@pytest.fixture
def recording_id(library, video, add_static_result):
    return add_static_result(library, library.add_from_path(video).id, Point(50, 60))


def get_x_positions(library, recording_id, track):
    return library.get_analysis(recording_id).tracks.query(f"track == {track}").x_px.tolist()


def test_correction_job_survives_restart_and_runs_once(
    library, recording_id, submit_edits, worker_command, wait_until, tmp_path
):
    submit_edits(
        recording_id, Move(1, 30, 7, 7), TrackOn(1, 10, 100, 60), AddShoot(20, 200, 90), AddShoot(0, 5, 5), "undo"
    )
    assert library.get_correction_job_status(recording_id).state == JobState.QUEUED and get_x_positions(
        library, recording_id, 1
    )[9:12] == [
        50,
        100,
        50,
    ]
    revision = library.get_revision(recording_id)
    with closing(Library(library.root)) as reopened:
        reopened.start_workers(1, worker_command)
        wait_until(lambda: not reopened.get_correction_job_status(recording_id))
    assert library.get_revision(recording_id) == revision + 2
    assert submit_edits(
        recording_id, "undo", "undo", "redo", "redo", revision=revision
    ) == [] and not library.get_correction_job_status(recording_id)
    assert get_x_positions(library, recording_id, 1) == [50] * 10 + [*range(100, 120), 7, *range(121, 130)]
    assert get_x_positions(library, recording_id, 2) == list(range(180, 220))
    assert len((tmp_path / "follows").read_text().split()) == 2


def test_correction_job_bypasses_running_job_and_reports_failure(
    library, recording_id, video, set_tips, submit_edits, worker_command, wait_until, tmp_path
):
    library.start_workers(1, worker_command)
    slow_id = set_tips(library, library.add_from_path(video).id, Point(9, 9), name="slow").id
    library.start_tracking(slow_id)
    wait_until(lambda: library.get_job_status(slow_id).progress)
    submit_edits(recording_id, TrackOn(1, 10, 100, 60), TrackOn(1, 20, 30, 13))
    wait_until(lambda: not library.get_correction_job_status(recording_id).is_active)
    assert (
        library.get_correction_job_status(recording_id).error == "That is too dark."
        and "too dark" in library.get_audit_log(recording_id)[-1].text
    )
    assert get_x_positions(library, recording_id, 1)[19:22] == [109, 30, 111]
    assert library.get_job_status(slow_id).state == JobState.RUNNING
    (tmp_path / "go").touch()
    wait_until(lambda: library.get_job_status(slow_id).state == JobState.DONE)
    assert len(set((tmp_path / "follows").read_text().split())) == 1
    submit_edits(recording_id, "undo")
    assert library.get_correction_job_status(recording_id) is None


def test_corrections_and_another_owners_tracking_take_turns(
    library, video, add_static_result, set_tips, submit_edits, worker_command, wait_until, tmp_path
):
    corrected_id = add_static_result(library, library.add_from_path(video, owner="ada").id, Point(50, 60))
    (tmp_path / "correct on").touch()
    submit_edits(corrected_id, *(TrackOn(1, frame, 100, 60) for frame in range(12)))
    library.start_workers(1, worker_command)
    wait_until(lambda: library.get_correction_job_status(corrected_id).state is JobState.RUNNING)
    tracked_id = set_tips(library, library.add_from_path(video, owner="ben").id, Point(9, 9)).id
    assert library.start_tracking(tracked_id).queue_index <= 1
    (tmp_path / "correct on").unlink()
    wait_until(lambda: library.get_job_status(tracked_id).state is JobState.DONE)
    wait_until(lambda: not library.get_correction_job_status(corrected_id))
