"""Draw the seeds and shoots of a root patch, which the network must not take for roots."""

import cv2
import numpy as np

from plantweb.synthetic.drawing import draw_polyline, fill_polygon, make_band_outline, make_ellipse_outline
from plantweb.synthetic.roots.geometry import RootSystems, Source
from plantweb.synthetic.roots.sampling import PATCH_SHAPE, sample_log_uniform, sample_random_walk

_FRACTIONS = np.linspace(0, 1, 24)


class _ShootPainter:
    """Paints the plants of one species on an RGBA canvas. Lengths are in widths of a plant's first root."""

    def __init__(self, rng: np.random.Generator, root_color: np.ndarray, is_silhouette: bool) -> None:
        self.rng, self.canvas = rng, np.zeros((*PATCH_SHAPE, 4), np.uint8)
        leaf = np.array([rng.uniform(0.5, 1), 1, rng.uniform(0.1, 0.6)]) * rng.uniform(50, 220)
        seed = np.array([1, rng.uniform(0.6, 0.9), rng.uniform(0.3, 0.7)]) * rng.uniform(60, 250)
        self.leaf_color, self.seed_color = (root_color, root_color) if is_silhouette else (leaf, seed)
        self.stem_color = root_color + rng.random() ** 0.5 * (self.leaf_color - root_color)
        self.stem_length, self.stem_width = sample_log_uniform(rng, 1.5, 45), rng.uniform(1.15, 2.4)
        self.leaf_length, self.seed_radius = sample_log_uniform(rng, 4, 22), rng.uniform(2.2, 6.5)
        self.leaf_count = rng.choice([0, 2, 2, 2, 4, 7])

    def _draw_organ(self, midline: np.ndarray, half_widths: np.ndarray, color: np.ndarray) -> None:
        color = color * self.rng.uniform(0.85, 1.15)
        fill_polygon(self.canvas, make_band_outline(midline, half_widths), 0.85 * color)
        fill_polygon(self.canvas, make_band_outline(midline, 0.6 * half_widths), color)

    def _draw_stem(
        self, start: complex, heading: float, length_px: float, half_width: float, taper: float
    ) -> np.ndarray:
        """Return the midline of a stem whose base is `taper` times as wide as its blunt end."""
        curvature_std = sample_log_uniform(self.rng, 0.005, 0.05) / half_width**0.5
        midline = sample_random_walk(self.rng, start, heading, int(length_px) + 3, curvature_std)
        half_widths = half_width * (1 + (taper - 1) * np.exp(-np.arange(len(midline)) / (3 * half_width)))
        fill_polygon(self.canvas, make_ellipse_outline(midline[-1], half_widths[-1]), 0.9 * self.stem_color)
        self._draw_organ(midline, half_widths, self.stem_color)
        return midline

    def _draw_leaf(self, start: complex, heading: float, length_px: float, ratio: float, stalk_px: float) -> None:
        rng = self.rng
        midrib = start + length_px * np.cumsum(np.exp(1j * (heading + rng.normal(0, 0.7) * _FRACTIONS))) / 24
        stalk_fraction = rng.uniform(0, 0.55) * bool(stalk_px)
        blade_fractions = ((_FRACTIONS - stalk_fraction) / (1 - stalk_fraction)).clip(0, 0.999)
        blade = length_px * ratio * np.sin(np.pi * blade_fractions) ** rng.uniform(0.45, 0.9)
        self._draw_organ(midrib, np.maximum(blade, stalk_px * (_FRACTIONS < 0.8)), self.leaf_color)

    def _draw_seed(self, center: complex, axis: complex, ratio: float) -> None:
        color = self.seed_color * self.rng.uniform(0.85, 1.15)
        for size, brightness in ((1, 0.75), (0.88, 0.9), (0.65, 1)):
            fill_polygon(self.canvas, make_ellipse_outline(center, size * axis, ratio), brightness * color)
        if self.rng.random() < 0.3:
            draw_polyline(self.canvas, center + axis * np.array([-0.8, 0.8]), 0.6 * color, 2)

    def draw_cereal(self, source: Source, has_germinated: bool) -> None:
        """Draw a grain with a coleoptile that starts near the roots."""
        rng, (position, direction, width) = self.rng, source
        axis = -direction * np.exp(1j * rng.normal(0, 0.35)) * min(self.seed_radius * width, 55)
        self._draw_seed(position + axis, axis, rng.uniform(0.4, 0.8))
        if has_germinated and rng.random() < 0.8:
            heading = float(np.angle(axis)) + rng.normal(0, rng.choice([0.25, 1.1]))
            length_px = width * (self.stem_length + 3) * rng.uniform(0.5, 1.3)
            midline = self._draw_stem(position + 0.35 * axis, heading, length_px, width * self.stem_width / 2, 1.2)
            for _ in range(rng.integers(3) * (length_px > 20 * width)):
                heading = float(np.angle(midline[-1] - midline[-2])) + rng.normal(0, 0.3)
                self._draw_leaf(midline[-2], heading, 30 * width * rng.uniform(0.5, 1), 0.04, 0)

    def draw_dicot(self, source: Source, has_germinated: bool) -> None:
        """Draw a seed, or a hypocotyl that continues the root and bears leaves or the seed."""
        rng, (position, direction, width) = self.rng, source
        radius_px, heading = width * self.seed_radius * rng.uniform(0.3, 0.6), float(np.angle(-direction))
        if not has_germinated:
            self._draw_seed(position - direction * radius_px, direction * radius_px, rng.uniform(0.6, 1))
            return
        length_px, half_width = width * self.stem_length * rng.uniform(0.6, 1.3), width * self.stem_width / 2
        midline = self._draw_stem(position, heading + rng.normal(0, 0.25), length_px, half_width, 1 / self.stem_width)
        heading = float(np.angle(midline[-1] - midline[-2]))
        for index in range(self.leaf_count):
            angle = (-1) ** index * rng.uniform(0.5, 1.8) if index < 2 else 7 * rng.random()
            length_px = min(width * self.leaf_length, 110) * rng.uniform(0.6, 1.2)
            self._draw_leaf(midline[-1], heading + angle, length_px, sample_log_uniform(rng, 0.08, 0.36), 0.5 * width)
        if not self.leaf_count:
            self._draw_seed(midline[-1], 1.4 * radius_px * np.exp(7j * rng.random()), rng.uniform(0.6, 1))
        elif rng.random() < 0.3:  # the empty seed coat
            self._draw_seed(position + width * complex(*rng.normal(0, 1, 2)), 1.3 * width * direction, 0.7)


def render_shoots(rng: np.random.Generator, plants: RootSystems, root_color: np.ndarray) -> np.ndarray:
    """Return the seeds and shoots of `plants` as premultiplied RGBA, float32, with alpha from 0 to 1."""
    painter = _ShootPainter(rng, root_color, is_silhouette=rng.random() < 0.3)
    bases = np.array([root.centerline[0] for root in plants.roots if root.is_main])
    for source in plants.sources:
        draw_plant = painter.draw_cereal if plants.is_cereal else painter.draw_dicot
        draw_plant(source, bool((bases == source.position).any()))
    return cv2.GaussianBlur(painter.canvas, (0, 0), 0.5) * np.float32([1, 1, 1, 1 / 255])
