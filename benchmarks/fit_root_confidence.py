"""Fit the root tracker's confidence to its errors on drawn patches.

    python benchmarks/fit_root_confidence.py [PATCH_COUNT]

Prints the `COEFFICIENTS` for plantweb/roots/neural/confidence.py, and their reliability on a held-out third.
The shipped ones were fitted by `fit_root_confidence`, with the traced photographs that the network was trained on.
"""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from plantweb.networks.roots import constants
from plantweb.roots.neural.confidence import compute_root_features
from plantweb.roots.neural.inference import RootMaps, RootSegmenter, load_root_network
from plantweb.roots.neural.shortest_paths import RootGraph
from plantweb.roots.neural.tracing import trace_roots
from plantweb.training.roots.tracings import TracedImage
from plantweb.training.roots.training import render_root_patch

SEED = 1000  # not one that the network was trained with
TOLERANCE_CELLS = 2
BORDER_CELLS = 6


def find_entry_points(labels: RootMaps) -> np.ndarray:
    """Return the sources, and a point at which each root enters the patch."""
    points, last = labels.find_peaks(constants.SOURCE_CHANNEL, 0.5, 5).tolist(), len(labels.centerline) - 1
    for row, column in np.argwhere(labels.centerline > 0.7).tolist():
        inward = (column == 0) - (column == last) + 1j * ((row == 0) - (row == last))
        turns = labels.channels[constants.HEADING_CHANNELS, row, column].argmax() / constants.HEADING_COUNT
        is_entering = (np.exp(-2j * np.pi * turns) * inward).real > 0
        if is_entering and all(abs(complex(column, row) - point) > 3 for point in points):
            points.append(complex(column, row))
    return np.array(points, complex)


def measure_errors(tracings: Sequence[TracedImage], index: int) -> pd.DataFrame:
    """Return the features of each root traced in a patch, and whether a real tip is at its end."""
    patch = render_root_patch(SEED, tracings, 0.45, index)
    labels = RootMaps(patch.labels / np.float32(255))
    if not len(sources := find_entry_points(labels)):
        return pd.DataFrame()
    roots = trace_roots(RootGraph(RootSegmenter(load_root_network(), patch.image).segment_all()), sources)
    tips, rows = labels.find_peaks(constants.TIP_CHANNEL, 0.6, 1), []
    for root in sorted(roots, key=lambda root: -root.tip_probability):
        tip, middle = root.path[-1], len(labels.centerline) / 2
        distances = np.abs(tips - tip)
        is_right = distances.min(initial=np.inf) < TOLERANCE_CELLS + root.width / 2
        tips = np.delete(tips, distances.argmin()) if is_right else tips
        if max(abs(tip.real - middle), abs(tip.imag - middle)) < middle - BORDER_CELLS:
            # A patch with one root counts nearly as much as one with a hundred.
            rows.append(
                compute_root_features(root) | {"is_right": is_right, "patch": index, "weight": len(roots) ** -0.5}
            )
    return pd.DataFrame(rows, dtype=float)


def fit_root_confidence(tracings: Sequence[TracedImage], patch_count: int) -> None:
    """Print the coefficients and the reliability table. Only complete tracings tell which tips are false."""
    complete = [traced for traced in tracings if traced.is_complete]
    table = pd.concat(measure_errors(complete, index) for index in range(patch_count))
    names, is_test = list(table.columns[:-3]), table.patch % 3 == 0
    train, test = table[~is_test], table[is_test]
    signed = train[names].to_numpy() * (2 * train.is_right.to_numpy()[:, None] - 1)
    coefficients = minimize(
        lambda values: np.logaddexp(0, -signed @ values) @ train.weight + 0.3 * values[1:] @ values[1:],
        np.zeros(len(names)),
    ).x
    print(dict(zip(names, coefficients.round(2).tolist(), strict=True)))
    test = test.assign(predicted=expit(test[names] @ coefficients))
    groups = test.groupby(pd.cut(test.predicted, [0, 0.3, 0.5, 0.7, 0.9, 1]))
    print(groups.agg(rows=("is_right", "size"), predicted=("predicted", "mean"), right=("is_right", "mean")).round(2))


if __name__ == "__main__":
    fit_root_confidence([], int(sys.argv[1]) if len(sys.argv) > 1 else 240)
