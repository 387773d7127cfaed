"""Rank the spans of shoots, and the roots, that need review."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from plantweb.corrections import Unusable
from plantweb.library.review.omissions import compute_left_out_mask
from plantweb.model.tracks import MIN_TRACKED_CONFIDENCE, TrackStatus

_DOUBTFUL_STATUSES = [TrackStatus.DOUBTFUL.value, TrackStatus.INTERPOLATED.value, TrackStatus.LOST.value]
# A confidence that hovers around its threshold is one problem, so doubtful frames this close form one span.
_MAX_STEP_FRAMES = 3


def rank_doubtful_spans(
    tips: pd.DataFrame, unusable_ranges: Sequence[Unusable], unreadable_frames: Sequence[int]
) -> list[dict[str, int]]:
    """Return the track, first, last and least confident frame of each span, by expected wrong frames, descending.

    `tips` is sorted by track and frame. Unusable and unreadable frames need no review.
    """
    is_doubtful = tips.status.isin(_DOUBTFUL_STATUSES) & _compute_reviewable_mask(
        tips, unusable_ranges, unreadable_frames
    )
    rows = tips.loc[is_doubtful, ["track", "frame", "confidence"]]
    # A warning lowers a row's status without lowering its confidence.
    rows = rows.assign(error_probability=1 - np.minimum(rows.confidence.fillna(0), MIN_TRACKED_CONFIDENCE))
    span_ids = ((rows.track.diff() != 0) | (rows.frame.diff() > _MAX_STEP_FRAMES)).cumsum()
    groups = rows.groupby(span_ids)
    spans = groups.agg(
        track=("track", "first"), first=("frame", "first"), last=("frame", "last"), score=("error_probability", "sum")
    ).assign(frame=rows.frame[groups.error_probability.idxmax()].to_numpy())
    spans = spans.sort_values(["score", "first"], ascending=[False, True]).drop(columns="score")
    return [{str(name): int(value) for name, value in span.items()} for span in spans.to_dict("records")]


def rank_doubtful_roots(
    tips: pd.DataFrame, unusable_ranges: Sequence[Unusable], unreadable_frames: Sequence[int]
) -> list[dict[str, int]]:
    """Return the track and last doubtful or lost frame of each such root, longest first.

    A long root changes its plant's totals most, and a correction in a late scan carries to all earlier ones.
    """
    is_doubtful = tips.status.isin([TrackStatus.DOUBTFUL.value, TrackStatus.LOST.value])
    rows = tips[is_doubtful & _compute_reviewable_mask(tips, unusable_ranges, unreadable_frames)]
    roots = rows.groupby("track").agg(frame=("frame", "max")).join(tips.groupby("track").length_px.max())
    frames = roots.sort_values("length_px", ascending=False, kind="stable").frame
    return [{"track": track, "frame": frame} for track, frame in zip(frames.index, frames, strict=True)]


def _compute_reviewable_mask(
    tips: pd.DataFrame, unusable_ranges: Sequence[Unusable], unreadable_frames: Sequence[int]
) -> pd.Series:
    is_left_out = compute_left_out_mask(tips, unusable_ranges) & tips.x_px.isna()
    return ~(is_left_out | tips.frame.isin(unreadable_frames))
