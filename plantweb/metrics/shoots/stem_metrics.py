"""Summarize a stem's bend, length and hook over time."""

import numpy as np

from plantweb.metrics.intervals import compute_interval
from plantweb.metrics.motion.kinematics import SmoothedTrajectory
from plantweb.metrics.shoots.measurements import ShootMeasurements
from plantweb.metrics.shoots.shape import measure_hook_angles_deg
from plantweb.metrics.shoots.stems import StemCourse, measure_length, measure_tip_angle
from plantweb.metrics.smoothing import SmootherSelector
from plantweb.metrics.splines import fit_slope
from plantweb.metrics.tropism import measure_tropism

# A stem does not stand for a track's start or end if it is this fraction of the duration from it, or if the tip moves
# by this fraction of the stem's length in between.
_MAX_END_GAP_FRACTION = _MAX_END_SHIFT_FRACTION = 0.1


def add_stem_metrics(
    shoot: ShootMeasurements,
    rows: np.ndarray,
    selector: SmootherSelector,
    centerlines: np.ndarray,
    manual_mask: np.ndarray,
    trajectory: SmoothedTrajectory,
    start_time: float,
) -> None:
    """Measure `centerlines`, one for each of `selector.times`, which are some or all of the tip's frames.

    `start_time` is that of the first kept frame, whether or not it shows the tip.
    """
    shoot.has_valid_stems = True
    if len(centerlines) < 2:
        shoot.notes.append("No bend or stem length: no stem was followed from this point.")
        return
    times, angle = selector.times, measure_tip_angle(selector, rows, centerlines, manual_mask)
    length, hook_angles = measure_length(selector, centerlines, manual_mask), measure_hook_angles_deg(centerlines)
    bend = angle.values - angle.values[0]
    for name, values in {"tip_angle": angle.values, "bend": bend, "length": length.values}.items():
        shoot.courses[name][rows] = values
    shoot.courses["hook_angle"][rows] = np.nan if hook_angles is None else hook_angles
    shoot.summary |= {"stem_start": times[0], "stem_end": times[-1], **_measure_elongation(times, length)}

    if not _represents_end(trajectory, -1, times[-1], length.values[-1]):
        shoot.notes.append("No final bend or stem length: the last frames have no stem. Draw it there in Review.")
    elif not _represents_end(trajectory, 0, times[0], length.values[0]):
        shoot.notes.append("No final bend: the first frames have no stem. Draw it there in Review.")
        shoot.summary["stem_length"] = length.values[-1]
    else:
        shoot.summary |= {"bend_angle_deg": round(bend[-1], 2), "stem_length": length.values[-1]}
        shoot.summary["hook_angle"] = np.nan if hook_angles is None else hook_angles[-1]
        shoot.summary |= measure_tropism(times[angle.samples], bend[angle.samples], angle.errors, start_time)
    if len(centerlines) < (used_count := shoot.summary["frames_used"]):
        shoot.notes.append(
            f"Bend and stem length cover only the {len(centerlines)} of {used_count} frames that show the stem."
        )


def _represents_end(trajectory: SmoothedTrajectory, end_index: int, stem_time: float, length_px: float) -> bool:
    """Return whether the stem at `stem_time` stands for the one at the first (0) or last (-1) sample."""
    tip = trajectory.points[np.abs(trajectory.times - stem_time).argmin()]
    return bool(
        abs(stem_time - trajectory.times[end_index]) <= _MAX_END_GAP_FRACTION * np.ptp(trajectory.times)
        and np.hypot(*(tip - trajectory.points[end_index])) <= _MAX_END_SHIFT_FRACTION * length_px
    )


def _measure_elongation(times: np.ndarray, length: StemCourse) -> dict[str, float]:
    columns = {"elongation": float(fit_slope(times, length.values))}
    if length.errors is not None:
        errors = fit_slope(times[length.samples], length.errors)
        columns |= compute_interval("elongation", columns["elongation"], errors, is_signed=True)
    return columns
