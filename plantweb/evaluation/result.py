"""The result type of `evaluate`."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Evaluation:
    """Scores of tracks against ground truth. A tip counts as matched within `tolerance_px`."""

    scores: pd.DataFrame  # a row for all, then one per class of root or per shoot
    frames: tuple[int, ...]  # indices of the scored frames
    tolerance_px: float
