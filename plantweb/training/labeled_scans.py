"""Select the scans of a corrected series to train on, and snap their roots to the images."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from plantweb.geometry.transforms import to_complex_points
from plantweb.media.frames import Frames
from plantweb.model.centerlines import CenterlineIndex
from plantweb.model.tracks import RootClass, TrackStatus
lazy from plantweb.training.roots import tracings

if TYPE_CHECKING:
    from plantweb.training.roots.tracings import TracedImage

MAX_SCANS_PER_SERIES = 8  # further scans of the same roots add little, and each takes memory
_RELIABLE_STATUSES = (TrackStatus.TRACKED.value, TrackStatus.MANUAL.value)


class ScanLabels(NamedTuple):
    """The roots of one scan."""

    frame: int
    polylines: list[tuple[np.ndarray, bool]]  # a complex centerline from base to tip, and whether it is a main root
    is_complete: bool  # whether everything else in the scan is background
    is_flipped: bool = False  # whether the centerlines are in the scan flipped top to bottom


def select_scan_labels(tracks: pd.DataFrame, curves: pd.DataFrame, turned: Collection[int]) -> list[ScanLabels]:
    """Return the tracked and manual roots of up to `MAX_SCANS_PER_SERIES` scans, in ascending order.

    A scan is complete if it has no other rows.
    """
    centerlines = CenterlineIndex(curves, ["x_px", "y_px"])
    reliable = tracks[tracks.status.isin(_RELIABLE_STATUSES)]
    labels = []
    for frame in _select_frames(reliable):
        rows = reliable[reliable.frame == frame]
        polylines = [
            (to_complex_points(centerline), root_class != RootClass.LATERAL)
            for track, root_class in zip(rows.track, rows.root_class, strict=True)
            if np.diff(centerline := centerlines.get_centerline(track, frame), axis=0).any()
        ]
        if polylines:
            is_complete = len(polylines) == int((tracks.frame == frame).sum())
            labels.append(ScanLabels(frame, polylines, is_complete, frame in turned))
    return labels


def _select_frames(rows: pd.DataFrame) -> list[int]:
    """Return up to half the frames by their count of manual rows, which mark errors, and the rest evenly spaced."""
    manual_counts = rows.frame[rows.status == TrackStatus.MANUAL].value_counts()
    corrected_frames = manual_counts.index[: MAX_SCANS_PER_SERIES // 2].to_numpy(int)
    other_frames = np.setdiff1d(rows.frame.to_numpy(int), corrected_frames)
    count = min(MAX_SCANS_PER_SERIES - len(corrected_frames), len(other_frames))
    spaced_frames = other_frames[np.linspace(len(other_frames) - 1, 0, count).round().astype(int)]
    return np.union1d(corrected_frames, spaced_frames).tolist()


def snap_scan_labels(
    frames: Frames, labels: Sequence[ScanLabels], crop: tuple[int, int, int, int] | None = None
) -> list[TracedImage]:
    """Return a training image for each of `labels`. Roots outside `crop` were not searched for, so that is cut off."""
    traced_images = []
    for frame, polylines, is_complete, is_flipped in labels:
        image = frames[frame].rgb()[:: -1 if is_flipped else 1]
        if crop:
            # The crop is set on the first scan, and the plants may have moved out of it.
            points = np.concatenate([points for points, _ in polylines])
            left, top = max(int(min(crop[0], points.real.min())), 0), max(int(min(crop[1], points.imag.min())), 0)
            right, bottom = int(max(crop[2], points.real.max() + 1)), int(max(crop[3], points.imag.max() + 1))
            image = image[top:bottom, left:right]
            polylines = [(points - complex(left, top), is_main) for points, is_main in polylines]
        traced_images.append(tracings.snap_tracing(np.ascontiguousarray(image), polylines, is_complete))
    return traced_images
