"""The losses of the shoot network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from plantweb.networks.shoots import constants
from plantweb.networks.shoots.torch_model import Levels, ShootNet
from plantweb.training.shoots.sampling import REFERENCE_WINDOW_PX, Samples, make_grid

_FAR_PX = 1e4  # replaces an unknown position
_MAX_SEGMENT_COUNT = 72  # of the stems, nearest to a window's center


class EncodedSamples(NamedTuple):
    """Samples with the backbone's features, which training does not change."""

    samples: Samples
    levels: Levels
    reference_levels: Levels


def encode_samples(network: ShootNet, samples: Samples) -> EncodedSamples:
    """Run the backbone of `network` on the images of `samples`."""
    with torch.autocast("cuda", torch.bfloat16, enabled=samples.images.is_cuda):
        return EncodedSamples(samples, network.backbone(samples.images), network.backbone(samples.reference_images))


def _sample_references(features: Tensor, samples: Samples) -> Tensor:
    offsets = torch.from_numpy(constants.REFERENCE_OFFSETS_PX.astype("complex64")).to(
        features.device, non_blocking=True
    )
    grid = (torch.view_as_real(samples.reference_positions[:, None] + offsets) + 0.5) * (2 / REFERENCE_WINDOW_PX) - 1
    sampled = functional.grid_sample(features, grid[:, None], padding_mode="border", align_corners=False)
    return torch.cat(sampled[:, :, 0].transpose(1, 2).chunk(2), 1) * ~samples.is_marked[:, None, None]


def _make_gaussians(cells: Tensor, centers: Tensor, sigmas_px: Tensor) -> Tensor:
    """Return a Gaussian of height 1 around each of `centers`, (n,), over the complex `cells`."""
    distances = (cells - centers.nan_to_num(_FAR_PX)[:, None, None]).abs()
    return (-0.5 * (distances / sigmas_px[:, None, None]) ** 2).exp()


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _compute_cross_entropy(logits: Tensor, weights: Tensor) -> Tensor:
    return -(logits.log_softmax(1) * weights).sum(1) / weights.sum(1).clamp(min=1e-9)


def _compute_heatmap_loss(logits: Tensor, expected: Tensor, weights: Tensor) -> Tensor:
    """Return the cross-entropy per unit of `expected`, so that a rare class counts as much as a common one."""
    errors = functional.binary_cross_entropy_with_logits(logits, expected, weights, reduction="sum")
    return errors / (expected * weights).sum().clamp(min=5 * len(logits))


def _find_nearest_segments(cells: Tensor, stems: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's distance to the nearest stem, that stem's direction toward its base, and its plant."""
    starts, segments = stems[..., :-3:3].flatten(1), (stems[..., 3::3] - stems[..., :-3:3]).flatten(1)
    # Long segments count as nearer, so that the short ones of a hook do not displace them.
    selected = ((starts - cells.mean()).abs() - 2 * segments.abs()).topk(_MAX_SEGMENT_COUNT, largest=False).indices
    plants = selected // (starts.shape[1] // stems.shape[1])
    starts, segments = (values.gather(1, selected)[..., None, None] for values in (starts, segments))
    x, y = cells.real[:1] - starts.real, cells.imag[:, :1] - starts.imag
    scaled = segments / (segments.abs() ** 2 + 1e-6)
    fractions = (x * scaled.real + y * scaled.imag).clamp_(0, 1)
    squares = (x - fractions * segments.real).square_() + (y - fractions * segments.imag).square_()
    squares, nearest = squares.flatten(2).min(1)
    outputs = squares.sqrt(), -segments.flatten(1).sgn().gather(1, nearest), plants.gather(1, nearest)
    distances, directions, plants = (values.unflatten(1, cells.shape) for values in outputs)
    return distances, directions, plants


def _compute_plant_losses(maps: Tensor, cells: Tensor, samples: Samples, radii_px: Tensor) -> dict[str, Tensor]:
    """Return the losses of the maps that describe all plants in the window."""
    stems, stride = samples.stems.nan_to_num(_FAR_PX), constants.MAP_STRIDE_PX
    is_in_scene = samples.is_in_scene[:, ::stride, ::stride]
    distances, directions, plants = _find_nearest_segments(cells, stems)
    centerline = (-0.5 * (distances / (1.2 + 0.15 * radii_px[:, None, None])) ** 2).exp() * is_in_scene
    apices, bases = (
        torch.stack([_make_gaussians(cells, point, 1.5 + 0.4 * radii_px) for point in points.T]).amax(0) * is_in_scene
        for points in (samples.apices, stems[..., 0])
    )
    coverage = functional.avg_pool2d(samples.coverage[:, None], stride)[:, 0].clamp(0, 1) * is_in_scene
    # A photo may show plants that are not labeled.
    is_labeled = samples.is_complete[:, None, None] | (distances < 2 * radii_px[:, None, None]) | (coverage > 0.5)
    weights = torch.where(is_labeled, 1, 0.1 * (samples.stems[:, 0, 0, None, None].isfinite()))
    is_user_label = (apices > 0.01) & (distances > _FAR_PX / 2)  # an apex without a stem
    direction_errors = (
        maps[:, constants.DIRECTION_CHANNELS] - torch.view_as_real(directions).permute(0, 3, 1, 2)
    ).abs()
    is_own = (plants == samples.plants[:, None, None]).float()
    own_errors = functional.binary_cross_entropy_with_logits(
        maps[:, constants.OWN_STEM_CHANNEL], is_own, reduction="none"
    )
    radius_errors = (
        maps[:, constants.LOG_RADIUS_CHANNEL] - (radii_px / constants.NOMINAL_RADIUS_PX).log()[:, None, None]
    ).abs()
    radius_weights = (_make_gaussians(cells, samples.targets, radii_px) + apices) * samples.radii_px.isfinite()[
        :, None, None
    ]
    return {
        "stem": 1.5 * _compute_heatmap_loss(maps[:, constants.STEM_CHANNEL], centerline, weights),
        "direction": 0.6 * _compute_weighted_mean(direction_errors.sum(1), centerline),
        "own_stem": 0.6 * _compute_weighted_mean(own_errors, centerline * samples.has_target[:, None, None]),
        "base": 0.25 * _compute_heatmap_loss(maps[:, constants.BASE_CHANNEL], bases, weights),
        "apex": 0.6
        * _compute_heatmap_loss(maps[:, constants.APEX_CHANNEL], apices, torch.where(is_user_label, 1, weights)),
        "plant": 0.3 * _compute_heatmap_loss(maps[:, constants.PLANT_CHANNEL], coverage, is_labeled.float()),
        "radius": _compute_weighted_mean(radius_errors, radius_weights),
    }


def compute_losses(network: ShootNet, encoded: EncodedSamples) -> dict[str, Tensor]:
    """Run `network` on the samples, and return the weighted terms of the loss."""
    samples, levels, reference_levels = encoded
    with torch.autocast("cuda", torch.bfloat16, enabled=samples.images.is_cuda):
        references = _sample_references(network.compute_features(reference_levels).float(), samples)
        maps = network.decode_levels(levels, samples.images, samples.offsets, references, samples.kinds)[0].float()
    cells = make_grid(maps.shape[2:], constants.MAP_STRIDE_PX, maps.device)
    radii_px = samples.radii_px.nan_to_num(constants.NOMINAL_RADIUS_PX)
    targets = _make_gaussians(cells, samples.targets, 0.8 + 0.1 * radii_px).flatten(1) * samples.is_inside[:, None]
    logits = functional.pad(maps[:, constants.TARGET_CHANNEL].flatten(1), (0, 1), value=constants.ABSENT_LOGIT)
    near_targets = _make_gaussians(cells, samples.targets, 0.7 * radii_px) * samples.has_target[:, None, None]
    occlusion_errors, kind_errors = (
        functional.binary_cross_entropy_with_logits(
            maps[:, channel], labels[:, None, None].expand_as(near_targets).float(), reduction="none"
        )
        for channel, labels in (
            (constants.VISIBLE_CHANNEL, samples.is_visible),
            (constants.IS_APEX_CHANNEL, samples.is_apex),
        )
    )
    return {
        "target": _compute_cross_entropy(logits, torch.cat([targets, ~samples.is_inside[:, None]], 1)).mean(),
        "labels": 1.5 * _compute_weighted_mean(occlusion_errors + kind_errors, near_targets),
        **_compute_plant_losses(maps, cells, samples, radii_px),
    }
