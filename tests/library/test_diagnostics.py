"""Bugs, crashes and upgrades in the app's worker processes, and the log."""

import errno
import os
import re
import sys
from contextlib import closing

import pytest

import plantweb
from plantweb import diagnostics
from plantweb.corrections import Move, TrackOn
from plantweb.diagnostics import capture_error, compute_code_version, report_error
from plantweb.errors import InternalError
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.classroom.roster import User
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.jobs import upgrade_retry
from plantweb.library.jobs.status import JobState
from plantweb.library.jobs.upgrade_retry import CODE_VERSION_FILE_NAME
from plantweb.library.review import summaries
from plantweb.library.service import Library
from plantweb.model.tracks import Point
from plantweb.workers.process import DEFAULT_WORKER_COMMAND, WorkerFailureError, WorkerProcess

BUG_MESSAGE = "This is a fault in plantweb, not in your file (TypeError)."


def test_log_entry_has_time_version_and_traceback_and_is_rotated(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "MAX_LOG_BYTES", 2000)
    for index in range(50):
        message = report_error(TypeError(f"bug {index} %s \udc80"), tmp_path, "Context")
    assert message == f"{BUG_MESSAGE} The details are in {tmp_path / 'plantweb.log'}."
    assert {path.name: path.stat().st_size <= 2000 for path in tmp_path.iterdir()} == {
        "plantweb.log": True,
        "plantweb.log.1": True,
    }
    pattern = rf"\d{{4}}-\d\d-\d\dT[\d:]+Z plantweb {plantweb.__version__}\+\w+ \(.*av .*\)\nContext\nTypeError: bug 49"
    assert re.search(pattern, (tmp_path / "plantweb.log").read_text())


def test_unwritable_log_falls_back_to_standard_error(tmp_path, capsys):
    (tmp_path / "plantweb.log").mkdir()
    message = report_error(TypeError("injected bug"), tmp_path, "Context")
    assert message == f"{BUG_MESSAGE} The log could not be written, so the details went to standard error."
    assert "TypeError: injected bug" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "expected_text"),
    [
        (OSError(errno.ENOSPC, "No space"), "could not be read or written (No space)"),
        (FileNotFoundError(errno.ENOENT, "No such file", "a.npz"), "could not be read or written (No such file)"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "ran out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried"), "ran out of memory"),
        (OSError("encoder error -2"), "a fault in plantweb, not in your file (OSError)"),
        (OSError(errno.EBADF, "Bad file descriptor"), "a fault in plantweb, not in your file (OSError)"),
    ],
)
def test_report_error_names_the_disk_or_memory_only_when_they_failed(tmp_path, error, expected_text):
    for variant in (error, capture_error(error)):
        assert expected_text in report_error(variant, tmp_path, "Context")


def test_code_version_covers_every_package_file_and_the_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "__file__", str(tmp_path / "diagnostics.py"))
    compute_version = compute_code_version.__wrapped__
    versions = [compute_version()]
    for name in ("__pycache__/a.pyc", "media/video.py", "apex/weights.onnx"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
        versions.append(compute_version())
    monkeypatch.setattr(diagnostics, "describe_environment", lambda: "av 99")
    versions.append(compute_version())
    assert versions[0] == versions[1] and len(set(versions)) == 4


def test_worker_process_reports_the_observed_signal_and_logs_both_crashes(tmp_path):
    with (
        closing(WorkerProcess(DEFAULT_WORKER_COMMAND, 0, 60, tmp_path)) as worker,
        pytest.raises(WorkerFailureError) as raised,
    ):
        worker.call(exec, "import os; os.kill(os.getpid(), 9)")
    assert str(raised.value) == (
        "Work on this recording stopped unexpectedly, twice: its process was ended by SIGKILL. "
        f"The details are in {tmp_path / 'plantweb.log'}."
    )
    assert (tmp_path / "plantweb.log").read_text().count("crashed: its process was ended by SIGKILL") == 2


def test_worker_process_that_cannot_import_is_a_bug_and_not_a_crash(tmp_path):
    command = sys.executable, "-c", "import plantweb.missing"
    with (
        closing(WorkerProcess(command, 0, 60, tmp_path)) as worker,
        pytest.raises(InternalError, match="fault in plantweb"),
    ):
        worker.call(os.getpid)


def test_decoder_bug_is_not_retried_or_recorded_against_the_file(library, video, worker_command, wait_until, tmp_path):
    (tmp_path / "bug").touch()
    library.start_workers(1, worker_command)
    upload = library.uploads.create_from_path(video)
    with pytest.raises(InternalError) as raised:
        library.add_upload(upload)
    assert str(raised.value) == f"{BUG_MESSAGE} The details are in {library.root / 'plantweb.log'}."
    assert len((tmp_path / "bugs").read_text().split()) == 1
    assert "in open_video" in (library.root / "plantweb.log").read_text()
    with closing(Library(library.root)) as other:  # decodes in this process, and makes no previews
        recording = other.add_upload(upload)
    with pytest.raises(InternalError):
        library.get_preview(recording.id, 0)
    with pytest.raises(InternalError, match=r"mark each tip yourself\. This is a fault in plantweb"):
        wait_until(lambda: library.poll_proposed_tips(recording.id))
    assert not list(recording.directory.glob("faults-*"))
    (tmp_path / "bug").unlink()
    assert library.get_preview(recording.id, 0).startswith(b"\xff\xd8")


def test_failed_jobs_are_retried_only_after_an_upgrade(
    library, video, set_tips, worker_command, wait_until, tmp_path, monkeypatch
):
    def serve_until_finished():
        with closing(Library(library.root)) as reopened:
            reopened.start_workers(1, worker_command)
            wait_until(lambda: not any(reopened.get_job_status(id).is_active for id in ids))
        return [library.get_job_status(id).state for id in ids]

    names = "fine", "memory", "cancelled"
    ids = [
        set_tips(library, library.add_from_path(video, owner="ada").id, Point(x, 9), name=n).id
        for x, n in enumerate(names, 1)
    ]
    for id in ids:
        library.start_tracking(id)
    library.cancel_tracking(ids[2])
    (tmp_path / "bug").touch()
    assert serve_until_finished() == ["failed", "failed", "cancelled"]
    assert library.get_job_status(ids[0]).error == f"{BUG_MESSAGE} The details are in {library.root / 'plantweb.log'}."
    assert AuthorizedLibrary(library, User("Ada", "ada")).get_job_status(ids[0]).error == (
        f"{BUG_MESSAGE} Tell your instructor: the details are in plantweb.log on the server."
    )
    assert library.get_job_status(ids[1]).error.startswith("plantweb ran out of memory")
    assert len((tmp_path / "bugs").read_text().split()) == 1

    (tmp_path / "bug").unlink()
    assert serve_until_finished() == ["failed", "failed", "cancelled"]
    monkeypatch.setattr(upgrade_retry, "compute_code_version", lambda: "another version")
    assert serve_until_finished() == ["done", "failed", "cancelled"]


def test_failures_written_by_version_0_1_0_are_retried(library, video, set_tips, worker_command, wait_until):
    recording = set_tips(library, library.add_from_path(video).id, Point(5, 5))
    library.start_tracking(recording.id)
    library.database.execute("UPDATE jobs SET state = 'failed', error = 'Memory may be short, or the file damaged'")
    (recording.directory / "faults-0.1.0.txt").write_text("preview 0\n")
    library.start_workers(1, worker_command)
    wait_until(lambda: not library.get_job_status(recording.id).is_active)
    assert library.get_job_status(recording.id).state is JobState.DONE
    assert library.get_preview(recording.id, 0) and not list(recording.directory.glob("faults-*"))


def test_failed_correction_is_retried_unless_history_continues(
    library, video, add_static_result, submit_edits, worker_command, wait_until, tmp_path
):
    latest, superseded = ids = [
        add_static_result(library, library.add_from_path(video).id, Point(50, 60)) for _ in range(2)
    ]
    for id in ids:
        submit_edits(id, TrackOn(1, 10, 100, 60))
    (tmp_path / "bug").touch()
    with closing(Library(library.root)) as earlier_library:
        earlier_library.start_workers(1, worker_command)
        wait_until(lambda: not any(earlier_library.get_correction_job_status(id).is_active for id in ids))
    assert (
        library.get_correction_job_status(latest).error
        == f"{BUG_MESSAGE} The details are in {library.root / 'plantweb.log'}."
    )
    assert library.get_audit_log(latest)[-1].text.endswith(
        f"{BUG_MESSAGE} The details are in the library's plantweb.log."
    )
    submit_edits(superseded, Move(1, 30, 7, 7))
    revision = library.get_revision(superseded)

    (tmp_path / "bug").unlink()
    (library.root / CODE_VERSION_FILE_NAME).write_text("an earlier version")
    library.start_workers(1, worker_command)
    wait_until(lambda: not library.get_correction_job_status(latest))
    assert library.get_analysis(latest).tracks.x_px.tolist()[9:13] == [50, 100, 101, 102]
    assert library.get_revision(superseded) == revision


def test_recording_summary_reports_a_bug_without_caching_it(library, add_shoots, monkeypatch):
    recordings = [library.get_recording(add_shoots("Bean", 1.0))]
    with monkeypatch.context() as patch:
        patch.setattr(summaries, "build_trait_table", None)
        left_out = compare_stored_recordings(library, recordings, "shoots").left_out
    assert f"{BUG_MESSAGE} The details are in the library's plantweb.log." in left_out.to_numpy()
    assert "in get_recording_summary" in (library.root / "plantweb.log").read_text()
    assert len(compare_stored_recordings(library, recordings, "shoots").plants) == 1
