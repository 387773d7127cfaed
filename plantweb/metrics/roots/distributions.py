"""Distribute each root system over diameter classes and depth bands, as docs/root-metrics.md defines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plantweb.geometry.polyline import compute_complex_arc_lengths
from plantweb.geometry.transforms import to_complex_points
from plantweb.metrics.columns import convert_to_output_units
from plantweb.model.calibration import Units

_KEY_QUANTITIES = dict.fromkeys(("plant", "frame", "time_s"))
_DIAMETER_CLASS_QUANTITIES = {
    **_KEY_QUANTITIES,
    **dict.fromkeys(("diameter_from", "diameter_to", "length"), "length"),
    "root_count": None,
}
_DEPTH_BAND_QUANTITIES = {**_KEY_QUANTITIES, **dict.fromkeys(("depth_from", "depth_to", "width", "length"), "length")}
# The lower limit of each class, by unit. The limits are fixed, so that recordings can be pooled.
_DIAMETER_CLASS_LIMITS = {"mm": (0, 0.1, 0.2, 0.5, 1, 2, 5), "px": (0, 2, 4, 8, 16, 32, 64)}
_MAX_DEPTH_BAND_COUNT = 20
# Centerlines are sampled this often per band height, which bounds the error of a band's width and length.
_SAMPLES_PER_BAND = 200


@dataclass(frozen=True)
class RootSystemSnapshot:
    """The roots that one plant has in one scan, in steady pixels."""

    keys: dict[str, Any]  # plant, frame and time_s
    lengths: np.ndarray  # (roots,)
    diameters: np.ndarray | None  # (roots,), NaN for a negligible root without one; None if they are unknown
    centerlines: list[np.ndarray]  # (vertices, 2) for each root that has one


def build_diameter_class_table(snapshots: Sequence[RootSystemSnapshot], units: Units) -> pd.DataFrame:
    """Return a row per plant and diameter class. A root counts wholly in the class of its mean diameter."""
    limits_px = np.array(_DIAMETER_CLASS_LIMITS[units.length_unit]) / (units.mm_per_px or 1.0)
    rows = []
    for snapshot in snapshots:
        if snapshot.diameters is None:
            continue
        for lower_px, upper_px in zip(limits_px, [*limits_px[1:], np.nan], strict=True):
            is_member = (snapshot.diameters >= lower_px) & ~(snapshot.diameters >= upper_px)
            sums = {"length": snapshot.lengths[is_member].sum(), "root_count": int(is_member.sum())}
            rows.append({**snapshot.keys, "diameter_from": lower_px, "diameter_to": upper_px, **sums})
    return _convert_rows(rows, _DIAMETER_CLASS_QUANTITIES, units).astype({"root_count": int})


def build_depth_band_table(snapshots: Sequence[RootSystemSnapshot], units: Units) -> pd.DataFrame:
    """Return a row per plant and depth band, from the top of its roots. All plants share one band height."""
    traced = [(snapshot, np.concatenate(snapshot.centerlines)[:, 1]) for snapshot in snapshots if snapshot.centerlines]
    scale = units.mm_per_px or 1.0
    band_height_px = _select_band_height(max([1.0, *(np.ptp(rows_px) for _, rows_px in traced)]) * scale) / scale
    rows = []
    for snapshot, rows_px in traced:
        points, lengths = _sample_centerlines(snapshot.centerlines, band_height_px / _SAMPLES_PER_BAND)
        bands = ((points.imag - rows_px.min()) / band_height_px).astype(int)
        for band, band_length in enumerate(np.bincount(bands, lengths)):
            limits = {"depth_from": band * band_height_px, "depth_to": (band + 1) * band_height_px}
            width = np.ptp(points.real[bands == band]) if band_length else np.nan
            rows.append({**snapshot.keys, **limits, "width": width, "length": band_length})
    return _convert_rows(rows, _DEPTH_BAND_QUANTITIES, units)


def _convert_rows(rows: list[dict[str, Any]], quantities: dict[str, Any], units: Units) -> pd.DataFrame:
    """The key columns get their types even without rows, so that the tables of recordings can be concatenated."""
    return convert_to_output_units(rows, quantities, units).astype({"plant": int, "frame": int, "time_s": float})


def _select_band_height(max_depth: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that divides `max_depth` into few enough bands."""
    min_height = max_depth / _MAX_DEPTH_BAND_COUNT
    heights = np.array([1, 2, 5, 10]) * 10.0 ** np.floor(np.log10(min_height))
    return float(heights[heights >= min_height][0])


def _sample_centerlines(centerlines: list[np.ndarray], max_step_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Divide `centerlines` into short pieces, and return their complex midpoints and their lengths."""
    midpoints, lengths = [], []
    for centerline in map(to_complex_points, centerlines):
        arc_lengths = compute_complex_arc_lengths(centerline)
        piece_count = int(arc_lengths[-1] / max_step_px) + 1
        step_px = arc_lengths[-1] / piece_count
        midpoints.append(np.interp((np.arange(piece_count) + 0.5) * step_px, arc_lengths, centerline))
        lengths.append(np.full(piece_count, step_px))
    return np.concatenate(midpoints), np.concatenate(lengths)
