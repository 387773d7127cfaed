"""Random sampling primitives for root training patches."""

import numpy as np

from plantweb.synthetic.drawing import sample_noise_texture

PATCH_SIZE_PX = 320  # width and height
PATCH_SHAPE = PATCH_SIZE_PX, PATCH_SIZE_PX


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample a value between `low` and `high` whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def sample_or_zero(rng: np.random.Generator, probability: float, low: float, high: float) -> float:
    """Sample a value between `low` and `high` with `probability`, and else return 0."""
    return float(rng.uniform(low, high) * (rng.random() < probability))


def sample_patch_position(rng: np.random.Generator, margin_fraction: float = 0.0) -> complex:
    """Sample a position x + iy at least `margin_fraction` of the patch size from each edge."""
    return complex(*rng.uniform(margin_fraction * PATCH_SIZE_PX, (1 - margin_fraction) * PATCH_SIZE_PX, 2))


def sample_patch_noise(rng: np.random.Generator, grain_px: int) -> np.ndarray:
    """Return a single-channel noise texture of the patch size, with features about `grain_px` wide."""
    return sample_noise_texture(rng, PATCH_SIZE_PX, grain_px)[..., 0]


def sample_random_walk(
    rng: np.random.Generator,
    start: complex,
    heading: float,
    step_count: int | np.integer,
    curvature_std: float,
    initial_curvature: float = 0.0,
) -> np.ndarray:
    """Sample a smooth curve of `step_count` complex points, one pixel apart.

    `heading` is in radians; `curvature_std` and `initial_curvature` are in radians per pixel.
    """
    arc_lengths = np.arange(step_count)
    knots = np.arange(0, step_count + 30, rng.uniform(5, 25))
    knot_curvatures = curvature_std * rng.standard_t(4, len(knots)).clip(-4, 4) * 0.7
    curvatures = np.interp(arc_lengths, knots, knot_curvatures) + initial_curvature * np.exp(-arc_lengths / 40)
    return start + np.concatenate([[0], np.cumsum(np.exp(1j * (heading + np.cumsum(curvatures))))[:-1]])
