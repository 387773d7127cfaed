"""The default shoot tracker's checks of its result. Messages name no frame or track, since Review renumbers them."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from plantweb.model.findings import Finding, merge_frame_ranges

MIN_SEPARATION_RADII = 1.5  # two tips that are nearer than this cannot be told apart
MARKED_TOGETHER_RADII = 2.0  # tracks that were marked this near to each other are meant to be near


def check_registration(is_registered: np.ndarray) -> Iterator[Finding]:
    """Yield a finding for the frames in which the camera's motion is unknown."""
    if not is_registered.all():
        message = (
            "The camera's motion could not be measured in some frames, so they are doubtful. If the camera stood "
            "still, turn the camera correction off; otherwise mark a fixed point."
        )
        yield Finding("registration", message, frame_ranges=merge_frame_ranges(np.flatnonzero(~is_registered).tolist()))


def find_collisions(positions: np.ndarray, radii: Sequence[float], marked_frames: Sequence[int]) -> np.ndarray:
    """Return a mask of the complex `positions`, (tracks, frames), at which two tracks of different tips coincide."""
    is_colliding = np.zeros(positions.shape, bool)
    for first, second in combinations(range(len(positions)), 2):
        distances = np.abs(positions[first] - positions[second]) / max(radii[first], radii[second])
        if not (distances[[marked_frames[first], marked_frames[second]]] < MARKED_TOGETHER_RADII).any():
            is_colliding[[first, second]] |= distances < MIN_SEPARATION_RADII
    return is_colliding
