"""format_1/ and format_2/ are libraries of those formats. Never change them: every release must open them."""

import io
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from PIL import Image

from plantweb.library.archive.writer import write_archive
from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.classroom.roster import Classroom
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.library.storage.history import read_history

ENTRY_KINDS = {
    *("move", "track_on", "unusable", "add_shoot", "remove", "trim", "label"),
    *("split", "join", "swap", "reclass", "reparent", "add_root"),
    *("undo", "redo", "followed", "failed", "setup", "result", "approved", "returned", "imported"),
}


def copy_library(name, directory, statement, *values):
    """Copy the fixture `name`, and run `statement` on the copy before any plantweb code opens it."""
    root = shutil.copytree(Path(__file__).with_name(name), directory / "library")
    with closing(sqlite3.connect(root / "library.sqlite", autocommit=True)) as connection:
        connection.execute(statement, values)
    return root


@pytest.fixture(params=[1, 2], ids=["released", "pre-release format 2"])
def library(request, tmp_path):
    with closing(Library(copy_library("format_1", tmp_path, f"PRAGMA user_version = {request.param}"))) as library:
        yield library


@pytest.fixture
def recordings_by_name(library):
    return {recording.setup.name: recording for recording in library.list_recordings()}


def test_format_1_shoots_keep_corrections_calibration_and_review(library, recordings_by_name):
    pea = recordings_by_name["Pea"]
    assert library.get_job_status(pea.id).state == JobState.DONE
    assert (pea.ruler.mm_per_px, pea.setup.trim) == (0.5, (0, 4))
    analysis = library.get_analysis(pea.id)
    tracks = analysis.tracks[analysis.tracks.status != "lost"]
    assert tracks[["track", "time_s", "x_mm", "status"]].to_numpy().tolist() == [
        [1, 0, 5, "tracked"],
        [1, 120, 5.5, "tracked"],
        [1, 240, 10, "manual"],
        [1, 480, 7, "tracked"],
        [2, 0, 15, "tracked"],
        [2, 120, 15.5, "tracked"],
        [2, 240, 16, "tracked"],
        [2, 360, 18, "manual"],
        [2, 480, 19, "tracked"],
        [4, 0, 20, "manual"],
    ]
    assert analysis.summary.loc[0, ["name", "genotype", "treatment"]].tolist() == ["Left", "wild type", "dark"]
    review = library.get_review(pea.id)
    assert (review.state, review.note, review.author) == ("returned", "Check frame 2.", "Reviewer")
    assert library.get_acknowledged_number(pea.id, "tab Student 1") == 11
    assert Image.open(io.BytesIO(library.get_preview(pea.id, 2))).getpixel((5, 5))[0] == pytest.approx(90, abs=3)


def test_format_1_roots_keep_corrections_rig_image_and_approval(library, recordings_by_name):
    barley = recordings_by_name["Barley"]
    summary = library.get_analysis(barley.id).summary.fillna({"parent": 0})
    assert summary[["track", "root_class", "parent", "first_frame", "length_mm"]].to_numpy().tolist() == [
        [1, "primary", 0, 0, 120],
        [2, "seminal", 0, 1, 45],
        [3, "lateral", 1, 2, 15],
        [4, "lateral", 1, 2, 12.5],
        [5, "lateral", 2, 3, 7.5],
        [7, "lateral", 1, 4, 10],
    ]
    assert set(summary.genotype) == {"Golden Promise"}
    assert barley.clip.times_s == tuple(3600 * hours for hours in (0, 30, 60, 90, 120))
    assert barley.rig_image_path.exists() and library.get_review(barley.id).state == "approved"


def test_format_1_audit_log_covers_every_entry_kind(library, recordings_by_name):
    assert {
        row.kind for recording in recordings_by_name.values() for row in read_history(library.database, recording.id)
    } == ENTRY_KINDS
    assert sum(entry.is_undone for entry in library.get_audit_log(recordings_by_name["Barley"].id)) == 3
    assert sum(entry.is_undone for entry in library.get_audit_log(recordings_by_name["Pea"].id)) == 1


def test_format_1_keeps_roster_ownership_and_queued_job(library, recordings_by_name):
    classroom = Classroom(library.root)
    (student,) = classroom.roster.students
    assert classroom.authenticate(classroom.create_student_token(student)).name == "Student 1"
    assert {recording.setup.name for recording in library.list_recordings(student.id)} == {"Waiting", "Imported", "Pea"}
    assert library.get_job_status(recordings_by_name["Waiting"].id).state == JobState.QUEUED
    assert {recording.student for recording in library.list_recordings(student.id)} == {"Student 1"}
    assert library.list_assignments() == library.list_deleted_recordings() == []


def test_format_2_keeps_assignment_hand_in_and_deleted_recording(tmp_path):
    statement = "UPDATE recordings SET deleted_at = ? WHERE deleted"  # or its retention period would have ended
    with closing(Library(copy_library("format_2", tmp_path, statement, datetime.now(UTC).isoformat()))) as library:
        (assignment,) = library.list_assignments()
        expected = AssignmentDefinition("Week 1", "shoots", "growth", 120, "side", ("Col-0", "pgm"), ("dark",))
        assert (assignment.definition, assignment.is_released) == (expected, True)
        (deleted,) = library.list_deleted_recordings()
        assert (deleted.recording.qualified_title, deleted.deleted_by) == ("Student 2 · Pea", "Student 2 (student)")
        library.restore_recording(deleted.recording.id)
        table = library.build_marking_table(assignment.id)
        assert table[["student", "status", "genotype", "left_out"]].fillna("").to_numpy().tolist() == [
            ["Student 1", "handed in", "Col-0", "1 of 6 frames left out"],
            ["Student 2", "approved", "pgm", "1 of 6 frames left out"],
            ["student 2 2", "not uploaded", "", ""],
        ]
        assert table.mean_speed_mm_h[:2].tolist() == pytest.approx([45, 45], rel=0.01)
        _, recording = library.list_recordings()
        assert library.get_review(recording.id).superseded.note == "Check frame 2."
        assert (recording.setup.experiment, recording.clip.names[0]) == ("growth", "0.png")
        assert Image.open(io.BytesIO(library.get_preview(recording.id, 2))).getpixel((5, 5))[0] == pytest.approx(
            90, abs=3
        )
        assert Classroom(library.root).roster.students[2].entered_name == "student 2"


def test_format_1_archive_is_imported_whole(library, recordings_by_name, tmp_path):
    """A ZIP of format 1 differs from one of its migrated library in the version and the student's name."""
    with io.BytesIO() as current, zipfile.ZipFile(tmp_path / "old.zip", "w") as old:
        write_archive(library, [recordings_by_name["Pea"].id], current)
        with zipfile.ZipFile(current) as archive:
            for name in archive.namelist():
                content = archive.read(name).replace(b'"format": 2', b'"format": 1')
                old.writestr(name, re.sub(rb',\s*"student": "Student 1"', b"", content))
    (imported,) = import_archive(library, tmp_path / "old.zip")
    assert (imported.student, library.get_review(imported.id).note) == ("", "Check frame 2.")
    assert library.get_analysis(imported.id).tracks.equals(library.get_analysis(recordings_by_name["Pea"].id).tracks)
