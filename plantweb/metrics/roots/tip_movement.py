"""Measure a main root's tropism and nutation, as docs/root-metrics.md defines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.geometry.transforms import to_complex_points
from plantweb.metrics.intervals import simulate_fit_errors
from plantweb.metrics.motion.periodicity import MIN_PERIOD_POINTS, Oscillation
from plantweb.metrics.motion.tip_motion import analyze_tip_motion
from plantweb.metrics.outliers import compute_distinct_time_mask, compute_valid_mask
from plantweb.metrics.rhythm import RHYTHM_QUANTITIES, OscillationReplicates, measure_rhythm
from plantweb.metrics.shoots.stems import POINTS_PER_STEM, measure_tip_angle
from plantweb.metrics.smoothing import SmootherSelector
from plantweb.metrics.tropism import TROPISM_QUANTITIES, measure_tropism
from plantweb.model.tracks import TrackStatus

TIP_MOVEMENT_QUANTITIES = {**TROPISM_QUANTITIES, **RHYTHM_QUANTITIES}
# `measure_tip_angle` uses the last fifth of a centerline, so it is given this many direction segments of a root.
_APICAL_PART_SEGMENTS = 5


@dataclass
class TipMovement:
    """One root's measurements, in pixels and seconds (or frames). The arrays have a value per detection."""

    tip_angles_deg: np.ndarray
    sways: np.ndarray
    summary: dict[str, float] = field(default_factory=dict)


def measure_tip_movement(
    detections: Mapping[str, np.ndarray],
    centerlines: Mapping[int, np.ndarray],
    segment_px: float,
    has_times: bool,
    start_time: float,
) -> TipMovement:
    """Measure one root from the frame, time, status and steady position of its `detections`.

    `centerlines` are the root's, by frame. The tip angle is the heading of their last `segment_px`. `start_time`
    is that of the first kept scan.
    """
    frames, times, status = detections["frame"], detections["time"], detections["status"]
    movement = TipMovement(np.full(len(times), np.nan), np.full(len(times), np.nan))
    points = np.column_stack([detections["steady_x_px"], -detections["steady_y_px"]])
    rows = np.flatnonzero(compute_distinct_time_mask(times))
    rows = rows[compute_valid_mask(times[rows], points[rows], status[rows])]
    selector, manual_mask = SmootherSelector(times[rows]), status == TrackStatus.MANUAL.value
    if len(rows) >= MIN_PERIOD_POINTS:
        motion = analyze_tip_motion(selector, points[rows], manual_mask[rows], has_times=has_times, is_stabilized=True)
        if isinstance(oscillation := motion.oscillation, Oscillation):
            trajectory = motion.trajectory
            movement.sways[rows] = trajectory.interpolate(times[rows], oscillation.axial_displacement)
            movement.summary |= measure_rhythm(times[rows], motion.points, trajectory, oscillation)
            if (errors := simulate_fit_errors(motion.series, trajectory.times)) is not None:
                movement.summary |= OscillationReplicates(trajectory, oscillation, errors).compute_period_interval()

    rows = rows[np.isin(frames[rows], list(centerlines))]
    apical_parts = _resample_apical_parts([centerlines[frame] for frame in frames[rows].tolist()], segment_px)
    is_long_enough = np.isfinite(apical_parts[:, 0])
    if len(rows := rows[is_long_enough]) > 1:
        selector = selector if len(rows) == len(selector.times) else SmootherSelector(times[rows])
        # Half a turn makes a shoot's heading from straight up a root's heading from straight down.
        angle = measure_tip_angle(selector, frames[rows], -apical_parts[is_long_enough], manual_mask[rows])
        movement.tip_angles_deg[rows] = angle.values
        movement.summary |= measure_tropism(
            times[rows][angle.samples], angle.values[angle.samples], angle.errors, start_time
        )
    return movement


def _resample_apical_parts(centerlines: Sequence[np.ndarray], segment_px: float) -> np.ndarray:
    """Return the end of each centerline (n, 2) as `POINTS_PER_STEM` complex points, or NaN if under `segment_px`."""
    if not centerlines:
        return np.empty((0, POINTS_PER_STEM), complex)
    vertices = to_complex_points(np.concatenate(centerlines))
    end_indices = np.cumsum([len(centerline) for centerline in centerlines]) - 1
    arc_lengths = compute_complex_arc_lengths(vertices)  # through all centerlines, so one interpolation serves them
    starts, ends = arc_lengths[np.append(0, end_indices[:-1] + 1)], arc_lengths[end_indices]
    distances = np.linspace(np.maximum(starts, ends - _APICAL_PART_SEGMENTS * segment_px), ends, POINTS_PER_STEM).T
    return np.where((ends - starts >= segment_px)[:, None], np.interp(distances, arc_lengths, vertices), np.nan)
