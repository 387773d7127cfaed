"""Find the size to which root scans of different sizes are padded, and reject images that are no such scan."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import prod
from pathlib import PurePosixPath
from statistics import median_low

from plantweb.errors import InputError
from plantweb.media.image_transforms import ImageSize
from plantweb.media.images.image_file import ImagePage

_MAX_AREA_STEP_RATIO = 4  # between consecutive scans: the selected area may grow with the roots, but gradually
_MAX_SIMILAR_SIDE_RATIO = 1.2  # an image this close to the typical size is a scan, whatever its name or shape
_MAX_ROTATED_SIDE_RATIO = 1.05  # of a rotated image's transposed size to the typical size
_RESIZE_ROUNDING_PX = 1


def find_padded_size(pages: Sequence[ImagePage]) -> ImageSize | None:
    """Return the largest width and height of the readable `pages`, or None if they have one size."""
    sizes = {page.size for page in pages if not page.error_message}
    return (max(width for width, _ in sizes), max(height for _, height in sizes)) if len(sizes) > 1 else None


def check_scan_sizes(pages: Sequence[ImagePage]) -> None:
    """Raise InputError for a page whose size a different scan area does not explain. `pages` are in time order."""
    pages = [page for page in pages if not page.error_message]
    median_size = median_low(page.size[0] for page in pages), median_low(page.size[1] for page in pages)
    typical_size = min((page.size for page in pages), key=lambda size: _compute_side_ratio(size, median_size))
    has_fixed_size = 2 * sum(page.size == typical_size for page in pages) > len(pages)
    name_pattern_counts = Counter(map(_get_name_pattern, pages))
    common_pattern, common_pattern_count = name_pattern_counts.most_common(1)[0]
    for page in pages:
        if _compute_side_ratio(page.size, typical_size) <= _MAX_SIMILAR_SIDE_RATIO:
            continue
        if _compute_side_ratio((page.size[1], page.size[0]), typical_size) <= _MAX_ROTATED_SIDE_RATIO:
            raise _make_size_error(page, typical_size, "seems rotated by 90 degrees: rotate it to match")
        if 2 * common_pattern_count > len(pages) and _get_name_pattern(page) != common_pattern:
            raise _make_size_error(page, typical_size, "is named unlike them: remove it")
        if has_fixed_size and _has_same_aspect_ratio(page.size, typical_size):
            raise _make_size_error(page, typical_size, "seems to have another resolution: resize or remove it")
    for pair in pairwise(pages):
        smaller_area, larger_area = sorted(prod(page.size) for page in pair)
        if larger_area >= _MAX_AREA_STEP_RATIO * smaller_area:
            neighbor, outlier = sorted(pair, key=lambda page: _compute_side_ratio(page.size, typical_size))
            raise _make_size_error(outlier, neighbor.size, "seems to be no scan of the series: remove it")


def _get_name_pattern(page: ImagePage) -> str:
    return re.sub(r"\d+", "0", PurePosixPath(page.source.name).stem.lower())


def _compute_side_ratio(first: ImageSize, second: ImageSize) -> float:
    """Return the larger of the factors by which the widths and the heights differ, at least 1."""
    return max(max(sides) / min(sides) for sides in zip(first, second, strict=True))


def _has_same_aspect_ratio(first: ImageSize, second: ImageSize) -> bool:
    return abs(first[0] * second[1] - first[1] * second[0]) <= _RESIZE_ROUNDING_PX * max(*first, *second)


def _make_size_error(page: ImagePage, expected_size: ImageSize, cause: str) -> InputError:
    return InputError(
        f"{page.name} is {page.size[0]} x {page.size[1]} pixels among scans of about {expected_size[0]} x "
        f"{expected_size[1]}, and {cause}, or pass --assume every-frame to keep it."
    )
