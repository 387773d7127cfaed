"""Run a root tracking method on a series of scans."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plantweb.errors import InputError
from plantweb.media.frames import Frames
from plantweb.model.tracks import Point, ProgressCallback, Tracking
from plantweb.networks.inference import use_single_opencv_thread
from plantweb.roots import ROOT_PLANT_TYPES, ROOT_POLARITIES, ROOT_RESOLUTIONS, ROOT_TRACKING_METHODS
from plantweb.roots.neural.inference import load_root_network
from plantweb.roots.neural.series import RootSeries
from plantweb.roots.neural.tracker import run_default_root_tracker
from plantweb.roots.output import build_root_tracking_tables
from plantweb.roots.preprocessing.scan_reader import CropBox, validate_scan_inputs
lazy from plantweb.roots.alabart.tracker import run_alabart_tracker
lazy from plantweb.roots.curve_tracking.tracker import run_curve_tracker
lazy from plantweb.roots.preprocessing.scan_series import ScanSeries

# In a backlit series at least this long, with an image of the empty rig, optical densities reveal overlapping roots.
MIN_CURVE_TRACKING_FRAMES = 10


def run_root_tracker(
    frames: Frames,
    *,
    sources: Sequence[Point] = (),
    reference: Frames | None = None,
    crop: CropBox | None = None,
    method: str = "default",
    resolution: str = "high",
    polarity: str = "auto",
    plant_type: str = "auto",
    weights_path: Path | None = None,
    progress: ProgressCallback | None = None,
) -> Tracking:
    """Detect, classify and track every root. The tables have no rows if no source has a root.

    `sources` are detected if empty. `reference` is an image of the empty rig. `crop` is in frame pixels. `resolution`
    selects the superpixel size of the "forward" and "backward" methods. `polarity`, `plant_type` and `weights_path`
    apply to the default method.
    """
    for name, value, allowed_values in (
        ("method", method, ROOT_TRACKING_METHODS),
        ("resolution", resolution, ROOT_RESOLUTIONS),
        ("polarity", polarity, ROOT_POLARITIES),
        ("plant type", plant_type, ROOT_PLANT_TYPES),
    ):
        if value not in allowed_values:
            raise InputError(f"There is no root {name} called {value}: choose one of {', '.join(allowed_values)}.")
    report_progress = progress or (lambda done, total: None)
    report_progress(0, len(frames))
    validate_scan_inputs(frames, sources, reference, crop)
    times = _compute_relative_times(frames)
    by_network = False
    if method != "default":
        scans = ScanSeries(frames, sources, reference, crop)
        result = run_alabart_tracker(scans, times, method, resolution, report_progress)
    elif (
        _can_track_curves(frames, reference, polarity, weights_path)
        and (scans := ScanSeries(frames, sources, reference, crop)).is_backlit
    ):
        result = run_curve_tracker(scans, times, plant_type, report_progress)
    else:
        by_network = True
        with use_single_opencv_thread():
            series = RootSeries(load_root_network(weights_path), frames, sources, reference, crop, polarity)
            result = run_default_root_tracker(series, sources, times, plant_type, report_progress)
    if not result.sources:
        raise InputError("No plant was found in these scans: mark where each plant's roots start.")
    table, curves = build_root_tracking_tables(result.roots, result.to_px @ np.linalg.inv(result.to_stabilized))
    report_progress(len(frames), len(frames))
    return Tracking(
        table,
        (result.to_px @ result.to_stabilized @ np.linalg.inv(result.to_px))[:, :2],
        curves,
        tuple(result.flipped),
        tuple(sorted(result.unreadable)),
        result.sources,
        by_network=by_network,
        findings=tuple(result.findings),
    )


def _can_track_curves(frames: Frames, reference: Frames | None, polarity: str, weights_path: Path | None) -> bool:
    """Return whether the inputs allow curve tracking, provided that the scans are backlit."""
    is_rig_series = reference is not None and len(frames) >= MIN_CURVE_TRACKING_FRAMES
    return is_rig_series and polarity != "bright" and weights_path is None


def _compute_relative_times(frames: Frames) -> np.ndarray:
    """Return each frame's time in median intervals, or its index if the times are unknown."""
    if frames.times_s is None or len(frames) < 2:
        return np.arange(len(frames), dtype=float)
    return frames.times_s / np.median(np.diff(frames.times_s))
