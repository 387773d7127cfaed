"""Measure how much each frame of a video differs from the one before."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.media.frames import Frame
from plantweb.media.unreadable import UnreadableFrame
from plantweb.media.video.reader import VideoFrames

THUMBNAIL_PX = 480
MOTION_WINDOW_RADIUS_PX = 24  # in the frame's own pixels, around the largest change
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


class FrameChanges(NamedTuple):
    """Differences in gray levels, (frame_count,). They are NaN for the first frame and next to a damaged one."""

    peak: np.ndarray  # the largest local difference
    mean: np.ndarray  # over the whole frame, which sensor noise and flicker raise
    motion: np.ndarray  # the largest difference near the peak that a shift by one pixel cannot explain


def measure_frame_changes(video: VideoFrames, frames: Iterable[Frame]) -> FrameChanges:
    """Compare each of `frames`, which are consecutive frames of `video`, with its predecessor."""
    rows, previous = [], None
    for frame in frames:
        is_damaged = isinstance(frame, UnreadableFrame) or frame.is_corrupt
        current = None if is_damaged else (frame, frame.grey(THUMBNAIL_PX))
        if current and previous:
            difference = cv2.absdiff(current[1], previous[1])
            _, peak, _, position = cv2.minMaxLoc(cv2.blur(difference, (3, 3)))
            x, y = (round(value * video.width / difference.shape[1]) for value in position)
            radius = MOTION_WINDOW_RADIUS_PX
            box = max(x - radius, 0), max(y - radius, 0), min(x + radius, video.width), min(y + radius, video.height)
            rows.append((peak, cv2.mean(difference)[0], _measure_motion(previous[0].region(*box), frame.region(*box))))
        else:
            rows.append((np.nan, np.nan, np.nan))
        previous = current
    return FrameChanges(*np.array(rows).T)


def _measure_motion(before_rgb: np.ndarray, after_rgb: np.ndarray) -> float:
    before, after = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (before_rgb, after_rgb))
    excess = [
        cv2.subtract(first, cv2.dilate(second, _NEIGHBORHOOD)) | cv2.subtract(cv2.erode(second, _NEIGHBORHOOD), first)
        for first, second in ((before, after), (after, before))
    ]
    return float(cv2.blur(cv2.max(*excess), (2, 2))[1:-1, 1:-1].max(initial=0))
