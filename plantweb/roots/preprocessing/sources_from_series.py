"""Detect the plants and their sources in a few scans of a series."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plantweb.geometry.masks import compute_distance_transform, compute_image_extent, dilate_mask, label_components
from plantweb.roots.preprocessing.rig_mask import (
    MIN_RIG_PART_FRACTION,
    SIDE_MARGIN_FRACTION,
    bridge_rig_gaps,
    extract_plant_mask,
)

MIN_ROOT_LENGTH_FRACTION = 0.03  # of the image's extent: a shorter root cannot be told from a scratch
MIN_RELATIVE_ROOT_LENGTH = 0.25  # of the longest root in the scan, which the other plants' must reach
MIN_SEED_RADIUS_RATIO = 2.0  # a seed or a leaf is at least this many times as thick as its root
SEED_NECK_FRACTION = 0.35  # of the seed's thickness: there it ends
MIN_GROWTH_FRACTION = 0.15  # of a plant's pixels are new in a later scan
DRIFT_TOLERANCE_FRACTION = 0.005  # of the image's extent: what lies this near the first scan's objects is not new
MAX_TOP_WIDTH_FRACTION = 0.3  # of the image's width: a wider top is a dish's rim
MAX_POST_DEVIATION_RADII = 0.3  # how far a post's edge strays from a straight line
ROW_TOLERANCE_FRACTION = 0.1  # of the image's extent: plants are sown in a row, about this level
MIN_PLANT_SPACING_FRACTION = 0.03  # of the image's extent: crowns nearer than this are one


class Crown(NamedTuple):
    position: complex
    root_rows_below: int  # rows of root under it
    root_rows_above: int  # rows as thin as root above it
    has_seed: bool  # whether it has a seed or leaves


def detect_crowns(masks: Sequence[np.ndarray], rig: np.ndarray) -> list[Crown]:
    """Return the crowns in the registered `masks`, from left to right.

    Each comes from the earliest mask that shows its root, before the plant has touched its neighbors.
    """
    size = compute_image_extent(rig)
    layers = [label_components(dilate_mask(bridge_rig_gaps(mask, rig), 1)) for mask in masks]
    old, is_growing = dilate_mask(masks[0], DRIFT_TOLERANCE_FRACTION * size), np.zeros_like(rig)
    for mask, (labels, boxes) in zip(masks[1:], layers[1:], strict=True):
        new, whole = (np.bincount(labels[part], minlength=len(boxes)) for part in (mask & ~old, mask))
        growing = (new > MIN_GROWTH_FRACTION * whole) & (boxes[:, 3] > MIN_ROOT_LENGTH_FRACTION * size)
        growing[0] = False
        is_growing |= growing[labels]
    is_growing = dilate_mask(is_growing, DRIFT_TOLERANCE_FRACTION * size) if is_growing.any() else ~is_growing
    found: list[Crown] = []
    for mask, (labels, boxes) in zip(masks, layers, strict=True):
        is_covered = dilate_mask(
            extract_plant_mask(mask, rig, [crown.position for crown in found]), DRIFT_TOLERANCE_FRACTION * size
        )
        crowns = [
            crown
            for crown in _iter_crown_candidates(mask, labels, boxes, is_growing)
            if crown.root_rows_below > MIN_ROOT_LENGTH_FRACTION * size
        ]
        longest = max((crown.root_rows_below for crown in crowns), default=0)
        seeds = any(crown.has_seed for crown in found)
        for crown in sorted(crowns, key=lambda crown: -crown.root_rows_below):
            is_separate = all(
                abs(crown.position.real - other.position.real) > MIN_PLANT_SPACING_FRACTION * size for other in found
            )
            in_row = not found or abs(crown.position.imag - found[0].position.imag) < ROW_TOLERANCE_FRACTION * size
            is_similar = in_row and (crown.has_seed or not seeds)
            if (
                not is_covered[int(crown.position.imag), int(crown.position.real)]
                and is_separate
                and is_similar
                and crown.root_rows_below > MIN_RELATIVE_ROOT_LENGTH * longest
            ):
                found.append(crown)
                seeds |= crown.has_seed
    return sorted(found, key=lambda crown: crown.position.real)


def compute_inverted_fraction(masks: Sequence[np.ndarray], rig: np.ndarray) -> float:
    """Return the fraction of root that lies above the seeds and leaves in the last mask, or 0 if there is none."""
    labels, boxes = label_components(dilate_mask(bridge_rig_gaps(masks[-1], rig), 1))
    crowns = [crown for crown in _iter_crown_candidates(masks[-1], labels, boxes, np.ones_like(rig)) if crown.has_seed]
    longest = max((crown.root_rows_above + crown.root_rows_below for crown in crowns), default=0)
    crowns = [
        crown for crown in crowns if crown.root_rows_above + crown.root_rows_below > MIN_RELATIVE_ROOT_LENGTH * longest
    ]
    return sum(crown.root_rows_above for crown in crowns) / max(
        1, sum(crown.root_rows_above + crown.root_rows_below for crown in crowns)
    )


def _is_rig_post(piece: np.ndarray, radius: float, size: float) -> bool:
    """Return whether `piece` is longer and straighter than a root, as a post of the rig is."""
    rows = np.flatnonzero(piece.any(1))
    if len(rows) < MIN_RIG_PART_FRACTION * size:
        return False
    left = piece[rows].argmax(1)
    return bool(
        np.median(np.abs(left - np.polyval(np.polyfit(rows, left, 1), rows))) < MAX_POST_DEVIATION_RADII * radius
    )


def _iter_crown_candidates(
    mask: np.ndarray, labels: np.ndarray, boxes: np.ndarray, is_growing: np.ndarray
) -> Iterator[Crown]:
    """Yield for each tall component the base of its thickest part or, if it is thin throughout, its top."""
    radius, full_width = compute_distance_transform(mask), mask.shape[1]
    for label in np.flatnonzero(boxes[1:, 3] > MIN_ROOT_LENGTH_FRACTION * compute_image_extent(mask)) + 1:
        left, top, width, height, _ = boxes[label]
        box = np.s_[top : top + height, left : left + width]
        piece = (labels[box] == label) & mask[box]
        summit = np.flatnonzero((labels[box][: height // 20 + 1] == label).any(0))
        if (
            np.ptp(summit) > MAX_TOP_WIDTH_FRACTION * full_width
            or not piece.any()
            or is_growing[box][piece].mean() < MIN_GROWTH_FRACTION
        ):
            continue
        thickness = np.where(piece, radius[box], 0)
        profile = thickness.max(1)
        root = np.quantile(profile[profile > 0], 0.3)
        thickest = int(profile.argmax())
        seeded = bool(profile[thickest] > MIN_SEED_RADIUS_RATIO * root + 1)
        thin = (profile > 0) & (profile <= max(MIN_SEED_RADIUS_RATIO * root, SEED_NECK_FRACTION * profile[thickest]))
        if not seeded and _is_rig_post(piece, root, compute_image_extent(mask)):
            continue
        start = thickest if seeded and thin[thickest:].any() else 0
        row = start + int(thin[start:].argmax())
        # The first thin rows may still be the lower edge of a leaf.
        under = thickness[row : row + 2 * int(profile[thickest]) + 1]
        position = complex(left + under[np.flatnonzero(under.any(1))[-1]].argmax(), top + row)
        if SIDE_MARGIN_FRACTION < position.real / full_width < 1 - SIDE_MARGIN_FRACTION:
            split = thickest if seeded else row
            yield Crown(position, int(thin[split:].sum()), int(thin[:split].sum()), seeded)
