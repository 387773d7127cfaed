import shutil
from contextlib import closing

import pytest

from plantweb import api
from plantweb.cli import main
from plantweb.corrections import Move, TrackOn
from plantweb.errors import InputError
from plantweb.library.classroom.roster import Classroom
from plantweb.library.ingest.transaction import open_import_transaction
from plantweb.library.review.edits import Edit
from plantweb.library.review.summaries import build_review_queue_entries
from plantweb.library.service import Library
from plantweb.library.storage.backup import backup_library
from plantweb.model.tracks import Point


def test_back_up_snapshots_library_during_concurrent_changes(library, video, add_static_result, submit_edits, tmp_path):
    classroom = Classroom(library.root)
    student = classroom.add_student("Ada")
    ids = [
        add_static_result(library, library.add_from_path(video, owner=student.id).id, Point(50, 50)) for _ in range(3)
    ]
    for id in ids:
        submit_edits(id, Move(1, 0, 5, 5))
    expected_tracks = {id: library.get_analysis(id).tracks for id in ids}

    def modify_library(completed_count, _total_count):
        if completed_count == 1:
            (copied_directory,) = (tmp_path / "backup.unfinished" / "recordings").iterdir()
            library.erase_recording(deleted_id := next(id for id in ids if id != copied_directory.name))
            del expected_tracks[deleted_id]
            library.add_from_path(video)
            for id in expected_tracks:
                submit_edits(id, Move(1, 1, 7, 7))

    recording = library.get_recording(ids[0])
    with open_import_transaction(library, library.uploads.create()) as transaction:
        uncommitted_id = transaction.reserve_recording_id()
        library.recording_store.insert_linked(uncommitted_id, video, "", recording.clip, recording.setup)
        assert api.back_up(tmp_path / "backup", data=library.root, progress=modify_library) == 2
    library.close()
    shutil.rmtree(library.root)

    shutil.copytree(tmp_path / "backup", library.root)
    with closing(Library(library.root)) as restored:
        assert {recording.id for recording in restored.list_recordings(student.id)} == set(expected_tracks)
        assert {path.name for path in (restored.root / "recordings").iterdir()} == set(expected_tracks)
        for id, tracks in expected_tracks.items():
            assert restored.get_analysis(id).tracks.equals(tracks)
            assert restored.get_recording(id).source.read_bytes() == video.read_bytes()
    assert Classroom(library.root).authenticate(classroom.create_student_token(student)).name == "Ada"


def test_backup_command_rejects_existing_directory_and_library_subdirectory(library, video, tmp_path, capsys):
    library.add_from_path(video)
    for output_directory, exit_code, message in (
        (tmp_path / "backup", 0, "with 1 recording"),
        (tmp_path / "backup", 2, "already exists"),
        (library.root / "backup", 2, "inside the library"),
    ):
        assert main(["backup", str(output_directory), "--data", str(library.root)]) == exit_code
        assert message in "".join(capsys.readouterr())


def test_back_up_leaves_no_directory_after_failure(library, video, tmp_path):
    (library.add_from_path(video).directory / "originals" / "unreadable").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"No backup was made.*No such file"):
        api.back_up(tmp_path / "backup", data=library.root)
    assert not list(tmp_path.glob("backup*"))


def test_backup_library_excludes_derived_data_newer_than_snapshot(
    library, video, add_static_result, worker_command, wait_until, tmp_path, monkeypatch
):
    """The database is copied first, so newer files may carry entry numbers that the restored library will reuse."""
    id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
    directory, cache_file_names = library.get_recording(id).directory, set()
    library.start_workers(1, worker_command)

    def retrack_from(library, x):
        library.submit_edits(id, "tab", [Edit(1, TrackOn(1, 0, x, 60))])
        wait_until(lambda: not library.get_correction_job_status(id))

    def copy_database_then_edit(path, copy_database=library.database.copy_to):
        copy_database(path)
        retrack_from(library, 100)
        existing_paths = set(directory.iterdir())
        build_review_queue_entries(library, library.list_recordings())
        cache_file_names.update(path.name for path in set(directory.iterdir()) - existing_paths)

    monkeypatch.setattr(library.database, "copy_to", copy_database_then_edit)
    backup_library(library, tmp_path / "backup")
    with closing(Library(tmp_path / "backup")) as restored:
        restored_file_names = {path.name for path in restored.get_recording(id).directory.iterdir()}
        assert cache_file_names and not cache_file_names & restored_file_names
        restored.start_workers(1, worker_command)
        retrack_from(restored, 200)
        assert restored.get_tracking(id).table.x_px.tolist() == list(range(200, 240))
