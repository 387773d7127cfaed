"""Trace a root for a `TraceRoot` or `RedrawRoot` correction, and find it in the other scans."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from plantweb.corrections import RedrawRoot, RootPart, TraceRoot
from plantweb.errors import InputError
from plantweb.geometry.junctions import splice_polyline
from plantweb.geometry.polyline import compute_arc_lengths, compute_chord, trim_polyline_start, truncate_polyline
from plantweb.geometry.transforms import to_complex_points, to_frame_px, to_stabilized_px, to_xy_array
from plantweb.limits import LimitError
from plantweb.media.array_frames import ArrayFrame
from plantweb.media.frames import Frame, Frames
from plantweb.model.tracks import ProgressCallback, Tracking, TrackStatus
from plantweb.pipeline.growth_sampling import select_consistent_scans, select_next_scan
from plantweb.pipeline.local_alignment import align_centerline
lazy from plantweb.roots import snapping
lazy from plantweb.roots.neural.inference import load_root_network

# The scans that are read before and after the corrected one. Each costs a pass of the network along the root.
MAX_EARLIER_SCANS, MAX_LATER_SCANS = 18, 6
_DEFAULT_WIDTH_FRACTION, _MIN_WIDTH_PX = 0.0015, 2.0  # of the image's long side, for a result without diameters
# Tracing is retried as if roots were this much wider: a coarser scale bridges longer gaps and less exact clicks.
_TRACING_WIDTH_FACTORS = 1.0, 2.3, 5.0
_SIMPLIFICATION_TOLERANCE_PX = 0.3
# Two measurements of one length agree within this fraction of it, plus `_LENGTH_TOLERANCE_WIDTHS`.
_LENGTH_TOLERANCE_FRACTION = 0.03
# The following distances are in root widths.
_LENGTH_TOLERANCE_WIDTHS = 2
_EXTENSION_STEP_WIDTHS = 12  # over which a root is straight enough for snapping to find it
_MAX_EXTENSION_STEPS = 20  # per scan
_EXTENSION_TURNS_DEG = 0, 25, -25  # tried in this order
_CONFIDENCE_BY_STATUS = {
    TrackStatus.MANUAL: 1.0,
    TrackStatus.TRACKED: 0.8,
    TrackStatus.DOUBTFUL: 0.3,
    TrackStatus.INTERPOLATED: 0.3,
}


def trace_root_correction(
    frames: Frames,
    tracking: Tracking,
    correction: TraceRoot | RedrawRoot,
    centerline: np.ndarray | None = None,
    progress: ProgressCallback | None = None,
    weights_path: Path | None = None,
) -> Tracking:
    """Return the correction's `followed`: one root, with a row and a centerline for each scan that shows it.

    `tracking` is the result that is corrected. `centerline` (n, 2) is the root of which a `RedrawRoot` replaces a part,
    in the pixels of the correction's frame. `weights_path` replaces the shipped weights of the root network.
    Raises InputError if no root joins the correction's points.
    """
    series = _ScanSeries(frames, tracking, progress, weights_path)
    frame = series.read_frame(correction.frame)
    reference = series.trace_through_points(frame, np.array(correction.points, float))
    part = RootPart(correction.part) if isinstance(correction, RedrawRoot) else RootPart.WHOLE
    if centerline is not None:
        reference = splice_polyline(centerline, reference, retains_base=part.retains_base, retains_tip=part.retains_tip)
    later_scans = [scan for scan in series.readable_scans if scan > frame.index]
    # If another root continues from the tip, its length would be taken for growth.
    can_extend = bool(later_scans) and not series.has_continuation(frame, reference)

    centerlines = _find_in_earlier_scans(series, frame, reference)
    centerlines |= _find_in_later_scans(series, frame, reference, later_scans, can_extend=can_extend)
    return _build_tracking(series, centerlines, frame.index)


class _ScanSeries:
    """The scans of a tracked recording, in the orientation of its result. A polyline is (n, 2), in a scan's pixels."""

    def __init__(
        self, frames: Frames, tracking: Tracking, progress: ProgressCallback | None, weights_path: Path | None
    ) -> None:
        self.camera, self._network = tracking.camera, load_root_network(weights_path)
        self.times = np.arange(len(frames), dtype=float) if frames.times_s is None else frames.times_s
        self.readable_scans = sorted(set(range(len(frames))).difference(tracking.unreadable))
        self._frames, self._turned, self._progress, self._read_count = frames, tracking.turned, progress, 0
        self._size, self._pixel_sizes = (frames.width, frames.height), tracking.pixel_sizes
        table = tracking.table.reindex(columns=["frame", "diameter_px"]).query("diameter_px > 0")
        diameters_px = table.diameter_px * self._pixel_sizes[table.frame.to_numpy(int)]
        width_px = diameters_px.median() if len(table) else _DEFAULT_WIDTH_FRACTION * max(self._size)
        self.steady_width_px = max(float(width_px), _MIN_WIDTH_PX)

    def read_frame(self, scan: int) -> Frame:
        """Decode `scan`, and report the progress."""
        if self._progress:
            total = min(len(self.readable_scans), MAX_EARLIER_SCANS + MAX_LATER_SCANS + 1)
            self._progress(min(self._read_count, total), total)
        self._read_count += 1
        image = self._frames[scan].rgb()
        return ArrayFrame(scan, cv2.flip(image, 0) if scan in self._turned else image)

    def transform_polyline(self, polyline: np.ndarray, source_scan: int, target_scan: int) -> np.ndarray:
        """Map `polyline` from the pixels of `source_scan` to those of `target_scan`."""
        return to_frame_px(self.camera[target_scan], to_stabilized_px(self.camera[source_scan], polyline))

    def compute_steady_length(self, polyline: np.ndarray, scan: int) -> float:
        """Return the length of `polyline` in stabilized pixels, which is 0 if it is empty."""
        return float(compute_arc_lengths(polyline)[-1] * self._pixel_sizes[scan])

    def compute_length_tolerance(self, steady_length_px: float) -> float:
        """Return the error of a measured length, in stabilized pixels."""
        return _LENGTH_TOLERANCE_FRACTION * steady_length_px + _LENGTH_TOLERANCE_WIDTHS * self.steady_width_px

    def trace_through_points(self, frame: Frame, points: np.ndarray) -> np.ndarray:
        """Return the path along the root through `points`."""
        segments = [self._trace_segment(frame, *ends) for ends in pairwise(to_complex_points(points).tolist())]
        return to_xy_array(np.concatenate(segments))

    def find_in_frame(self, centerline: np.ndarray, source: Frame, target: Frame) -> np.ndarray:
        """Return the part of the root `centerline` of `source` that `target` shows, as `find_visible_part` does."""
        to_steady, target_to_steady = (np.vstack([self.camera[frame.index], [0, 0, 1]]) for frame in (source, target))
        matrix = np.linalg.solve(target_to_steady, to_steady)[:2]
        aligned = align_centerline(centerline, source.grey(), target.grey(), matrix, self._get_width_px(source))
        return self.find_visible_part(target, aligned)

    def find_visible_part(self, frame: Frame, polyline: np.ndarray) -> np.ndarray:
        """Return `polyline` snapped to the root and cut at its tip, or (0, 2) if the root has not emerged."""
        visible = snapping.find_visible_part(
            frame, self._size, to_complex_points(polyline), self._get_width_px(frame), self._network
        )
        return to_xy_array(visible) if len(visible) > 1 else np.empty((0, 2))

    def extend_tip(self, frame: Frame, centerline: np.ndarray) -> np.ndarray:
        """Return `centerline`, continued along its root as far as `frame` shows that."""
        for _ in range(_MAX_EXTENSION_STEPS):
            extensions = (self._find_extension(frame, centerline, turn_deg) for turn_deg in _EXTENSION_TURNS_DEG)
            if (extension := next((points for points in extensions if points is not None), None)) is None:
                break
            centerline = np.vstack([centerline, extension])
        return centerline

    def has_continuation(self, frame: Frame, centerline: np.ndarray) -> bool:
        """Return whether a root continues from the end of `centerline`, by more than an inexact click explains."""
        gain_px = compute_arc_lengths(self.extend_tip(frame, centerline))[-1] - compute_arc_lengths(centerline)[-1]
        return bool(gain_px > _EXTENSION_STEP_WIDTHS * self._get_width_px(frame))

    def _find_extension(self, frame: Frame, centerline: np.ndarray, turn_deg: float) -> np.ndarray | None:
        """Return the root along one step beyond `centerline`, at `turn_deg` to its end, or None if there is none."""
        width_px, length_px = self._get_width_px(frame), compute_arc_lengths(centerline)[-1]
        step_px = _EXTENSION_STEP_WIDTHS * width_px
        heading = np.angle(compute_chord(centerline, length_px - step_px / 2, length_px)) + np.radians(turn_deg)
        tail = trim_polyline_start(centerline, max(length_px - step_px, 0))
        visible = self.find_visible_part(
            frame, np.vstack([tail, tail[-1] + to_xy_array(step_px * np.exp(1j * heading))])
        )
        tail_length_px = compute_arc_lengths(tail)[-1]
        if compute_arc_lengths(visible)[-1] < tail_length_px + _LENGTH_TOLERANCE_WIDTHS * width_px:
            return None
        return trim_polyline_start(visible, tail_length_px + width_px)

    def _trace_segment(self, frame: Frame, start: complex, end: complex) -> np.ndarray:
        width_px = self._get_width_px(frame)
        if abs(end - start) <= width_px:
            return np.array([start, end])

        def trace_path(root_width_px: float) -> np.ndarray:
            return snapping.trace_between_points(frame, self._size, start, end, root_width_px, self._network)

        for factor in _TRACING_WIDTH_FACTORS[:-1]:
            with suppress(InputError):
                return trace_path(factor * width_px)
        return trace_path(_TRACING_WIDTH_FACTORS[-1] * width_px)

    def _get_width_px(self, frame: Frame) -> float:
        return self.steady_width_px / float(self._pixel_sizes[frame.index])


def _find_in_earlier_scans(series: _ScanSeries, reference_frame: Frame, reference: np.ndarray) -> dict[int, np.ndarray]:
    """Return the part of `reference` that each sampled scan shows, independently of the other scans."""
    centerlines = {reference_frame.index: reference}
    candidates = [scan for scan in series.readable_scans if scan < reference_frame.index]
    for _ in range(min(len(candidates), MAX_EARLIER_SCANS)):
        lengths_px = {scan: series.compute_steady_length(line, scan) for scan, line in centerlines.items()}
        candidates.remove(scan := select_next_scan(lengths_px, candidates))
        if frame := _try_read_frame(series, scan):
            centerlines[scan] = series.find_in_frame(reference, reference_frame, frame)
    return centerlines


def _find_in_later_scans(
    series: _ScanSeries, reference_frame: Frame, reference: np.ndarray, later_scans: list[int], *, can_extend: bool
) -> dict[int, np.ndarray]:
    """Return the root in evenly spaced scans, each found from the latest one that shows its whole length."""
    centerlines = {}
    indices = np.linspace(-1, len(later_scans) - 1, min(len(later_scans), MAX_LATER_SCANS) + 1)[1:].round().astype(int)
    for scan in (later_scans[index] for index in indices):
        if not (frame := _try_read_frame(series, scan)):
            continue
        visible = series.find_in_frame(reference, reference_frame, frame)
        if len(visible) and can_extend:
            visible = series.extend_tip(frame, visible)
        length_px = series.compute_steady_length(reference, reference_frame.index)
        min_length_px = length_px - series.compute_length_tolerance(length_px)
        if len(visible) and series.compute_steady_length(visible, scan) >= min_length_px:
            reference_frame, reference, centerlines[scan] = frame, visible, visible
    return centerlines


def _try_read_frame(series: _ScanSeries, scan: int) -> Frame | None:
    try:
        return series.read_frame(scan)
    except LimitError:
        raise
    except InputError:  # a damaged scan is interpolated
        return None


def _build_tracking(series: _ScanSeries, centerlines: dict[int, np.ndarray], reference_scan: int) -> Tracking:
    """Interpolate the scans that `centerlines` lacks or that contradict the others, and return the root's tables.

    Rows after `reference_scan` are doubtful, because the user has not seen where the root grew to.
    """
    lengths_px = {scan: series.compute_steady_length(line, scan) for scan, line in sorted(centerlines.items())}
    tolerance_px = series.compute_length_tolerance(lengths_px[reference_scan])
    earlier_lengths_px = {scan: length_px for scan, length_px in lengths_px.items() if scan <= reference_scan}
    measured_scans = select_consistent_scans(earlier_lengths_px, tolerance_px)
    measured_scans += [scan for scan in lengths_px if scan > reference_scan]
    interpolated_px = np.interp(
        series.times, series.times[measured_scans], [lengths_px[scan] for scan in measured_scans]
    )
    rows, curves = list[tuple[int, float, float, float, str]](), []
    for scan in series.readable_scans:
        source_scan = next((other for other in measured_scans if other >= scan), measured_scans[-1])
        centerline = centerlines[source_scan]
        if source_scan == scan:
            status = TrackStatus.TRACKED if scan < reference_scan else TrackStatus.DOUBTFUL
            status = TrackStatus.MANUAL if scan == reference_scan else status
        elif len(centerline) and interpolated_px[scan] >= series.steady_width_px:
            fraction = interpolated_px[scan] / lengths_px[source_scan]
            centerline = truncate_polyline(centerline, fraction * compute_arc_lengths(centerline)[-1])
            centerline = series.transform_polyline(centerline, source_scan, scan)
            # Metrics exclude interpolated rows, but the first row dates the root.
            status = TrackStatus.INTERPOLATED if rows else TrackStatus.DOUBTFUL
        else:
            continue
        if len(centerline):
            vertices = cv2.approxPolyDP(centerline.astype(np.float32), _SIMPLIFICATION_TOLERANCE_PX, False)[:, 0]
            x, y = vertices[-1].tolist()
            rows.append((scan, x, y, _CONFIDENCE_BY_STATUS[status], status.value))
            curves.append(np.column_stack([np.full(len(vertices), scan), vertices]))
    table = pd.DataFrame(rows, columns=["frame", "x_px", "y_px", "confidence", "status"]).assign(track=1)
    points = pd.DataFrame(np.concatenate(curves), columns=["frame", "x_px", "y_px"]).astype({"frame": int})
    return Tracking(table, series.camera, points.assign(track=1))
