"""Resolve the timeline of an input from all its evidence. Nothing else decides an order or a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from plantweb.media.images.image_file import ImagePage
from plantweb.media.images.image_sequence import override_orientation
from plantweb.media.images.timestamps import parse_capture_time
from plantweb.media.timeline.copies import find_copies, get_original_stem
from plantweb.media.timeline.evidence import ImageEvidence, convert_to_seconds, format_names
from plantweb.media.timeline.grouping import find_series_groups
from plantweb.media.timeline.ordering import order_images
from plantweb.media.timeline.orientation import find_orientation_overrides
from plantweb.media.timeline.scan_sizes import check_scan_sizes, find_padded_size
from plantweb.media.timeline.similarity import are_images_unrelated, count_alternating_subjects, decode_thumbnail
from plantweb.model.findings import Finding
from plantweb.model.timeline import (
    AmbiguousTimelineError,
    SeriesGroup,
    SeveralSeriesError,
    Timeline,
    TimelineOptions,
    edit_timeline,
    normalize_capture_steps,
)

# Different plants are photographed in one session, so images this far apart are a series however unlike they are.
_MIN_SERIES_STEP_S = 6 * 3600
_SEVERAL_SERIES_ADVICE = "track each separately, or pass --assume one-series"


def resolve_timeline(pages: Sequence[ImagePage], options: TimelineOptions) -> Timeline:
    """Return the timeline of a series of images. Raise AmbiguousTimelineError or SeveralSeriesError."""
    table = options.table
    if table and table.files:
        timeline = _resolve_listed_files(pages, table.match_files([page.name for page in pages]), options)
    else:
        timeline = _resolve_order(pages, options)
    if table:
        timeline = edit_timeline(timeline, table.build_edit(timeline))
    pages_by_name = {page.name: page for page in pages}
    ordered = [pages_by_name[name] for name in timeline.names or ()]
    if overrides := find_orientation_overrides(ordered):
        message = f"The orientation tag of {format_names(list(overrides))} is ignored, because the camera did not turn."
        findings = (*timeline.findings, Finding("input", message, "info"))
        timeline = replace(timeline, orientations=tuple(overrides.items()), findings=findings)
        ordered = [
            override_orientation(page, overrides[page.name]) if page.name in overrides else page for page in ordered
        ]
    if not table and "one-series" not in options.assumptions:
        _check_images_related(ordered, timeline)
    if options.allow_padding and (padded_size := find_padded_size(ordered)):
        if "every-frame" not in options.assumptions:
            check_scan_sizes(ordered)
        message = (
            f"The scans differ in size, so each is padded to {padded_size[0]} x {padded_size[1]} px at its right and "
            "bottom, with its median colour. They are assumed to have one resolution."
        )
        findings = (*timeline.findings, Finding("input", message, "info"))
        timeline = replace(timeline, padded_size=padded_size, findings=findings)
    timeline = replace(timeline, unreadable_names=_find_unreadable_names(ordered))
    notes = dict.fromkeys(page.note for page in ordered if page.note)
    return replace(timeline, findings=(*timeline.findings, *(Finding("input", note, "info") for note in notes)))


def _find_unreadable_names(pages: Sequence[ImagePage]) -> tuple[str, ...]:
    """Return the pages with a damaged header, and those before the first one that decodes, which is shown first."""
    undecodable_count = 0
    while undecodable_count < len(pages) - 1 and decode_thumbnail(pages[undecodable_count]) is None:
        undecodable_count += 1
    return tuple(page.name for index, page in enumerate(pages) if page.error_message or index < undecodable_count)


def _resolve_listed_files(pages: Sequence[ImagePage], names: Sequence[str], options: TimelineOptions) -> Timeline:
    """Return a timeline of exactly `names`. The table sets the order, so an ambiguous one is no error."""
    listed = set(names)
    images = [_collect_evidence(page) for page in pages if page.name in listed]
    try:
        timeline = _order_series(images, options)
    except AmbiguousTimelineError:
        timeline = None
    if timeline is None or timeline.frame_count < len(images):
        timeline = Timeline(len(images), tuple(names))
    if omitted := [page.name for page in pages if page.name not in listed]:
        finding = Finding("input", f"Left out, because the timeline does not list them: {', '.join(omitted)}.", "info")
        timeline = replace(timeline, findings=(*timeline.findings, finding))
    return timeline


def _resolve_order(pages: Sequence[ImagePage], options: TimelineOptions) -> Timeline:
    file_count = len({page.source.name for page in pages})
    if file_count == 1:
        return _resolve_stack(pages)
    has_stacks = file_count < len(pages)
    copies = {} if has_stacks or "every-frame" in options.assumptions else find_copies(pages)
    images = [_collect_evidence(page) for page in pages if page.name not in copies]
    if "one-series" not in options.assumptions and (groups := find_series_groups(images)):
        labels = format_names([group.label for group in groups])
        raise SeveralSeriesError(
            f"This input holds {len(groups)} series that cover the same time ({labels}): {_SEVERAL_SERIES_ADVICE}.",
            groups,
        )
    timeline = _order_series(images, options)
    if not copies:
        return timeline
    pairs = ", ".join(f"{name} (of {original})" for name, original in sorted(copies.items()))
    return replace(timeline, findings=(*timeline.findings, Finding("input", f"Left out as copies: {pairs}.", "info")))


def _collect_evidence(page: ImagePage) -> ImageEvidence:
    stem = get_original_stem(page.source.name)
    return ImageEvidence(page.name, stem, page.exif.captured_at, page.exif.modified_at, not page.error_message)


def _order_series(images: Sequence[ImageEvidence], options: TimelineOptions) -> Timeline:
    ordering = order_images(images, options)
    return Timeline(
        len(ordering.indices),
        tuple(images[index].name for index in ordering.indices),
        times_s=ordering.get_relative_times_s(),
        capture_steps=None
        if ordering.capture_steps is None
        else normalize_capture_steps(ordering.capture_steps.tolist()),
        findings=ordering.findings,
    )


def _resolve_stack(pages: Sequence[ImagePage]) -> Timeline:
    """Return the timeline of one file, whose pages keep their order."""
    timeline = Timeline(len(pages), tuple(page.name for page in pages))
    candidates = (
        [float("nan") if page.elapsed_s is None else page.elapsed_s for page in pages],
        convert_to_seconds([page.exif.captured_at for page in pages])[0].tolist(),
        convert_to_seconds([page.exif.modified_at for page in pages])[0].tolist(),
    )
    if len(pages) == 1:
        has_time = pages[0].exif.captured_at or pages[0].exif.modified_at or parse_capture_time(pages[0].name)
        return replace(timeline, times_s=(0.0,) if has_time else None)
    for times_s in candidates:
        if all(earlier < later for earlier, later in pairwise(times_s)):
            return replace(timeline, times_s=tuple(round(time_s - times_s[0], 6) for time_s in times_s))
    return timeline


def _check_images_related(pages: Sequence[ImagePage], timeline: Timeline) -> None:
    names = [page.name for page in pages]
    if len({page.source.name for page in pages}) < len(pages):
        return
    if timeline.times_s and (count := count_alternating_subjects(pages, timeline.times_s)) > 1:
        raise SeveralSeriesError(
            f"The images show {count} separate subjects in turn ({format_names(names[:count])}), and not one series: "
            f"{_SEVERAL_SERIES_ADVICE}.",
            [SeriesGroup(PurePosixPath(names[index]).stem, tuple(names[index::count])) for index in range(count)],
        )
    if timeline.times_s and timeline.times_s[-1] >= _MIN_SERIES_STEP_S * (len(pages) - 1):
        return
    if are_images_unrelated(pages):
        raise SeveralSeriesError(
            f"The images {format_names(names)} look unrelated, like separate plants and not one series: "
            f"{_SEVERAL_SERIES_ADVICE}.",
            [SeriesGroup(name.rpartition(".")[0] or name, (name,)) for name in names],
        )
