"""The camera correction that measurements apply. A result's own camera motion is never changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plantweb.geometry.transforms import to_stabilized_px
from plantweb.model.findings import Finding
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import MIN_TRACKED_CONFIDENCE, Tracking, TrackStatus

# A correction that moves no pixel this far is within the noise of the estimate, and is not reported.
MIN_CORRECTION_PX = 0.5


def is_stabilization_off(setup: Setup) -> bool:
    """Return whether `setup` measures in each frame's own pixels. Root scans are always registered."""
    return setup.kind == "shoots" and not setup.is_stabilized


def select_applied_camera(tracking: Tracking, setup: Setup) -> np.ndarray:
    """Return each frame's map from its own pixels to the measured ones, (frames, 2, 3)."""
    return np.tile(np.eye(2, 3), (len(tracking.camera), 1, 1)) if is_stabilization_off(setup) else tracking.camera


def select_applicable_findings(findings: Iterable[Finding], setup: Setup) -> list[Finding]:
    """Return `findings`, without those about the camera's registration if stabilization is off."""
    return [finding for finding in findings if not (finding.check == "registration" and is_stabilization_off(setup))]


def restore_statuses(table: pd.DataFrame, findings: Sequence[Finding], setup: Setup) -> pd.DataFrame:
    """Return `table` with `tracked` in the rows that are `doubtful` only because of an inapplicable finding."""
    warnings = [finding for finding in findings if finding.is_warning and finding.frame_ranges]
    applicable = select_applicable_findings(warnings, setup)
    if len(applicable) == len(warnings) or not {"status", "confidence"} <= set(table):
        return table
    is_restored = (table.status == TrackStatus.DOUBTFUL) & (table.confidence >= MIN_TRACKED_CONFIDENCE)
    is_restored &= np.any([finding.compute_row_mask(table) for finding in warnings], axis=0)
    for finding in applicable:
        is_restored &= ~finding.compute_row_mask(table)
    return table.assign(status=table.status.mask(is_restored, TrackStatus.TRACKED.value))


@dataclass(frozen=True)
class CameraCorrection:
    """The correction of each measured frame, relative to steady pixels. Every array has shape (n,)."""

    frames: np.ndarray
    right_px: np.ndarray  # the shift of the image's center
    up_px: np.ndarray
    rotation_deg: np.ndarray  # clockwise on the screen
    zoom_percent: np.ndarray  # positive where the frame is enlarged
    has_shift: bool
    has_rotation: bool
    has_zoom: bool

    @property
    def is_negligible(self) -> bool:
        """Whether no component reaches `MIN_CORRECTION_PX` in any frame."""
        return not (self.has_shift or self.has_rotation or self.has_zoom)


def compute_camera_correction(camera: np.ndarray, clip: Clip, frames: np.ndarray) -> CameraCorrection:
    """Decompose the matrices `camera[frames]` into a shift, and a rotation and zoom about the image's center."""
    center = np.array([clip.width - 1, clip.height - 1]) / 2
    right_px, down_px = (to_stabilized_px(camera[frames], center) - center).T
    (a, b), (c, d) = camera[frames, :, :2].transpose(1, 2, 0)
    rotation_rad, zoom = np.unwrap(np.arctan2(c - b, a + d)), np.sqrt(abs(a * d - b * c)) - 1
    corner_radius_px = np.hypot(*center)
    has_shift, has_rotation, has_zoom = (
        bool(abs(displacements_px).max() >= MIN_CORRECTION_PX)
        for displacements_px in (np.hypot(right_px, down_px), rotation_rad * corner_radius_px, zoom * corner_radius_px)
    )
    return CameraCorrection(
        frames, right_px, -down_px, np.degrees(rotation_rad), 100 * zoom, has_shift, has_rotation, has_zoom
    )
