"""A detected root tip with its path from the source, and geometry on sequences of tips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantweb.model.tracks import RootClass

PATH_STEP_CELLS = 2.0  # between consecutive points of a path
HEADING_WINDOW_CELLS = 25  # the path length behind a tip that defines its heading, as in Alabart's thesis


@dataclass(frozen=True)
class RootTip:
    """One root detected in one scan."""

    path: np.ndarray  # complex points from the source, in stabilized cells, about `PATH_STEP_CELLS` apart
    plant: int
    root_class: RootClass
    parent: int | None  # index in the scan's tips of the longer main root with the most path overlap
    fork_index: int  # the index in `path` at which it leaves the parent
    clearance_cells: float  # distance from the last root that it touches

    @property
    def position(self) -> complex:
        """Return the end of `path`, as x + iy in stabilized cells."""
        return complex(self.path[-1])


def get_tip_positions(tips: Sequence[RootTip]) -> np.ndarray:
    """Return the complex position of each tip, (tips,)."""
    return np.array([tip.position for tip in tips], complex)


def compute_tip_headings(tips: Sequence[RootTip], window_cells: float = HEADING_WINDOW_CELLS) -> np.ndarray:
    """Return the complex unit heading of each tip. A short lateral's uses only the path after its fork."""
    chords = np.array(
        [
            tip.path[-1] - tip.path[max(tip.fork_index, len(tip.path) - 1 - round(window_cells / PATH_STEP_CELLS))]
            for tip in tips
        ]
    )
    return np.exp(1j * np.angle(chords))


def extract_path_tails(tips: Sequence[RootTip], point_count: int) -> np.ndarray:
    """Return the last points of each path, tip first, (tips, `point_count`). A shorter path repeats its source."""
    offsets = np.arange(point_count)
    return np.array([tip.path[np.maximum(len(tip.path) - 1 - offsets, 0)] for tip in tips])
