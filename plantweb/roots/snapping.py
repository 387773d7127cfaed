"""Snap a user's correction to the roots in one frame.

Points are complex, in the frame's pixels. `network` defaults to the root network with the shipped weights.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from plantweb.errors import InputError
from plantweb.geometry.polyline import compute_complex_arc_lengths, resample_complex_polyline
from plantweb.geometry.transforms import make_scale_matrix, transform_complex_points
from plantweb.media.frames import Frame
from plantweb.networks.inference import InferenceFunction, use_single_opencv_thread
from plantweb.networks.roots import constants
from plantweb.roots.neural.inference import (
    CLEAR_PROBABILITY,
    RootSegmenter,
    compute_ridge_contrast,
    load_root_network,
    sample_nearest,
)
from plantweb.roots.neural.scale import MAX_ZOOM, THIN_WIDTH_PX, scale_image
from plantweb.roots.neural.shortest_paths import RootGraph, Start

MARGIN_CELLS = 48  # around the clicks or the curve
CLICK_RADIUS_CELLS = 7
CLICK_MISS_COST = 1.5  # for each cell between a click and its root
MIN_MEAN_SUPPORT = 0.2  # of a path between two clicks
SNAP_RADIUS_CELLS = 4  # by which a root may lie beside the curve from another scan
BREAK_EVEN_SUPPORT = 0.25
TIP_GAIN = 8.0  # for ending at a certain tip


def _create_segmenter(
    frame: Frame,
    size: tuple[int, int],
    points: np.ndarray,
    margin_px: float,
    root_width_px: float,
    network: InferenceFunction | None,
) -> tuple[RootSegmenter, np.ndarray]:
    """Return a segmenter for the surroundings of `points`, and the (3, 3) map from its cells to the frame's pixels."""
    scale = min(1.1 * THIN_WIDTH_PX / root_width_px, MAX_ZOOM) if root_width_px > 0 else 1.0
    margin_px += MARGIN_CELLS * constants.ROOT_STRIDE_PX / scale
    coordinates = np.array([points.real, points.imag])
    left, top = (coordinates.min(1) - margin_px).clip(0, np.subtract(size, 8)).astype(int).tolist()
    right, bottom = (coordinates.max(1) + margin_px).clip((left + 8, top + 8), size).astype(int).tolist()
    image = scale_image(frame.region(left, top, right, bottom), scale)
    to_px = make_scale_matrix(*np.multiply((right - left, bottom - top), constants.ROOT_STRIDE_PX) / image.shape[1::-1])
    to_px[:2, 2] += left, top
    return RootSegmenter(network or load_root_network(), image), to_px


@use_single_opencv_thread()
def trace_between_points(
    frame: Frame,
    size: tuple[int, int],
    start: complex,
    end: complex,
    root_width_px: float,
    network: InferenceFunction | None = None,
) -> np.ndarray:
    """Return the polyline along a root from `start` to `end`. Raise InputError if no root joins them."""
    clicks = np.array([start, end])
    segmenter, to_px = _create_segmenter(frame, size, clicks, 0.4 * abs(end - start), root_width_px, network)
    clicks = transform_complex_points(np.linalg.inv(to_px), clicks)
    graph = RootGraph(segmenter.segment_around(clicks))
    first, last = (graph.find_nodes_near(click, CLICK_RADIUS_CELLS) for click in clicks.tolist())
    if len(first) and len(last):
        start_costs = CLICK_MISS_COST * np.abs(graph.positions[first] - clicks[0]) + 1e-3
        forest = graph.find_paths([Start(complex(clicks[0]), first, start_costs)])
        node = int(last[(forest.costs[last] + CLICK_MISS_COST * np.abs(graph.positions[last] - clicks[1])).argmin()])
        if forest.plants[node] == 0:
            path = np.r_[forest.trace_path(node)[0][:-1], clicks[1]]
            if graph.maps.sample(constants.CENTERLINE_CHANNEL, path).mean() > MIN_MEAN_SUPPORT:
                return transform_complex_points(to_px, path)
    raise InputError(
        "No root joins these two points in this scan: mark points on the root that are nearer to each other."
    )


@use_single_opencv_thread()
def find_visible_part(
    frame: Frame,
    size: tuple[int, int],
    centerline: np.ndarray,
    root_width_px: float,
    network: InferenceFunction | None = None,
) -> np.ndarray:
    """Return `centerline`, snapped to its root and cut where that ends in `frame`; empty if it has not emerged."""
    segmenter, to_px = _create_segmenter(frame, size, centerline, 0, root_width_px, network)
    curve = transform_complex_points(np.linalg.inv(to_px), centerline)
    curve = resample_complex_polyline(curve, int(compute_complex_arc_lengths(curve)[-1]) + 3)
    maps, headings = segmenter.segment_near(curve), np.sign(np.gradient(curve))
    offsets = np.arange(-SNAP_RADIUS_CELLS, SNAP_RADIUS_CELLS + 1)
    sections = curve[:, None] + 1j * headings[:, None] * offsets
    bins = np.rint(np.angle(headings) * constants.HEADING_COUNT / (2 * np.pi)).astype(int)
    by_heading = np.array([maps.sample(channel, sections) for channel in range(constants.HEADING_COUNT)])
    supports = (
        by_heading[bins, np.arange(len(curve))]
        + by_heading[(bins + constants.HEADING_COUNT // 2) % constants.HEADING_COUNT, np.arange(len(curve))]
    )
    # The network takes a straight root for a bar, so a line with the contrast of its clear part counts too.
    contrasts = sample_nearest(compute_ridge_contrast(segmenter.image), sections)
    if (is_clear := supports > CLEAR_PROBABILITY).any():
        supports = np.maximum(
            supports, 2 * BREAK_EVEN_SUPPORT * (contrasts / (np.median(contrasts[is_clear]) or np.inf) > 0.8)
        )
    supports *= np.exp(-0.5 * (offsets / SNAP_RADIUS_CELLS) ** 2)
    weights = gaussian_filter1d(supports**3, 2, axis=0) + 1e-4
    curve = curve + 1j * headings * (weights @ offsets / weights.sum(1))
    gains = np.cumsum(np.minimum(supports.max(1), 2 * BREAK_EVEN_SUPPORT) - BREAK_EVEN_SUPPORT)
    gains += TIP_GAIN * maps.sample(constants.TIP_CHANNEL, curve) * (gains > 0)
    stop = int(gains.argmax()) + 1
    return transform_complex_points(to_px, curve[: stop if gains.max() > 1 else 0])
