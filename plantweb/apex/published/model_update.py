"""Model Update (Mao et al., 2023): fine-tune the U-Net on one image when its output disagrees with the tip estimate."""

import math
import time

import torch
from torch import Tensor

from plantweb.model.unet_settings import UnetSettings
from plantweb.networks.unet import UNet, compute_soft_iou_loss

# The paper gives no values for equation 2, so these are those of the authors' program.
UPDATE_LEARNING_RATE = 0.14  # eta
ALPHA = 0.1  # the weight of each iteration's result against the initial weights
MOMENTUM = 0.9  # of the gradient
# The iteration has a fixed point, so stop when `PLATEAU_ITERATIONS` lower the loss by less than `MIN_LOSS_DECREASE`.
PLATEAU_ITERATIONS = 5
MIN_LOSS_DECREASE = 0.005


def run_model_update(network: UNet, image: Tensor, mask: Tensor, settings: UnetSettings) -> None:
    """Update `network` in place by iterating equation 2.

    Stops when the loss (the paper's suspicion) falls below c times Ts, plateaus, or `settings.update_limit_s` elapses.
    """
    weights = list(network.parameters())
    initial_weights = [weight.detach().clone() for weight in weights]  # WT
    velocities = [torch.zeros_like(weight) for weight in weights]
    deadline, losses = time.monotonic() + settings.update_limit_s, list[float]()
    while time.monotonic() < deadline:
        loss = compute_soft_iou_loss(network(image), mask)
        losses.append(loss.item())
        has_plateaued = min(losses) > min(losses[:-PLATEAU_ITERATIONS], default=math.inf) - MIN_LOSS_DECREASE
        if has_plateaued or losses[-1] < settings.calm * settings.suspicion:
            return
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, initial_weight, velocity, gradient in zip(
                weights, initial_weights, velocities, gradients, strict=True
            ):
                velocity.mul_(MOMENTUM).add_(gradient)
                weight.copy_((1 - ALPHA) * initial_weight + ALPHA * (weight - UPDATE_LEARNING_RATE * velocity))
