from dataclasses import replace

import cv2
import numpy as np
import pytest

from plantweb.model.tracks import Point, RootClass
from plantweb.roots.tracker import MIN_CURVE_TRACKING_FRAMES, run_root_tracker
from plantweb.synthetic.drawing import fill_polygon, make_band_outline
from plantweb.synthetic.roots.scene import RootScene, SyntheticRoot

SEED = 150 + 60j
PRIMARY = SyntheticRoot(SEED + 1j * np.arange(420), -12, 15, 3.0, RootClass.PRIMARY, 1)


def make_lateral(depth, waypoints, emergence_scan=1, rate_px=9, radius_px=1.5):
    """Return a lateral through `waypoints`, which are relative to its joint at `depth` on the primary."""
    corners = SEED + 1j * depth + np.array([0, *waypoints])
    arc_lengths = np.concatenate([[0], np.cumsum(np.abs(np.diff(corners)))])
    line = np.interp(np.arange(arc_lengths[-1]), arc_lengths, corners)
    return SyntheticRoot(line, emergence_scan, rate_px, radius_px, RootClass.LATERAL, 1, 1)


def make_scene(*laterals, **settings):
    scene = replace(RootScene(seeds=(SEED,), size=(360, 520), scan_count=16, has_rig=False, max_shift_px=0), **settings)
    scene.__dict__["roots"] = [PRIMARY, *laterals]
    return scene


def render_backlit_scans(scene, has_droplets=False):
    """Render scans in which each root absorbs light. With `has_droplets`, so does a droplet on 3 of 4 tips."""
    images = []
    for scan in range(scene.scan_count):
        intensity = np.full(scene.size[::-1], 210.0)
        for track_id, line in scene.compute_centerlines(scan).items():
            root, droplet = np.zeros((2, *intensity.shape, 3), np.uint8)
            fill_polygon(
                root,
                make_band_outline(line, scene.roots[track_id - 1].radius_px - 0.4),
                [220 if track_id == 1 else 170] * 3,
            )
            if has_droplets and len(line) > 16 and (scan + track_id) % 4:
                cv2.circle(droplet, (round(line[-1].real), round(line[-1].imag)), 4, [215] * 3, cv2.FILLED)
            for absorption in (root, droplet):
                intensity *= 1 - cv2.GaussianBlur(absorption[..., 0], (0, 0), 0.6) / 255
        noise = np.random.default_rng(scan).normal(4, 1, intensity.shape)
        images.append(cv2.circle((intensity + noise).clip(0).astype(np.uint8), (150, 52), 11, 20, cv2.FILLED))
    return images


@pytest.fixture
def track_and_verify(make_frames, match_tips):
    def track_and_verify(scene, images=None, scans=None):
        scans = scans or range(scene.scan_count)
        tracking = run_root_tracker(
            make_frames(images or [scene.render_scan(scan) for scan in scans]),
            sources=[Point(150, 60)],
            reference=make_frames([scene.render_scan(None)]),
        )
        assert tracking.by_network == (len(scans) < MIN_CURVE_TRACKING_FRAMES)
        table = tracking.table
        ground_truth = scene.build_ground_truth()
        ground_truth = ground_truth[ground_truth.frame.isin(scans)].assign(
            frame=lambda rows: rows.frame.map(list(scans).index)
        )
        pairs = match_tips(ground_truth, table)
        assert table.track.nunique() == len(scene.roots)
        assert len(pairs) >= 0.95 * len(ground_truth)
        assert (pairs.groupby("track").track_found.nunique() == 1).all()
        assert (pairs.root_class == pairs.root_class_found).all()
        last = pairs[pairs.frame == len(scans) - 1]
        assert last.length_px_found.to_numpy() == pytest.approx(last.length_px.to_numpy(), rel=0.06)
        return pairs

    return track_and_verify


def test_crossing_roots_keep_identity_and_length(track_and_verify):
    track_and_verify(make_scene(make_lateral(60, [100 + 110j]), make_lateral(110, [150 + 10j]), sway_px=8))


def test_occluded_tip_is_interpolated(track_and_verify):
    thick = make_lateral(40, [45 + 15j, 60 + 40j, 60 + 300j], emergence_scan=-8, rate_px=14, radius_px=5)
    pairs = track_and_verify(make_scene(thick, make_lateral(150, [90 + 0j], rate_px=5.5)))
    assert "interpolated" in set(pairs[(pairs.track == 3) & (pairs.frame > 8)].status_found)


def test_stalled_root_is_not_extended(track_and_verify):
    pairs = track_and_verify(make_scene(make_lateral(90, [-40 + 20j])))
    assert np.ptp(pairs.query("track == 2 and frame > 7").length_px_found) <= 2


def test_tracker_ignores_droplets(track_and_verify):
    scene, rng = make_scene(make_lateral(80, [110 + 70j])), np.random.default_rng(3)
    images = [scene.render_scan(scan) for scan in range(scene.scan_count)]
    for scan, image in enumerate(images[1:], 1):
        for position in rng.choice(scene.compute_centerlines(scan)[1][30:-30], 2):
            cv2.circle(image, (int(position.real + rng.choice([-4, 4])), int(position.imag)), 5, 40, cv2.FILLED)
    track_and_verify(scene, images)


def test_tip_overlapping_another_root_is_tracked_by_optical_density(track_and_verify):
    older = make_lateral(40, [40 + 20j, 60 + 80j, 60 + 330j], emergence_scan=-7, rate_px=14)
    scene = make_scene(older, make_lateral(110, [40 + 15j, 60 + 50j, 60 + 90j], rate_px=10), sway_px=0)
    track_and_verify(scene, render_backlit_scans(scene))


def test_stalled_root_does_not_take_growth_of_passing_root(track_and_verify):
    scene = make_scene(
        make_lateral(90, [55 + 25j]), make_lateral(50, [58 + 65j, 110 + 160j], emergence_scan=3, rate_px=11), sway_px=0
    )
    track_and_verify(scene, render_backlit_scans(scene, has_droplets=True))


def test_thick_lateral_yields_one_track(track_and_verify):
    scene = make_scene(make_lateral(60, [120 + 90j], radius_px=4), make_lateral(150, [-120 + 60j]))
    pairs = track_and_verify(scene, render_backlit_scans(scene, has_droplets=True))
    assert pairs.query("track == 2").diameter_px_found.iloc[-1] == pytest.approx(8, abs=1.2)


@pytest.mark.parametrize("gamma", [1, 2.2])
def test_fully_overlapping_root_is_tracked_by_its_droplet(track_and_verify, gamma):
    scene = make_scene(
        make_lateral(60, [150 + 200j], emergence_scan=-6),
        make_lateral(60, [150 + 200j], emergence_scan=-4, rate_px=5),
        sway_px=0,
    )
    track_and_verify(
        scene,
        [
            (255 * (gray / 255) ** (1 / gamma)).astype(np.uint8)
            for gray in render_backlit_scans(scene, has_droplets=True)
        ],
    )


def test_tracker_ignores_static_artifact(track_and_verify):
    scene = make_scene(make_lateral(60, [110 + 70j]), sway_px=0)
    images = [scene.render_scan(scan) for scan in range(scene.scan_count)]
    for image in images[5:]:
        cv2.line(image, (148, 200), (122, 212), 90, 2)
    track_and_verify(scene, images)


def test_seminal_that_diverges_below_seed_is_classified_as_seminal(track_and_verify):
    seminals = (
        make_lateral(0, waypoints, emergence_scan, 11, 2.5)
        for waypoints, emergence_scan in (([-120 + 150j], -3), ([-12 + 15j, -40 + 200j], 3))
    )
    track_and_verify(make_scene(*(replace(root, root_class=RootClass.SEMINAL, parent=None) for root in seminals)))


def test_tracker_handles_sparse_series_that_starts_branched(track_and_verify):
    track_and_verify(
        make_scene(make_lateral(60, [100 + 110j]), make_lateral(110, [-120 + 60j], emergence_scan=3)), scans=[9, 12, 15]
    )


def test_tracker_measures_diameters(track_and_verify):
    scene = make_scene(make_lateral(60, [120 + 60j], radius_px=1.5), make_lateral(110, [-120 + 60j], radius_px=2.3))
    diameters_px = track_and_verify(scene).groupby("track").diameter_px_found.last()
    assert diameters_px.to_numpy() == pytest.approx([6, 3, 4.6], abs=1)
    assert diameters_px.sort_values().index.tolist() == [2, 3, 1]


@pytest.mark.parametrize(
    ("plant_type", "root_class"), [("auto", "seminal"), ("cereal", "seminal"), ("dicot", "lateral")]
)
def test_plant_type_determines_class_of_second_root_from_seed(make_frames, plant_type, root_class):
    scene = make_scene(make_lateral(0, [130 + 90j], emergence_scan=-4, radius_px=2.8), scan_count=10)
    tracking = run_root_tracker(
        make_frames(render_backlit_scans(scene)),
        sources=[Point(150, 60)],
        reference=make_frames([scene.render_scan(None)]),
        plant_type=plant_type,
    )
    roots = tracking.table.groupby("track").last()
    assert not tracking.by_network
    assert roots.root_class.tolist() == ["primary", root_class]
    assert roots.parent.dropna().tolist() == ([1] if root_class == "lateral" else [])
