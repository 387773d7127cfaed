"""A user's labeled recordings, as fine-tuning takes them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantweb.media.frames import Frame, Frames
from plantweb.model.tracks import TrackStatus

LABELED_SAMPLE_FRACTION = 0.5  # of the samples; the synthetic remainder prevents forgetting other plants
MANUAL_LABEL_WEIGHT = 10  # relative sampling weight of a corrected point, which marks an error of the network


class LabeledFrames(NamedTuple):
    """A recording and its tip labels."""

    frames: Frames
    labels: pd.DataFrame  # track, frame, x_px, y_px and status, for any subset of frames

    @property
    def positions(self) -> np.ndarray:
        """Each label's x + iy."""
        return (self.labels.x_px + 1j * self.labels.y_px).to_numpy()

    def sample_labels(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return `count` row numbers of `labels`, drawn with replacement."""
        weights = np.where(self.labels.status == TrackStatus.MANUAL, MANUAL_LABEL_WEIGHT, 1)
        return rng.choice(len(weights), count, p=weights / weights.sum())


def iter_selected_frames(frames: Frames, indices: np.ndarray) -> Iterator[Frame]:
    """Yield the frames at `indices` once each, in ascending order, seeking only where that is faster."""
    indices = np.unique(indices)
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > frames.seek_cost_frames) + 1):
        yield from (frame for frame in frames.read(int(run[0]), int(run[-1]) + 1) if frame.index in run)
