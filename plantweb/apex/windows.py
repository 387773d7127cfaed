"""Cut resized windows from frames. Positions are complex, x + iy, in stabilized pixels."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform
from plantweb.media.frames import Frame

type WindowSize = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Window:
    """A resized rectangle of a frame."""

    image: np.ndarray
    to_stabilized: SimilarityTransform  # from the window's pixels

    def to_window_px(self, position: complex) -> complex:
        """Convert a stabilized position to the window's pixels."""
        return (position - self.to_stabilized.translation) / self.to_stabilized.scale_rotation


@dataclass(frozen=True)
class RegisteredFrame:
    """A frame of `size` (width, height), and the camera's pose in it."""

    frame: Frame
    size: WindowSize
    to_stabilized: SimilarityTransform = SimilarityTransform()  # noqa: RUF009 (a tuple)

    def compute_margin(self, positions: Any) -> Any:
        """Return the distance from each of `positions` to the frame's border in its pixels; negative outside."""
        offsets = self.to_stabilized.invert()(positions) - complex(self.size[0] - 1, self.size[1] - 1) / 2
        return np.minimum(self.size[0] / 2 - abs(offsets.real), self.size[1] / 2 - abs(offsets.imag))

    def clamp_center(self, center: complex, scale: float, size: WindowSize) -> complex:
        """Return the point nearest to `center` at which a window covers as much of the frame as possible."""
        center, scale = self.to_stabilized.invert()(center), scale / abs(self.to_stabilized.scale_rotation)
        x, y = (
            sorted((coordinate, side * scale / 2 - 0.5, frame_side - side * scale / 2 - 0.5))[1]
            for coordinate, side, frame_side in zip((center.real, center.imag), size, self.size, strict=True)
        )
        return self.to_stabilized(complex(x, y))

    def crop_window(self, center: complex, scale: float, size: WindowSize) -> Window:
        """Return a window whose pixel spans about `scale` stabilized pixels. Beyond the frame is its mean color."""
        (width, height), center = self.size, self.to_stabilized.invert()(center)
        scale = max(round(size[0] * scale / abs(self.to_stabilized.scale_rotation)), 1) / size[0]
        spans = round(size[0] * scale), max(round(size[1] * scale), 1)
        left = round(min(max(center.real, 0), width - 1) - (spans[0] - 1) / 2)
        top = round(min(max(center.imag, 0), height - 1) - (spans[1] - 1) / 2)
        right, bottom = left + spans[0], top + spans[1]
        image = self.frame.region(max(left, 0), max(top, 0), min(right, width), min(bottom, height))
        if image.shape[1::-1] != spans:
            margins = max(-top, 0), max(bottom - height, 0), max(-left, 0), max(right - width, 0)
            image = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=cv2.mean(image))
        # Interpolating and then halving averages nearly as well as INTER_AREA, several times faster.
        halving_count = max(int(math.log2(scale) + 0.4), 0)
        image = cv2.resize(image, (size[0] << halving_count, size[1] << halving_count), interpolation=cv2.INTER_LINEAR)
        for _ in range(halving_count):
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return Window(image, make_scale_transform(scale, complex(left, top)).compose(self.to_stabilized))

    def crop_aligned_image(self, window: Window) -> np.ndarray:
        """Return this frame's pixels at the stabilized positions of `window`, which is from another frame."""
        size = window.image.shape[1], window.image.shape[0]
        center = window.to_stabilized(complex(size[0] - 1, size[1] - 1) / 2)
        own = self.crop_window(center, abs(window.to_stabilized.scale_rotation), size)
        if own.to_stabilized == window.to_stabilized:
            return own.image
        matrix = own.to_stabilized.compose(window.to_stabilized.invert()).to_matrix()
        return cv2.warpAffine(own.image, matrix, size, borderValue=cv2.mean(own.image))
