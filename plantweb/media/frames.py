"""The common interface of videos and image sequences. Every frame is upright, 8-bit RGB or gray."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from plantweb.model.scale_proposals import StatedResolution


class Frame(ABC):
    """One decoded frame. Color conversion is applied only to the requested pixels."""

    index: int
    is_corrupt = False  # predicted from a frame that could not be decoded

    @abstractmethod
    def rgb(self, long_side: int | None = None) -> np.ndarray:
        """Return the frame, (height, width, 3), downscaled by averaging to at most `long_side` pixels."""

    @abstractmethod
    def grey(self, long_side: int | None = None) -> np.ndarray:
        """Return the frame's luma, (height, width), downscaled like `rgb`."""

    @abstractmethod
    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        """Return `rgb()[top:bottom, left:right]`. The bounds must lie inside the frame."""


class Frames(ABC):
    """A recording: `len()` frames of one size. Reading streams, so memory does not grow with its length."""

    width: int
    height: int
    times_s: np.ndarray | None  # capture times relative to the first frame, if the input has them
    names: list[str] | None = None  # each frame's file name, for an image sequence
    seek_cost_frames = 8  # decoding this many frames costs about as much as starting a new read

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        """Yield frames `start` to `stop - 1`, in order."""

    @abstractmethod
    def read_backwards(self, start: int, first: int = 0) -> Iterator[Frame]:
        """Yield frames `start` down to `first`."""

    def list_intra_frames(self) -> list[int]:
        """Return the indices of a video's frames that decode without those before them. Other inputs list none."""
        return []

    def read_stated_resolution(self, index: int) -> StatedResolution | None:
        """Return the scale in the metadata of the file of frame `index`. A video has none."""
        return None

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        (frame,) = self.read(index, index + 1)
        return frame

    def __iter__(self) -> Iterator[Frame]:
        return self.read()
