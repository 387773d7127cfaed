"""Refine the affine mapping of a centerline from one scan to another, by matching the image around it.

Perspective and parallax leave errors of several root widths after an affine registration, which is more than snapping
can bridge without jumping to a neighboring root.
"""

import cv2
import numpy as np
lazy from scipy.ndimage import gaussian_filter1d

from plantweb.geometry.polyline import compute_arc_lengths, interpolate_polyline
from plantweb.geometry.transforms import to_stabilized_px

# Images are resampled so that a root is this wide, and the following distances are in those pixels.
_WORKING_ROOT_WIDTH_PX = 2.0
_PATCH_RADIUS_PX = 40  # holds a few bends or branch points, which fix the position along the root
_SEARCH_RADIUS_PX = 18
_PATCH_SPACING_PX = 30
_BAND_PASS_SIGMAS_PX = 0.8, 2.5
_SMOOTHING_SIGMA_PATCHES = 1.5
# The correlation that a shift by the search radius costs, so that a featureless patch is not shifted.
_SHIFT_PENALTY = 0.05
_SATURATION_SIGMAS = 5  # of the noise; leaves and writing then weigh no more than roots


def align_centerline(
    centerline: np.ndarray, source: np.ndarray, target: np.ndarray, matrix: np.ndarray, root_width_px: float
) -> np.ndarray:
    """Return `centerline` (n, 2) of the gray image `source` in the pixels of `target`, resampled along its length.

    `matrix` (2, 3) is the approximate map from `source` to `target`. `root_width_px` is in the pixels of `source`.
    """
    scale = min(_WORKING_ROOT_WIDTH_PX / root_width_px, 1.0)
    margin_px = _PATCH_RADIUS_PX + _SEARCH_RADIUS_PX + 1
    origin = centerline.min(axis=0) - margin_px / scale
    size = np.ceil(np.ptp(centerline, axis=0) * scale).astype(int) + 2 * margin_px + 1
    to_source = np.column_stack([np.eye(2) / scale, origin])
    to_target = matrix @ np.vstack([to_source, [0, 0, 1]])
    source_ridges, target_ridges = _extract_ridges(source, to_source, size), _extract_ridges(target, to_target, size)

    length_px = compute_arc_lengths(centerline)[-1]
    patch_arc_lengths = np.linspace(0, length_px, int(length_px * scale / _PATCH_SPACING_PX) + 2)
    centers = np.rint((interpolate_polyline(centerline, patch_arc_lengths) - origin) * scale).astype(int)
    correlations = np.array(
        [
            cv2.matchTemplate(
                _crop_square(target_ridges, center, _PATCH_RADIUS_PX + _SEARCH_RADIUS_PX),
                _crop_square(source_ridges, center, _PATCH_RADIUS_PX),
                cv2.TM_CCOEFF_NORMED,
            )
            for center in centers
        ]
    )
    # Squaring lets the patches that match outweigh those whose roots have not grown yet.
    scores = np.sqrt(gaussian_filter1d(correlations.clip(0) ** 2, _SMOOTHING_SIGMA_PATCHES, axis=0, mode="nearest"))
    offsets = np.arange(-_SEARCH_RADIUS_PX, _SEARCH_RADIUS_PX + 1)
    shifts = (offsets + 1j * offsets[:, None]).ravel()
    scores = scores.reshape(len(centers), -1) - _SHIFT_PENALTY * np.abs(shifts / _SEARCH_RADIUS_PX) ** 2
    weights = scores.max(axis=1).clip(1e-3) ** 2
    weighted_shifts, weights = gaussian_filter1d([weights * shifts[scores.argmax(axis=1)], weights], 1, mode="nearest")

    arc_lengths = np.union1d(compute_arc_lengths(centerline), patch_arc_lengths)
    vertex_shifts = np.interp(arc_lengths, patch_arc_lengths, weighted_shifts / weights) / scale
    shifted = interpolate_polyline(centerline, arc_lengths) + np.column_stack([vertex_shifts.real, vertex_shifts.imag])
    return to_stabilized_px(matrix, shifted)


def _extract_ridges(image: np.ndarray, to_image: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the band-passed region of `size` (width, height) whose pixels `to_image` (2, 3) maps into `image`."""
    # The region is first sampled at about the image's resolution and then averaged, so that it is not aliased.
    factor = max(round(np.sqrt(abs(np.linalg.det(to_image[:, :2])))), 1)
    offset = (1 / factor - 1) / 2
    matrix = to_image @ np.array([[1 / factor, 0, offset], [0, 1 / factor, offset], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    region = cv2.warpAffine(image, matrix, (size * factor).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    region = cv2.resize(region.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA)
    fine, coarse = (cv2.GaussianBlur(region, (0, 0), sigma) for sigma in _BAND_PASS_SIGMAS_PX)
    ridges = fine - coarse
    noise = max(1.4826 * float(np.median(np.abs(ridges))), 0.1)
    return np.tanh(ridges / (_SATURATION_SIGMAS * noise))


def _crop_square(image: np.ndarray, center: np.ndarray, radius_px: int) -> np.ndarray:
    x, y = center
    return image[y - radius_px : y + radius_px + 1, x - radius_px : x + radius_px + 1]
