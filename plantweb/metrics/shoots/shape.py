"""Measure the curvature and the apical hook of stems.

`centerlines` is a complex array (frames, vertices) of evenly spaced x + iy in pixels with y down, from base to tip.
"""

import numpy as np

# A shoot has a hook if the apical half of its first stems turns by this much, and ends pointing downward.
_MIN_HOOK_DEG, _HOOK_FRAME_COUNT = 60, 3
# The hook begins where the curvature has fallen to this fraction of its maximum.
_HOOK_CURVATURE_FRACTION = 0.1


def _compute_turns(centerlines: np.ndarray) -> np.ndarray:
    """Return the clockwise turn at each interior vertex in radians, (frames, vertices - 2)."""
    segments = np.diff(centerlines)
    return np.angle(segments[:, 1:] * segments[:, :-1].conj())


def compute_curvature(centerlines: np.ndarray) -> np.ndarray:
    """Return the clockwise curvature per pixel at each vertex. It is NaN at the base and the tip.

    Each turn is averaged with its neighbors, in which the error of a single vertex has the opposite sign.
    """
    count = centerlines.shape[1] - 2
    weights = np.eye(count) + (np.eye(count, k=1) + np.eye(count, k=-1)) / 2
    lengths = np.abs(np.diff(centerlines))
    curvature = (
        _compute_turns(centerlines) @ weights / np.maximum((lengths[:, 1:] + lengths[:, :-1]) / 2 @ weights, 1e-9)
    )
    return np.pad(curvature, ((0, 0), (1, 1)), constant_values=np.nan)


def compute_arc_length(centerlines: np.ndarray) -> np.ndarray:
    """Return each centerline's length in pixels, with circular arcs between the vertices in place of chords."""
    chords = np.abs(np.diff(centerlines))
    turns = np.nan_to_num(compute_curvature(centerlines)[:, 1:]) * chords
    return (chords * (1 + turns**2 / 24)).sum(axis=1)


def measure_hook_angles_deg(centerlines: np.ndarray) -> np.ndarray | None:
    """Return the angle between the stem below the hook and its last segment, or None if it starts without a hook."""
    apical_half = centerlines[:, centerlines.shape[1] // 2 - 1 :]
    initial_turn = np.median(_compute_turns(apical_half[:_HOOK_FRAME_COUNT]).sum(axis=1))
    points_down = np.median(np.diff(apical_half[:_HOOK_FRAME_COUNT, -2:]).imag) > 0
    if np.degrees(abs(initial_turn)) < _MIN_HOOK_DEG or not points_down:
        return None
    turns = np.sign(initial_turn) * _compute_turns(apical_half)
    indices = np.arange(turns.shape[1])
    is_straight = turns < _HOOK_CURVATURE_FRACTION * turns.max(axis=1, keepdims=True)
    starts = np.where(is_straight & (indices < turns.argmax(axis=1, keepdims=True)), indices, 0).max(axis=1)
    return np.degrees(np.where(indices >= starts[:, None], turns, 0).sum(axis=1)).clip(0)
