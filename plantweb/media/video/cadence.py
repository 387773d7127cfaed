"""Find the distinct frames of a video that repeats or drops frames, and the capture step of each."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from plantweb.errors import InputError
from plantweb.media.end_card import find_end_card
from plantweb.media.video.dropped_frames import compute_timestamp_steps
from plantweb.media.video.reader import VideoFrames
from plantweb.media.video.repeated_frames import detect_cadence, may_repeat_frames
from plantweb.model.findings import Finding

MAX_LISTED_GAPS = 10


@dataclass(frozen=True)
class CaptureSequence:
    """The frames of a video that are separate captures."""

    source_indices: tuple[int, ...]  # ascending, for `VideoFrames.select`
    steps: tuple[int, ...]  # for each of them, the number of capture intervals since the first
    findings: tuple[Finding, ...]

    def get_frame_index(self, source_index: int) -> int:
        """Return the index, among the selected frames, of the capture that frame `source_index` of the file shows."""
        return bisect_right(self.source_indices, source_index) - 1


def detect_capture_sequence(frames: VideoFrames) -> CaptureSequence | None:
    """Return the captures, or None if each frame is one step after the last. Raises InputError if that is unclear."""
    steps = compute_timestamp_steps(frames)
    if may_repeat_frames(frames):
        content_count = find_end_card(frames) or len(frames)
        if cadence := detect_cadence(frames, content_count):
            if steps is not None:
                raise InputError(
                    "This video both repeats and drops frames, so the time of each photo is unclear: "
                    "use the photos, or give --assume every-frame to count each frame."
                )
            photos = cadence.list_first_frames(content_count).tolist()
            message = (
                f"The video shows each photo for {cadence.period:.3g} frames, so its {content_count} frames "
                f"are read as {len(photos)} photos. An interval is the time from one photo to the next."
            )
            # An end card retains all its frames, by whose number it is recognized.
            indices = (*photos, *range(content_count, len(frames)))
            return CaptureSequence(indices, tuple(range(len(indices))), (Finding("timeline", message, "info"),))
    if steps is None:
        return None
    return CaptureSequence(tuple(range(len(frames))), tuple(steps.tolist()), (_describe_dropped_frames(steps),))


def _describe_dropped_frames(steps: np.ndarray) -> Finding:
    missing_counts = np.diff(steps) - 1
    gaps = [f"{missing_counts[index]} after frame {index}" for index in np.flatnonzero(missing_counts)]
    listed = ", ".join(gaps[:MAX_LISTED_GAPS]) + (", and more" if len(gaps) > MAX_LISTED_GAPS else "")
    message = f"The video's timestamps show dropped frames: {listed}. The times of later frames include these gaps."
    return Finding("timeline", message, "info")
