"""Apply the frames that could not be decoded to a tracker's result."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from plantweb.media.unreadable import TolerantFrames
from plantweb.model.findings import Finding, merge_frame_ranges
from plantweb.model.tracks import Tracking, TrackStatus


def mark_unreadable_frames(tracking: Tracking, frames: TolerantFrames) -> Tracking:
    """Make the shoots' rows `lost` in each frame that `frames` found unreadable, and drop its stems."""
    if not (indices := sorted(frames.unreadable_indices)):
        return tracking
    table, curves = tracking.table.copy(), tracking.curves
    is_unreadable = table.frame.isin(indices)
    table.loc[is_unreadable, ["x_px", "y_px"]] = np.nan
    table.loc[is_unreadable, "confidence"] = 0.0
    table.loc[is_unreadable, "status"] = TrackStatus.LOST
    if curves is not None:
        curves = curves[~curves.frame.isin(indices)].reset_index(drop=True)
    return replace(tracking, table=table, curves=curves, unreadable=tuple(indices))


def add_damage_findings(tracking: Tracking, names: list[str] | None, corrupt_indices: Collection[int]) -> Tracking:
    """Name `tracking.unreadable`, and the video frames at `corrupt_indices`, which are predicted from those."""
    findings = []
    if tracking.unreadable:
        subject = (
            ", ".join(f"{names[index]} (frame {index})" for index in tracking.unreadable)
            if names
            else _format_frames(tracking.unreadable)
        )
        message = f"{subject} could not be decoded, so nothing is measured there. The other frames keep their times."
        findings.append(Finding("input", message, frame_ranges=merge_frame_ranges(tracking.unreadable)))
    if corrupt_indices:
        message = (
            f"{_format_frames(corrupt_indices)} of the video may be distorted by a damaged frame. "
            "Check them, or copy the video again."
        )
        findings.append(Finding("input", message, frame_ranges=merge_frame_ranges(corrupt_indices)))
    return replace(tracking, findings=(*tracking.findings, *findings)) if findings else tracking


def _format_frames(indices: Collection[int]) -> str:
    ranges = (str(first) if first == last else f"{first} to {last}" for first, last in merge_frame_ranges(indices))
    return f"{'Frame' if len(indices) == 1 else 'Frames'} {', '.join(ranges)}"
