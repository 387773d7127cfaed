"""Convert root trajectories from any tracking method to the tracks and centerlines tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from plantweb.geometry.transforms import to_complex_points, to_xy_array, transform_complex_points
from plantweb.model.findings import Finding
from plantweb.model.tracks import Point, RootClass, TrackStatus

MIN_TRACKED_ROOT_CONFIDENCE = 0.5
SIMPLIFICATION_TOLERANCE_CELLS = 0.6  # the maximum deviation of a simplified centerline
INTERPOLATED_CONFIDENCE_FACTOR = 0.5  # scales the confidence of an undetected tip
_COLUMN_DTYPES = {
    "track": int, "frame": int, "x_px": float, "y_px": float, "confidence": float, "status": str,
    "plant": int, "root_class": str, "parent": "Int64", "length_px": float, "diameter_px": float,
}  # fmt: skip


class RootState(NamedTuple):
    """A root in one scan. Coordinates and lengths are in stabilized cells."""

    centerline: np.ndarray
    length: float
    diameter: float
    confidence: float
    is_detected: bool


@dataclass(eq=False)
class RootTrajectory:
    """One root's plant index, class, parent and state in each scan."""

    plant: int
    root_class: RootClass
    parent: RootTrajectory | None = None
    states: dict[int, RootState] = field(default_factory=dict)  # by frame


class TrackedSeries:
    """What a method has found in a series. `to_px`, (3, 3), maps a scan's cells to its pixels."""

    def __init__(
        self, sources: np.ndarray, first_index: int, to_px: np.ndarray, unreadable: list[int], frame_count: int
    ) -> None:
        self.to_px, self.unreadable = to_px, unreadable
        self.sources = tuple(
            Point(point.real, point.imag, first_index) for point in transform_complex_points(to_px, sources).tolist()
        )
        self.to_stabilized = np.tile(np.eye(3), (frame_count, 1, 1))
        self.flipped: list[int] = []
        self.roots: list[RootTrajectory] = []
        self.findings: list[Finding] = []

    def add_scan(self, index: int, to_stabilized: np.ndarray, is_flipped: bool) -> None:
        """Record a scan's map to stabilized cells, which also holds for any unreadable scans that follow."""
        self.to_stabilized[index:] = to_stabilized
        self.flipped += [index] * is_flipped


def _simplify_centerline(centerline: np.ndarray) -> np.ndarray:
    """Simplify a complex polyline with the Douglas-Peucker algorithm, keeping both ends exact."""
    vertices = cv2.approxPolyDP(to_xy_array(centerline).astype(np.float32), SIMPLIFICATION_TOLERANCE_CELLS, False)
    return np.concatenate([centerline[:1], to_complex_points(vertices[:, 0])[1:-1], centerline[-1:]]).astype(complex)


def build_root_tracking_tables(
    trajectories: Sequence[RootTrajectory], to_px: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tracks table and the centerlines table. `to_px`, (frames, 3, 3), maps stabilized cells to pixels."""
    class_order = list(RootClass)
    trajectories = sorted(
        trajectories, key=lambda root: (root.plant, class_order.index(root.root_class), min(root.states))
    )
    track_ids = {root: track_id for track_id, root in enumerate(trajectories, 1)}
    cell_px = np.sqrt(np.linalg.det(to_px))
    rows: list[tuple] = []
    curves = [np.empty((0, 4))]
    for root, track_id in track_ids.items():
        hierarchy = root.plant + 1, root.root_class.value, track_ids[root.parent] if root.parent else None
        for frame in range(min(root.states), len(to_px)):
            if frame not in root.states:
                rows.append((track_id, frame, np.nan, np.nan, 0.0, TrackStatus.LOST.value, *hierarchy, np.nan, np.nan))
                continue
            centerline, length, diameter, confidence, is_detected = root.states[frame]
            curve = transform_complex_points(to_px[frame], _simplify_centerline(centerline))
            curves.append(np.column_stack([np.full((len(curve), 2), (track_id, frame)), to_xy_array(curve)]))
            status = TrackStatus.TRACKED if confidence >= MIN_TRACKED_ROOT_CONFIDENCE else TrackStatus.DOUBTFUL
            if not is_detected:
                status, confidence = TrackStatus.INTERPOLATED, confidence * INTERPOLATED_CONFIDENCE_FACTOR
            tip_values = curve[-1].real, curve[-1].imag, confidence, status.value
            rows.append((track_id, frame, *tip_values, *hierarchy, length * cell_px[frame], diameter * cell_px[frame]))
    return (
        pd.DataFrame(rows, columns=list(_COLUMN_DTYPES)).astype(_COLUMN_DTYPES),
        pd.DataFrame(np.concatenate(curves), columns=list(_COLUMN_DTYPES)[:4]).astype({"track": int, "frame": int}),
    )
