"""Date each point of a root's final centerline by the first scan that shows it."""

from dataclasses import dataclass

import numpy as np

from plantweb.geometry.polyline import compute_arc_lengths, interpolate_polyline
from plantweb.geometry.transforms import SimilarityTransform, fit_similarity_transform, to_complex_points, to_xy_array
from plantweb.model.analysis import Analysis
from plantweb.model.centerlines import STEADY_COLUMNS, CenterlineIndex
from plantweb.model.tracks import RootClass

_IMAGE_COLUMNS = ["x_px", "y_px"]
# A main root advances by at least this much in each scan, so that a plant that pauses has a node of every date.
_MIN_ADVANCE_PX = 0.002


@dataclass(frozen=True)
class TimedCenterline:
    """A root's final centerline, with a node at each vertex and at the root's length in each scan."""

    points: np.ndarray  # (nodes, 2), in the pixels of the frame from `find_last_traced_frame`
    vertex_mask: np.ndarray  # true for the nodes that are vertices of the centerline
    frames: np.ndarray  # the first scan that shows each node
    times: np.ndarray  # the time of that scan in hours, or its frame if the recording has no times


def find_last_traced_frame(analysis: Analysis) -> int:
    """Return the last frame that has a centerline. `analysis.curves` must not be empty."""
    return int(analysis.curves.frame.max())


def fit_last_frame_transform(analysis: Analysis) -> SimilarityTransform:
    """Return the map from steady pixels to those of the last traced frame, fitted to that frame's centerlines."""
    curves = analysis.curves[analysis.curves.frame == find_last_traced_frame(analysis)]
    steady, image = (to_complex_points(curves[names].to_numpy()) for names in (STEADY_COLUMNS, _IMAGE_COLUMNS))
    return fit_similarity_transform(steady, image)


def compute_timed_centerlines(analysis: Analysis) -> dict[int, TimedCenterline]:
    """Return the timed centerline of each root that has a centerline and a length, by track.

    A root's length is interpolated in the scans that do not measure it, between its first and its last.
    """
    if analysis.curves.empty:
        return {}
    scan_frames = analysis.timeline.frame.to_numpy(int)
    scan_times = analysis.timeline.time_s.to_numpy() / 3600 if analysis.units.has_times else scan_frames.astype(float)
    length_column = f"length_{analysis.units.length_unit}"
    courses = analysis.courses.dropna(subset=length_column)
    row_lengths, row_scans = courses[length_column].to_numpy(), scan_frames.searchsorted(courses.frame)
    centerlines = _collect_final_centerlines(analysis)
    root_classes = analysis.summary.set_index("track").root_class
    timed_centerlines = {}
    for track, rows in courses.groupby("track").indices.items():
        if (centerline := centerlines.get(track)) is None:
            continue
        # Vertices, tips and nodes are all given as arc lengths on this centerline.
        vertices = compute_arc_lengths(centerline)
        if not (vertices[-1] and row_lengths[rows[-1]]):
            continue
        scans = np.arange(row_scans[rows[0]], row_scans[rows[-1]] + 1)
        lengths = np.interp(scan_times[scans], scan_times[row_scans[rows]], row_lengths[rows])
        tips = lengths / row_lengths[rows[-1]] * vertices[-1]
        if root_classes[track] != RootClass.LATERAL:
            advances = _MIN_ADVANCE_PX * np.arange(1 - len(tips), 1)
            tips = (np.minimum.accumulate((tips - advances)[::-1])[::-1] + advances).clip(0)
        nodes = np.union1d(vertices, tips)
        node_scans = scans[tips.searchsorted(nodes).clip(max=len(scans) - 1)]
        timed_centerlines[int(track)] = TimedCenterline(
            interpolate_polyline(centerline, nodes),
            np.isin(nodes, vertices),
            scan_frames[node_scans],
            scan_times[node_scans],
        )
    return timed_centerlines


def _collect_final_centerlines(analysis: Analysis) -> dict[int, np.ndarray]:
    """Return each root's last centerline in the pixels of the last traced frame, which need not show that root."""
    curves, last_frame = analysis.curves, find_last_traced_frame(analysis)
    final_frames = curves.groupby("track").frame.max()
    curves = curves[curves.frame == curves.track.map(final_frames)]
    image_index, steady_index = CenterlineIndex(curves, _IMAGE_COLUMNS), CenterlineIndex(curves)
    to_last_frame = fit_last_frame_transform(analysis)
    return {
        track: image_index.get_centerline(track, frame)
        if frame == last_frame
        else to_xy_array(to_last_frame(to_complex_points(steady_index.get_centerline(track, frame))))
        for track, frame in final_frames.items()
    }
