"""Train the root network on drawn roots and on real tracings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plantweb.model.tracks import ProgressCallback
from plantweb.networks.roots import constants
from plantweb.networks.roots.constants import HEADING_COUNT
from plantweb.networks.roots.torch_model import RootNet
from plantweb.networks.torch_runtime import select_device
from plantweb.networks.weights_file import read_weights, restore_weights, save_weights
from plantweb.training.optimizer import MuonWithAdam, compute_learning_rate_factor
from plantweb.training.roots.labels import CELL_COUNT
from plantweb.training.roots.losses import compute_root_losses
from plantweb.training.roots.patches import TrainingPatch, generate_training_patch
from plantweb.training.roots.tracings import TracedImage, cut_traced_patch

ROOT_TRAINING_STEPS = 12_000
ROOT_FINE_TUNING_STEPS = 500
CROP_CANDIDATE_COUNT = 3  # a crop with more root is likelier to be taken, since roots are rare
BACKDROP_FRACTION = 0.35  # of the real patches: drawn plants are added to them
# The probability, the sum of a heading and its reflection, and the function. Without the first two, the network would
# take every level root for a shelf or a rim.
_REFLECTIONS: tuple[tuple[float, int, Callable[[Tensor], Tensor]], ...] = (
    (0.2, 0, lambda crop: crop.flip(2)),
    (0.4, HEADING_COUNT // 4, lambda crop: crop.mT),
    (0.5, HEADING_COUNT // 2, lambda crop: crop.flip(3)),
)


@dataclass(frozen=True)
class RootTrainingSettings:
    """The size of a training step, and its learning rate."""

    pixels_per_step: int = 200_000
    crop_sides_px: tuple[int, ...] = (128, 160, 128, 192)  # with one size, the network would rely on the border
    new_patches_per_step: int = 1  # a patch is reused with new augmentation
    buffer_patch_count: int = 1000
    learning_rate: float = 1.2e-2
    traced_fraction: float = 0.2  # of the patches


def render_root_patch(seed: int, tracings: Sequence[TracedImage], traced_fraction: float, index: int) -> TrainingPatch:
    """Return the patch at `index` of the sequence for `seed`."""
    rng = np.random.default_rng([seed, index])
    if not tracings or rng.random() >= traced_fraction:
        return generate_training_patch(rng)
    patch = cut_traced_patch(rng, tracings[rng.integers(len(tracings))])
    return generate_training_patch(rng, patch) if rng.random() < BACKDROP_FRACTION else patch


def _augment_colors(images: Tensor) -> Tensor:
    """Vary the saturation, tint, polarity, contrast and gamma of `images`, (n, 3, height, width), from 0 to 1."""

    def sample_normal(channel_count: int = 1) -> Tensor:
        return torch.randn(len(images), channel_count, 1, 1, device=images.device)

    images = torch.where(sample_normal() > 0.7, images.mean(1, keepdim=True), images)
    images = torch.where(sample_normal() > 1.3, 1 - images, images)
    images = images * (0.12 * sample_normal(3) * sample_normal()).exp()
    means = images.mean((1, 2, 3), keepdim=True)
    images = means + (images - means) * (0.3 * sample_normal()).exp()
    return images.clamp(1e-4, 1) ** (0.2 * sample_normal()).exp()


def _cut_crops(buffer: Sequence[Tensor], patch_count: int, crop_count: int, side_px: int) -> list[Tensor]:
    """Return random crops of the stacked fields of `TrainingPatch`, each (n, channels, side, side), from 0 to 1."""
    (images, labels, weights), cell_count = buffer, side_px // constants.ROOT_STRIDE_PX
    device, shape = images.device, (crop_count, CROP_CANDIDATE_COUNT)
    indices = torch.randint(patch_count, shape, device=device)
    corners = torch.randint(CELL_COUNT - cell_count + 1, (2, *shape), device=device)
    rows, columns = corners[..., None] + torch.arange(0, cell_count, 2, device=device)
    on_roots = labels[indices[..., None, None], constants.CENTERLINE_CHANNEL, rows[..., None], columns[..., None, :]]
    selected = torch.multinomial((on_roots.float().mean((2, 3)) + 0.5).sqrt(), 1)
    indices, top, left = (values.gather(1, selected) for values in (indices, *corners))
    crops = []
    for values, zoom in ((images, constants.ROOT_STRIDE_PX), (labels.movedim(1, 3), 1), (weights.movedim(1, 3), 1)):
        offsets = torch.arange(zoom * cell_count, device=device)
        crop = values[indices[..., None], (zoom * top + offsets)[..., None], (zoom * left + offsets)[:, None]]
        crops.append(crop.movedim(3, 1) / 255)
    for probability, heading_sum, reflect in _REFLECTIONS:
        is_reflected = torch.rand(crop_count, 1, 1, 1, device=device) < probability
        reflected = [reflect(crop) for crop in crops]
        reflected[1] = reflected[1][
            :, [*((heading_sum - np.arange(HEADING_COUNT)) % HEADING_COUNT), *range(HEADING_COUNT, labels.shape[1])]
        ]
        crops = [torch.where(is_reflected, *pair) for pair in zip(reflected, crops, strict=True)]
    return crops


def fit_root_network(
    network: RootNet,
    patches: Iterator[TrainingPatch],
    settings: RootTrainingSettings,
    step_count: int,
    progress: ProgressCallback | None,
) -> None:
    """Train `network` in place."""
    device, buffer, patch_count = select_device(), list[Tensor](), 0
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = MuonWithAdam(list(network.parameters()))
    capacity = min(settings.buffer_patch_count, step_count * settings.new_patches_per_step)
    for step in range(step_count):
        for _ in range(settings.new_patches_per_step):
            fields = [torch.as_tensor(array) for array in next(patches)]
            buffer = buffer or [values.new_empty((capacity, *values.shape), device=device) for values in fields]
            for stacked, values in zip(buffer, fields, strict=True):
                stacked[patch_count % capacity].copy_(values, non_blocking=True)
            patch_count += 1
        side_px = settings.crop_sides_px[step % len(settings.crop_sides_px)]
        crop_count = settings.pixels_per_step // side_px**2
        images, labels, weights = _cut_crops(buffer, min(patch_count, capacity), crop_count, side_px)
        with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
            maps = network((255 * _augment_colors(images)).round())
        torch.stack(list(compute_root_losses(maps.float(), labels, weights).values())).sum().backward()
        optimizer.apply_gradients(settings.learning_rate * compute_learning_rate_factor(step, step_count))
        if progress:
            progress(step + 1, step_count)


def initialize_root_network() -> RootNet:
    """Return an untrained network."""
    network = RootNet()
    network.get_parameter("head.bias").data[: constants.MAIN_CHANNEL] = -5.0  # a low prior, since such cells are rare
    return network


def train_root_network(
    output_path: Path,
    *,
    tracings: Sequence[TracedImage] = (),
    steps: int = ROOT_TRAINING_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Train the network from scratch and write its weights. A seed is reproducible on one CPU model."""
    torch.manual_seed(seed)
    network, settings = initialize_root_network(), RootTrainingSettings()
    patches = (render_root_patch(seed, tracings, settings.traced_fraction, index) for index in count())
    fit_root_network(network, patches, settings, steps, progress)
    save_weights(network, output_path)


def fine_tune_root_network(
    output_path: Path,
    tracings: Sequence[TracedImage],
    *,
    initial_weights_path: Path | None = None,
    steps: int = ROOT_FINE_TUNING_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> None:
    """Adapt `initial_weights_path`, or else the shipped weights, to `tracings` and write the result.

    Drawn patches are mixed in, so that little is forgotten.
    """
    torch.manual_seed(seed)
    path = initial_weights_path or constants.ROOT_WEIGHTS_PATH
    network = restore_weights(RootNet(), read_weights(path, "roots"), path)  # batch normalization stays as trained
    settings = RootTrainingSettings(new_patches_per_step=2, learning_rate=8e-4, traced_fraction=0.7)
    patches = (render_root_patch(seed, tracings, settings.traced_fraction, index) for index in count())
    fit_root_network(network, patches, settings, steps, progress)
    save_weights(network, output_path)
