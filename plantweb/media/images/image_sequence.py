"""`Frames` for a sequence of image files."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from math import gcd

import cv2
import numpy as np

from plantweb.errors import InputError
from plantweb.limits import LimitError, get_limits
from plantweb.media.frames import Frame, Frames
from plantweb.media.image_transforms import ImageSize, Orientation, fit_to_long_side, pad_image, resize_image
from plantweb.media.images.exif import ExifMetadata
from plantweb.media.images.image_file import ImagePage, read_image_pages
from plantweb.media.images.levels import LevelScaler
from plantweb.media.images.resolution import read_stated_resolution
from plantweb.media.images.sources import ImageSource
from plantweb.model.scale_proposals import StatedResolution
from plantweb.model.timeline import Timeline
from plantweb.workers.threads import count_available_cores, get_thread_limit

MAX_PREFETCH_BYTES = 400 << 20  # of prefetched images: two full-size root scans
MAX_DECODER_THREADS = 8


class ImageFrame(Frame):
    """A frame that is decoded on first access, so an unreadable image raises there and iteration continues."""

    def __init__(
        self, index: int, page: ImagePage, size: ImageSize, decode: Callable[[ImagePage, int], np.ndarray]
    ) -> None:
        self.index = index
        self.requested_reduction: int | None = None
        self._page = page
        self._size = size  # at least that of `page`, which is padded to it
        self._decode = decode
        self._prefetched: tuple[int, Future[np.ndarray]] | None = None
        self._decoded: tuple[int, np.ndarray] | None = None

    def prefetch(self, pool: ThreadPoolExecutor, reduction: int) -> None:
        """Start decoding in `pool`, downscaled by `reduction` if the format supports that."""
        if self._page.format != "jpeg":
            reduction = 1
        self._prefetched = reduction, pool.submit(self._decode_padded, reduction)

    def _decode_padded(self, reduction: int) -> np.ndarray:
        """Return the padded image, downscaled by the largest divisor of `reduction` that leaves no remainder."""
        reduction = gcd(reduction, *self._page.size, *self._size)
        image = self._decode(self._page, reduction)
        return pad_image(image, (self._size[0] // reduction, self._size[1] // reduction))

    def _get_image(self, reduction: int) -> np.ndarray:
        """Return the image, downscaled by at most `reduction`."""
        self.requested_reduction = min(reduction, self.requested_reduction or reduction)
        if self._decoded is None or self._decoded[0] > reduction:
            if self._prefetched and self._prefetched[0] <= reduction:
                self._decoded = self._prefetched[0], self._prefetched[1].result()
            else:
                self._decoded = reduction, self._decode_padded(reduction)
        return self._decoded[1]

    def _get_resized_image(self, long_side: int | None) -> np.ndarray:
        size = fit_to_long_side(self._size, long_side)
        return resize_image(self._get_image(replace(self._page, size=self._size).select_reduction(size)), size)

    def rgb(self, long_side: int | None = None) -> np.ndarray:
        return _to_rgb(self._get_resized_image(long_side))

    def grey(self, long_side: int | None = None) -> np.ndarray:
        image = self._get_resized_image(long_side)
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        region = self._get_image(1)[top:bottom, left:right]
        return _to_rgb(region) if region.size else np.empty((*region.shape[:2], 3), np.uint8)


def _to_rgb(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)


def override_orientation(page: ImagePage, code: int) -> ImagePage:
    """Return `page` with the EXIF orientation `code` in place of its own."""
    orientation = Orientation.from_exif(code)
    size = orientation.transform_size(page.exif.orientation.transform_size(page.size))
    return replace(page, size=size, exif=page.exif._replace(orientation=orientation))


def read_sequence_pages(
    sources: Sequence[ImageSource], *, keep_unreadable: bool, raw_pages: bool = False
) -> list[ImagePage]:
    """Read the headers of `sources`. With `keep_unreadable`, a damaged file gives a page with an `error_message`."""
    pages: list[ImagePage] = []
    for source_index, source in enumerate(sources):
        try:
            pages += read_image_pages(source, raw_pages=raw_pages)
        except InputError as error:
            if not keep_unreadable or isinstance(error, LimitError):
                raise
            pages.append(ImagePage(source, "", (0, 0), ExifMetadata(), error_message=str(error)))
        get_limits().check("frames", len(pages) + len(sources) - source_index - 1, "This series", "use fewer photos")
    return pages


class ImageSequenceFrames(Frames):
    """The `pages` that `timeline` names, in its order. They must have one size, or fit in its `padded_size`."""

    seek_cost_frames = 2  # a new read only discards the few images that the last one prefetched

    def __init__(self, pages: Sequence[ImagePage], timeline: Timeline) -> None:
        pages_by_name = {page.name: page for page in pages}
        self.names = list(timeline.names or ())
        self.times_s = None if timeline.times_s is None else np.array(timeline.times_s)
        if missing := [name for name in self.names if name not in pages_by_name]:
            raise InputError(f"{missing[0]} is missing from the recording's files: restore it.")
        orientations = dict(timeline.orientations)
        pages = [
            override_orientation(pages_by_name[name], orientations[name])
            if name in orientations
            else pages_by_name[name]
            for name in self.names
        ]
        size_counts = Counter(page.size for page in pages if not page.error_message)
        if not size_counts:
            raise InputError(pages[0].error_message)
        self.width, self.height = size = timeline.padded_size or size_counts.most_common(1)[0][0]
        if timeline.padded_size:
            subject = f"This series, padded to {self.width} x {self.height} pixels,"
            get_limits().check("pixels", self.width * self.height, subject, "crop or shrink its scans")
        self._pages = [replace(page, size=size) if page.error_message else page for page in pages]
        self._level_scaler = LevelScaler(self._pages)
        for page in self._pages:
            is_paddable = timeline.padded_size and page.size[0] <= self.width and page.size[1] <= self.height
            if page.size != size and not is_paddable:
                raise InputError(
                    f"{page.name} is {page.size[0]} x {page.size[1]} pixels but the series is "
                    f"{self.width} x {self.height}: remove it, or rotate it to match."
                    + ("" if timeline.padded_size else " Only a series that is added as roots may differ in size.")
                )

    def __len__(self) -> int:
        return len(self._pages)

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        return self._iter_frames(range(len(self))[start:stop])

    def read_backwards(self, start: int, first: int = 0) -> Iterator[Frame]:
        return self._iter_frames(range(len(self))[first : start + 1][::-1])

    def read_stated_resolution(self, index: int) -> StatedResolution | None:
        return read_stated_resolution(self._pages[index])

    def _iter_frames(self, indices: range) -> Iterator[Frame]:
        """Yield frames, and prefetch at the resolution last requested. Nothing is prefetched before a request."""
        max_threads = get_thread_limit() or count_available_cores()
        thread_count = max(
            1, min(max_threads, MAX_DECODER_THREADS, MAX_PREFETCH_BYTES // (3 * self.width * self.height))
        )
        size = self.width, self.height
        upcoming = (ImageFrame(index, self._pages[index], size, self._level_scaler.decode) for index in indices)
        prefetched: deque[ImageFrame] = deque()
        with ThreadPoolExecutor(thread_count, "decode") as pool:
            while frame := prefetched.popleft() if prefetched else next(upcoming, None):
                yield frame
                while (
                    frame.requested_reduction
                    and len(prefetched) <= thread_count
                    and (next_frame := next(upcoming, None))
                ):
                    next_frame.prefetch(pool, frame.requested_reduction)
                    prefetched.append(next_frame)
