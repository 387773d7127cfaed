"""The ever wider windows in which a tip is searched for. Points are complex, in stabilized pixels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plantweb.apex.prediction import Viewport, fit_viewport, pad_points
from plantweb.apex.windows import RegisteredFrame
from plantweb.networks.shoots import constants

MARGIN_RADII = 12.0  # around the tip, at level 0
LEVEL_RATIO = 2.2  # between the margins of two successive levels
MAX_SCALE_RATIO = 1.3  # of a window's scale to the apex's own, up to which the network sees the apex and its size
MIN_AREA_RATIO = 1.3  # a window that is not this much larger than the one before is skipped


class SearchArea(NamedTuple):
    """The surroundings of a tip's latest position."""

    tip: complex
    radius: float
    extent: np.ndarray  # points of the shoot that a window should cover too
    max_window_px: int

    def fit_viewport(self, frame: RegisteredFrame, level: int) -> Viewport:
        """Return the window of a level."""
        margin, scale = LEVEL_RATIO**level * MARGIN_RADII * self.radius, self.radius / constants.NOMINAL_RADIUS_PX
        # A thin tip shows only at its own scale, so the far end of a long stem is left to the overview.
        max_distance = max(MAX_SCALE_RATIO * scale * self.max_window_px - margin, margin)
        offsets = (self.extent - self.tip).view(float).clip(-max_distance, max_distance).view(complex)
        points = self.tip + np.r_[pad_points(np.zeros(1), margin), offsets]
        return fit_viewport(frame, points, scale, self.max_window_px)

    def iter_viewports(self, frame: RegisteredFrame, levels: range) -> Iterator[tuple[int, Viewport]]:
        """Yield each of `levels` with its window, unless that shows little more than the one before."""
        min_area = 0.0
        for level in levels:
            viewport = self.fit_viewport(frame, level)
            if (area := math.prod(viewport.size) * viewport.scale**2) >= min_area:
                min_area = MIN_AREA_RATIO * area
                yield level, viewport

    def compute_level(self, position: complex) -> int:
        """Return the first level whose window has `position` within half its margin."""
        ratio = abs(position - self.tip) / (MARGIN_RADII * self.radius / 2)
        return math.ceil(math.log(max(ratio, 1), LEVEL_RATIO))
