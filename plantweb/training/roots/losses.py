"""The losses of the root network."""

import torch
from torch import Tensor
from torch.nn import functional

from plantweb.networks.roots import constants
from plantweb.training.roots.labels import WIDTH_LEVELS_PER_PX

_CHANNEL_WEIGHTS: dict[str, tuple[int | slice, int]] = {
    "heading": (constants.HEADING_CHANNELS, 3),
    "centerline": (constants.CENTERLINE_CHANNEL, 9),
    "tip": (constants.TIP_CHANNEL, 50),
    "source": (constants.SOURCE_CHANNEL, 18),
}


def compute_root_losses(maps: Tensor, labels: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Return the weighted terms of the loss. `labels` and `weights` are a `TrainingPatch`'s, from 0 to 1."""
    errors = functional.binary_cross_entropy_with_logits(maps, labels, reduction="none")
    certainty, is_drawn = weights.unbind(1)
    # A patch with one root counts nearly as much as one with a hundred, as its recording does for a user.
    densities = labels[:, constants.CENTERLINE_CHANNEL].mean((1, 2), keepdim=True)
    certainty = certainty * (0.05 / (densities + 0.015)) ** 0.7
    on_root = labels[:, constants.CENTERLINE_CHANNEL] * certainty
    log_widths = (labels[:, constants.LOG_WIDTH_CHANNEL] * 255 / WIDTH_LEVELS_PER_PX).clamp(min=1).log()
    width_errors = (
        maps[:, constants.LOG_WIDTH_CHANNEL] + torch.tensor(constants.NOMINAL_ROOT_WIDTH_PX).log() - log_widths
    )
    mean_errors = (errors * certainty[:, None]).mean((0, 2, 3))
    return {
        **{name: weight * mean_errors[channels].sum() for name, (channels, weight) in _CHANNEL_WEIGHTS.items()},
        "shoot": 5 * (errors[:, constants.SHOOT_CHANNEL] * torch.maximum(is_drawn, on_root)).mean(),
        "main": 4 * (errors[:, constants.MAIN_CHANNEL] * on_root).mean(),
        "width": 4 * (width_errors.abs() * on_root * is_drawn).mean(),
    }
