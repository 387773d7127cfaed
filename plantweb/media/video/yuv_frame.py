"""A video frame that retains the decoder's planes, and converts only the requested pixels."""

import re
from dataclasses import dataclass
from functools import cached_property

import av
import cv2
import numpy as np

from plantweb.media.array_frames import ArrayFrame
from plantweb.media.frames import Frame
from plantweb.media.image_transforms import ImageSize, Orientation, fit_to_long_side, resize_image
from plantweb.media.video.color import ColorConverter, get_color_converter

_PLANAR_FORMAT_PATTERN = re.compile(r"yuv[aj]?(420|422|444)p(\d+le)?")
_PIXELS_PER_CHROMA_SAMPLE = {"420": (2, 2), "422": (2, 1), "444": (1, 1)}
_FULL_RANGE = 2  # AVCOL_RANGE_JPEG


@dataclass(frozen=True)
class DisplayGeometry:
    """The orientation and size at which a video's stored frames are displayed."""

    stored_size: ImageSize
    orientation: Orientation
    display_size: ImageSize  # upright, in square pixels

    @classmethod
    def from_frame(cls, frame: av.VideoFrame, pixel_aspect_ratio: float) -> DisplayGeometry:
        """Read the geometry from a video's first frame."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        orientation = (
            Orientation.from_display_matrix(np.frombuffer(bytes(matrix), np.int32)) if matrix else Orientation()
        )
        # Always upscale, never downscale, so that no detail is lost.
        square_pixel_size = (
            round(frame.width * max(pixel_aspect_ratio, 1)),
            round(frame.height / min(pixel_aspect_ratio, 1)),
        )
        return cls((frame.width, frame.height), orientation, orientation.transform_size(square_pixel_size))

    def make_frame(self, index: int, decoded: av.VideoFrame) -> Frame:
        """Wrap a decoded frame as an upright `Frame` of `display_size`."""
        if (decoded.width, decoded.height) != self.stored_size:
            decoded = decoded.reformat(*self.stored_size)
        frame: Frame
        if planar := _PLANAR_FORMAT_PATTERN.fullmatch(decoded.format.name):
            frame = YuvFrame(index, decoded, _PIXELS_PER_CHROMA_SAMPLE[planar[1]], self.orientation)
        else:
            frame = ArrayFrame(index, self.orientation.apply(decoded.to_ndarray(format="rgb24")))
        if self.orientation.transform_size(self.stored_size) != self.display_size:
            return ArrayFrame(index, resize_image(frame.rgb(), self.display_size))
        return frame


class YuvFrame(Frame):
    """A planar Y'CbCr frame. `chroma_step` is the number of pixels per chroma sample, in x and y."""

    def __init__(self, index: int, decoded: av.VideoFrame, chroma_step: ImageSize, orientation: Orientation) -> None:
        self.index = index
        self._decoded = decoded
        self._size = decoded.width, decoded.height
        self._chroma_step = chroma_step
        self._orientation = orientation
        self._bit_depth = decoded.format.components[0].bits

    @cached_property
    def _color_converter(self) -> ColorConverter:
        frame = self._decoded
        full_range = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
        return get_color_converter(
            frame.colorspace, full_range, self._bit_depth, frame.color_trc, frame.color_primaries
        )

    @cached_property
    def _planes(self) -> list[np.ndarray]:
        dtype = np.dtype(np.uint8 if self._bit_depth == 8 else np.uint16)
        return [
            np.ndarray((plane.height, plane.width), dtype, memoryview(plane), 0, (plane.line_size, dtype.itemsize))
            for plane in self._decoded.planes[:3]
        ]

    def rgb(self, long_side: int | None = None) -> np.ndarray:
        size = fit_to_long_side(self._size, long_side)
        if size == self._size:
            return self.region(0, 0, *self._orientation.transform_size(size))
        return self._orientation.apply(
            self._color_converter.to_rgb(*(resize_image(plane, size) for plane in self._planes))
        )

    def grey(self, long_side: int | None = None) -> np.ndarray:
        return self._orientation.apply(
            self._color_converter.to_gray(resize_image(self._planes[0], fit_to_long_side(self._size, long_side)))
        )

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        if right <= left or bottom <= top:
            return np.empty((max(bottom - top, 0), max(right - left, 0), 3), np.uint8)
        left, top, right, bottom = self._orientation.to_stored_box(self._size, left, top, right, bottom)
        y, *chroma = self._planes
        step_x, step_y = self._chroma_step
        planes = [y[top:bottom, left:right]]
        for plane in chroma:
            samples = plane[top // step_y : -(-bottom // step_y), left // step_x : -(-right // step_x)]
            upsampled = cv2.resize(samples, None, fx=step_x, fy=step_y, interpolation=cv2.INTER_NEAREST)
            planes.append(upsampled[top % step_y :, left % step_x :][: bottom - top, : right - left])
        return self._color_converter.to_rgb(*map(self._orientation.apply, planes))
