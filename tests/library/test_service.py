import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from plantweb.corrections import Move
from plantweb.errors import InputError
from plantweb.library.jobs.status import JobState
from plantweb.library.service import Library
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point


def upload_images(library, names):
    """Upload one image for each name. Image n has the gray level 40 (n + 1)."""
    image_files = [io.BytesIO() for _ in names]
    for number, file in enumerate(image_files):
        Image.new("RGB", (64, 48), (40 * (number + 1),) * 3).save(file, "PNG")
    upload = library.uploads.create(files=[(name, file.tell()) for name, file in zip(names, image_files, strict=True)])
    for number, file in enumerate(image_files):
        library.uploads.write_chunk(upload, number, 0, file.getvalue())
    return library.add_upload(upload)


def read_image_order(library, recording):
    images = (Image.open(io.BytesIO(library.get_preview(recording.id, n))) for n in range(recording.clip.frames))
    return [round(np.mean(image) / 40) - 1 for image in images]


def list_stored_files(library):
    return sorted(path.name for path in library.root.glob("*/**/*"))


def test_recording_and_setup_survive_library_move(library, video, tmp_path):
    recording = library.add_from_path(video)
    assert (recording.setup.name, recording.file_name, recording.clip.frames) == ("Bean 1", "Bean 1.mp4", 40)
    setup = Setup(
        tips=(Point(10.5, 20, 3), Point(200, 20)),
        bases=(None, Point(200, 220, 1)),
        view="top",
        calibration=Calibration(mm_per_px=0.25, interval_s=120),
        trim=(2, 30),
        name="'); DROP TABLE recordings; -- 豆",
        genotype="pgm-1",
        treatment="=dark",
    )
    library.update_setup(recording.id, setup)
    library.close()
    with closing(Library(library.root.rename(tmp_path / "moved"))) as reopened:
        (found,) = reopened.list_recordings()
        assert (found.setup, found.clip) == (setup, recording.clip)
        assert found.source.read_bytes() == video.read_bytes()


def test_list_recordings_returns_newest_first(library, video):
    ids = [library.add_from_path(video).id for _ in range(3)]
    assert [recording.id for recording in library.list_recordings()] == ids[::-1]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["p10.png", "p2.png", "p1.png"], [2, 1, 0]),
        (["image.png"] * 3, [0, 1, 2]),
        (["bean/day 2/a.png", "bean/day 1/b.png", "bean/day 1/a.png"], [2, 1, 0]),
    ],
)
def test_add_upload_preserves_image_read_image_order(library, names, expected):
    assert read_image_order(library, upload_images(library, names)) == expected


def test_add_upload_names_recording_after_directory(library):
    assert upload_images(library, ["Pea 3/1.png", "Pea 3/2.png"]).setup.name == "Pea 3"


def test_concurrent_add_upload_adds_one_recording(library, video):
    upload = library.uploads.create_from_path(video)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(library.add_upload, [upload] * 2)
    assert library.list_recordings() == [first] == [second]


def test_rejected_upload_leaves_no_files(library, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(InputError, match="not a recording") as raised:
        library.add_from_path(tmp_path / "notes.mp4")
    assert str(library.root) not in str(raised.value)
    assert library.list_recordings() == list_stored_files(library) == []


def test_erase_recording_removes_its_files_and_keeps_duplicate(library, video, add_static_result, submit_edits):
    first, duplicate = (add_static_result(library, library.add_from_path(video).id, Point(50, 50)) for _ in range(2))
    assert submit_edits(first, Move(1, 0, 5, 5)) == []
    library.get_preview(first, 3)
    library.erase_recording(first)
    assert library.find_recording(first) is None
    assert library.get_job_status(duplicate).state == JobState.DONE
    library.erase_recording(duplicate)
    library.close()
    assert list_stored_files(library) == []
    assert b"Bean" not in (library.root / "library.sqlite").read_bytes()


def test_interrupted_erasure_completes_at_next_start(library, video, monkeypatch):
    recording = library.add_from_path(video)
    with monkeypatch.context() as patch:
        patch.setattr(Library, "erase_expired_recordings", lambda self: None)
        library.erase_recording(recording.id)
    assert library.list_recordings() == [] and recording.source.exists()
    Library(library.root).close()
    assert not recording.directory.exists()


def test_lost_database_deletes_no_recording_files(library, video):
    recording = library.add_from_path(video)
    library.close()
    (library.root / "library.sqlite").unlink()
    Library(library.root).close()
    assert recording.source.exists()


def test_deleted_previews_are_regenerated(library, video):
    recording = library.add_from_path(video)
    expected_jpeg = library.get_preview(recording.id, 7)
    library.close()
    shutil.rmtree(library.root / "previews")
    with closing(Library(library.root)) as reopened:
        assert reopened.get_preview(recording.id, 7) == expected_jpeg


def test_add_example_sets_up_and_queues_recording(library):
    recording = library.add_example()
    setup = recording.setup
    assert len(setup.tips) == len(setup.bases) == 2
    assert setup.calibration.mm_per_px > 0 and setup.calibration.interval_s > 0
    assert library.get_job_status(recording.id).state == JobState.QUEUED
