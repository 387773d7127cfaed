"""Estimate the density of the rig, shoots, seeds, and specks that were present before a root arrived."""

import cv2
import numpy as np

from plantweb.geometry.masks import compute_image_extent, dilate_mask, label_components, make_disk_kernel, warp_mask
from plantweb.roots.alabart.detection import MIN_SHOOT_SLOPE
from plantweb.roots.curve_tracking.residual_image import sample_labels
from plantweb.roots.preprocessing.rig_mask import SOURCE_TOLERANCE_FRACTION
from plantweb.roots.preprocessing.scan_series import Scan

MAX_SPECK_DENSITY_RATIO = 1.4  # between consecutive scans, which allows for condensation
MAX_RIG_DENSITY_RATIO = 1.25  # to its density in the first scan
MAX_SPECK_SIZE = 16  # a longer object may be a faint root's loose end
ROUND_FRACTION = 0.4  # of its square that a speck fills, and a piece of root does not
SEED_RADII = 1.8  # a seed or a leaf is this many times as thick as the main root
MIN_SEED_RADIUS = 5  # radius about a source within which roots start


class Clutter:
    """The objects that are not roots. Scans must be passed in order."""

    def __init__(self, scan: Scan, observed: np.ndarray, sources: np.ndarray) -> None:
        shape = scan.rig.shape
        self._sources, self._source_radius = sources, round(SOURCE_TOLERANCE_FRACTION * compute_image_extent(scan.rig))
        columns = np.arange(shape[1])
        owner = sources[np.abs(columns[:, None] - sources.real).argmin(1)]
        horizon = owner.imag - np.minimum(MIN_SHOOT_SLOPE * np.abs(columns - owner.real) + 2, self._source_radius)
        self._shoots = np.arange(shape[0])[:, None] < horizon
        self._rig = (
            cv2.dilate(observed, np.ones((3, 3), np.uint8))
            * MAX_RIG_DENSITY_RATIO
            * warp_mask(scan.rig, scan.to_stabilized)
        )
        self._specks: np.ndarray = np.zeros(shape, np.float32)
        self.seeds = np.zeros(shape, np.int16)  # each plant's number, from 1

    def estimate_density(self, scan: Scan, observed: np.ndarray, main_radius: float, roots: np.ndarray) -> np.ndarray:
        """Return the clutter in the stabilized density `observed`. `roots` are the latest positions of root nodes."""
        solid = warp_mask(scan.foreground, scan.to_stabilized)
        self._find_seeds(solid, main_radius)
        persistent = cv2.min(observed, self._specks * MAX_SPECK_DENSITY_RATIO)
        labels, boxes = label_components(solid)
        sizes = boxes[:, 2:4].max(1)
        loose = (sizes < MAX_SPECK_SIZE) & (boxes[:, 4] > ROUND_FRACTION * sizes**2)
        loose[0] = loose[sample_labels(labels, roots)] = False
        self._specks = persistent.copy()
        for left, top, width, height, _ in boxes[loose]:
            box = np.s_[max(0, top - 1) : top + height + 1, max(0, left - 1) : left + width + 1]
            self._specks[box] = observed[box]
        persistent = cv2.max(persistent, cv2.min(observed, self._rig))
        return cv2.copyTo(observed, (self._shoots | (self.seeds > 0)).view(np.uint8), persistent)

    def _find_seeds(self, solid: np.ndarray, main_radius: float) -> None:
        self.seeds[:] = 0
        for number, source in enumerate(self._sources, 1):
            x, y = round(source.real), round(source.imag)
            box = np.s_[
                max(0, y - 2 * self._source_radius) : y + 2 * self._source_radius,
                max(0, x - 2 * self._source_radius) : x + 2 * self._source_radius,
            ]
            thick = cv2.morphologyEx(
                solid[box].astype(np.uint8), cv2.MORPH_OPEN, make_disk_kernel(SEED_RADII * main_radius + 2)
            )
            center = x - box[1].start, y - box[0].start
            cv2.circle(thick, center, MIN_SEED_RADIUS, [1], cv2.FILLED)
            labels, _ = label_components(dilate_mask(thick.view(bool), 1))
            self.seeds[box][labels == sample_labels(labels, np.array(complex(*center)))] = number
