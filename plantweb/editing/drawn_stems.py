"""Propagate the stems that a user has drawn to the frames around them.

Stems are complex arrays (..., vertices) from base to tip, in steady pixels unless a function says otherwise.
Distances are fractions of the drawn stem's length.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from plantweb.geometry.transforms import to_complex_points, to_frame_px, to_stabilized_px, to_xy_array
from plantweb.metrics.columns import POSITION_COLUMNS
from plantweb.metrics.shoots.stems import POINTS_PER_STEM, collect_stems
from plantweb.model.tracks import Point

# Once the tip is further than this from the end of the drawn shape, that shape no longer predicts the stem.
_MAX_TIP_DISTANCE = 0.2
# A tracked stem this near the drawn shape is on the plant.
_MAX_AGREEMENT_DISTANCE = 0.03
# A tracked stem this near the one that was corrected has the same error.
_MAX_SAME_ERROR_DISTANCE = 0.08
# Two stems are blended by the tip's distance from theirs, and by time where the distances are below this.
_TIME_BLEND_DISTANCE = 0.05
# A stem's deflection grows quadratically from 0 at its base.
_DEFLECTION_WEIGHTS = np.linspace(0, 1, POINTS_PER_STEM) ** 2


def merge_bases(marked_bases: Sequence[Point | None], drawn_bases: Mapping[int, Point]) -> tuple[Point | None, ...]:
    """Return a base for each track number from 1 on: that of its drawn stem, or else the set-up's, or None."""
    bases = dict(enumerate(marked_bases, 1)) | dict(drawn_bases)
    return tuple(map(bases.get, range(1, max(bases, default=0) + 1)))


def propagate_drawn_stems(
    drawn_stems: Mapping[int, np.ndarray],
    tracked_stems: Mapping[int, np.ndarray],
    tips_px: np.ndarray,
    camera: np.ndarray,
    base: Point,
) -> dict[int, np.ndarray]:
    """Return the stems that replace or add to `tracked_stems`, by frame.

    Here, stems are (n, 2) in their frame's pixels. `tips_px` is (frames, 2), with NaN where the tip is lost.
    """
    steady_base = to_stabilized_px(camera[base.frame], np.array([base.x, base.y]))
    tips = to_complex_points(to_stabilized_px(camera, tips_px))
    drawn = _bend_to_tips(_stack_stems(drawn_stems, camera, steady_base), tips)
    tracked = _bend_to_tips(_stack_stems(tracked_stems, camera, steady_base), tips)
    drawn_frames = np.flatnonzero(np.isfinite(drawn[:, 0])).tolist()
    weighted_sums, weight_sums = np.nan_to_num(drawn), np.isfinite(drawn[:, 0]).astype(float)
    bounds = [-1, *drawn_frames, len(tips)]
    for index, frame in enumerate(drawn_frames):
        for bound, step in ((bounds[index], -1), (bounds[index + 2], 1)):
            frames = np.arange(frame + step, bound, step)
            frames = frames[np.isfinite(tips[frames])]
            stems = _propagate_stem(frame, frames, bound if bound in drawn_frames else None, drawn, tracked, tips)
            frames = frames[: len(stems)]
            weights = np.abs(bound - frames)  # where two corrections overlap, the nearer one dominates
            weighted_sums[frames] += weights[:, None] * stems
            weight_sums[frames] += weights
    frames = np.flatnonzero(weight_sums)
    steady_stems = to_xy_array(weighted_sums[frames] / weight_sums[frames, None])
    return dict(zip(frames.tolist(), to_frame_px(camera[frames, None], steady_stems), strict=True))


def _propagate_stem(
    source_frame: int,
    frames: np.ndarray,
    next_drawn_frame: int | None,
    drawn: np.ndarray,
    tracked: np.ndarray,
    tips: np.ndarray,
) -> np.ndarray:
    """Return the stems of as many of `frames`, which lead away from `source_frame`, as its drawn stem corrects."""
    stem, replaced_stem = drawn[source_frame], tracked[source_frame]
    length_px = np.abs(np.diff(stem)).sum()

    def compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first - second).max(axis=-1) / length_px

    end = None if next_drawn_frame is None else (next_drawn_frame, drawn[next_drawn_frame])
    if np.isnan(replaced_stem[0]) and len(indices := np.flatnonzero(np.isfinite(tracked[frames, 0]))):
        # A stem that was drawn in a gap fills that gap, and says nothing against the tracked stems beyond it.
        end, frames = (frames[indices[0]], tracked[frames[indices[0]]]), frames[: indices[0]]
    tips, tracked = tips[frames], tracked[frames]
    shapes = np.tile(stem, (len(frames), 1))
    if end:
        end_frame, end_stem = end
        start_distances, end_distances = (np.abs(tips - other[-1]) / length_px for other in (stem, end_stem))
        time_fractions = (frames - source_frame) / (end_frame - source_frame)
        fractions = (start_distances + _TIME_BLEND_DISTANCE * time_fractions) / (
            start_distances + end_distances + _TIME_BLEND_DISTANCE
        )
        shapes = _interpolate_shapes(stem, end_stem, fractions)
    tip_distances = np.maximum.accumulate(np.abs(tips - shapes[:, -1])) / length_px
    predicted = _bend_to_tips(shapes, tips)

    # Comparisons with the NaN of a missing stem are false.
    distances = compute_distances(tracked, predicted)
    error_distances = compute_distances(tracked, _bend_to_tips(replaced_stem, tips))
    is_recovered = (distances <= _MAX_AGREEMENT_DISTANCE) & (2 * distances < error_distances)
    is_small_correction = compute_distances(stem, replaced_stem) <= _MAX_AGREEMENT_DISTANCE
    has_same_error = error_distances <= (np.inf if is_small_correction else _MAX_SAME_ERROR_DISTANCE)
    # Such a stem retains its own change of shape, and the offset fades out over the second half of the tip's range.
    fade_weights = np.minimum(2 * (1 - tip_distances / _MAX_TIP_DISTANCE), 1)
    stems = np.where(has_same_error[:, None], tracked + fade_weights[:, None] * (stem - replaced_stem), predicted)
    return stems[: np.flatnonzero(is_recovered | (tip_distances > _MAX_TIP_DISTANCE)).min(initial=len(stems))]


def _interpolate_shapes(first: np.ndarray, second: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Interpolate the segments' lengths and directions, since interpolating the vertices would shorten a bend."""
    first_segments, second_segments = np.diff(first), np.diff(second)
    weights = fractions[:, None]
    lengths = (1 - weights) * np.abs(first_segments) + weights * np.abs(second_segments)
    angles = np.angle(first_segments) + weights * np.unwrap(np.angle(second_segments * first_segments.conj()))
    return first[0] + np.pad((lengths * np.exp(1j * angles)).cumsum(axis=1), ((0, 0), (1, 0)))


def _bend_to_tips(stems: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """Return (n, vertices): one stem or n stems, deflected to end at each of `tips` (n,)."""
    return stems + (tips - stems[..., -1])[:, None] * _DEFLECTION_WEIGHTS


def _stack_stems(stems: Mapping[int, np.ndarray], camera: np.ndarray, steady_base: np.ndarray) -> np.ndarray:
    """Return `stems`, (n, 2) in frame pixels, as a row for every frame that starts at `steady_base` or is NaN."""
    stacked = np.full((len(camera), POINTS_PER_STEM), complex(np.nan, np.nan))
    if stems:
        frames = np.repeat(list(stems), [len(stem) for stem in stems.values()])
        points = np.concatenate(list(stems.values()))
        coordinates = np.hstack([points, to_stabilized_px(camera[frames], points)]).T
        columns = {"frame": frames, **dict(zip(POSITION_COLUMNS, coordinates, strict=True))}
        collected = collect_stems(columns, np.arange(len(frames)), frames, steady_base)
        stacked[collected.frames] = collected.steady_points
    return stacked
