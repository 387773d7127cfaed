"""Describe the camera correction that a recording's measurements include."""

from typing import NamedTuple

import numpy as np

from plantweb.model.analysis import Analysis
from plantweb.model.camera_correction import MIN_CORRECTION_PX, CameraCorrection, compute_camera_correction
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Tracking
from plantweb.plots.camera import plot_camera_correction
from plantweb.plots.style import PlotlyFigure

_OFF_TEXT = "Stabilisation is off, so any motion of the camera is included in the measurements."


class CameraSection(NamedTuple):
    """The report's section on the camera. It has a figure only if the correction is known and not negligible."""

    text: str
    figure: PlotlyFigure | None = None


def build_camera_section(analysis: Analysis, tracking: Tracking, clip: Clip, setup: Setup) -> CameraSection:
    """Describe and plot the correction of the measured frames of a recording of shoots."""
    if not setup.is_stabilized:
        return CameraSection(_OFF_TEXT)
    correction = compute_camera_correction(tracking.camera, clip, analysis.timeline.frame.to_numpy(int))
    reference = " at the fixed point" if setup.fixed_point else ""
    if correction.is_negligible:
        return CameraSection(
            f"No camera motion of {MIN_CORRECTION_PX} px or more was found{reference}, so no correction was needed."
        )
    text = f"Camera motion was found{reference} and removed. The frames were {_describe_extent(correction)}."
    return CameraSection(text, plot_camera_correction(analysis, correction))


def build_table_camera_section(analysis: Analysis, setup: Setup) -> CameraSection:
    """Describe the correction in a table of shoots, which shows it only at the tips."""
    if not setup.is_stabilized:
        return CameraSection(_OFF_TEXT)
    tracks = analysis.tracks
    max_shift_px = np.hypot(tracks.steady_x_px - tracks.x_px, tracks.steady_y_px - tracks.y_px).max()
    if not max_shift_px >= MIN_CORRECTION_PX:
        return CameraSection(f"The table holds no camera correction of {MIN_CORRECTION_PX} px or more.")
    return CameraSection(
        f"The table's camera correction was applied. It moves the tips by up to {max_shift_px:.1f} px."
    )


def _describe_extent(correction: CameraCorrection) -> str:
    parts = [f"shifted by up to {np.hypot(correction.right_px, correction.up_px).max():.1f} px"]
    if correction.has_rotation:
        parts.append(f"rotated by up to {abs(correction.rotation_deg).max():.2f}°")
    if correction.has_zoom:
        parts.append(f"scaled by up to {abs(correction.zoom_percent).max():.2f}%")
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
