"""Fine-tuning jobs, whose training is a stub in the scripted worker, and tracking with their weights."""

from contextlib import closing
from dataclasses import replace

import pytest

from plantweb.corrections import Label, Move
from plantweb.errors import InputError
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.classroom.roster import User
from plantweb.library.jobs import tasks
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.library.storage.backup import backup_library
from plantweb.model.tracks import Point
from plantweb.pipeline import track


@pytest.fixture
def corrected_id(library, video, add_static_result, submit_edits):
    id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
    submit_edits(id, Move(1, 2, 7, 7))
    return id


def list_states(library):
    return [status.state for _, status in library.list_fine_tuning_jobs()]


def test_candidates_are_corrected_or_approved(library, video, corrected_id, add_static_result, submit_edits):
    library.add_from_path(video)
    id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
    submit_edits(id, Label(1, "Bean"))
    assert [recording.id for recording in library.list_training_candidates()] == [corrected_id]
    library.submit_review(id, "approved", "", "Ada", library.get_revision(id))
    assert [recording.id for recording in library.list_training_candidates()] == [id, corrected_id]


def test_job_survives_restart_and_its_weights_are_used_and_backed_up(
    library, corrected_id, worker_command, wait_until, tmp_path, monkeypatch
):
    library.start_fine_tuning([corrected_id], " Beans ", "Ada")
    assert list_states(library) == [JobState.QUEUED] and library.list_weights_names("shoots") == {}
    library.close()
    with closing(Library(library.root)) as restarted:
        restarted.start_workers(1, worker_command)
        wait_until(lambda: list_states(restarted) == [JobState.DONE])
    ((sha256, name),) = library.list_weights_names("shoots").items()
    assert name == "Beans" and library.list_weights_names("roots") == {}

    recording = library.get_recording(corrected_id)
    recording = library.update_setup(corrected_id, replace(recording.setup, weights=sha256))
    assert recording.weights_path.read_text() == "39 tracked, 1 manual"

    def report_weights(frames, tips, progress, weights, **options):
        raise InputError(weights.read_text())

    monkeypatch.setattr(track, "run_default_apex_tracker", report_weights)
    with pytest.raises(InputError, match="1 manual"):
        tasks.run_tracking_job(recording, lambda done, total: None)
    backup_library(library, tmp_path / "backup")
    with closing(Library(tmp_path / "backup")) as backup:
        assert backup.get_recording(corrected_id).weights_path and list_states(backup) == [JobState.DONE]

    library.delete_fine_tuning_job(library.list_fine_tuning_jobs()[0][0].id)
    assert not any((library.root / "weights").iterdir())
    with pytest.raises(InputError, match="Choose others in Set up"):
        tasks.run_tracking_job(recording, lambda done, total: None)


def test_running_job_reports_progress_and_can_be_canceled(library, corrected_id, worker_command, wait_until, tmp_path):
    (tmp_path / "train on").touch()
    first, _ = (library.start_fine_tuning([corrected_id], name) for name in ("First", "Second"))
    library.start_workers(1, worker_command)
    wait_until(lambda: library.list_fine_tuning_jobs()[0][1].progress == 0.5)
    assert list_states(library) == [JobState.RUNNING, JobState.QUEUED]
    library.delete_fine_tuning_job(first.id)
    (tmp_path / "train on").unlink()
    wait_until(lambda: list_states(library) == [JobState.DONE])
    assert list(library.list_weights_names("shoots").values()) == ["Second"]


def test_job_fails_if_its_recording_is_deleted(library, corrected_id, worker_command, wait_until):
    library.start_fine_tuning([corrected_id], "Beans")
    library.delete_recording(corrected_id)
    library.start_workers(1, worker_command)
    assert "no longer in the library" in wait_until(lambda: library.list_fine_tuning_jobs()[0][1].error)


def test_invalid_requests_are_rejected(library, corrected_id, video):
    library.start_fine_tuning([corrected_id], "Beans")
    for ids, name, cause in (
        ([corrected_id], " ", "a name of 1 to"),
        ([corrected_id], "Beans", "already"),
        ([], "Peas", "at least one recording"),
        ([library.add_from_path(video).id], "Peas", "has no tracking result"),
    ):
        with pytest.raises(InputError, match=cause):
            library.start_fine_tuning(ids, name)
    student = AuthorizedLibrary(library, User("Ann", "a" * 32))
    with pytest.raises(InputError, match="Only a reviewer"):
        student.start_fine_tuning([corrected_id], "Peas")
    with pytest.raises(InputError, match="Only a reviewer"):
        student.delete_fine_tuning_job(library.list_fine_tuning_jobs()[0][0].id)
    assert list_states(library) == [JobState.QUEUED]
