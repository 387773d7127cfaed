"""Turn real images with traced roots into training patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d

from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform
from plantweb.networks.roots import constants
from plantweb.synthetic.roots.geometry import RootShape
from plantweb.synthetic.roots.sampling import PATCH_SHAPE, PATCH_SIZE_PX, sample_patch_position
from plantweb.training.roots.labels import CELL_COUNT, rasterize_labels
from plantweb.training.roots.patches import TrainingPatch, quantize_fractions

UNTRACED_WEIGHT = 0.12  # of the background in an image in which some roots are not traced
SNAP_SIGMA_WIDTHS = 0.6  # how far a tracing is expected to lie beside its root
TYPICAL_WIDTH_PX = 6.0  # of a traced root in a patch


@dataclass(frozen=True)
class TracedImage:
    """An RGB image with the centerlines of its roots."""

    image: np.ndarray
    roots: Sequence[RootShape]
    is_complete: bool  # every root in it is traced


def _interpolate_vertices(vertices: np.ndarray) -> np.ndarray:
    """Return a smooth curve through complex `vertices`, with points about a pixel apart."""
    vertices = vertices[np.r_[True, np.diff(vertices) != 0]]
    arc_lengths = np.r_[0, np.abs(np.diff(vertices)).cumsum()]
    spline = PchipInterpolator(arc_lengths, np.c_[vertices.real, vertices.imag])
    return spline(np.linspace(0, arc_lengths[-1], int(arc_lengths[-1]) + 3)) @ np.array([1, 1j])


def _snap_to_ridge(gray: np.ndarray, centerline: np.ndarray, is_main: bool) -> RootShape:
    """Move `centerline` sideways to where the image best matches its own mean cross section, which gives the width."""
    half_count = max(gray.shape) // 40 + 8
    offsets, normals = np.arange(-half_count, half_count + 1), 1j * np.sign(np.gradient(centerline))
    grid = (centerline[:, None] + normals[:, None] * offsets).astype(np.complex64)
    sections = cv2.remap(gray, grid.real.copy(), grid.imag.copy(), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profile = sections.mean(0) - np.median(sections)
    near = slice(half_count - 3, half_count + 4)
    polarity = np.sign(profile[near].mean())
    is_outside = polarity * profile < 0.5 * (polarity * profile[near]).max()
    is_outside[near], is_outside[[0, -1]] = False, True
    left, right = half_count - is_outside[half_count::-1].argmax(), half_count + is_outside[half_count:].argmax()
    width = max(float((polarity * profile[left:right] > 0.5 * (polarity * profile[near]).max()).sum()), 2)
    smoothed = gaussian_filter1d(polarity * sections, width, axis=0)
    ridges = -gaussian_filter1d(smoothed, width / 2, axis=1, order=2).clip(max=0)
    weights = (ridges / (ridges.max() + 1e-9) * np.exp(-0.5 * (offsets / (SNAP_SIGMA_WIDTHS * width)) ** 2)) ** 2 + 1e-9
    shifts = gaussian_filter1d(weights @ offsets / weights.sum(1), width)
    return RootShape(centerline + normals * shifts, width, is_main=is_main)


def snap_tracing(image: np.ndarray, polylines: Sequence[tuple[np.ndarray, bool]], is_complete: bool) -> TracedImage:
    """Snap complex `polylines`, each with whether it is a main root, to the roots in an RGB `image`."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    roots = [
        _snap_to_ridge(gray, _interpolate_vertices(vertices), is_main)
        for vertices, is_main in polylines
        if np.diff(vertices).any()
    ]
    max_width = 1.5 * float(np.median([root.width for root in roots]))  # clutter beside a root inflates its width
    return TracedImage(image, [replace(root, width=min(root.width, max_width)) for root in roots], is_complete)


def cut_traced_patch(rng: np.random.Generator, traced: TracedImage) -> TrainingPatch:
    """Return a randomly scaled and rotated patch of `traced`, which usually shows one of its roots."""
    root = traced.roots[rng.integers(len(traced.roots))]
    median_width = float(np.median([each.width for each in traced.roots]))
    scale = min(TYPICAL_WIDTH_PX / median_width * rng.lognormal(0, 0.4), 1.5)
    image, to_patch = traced.image, SimilarityTransform()
    while scale < 0.6:
        image, scale = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * scale
        to_patch = to_patch.compose(make_scale_transform(0.5))
    focus = to_patch(root.centerline[rng.choice([-1, rng.integers(len(root.centerline))])])
    if rng.random() < 0.25:
        focus = complex(*rng.uniform(0, image.shape[1::-1]))
    scale_rotation = scale * np.exp(1j * rng.normal(0, rng.choice([0.05, 0.3, 2], p=[0.6, 0.3, 0.1])))
    warp = SimilarityTransform(scale_rotation, sample_patch_position(rng, 0.25) - scale_rotation * focus)
    to_patch = to_patch.compose(warp)
    zoom = abs(to_patch.scale_rotation)
    roots = [replace(each, centerline=to_patch(each.centerline), width=each.width * zoom) for each in traced.roots]
    labels = rasterize_labels(roots, [(each.centerline[0], each.width) for each in roots if each.is_main])
    is_in_image = cv2.warpAffine(np.ones(image.shape[:2], np.uint8), warp.to_matrix(), PATCH_SHAPE)
    is_near = cv2.dilate(labels[constants.CENTERLINE_CHANNEL], np.ones((5, 5), np.uint8)) > 0.3
    weights = np.zeros((2, CELL_COUNT, CELL_COUNT))
    weights[0] = np.where(is_near | traced.is_complete, 1, UNTRACED_WEIGHT)
    labels *= is_in_image[:: PATCH_SIZE_PX // CELL_COUNT, :: PATCH_SIZE_PX // CELL_COUNT]
    patch = cv2.warpAffine(image, warp.to_matrix(), PATCH_SHAPE, borderValue=cv2.mean(image[::16, ::16]))
    return TrainingPatch(patch, quantize_fractions(labels), quantize_fractions(weights))
