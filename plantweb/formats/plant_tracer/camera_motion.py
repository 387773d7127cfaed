"""Estimate camera motion from the tracked endpoints of a ruler.

Positions are complex numbers, x + iy, in Series indexed by frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plantweb.errors import InputError

# Above the jitter and creep of a marker on a stationary ruler, which is up to 3 px in real exports.
_MIN_MOTION_PX = 4
# The error that rounding to whole pixels causes in the distance between two positions.
_ROUNDING_PX = 2
# Rounding noise in the ruler's angle would look like oscillation at distant tips, so the angle is fitted over time.
_ROTATION_POLYNOMIAL_DEGREE = 3


@dataclass(frozen=True)
class RulerCameraMotion:
    """In each of `frames`, stabilized position = `rotation` * frame position + `translation`. All are (n,)."""

    frames: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray
    remarks: tuple[str, ...]

    def to_affine_matrices(self, frame_count: int) -> np.ndarray:
        """Return `Tracking.camera`, (frame_count, 2, 3), for the frames from 0."""
        rotation, translation = (
            np.interp(np.arange(frame_count), self.frames, values) for values in (self.rotation, self.translation)
        )
        columns = np.stack([rotation, 1j * rotation, translation], axis=1)
        return np.stack([columns.real, columns.imag], axis=1)


def estimate_camera_motion_from_ruler(
    ruler_start: pd.Series, ruler_end: pd.Series, tips: Sequence[pd.Series], bases: Sequence[pd.Series]
) -> RulerCameraMotion:
    """Estimate the jolts and the slow drift that both endpoints share. Markers that slip do so independently."""
    frames, endpoints = ruler_start.index.to_numpy(), np.array([ruler_start, ruler_end])
    steps = np.diff(endpoints, prepend=endpoints[:, :1])
    mean_step, frame_gaps = steps.mean(axis=0), np.diff(frames, prepend=frames[0] - 1)
    is_jolt = (abs(mean_step) > _MIN_MOTION_PX) & (abs(steps[0] - steps[1]) < abs(mean_step) / 2)
    is_jolt = np.all(
        [is_jolt, *(_is_moving_with_ruler(tip.reindex(frames).to_numpy(), mean_step, is_jolt) for tip in tips)], axis=0
    )
    jolt_offsets = np.cumsum(mean_step * is_jolt)
    remarks = [f"The camera was knocked at frame {frame}, as the ruler shows." for frame in frames[is_jolt][:1]]

    # Any other jump is a motion of the marker or the ruler, not of the camera.
    endpoint_drifts = np.cumsum(steps * (is_jolt | (abs(steps) <= _MIN_MOTION_PX * frame_gaps)), axis=1) - jolt_offsets
    drift, relative_drift = endpoint_drifts.mean(axis=0), endpoint_drifts[1] - endpoint_drifts[0]
    common_drift_px = abs(drift) - abs(relative_drift) / 2
    marker_positions = [marker.reindex(frames).to_numpy() - jolt_offsets for marker in (*tips, *bases)]
    center, rotation = endpoints[:, 0].mean(), np.ones(len(frames), complex)
    if common_drift_px.max() <= _MIN_MOTION_PX or any(
        _is_stationary(positions, int(common_drift_px.argmax())) for positions in marker_positions
    ):
        drift = np.zeros(len(frames))
    else:
        ruler = endpoints[1, 0] - endpoints[0, 0]
        rotation = _estimate_rotation(frames, ruler, ruler + relative_drift)
        if (is_unequal := abs(ruler + relative_drift - ruler * rotation) / 2 > _MIN_MOTION_PX).any():
            raise InputError(
                f"The ruler's two markers both drift, but from frame {frames[is_unequal][0]} not alike, so the "
                "camera's motion is unknown: track the video itself or, if the camera stood still, empty the ruler's "
                "cells below the first row."
            )
        remarks.append(f"The camera drifted by {abs(drift).max():.0f} px, as the ruler shows.")
    remarks = [f"{remark} That is taken out." for remark in remarks]
    return RulerCameraMotion(frames, 1 / rotation, center - (center + jolt_offsets + drift) / rotation, tuple(remarks))


def _is_moving_with_ruler(tip: np.ndarray, ruler_steps: np.ndarray, is_jolt: np.ndarray) -> np.ndarray:
    """Return, per frame, whether a tip takes `ruler_steps` on top of its own velocity. True where it is missing."""
    tip_steps = np.diff(tip, prepend=np.nan)
    if len(regular_indices := np.flatnonzero(~is_jolt & np.isfinite(tip_steps))):
        tip_steps = tip_steps - np.interp(np.arange(len(tip_steps)), regular_indices, tip_steps[regular_indices])
    return ~(abs(tip_steps - ruler_steps) >= abs(tip_steps))


def _is_stationary(positions: np.ndarray, max_drift_index: int) -> bool:
    """Return whether a marker stays fixed in the image while the ruler drifts, which rules out camera motion."""
    return bool(
        np.isfinite(positions[[0, max_drift_index]]).all() and np.nanmax(abs(positions - positions[0])) <= _ROUNDING_PX
    )


def _estimate_rotation(frames: np.ndarray, initial_vector: complex, ruler_vectors: np.ndarray) -> np.ndarray:
    """Return the camera's rotation per frame, as unit complex numbers.

    If the ruler's length changes, a marker has slipped and the angle is meaningless, so no rotation is returned.
    """
    angle = np.unwrap(np.angle(ruler_vectors / initial_vector))
    angle = np.polynomial.Polynomial.fit(frames, angle, min(_ROTATION_POLYNOMIAL_DEGREE, len(frames) - 1))(frames)
    angle -= angle[0]
    is_rigid = abs(abs(ruler_vectors) - abs(initial_vector)).max() <= _ROUNDING_PX
    return np.exp(1j * angle * (is_rigid and abs(angle * initial_vector).max() > _ROUNDING_PX))
