"""Measure each cycle of an oscillation: its swing (peak-to-peak amplitude), angular range and, from above, orbit."""

import numpy as np

from plantweb.metrics.motion.kinematics import SmoothedTrajectory
from plantweb.metrics.motion.periodicity import Oscillation, compute_principal_axis

# An orbit with a higher axis ratio has no meaningful major axis.
_ROUND_RATIO = 0.9
# An orbit with a lower axis ratio has no direction of rotation.
_FLAT_RATIO = 0.05
# The fraction of cycles that must rotate in the same direction for the track to have a direction.
_MIN_SAME_DIRECTION_FRACTION = 0.75


def compute_lean_deg(trajectory: SmoothedTrajectory, base: np.ndarray) -> np.ndarray:
    """Return each sample's angle from vertical as seen from `base` (2,): positive to the right, and unwrapped."""
    angles_deg = np.degrees(np.unwrap(np.arctan2(*(trajectory.points - base).T)[trajectory.observed]))
    return np.interp(trajectory.times, trajectory.times[trajectory.observed], angles_deg)


def compute_lean_gradient(oscillation: Oscillation, base: np.ndarray) -> np.ndarray:
    """Return the change of the lean about `base` (2,) per pixel of displacement, in degrees, (samples, 2)."""
    chords = oscillation.trend - base
    return np.degrees(chords[:, ::-1] * (1, -1) / (chords**2).sum(axis=1, keepdims=True))


def compute_major_axes(trajectory: SmoothedTrajectory, oscillation: Oscillation) -> np.ndarray:
    """Return the major axis of the orbit that each sample belongs to, (samples, 2). It is 0 outside the cycles."""
    axes = np.zeros_like(oscillation.displacement)
    for start, end in trajectory.times.searchsorted(oscillation.cycle_bounds):
        orbit = oscillation.displacement[start:end]
        axes[start:end] = compute_principal_axis(orbit - orbit.mean(axis=0))
    return axes


def measure_side_view_cycles(
    trajectory: SmoothedTrajectory, oscillation: Oscillation, base: np.ndarray | None
) -> list[dict[str, float]]:
    """Return each cycle's start, end, swing (pixels) and circumnutation_angle (degrees about `base`, or NaN)."""
    lean_deg = np.full(len(trajectory.times), np.nan)
    if base is not None:
        tip_angles = np.arctan2(*(oscillation.trend + oscillation.displacement - base).T)
        trend_angles = np.arctan2(*(oscillation.trend - base).T)
        lean_deg = np.degrees((tip_angles - trend_angles + np.pi) % (2 * np.pi) - np.pi)
    # Every second interval between these indices is a cycle.
    bounds = trajectory.times.searchsorted(oscillation.cycle_bounds.ravel())
    signals = np.array([oscillation.axial_displacement, lean_deg])
    ranges = (np.maximum.reduceat(signals, bounds, axis=1) - np.minimum.reduceat(signals, bounds, axis=1))[:, ::2]
    rows = np.column_stack([oscillation.cycle_bounds, *ranges]).tolist()
    return [dict(zip(("start", "end", "swing", "circumnutation_angle"), row, strict=True)) for row in rows]


def measure_top_view_cycles(trajectory: SmoothedTrajectory, oscillation: Oscillation) -> list[dict[str, float]]:
    """Return each cycle's start, end, swing along its major axis, axis_ratio, axis_angle_deg and rotation.

    The rotation is 1 for counterclockwise, -1 for clockwise and 0 for neither.
    """
    rows, axes = [], compute_major_axes(trajectory, oscillation)
    for start, end in oscillation.cycle_bounds:
        first, last = trajectory.times.searchsorted([start, end])
        orbit, axis = oscillation.displacement[first:last], axes[first]
        major, minor = orbit @ axis, orbit @ (-axis[1], axis[0])
        swing = np.ptp(major)
        # The shoelace area gives an ellipse's minor axis without the jitter that inflates a measured range.
        area = (major[:-1] @ minor[1:] - major[1:] @ minor[:-1] + major[-1] * minor[0] - major[0] * minor[-1]) / 2
        ratio = min(1.0, abs(area) / (np.pi * (swing / 2) ** 2))
        rows.append(
            {
                "start": start,
                "end": end,
                "swing": swing,
                "axis_ratio": ratio,
                "axis_angle_deg": np.degrees(np.arctan2(*axis)) % 180 if ratio < _ROUND_RATIO else np.nan,
                "rotation": np.sign(area) if ratio > _FLAT_RATIO else 0,
            }
        )
    return rows


def summarize_orbits(cycles: list[dict[str, float]]) -> dict[str, float]:
    """Return the overall axis_ratio, axis_angle_deg and rotation of the rows of `measure_top_view_cycles`."""
    ratio = float(np.median([cycle["axis_ratio"] for cycle in cycles]))
    rotations = np.array([cycle["rotation"] for cycle in cycles])
    rotation = next((sign for sign in (1, -1) if (rotations == sign).mean() >= _MIN_SAME_DIRECTION_FRACTION), 0)
    # Axes at 179 degrees and at 1 degree are nearly parallel, so the circular mean is taken of the doubled angles.
    resultant = np.nansum(np.exp(2j * np.radians([cycle["axis_angle_deg"] for cycle in cycles]))) / len(cycles)
    angle_deg = np.degrees(np.angle(resultant)) / 2 % 180 if ratio < _ROUND_RATIO and abs(resultant) > 0.5 else np.nan
    return {"axis_ratio": ratio, "axis_angle_deg": angle_deg, "rotation": rotation}
