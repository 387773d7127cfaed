"""Compose shoots, props and a background into a time-lapse with ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform
from plantweb.synthetic.drawing import SUBPIXEL_BITS, make_ellipse_outline, sample_noise_texture, to_fixed_point
from plantweb.synthetic.time_lapse.backgrounds import (
    SCENE_SIZE_PX,
    crop_photo,
    make_pot_parts,
    make_rod_parts,
    render_background,
    sample_direction,
    sample_position,
    sample_prop_color,
)
from plantweb.synthetic.time_lapse.plants import (
    GROWTH_FORMS,
    Plant,
    sample_log_uniform,
    sample_plant,
    sample_species_colors,
)
from plantweb.synthetic.time_lapse.poses import (
    STEM_POINT_COUNT,
    Part,
    Pose,
    compute_pose,
    iter_plant_parts,
    iter_tube_parts,
)

MAX_PLANT_COUNT = 6
APEX_POINT_COUNT = 3  # the apex itself, and two clicks beside it
POINT_COUNT = 7  # for each plant: those, three on its organs and one on its stem
_SIZE = SCENE_SIZE_PX, SCENE_SIZE_PX
_CENTER = SCENE_SIZE_PX / 2 * (1 + 1j)
_TO_CANVAS = make_scale_transform(2)  # polygons are drawn at twice the size and averaged, as by a lens
_PROP_ALPHA = 248  # the alpha channel also identifies the object: plant k has _PROP_ALPHA + 1 + k


class TimeLapse(NamedTuple):
    """Frames and their ground truth. Positions are complex, and NaN where they are unknown."""

    images: np.ndarray  # (frames, SCENE_SIZE_PX, SCENE_SIZE_PX, 4) RGB, and the plants' coverage
    points: np.ndarray  # (frames, MAX_PLANT_COUNT, POINT_COUNT)
    is_visible: np.ndarray  # like `points`
    stems: np.ndarray  # (frames, MAX_PLANT_COUNT, STEM_POINT_COUNT) from base to apex
    is_stem_visible: np.ndarray  # like `stems`
    radii_px: np.ndarray  # (MAX_PLANT_COUNT,) of the apices
    is_complete: np.ndarray  # a scalar: whether every plant in the images is labeled


@dataclass(frozen=True)
class _PlantInstance:
    plant: Plant
    placement: SimilarityTransform
    proximity: float
    apex_offsets: np.ndarray  # (APEX_POINT_COUNT,) relative to the apex's axis
    organ_points: tuple[np.ndarray, np.ndarray, np.ndarray]  # organ index, midrib index, and fraction of the width
    stem_index: int

    def compute_points(self, pose: Pose) -> np.ndarray:
        organs, indices, fractions = self.organ_points
        on_organs = np.full(POINT_COUNT - APEX_POINT_COUNT - 1, np.nan, complex)
        on_organs[: len(organs)] = pose.midribs[organs, indices] + fractions * pose.half_widths[organs, indices]
        on_organs[np.abs(on_organs - pose.stem[-1]) < 0.9 * pose.radius_px] = np.nan
        on_stem = pose.stem[self.stem_index] if self.plant.lengths[0] > 8 else np.nan
        return np.r_[pose.stem[-1] + self.apex_offsets * pose.apex_axis, on_organs, on_stem]


def _instantiate_plant(rng: np.random.Generator, plant: Plant, placement: SimilarityTransform) -> _PlantInstance:
    max_offset = {"seedling": 0.5, "rosette": 0.3, "bare": 0.1}.get(plant.form, 1.1)
    offsets = rng.uniform(-0.4, max_offset, APEX_POINT_COUNT) + 1j * rng.normal(0, 0.13, APEX_POINT_COUNT)
    offsets[0] = 0
    is_leaf = (plant.organs.age > 0.8) & (plant.organs.length > 2) & (plant.organs.thickness < 1)
    leaves = np.flatnonzero(is_leaf)
    count = (POINT_COUNT - APEX_POINT_COUNT - 1) * bool(len(leaves))
    indices = rng.choice([9, 10, 11, 12, 13, 14, 16, 17, 17], count)
    organ_points = rng.choice(leaves, count), indices, rng.normal(0, 0.25, count).clip(-0.8, 0.8)
    proximity = rng.normal(0, 4) * abs(placement.scale_rotation)
    return _PlantInstance(plant, placement, proximity, offsets, organ_points, int(rng.integers(8, 30)))


def _sample_plants(rng: np.random.Generator, colors: np.ndarray, shading: float) -> list[_PlantInstance]:
    """Sample a row of plants of one species. The first one's apex stays near the middle."""
    form = str(rng.choice(list(GROWTH_FORMS), p=list(GROWTH_FORMS.values())))
    max_count = MAX_PLANT_COUNT if form in ("seedling", "bare") else 3
    count = 1 if rng.random() < 0.35 else rng.integers(2, max_count + 1)
    plants, is_clone = [sample_plant(rng, form, colors, shading)], rng.random() < 0.5
    for _ in range(count - 1):
        other = sample_plant(rng, form, colors, shading)
        if is_clone:  # neighbors of the same size and shape are the hardest to tell apart
            other = replace(
                other, **{name: getattr(plants[0], name) for name in ("organs", "widths", "lengths", "aging")}
            )
        plants.append(replace(other, pitch=plants[0].pitch))
    radius_px = sample_log_uniform(rng, 4, float(np.clip(400 / plants[0].lengths[1], 5.5, 11)))
    scale_rotation = radius_px * (np.exp(1j * rng.normal(0, 0.1)) if rng.random() < 0.7 else sample_direction(rng))
    middle = compute_pose(plants[0], 0.5, SimilarityTransform(scale_rotation)).stem[-1]
    base = _CENTER - middle * rng.uniform(0.55, 1) + complex(*rng.normal(0, 30, 2))
    spacing = sample_log_uniform(rng, 2.5, 16) * (1.6 if form in ("leafy", "rosette") else 1)
    row_scatter = spacing * rng.choice([0.05, 0.8])
    instances = []
    for index, plant in enumerate(plants):
        offset = (-1) ** index * ((index + 1) // 2) * spacing + complex(*rng.normal(0, [0.2 * spacing, row_scatter]))
        variation = np.exp(complex(rng.normal(0, 0.12), rng.normal(0, 0.15)))
        placement = SimilarityTransform(scale_rotation * variation, base + bool(index) * scale_rotation * offset)
        instances.append(_instantiate_plant(rng, plant, placement))
    return instances


def _make_root_parts(rng: np.random.Generator, instance: _PlantInstance) -> list[Part]:
    """Return the root of a seedling on a plate, at times with its seed coat and the hairs of its collar."""
    plant, (scale_rotation, base) = instance.plant, instance.placement
    radius_px, angles = abs(scale_rotation), np.cumsum(rng.normal(0, 0.15, 22)) + rng.normal(0, 0.4)
    root = base + 1j * scale_rotation * np.r_[0, np.cumsum(np.exp(1j * angles))] * sample_log_uniform(rng, 0.15, 2)
    color = plant.stem_colors[1] + plant.shading * (215 - plant.stem_colors[1])
    half_widths = radius_px * plant.widths[1] * np.linspace(rng.uniform(0.15, 0.45), 0.1, len(root))
    parts = list(iter_tube_parts(root, np.full(len(root), -500), half_widths, np.tile(color, (len(root), 1)), 0.2))
    for start in root[rng.integers(4, size=rng.choice([0, 25]))]:
        hair = radius_px * rng.uniform(0.8, 2.5) * sample_direction(rng)
        parts.append(Part(-600, [(start + hair * np.array([0, 1, 0.04j]), color)]))
    seed = make_ellipse_outline(base + scale_rotation * rng.normal(0, 0.5), radius_px * sample_direction(rng), 0.7)
    return parts + [Part(-400, [(seed, color * [0.7, 0.5, 0.3])])] * (rng.random() < 0.55)


def _make_props(rng: np.random.Generator, plants: list[_PlantInstance]) -> list[Part]:
    """Return the pots or roots, the supports, and rods that cross the first apex's path."""
    parts, holder = [], rng.choice(["pot", "bench", "root", "none"], p=[0.35, 0.15, 0.2, 0.3])
    pot_size, pot_seed = sample_log_uniform(rng, 1.5, 14), rng.integers(2**32)
    for index, instance in enumerate(plants):
        plant, (scale_rotation, base), radius_px = (
            instance.plant,
            instance.placement,
            abs(instance.placement.scale_rotation),
        )
        if holder == "pot" or (holder == "bench" and not index):
            size = pot_size if holder == "pot" else 70
            ratio = abs(np.sin(plant.pitch)) if holder == "pot" else 0.03 * rng.random()
            parts += make_pot_parts(np.random.default_rng(pot_seed), base, -1j * scale_rotation * size, ratio)
        elif holder == "root":
            parts += _make_root_parts(rng, instance)
        if plant.coil_radius:
            height = plant.lengths[1] * rng.uniform(0.9, 2)
            start, end = instance.placement(plant.coil_radius - 1j * np.cos(plant.pitch) * np.array([-5, height]))
            proximities = instance.proximity + radius_px * np.sin(plant.pitch) * np.array([-5, height])
            half_width = radius_px * max(plant.coil_radius - 0.4, 0.3) * rng.uniform(0.5, 1)
            parts += make_rod_parts(rng, start, end, half_width, tuple(proximities))
    first = plants[0]
    for _ in range(rng.choice([0, 1, 2], p=[0.6, 0.3, 0.1])):
        pose = compute_pose(first.plant, rng.random(), first.placement)
        position, direction = pose.stem[-1] + pose.radius_px * complex(*rng.normal(0, 2, 2)), sample_direction(rng)
        end = position + direction * rng.choice([0, 400], p=[0.3, 0.7])
        proximity, half_width = rng.choice([-300.0, 300.0]), pose.radius_px * sample_log_uniform(rng, 0.1, 2)
        parts += make_rod_parts(rng, position - 400 * direction, end, half_width, (proximity, proximity))
    return parts


def _rasterize_parts(parts: list[tuple[Part, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Draw parts, each with its alpha value. Return the premultiplied RGBA layer and the alpha of the top object."""
    canvas = np.zeros((2 * SCENE_SIZE_PX, 2 * SCENE_SIZE_PX, 4), np.uint8)
    for part, alpha in sorted(parts, key=lambda item: item[0].proximity):
        for outline, color in part.polygons:
            vertices = to_fixed_point(_TO_CANVAS(outline))
            cv2.fillPoly(canvas, [vertices], (*color.tolist(), alpha), cv2.LINE_8, SUBPIXEL_BITS)
    return cv2.resize(canvas, _SIZE, interpolation=cv2.INTER_AREA), np.ascontiguousarray(canvas[::2, ::2, 3])


def _translate_image(image: np.ndarray, shift: complex, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    matrix = SimilarityTransform(1, shift).to_matrix()
    return cv2.warpAffine(image, matrix, _SIZE, flags=cv2.INTER_NEAREST, borderMode=border)


def _compute_visibility(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a mask of the `points`, (MAX_PLANT_COUNT, n), that are in the image and behind no other object."""
    around = np.nan_to_num(points, nan=-9)[..., None] + np.array([0, 1.5, -1.5, 1.5j, -1.5j])
    x, y = (np.rint(values).clip(-1, SCENE_SIZE_PX).astype(int) + 1 for values in (around.real, around.imag))
    found = np.pad(labels, 1, constant_values=_PROP_ALPHA)[y, x]
    return (found == _PROP_ALPHA + 1 + np.arange(MAX_PLANT_COUNT)[:, None, None]).any(-1) | (found == 0).all(-1)


def allocate_time_lapse(frame_count: int, is_complete: bool) -> TimeLapse:
    """Return black frames without labels."""
    return TimeLapse(
        np.zeros((frame_count, *_SIZE, 4), np.uint8),
        np.full((frame_count, MAX_PLANT_COUNT, POINT_COUNT), np.nan, np.complex64),
        np.zeros((frame_count, MAX_PLANT_COUNT, POINT_COUNT), bool),
        np.full((frame_count, MAX_PLANT_COUNT, STEM_POINT_COUNT), np.nan, np.complex64),
        np.zeros((frame_count, MAX_PLANT_COUNT, STEM_POINT_COUNT), bool),
        np.full(MAX_PLANT_COUNT, np.nan, np.float32),
        np.array(is_complete),
    )


def _compress_image(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def render_time_lapse(rng: np.random.Generator, times: np.ndarray, photos: Sequence[np.ndarray] = ()) -> TimeLapse:
    """Sample a scene and render it at `times`, which are between 0 and 1. `photos` are RGB backgrounds."""
    colors, shading, backdrop = sample_species_colors(rng), rng.uniform(0.1, 0.7), sample_prop_color(rng)
    if is_silhouette := rng.random() < 0.15:
        level = rng.uniform(90, 250)
        colors, shading = 0.1 * rng.random() * colors + level * rng.uniform(0, 0.5), 0.15 * rng.random()
        backdrop = np.full(3, level)
    background, is_photo = render_background(rng, backdrop, photos, is_silhouette or rng.random() < 0.25)
    # People choose a backdrop that contrasts with the plant.
    if not is_silhouette and abs(np.mean(cv2.mean(background)[:3]) - colors[:2].mean()) < rng.uniform(20, 60):
        background = background * 0.4 + np.float32(150 * (colors[:2].mean() < 110))
    plants = _sample_plants(rng, colors, shading)
    props = [(part, _PROP_ALPHA) for part in _make_props(rng, plants)]
    first = plants[0]
    radius_px = abs(first.placement.scale_rotation)
    # An object that moves near the apex, such as a tag or a pendulum.
    object_path = compute_pose(first.plant, rng.random(), first.placement).stem[-1] + radius_px * (
        rng.normal(0, 4, (2, 2)) @ [1, 1j]
    )
    object_size, object_color = radius_px * rng.uniform(0.5, 4) * (rng.random() < 0.15), sample_prop_color(rng)
    object_proximity, is_hand_held = rng.choice([-300.0, 300.0]), rng.random() < 0.12
    shadow_strength, shadow_shift = 0.7 * rng.random() * (rng.random() < 0.3), complex(*rng.normal(0, 14, 2))
    shadow_blur_px, blur_px = int(rng.integers(2, 12)), 0.3 + 0.9 * rng.random() ** 2
    texture = 1 + shading * rng.uniform(0.03, 0.25) * (
        sample_noise_texture(rng, SCENE_SIZE_PX, int(rng.choice([2, 3, 6])))
        + sample_noise_texture(rng, SCENE_SIZE_PX, 24)
    )
    smooth_field = np.ascontiguousarray(sample_noise_texture(rng, SCENE_SIZE_PX, 96)[..., 0])
    defocus = (smooth_field * 0.7 + 0.3).clip(0, 1) if rng.random() < 0.25 else None
    # Haze, glare and translucent tissue reduce a plant's contrast.
    opacity = (rng.uniform(0.45, 4) + 0.2 * smooth_field).clip(0.2, 1) / np.float32(255)
    drift = rng.choice([0, 0.1, 0.3]) * sample_noise_texture(rng, SCENE_SIZE_PX, int(rng.choice([6, 24, 96])))

    result = allocate_time_lapse(len(times), not is_photo)
    result.radii_px[: len(plants)] = [abs(instance.placement.scale_rotation) for instance in plants]
    for frame, time in enumerate(times.tolist()):
        parts, yaw = list(props), rng.normal(0, 0.4) * is_hand_held
        for index, instance in enumerate(plants):
            pose = compute_pose(instance.plant, time, instance.placement, yaw * (not instance.plant.coil_radius))
            result.points[frame, index], result.stems[frame, index] = instance.compute_points(pose), pose.stem
            parts += [
                (Part(part.proximity + instance.proximity, part.polygons), _PROP_ALPHA + 1 + index)
                for part in iter_plant_parts(instance.plant, pose)
            ]
        apex = complex(result.stems[frame, 0, -1])
        if object_size:
            outline = make_ellipse_outline(object_path[0] + time * (object_path[1] - object_path[0]), object_size)
            parts.append((Part(object_proximity, [(outline, object_color)]), _PROP_ALPHA))
        if rng.random() < 0.03:  # a hand
            outline = make_ellipse_outline(apex + complex(*rng.normal(0, 20, 2)), sample_position(rng) / 4, 0.6)
            parts.append((Part(1e3, [(outline, sample_prop_color(rng))]), _PROP_ALPHA))
        layer, labels = _rasterize_parts(parts)
        alpha = layer[..., 3]
        scene = background * (1 + drift * np.float32(np.sin(5 * time)))
        if is_hand_held:
            scene = _translate_image(scene, complex(*rng.normal(0, 15, 2)))
        transmission = 1 - opacity * alpha
        if shadow_strength:
            shadow = cv2.blur(_translate_image(alpha, shadow_shift, cv2.BORDER_CONSTANT), (shadow_blur_px,) * 2)
            transmission *= 1 - np.float32(shadow_strength / 255) * shadow
        foreground = cv2.multiply(
            cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), _translate_image(texture, apex), dtype=cv2.CV_32F
        )
        scene = scene * cv2.merge([transmission] * 3) + foreground * cv2.merge([255 * opacity] * 3)
        image = cv2.GaussianBlur(cv2.convertScaleAbs(scene), (0, 0), blur_px)
        if defocus is not None:
            image = cv2.blendLinear(cv2.blur(image, (shadow_blur_px // 2 + 2,) * 2), image, defocus, 1 - defocus)
        coverage = cv2.compare(labels, _PROP_ALPHA, cv2.CMP_GT)
        result.images[frame] = cv2.merge([_compress_image(rng, image), coverage])
        result.is_visible[frame] = _compute_visibility(labels, result.points[frame])
        result.is_stem_visible[frame] = _compute_visibility(labels, result.stems[frame])
    return result


def render_deformed_photo(rng: np.random.Generator, times: np.ndarray, photo: np.ndarray) -> TimeLapse:
    """Deform an RGB `photo` smoothly over `times`, and label corners in it as material points."""
    image, result = crop_photo(rng, photo), allocate_time_lapse(len(times), False)
    corners = cv2.goodFeaturesToTrack(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 60, 0.02, 10, blockSize=5)
    corners = np.full((1, 2), SCENE_SIZE_PX / 2) if corners is None else corners.reshape(-1, 2)
    shape = MAX_PLANT_COUNT, POINT_COUNT - APEX_POINT_COUNT
    sources = corners[rng.integers(len(corners), size=shape)] + rng.normal(0, 1.5, (*shape, 2))
    fields = [
        cv2.resize(rng.normal(0, 14, (5, 5, 2)).astype(np.float32), _SIZE, interpolation=cv2.INTER_CUBIC)
        for _ in range(2)
    ]
    grid = np.mgrid[:SCENE_SIZE_PX, :SCENE_SIZE_PX][::-1].transpose(1, 2, 0).astype(np.float32)
    for frame, time in enumerate(times.tolist()):
        displacement = fields[0] * np.float32(np.sin(6 * time)) + fields[1] * np.float32(2 * time - 1)
        warped = cv2.remap(image, grid + displacement, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        result.images[frame, ..., :3] = _compress_image(rng, warped)
        points = sources
        for _ in range(12):  # invert the displacement by fixed-point iteration
            x, y = np.rint(points).clip(0, SCENE_SIZE_PX - 1).astype(int).transpose(2, 0, 1)
            previous, points = points, sources - displacement[y, x]
        is_valid = (np.abs(points - previous) < 1).all(-1) & (
            np.abs(points - SCENE_SIZE_PX / 2) < SCENE_SIZE_PX / 2
        ).all(-1)
        result.points[frame, :, APEX_POINT_COUNT:] = np.where(is_valid, points @ [1, 1j], np.nan)
        result.is_visible[frame, :, APEX_POINT_COUNT:] = is_valid
    return result
