"""Detect the sources in a single image, in which growth cannot separate the roots from the rig."""

from typing import NamedTuple

import cv2
import numpy as np

from plantweb.geometry.masks import compute_distance_transform, compute_image_extent
from plantweb.geometry.transforms import make_scale_matrix, transform_complex_points
from plantweb.media.image_transforms import resize_image
from plantweb.roots.preprocessing.rig_mask import SIDE_MARGIN_FRACTION
from plantweb.roots.preprocessing.sources_from_series import MIN_RELATIVE_ROOT_LENGTH, MIN_ROOT_LENGTH_FRACTION

WORKING_EXTENT_PX = 600  # of the image on which this is done; the lengths below are in its pixels
MAX_LINE_WIDTH_PX = 13  # what is wider is a seed, a leaf, a mat of hairs or the rig
MIN_LINE_CONTRAST_FRACTION = 0.3  # of the strongest lines' contrast: what is fainter is grain or hair
GAP_PENALTY = 4.0  # rows of root that make up for a row without
WIDE_OBJECT_SCORE = 0.2  # of a row of root, for a row of something wide: enough to lead a line up through its seed
MIN_SEED_RADIUS_RATIO = 1.5  # a seed or a leaf is at least this many times as thick as the line that leads to it
SEED_RADIUS_FRACTION = 0.85  # of the thickest part's radius: a shoot is thinner, and a mat of roots little thicker
MAX_SEED_LENGTH_RADII = 2.0  # a seed ends no further under its middle
SEED_NECK_FRACTION = 0.6  # of its radius: or sooner, where it is this thin
MAX_SEED_OFFSET_PX = 10  # a line may pass this far from the middle of its seed
MAX_SINGLE_ROOT_WIDTH_PX = 5  # what is narrower is a single root
ROOT_MAT_CONTRAST_FRACTION = 0.08  # of the strongest lines' contrast: thin lines average more around a mat than a seed
MAX_OVERLAP_FRACTION = 0.6  # of a line's rows: if more lie on another line, it is only another way into that one
MIN_PLANT_SPACING_PX = 35  # tops nearer than this are one plant's
MAX_POST_DEVIATION_PX = 0.7  # a line that strays less than this from a straight one was made so
MAX_POST_SLOPE = 0.07  # if it also leans less than this, since a young root can be as straight
ROW_TOLERANCE_PX = 30  # plants are sown in a row, about this level


class _SourceCandidate(NamedTuple):
    position: complex
    length: float  # of the line under it
    has_seed: bool
    path_pixels: set[complex]

    @property
    def weight(self) -> float:
        """A line under a seed is twice as likely to be a root."""
        return self.length * (1 + self.has_seed)


def detect_sources_in_image(contrast: np.ndarray) -> np.ndarray:
    """Return the base of the seed, or else the top, of each long downward line, from left to right."""
    scale = min(1.0, WORKING_EXTENT_PX / compute_image_extent(contrast))
    small = resize_image(contrast, (round(contrast.shape[1] * scale), round(contrast.shape[0] * scale)))
    lines = cv2.morphologyEx(small, cv2.MORPH_TOPHAT, np.ones((1, MAX_LINE_WIDTH_PX), np.uint8))
    margin = round(SIDE_MARGIN_FRACTION * small.shape[1])
    lines[:, :margin] = lines[:, -margin:] = 0
    strongest = max(1, np.quantile(lines.max(1), 0.75))
    solid, strength = small > MIN_LINE_CONTRAST_FRACTION * strongest, np.minimum(lines / strongest, 1)
    solid[:, :margin] = solid[:, -margin:] = False
    below = np.select(
        [strength > MIN_LINE_CONTRAST_FRACTION, solid], [strength, WIDE_OBJECT_SCORE], -GAP_PENALTY
    ).astype(np.float32)
    for row in range(len(below) - 2, -1, -1):
        below[row] += cv2.dilate(below[row + 1 : row + 2], np.ones((1, 5), np.uint8))[0].clip(0)
    # A mat of roots is as wide as a seed, but fine lines run through it and all around.
    fine = (
        cv2.morphologyEx(
            small, cv2.MORPH_TOPHAT, np.ones((MAX_SINGLE_ROOT_WIDTH_PX, MAX_SINGLE_ROOT_WIDTH_PX), np.uint8)
        )
        / strongest
    )
    fine, radius = cv2.blur(fine, (MIN_PLANT_SPACING_PX, MIN_PLANT_SPACING_PX)), compute_distance_transform(solid)
    min_length = MIN_ROOT_LENGTH_FRACTION * compute_image_extent(small)
    highest = cv2.dilate(below, np.ones((MIN_PLANT_SPACING_PX,) * 2, np.uint8))
    spines = (
        _trace_downward_path(below, x, y) for y, x in np.argwhere((below == highest) & (below > min_length)).tolist()
    )
    tops = [_build_candidate(spine, below, radius, fine) for spine in spines if not _is_rig_post(spine)]
    longest = max((top.length for top in tops), default=0)
    tops = [top for top in tops if top.length > min_length and top.weight > MIN_RELATIVE_ROOT_LENGTH * longest]
    tops.sort(key=lambda top: -top.weight)
    rows = [_select_candidates_in_row(tops, top.position.imag) for top in tops]
    found = max(rows, key=lambda row: sum(top.weight for top in row), default=[])
    to_contrast = make_scale_matrix(contrast.shape[1] / small.shape[1], contrast.shape[0] / small.shape[0])
    return transform_complex_points(to_contrast, np.sort(np.array([top.position for top in found], complex)))


def _select_candidates_in_row(tops: list[_SourceCandidate], level: float) -> list[_SourceCandidate]:
    """Return the first of `tops` for each plant whose y is near `level`."""
    row: list[_SourceCandidate] = []
    for top in (top for top in tops if abs(top.position.imag - level) < ROW_TOLERANCE_PX):
        is_separate = all(abs((top.position - other.position).real) > MIN_PLANT_SPACING_PX for other in row)
        if is_separate and all(
            len(top.path_pixels & other.path_pixels) < MAX_OVERLAP_FRACTION * len(top.path_pixels) for other in row
        ):
            row.append(top)
    return row


def _trace_downward_path(below: np.ndarray, x: int, top: int) -> np.ndarray:
    """Return the rows and columns of the best path down from `x` and `top`."""
    columns = [x]
    for row in below[top + 1 :]:
        left = max(0, columns[-1] - 2)
        columns.append(left + int(row[left : left + 5].argmax()))
        if row[columns[-1]] <= 0:
            break
    return np.array([top + np.arange(len(columns)), columns])


def _is_rig_post(spine: np.ndarray) -> bool:
    y, x = spine
    lean, offset = np.polyfit(y, x, 1)
    return bool(abs(lean) < MAX_POST_SLOPE and np.median(np.abs(x - lean * y - offset)) < MAX_POST_DEVIATION_PX)


def _build_candidate(spine: np.ndarray, below: np.ndarray, radius: np.ndarray, fine: np.ndarray) -> _SourceCandidate:
    y, x = spine
    positions = set((x + 1j * y).tolist())
    beside = (x[:, None] + np.arange(-MAX_SEED_OFFSET_PX, MAX_SEED_OFFSET_PX + 1)).clip(0, radius.shape[1] - 1)
    middles = beside[np.arange(len(y)), radius[y[:, None], beside].argmax(1)]
    thickness = radius[y, middles]
    upper = thickness[: 2 * len(y) // 3 + 1]
    middle = int((upper >= SEED_RADIUS_FRACTION * upper.max()).argmax())
    middle += int(thickness[middle : middle + round(upper.max()) + 1].argmax())
    size = thickness[middle]
    if (
        size < MIN_SEED_RADIUS_RATIO * np.median(thickness)
        or fine[y[middle], middles[middle]] > ROOT_MAT_CONTRAST_FRACTION
    ):
        return _SourceCandidate(complex(x[0], y[0]), below[y[0], x[0]], False, positions)
    foot = middle + int(
        thickness[middle : middle + round(MAX_SEED_LENGTH_RADII * size) + 1].clip(SEED_NECK_FRACTION * size).argmin()
    )
    return _SourceCandidate(complex(middles[foot], y[foot]), below[y[foot], x[foot]], True, positions)
