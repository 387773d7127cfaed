"""Arc length, interpolation, projection and cutting of polylines.

A polyline is an array (n, 2) of vertices from base to tip, or (n,) of x + iy where a function says "complex".
Distances are in the unit of the vertices.
"""

import math
from typing import Any

import numpy as np

from plantweb.geometry.transforms import to_complex_points

# A moved tip's polyline leaves the original this many times the tip's lateral offset before the tip's projection.
# A right-angle corner would add the whole offset to the length; this blend adds a sixth of it.
TIP_BLEND_RATIO = 3


def compute_complex_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    """Return the arc length from the first vertex to each vertex of a complex polyline, (n,)."""
    arc_lengths = np.zeros(max(len(polyline), 1))
    arc_lengths[1:] = np.abs(polyline[1:] - polyline[:-1]).cumsum()
    return arc_lengths


def compute_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    """Return the arc length from the first vertex to each vertex, (n,)."""
    return compute_complex_arc_lengths(to_complex_points(polyline))


def interpolate_complex_polyline(polyline: np.ndarray, distances: Any) -> np.ndarray:
    """Return the complex points at the arc lengths `distances`, which are clamped to the ends."""
    return np.interp(distances, compute_complex_arc_lengths(polyline), polyline)


def interpolate_polyline(polyline: np.ndarray, distances: Any) -> np.ndarray:
    """Return the points (..., 2) at the arc lengths `distances` (...), which are clamped to the ends."""
    return np.asarray(interpolate_complex_polyline(to_complex_points(polyline), distances))[..., None].view(float)


def resample_complex_polyline(polyline: np.ndarray, point_count: int) -> np.ndarray:
    """Return `point_count` complex points at equal arc-length steps, including both ends."""
    arc_lengths = compute_complex_arc_lengths(polyline)
    return np.interp(np.linspace(0, arc_lengths[-1], point_count), arc_lengths, polyline)


def resample_polyline_batch(vertices: np.ndarray, start_indices: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return the points at `fractions` of the length of many complex polylines, (systems, polylines, fractions).

    Each row of `vertices` (systems, n) holds all polylines end to end in one coordinate system, and a polyline
    begins at each of `start_indices`. Lengths are measured in the last system.
    """
    segment_lengths = np.abs(np.diff(vertices[-1], prepend=0))
    segment_lengths[start_indices] = 1  # separates consecutive polylines, so that one interpolation serves them all
    arc_lengths = segment_lengths.cumsum()
    end_indices = np.append(start_indices[1:], len(arc_lengths)) - 1
    starts, ends = arc_lengths[start_indices, None], arc_lengths[end_indices, None]
    return np.array([np.interp(starts + (ends - starts) * fractions, arc_lengths, row) for row in vertices])


def project_onto_segments(points: Any, starts: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Project complex `points` onto the line segments from `starts` to `starts + segments`. All three broadcast.

    Returns each projection's fraction of its segment (0 to 1), and the complex offset from it to the point.
    """
    offsets = points - starts
    fractions = ((offsets * segments.conj()).real / np.maximum(np.abs(segments) ** 2, 1e-12)).clip(0, 1)
    return fractions, offsets - fractions * segments


def find_nearest_on_polyline(points: np.ndarray, polyline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance from each of `points` (m, 2) to `polyline`, and the arc length of the nearest point."""
    vertices = to_complex_points(polyline)
    segments = np.diff(vertices, append=vertices[-1])
    fractions, offsets = project_onto_segments(to_complex_points(points)[:, None], vertices, segments)
    distances, segment_lengths = np.abs(offsets), np.abs(segments)
    nearest = np.arange(len(points)), distances.argmin(axis=1)
    return distances[nearest], (segment_lengths.cumsum() - (1 - fractions) * segment_lengths)[nearest]


def compute_distance_to_polyline(point: np.ndarray, polyline: np.ndarray | None) -> float:
    """Return the distance from `point` (2,) to `polyline`, or infinity if that is None."""
    return np.inf if polyline is None else float(find_nearest_on_polyline(point[None], polyline)[0][0])


def project_onto_polyline(polyline: np.ndarray, point: np.ndarray) -> tuple[float, float]:
    """Return the arc length of the point of `polyline` nearest to `point` (2,), and the lateral offset there.

    Unlike a distance, the lateral offset is 0 for a point straight ahead of an end. Outside a corner, two segments
    are equally near and give different offsets, so rounding decides: other arithmetic, such as that of
    `project_onto_segments`, would change the result of replaying a stored correction.
    """
    vertices = to_complex_points(polyline)
    segments = vertices[1:] - vertices[:-1]
    if not len(nonzero := segments.nonzero()[0]):
        return 0.0, 0.0
    segments = segments[nonzero]
    segment_lengths = np.abs(segments)
    # In each segment's coordinates: the real part runs along it, and the imaginary part across it.
    offsets = (complex(*point) - vertices[nonzero]) * segments.conj() / segment_lengths
    axial_offsets = np.minimum(np.maximum(offsets.real, 0), segment_lengths)
    nearest = np.abs(offsets - axial_offsets).argmin()
    return float(segment_lengths[:nearest].sum() + axial_offsets[nearest]), abs(float(offsets[nearest].imag))


def truncate_polyline(polyline: np.ndarray, distance: float) -> np.ndarray:
    """Return the part of `polyline` up to the arc length `distance`."""
    return np.vstack([polyline[compute_arc_lengths(polyline) < distance], interpolate_polyline(polyline, [distance])])


def trim_polyline_start(polyline: np.ndarray, distance: float) -> np.ndarray:
    """Return the part of `polyline` from the arc length `distance` on."""
    return np.vstack([interpolate_polyline(polyline, [distance]), polyline[compute_arc_lengths(polyline) > distance]])


def move_polyline_end(polyline: np.ndarray, tip: np.ndarray) -> np.ndarray:
    """Shorten, extend or bend `polyline` so that it ends at `tip` (2,)."""
    arc_length, lateral_offset = project_onto_polyline(polyline, tip)
    return np.vstack([truncate_polyline(polyline, max(arc_length - TIP_BLEND_RATIO * lateral_offset, 0)), tip])


def compute_chord(polyline: np.ndarray, start_distance: float, end_distance: float) -> complex:
    """Return the vector x + iy from the point at one arc length to the point at another."""
    start, end = interpolate_complex_polyline(to_complex_points(polyline), (start_distance, end_distance)).tolist()
    return end - start


def compute_angle_between_deg(first_direction: complex, second_direction: complex) -> float:
    """Return the angle between two vectors x + iy, from 0 to 180 degrees, or NaN if either is zero."""
    rotation = first_direction.conjugate() * second_direction
    return math.degrees(math.atan2(abs(rotation.imag), rotation.real)) if rotation else np.nan
