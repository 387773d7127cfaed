"""Measure a stem's base, length and bend from its centerlines.

A long recording has a centerline in each of thousands of frames, so they are processed as one complex array
(frames, vertices) of x + iy in pixels, from base to tip.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plantweb.geometry.polyline import project_onto_segments, resample_polyline_batch
from plantweb.metrics.columns import POSITION_COLUMNS
from plantweb.metrics.intervals import simulate_fit_errors
from plantweb.metrics.shoots.shape import compute_arc_length
from plantweb.metrics.smoothing import MAX_JITTER_PX, SmootherSelector
from plantweb.model.centerlines import CENTERLINE_DECIMALS

POINTS_PER_STEM = 16
_VERTEX_FRACTIONS = np.linspace(0, 1, POINTS_PER_STEM)
# The apical segment, whose rotation is the bend, as a fraction of the stem's length.
_APICAL_FRACTION = 0.2
# A centerline from a marked base joins the stem this many times the base's lateral offset further up, since a
# right-angle corner would add the whole offset to the length.
_BASE_BLEND_RATIO = 3
# A centerline that starts this near a marked base starts at it, apart from rounding.
_BASE_TOLERANCE_PX = 0.1
# A value is an outlier if it deviates from its neighbors by this many times the typical deviation, and by this much.
_OUTLIER_FACTOR, _MIN_OUTLIER_PX = 3, 1
# Over more frames than this, the apical segment may rotate by more than half a turn.
_MAX_UNWRAP_STEP_FRAMES = 5
# A traced length is noisier than a position, because the base and every vertex add to it.
_MAX_LENGTH_JITTER_FRACTION = 0.03
# A smoothed course is summarized from this many frames per cutoff wavelength, and at least this many in all.
_SAMPLES_PER_WAVELENGTH, _MIN_SAMPLE_COUNT = 16, 400


@dataclass(frozen=True)
class StemCenterlines:
    """One shoot's centerline in each of `frames`, which are ascending."""

    frames: np.ndarray
    image_points: np.ndarray  # complex (frames, vertices), in each frame's own pixels
    steady_points: np.ndarray  # the same in steady pixels


def collect_stems(
    points: Mapping[str, np.ndarray], row_indices: np.ndarray, frames: np.ndarray, base: np.ndarray
) -> StemCenterlines:
    """Return one shoot's centerlines in `frames`, resampled, and starting at `base` (2,) unless that is NaN.

    `points` holds the columns of a vertex table, and `row_indices` the shoot's rows. `base` is in steady pixels.
    """
    row_indices = row_indices[np.isin(points["frame"][row_indices], frames)]
    row_indices = row_indices[np.argsort(points["frame"][row_indices], kind="stable")]
    starts = np.flatnonzero(np.diff(points["frame"][row_indices], prepend=-1))
    vertices = np.empty((2, len(row_indices)), complex)  # in image pixels, then in steady pixels
    for coordinates, name in zip(_get_coordinate_views(*vertices), POSITION_COLUMNS, strict=True):
        coordinates[:] = points[name][row_indices]
    if (np.diff(starts, append=len(row_indices)) != POINTS_PER_STEM).any():
        vertices = resample_polyline_batch(vertices, starts, _VERTEX_FRACTIONS)
    vertices.view(float).round(CENTERLINE_DECIMALS, out=vertices.view(float))
    centerlines = vertices.reshape(2, -1, POINTS_PER_STEM)
    has_extent = (centerlines[..., -1] != centerlines[..., 0]).all(axis=0)
    image, steady = centerlines.compress(has_extent, axis=1)
    if (detached := np.abs(steady[:, 0] - complex(*base)) > _BASE_TOLERANCE_PX).any():
        image[detached], steady[detached] = _attach_to_base(complex(*base), image[detached], steady[detached])
    return StemCenterlines(points["frame"][row_indices[starts[has_extent]]].astype(int), image, steady)


def build_stem_table(stems: Mapping[int, StemCenterlines]) -> pd.DataFrame:
    """Return a table with a row per vertex of `stems`, which is keyed by track."""
    columns = {
        "track": np.repeat(list(stems), [stem.image_points.size for stem in stems.values()]),
        "frame": np.concatenate([stem.frames for stem in stems.values()]).repeat(POINTS_PER_STEM),
    }
    coordinates = [_get_coordinate_views(stem.image_points, stem.steady_points) for stem in stems.values()]
    for name, *parts in zip(POSITION_COLUMNS, *coordinates, strict=True):
        columns[name] = np.concatenate(parts).ravel()
    return pd.DataFrame(columns, copy=False)


def _get_coordinate_views(image: np.ndarray, steady: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the coordinates in the order of `POSITION_COLUMNS`."""
    return image.real, image.imag, steady.real, steady.imag


def _attach_to_base(base: complex, image: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """Cut or extend the centerlines to start at `base`. Returns (2, frames, vertices): image, then steady pixels."""
    segments, rows = np.diff(steady), np.arange(len(steady))
    segment_lengths = np.abs(segments)
    fractions, offsets = project_onto_segments(base, steady[:, :-1], segments)
    nearest = rows, np.abs(offsets).argmin(axis=1)
    arc_lengths = np.pad(segment_lengths.cumsum(axis=1), ((0, 0), (1, 0)))
    base_arc_lengths = arc_lengths[nearest] + fractions[nearest] * segment_lengths[nearest]
    lateral_offsets = np.abs((offsets[nearest] * np.sign(segments[nearest]).conj()).imag)
    blend_ends = np.minimum(
        base_arc_lengths + _BASE_BLEND_RATIO * lateral_offsets, (base_arc_lengths + arc_lengths[:, -1]) / 2
    )
    # The camera motion is a similarity transform, so a centerline's two ends locate the base in its frame.
    scale_rotations = (image[:, -1] - image[:, 0]) / (steady[:, -1] - steady[:, 0])
    bases = np.array([image[:, 0] + scale_rotations * (base - steady[:, 0]), np.full(len(steady), base)])[..., None]
    vertices = np.concatenate([bases, np.where(arc_lengths < blend_ends[:, None], bases, [image, steady])], axis=-1)
    resampled = resample_polyline_batch(vertices.reshape(2, -1), rows * (POINTS_PER_STEM + 1), _VERTEX_FRACTIONS)
    return resampled.round(CENTERLINE_DECIMALS)


def estimate_stem_base(centerlines: np.ndarray) -> np.ndarray:
    """Return the median first vertex of `centerlines` as (x, y)."""
    return np.median([centerlines[:, 0].real, centerlines[:, 0].imag], axis=1)


@dataclass(frozen=True)
class StemCourse:
    """A smoothed quantity of a stem at the times of its centerlines."""

    values: np.ndarray  # (n,)
    samples: np.ndarray  # the indices of enough values to describe the course
    errors: np.ndarray | None  # (samples, replicates), as `simulate_fit_errors` gives them


def measure_tip_angle(
    selector: SmootherSelector, frames: np.ndarray, centerlines: np.ndarray, manual_mask: np.ndarray
) -> StemCourse:
    """Return the heading of the apical segment of `centerlines` in degrees, clockwise from straight up and unwrapped.

    `selector` has the times of `frames`, one for each centerline. `manual_mask` marks those whose tips were set
    manually, which are never treated as outliers.
    """
    starts, fractions = np.arange(len(centerlines)) * POINTS_PER_STEM, np.array([1 - _APICAL_FRACTION])
    apical_chords = centerlines[:, -1] - resample_polyline_batch(centerlines.reshape(1, -1), starts, fractions)[0, :, 0]
    # Outliers are replaced before unwrapping, where one reversed chord could add a full turn.
    apical_chords = _replace_outliers(selector.times, apical_chords, manual_mask)
    radius_px = np.abs(apical_chords).mean()  # the smoother's thresholds are in pixels, not radians
    angles = _unwrap_apical_angles(np.angle(1j * apical_chords), frames, centerlines)
    return _smooth_course(selector, angles * radius_px, manual_mask, MAX_JITTER_PX, np.degrees(1 / radius_px))


def measure_length(selector: SmootherSelector, centerlines: np.ndarray, manual_mask: np.ndarray) -> StemCourse:
    """Return the length of `centerlines` in pixels. The arguments are those of `measure_tip_angle`."""
    lengths = _replace_outliers(selector.times, compute_arc_length(centerlines), manual_mask)
    max_jitter_px = max(MAX_JITTER_PX, _MAX_LENGTH_JITTER_FRACTION * np.median(lengths))
    return _smooth_course(selector, lengths, manual_mask, max_jitter_px)


def _unwrap_apical_angles(angles: np.ndarray, frames: np.ndarray, centerlines: np.ndarray) -> np.ndarray:
    """Unwrap `angles` (radians) over time. Across a gap in `frames`, the stem's curvature gives the number of turns."""
    angles = np.unwrap(angles)
    for index in np.flatnonzero(np.diff(frames) > _MAX_UNWRAP_STEP_FRAMES):
        before, after = np.diff(centerlines[index : index + 2])
        rotation = np.unwrap(np.angle(after * before.conj()))[-1]  # a stem turns by less than half a turn at its base
        angles[index + 1 :] += 2 * np.pi * np.round((rotation - angles[index + 1] + angles[index]) / (2 * np.pi))
    return angles


def _replace_outliers(times: np.ndarray, values: np.ndarray, manual_mask: np.ndarray) -> np.ndarray:
    """Interpolate over each value that disagrees with the linear extrapolation from both sides."""
    if len(values) < 8:  # too few to distinguish an outlier from motion
        return values
    base_tolerance = max(_OUTLIER_FACTOR * np.quantile(np.abs(np.diff(values, 2)), 0.6), _MIN_OUTLIER_PX)

    def predict_values(source: np.ndarray, indices: np.ndarray, direction: int) -> tuple[np.ndarray, np.ndarray]:
        """Extrapolate to `indices` from the next two values in `direction`, and mask the values far from that."""
        near, far = indices + direction, indices + 2 * direction
        steps = (times[indices] - times[near]) / (times[near] - times[far])
        change = (source[near] - source[far]) * steps
        # The tolerance grows with the rate of change, because a bend may be fastest as the recording starts.
        tolerance = base_tolerance * np.maximum(steps, 1) ** 2 + np.abs(change)
        is_far = np.abs(values[indices] - source[near] - change) > tolerance
        return source[near] + change, is_far & ~manual_mask[indices]

    indices, is_outlier = np.arange(len(values)), np.ones(len(values), bool)
    is_outlier[2:] &= predict_values(values, indices[2:], -1)[1]
    is_outlier[:-2] &= predict_values(values, indices[:-2], 1)[1]
    is_outlier[[0, -1]] = False
    cleaned = np.interp(times, times[~is_outlier], values[~is_outlier])
    for end, direction in ((indices[:1], 1), (indices[-1:], -1)):
        predicted, is_far = predict_values(cleaned, end, direction)
        cleaned[end[is_far]] = predicted[is_far]
    return cleaned


def _smooth_course(
    selector: SmootherSelector, values_px: np.ndarray, manual_mask: np.ndarray, max_jitter_px: float, scale: float = 1.0
) -> StemCourse:
    series = selector.smooth_series(values_px[:, None], manual_mask, max_jitter_px)
    times = selector.times
    sample_count = max(_SAMPLES_PER_WAVELENGTH * np.ptp(times) / series.smoother.wavelength, _MIN_SAMPLE_COUNT)
    samples = np.union1d(
        np.linspace(0, len(times) - 1, int(sample_count), dtype=int), np.flatnonzero(series.deviations)
    )
    errors = simulate_fit_errors(series, times[samples])
    return StemCourse(scale * series.evaluate(times)[:, 0], samples, None if errors is None else scale * errors[..., 0])
