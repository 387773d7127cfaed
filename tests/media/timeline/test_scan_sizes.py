"""Root scans of different sizes: padding, the images that are still rejected, and each entry point."""

import json
from contextlib import closing
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest

import plantweb
from plantweb.cli import main
from plantweb.errors import InputError
from plantweb.library.archive.writer import write_archive
from plantweb.library.service import Library
from plantweb.limits import LimitError
from plantweb.model.recording import Clip, Setup, edit_clip
from plantweb.model.timeline import TimelineEdit, TimelineOptions
from plantweb.pipeline.inputs import open_new_recording, open_recording_frames, read_clip_metadata, reread_clip_metadata
from plantweb.pipeline.track import track_input
from plantweb.roots import tracker
from plantweb.synthetic.roots.scene import RootScene
from plantweb.training.root_label_files import read_labeled_series

SIZES = (320, 400), (400, 360), (301, 480)
PADDED_SIZE = 400, 480
BACKGROUND_RGB = 200, 180, 150


def write_scan(path, size):
    """Write a uniform scan with a dark square whose center is at (60, 100)."""
    image = np.full((size[1], size[0], 3), BACKGROUND_RGB[::-1], np.uint8)
    image[80:120, 40:80] = 20
    path.parent.mkdir(exist_ok=True)
    cv2.imwrite(str(path), image)


def write_scans(directory, sizes=SIZES, suffix="png"):
    for day, size in enumerate(sizes, 1):
        write_scan(directory / f"day{day}.{suffix}", size)
    return directory


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_scans_are_anchored_top_left_and_padded_with_median_color(tmp_path, suffix):
    frames, clip = open_new_recording(write_scans(tmp_path, suffix=suffix), "roots", TimelineOptions())
    assert (clip.width, clip.height) == PADDED_SIZE
    assert [finding.severity for finding in clip.findings if "padded to 400 x 480" in finding.message] == ["info"]
    for frame in frames:
        image = frame.rgb().astype(int)
        assert image.shape == (480, 400, 3) and image[82:118, 42:78].max() < 40
        assert np.abs(image[140:] - BACKGROUND_RGB).max() <= 2
        assert np.array_equal(frame.region(290, 350, 400, 480), image[350:, 290:])


def test_downscaled_jpeg_scans_keep_their_geometry(tmp_path):
    frames, _ = open_new_recording(write_scans(tmp_path, SIZES * 2, "jpg"), "roots", TimelineOptions())
    for frame in frames:
        rows, columns = np.nonzero((image := frame.grey(120)) < 100)
        assert image.shape == (120, 100) and (columns.mean(), rows.mean()) == (14.5, 24.5)


def test_scans_of_one_size_are_not_padded(tmp_path):
    clip = read_clip_metadata(write_scans(tmp_path, SIZES[:1] * 3), "roots")
    assert clip.padded_size is None and not any("padded" in finding.message for finding in clip.findings)


def test_unreadable_scan_retains_its_index(tmp_path):
    (write_scans(tmp_path) / "day2.png").write_bytes(b"")
    frames, clip = open_new_recording(tmp_path, "roots", TimelineOptions())
    assert clip.unreadable_frames == [1] and frames[2].grey().shape == (480, 320)
    with pytest.raises(InputError, match="day2"):
        frames[1].grey(100)


def test_shoot_series_of_different_sizes_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"day2\.png is 400 x 360"):
        read_clip_metadata(write_scans(tmp_path), "shoots")


def test_scan_area_may_grow_gradually(tmp_path):
    sizes = (200, 150), (220, 330), (300, 600), (450, 900), (500, 1400)
    assert read_clip_metadata(write_scans(tmp_path, sizes), "roots").padded_size == (500, 1400)


@pytest.mark.parametrize(
    ("sizes", "name", "size", "cause"),
    [
        ([(300, 400)] * 3, "4.png", (400, 300), "rotated by 90 degrees"),
        ([(300, 400), (304, 410), (296, 395)], "4.png", (402, 301), "rotated by 90 degrees"),
        ([(300, 400)] * 3, "4.png", (200, 267), "another resolution"),
        (SIZES, "4.png", (128, 128), "no scan of the series"),
        (SIZES, "4.png", (1600, 1200), "no scan of the series"),
        (SIZES, "screenshot.png", (640, 360), "named unlike them"),
    ],
)
def test_stray_image_is_rejected_unless_every_frame_is_assumed(tmp_path, sizes, name, size, cause):
    for index, scan_size in enumerate(sizes, 1):
        write_scan(tmp_path / f"{index}.png", scan_size)
    write_scan(tmp_path / name, size)
    with pytest.raises(InputError, match=f"{name} is {size[0]} x {size[1]} .*{cause}"):
        read_clip_metadata(tmp_path, "roots")
    assert read_clip_metadata(tmp_path, "roots", TimelineOptions(("every-frame",))).frames == 4


def test_undated_crops_of_one_plant_are_one_series(tmp_path):
    image = RootScene(seeds=(260 + 150j,), size=(520, 700)).render_scan(8)
    for index, (left, top, right, bottom) in enumerate(
        [(0, 0, 520, 700), (90, 60, 430, 520), (20, 90, 500, 690), (120, 0, 440, 480), (0, 40, 510, 620)]
    ):
        cv2.imwrite(str(tmp_path / f"{index}.png"), image[top:bottom, left:right])
    assert read_clip_metadata(tmp_path, "roots").frames == 5


def test_padded_size_is_checked_against_pixel_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTWEB_MAX_PIXELS", "150000")
    with pytest.raises(LimitError, match="400 x 480"):
        read_clip_metadata(write_scans(tmp_path), "roots")


def test_stored_clip_retains_size_without_its_largest_scan(tmp_path):
    clip = edit_clip(read_clip_metadata(write_scans(tmp_path), "roots"), TimelineEdit((0, 1)))
    clip = Clip.from_dict(json.loads(json.dumps(asdict(clip))))
    assert open_recording_frames(tmp_path, clip)[0].grey().shape == (clip.height, clip.width) == (480, 400)
    reread = reread_clip_metadata(tmp_path, "roots", clip, TimelineOptions(files=clip.names))
    assert (reread.height, reread.padded_size, reread.selection_digest) == (480, PADDED_SIZE, clip.selection_digest)


def test_stored_clip_rejects_scan_larger_than_padded_size(tmp_path):
    clip = read_clip_metadata(write_scans(tmp_path), "roots")
    with pytest.raises(InputError, match=r"day3\.png is 301 x 480"):
        open_recording_frames(tmp_path, replace(clip, padded_size=(400, 400)))


def test_training_labels_open_padded_scans(tmp_path):
    points = '<point x="60" y="20"/><point x="60" y="450"/>'
    (rsml_path := tmp_path / "day3.rsml").write_text(
        f"<rsml><scene><plant><root><geometry><polyline>{points}</polyline></geometry></root></plant></scene></rsml>"
    )
    series = read_labeled_series(write_scans(tmp_path / "scans"), rsml_path, is_rsml_complete=True)
    assert [labels.frame for labels in series.labels] == [2]


def test_api_command_and_pipeline_track_padded_scans(tmp_path, monkeypatch, build_root_tracking, capsys):
    scans = write_scans(tmp_path / "scans", [(1000, 1300), (900, 1350), (950, 1400)])
    shapes = []

    def run_root_tracker(frames, **options):
        shapes.extend(frame.grey().shape for frame in frames)
        return build_root_tracking(np.array([0, 24, 48]))[0]

    monkeypatch.setattr(tracker, "run_root_tracker", run_root_tracker)
    plantweb.track_roots(scans)
    track_input(scans, Setup(kind="roots"))
    assert main(["track", "roots", str(scans), "--out", str(tmp_path / "run")]) == 0
    assert shapes == [(1400, 1000)] * 9 and "padded to 1000 x 1400" in "".join(capsys.readouterr())


def test_batch_tracks_padded_scans_into_library(tmp_path):
    scene, scans = RootScene(seeds=(260 + 150j,), size=(520, 700)), tmp_path / "plates" / "plate1"
    scans.mkdir(parents=True)
    for day, (width, height) in (6, (520, 600)), (7, (450, 650)), (8, (480, 700)):
        cv2.imwrite(str(scans / f"day{day}.png"), scene.render_scan(day)[:height, :width])
    assert main(["batch", str(scans.parent), "--kind=roots", "--workers=1", f"--out={tmp_path / 'library'}"]) == 0
    with closing(Library(tmp_path / "library")) as library:
        (recording,) = library.list_recordings()
        preview = cv2.imdecode(np.frombuffer(library.get_preview(recording.id, 1), np.uint8), cv2.IMREAD_COLOR)
    assert recording.clip.padded_size == (520, 700)
    assert preview.shape[1] / preview.shape[0] == pytest.approx(520 / 700, abs=0.01)


def test_library_and_archive_retain_padded_size_after_frame_removal(tmp_path):
    with closing(Library(tmp_path / "library")) as library:
        recording = library.add_from_path(write_scans(tmp_path / "scans"), "roots")
        recording = library.edit_timeline(recording.id, TimelineEdit((0, 1)))
        with (tmp_path / "plate.zip").open("wb") as file:
            write_archive(library, [recording.id], file)
        imported = library.add_from_path(tmp_path / "plate.zip")
        assert [frame.grey().shape for frame in imported.open_frames()] == [(480, 400)] * 2
