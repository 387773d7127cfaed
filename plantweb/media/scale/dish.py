"""Find the outline of a round or square Petri dish in an image."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.media.image_transforms import fit_to_long_side, resize_image
from plantweb.model.scale_proposals import DishShape

_WORKING_LONG_SIDE_PX = 480
_CANNY_THRESHOLDS = 20, 50
_MIN_WIDTH_FRACTION = 0.4  # of the image's shorter side
_EDGE_SEARCH_OFFSETS_PX = np.arange(-2, 3)
_MIN_NORMAL_COSINE = 0.94
_MIN_OUTLINE_SUPPORT = 0.85  # the fraction of the outline that lies on edges; labels and holders hide the rest
_MIN_CORNER_SUPPORT = 0.7
_MAX_SIDE_RATIO = 1.04
_MAX_VOTING_EDGES = 4000
_MAX_CIRCLE_CANDIDATES = 3
_MAX_LINES_PER_AXIS = 18
_MAX_SQUARE_CANDIDATES = 60
_CORNER_RADIUS_FRACTIONS = np.arange(0.05, 0.25, 0.015)  # of the width; sharper corners are paper's or a grid's
_QUARTER_TURNS = 1j ** np.arange(4)


class DishOutline(NamedTuple):
    """A dish's shape, and two opposite points of its outer rim as x + iy in pixels."""

    shape: DishShape
    start: complex
    end: complex


class _EdgeMap:
    """The edges of an image, each with its unit normal."""

    def __init__(self, image: np.ndarray) -> None:
        gradient_x, gradient_y = cv2.spatialGradient(cv2.GaussianBlur(image, (0, 0), 1))
        gradients = gradient_x + 1j * gradient_y
        is_edge = cv2.Canny(gradient_x, gradient_y, *_CANNY_THRESHOLDS, L2gradient=True) > 0
        rows, columns = np.nonzero(is_edge)
        self.points, self.normals = columns + 1j * rows, gradients[is_edge] / abs(gradients[is_edge])
        self._normal_image = np.zeros(image.shape, complex)
        self._normal_image[is_edge] = self.normals
        self._normal_image = np.pad(self._normal_image, 1)

    def compute_support_mask(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return which `points` are close to an edge that is perpendicular to `normals`."""
        samples = points[..., None] + normals[..., None] * _EDGE_SEARCH_OFFSETS_PX + (1 + 1j)
        height, width = self._normal_image.shape
        rows, columns = np.rint(samples.imag).clip(0, height - 1), np.rint(samples.real).clip(0, width - 1)
        edge_normals = self._normal_image[rows.astype(int), columns.astype(int)]
        return (abs((edge_normals * normals[..., None].conjugate()).real) >= _MIN_NORMAL_COSINE).any(axis=-1)


def detect_dish(image: np.ndarray) -> DishOutline | None:
    """Return the widest circle, or square with rounded corners, that lies wholly in a gray uint8 `image`."""
    height, width = image.shape
    small_image = resize_image(image, fit_to_long_side((width, height), _WORKING_LONG_SIDE_PX))
    edges, min_width_px = _EdgeMap(small_image), _MIN_WIDTH_FRACTION * min(small_image.shape)
    if len(edges.points) < 2 * min_width_px or min(small_image.shape) < _WORKING_LONG_SIDE_PX / 8:
        return None
    outlines = [*_find_circles(small_image.shape, edges, min_width_px), *_find_rounded_squares(edges, min_width_px)]
    if not outlines:
        return None
    shape, *ends = max(outlines, key=lambda outline: abs(outline.end - outline.start))
    factor = max(image.shape) / max(small_image.shape)
    return DishOutline(shape, *(complex((end + 0.5 + 0.5j) * factor - 0.5 - 0.5j) for end in ends))


def _find_circles(shape: tuple[int, ...], edges: _EdgeMap, min_width_px: float) -> Iterator[DishOutline]:
    normals = np.exp(2j * np.pi * np.arange(90) / 90)
    radii_px = np.arange(min_width_px / 2, min(shape) / 2)
    for center in _vote_for_centers(shape, edges, radii_px):
        support = edges.compute_support_mask(center + radii_px[:, None] * normals, normals).mean(axis=1)
        if len(supported_radii_px := radii_px[support >= _MIN_OUTLINE_SUPPORT]):
            radius_px = supported_radii_px[-1] - _EDGE_SEARCH_OFFSETS_PX[-1]
            yield DishOutline("round", center - radius_px, center + radius_px)


def _vote_for_centers(shape: tuple[int, ...], edges: _EdgeMap, radii_px: np.ndarray) -> Iterator[complex]:
    """Yield the points that most edge normals pass through. `cv2.HoughCircles` takes ten times as long on texture."""
    stride = len(edges.points) // _MAX_VOTING_EDGES + 1
    distances_px = np.concatenate([radii_px[::2], -radii_px[::2]])[:, None]
    votes = (edges.points[::stride] + distances_px * edges.normals[::stride]).ravel()
    rows, columns = np.rint(votes.imag).astype(int), np.rint(votes.real).astype(int)
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    counts = np.bincount((rows * shape[1] + columns)[is_inside], minlength=shape[0] * shape[1]).reshape(shape)
    density = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), 2.5)
    for _ in range(_MAX_CIRCLE_CANDIDATES):
        x, y = cv2.minMaxLoc(density)[3]
        yield complex(x, y)
        cv2.circle(density, (x, y), int(radii_px[0] / 4), (0,), cv2.FILLED)


def _find_rounded_squares(edges: _EdgeMap, min_width_px: float) -> Iterator[DishOutline]:
    """Combine the longest straight edges along the image's two dominant directions."""
    rotation = np.exp(1j * np.angle((edges.normals**4).sum()) / 4)
    for _ in range(2):  # without the edges of other directions
        aligned_normals = edges.normals[((edges.normals / rotation) ** 4).real > 0.9]
        rotation = np.exp(1j * np.angle((aligned_normals**4).sum()) / 4)
    x_pairs, y_pairs = (
        [pair for pair in combinations(_find_lines(edges, axis, min_width_px), 2) if pair[1] - pair[0] >= min_width_px]
        for axis in (rotation, rotation * 1j)
    )
    boxes = [
        (complex(right - left, bottom - top), complex(left + right, top + bottom) / 2)
        for (left, right), (top, bottom) in product(x_pairs, y_pairs)
        if 1 / _MAX_SIDE_RATIO <= (right - left) / (bottom - top) <= _MAX_SIDE_RATIO
    ]
    for size, center in sorted(boxes, key=lambda box: -abs(box[0]))[:_MAX_SQUARE_CANDIDATES]:
        if _is_rounded_square(edges, center * rotation, size, rotation):
            yield DishOutline("square", (center - size.real / 2) * rotation, (center + size.real / 2) * rotation)
            return


def _find_lines(edges: _EdgeMap, axis: complex, min_width_px: float) -> list[float]:
    """Return the ascending positions along `axis` of the longest edges perpendicular to it."""
    positions = (edges.points / axis).real[abs((edges.normals / axis).real) >= _MIN_NORMAL_COSINE]
    if not len(positions):
        return []
    origin = np.floor(positions.min()) - 2
    counts = np.convolve(np.bincount(np.rint(positions - origin).astype(int), minlength=3), [1, 2, 1]) / 2
    peaks = np.flatnonzero((counts[1:-1] >= counts[:-2]) & (counts[1:-1] > counts[2:]))
    peaks = peaks[counts[peaks + 1] >= min_width_px / 3]
    return sorted(origin + peaks[np.argsort(-counts[peaks + 1])[:_MAX_LINES_PER_AXIS]])


def _is_rounded_square(edges: _EdgeMap, center: complex, size: complex, rotation: complex) -> bool:
    """`size` is width + i height, before `rotation`."""

    def scale_to_box(unit_points: np.ndarray) -> np.ndarray:
        return center + (unit_points.real * size.real + 1j * unit_points.imag * size.imag) * rotation

    turns = _QUARTER_TURNS[:, None]
    side_points = scale_to_box((0.5 + 1j * np.linspace(-0.28, 0.28, 20)) * turns)
    if edges.compute_support_mask(side_points, turns * rotation).mean() < _MIN_OUTLINE_SUPPORT:
        return False
    radii, arc_normals = _CORNER_RADIUS_FRACTIONS[:, None, None], np.exp(1j * np.radians(np.linspace(25, 65, 5)))
    arc_points = scale_to_box(((0.5 - radii) * (1 + 1j) + radii * arc_normals) * turns)
    corner_support = edges.compute_support_mask(arc_points, arc_normals * turns * rotation).mean(axis=(1, 2))
    return bool(corner_support.max() >= _MIN_CORNER_SUPPORT)
