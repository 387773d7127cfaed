"""The baselines of Mao et al. (2023): Kanade-Lucas-Tomasi (KLT) optical flow and block matching.

Pixel distances refer to images of the paper's size.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.apex.published.frame_loop import TipDetection, run_frame_loop
from plantweb.media.frames import Frames
from plantweb.model.tracks import Point, ProgressCallback, Tracking

FLOW_WINDOW_PX = 21  # a larger window or block holds more background than apex, and tracks the background
BLOCK_SIZE_PX = 25
FEATURE_BOX_PX = 13  # about the size of an apex; a feature further out may belong to the background
MAX_FEATURE_COUNT = 8
BLOCK_SEARCH_RADIUS_PX = 20  # the largest displacement between two frames that the paper observed
MIN_BLOCK_CONTRAST = 1.0  # standard deviation in gray levels; a more uniform block matches nothing


def _to_gray(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _extract_patch(gray: np.ndarray, center: complex, size_px: int) -> np.ndarray:
    return cv2.getRectSubPix(gray, (size_px, size_px), (center.real, center.imag), patchType=cv2.CV_32F)


def _compute_correlation(block: np.ndarray, gray: np.ndarray, position: complex) -> float:
    """Return the normalized correlation of `block` with the patch of `gray` at `position`, from 0 to 1."""
    template, patch = (values - values.mean() for values in (block, _extract_patch(gray, position, BLOCK_SIZE_PX)))
    return max(float((template * patch).mean() / np.sqrt(template.var() * patch.var() + MIN_BLOCK_CONTRAST**4)), 0.0)


class KltTracker:
    """A tracker that moves the tip by the median optical flow of the corner features around it."""

    def __init__(self, image: np.ndarray, position: complex) -> None:
        self._previous_gray, self._position = _to_gray(image), position

    def locate_tip(self, image: np.ndarray, predicted_position: complex) -> TipDetection | None:
        """Return the tip in the RGB `image`, or None if no feature could be tracked."""
        gray = _to_gray(image)
        corners = cv2.goodFeaturesToTrack(
            _extract_patch(self._previous_gray, self._position, FEATURE_BOX_PX), MAX_FEATURE_COUNT, 0.1, 2
        )
        # A smooth bud may have no corner inside the box, in which case the tip itself is the feature.
        offsets = np.zeros((1, 2), np.float32) if corners is None else corners[:, 0] - FEATURE_BOX_PX // 2
        previous_points, predicted_points = (
            offsets + np.array([center.real, center.imag], np.float32)
            for center in (self._position, predicted_position)
        )
        tracked_points, is_found, _ = cv2.calcOpticalFlowPyrLK(
            self._previous_gray,
            gray,
            previous_points,
            predicted_points,
            None,
            None,
            (FLOW_WINDOW_PX,) * 2,
            2,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        if not is_found.any():
            return None
        position = complex(*np.median((tracked_points - offsets)[is_found[:, 0] > 0], axis=0))
        similarity = _compute_correlation(
            _extract_patch(self._previous_gray, self._position, BLOCK_SIZE_PX), gray, position
        )
        self._previous_gray, self._position = gray, position
        return position, similarity


class BlockMatchingTracker:
    """A tracker that moves the tip to the best match of the block around its previous position."""

    def __init__(self, image: np.ndarray, position: complex) -> None:
        self._template = _extract_patch(_to_gray(image), position, BLOCK_SIZE_PX)

    def locate_tip(self, image: np.ndarray, predicted_position: complex) -> TipDetection | None:
        """Return the tip in the RGB `image`, or None if either block has too little contrast."""
        gray = _to_gray(image)
        scores = cv2.matchTemplate(
            _extract_patch(gray, predicted_position, BLOCK_SIZE_PX + 2 * BLOCK_SEARCH_RADIUS_PX),
            self._template,
            cv2.TM_CCOEFF_NORMED,
        )
        x, y = cv2.minMaxLoc(scores)[3]
        position = predicted_position + complex(
            _interpolate_peak(scores[y], x) - BLOCK_SEARCH_RADIUS_PX,
            _interpolate_peak(scores[:, x], y) - BLOCK_SEARCH_RADIUS_PX,
        )
        block = _extract_patch(gray, position, BLOCK_SIZE_PX)
        if min(block.std(), self._template.std()) < MIN_BLOCK_CONTRAST:
            return None
        similarity, self._template = _compute_correlation(self._template, gray, position), block
        return position, similarity


def _interpolate_peak(values: np.ndarray, peak_index: int) -> float:
    """Refine `peak_index` with a parabola through its neighbors, since a tip often moves less than a pixel."""
    if not 0 < peak_index < len(values) - 1:
        return peak_index
    left, middle, right = values[peak_index - 1 : peak_index + 2].tolist()
    return peak_index + (right - left) / max(2 * (2 * middle - left - right), 1e-9)


def run_baseline_tracker(
    frames: Frames, points: Sequence[Point], method: str, progress: ProgressCallback | None = None
) -> Tracking:
    """Track each of `points` with `method`, which is "klt" or "block"."""
    tracker_class = KltTracker if method == "klt" else BlockMatchingTracker
    return run_frame_loop(frames, points, lambda _, image, position: tracker_class(image, position), progress)
