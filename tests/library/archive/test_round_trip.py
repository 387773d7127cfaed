import io
import json
import shutil
import tracemalloc
import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plantweb.corrections import AddShoot, Label, Move, Remove, Trim
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.ingest.archive_import import import_archive
from plantweb.library.jobs.correction_queue import finish_correction_job, list_pending_correction_jobs
from plantweb.library.jobs.status import JobState
from plantweb.library.review.edits import Edit
from plantweb.library.review.manager import ReviewManager
from plantweb.library.service import Library
from plantweb.library.storage.results import get_correction_result_path, get_result_path, save_result
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import compute_tracking_key

RECORD_MEMBER_NAME = "1/recording.json"


@pytest.fixture
def target(tmp_path):
    with closing(Library(tmp_path / "target")) as library:
        yield library


@pytest.fixture
def bean_id(library, video, add_static_result, set_tips):
    """A recording that is tracked twice, edited by two authors (including an added shoot and an undo), and approved."""
    id = add_static_result(library, library.add_from_path(video).id, Point(50, 60))
    add_static_result(library, id, Point(50, 60), Point(200, 90))
    library.update_setup(id, replace(library.get_recording(id).setup, calibration=Calibration(0.2, 120), name="=Böhne"))
    edits = [Move(1, 5, 70, 80), Label(2, "left", "pgm"), Trim(2, 35), AddShoot(3, 100, 100)]
    assert not library.submit_edits(id, "a", [Edit(*pair) for pair in enumerate(edits, 1)], "Ann").errors
    (pending_job,) = list_pending_correction_jobs(library.database)
    first = library.get_tracking(id)
    retracked = replace(first, table=first.table[first.table.track == 1].assign(x_px=100.0, y_px=100.0))
    save_result(retracked, get_correction_result_path(library.get_recording(id), pending_job.entry_number))
    finish_correction_job(library.database, pending_job, None)
    assert not library.submit_edits(id, "b", [Edit(1, Move(2, 9, 10, 10)), Edit(2, "undo")], "Bo").errors
    library.submit_review(id, "approved", "Good <b>work</b>", "Bo", library.get_revision(id))
    return id


def write_archive_file(library, *ids, path):
    with path.open("wb") as file:
        write_archive(library, ids, file)
    return path


def read_exports(library, id, directory):
    """Return each export's content without the recording's ID. ZIP exports only repeat the archive or the charts."""
    exporter, contents_by_name = RecordingExporter(library, id), {}
    for name in (export_format.name for export_format in exporter.formats if not export_format.name.endswith(".zip")):
        exporter.write_file(name, directory / name, lambda *_: None)
        content = (directory / name).read_bytes()
        if zipfile.is_zipfile(directory / name):
            with zipfile.ZipFile(directory / name) as parts:
                content = b"".join(parts.read(part) for part in parts.namelist() if not part.startswith("docProps"))
        contents_by_name[name] = content.replace(id.encode(), b"")
    return contents_by_name


def list_stored_paths(library):
    return sorted(path for name in ("recordings", "uploads") for path in (library.root / name).rglob("*"))


def test_round_trip_preserves_exports_and_history(library, target, bean_id, tmp_path):
    copy = target.add_from_path(write_archive_file(library, bean_id, path=tmp_path / "bean.zip"))
    before, after = read_exports(library, bean_id, tmp_path), read_exports(target, copy.id, tmp_path)
    assert {"tracks.csv", "report.html", "workbook.xlsx", "video.mp4"} <= set(before)
    assert [name for name in before if before[name] != after[name]] == []
    assert target.get_audit_log(copy.id) == library.get_audit_log(bean_id)
    assert target.get_review(copy.id) == library.get_review(bean_id) and target.get_review(copy.id).state == "approved"
    assert target.get_analysis(copy.id).labels["name"].tolist() == ["Shoot 1", "left", "Shoot 3"]
    assert copy.source.read_bytes() == library.get_recording(bean_id).source.read_bytes()
    assert (copy.created_at, copy.file_name) == (library.get_recording(bean_id).created_at, "Bean 1.mp4")
    assert len(target.result_store.list_results(copy)) == 2 and target.start_tracking(copy.id).state == JobState.DONE
    assert not target.submit_edits(copy.id, "c", [Edit(1, "redo")], "Bo").errors
    assert target.list_corrections(copy.id)[-1] == Move(2, 9, 10, 10)


def test_round_trip_preserves_linked_scans_and_rig_image(library, target, build_root_tracking, tmp_path):
    (directory := tmp_path / "private" / "scans").mkdir(parents=True)
    for day in (1, 2, 3, 4):
        Image.new("L", (1000, 1400), day).save(directory / f"2024-03-0{day} 08:30.png")
    (directory / "diary.txt").write_text("not for others")
    id = library.add_linked_source(str(directory), "roots").id
    Image.new("L", (1000, 1400)).save(tmp_path / "empty.png")
    recording = library.add_rig_image(id, library.uploads.create_from_path(tmp_path / "empty.png"))
    key = compute_tracking_key(recording.clip, recording.setup)
    save_result(build_root_tracking(np.array([0, 30, 60, 90]))[0], get_result_path(recording, key))
    library.start_tracking(id)
    assert not library.submit_edits(id, "a", [Edit(1, Remove(int(library.get_tracking(id).table.track.max())))]).errors

    path = write_archive_file(library, id, path=tmp_path / "roots.zip")
    with zipfile.ZipFile(path) as archive:
        assert "diary" not in str(archive.namelist()) and b"private" not in archive.read(RECORD_MEMBER_NAME)
    shutil.rmtree(directory)
    (copy,) = import_archive(target, path)
    (second_copy,) = import_archive(target, write_archive_file(target, copy.id, path=tmp_path / "again.zip"))
    for table in ("tracks", "summary", "plants", "curves"):
        pd.testing.assert_frame_equal(
            getattr(target.get_analysis(second_copy.id), table), getattr(library.get_analysis(id), table)
        )
    assert (
        second_copy.rig_image_path.read_bytes() == recording.rig_image_path.read_bytes()
        and second_copy.open_frames()[3].grey()[0, 0] == 4
    )
    with pytest.raises(InputError, match="no longer at"):
        write_archive(library, [id], io.BytesIO())


def test_repeated_import_adds_copies_also_from_extracted_archive(library, bean_id, video, tmp_path):
    path = write_archive_file(library, bean_id, library.add_from_path(video).id, path=tmp_path / "two.zip")
    library.submit_edits(bean_id, "a", [Edit(9, Move(1, 6, 1, 1))])
    history = library.get_audit_log(bean_id)
    shutil.unpack_archive(path, tmp_path / "unzipped" / "two")
    for source in (path, tmp_path / "unzipped", shutil.make_archive(tmp_path / "again", "zip", tmp_path / "unzipped")):
        assert library.get_review(library.add_from_path(tmp_path / source).id).state == "approved"
    assert len({recording.id for recording in library.list_recordings()}) == 8
    assert library.get_audit_log(bean_id) == history


def test_imported_result_is_not_reused_for_another_recording(library, target, bean_id, video, set_tips, tmp_path):
    (copy,) = import_archive(target, write_archive_file(library, bean_id, path=tmp_path / "bean.zip"))
    local_recording = set_tips(target, target.add_from_path(video).id, *copy.setup.tips)
    assert target.start_tracking(local_recording.id).state == JobState.QUEUED


def edit_record(*key_path, value):
    """Return a function that sets one value in the first recording's JSON, also inside nested JSON strings."""

    def update_node(node, keys):
        if not keys:
            return value
        if isinstance(node, str):
            return json.dumps(update_node(json.loads(node), keys))
        node[keys[0]] = update_node(node[keys[0]], keys[1:])
        return node

    return lambda files: files.update(
        {RECORD_MEMBER_NAME: update_node(files[RECORD_MEMBER_NAME].decode(), key_path).encode()}
    )


def replace_members(part, content):
    return lambda files: files.update({name: content for name in files if part in name})


def test_import_rejects_damaged_archive_atomically_with_its_cause(library, target, bean_id, video, tmp_path):
    with zipfile.ZipFile(
        write_archive_file(library, bean_id, library.add_from_path(video).id, path=tmp_path / "good.zip")
    ) as archive:
        valid_files = {name: archive.read(name) for name in archive.namelist()}
    tracking = library.get_tracking(bean_id)
    save_result(replace(tracking, camera=tracking.camera[:3]), tmp_path / "short.npz")
    save_result(replace(tracking, table=tracking.table.drop(columns="frame")), tmp_path / "columns.npz")
    row = "rows", "recording"
    cases = [
        (replace_members("plantweb.json", b'{"format": 99, "recordings": {}}'), "newer plantweb"),
        (lambda files: files.pop("2/originals/Bean 1.mp4"), "Bean 1.mp4 is missing"),
        (replace_members("2/originals", video.read_bytes() + bytes(8)), "images have changed"),
        (replace_members("2/recording.json", b"{"), "cannot be read"),
        (replace_members("result-", b"text"), "cannot be read"),
        (replace_members("followed-", (tmp_path / "short.npz").read_bytes()), "does not fit"),
        (replace_members("2/originals", bytes(100 << 20)), "far more"),
        (edit_record("work", 0, value="../outside"), "list of files"),
        (edit_record("rows", "results", 0, "key", value="../outside"), "wrong name"),
        (edit_record(*row, "setup", "reference", value="../outside"), "names a file"),
        (edit_record(*row, "setup", "name", value=5), "cannot be read"),
        (edit_record(*row, "setup", "trim", value=[0, 4000]), "trim"),
        (edit_record(*row, "clip", "frames", value=4000), "images have changed"),
        (edit_record(*row, "created_at", value="yesterday"), "cannot be read"),
        (edit_record("rows", "history", -1, "body", "note", value=[]), "cannot be read"),
        (replace_members("followed-", (tmp_path / "columns.npz").read_bytes()), "lacks a column"),
        (edit_record("rows", "history", -1, "kind", value="setup"), "incomplete"),
    ]
    for corrupt_files, cause in cases:
        corrupt_files(files := dict(valid_files))
        with zipfile.ZipFile(tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        with pytest.raises(InputError, match=cause):
            import_archive(target, tmp_path / "bad.zip")
        assert (target.list_recordings(), list_stored_paths(target)) == ([], [])

    archive_bytes = (tmp_path / "good.zip").read_bytes()
    offset = archive_bytes.rindex(video.read_bytes()[:64]) + 40
    for content, cause in (
        (archive_bytes[:-100], "cut short"),
        (archive_bytes[:offset] + b"flip" + archive_bytes[offset + 4 :], "damaged"),
    ):
        (tmp_path / "bad.zip").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            target.add_from_path(tmp_path / "bad.zip")
    assert (target.list_recordings(), list_stored_paths(target)) == ([], [])


def test_import_does_not_report_bug_as_damaged_archive(library, target, bean_id, tmp_path, monkeypatch):
    def raise_bug(*_):
        raise ValueError("injected bug")

    path = write_archive_file(library, bean_id, path=tmp_path / "good.zip")
    upload = target.uploads.create_from_path(path)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="injected bug"):
        patch.setattr(ReviewManager, "get_analysis", raise_bug)
        target.add_upload(upload)
    assert target.add_upload(upload).clip == library.get_recording(bean_id).clip


def test_import_confines_parent_references_to_recording_directory(library, target, video, tmp_path):
    with zipfile.ZipFile(
        write_archive_file(library, library.add_from_path(video).id, path=tmp_path / "good.zip")
    ) as archive:
        files = {name.replace("Bean 1", "../../../Bean"): archive.read(name) for name in archive.namelist()}
    edit_record("originals", 0, value="../../../Bean.mp4")(files)
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    (copy,) = import_archive(target, tmp_path / "odd.zip")
    assert list(tmp_path.rglob("Bean.mp4")) == [copy.source] == [copy.directory / "originals" / "Bean.mp4"]


def test_round_trip_streams_in_bounded_memory_to_unseekable_file(library, target, video, tmp_path):
    class UnseekableFile(io.FileIO):
        def seek(self, *_):
            raise OSError

    large = tmp_path / "large.mp4"
    large.write_bytes(video.read_bytes() + (40 << 20).to_bytes(4) + b"free" + bytes((40 << 20) - 8))
    id = library.add_linked_source(str(large), "shoots").id
    tracemalloc.start()
    try:
        with UnseekableFile(tmp_path / "large.zip", "w") as file:
            write_archive(library, [id], file)
        (copy,) = import_archive(target, tmp_path / "large.zip")
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert copy.source.stat().st_size == large.stat().st_size and copy.setup == Setup(name="large")


def test_round_trip_preserves_result_of_custom_weights(library, target, video, add_static_result, set_tips, tmp_path):
    id = set_tips(library, library.add_from_path(video).id, weights="ab" * 32).id
    add_static_result(library, id, Point(50, 60))
    (copy,) = import_archive(target, write_archive_file(library, id, path=tmp_path / "bean.zip"))
    assert target.get_analysis(copy.id).tracks.equals(library.get_analysis(id).tracks)
