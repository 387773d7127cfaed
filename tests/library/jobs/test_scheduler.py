from contextlib import closing
from itertools import pairwise

import numpy as np
import psutil
import pytest

from plantweb.errors import InputError
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.jobs import queue as jobs_queue
from plantweb.library.jobs.queue import MIN_FRAME_COST_PIXELS
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.media.encoding import write_video
from plantweb.model.tracks import Point
from plantweb.workers import process


@pytest.fixture
def enqueue_job(library, video, set_tips):
    """A function that adds a recording and starts tracking it. Its name selects the scripted worker's behavior."""

    def add_job(name, owner="", source=video):
        id = library.add_from_path(source, owner=owner).id
        set_tips(library, id, Point(10 * len(library.list_recordings()), 60), name=name)
        library.start_tracking(id)
        return id

    return add_job


@pytest.fixture
def read_run_pids(tmp_path):
    """A function that returns the process id of each tracking run so far."""
    return lambda: [int(pid) for pid in (tmp_path / "runs").read_text().split()]


def test_start_tracking_requires_tip(library, video):
    with pytest.raises(InputError, match="tip"):
        library.start_tracking(library.add_from_path(video).id)


def test_scheduler_reuses_worker_and_replaces_it_after_crash(
    library, enqueue_job, worker_command, wait_until, read_run_pids
):
    ids = [enqueue_job(name) for name in ("fine", "refuse", "crash", "fine")]
    assert [library.start_tracking(id).queue_index for id in ids] == [0, 1, 2, 3]
    library.start_workers(1, worker_command)
    wait_until(lambda: not library.get_job_status(ids[-1]).is_active)
    jobs = [library.get_job_status(id) for id in ids]
    assert [job.state for job in jobs] == ["done", "failed", "failed", "done"]
    assert jobs[1].error == "This cannot be tracked."
    assert "stopped unexpectedly" in jobs[2].error
    first, second, crashed, crashed_again, last = read_run_pids()
    assert first == second == crashed != crashed_again != last
    assert set(library.get_tracking(ids[-1]).table.x_px) == {40}


def test_job_reports_progress_and_can_be_canceled_and_restarted(
    library, enqueue_job, worker_command, wait_until, read_run_pids, tmp_path
):
    library.start_workers(1, worker_command)
    id, waiting = enqueue_job("slow"), enqueue_job("fine")
    assert wait_until(lambda: library.get_job_status(id).remaining_s) > 0
    assert library.get_job_status(id).state == JobState.RUNNING and 0 < library.get_job_status(id).progress < 1
    library.cancel_tracking(waiting)
    library.cancel_tracking(id)
    assert library.get_job_status(id).state == library.get_job_status(waiting).state == JobState.CANCELLED
    library.start_tracking(id)
    wait_until(lambda: len(read_run_pids()) == 2)
    (tmp_path / "go").touch()
    wait_until(lambda: not library.get_job_status(id).is_active)
    assert library.get_job_status(id).state == JobState.DONE
    first, second = read_run_pids()
    assert first == second


def test_scheduler_kills_unresponsive_job_and_retries_killed_job(
    library, enqueue_job, worker_command, wait_until, read_run_pids, tmp_path, monkeypatch
):
    monkeypatch.setattr(process, "CANCEL_TIMEOUT_S", 0.1)
    unresponsive_id, slow_id = enqueue_job("deaf"), enqueue_job("slow")
    library.start_workers(1, worker_command)
    wait_until(lambda: (tmp_path / "runs").exists() and read_run_pids())
    library.cancel_tracking(unresponsive_id)
    wait_until(lambda: library.get_job_status(slow_id).progress)
    assert not psutil.pid_exists(read_run_pids()[0])
    psutil.Process(read_run_pids()[1]).kill()
    (tmp_path / "go").touch()
    wait_until(lambda: not library.get_job_status(slow_id).is_active)
    assert (
        library.get_job_status(unresponsive_id).state,
        library.get_job_status(slow_id).state,
        len(read_run_pids()),
    ) == (
        "cancelled",
        "done",
        3,
    )


def test_queue_index_follows_round_robin_by_owner(library, enqueue_job, worker_command, wait_until):
    ada = [enqueue_job("slow", "ada") for _ in range(3)]
    ben = [enqueue_job("slow", "ben") for _ in range(2)]
    assert [library.get_job_status(id).queue_index for id in ada + ben] == [0, 2, 4, 1, 3]
    library.start_workers(1, worker_command)
    wait_until(lambda: library.get_job_status(ada[0]).progress)
    late_id = enqueue_job("slow", "cem")
    expected_order = [ben[0], ada[1], late_id, ben[1], ada[2]]
    assert [library.get_job_status(id).queue_index for id in expected_order] == list(range(5))
    for running, next_id in pairwise([ada[0], *expected_order]):
        library.cancel_tracking(running)
        wait_until(lambda id=next_id: library.get_job_status(id).state is JobState.RUNNING)


def test_start_tracking_enforces_student_and_total_limits(library, enqueue_job, monkeypatch):
    monkeypatch.setattr(jobs_queue, "MAX_JOBS_PER_STUDENT", 2)
    monkeypatch.setattr(jobs_queue, "MAX_QUEUED_JOBS", 5)
    first, _ = enqueue_job("fine", "ada"), enqueue_job("fine", "ada")
    with pytest.raises(InputError, match="You have 2 recordings waiting"):
        enqueue_job("fine", "ada")
    rejected_id = library.list_recordings()[0].id
    for _ in range(3):
        enqueue_job("fine")
    with pytest.raises(InputError, match="5 recordings are waiting"):
        enqueue_job("fine", "ben")
    library.cancel_tracking(first)
    assert library.start_tracking(rejected_id).state is JobState.QUEUED


def test_long_and_short_jobs_do_not_block_each_other(
    library, enqueue_job, worker_command, wait_until, monkeypatch, tmp_path
):
    monkeypatch.setattr(jobs_queue, "LONG_JOB_THRESHOLD_PIXELS", 50 * MIN_FRAME_COST_PIXELS)
    write_video(longer := tmp_path / "longer.mp4", np.zeros((60, 240, 320, 3), np.uint8))
    long, waiting, short = enqueue_job("slow", source=longer), enqueue_job("fine", source=longer), enqueue_job("fine")
    assert [library.get_job_status(id).queue_index for id in (long, waiting, short)] == [0, 1, 0]
    library.start_workers(1, worker_command)
    wait_until(lambda: library.get_job_status(short).state is JobState.DONE and library.get_job_status(long).progress)
    endless = enqueue_job("slow")
    library.cancel_tracking(long)
    wait_until(
        lambda: library.get_job_status(waiting).state is JobState.DONE and library.get_job_status(endless).progress
    )


def test_interrupted_job_resumes_after_restart(
    library, enqueue_job, worker_command, wait_until, read_run_pids, tmp_path
):
    library.start_workers(1, worker_command)
    id = enqueue_job("slow")
    wait_until(lambda: library.get_job_status(id).progress)
    library.close()
    assert not psutil.pid_exists(read_run_pids()[0])
    (tmp_path / "go").touch()
    with closing(Library(library.root)) as reopened:
        reopened.start_workers(1, worker_command)
        wait_until(lambda: not reopened.get_job_status(id).is_active)
        assert reopened.get_job_status(id).state == JobState.DONE


def test_new_tips_and_erasure_cancel_running_job(library, enqueue_job, worker_command, wait_until, set_tips):
    library.start_workers(1, worker_command)
    changed, deleted, last = enqueue_job("slow"), enqueue_job("slow"), enqueue_job("fine")
    wait_until(lambda: library.get_job_status(changed).progress)
    set_tips(library, changed, Point(300, 200))
    wait_until(lambda: library.get_job_status(deleted).progress)
    directory = library.get_recording(deleted).directory
    library.erase_recording(deleted)
    wait_until(lambda: not library.get_job_status(last).is_active)
    assert (library.get_job_status(changed).state, library.get_job_status(last).state) == (JobState.IDLE, JobState.DONE)
    assert not directory.exists()


def test_comparison_and_export_give_the_state_of_a_job_without_result(library, enqueue_job, worker_command, wait_until):
    def get_exclusion_reason():
        return compare_stored_recordings(library, library.list_recordings(), "shoots").left_out.reason.item()

    id = enqueue_job("refuse")
    assert get_exclusion_reason() == "This recording is still being tracked."
    library.start_workers(1, worker_command)
    wait_until(lambda: library.get_job_status(id).error)
    assert get_exclusion_reason() == "Tracking this recording failed."
    with pytest.raises(InputError, match="Tracking this recording failed"):
        RecordingExporter(library, id).get_table("tracks")
