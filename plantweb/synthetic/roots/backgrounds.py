"""Backgrounds of root patches: paper, cloth, soil, condensation, scratches, text, grids and dish rims."""

import cv2
import numpy as np

from plantweb.synthetic.drawing import (
    SUBPIXEL_BITS,
    draw_polyline,
    fill_polygon,
    make_band_outline,
    make_ellipse_outline,
    to_fixed_point,
)
from plantweb.synthetic.roots.sampling import (
    PATCH_SHAPE,
    PATCH_SIZE_PX,
    sample_log_uniform,
    sample_patch_noise,
    sample_patch_position,
    sample_random_walk,
)


def sample_axis_aligned_direction(rng: np.random.Generator) -> complex:
    """Sample a unit vector that is usually near an image axis, as manufactured objects are."""
    return np.exp(1j * (rng.integers(4) * np.pi / 2 + rng.normal(0, 0.04 if rng.random() < 0.75 else 1)))


def _draw_specks(rng: np.random.Generator, canvas: np.ndarray) -> None:
    size = sample_log_uniform(rng, 0.5, 3)
    for _ in range(int(sample_log_uniform(rng, 3, 250))):
        axis = size * sample_log_uniform(rng, 0.4, 2) * np.exp(2j * np.pi * rng.random())
        fill_polygon(
            canvas, make_ellipse_outline(sample_patch_position(rng), axis, rng.uniform(0.4, 1)), [rng.uniform(60, 255)]
        )


def _draw_droplets(rng: np.random.Generator, canvas: np.ndarray) -> None:
    size = sample_log_uniform(rng, 2, 22)
    for _ in range(int(sample_log_uniform(rng, 1, 700 / size))):
        rim = make_ellipse_outline(
            sample_patch_position(rng),
            size * sample_log_uniform(rng, 0.5, 1.5) * sample_axis_aligned_direction(rng),
            rng.uniform(0.7, 1),
        )
        fill_polygon(canvas, rim, [rng.uniform(0, 70)])
        draw_polyline(
            canvas, np.append(rim, rim[0])[: rng.choice([14, 21, 21])], [rng.uniform(90, 220)], 1 + (size > 9)
        )


def _draw_fibers(rng: np.random.Generator, canvas: np.ndarray) -> None:
    for _ in range(int(sample_log_uniform(rng, 1, 60))):
        fiber = sample_random_walk(
            rng, sample_patch_position(rng), 7 * rng.random(), int(sample_log_uniform(rng, 4, 22)), 0.15
        )
        draw_polyline(canvas, fiber, [rng.uniform(30, 130)])


def _draw_scratches(rng: np.random.Generator, canvas: np.ndarray) -> None:
    for _ in range(rng.integers(1, 4)):
        polyline = sample_patch_position(rng) + sample_axis_aligned_direction(rng) * np.array(
            [-2 * PATCH_SIZE_PX, rng.uniform(0, 3 * PATCH_SIZE_PX)]
        )
        draw_polyline(canvas, polyline, [rng.uniform(30, 140)])


def _draw_dish_rim(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw exactly parallel bands, straight or curved, which distinguishes them from roots."""
    curvature = rng.normal(0, 0.008) * (rng.random() < 0.45)
    directions = sample_axis_aligned_direction(rng) * np.exp(6j * curvature * np.arange(-40, 40))
    polyline = 10 * np.cumsum(directions)
    polyline += sample_patch_position(rng) - polyline[40]
    for _ in range(rng.integers(2, 7)):
        half_width = sample_log_uniform(rng, 0.4, 4 if rng.random() < 0.7 else 30)
        fill_polygon(
            canvas, make_band_outline(polyline + 1j * directions * half_width, half_width), [rng.uniform(60, 255)]
        )
        polyline = polyline + 1j * directions * (2 * half_width + sample_log_uniform(rng, 1, 14))


def draw_text(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw a few random characters in white."""
    text, position = (
        "".join(rng.choice(list("0123456789ABCDGJLRNSTabdegjklxy-/"), rng.integers(2, 9))),
        sample_patch_position(rng) - PATCH_SIZE_PX / 4,
    )
    font = int(rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_SCRIPT_SIMPLEX]))
    size = rng.uniform(0.7, 2.2)
    cv2.putText(
        canvas,
        text,
        (int(position.real), int(position.imag) + 50),
        font,
        size,
        [255],
        int(rng.integers(1, 7)),
        cv2.LINE_AA,
    )


def _draw_soil(rng: np.random.Generator, canvas: np.ndarray) -> None:
    texture = (
        sample_patch_noise(rng, int(rng.choice([3, 4, 8])))
        + 0.6 * sample_patch_noise(rng, 2)
        + rng.uniform(0.3, 1.2) * sample_patch_noise(rng, 32)
    )
    canvas[:] = ((texture - rng.uniform(0.3, 2.2)) * sample_log_uniform(rng, 50, 250)).clip(0, 200)


def _draw_stain(rng: np.random.Generator, canvas: np.ndarray) -> None:
    wetness = sample_patch_noise(rng, 64) + 0.15 * sample_patch_noise(rng, 8) - rng.uniform(0, 1)
    canvas[:] = (wetness > 0) * (50 + 70 * np.exp(-np.abs(wetness) * sample_log_uniform(rng, 1, 8)))


def _draw_edge(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw the edge of paper, gel or a water film: a line with different levels on its two sides."""
    heading = np.pi * rng.integers(2) if rng.random() < 0.6 else float(np.angle(sample_axis_aligned_direction(rng)))
    curve = sample_random_walk(rng, 0, heading, 800, sample_log_uniform(rng, 0.0003, 0.004))[::4]
    curve += sample_patch_position(rng) - curve[100]
    fill_polygon(canvas, np.r_[curve, curve[[-1, 0]] + 900j * np.exp(1j * heading)], [rng.uniform(80, 220)])
    draw_polyline(canvas, curve, [255], int(rng.integers(1, 5)))


def _draw_grid(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw the grid of a dish or the bars of a rig. A molded line shows as two."""
    origin, spacing = sample_patch_position(rng), sample_axis_aligned_direction(rng) * sample_log_uniform(rng, 50, 330)
    for axis in (spacing, 1j * spacing * rng.uniform(0.9, 1.1)):
        level, thickness, gap = (
            sample_log_uniform(rng, 50, 255),
            int(rng.choice([1, 1, 1, 2, 2, 3, 6])),
            rng.uniform(1.5, 5),
        )
        for offset in range(-7, 8):
            line = origin + axis * (offset + np.array([-9j, 9j]))
            draw_polyline(canvas, line, [level], thickness)
            if gap > 3:
                draw_polyline(canvas, line + np.sign(axis) * (gap + thickness - 2), [0.8 * level], thickness)


def _draw_mesh(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw woven cloth or a net."""
    y, x = np.mgrid[:PATCH_SIZE_PX, :PATCH_SIZE_PX].astype(np.float32)
    wave = sample_axis_aligned_direction(rng) * 2 * np.pi / sample_log_uniform(rng, 3.5, 22)
    distortion, exponent = 2 * rng.random() * sample_patch_noise(rng, 64), rng.uniform(1, 6)
    warp, weft = (
        (0.5 + 0.5 * np.cos(float(each.real) * x + float(each.imag) * y + distortion)) ** exponent
        for each in (wave, 1j * wave)
    )
    threads = np.maximum(warp, rng.random() * weft) if rng.random() < 0.6 else warp * weft
    canvas[:] = (110 * threads * (1 + 0.5 * rng.random() * sample_patch_noise(rng, 4))).clip(0, 255)


def _draw_condensation(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw a field of small drops that nearly touch, as rings, disks or highlights."""
    spacing, ring_level = sample_log_uniform(rng, 3.5, 16), rng.choice([0.1, 0.5, 1])
    density = (sample_patch_noise(rng, 192) + rng.uniform(0, 1.5)).clip(0, 1)
    coordinates = np.arange(0, PATCH_SIZE_PX - 1, spacing)
    centers = (coordinates + 1j * coordinates[:, None]).ravel()
    radii = density[centers.imag.astype(int), centers.real.astype(int)] * spacing * rng.uniform(0.2, 0.5)
    radii *= rng.lognormal(-0.1, 0.3, len(radii))
    centers += rng.normal(0, 0.3 * spacing, (len(centers), 2)) @ [1, 1j]
    for center, radius in zip(to_fixed_point(centers).tolist(), (radii * 2**SUBPIXEL_BITS).tolist(), strict=True):
        if radius > 6:
            cv2.circle(canvas, center, int(radius), [200], cv2.FILLED, cv2.LINE_8, SUBPIXEL_BITS)
            cv2.circle(canvas, center, int(0.55 * radius), [200 * ring_level], cv2.FILLED, cv2.LINE_8, SUBPIXEL_BITS)


def _draw_streaks(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw the parallel marks that a scanner or a wiped wall leaves."""
    kernel = (1, int(rng.integers(15, 120)))[:: rng.choice([-1, 1])]
    streaks = cv2.blur(sample_patch_noise(rng, int(rng.choice([2, 3, 6]))), kernel)
    canvas[:] = (45 * (streaks / streaks.std() - rng.random()) * sample_patch_noise(rng, 96).clip(0)).clip(0, 255)


def _draw_wrinkles(rng: np.random.Generator, canvas: np.ndarray) -> None:
    """Draw the flat facets of foil or film."""
    center = sample_patch_position(rng)
    for _ in range(rng.integers(3, 25)):
        corners = center + complex(*rng.normal(0, 40, 2)) + rng.normal(0, 35, (3, 2)) @ [1, 1j]
        fill_polygon(canvas, corners, [255 * rng.random()])


def _draw_reflection(rng: np.random.Generator, canvas: np.ndarray) -> None:
    axis = sample_log_uniform(rng, 15, 200) * sample_axis_aligned_direction(rng)
    fill_polygon(canvas, make_ellipse_outline(sample_patch_position(rng), axis, sample_log_uniform(rng, 0.1, 1)), [255])
    canvas[:] = cv2.blur(canvas, (int(rng.integers(5, 30)),) * 2)


# (draw function, probability per patch, probability of having the polarity of a root)
_ARTIFACT_TYPES = (
    (_draw_specks, 0.5, 0.7),
    (_draw_droplets, 0.2, 0.7),
    (_draw_fibers, 0.2, 0.8),
    (_draw_scratches, 0.2, 0.7),
    (_draw_dish_rim, 0.25, 0.7),
    (draw_text, 0.15, 0.6),
    (_draw_soil, 0.14, 0.8),
    (_draw_stain, 0.17, 0.6),
    (_draw_edge, 0.17, 0.7),
    (_draw_grid, 0.3, 0.9),
    (_draw_mesh, 0.1, 0.7),
    (_draw_condensation, 0.17, 0.85),
    (_draw_streaks, 0.12, 0.7),
    (_draw_wrinkles, 0.07, 0.5),
    (_draw_reflection, 0.15, 0.7),
)
_STRONG_ARTIFACTS = _draw_dish_rim, draw_text, _draw_grid, _draw_edge, _draw_reflection  # may outshine the roots


def render_root_background(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return texture and artifacts in units of the main root's contrast: those in its color, and those in another."""
    roughness = sample_log_uniform(rng, 0.004, 0.09)
    layers = np.zeros((2, *PATCH_SHAPE), np.float32)
    layers[0] = rng.uniform(0, 0.15) * sample_patch_noise(rng, int(rng.choice([64, 192])))
    for grain_px in (2, 4, 8, 16):
        layers[0] += roughness * rng.random() * sample_patch_noise(rng, grain_px)
    clutter = rng.choice([0.3, 1, 1.4])
    for draw_artifact, probability, positive_probability in _ARTIFACT_TYPES:
        if rng.random() < clutter * probability:
            artifact = np.zeros(PATCH_SHAPE, np.uint8)
            draw_artifact(rng, artifact)
            strength = sample_log_uniform(rng, *((0.25, 3.5) if draw_artifact in _STRONG_ARTIFACTS else (0.15, 1.1)))
            strength *= (1 if rng.random() < positive_probability else -1) / 255
            modulation = 1 + 0.15 * sample_patch_noise(rng, 4) + 0.3 * rng.random() * sample_patch_noise(rng, 64)
            blurred = cv2.GaussianBlur(artifact, (0, 0), sample_log_uniform(rng, 0.3, 1.3))
            layers[int(rng.random() < 0.25)] += strength * modulation * blurred
    return layers[0], layers[1]
