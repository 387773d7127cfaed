import numpy as np

from plantweb.apex.smoothing import run_kalman_smoother, smooth_positions
from plantweb.apex.tip_tracker import Observation


def test_kalman_smoother_reduces_flow_drift_and_measurement_noise():
    rng = np.random.default_rng(0)
    expected = 30 * np.exp(1j * np.arange(400) / 40)
    displacements = np.diff(expected, prepend=np.nan) + 0.02 + rng.normal(0, 0.03, 400)
    measurements = expected + rng.normal(0, 1, (400, 2)) @ [1, 1j]
    positions = run_kalman_smoother(displacements, np.full(400, 0.02), measurements, np.ones(400))
    assert np.abs(positions - expected).mean() < 0.5


def test_smoothed_positions_start_at_keyframe_and_retain_lost_frames():
    observations = [
        Observation(5j, measurement=5j, probability=1),
        Observation(1 + 5j, displacement=1, probability=1),
        Observation(),
        Observation(20j, measurement=20j, probability=1),
    ]
    np.testing.assert_allclose(smooth_positions(observations), [5j, 1 + 5j, np.nan, 20j], atol=1e-4)


def test_constant_offset_of_the_network_from_the_click_is_removed():
    observations = [Observation(0j, measurement=0j, probability=1)]
    observations += [Observation(complex(x), 1, x + 2j, probability=1, change=0.2) for x in range(1, 20)]
    assert np.abs(smooth_positions(observations) - np.arange(20)).max() < 0.15
