"""Resize, pad and orient images, identically for every input format."""

from dataclasses import dataclass

import cv2
import numpy as np

type ImageSize = tuple[int, int]  # width, height

_MEDIAN_SAMPLES_PER_SIDE = 256


def fit_to_long_side(size: ImageSize, long_side: int | None) -> ImageSize:
    """Return `size`, scaled down if necessary so that neither side exceeds `long_side`."""
    if long_side is None or max(size) <= long_side:
        return size
    scale = long_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize_image(image: np.ndarray, size: ImageSize) -> np.ndarray:
    """Downscale by averaging, or upscale linearly. Repeated halving is many times faster than `INTER_AREA`."""
    while (current_size := (image.shape[1], image.shape[0])) != size:
        next_size = max(size[0], (current_size[0] + 1) // 2), max(size[1], (current_size[1] + 1) // 2)
        image = cv2.resize(image, next_size, interpolation=cv2.INTER_LINEAR)
    return image


def pad_image(image: np.ndarray, size: ImageSize) -> np.ndarray:
    """Extend `image` to `size` at its right and bottom with its median color.

    Replicating or reflecting the border would extend the roots that touch it.
    """
    height, width = image.shape[:2]
    if (width, height) == size:
        return image
    samples = image[:: height // _MEDIAN_SAMPLES_PER_SIDE + 1, :: width // _MEDIAN_SAMPLES_PER_SIDE + 1]
    color = np.atleast_1d(np.median(samples, axis=(0, 1))).tolist()
    return cv2.copyMakeBorder(image, 0, size[1] - height, 0, size[0] - width, cv2.BORDER_CONSTANT, value=color)


@dataclass(frozen=True)
class Orientation:
    """The transform that makes a stored image upright: a transposition, then flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_exif(cls, code: object) -> Orientation:
        """Convert an EXIF orientation code. Any value other than 2 to 8 gives the identity."""
        return cls(code in (5, 6, 7, 8), code in (2, 3, 6, 7), code in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: np.ndarray) -> Orientation:
        """Convert FFmpeg's display matrix, (9,), which maps the stored point (p, q) to (a p + c q, b p + d q)."""
        a, b, _, c, d = matrix[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def transform_size(self, size: ImageSize) -> ImageSize:
        """Convert a stored size to the upright size, or the reverse."""
        return (size[1], size[0]) if self.transpose else size

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Return the upright version of a stored image."""
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x or self.flip_y:
            image = cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return image

    def to_stored_box(
        self, stored_size: ImageSize, left: int, top: int, right: int, bottom: int
    ) -> tuple[int, int, int, int]:
        """Convert a box in the upright image to (left, top, right, bottom) in the stored image."""
        width, height = self.transform_size(stored_size)
        if self.flip_x:
            left, right = width - right, width - left
        if self.flip_y:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.transpose else (left, top, right, bottom)
