"""Open a recording of any supported type as `Frames`, with a new timeline or a stored one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from plantweb.errors import InputError
from plantweb.limits import get_limits
from plantweb.media.file_types import (
    IMAGE_FORMATS_TEXT,
    SIGNATURE_BYTES,
    VIDEO_FORMATS_TEXT,
    detect_image_format,
    has_zip_signature,
)
from plantweb.media.frames import Frames
from plantweb.media.images.sources import ImageListing, ImageSource, scan_directory, scan_zip
from plantweb.media.video.cadence import detect_capture_sequence
from plantweb.media.video.reader import VideoFrames
from plantweb.media.video.signatures import probe_video_file
from plantweb.model.timeline import Timeline, TimelineOptions, edit_timeline, normalize_capture_steps
lazy from plantweb.media.images.image_sequence import ImageSequenceFrames, read_sequence_pages
lazy from plantweb.media.timeline.resolver import resolve_timeline

_PAGE_SUFFIX_PATTERN = re.compile(r" \(page \d+\)$")


def open_frames(path: Path, *, keep_unreadable: bool = False) -> Frames:
    """Open a video, an image, or a directory or ZIP of images. The type is detected by content, not by suffix.

    With `keep_unreadable`, a damaged image retains its index, and raises InputError only when its pixels are accessed.
    """
    return open_with_new_timeline(path, TimelineOptions(), keep_unreadable=keep_unreadable)[0]


def open_with_new_timeline(
    path: Path, options: TimelineOptions, *, keep_unreadable: bool = True
) -> tuple[Frames, Timeline]:
    """Resolve the timeline of `path`, and return its frames with it."""
    with _translate_file_errors(path):
        _check_file(path)
        video_file = probe_video_file(path) if path.is_file() else None
        listing = None if video_file else _list_images(path)
    if video_file:
        video = VideoFrames(video_file)
        timeline = _resolve_video_timeline(video, options)
        return _select_video_frames(video, timeline), timeline
    assert listing is not None
    if options.files is None:
        sources, findings = listing.sources, listing.findings
    else:
        sources, findings = _select_sources(listing.sources, options.files), ()
    pages = read_sequence_pages(sources, keep_unreadable=keep_unreadable)
    timeline = resolve_timeline(pages, options)
    timeline = replace(timeline, findings=(*timeline.findings, *findings))
    return ImageSequenceFrames(pages, timeline), timeline


def open_with_stored_timeline(path: Path, timeline: Timeline) -> Frames:
    """Return exactly the frames of `timeline`, whatever a new reading of `path` would give."""
    with _translate_file_errors(path):
        _check_file(path)
        if timeline.names is None:
            video_file = probe_video_file(path) if path.is_file() else None
            if video_file is None:
                raise InputError(f"{path.name} is no longer a video: restore it, or add the recording again.")
            return _select_video_frames(VideoFrames(video_file), timeline)
        sources = _find_stored_sources(path, list(map(get_page_file_name, timeline.names)))
    pages = read_sequence_pages(sources, keep_unreadable=True, raw_pages=timeline.has_raw_pages)
    return ImageSequenceFrames(pages, timeline)


def get_page_file_name(page_name: str) -> str:
    """Return the name of the file that holds the frame `page_name`, which may be a page of a TIFF."""
    return _PAGE_SUFFIX_PATTERN.sub("", page_name)


@contextmanager
def _translate_file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path.name} cannot be opened ({error.strerror}): check the file.") from error


def _check_file(path: Path) -> None:
    if path.is_dir():
        return
    if not path.is_file():
        raise InputError(f"There is no file or folder called {path.name}: check the name.")
    get_limits().check("file_bytes", size_bytes := path.stat().st_size, "This file", "shorten or split the recording")
    if not size_bytes:
        raise InputError("This file is empty: copy it again from the camera.")


def _read_signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(SIGNATURE_BYTES)


def _list_images(path: Path) -> ImageListing:
    if path.is_dir():
        return scan_directory(path)
    if has_zip_signature(signature := _read_signature(path)):
        return scan_zip(path)
    if detect_image_format(signature):
        return ImageListing([ImageSource.from_path(path.name, path)])
    raise InputError(
        f"This file is not a recording: choose a video ({VIDEO_FORMATS_TEXT}), "
        f"photos ({IMAGE_FORMATS_TEXT}) or a ZIP of photos."
    )


def _select_sources(sources: Sequence[ImageSource], names: Sequence[str]) -> list[ImageSource]:
    sources_by_name = {source.name: source for source in sources}
    file_names = list(dict.fromkeys(map(get_page_file_name, names)))
    if not file_names:
        raise InputError("No image is selected: choose at least one.")
    for name in file_names:
        if name not in sources_by_name:
            raise InputError(f"{name} is missing from the recording's files: restore it.")
    return [sources_by_name[name] for name in file_names]


def _find_stored_sources(path: Path, names: Sequence[str]) -> list[ImageSource]:
    if path.is_dir():
        # Not from a listing, whose rules may differ from those of the version that stored `names`.
        files = ((name, path / name) for name in set(names) if not Path(name).anchor and ".." not in Path(name).parts)
        return _select_sources([ImageSource.from_path(name, file) for name, file in files if file.is_file()], names)
    if has_zip_signature(_read_signature(path)):
        return _select_sources(scan_zip(path).sources, names)
    return [ImageSource.from_path(names[0], path)]  # a linked file may have been renamed


def _resolve_video_timeline(video: VideoFrames, options: TimelineOptions) -> Timeline:
    timeline, table = Timeline(len(video)), options.table
    # A table's frame numbers are the container's, and a table with a time for each of those means them all.
    is_listed = table is not None and (table.frames is not None or len(table.times_s or ()) == len(video))
    if not is_listed and "every-frame" not in options.assumptions and (sequence := detect_capture_sequence(video)):
        timeline = Timeline(
            len(sequence.source_indices),
            source_frames=None if len(sequence.source_indices) == len(video) else sequence.source_indices,
            capture_steps=normalize_capture_steps(sequence.steps),
            findings=sequence.findings,
        )
    return edit_timeline(timeline, table.build_edit(timeline)) if table else timeline


def _select_video_frames(video: VideoFrames, timeline: Timeline) -> VideoFrames:
    if timeline.source_frames:
        if not 0 <= min(timeline.source_frames) <= max(timeline.source_frames) < len(video):
            raise InputError(f"This video has only {len(video)} of the frames that were stored: add it again.")
        video = video.select(timeline.source_frames)
    video.times_s = None if timeline.times_s is None else np.array(timeline.times_s)
    return video
