"""The architecture of the shoot network: a ResNet encoder, attention to the references, and a decoder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from plantweb.networks.layers import build_conv_block
from plantweb.networks.shoots.constants import (
    FEATURE_CHANNEL_COUNT,
    FEATURE_STRIDE_PX,
    MAP_CHANNEL_COUNT,
    REFERENCE_OFFSETS_PX,
)
from plantweb.networks.weights_file import read_weights, restore_weights

_TOKEN_WIDTH = 128
_HEAD_COUNT = 4
_CORRELATED_SAMPLE_COUNT = 7  # of each reference: the target and the ring nearest to it

type Levels = tuple[Tensor, Tensor, Tensor]  # the backbone's features at strides of 4, 8 and 16 pixels


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def _standardize_images(images: Tensor) -> Tensor:
    """Remove the mean color and the contrast of RGB `images`, (n, 3, height, width), from 0 to 255."""
    centered = images - images.mean((2, 3), keepdim=True)
    return centered / ((centered * centered).mean((1, 2, 3), keepdim=True) + 16).sqrt()


class _ResidualBlock(nn.Module):
    """The basic block of He et al. (2016), with the parameter names of the published weights."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1, self.bn1 = build_conv_block(in_channels, out_channels, 3, stride)[:2]
        self.conv2, self.bn2 = build_conv_block(out_channels, out_channels)[:2]
        self.downsample = build_conv_block(in_channels, out_channels, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())) + self.downsample(features)).relu()


class _Backbone(nn.Module):
    """The first three stages of ResNet-18, without the second block of the first."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = build_conv_block(3, 64, 7, 2)[:2]
        self.layer1 = nn.Sequential(_ResidualBlock(64, 64))
        self.layer2 = nn.Sequential(_ResidualBlock(64, 128), _ResidualBlock(128, 128))
        self.layer3 = nn.Sequential(_ResidualBlock(128, 256), _ResidualBlock(256, 256))

    def forward(self, images: Tensor) -> Levels:
        fine = self.bn1(self.conv1(_standardize_images(images[:, :3])))
        fine = self.layer1(functional.max_pool2d(fine, 3, 2, 1).relu())
        middle = self.layer2(fine)
        return fine, middle, self.layer3(middle)


class _AttentionBlock(nn.Module):
    """A transformer layer over a grid and further tokens. A convolution gives the grid its relative positions."""

    def __init__(self) -> None:
        super().__init__()
        self.position = nn.Conv2d(_TOKEN_WIDTH, _TOKEN_WIDTH, 3, padding=1, groups=_TOKEN_WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(_TOKEN_WIDTH) for _ in range(2))
        self.projections = nn.ModuleList(nn.Linear(_TOKEN_WIDTH, _TOKEN_WIDTH) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(_TOKEN_WIDTH, 3 * _TOKEN_WIDTH), nn.ReLU(), nn.Linear(3 * _TOKEN_WIDTH, _TOKEN_WIDTH)
        )

    def forward(self, grid: Tensor, extra_tokens: Tensor) -> tuple[Tensor, Tensor]:
        tokens = torch.cat([extra_tokens, (grid + self.position(grid)).flatten(2).transpose(1, 2)], 1)
        normalized = self.norms[0](tokens)
        query, key, value = (
            project(normalized).unflatten(2, (_HEAD_COUNT, -1)).transpose(1, 2) for project in self.projections[:3]
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.projections[3](attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.mlp(self.norms[1](tokens))
        extra_count = extra_tokens.shape[1]
        return tokens[:, extra_count:].transpose(1, 2).reshape(grid.shape), tokens[:, :extra_count]


class ShootNet(nn.Module):
    """Find a target in a window, given how it looked at a keyframe and in an earlier frame."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _Backbone().eval().requires_grad_(False)  # as pretrained on photographs
        self.lateral = nn.ModuleList(build_conv_block(width, FEATURE_CHANNEL_COUNT, 1) for width in (64, 128, 256))
        self.mix_middle = build_conv_block(FEATURE_CHANNEL_COUNT, FEATURE_CHANNEL_COUNT)
        self.to_features = nn.Conv2d(FEATURE_CHANNEL_COUNT, FEATURE_CHANNEL_COUNT, 1)
        self.motion = nn.Sequential(build_conv_block(9, 16, 4, 2), build_conv_block(16, 24, 3, 2))
        self.to_query = nn.Linear(FEATURE_CHANNEL_COUNT, FEATURE_CHANNEL_COUNT)
        self.fuse = build_conv_block(FEATURE_CHANNEL_COUNT + 24 + 2 * _CORRELATED_SAMPLE_COUNT + 5, 48, 1)
        self.down = nn.ModuleList([build_conv_block(48, 64, 3, 2), build_conv_block(64, _TOKEN_WIDTH, 3, 2)])
        self.coarse_to_tokens = nn.Conv2d(256, _TOKEN_WIDTH, 1)
        self.reference_to_tokens = nn.Linear(FEATURE_CHANNEL_COUNT, _TOKEN_WIDTH)
        self.reference_embedding = nn.Parameter(0.3 * torch.randn(2 * len(REFERENCE_OFFSETS_PX), _TOKEN_WIDTH))
        self.blocks = nn.ModuleList(_AttentionBlock() for _ in range(4))
        self.narrow = nn.ModuleList([build_conv_block(_TOKEN_WIDTH, 64, 1), build_conv_block(64, 48, 1)])
        self.up = nn.ModuleList(
            [
                nn.Sequential(build_conv_block(64, 64), build_conv_block(64, 64)),
                nn.Sequential(build_conv_block(48, 48), build_conv_block(48, 48)),
            ]
        )
        self.head = nn.Conv2d(48, 4 * MAP_CHANNEL_COUNT, 1)

    def compute_features(self, levels: Levels) -> Tensor:
        """Return the feature map at FEATURE_STRIDE_PX, in which each cell is a unit vector."""
        fine, middle, coarse = (project(level) for project, level in zip(self.lateral, levels, strict=True))
        features = self.to_features(fine + _upsample(self.mix_middle(middle + _upsample(coarse))))
        return features / ((features * features).sum(1, keepdim=True) + 1e-6).sqrt()

    def forward(self, images: Tensor, offsets: Tensor, references: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """Return `maps` at MAP_STRIDE_PX and the feature map; see `constants`.

        `images`, (n, 9, height, width), are the same window of this frame, the earlier frame and the keyframe.
        `offsets`, (n, 2, height / 4, width / 4), lead from the target's earlier position to each cell, in pixels.
        `references`, (n, 2 * samples, channels), are from the keyframe and the earlier frame. They are zero if the
        target is marked in this frame. `kinds`, (n, 1), are values of KIND_CODES.
        """
        return self.decode_levels(self.backbone(images), images, offsets, references, kinds)

    def decode_levels(
        self, levels: Levels, images: Tensor, offsets: Tensor, references: Tensor, kinds: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Like `forward`, given the backbone's output."""
        current, earlier, keyframe = (_standardize_images(images[:, start : start + 3]) for start in (0, 3, 6))
        features = self.compute_features(levels)
        motion = self.motion(torch.cat([current, current - earlier, current - keyframe], 1))
        sample_count = len(REFERENCE_OFFSETS_PX)
        nearest = torch.cat([references[:, start : start + _CORRELATED_SAMPLE_COUNT] for start in (0, sample_count)], 1)
        correlations = (nearest + self.to_query(nearest)) @ features.flatten(2)
        correlations = 3 * correlations.reshape(images.shape[0], -1, *features.shape[2:])
        squared_distances = (offsets * offsets).sum(1, keepdim=True)
        prior = [
            4 * torch.exp(squared_distances * (-0.5 / FEATURE_STRIDE_PX**2)),
            2 * torch.exp(squared_distances * (-0.5 / 24**2)),
            offsets / (squared_distances + 40**2).sqrt(),
            kinds[..., None, None] + 0 * squared_distances,
        ]
        skips = [self.fuse(torch.cat([4 * features, motion, correlations, *prior], 1))]
        skips.append(self.down[0](skips[0]))
        grid = self.down[1](skips[1]) + self.coarse_to_tokens(levels[2])
        tokens = self.reference_to_tokens(8 * references) + self.reference_embedding
        for block in self.blocks:
            grid, tokens = block(grid, tokens)
        for narrow, up, skip in zip(self.narrow, self.up, skips[::-1], strict=True):
            grid = up(skip + _upsample(narrow(grid)))
        return functional.pixel_shuffle(self.head(grid), 2), features


def load_shoot_torch_model(path: Path) -> ShootNet:
    """Load a weights file into a network in evaluation mode."""
    return restore_weights(ShootNet(), read_weights(path, "default"), path)
