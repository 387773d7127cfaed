"""Find duplicates and edited copies beside their originals."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePosixPath

import numpy as np

from plantweb.errors import InputError
from plantweb.media.file_types import IMAGE_SUFFIXES
from plantweb.media.images.image_file import ImagePage
from plantweb.media.timeline.similarity import decode_thumbnail

_COPY_MARKER_PATTERN = re.compile(
    r"""(?<=img_)e(?=\d{4}) | (?<![^/])copy\ of\ |
    [-_ ]{1,3} \(? (?:edited|edit|bearbeitet|modifié|editado|copy|kopie|copie|copia)
    \)? (?:\ \(?\d{1,2}\)?|-\d)? $ |
    (?<=\d) [-_ ]{1,3} (?:crop|cropped|resized|annotated) $""",
    re.VERBOSE,
)
_DUPLICATE_WORD_PATTERN = re.compile(r"[ck]op(?:y|ie|ia)")  # file managers also add it when names collide
# Also given to different images whose names collide, and to a series renamed as a whole.
_NUMBER_MARKER_PATTERN = re.compile(r"(?: ?\(\d{1,2}\)|~\d|(?<=\d\d) \d)$")
_MAX_IRREGULAR_FRACTION = 0.25  # of the names: more are a naming scheme of their own
_MAX_COPY_DIFFERENCE_LEVELS = 3  # of 255, in any thumbnail pixel: recompression changes less, a moving tip more


def _remove_suffix(name: str) -> str:
    name = name.lower()
    return name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name


def get_original_stem(name: str) -> str:
    """Return the lower-case path without its suffix and without a marker such as "-edited" or " copy"."""
    return _COPY_MARKER_PATTERN.sub("", _remove_suffix(name))


def find_copies(pages: Sequence[ImagePage]) -> dict[str, str]:
    """Return the name of the original for each of `pages` that is a copy. Each page must be a file of its own."""
    suffix_counts = Counter(PurePosixPath(page.name).suffix.lower() for page in pages)

    def rank_as_original(page: ImagePage) -> tuple[object, ...]:
        path = PurePosixPath(page.name)
        return bool(page.error_message), len(path.stem), -suffix_counts[path.suffix.lower()], page.name

    by_stem, by_time = defaultdict(list), defaultdict(list)
    for page in sorted(pages, key=rank_as_original):
        by_stem[_NUMBER_MARKER_PATTERN.sub("", get_original_stem(page.name))].append(page)
        if page.exif.captured_at:
            by_time[page.exif.captured_at].append(page)
    originals = {}
    for group in by_stem.values():
        by_marker: dict[str, ImagePage] = {}
        for page in group:
            original = by_marker.setdefault(get_original_stem(page.name), page)
            if original is not page and (_is_marked_as_edit(page) or not _have_different_times(original, page)):
                originals[page.name] = original.name
            elif page is not group[0] and len(by_stem) > 1 and _is_numbered_copy(group[0], page):
                originals[page.name] = group[0].name
    if len(by_time) > len(pages) / 2:  # not a stopped clock
        for original, *others in by_time.values():
            if original.name not in originals:
                originals |= {page.name: original.name for page in others if _have_same_bytes(original, page)}
    return originals | _find_renamed_copies([page for page in pages if page.name not in originals])


def _is_marked_as_edit(page: ImagePage) -> bool:
    """Return whether the name has an editor's marker. Such a file may carry the time of the edit."""
    marker = _COPY_MARKER_PATTERN.search(_remove_suffix(page.name))
    return marker is not None and not _DUPLICATE_WORD_PATTERN.search(marker[0])


def _find_renamed_copies(pages: Sequence[ImagePage]) -> dict[str, str]:
    """Return the originals of the few files whose names break the series' scheme, as IMG_0005_v2 or figure do."""
    stems = {page.name: _remove_suffix(page.name) for page in pages}
    schemes = {name: re.sub(r"\d+", "#", stem) for name, stem in stems.items()}
    common_scheme, count = Counter(schemes.values()).most_common(1)[0]
    if count == len(pages) or count < (1 - _MAX_IRREGULAR_FRACTION) * len(pages):
        return {}
    regular = {stems[page.name]: page for page in pages if schemes[page.name] == common_scheme}
    by_time = {time: page for page in regular.values() if (time := _get_rounded_time(page))}
    has_distinct_times = len(by_time) == len(regular)
    originals = {}
    for page in (page for page in pages if schemes[page.name] != common_scheme):
        stem, time = stems[page.name], _get_rounded_time(page)
        prefixes = (stem[: match.start()] for match in re.finditer(r"\D", stem))
        original = next(filter(None, map(regular.get, prefixes)), None)
        if has_distinct_times and time:
            original = by_time.get(time)
        elif original and not has_distinct_times and not _have_same_image(original, page):
            original = None
        if original:
            originals[page.name] = original.name
    return originals


def _get_rounded_time(page: ImagePage) -> datetime | None:
    """Return the capture time without fractions of a second and the UTC offset, which editors drop."""
    return page.exif.captured_at and page.exif.captured_at.replace(tzinfo=None, microsecond=0)


def _have_different_times(first: ImagePage, second: ImagePage) -> bool:
    """Return whether both have capture times that differ."""
    return len({_get_rounded_time(first), _get_rounded_time(second)} - {None}) > 1


def _have_same_bytes(first: ImagePage, second: ImagePage) -> bool:
    try:
        return first.source.size_bytes == second.source.size_bytes and (
            first.source.read_bytes()[:] == second.source.read_bytes()[:]
        )
    except InputError:
        return False


def _is_numbered_copy(original: ImagePage, page: ImagePage) -> bool:
    if original.exif.captured_at and page.exif.captured_at:
        return not _have_different_times(original, page)
    if _NUMBER_MARKER_PATTERN.search(get_original_stem(original.name)):
        return False
    return _have_same_image(original, page)


def _have_same_image(original: ImagePage, page: ImagePage) -> bool:
    first, second = decode_thumbnail(original), decode_thumbnail(page)
    return first is not None and second is not None and np.abs(first - second).max() <= _MAX_COPY_DIFFERENCE_LEVELS
