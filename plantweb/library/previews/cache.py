"""The disk cache of JPEG previews for the viewer.

A preview is rendered when it is first requested. An idle-priority process prefetches the rest.
"""

import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from plantweb.diagnostics import report_error
from plantweb.errors import InputError
from plantweb.library.previews.renderer import (
    PixelBox,
    close_frame_reader,
    get_preview_path,
    is_preview_cached,
    render_frame_region,
    render_preview,
    render_preview_range,
)
from plantweb.library.storage.decoder_failures import record_decoder_failures
from plantweb.library.storage.recordings import Recording
from plantweb.media.encoding import encode_jpeg
from plantweb.media.image_transforms import fit_to_long_side
from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.task_queue import Task

MAX_REGION_LONG_SIDE_PX = 4096  # more than a screen shows at once
# After each batch, the prefetch switches to the most recently viewed recording. A batch takes a second or two.
PREFETCH_BATCH_PIXELS = 200_000_000
MIN_PREFETCH_BATCH_FRAMES = 4  # enough images to decode in parallel
PREFETCH_POLL_INTERVAL_S = 2.0  # while the prefetch is paused
BACKGROUND_NICENESS = 19
BACKGROUND_STALL_TIMEOUT_S = 600.0  # the process gets almost no CPU time on a busy computer, and no user waits for it
PREFETCH_POOL = PoolSettings(niceness=BACKGROUND_NICENESS, stall_timeout_s=BACKGROUND_STALL_TIMEOUT_S, idle_timeout_s=0)


class PreviewCache:
    """The previews in `directory`, with a subdirectory for each recording. Thread-safe."""

    def __init__(self, directory: Path, decoder_pool: ProcessPool, log_directory: Path) -> None:
        self._directory, self._decoder_pool, self._log_directory = directory, decoder_pool, log_directory
        directory.mkdir(exist_ok=True)
        self._recording_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._prefetch_pool = ProcessPool(PREFETCH_POOL, log_directory)
        self._prefetch_lock = threading.Lock()
        self._prefetch_queue: dict[str, Recording] = {}  # by id, with the most recently viewed last
        self._next_prefetch_index: dict[Path, int] = {}  # by preview directory
        self._has_prefetch_task = False
        self._should_pause: Callable[[], bool] = lambda: False
        self._closed = threading.Event()

    def start_prefetch(self, command: Sequence[str], should_pause: Callable[[], bool]) -> None:
        """Begin to prefetch, in a process that `command` starts. No batch begins while `should_pause()` is true."""
        self._should_pause = should_pause
        self._prefetch_pool.start(command)

    def schedule_prefetch(self, recording: Recording) -> None:
        """Render the recording's missing previews in the background, before those of other recordings."""
        with self._prefetch_lock:
            if self._next_prefetch_index.get(self._get_directory(recording), 0) < _count_previews(recording):
                self._prefetch_queue.pop(recording.id, None)
                self._prefetch_queue[recording.id] = recording
                if not self._has_prefetch_task:
                    self._has_prefetch_task = True
                    self._prefetch_pool.submit(task := Task(), partial(self._prefetch_all, task))

    def get_preview(self, recording: Recording, index: int, flipped: bool) -> bytes:
        """Return the JPEG preview of frame `index`, flipped vertically if `flipped`."""
        _check_frame_index(recording, index)
        if index > recording.clip.first_readable_frame:  # a request for that frame alone is for a thumbnail in a list
            self.schedule_prefetch(recording)
        index = min(index, _count_previews(recording) - 1)
        jpeg = self._read_cached(recording, index) or self._render_preview(recording, index)
        if flipped:
            image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
            assert image is not None
            return encode_jpeg(cv2.flip(image, 0))
        return jpeg

    def render_region(self, recording: Recording, index: int, box: PixelBox, long_side: int, flipped: bool) -> bytes:
        """Return a JPEG of `box` in the displayed frame `index`, at most `long_side` pixels long.

        Regions are not cached: they would be many times the size of the recording, and the browser caches them.
        """
        _check_frame_index(recording, index)
        (left, top, right, bottom), clip = box, recording.clip
        if not (0 <= left < right <= clip.width and 0 <= top < bottom <= clip.height and long_side > 0):
            raise InputError(f"The region {box} lies outside the {clip.width} x {clip.height} px image.")
        stored_box = (left, clip.height - bottom, right, clip.height - top) if flipped else box
        size = fit_to_long_side((right - left, bottom - top), min(long_side, MAX_REGION_LONG_SIDE_PX))
        with self._recording_locks[recording.id], record_decoder_failures(recording, f"detail {index}"):
            return self._decoder_pool.call(
                render_frame_region, recording, index, stored_box, size, flipped, affinity_key=recording.id
            )

    def remove(self, recording: Recording) -> None:
        """Stop prefetching the recording, close its decoders, and delete its previews."""
        with self._prefetch_lock:
            self._prefetch_queue.pop(recording.id, None)
            self._next_prefetch_index.pop(self._get_directory(recording), None)  # it may be restored
        self._decoder_pool.call_on_idle_processes(close_frame_reader, recording.id)
        for _ in range(2):  # a preview that is being written can make the first attempt fail
            shutil.rmtree(self._directory / recording.id, ignore_errors=True)

    def close(self) -> None:
        """Stop the prefetch."""
        self._closed.set()
        self._prefetch_pool.close()

    def _read_cached(self, recording: Recording, index: int) -> bytes | None:
        with suppress(FileNotFoundError):
            return get_preview_path(self._get_directory(recording), index).read_bytes()
        return None

    def _render_preview(self, recording: Recording, index: int) -> bytes:
        # A video has one decoder, whereas the images of a series are decoded in parallel.
        with nullcontext() if recording.clip.names else self._recording_locks[recording.id]:
            if jpeg := self._read_cached(recording, index):
                return jpeg
            with record_decoder_failures(recording, f"preview {index}"):
                return self._decoder_pool.call(
                    render_preview, recording, index, self._ensure_directory(recording), affinity_key=recording.id
                )

    def _ensure_directory(self, recording: Recording) -> Path:
        with suppress(OSError):  # on a full disk, previews are shown without being stored
            if recording.directory.exists():
                self._get_directory(recording).mkdir(parents=True, exist_ok=True)
        return self._get_directory(recording)

    def _get_directory(self, recording: Recording) -> Path:
        """Return the directory of the previews, which differs for each selection of frames."""
        return self._directory / recording.id / recording.clip.selection_digest

    def _prefetch_all(self, task: Task) -> None:
        while not self._closed.is_set():
            with self._prefetch_lock:
                if not self._prefetch_queue:
                    self._has_prefetch_task = False
                    return
                recording = next(reversed(self._prefetch_queue.values()))
            if self._should_pause():
                self._closed.wait(PREFETCH_POLL_INTERVAL_S)
                continue
            next_index = _count_previews(recording)  # after any failure, the rest is rendered on demand
            try:
                with suppress(InputError, OSError):  # a request for the frame will report it
                    next_index = self._prefetch_batch(task, recording)
            except Exception as error:
                report_error(error, self._log_directory, f"The previews of recording {recording.id} failed")
            self._advance_prefetch(recording, next_index)

    def _prefetch_batch(self, task: Task, recording: Recording) -> int:
        """Store the next batch of missing previews, and return the index of the frame after it."""
        directory, clip, preview_count = self._ensure_directory(recording), recording.clip, _count_previews(recording)
        remaining_indices = range(self._next_prefetch_index.get(self._get_directory(recording), 0), preview_count)
        first = next((index for index in remaining_indices if not is_preview_cached(directory, index)), preview_count)
        batch_size = max(PREFETCH_BATCH_PIXELS // (clip.width * clip.height), MIN_PREFETCH_BATCH_FRAMES)
        stop = min(first + batch_size, preview_count)
        if first < stop:
            with record_decoder_failures(recording, "previews"):
                task.call(render_preview_range, recording, first, stop - 1, directory)
        return stop

    def _advance_prefetch(self, recording: Recording, next_index: int) -> None:
        with self._prefetch_lock:
            self._next_prefetch_index[self._get_directory(recording)] = max(
                next_index, self._next_prefetch_index.get(self._get_directory(recording), 0)
            )
            if next_index == _count_previews(recording):
                self._prefetch_queue.pop(recording.id, None)


def _count_previews(recording: Recording) -> int:
    """Return the number of distinct previews. All frames of an imported table show the same background."""
    return recording.clip.frames if recording.clip.pictures else 1


def _check_frame_index(recording: Recording, index: int) -> None:
    if not 0 <= index < recording.clip.frames:
        raise InputError(f"There is no frame {index}; this recording has 0 to {recording.clip.frames - 1}.")
