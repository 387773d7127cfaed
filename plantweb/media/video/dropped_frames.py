"""Detect frames that are missing from a video, from gaps in its timestamps."""

import numpy as np

from plantweb.errors import InputError
from plantweb.media.video.frame_changes import measure_frame_changes
from plantweb.media.video.reader import VideoFrames

MIN_ROUNDED_INTERVAL_TICKS = 8  # from this frame interval on, timestamps may be rounded by a tick
MAX_JITTER_FRACTION = 0.002  # of the frame interval, in a fine time base; a phone's variable rate exceeds it
MAX_GAP_FRACTION = 0.5  # of the intervals: more is a variable frame rate
MAX_EQUAL_GAP_RUN = 3  # a longer run of equal gaps is a change of frame rate, as a phone makes in low light
MAX_MISSING_RATIO = 10  # missing frames per stored frame
MIN_PERIODIC_GAPS = 3
MIN_GAP_CHANGE_RATIO = 1.3  # of the image's change across a gap, to its change between other frames
GAP_SAMPLE_COUNT = 12


def compute_timestamp_steps(video: VideoFrames) -> np.ndarray | None:
    """Return each frame's number of frame intervals since the first, or None unless frames were dropped.

    Frames were dropped if the timestamps lie on a constant grid, and some positions of it are empty.
    """
    packets = video.get_packets()
    timestamps = [packet.dts if video.container_format == "avi" else packet.pts for packet in packets]
    if len(packets) < 4 or None in timestamps:
        return None
    intervals = np.diff(np.sort(np.array(timestamps)))
    if video.container_format == "avi":  # its timestamps are decoding times, in which a gap appears later
        intervals = np.append(intervals, [intervals.min()] * video.reorder_depth)[video.reorder_depth :].astype(int)
    else:  # editors and phones often hold the first or the last frame
        intervals[[0, -1]] = intervals[1:-1].min()
    if (shortest := intervals.min()) <= 0:
        return None
    interval = intervals[intervals < 1.5 * shortest].mean()
    multiples = np.rint(intervals / interval).astype(int)
    tolerance = max(MAX_JITTER_FRACTION * interval, 1 if shortest >= MIN_ROUNDED_INTERVAL_TICKS else 0)
    gaps = np.flatnonzero(multiples > 1)
    if (
        not 0 < len(gaps) <= MAX_GAP_FRACTION * len(intervals)
        or (np.abs(intervals - multiples * interval) > tolerance * np.sqrt(multiples)).any()
        or _has_rate_change(multiples)
    ):
        return None
    if multiples.sum() > (MAX_MISSING_RATIO + 1) * len(packets):
        raise InputError(
            f"The timestamps of this video have a gap of {multiples.max()} frames after frame {multiples.argmax()}, "
            "which may be dropped frames or a join between recordings: "
            "export each part as its own video, or give --assume every-frame to ignore the gap."
        )
    # Conversion to a slightly higher frame rate also leaves evenly spaced gaps, but omits no photo.
    is_periodic = len(gaps) >= MIN_PERIODIC_GAPS and np.ptp(np.diff(gaps)) <= 1 and np.ptp(multiples[gaps]) == 0
    if is_periodic and not _has_larger_changes_at_gaps(video, gaps, multiples):
        return None
    return np.concatenate([[0], np.cumsum(multiples)])


def _has_rate_change(multiples: np.ndarray) -> bool:
    run_starts = np.flatnonzero(np.diff(multiples, prepend=0))
    run_lengths = np.diff(run_starts, append=len(multiples))
    return bool(((multiples[run_starts] > 1) & (run_lengths > MAX_EQUAL_GAP_RUN)).any())


def _has_larger_changes_at_gaps(video: VideoFrames, gaps: np.ndarray, multiples: np.ndarray) -> bool:
    frame_count = gaps[:GAP_SAMPLE_COUNT][-1] + 2
    changes = measure_frame_changes(video, video.read(0, frame_count)).mean[1:]
    is_gap = multiples[: len(changes)] > 1
    return bool(np.nanmedian(changes[is_gap]) > MIN_GAP_CHANGE_RATIO * np.nanmedian(changes[~is_gap]))
