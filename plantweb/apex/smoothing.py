"""Fuse flow and the network's measurements into positions, using the frames on both sides of each."""

import numpy as np

from plantweb.apex.tip_tracker import Observation

# Errors grow as a plant's appearance changes, not as time passes: flow is exact on an unchanged patch, and the network
# repeats its error on it. These are variances for one unit of change, relative to that of the network.
FLOW_VARIANCE = 0.05
KEYFRAME_VARIANCE = 1e-6  # the track passes through a keyframe
MAX_EXACT_CHANGE = 1.0  # since the keyframe
OFFSET_DECAY_CHANGE = 30.0  # the network's offset turns and grows with the plant, so it is forgotten
MIN_INDEPENDENCE = 0.15  # of a measurement, since its window differs from the previous one's
MIN_CHANGE = 0.01  # per frame


def run_kalman_smoother(
    displacements: np.ndarray,
    displacement_variances: np.ndarray,
    measurements: np.ndarray,
    measurement_variances: np.ndarray,
) -> np.ndarray:
    """Return the complex positions that best fit both. `displacements[i]` leads to frame i, and NaN is unknown."""
    unknown_variance = 1e12
    process_variances = np.where(np.isnan(displacements), unknown_variance, displacement_variances).tolist()
    steps = np.nan_to_num(displacements).tolist()
    positions, variances, position, variance = [], [], 0j, unknown_variance
    for step, process_variance, measurement, measurement_variance in zip(
        steps, process_variances, measurements.tolist(), measurement_variances.tolist(), strict=True
    ):
        position, variance = position + step, variance + process_variance
        if measurement == measurement:
            gain = variance / (variance + measurement_variance)
            position, variance = position + gain * (measurement - position), gain * measurement_variance
        positions.append(position)
        variances.append(variance)
    for index in range(len(positions) - 2, -1, -1):
        gain = variances[index] / (variances[index] + process_variances[index + 1])
        positions[index] += gain * (positions[index + 1] - steps[index + 1] - positions[index])
    return np.array(positions)


def _estimate_offsets(residuals: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Return how far from the clicked point the network puts the target, for each frame.

    `residuals` lead from flow's position to the network's. Flow is exact while the keyframe's patch is unchanged.
    """
    total_changes = changes.cumsum()
    is_exact = ~np.isnan(residuals) & (total_changes < MAX_EXACT_CHANGE)
    is_exact[0] = False
    offsets = residuals[is_exact].sum() / max(is_exact.sum(), 1) * np.exp(-total_changes / OFFSET_DECAY_CHANGE)
    return np.r_[0, offsets[1:]]


def smooth_positions(observations: list[Observation]) -> np.ndarray:
    """Return a position for each of a run's observations, the first of which is its keyframe. Lost ones are NaN."""
    estimates, displacements, measurements, probabilities, *_, changes = np.array(observations).T
    measurements = measurements - _estimate_offsets(measurements - estimates, changes.real)
    changes, is_measured = changes.real + MIN_CHANGE, ~np.isnan(measurements)
    # A measurement is independent of the previous one to the extent that the appearance has changed since.
    independence = np.ones(len(measurements))
    independence[is_measured] = np.diff(np.cumsum(changes)[is_measured], prepend=0)
    variances = 1 / (independence.clip(MIN_INDEPENDENCE, 1) * np.maximum(probabilities.real, 0.1) ** 2)
    variances[0] = KEYFRAME_VARIANCE
    positions = run_kalman_smoother(displacements, FLOW_VARIANCE * changes, measurements, variances)
    return np.where(np.isnan(estimates), estimates, positions)
