"""Measure a root's width in the image, starting from the network's estimate."""

import cv2
import numpy as np

from plantweb.geometry.transforms import make_scale_transform
from plantweb.networks.roots.constants import ROOT_STRIDE_PX

MAX_SECTION_COUNT = 40
SAMPLES_PER_WIDTH = 8
MAX_CORRECTION_FACTOR = 1.35  # hairs, neighbors and shadows can mislead the measurement by more


def measure_root_width(gray: np.ndarray, curve: np.ndarray, estimate: float) -> float:
    """Return the median width at half of the root's contrast, across a complex `curve`. Both are in cells."""
    step = len(curve) // MAX_SECTION_COUNT + 1
    offsets = np.linspace(-1.5, 1.5, 3 * SAMPLES_PER_WIDTH + 1) * estimate
    sections = curve[::step, None] + 1j * np.sign(np.gradient(curve))[::step, None] * offsets
    grid = make_scale_transform(ROOT_STRIDE_PX)(sections).astype(np.complex64)
    levels = cv2.remap(gray, grid.real.copy(), grid.imag.copy(), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profiles = levels - levels[:, [0, 1, -2, -1]].mean(1, keepdims=True)
    middle = profiles[:, SAMPLES_PER_WIDTH:-SAMPLES_PER_WIDTH]
    polarity = np.sign(middle.mean())
    counts = (polarity * profiles > (polarity * middle).max(1, keepdims=True) / 2).sum(1)
    return estimate * float(
        np.clip(np.median(counts) / SAMPLES_PER_WIDTH, 1 / MAX_CORRECTION_FACTOR, MAX_CORRECTION_FACTOR)
    )
