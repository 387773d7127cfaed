from functools import cache

import cv2
import numpy as np
import pandas as pd
import pytest

from plantweb.apex import tracker
from plantweb.apex.tracker import run_default_apex_tracker
from plantweb.errors import InputError
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.tracks import Point
from plantweb.networks.shoots.loader import load_shoot_network
from plantweb.synthetic.drawing import fill_polygon, make_band_outline, make_ellipse_outline
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

TWO_PLANT_SCENE = ShootScene(
    (
        SyntheticPlant(230 + 380j, seed=3),
        SyntheticPlant(470 + 380j, length=170, kind="seedling", phase=2, period=60, seed=1),
    )
)
FRAME_COUNT = 60


@pytest.fixture(scope="module", autouse=True)
def memoize_network_outputs(memoize_network):
    network = memoize_network(load_shoot_network())
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tracker, "load_shoot_network", lambda _: network)
        yield


@cache
def render_frames(scene, frame_count=FRAME_COUNT):
    return tuple(scene.render_frame(frame) for frame in range(frame_count))


def compute_true_tips(scene, frame_count=FRAME_COUNT):
    return np.array(
        [
            [scene.compute_tip(plant_index, frame) for frame in range(frame_count)]
            for plant_index in range(len(scene.plants))
        ]
    )


def run_tracker(images, true_tips, click_frames=None, **options):
    """Return the tracking, and the errors in pixels and the statuses, each of shape (tracks, frames)."""
    click_frames = click_frames or [0] * len(true_tips)
    points = [
        Point(tips[frame].real, tips[frame].imag, frame) for tips, frame in zip(true_tips, click_frames, strict=True)
    ]
    tracking = run_default_apex_tracker(ArrayFrames(images), points, **options)
    table = tracking.table
    positions = (table.x_px + 1j * table.y_px).to_numpy().reshape(len(true_tips), -1)
    return (
        tracking,
        np.abs(positions[:, : true_tips.shape[1]] - true_tips),
        table.status.to_numpy(str).reshape(len(true_tips), -1),
    )


@pytest.mark.parametrize("kind", ["flowering", "seedling", "bare"])
def test_tracker_has_subpixel_accuracy(kind):
    scene = ShootScene((SyntheticPlant(320 + 380j, kind=kind, radius=6, seed=2),))
    _, errors, statuses = run_tracker(render_frames(scene), compute_true_tips(scene))
    assert np.median(errors) < 0.8
    assert errors.max() < 2.5
    assert (statuses == "tracked").all()


@pytest.mark.parametrize("zoom", [0.5, 3])
def test_tracker_handles_any_resolution(zoom):
    scene = ShootScene(TWO_PLANT_SCENE.plants, zoom)
    _, errors, statuses = run_tracker(render_frames(scene, 25), compute_true_tips(scene, 25))
    assert np.median(errors) < 1.5 * zoom
    assert (statuses == "tracked").all()


def test_tracker_tracks_both_directions_from_clicks_in_different_frames():
    _, errors, statuses = run_tracker(
        render_frames(TWO_PLANT_SCENE), compute_true_tips(TWO_PLANT_SCENE), click_frames=[41, 17]
    )
    assert errors[0, 41] < 0.01
    assert errors[1, 17] < 0.01
    assert errors.max() < 4
    assert (statuses == "tracked").all()


def test_static_tip_is_stable_under_noise():
    scene, rng = ShootScene((SyntheticPlant(320 + 380j, sway_deg=0),)), np.random.default_rng(0)
    noisy = [
        (scene.render_frame(0) + rng.integers(0, 12, (480, 640, 1))).clip(0, 255).astype(np.uint8) for _ in range(30)
    ]
    assert run_tracker(noisy, compute_true_tips(scene, 30))[1].max() < 0.4


@pytest.mark.parametrize("click_frame", [0, 50])
def test_camera_shift_changes_frame_position_but_not_stabilized_position(click_frame):
    camera_shifts = np.where(np.arange(FRAME_COUNT) >= 20, 30 - 18j, 0)
    images = [
        cv2.warpAffine(image, np.c_[np.eye(2), [shift.real, shift.imag]], (640, 480), borderMode=cv2.BORDER_REPLICATE)
        for image, shift in zip(render_frames(TWO_PLANT_SCENE), camera_shifts, strict=True)
    ]
    tracking, errors, _ = run_tracker(images, compute_true_tips(TWO_PLANT_SCENE) + camera_shifts, [click_frame] * 2)
    assert errors.max() < 4
    measured_shifts = (tracking.camera @ [320, 240, 1]) @ [1, 1j] - (320 + 240j)
    assert np.abs(measured_shifts - (camera_shifts[click_frame] - camera_shifts)).max() < 0.5


def darken_image(image, _):
    return image // 50


def occlude_tips(image, tips):
    image = image.copy()
    for tip in tips:
        cv2.ellipse(image, (round(tip.real), round(tip.imag)), (75, 55), 20, 0, 360, (190, 140, 110), cv2.FILLED)
    return image


@pytest.mark.parametrize("hide_tips", [darken_image, occlude_tips])
@pytest.mark.parametrize("hidden_frame_count", [2, 20])
def test_hidden_tips_are_not_tracked_and_are_reidentified(hide_tips, hidden_frame_count):
    true_tips, is_hidden = (
        compute_true_tips(TWO_PLANT_SCENE),
        np.isin(np.arange(FRAME_COUNT), range(15, 15 + hidden_frame_count)),
    )
    images = [
        hide_tips(image, true_tips[:, frame_index]) if is_hidden[frame_index] else image
        for frame_index, image in enumerate(render_frames(TWO_PLANT_SCENE))
    ]
    _, errors, statuses = run_tracker(images, true_tips)
    assert not (statuses[:, is_hidden] == "tracked").any()
    assert (statuses[:, ~is_hidden] == "tracked").all()
    assert errors[:, ~is_hidden].max() < 4


def test_tracker_recovers_from_time_discontinuity():
    retained_frames = [*range(11), *range(33, 50)]
    _, errors, statuses = run_tracker(
        [render_frames(TWO_PLANT_SCENE)[frame_index] for frame_index in retained_frames],
        compute_true_tips(TWO_PLANT_SCENE)[:, retained_frames],
    )
    assert errors.max() < 4
    assert (statuses == "tracked").all()


def test_end_card_frames_are_not_tracked():
    end_card = cv2.putText(np.zeros((480, 640, 3), np.uint8), "lapse", (150, 260), 0, 4, (255, 255, 255), 9)
    _, _, statuses = run_tracker(
        [*render_frames(TWO_PLANT_SCENE)[:20], *[end_card] * 10], compute_true_tips(TWO_PLANT_SCENE, 20)
    )
    assert (statuses[:, :20] == "tracked").all()
    assert not (statuses[:, 20:] == "tracked").any()


def test_tip_outside_frame_is_not_tracked_until_it_returns():
    true_tips = compute_true_tips(TWO_PLANT_SCENE)[:1]
    _, errors, statuses = run_tracker(
        [np.ascontiguousarray(image[:, :265]) for image in render_frames(TWO_PLANT_SCENE)], true_tips
    )
    assert not (statuses[true_tips.real > 275] == "tracked").any()
    assert (statuses[true_tips.real < 245] == "tracked").all()
    assert errors[true_tips.real < 245].max() < 4


@pytest.mark.parametrize("size", [(48, 64), (480, 640)])
def test_blank_recording_returns_untracked_rows(size):
    _, _, statuses = run_tracker(
        [np.zeros((*size, 3), np.uint8)] * 12, np.full((1, 12), 20 + 20j), target_kinds=["point"]
    )
    assert not (statuses[0, 1:] == "tracked").any()


def test_single_frame_returns_clicked_position():
    assert run_tracker(render_frames(TWO_PLANT_SCENE)[:1], compute_true_tips(TWO_PLANT_SCENE, 1))[1].max() < 0.01


def test_tracker_is_deterministic_and_progress_completes(monkeypatch):
    monkeypatch.setattr(tracker, "load_shoot_network", load_shoot_network)  # memoized outputs would always be equal
    progress_updates, tip = [], TWO_PLANT_SCENE.compute_tip(0, 9)
    frames, points = ArrayFrames(render_frames(TWO_PLANT_SCENE)), [Point(tip.real, tip.imag, 9)]
    pd.testing.assert_frame_equal(
        run_default_apex_tracker(frames, points).table,
        run_default_apex_tracker(frames, points, lambda *update: progress_updates.append(update)).table,
    )
    assert progress_updates == sorted(progress_updates)
    assert progress_updates[-1][0] == progress_updates[-1][1]


def test_crossing_shoots_keep_identities():
    left = SyntheticPlant(270 + 380j, lean_deg=4, sway_deg=0, bend_deg=0.6, seed=3)
    scene = ShootScene((left, SyntheticPlant(370 + 380j, lean_deg=-4, sway_deg=0, bend_deg=-0.6, seed=3)))
    true_tips = compute_true_tips(scene)
    assert np.abs(true_tips[0] - true_tips[1]).min() < 3
    _, errors, statuses = run_tracker(render_frames(scene), true_tips)
    is_separated = np.abs(true_tips[0] - true_tips[1]) > 30
    assert errors[:, is_separated].max() < 5
    assert (statuses[:, is_separated] == "tracked").all()


@pytest.mark.parametrize("feature", ["leaf tip", "mark"])
def test_non_apex_feature_is_tracked_as_clicked(feature):
    directions = np.exp(1j * (-1.2 + 0.4 * np.sin(np.arange(FRAME_COUNT) / 7)))
    fractions, images = np.linspace(0, 1, 30), []
    for direction in directions:
        images.append(ShootScene(()).render_frame(0))
        fill_polygon(
            images[-1],
            make_band_outline(300 + 400j + 200 * direction * fractions, 35 * np.sin(np.pi * fractions)),
            (90, 160, 60),
        )
        fill_polygon(images[-1], make_ellipse_outline(300 + 400j + 120 * direction, 3), (20, 20, 120))
    _, errors, statuses = run_tracker(images, 300 + 400j + (199 if feature == "leaf tip" else 120) * directions[None])
    assert errors.max() < 1.5
    assert (statuses == "tracked").all()


def test_tracker_does_not_drift_over_3000_frames_of_changing_illumination():
    scene = ShootScene((SyntheticPlant(320 + 380j, period=50, seed=3),), zoom=0.5)
    channel_gains = 0.75 + 0.25 * np.sin(np.arange(3000)[:, None] / [170, 230, 310])

    class IlluminatedFrames(list):
        def __getitem__(self, frame_index):
            return cv2.transform(render_frames(scene, 50)[frame_index % 50], np.diag(channel_gains[frame_index]))

    _, errors, statuses = run_tracker(IlluminatedFrames(range(3000)), np.tile(compute_true_tips(scene, 50), 60))
    assert errors.max() < 2
    assert errors[0, -500:].mean() < 1
    assert (statuses == "tracked").all()


@pytest.mark.parametrize("click_offset_px", [16, -22])
def test_click_on_background_snaps_to_nearby_tip(click_offset_px):
    true_tips = compute_true_tips(TWO_PLANT_SCENE, 20)[:1]
    offset_tips = true_tips.copy()
    offset_tips[0, 0] += click_offset_px
    tracking, _, statuses = run_tracker(render_frames(TWO_PLANT_SCENE)[:20], offset_tips)
    assert (
        np.abs(tracking.table.x_px + 1j * tracking.table.y_px - true_tips[0]).max() < TWO_PLANT_SCENE.plants[0].radius
    )
    assert (statuses == "tracked").all()


def test_tip_clicked_in_two_frames_yields_two_accurate_tracks():
    _, errors, statuses = run_tracker(
        render_frames(TWO_PLANT_SCENE)[:25], compute_true_tips(TWO_PLANT_SCENE, 25)[[0, 0]], click_frames=[0, 10]
    )
    assert errors.max() < 4
    assert (statuses == "tracked").all()


def test_click_on_bare_backdrop_is_rejected_unless_its_kind_is_given():
    images, position = render_frames(TWO_PLANT_SCENE)[:3], np.full((1, 3), 350 + 40j)
    with pytest.raises(InputError, match="350, 40 in frame 0 is on bare backdrop"):
        run_tracker(images, position)
    tracking, errors, _ = run_tracker(images, position, target_kinds=["point"])
    assert errors[0, 0] == 0
    assert tracking.curves is None


def test_track_passes_through_keyframes_and_is_solved_between_them():
    true_tips = compute_true_tips(TWO_PLANT_SCENE, 30)[:1]
    marked = {12: true_tips[0, 12] + 2, 25: true_tips[0, 25] - 2j}
    keyframes = [[Point(tip.real, tip.imag, frame) for frame, tip in marked.items()]]
    _, errors, statuses = run_tracker(render_frames(TWO_PLANT_SCENE)[:30], true_tips, [4], keyframes=keyframes)
    assert errors[0, [4, 12, 25]] == pytest.approx([0, 2, 2], abs=0.01)
    assert errors.max() < 4
    assert (statuses == "tracked").all()


def test_keyframes_on_different_shoots_leave_doubtful_rows_between_them():
    true_tips = compute_true_tips(TWO_PLANT_SCENE, 21)
    other = true_tips[1, 20]
    _, _, statuses = run_tracker(
        render_frames(TWO_PLANT_SCENE)[:21], true_tips[:1], keyframes=[[Point(other.real, other.imag, 20)]]
    )
    assert statuses[0, 10] == "doubtful"
