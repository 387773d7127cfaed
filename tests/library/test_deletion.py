import shutil
import zipfile
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from plantweb.corrections import Label
from plantweb.diagnostics import write_log
from plantweb.errors import InputError
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.classroom.roster import Classroom, User
from plantweb.library.cleanup import clean_up_library
from plantweb.library.export.selection import Selection
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.review.edits import Edit
from plantweb.library.service import Library
from plantweb.library.storage.backup import backup_library
from plantweb.library.storage.trained_weights import TrainedWeights, WeightsStore
from plantweb.model.tracks import Point


def find_traces(directory, text):
    """Return the paths under `directory` that have `text` in their name, their bytes or a ZIP member."""

    def iter_contents(path):
        yield path.name.encode()
        if path.is_file():
            yield path.read_bytes()
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    yield from map(archive.read, archive.namelist())

    paths = (path for path in directory.rglob("*") if any(text.encode() in data for data in iter_contents(path)))
    return sorted(path.relative_to(directory).as_posix() for path in paths)


@pytest.fixture
def add_student_work(library, video, add_static_result, tmp_path):
    """A function that adds a student whose name is in every kind of file, and returns their ID and recording's ID."""
    assignment = library.save_assignment(AssignmentDefinition("Week 1", "shoots", "tropism", 60))
    reviewer = AuthorizedLibrary(library, User("Dr X"))

    def add_student_work(name):
        student = Classroom(library.root).add_student(name)
        client = AuthorizedLibrary(library, User(name, student.id))
        id = library.add_from_path(shutil.copyfile(video, tmp_path / f"{name} bean.mp4"), owner=student.id).id
        add_static_result(library, id, Point(50, 60))
        client.assign_recording(id, assignment.id)
        client.submit_edits(id, "tab", [Edit(number, Label(1, f"{name} {number}")) for number in range(1, 31)])
        reviewer.submit_review(id, "returned", f"Again, {name}. " * 300, "", library.get_revision(id))
        library.get_preview(id, 0)
        client.export_files(id, ["summary.csv"], client.get_download_directory(id))
        reviewer.export_files(Selection([id], "shoots"), ["recordings.zip"], reviewer.get_download_directory(id))
        write_log(library.root, f"Work on recording {id} failed", ValueError(f"{name} bean.mp4"))
        failed_job = TrainedWeights(id, "Beans", "shoots", (id,), "Dr X", datetime.now(UTC), "failed", f"{name} bean")
        WeightsStore(library.root).save_record(failed_job)
        return student.id, id

    return add_student_work


def set_deletion_age(library, age):
    library.database.execute("UPDATE recordings SET deleted_at = ?", (datetime.now(UTC) - age).isoformat())


def test_restore_keeps_owner_corrections_and_approval(library, video, add_static_result, submit_edits, tmp_path):
    id = add_static_result(library, library.add_from_path(video, owner="ada").id, Point(50, 60))
    submit_edits(id, Label(1, genotype="pgm"))
    library.submit_review(id, "approved", "", "Dr X", library.get_revision(id))
    recording = library.get_recording(id)
    library.delete_recording(id, "Ada")
    assert library.list_recordings() == [] and library.list_used_labels()["genotype"] == []
    set_deletion_age(library, timedelta(days=29, hours=23))
    clean_up_library(library)
    assert [(deleted.recording, deleted.deleted_by) for deleted in library.list_deleted_recordings()] == [
        (recording, "Ada")
    ]
    assert backup_library(library, tmp_path / "backup") == 0
    with closing(Library(tmp_path / "backup")) as backup:
        for restored in (library, backup):
            restored.restore_recording(id, "Dr X")
            assert restored.get_review(id).state == "approved" and restored.get_labels(id).genotype.tolist() == ["pgm"]
            assert [entry.text for entry in restored.get_audit_log(id)[-2:]] == ["Deleted.", "Restored."]
            assert restored.list_recordings("ada")[0].source.exists() and restored.get_preview(id, 3)


def test_deleted_recording_is_erased_after_thirty_days(library, video):
    recording = library.add_from_path(video)
    library.delete_recording(recording.id)
    set_deletion_age(library, timedelta(days=30, minutes=1))
    assert library.list_deleted_recordings() == []
    with pytest.raises(InputError, match="has been erased"):
        library.restore_recording(recording.id)
    clean_up_library(library)
    assert find_traces(library.root, "Bean") == find_traces(library.root, recording.id) == []


def test_erase_recording_leaves_only_the_roster_entry(library, add_student_work):
    (_, id), (_, other_id) = add_student_work("Zebulon"), add_student_work("Quentin")
    library.erase_recording(id)
    assert find_traces(library.root, "Zebulon") == ["class.json"] and find_traces(library.root, id) == []
    assert other_id in (library.root / "plantweb.log").read_text() and library.get_analysis(other_id)


@pytest.mark.parametrize("scope", ["student", "former student", "class"])
def test_erasure_leaves_no_byte_of_the_name(library, add_student_work, video, tmp_path, scope):
    (student_id, id), (other_student_id, _) = add_student_work("Zebulon"), add_student_work("Quentin")
    lab_id, classroom = library.add_from_path(video).id, Classroom(library.root)
    (archive_path,) = AuthorizedLibrary(library, None).export_files(id, ["recording.zip"], tmp_path / "export")
    import_archive(library, archive_path)
    library.delete_recording(library.add_from_path(tmp_path / "Zebulon bean.mp4", owner=student_id).id)
    library.uploads.create(student_id, [("Zebulon 2.mp4", 10)])
    write_log(library.root, "An upload failed", ValueError("Zebulon 3.mp4"))
    store = WeightsStore(library.root)
    lab_weights = replace(store.list_records()[0], id="a", recording_ids=(lab_id,), state="done", error=None)
    store.save_record(replace(lab_weights, name="Zebulon's beans"))
    traced_directories = {path.partition("/")[0] for path in find_traces(library.root, "Zebulon")}
    assert traced_directories == {
        *("class.json", "library.sqlite", "plantweb.log", "recordings", "uploads", "downloads", "weights")
    }
    class_code = classroom.roster.code
    if scope == "former student":
        classroom.remove_student(student_id)
        assert library.list_former_students() == {student_id: "Zebulon"}
    library.erase_class() if scope == "class" else library.erase_student(student_id)

    backup_library(library, tmp_path / "backup")
    for directory in (library.root, tmp_path / "backup"):
        assert find_traces(directory, "Zebulon") == find_traces(directory, student_id) == []
        assert bool(find_traces(directory, "Quentin")) == (scope != "class")
    owners = [recording.owner for recording in library.list_recordings()]
    assert owners == ([""] if scope == "class" else ["", other_student_id]) and library.find_recording(lab_id)
    assert {path.name for path in library.root.glob("*/*") if path.parent.name in ("recordings", "previews")} == {
        recording.id for recording in library.list_recordings()
    }
    assert (classroom.roster.code != class_code) == (scope == "class") and library.list_assignments()


@pytest.mark.parametrize("scope", ["recording", "student", "student after expiry", "class after expiry"])
def test_erasure_removes_the_weights_of_students_recordings(library, video, scope):
    student_id, store = Classroom(library.root).add_student("Ada").id, WeightsStore(library.root)
    ids = {owner: library.add_from_path(video, owner=owner).id for owner in (student_id, "")}
    for owner, id in ids.items():
        students = (owner,) if owner else ()
        store.save_record(TrainedWeights(id, id, "shoots", (id,), "", datetime.now(UTC), "done", None, id, students))
        (library.root / "weights" / f"{id}.pt").touch()
    library.erase_recording(ids[""])
    if scope.endswith("expiry"):
        library.delete_recording(ids[student_id])
        set_deletion_age(library, timedelta(days=31))
        clean_up_library(library)
    assert len(store.list_records()) == 2
    if scope == "recording":
        library.erase_recording(ids[student_id])
    else:
        library.erase_student(student_id) if scope.startswith("student") else library.erase_class()
    assert {path.stem for path in (library.root / "weights").iterdir()} == {ids[""]}


def test_erasing_a_student_removes_the_weights_of_their_imported_and_expired_recording(library):
    student_id, store = Classroom(library.root).add_student("Ada").id, WeightsStore(library.root)
    store.save_record(
        TrainedWeights("a", "a", "shoots", ("expired",), "", datetime.now(UTC), "done", students=("Ada",))
    )
    library.erase_student(student_id)
    assert store.list_records() == []


def test_list_backup_times_has_each_backup_of_this_library(library, tmp_path):
    start = datetime.now(UTC).replace(microsecond=0)
    assert library.list_backup_times() == []
    for name in ("first", "second"):
        backup_library(library, tmp_path / name)
    assert [start <= time <= datetime.now(UTC) for time in library.list_backup_times()] == [True, True]


def test_deletion_discards_the_queued_job(library, video, set_tips):
    id = set_tips(library, library.add_from_path(video).id, Point(50, 60)).id
    assert library.start_tracking(id).is_active
    library.delete_recording(id)
    library.restore_recording(id)
    assert not library.get_job_status(id).is_active and library.start_tracking(id).is_active
