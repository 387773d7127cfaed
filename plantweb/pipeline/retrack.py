"""Track one shoot for a `Keyframe`, `TrackOn` or `AddShoot` correction."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from plantweb.corrections import Keyframe, RetrackingCorrection, TrackOn
from plantweb.errors import InputError
from plantweb.media.frames import Frame, Frames
from plantweb.model.findings import Finding, merge_frame_ranges
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, ProgressCallback, Tracking
from plantweb.pipeline.track import check_frame_brightness, track_frames

# Two tracks that never come this near, as a fraction of the image's long side, follow different objects.
_MAX_JOIN_DISTANCE_FRACTION = 0.025
_UNJOINED_MESSAGE = (
    "The tracks from two neighbouring keyframes do not meet, so correct the tip in a frame between them."
)


def track_from_correction(
    frames: Frames,
    setup: Setup,
    correction: RetrackingCorrection,
    progress: ProgressCallback | None = None,
    weights: Path | None = None,
) -> Tracking:
    """Return the correction's `followed`: one track, by the set-up's method with `weights`, or else the shipped ones.

    `setup.keyframes` and `setup.target_kinds` are those of this one track, and the keyframes lie within its span.
    Only the result's image coordinates are used. They are stabilized with the camera motion of the corrected result.
    """
    check_frame_brightness(frames, correction.frame)
    first, last = _get_span(correction, len(frames))
    points = [Point(correction.x, correction.y, correction.frame)]
    for neighbor in setup.keyframes[0] if setup.keyframes else ():
        with suppress(InputError):  # a point in a dark frame limits the span, but cannot be tracked from
            check_frame_brightness(frames, neighbor.frame)
            points.append(neighbor)

    def to_span_point(point: Point) -> Point:
        x, y = np.clip([point.x, point.y], 0, [frames.width - 1, frames.height - 1]).tolist()
        return Point(x, y, point.frame - first)

    span_frames = frames if last - first + 1 == len(frames) else _FrameSpan(frames, first, last + 1)
    tip, *neighbors = map(to_span_point, points)
    fixed_point = setup.fixed_point if setup.fixed_point and first <= setup.fixed_point.frame <= last else None
    setup = replace(
        setup,
        bases=(),
        weights=setup.weights if weights else None,
        fixed_point=fixed_point and to_span_point(fixed_point),
    )
    if setup.method == "default":
        tracking = track_frames(
            span_frames, replace(setup, tips=(tip,), keyframes=(tuple(neighbors),)), progress, weights=weights
        )
    else:
        tips = tuple(sorted((tip, *neighbors), key=lambda point: point.frame))
        setup = replace(setup, tips=tips, keyframes=(), target_kinds=(), fixed_point=None)
        max_distance_px = _MAX_JOIN_DISTANCE_FRACTION * max(frames.width, frames.height)
        tracking = _join_tracks(track_frames(span_frames, setup, progress, weights=weights), tips, max_distance_px)
    tracking = _offset_tracking(tracking, first, len(frames))
    for neighbor in points[1:]:  # a tracker may snap to the tip, but a keyframe must not move its neighbors
        tracking.table.loc[tracking.table.frame == neighbor.frame, ["x_px", "y_px"]] = neighbor.x, neighbor.y
    return tracking


def _get_span(correction: RetrackingCorrection, frame_count: int) -> tuple[int, int]:
    """Return the first and last frame to track."""
    if isinstance(correction, Keyframe) and correction.first is not None and correction.last is not None:
        return max(correction.first, 0), min(correction.last, frame_count - 1)
    return correction.frame if isinstance(correction, TrackOn) else 0, frame_count - 1


def _join_tracks(tracking: Tracking, tips: Sequence[Point], max_distance_px: float) -> Tracking:
    """Combine the tracks from `tips`, which are in the order of their frames, into one that passes through them all.

    Between two tips, it changes tracks where they are nearest, since each is right from its own tip up to a failure.
    """
    table, frame_count = tracking.table.sort_values(["track", "frame"]), len(tracking.camera)
    positions = (table.x_px + 1j * table.y_px).to_numpy().reshape(len(tips), frame_count)
    track_indices, findings = np.zeros(frame_count, int), list(tracking.findings)
    for index, (start, end) in enumerate(pairwise(tip.frame for tip in tips)):
        # Item i is the step from the earlier track in frame start + i to the later track in the next frame.
        steps_px = np.abs(positions[index, start:end] - positions[index + 1, start + 1 : end + 1])
        if (steps_px <= max_distance_px).any():
            switch_frame = start + 1 + int(np.nanargmin(steps_px))
        else:
            switch_frame = (start + end) // 2 + 1
            if frame_ranges := merge_frame_ranges(range(start + 1, end)):
                findings.append(Finding("identity", _UNJOINED_MESSAGE, frame_ranges=frame_ranges))
        track_indices[switch_frame:] = index + 1
    table = table.iloc[track_indices * frame_count + np.arange(frame_count)].assign(track=1)
    return Tracking(table.reset_index(drop=True), tracking.camera, findings=tuple(findings))


def _offset_tracking(tracking: Tracking, first_frame: int, frame_count: int) -> Tracking:
    """Return the result of a span that starts at `first_frame` in the frame indices of the whole recording."""

    def offset_frames(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(frame=table.frame + first_frame)

    def offset_finding(finding: Finding) -> Finding:
        frame_ranges = tuple((first + first_frame, last + first_frame) for first, last in finding.frame_ranges)
        return replace(finding, frame_ranges=frame_ranges)

    padding = first_frame, frame_count - first_frame - len(tracking.camera)
    return Tracking(
        offset_frames(tracking.table),
        np.pad(tracking.camera, (padding, (0, 0), (0, 0)), "edge"),
        None if tracking.curves is None else offset_frames(tracking.curves),
        findings=tuple(map(offset_finding, tracking.findings)),
        target_kinds=tracking.target_kinds,
    )


@dataclass
class _ReindexedFrame(Frame):
    frame: Frame
    index: int
    is_corrupt: bool

    def rgb(self, long_side: int | None = None) -> np.ndarray:
        return self.frame.rgb(long_side)

    def grey(self, long_side: int | None = None) -> np.ndarray:
        return self.frame.grey(long_side)

    def region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        return self.frame.region(left, top, right, bottom)


class _FrameSpan(Frames):
    """A view of `frames` from index `start` to `stop - 1`, which keeps a tracker from reading the others."""

    def __init__(self, frames: Frames, start: int, stop: int) -> None:
        self._frames, self._start, self._stop = frames, start, stop
        self.width, self.height = frames.width, frames.height
        self.times_s = None if frames.times_s is None else frames.times_s[start:stop] - frames.times_s[start]
        self.names = frames.names and frames.names[start:stop]
        self.seek_cost_frames = frames.seek_cost_frames

    def __len__(self) -> int:
        return self._stop - self._start

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        return map(
            self._to_reindexed_frame,
            self._frames.read(self._start + start, self._stop if stop is None else min(self._start + stop, self._stop)),
        )

    def read_backwards(self, start: int, first: int = 0) -> Iterator[Frame]:
        return map(self._to_reindexed_frame, self._frames.read_backwards(self._start + start, self._start + first))

    def _to_reindexed_frame(self, frame: Frame) -> Frame:
        return _ReindexedFrame(frame, frame.index - self._start, frame.is_corrupt)
