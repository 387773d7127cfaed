"""Separate roots from their background: polarity, contrast, and thresholding on super-pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.geometry.masks import compute_image_extent, dilate_mask, label_components
from plantweb.media.image_transforms import resize_image

BACKGROUND_WINDOW_FRACTION = 0.05  # of the image's extent: anything wider is background, not a bundle of roots
BACKGROUND_EXTENT_PX = 400  # extent of the small image on which the background is found
NOISE_THRESHOLD_SIGMAS = 3.5  # a root stands this far above the background's noise
MIN_CONTRAST_LEVELS = 5  # of 255: below this, a noiseless image shows only its rounding
HIGH_THRESHOLD_FRACTION = 0.45  # of the main root's contrast: a little under half, where a blurred edge truly lies
LOW_THRESHOLD_FRACTION = 0.28  # of the same: the least for a thin root
# Where foreground covers over a quarter of the image, the upper quartile measures it instead of the noise, and the
# estimate can exceed 255. The limit is the threshold for the edge of an opaque root, whose contrast is 255.
MAX_NOISE_THRESHOLD = HIGH_THRESHOLD_FRACTION * 255
BORDER_FRACTION = 0.12  # of the image, on each side, where the edges of dishes and pouches lie
SOURCE_COLUMN_FRACTION = 0.1  # of the image's extent: this near a source's column lie mostly its roots
MIN_GROWTH_FRACTION = 0.3  # of the first scan's lines: a greater change is growth
MAX_BLACK_LEVEL_FRACTION = 0.1  # of the background's level: the most that a sensor records of no light
STRAY_LIGHT_FRACTION = 0.015  # of the background's light: less is lost in the noise


def has_bright_roots(first: np.ndarray, last: np.ndarray, sources: Sequence[complex]) -> bool:
    """Return whether the vertical lines that grew from `first` to `last`, or else all of them, are bright."""
    before, after = (_measure_line_brightness(gray, sources) for gray in (first, last))
    return (after - before if abs(after - before) > MIN_GROWTH_FRACTION * abs(before) else after) > 0


def _measure_line_brightness(gray: np.ndarray, sources: Sequence[complex]) -> float:
    scale = min(1.0, 2 * BACKGROUND_EXTENT_PX / compute_image_extent(gray))
    small = _scale_image(gray, scale)
    lines = small.astype(np.float32) - cv2.medianBlur(small, 21)
    lines -= cv2.blur(lines, (21, 1))  # takes out level bars and a scanner's bands
    height, width = small.shape
    # Whole columns, since it is not yet known which way is down.
    x = np.arange(width)
    columns = np.abs(x - width / 2) < (0.5 - BORDER_FRACTION) * width
    if sources:
        columns = np.abs(x[:, None] - scale * np.real(sources)).min(1) < SOURCE_COLUMN_FRACTION * compute_image_extent(
            small
        )
    top = round(BORDER_FRACTION * height)
    return float(np.sum(lines[top : height - top, columns] ** 3))


def _scale_image(gray: np.ndarray, scale: float) -> np.ndarray:
    return resize_image(gray, (max(1, round(gray.shape[1] * scale)), max(1, round(gray.shape[0] * scale))))


def compute_superpixels(image: np.ndarray, block_size: int) -> np.ndarray:
    """Return the maximum of each square of side `block_size`, so thin roots stay connected (Alabart, section 2.3)."""
    if block_size == 1:
        return image
    greatest = cv2.dilate(image.view(np.uint8), np.ones((block_size, block_size), np.uint8), anchor=(0, 0))
    return np.ascontiguousarray(greatest[::block_size, ::block_size]).view(image.dtype)


def compute_contrast_map(gray: np.ndarray, bright: bool, block_size: int) -> np.ndarray:
    """Return each super-pixel's contrast with its local background, from 0 to 255, in any illumination."""
    smooth = cv2.GaussianBlur(gray, (3, 3), 0)
    dark = ~compute_superpixels(smooth if bright else cv2.bitwise_not(smooth), block_size)
    background = _estimate_background(dark)
    light = np.maximum(background, max(1, int(np.median(background)) // 2))  # keeps noise in the shadows small
    background, light = (cv2.resize(image, dark.shape[::-1]) for image in (background, light))
    return cv2.divide(cv2.subtract(background, dark), light, scale=255)


def _estimate_background(dark: np.ndarray) -> np.ndarray:
    """Return a low-resolution image of the background behind the dark objects in `dark`."""
    small = _scale_image(dark, min(1.0, BACKGROUND_EXTENT_PX / compute_image_extent(dark)))
    window = 2 * round(BACKGROUND_WINDOW_FRACTION * compute_image_extent(small) / 2) + 1
    closed = cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((window, window), np.uint8))
    # Closing follows the noise's crests, which lie above the background.
    return cv2.subtract(closed, np.full_like(closed, np.median(closed - small)))


def compute_optical_density(gray: np.ndarray, bright: bool, block_size: int) -> np.ndarray:
    """Return each super-pixel's optical density: the negative logarithm of its transmittance.

    Overlapping objects add their densities, so one root can be subtracted to reveal another.
    """
    dark = cv2.bitwise_not(gray) if bright else gray
    dark = cv2.copyMakeBorder(dark, 0, -len(dark) % block_size, 0, -dark.shape[1] % block_size, cv2.BORDER_REPLICATE)
    cells = resize_image(dark, (dark.shape[1] // block_size, len(dark) // block_size))
    background = _estimate_background(cells)
    light = max(1.0, float(np.median(background)))
    black = min(float(cells.min()), MAX_BLACK_LEVEL_FRACTION * light)
    logarithm = np.log1p((np.arange(256, dtype=np.float32) - black).clip(0) / (STRAY_LIGHT_FRACTION * light))
    passed = cv2.resize(cv2.LUT(dark, logarithm), cells.shape[::-1], interpolation=cv2.INTER_AREA)
    return cv2.subtract(cv2.resize(cv2.LUT(background, logarithm), cells.shape[::-1]), passed)


def threshold_foreground(contrast: np.ndarray, root_contrast: float = 0) -> np.ndarray:
    """Return a mask of where `contrast` exceeds the noise and a fraction of `root_contrast`, if that is known."""
    # Half of the noise is clipped at 0, and the far tail is roots, so its spread is read just above the middle.
    middle, upper = np.quantile(contrast[::5, ::5], [0.5, 0.75])
    noise = min(middle + NOISE_THRESHOLD_SIGMAS * (upper - middle) / 0.674, MAX_NOISE_THRESHOLD)
    low, high = (
        int(max(noise, MIN_CONTRAST_LEVELS, fraction * root_contrast))
        for fraction in (LOW_THRESHOLD_FRACTION, HIGH_THRESHOLD_FRACTION)
    )
    # A faint root is cut at half of its own crest, or it would fall to pieces.
    return contrast > (cv2.dilate(contrast, np.ones((5, 5), np.uint8)) // 2).clip(low, high)


def measure_root_contrast(contrast: np.ndarray, mask: np.ndarray) -> float:
    """Return the median over rows of the maximum `contrast` in `mask`. Root hairs do not lower it."""
    crests = np.where(mask, contrast, 0).max(1)
    return float(np.median(crests[crests > 0])) if crests.any() else 0.0


def remove_small_components(mask: np.ndarray, min_extent_fraction: float = 0.01) -> np.ndarray:
    """Return the components of `mask` that are longer than `min_extent_fraction` of the image's extent."""
    labels, boxes = label_components(dilate_mask(mask, 1))
    return mask & (boxes[:, 2:4].max(1) > min_extent_fraction * compute_image_extent(mask))[labels]
