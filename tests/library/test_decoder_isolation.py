"""The library decodes only in worker processes, and survives their crashes and hangs."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import psutil
import pytest

from plantweb.errors import InputError
from plantweb.library.export.exporter import export_library_files
from plantweb.library.jobs.status import JobState
from plantweb.library.jobs.tasks import run_tracking_job
from plantweb.library.service import Library
from plantweb.library.storage.decoder_failures import MAX_DECODER_FAILURES, record_decoder_failures
from plantweb.media import open_frames
from plantweb.media.images import image_sequence
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.synthetic.examples import write_root_example
from plantweb.workers import pool as workers_pool
from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.process import WorkerFailureError


@pytest.fixture
def bad_video(video, tmp_path):
    return Path(shutil.copy(video, tmp_path / "bad.mp4"))


@pytest.fixture
def read_failed_pids(tmp_path):
    """A function that returns the ids of the processes that have crashed or hung."""
    path = tmp_path / "faults"
    return lambda: [int(pid) for pid in path.read_text().split()] if path.exists() else []


def test_server_process_decodes_nothing(library, video, add_static_result, worker_command, monkeypatch, tmp_path):
    write_root_example(tmp_path / "scans")
    library.start_workers(1, worker_command)
    with monkeypatch.context() as patched:
        patched.delattr(av, "open")
        patched.delattr(image_sequence, "ImageSequenceFrames")
        id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
        jpegs = library.get_preview(id, 30, flipped=True), library.render_region(id, 3, (0, 0, 99, 99), 50)
        names = ["video.mp4", "report.html", "recording.zip"]
        overlay, report, archive = export_library_files(library, id, names, tmp_path / "out")
        assert library.add_from_path(archive).clip == library.get_recording(id).clip
        roots = library.add_from_path(tmp_path / "scans", "roots").id
        assert len(library.propose_sources(roots)) == 2
        assert library.add_rig_image(
            roots, library.uploads.create_from_path(min((tmp_path / "scans").iterdir()))
        ).rig_image_path.exists()
    assert all(jpeg.startswith(b"\xff\xd8") for jpeg in jpegs)
    assert len(open_frames(overlay)) == 40 and "data:image/jpeg" in report.read_text()


def test_upload_that_crashes_decoder_is_rejected(library, video, bad_video, worker_command, read_failed_pids, tmp_path):
    (tmp_path / "crash bad").touch()
    library.start_workers(1, worker_command)
    with pytest.raises(InputError, match="stopped unexpectedly"):
        library.add_from_path(bad_video)
    assert len(read_failed_pids()) == 2
    assert [library.add_from_path(video)] == library.list_recordings()


def test_hung_decoder_blocks_no_other_call_and_is_not_retried_after_restart(
    library, video, bad_video, set_tips, worker_command, read_failed_pids, wait_until, monkeypatch, tmp_path
):
    monkeypatch.setattr(workers_pool, "SLOW_CALL_THRESHOLD_S", 0.1)
    with closing(Library(library.root)) as other_library:  # so that `library` prefetches no previews
        hanging_ids, good_id = (
            [other_library.add_from_path(bad_video).id for _ in range(2)],
            other_library.add_from_path(video).id,
        )
    (tmp_path / "hang bad").touch()
    library.start_workers(1, worker_command)
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(library.get_preview, id, 0) for id in hanging_ids]
        wait_until(lambda: len(read_failed_pids()) == 2)
        assert library.get_preview(good_id, 0)
        library.start_tracking(set_tips(library, good_id, Point(1, 2)).id)
        wait_until(lambda: library.get_job_status(good_id).state is JobState.DONE)
        assert not any(future.done() for future in futures)
        for worker in library.decoder_pool._workers:
            worker.process.stall_timeout_s = 0
        for future in futures:
            with pytest.raises(InputError, match="got stuck, and was stopped"):
                future.result()
    assert not any(map(psutil.pid_exists, read_failed_pids()))
    library.close()
    with closing(Library(library.root)) as reopened:
        with pytest.raises(InputError, match="not tried again"):
            reopened.get_preview(hanging_ids[0], 0)
        assert reopened.get_preview(hanging_ids[0], 20)


def test_recording_is_blocked_after_max_decoder_failures(library, video):
    recording = library.add_from_path(video)
    stored = library.get_preview(recording.id, 0)
    for frame in range(MAX_DECODER_FAILURES):
        with pytest.raises(WorkerFailureError), record_decoder_failures(recording, f"preview {20 + frame}"):
            raise WorkerFailureError
    with pytest.raises(InputError, match="not tried again"):
        library.get_preview(recording.id, 39)
    assert library.get_preview(recording.id, 0) == stored


def test_progress_error_cancels_call_and_keeps_process(library, video, worker_command):
    recording = library.add_from_path(video)

    def raise_page_closed(done, total):
        raise InputError("The page was closed.")

    with closing(ProcessPool(PoolSettings())) as pool:
        pool.start(worker_command)
        pid = pool.call(os.getpid)
        with pytest.raises(InputError, match="stopped before"):
            pool.call(run_tracking_job, replace(recording, setup=Setup(name="slow")), progress=raise_page_closed)
        assert pool.call(os.getpid) == pid
