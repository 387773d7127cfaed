import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from plantweb.errors import InputError
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.model.tracks import Point


def test_tip_search_runs_once_and_leaves_setup_unchanged(
    library, video, worker_command, wait_until, set_tips, tmp_path
):
    id, deleted = library.add_from_path(video).id, library.add_from_path(video).id
    assert library.poll_proposed_tips(id) is library.poll_proposed_tips(deleted) is None
    library.delete_recording(deleted)
    set_tips(library, id, Point(1, 2))
    library.start_workers(1, worker_command)
    assert wait_until(lambda: library.poll_proposed_tips(id)) == (Point(12.5, 30, 39),)
    assert library.get_recording(id).setup.tips == (Point(1, 2),)
    assert len((tmp_path / "searches").read_text().split()) == 1
    with closing(Library(library.root)) as reopened:
        assert reopened.poll_proposed_tips(id) == (Point(12.5, 30, 39),)


def test_tip_search_crash_is_reported_and_does_not_block_tracking(
    library, video, worker_command, wait_until, set_tips, tmp_path
):
    id = library.add_from_path(video).id
    (tmp_path / "crash").touch()
    library.start_workers(1, worker_command)
    with pytest.raises(InputError, match="mark each tip yourself"):
        wait_until(lambda: library.poll_proposed_tips(id))
    with pytest.raises(InputError, match="mark each tip yourself"):
        wait_until(lambda: library.poll_proposed_tips(id))
    assert len((tmp_path / "searches").read_text().split()) == 2  # one retry, and none for the second poll
    set_tips(library, id, Point(1, 2))
    library.start_tracking(id)
    wait_until(lambda: library.get_job_status(id).state is JobState.DONE)


def test_tip_search_is_limited_per_owner_and_yields_to_marked_tips(
    library, video, worker_command, wait_until, set_tips, tmp_path
):
    ids = [library.add_from_path(video, owner="ada").id for _ in range(4)]
    (tmp_path / "search on").touch()
    assert [library.poll_proposed_tips(id) for id in ids[:3]] == [None] * 3
    with pytest.raises(InputError, match="too busy"):
        library.poll_proposed_tips(ids[3])
    library.start_workers(1, worker_command)
    wait_until(lambda: library.poll_proposed_tips(ids[0]) or (tmp_path / "searches").exists())
    for id in ids[2::-1]:
        set_tips(library, id, Point(1, 2))
    library.start_tracking(ids[1])
    wait_until(lambda: library.get_job_status(ids[1]).state is JobState.DONE)
    assert (tmp_path / "runs").read_text() == (tmp_path / "searches").read_text()


def test_tip_searches_of_a_class_take_turns_with_queued_tracking(library, video, worker_command, wait_until, set_tips):
    tracked_ids = [
        set_tips(library, library.add_from_path(video, owner="ada").id, Point(x, 9), name="slow").id for x in (1, 2, 3)
    ]
    for id in tracked_ids:
        library.start_tracking(id)
    searched_ids = [library.add_from_path(video, owner=f"student {number}").id for number in range(6)]

    def poll_all_tips():
        return [library.poll_proposed_tips(id) for id in searched_ids]

    library.start_workers(1, worker_command)
    wait_until(lambda: library.get_job_status(tracked_ids[0]).progress)
    assert poll_all_tips() == [None] * 6
    wait_until(lambda: poll_all_tips() and library.get_job_status(tracked_ids[2]).queue_index == 7)
    for id in tracked_ids[:2]:
        wait_until(lambda id=id: library.get_job_status(id).state is JobState.RUNNING)
        library.cancel_tracking(id)
    wait_until(lambda: all(poll_all_tips()))
    assert library.get_job_status(tracked_ids[2]).is_active


def test_poll_proposed_tips_waits_for_the_search_until_timeout(library, video, worker_command, wait_until):
    id = library.add_from_path(video).id
    start_s = time.monotonic()
    assert library.poll_proposed_tips(id, 0.1) is None and time.monotonic() - start_s >= 0.1
    library.start_workers(1, worker_command)
    with ThreadPoolExecutor(1) as executor:
        long_poll = executor.submit(library.poll_proposed_tips, id, 100)
        wait_until(lambda: library.poll_proposed_tips(id))
        assert long_poll.result(timeout=30) == (Point(12.5, 30, 39),)
