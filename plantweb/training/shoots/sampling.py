"""Cut training samples from time-lapses, with augmentation, on the training device. Points are complex."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from plantweb.networks.shoots.constants import FEATURE_STRIDE_PX, NO_TARGET_OFFSET_PX, NOMINAL_RADIUS_PX
from plantweb.synthetic.time_lapse.scenes import APEX_POINT_COUNT, POINT_COUNT, SCENE_SIZE_PX

REFERENCE_WINDOW_PX = 80
MARKED_FRACTION = 0.3  # of the samples: the target is marked in the current frame, and there are no references
NO_TARGET_FRACTION = 0.55  # of those: nothing is marked, as when apices are detected
FALSE_POSITION_FRACTION = 0.16  # of the apices: the earlier position is elsewhere on their plant

type SceneBuffer = dict[str, Tensor]  # the fields of `TimeLapse`, stacked


class Samples(NamedTuple):
    """A batch. Positions are in the pixels of the current window, unless they say otherwise."""

    images: Tensor  # (n, 9, height, width)
    offsets: Tensor
    kinds: Tensor
    reference_images: Tensor  # (2n, 3, side, side): the keyframes, then the earlier frames
    reference_positions: Tensor  # (2n,) in those images
    is_marked: Tensor
    has_target: Tensor
    targets: Tensor
    is_inside: Tensor
    is_visible: Tensor
    is_apex: Tensor
    radii_px: Tensor  # NaN if unknown
    plants: Tensor  # the index of the target's plant
    stems: Tensor  # (n, plants, points) from base to apex; NaN if unknown
    is_in_scene: Tensor  # (n, height, width)
    apices: Tensor  # (n, plants); NaN if hidden
    coverage: Tensor  # (n, height, width) by plants, from 0 to 1
    is_complete: Tensor


class _View(NamedTuple):
    """Maps from the pixels of windows to those of their scenes."""

    centers: Tensor
    scale_rotations: Tensor
    is_mirrored: Tensor
    shape: tuple[int, int]  # height, width

    def _mirror(self, points: Tensor) -> Tensor:
        return torch.where(self.is_mirrored[:, None], -points.conj(), points)

    def to_scene(self, points: Tensor) -> Tensor:
        middle = complex(self.shape[1] - 1, self.shape[0] - 1) / 2
        return self.centers[:, None] + self.scale_rotations[:, None] * self._mirror(points - middle)

    def to_window(self, points: Tensor) -> Tensor:
        middle = complex(self.shape[1] - 1, self.shape[0] - 1) / 2
        return middle + self._mirror((points - self.centers[:, None]) / self.scale_rotations[:, None])

    def contains(self, points: Tensor) -> Tensor:
        """Return a mask of the scene points, (n, k), that are in both the window and the scene."""
        local = self.to_window(points)
        is_in_scene = (torch.view_as_real(points) - SCENE_SIZE_PX / 2).abs().amax(-1) < SCENE_SIZE_PX / 2
        return (
            is_in_scene
            & (local.real > 0)
            & (local.imag > 0)
            & (local.real < self.shape[1])
            & (local.imag < self.shape[0])
        )

    def compute_grid(self) -> Tensor:
        """Return each window pixel's scene coordinates, (n, height, width, 2), from -1 to 1."""
        grid = self.to_scene(make_grid(self.shape, 1, self.centers.device).reshape(1, -1))
        return (torch.view_as_real(grid).unflatten(1, self.shape) + 0.5) * (2 / SCENE_SIZE_PX) - 1

    def crop(self, images: Tensor) -> Tensor:
        """Resample `images`, (n, channels, height, width). Beyond a scene is its mean color."""
        grid = self.compute_grid()
        is_inside, means = grid.abs().amax(-1)[:, None] < 1, images[..., ::16, ::16].mean((2, 3), keepdim=True)
        return torch.where(
            is_inside, functional.grid_sample(images, grid, padding_mode="border", align_corners=False), means
        )


def make_grid(shape: tuple[int, ...], stride_px: int, device: torch.device) -> Tensor:
    """Return the complex centers of (rows, columns) cells of `stride_px` pixels."""
    y, x = (torch.arange(count, device=device) * stride_px + (stride_px - 1) / 2 for count in shape)
    return x + 1j * y[:, None]


class _Random:
    """Random tensors with one item for each sample."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(self.count, *shape, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, device=self.device)

    def complex_normal(self) -> Tensor:
        return torch.view_as_complex(self.normal(2))

    def choose_index(self, weights: Tensor) -> Tensor:
        return (weights / -self.uniform(weights.shape[1]).log()).argmax(1)

    def choose(self, probabilities: dict[float, float]) -> Tensor:
        selectors, values, total = self.uniform(), torch.zeros(self.count, device=self.device), 0.0
        for value, probability in probabilities.items():
            values, total = torch.where(selectors >= total, value, values), total + probability
        return values


def _sample_color_matrices(random: _Random) -> Tensor:
    """Sample (n, 3, 3) matrices: daylight, monochrome, the narrow bands of grow lamps, or swapped channels."""
    identity = torch.eye(3, device=random.device)
    desaturation = random.choose({0: 0.55, 1: 0.22, 0.8: 0.08, 0.4: 0.08, -0.4: 0.07})[:, None, None]
    luma = (0.7 * random.normal(1, 3)).softmax(2)
    tints = (random.normal(3, 1) * random.choose({0.03: 0.65, 0.2: 0.23, 1.2: 0.12})[:, None, None]).exp()
    matrices = tints / tints.amax(1, keepdim=True) * (identity + desaturation * (luma - identity))
    return torch.where((random.uniform() < 0.06)[:, None, None], matrices.roll(1, 1), matrices)


class _Exposure:
    """The illumination and the sensor noise of one frame of each sample."""

    def __init__(self, random: _Random, matrices: Tensor, is_inverted: Tensor, variability: Tensor) -> None:
        gains = (variability[:, None] * (random.normal(1) + 0.3 * random.normal(3))).exp().clamp(max=2.2)
        is_infrared = (random.uniform() < 0.02)[:, None, None]
        self.matrices = torch.where(is_infrared, 1 / 3, gains[..., None] * matrices)
        self.gammas = (0.3 * variability * random.normal()).exp()[:, None, None, None]
        self.noise = (6 * random.uniform() ** 4 + 0.5)[:, None, None, None]
        self.is_inverted = is_inverted[:, None, None, None]

    def apply(self, images: Tensor) -> Tensor:
        colors = torch.where(self.is_inverted, 255 - images[:, :3], images[:, :3])
        colors = (self.matrices[..., None, None] * colors[:, None]).sum(2)
        colors = 255 * ((colors / 255).clamp(1e-4, 1).log() * self.gammas).exp()
        return colors + self.noise * torch.randn_like(colors[:, :1])


def _select_frames(random: _Random, frame_count: int, is_marked: Tensor) -> list[Tensor]:
    """Return the indices of the keyframe, the earlier frame and the current one. Time may run backward."""
    current = 1 + (random.uniform() ** 0.6 * (frame_count - 1)).long().clamp(max=frame_count - 2)
    earlier = torch.where(random.uniform() < 0.85, current - 1, (random.uniform() * current).long())
    keyframe = torch.where(random.uniform() < 0.85, 0, earlier)
    earlier = torch.where(is_marked, current, earlier)
    keyframe = torch.where(is_marked & (random.uniform() < 0.4), current, keyframe)
    is_reversed = random.uniform() < 0.25
    return [torch.where(is_reversed, frame_count - 1 - frame, frame) for frame in (keyframe, earlier, current)]


def _sample_false_positions(random: _Random, buffer: SceneBuffer, index: tuple[Tensor, ...]) -> Tensor:
    """Return where a tracker might be stuck: on a leaf, on the upper stem, or at the edge of an occluder."""
    is_visible = buffer["is_stem_visible"][index]
    half = is_visible.shape[1] // 2
    stem_weights = is_visible[:, half:-1] * (1 + 40 * ~is_visible[:, half + 1 :])
    weights = torch.cat([stem_weights, 4 * buffer["is_visible"][index][:, APEX_POINT_COUNT:-1]], 1)
    positions = torch.cat([buffer["stems"][index][:, half:-1], buffer["points"][index][:, APEX_POINT_COUNT:-1]], 1)
    return positions.gather(1, random.choose_index(weights)[:, None])[:, 0]


def cut_samples(buffer: SceneBuffer, scene_count: int, sample_count: int, shape: tuple[int, int]) -> Samples:
    """Return samples with windows of `shape` (height, width), from the first `scene_count` scenes of `buffer`."""
    device = buffer["images"].device
    random, rows = _Random(sample_count, device), torch.arange(sample_count, device=device)
    scenes, is_marked = torch.randint(scene_count, (sample_count,), device=device), random.uniform() < MARKED_FRACTION
    frame_count = buffer["images"].shape[1]
    frames = _select_frames(random, frame_count, is_marked)
    has_target = ~is_marked | (random.uniform() >= NO_TARGET_FRACTION)
    all_points, visibility = ([buffer[name][scenes, frame] for frame in frames] for name in ("points", "is_visible"))
    weights = (visibility[0] & visibility[1] & all_points[2].isfinite()).float()
    weights[:, 0] *= 2
    weights[..., :APEX_POINT_COUNT] *= 3
    weights[:, 0, 0] += 1e-6  # if nothing is visible
    selected = random.choose_index(weights.flatten(1))
    plants, is_apex = selected // POINT_COUNT, selected % POINT_COUNT < APEX_POINT_COUNT
    points = [frame_points.flatten(1)[rows, selected].nan_to_num(SCENE_SIZE_PX / 2) for frame_points in all_points]
    scene_radii = buffer["radii_px"][scenes, plants]
    radii = scene_radii.nan_to_num(NOMINAL_RADIUS_PX)
    stems = buffer["stems"][scenes, frames[2]]

    scales = (radii / NOMINAL_RADIUS_PX * (random.normal() * torch.where(is_marked, 0.6, 0.38)).exp()).clamp(0.4, 2)
    scale_rotations = scales * (1j * random.normal() * random.choose({0: 0.3, 0.2: 0.45, 3: 0.25})).exp()
    # The tracker's earlier position is inexact, and at times wrong.
    false_positions = _sample_false_positions(random, buffer, (scenes, frames[1], plants))
    is_false = is_apex & ~is_marked & false_positions.isfinite() & (random.uniform() < FALSE_POSITION_FRACTION)
    errors = torch.where(is_marked | is_false, 0.1, random.choose({0.15: 0.3, 0.4: 0.42, 0.8: 0.25, 3: 0.03}))
    points[1] = torch.where(is_false, false_positions, points[1]) + radii * errors * random.complex_normal()
    toward_base = ((stems[rows, plants, 0] - points[1]) / 2).nan_to_num(0) * random.choose({0: 0.3, 1: 0.7})
    shifts = toward_base / scales + torch.where(has_target, 0.06, 0.25) * min(shape) * random.complex_normal()
    shifts = shifts * ((min(shape) / 2 - 20) / shifts.abs()).clamp(max=1) * scales
    # Lean toward the target, so that few samples are spent on an absent one.
    centers = points[1] + shifts + (points[2] - points[1]) * random.choose({0: 0.6, 0.6: 0.4})
    view = _View(centers, scale_rotations, random.uniform() < 0.5, shape)

    def perturb_view(shift_px: Tensor) -> _View:
        return view._replace(
            centers=centers + shift_px * random.complex_normal(),
            scale_rotations=scale_rotations * (0.005 * shift_px * random.complex_normal()).exp(),
        )

    camera_errors_px = random.choose({0: 0.65, 1: 0.2, 6: 0.07, 25: 0.08})
    views = [
        perturb_view((camera_errors_px + random.choose({0: 0.8, 3: 0.1, 25: 0.1})) * (frames[0] != frames[2])),
        perturb_view(camera_errors_px * ~is_marked),
        view,
    ]
    gains = random.choose({1: 0.72, 0.4: 0.08, 0.15: 0.04, 1.5: 0.1, 2.2: 0.06})
    matrices = _sample_color_matrices(random) * gains[:, None, None]
    is_inverted, variability = random.uniform() < 0.06, random.choose({0.04: 0.5, 0.2: 0.35, 0.7: 0.15})
    exposures = [_Exposure(random, matrices, is_inverted, variability) for _ in frames]
    scene_images = [
        buffer["images"].flatten(0, 1).index_select(0, scenes * frame_count + frame).float().permute(0, 3, 1, 2)
        for frame in frames
    ]
    crops = [each.crop(images) for each, images in zip(views, scene_images, strict=True)]
    keyframe, earlier, current = (exposure.apply(crop) for exposure, crop in zip(exposures, crops, strict=True))
    earlier = torch.where(is_marked[:, None, None, None], current, earlier)
    keyframe = torch.where((frames[0] == frames[2])[:, None, None, None], current, keyframe)
    reference_views = [
        views[index]._replace(
            centers=points[index] + 4 * scales * random.complex_normal(),
            scale_rotations=views[index].scale_rotations * (spread * random.complex_normal()).exp(),
            shape=(REFERENCE_WINDOW_PX, REFERENCE_WINDOW_PX),
        )
        for index, spread in enumerate((0.15, 0.05))
    ]
    cells = make_grid((shape[0] // FEATURE_STRIDE_PX, shape[1] // FEATURE_STRIDE_PX), FEATURE_STRIDE_PX, device)
    offsets = cells - views[1].to_window(points[1][:, None])[..., None]
    offsets = torch.where(has_target[:, None, None], offsets, NO_TARGET_OFFSET_PX)
    apices = torch.where(visibility[2][..., 0], all_points[2][..., 0], math.nan)
    return Samples(
        images=torch.cat([current, earlier, keyframe], 1),
        offsets=torch.view_as_real(offsets).permute(0, 3, 1, 2),
        kinds=((2 * is_apex - 1) * (random.uniform() < torch.where(is_marked, 0.15 * has_target, 0.5)))[
            :, None
        ].float(),
        reference_images=torch.cat(
            [exposures[index].apply(each.crop(scene_images[index])) for index, each in enumerate(reference_views)]
        ),
        reference_positions=torch.cat(
            [each.to_window(points[index][:, None]) for index, each in enumerate(reference_views)]
        )[:, 0],
        is_marked=is_marked,
        has_target=has_target,
        targets=view.to_window(points[2][:, None])[:, 0],
        is_inside=view.contains(points[2][:, None])[:, 0] & has_target,
        is_visible=visibility[2].flatten(1)[rows, selected],
        is_apex=is_apex,
        radii_px=scene_radii / scales,
        plants=plants,
        stems=view.to_window(stems.flatten(1)).reshape(stems.shape),
        is_in_scene=view.compute_grid().abs().amax(-1) < 1,
        apices=view.to_window(apices),
        coverage=crops[2][:, 3] / 255,
        is_complete=buffer["is_complete"][scenes],
    )
