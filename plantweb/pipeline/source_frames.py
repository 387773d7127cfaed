"""Convert the frame numbers that users give for a video whose timeline omits some of its frames."""

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

from plantweb.model.marks import map_points
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point


def count_source_frames(clip: Clip) -> int:
    """Return the number of the file's frames up to the last one that `clip` uses."""
    return max(clip.source_frames) + 1 if clip.source_frames else clip.frames


def convert_source_frames(setup: Setup, clip: Clip, *, has_clip_indices: bool = False) -> Setup:
    """Convert the frame numbers in `setup` from those of a video file, which players show, to indices of `clip`.

    With `has_clip_indices`, the tips and keyframes are from a tracks.csv, and are not converted.
    """
    if not (source_frames := clip.source_frames):
        return setup
    indices = sorted(range(clip.frames), key=source_frames.__getitem__)
    # The last frame is repeated as often as any other.
    source_stop = max(source_frames) + max(
        (later - earlier for earlier, later in pairwise(sorted(source_frames))), default=1
    )

    def find_index(source_frame: int) -> int:
        """Return the index of the last retained frame up to `source_frame`, which a repeat shows again."""
        if not 0 <= source_frame < source_stop:
            return source_frame  # out of range for `validate_setup` too
        return indices[max(bisect_right(indices, source_frame, key=source_frames.__getitem__) - 1, 0)]

    def convert_point(point: Point) -> Point:
        return replace(point, frame=find_index(point.frame))

    trim = setup.trim and (find_index(setup.trim[0]), find_index(setup.trim[1]))
    converted = replace(map_points(setup, convert_point), trim=trim)
    return replace(converted, tips=setup.tips, keyframes=setup.keyframes) if has_clip_indices else converted
