"""The input and output types of a tracker.

Pixels are those of the original, upright frame: x right, y down, integers at pixel centers.
Frames count from 0 in the untrimmed input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from plantweb.model.findings import Finding

# Not `lazy import`: @dataclass evaluates field annotations, which would load both for `plantweb --help`.
if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

MIN_TRACKED_CONFIDENCE = 0.5  # a row with a lower confidence is `doubtful`, not `tracked`

# Called with the completed and total frame counts. An exception raised in it cancels the work.
ProgressCallback = Callable[[int, int], None]

# What a marked tip follows: the growing apex, a material point such as a spot on a leaf, or whichever it lies on.
TargetKind = Literal["auto", "apex", "point"]

CameraView = Literal["side", "top"]
VIEW_DESCRIPTIONS = {"side": "the side", "top": "above"}  # each completes "seen from"


class TrackStatus(StrEnum):
    """How a row's position was obtained: the values of the status column."""

    TRACKED = "tracked"
    DOUBTFUL = "doubtful"
    INTERPOLATED = "interpolated"
    MANUAL = "manual"
    LOST = "lost"


class RootClass(StrEnum):
    """The values of the root_class column."""

    PRIMARY = "primary"
    SEMINAL = "seminal"
    LATERAL = "lateral"


@dataclass(frozen=True)
class Point:
    """A marked position in one frame, in pixels."""

    x: float
    y: float
    frame: int = 0


@dataclass(frozen=True)
class Tracking:
    """A tracker's result, before any trim, correction or calibration.

    `table` has a row for every track and frame, with the columns track, frame, x_px, y_px, confidence and
    status. `camera` has shape (frames, 2, 3): each frame's affine map from its own pixels to steady ones,
    which are the pixels of the frame that holds the first marked point.

    A root has rows from its emergence on, with the further columns plant (from 1, in the order of `sources`),
    root_class, parent (a track; empty except for laterals), length_px and diameter_px. `curves` has the columns track,
    frame, x_px and y_px: each root's centerline, from its origin to its tip. All are in that scan's own pixels.
    """

    table: pd.DataFrame
    camera: np.ndarray
    curves: pd.DataFrame | None = None
    turned: tuple[int, ...] = ()  # scans stored upside down; all pixels refer to them flipped top to bottom
    unreadable: tuple[int, ...] = ()  # scans that could not be decoded
    sources: tuple[Point, ...] = ()  # where each plant's roots start, marked or detected
    # Roots: each image was traced with the network, not by curve tracking. Shoots: not by release 0.1.0's default.
    by_network: bool = False
    findings: tuple[Finding, ...] = ()  # the checks that the tracker's output failed
    target_kinds: tuple[TargetKind, ...] = ()  # what each shoot track follows; empty if the tracker does not tell

    @property
    def pixel_sizes(self) -> np.ndarray:
        """The size of each frame's pixel in steady pixels, (frames,). It is below 1 where the camera has zoomed in."""
        (a, b), (c, d) = self.camera[:, :, :2].transpose(1, 2, 0)
        return abs(a * d - b * c) ** 0.5
