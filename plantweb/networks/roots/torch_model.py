"""The architecture of the root network, a small U-Net."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from plantweb.networks.layers import build_conv_block, fuse_batch_norm, normalize_local_contrast
from plantweb.networks.roots.constants import ROOT_CHANNEL_COUNT, ROOT_STRIDE_PX
from plantweb.networks.weights_file import read_weights, restore_weights

_WIDTHS = 24, 40, 72, 112, 144  # at strides of 2 to 32 pixels


class RootNet(nn.Module):
    """Map RGB images from 0 to 255, (n, 3, height, width), to the channels in `constants` at half the resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            build_conv_block(6, _WIDTHS[0], 4, ROOT_STRIDE_PX), build_conv_block(*_WIDTHS[:1] * 2)
        )
        self.down = nn.ModuleList(build_conv_block(*widths, 3, 2) for widths in pairwise(_WIDTHS))
        # Depth is cheap at coarse levels, and telling a root from a rim or a stem needs a large receptive field.
        self.deeper = nn.ModuleList(
            nn.Sequential(build_conv_block(width, width), build_conv_block(width, width)) for width in _WIDTHS[1:]
        )
        self.narrow = nn.ModuleList(build_conv_block(*widths, 1) for widths in pairwise(_WIDTHS[::-1]))
        self.up = nn.ModuleList(build_conv_block(width, max(width, 32)) for width in _WIDTHS[-2::-1])
        self.head = nn.Conv2d(32, ROOT_CHANNEL_COUNT, 1)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # a faint root needs full precision
            inputs = torch.cat([normalize_local_contrast(images), images / 128 - 1], 1)
        skips = [features := self.stem(inputs.contiguous(memory_format=torch.channels_last))]
        for down, deeper in zip(self.down, self.deeper, strict=True):
            features = down(features)
            skips.append(features := features + deeper(features))
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = up(skip + functional.interpolate(narrow(features), scale_factor=2.0))
        return self.head(features)


def load_root_torch_model(path: Path) -> RootNet:
    """Load a weights file into a network that is ready for inference."""
    return fuse_batch_norm(restore_weights(RootNet(), read_weights(path, "roots"), path))
