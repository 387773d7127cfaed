"""Recordings that an earlier version of the tracker has tracked."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from plantweb import apex
from plantweb.corrections import Move
from plantweb.library.jobs.status import JobState
from plantweb.library.jobs.upgrade_retry import retry_after_upgrade
from plantweb.library.service import Library
from plantweb.model.tracks import Point

LATER_VERSION = "a later one"
LATER_WORKER_SCRIPT = f"""import runpy, sys, plantweb.apex
plantweb.apex.APEX_TRACKER_VERSION = {LATER_VERSION!r}
runpy.run_path(sys.argv.pop(1))"""


@pytest.fixture(params=["generated", "format 1"])
def approved_recording(request, library, video, add_static_result, submit_edits, monkeypatch, tmp_path):
    """A library, and the id of a corrected and approved recording in it whose tracker version is outdated."""
    if request.param == "generated":
        id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
        submit_edits(id, Move(1, 2, 7, 7))
        assert library.get_upgrade_status(id) is None
    else:
        library = Library(shutil.copytree(Path(__file__).parents[1] / "format_1", tmp_path / "format_1"))
        (id,) = (recording.id for recording in library.list_recordings() if recording.setup.name == "Pea")
    library.submit_review(id, "approved", "", "Ada", library.get_revision(id))
    monkeypatch.setattr(apex, "APEX_TRACKER_VERSION", LATER_VERSION)
    with closing(library):
        yield library, id


def test_outdated_result_keeps_corrections_and_approval_unless_upgraded(approved_recording):
    library, id = approved_recording
    table, corrections = library.get_tracking(id).table, library.list_corrections(id)
    retry_after_upgrade(library.root, library.database)
    library.update_setup(id, setup := library.get_recording(id).setup)
    assert library.start_tracking(id).state == JobState.DONE
    assert library.get_upgrade_status(id).state == JobState.IDLE and library.get_review(id).state == "approved"

    calibration = replace(setup.calibration, mm_per_px=0.3)
    changes = {"name": "Other", "view": "top", "is_stabilized": False, "target_kinds": ("auto",), "keyframes": ((),)}
    library.update_setup(id, replace(setup, calibration=calibration, bases=(Point(9, 9),), **changes))
    assert library.start_tracking(id).state == JobState.DONE
    assert library.get_tracking(id).table.equals(table) and library.list_corrections(id) == corrections


def test_upgrade_reapplies_corrections_and_clears_approval(approved_recording, worker_command, wait_until):
    library, id = approved_recording
    corrections = library.list_corrections(id)
    assert library.start_tracking(id, upgrade=True).is_active and library.get_review(id).state == "approved"
    python, *arguments = worker_command
    library.start_workers(1, (python, "-c", LATER_WORKER_SCRIPT, *arguments))
    wait_until(lambda: not library.get_job_status(id).is_active)
    assert library.get_upgrade_status(id) is None
    assert library.get_audit_log(id)[-1].text == "Tracked again." and library.get_review(id).state == "open"
    assert [correction.kind for correction in library.list_corrections(id)] == [item.kind for item in corrections]


def test_failed_upgrade_is_reported_and_not_retried(approved_recording, worker_command, wait_until):
    library, id = approved_recording
    table = library.get_tracking(id).table
    library.update_setup(id, replace(library.get_recording(id).setup, name="refuse"))
    library.start_tracking(id, upgrade=True)
    library.start_workers(1, worker_command)
    assert wait_until(lambda: library.get_upgrade_status(id).error) == "This cannot be tracked."
    (library.root / "code-version.txt").unlink()
    retry_after_upgrade(library.root, library.database)
    assert library.get_upgrade_status(id).state == JobState.FAILED
    assert library.get_job_status(id).state == JobState.DONE and library.get_tracking(id).table.equals(table)
