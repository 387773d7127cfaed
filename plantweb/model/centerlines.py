"""Look up centerlines in a table with a row per vertex. A centerline is an array (n, 2) from base to tip."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

STEADY_COLUMNS = ["steady_x_px", "steady_y_px"]
# A centerline is accurate to a pixel at best, and its vertices are most of a run's output.
CENTERLINE_DECIMALS = 1
_FRAME_BITS = 32


class CenterlineIndex:
    """An index of a vertex table's centerlines by track and frame. `columns` names the x and y columns."""

    def __init__(self, table: pd.DataFrame, columns: list[str] = STEADY_COLUMNS) -> None:
        keys = self.encode_key(table.track, table.frame)
        order = np.argsort(keys, kind="stable") if (keys[1:] < keys[:-1]).any() else slice(None)
        self._points = np.column_stack([table[name].to_numpy(float)[order] for name in columns])
        keys = keys[order]
        self._starts = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
        self._keys = keys[self._starts[:-1]]

    @staticmethod
    def encode_key(track: Any, frame: Any) -> Any:
        """Pack a track and a frame into one integer that sorts like the pair."""
        return (np.asarray(track, np.int64) << _FRAME_BITS) + np.asarray(frame, np.int64)

    def get_frames(self, track: int) -> np.ndarray:
        """Return the frames in which `track` has a centerline, ascending."""
        start = int(track) << _FRAME_BITS
        return self._keys[self._keys.searchsorted(start) : self._keys.searchsorted(start + (1 << _FRAME_BITS))] - start

    def find_nearest_frame(self, track: int, frame: int) -> int | None:
        """Return the frame nearest to `frame` in which `track` has a centerline, or None."""
        frames = self.get_frames(track)
        return int(frames[np.abs(frames - frame).argmin()]) if len(frames) else None

    def get_centerline(self, track: int, frame: int) -> np.ndarray:
        """Return the centerline of `track` in `frame`, with shape (0, 2) if there is none."""
        key = (int(track) << _FRAME_BITS) + int(frame)  # `encode_key` without the array overhead
        first, stop = self._keys.searchsorted(key), self._keys.searchsorted(key, "right")
        return self._points[self._starts[first] : self._starts[stop]]

    def get_centerlines(self, track: int) -> dict[int, np.ndarray]:
        """Return all centerlines of `track`, by frame."""
        first, stop = np.searchsorted(self._keys, self.encode_key([track, track + 1], 0))
        bounds = pairwise(self._starts[first : stop + 1].tolist())
        return dict(
            zip(self.get_frames(track).tolist(), (self._points[start:end] for start, end in bounds), strict=True)
        )

    def get_latest_points(self, tracks: np.ndarray, frame: int) -> np.ndarray:
        """Return the vertices (n, 2) of each track's latest centerline at or before `frame`, concatenated."""
        key_indices = self._keys.searchsorted(self.encode_key(tracks, frame), "right") - 1
        key_indices = key_indices[key_indices >= self._keys.searchsorted(self.encode_key(tracks, 0))]
        starts, sizes = self._starts[key_indices], self._starts[key_indices + 1] - self._starts[key_indices]
        return self._points.take(np.repeat(starts + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum()), axis=0)


def match_centerline_keys(keys: np.ndarray, selected_keys: np.ndarray) -> np.ndarray:
    """Return `np.isin(keys, selected_keys)` for a vertex table, with one lookup per centerline."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return pd.Index(keys[starts]).isin(selected_keys).repeat(np.diff(starts, append=len(keys)))
