"""A shoot's three-dimensional geometry at one time, projected into the image and cut into polygons."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plantweb.geometry.transforms import SimilarityTransform
from plantweb.synthetic.drawing import make_ellipse_outline
from plantweb.synthetic.time_lapse.plants import Plant

STEM_POINT_COUNT = 64
_STEM_FRACTIONS = 1 - np.linspace(1, 0, STEM_POINT_COUNT) ** 1.7  # from the base; denser near the apex, for hooks
_ORGAN_FRACTIONS = np.linspace(0, 1, 18)
_TUBE_SECTION_POINTS = 7  # a tube is sorted by depth in sections, so that a coil passes behind its support


class Part(NamedTuple):
    """Polygons that are drawn together, in order. Parts with a higher `proximity` to the camera are drawn later."""

    proximity: float
    polygons: list[tuple[np.ndarray, np.ndarray]]  # each a complex outline and an RGB color


@dataclass(frozen=True)
class Pose:
    """A shoot in image pixels, as complex points."""

    stem: np.ndarray  # (STEM_POINT_COUNT,) from base to apex
    stem_proximities: np.ndarray
    apex_axis: complex  # the direction of growth; one apex radius long unless it is foreshortened
    midribs: np.ndarray  # (organs, points) from each organ's base to its end
    half_widths: np.ndarray  # (organs, points) vectors from the midrib to one edge
    organ_proximities: np.ndarray
    organ_brightness: np.ndarray  # (organs, 2) of the two halves
    radius_px: float


def _smooth_step(values: np.ndarray | float) -> np.ndarray:
    clipped = np.clip(values, 0, 1)
    return clipped * clipped * (3 - 2 * clipped)


def _compute_tilts(plant: Plant, time: float, arc_lengths: np.ndarray) -> np.ndarray:
    length, (bend_start, bend_end) = arc_lengths[-1], plant.bend_range
    bend = plant.bend_tilts[0] + (plant.bend_tilts[1] - plant.bend_tilts[0]) * _smooth_step(1.4 * time)
    nutation = plant.nutation_tilt * np.exp(2j * np.pi * plant.cycle_count * time)
    tilts = bend * _smooth_step((_STEM_FRACTIONS - bend_start) / (bend_end - bend_start))
    tilts += nutation * _STEM_FRACTIONS**1.3
    tilts += plant.wave_tilts @ np.sin(arc_lengths / np.array([[1.9], [4.3], [9]]) + np.array([[1], [2], [4]]))
    if plant.coil_radius:
        freedom = _smooth_step((arc_lengths - length) / plant.free_length + 1)
        tilts = _compute_coil_tilts(plant, arc_lengths) * (1 - 0.7 * freedom) + tilts * freedom
    closure = _smooth_step((plant.unhooking_time - time) / 0.55 + 0.5)
    hook_depth = min(plant.hook_depth * (1.5 - 0.5 * closure), 0.45 * length)
    return tilts + plant.hook_tilt * closure * _smooth_step(
        (arc_lengths - length + hook_depth) / plant.hook_length + 0.5
    )


def _compute_coil_tilts(plant: Plant, arc_lengths: np.ndarray) -> np.ndarray:
    """The tilts of a helix that starts at the base, and whose axis is `coil_radius` to the right of it."""
    angle = plant.coil_tilt.real
    return -1j * angle * np.exp(1j * arc_lengths * np.sin(angle) / plant.coil_radius)


def _to_camera_axes(vectors: np.ndarray, pitch: float) -> np.ndarray:
    """Rotate vectors (..., 3) from (right, toward the camera, along the growth axis) to (right, down, nearer)."""
    cos, sin = np.cos(pitch), np.sin(pitch)
    return vectors @ np.array([[1, 0, 0], [0, sin, cos], [0, -cos, sin]])


def _project(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., 0] + 1j * vectors[..., 1]


def compute_pose(plant: Plant, time: float, placement: SimilarityTransform, yaw: float = 0.0) -> Pose:
    """Return the shoot at `time`. `placement` maps apex radii from its base, growing upward, to pixels."""
    arc_lengths = (plant.lengths[0] + time * (plant.lengths[1] - plant.lengths[0])) * _STEM_FRACTIONS
    tilts = _compute_tilts(plant, time, arc_lengths) * np.exp(1j * yaw)
    angles = np.abs(tilts) + 1e-9
    lateral = tilts * np.sin(angles) / angles
    tangents = np.stack([lateral.real, lateral.imag, np.cos(angles)], 1)
    steps = (tangents[1:] + tangents[:-1]) / 2 * np.diff(arc_lengths)[:, None]
    stem = np.vstack([np.zeros(3), steps.cumsum(0)])

    organs = plant.organs
    ages = np.maximum(organs.age + plant.aging * time, 0)
    maturity = 1 - np.exp(-ages / organs.maturation_age)
    positions = arc_lengths[-1] - organs.depth - organs.internode * ages**2 / (ages + 2)
    indices = np.interp(positions[:, 0], arc_lengths, np.arange(STEM_POINT_COUNT))
    lower = np.minimum(indices.astype(int), STEM_POINT_COUNT - 2)
    origins = stem[lower] + (stem[lower + 1] - stem[lower]) * (indices - lower)[:, None]
    origins += tangents[-1] * np.maximum(positions - arc_lengths[-1], 0)
    axes, directions = tangents[lower + 1], (tilts / angles)[lower + 1]
    # The outward direction at each azimuth, carried along by the rotation that tilts the stem.
    azimuths = np.exp(1j * (np.ravel(organs.azimuth) + plant.twist * time + yaw))
    along = (azimuths * directions.conj()).real
    flat = azimuths + along * directions * (axes[:, 2] - 1)
    outward = np.stack([flat.real, flat.imag, -along * np.sin(angles[lower + 1])], 1)
    sideways = np.cross(axes, outward)

    openness = maturity * _smooth_step((time - organs.opening_time) / 0.5)
    sway = plant.leaf_sway * np.sin(2 * np.pi * plant.cycle_count * time + organs.sway_phase)
    openings = organs.initial_opening + openness * (
        organs.final_opening - organs.initial_opening + sway + organs.curl * _ORGAN_FRACTIONS
    )
    headings = np.cos(openings)[..., None] * axes[:, None] + np.sin(openings)[..., None] * outward[:, None]
    lengths = organs.length * maturity
    offsets = (headings.cumsum(1) - headings[:, :1]) * lengths[..., None] / (len(_ORGAN_FRACTIONS) - 1)
    midribs = _to_camera_axes(origins[:, None] + offsets, plant.pitch)
    normals = np.cross(headings[:, len(_ORGAN_FRACTIONS) // 2], sideways)
    roll = organs.roll + 0.7 * sway
    across = _to_camera_axes(sideways * np.cos(roll) + normals * np.sin(roll), plant.pitch)

    blade = np.clip((_ORGAN_FRACTIONS - organs.stalk_fraction) / (1 - organs.stalk_fraction), 0, 1)
    profile = np.abs(np.sin(np.pi * blade**organs.blade_exponent)) ** organs.tip_exponent
    profile *= 1 - organs.lobe_depth * np.sin(np.pi * organs.lobe_count * blade) ** 2
    blade_half_widths = profile * lengths * (1 - organs.stalk_fraction) * organs.width_ratio / 2
    image_normals = 1j * np.exp(1j * np.angle(_project(_to_camera_axes(headings, plant.pitch))))
    flat_widths = _project(across)[:, None] * blade_half_widths
    # A blade seen edge on still has its thickness, and a stalk is round.
    apparent = (flat_widths * image_normals.conj()).real
    min_widths = np.maximum(organs.thickness * blade_half_widths, 0.3 * plant.widths[0] * maturity * (blade < 0.5))
    sides = np.where(apparent.sum(1, keepdims=True) < 0, -1, 1)
    half_widths = flat_widths + sides * image_normals * np.maximum(min_widths - sides * apparent, 0)

    stem = _to_camera_axes(stem, plant.pitch)
    facing = _to_camera_axes(normals, plant.pitch) @ [0.4, -0.7, 0.4]
    fold = 0.35 * np.sin(3 * roll + 2 * organs.azimuth) * [1, -1]
    radius_px = abs(placement.scale_rotation)
    return Pose(
        placement(_project(stem)),
        radius_px * stem[:, 2],
        complex(placement.scale_rotation * _project(_to_camera_axes(tangents[-1], plant.pitch))),
        placement(_project(midribs)),
        placement.scale_rotation * half_widths,
        radius_px * midribs[:, :, 2].mean(1),
        1 + plant.shading * (0.6 * facing[:, None] + fold),
        radius_px,
    )


def iter_tube_parts(
    centerline: np.ndarray, proximities: np.ndarray, half_widths: np.ndarray, colors: np.ndarray, shading: float
) -> Iterator[Part]:
    """Yield a shaded cylinder in sections. `colors` is (points, 3), and the other arrays are (points,)."""
    edges = 1j * np.exp(1j * np.angle(np.gradient(centerline))) * half_widths
    for start in range(0, len(centerline) - 1, _TUBE_SECTION_POINTS):
        section = slice(max(start - 1, 0), start + _TUBE_SECTION_POINTS + 1)
        middle, edge = centerline[section], edges[section]
        yield Part(
            float(proximities[section].mean()),
            [
                (np.concatenate([middle + left * edge, (middle + right * edge)[::-1]]), colors[start] * brightness)
                for left, right, brightness in (
                    (-1, 1, 1 - 0.6 * shading),
                    (-0.8, 0.5, 1),
                    (-0.5, 0, 1 + 0.4 * shading),
                )
            ],
        )


def iter_plant_parts(plant: Plant, pose: Pose) -> Iterator[Part]:
    """Yield the polygons of the stem and of each organ."""
    fractions = _STEM_FRACTIONS[:, None]
    half_widths = pose.radius_px / 2 * (plant.widths[1] + (plant.widths[0] - plant.widths[1]) * _STEM_FRACTIONS)
    colors = plant.stem_colors[1] + (plant.stem_colors[0] - plant.stem_colors[1]) * fractions
    yield from iter_tube_parts(pose.stem, pose.stem_proximities, half_widths, colors, plant.shading)
    yield Part(pose.stem_proximities[-1] - 1, [(make_ellipse_outline(pose.stem[-1], half_widths[-1]), colors[-1])])
    organ_colors = np.hstack([plant.organs.red, plant.organs.green, plant.organs.blue])
    for midrib, edge, proximity, brightness, color in zip(
        pose.midribs, pose.half_widths, pose.organ_proximities, pose.organ_brightness, organ_colors, strict=True
    ):
        if (size_px := np.abs(edge).max()) < 0.05:
            continue
        left, right = midrib + edge, (midrib - edge)[::-1]
        polygons = [
            (np.concatenate([left, right]), color * brightness[0]),
            (np.concatenate([midrib, right]), color * brightness[1]),
        ]
        if plant.has_veins and size_px > 4:
            veins = np.stack([midrib[:-3:2], left[3::2], midrib[:-3:2], right[::-1][3::2], midrib[:-3:2]], 1).ravel()
            polygons.append((np.concatenate([veins, veins[::-1]]), color * (1 + 0.4 * plant.shading)))
        yield Part(float(proximity), polygons)
