"""Measure each root's width and density in a scan, and the evidence for its curve."""

from collections.abc import Sequence

import numpy as np

from plantweb.roots.curve_tracking.residual_image import (
    MAX_DENSITY,
    ResidualImage,
    compute_profile,
    sample_image,
    sample_labels,
)
from plantweb.roots.curve_tracking.state import STUB_NODES, Curve, Nodes

MEMORY_FRACTION = 0.35  # of each scan's evidence, width and density goes into the curve's
MAX_DARKENING_RATIO = 3.0  # limits the weight of a scan that raises a density, since it may show a second root
STRETCH_NODES = 40  # over which width and density are taken to be even
FREE_FRACTION = 0.3  # of a root's density: with less than this beside it, its width can be read
MIN_FREE_NODES = 3
THIN_QUANTILE = 0.4  # droplets, hairs and unknown neighbors only ever thicken a root
BURIED_NODES = 4  # of a curve lie within its parent or its seed
MIN_CROSSED_NODES = 8  # from which it is read whether overlapping roots are darker
CROSSED_QUANTILE = 0.65  # since a curve that doubles another adds nothing either
OPAQUE_BELOW, CLEAR_ABOVE = 0.2, 0.7  # fraction of its density that a root adds to another's
_ACROSS = np.arange(-8, 8.1, 0.25)  # where a new root's cross-section is read


def initialize_width(image: ResidualImage, curve: Curve, thin_density: float) -> None:
    """Set the radius, density and axis of an undrawn `curve` from its mean cross-section, outside droplets.

    One curve then explains a thick root, which would otherwise be split among thin curves.
    """
    normals = 1j * Nodes([curve]).compute_headings()
    read = (curve.support > 0) & (sample_labels(image.droplet_labels, curve.line) == 0)
    if read.sum() < MIN_FREE_NODES:
        return
    strips = curve.line[read, None] + normals[read, None] * _ACROSS
    section = np.quantile(
        sample_image(image.without_clutter, strips) - sample_image(image.modeled, strips), THIN_QUANTILE, axis=0
    )
    crest = np.where(np.abs(_ACROSS) <= 2, section, -np.inf).argmax()
    outside = np.flatnonzero(section < section[crest] / 2)
    low, high = _ACROSS[
        [outside[outside < crest].max(initial=0), outside[outside > crest].min(initial=len(_ACROSS) - 1)]
    ]
    curve.radius[:], curve.density[:] = max(1.0, (high - low - 0.25) / 2), max(section[crest], thin_density / 2)
    curve.line = curve.line + normals * (low + high) / 2 * np.minimum(np.arange(len(normals)) / 2, 1)
    curve.update_rest_line(1)
    curve.measured_node_count = int(read.sum())


def measure_widths(image: ResidualImage, curves: Sequence[Curve], thin_density: float) -> None:
    """Blend the scan's width, density and evidence into the drawn `curves`, and redraw them."""
    for curve in curves:
        if curve.records and not curve.measured_node_count:
            image.draw_curves([curve], sign=-1)
            initialize_width(image, curve, thin_density)
            image.draw_curves([curve])
    nodes = Nodes(curves)
    headings, radius, density = nodes.compute_headings(), nodes.radius[:, None], nodes.density[:, None]
    compute_expected_density = np.concatenate([curve.compute_expected_density(thin_density) for curve in curves])
    support = image.compute_evidence(
        nodes.positions, headings, nodes.radius, compute_expected_density, drawn=nodes.density
    )
    across = np.linspace(-1, 1, 11) * (1.25 * radius + 1.5)
    strips = nodes.positions[:, None] + 1j * headings[:, None] * across
    observed = sample_image(image.observed, strips)
    others = sample_image(image.modeled, strips) - density * compute_profile(across, radius)
    clutter, dry = sample_image(image.clutter, strips).max(1), sample_labels(image.droplet_labels, nodes.positions) == 0
    crest = observed[:, 4:7].max(1)
    width = observed.sum(1) * (across[:, 1] - across[:, 0]) / np.maximum(crest, 1e-3)
    free = (others.max(1) + clutter < FREE_FRACTION * nodes.density) & (crest > FREE_FRACTION * nodes.density) & dry
    is_usable = (
        dry & (clutter == 0) & (nodes.along > BURIED_NODES) & np.repeat(nodes.counts >= STUB_NODES, nodes.counts)
    )
    _update_overlap_gain(image, crest[is_usable], others[is_usable, 5], nodes.density[is_usable], thin_density)
    image.draw_curves(curves, sign=-1)
    for curve, start in zip(curves, nodes.starts, strict=True):
        span = np.s_[start : start + len(curve.line)]
        curve.support = curve.support + MEMORY_FRACTION * (support[span] - curve.support)
        _blend_measurements(curve, np.flatnonzero(free[span]), width[span] / 2, crest[span])
    image.draw_curves(curves)


def _blend_measurements(curve: Curve, usable: np.ndarray, radius: np.ndarray, density: np.ndarray) -> None:
    if len(usable) < MIN_FREE_NODES:
        return
    curve.measured_node_count += len(usable)
    darkening = min(MEMORY_FRACTION, MAX_DARKENING_RATIO * len(usable) / curve.measured_node_count)
    parts = max(1, len(usable) // STRETCH_NODES)
    groups = usable[: len(usable) // parts * parts].reshape(parts, -1)
    for old, new, rising in ((curve.radius, radius, MEMORY_FRACTION), (curve.density, density, darkening)):
        typical = np.sort(new[groups])[:, int(THIN_QUANTILE * groups.shape[1])]
        change = np.interp(np.arange(len(old)), groups[:, groups.shape[1] // 2], typical) - old
        old += change * np.where(change > 0, rising, MEMORY_FRACTION)


def _update_overlap_gain(
    image: ResidualImage, observed: np.ndarray, others: np.ndarray, own: np.ndarray, thin_density: float
) -> None:
    """Estimate `image.overlap_gain` from crossings. Backlit roots add their densities, and opaque ones do not."""
    lesser, greater = np.sort([others, own], 0)
    crossed = (lesser > thin_density / 2) & (greater < MAX_DENSITY)
    if crossed.sum() >= MIN_CROSSED_NODES:
        added = np.quantile((observed - greater)[crossed] / lesser[crossed], CROSSED_QUANTILE)
        image.overlap_gain += MEMORY_FRACTION * (
            float(np.interp(added, [OPAQUE_BELOW, CLEAR_ABOVE], [0, 1])) - image.overlap_gain
        )
