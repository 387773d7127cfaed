"""Decide which of a plant's totals are unknown in each scan, because roots that they include were lost."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from plantweb.model.analysis import format_default_plant_name
from plantweb.model.findings import Finding
from plantweb.model.tracks import RootClass

# A total is unknown once it lacks this fraction of its length.
_MAX_MISSING_FRACTION = 0.1
# A loss below this fraction of the whole plant's length is within the tracker's error, and so is such a decrease.
NEGLIGIBLE_LENGTH_FRACTION = 0.02
# A new track continues a lost root if it starts with at least this fraction of that root's last length.
_MIN_SUCCESSOR_FRACTION = 0.8
_EXTENT_COLUMNS = ("width", "depth", "hull_area")
# The columns that are unknown when the total length, or that of a root class, is incomplete.
_DEPENDENT_COLUMNS = {
    "total": ("total_length", "total_elongation", "volume", "surface_area", *_EXTENT_COLUMNS),
    "primary": ("primary_length", "unbranched_tip_zone", *_EXTENT_COLUMNS),
    "seminal": ("seminal_length", "seminal_count"),
    "lateral": ("lateral_length", "lateral_count", "branched_zone", "laterals_on_branched_zone", "unbranched_tip_zone"),
}


def compute_missing_lengths(lengths: np.ndarray, is_present: np.ndarray, root_classes: np.ndarray) -> np.ndarray:
    """Return each lost root's last length, in the scans from its loss until another track continues it, else 0.

    `lengths`, `is_present` and the result are (roots, scans).
    """
    scan_count = lengths.shape[1]
    starts, ends = is_present.argmax(axis=1), scan_count - is_present[:, ::-1].argmax(axis=1)
    first_lengths, last_lengths = (lengths[np.arange(len(lengths)), scans] for scans in (starts, ends - 1))
    is_lateral, is_unmatched = root_classes == RootClass.LATERAL.value, np.ones(len(lengths), bool)
    missing = np.zeros(lengths.shape)
    for root in sorted(np.flatnonzero(ends < scan_count), key=lambda root: -last_lengths[root]):
        is_long_enough = first_lengths >= _MIN_SUCCESSOR_FRACTION * last_lengths[root]
        is_candidate = is_unmatched & is_long_enough & (starts >= ends[root]) & (is_lateral == is_lateral[root])
        gap_end = scan_count
        if len(candidates := np.flatnonzero(is_candidate)):
            successor = candidates[starts[candidates].argmin()]
            gap_end, is_unmatched[successor] = starts[successor], False
        missing[root, ends[root] : gap_end] = last_lengths[root]
    return missing


def empty_incomplete_totals(columns: dict[str, Any], missing: np.ndarray, roots: pd.DataFrame) -> list[Finding]:
    """Set one plant's `columns` to NaN where they lack a material part of `missing`, and return the findings.

    `missing` is (roots, scans), from `compute_missing_lengths`. `roots` has each root's track and root_class.
    """
    if not missing.any():
        return []
    root_classes, frames = roots.root_class.to_numpy(object), columns["frame"]
    is_member = {group: (root_classes == group) | (group == "total") for group in _DEPENDENT_COLUMNS}
    groups_by_scans = defaultdict(list)
    for group in _DEPENDENT_COLUMNS:
        total, group_missing = np.nan_to_num(columns[f"{group}_length"]), missing[is_member[group]].sum(axis=0)
        if (is_incomplete := _find_incomplete_scans(total, group_missing, columns["total_length"])).any():
            groups_by_scans[tuple(is_incomplete)].append(group)
    findings = []
    for scan_flags, groups in groups_by_scans.items():
        is_incomplete = np.array(scan_flags)
        is_cause = missing[:, is_incomplete].any(axis=1) & np.any([is_member[group] for group in groups], axis=0)
        finding = _build_finding(columns["plant"], groups, roots.track[is_cause].tolist(), frames, is_incomplete)
        columns |= {
            name: np.where(is_incomplete, np.nan, columns[name]) for name in finding.quantities if name in columns
        }
        findings.append(finding)
    return findings


def _find_incomplete_scans(total: np.ndarray, missing: np.ndarray, plant_total: np.ndarray) -> np.ndarray:
    """Return a mask of the scans in which `total` lacks a material length. All arguments are lengths, (scans,)."""
    negligible = NEGLIGIBLE_LENGTH_FRACTION * plant_total
    has_decreased = total < np.maximum.accumulate(total) - negligible
    return (missing > negligible) & (has_decreased | (missing > _MAX_MISSING_FRACTION * (total + missing)))


def _build_finding(
    plant: int, groups: list[str], tracks: list[int], frames: np.ndarray, is_incomplete: np.ndarray
) -> Finding:
    """Report that the loss of `tracks` leaves the lengths of `groups` unknown in `frames[is_incomplete]`."""
    edges = np.flatnonzero(np.diff(is_incomplete, prepend=False, append=False))
    ranges = tuple(zip(frames[edges[::2]].tolist(), frames[edges[1::2] - 1].tolist(), strict=True))
    ranges_text = ", ".join(f"{first} to {last}" if last > first else str(first) for first, last in ranges)
    roots_text = f"root {tracks[0]} was" if len(tracks) == 1 else f"roots {', '.join(map(str, tracks))} were"
    lengths_text = f"{' and '.join(groups)} {'length is' if len(groups) == 1 else 'lengths are'}"
    message = (
        f"{format_default_plant_name('roots', plant)}: {roots_text} lost, so the {lengths_text} unknown in "
        f"{'frames' if is_incomplete.sum() > 1 else 'frame'} {ranges_text}. "
        "In Review, mark the tip of each lost root, or remove a track that is no root."
    )
    quantities = tuple(dict.fromkeys(name for group in groups for name in _DEPENDENT_COLUMNS[group]))
    return Finding("identity", message, tracks=tuple(tracks), frame_ranges=ranges, quantities=quantities)
