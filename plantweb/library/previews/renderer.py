"""Render previews and zoomed regions in a worker process, which keeps its latest recordings open."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from cachetools import LRUCache

from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.library.storage.quota import check_free_disk_space
from plantweb.library.storage.recordings import Recording
from plantweb.limits import LimitError
from plantweb.media.encoding import encode_jpeg
from plantweb.media.frames import Frame, Frames
from plantweb.media.image_transforms import ImageSize, fit_to_long_side, resize_image
from plantweb.media.video.reader import VideoFrames

# 1280 px fills a laptop's viewer, and a browser decodes it in a few milliseconds. Roots are finer than shoots.
PREVIEW_LONG_SIDE_PX = {"shoots": 1280, "roots": 1920}
SEEK_WINDOW_FRAMES = 8  # decoding this many frames around the requested one is cheaper than seeking again
MAX_OPEN_RECORDINGS = 2  # an open 4K decoder, or a decoded scan, holds some hundreds of megabytes

PixelBox = tuple[int, int, int, int]  # left, top, right, bottom; right and bottom are exclusive


class _FrameReader:
    """An open recording. It retains its position in a video, so that the next frame needs no seek."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.cached_frame: Frame | None = None
        self.next_index: int | None = None
        self._stream: Iterator[Frame] | None = None

    @cached_property
    def frames(self) -> Frames:
        """The frames of the recording's stored timeline."""
        return self.recording.open_frames()

    def iter_range(self, first: int, last: int) -> Iterator[Frame]:
        """Yield frames `first` to `last` inclusive, preceded in a video by up to `SEEK_WINDOW_FRAMES` earlier ones."""
        if not isinstance(self.frames, VideoFrames):
            yield from self.frames.read(first, last + 1) if last > first else [self.frames[first]]
            return
        stream, self._stream = self._stream, None  # discarded if reading fails
        if stream is None or self.next_index is None or not 0 <= first - self.next_index <= SEEK_WINDOW_FRAMES:
            self.next_index = max(first - SEEK_WINDOW_FRAMES, 0)
            stream = self.frames.read(self.next_index)
        while self.next_index <= last:
            self.next_index += 1
            yield next(stream)
        self._stream = stream


_reader_cache: LRUCache[str, _FrameReader] = LRUCache(MAX_OPEN_RECORDINGS)
_reader_cache_lock = threading.Lock()


def render_preview(recording: Recording, index: int, cache_directory: Path) -> bytes:
    """Return frame `index` as a JPEG, and store it in `cache_directory` if the disk has space."""
    reader, last, requested_jpeg = _get_frame_reader(recording), index, b""
    if isinstance(reader.frames, VideoFrames) and reader.next_index is None:
        # A viewer requests these next, and in a class the video would be closed again by then.
        last = min(index + SEEK_WINDOW_FRAMES, len(reader.frames) - 1)
    try:
        for frame in reader.iter_range(index, last):
            if frame.index == index or not is_preview_cached(cache_directory, frame.index):
                jpeg = _encode_preview(recording, frame)
                requested_jpeg = jpeg if frame.index == index else requested_jpeg
                with suppress(OSError):
                    _write_preview(jpeg, frame.index, cache_directory)
    except InputError:
        if not requested_jpeg:
            raise
    return requested_jpeg


def render_preview_range(recording: Recording, first: int, last: int, cache_directory: Path) -> None:
    """Store the missing previews of frames `first` to `last` inclusive in `cache_directory`."""
    for frame in _get_frame_reader(recording).iter_range(first, last):
        if not is_preview_cached(cache_directory, frame.index):
            with suppress(InputError):  # an unreadable image is reported when it is requested
                _write_preview(_encode_preview(recording, frame), frame.index, cache_directory)


def render_frame_region(recording: Recording, index: int, box: PixelBox, size: ImageSize, flipped: bool) -> bytes:
    """Return a JPEG of `box` in frame `index`, resized to `size`. The decoded frame is retained, for panning."""
    reader = _get_frame_reader(recording)
    if reader.cached_frame is None or reader.cached_frame.index != index:
        *_, reader.cached_frame = reader.iter_range(index, index)
    region = resize_image(reader.cached_frame.region(*box), size)
    return encode_jpeg(cv2.flip(region, 0) if flipped else region)


def close_frame_reader(recording_id: str) -> None:
    """Release the recording's file, if this process has it open."""
    with _reader_cache_lock:
        _reader_cache.pop(recording_id, None)


def get_preview_path(cache_directory: Path, index: int) -> Path:
    """Return the path of the preview of frame `index`."""
    return cache_directory / f"{index}.jpg"


def is_preview_cached(cache_directory: Path, index: int) -> bool:
    """Return whether the preview is stored. Previews are not synced to disk, so a power cut can leave one empty."""
    path = get_preview_path(cache_directory, index)
    return path.exists() and path.stat().st_size > 0


def _get_frame_reader(recording: Recording) -> _FrameReader:
    recording.check_source_unchanged()
    with _reader_cache_lock:
        reader = _reader_cache.get(recording.id)
        if reader is None or (reader.recording.source, reader.recording.clip.selection_digest) != (
            recording.source,
            recording.clip.selection_digest,
        ):
            reader = _reader_cache[recording.id] = _FrameReader(recording)
        return reader


def _encode_preview(recording: Recording, frame: Frame) -> bytes:
    long_side = PREVIEW_LONG_SIDE_PX[recording.setup.kind]
    try:
        return encode_jpeg(frame.rgb(long_side))
    except InputError as error:
        if recording.setup.kind == "roots" or isinstance(error, LimitError):
            raise
    # Shoot trackers see an unreadable frame as black, and playback must continue through it.
    width, height = fit_to_long_side((recording.clip.width, recording.clip.height), long_side)
    return encode_jpeg(np.zeros((height, width, 3), np.uint8))


def _write_preview(jpeg: bytes, index: int, cache_directory: Path) -> None:
    check_free_disk_space(cache_directory, len(jpeg))
    # Windows refuses to replace a file that is being read; it is then the same image.
    with suppress(PermissionError), write_atomically(get_preview_path(cache_directory, index), durable=False) as file:
        file.write(jpeg)
