"""Render roots, with their hairs, water films and drops, in units of the main root's contrast."""

from collections.abc import Sequence

import cv2
import numpy as np

from plantweb.synthetic.drawing import draw_polyline, fill_polygon, make_ellipse_outline
from plantweb.synthetic.roots.geometry import RootShape
from plantweb.synthetic.roots.sampling import (
    PATCH_SHAPE,
    PATCH_SIZE_PX,
    sample_log_uniform,
    sample_or_zero,
    sample_patch_noise,
)


class _RootNeighborhood:
    """The patch's pixels within `max_distance` of a centerline, with their arc lengths and lateral offsets."""

    def __init__(self, centerline: np.ndarray, max_distance: float) -> None:
        points = np.rint([centerline.imag, centerline.real]).astype(int)
        visible_indices = np.flatnonzero(((points >= 0) & (points < PATCH_SIZE_PX)).all(0))
        points, margin = points[:, visible_indices], int(max_distance) + 1
        corner = (points.min(1, initial=PATCH_SIZE_PX - 1) - margin).clip(0)
        point_indices = np.full(((points.max(1, initial=0) + margin).clip(max=PATCH_SIZE_PX) - corner).clip(1), -1)
        point_indices[*(points - corner[:, None])] = visible_indices
        distances, labels = cv2.distanceTransformWithLabels(
            (point_indices < 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        rows, columns = np.nonzero(distances < (max_distance if len(visible_indices) else 0))
        self.pixels = rows + corner[0], columns + corner[1]
        nearest_indices = point_indices[point_indices >= 0][labels[rows, columns].astype(int) - 1]
        self.heading = np.sign(np.gradient(centerline))[nearest_indices]
        offset = (self.pixels[1] + 1j * self.pixels[0] - centerline[nearest_indices]) * self.heading.conj()
        self.arc_length, self.lateral_offset = nearest_indices + offset.real, offset.imag
        self.distance_to_tip = len(centerline) - 1 - self.arc_length
        self.distance = np.hypot(self.lateral_offset, np.minimum(0, np.minimum(self.arc_length, self.distance_to_tip)))


class _RootAppearance:
    """The random appearance parameters shared by the roots of one patch."""

    def __init__(self, rng: np.random.Generator, width: float) -> None:
        self.rng = rng
        self.hollowness = sample_or_zero(rng, 0.17, 0.2, 0.9)  # a translucent root on agar shows mostly its two edges
        self.relief = sample_or_zero(rng, 0.3, 0.1, 0.7) * np.exp(2j * np.pi * rng.random())
        self.shadow = sample_or_zero(rng, 0.3, 0.05, 0.35)
        self.opacity = rng.choice([rng.uniform(0.2, 0.8), 1.0])
        self.hair_contrast = sample_or_zero(rng, 0.5, 0.1, 0.95)
        self.hair_length = min(width * sample_log_uniform(rng, 0.6, 4), 34)
        self.streaks, self.hair_noise = sample_or_zero(rng, 0.55, 0.1, 0.8), sample_or_zero(rng, 0.6, 0.05, 0.5)
        self.hair_falloff = sample_log_uniform(rng, 0.5, 4)
        self.hair_zone_px = width * sample_log_uniform(rng, 2, 16)  # behind the tip, over which hairs lengthen
        self.fading, self.taper = sample_or_zero(rng, 0.6, 0.1, 0.7), sample_or_zero(rng, 0.8, 0.1, 0.55)
        self.base_fading = sample_or_zero(rng, 0.12, 0.5, 1)  # a lateral may be nearly invisible at its base
        self.water_film = sample_or_zero(rng, 0.5, 0.3, 1)  # water fills the narrow gaps between roots
        self.tufts, self.highlights = sample_or_zero(rng, 0.35, 0.3, 1), sample_or_zero(rng, 0.15, 0.2, 0.7)
        self.modulation = sample_or_zero(rng, 0.3, 0.1, 0.7)  # of the logarithm of the intensity along a root
        self.tip_spot = sample_or_zero(rng, 0.09, 0.15, 1.2)  # a reporter that glows in the root cap
        self.irregularity = sample_or_zero(rng, 0.65, 0.3, 1.2)
        self.mottle = 1 + self.irregularity * rng.uniform(0, 0.12) * sample_patch_noise(rng, int(rng.choice([2, 4, 8])))
        self.mottle *= 1 + self.irregularity * rng.uniform(0, 0.22) * sample_patch_noise(rng, 32)
        self.noise_texture = sample_patch_noise(rng, int(rng.choice([2, 3, 4])))

    def render_hairs(self, root: RootShape, neighborhood: _RootNeighborhood) -> np.ndarray:
        """Return the intensity of the root hairs at each pixel of `neighborhood`."""
        rng = self.rng
        hair_growth = ((neighborhood.distance_to_tip - rng.uniform(-2, 25)) / self.hair_zone_px).clip(0, 1)
        hair_growth *= np.interp(neighborhood.arc_length, np.arange(12) * 80, rng.uniform(0.3, 1.2, 12))
        radial_fraction = (neighborhood.distance / (root.width / 2 + self.hair_length * hair_growth + 0.1)).clip(0, 1)
        slanted_arc_length = (
            neighborhood.arc_length
            + rng.normal(0, 0.25) * np.abs(neighborhood.lateral_offset)
            + 300 * (neighborhood.lateral_offset > 0)
        )
        # Wet hairs gather into tufts, which are wide at the root and pointed further out.
        tuft_phase = np.interp(slanted_arc_length, np.cumsum(rng.exponential(12, 130) + 2), np.arange(130)) % 1
        tufts = self.tufts * (1 - np.abs(tuft_phase - 0.5) / (0.4 * (1.05 - radial_fraction))).clip(0)
        streaks = np.interp(
            slanted_arc_length / sample_log_uniform(rng, 1, 3.5), np.arange(1500), rng.standard_normal(1500)
        )
        texture = (
            1
            - self.tufts / 3
            + tufts
            + self.streaks * streaks
            + self.hair_noise * self.noise_texture[neighborhood.pixels]
        ).clip(0)
        return (
            self.hair_contrast
            * root.contrast
            * rng.uniform(0.4, 1.1)
            * (1 - radial_fraction**self.hair_falloff)
            * texture
        )

    def render_body(
        self, root: RootShape, neighborhood: _RootNeighborhood
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the coverage, the intensity and the root's radius at each pixel of `neighborhood`."""
        rng, distance_to_tip = self.rng, neighborhood.distance_to_tip.clip(0)
        radius = root.width / 2 * (1 - self.taper * np.exp(-distance_to_tip / sample_log_uniform(rng, 4, 60)))
        radius *= 1 - 0.6 * self.taper * (1 - distance_to_tip / min(len(root.centerline), 400)).clip(0)
        radius *= 1 + 0.08 * self.irregularity * np.sin(neighborhood.arc_length / rng.uniform(4, 25))
        coverage = (radius + 0.5 - neighborhood.distance).clip(0, 1)
        radial_fraction = (neighborhood.distance / radius).clip(0, 1)
        hollowness = self.hollowness * ((radius - 0.8) / 1.2).clip(0, 1)
        intensity = (
            1
            - hollowness * (1 - radial_fraction**2)
            - (1 - hollowness.clip(0, 1)) * rng.uniform(0, 0.45) * radial_fraction**2
        )
        intensity += (self.relief * neighborhood.heading).real * (neighborhood.lateral_offset / radius).clip(-1, 1)
        intensity *= 1 - (self.fading * rng.uniform(0.5, 1.1) - 0.1) * np.exp(
            -distance_to_tip / sample_log_uniform(rng, 6, 60)
        )
        knots = np.arange(30) * rng.uniform(40, 90)
        intensity *= np.exp(self.modulation * np.interp(distance_to_tip, knots, rng.normal(-0.3, 1, 30).clip(-2.5, 1)))
        if self.tip_spot:
            intensity *= 1 - rng.uniform(0.6, 0.98) * np.exp(-((distance_to_tip / rng.uniform(15, 90)) ** 4))
            intensity += self.tip_spot * rng.uniform(0.5, 1) * np.exp(-((distance_to_tip / (root.width + 1)) ** 2))
        intensity += self.highlights * (self.noise_texture[neighborhood.pixels] - 1.2).clip(0, 1)
        coverage *= 1 - self.base_fading * np.exp(-((neighborhood.arc_length / rng.uniform(5, 12)) ** 4))
        return coverage, intensity * root.contrast * self.mottle[neighborhood.pixels], radius


def _render_drops(rng: np.random.Generator, roots: Sequence[RootShape]) -> np.ndarray:
    """Return the water that collects at the tips of hanging roots, and at a few points along them."""
    canvas, probability = np.zeros(PATCH_SHAPE, np.uint8), rng.uniform(0.3, 1)
    radius_px, center_level = rng.uniform(2, 6), rng.choice([rng.uniform(20, 120), 230])
    positions = [root.centerline[-1] for root in roots if rng.random() < probability]
    for position in positions + [rng.choice(root.centerline) for root in roots if rng.random() < 0.08]:
        radius = radius_px * sample_log_uniform(rng, 0.55, 1.7)
        outline = make_ellipse_outline(position + 0.5j * radius * rng.random(), 1j * radius, rng.uniform(0.75, 1))
        fill_polygon(canvas, outline, [center_level])
        draw_polyline(canvas, np.r_[outline, outline[0]], [255], 1 + int(radius > 4))
    return canvas * np.float32(rng.uniform(0.5, 1.3) / 255)


def render_roots(rng: np.random.Generator, roots: Sequence[RootShape]) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """Return the intensity of `roots`, how much of the background they hide, and each one's drawn width."""
    appearance = _RootAppearance(rng, max((root.width for root in roots), default=4))
    hair_px = 1.2 * appearance.hair_length * bool(appearance.hair_contrast)
    neighborhoods = [_RootNeighborhood(root.centerline, root.width / 2 + 4 + hair_px) for root in roots]
    layer, coverage_map, body_layer = np.zeros((3, *PATCH_SHAPE), np.float32)
    for root, neighborhood in zip(roots, neighborhoods, strict=True):
        if appearance.hair_contrast and len(neighborhood.distance) and (root.is_main or len(roots) < 25):
            hair, previous = appearance.render_hairs(root, neighborhood), layer[neighborhood.pixels]
            layer[neighborhood.pixels] = np.maximum(hair, previous) + 0.3 * np.minimum(hair, previous)
    widths = []
    for root, neighborhood in zip(roots, neighborhoods, strict=True):
        coverage, intensity, radius = appearance.render_body(root, neighborhood)
        widths.append(2 * float(radius.mean()) if len(radius) else root.width)
        shadow = appearance.shadow * root.contrast * np.exp(-(((neighborhood.distance - radius) / 2) ** 2))
        underlying = layer[neighborhood.pixels] - shadow
        # Hairs cover a faint root as well as surrounding it, so it is never darker than they are.
        occluded = appearance.opacity * np.minimum(underlying, intensity).clip(0)
        layer[neighborhood.pixels] = underlying + coverage * (intensity - occluded)
        coverage_map[neighborhood.pixels] = np.maximum(coverage_map[neighborhood.pixels], coverage)
        body_layer[neighborhood.pixels] = np.maximum(body_layer[neighborhood.pixels], coverage * intensity)
    if appearance.water_film:
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(rng.choice([3, 3, 3, 5, 5, 7])),) * 2)
        closed = cv2.morphologyEx(body_layer, cv2.MORPH_CLOSE, kernel)
        layer += appearance.water_film * (closed - np.maximum(layer, body_layer)).clip(0)
    if not hair_px and rng.random() < 0.22:
        layer += _render_drops(rng, roots)
    if rng.random() < (0.7 if appearance.tip_spot else 0.1):  # scattered light
        layer += rng.uniform(0.3, 1.5) * cv2.GaussianBlur(layer, (0, 0), rng.uniform(4, 10))
    if rng.random() < 0.15:  # a shadow on the backing, or a reflection in the dish
        shifted = np.roll(cv2.GaussianBlur(layer, (0, 0), rng.uniform(1.5, 4)), rng.integers(-9, 10, 2), (0, 1))
        layer += rng.uniform(-0.4, 0.25) * shifted * (1 - coverage_map)
    return (
        np.minimum(layer, sample_log_uniform(rng, 1, 3)),
        coverage_map * np.float32(0.85 * appearance.opacity),
        widths,
    )
