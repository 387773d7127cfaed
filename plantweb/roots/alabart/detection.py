"""Detect the root tips in one scan, each with its path and class (Alabart, chapter 2). Lengths are in cells."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from plantweb.geometry.masks import (
    compute_distance_transform,
    compute_image_extent,
    dilate_mask,
    find_nearest_mask_pixel,
    label_components,
)
from plantweb.geometry.polyline import compute_complex_arc_lengths, interpolate_complex_polyline
from plantweb.geometry.transforms import make_scale_matrix, transform_complex_points
from plantweb.model.tracks import RootClass
from plantweb.roots.alabart.shortest_paths import ShortestPathTree, compute_shortest_paths
from plantweb.roots.alabart.tips import PATH_STEP_CELLS, RootTip
from plantweb.roots.preprocessing.rig_mask import SOURCE_TOLERANCE_FRACTION, compute_crossing_distance
from plantweb.roots.preprocessing.scan_series import Scan
from plantweb.roots.preprocessing.segmentation import compute_superpixels

GAP_RADIUS_CELLS = 1  # paths bridge gaps of up to twice this
BASE_RADIUS_RATIO = 1.5  # the radius of the base around a source, in seed radii
MIN_BASE_RADIUS_CELLS = 6.0
MIN_SHOOT_SLOPE = 0.3  # foreground that rises more steeply than this from the source is shoot
MIN_CLEARANCE_CELLS = 4.0  # between a tip and the root that it branches from; less is edge noise
MIN_CLEARANCE_RADII = 1.25  # the same in radii of the longest root, as a thick root has more edge noise
WINDOW_BELOW_TIP_CELLS = (3, 3)  # half-width and depth of the window that must be empty under a tip
WINDOW_BEYOND_TIP_CELLS = (1, 2)  # the same for the window beyond a tip
# Of the minimum clearance, between a tip and every longer root. A closer one is a second maximum on the same root end.
MIN_SEPARATION_FRACTION = 0.5
MIN_LEAF_RADIUS_RATIO = 2.5  # an end this many times as thick as the longest root is a leaf
MIN_COMPONENT_LENGTH_CELLS = 14  # a shorter component is a droplet or dust, and is excluded
MAX_HOLE_AREA_CELLS = 16  # a smaller hole is the highlight in a droplet
RIG_CLEARANCE_CELLS = 1  # a root that ends this near the rig may continue behind it, and droplets hang there
PRIMARY_ANGLE_RANGE_DEG = (75, 110)
MIN_LATERAL_OVERLAP_FRACTION = 0.5  # of a lateral's path that it shares with a main root


@dataclass
class _Branch:
    nodes: np.ndarray  # from the source to the tip
    parent_index: int | None  # the branch from which it forks
    shared_node_count: int  # nodes shared with the parent
    clearance: float


def detect_root_tips(scan: Scan, block_size: int = 1, grows_downward: bool = True) -> list[RootTip]:
    """Return the tips in `scan`, longest path first, detected on superpixels of `block_size` cells.

    Alabart's roots hang, so with `grows_downward` the window that must be empty lies below a tip. Otherwise it lies
    beyond the tip, along its heading.
    """
    to_cells = make_scale_matrix(block_size, block_size)
    foreground, rig = compute_superpixels(scan.foreground, block_size), compute_superpixels(scan.rig, block_size)
    sources = transform_complex_points(np.linalg.inv(to_cells), scan.sources)
    sources = sources.real.clip(1, rig.shape[1] - 2).round() + 1j * sources.imag.clip(1, rig.shape[0] - 2).round()
    search_mask, plant_mask, base_radii = _build_search_masks(foreground, rig, sources)
    left, top, width, height = cv2.boundingRect(search_mask.view(np.uint8))
    box, origin = np.s_[top - 1 : top + height + 1, left - 1 : left + width + 1], complex(left - 1, top - 1)
    search_mask, plant_mask, rig = (np.ascontiguousarray(mask[box]) for mask in (search_mask, plant_mask, rig))
    sources = sources - origin
    labels, hole_stats = label_components(~plant_mask)
    plant_mask |= (hole_stats[:, 4] < MAX_HOLE_AREA_CELLS / block_size**2)[labels] & ~rig
    search_mask |= plant_mask
    radius = compute_distance_transform(plant_mask)
    tree = compute_shortest_paths(search_mask, rig & ~plant_mask, ~plant_mask, radius, sources)
    x, y = tree.positions.real.astype(int), tree.positions.imag.astype(int)
    # The first two rules against false tips (table 2.1): none on the rig, and none on the base.
    is_candidate = tree.is_local_maximum & ~dilate_mask(rig, RIG_CLEARANCE_CELLS)[y, x]
    is_candidate &= (
        np.abs(tree.positions - sources[tree.plant]) > base_radii[tree.plant] + MIN_CLEARANCE_CELLS / block_size
    )
    branches = _extract_branches(
        tree, np.flatnonzero(is_candidate), radius[y, x], plant_mask, grows_downward, MIN_CLEARANCE_CELLS / block_size
    )
    to_stabilized = scan.to_stabilized @ to_cells
    paths = [transform_complex_points(to_stabilized, tree.positions[branch.nodes] + origin) for branch in branches]
    return _classify_branches(branches, paths, [int(tree.plant[branch.nodes[-1]]) for branch in branches], block_size)


def _build_search_masks(
    foreground: np.ndarray, rig: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mask of cells that paths may cross, the plant cells among them, and each source's base radius."""
    plant_mask = foreground & ~rig
    search_radius = round(SOURCE_TOLERANCE_FRACTION * compute_image_extent(rig))
    # Each column belongs to the nearest source, and foreground above that source is its shoot.
    columns = np.arange(plant_mask.shape[1])
    nearest_sources = sources[np.abs(columns[:, None] - sources.real).argmin(1)]
    shoot_boundary = nearest_sources.imag - np.minimum(
        MIN_SHOOT_SLOPE * np.abs(columns - nearest_sources.real) + 2, search_radius
    )
    is_below_shoot = np.arange(plant_mask.shape[0], dtype=np.int16)[:, None] >= shoot_boundary.astype(np.int16)
    base_radii = []
    for source in sources:
        x, y = int(source.real), int(source.imag)
        neighborhood = np.ascontiguousarray(
            plant_mask[max(0, y - search_radius) : y + search_radius, max(0, x - search_radius) : x + search_radius]
        )
        base_radii.append(
            max(
                MIN_BASE_RADIUS_CELLS,
                BASE_RADIUS_RATIO * min(compute_distance_transform(neighborhood).max(), search_radius),
            )
        )
    labels, component_stats = label_components(foreground & is_below_shoot)
    plant_mask &= is_below_shoot & (component_stats[:, 2:4].max(1) > MIN_COMPONENT_LENGTH_CELLS)[labels]
    for source, base_radius in zip(sources, base_radii, strict=True):
        center = int(source.real), int(source.imag)
        # A click may be off, or a seed may lack contrast, so connect the source to the foreground near and below it.
        starts = [
            find_nearest_mask_pixel(plant_mask, source + 1j * depth, search_radius)
            for depth in (0, base_radius, search_radius)
        ]
        cv2.circle(plant_mask.view(np.uint8), center, 1, [1], cv2.FILLED)
        for start in starts:
            if start is not None and not _is_connected(plant_mask, source, start, 3 * search_radius):
                cv2.line(plant_mask.view(np.uint8), center, (int(start.real), int(start.imag)), [1], 2)
    search_mask = dilate_mask(plant_mask, GAP_RADIUS_CELLS) | (
        rig & foreground & is_below_shoot & dilate_mask(plant_mask, compute_crossing_distance(rig))
    )
    search_mask[[0, -1]] = search_mask[:, [0, -1]] = False
    labels, component_stats = label_components(search_mask)
    has_source = np.zeros(len(component_stats), bool)
    has_source[labels[sources.imag.astype(int), sources.real.astype(int)]] = True
    search_mask = has_source[labels]
    return search_mask, plant_mask & search_mask, np.array(base_radii)


def _is_connected(mask: np.ndarray, start: complex, end: complex, search_radius: int) -> bool:
    left, top = max(0, int(start.real) - search_radius), max(0, int(start.imag) - search_radius)
    labels, _ = label_components(
        dilate_mask(
            np.ascontiguousarray(mask[top : top + 2 * search_radius + 2, left : left + 2 * search_radius + 2]),
            GAP_RADIUS_CELLS,
        )
    )
    return bool(np.ptp([labels[int(point.imag) - top, int(point.real) - left] for point in (start, end)]) == 0)


def _extract_branches(
    tree: ShortestPathTree,
    candidate_nodes: np.ndarray,
    radius: np.ndarray,
    plant_mask: np.ndarray,
    grows_downward: bool,
    min_clearance: float,
) -> list[_Branch]:
    """Backtrack from each candidate, farthest first, until its path meets an earlier branch."""
    predecessors = tree.predecessors.tolist()
    assigned_nodes: dict[int, tuple[int, int]] = {}  # node -> (branch index, index within that branch)
    branches: list[_Branch] = []
    main_radius = np.inf
    for tip_node in candidate_nodes[np.argsort(-tree.distance[candidate_nodes], kind="stable")].tolist():
        branch_nodes, node = [], tip_node
        while node >= 0 and node not in assigned_nodes:
            branch_nodes.append(node)
            node = predecessors[node]
        if len(branch_nodes) < min_clearance + 2:
            continue
        positions = tree.positions[branch_nodes]
        clearance = compute_complex_arc_lengths(positions)[-1] - (radius[node] if node >= 0 else 0)
        # The tip is the center of the root's rounded end, or of the droplet that hangs there.
        is_in_end_cap = radius[branch_nodes] + 1.5 >= np.abs(positions - positions[0])
        tip_index = int(np.argmax(np.where(is_in_end_cap, radius[branch_nodes], -1)))
        if grows_downward:
            is_window_empty = _is_window_empty(
                plant_mask,
                positions[tip_index] + 1j * (radius[branch_nodes[tip_index]] + 1),
                1j,
                WINDOW_BELOW_TIP_CELLS,
            )
        else:
            is_window_empty = _is_window_empty(
                plant_mask,
                positions[0],
                positions[0] - positions[min(len(branch_nodes) - 1, tip_index + 6)],
                WINDOW_BEYOND_TIP_CELLS,
            )
        if not is_window_empty or clearance < min_clearance + radius[branch_nodes[tip_index]]:
            continue
        other_nodes = np.fromiter(assigned_nodes, int, len(assigned_nodes))
        separations = np.abs(tree.positions[other_nodes] - positions[tip_index]) - radius[other_nodes]
        if separations.min(initial=np.inf) < MIN_SEPARATION_FRACTION * min_clearance:
            continue
        if radius[branch_nodes[tip_index]] > MIN_LEAF_RADIUS_RATIO * main_radius + 1:
            continue
        parent_index, shared_node_count = (
            (assigned_nodes[node][0], assigned_nodes[node][1] + 1) if node >= 0 else (None, 0)
        )
        branch_nodes = branch_nodes[tip_index:][::-1]
        assigned_nodes.update(
            (node, (len(branches), shared_node_count + index)) for index, node in enumerate(branch_nodes)
        )
        nodes = (
            np.array(branch_nodes)
            if parent_index is None
            else np.concatenate([branches[parent_index].nodes[:shared_node_count], branch_nodes])
        )
        branches.append(_Branch(nodes, parent_index, shared_node_count, clearance))
        if len(branches) == 1:
            main_radius = float(np.median(radius[nodes]))
            min_clearance = max(min_clearance, MIN_CLEARANCE_RADII * main_radius)
    return branches


def _is_window_empty(plant_mask: np.ndarray, end: complex, heading: complex, size: tuple[int, int]) -> bool:
    """Apply the third rule against false tips (table 2.1): the window beyond a true tip contains no root."""
    half_width, depth = size
    window = np.arange(1, depth + 1)[:, None] + 1j * np.arange(-half_width, half_width + 1)
    positions = end + window * heading / abs(heading)
    x, y = positions.real.round().astype(int), positions.imag.round().astype(int)
    return not plant_mask[y.clip(0, plant_mask.shape[0] - 1), x.clip(0, plant_mask.shape[1] - 1)].any()


def _classify_branches(
    branches: list[_Branch], paths: list[np.ndarray], plants: list[int], block_size: int
) -> list[RootTip]:
    """Apply algorithm 1: a plant's longest root is primary if it points down; path overlap classifies the others."""
    tips: list[RootTip] = []
    for branch, polyline, plant in zip(branches, paths, plants, strict=True):
        parent, shared_node_count = branch.parent_index, branch.shared_node_count
        while parent is not None and tips[parent].root_class == RootClass.LATERAL:
            parent_branch = branches[parent]
            parent, shared_node_count = (
                parent_branch.parent_index,
                min(shared_node_count, parent_branch.shared_node_count),
            )
        smoothed = gaussian_filter1d(polyline, 2, mode="nearest")
        smoothed[[0, -1]] = polyline[[0, -1]]
        arc_lengths = compute_complex_arc_lengths(smoothed)
        sample_distances = np.linspace(0, arc_lengths[-1], max(2, round(arc_lengths[-1] / PATH_STEP_CELLS) + 1))
        fork_index = min(
            int(np.searchsorted(sample_distances, arc_lengths[max(0, shared_node_count - 1)])),
            len(sample_distances) - 2,
        )
        root_class = RootClass.SEMINAL
        if all(tip.plant != plant for tip in tips):
            if (
                PRIMARY_ANGLE_RANGE_DEG[0]
                <= np.angle(polyline[-1] - polyline[0], deg=True)
                <= PRIMARY_ANGLE_RANGE_DEG[1]
            ):
                root_class = RootClass.PRIMARY
        elif parent is not None and sample_distances[fork_index] > MIN_LATERAL_OVERLAP_FRACTION * arc_lengths[-1]:
            root_class = RootClass.LATERAL
        path = interpolate_complex_polyline(smoothed, sample_distances).astype(np.complex64)
        tips.append(RootTip(path, plant, root_class, parent, fork_index, branch.clearance * block_size))
    return tips
