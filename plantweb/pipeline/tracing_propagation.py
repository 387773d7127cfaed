"""Carry the roots that were traced in one scan to the other scans of the series."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from plantweb.errors import InputError
from plantweb.formats.rsml.reader import FRAME_ROUNDING_TOLERANCE, RsmlRoot
from plantweb.geometry.polyline import compute_arc_lengths, compute_distance_to_polyline, truncate_polyline
from plantweb.geometry.transforms import (
    SimilarityTransform,
    to_complex_points,
    to_frame_px,
    to_stabilized_px,
    to_xy_array,
)
from plantweb.media.frames import Frame, Frames
from plantweb.media.stabilization import CameraMotionEstimator
from plantweb.media.unreadable import TolerantFrames
from plantweb.model.tracks import ProgressCallback
lazy from plantweb.networks.inference import InferenceFunction
lazy from plantweb.roots import snapping
lazy from plantweb.roots.neural.inference import load_root_network

MAX_SEARCHED_SCANS = 24  # the network runs once for each root in each of these
_SIMPLIFICATION_TOLERANCE_PX = 0.5
# For a tracing without diameters: a fraction of the image's long side, with a minimum for small images.
_DEFAULT_WIDTH_FRACTION, _MIN_DEFAULT_WIDTH_PX = 0.002, 3.0
_MAX_MISSED_SCANS = (
    2  # a root that is missing from this many consecutive scans had not emerged, and was not just fogged
)
_ATTACHMENT_WIDTHS = 5  # how much further from its parent a lateral's base may be than in the tracing
_PROBE_LONG_SIDE_PX = 64  # of the decode that tests whether a scan is readable


@dataclass(frozen=True)
class PropagatedTracing:
    """A tracing's roots in each scan. Steady pixels are those of `traced_frame`."""

    traced_frame: int
    centerlines: list[dict[int, np.ndarray]]  # for each root: (n, 2) by frame, in that frame's pixels
    widths_px: list[float]  # each root's diameter, or a default
    camera: np.ndarray  # as in `Tracking`
    unreadable_frames: tuple[int, ...]
    unregistered_frames: tuple[int, ...]
    skipped_frames: frozenset[int]  # earlier scans that were not searched, whose centerlines are interpolated


def propagate_tracing(
    frames: Frames,
    roots: Sequence[RsmlRoot],
    traced_frame: int | None,
    progress: ProgressCallback | None,
    weights_path: Path | None = None,
) -> PropagatedTracing:
    """Register each scan to `traced_frame`, by default the last readable one, and cut the roots to what it shows.

    A root with `frames` is cut at its last node that is not later than the scan. Undated ones are cut where they end
    in the image. Scans after `traced_frame` get the whole root. `weights_path` replaces the shipped weights.
    """
    tolerant, size = TolerantFrames(frames), (frames.width, frames.height)
    first_frame = _select_traced_frame(tolerant, traced_frame)
    traced_frame = first_frame.index
    centerlines = [{traced_frame: root.points} if compute_arc_lengths(root.points)[-1] else {} for root in roots]
    camera, unregistered_frames, completed_count = np.tile(np.eye(2, 3), (len(frames), 1, 1)), [], 1
    tips = [complex(*root.points[-1]) for root in roots]
    earlier_scans = tolerant.read_backwards(traced_frame - 1) if traced_frame else ()
    later_scans = tolerant.read(traced_frame + 1) if traced_frame + 1 < len(frames) else ()
    default_width_px = max(_DEFAULT_WIDTH_FRACTION * max(size), _MIN_DEFAULT_WIDTH_PX)
    widths_px = [root.diameter_px if root.diameter_px > 0 else default_width_px for root in roots]
    skipped_frames, network = set[int](), None
    if roots[0].frames is None:
        network = load_root_network(weights_path)
        searched_frames = np.linspace(0, traced_frame, MAX_SEARCHED_SCANS + 1).round().astype(int).tolist()
        skipped_frames = set(range(traced_frame)).difference(searched_frames)
    for scans in (earlier_scans, later_scans):
        estimator = CameraMotionEstimator(first_frame, max(size), tips)
        cutter = _RootCutter(roots, widths_px, size, network)
        for scan in scans:
            estimator.update(scan, tips)
            camera[scan.index] = estimator.to_stabilized.to_matrix()
            if scan.index not in tolerant.unreadable_indices:
                if not estimator.is_registered:
                    unregistered_frames.append(scan.index)
                if scan.index not in skipped_frames:
                    for index, centerline in cutter.cut_roots(scan, estimator.to_stabilized, traced_frame).items():
                        centerlines[index][scan.index] = centerline
            completed_count += 1
            if progress:
                progress(completed_count, len(frames))
    unreadable_frames = tuple(sorted(tolerant.unreadable_indices))
    for by_frame in centerlines:
        by_frame |= _interpolate_skipped_scans(by_frame, skipped_frames.difference(unreadable_frames), camera)
    return PropagatedTracing(
        traced_frame,
        centerlines,
        widths_px,
        camera,
        unreadable_frames,
        tuple(unregistered_frames),
        frozenset(skipped_frames),
    )


def _select_traced_frame(frames: TolerantFrames, traced_frame: int | None) -> Frame:
    for index in reversed(range(len(frames))) if traced_frame is None else (traced_frame,):
        (frame := frames[index]).grey(_PROBE_LONG_SIDE_PX)
        if index not in frames.unreadable_indices:
            return frame
    name = frames.names[index] if frames.names else f"frame {index}"
    raise InputError(f"The tracing is of {name}, which cannot be decoded, so copy that image again.")


class _RootCutter:
    """Shortens the roots from one scan to the one before it."""

    def __init__(
        self,
        roots: Sequence[RsmlRoot],
        widths_px: Sequence[float],
        size: tuple[int, int],
        network: InferenceFunction | None,
    ) -> None:
        self._roots, self._widths_px, self._size, self._network = roots, widths_px, size, network
        self._latest = [to_complex_points(root.points) for root in roots]  # in steady pixels
        self._miss_counts = [0] * len(roots)

    def cut_roots(self, scan: Frame, to_steady: SimilarityTransform, traced_frame: int) -> dict[int, np.ndarray]:
        """Return the centerline (n, 2) of each root that `scan` shows, by index. Parents precede their laterals."""
        to_scan, centerlines = to_steady.invert(), dict[int, np.ndarray]()
        for index, root in enumerate(self._roots):
            centerline = to_scan(self._latest[index])
            if scan.index < traced_frame and root.frames is not None:
                centerline = centerline[root.frames - FRAME_ROUNDING_TOLERANCE <= scan.index]
            elif scan.index < traced_frame:
                centerline = self._find_in_image(index, scan, centerline, centerlines)
                self._miss_counts[index] = 0 if len(centerline) > 1 else self._miss_counts[index] + 1
                if len(centerline) > 1:
                    self._latest[index] = to_steady(centerline)
            if np.diff(centerline).any():
                centerlines[index] = to_xy_array(centerline)
        return centerlines

    def _find_in_image(
        self, index: int, scan: Frame, centerline: np.ndarray, found_centerlines: dict[int, np.ndarray]
    ) -> np.ndarray:
        """Return the part of the complex `centerline` that `scan` shows, which may be empty."""
        root, width_px = self._roots[index], self._widths_px[index]
        if self._miss_counts[index] >= _MAX_MISSED_SCANS or not np.diff(centerline).any():
            return centerline[:0]
        if root.parent_index is not None:
            traced_distance_px = compute_distance_to_polyline(root.points[0], self._roots[root.parent_index].points)
            parent = found_centerlines.get(root.parent_index)
            distance_px = compute_distance_to_polyline(to_xy_array(centerline[0]), parent)
            if distance_px > traced_distance_px + _ATTACHMENT_WIDTHS * width_px:  # the parent had not grown this far
                return centerline[:0]
        visible = snapping.find_visible_part(scan, self._size, centerline, width_px, self._network)
        if len(visible) < 2:
            return centerline[:0]
        vertices = cv2.approxPolyDP(to_xy_array(visible).astype(np.float32), _SIMPLIFICATION_TOLERANCE_PX, False)
        return to_complex_points(vertices[:, 0])


def _interpolate_skipped_scans(
    centerlines: dict[int, np.ndarray], skipped_frames: Iterable[int], camera: np.ndarray
) -> dict[int, np.ndarray]:
    """Return a root in each of `skipped_frames` after its first scan: its next centerline, cut to a linear growth."""
    frames, interpolated = sorted(centerlines), {}
    steady = [to_stabilized_px(camera[frame], centerlines[frame]) for frame in frames]
    lengths_px = [compute_arc_lengths(centerline)[-1] for centerline in steady]
    for frame in skipped_frames:
        if next_index := bisect_left(frames, frame):
            centerline = truncate_polyline(steady[next_index], float(np.interp(frame, frames, lengths_px)))
            interpolated[frame] = to_frame_px(camera[frame], centerline)
    return interpolated
