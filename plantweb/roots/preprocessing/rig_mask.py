"""Estimate the rig's mask from the series, if there is no image of the empty rig."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.geometry.masks import compute_image_extent, dilate_mask, find_nearest_mask_pixel, label_components
from plantweb.roots.preprocessing.segmentation import remove_small_components

MIN_HORIZONTAL_RUN_FRACTION = 0.06  # of the image's width: a bar runs level for this long, and few roots do
MIN_BAR_WIDTH_FRACTION = 0.4  # of the image's width: a bar spans this much, and no root does so while level
RIG_CROSSING_FRACTION = 0.008  # of the image's extent: a root is followed this far behind the rig, from either side
MIN_RIG_CROSSING_CELLS = 12  # since the rig's margins do not shrink with the image
SOURCE_TOLERANCE_FRACTION = 0.02  # of the image's extent: how far a click may miss its plant
MIN_RIG_PART_FRACTION = 0.15  # of the image's extent: a shorter object may be a piece of a faint root
SIDE_MARGIN_FRACTION = 0.06  # of the image's width: upright lines this near its sides are the edges of something
REGISTRATION_ERROR_FRACTION = 0.002  # of the image's extent: the error of registration


def compute_crossing_distance(mask: np.ndarray) -> float:
    return max(MIN_RIG_CROSSING_CELLS, RIG_CROSSING_FRACTION * compute_image_extent(mask))


def detect_horizontal_bars(mask: np.ndarray) -> np.ndarray:
    """Return the long horizontal objects in `mask`."""
    run = np.ones((1, 2 * round(MIN_HORIZONTAL_RUN_FRACTION * mask.shape[1] / 2) + 1), np.uint8)
    level = cv2.morphologyEx(dilate_mask(mask, 0, 1).view(np.uint8), cv2.MORPH_OPEN, run).view(bool)
    labels, boxes = label_components(level)
    return dilate_mask(level & (boxes[:, 2] > MIN_BAR_WIDTH_FRACTION * mask.shape[1])[labels], 0, 1) & mask


def detect_side_edges(mask: np.ndarray) -> np.ndarray:
    """Return the long vertical objects at the sides of `mask`, such as the seams of a pouch."""
    run = np.ones((2 * round(MIN_RIG_PART_FRACTION * compute_image_extent(mask) / 2) + 1, 1), np.uint8)
    upright = cv2.morphologyEx(dilate_mask(mask, 2).view(np.uint8), cv2.MORPH_OPEN, run).view(bool)
    margin = round(SIDE_MARGIN_FRACTION * mask.shape[1])
    upright[:, margin:-margin] = False
    return dilate_mask(upright, compute_crossing_distance(mask)) & mask


def bridge_rig_gaps(mask: np.ndarray, rig: np.ndarray) -> np.ndarray:
    """Return `mask` without `rig`, except where an object passes vertically behind it."""
    free = mask & ~rig
    return free | (rig & dilate_mask(free, 1, compute_crossing_distance(mask)))


def extract_plant_mask(mask: np.ndarray, rig: np.ndarray, sources: Sequence[complex]) -> np.ndarray:
    """Return the part of `mask` that is connected to `sources`, excluding paths along `rig`."""
    labels, _ = label_components(dilate_mask(bridge_rig_gaps(mask, rig), 1))
    search_radius = SOURCE_TOLERANCE_FRACTION * compute_image_extent(mask)
    found = np.zeros(labels.max() + 1, bool)
    for source in sources:
        # Both the crown and what lies under it, since a seed may be too wide to stand out.
        for position in (source, source + 1j * search_radius):
            if (start := find_nearest_mask_pixel(mask & ~rig, position, search_radius)) is not None:
                found[labels[int(start.imag), int(start.real)]] = True
    return mask & ~rig & found[labels]


def compute_static_mask(masks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the foreground of the first of the registered `masks` that is also in the last."""
    return masks[0] & dilate_mask(masks[-1], REGISTRATION_ERROR_FRACTION * compute_image_extent(masks[0]))


def estimate_rig_mask(masks: Sequence[np.ndarray], sources: Sequence[complex]) -> np.ndarray:
    """Return the static objects that belong to no plant or, for a single mask, its bars and side edges."""
    level = detect_horizontal_bars(compute_static_mask(masks))
    if len(masks) == 1:
        return level | detect_side_edges(masks[0])
    return remove_small_components(
        compute_static_mask(masks) & ~extract_plant_mask(masks[0], level, sources), MIN_RIG_PART_FRACTION
    )
