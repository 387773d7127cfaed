"""The U-Net of Mao et al. (2023), with its square masks and its loss."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from plantweb.model.unet_settings import APEX_BOX_PX, MAX_UNET_WIDTH, PAPER_LONG_SIDE_PX
from plantweb.networks.layers import build_conv_block, normalize_local_contrast
from plantweb.networks.weights_file import read_weights, restore_weights

UNET_WEIGHTS_PATH = Path(__file__).with_name("unet.pt")
DEFAULT_UNET_WIDTH = 16  # channels of the shipped network's first layer; the authors' has 32
UNET_INPUT_MULTIPLE_PX = 8  # an image's sides must be multiples of this
UNET_LONG_SIDE_PX = 320  # of the network's input: half the paper's, for a quarter of the computation
UNET_MASK_SIDE_PX = APEX_BOX_PX * UNET_LONG_SIDE_PX / PAPER_LONG_SIDE_PX  # of a mask's square, at that size


class UNet(nn.Module):
    """Map RGB images from 0 to 255, (n, 3, height, width), to apex probabilities, (n, height, width)."""

    def __init__(self, width: int = DEFAULT_UNET_WIDTH) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            build_conv_block(in_width, out_width)
            for in_width, out_width in pairwise((3, width, 2 * width, 4 * width, 4 * width))
        )
        self.up = nn.ModuleList(
            build_conv_block(in_width * width, out_width * width) for in_width, out_width in ((8, 2), (4, 1), (2, 1))
        )
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self.down[0](normalize_local_contrast(images)), []
        for down in self.down[1:]:
            skips.append(features)
            features = down(functional.max_pool2d(features, 2))
        for up, skip in zip(self.up, reversed(skips), strict=True):
            features = up(torch.cat([skip, functional.interpolate(features, scale_factor=2.0, mode="bilinear")], 1))
        return self.head(features)[:, 0].sigmoid()


def load_unet(path: Path) -> UNet:
    """Load a weights file into a new network, whose width is inferred from the file."""
    weights = read_weights(path, "unet")
    return restore_weights(UNet(min(max(weights["head.weight"].numel(), 1), MAX_UNET_WIDTH)), weights, path)


def make_square_masks(apices: Tensor, height: int, width: int) -> Tensor:
    """Return each pixel's coverage, (n, height, width), by squares around complex `apices`, (n, k), ignoring NaN."""

    def compute_coverage(centers: Tensor, side_px: int) -> Tensor:
        offsets = torch.arange(side_px, device=apices.device) - centers[..., None]
        return (UNET_MASK_SIDE_PX / 2 + 0.5 - offsets.abs()).clamp(0, 1).nan_to_num(0)

    return (compute_coverage(apices.imag, height)[..., None] * compute_coverage(apices.real, width)[..., None, :]).amax(
        1
    )


def compute_soft_iou_loss(probabilities: Tensor, masks: Tensor) -> Tensor:
    """Return the loss of equation 1, averaged over the images. Both arguments are (n, height, width)."""
    intersection = (probabilities * masks).sum((-2, -1))
    union = (probabilities + masks).sum((-2, -1)) - intersection
    return (1 - (intersection + 1) / (union + 1)).mean()
