"""Describe what users have left out of a recording, which no doubt of the tracker would show to a reviewer."""

from collections.abc import Iterable, Sequence

import pandas as pd

from plantweb.corrections import Correction, Remove, Unusable
from plantweb.library.storage.recordings import Recording
from plantweb.model.recording import get_trim_range
from plantweb.text import format_noun_count


def compute_left_out_mask(tips: pd.DataFrame, corrections: Iterable[Correction]) -> pd.Series:
    """Return a mask of the rows of `tips`, which has a track and a frame in each, that `corrections` leave out."""
    is_left_out = pd.Series(False, tips.index)
    for correction in corrections:
        if isinstance(correction, Unusable):
            is_affected_track = correction.track is None or tips.track == correction.track
            is_left_out |= tips.frame.between(correction.first, correction.last) & is_affected_track
    return is_left_out


def describe_omissions(recording: Recording, corrections: Sequence[Correction]) -> str:
    """Return text such as "41 of 63 frames left out, 1 track removed", or "" if nothing is left out.

    A frame counts if it is trimmed, or left out for any track. `corrections` are the applied ones.
    """
    frame_count = recording.clip.content_frame_count
    first_frame, last_frame = get_trim_range(recording.clip, recording.setup)
    retained_frames = set(range(first_frame, min(last_frame + 1, frame_count)))
    for correction in corrections:
        if isinstance(correction, Unusable):
            retained_frames.difference_update(range(correction.first, correction.last + 1))
    parts = []
    if omitted_count := frame_count - len(retained_frames):
        parts.append(f"{omitted_count:,} of {frame_count:,} frames left out")
    if removed_count := sum(isinstance(correction, Remove) for correction in corrections):
        parts.append(f"{format_noun_count(removed_count, 'track')} removed")
    return ", ".join(parts)
