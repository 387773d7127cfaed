"""Layers shared by the apex and root networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def build_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a convolution followed by batch normalization and ReLU."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def normalize_local_contrast(images: Tensor) -> Tensor:
    """Standardize `images`, (n, channels, height, width), by local mean and deviation, to remove illumination."""
    coarse = functional.avg_pool2d(torch.cat([images, images.square().mean(1, keepdim=True)], 1), 8)
    coarse = functional.avg_pool2d(coarse, 5, 1, 2, count_include_pad=False)
    mean = coarse[:, :-1]
    variance = (coarse[:, -1:] - mean.square().mean(1, keepdim=True)).clamp(min=0)
    gain = (variance + 9).rsqrt()  # a floor of three gray levels avoids amplifying noise in flat regions
    statistics = functional.interpolate(torch.cat([mean, gain], 1), scale_factor=8.0, mode="bilinear")
    return (images - statistics[:, :-1]) * statistics[:, -1:]


def fuse_batch_norm[Network: nn.Module](network: Network) -> Network:
    """Prepare a trained network for inference, in place, by fusing each batch normalization into its convolution."""
    network.eval().requires_grad_(False)
    for block in list(network.modules()):
        if isinstance(block, nn.Sequential) and isinstance(block[0], nn.Conv2d):
            block[0] = nn.utils.fuse_conv_bn_eval(block[0], block.pop(1))  # type: ignore[arg-type]
    return network.to(memory_format=torch.channels_last)
