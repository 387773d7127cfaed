"""Alabart's root tracker: detect the tips in each scan, and link them by the forward or the backward cost."""

from collections.abc import Sequence

import numpy as np

from plantweb.model.tracks import ProgressCallback
from plantweb.roots import ROOT_RESOLUTIONS
from plantweb.roots.alabart.assembly import build_root_trajectories, classify_tip_tracks
from plantweb.roots.alabart.assignment import ScanDetections, TipTrack, link_detections
from plantweb.roots.alabart.costs import estimate_motion_model
from plantweb.roots.alabart.detection import detect_root_tips
from plantweb.roots.output import TrackedSeries
from plantweb.roots.preprocessing.scan_series import ScanSeries

# A track detected in at most this fraction of the scans, and in at most `MAX_TRANSIENT_SCANS`, is a droplet or dust.
MIN_DETECTED_SCAN_FRACTION = 0.02
MAX_TRANSIENT_SCANS = 2


def _link_by_method(detections: Sequence[ScanDetections], method: str) -> list[TipTrack]:
    """Link `detections` with the cost of `method`, and drop transient tracks."""
    model = estimate_motion_model(detections)
    tracks = link_detections(
        detections, model.compute_forward_cost if method == "forward" else model.compute_backward_cost
    )
    max_transient_count = min(MAX_TRANSIENT_SCANS, MIN_DETECTED_SCAN_FRACTION * len(detections))
    return [track for track in tracks if len(track.tips) > max_transient_count]


def run_alabart_tracker(
    series: ScanSeries, times: np.ndarray, method: str, resolution: str, progress: ProgressCallback
) -> TrackedSeries:
    """Track the roots of `series`. `times` has an item for each frame."""
    result = TrackedSeries(series.sources, series.reference_index, series.to_px, series.reader.unreadable, len(times))
    detections = []
    for scan in series if len(series.sources) else ():
        tips = detect_root_tips(scan, block_size=1 + ROOT_RESOLUTIONS.index(resolution))
        detections.append(ScanDetections(scan.index, times[scan.index], tips))
        result.add_scan(scan.index, scan.to_stabilized, scan.is_flipped)
        progress(scan.index + 1, len(times))
    if detections:
        result.roots = build_root_trajectories(
            classify_tip_tracks(_link_by_method(detections, method), detections), detections
        )
    return result
