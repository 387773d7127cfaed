from dataclasses import replace
from functools import cache
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from plantweb.apex.published import frame_loop, model_update, unet_tracker
from plantweb.apex.published.model_update import run_model_update
from plantweb.apex.published.unet_tracker import (
    apply_color_filter,
    detect_apex_with_unet,
    estimate_apex_position,
    select_search_range,
)
from plantweb.errors import InputError
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point
from plantweb.model.unet_settings import UnetSettings
from plantweb.networks.unet import UNET_WEIGHTS_PATH, UNet, compute_soft_iou_loss, make_square_masks
from plantweb.pipeline import track
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

PLANTS = (
    SyntheticPlant(230 + 380j, radius=7, seed=3, period=90),
    SyntheticPlant(470 + 380j, 170, kind="seedling", period=120, seed=1),
)
FRAME_COUNT = 16
TOLERANCE_PX = 10  # within the apex, whose buds and leaves extend further
NARROW_SEARCH_SETTINGS = UnetSettings(50)
parametrize_methods = pytest.mark.parametrize("method", ["unet", "klt", "block"])


@cache
def render_scene(zoom=1.0):
    scene = ShootScene(PLANTS, zoom)
    tips = np.array([[scene.compute_tip(plant, frame) for frame in range(FRAME_COUNT)] for plant in range(2)])
    return tuple(scene.render_frame(frame) for frame in range(FRAME_COUNT)), tips


def run_tracker(method, images, tips, click_frames=(0, 0), settings=NARROW_SEARCH_SETTINGS):
    """Return the tracking, and the errors in pixels and the statuses, each of shape (tracks, frames)."""
    points = tuple(
        Point(row[frame_index].real, row[frame_index].imag, frame_index)
        for row, frame_index in zip(tips, click_frames, strict=False)
    )
    setup = Setup(tips=points, method=method, unet=settings if method == "unet" else UnetSettings())
    tracking = track.track_frames(ArrayFrames(images), setup)
    positions = (tracking.table.x_px + 1j * tracking.table.y_px).to_numpy().reshape(len(points), -1)
    return (
        tracking,
        np.abs(positions - tips[: len(points)]),
        tracking.table.status.to_numpy(str).reshape(positions.shape),
    )


@parametrize_methods
@pytest.mark.parametrize("zoom", [0.5, 1.5])
def test_published_trackers_track_both_directions_at_any_resolution(method, zoom):
    _, errors, statuses = run_tracker(method, *render_scene(zoom), click_frames=(4, 11))
    assert errors.max() < TOLERANCE_PX * zoom
    assert errors[0, 4] == errors[1, 11] == 0
    assert (statuses == "tracked").mean() > 0.9


@parametrize_methods
def test_published_trackers_measure_camera_shift_and_lose_dark_and_end_card_frames(method, monkeypatch):
    images, tips = render_scene()
    images = [np.roll(image, 44 * (frame >= 8), axis=1) for frame, image in enumerate(images)]
    images[4] = images[4] // 40
    monkeypatch.setattr(frame_loop, "find_end_card", lambda frames: 14)
    tracking, errors, statuses = run_tracker(
        method, images, tips + 44 * (np.arange(FRAME_COUNT) >= 8), click_frames=(10, 0)
    )
    assert np.nanmax(errors) < TOLERANCE_PX
    assert [np.flatnonzero(row == "lost").tolist() for row in statuses] == [[4, 14, 15]] * 2
    assert tracking.camera[[0, 7, 8, 15], 0, 2] == pytest.approx([44, 44, 0, 0], abs=0.5)


@parametrize_methods
def test_published_trackers_lose_tip_in_blank_frames(method):
    _, _, statuses = run_tracker(method, [np.full((48, 64, 3), 90, np.uint8)] * 3, np.full((1, 3), 20 + 20j))
    assert statuses.tolist() == [["tracked", "lost", "lost"]]


def test_klt_tracks_tip_without_corner_features():
    tips = 300 + 200j + np.arange(4)[None] * (2 + 1j)
    distances = np.abs(np.arange(640) + 1j * np.arange(480)[:, None] - tips[0, :, None, None])
    images = (200 * (10.5 - distances).clip(0, 1)).astype(np.uint8)[..., None].repeat(3, -1)
    assert run_tracker("klt", images, tips)[1].max() < 1


def test_soft_iou_loss_matches_equation_1_and_masks_are_square():
    probabilities, masks = torch.tensor([[[0.5, 1.0, 0.25]]]), torch.tensor([[[1.0, 1.0, 0.0]]])
    assert compute_soft_iou_loss(probabilities, masks) == pytest.approx(1 - 2.5 / 3.25)
    assert compute_soft_iou_loss(0 * masks, 0 * masks) == 0
    [mask] = make_square_masks(torch.tensor([[20.3 + 12j, complex("nan+nanj")]]), 32, 40)
    assert mask.sum() == pytest.approx(16.5**2)
    assert (mask.sum(0) @ torch.arange(40.0)) / mask.sum() == pytest.approx(20.3, abs=0.02)


def test_unet_of_width_32_has_published_channel_counts():
    layers = [layer for layer in UNet(32).modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [(layer.in_channels, layer.out_channels) for layer in layers] == [
        *((3, 32), (32, 64), (64, 128), (128, 128), (256, 64), (128, 32), (64, 32), (32, 1))
    ]
    assert UNET_WEIGHTS_PATH.stat().st_size < 1e6


def test_estimate_apex_position_filters_outliers_by_r2_then_r3():
    candidates = np.array([10, 11, 12, 13, -20, 100, 101, 102, 103, 104, 105]) + 0j
    assert estimate_apex_position(candidates, 0j, UnetSettings()) == 11.5
    assert estimate_apex_position(candidates, 0j, UnetSettings(spread_px=40)) == 5.2
    assert estimate_apex_position(candidates, 0j, UnetSettings(jump_px=5)) is None


def test_detect_apex_with_unet_searches_whole_frame():
    images, tips = render_scene(1.5)
    single_apex_image = np.pad(images[0][:450, 600:], ((0, 270), (600, 0), (0, 0)), "edge")
    detection = detect_apex_with_unet(ArrayFrames([single_apex_image]), NARROW_SEARCH_SETTINGS)
    assert abs(tips[1, 0] - complex(detection.x, detection.y)) < 1.5 * TOLERANCE_PX
    with pytest.raises(InputError, match="no apex"):
        detect_apex_with_unet(ArrayFrames([np.zeros((90, 50, 3), np.uint8)]), NARROW_SEARCH_SETTINGS)


@pytest.mark.parametrize(("inference_s", "expected_range_px"), [(0.03, 200), (0.1, 100), (0.2, 50)])
def test_select_search_range_depends_on_inference_time(monkeypatch, inference_s, expected_range_px):
    monkeypatch.setattr(unet_tracker, "time", SimpleNamespace(thread_time=count(0, inference_s).__next__))
    assert select_search_range(UNet(1).eval()) == expected_range_px


def test_color_filter_keeps_green_and_white():
    colors = np.array([[[90, 170, 60], [240, 240, 230], [120, 40, 150], [170, 90, 60], [90, 90, 90]]], np.uint8)
    assert apply_color_filter(colors).any(axis=2).tolist() == [[True, True, False, False, False]]
    assert run_tracker("unet", *render_scene(), settings=UnetSettings(50, colour_filter=True))[1].max() < TOLERANCE_PX


def test_unet_runs_on_every_nth_frame(monkeypatch):
    forward_calls, forward = [], UNet.forward
    monkeypatch.setattr(UNet, "forward", lambda *arguments: forward_calls.append(1) or forward(*arguments))
    _, errors, _ = run_tracker(
        "unet", *render_scene(), click_frames=(0,), settings=UnetSettings(50, every=5, update=False)
    )
    assert len(forward_calls) == 4
    assert errors.max() < TOLERANCE_PX


@pytest.mark.parametrize("iterations", [0, 1, 2])
def test_model_update_iterates_equation_2_until_timeout(monkeypatch, iterations):
    torch.manual_seed(0)
    network, image, mask = torch.nn.Conv2d(1, 1, 1, bias=False), torch.rand(1, 1, 4, 4), torch.ones(1, 1, 4, 4)
    expected = anchor = network.weight.data.fill_(0.1).clone()
    velocity = 0
    for _ in range(iterations):
        velocity = 0.9 * velocity + torch.func.grad(lambda weight: compute_soft_iou_loss(weight * image, mask))(
            expected
        )
        expected = 0.9 * anchor + 0.1 * (expected - 0.14 * velocity)
    monkeypatch.setattr(model_update, "time", SimpleNamespace(monotonic=count().__next__))
    run_model_update(network, image, mask, UnetSettings(update_limit_s=iterations + 0.5))
    assert network.weight.item() == pytest.approx(expected.item(), abs=1e-7)


def test_model_update_adapts_to_click_is_optional_and_resets_between_runs():
    images, tips = render_scene()
    offset_tips, sensitive_settings = tips + 14j, UnetSettings(50, suspicion=0.5)
    first, errors, _ = run_tracker(
        "unet", images[:3], offset_tips[:, :3], click_frames=(0,), settings=sensitive_settings
    )
    without_update, errors_without_update, _ = run_tracker(
        "unet", images[:3], offset_tips[:, :3], click_frames=(0,), settings=replace(sensitive_settings, update=False)
    )
    assert first.model_updates[0] > 0 and without_update.model_updates == (0,)
    assert errors[0, 1] < errors_without_update[0, 1]
    assert run_tracker("unet", images[:3], offset_tips[:, :3], click_frames=(0,), settings=sensitive_settings)[
        0
    ].table.equals(first.table)
    assert run_tracker("unet", images[:3], tips[:, :3])[0].model_updates == (0, 0)
