"""Synthetic scan series of root systems with known tips, classes and lengths. Positions are complex, x + iy."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import pandas as pd

from plantweb.model.tracks import RootClass
from plantweb.synthetic.drawing import fill_polygon, make_band_outline, make_ellipse_outline

SEED_RADIUS_PX = 9
MIN_VISIBLE_LENGTH_PX = 14  # a shorter root is occluded by its parent or its seed


@dataclass(frozen=True)
class SyntheticRoot:
    """A root that grows along a fixed centerline at a constant rate."""

    centerline: np.ndarray  # at full length, with points one pixel apart from the base
    emergence_scan: float
    growth_px_per_scan: float
    radius_px: float
    root_class: RootClass
    plant: int
    parent: int | None = None  # the parent's track ID

    def get_centerline_at(self, scan: float) -> np.ndarray:
        """Return the part of the centerline that has grown by `scan`."""
        return self.centerline[: max(0, round((scan - self.emergence_scan) * self.growth_px_per_scan))]


@dataclass(frozen=True)
class RootScene:
    """Backlit hanging seedlings in a rig with horizontal bars."""

    seeds: tuple[complex, ...] = (260 + 150j, 640 + 160j)
    size: tuple[int, int] = (900, 1100)
    scan_count: int = 24
    sway_px: float = 3.0  # amplitude at the bottom of the image
    max_shift_px: float = 4.0  # of the whole rig, per axis
    has_rig: bool = True
    seed: int = 0

    @cached_property
    def roots(self) -> list[SyntheticRoot]:
        """Return the roots in the order of their track IDs, which start at 1."""
        rng = np.random.default_rng(self.seed)
        roots: list[SyntheticRoot] = []
        for plant, seed in enumerate(self.seeds, 1):
            depth = (self.size[1] - seed.imag) * rng.uniform(0.78, 0.86)
            centerline = _sample_centerline(rng, seed, rng.uniform(-0.1, 0.1), depth, 200)
            primary = SyntheticRoot(centerline, -3, depth / (self.scan_count + 2), 2.6, RootClass.PRIMARY, plant)
            roots.append(primary)
            parent = len(roots)
            for side in (-1, 1):
                centerline = _sample_centerline(rng, seed, side * rng.uniform(1.0, 1.15), 0.4 * depth, 0.2 * depth)
                emergence_scan = rng.uniform(0.1, 0.25) * self.scan_count
                roots.append(
                    SyntheticRoot(
                        centerline,
                        emergence_scan,
                        len(centerline) / (self.scan_count - emergence_scan),
                        2.0,
                        RootClass.SEMINAL,
                        plant,
                    )
                )
            for lateral_index, arc_length in enumerate(np.arange(0.22 * depth, 0.62 * depth, 42)):
                emergence_scan = primary.emergence_scan + (arc_length + 0.2 * depth) / primary.growth_px_per_scan
                centerline = _sample_centerline(
                    rng, primary.centerline[int(arc_length)], (-1) ** lateral_index * rng.uniform(1.1, 1.4), 75, 160
                )
                rate_px = rng.uniform(100, 140) / self.scan_count
                roots.append(SyntheticRoot(centerline, emergence_scan, rate_px, 1.3, RootClass.LATERAL, plant, parent))
        return roots

    def compute_shift(self, scan: int) -> complex:
        """Return the rig's displacement in `scan`, as x + iy in pixels."""
        return self.max_shift_px * complex(*np.random.default_rng([self.seed, scan]).uniform(-1, 1, 2)) if scan else 0j

    def compute_centerlines(self, scan: int) -> dict[int, np.ndarray]:
        """Return the centerline in `scan` of each emerged root by track ID, including sway and shift."""
        centerlines = {}
        for track_id, root in enumerate(self.roots, 1):
            if len(centerline := root.get_centerline_at(scan)) > 2:
                depth = (centerline.imag - self.seeds[root.plant - 1].imag) / self.size[1]
                centerlines[track_id] = (
                    centerline + self.sway_px * np.sin(2.1 * scan + root.plant) * depth + self.compute_shift(scan)
                )
        return centerlines

    def build_ground_truth(self) -> pd.DataFrame:
        """Return a tracks table with one row per visible root and scan."""
        rows = [
            (
                track_id,
                scan,
                centerline[-1].real,
                centerline[-1].imag,
                root.plant,
                root.root_class.value,
                root.parent,
                len(centerline) - 1.0,
            )
            for scan in range(self.scan_count)
            for track_id, centerline in self.compute_centerlines(scan).items()
            if len(centerline)
            >= MIN_VISIBLE_LENGTH_PX + SEED_RADIUS_PX * ((root := self.roots[track_id - 1]).parent is None)
        ]
        columns = ["track", "frame", "x_px", "y_px", "plant", "root_class", "parent", "length_px"]
        return pd.DataFrame(rows, columns=columns).astype({"parent": "Int64"})

    def render_scan(self, scan: int | None) -> np.ndarray:
        """Render `scan` as a uint8 grayscale image, or the empty rig if `scan` is None."""
        width, height = self.size
        shift = self.compute_shift(self.scan_count if scan is None else scan)
        canvas = np.full((height, width, 3), 255, np.uint8)
        if scan is not None:
            for track_id, centerline in self.compute_centerlines(scan).items():
                root = self.roots[track_id - 1]
                taper = np.minimum(1, 0.5 + np.arange(len(centerline))[::-1] / 20)
                fill_polygon(
                    canvas,
                    make_band_outline(centerline, root.radius_px * taper - 0.4),
                    [60 if root.parent is None else 95] * 3,
                )
            for seed in self.seeds:
                shoot = seed + shift - 1j * np.linspace(0, 30 + 70 * scan / self.scan_count, 12)
                fill_polygon(canvas, make_band_outline(shoot, np.linspace(5, 3, 12)), [50] * 3)
                fill_polygon(canvas, make_ellipse_outline(seed + shift - 4j, 1.4j * SEED_RADIUS_PX, 0.75), [30] * 3)
        if self.has_rig:
            corners = np.array([[0.04, 0.06], [0.96, 0.06], [0.04, 0.93], [0.96, 0.93]]) @ [width, 1j * height]
            bars = [
                (corners[0] + 1j * fraction * height, corners[1] + 1j * fraction * height)
                for fraction in (0, 0.47, 0.68)
            ]
            for start, end in [(corners[0], corners[2]), (corners[1], corners[3]), *bars]:
                fill_polygon(canvas, make_band_outline(np.linspace(start, end, 2) + shift, 2.5), [40] * 3)
        rng = np.random.default_rng([self.seed, 1, self.scan_count if scan is None else scan])
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        illumination = rng.uniform(0.85, 0.92) * (1 - 0.12 * x**2 - 0.08 * y**2)
        noise = 2 * rng.standard_normal((height, width), np.float32)
        return (cv2.GaussianBlur(canvas[..., 0], (0, 0), 0.7) * illumination + noise).clip(0, 255).astype(np.uint8)


def _sample_centerline(
    rng: np.random.Generator, origin: complex, initial_angle: float, length: float, droop_px: float
) -> np.ndarray:
    """Sample a curve that starts `initial_angle` radians from vertical and turns downward over about `droop_px`."""
    arc_lengths = np.arange(round(length))
    waviness = 0.12 * np.sin(arc_lengths / rng.uniform(25, 45) + rng.uniform(0, 2 * np.pi))
    directions = 1j * np.exp(1j * (initial_angle * np.exp(-arc_lengths / droop_px) + waviness))
    return origin + np.cumsum(directions) - directions[0]
