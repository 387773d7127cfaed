"""Drawing primitives and noise textures. Image positions are complex numbers x + iy."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from plantweb.geometry.transforms import to_xy_array

type Color = Sequence[float] | np.ndarray
SUBPIXEL_BITS = 4  # OpenCV takes subpixel coordinates as fixed-point numbers


def to_fixed_point(points: np.ndarray) -> np.ndarray:
    """Convert complex `points` (...) to int32 coordinates (..., 2) with `SUBPIXEL_BITS` fractional bits."""
    coordinates = to_xy_array(np.asarray(points, complex))
    return np.rint(coordinates * (1 << SUBPIXEL_BITS)).astype(np.int32)


def fill_polygon(canvas: np.ndarray, outline: np.ndarray, color: Color) -> None:
    """Fill a polygon, opaquely if the canvas has a fourth channel."""
    cv2.fillPoly(canvas, [to_fixed_point(outline)], (*map(float, color), 255.0), cv2.LINE_AA, SUBPIXEL_BITS)


def draw_polyline(canvas: np.ndarray, polyline: np.ndarray, color: Color, thickness: int = 1) -> None:
    """Draw an open, antialiased polyline through complex points."""
    rgba = (*map(float, color), 255.0)[:4]
    cv2.polylines(canvas, [to_fixed_point(polyline)], False, rgba, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def make_band_outline(centerline: np.ndarray, half_width: np.ndarray | float) -> np.ndarray:
    """Return the polygon that extends `half_width` to each side of `centerline`."""
    tangents = np.gradient(centerline)
    normal_offsets = 1j * tangents / (np.abs(tangents) + 1e-9) * half_width
    return np.concatenate([centerline + normal_offsets, (centerline - normal_offsets)[::-1]])


def make_ellipse_outline(center: complex, long_axis: complex, axis_ratio: float = 1.0) -> np.ndarray:
    """Return a 20-vertex ellipse with the semi-axis vector `long_axis`. `axis_ratio` scales the other axis."""
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    return center + long_axis * (np.cos(angles) + 1j * axis_ratio * np.sin(angles))


def make_rectangle_outline(corner: complex, side: complex, aspect_ratio: float) -> np.ndarray:
    """Return a rectangle with the edge vector `side` from `corner`. The other edge is `aspect_ratio` times as long."""
    return corner + side * np.array([0, 1, 1 + 1j * aspect_ratio, 1j * aspect_ratio])


def draw_ruler(
    canvas: np.ndarray, origin: complex, tick_step: complex, tick_count: int, face_color: Color, tick_color: Color
) -> None:
    """Draw a ruler whose ticks are `tick_step` apart, with longer fifth and tenth ticks."""
    fill_polygon(
        canvas,
        make_rectangle_outline(origin - 2 * tick_step, tick_step * (tick_count + 4), 8 / (tick_count + 4)),
        face_color,
    )
    for tick in range(tick_count + 1):
        length = 2 + (tick % 5 == 0) + 1.5 * (tick % 10 == 0)
        fill_polygon(
            canvas,
            make_rectangle_outline(origin + tick_step * (tick - 0.08), 0.16 * tick_step, length / 0.16),
            tick_color,
        )


@cache
def _generate_noise_field(grain_px: int) -> np.ndarray:
    size_px = 768
    coarse = np.random.default_rng(grain_px).standard_normal(
        (size_px // grain_px + 1, size_px // grain_px + 1, 3), np.float32
    )
    coarse = 0.85 * coarse[..., :1] + 0.3 * coarse  # real textures vary more in brightness than in hue
    return cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC)


def sample_noise_texture(rng: np.random.Generator, size_px: int, grain_px: int) -> np.ndarray:
    """Return smooth noise of about unit variance, (`size_px`, `size_px`, 3), with features about `grain_px` wide."""
    noise_field = _generate_noise_field(grain_px)
    top, left = rng.integers(len(noise_field) - size_px, size=2)
    return noise_field[top : top + size_px, left : left + size_px]
