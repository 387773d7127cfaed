"""Detect each plant's source: the point where its roots start."""

from pathlib import Path

from plantweb.geometry.transforms import transform_complex_points
from plantweb.media.frames import Frames
from plantweb.model.tracks import Point
from plantweb.networks.inference import use_single_opencv_thread
from plantweb.roots.neural.inference import load_root_network
from plantweb.roots.neural.series import RootSeries
from plantweb.roots.neural.sources import detect_series_sources
from plantweb.roots.preprocessing.scan_reader import CropBox, validate_scan_inputs


@use_single_opencv_thread()
def detect_root_sources(
    frames: Frames, *, reference: Frames | None = None, crop: CropBox | None = None, weights_path: Path | None = None
) -> tuple[Point, ...]:
    """Return one source per plant, left to right, in the first lit scan's stored orientation. Reads five scans."""
    validate_scan_inputs(frames, (), reference, crop)
    series = RootSeries(load_root_network(weights_path), frames, (), reference, crop, "auto")
    return tuple(
        Point(point.real, frames.height - 1 - point.imag if series.is_first_flipped else point.imag, series.first_index)
        for point in transform_complex_points(series.to_px, detect_series_sources(series)).tolist()
    )
