"""Compose roots, shoots and a background into an RGB training patch with ground truth."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.networks.roots import constants
from plantweb.synthetic.drawing import fill_polygon, make_rectangle_outline
from plantweb.synthetic.roots.appearance import render_roots
from plantweb.synthetic.roots.backgrounds import draw_text, render_root_background, sample_axis_aligned_direction
from plantweb.synthetic.roots.geometry import RootSystems, sample_root_systems
from plantweb.synthetic.roots.sampling import (
    PATCH_SHAPE,
    PATCH_SIZE_PX,
    sample_log_uniform,
    sample_patch_noise,
    sample_patch_position,
)
from plantweb.synthetic.roots.shoots import render_shoots
from plantweb.training.roots.labels import CELL_COUNT, rasterize_labels


class TrainingPatch(NamedTuple):
    """An image with ground truth. All arrays are uint8."""

    image: np.ndarray  # RGB
    labels: np.ndarray  # from `rasterize_labels`
    weights: np.ndarray  # (2, CELL_COUNT, CELL_COUNT): how sure the labels are; and those of shoots and widths


def quantize_fractions(fractions: np.ndarray) -> np.ndarray:
    """Convert values from 0 to 1 to uint8."""
    return (255 * fractions + 0.5).clip(0, 255).astype(np.uint8)


def _sample_colors(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB colors of the background and of a main root."""
    contrast = sample_log_uniform(rng, 14, 240) if rng.random() < 0.6 else rng.uniform(60, 250)
    low = rng.uniform(0, 255 - contrast)
    background, root = (low, low + contrast) if rng.random() < 0.55 else (low + contrast, low)
    tint = np.exp(rng.normal(0, rng.choice([0, 0.1, 0.45]), 3))
    background_color = background * tint / tint.mean()
    root_tint = np.array([1, rng.uniform(0.9, 1), rng.uniform(0.7, 1)]) if root > background else tint / tint.mean()
    return np.float32(background_color.clip(0, 255)), np.float32((root * root_tint).clip(0, 255))


def _render_occluder(rng: np.random.Generator, plants: RootSystems) -> tuple[np.ndarray, np.ndarray]:
    """Return the coverage and the gray level of a label, clip or bar, which often hides the seeds."""
    coverage, text = np.zeros((2, *PATCH_SHAPE), np.uint8)
    if rng.random() < 0.2:
        position, direction = sample_patch_position(rng), sample_axis_aligned_direction(rng)
        if rng.random() < 0.5:
            source = plants.sources[0]
            position, direction = source.position + source.direction * rng.uniform(-10, 50), 1j * source.direction
        length_px, width_px = rng.choice([rng.uniform(40, 150), 900]), sample_log_uniform(rng, 4, 160)
        corner = position - direction * length_px / 2
        fill_polygon(coverage, make_rectangle_outline(corner, direction * length_px, width_px / length_px), [255])
        draw_text(rng, text)
    level = rng.uniform(0, 255) * (1 + 0.15 * rng.random() * sample_patch_noise(rng, int(rng.choice([4, 16, 32]))))
    return coverage / np.float32(255), np.abs(level - text)


def _simulate_camera(rng: np.random.Generator, scene: np.ndarray, contrast: float) -> np.ndarray:
    scene = cv2.GaussianBlur(scene, (0, 0), 0.35 + 1.3 * rng.random() ** 2.5)
    if rng.random() < 0.2:  # in-camera sharpening
        scene = scene + rng.uniform(0.3, 1.2) * (scene - cv2.GaussianBlur(scene, (0, 0), 1.5))
    noise = min(8, contrast * sample_log_uniform(rng, 0.004, 0.1)) * sample_patch_noise(rng, int(rng.choice([1, 1, 2])))
    image = (scene + noise[..., None] + 0.5).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))])[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image


def _downsample_to_cells(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (CELL_COUNT, CELL_COUNT), interpolation=cv2.INTER_AREA)


def generate_training_patch(rng: np.random.Generator, backdrop: TrainingPatch | None = None) -> TrainingPatch:
    """Sample plants and render them with their ground truth, on a drawn background or on a real `backdrop`."""
    plants, (background_color, root_color) = sample_root_systems(rng), _sample_colors(rng)
    if rng.random() < 0.04:
        plants = plants._replace(roots=[], sources=[plants.sources[0]._replace(position=-2 * PATCH_SIZE_PX + 0j)])
    intensity, opacity, widths = render_roots(rng, plants.roots)
    if backdrop:
        is_dark = np.median(backdrop.image[::8, ::8]) < 140
        root_color = np.float32(rng.normal(215 if is_dark else 30, 20) * np.array([1, 0.97, 0.9])).clip(0, 255)
        scene = (
            backdrop.image + (root_color - backdrop.image) * (rng.uniform(0.4, 1) * intensity).clip(-1, 1)[..., None]
        )
    else:
        clutter, tinted_clutter = render_root_background(rng)
        intensity = (intensity + clutter * (1 - opacity))[..., None]
        if root_color.mean() < background_color.mean() and rng.random() < 0.7:  # light is absorbed
            scene = background_color * np.exp(intensity * np.log((root_color + 8) / (background_color + 8)))
        else:
            scene = background_color + intensity * (root_color - background_color)
        tint = np.float32(rng.normal(1, 0.4, 3) * (root_color - background_color).mean())
        scene += (tinted_clutter * (1 - opacity))[..., None] * tint
    shoot_color = background_color + (root_color - background_color) * sample_log_uniform(rng, 0.8, 2.5)
    shoots = render_shoots(rng, plants, root_color if backdrop else shoot_color.clip(0, 255))
    texture = 1 + rng.uniform(0, 0.15) * sample_patch_noise(rng, int(rng.choice([3, 8, 16])))
    scene = scene * (1 - shoots[..., 3:]) + shoots[..., :3] * texture[..., None]
    occluded, occluder_level = _render_occluder(rng, plants)
    scene += occluded[..., None] * (occluder_level[..., None] - scene)

    roots = [replace(root, width=width) for root, width in zip(plants.roots, widths, strict=True)]
    labels = rasterize_labels(roots, [(source.position, source.root_width) for source in plants.sources])
    labels[constants.SHOOT_CHANNEL] = _downsample_to_cells(shoots[..., 3])
    weights = np.full((2, CELL_COUNT, CELL_COUNT), 255, np.uint8)
    if backdrop:
        labels, weights = np.maximum(labels, backdrop.labels / np.float32(255)), backdrop.weights.copy()
        weights[0, labels[constants.CENTERLINE_CHANNEL] > 0] = 255
    labels[: constants.TIP_CHANNEL + 1] *= 1 - labels[constants.SHOOT_CHANNEL]
    # A root is labeled behind a thin bar, so that the network bridges it.
    hidden = cv2.morphologyEx(_downsample_to_cells(occluded), cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    labels[: constants.SHOOT_CHANNEL + 1] *= 1 - hidden
    contrast = 20 if backdrop else float(np.abs(root_color - background_color).mean())
    return TrainingPatch(_simulate_camera(rng, np.float32(scene), contrast), quantize_fractions(labels), weights)
