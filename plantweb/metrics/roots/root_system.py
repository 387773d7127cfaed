"""Measure each plant's root system in each scan, as docs/root-metrics.md defines."""

from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from plantweb.metrics.columns import convert_to_output_units
from plantweb.metrics.roots.distributions import RootSystemSnapshot, build_depth_band_table, build_diameter_class_table
from plantweb.metrics.roots.growth import fit_growth
from plantweb.metrics.roots.lost_roots import (
    NEGLIGIBLE_LENGTH_FRACTION,
    compute_missing_lengths,
    empty_incomplete_totals,
)
from plantweb.model.analysis import Analysis
from plantweb.model.calibration import Units
from plantweb.model.centerlines import CenterlineIndex
from plantweb.model.findings import Finding
from plantweb.model.tracks import RootClass
from plantweb.workers.threads import count_available_cores, map_in_threads

_ROOT_SYSTEM_QUANTITIES = {
    **dict.fromkeys(("plant", "frame", "time_s")),
    **{f"{name}_length": "length" for name in (*RootClass, "total")},
    **{f"{name}_count": None for name in (*RootClass, "lost")},
    **{"branched_zone": "length", "laterals_on_branched_zone": "density", "unbranched_tip_zone": "length"},
    **{"depth": "length", "width": "length", "hull_area": "area", "total_elongation": "speed"},
    **{"volume": "volume", "surface_area": "area"},
}


class RootSystemTables(NamedTuple):
    """The fields of an `Analysis` that describe whole root systems."""

    plants: pd.DataFrame
    diameter_classes: pd.DataFrame
    depth_bands: pd.DataFrame
    findings: tuple[Finding, ...]  # for the totals that lack lost roots


def measure_cylinders(lengths: Any, diameters: Any) -> dict[str, Any]:
    """Return the volume and the surface_area, without the ends, of cylinders. The arguments broadcast."""
    return {"volume": np.pi / 4 * diameters**2 * lengths, "surface_area": np.pi * diameters * lengths}


def measure_root_systems(
    roots: pd.DataFrame, sizes: pd.DataFrame, centerlines: CenterlineIndex, scan_times: pd.Series, units: Units
) -> RootSystemTables:
    """Measure each plant in `units`: its totals in every scan, and its distributions in the last complete one.

    The inputs are in pixels and seconds (or frames). `roots` has each root's metrics and its `last_located_frame`.
    `sizes` has the fitted length and the diameter by track and frame, and `scan_times` each scan's time by frame.
    """
    frames, times = scan_times.index.to_numpy(), scan_times.to_numpy()
    lengths_by_track, diameters_by_track = (
        _interpolate_sizes(sizes, name, scan_times) for name in ("length", "diameter")
    )
    unknown_sizes = np.full(len(frames), np.nan)
    tables, snapshots, findings = [], [], []
    for plant, plant_roots in roots.dropna(subset="first_frame").groupby("plant"):
        first_frames, last_frames = plant_roots[["first_frame", "last_located_frame"]].to_numpy(int).T[..., None]
        is_present = (frames >= first_frames) & (frames <= last_frames)  # (roots, scans)
        tracks = plant_roots.track.to_numpy()
        root_lengths = np.array([lengths_by_track.get(track, unknown_sizes) for track in tracks])
        diameters = np.array([diameters_by_track.get(track, unknown_sizes) for track in tracks])
        root_lengths[~is_present] = 0

        columns: dict[str, Any] = {"plant": plant, "frame": frames, "time_s": times if units.has_times else np.nan}
        root_classes = plant_roots.root_class.to_numpy(object)
        for root_class in RootClass:
            selected = root_classes == root_class.value
            columns[f"{root_class}_length"] = root_lengths[selected].sum(axis=0)
            columns[f"{root_class}_count"] = is_present[selected].sum(axis=0)
        # A lost root is excluded, since another track often continues it. A lost primary's length is unknown, not 0.
        is_lost = frames > last_frames
        columns |= {"total_length": root_lengths.sum(axis=0), "lost_count": is_lost.sum(axis=0)}
        is_unknown = is_lost[root_classes == RootClass.PRIMARY.value].any(axis=0) & (columns["primary_count"] == 0)
        columns["primary_length"][is_unknown] = np.nan
        columns |= _measure_branching_zones(plant_roots, is_present, columns["primary_length"])
        columns |= _measure_extents(tracks, is_present, frames, centerlines)
        columns |= _sum_cylinders(root_lengths, diameters)
        missing = compute_missing_lengths(root_lengths, is_present, root_classes)
        findings += empty_incomplete_totals(columns, missing, plant_roots)
        columns["total_elongation"] = _compute_total_elongation(times, columns["total_length"], len(plant_roots))
        tables.append(pd.DataFrame(columns))
        for scan in np.flatnonzero(columns["total_length"] > 0)[-1:]:
            is_member = is_present[:, scan]
            latest_centerlines = (
                centerlines.get_latest_points(track, frames[scan]) for track in tracks[is_member, None]
            )
            snapshots.append(
                RootSystemSnapshot(
                    {"plant": plant, "frame": frames[scan], "time_s": times[scan] if units.has_times else np.nan},
                    root_lengths[is_member, scan],
                    diameters[is_member, scan] if np.isfinite(columns["volume"][scan]) else None,
                    [centerline for centerline in latest_centerlines if len(centerline)],
                )
            )
    if not tables:
        tables.append(pd.DataFrame(columns=list(_ROOT_SYSTEM_QUANTITIES), dtype=int).astype({"time_s": float}))
    plants = convert_to_output_units(pd.concat(tables, ignore_index=True), _ROOT_SYSTEM_QUANTITIES, units)
    return RootSystemTables(
        plants, build_diameter_class_table(snapshots, units), build_depth_band_table(snapshots, units), tuple(findings)
    )


def empty_length_dependents(analysis: Analysis) -> Analysis:
    """Return `analysis` without the volumes, areas and distributions of the scans whose total length was emptied."""
    plants, unit = analysis.plants, analysis.units.length_unit
    if not (is_unknown := plants[f"total_length_{unit}"].isna()).any():
        return analysis
    known_scans = plants.loc[~is_unknown, ["plant", "frame"]]
    sizes = {name: plants[name].mask(is_unknown) for name in (f"volume_{unit}3", f"surface_area_{unit}2")}
    return replace(
        analysis,
        plants=plants.assign(**sizes),
        diameter_classes=analysis.diameter_classes.merge(known_scans),
        depth_bands=analysis.depth_bands.merge(known_scans),
    )


def _interpolate_sizes(sizes: pd.DataFrame, column: str, scan_times: pd.Series) -> dict[int, np.ndarray]:
    """Return `column` of `sizes` at every scan's time, for each track that has any value in it."""
    sizes = sizes.dropna(subset=column)
    times, values = sizes.frame.map(scan_times).to_numpy(float), sizes[column].to_numpy()
    query_times, rows_by_track = scan_times.to_numpy(), sizes.groupby("track").indices
    return {track: np.interp(query_times, times[rows], values[rows]) for track, rows in rows_by_track.items()}


def _sum_cylinders(lengths: np.ndarray, diameters: np.ndarray) -> dict[str, np.ndarray]:
    """Sum `measure_cylinders` over the roots of (roots, scans), where all but a negligible length has a diameter."""
    has_diameter = np.isfinite(diameters)
    unmeasured_length = np.where(has_diameter, 0, lengths).sum(axis=0)
    is_known = has_diameter.any() & (unmeasured_length <= NEGLIGIBLE_LENGTH_FRACTION * lengths.sum(axis=0))
    cylinders = measure_cylinders(lengths, diameters)
    return {name: np.where(is_known, np.nansum(values, axis=0), np.nan) for name, values in cylinders.items()}


def _compute_total_elongation(times: np.ndarray, total_lengths: np.ndarray, root_count: int) -> np.ndarray:
    rates, is_known = np.full(len(times), np.nan), np.isfinite(total_lengths)
    if is_known.any():
        unique_times, first_indices, inverse = np.unique(times[is_known], return_index=True, return_inverse=True)
        lengths = total_lengths[is_known][first_indices]
        rates[is_known] = fit_growth(unique_times, lengths, np.zeros(len(lengths), bool), root_count).rates[inverse]
    return rates


def _measure_branching_zones(
    roots: pd.DataFrame, is_present: np.ndarray, primary_length: np.ndarray
) -> dict[str, np.ndarray]:
    """Measure the primary from its first lateral to its last (branched zone), and from there to its tip."""
    root_classes, parents = roots.root_class.to_numpy(object), roots.parent.to_numpy(float, na_value=np.nan)
    primaries = roots.track.to_numpy()[root_classes == RootClass.PRIMARY.value]
    is_on_primary = (root_classes == RootClass.LATERAL.value) & np.isin(parents, primaries)
    positions = np.where(
        is_present & is_on_primary[:, None], roots.position_along_parent.to_numpy(float)[:, None], np.nan
    )
    count, first, last = np.isfinite(positions).sum(axis=0), np.fmin.reduce(positions), np.fmax.reduce(positions)
    branched_zone = np.where(last > first, last - first, np.nan)
    is_unbranched = ~is_present[is_on_primary].any(axis=0)
    tip_zone = np.where(is_unbranched, primary_length, (primary_length - last).clip(0))
    return {
        "branched_zone": branched_zone,
        "laterals_on_branched_zone": count / branched_zone,
        "unbranched_tip_zone": np.where(primary_length > 0, tip_zone, np.nan),
    }


def _measure_extents(
    tracks: np.ndarray, is_present: np.ndarray, frames: np.ndarray, centerlines: CenterlineIndex
) -> dict[str, np.ndarray]:
    """Measure the convex hull in each scan. A root without a centerline in a scan contributes its latest one."""

    def measure_scans(scans: np.ndarray) -> np.ndarray:
        extents = np.full((3, len(scans)), np.nan)
        for extent, scan in zip(extents.T, scans, strict=True):
            if len(points := centerlines.get_latest_points(tracks[is_present[:, scan]], frames[scan])):
                hull = cv2.convexHull(points.astype(np.float32))
                extent[:] = *np.ptp(hull[:, 0], axis=0), cv2.contourArea(hull)
        return extents

    chunks = map_in_threads(measure_scans, np.array_split(np.arange(len(frames)), count_available_cores()))
    return dict(zip(("width", "depth", "hull_area"), np.hstack(list(chunks)), strict=True))
