"""Choose a shoot's stems from its traced frames, verify them against each other, and fill the frames between."""

import numpy as np

from plantweb.apex.hooks import attach_hook
from plantweb.apex.shoot_model import MAX_BASE_SHIFT_RADII
from plantweb.apex.stem_tracing import STEM_POINT_COUNT, Stem, StemGraph
from plantweb.geometry.polyline import TIP_BLEND_RATIO, compute_complex_arc_lengths, resample_complex_polyline

MIN_LENGTH_RADII = 2.0  # a shorter path is part of the apex, as in a view from above
BASE_SIGMA_RADII = 1.5  # the scatter of one base between frames
MIN_BASE_PROBABILITY = 0.03  # the median over the frames; below it, the traces end before the base
BASE_PRIOR_LOG_ODDS = 14.0  # of an end at the common base, against one beyond the maximum shift
MAX_BORDER_SHIFT = 0.2  # of the distance from the base to the tip
MIN_BLEND_SUPPORT = 0.8  # the fraction of a filled stem that must lie on the centerline, in the nearest traced frame
MAX_FOLIAGE = 0.48  # above it, leaves hide a stem, and its trace follows their edges
MAX_LENGTH_RATIO = 1.25  # between a stem and the trend of those before and after it
MIN_SUPPORTED_FRACTION = 0.6  # of the traces; with fewer, the stem is mostly hidden, and the rest follow leaves
MAX_TIP_SHIFT = 0.15  # of a stem's length: it is not bent further to fill another frame
NEIGHBOR_COUNT = 8  # traced stems that may contribute to a frame
_BEND_WEIGHTS = np.linspace(0, 1, STEM_POINT_COUNT) ** 1.3


def _is_visible(stem: Stem) -> bool:
    return stem.is_supported and stem.foliage <= MAX_FOLIAGE


def _trace_to_common_base(graphs: dict[int, StemGraph], radius: float) -> dict[int, np.ndarray]:
    """Trace each stem to an end that is probable in its own frame and in the others, since a base does not move."""
    frames, candidates = np.array(list(graphs)), []
    durations = np.diff(np.r_[frames[0] - 0.5, (frames[1:] + frames[:-1]) / 2, frames[-1] + 0.5])
    for graph, duration in zip(graphs.values(), durations, strict=True):
        best = np.argsort(-graph.end_probabilities)[:16]
        probabilities = graph.end_probabilities[best] / graph.end_probabilities[best].sum()
        candidates.append((graph.positions[best], probabilities * duration / durations.sum()))
    positions, weights = (np.concatenate(values) for values in zip(*candidates, strict=True))

    def compute_agreement(points: np.ndarray) -> np.ndarray:
        """Return about the fraction of the frames whose stem ends near each of `points`."""
        distances = np.abs(points[:, None] - positions) / (BASE_SIGMA_RADII * radius)
        return np.exp(-0.5 * distances**2) @ weights

    base, stems = positions[compute_agreement(positions).argmax()], {}
    for frame, graph in graphs.items():
        # A stem whose base is outside the frame crosses the border at a point that moves.
        max_shifts = np.maximum(
            MAX_BASE_SHIFT_RADII * radius, graph.is_at_border * MAX_BORDER_SHIFT * abs(graph.tip - base)
        )
        shifts = np.abs(graph.positions - base) / max_shifts
        stem = graph.trace_stem(np.exp(-BASE_PRIOR_LOG_ODDS * np.minimum(shifts, 1)))
        if stem and _is_visible(stem) and shifts[np.abs(graph.positions - stem.points[0]).argmin()] < 1:
            stems[frame] = stem if graph.hook is None else stem._replace(points=attach_hook(stem.points, graph.hook))
    is_verified = stems and np.median([stem.base_probability for stem in stems.values()]) >= MIN_BASE_PROBABILITY
    return {frame: stem.points for frame, stem in stems.items()} if is_verified else {}


def verify_stems(graphs: dict[int, StemGraph], radius: float) -> dict[int, np.ndarray]:
    """Return the stems, by frame in ascending order, that lie on the centerline and agree with their neighbors."""
    traces = [graph.trace_stem() for graph in graphs.values()]
    if not traces or np.mean([bool(trace and _is_visible(trace)) for trace in traces]) < MIN_SUPPORTED_FRACTION:
        return {}
    stems = _trace_to_common_base(dict(sorted(graphs.items())), radius)
    lengths = np.array([compute_complex_arc_lengths(stem)[-1] for stem in stems.values()])
    verified = {}
    for index, (frame, stem) in enumerate(stems.items()):
        half_count = min(index, len(stems) - 1 - index, 2)  # symmetric, so that steady growth is no deviation
        ratio = lengths[index] / np.median(lengths[index - half_count : index + half_count + 1])
        if lengths[index] >= MIN_LENGTH_RADII * radius and 1 / MAX_LENGTH_RATIO < ratio < MAX_LENGTH_RATIO:
            verified[frame] = stem
    return verified


def _move_tip(stem: np.ndarray, tip: complex) -> np.ndarray:
    """Return `stem` with only its end bent to `tip`, which differs from the traced tip by the error of either."""
    arc_lengths = compute_complex_arc_lengths(stem)
    weights = 1 - (arc_lengths[-1] - arc_lengths) / (TIP_BLEND_RATIO * abs(tip - stem[-1]) + 1e-9)
    return resample_complex_polyline(stem + (tip - stem[-1]) * weights.clip(0), STEM_POINT_COUNT)


def fill_stems(stems: dict[int, np.ndarray], tips: np.ndarray, radius: float) -> np.ndarray:
    """Return a stem for every frame, (frames, STEM_POINT_COUNT), that ends at the frame's item of `tips`.

    It is a blend of those `stems` that are near in time and in the position of their tip, or NaN if none is.
    """
    frames, traced = np.array(list(stems)), np.array([_move_tip(stem, tips[frame]) for frame, stem in stems.items()])
    all_frames, count = np.arange(len(tips)), min(NEIGHBOR_COUNT, len(frames))
    neighbors = (frames.searchsorted(all_frames) - count // 2).clip(0, len(frames) - count)[:, None] + np.arange(count)
    shifts = np.abs(tips[:, None] - traced[neighbors, -1])
    delays = (all_frames[:, None] - frames[neighbors]) * len(frames) / len(tips)
    weights = 1 / ((shifts / radius) ** 2 + delays**2 + 0.5) ** 2
    with np.errstate(invalid="ignore"):  # a lost tip has no stem
        blended = np.einsum("fn,fnp->fp", weights / weights.sum(1, keepdims=True), traced[neighbors])
        lengths = np.abs(np.diff(blended)).sum(1)
        blended += (tips - blended[:, -1])[:, None] * _BEND_WEIGHTS
        blended[~(shifts.min(1) <= np.maximum(MAX_TIP_SHIFT * lengths, radius))] = np.nan
    return blended


def compute_stems(graphs: dict[int, StemGraph], tips: np.ndarray, radius: float) -> np.ndarray | None:
    """Return the result of `fill_stems`, but NaN around the traced frames that contradict it; None without stems."""
    if not (verified := verify_stems(graphs, radius)):
        return None
    stems, frames = fill_stems(verified, tips, radius), np.array(sorted(graphs))
    is_contradicted = np.array(
        [
            frame not in verified and graphs[frame].compute_support(stems[frame], radius / 2) < MIN_BLEND_SUPPORT
            for frame in frames
        ]
    )
    stems[is_contradicted[np.searchsorted((frames[1:] + frames[:-1]) / 2, np.arange(len(tips)))]] = np.nan
    return stems
