"""Sample the root centerlines of a training patch, with branches, crossings, kinks, contacts and bundles."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plantweb.synthetic.roots.sampling import (
    PATCH_SIZE_PX,
    sample_log_uniform,
    sample_or_zero,
    sample_patch_position,
    sample_random_walk,
)

MIN_ROOT_WIDTH_PX = 1.3
SMOOTH_FRACTION = 0.27  # of the patches have nearly straight roots, which must not be taken for rims or bars
MAX_LATERALS_PER_PATCH = 90
_PATCH_CENTER = PATCH_SIZE_PX / 2 * (1 + 1j)


@dataclass(frozen=True)
class RootShape:
    """One root's centerline, width in pixels and relative contrast."""

    centerline: np.ndarray  # complex points about one pixel apart, from base to tip
    width: float
    contrast: float = 1.0
    is_main: bool = True  # it starts at its plant's source


class Source(NamedTuple):
    """Where the roots of a plant start."""

    position: complex
    direction: complex  # in which its first root leaves
    root_width: float


class RootSystems(NamedTuple):
    """The plants of a patch."""

    roots: list[RootShape]  # from back to front
    sources: list[Source]
    is_cereal: bool


@dataclass(frozen=True)
class _CurvatureModel:
    """The curvature parameters shared by the roots of one patch."""

    rng: np.random.Generator
    width: float  # a thick root bends less sharply
    curvature_std: float
    kinks_per_px: float
    wave_amplitude_rad: float
    gravity: complex  # a unit vector; 0 in a view from above

    def sample_centerline(
        self, start: complex, heading: float, step_count: int | np.integer, droop_px: float = np.inf
    ) -> np.ndarray:
        """Sample `step_count` points one pixel apart, with waves and kinks, that turn down over about `droop_px`."""
        rng, arc_lengths = self.rng, np.arange(step_count - 1)
        angles = (
            self.wave_amplitude_rad
            * rng.random()
            * np.sin(arc_lengths / (self.width * sample_log_uniform(rng, 0.9, 3)) + 7 * rng.random())
        )
        for kink_position in rng.uniform(4, step_count + 4, rng.poisson(self.kinks_per_px * step_count)):
            distances_past_kink = (arc_lengths - kink_position).clip(0)
            kink = (distances_past_kink / (self.width * rng.uniform(0.3, 1.5))).clip(0, 1) * np.exp(
                -distances_past_kink / 30
            )
            angles += rng.choice([-1, 1]) * rng.uniform(0.5, 1.6) * kink
        wander = np.unwrap(np.angle(np.diff(sample_random_walk(rng, 0, 0, step_count, self.curvature_std))))
        if self.gravity and droop_px < np.inf:
            lag = int(min(droop_px, 150)) + 1  # after which gravitropism has undone a turn
            wander -= np.convolve(wander, np.full(2 * lag, 0.5 / lag))[: len(wander)]
            angles += np.angle(self.gravity * np.exp(-1j * heading)) * (1 - np.exp(-arc_lengths / droop_px))
        return start + np.append(0, np.cumsum(np.exp(1j * (heading + wander + angles))))


def _sample_lateral_offsets(rng: np.random.Generator, centerline: np.ndarray, gap: float) -> np.ndarray:
    """Sample offsets from `centerline` to a root along its left side. A tip often passes under its neighbor."""
    distances_to_tip, tangents = np.arange(len(centerline))[::-1], np.gradient(centerline)
    offsets = rng.uniform(0.3, 1.15) + rng.uniform(0, 0.5) * np.sin(
        distances_to_tip / sample_log_uniform(rng, 10, 50) + 7 * rng.random()
    )
    offsets *= 1 - rng.uniform(0, 0.7) * np.exp(-distances_to_tip / sample_log_uniform(rng, 5, 40))
    return 1j * np.sign(tangents) * gap * offsets


def _sample_adjacent_root(curvature_model: _CurvatureModel, neighbor: RootShape) -> np.ndarray:
    """Sample a root that runs along `neighbor` and then ends or diverges. It may approach from the side."""
    rng = curvature_model.rng
    visible_indices = np.flatnonzero(np.abs(neighbor.centerline - _PATCH_CENTER) < 0.5 * PATCH_SIZE_PX)
    centerline = neighbor.centerline[: max(20, rng.choice(visible_indices) if len(visible_indices) else 0)]
    offsets = _sample_lateral_offsets(rng, centerline, neighbor.width)
    if rng.random() < 0.6:
        distances_to_contact = len(centerline) - sample_log_uniform(rng, 2, 100) - np.arange(len(centerline))
        offsets += (
            1j
            * np.sign(np.diff(centerline[-20::19]))
            * sample_log_uniform(rng, 0.1, 1.2)
            * 6
            * np.logaddexp(0, distances_to_contact / 6)
        )
    centerline = centerline + offsets * rng.choice([-1, 1])
    if rng.random() < 0.3:
        departure_heading = np.angle(centerline[-1] - centerline[-2]) + rng.normal(0, 0.35)
        centerline = np.concatenate(
            [centerline[:-1], curvature_model.sample_centerline(centerline[-1], departure_heading, rng.integers(8, 90))]
        )
    return centerline


@dataclass(frozen=True)
class _Branching:
    """The parameters of the laterals in one patch."""

    spacing_px: float
    unbranched_px: float  # behind a root's tip
    length_ratio: float  # of a lateral to its distance from that zone
    max_length_px: float
    width_px: float
    contrast: float
    angle_rad: float
    droop_px: float
    bundle_probability: float  # that a lateral joins its neighbor, as wet roots do


def _sample_branching(rng: np.random.Generator, width: float) -> _Branching:
    lateral_width = np.clip(width * rng.uniform(0.22, 0.9), MIN_ROOT_WIDTH_PX, rng.uniform(3, 10))
    return _Branching(
        spacing_px=lateral_width * sample_log_uniform(rng, 1.5, 22),
        unbranched_px=width * sample_log_uniform(rng, 4, 40),
        length_ratio=sample_log_uniform(rng, 0.06, 1.5),
        max_length_px=lateral_width * sample_log_uniform(rng, 8, 130),
        width_px=lateral_width,
        contrast=rng.uniform(0.35, 1.1),
        angle_rad=rng.uniform(0.7, 1.65),
        droop_px=sample_log_uniform(rng, 25, 600),
        bundle_probability=rng.choice([0.03, 0.15, 0.5]),
    )


def _sample_laterals(curvature_model: _CurvatureModel, branching: _Branching, parent: RootShape) -> list[RootShape]:
    """Sample those laterals of `parent` that can reach the patch."""
    rng, roots = curvature_model.rng, []
    model = replace(curvature_model, width=branching.width_px)
    branched_px = int(len(parent.centerline) - branching.unbranched_px)
    bundle_axes: dict[int, np.ndarray] = {}  # by side: the centerline that later laterals may bundle with
    for index in np.sort(rng.integers(1, max(branched_px, 2), rng.poisson(max(branched_px, 0) / branching.spacing_px))):
        base, side = parent.centerline[index], int(rng.choice([-1, 1]))
        width = max(MIN_ROOT_WIDTH_PX, branching.width_px * rng.uniform(0.7, 1.25))
        length = min(branching.length_ratio * (branched_px - index), branching.max_length_px)
        step_count = int(parent.width / 2 + 3 + width + length * sample_log_uniform(rng, 0.25, 1.5))
        if abs(base - _PATCH_CENTER) > 0.62 * PATCH_SIZE_PX + 0.7 * step_count:
            continue
        gap = abs(base - bundle_axes[side][0]) if side in bundle_axes else np.inf
        if gap < 12 * width and rng.random() < branching.bundle_probability:
            centerline = bundle_axes[side][:step_count]
            joining_px = 1.5 * gap + sample_log_uniform(rng, 5, 70)
            separation = np.exp(-((np.arange(len(centerline)) / joining_px) ** rng.uniform(1.5, 3)))
            offsets = _sample_lateral_offsets(rng, centerline, width)
            centerline = centerline + separation * (base - centerline[0]) - (1 - separation) * side * offsets
        else:
            heading = np.angle(parent.centerline[index + 1] - base) + side * rng.normal(branching.angle_rad, 0.22)
            droop_px = branching.droop_px * sample_log_uniform(rng, 0.5, 2)
            bundle_axes[side] = model.sample_centerline(base, heading, step_count + 60, droop_px)
            centerline = bundle_axes[side][:step_count]
        contrast = parent.contrast * branching.contrast * rng.uniform(0.65, 1.2)
        roots.append(RootShape(centerline, width, contrast, is_main=False))
    return roots


def _sample_plant(model: _CurvatureModel, length_px: float, is_cereal: bool) -> tuple[Source, list[RootShape]]:
    """Sample the main roots of a plant whose source is at 0. A seed that has not germinated has none."""
    rng, width = model.rng, model.width * model.rng.uniform(0.8, 1.15)
    heading = np.angle(model.gravity) + rng.normal(0, rng.choice([0.2, 0.2, 1])) if model.gravity else 7 * rng.random()
    source, droop_px = Source(0j, complex(np.exp(1j * heading)), width), width * sample_log_uniform(rng, 6, 100)
    length_px *= rng.uniform(0.5, 1.2)
    if length_px < 2.5 * width + 3:
        return source, []
    roots = [RootShape(model.sample_centerline(0, heading, int(length_px), droop_px), width, rng.uniform(0.7, 1.1))]
    spread = rng.uniform(0.25, 1) if model.gravity else 1.2
    for _ in range(rng.integers(0, 6) if is_cereal else 0):
        step_count = int(min(length_px, 500) * rng.uniform(0.15, 1) + 2.5 * width + 3)
        start = 1j * source.direction * width * (side := rng.uniform(-1, 1))
        centerline = model.sample_centerline(start, heading + 1.5 * spread * side, step_count, droop_px)
        roots.append(RootShape(centerline, max(width * rng.uniform(0.6, 1.05), 1.5), rng.uniform(0.6, 1.1)))
    return source, roots


def sample_root_systems(rng: np.random.Generator) -> RootSystems:
    """Sample a row of plants of one species. The patch shows the source, the tip or the middle of the first."""
    width = sample_log_uniform(rng, *((2, 9) if rng.random() < 0.75 else (7, 26)))
    is_cereal, is_young = rng.random() < 0.35, rng.random() < 0.42
    gravity = 1j * np.exp(1j * rng.normal(0, rng.choice([0.08, 0.5, 3], p=[0.7, 0.15, 0.15])))
    model = _CurvatureModel(
        rng,
        width,
        curvature_std=sample_log_uniform(rng, 0.006, 0.06) / width**0.6,
        kinks_per_px=rng.choice([0, 0, 0.005, 0.02, 0.06]) / width,
        wave_amplitude_rad=rng.choice([0, 0, 0.12, 0.3, 0.6]),
        gravity=gravity * (rng.random() > (0.45 if is_young else 0.06)),
    )
    if rng.random() < SMOOTH_FRACTION:
        curvature_std = sample_log_uniform(rng, 0.0007, 0.004)
        model = replace(model, curvature_std=curvature_std, kinks_per_px=0, wave_amplitude_rad=0)
    length_px = width * sample_log_uniform(rng, 3, 50) if is_young else rng.uniform(200, 700) + 15 * width
    spacing_px = width * sample_log_uniform(rng, 16 if is_cereal else 7, 45) + 70 * (not is_young) * rng.random()
    origin, row_direction, scatter_px = 0j, -1j * gravity, spacing_px * (0.08 if model.gravity else 0.6)
    sources, main_roots = [], []
    for index in range(rng.choice([1, 3, 5, 7]) if is_young else rng.choice([1, 1, 2, 3])):
        source, roots = _sample_plant(model, length_px, is_cereal)
        if not index:
            fraction = rng.choice([0, rng.random(), 1], p=[0.6, 0.3, 0.1] if is_young else [0.3, 0.55, 0.15])
            focus = roots[0].centerline[int(fraction * (len(roots[0].centerline) - 1))] if roots else 0
            origin = sample_patch_position(rng, 0.2) - focus - 40 * model.gravity * (fraction == 0)
        offset = (-1) ** index * ((index + 1) // 2) * spacing_px + bool(index) * complex(*rng.normal(0, scatter_px, 2))
        position = origin + offset * row_direction
        sources.append(source._replace(position=position))
        main_roots += [replace(root, centerline=root.centerline + position) for root in roots]
    branching, laterals = _sample_branching(rng, width), []
    if rng.random() < (0.15 if is_young else 0.85):
        laterals = [root for parent in main_roots[:3] for root in _sample_laterals(model, branching, parent)]
        del laterals[MAX_LATERALS_PER_PATCH:]
    if (probability := sample_or_zero(rng, 0.3, 0.1, 0.6)) and branching.spacing_px > 8:
        branching = replace(branching, width_px=0.8 * branching.width_px, max_length_px=branching.max_length_px / 4)
        parents = [root for root in laterals[:25] if rng.random() < probability]
        laterals += [root for parent in parents for root in _sample_laterals(model, branching, parent)][:40]
    roots, contact_probability = laterals + main_roots, rng.choice([0, 0.1, 0.4]) * (not is_young)
    for neighbor in roots[-6:]:
        is_base_outside = abs(neighbor.centerline[0] - _PATCH_CENTER) > 0.7 * PATCH_SIZE_PX
        if is_base_outside and len(neighbor.centerline) > 40 and rng.random() < contact_probability:
            centerline = _sample_adjacent_root(model, neighbor)
            roots.append(replace(neighbor, centerline=centerline, contrast=neighbor.contrast * rng.uniform(0.7, 1.1)))
    return RootSystems(roots, sources, bool(is_cereal))
