"""Fit the default shoot tracker's confidence to its errors on synthetic time-lapses that it was not trained on.

    python benchmarks/fit_confidence.py [SCENE_COUNT]

Prints COEFFICIENTS for plantweb/apex/confidence.py, and the reliability on a third of the scenes of a fit to the rest.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from plantweb.apex.confidence import COEFFICIENTS, compute_features
from plantweb.apex.runs import Run, RunExecutor
from plantweb.apex.smoothing import smooth_positions
from plantweb.media.array_frames import ArrayFrames
from plantweb.model.tracks import Point
from plantweb.networks.inference import use_single_opencv_thread
from plantweb.networks.shoots.loader import load_shoot_network
from plantweb.synthetic.time_lapse.scenes import APEX_POINT_COUNT, render_time_lapse

SEED = 1000  # training uses 0
TOLERANCE_RADII = 1.5  # about the radius of a labeled apex


@use_single_opencv_thread()
def measure_errors(scene_index: int) -> pd.DataFrame:
    """Track a point of one scene, and return the features of each frame with whether its position is right."""
    rng = np.random.default_rng([SEED, scene_index])
    frame_count = int(rng.integers(6, 18))
    scene = render_time_lapse(rng, np.linspace(0, min(frame_count * rng.uniform(0.01, 0.08), 1), frame_count))
    point_index = APEX_POINT_COUNT if scene_index % 5 == 4 else 0
    expected, is_visible = scene.points[:, 0, point_index], scene.is_visible[:, 0, point_index]
    if not is_visible[0] or np.isnan(expected).any():
        return pd.DataFrame()
    run = Run(0, Point(float(expected[0].real), float(expected[0].imag)), frame_count - 1, "auto")
    frames = ArrayFrames(list(np.ascontiguousarray(scene.images[..., :3])))
    executor = RunExecutor(frames, load_shoot_network(), 0)
    executor.execute_runs([run], [])
    positions = [
        pose.invert()(position)
        for pose, position in zip(executor.to_stabilized, smooth_positions(run.observations), strict=True)
    ]
    errors = np.abs(positions - expected) / scene.radii_px[0]
    table = pd.DataFrame(compute_features(run)).assign(
        scene=scene_index, is_right=is_visible & (errors < TOLERANCE_RADII)
    )
    return table[~np.isnan(errors)].iloc[1:]


def fit_coefficients(table: pd.DataFrame) -> np.ndarray:
    """Return the logistic regression of is_right on the features, with a weak ridge penalty."""
    features, signs = table[list(COEFFICIENTS)].to_numpy(), np.where(table.is_right, 1, -1)
    return minimize(
        lambda values: np.logaddexp(0, -signs * (features @ values)).sum() + 2 * values[1:] @ values[1:],
        np.zeros(len(COEFFICIENTS)),
    ).x


def main() -> None:
    """Print the coefficients and the reliability table."""
    with ProcessPoolExecutor() as pool:
        table = pd.concat(pool.map(measure_errors, range(int(sys.argv[1]) if len(sys.argv) > 1 else 210)))
    is_test = table.scene % 3 == 0
    print(dict(zip(COEFFICIENTS, fit_coefficients(table).round(2).tolist(), strict=True)))
    coefficients = fit_coefficients(table[~is_test])
    test = table[is_test].assign(predicted=expit(table[is_test][list(COEFFICIENTS)] @ coefficients))
    groups = test.groupby(pd.cut(test.predicted, [0, 0.3, 0.5, 0.7, 0.9, 1]))
    print(groups.agg(rows=("is_right", "size"), predicted=("predicted", "mean"), right=("is_right", "mean")).round(2))


if __name__ == "__main__":
    main()
