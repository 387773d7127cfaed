"""Retrace the end of a stem in the frame's own pixels, to follow an apical hook. Points are complex.

The limbs of a closed hook are nearer to each other than the network resolves, so its stem cuts across. Here a path is
cheap where it has the stem's color and backdrop on both sides, which holds around the hook but not across it.
"""

import cv2
import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import dijkstra

from plantweb.apex.windows import RegisteredFrame
from plantweb.geometry.grid_paths import HEADING_STEPS, smooth_grid_path
from plantweb.geometry.masks import compute_distance_transform
from plantweb.geometry.polyline import compute_complex_arc_lengths, project_onto_polyline, resample_complex_polyline
from plantweb.geometry.transforms import to_xy_array

RADIUS_PX = 10  # of the apex, in the window; a path's smallest turning radius is about 4 px
WINDOW_SIDE_PX = 13 * RADIUS_PX
JOIN_RADII = 4.5  # from the tip along the stem, to where the new path starts
FOREGROUND_RANGE = 0.4, 0.85  # of the way from the backdrop's color to the stem's
MIN_CONTRAST = 10.0  # between those colors, in levels
FLANK_OFFSETS = 1.2, 1.5, 1.8  # in half widths of the stem: where the backdrop is expected
STEP_COST = 0.02  # for a pixel of a clear stem; small, so that a shortcut gains little
TURN_COST = 0.1  # for a sixteenth of a turn
MIN_HOOK_ANGLE = np.radians(110)  # between the path's first and last heading
MAX_COST_RATIO = 2.0  # between the path around a hook and the cheapest path
MAX_COST = 12.0  # of the path around a hook, which is about 70 px long
MIN_DETOUR_RADII = 0.6  # the length that a hook adds to the stem
MIN_EYE_AREA_PX = 4  # of backdrop, between a hook's limbs


def _sample_image(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(image, np.float32(points.real), np.float32(points.imag), cv2.INTER_LINEAR)


def _compute_foreground(image: np.ndarray, stem: np.ndarray) -> np.ndarray | None:
    """Return how much each pixel looks like `stem`, from 0 to 1, or None if the stem does not stand out."""
    colors = image.astype(np.float32)
    backdrop = np.median(colors[::3, ::3], (0, 1))
    contrast = np.median(_sample_image(colors, stem[None])[0], 0) - backdrop
    if np.linalg.norm(contrast) < MIN_CONTRAST:
        return None
    return np.interp((colors - backdrop) @ contrast / (contrast @ contrast), FOREGROUND_RANGE, (0, 1)).astype("f4")


def _find_hook_path(
    foreground: np.ndarray, half_width: float, start: complex, heading: complex, end: complex
) -> np.ndarray | None:
    """Return the path that leaves `start` at about `heading` and turns back to `end`, if one is cheap.

    A node is a pixel and a heading.
    """
    rows, columns = np.nonzero(foreground[2:-2, 2:-2] > 0.2)
    pixels, count = columns + 1j * rows + 2 + 2j, len(HEADING_STEPS)
    normals = half_width * 1j * np.sign(HEADING_STEPS)
    interior = np.min([_sample_image(foreground, pixels[:, None] + side * normals) for side in (-0.5, 0, 0.5)], 0)
    flanks = [
        np.min([_sample_image(foreground, pixels[:, None] + side * offset * normals) for offset in FLANK_OFFSETS], 0)
        for side in (-1, 1)
    ]
    node_costs = STEP_COST + 3 * (1 - interior) ** 2 + np.mean(flanks, 0) ** 3
    indices = np.full(foreground.shape, -1)
    indices[rows + 2, columns + 2] = np.arange(len(pixels))
    nodes, next_positions = np.arange(node_costs.size).reshape(-1, count), pixels[:, None] + HEADING_STEPS
    next_pixels = indices[next_positions.imag.astype(int), next_positions.real.astype(int)]
    targets = next_pixels[..., None] * count + (np.arange(count)[:, None] + [0, 1, -1]) % count
    costs = node_costs.ravel()[targets.clip(0)] * np.abs(HEADING_STEPS)[:, None] + [0, TURN_COST, TURN_COST]
    is_linked = targets >= 0
    graph = csr_array((costs[is_linked], targets[is_linked], np.r_[0, is_linked.sum(-1).cumsum()]), (nodes.size,) * 2)
    is_start = np.abs(pixels - start) <= np.abs(pixels - start).min() + half_width
    sources = nodes[is_start][:, (np.sign(HEADING_STEPS) * heading.conjugate()).real > 0.8].ravel()
    totals, predecessors, _ = dijkstra(graph, indices=sources, min_only=True, return_predecessors=True)
    totals = totals.reshape(-1, count) + np.abs(pixels - end)[:, None]
    hook_totals = np.where(np.abs(np.angle(HEADING_STEPS / heading)) > MIN_HOOK_ANGLE, totals, np.inf)
    if hook_totals.min() > min(MAX_COST_RATIO * totals.min(), MAX_COST):
        return None
    path = [int(hook_totals.argmin())]
    while (predecessor := predecessors[path[-1]]) >= 0:
        path.append(predecessor)
    return pixels[np.array(path[::-1]) // count]


def trace_hook(frame: RegisteredFrame, stem: np.ndarray, radius: float) -> np.ndarray | None:
    """Return the end of `stem`, toward the tip, redrawn around a hook. Return None if `frame` shows no hook."""
    window = frame.crop_window(stem[-1], radius / RADIUS_PX, (WINDOW_SIDE_PX, WINDOW_SIDE_PX))
    points = window.to_stabilized.invert()(stem)
    points = resample_complex_polyline(points, int(compute_complex_arc_lengths(points)[-1]) + 2)
    join = max(len(points) - round(JOIN_RADII * RADIUS_PX), 0)
    straight = points[max(join - RADIUS_PX, 0) : join + 2 * RADIUS_PX]
    if (foreground := _compute_foreground(window.image, straight)) is None:
        return None
    distances = cv2.dilate(compute_distance_transform(foreground > 0.5), np.ones((9, 9), np.uint8))
    half_width = float(np.percentile(_sample_image(distances, straight[None]), 25)) - 0.3
    heading = np.sign(straight[-1] - straight[0])
    if half_width < 1 or (path := _find_hook_path(foreground, half_width, points[join], heading, points[-1])) is None:
        return None
    is_enclosed = cv2.fillPoly(np.zeros(foreground.shape, np.uint8), [to_xy_array(path).astype(np.int32)], [1])
    hook = smooth_grid_path(np.r_[path[:-1], points[-1]])
    detour = compute_complex_arc_lengths(hook)[-1] - compute_complex_arc_lengths(points[join:])[-1]
    if (is_enclosed * (1 - foreground)).sum() < MIN_EYE_AREA_PX or detour < MIN_DETOUR_RADII * RADIUS_PX:
        return None
    return np.asarray(window.to_stabilized(hook))


def attach_hook(stem: np.ndarray, hook: np.ndarray) -> np.ndarray:
    """Return `stem` with its end replaced by `hook`, in as many points."""
    distance, _ = project_onto_polyline(to_xy_array(stem), to_xy_array(hook[:1])[0])
    lower = stem[compute_complex_arc_lengths(stem) < distance]
    return resample_complex_polyline(np.r_[lower, hook], len(stem))
