"""Detect EXIF orientation tags that change under a fixed camera, as those of a phone that points down do."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from plantweb.media.image_transforms import Orientation
from plantweb.media.images.image_file import ImagePage
from plantweb.media.images.image_sequence import override_orientation
from plantweb.media.timeline.similarity import apply_band_pass, compute_max_correlation, decode_thumbnail

_MIN_CORRELATION_MARGIN = 0.1
_MAX_COMPARISON_COUNT = 4  # per change: the nearest images may be dark
_MIN_FIRST_TAG_FRACTION = 0.2  # users mark points on the first image, so its tag prevails unless it is rarer than this


def find_orientation_overrides(pages: Sequence[ImagePage]) -> dict[str, int]:
    """Return the right EXIF orientation for each page whose tag would rotate an unchanged scene."""
    readable = [page for page in pages if not page.error_message]
    runs = [list(run) for _, run in groupby(readable, _get_tag)]
    segments = [list(run) for run in runs[:1]]  # in each, the camera stays fixed
    for before, after in pairwise(runs):
        if _is_camera_fixed(before, after):
            segments[-1] += after
        else:
            segments.append(list(after))
    overrides: dict[str, int] = {}
    for segment in segments:
        counts = Counter(_get_tag(page) for page in segment)
        orientation = _get_tag(segment[0])
        if counts[orientation] < _MIN_FIRST_TAG_FRACTION * len(segment):
            orientation = counts.most_common(1)[0][0]
        overrides |= {
            page.name: _find_override_code(page, orientation) for page in segment if _get_tag(page) != orientation
        }
    return overrides


def _get_tag(page: ImagePage) -> Orientation:
    return page.exif.decoder_orientation if page.format == "heic" else page.exif.orientation


def _find_override_code(page: ImagePage, orientation: Orientation) -> int:
    """Return the EXIF orientation that turns the decoder's output into the stored pixels under `orientation`."""
    stored = np.arange(6, dtype=np.uint8).reshape(2, 3)
    decoded, expected = page.exif.decoder_orientation.apply(stored), orientation.apply(stored)
    return next(code for code in range(1, 9) if np.array_equal(Orientation.from_exif(code).apply(decoded), expected))


def _remove_tag(page: ImagePage) -> ImagePage:
    return override_orientation(page, _find_override_code(page, Orientation()))


def _is_camera_fixed(before: Sequence[ImagePage], after: Sequence[ImagePage]) -> bool:
    """Return whether the images on both sides of a change match better as they are stored than as they are tagged."""
    if _remove_tag(before[-1]).size != _remove_tag(after[0]).size:
        return False
    for attempt in range(min(_MAX_COMPARISON_COUNT, max(len(before), len(after)))):
        distance = attempt**2
        pair = before[max(0, len(before) - 1 - distance)], after[min(distance, len(after) - 1)]
        first, second = (decode_thumbnail(_remove_tag(page)) for page in pair)
        if first is None or second is None:
            continue
        first, second = apply_band_pass(first), apply_band_pass(second)
        as_tagged = _get_tag(pair[0]).apply(first), _get_tag(pair[1]).apply(second)
        margin = _compute_similarity(first, second) - _compute_similarity(*as_tagged)
        if abs(margin) >= _MIN_CORRELATION_MARGIN:
            return margin > 0
    return False


def _compute_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Average the correlations at the best shift and at none. Only the latter tells a symmetric plant from its flip."""
    norm = max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-6)
    return (compute_max_correlation(first, second) + float((first * second).sum()) / norm) / 2
