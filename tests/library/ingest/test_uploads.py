import errno
import os
import shutil
import time
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plantweb.corrections import Label
from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.files.random_ids import generate_id
from plantweb.library.archive.writer import write_archive
from plantweb.library.classroom.roster import Classroom
from plantweb.library.cleanup import clean_up_library
from plantweb.library.ingest import transaction
from plantweb.library.ingest.transaction import open_import_transaction
from plantweb.library.ingest.uploads import UPLOAD_EXPIRY_S, UPLOAD_IDLE_TIMEOUT_S, UploadExpiredError
from plantweb.library.service import Library
from plantweb.library.storage.quota import DISK_RESERVE_BYTES
from plantweb.limits import LimitError
from plantweb.model.tracks import Point

DATA = bytes(range(100))


def backdate_tree(directory, age_s):
    for path in (directory, *directory.rglob("*")):
        os.utime(path, (time.time() - age_s - 60,) * 2)


@pytest.fixture
def set_free_space(monkeypatch):
    """Return a function that sets the free disk space to `free_bytes` above the reserve."""

    def set_free_bytes(free_bytes):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: (10**12, 0, DISK_RESERVE_BYTES + free_bytes))

    return set_free_bytes


@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), max_size=8))
def test_write_chunk_tolerates_duplicate_late_and_early_chunks(library, chunk_ranges):
    upload, received_bytes = library.uploads.create(files=[("a", 100)]), 0
    for start, end in chunk_ranges:
        received_bytes = max(received_bytes, end) if start <= received_bytes else received_bytes
        assert library.uploads.write_chunk(upload, 0, start, DATA[start:end]) == received_bytes
    assert library.uploads.get_checkpoints(upload) == [(received_bytes, zlib.crc32(DATA[:received_bytes]))]
    library.uploads.write_chunk(upload, 0, received_bytes, DATA[received_bytes:])
    assert (library.uploads.assemble_files(upload) / "a").read_bytes() == DATA


def test_write_chunk_overwrites_unacknowledged_bytes(library):
    upload = library.uploads.create(files=[("a", 100)])
    library.uploads.write_chunk(upload, 0, 0, DATA[:40])
    with (library.uploads.get_directory(upload) / "0.data").open("ab") as file:
        file.write(bytes(30))  # as after a power failure
    assert library.uploads.write_chunk(upload, 0, 40, DATA[40:]) == 100
    assert (library.uploads.assemble_files(upload) / "a").read_bytes() == DATA


def test_add_upload_rejects_incomplete_file(library):
    upload = library.uploads.create(files=[("a.jpg", 100)])
    library.uploads.write_chunk(upload, 0, 0, DATA[:50])
    with pytest.raises(InputError, match="0 of 1 files arrived"):
        library.add_upload(upload)


def test_create_resumes_only_matching_upload_and_invalidates_old_id(library):
    old = library.uploads.create("ada", [("a", 100)], "key")
    library.uploads.write_chunk(old, 0, 0, DATA[:40])
    for arguments in (("bo", [("a", 100)], "key"), ("ada", [("a", 100)], "other"), ("ada", [("a", 99)], "key")):
        assert library.uploads.get_checkpoints(library.uploads.create(*arguments)) == [(0, 0)]
    assert library.uploads.get_checkpoints(library.uploads.create("ada", [("a", 100)], "key"))[0][0] == 40
    with pytest.raises(UploadExpiredError):
        library.uploads.write_chunk(old, 0, 40, DATA[40:])


def test_add_upload_repeats_same_error_on_retry(library):
    upload = library.uploads.create("ada", [("a.mp4", 0)])
    for _ in range(2):
        with pytest.raises(InputError, match="empty"):
            library.add_upload(upload)
    assert library.uploads.get_owner(upload) == "ada"


def test_write_chunk_rejects_data_outside_manifest(library):
    upload = library.uploads.create(files=[("a", 99)])
    for file_index, offset in ((0, 0), (1, 0), (0, -1)):
        with pytest.raises(InputError, match="More was sent"):
            library.uploads.write_chunk(upload, file_index, offset, DATA)
    assert library.uploads.get_checkpoints(upload) == [(0, 0)]


def test_create_rejects_file_above_size_limit(library, monkeypatch):
    monkeypatch.setenv("PLANTWEB_MAX_FILE_BYTES", "1MB")
    with pytest.raises(LimitError, match=r"b\.mp4 \(2 MB\) is past the limit of 1 MB"):
        library.uploads.create(files=[("a.mp4", 10**6), ("b.mp4", 2 * 10**6)])
    assert list((library.root / "uploads").iterdir()) == []


def test_concurrent_uploads_count_toward_one_student_quota(library, monkeypatch):
    def try_create_upload(owner):
        with suppress(LimitError):
            return library.uploads.create(owner, [("a", 300)])

    monkeypatch.setenv("PLANTWEB_MAX_STUDENT_BYTES", "1000")
    with ThreadPoolExecutor(8) as pool:
        ids_by_owner = {
            owner: list(filter(None, pool.map(try_create_upload, [owner] * 8))) for owner in ("ada", "bo", "")
        }
    assert {owner: len(ids) for owner, ids in ids_by_owner.items()} == {"ada": 3, "bo": 3, "": 8}
    backdate_tree(library.root / "uploads", UPLOAD_IDLE_TIMEOUT_S)
    assert try_create_upload("ada")
    assert not any((library.root / "uploads" / id).exists() for id in ids_by_owner["ada"])
    assert all((library.root / "uploads" / id).exists() for id in ids_by_owner["bo"])


def test_recordings_count_toward_quota_until_erased(library, video, monkeypatch):
    monkeypatch.setenv("PLANTWEB_MAX_STUDENT_BYTES", str(video.stat().st_size + 10))
    recording = library.add_from_path(video, owner="ada")
    assert library.list_recordings("ada") == [recording] and library.list_recordings("bo") == []
    with pytest.raises(LimitError, match="of your recordings"):
        library.add_from_path(video, owner="ada")
    library.delete_recording(recording.id)
    with pytest.raises(LimitError, match="deleted recordings count"):
        library.add_from_path(video, owner="ada")
    library.erase_recording(recording.id)
    assert library.add_from_path(video, owner="ada").owner == "ada"


@pytest.mark.parametrize("is_removed", [False, True])
def test_joining_again_under_the_same_name_adds_no_quota(library, video, monkeypatch, is_removed):
    monkeypatch.setenv("PLANTWEB_MAX_STUDENT_BYTES", str(video.stat().st_size + 10))
    classroom = Classroom(library.root)
    library.add_from_path(video, owner=(first := classroom.add_student("Ada")).id)
    if is_removed:
        classroom.remove_student(first.id)
    with pytest.raises(LimitError, match="all under your name"):
        library.add_from_path(video, owner=classroom.add_student(" ada").id)
    assert library.add_from_path(video, owner=classroom.add_student("Ada 7").id).student == "Ada 7"


def test_class_quota_bounds_uploads_under_any_number_of_names(library, video, monkeypatch):
    files = [("a.mp4", video.stat().st_size)]
    monkeypatch.setenv("PLANTWEB_MAX_CLASS_BYTES", str(2 * video.stat().st_size + 10))
    library.add_from_path(video, owner="ada")
    library.add_from_path(video)  # a reviewer's recordings do not count
    library.uploads.create("ada again", files)
    with pytest.raises(LimitError, match="whole class"):
        library.uploads.create("ada once more", files)
    assert library.uploads.create("", files)
    backdate_tree(library.root / "uploads", UPLOAD_IDLE_TIMEOUT_S)
    assert library.uploads.create("ada once more", files)


def test_archive_is_owned_by_uploader_and_counts_extracted_size(
    library, video, add_static_result, submit_edits, tmp_path, monkeypatch
):
    ids = [add_static_result(library, library.add_from_path(video).id, Point(50, 50)) for _ in range(2)]
    submit_edits(ids[0], Label(1, genotype="pgm"))
    library.update_setup(ids[1], replace(library.get_recording(ids[1]).setup, treatment="dark"))
    with (path := tmp_path / "two.zip").open("wb") as file:
        write_archive(library, ids, file)
    library.add_from_path(path, owner="ada")
    assert len(library.list_recordings("ada")) == 2
    assert library.list_used_labels("ada") == {"genotype": ["pgm"], "treatment": ["dark"]}
    assert library.list_used_labels("bo") == {"genotype": [], "treatment": []}
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as padded:
        padded.writestr("padding", bytes(10**6))
    monkeypatch.setenv("PLANTWEB_MAX_STUDENT_BYTES", "1MB")
    upload = library.uploads.create_from_path(path, "bo")
    with pytest.raises(LimitError):
        library.add_upload(upload)
    assert len(library.list_recordings()) == 4


def test_uploads_preserve_disk_reserve(library, set_free_space):
    set_free_space(150)
    upload = library.uploads.create(files=[("a", 100)])
    with pytest.raises(OSError) as create_error:
        library.uploads.create(files=[("b", 100)])
    set_free_space(50)  # another program has used the remaining space
    with pytest.raises(OSError) as write_error:
        library.uploads.write_chunk(upload, 0, 0, DATA)
    assert create_error.value.errno == write_error.value.errno == errno.ENOSPC
    set_free_space(100)
    assert library.uploads.write_chunk(upload, 0, 0, DATA) == 100


def test_add_upload_can_be_retried_after_disk_error(library, video, monkeypatch):
    def raise_enospc(*_, **__):
        raise OSError(errno.ENOSPC, "full")

    upload = library.uploads.create_from_path(video)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(transaction, "sync_tree", raise_enospc)
        library.add_upload(upload)
    assert library.list_recordings() == list((library.root / "recordings").iterdir()) == []
    assert library.add_upload(upload).source.read_bytes() == video.read_bytes()


def test_add_upload_can_be_retried_after_shutdown(library, video):
    upload = library.uploads.create_from_path(video)
    with pytest.raises(InputError), open_import_transaction(library, upload):
        library.close()
        raise InputError("The decoder was stopped.")
    with closing(Library(library.root)) as restarted:
        assert restarted.add_upload(upload).source.read_bytes() == video.read_bytes()


def test_opening_library_does_not_roll_back_running_import(library):
    with open_import_transaction(library, library.uploads.create()) as running_import:
        (directory := library.recording_store.get_directory(running_import.reserve_recording_id())).mkdir()
        with closing(Library(library.root)):
            assert directory.exists()


def test_clean_up_library_removes_only_abandoned_files(library, video):
    old, recent = (
        library.uploads.get_directory(library.uploads.create()),
        library.uploads.get_directory(library.uploads.create()),
    )
    (foreign := old.with_name("holiday")).mkdir()
    recording = library.add_from_path(video)
    (stale := recording.directory / f".{generate_id()}.part").touch()
    (download := library.root / "downloads" / generate_id()).mkdir(parents=True)
    for directory in (old, foreign, recording.directory, download):
        backdate_tree(directory, UPLOAD_EXPIRY_S)
    with write_atomically(recording.directory / "new"):
        clean_up_library(library)
    assert not old.exists() and not stale.exists() and not download.exists()
    assert recent.exists() and foreign.exists() and recording.source.exists() and (recording.directory / "new").exists()


def test_add_upload_rejects_unknown_id(library):
    for id in ("..", "0" * 32):
        with pytest.raises(InputError, match="expired"):
            library.add_upload(id)
    assert (library.root / "library.sqlite").exists()
