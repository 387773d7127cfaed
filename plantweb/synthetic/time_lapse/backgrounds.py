"""Backgrounds and props of the synthetic time-lapses."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.synthetic.drawing import (
    draw_polyline,
    draw_ruler,
    fill_polygon,
    make_ellipse_outline,
    make_rectangle_outline,
    sample_noise_texture,
)
from plantweb.synthetic.time_lapse.plants import sample_log_uniform
from plantweb.synthetic.time_lapse.poses import Part, iter_tube_parts

SCENE_SIZE_PX = 384  # width and height


def sample_position(rng: np.random.Generator) -> complex:
    """Sample a point of the scene."""
    return complex(*rng.uniform(0, SCENE_SIZE_PX, 2))


def sample_direction(rng: np.random.Generator) -> complex:
    """Sample a unit vector, which is often parallel to an image axis."""
    angle = rng.uniform(0, 7) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.04)
    return complex(np.exp(1j * angle))


def sample_prop_color(rng: np.random.Generator) -> np.ndarray:
    """Sample an RGB color: mostly a gray or a brown."""
    tint = rng.choice([[1, 1, 1], [1.1, 0.85, 0.65]], p=[0.7, 0.3]) + rng.normal(0, rng.choice([0.04, 0.1, 0.35]), 3)
    return np.clip(255 * rng.random() * tint, 0, 255)


def make_rod_parts(
    rng: np.random.Generator, start: complex, end: complex, half_width: float, proximities: tuple[float, float]
) -> list[Part]:
    """Return a stake, needle or wire of a random color."""
    fractions = np.linspace(0, 1, 29)
    colors = sample_prop_color(rng) * rng.normal(1, 0.03, (len(fractions), 1))
    centerline, half_widths = start + (end - start) * fractions, np.full(len(fractions), half_width)
    return list(
        iter_tube_parts(centerline, np.interp(fractions, [0, 1], proximities), half_widths, colors, rng.random())
    )


def make_pot_parts(rng: np.random.Generator, base: complex, up: complex, opening_ratio: float) -> list[Part]:
    """Return a pot, tube or bench whose top is centered on `base`. `up` is half as long as it is wide."""
    color, soil_color = sample_prop_color(rng), np.array([70, 55, 42]) * rng.uniform(0.3, 1.8)
    taper, depth = rng.uniform(0.7, 1), rng.uniform(0.5, 4)
    body = base + 1j * up * np.array([-1, 1, taper + 1j * depth, -taper + 1j * depth])
    stripe = base + 1j * up * np.array([0.4, 0.8, 0.8 * taper + 1j * depth, 0.4 * taper + 1j * depth])
    polygons = [(body, color), (stripe, color * rng.uniform(0.6, 1.3))]
    polygons.append((make_ellipse_outline(base, 1j * up, opening_ratio), color * rng.uniform(0.8, 1.3)))
    polygons.append((make_ellipse_outline(base, 0.88j * up, opening_ratio), soil_color))
    for _ in range(rng.choice([0, 25])):
        x, y = rng.uniform(-0.62, 0.62, 2)
        crumb = make_ellipse_outline(
            base + up * (1j * x + y * opening_ratio), min(0.1, 9 / abs(up)) * rng.random() * up, 0.6
        )
        polygons.append((crumb, soil_color * rng.uniform(0.3, 2.6)))
    return [Part(-1e3, polygons)]


def _draw_clutter(canvas: np.ndarray, rng: np.random.Generator) -> None:
    position, direction, color, selector = (
        sample_position(rng),
        sample_direction(rng),
        sample_prop_color(rng),
        rng.random(),
    )
    if selector < 0.35:
        side = direction * sample_log_uniform(rng, 15, 700)
        fill_polygon(canvas, make_rectangle_outline(position - side / 2, side, sample_log_uniform(rng, 0.02, 2)), color)
    elif selector < 0.5:  # a cable, root or scratch
        angles = np.cumsum(rng.normal(rng.normal(0, 0.05), rng.choice([0.01, 0.15]), 30))
        line = position + np.cumsum(direction * np.exp(1j * angles)) * rng.uniform(1, 14)
        draw_polyline(canvas, line, color, int(rng.integers(1, 6)))
    elif selector < 0.58:
        draw_ruler(canvas, position, direction * rng.uniform(2, 8), int(rng.integers(6, 40)), color, 255 - color)
    elif selector < 0.68:
        text = "".join(map(chr, rng.integers(48, 123, rng.integers(1, 12))))
        corner = int(position.real), int(position.imag)
        cv2.putText(
            canvas, text, corner, 0, rng.uniform(0.3, 1.5), color.tolist(), int(rng.integers(1, 3)), cv2.LINE_AA
        )
    elif selector < 0.8:
        outline = make_ellipse_outline(position, direction * sample_log_uniform(rng, 3, 200), rng.uniform(0.3, 1))
        if rng.random() < 0.6:
            fill_polygon(canvas, outline, color)
        else:
            draw_polyline(canvas, outline, color, int(rng.integers(1, 7)))
    elif selector < 0.85:  # a grid or mesh
        spacing = direction * sample_log_uniform(rng, 6, 90)
        for offset in range(-25, 25):
            for axis in (spacing, 1j * spacing):
                draw_polyline(canvas, position + axis * (offset + np.array([-25j, 25j])), color)
    else:  # dust, drops or seeds
        size = sample_log_uniform(rng, 1, 12)
        for _ in range(rng.integers(3, 40)):
            outline = make_ellipse_outline(sample_position(rng), size * complex(*rng.normal(0, 0.7, 2)), 0.7)
            fill_polygon(canvas, outline, color * rng.uniform(0.7, 1.3))


def _render_soil(rng: np.random.Generator) -> np.ndarray:
    """Return relief lit from one side, with fibers and crumbs."""
    grains = rng.choice([2, 3, 6, 12, 24], 3, replace=False).tolist()
    height = np.sum([np.abs(sample_noise_texture(rng, SCENE_SIZE_PX, grain)) * grain**0.5 for grain in grains], 0)
    height = 0.7 * height[..., :1] + 0.3 * height
    relief = height - np.roll(height, rng.integers(1, 4), 0) + 0.5 * (height - np.mean(height))
    color = np.array([75, 60, 50]) * rng.uniform(0.4, 1.8) * rng.normal(1, 0.08, 3)
    canvas = cv2.convertScaleAbs(np.exp(relief * (rng.uniform(0.2, 0.7) / relief.std())) * color.astype(np.float32))
    for _ in range(rng.integers(60)):
        fiber = sample_position(rng) + np.cumsum(rng.normal(0, 3, (3, 2)) @ [1, 1j])
        draw_polyline(canvas, fiber, color * rng.uniform(1, 3.5), int(rng.integers(1, 3)))
    return canvas


def crop_photo(rng: np.random.Generator, photo: np.ndarray) -> np.ndarray:
    """Return a random square of an RGB `photo`, rotated and resized to the scene."""
    side = int(min(photo.shape[:2]) * sample_log_uniform(rng, 0.25, 1))
    top, left = (rng.integers(length - side + 1) for length in photo.shape[:2])
    square = np.ascontiguousarray(np.rot90(photo[top : top + side, left : left + side], rng.integers(4)))
    return cv2.resize(square, (SCENE_SIZE_PX, SCENE_SIZE_PX))


def render_background(
    rng: np.random.Generator, color: np.ndarray, photos: Sequence[np.ndarray], is_plain: bool
) -> tuple[np.ndarray, bool]:
    """Return a float32 RGB background, and whether it is one of `photos`, which may show unlabeled plants."""
    selector = 1.0 if is_plain else rng.random()
    if is_photo := bool(photos) and selector < 0.3:
        canvas = crop_photo(rng, photos[rng.integers(len(photos))])
    elif selector < 0.48:
        canvas = _render_soil(rng)
    else:
        canvas = np.full((SCENE_SIZE_PX, SCENE_SIZE_PX, 3), color.astype(np.uint8))
    for _ in range(rng.choice([0, 0, 1, 3] if is_plain or is_photo else [0, 2, 5, 10, 20])):
        _draw_clutter(canvas, rng)
    image = cv2.GaussianBlur(canvas, (0, 0), rng.choice([0.5, 0.7, rng.uniform(1, 5)])).astype(np.float32)
    image *= 1 + 0.18 * rng.random() * sample_noise_texture(rng, SCENE_SIZE_PX, int(rng.choice([48, 96, 192])))
    image += 10 * rng.random() ** 6 * sample_noise_texture(rng, SCENE_SIZE_PX, int(rng.choice([2, 3, 6, 12])))
    return image, is_photo
