"""Synthetic time-lapses of swaying shoots, with ground-truth tips and stems."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from plantweb.synthetic.drawing import (
    draw_ruler,
    fill_polygon,
    make_ellipse_outline,
    make_rectangle_outline,
    sample_noise_texture,
)
from plantweb.synthetic.shoots.geometry import ShootKind, draw_organs, draw_shoot, sample_leaf, sample_shoot_shape

SHOOT_SCENE_SIZE = 640, 480  # the size of the scene's coordinate system, independent of the rendered size
BACKGROUND_RGB = 30, 32, 38
LEAF_RGB = np.array([112.0, 176, 72])
SHOOT_SCENE_PX_PER_MM = 4


@dataclass(frozen=True)
class SyntheticPlant:
    """A potted shoot that sways from side to side. Lengths are scene pixels and times are frames."""

    base: complex
    length: float = 220
    radius: float = 8
    kind: ShootKind = "flowering"
    sway_deg: float = 30  # the amplitude of the angle at the stem's end
    period: float = 45
    phase: float = 0.0
    growth: float = 0.0  # per frame
    lean_deg: float = 0.0  # at the stem's base, clockwise from vertical
    bend_deg: float = 0.0  # per frame, at the stem's end
    seed: int = 0

    def compute_centerline(self, frame: float) -> np.ndarray:
        """Return the stem's complex points from apex to base, in scene pixels."""
        end_deg = self.sway_deg * np.sin(2 * np.pi * frame / self.period + self.phase) + self.bend_deg * frame
        segment_count = 60
        headings = np.radians(self.lean_deg + end_deg * np.minimum(np.linspace(0, 1.25, segment_count), 1))
        offsets = np.cumsum(-1j * np.exp(1j * headings)) * (self.length + self.growth * frame) / segment_count
        return self.base + np.r_[0, offsets][::-1]


@dataclass(frozen=True)
class ShootScene:
    """Plants on a bench beside a ruler, drawn at `zoom` times the scene's size."""

    plants: tuple[SyntheticPlant, ...]
    zoom: float = 1.0
    _background: np.ndarray = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_background", self._draw_background())

    def _draw_background(self) -> np.ndarray:
        rng = np.random.default_rng(0)
        size = round(SHOOT_SCENE_SIZE[0] * self.zoom), round(SHOOT_SCENE_SIZE[1] * self.zoom)
        texture = 1 + 0.06 * sample_noise_texture(rng, 640, 96) + 0.04 * sample_noise_texture(rng, 640, 6)
        backdrop = np.array(BACKGROUND_RGB) * texture[: SHOOT_SCENE_SIZE[1]]
        canvas = cv2.resize(backdrop, size).astype(np.uint8)
        fill_polygon(canvas, self.zoom * make_rectangle_outline(440j, 640, 0.1), (92, 74, 58))
        draw_ruler(
            canvas, self.zoom * (70 + 220j), self.zoom * SHOOT_SCENE_PX_PER_MM * 1j, 50, (226, 224, 214), (25, 25, 25)
        )
        fill_polygon(canvas, self.zoom * make_rectangle_outline(50 + 428j, 8, 2.5), (150, 150, 150))
        for plant in self.plants:
            stem_direction = -1j * np.exp(1j * np.radians(plant.lean_deg))
            pot = plant.base + 1j * stem_direction * np.array([-42 + 4j, 42 + 4j, 32 + 70j, -32 + 70j])
            fill_polygon(canvas, self.zoom * pot, (168, 92, 58))
            fill_polygon(
                canvas,
                self.zoom * make_ellipse_outline(plant.base - 4 * stem_direction, 42j * stem_direction, 0.16),
                (58, 42, 32),
            )
            leaves = [
                sample_leaf(rng, LEAF_RGB * 0.8, 0, rng.uniform(5, 7.5), opening=1.1, stalk_fraction=0.25)
                for _ in range(8)
            ]
            attachment_points, axes = np.full(8, self.zoom * plant.base), np.full(8, self.zoom * 8 * stem_direction)
            draw_organs(canvas, np.array(leaves), attachment_points, axes, 0, 0.1)
        return canvas

    def compute_centerline(self, plant_index: int, frame: float) -> np.ndarray:
        """Return a stem's complex points from apex to base, in image pixels."""
        return self.zoom * self.plants[plant_index].compute_centerline(frame)

    def compute_tip(self, plant_index: int, frame: float) -> complex:
        """Return a plant's apex as x + iy in image pixels."""
        return complex(self.compute_centerline(plant_index, frame)[0])

    def render_frame(self, frame: int) -> np.ndarray:
        """Render `frame` as a uint8 RGB image."""
        canvas = self._background.copy()
        for plant_index, plant in enumerate(self.plants):
            shoot = sample_shoot_shape(np.random.default_rng(plant.seed), plant.kind, LEAF_RGB)
            twist = 0.4 * np.sin(2 * np.pi * frame / plant.period) * (plant.sway_deg != 0)
            draw_shoot(canvas, shoot, self.compute_centerline(plant_index, frame), self.zoom * plant.radius, twist)
        return cv2.GaussianBlur(canvas, (0, 0), 0.6 * self.zoom)
