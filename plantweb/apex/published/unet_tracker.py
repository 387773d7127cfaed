"""The U-Net tracker of Mao et al. (2023): segment the apex near its last position, drop outliers, run Model Update.

Positions are in the paper's pixels, which are half as wide as the network's.
"""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from plantweb.apex.published.baselines import KltTracker
from plantweb.apex.published.frame_loop import (
    TipDetection,
    compute_paper_transform,
    resize_to_paper_size,
    run_frame_loop,
)
from plantweb.apex.published.model_update import run_model_update
from plantweb.errors import InputError
from plantweb.geometry.transforms import make_scale_transform
from plantweb.media.frames import Frames
from plantweb.model.tracks import Point, ProgressCallback
from plantweb.model.unet_settings import PAPER_LONG_SIDE_PX, SEARCH_RANGES_PX, UnetSettings, UnetTracking
from plantweb.networks.torch_runtime import select_device, use_single_torch_thread
from plantweb.networks.unet import (
    UNET_INPUT_MULTIPLE_PX,
    UNET_LONG_SIDE_PX,
    UNET_MASK_SIDE_PX,
    UNET_WEIGHTS_PATH,
    UNet,
    compute_soft_iou_loss,
    load_unet,
    make_square_masks,
)

FAST_INFERENCE_S, SLOW_INFERENCE_S = 0.04, 0.17  # T1 and T2, for one inference at the widest search range
GREEN_HUE_RANGE = 20, 90  # in OpenCV's half degrees: from yellow to blue-green
MAX_WHITE_SATURATION, MIN_WHITE_VALUE = 60, 150  # of 255: petals are less saturated and brighter than this
_DOWNSCALE_FACTOR = PAPER_LONG_SIDE_PX // UNET_LONG_SIDE_PX


def apply_color_filter(image: np.ndarray) -> np.ndarray:
    """Apply the paper's color filter: set the pixels of the RGB `image` that are neither green nor white to black."""
    hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    is_green = (GREEN_HUE_RANGE[0] <= hue) & (hue <= GREEN_HUE_RANGE[1])
    return image * (is_green | (saturation < MAX_WHITE_SATURATION) & (value > MIN_WHITE_VALUE))[..., None]


def estimate_apex_position(candidates: np.ndarray, last_position: complex, settings: UnetSettings) -> complex | None:
    """Return the mean of the `candidates` within R2 of `last_position` and within R3 of their median, or None."""
    nearby = candidates[np.abs(candidates - last_position) <= settings.jump_px]
    if not len(nearby):
        return None
    deviations = np.maximum(np.abs(nearby.real - np.median(nearby.real)), np.abs(nearby.imag - np.median(nearby.imag)))
    inliers = nearby[deviations <= (settings.spread_px or settings.jump_px / 2)]
    return complex(inliers.mean()) if len(inliers) else None


class _SearchWindow:
    """The region of `image` within `search_radius_px` of `center`, as a network input."""

    def __init__(self, image: np.ndarray, center: complex, search_radius_px: float, settings: UnetSettings) -> None:
        height, width = image.shape[:2]
        # Align the window to the pooling grid, or the network's output would jitter as the window moves.
        grid_px = UNET_INPUT_MULTIPLE_PX * _DOWNSCALE_FACTOR
        size_px = math.ceil(2 * search_radius_px / _DOWNSCALE_FACTOR / UNET_INPUT_MULTIPLE_PX) * grid_px
        left, top = (
            grid_px * max(min(round((coordinate - size_px / 2) / grid_px), -((size_px - extent) // grid_px)), 0)
            for coordinate, extent in ((center.real, width), (center.imag, height))
        )
        patch = image[top : top + size_px, left : left + size_px]
        patch = cv2.copyMakeBorder(
            patch, 0, -patch.shape[0] % grid_px, 0, -patch.shape[1] % grid_px, cv2.BORDER_REPLICATE
        )
        patch = cv2.resize(
            patch, None, fx=1 / _DOWNSCALE_FACTOR, fy=1 / _DOWNSCALE_FACTOR, interpolation=cv2.INTER_AREA
        )
        patch = apply_color_filter(patch) if settings.colour_filter else patch
        self.image = torch.from_numpy(patch[None]).to(select_device(), torch.float32).permute(0, 3, 1, 2)
        self.to_paper_px = make_scale_transform(_DOWNSCALE_FACTOR, complex(left, top))
        self._settings = settings

    def predict_probabilities(self, network: UNet) -> Tensor:
        """Return the apex probability of each pixel, (1, height, width)."""
        with torch.no_grad():
            return network(self.image)

    def locate_apex(self, probabilities: Tensor, last_position: complex) -> complex | None:
        """Estimate the apex position from the pixels whose probability reaches the threshold."""
        rows, columns = np.nonzero(probabilities[0].cpu().numpy() >= self._settings.threshold)
        return estimate_apex_position(self.to_paper_px(columns + 1j * rows), last_position, self._settings)

    def make_mask(self, position: complex) -> Tensor:
        """Return the square target mask centered on `position`, (1, height, width)."""
        positions = torch.tensor(
            [[self.to_paper_px.invert()(position)]], dtype=torch.complex64, device=self.image.device
        )
        return make_square_masks(positions, *self.image.shape[2:])


class _UnetTracker:
    """A tracker of one tip in one direction, with its own copy of the network for Model Update."""

    def __init__(self, network: UNet, settings: UnetSettings, image: np.ndarray, position: complex) -> None:
        self._network, self._settings, self._search_radius_px = deepcopy(network), settings, settings.search_px or 0
        self.update_count = 0
        self._reset_klt_tracker(image, position)
        window = _SearchWindow(image, position, self._search_radius_px, settings)
        self._update_model(window, window.predict_probabilities(self._network), window.make_mask(position))

    def _reset_klt_tracker(self, image: np.ndarray, position: complex) -> None:
        self._klt_tracker = KltTracker(image, position) if self._settings.every > 1 else None
        self._remaining_klt_frames = self._settings.every - 1

    def _update_model(self, window: _SearchWindow, probabilities: Tensor, mask: Tensor) -> None:
        """Run Model Update if it is enabled and the loss exceeds `settings.suspicion`."""
        if self._settings.update and compute_soft_iou_loss(probabilities, mask) > self._settings.suspicion:
            run_model_update(self._network, window.image, mask, self._settings)
            self.update_count += 1

    def locate_tip(self, image: np.ndarray, predicted_position: complex) -> TipDetection | None:
        """Find the tip with the U-Net on every `settings.every`th frame, and with KLT in between."""
        if (
            self._klt_tracker
            and self._remaining_klt_frames > 0
            and (detection := self._klt_tracker.locate_tip(image, predicted_position))
        ):
            self._remaining_klt_frames -= 1
            return detection
        self._remaining_klt_frames = 0
        window = _SearchWindow(image, predicted_position, self._search_radius_px, self._settings)
        probabilities = window.predict_probabilities(self._network)
        if (position := window.locate_apex(probabilities, predicted_position)) is None:
            return None
        mask = window.make_mask(position)
        self._update_model(window, probabilities, mask)
        self._reset_klt_tracker(image, position)
        return position, float((probabilities * mask).sum() / mask.sum())


def _load_on_device(weights_path: Path | None) -> UNet:
    return load_unet(weights_path or UNET_WEIGHTS_PATH).to(select_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


@use_single_torch_thread()
def select_search_range(network: UNet) -> int:
    """Select the search range in pixels by inference time. Uses CPU time, which depends less on other programs."""
    window = _SearchWindow(
        np.zeros((PAPER_LONG_SIDE_PX, PAPER_LONG_SIDE_PX, 3), np.uint8), 0j, SEARCH_RANGES_PX[-1], UnetSettings()
    )

    def measure_inference_s() -> float:
        start_s = time.thread_time()
        window.predict_probabilities(network).cpu()
        return time.thread_time() - start_s

    inference_s = min(measure_inference_s() for _ in range(3))  # the first inference includes setup
    return SEARCH_RANGES_PX[(inference_s <= SLOW_INFERENCE_S) + (inference_s < FAST_INFERENCE_S)]


@use_single_torch_thread()
def detect_apex_with_unet(frames: Frames, settings: UnetSettings, weights_path: Path | None = None) -> Point:
    """Return the point of the first frame around which the network's output best matches one square mask."""
    window = _SearchWindow(resize_to_paper_size(frames[0]), 0j, PAPER_LONG_SIDE_PX / 2, settings)
    probabilities, size_px = window.predict_probabilities(_load_on_device(weights_path)), round(UNET_MASK_SIDE_PX)
    inner_sum, outer_sum = (
        cv2.boxFilter(probabilities[0].cpu().numpy(), -1, (box_px, box_px), normalize=False)
        for box_px in (size_px + 1, 2 * size_px + 1)
    )
    best_xy = cv2.minMaxLoc(inner_sum / (outer_sum + (size_px + 1) ** 2 - inner_sum))[3]
    if (position := window.locate_apex(probabilities, window.to_paper_px(complex(*best_xy)))) is None:
        raise InputError("The U-Net sees no apex in the first frame, so mark the tip of each shoot.")
    position = compute_paper_transform(frames).invert()(position)
    return Point(
        round(min(max(position.real, 0), frames.width - 1), 1), round(min(max(position.imag, 0), frames.height - 1), 1)
    )


@use_single_torch_thread()
def run_unet_tracker(
    frames: Frames,
    points: Sequence[Point],
    settings: UnetSettings,
    progress: ProgressCallback | None = None,
    weights_path: Path | None = None,
) -> UnetTracking:
    """Track each of `points`. Every call starts from the stored weights, so no model update carries over."""
    network = _load_on_device(weights_path)
    search_radius_px = settings.search_px or select_search_range(network)
    resolved_settings = replace(settings, search_px=search_radius_px)
    trackers: list[list[_UnetTracker]] = [[] for _ in points]

    def create_tracker(track_index: int, image: np.ndarray, position: complex) -> _UnetTracker:
        trackers[track_index].append(_UnetTracker(network, resolved_settings, image, position))
        return trackers[track_index][-1]

    tracking = run_frame_loop(frames, points, create_tracker, progress)
    update_counts = tuple(sum(tracker.update_count for tracker in track_trackers) for track_trackers in trackers)
    return UnetTracking(**vars(tracking), search_px=search_radius_px, model_updates=update_counts)
