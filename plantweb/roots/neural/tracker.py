"""The default root tracker. Positions are complex, in the network's cells."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from plantweb.geometry.transforms import transform_complex_points
from plantweb.model.tracks import Point, ProgressCallback
from plantweb.roots.neural.bridging import bridge_gaps, orient_headings, trace_ridge_down
from plantweb.roots.neural.checks import check_root_tracking, measure_unexplained_fraction
from plantweb.roots.neural.inference import RootMaps, compute_ridge_contrast
from plantweb.roots.neural.linking import RootLinker
from plantweb.roots.neural.plant_location import PlantLocator, measure_support
from plantweb.roots.neural.series import RegisteredScan, RootSeries
from plantweb.roots.neural.shortest_paths import RootGraph
from plantweb.roots.neural.sources import detect_series_sources
from plantweb.roots.neural.static_lines import StaticLines
from plantweb.roots.neural.tracing import trace_roots
from plantweb.roots.neural.trajectories import build_trajectories, count_off_root_tracks
from plantweb.roots.neural.widths import measure_root_width
from plantweb.roots.output import TrackedSeries

MAX_SEEDING_MISSED_SCANS = 2  # a track that is missed for longer no longer says where to segment
MIN_ORIENTING_VOTES = 1.0  # about two clear detections as a main root, after which its direction is known


class _ScanTracker:
    """Tracks the roots that grow from `sources`, which are in stabilized cells."""

    def __init__(self, series: RootSeries, sources: np.ndarray, times: np.ndarray) -> None:
        self._series, self._times, self.linker = series, times, RootLinker()
        self._locator = PlantLocator(series, sources, self.linker)
        self._static_lines: StaticLines | None = None
        self.unregistered_count = 0

    def track_scan(self, scan: RegisteredScan) -> RootMaps:
        """Segment `scan`, trace its roots and link them to the tracks."""
        to_cells, segmenter = np.linalg.inv(scan.to_stabilized), self._series.create_segmenter(scan)
        tracks = [track for track in self.linker.active_tracks if track.missed_count <= MAX_SEEDING_MISSED_SCANS]
        first_tracks = [track for track in tracks if track.is_first]
        seeds = np.r_[self._locator.sources, [track.curve[-1] for track in first_tracks]]
        curves = np.concatenate([seeds, *(track.curve[::-8] for track in tracks)])
        maps = segmenter.segment_around(*(transform_complex_points(to_cells, points) for points in (seeds, curves)))
        is_rearranged = self._locator.locate_plants(scan, segmenter)
        for track in () if is_rearranged else first_tracks:
            bridge_gaps(maps, transform_complex_points(to_cells, track.curve), min_detected_fraction=0.5)
        for track in () if is_rearranged else tracks:
            if track.main_votes > MIN_ORIENTING_VOTES:
                orient_headings(maps, transform_complex_points(to_cells, track.curve))
        sources = transform_complex_points(to_cells, self._locator.sources)
        contrasts = compute_ridge_contrast(scan.image) / (self._series.root_contrast or np.inf)
        ridges = [trace_ridge_down(contrasts, source) for source in sources.tolist()]
        segmenter.segment_around(sources, np.concatenate(ridges))
        for ridge in ridges:
            bridge_gaps(maps, ridge, min_detected_fraction=0.1)
        staticness = self._static_lines and self._static_lines.compute_staticness(contrasts, scan.to_stabilized)
        roots = trace_roots(RootGraph(maps), sources, staticness)
        if scan.index == self._series.first_index:
            self._static_lines = StaticLines(contrasts, [root.path for root in roots])
        zoom = np.sqrt(np.linalg.det(scan.to_stabilized))
        gray = cv2.cvtColor(scan.image, cv2.COLOR_RGB2GRAY)
        for root in roots:
            root.width = zoom * measure_root_width(
                gray, root.path[min(root.fork_index, len(root.path) - 2) :], root.width
            )
            root.path = transform_complex_points(scan.to_stabilized, root.path).astype(np.complex64)
        measure_curve_support = partial(measure_support, maps, to_cells)
        self.linker.add_scan(scan.index, self._times[scan.index], roots, measure_curve_support, is_rearranged)
        self.unregistered_count += bool(roots) and (is_rearranged or not scan.is_registered)
        return maps


def run_default_root_tracker(
    series: RootSeries, clicks: Sequence[Point], times: np.ndarray, plant_type: str, progress: ProgressCallback
) -> TrackedSeries:
    """Track the roots of `series` from `clicks`, or from detected sources. `times` has an item for each frame."""
    sources = np.array(list(map(series.to_stabilized_source, clicks))) if clicks else detect_series_sources(series)
    result = TrackedSeries(sources, series.first_index, series.to_px, series.reader.unreadable, len(times))
    if not len(sources):
        return result
    tracker, last = _ScanTracker(series, sources, times), series.last_index
    for scan in series:
        maps = tracker.track_scan(scan)
        if scan.index == last:
            root_cells = maps.find_crests()
        result.add_scan(scan.index, scan.to_stabilized, scan.is_flipped)
        progress(scan.index + 1, len(times))
    trajectories = build_trajectories(tracker.linker.tracks, times, plant_type)
    result.roots, to_cells = list(trajectories.values()), np.linalg.inv(result.to_stabilized[last])
    centerlines = [
        transform_complex_points(to_cells, root.states[last].centerline) for root in result.roots if last in root.states
    ]
    result.findings += check_root_tracking(
        tracker.unregistered_count,
        count_off_root_tracks(trajectories),
        measure_unexplained_fraction(root_cells, centerlines),
    )
    return result
