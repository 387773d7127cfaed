"""Find where two polylines meet or branch, and join them. A polyline is an array (n, 2) in pixels, from base to tip."""

import numpy as np

from plantweb.geometry.polyline import (
    compute_arc_lengths,
    find_nearest_on_polyline,
    interpolate_polyline,
    trim_polyline_start,
    truncate_polyline,
)

_MAX_SAMPLE_COUNT = 400  # per polyline: a few pixels apart on the longest root
# A branch point lies within this fraction of a root's length. A tip that touches another root is not a branch point.
_MAX_BRANCH_POINT_FRACTION = 0.9


def sample_polyline_distances(polyline: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the distances to `other` from evenly spaced points on `polyline`."""
    return find_nearest_on_polyline(interpolate_polyline(polyline, _sample_arc_lengths(polyline)), other)[0]


def join_polylines(proximal: np.ndarray, distal: np.ndarray, overlap_tolerance_px: float) -> np.ndarray:
    """Return `proximal` up to its last contact with `distal` (or its closest approach), then `distal` from there."""
    uniform_samples = _sample_arc_lengths(proximal)
    # The two usually meet at a vertex of `distal`, so the projections of those are sampled too.
    samples = np.union1d(uniform_samples, find_nearest_on_polyline(distal, proximal)[1])
    distances, distal_arc_lengths = find_nearest_on_polyline(interpolate_polyline(proximal, samples), distal)
    is_close = distances <= distances.min() + max(overlap_tolerance_px, uniform_samples[1])
    run = _find_contiguous_run(is_close, np.flatnonzero(is_close)[-1])
    junction = run[distances[run].argmin()]
    return np.vstack(
        [truncate_polyline(proximal, samples[junction]), trim_polyline_start(distal, distal_arc_lengths[junction])]
    )


def splice_polyline(polyline: np.ndarray, stretch: np.ndarray, *, retains_base: bool, retains_tip: bool) -> np.ndarray:
    """Return `stretch`, preceded by `polyline` up to its start and followed by `polyline` from its end, as selected.

    With both ends retained, `stretch` may run in either direction.
    """
    start, end = find_nearest_on_polyline(stretch[[0, -1]], polyline)[1]
    if retains_base and retains_tip and start > end:
        stretch, start, end = stretch[::-1], end, start
    proximal = [truncate_polyline(polyline, start)] if retains_base else []
    distal = [trim_polyline_start(polyline, end)] if retains_tip else []
    return np.vstack([*proximal, stretch, *distal])


def find_branch_point(
    polyline: np.ndarray, parent: np.ndarray, overlap_tolerance_px: float, max_distance_px: float
) -> float | None:
    """Return the arc length at which `polyline` leaves `parent`, or None if it is never within `max_distance_px`."""
    samples, distances = _sample_arc_lengths(polyline), sample_polyline_distances(polyline, parent)
    overlap_tolerance_px = max(overlap_tolerance_px, samples[1])
    is_allowed = samples <= _MAX_BRANCH_POINT_FRACTION * samples[-1]
    # A root that starts beside its parent branches there, even if it touches the parent again further down.
    is_searched = is_allowed & (samples <= 2 * max_distance_px) if distances[0] <= max_distance_px else is_allowed
    if (min_distance := distances[is_searched].min()) > max_distance_px:
        return None
    is_close = is_allowed & (distances <= min_distance + overlap_tolerance_px)
    run = _find_contiguous_run(is_close, is_close.argmax())
    if np.ptp(samples[run]) <= max_distance_px:  # a short contact: it crosses the parent or starts on it
        return float(samples[run[distances[run].argmin()]])
    return float(samples[run[distances[run] <= np.median(distances[run]) + overlap_tolerance_px / 4][-1]])


def connect_to_parent(polyline: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Prepend to `polyline` the point of `parent` that is nearest to its base."""
    return np.vstack([interpolate_polyline(parent, find_nearest_on_polyline(polyline[:1], parent)[1]), polyline])


def _sample_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    length = compute_arc_lengths(polyline)[-1]
    return np.linspace(0, length, int(np.clip(length + 1, 2, _MAX_SAMPLE_COUNT)))


def _find_contiguous_run(mask: np.ndarray, index: int | np.integer) -> np.ndarray:
    """Return the indices of the run of true values that contains `index`."""
    run_ids = np.cumsum(~mask)
    return np.flatnonzero(mask & (run_ids == run_ids[index]))
