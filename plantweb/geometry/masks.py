"""Morphology and queries on boolean masks of shape (height, width). A position is the complex number x + iy."""

import cv2
import numpy as np


def make_disk_kernel(radius: float) -> np.ndarray:
    """Return a disk-shaped structuring element with `radius` in pixels."""
    side = 2 * round(radius) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def dilate_mask(mask: np.ndarray, radius_x: float, radius_y: float | None = None) -> np.ndarray:
    """Dilate `mask` with a rectangular kernel. The radii are in pixels, and `radius_y` defaults to `radius_x`."""
    kernel = np.ones((2 * round(radius_x if radius_y is None else radius_y) + 1, 2 * round(radius_x) + 1), np.uint8)
    return cv2.dilate(mask.view(np.uint8), kernel).view(bool)


def warp_mask(mask: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply an affine `matrix`, (2, 3) or (3, 3), to `mask`, keeping its shape."""
    return cv2.warpAffine(mask.view(np.uint8), matrix[:2], mask.shape[::-1], flags=cv2.INTER_NEAREST).view(bool)


def label_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's component label (0 is the background) and each label's left, top, width, height and area."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return labels, statistics


def compute_distance_transform(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest background pixel."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)


def find_nearest_mask_pixel(mask: np.ndarray, position: complex, search_radius: float) -> complex | None:
    """Return the foreground pixel nearest to `position` within a square of half-width `search_radius`, or None."""
    center = position.real, position.imag
    left, top = (max(0, int(coordinate - search_radius)) for coordinate in center)
    right, bottom = (max(0, int(coordinate + search_radius + 1)) for coordinate in center)
    y, x = np.nonzero(mask[top:bottom, left:right])
    candidates = x + left + 1j * (y + top)
    return complex(candidates[np.abs(candidates - position).argmin()]) if len(candidates) else None


def compute_image_extent(image: np.ndarray) -> float:
    """Return the square root of the image's area, in pixels. Image-relative thresholds are fractions of it."""
    return float(np.sqrt(image.size))
