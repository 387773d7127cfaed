"""Tell the lines that the first scan already shows, such as rims, grids and scratches, from the growth of roots."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.roots.neural.inference import draw_curves

MISALIGNMENT_CELLS = 3  # that registration may leave
ROOT_RADIUS_CELLS = 8  # around a root of the first scan, in which nothing counts as static
CONTRAST_RATIOS = 0.45, 0.8  # of the first scan's contrast to a later one's, over which a line becomes static


class StaticLines:
    """The ridge `contrasts` of the first scan's cells, apart from its roots, whose complex `paths` are given."""

    def __init__(self, contrasts: np.ndarray, paths: Sequence[np.ndarray]) -> None:
        widened = cv2.dilate(contrasts, np.ones((2 * MISALIGNMENT_CELLS + 1,) * 2, np.uint8))
        self._contrasts = draw_curves(widened, paths, 2 * ROOT_RADIUS_CELLS, value=0)

    def compute_staticness(self, contrasts: np.ndarray, to_stabilized: np.ndarray) -> np.ndarray:
        """Return for each cell of a later scan's `contrasts` whether its line is in the first scan too, from 0 to 1."""
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        earlier = cv2.warpAffine(self._contrasts, to_stabilized[:2], contrasts.shape[::-1], flags=flags)
        ratios = earlier / cv2.dilate(contrasts, np.ones((3, 3), np.uint8)).clip(1e-3)
        low, high = CONTRAST_RATIOS
        return ((ratios - low) / (high - low)).clip(0, 1)
