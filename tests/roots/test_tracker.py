from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest

from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.geometry.transforms import transform_complex_points
from plantweb.media import open_frames
from plantweb.media.encoding import write_video
from plantweb.media.images.image_file import ImagePage
from plantweb.model.tracks import Point
from plantweb.roots import ROOT_TRACKING_METHODS
from plantweb.roots.neural import inference
from plantweb.roots.source_detection import detect_root_sources
from plantweb.roots.tracker import run_root_tracker
from plantweb.synthetic.examples import write_root_example


@pytest.fixture(scope="module", autouse=True)
def memoize_network_outputs(memoize_network):
    network = memoize_network(inference.load_root_network())
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(inference, "load_onnx_network", lambda _: network)
        yield


def get_seed_points(scene):
    return [Point(seed.real, seed.imag) for seed in scene.seeds]


@pytest.fixture
def assert_tips_match(scene, match_tips):
    def assert_tips_match(tracking, ground_truth=None, min_recall=0.85):
        ground_truth = scene.build_ground_truth() if ground_truth is None else ground_truth
        pairs = match_tips(ground_truth, tracking.table)
        assert len(pairs) >= min_recall * len(ground_truth)
        assert len(pairs) >= 0.8 * tracking.table.x_px.count()
        return pairs

    return assert_tips_match


@pytest.mark.parametrize("method", ROOT_TRACKING_METHODS)
def test_run_root_tracker_tracks_classifies_and_measures_roots(scene, images, make_frames, assert_tips_match, method):
    tracking = run_root_tracker(
        make_frames(images),
        sources=get_seed_points(scene),
        reference=make_frames([scene.render_scan(None)]),
        method=method,
    )
    pairs = assert_tips_match(tracking)
    assert (pairs.root_class == pairs.root_class_found).mean() > 0.95
    assert pairs.groupby("track").track_found.nunique().mean() < 1.4
    last = pairs[pairs.frame == scene.scan_count - 1]
    assert np.median(np.abs(last.length_px_found / last.length_px - 1)) < 0.08
    assert tracking.turned == tracking.unreadable == ()


def test_run_root_tracker_returns_consistent_tables_for_example_without_sources(tmp_path, assert_tips_match):
    example = write_root_example(tmp_path)
    for path in sorted(tmp_path.iterdir())[::2]:  # the test of `plantweb example roots` tracks every scan
        path.unlink()
    ground_truth = example.ground_truth.query("frame % 2 == 1").assign(frame=lambda rows: rows.frame // 2)
    progress_updates = []
    tracking = run_root_tracker(open_frames(tmp_path), progress=lambda *update: progress_updates.append(update))
    table, pairs = tracking.table, assert_tips_match(tracking, ground_truth, 0.9)
    assert (
        progress_updates[0] == (0, 12)
        and progress_updates[-1] == (12, 12)
        and progress_updates == sorted(progress_updates)
    )
    for found, expected in zip(tracking.sources, example.sources, strict=True):
        assert np.hypot(found.x - expected.x, found.y - expected.y) < 10
    assert (pairs.plant == pairs.plant_found).all()
    assert (pairs.groupby("track").track_found.nunique() == 1).all()
    found_track_ids = dict(zip(pairs.track, pairs.track_found, strict=True))
    laterals = pairs[pairs.root_class == "lateral"]
    assert (laterals.parent.map(found_track_ids) == laterals.parent_found).all()
    assert table.confidence.between(0, 1).all()
    for _, rows in table.groupby("track"):
        assert rows.frame.tolist() == list(range(rows.frame.min(), 12))
        assert rows.length_px.dropna().is_monotonic_increasing
    rows = table.set_index(["track", "frame"]).dropna(subset="x_px")
    curves = tracking.curves.groupby(["track", "frame"])
    np.testing.assert_allclose(curves.last(), rows[["x_px", "y_px"]])
    lengths = [compute_complex_arc_lengths((curve.x_px + 1j * curve.y_px).to_numpy())[-1] for _, curve in curves]
    assert np.median(np.abs(lengths - rows.length_px)) < 2


def test_camera_transforms_cancel_rig_shifts(scene, images, make_frames):
    tracking = run_root_tracker(make_frames(images), sources=get_seed_points(scene))
    for scan, matrix in enumerate(tracking.camera):
        assert (
            abs(transform_complex_points(matrix, np.array(260 + 450j + scene.compute_shift(scan))) - (260 + 450j)) < 1.5
        )


@pytest.mark.parametrize("flipped_scans", [range(1, 12, 2), range(0, 12, 2), [7]])
@pytest.mark.parametrize("has_sources", [True, False])
def test_run_root_tracker_corrects_flipped_scans(
    scene, images, make_frames, assert_tips_match, flipped_scans, has_sources
):
    stored = [image[::-1] if scan in flipped_scans else image for scan, image in enumerate(images)]
    sources = detect_root_sources(make_frames(stored)) if has_sources else ()
    assert all(abs(point.y - (789 if 0 in flipped_scans else 110)) < 10 for point in sources)
    tracking = run_root_tracker(make_frames(stored), sources=sources)
    assert tracking.turned == tuple(flipped_scans)
    assert_tips_match(tracking)


def test_run_root_tracker_tracks_bright_roots_on_dark_background(images, make_frames, assert_tips_match):
    assert_tips_match(run_root_tracker(make_frames([255 - image for image in images])))


def test_run_root_tracker_tracks_low_contrast_roots_without_rig(scene, make_frames, assert_tips_match):
    rigless_scene = replace(scene, has_rig=False, max_shift_px=0)
    assert_tips_match(
        run_root_tracker(
            make_frames([120 + rigless_scene.render_scan(scan) // 5 for scan in range(rigless_scene.scan_count)])
        ),
        rigless_scene.build_ground_truth(),
    )


def test_run_root_tracker_tracks_at_low_resolution(scene, images, make_frames, assert_tips_match):
    assert_tips_match(
        run_root_tracker(make_frames(images), sources=get_seed_points(scene), method="forward", resolution="low"),
        min_recall=0.75,
    )


def test_run_root_tracker_compensates_camera_zoom_and_rotation(scene, images, make_frames):
    labeled_images = [cv2.putText(image.copy(), "B7 x9", (60, 800), 0, 2, 30, 4) for image in images[::3]]
    camera_matrix = cv2.getRotationMatrix2D((260, 450), 4, 0.85)
    labeled_images[-1] = cv2.warpAffine(labeled_images[-1], camera_matrix, scene.size, borderMode=cv2.BORDER_REPLICATE)
    table = run_root_tracker(make_frames(labeled_images), sources=get_seed_points(scene)).table
    tip, found = scene.compute_centerlines(9)[1], table[(table.root_class == "primary") & (table.frame == 3)].iloc[0]
    assert abs(complex(found.x_px, found.y_px) - transform_complex_points(camera_matrix, tip[-1])) < 8
    assert found.length_px == pytest.approx(0.85 * len(tip), rel=0.05)


def test_run_root_tracker_accepts_single_image(scene, images, make_frames, assert_tips_match):
    ground_truth = scene.build_ground_truth().query("frame == 11").assign(frame=0)
    pairs = assert_tips_match(run_root_tracker(make_frames(images[-1:])), ground_truth)
    assert (pairs.root_class == pairs.root_class_found).all()


def test_run_root_tracker_accepts_video(images, make_frames, tmp_path, assert_tips_match):
    write_video(tmp_path / "scans.mp4", (frame.rgb() for frame in make_frames(images)))
    assert_tips_match(run_root_tracker(open_frames(tmp_path / "scans.mp4")))


def test_run_root_tracker_excludes_plant_outside_crop(scene, make_frames):
    two_plant_scene = replace(scene, seeds=(230 + 110j, 690 + 110j), size=(920, 900), scan_count=4)
    frames = make_frames([two_plant_scene.render_scan(scan) for scan in range(two_plant_scene.scan_count)])
    assert len(detect_root_sources(frames)) == 2
    tracking = run_root_tracker(frames, crop=(460, 0, 920, 900))
    assert len(tracking.sources) == 1
    assert tracking.table.x_px.min() > 460


@pytest.mark.parametrize("corrupt_scan", [0, 6, 11])
def test_run_root_tracker_skips_corrupt_scan_and_decodes_each_scan_once(
    scene, images, tmp_path, assert_tips_match, monkeypatch, corrupt_scan
):
    for scan, image in enumerate(images):
        data = cv2.imencode(".png", image.astype(np.uint16) * 257 if corrupt_scan == 6 else image)[1].tobytes()
        (tmp_path / f"{scan}.png").write_bytes(data[: len(data) // 2] if scan == corrupt_scan else data)
    decode_counts, decode = Counter(), ImagePage.decode
    monkeypatch.setattr(
        ImagePage, "decode", lambda page, *arguments: decode_counts.update([page.name]) or decode(page, *arguments)
    )
    frames = open_frames(tmp_path, keep_unreadable=True)
    decode_counts.clear()  # opening a series compares two of its images
    tracking = run_root_tracker(frames)
    assert tracking.unreadable == (corrupt_scan,)
    assert tracking.table[tracking.table.frame == corrupt_scan].x_px.isna().all()
    assert_tips_match(tracking, scene.build_ground_truth().query(f"frame != {corrupt_scan}"))
    assert decode_counts == {f"{scan}.png": 1 for scan in range(scene.scan_count)}


def test_run_root_tracker_interpolates_dark_scans(scene, images, make_frames, assert_tips_match):
    tracking = run_root_tracker(make_frames([image * (scan not in (0, 6)) for scan, image in enumerate(images)]))
    assert set(tracking.table.query("frame == 6 and root_class != 'lateral'").status) == {"interpolated"}
    assert_tips_match(tracking)


def test_source_without_root_gives_empty_table(images, make_frames):
    assert run_root_tracker(make_frames(images), sources=[Point(120, 840)]).table.empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sources": [Point(600, 10)]}, "outside the scans"),
        ({"sources": [Point(10, 10, 12)]}, "the last is 11"),
        ({"crop": (600, 0, 700, 100)}, "crop"),
        ({"method": "sideways"}, "forward"),
    ],
)
def test_run_root_tracker_rejects_invalid_settings(images, make_frames, settings, message):
    with pytest.raises(InputError, match=message):
        run_root_tracker(make_frames(images), **settings)


def test_run_root_tracker_rejects_invalid_images(scene, images, make_frames):
    for blank in (np.full((200, 200), 180, np.uint8), scene.render_scan(None)):
        with pytest.raises(InputError, match="No plant"):
            run_root_tracker(make_frames([blank] * 3))
    with pytest.raises(InputError, match="too small"):
        run_root_tracker(make_frames([images[0][:20]]))
    with pytest.raises(InputError, match="empty rig"):
        run_root_tracker(make_frames(images), reference=make_frames([images[0][:400]]))


def test_detect_root_sources_ignores_post_touched_by_roots(scene, images, make_frames):
    images_with_post = [cv2.line(images[scan].copy(), (330, 60), (330, 700), 40, 7) for scan in (0, 5, 11)]
    assert [round(point.x, -1) for point in detect_root_sources(make_frames(images_with_post))] == [260]
