import errno
import inspect
import shutil
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest

from plantweb.corrections import Label, Move
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.authorization.library import AuthorizedLibrary
from plantweb.library.authorization.uploads import AuthorizedUploadStore
from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.classroom.roster import Classroom, User
from plantweb.library.export.selection import Selection
from plantweb.library.jobs.status import JobState, JobStatus
from plantweb.library.review.edits import Edit, HistoryAction
from plantweb.library.storage import quota
from plantweb.model.calibration import Calibration
from plantweb.model.timeline import TimelineEdit
from plantweb.model.tracks import Point

NONEXISTENT_ID = "f" * 32
FORGED_AUTHOR = "Forged author"
DEFINITION = AssignmentDefinition("Week 1", "shoots", "tropism")
LOCAL_ONLY_METHODS = {"add_linked_source", "relink_source"}


@pytest.fixture
def users(library):
    """Two students and a reviewer."""
    classroom = Classroom(library.root)
    return [*(User(name, classroom.add_student(name).id) for name in ("Ann", "Bo")), User("Dr X")]


@pytest.fixture
def clients(library, users):
    return [AuthorizedLibrary(library, user) for user in users]


@pytest.fixture
def ann_recording_id(library, clients, video, add_static_result):
    ann = clients[0]
    id = add_static_result(library, ann.add_upload(upload_file(ann, video)).id, Point(50, 60))
    ann.update_setup(id, replace(library.get_recording(id).setup, treatment="her drug"))
    assert not ann.submit_edits(id, "tab", [Edit(1, Label(1, genotype="her line"))], "Dr X").errors
    return id


@pytest.fixture
def ann_arguments(library, users, clients, video, ann_recording_id, tmp_path):
    """A value for each parameter name of the public methods. Every ID and owner is Ann's."""
    recording = library.get_recording(ann_recording_id)
    return {
        "id": recording.id,
        "subject": recording.id,
        "recordings": [recording],
        "recording_ids": [recording.id],
        "name": "Weights",
        "assignment_id": library.save_assignment(DEFINITION).id,
        "definition": DEFINITION,
        "is_released": True,
        "student_id": users[0].owner,
        "job_id": NONEXISTENT_ID,
        "upload": upload_file(clients[0], video),
        "owner": users[0].owner,
        "author": FORGED_AUTHOR,
        "setup": replace(recording.setup, name="Bo's"),
        "kind": "shoots",
        "edit": TimelineEdit((0, 1)),
        "clip": recording.clip,
        "path_text": str(video),
        "frame": 0,
        "box": (0, 0, 9, 9),
        "long_side": 9,
        "outbox": "tab",
        "edits": [Edit(9, Move(1, 5, 70, 80))],
        "decision": "approved",
        "note": "",
        "expected_revision": library.get_revision(recording.id),
        "file_names": ["tracks.csv"],
        "output_directory": tmp_path / "output",
        "download_id": "download",
        "file_index": 0,
        "offset": 0,
        "data": b"x",
    }


def upload_file(client, path):
    id = client.uploads.create(files=[(path.name, path.stat().st_size)])
    client.uploads.write_chunk(id, 0, 0, path.read_bytes())
    return id


def capture_outcome(function):
    try:
        return function()
    except InputError as error:
        return type(error), str(error)


def list_public_methods(client):
    return [(name, method) for name, method in inspect.getmembers(client, inspect.ismethod) if name[0] != "_"]


def bind_arguments(method, arguments):
    """Bind each parameter that `arguments` names. Calling the result fails if another one is required."""
    parameters = inspect.signature(method).parameters
    return partial(method, **{name: value for name, value in arguments.items() if name in parameters})


def create_spy(library):
    return Mock(wraps=library, root=library.root)


def find_leaking_methods(client_type, library, user, arguments):
    """Return the public methods that pass on or return an ID, owner or author in `arguments`."""
    spy = create_spy(library)
    forbidden_values = [arguments[name] for name in ("id", "upload", "owner", "author")]
    leaking_methods = []
    for name, method in list_public_methods(client_type(spy, user)):
        spy.reset_mock()
        outcome = capture_outcome(bind_arguments(method, arguments))
        calls = [call for call in spy.mock_calls if call[0] not in ("recording_store.find_owner", "uploads.get_owner")]
        if any(value in repr((calls, outcome)) for value in forbidden_values):
            leaking_methods.append(name)
    return leaking_methods


def test_public_methods_never_pass_on_another_students_id_owner_or_author(library, users, ann_arguments):
    assert find_leaking_methods(AuthorizedLibrary, library, users[1], ann_arguments) == []
    upload_arguments = ann_arguments | {"id": ann_arguments["upload"]}
    assert find_leaking_methods(AuthorizedUploadStore, library, users[1], upload_arguments) == []


def test_find_leaking_methods_detects_missing_check(library, users, ann_arguments):
    class UncheckedUploadStore(AuthorizedUploadStore):
        def cancel_tracking(self, id):
            self._library.cancel_tracking(id)

    assert find_leaking_methods(UncheckedUploadStore, library, users[1], ann_arguments) == ["cancel_tracking"]


def test_public_methods_redact_server_paths_in_errors(library, users, ann_arguments):
    def raise_error(*args, **kwargs):
        raise InputError(f"{library.root / 'recordings' / 'clip.mp4'} failed")

    spy = create_spy(library)
    spy.review_manager = spy
    for mock, original in ((spy, library), (spy.uploads, library.uploads)):
        for name, _ in list_public_methods(original):
            getattr(mock, name).side_effect = raise_error
    reviewer = AuthorizedLibrary(spy, users[2])
    for name, method in list_public_methods(reviewer) + list_public_methods(reviewer.uploads):
        if name not in LOCAL_ONLY_METHODS | {"get_download_directory"}:
            assert capture_outcome(bind_arguments(method, ann_arguments)) == (InputError, "clip.mp4 failed"), name


@pytest.mark.parametrize(
    "name", ["start_tracking", "get_job_status", "get_upgrade_status", "get_correction_job_status"]
)
def test_job_status_error_contains_server_path_only_for_local_user(library, name):
    spy, error = create_spy(library), f"{library.root / 'recordings' / 'clip.mp4'} failed"
    getattr(spy, name).return_value = JobStatus(JobState.FAILED, error=error)
    assert getattr(AuthorizedLibrary(spy, User("Dr X")), name)(NONEXISTENT_ID).error == "clip.mp4 failed"
    assert getattr(AuthorizedLibrary(spy, None), name)(NONEXISTENT_ID).error == error


def test_authorized_library_hides_unchecked_attributes(library, clients):
    for name in ("database", "recording_store", "result_store", "root", "add_from_path", "add_with_result", "close"):
        assert hasattr(library, name) and not hasattr(clients[2], name)
    assert hasattr(library.uploads, "create_from_path") and not hasattr(clients[0].uploads, "create_from_path")
    for client in (clients[0], clients[0].uploads):
        attributes = {name for name in dir(client) if name[0] != "_"} - dict(list_public_methods(client)).keys()
        assert attributes <= {"uploads"}


def test_another_students_recording_behaves_like_nonexistent_one(library, clients, ann_recording_id, ann_arguments):
    _, bo, reviewer = clients
    id = ann_recording_id
    setup, revision = library.get_recording(id).setup, library.get_revision(id)
    for name, method in list_public_methods(bo):
        if "id" in inspect.signature(method).parameters:
            call = bind_arguments(method, ann_arguments)
            assert capture_outcome(call) == capture_outcome(partial(call, id=NONEXISTENT_ID)), name
    assert (library.get_recording(id).setup, library.get_revision(id)) == (setup, revision)
    assert reviewer.get_recording(id).id == id


def test_lists_labels_and_exports_include_only_own_recordings(library, clients, ann_recording_id, tmp_path):
    ann, bo, reviewer = clients
    id, recordings = ann_recording_id, library.list_recordings()
    for client in (ann, reviewer):
        assert [recording.id for recording in client.list_recordings()] == list(client.get_all_reviews()) == [id]
        assert client.list_used_labels() == {"genotype": ["her line"], "treatment": ["her drug"]}
        assert len(client.list_review_queue_entries()) == 1
        assert len(client.compare_recordings(recordings, "shoots").left_out) == 1
    assert bo.list_recordings() == bo.list_recordings(owner=recordings[0].owner) == []
    assert bo.list_review_queue_entries() == list(bo.get_all_reviews()) == []
    assert bo.list_used_labels() == {"genotype": [], "treatment": []}
    assert bo.compare_recordings(recordings, "shoots").left_out.empty
    for subject in (id, Selection([id], "shoots")):
        with pytest.raises(InputError, match=r"no longer in the library|No tracked recording"):
            bo.export_files(subject, ["tracks.csv"], tmp_path / "output")
        assert ann.export_files(subject, ["tracks.csv"], tmp_path / "output")
    with pytest.raises(InputError, match="no longer"):
        bo.get_charts(id)


def test_another_students_upload_behaves_like_nonexistent_one(library, clients, video, ann_recording_id):
    ann, bo, _ = clients
    upload_id = upload_file(ann, video)
    bo_recording_id = bo.add_upload(upload_file(bo, video)).id
    operations = (
        bo.uploads.get_checkpoints,
        bo.add_upload,
        lambda id: bo.uploads.write_chunk(id, 0, 0, b"x"),
        partial(bo.add_rig_image, bo_recording_id),
        bo.uploads.discard,
    )
    for operation in operations:
        pending, finished, nonexistent = (
            capture_outcome(partial(operation, id)) for id in (upload_id, ann_recording_id, NONEXISTENT_ID)
        )
        assert pending == finished == nonexistent
    assert ann.add_upload(upload_id).owner == library.get_recording(ann_recording_id).owner


def test_submit_review_requires_reviewer_and_author_is_always_the_user(library, clients, ann_recording_id):
    ann, _, reviewer = clients
    id = ann_recording_id
    with pytest.raises(InputError, match="Only a reviewer"):
        ann.submit_review(id, "approved", "", "Dr X", library.get_revision(id))
    reviewer.submit_review(id, "approved", "", FORGED_AUTHOR, library.get_revision(id))
    assert [entry.author for entry in library.get_audit_log(id)][-3:] == ["Ann (student)", "Ann (student)", "Dr X"]


@pytest.mark.parametrize(
    "name",
    [
        *("list_deleted_recordings", "restore_recording", "erase_recording", "erase_student", "erase_class"),
        *("list_former_students", "save_assignment", "delete_assignment", "set_comparison_released"),
        "build_marking_table",
    ],
)
def test_class_management_requires_reviewer(clients, ann_arguments, name):
    with pytest.raises(InputError, match="Only a reviewer"):
        bind_arguments(getattr(clients[0], name), ann_arguments)()


def test_student_can_revert_only_own_entries(library, clients, ann_recording_id):
    ann, _, reviewer = clients
    id, label_number = ann_recording_id, library.get_revision(ann_recording_id)
    reviewer.submit_edits(id, "other tab", [Edit(1, Move(1, 5, 70, 80))])
    edits = [Edit(2, HistoryAction("revert", label_number + 1)), Edit(3, HistoryAction("revert", label_number))]
    assert ann.submit_edits(id, "tab", edits).errors == ["Only a reviewer can revert another person's change."]
    assert library.list_corrections(id) == [Move(1, 5, 70, 80)]


def test_linked_sources_are_rejected_for_class_members(library, clients, video):
    recording = AuthorizedLibrary(library, None).add_linked_source(str(video), "shoots")
    for client in clients:
        with pytest.raises(InputError, match="nobody can open a folder"):
            client.add_linked_source(str(video), "shoots")
        with pytest.raises(InputError, match="nobody can open a folder"):
            client.relink_source(recording.id, str(video))
    assert clients[0].list_recordings() == []


def test_export_files_error_omits_server_path(clients, ann_recording_id):
    ann = clients[0]
    directory = ann.get_download_directory("download")
    ann.export_files(ann_recording_id, ["tracks.csv"], directory)
    with pytest.raises(InputError, match=r"^Ann · Bean 1-tracks\.csv exists"):
        ann.export_files(ann_recording_id, ["tracks.csv"], directory)


def test_student_archive_import_keeps_edits_but_no_review_or_author(library, clients, ann_recording_id, tmp_path):
    _, bo, reviewer = clients
    reviewer.submit_review(ann_recording_id, "approved", "Well done, Ann", "", library.get_revision(ann_recording_id))
    with (path := tmp_path / "work.zip").open("wb") as file:
        write_archive(library, [ann_recording_id], file)
    id = bo.add_upload(upload_file(bo, path)).id
    audit_log = bo.get_audit_log(id)
    assert bo.get_review(id).state == "open" and bo.get_labels(id).genotype.tolist() == ["her line"]
    assert {entry.author for entry in audit_log} == {"Bo (student)"}
    assert "came in a ZIP" in audit_log[-1].text and not any("Ann" in entry.text for entry in audit_log)
    lab_recording = reviewer.add_upload(upload_file(reviewer, path))
    assert (lab_recording.owner, reviewer.get_review(lab_recording.id).author) == ("", "Dr X")


def test_export_files_uses_disk_reserve_only_for_small_download(clients, ann_recording_id, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (10**12, 0, 10**8))
    assert clients[0].export_files(ann_recording_id, ["recording.zip"], tmp_path / "small")
    monkeypatch.setattr(quota, "SMALL_DOWNLOAD_BYTES", 100)
    with pytest.raises(OSError, match="No space"):
        clients[0].export_files(ann_recording_id, ["recording.zip"], tmp_path / "large")
    assert not list((tmp_path / "large").iterdir())


def test_erase_recording_succeeds_without_space_for_journal(library, clients, ann_recording_id, monkeypatch):
    directory, original_execute = library.get_recording(ann_recording_id).directory, library.database.execute

    def execute_on_full_disk(*arguments):
        if directory.exists():
            raise OSError(errno.ENOSPC, "database or disk is full")
        original_execute(*arguments)

    monkeypatch.setattr(library.database, "execute", execute_on_full_disk)
    clients[2].erase_recording(ann_recording_id)
    assert not library.find_recording(ann_recording_id)


def test_reviewer_comparison_export_names_student(library, clients, ann_recording_id, tmp_path):
    setup = library.get_recording(ann_recording_id).setup
    library.update_setup(ann_recording_id, replace(setup, calibration=Calibration(0.5, 60)))
    (path,) = clients[2].export_files(Selection([ann_recording_id], "shoots"), ["comparison.csv"], tmp_path / "output")
    assert f"Ann · {setup.name}," in path.read_text(encoding="utf-8-sig")
