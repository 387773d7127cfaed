"""`Frames` for images that are already in memory."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from plantweb.media.frames import Frame, Frames
from plantweb.media.image_transforms import fit_to_long_side, resize_image

_PLACEHOLDER_GRAY_LEVEL = 96  # of 255: contrasts with both light and dark markers


class ArrayFrame(Frame):
    """A frame backed by a uint8 RGB array, (height, width, 3)."""

    def __init__(self, index: int, image: np.ndarray) -> None:
        self.index = index
        self._image = image

    def rgb(self, long_side: int | None = None) -> np.ndarray:
        height, width = self._image.shape[:2]
        return resize_image(self._image, fit_to_long_side((width, height), long_side))

    def grey(self, long_side: int | None = None) -> np.ndarray:
        return cv2.cvtColor(self.rgb(long_side), cv2.COLOR_RGB2GRAY)

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        return self._image[top:bottom, left:right]


class ArrayFrames(Frames):
    """A recording of uint8 RGB arrays of one size."""

    _frame_type = ArrayFrame

    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self._images = images
        self.height, self.width = images[0].shape[:2]
        self.times_s = None

    def __len__(self) -> int:
        return len(self._images)

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        return (self._frame_type(index, self._images[index]) for index in range(len(self))[start:stop])

    def read_backwards(self, start: int, first: int = 0) -> Iterator[Frame]:
        return (self._frame_type(index, self._images[index]) for index in range(len(self))[first : start + 1][::-1])


class _PlaceholderFrame(ArrayFrame):
    def rgb(self, long_side: int | None = None) -> np.ndarray:
        width, height = fit_to_long_side((self._image.shape[1], self._image.shape[0]), long_side)
        return self.region(0, 0, width, height)

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        return self._image[top:bottom, left:right].copy()


class _PlaceholderFrames(ArrayFrames):
    _frame_type = _PlaceholderFrame


def create_placeholder_frames(width: int, height: int, frame_count: int) -> Frames:
    """Return uniform gray frames on which to display tracks that have no images. Pixels are allocated on access."""
    return _PlaceholderFrames([np.broadcast_to(np.uint8(_PLACEHOLDER_GRAY_LEVEL), (height, width, 3))] * frame_count)
