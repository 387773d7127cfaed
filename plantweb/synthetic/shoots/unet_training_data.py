"""Training pairs for the U-Net: one random scene at two times, with ground truth."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from plantweb.synthetic.drawing import (
    draw_polyline,
    draw_ruler,
    fill_polygon,
    make_band_outline,
    make_ellipse_outline,
    make_rectangle_outline,
    sample_noise_texture,
)
from plantweb.synthetic.shoots.geometry import (
    ShootKind,
    ShootShape,
    draw_organs,
    draw_shoot,
    sample_leaf,
    sample_plant_color,
    sample_shoot_shape,
)

PAIR_SIZE_PX = 96  # width and height
SUPERSAMPLING_FACTOR = 2  # shapes are drawn at this scale and downsampled, to simulate a lens
APEX_RADIUS_RANGE_PX = (2.4, 9.0)
MAX_SHOOTS_PER_PAIR = 3
SHOOT_KINDS: tuple[ShootKind, ...] = ("flowering", "seedling", "bare")
_CANVAS_SIZE_PX = PAIR_SIZE_PX * SUPERSAMPLING_FACTOR


@dataclass(frozen=True)
class TrainingPair:
    """Two images with ground truth. The first axis is time, and absent or occluded points are NaN."""

    images: np.ndarray  # (2, PAIR_SIZE_PX, PAIR_SIZE_PX, 3) RGB
    apices: np.ndarray  # (2, MAX_SHOOTS_PER_PAIR) complex positions


def _sample_position(rng: np.random.Generator, max_offset_fraction: float = 0.5) -> complex:
    return complex(*(_CANVAS_SIZE_PX * (0.5 + rng.uniform(-max_offset_fraction, max_offset_fraction, 2))))


def _sample_direction(rng: np.random.Generator) -> complex:
    return complex(np.exp(2j * np.pi * rng.random()))


def _sample_color(rng: np.random.Generator) -> np.ndarray:
    return np.clip(255 * rng.random() ** 1.3 * (1 + rng.normal(0, rng.choice([0.06, 0.35]), 3)), 0, 255)


def _draw_distractor(canvas: np.ndarray, rng: np.random.Generator) -> None:
    """Draw a random background object."""
    position, heading, color, selector = _sample_position(rng), _sample_direction(rng), _sample_color(rng), rng.random()
    if selector < 0.35:
        outline = make_rectangle_outline(position, heading * rng.uniform(15, 250), rng.uniform(0.1, 2))
        fill_polygon(canvas, outline, color)
        for _ in range(rng.choice([0, 0, 1, 3])):  # highlights on edges and folds
            fold = np.array([outline[1], position, position + 150 * heading * np.exp(1j * rng.uniform(0.3, 2.5))])
            draw_polyline(canvas, fold + complex(*rng.normal(0, 4, 2)), _sample_color(rng), int(rng.integers(1, 7)))
    elif selector < 0.55:  # a needle, stake or wire
        line = position + heading * np.array([0, rng.uniform(1, 14), 150, 300])
        fill_polygon(
            canvas,
            make_band_outline(line, rng.uniform(0.5, 5) * np.array([rng.random(), 1, 1, 1])),
            0 * color + color.mean(),
        )
    elif selector < 0.67:
        draw_ruler(canvas, position, heading * rng.uniform(3, 10), int(rng.integers(6, 22)), color, 255 - color)
    elif selector < 0.77:
        text = "".join(map(chr, rng.integers(48, 123, rng.integers(1, 7))))
        corner = int(position.real), int(position.imag)
        cv2.putText(canvas, text, corner, 0, rng.uniform(0.4, 2), color.tolist(), int(rng.integers(1, 4)), cv2.LINE_AA)
    elif selector < 0.88:
        fill_polygon(canvas, make_ellipse_outline(position, heading * rng.uniform(3, 50), rng.uniform(0.3, 1)), color)
    else:  # dust and crumbs of soil
        for _ in range(rng.integers(3, 14)):
            position = _sample_position(rng)
            fill_polygon(
                canvas,
                make_ellipse_outline(position, _sample_direction(rng) * rng.uniform(0.5, 4), rng.uniform(0.3, 1)),
                color,
            )


def _draw_rosette(canvas: np.ndarray, rng: np.random.Generator, color: np.ndarray, radius: float) -> None:
    """Draw large leaves that extend from a center outside the image."""
    leaf_count, heading = int(rng.integers(2, 9)), _sample_direction(rng)
    leaves = [
        sample_leaf(rng, color, 0, rng.uniform(5, 16), stalk_fraction=rng.uniform(0, 0.5)) for _ in range(leaf_count)
    ]
    center = _CANVAS_SIZE_PX * (0.5 + 0.5j - heading * rng.uniform(0.5, 0.9))
    draw_organs(canvas, np.array(leaves), np.full(leaf_count, center), np.full(leaf_count, heading * radius), 0, 0.3)


def _render_background(rng: np.random.Generator, color: np.ndarray, radius: float) -> np.ndarray:
    backdrop = _sample_color(rng) * rng.choice([0.25, 1.0])
    if np.abs(backdrop - color).max() < 45:  # real backdrops contrast with the plant
        backdrop = backdrop * 0.4
    canvas = np.full((_CANVAS_SIZE_PX, _CANVAS_SIZE_PX, 3), backdrop.astype(np.uint8))
    for _ in range(rng.choice([0, 1, 2, 3, 6])):
        _draw_distractor(canvas, rng)
    if rng.random() < 0.4:
        _draw_rosette(canvas, rng, color * rng.uniform(0.6, 1.05), radius)
    image = _downsample_image(canvas)
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2.5))
    image *= 1 + 0.15 * rng.random() * sample_noise_texture(rng, PAIR_SIZE_PX, 48)
    image += 22 * rng.random() ** 4 * sample_noise_texture(rng, PAIR_SIZE_PX, int(rng.choice([2, 3, 6, 12])))
    return image


def _downsample_image(canvas: np.ndarray) -> np.ndarray:
    return cv2.resize(canvas, (PAIR_SIZE_PX, PAIR_SIZE_PX), interpolation=cv2.INTER_AREA).astype(np.float32)


@dataclass(frozen=True)
class _ShootPose:
    shoot: ShootShape
    apex: complex
    axis: complex
    bends: np.ndarray  # the stem's bend in radians just below the apex, and over ten radii
    length: float  # apex radii
    twist: float
    pitch: float

    def compute_centerline(self) -> np.ndarray:
        """Return the stem's complex points from apex to base, in canvas pixels."""
        depths = self.length * np.linspace(0, 1, 24) ** 1.6
        angles = self.bends[0] * (1 - np.exp(-depths / 2.5)) + self.bends[1] * np.tanh(depths / 12)
        return self.apex - self.axis * np.cumsum(np.exp(1j * angles) * np.diff(depths, prepend=0))

    def sample_next_pose(self, rng: np.random.Generator, change_scale: float) -> _ShootPose:
        """Sample the pose at the second time. `change_scale` scales the deformation."""
        organs = self.shoot.organs.copy()
        organs[:, 2:4] += rng.normal(0, 0.25 * change_scale, (len(organs), 2))
        organs[:, 4:6] *= np.exp(rng.normal(0, 0.15 * change_scale, (len(organs), 1)))
        return _ShootPose(
            replace(self.shoot, organs=organs),
            self.apex + SUPERSAMPLING_FACTOR * complex(*rng.normal(0, 5, 2)),
            self.axis * np.exp(change_scale * complex(rng.normal(0, 0.12), rng.normal(0, 0.6))),
            self.bends + rng.normal(0, 0.4 * change_scale, 2),
            self.length,
            self.twist + rng.normal(0, 0.7 * change_scale),
            self.pitch + rng.normal(0, 0.3 * change_scale),
        )


def _sample_pose(
    rng: np.random.Generator, kind: ShootKind, color: np.ndarray, radius: float, max_offset_fraction: float
) -> _ShootPose:
    is_top_view = kind != "bare" and rng.random() < 0.1
    return _ShootPose(
        sample_shoot_shape(rng, kind, color),
        _sample_position(rng, max_offset_fraction),
        _sample_direction(rng) * radius,
        rng.normal(0, [rng.choice([0.2, 0.9]), 0.6]),
        rng.uniform(0.5, 4) if is_top_view else rng.choice([rng.uniform(4, 12), 40, 40]),
        rng.uniform(0, 2 * np.pi),
        rng.uniform(0.9, 1.5) if is_top_view else rng.normal(0, 0.35),
    )


def _sample_illumination(rng: np.random.Generator) -> np.ndarray:
    """Sample a (3, 3) color matrix: daylight, a tint, or the narrow bands of grow lamps and safelights."""
    selector = rng.random()
    if selector < 0.55:
        return np.diag(rng.uniform(0.85, 1.15, 3))
    desaturation = rng.uniform(0, 0.5) if selector < 0.7 else rng.uniform(0.6, 1)
    tint = rng.uniform(0.05, 1, 3) ** rng.choice([0.2, 1, 2])
    return (tint / tint.max())[:, None] * ((1 - desaturation) * np.eye(3) + desaturation * rng.dirichlet([1, 2, 1]))


def _simulate_camera(
    rng: np.random.Generator, scene: np.ndarray, color_matrix: np.ndarray, blur_sigma: float
) -> np.ndarray:
    image = cv2.transform(scene, color_matrix * np.exp(rng.normal(0, 0.2)) * rng.uniform(0.88, 1.12, (3, 1)))
    image = cv2.GaussianBlur(image, (0, 0), blur_sigma)
    noise = 5 * rng.random() ** 3 * sample_noise_texture(rng, PAIR_SIZE_PX, 1)
    image = (image + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))[..., ::-1]
    return image


def _draw_plants(poses: list[_ShootPose], holder_color: np.ndarray | None) -> np.ndarray:
    """Return the shoots as an RGBA image."""
    canvas = np.zeros((_CANVAS_SIZE_PX, _CANVAS_SIZE_PX, 4), np.uint8)
    for pose in reversed(poses):
        stem = pose.compute_centerline()
        draw_shoot(canvas, pose.shoot, stem, abs(pose.axis), pose.twist, pose.pitch)
        if holder_color is not None and pose.length > 4:  # a tube or pot
            fill_polygon(canvas, make_rectangle_outline(stem[-1] - 1.5j * pose.axis, 3j * pose.axis, 3), holder_color)
    return _downsample_image(canvas)


def _to_output_px(positions: np.ndarray) -> np.ndarray:
    return (positions + 0.5 + 0.5j) / SUPERSAMPLING_FACTOR - 0.5 - 0.5j


def generate_training_pair(rng: np.random.Generator) -> TrainingPair:
    """Sample a scene and render it at two times."""
    color, radius = sample_plant_color(rng), SUPERSAMPLING_FACTOR * np.exp(rng.uniform(*np.log(APEX_RADIUS_RANGE_PX)))
    background = _render_background(rng, color, radius)
    kind = SHOOT_KINDS[rng.choice(3, p=[0.55, 0.25, 0.2])]
    shoot_count = rng.choice(MAX_SHOOTS_PER_PAIR + 1, p=[0.06, 0.64, 0.22, 0.08])
    poses = [_sample_pose(rng, kind, color, radius, 0.5 if index else 0.17) for index in range(shoot_count)]
    color_matrix, blur_sigma, change_scale = _sample_illumination(rng), 0.3 + rng.random() ** 2, rng.uniform(0.1, 1)
    holder_color = _sample_color(rng) if rng.random() < 0.7 else None
    shadow_strength, shadow_offset = 0.6 * rng.random() * (rng.random() < 0.25), rng.integers(-14, 15, 2)
    grain_px, texture_strength = int(rng.choice([2, 3, 6])), 0.2 * rng.random()
    opacity = min(1.0, rng.uniform(0.35, 3))  # haze and glare reduce a plant's contrast
    pair = TrainingPair(
        np.zeros((2, PAIR_SIZE_PX, PAIR_SIZE_PX, 3), np.uint8),
        np.full((2, MAX_SHOOTS_PER_PAIR), np.nan, complex),
    )
    if poses:  # the shipped weights were trained on a random sequence that includes this draw
        rng.permutation(len(poses[0].shoot.organs))
    for time_index in range(2):
        plant_layer = _draw_plants(poses, holder_color)
        alpha = plant_layer[..., 3] / 255
        camera_shift = complex(*rng.uniform(-4, 4, 2))
        shift_matrix = np.array([[1, 0, camera_shift.real], [0, 1, camera_shift.imag]])
        scene = cv2.warpAffine(background, shift_matrix, (PAIR_SIZE_PX, PAIR_SIZE_PX), borderMode=cv2.BORDER_REFLECT)
        shadow_mask = cv2.blur(
            cv2.warpAffine(alpha, np.c_[np.eye(2), shadow_offset], (PAIR_SIZE_PX, PAIR_SIZE_PX)), (4, 4)
        )
        scene *= ((1 - shadow_strength * shadow_mask) * (1 - opacity * alpha))[..., None]
        texture = sample_noise_texture(rng, PAIR_SIZE_PX, grain_px) + sample_noise_texture(rng, PAIR_SIZE_PX, 12)
        scene += opacity * plant_layer[..., :3] * (1 + texture_strength * texture / 1.5)
        pair.apices[time_index, :shoot_count] = _to_output_px(np.array([pose.apex for pose in poses]))
        if time_index and rng.random() < 0.16:
            _draw_occluder(scene, pair, rng)
        pair.images[time_index] = _simulate_camera(rng, scene, color_matrix, blur_sigma)
        poses = [pose.sample_next_pose(rng, change_scale) for pose in poses]
    return pair


def _draw_occluder(scene: np.ndarray, pair: TrainingPair, rng: np.random.Generator) -> None:
    """Draw an occluder over the second image, and remove the ground truth that it covers."""
    mask = np.zeros((PAIR_SIZE_PX, PAIR_SIZE_PX), np.uint8)
    position, heading = _sample_position(rng, 0.4) / SUPERSAMPLING_FACTOR, _sample_direction(rng) * rng.uniform(14, 50)
    outline = (
        make_ellipse_outline(position, heading, rng.uniform(0.4, 1))
        if rng.random() < 0.6
        else make_rectangle_outline(position - heading, 2 * heading, 1)
    )
    fill_polygon(mask, outline, [255])
    coverage = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.3, 2))[..., None] / np.float32(255)
    scene += coverage * (
        _sample_color(rng) * (1 + 0.1 * rng.random() * sample_noise_texture(rng, PAIR_SIZE_PX, 12)) - scene
    )
    apices = pair.apices[1]
    x, y = (
        np.nan_to_num(values).round().clip(0, PAIR_SIZE_PX - 1).astype(int) for values in (apices.real, apices.imag)
    )
    apices[mask[y, x] > 127] = np.nan
