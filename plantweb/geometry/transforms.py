"""Affine and similarity transforms, and conversion between (x, y) arrays and complex points x + iy.

Stabilized ("steady") pixels are a frame's pixels with the camera's motion removed.
"""

from typing import Any, NamedTuple

import numpy as np


def to_xy_array(points: np.ndarray) -> np.ndarray:
    """Convert complex points of shape (...) to coordinates of shape (..., 2)."""
    return np.stack([points.real, points.imag], -1)


def to_complex_points(points: np.ndarray) -> np.ndarray:
    """Convert coordinates (..., 2) to complex128 points (...). The result may share memory with `points`."""
    return np.ascontiguousarray(points, float).view(complex)[..., 0]


def to_stabilized_px(camera_transforms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map `points` (..., 2) from frame pixels to stabilized pixels.

    `camera_transforms` holds affine matrices, (..., 2, 3). The leading axes of the two arguments broadcast.
    """
    return (
        camera_transforms[..., 0] * points[..., :1]
        + camera_transforms[..., 1] * points[..., 1:]
        + camera_transforms[..., 2]
    )


def to_frame_px(camera_transforms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map `points` from stabilized pixels to frame pixels: the inverse of `to_stabilized_px`."""
    inverse = np.linalg.inv(camera_transforms[..., :2])
    return to_stabilized_px(np.concatenate([inverse, -inverse @ camera_transforms[..., 2:]], axis=-1), points)


def transform_complex_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply one affine `matrix`, (2, 3) or (3, 3), to complex `points` of any shape."""
    x_axis, y_axis, translation = matrix[0] + 1j * matrix[1]
    return x_axis * points.real + y_axis * points.imag + translation


class SimilarityTransform(NamedTuple):
    """A rotation and scaling about the origin, followed by a translation. Call it on complex points."""

    scale_rotation: complex = 1
    translation: complex = 0

    def __call__(self, points: Any) -> Any:
        return self.scale_rotation * points + self.translation

    def invert(self) -> SimilarityTransform:
        """Return the inverse transform."""
        return SimilarityTransform(1 / self.scale_rotation, -self.translation / self.scale_rotation)

    def compose(self, other: SimilarityTransform) -> SimilarityTransform:
        """Return the transform that applies this one first and `other` second."""
        return SimilarityTransform(other.scale_rotation * self.scale_rotation, other(self.translation))

    def to_matrix(self) -> np.ndarray:
        """Return the equivalent affine matrix, (2, 3)."""
        factor, offset = self
        return np.array([[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]], float)


def fit_similarity_transform(source: np.ndarray, target: np.ndarray) -> SimilarityTransform:
    """Return the least-squares map between complex points (n,). It is a translation if all `source` points coincide."""
    centered = source - source.mean()
    scale_rotation = 1 + np.linalg.lstsq(centered[:, None], target - target.mean() - centered)[0][0]
    return SimilarityTransform(scale_rotation, target.mean() - scale_rotation * source.mean())


def make_scale_transform(scale: float, origin: complex = 0) -> SimilarityTransform:
    """Return the map from an image's pixels to those of the image enlarged by `scale` and translated by `origin`."""
    return SimilarityTransform(scale, origin + _compute_pixel_center_offset(scale) * (1 + 1j))


def make_scale_matrix(scale_x: float, scale_y: float) -> np.ndarray:
    """Return the (3, 3) map from an image's pixels to those of the image enlarged by `scale_x` and `scale_y`."""
    offset_x, offset_y = _compute_pixel_center_offset(scale_x), _compute_pixel_center_offset(scale_y)
    return np.array([[scale_x, 0, offset_x], [0, scale_y, offset_y], [0, 0, 1]])


def _compute_pixel_center_offset(scale: float) -> float:
    """Integer coordinates are pixel centers, so resizing fixes the corner at -0.5 and moves the origin."""
    return (scale - 1) / 2
