"""Check that a tip and a base can be one shoot seen from the side, which every angle assumes."""

from enum import Enum, auto

import numpy as np

from plantweb.metrics.motion.kinematics import SmoothedTrajectory
from plantweb.metrics.motion.periodicity import Oscillation
from plantweb.model.findings import Finding

# From the side, a shoot that rights itself from upside down and overshoots covers less than this range of lean.
_MAX_LEAN_RANGE_DEG = 240
# A tip passes below its base if it moves from this far on one side of straight down to as far on the other.
# A hanging shoot sways less.
_MAX_HANGING_SWAY_DEG = 45
# A stem that bends into a semicircle brings its tip to 0.64 of its length from the base. Growth has no limit.
_MIN_DISTANCE_RATIO = 0.45
# A tip that is nearer than this leaves no stem.
_MIN_DISTANCE_PX = 3
# An oscillation stretches the stem if it changes the distance by this fraction, or by the smaller fraction and also
# by `_RADIAL_FACTOR` times the movement across the stem.
_MAX_STRETCH, _MAX_RADIAL_STRETCH, _RADIAL_FACTOR = 0.45, 0.1, 2


class GeometryError(Enum):
    """Why a track has no angles."""

    NOT_SIDE_VIEW = auto()
    WRONG_BASE = auto()


_BASE_QUANTITIES = "circumnutation_angle", "lean_range", "bend_angle", "stem_length"
GEOMETRY_FINDINGS = {
    GeometryError.NOT_SIDE_VIEW: Finding(
        "geometry",
        "No angles, stem length or rise: the tip goes round its base or passes below it, which does not fit a side "
        "view. Please check the base, or set the view to top.",
        quantities=(*_BASE_QUANTITIES, "rise_rate"),
    ),
    GeometryError.WRONG_BASE: Finding(
        "geometry",
        "No angles or stem length: the tip's distance from the marked base does not fit a stem seen from the side. "
        "Please check the base and the view.",
        quantities=_BASE_QUANTITIES,
    ),
}


def check_geometry(
    trajectory: SmoothedTrajectory, oscillation: Oscillation | None, base: np.ndarray, is_marked: bool
) -> GeometryError | None:
    """Return why the track cannot be a side view of a shoot at `base` (2,), if it cannot. Both have y up.

    A base that was traced along the stem, and not `is_marked`, belongs to the shoot however far it curls.
    """
    chords = trajectory.points[trajectory.observed] - base
    distances, lean_deg = np.hypot(*chords.T), np.degrees(np.unwrap(np.arctan2(*chords.T)))
    down_deg = 180 + 360 * np.ceil((lean_deg.min() + _MAX_HANGING_SWAY_DEG - 180) / 360)
    if np.ptp(lean_deg) > _MAX_LEAN_RANGE_DEG or lean_deg.max() > down_deg + _MAX_HANGING_SWAY_DEG:
        return GeometryError.NOT_SIDE_VIEW
    if not is_marked:
        return None
    if np.median(distances) < _MIN_DISTANCE_PX:
        return GeometryError.WRONG_BASE
    if (distances + _MIN_DISTANCE_PX < _MIN_DISTANCE_RATIO * np.maximum.accumulate(distances)).any():
        return GeometryError.WRONG_BASE
    if oscillation:
        trend = (oscillation.trend - base)[trajectory.observed] @ [1, 1j]
        # The real part is along the stem and the imaginary part across it, both relative to its length.
        relative = (chords @ [1, 1j]) * trend.conj() / np.maximum(np.abs(trend) ** 2, 1e-9)
        stretch, across = np.ptp(np.quantile([np.abs(relative), relative.imag], [0.1, 0.9], axis=1), axis=0)
        if stretch > _MAX_STRETCH or stretch > max(_MAX_RADIAL_STRETCH, _RADIAL_FACTOR * across):
            return GeometryError.WRONG_BASE
    return None
