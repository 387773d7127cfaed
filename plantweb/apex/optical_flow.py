"""Optical flow of one point between windows: a coarse translation, and an exact fit with rotation and scale."""

import cv2
import numpy as np

from plantweb.apex.windows import Window
from plantweb.geometry.transforms import SimilarityTransform

PATCH_SIDE_PX = 19  # in window pixels: about one and a half apex radii to each side
PATCH_SIGMA_PX = 5.0  # a patch's weight fades over about one radius, beyond which lies mostly background
NOISE_LEVEL = 1.0  # of 255: a patch with less contrast matches nothing
_TERMINATION = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.1
_GRID = (np.arange(PATCH_SIDE_PX) + 1j * np.arange(PATCH_SIDE_PX)[:, None]).ravel() - PATCH_SIDE_PX // 2 * (1 + 1j)
_WEIGHTS = np.exp(-0.5 * np.abs(_GRID / PATCH_SIGMA_PX) ** 2)
_WEIGHTS /= _WEIGHTS.sum()


def find_contrast_axis(window: Window) -> np.ndarray:
    """Return the (1, 4) color transform with the most contrast at the window's center. Gray may have little."""
    height, width = window.image.shape[:2]
    middle = window.image[height // 2 - 10 : height // 2 + 10, width // 2 - 10 : width // 2 + 10]
    axis = np.linalg.eigh(np.cov(middle.reshape(-1, 3).T))[1][:, -1]
    axis = axis * np.sign(axis[np.abs(axis).argmax()]) / np.abs(axis).sum()
    return np.r_[axis, -255 * axis[axis < 0].sum()][None]


def to_single_channel(window: Window, axis: np.ndarray) -> Window:
    """Project an RGB window onto `axis`. The functions below take such windows."""
    return Window(cv2.transform(window.image, axis), window.to_stabilized)


def estimate_translation(before: Window, position: complex, after: Window, prediction: complex) -> complex:
    """Return where `position` moved, by pyramidal Lucas-Kanade flow that starts from `prediction`."""
    start, end = (
        np.array([[point]], np.complex64).view(np.float32)
        for point in (before.to_window_px(position), after.to_window_px(prediction))
    )
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
        before.image, after.image, start, end, None, None, (15, 15), 1, _TERMINATION, cv2.OPTFLOW_USE_INITIAL_FLOW, 1e-6
    )
    return after.to_stabilized(complex(*moved[0])) if is_found[0, 0] else prediction


def _sample_patch(window: Window, pose: SimilarityTransform, side: int = PATCH_SIDE_PX) -> np.ndarray:
    factor = pose.scale_rotation / window.to_stabilized.scale_rotation
    origin = window.to_window_px(pose.translation) - factor * (side // 2) * (1 + 1j)
    matrix, flags = SimilarityTransform(factor, origin).to_matrix(), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(window.image, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Patch:
    """A template from one frame. Fitting later frames to it, and not to each other, prevents drift."""

    def __init__(self, window: Window, position: complex) -> None:
        # From the patch's pixels, relative to its center, to stabilized ones.
        self.pose = SimilarityTransform(window.to_stabilized.scale_rotation, position)
        padded = _sample_patch(window, self.pose, PATCH_SIDE_PX + 2).astype(float)
        levels = padded[1:-1, 1:-1].ravel()
        levels = levels - _WEIGHTS @ levels
        gradient = ((padded[1:-1, 2:] - padded[1:-1, :-2]) + 1j * (padded[2:, 1:-1] - padded[:-2, 1:-1])).ravel() / 2
        moment = gradient * _GRID.conj()
        # Least squares for: observed = gain * (levels + gradient . small motion) + offset.
        basis = np.array([levels, gradient.real, gradient.imag, moment.real, moment.imag, np.ones_like(levels)])
        normal = (basis * _WEIGHTS) @ basis.T
        # Without damping, a round bud would spin and a straight stem would slide.
        damping = 1e-6 + np.array([0, 0.02, 0.02, 1, 1, 0]) * (normal[1, 1] + normal[2, 2])
        solver = np.linalg.solve(normal + np.diag(damping), basis * _WEIGHTS)[:5]
        normalized = levels * _WEIGHTS / np.sqrt(normal[0, 0] + NOISE_LEVEL**2)
        self._rows = np.vstack([solver, normalized, _WEIGHTS])

    def fit_pose(self, window: Window, prediction: complex) -> tuple[SimilarityTransform, float]:
        """Return the patch's pose in `window`, searching from `prediction`, and its correlation there."""
        pose, correlation = SimilarityTransform(self.pose.scale_rotation, prediction), 0.0
        for _ in range(6):
            observed = _sample_patch(window, pose).ravel().astype(float)
            gain, x, y, zoom, rotation, product, mean = (self._rows @ observed).tolist()
            correlation = product / (_WEIGHTS @ (observed * observed) - mean**2 + NOISE_LEVEL**2) ** 0.5
            if gain < 0.1 or correlation < 0.3:
                break
            pose = SimilarityTransform(1 + complex(zoom, rotation) / gain, complex(x, y) / gain).invert().compose(pose)
            if abs(complex(x, y)) + 4 * abs(complex(zoom, rotation)) < 0.12 * gain:
                break
        return pose, float(correlation)
