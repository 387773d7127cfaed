"""Frames that cannot be decoded, and a view of a recording that substitutes black frames for them."""

from collections.abc import Callable, Iterator

import numpy as np

from plantweb.errors import InputError
from plantweb.limits import LimitError
from plantweb.media.frames import Frame, Frames
from plantweb.media.image_transforms import fit_to_long_side


class UnreadableFrame(Frame):
    """A frame that retains its index, and raises InputError with `message` when its pixels are accessed."""

    def __init__(self, index: int, message: str) -> None:
        self.index = index
        self._message = message

    def rgb(self, long_side: int | None = None) -> np.ndarray:
        raise InputError(self._message)

    def grey(self, long_side: int | None = None) -> np.ndarray:
        raise InputError(self._message)

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        raise InputError(self._message)


class MonitoredFrames(Frames):
    """A view of `frames` that collects the indices of damaged frames as they are read, at no cost in decoding."""

    def __init__(self, frames: Frames) -> None:
        self.source = frames
        self.width, self.height, self.times_s, self.names = frames.width, frames.height, frames.times_s, frames.names
        self.seek_cost_frames = frames.seek_cost_frames
        self.unreadable_indices: set[int] = set()
        self.corrupt_indices: set[int] = set()

    def list_intra_frames(self) -> list[int]:
        return self.source.list_intra_frames()

    def __len__(self) -> int:
        return len(self.source)

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        return (self._wrap_frame(frame) for frame in self.source.read(start, stop))

    def read_backwards(self, start: int, first: int = 0) -> Iterator[Frame]:
        return (self._wrap_frame(frame) for frame in self.source.read_backwards(start, first))

    def _wrap_frame(self, frame: Frame) -> Frame:
        if isinstance(frame, UnreadableFrame):
            self.unreadable_indices.add(frame.index)
        elif frame.is_corrupt:
            self.corrupt_indices.add(frame.index)
        return frame


class TolerantFrames(MonitoredFrames):
    """A view in which an unreadable frame is black, so that trackers skip it like one with the lights off."""

    def _wrap_frame(self, frame: Frame) -> Frame:
        return _TolerantFrame(super()._wrap_frame(frame), self)


class _TolerantFrame(Frame):
    def __init__(self, frame: Frame, owner: TolerantFrames) -> None:
        self.index, self.is_corrupt = frame.index, frame.is_corrupt
        self._frame, self._owner = frame, owner

    def rgb(self, long_side: int | None = None) -> np.ndarray:
        return self._read_pixels(lambda: self._frame.rgb(long_side), (*self._get_shape(long_side), 3))

    def grey(self, long_side: int | None = None) -> np.ndarray:
        return self._read_pixels(lambda: self._frame.grey(long_side), self._get_shape(long_side))

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        shape = max(bottom - top, 0), max(right - left, 0), 3
        return self._read_pixels(lambda: self._frame.region(left, top, right, bottom), shape)

    def _get_shape(self, long_side: int | None) -> tuple[int, int]:
        width, height = fit_to_long_side((self._owner.width, self._owner.height), long_side)
        return height, width

    def _read_pixels(self, read: Callable[[], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        if self.index not in self._owner.unreadable_indices:
            try:
                return read()
            except LimitError:
                raise
            except InputError:
                self._owner.unreadable_indices.add(self.index)
        return np.zeros(shape, np.uint8)
