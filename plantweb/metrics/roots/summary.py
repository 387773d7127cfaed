"""Measure each root, as docs/root-metrics.md defines."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.geometry.polyline import (
    compute_angle_between_deg,
    compute_arc_lengths,
    compute_chord,
    project_onto_polyline,
)
from plantweb.metrics.columns import (
    PIXEL_DECIMALS,
    POSITION_COLUMNS,
    build_time_course_table,
    convert_to_output_units,
    normalize_tracks_table,
)
from plantweb.metrics.outliers import compute_distinct_time_mask
from plantweb.metrics.roots.germination import measure_germination
from plantweb.metrics.roots.growth import compute_mean_elongation_interval, fit_growth
from plantweb.metrics.roots.root_system import measure_cylinders, measure_root_systems
from plantweb.metrics.roots.tip_movement import TIP_MOVEMENT_QUANTITIES, measure_tip_movement
from plantweb.model.analysis import Analysis
from plantweb.model.calibration import Units
from plantweb.model.centerlines import CENTERLINE_DECIMALS, STEADY_COLUMNS, CenterlineIndex, match_centerline_keys
from plantweb.model.experiments import NO_GERMINATION_ADVICE
from plantweb.model.tracks import RootClass, TrackStatus

_HIERARCHY_COLUMNS = ["plant", "root_class", "parent"]
ROOT_SIZE_COLUMNS = ["length_px", "diameter_px"]
_STEADY_SIZE_COLUMNS = [f"steady_{name}" for name in ROOT_SIZE_COLUMNS]
_DETECTION_COLUMNS = ["frame", "status", "confidence", *STEADY_COLUMNS, *_STEADY_SIZE_COLUMNS]
_SUMMARY_QUANTITIES = {
    **dict.fromkeys(("track", *_HIERARCHY_COLUMNS, "first_frame", "last_frame", "frames_used")),
    **{"emergence": "age", "length": "length", "diameter": "length"},
    **{"mean_elongation": "speed", "max_elongation": "speed"},
    **{"position_along_parent": "length", "insertion_angle_to_parent_deg": "number"},
    **{"tip_angle_to_vertical_deg": "number", "confidence": "number"},
    **{"root_order": None, "volume": "volume", "surface_area": "area"},
    **dict.fromkeys(("mean_elongation_low", "mean_elongation_high"), "speed"),
    **TIP_MOVEMENT_QUANTITIES,
    "notes": None,
}
# A direction is measured over this fraction of the plant's longest root, with a minimum against pixel noise.
_DIRECTION_SEGMENT_FRACTION, _MIN_DIRECTION_SEGMENT_PX = 0.02, 12
# A lateral's base is stationary, so the median over this many scans suffices.
_INSERTION_SAMPLE_COUNT = 5
_DOWN = 1j


def measure_roots(
    table: pd.DataFrame,
    curves: pd.DataFrame,
    scan_times_s: pd.Series,
    *,
    mm_per_px: float | None,
    floor_px: float,
    seed_ids: Iterable[int] = (),
    is_germination_assay: bool = False,
) -> Analysis:
    """Measure every root and plant.

    `curves` has the track, frame and `POSITION_COLUMNS` of each centerline vertex, and may be empty. `scan_times_s`
    holds the time of every readable scan, indexed by ascending frame. Heights are measured from the row `floor_px`.
    `seed_ids` are the plants that were sown, which may have no root in `table`. A table without any detection raises
    InputError, unless `is_germination_assay` is set and there are several scans.
    """
    tracks = _normalize_root_tracks(table, mm_per_px, floor_px)
    units = Units(mm_per_px, has_times=bool(scan_times_s.notna().any()))
    scan_times = scan_times_s.round(6) if units.has_times else scan_times_s.index.to_series().astype(float)
    is_located = tracks.status != TrackStatus.LOST.value
    located = tracks[["track", "frame"]][is_located]
    detected = tracks[is_located & (tracks.status != TrackStatus.INTERPOLATED.value)]
    if detected.empty and not (is_germination_assay and len(scan_times) > 1):
        raise InputError(
            "No root is seen in these frames, so keep more of them or check where the roots start. "
            + NO_GERMINATION_ADVICE
        )
    is_selected = match_centerline_keys(
        CenterlineIndex.encode_key(curves.track, curves.frame), CenterlineIndex.encode_key(located.track, located.frame)
    )
    points = {name: curves[name].to_numpy()[is_selected] for name in ("track", "frame", *POSITION_COLUMNS)}
    for name in POSITION_COLUMNS:
        points[name].round(CENTERLINE_DECIMALS, out=points[name])
    curves = pd.DataFrame(points, copy=False)
    centerlines = CenterlineIndex(curves)

    roots = tracks.groupby("track", as_index=False)[_HIERARCHY_COLUMNS].last()
    roots["root_order"] = _compute_root_orders(roots)
    max_length_px = roots.plant.map(detected.groupby("plant").steady_length_px.max()).fillna(0)
    segments_px = np.maximum(_DIRECTION_SEGMENT_FRACTION * max_length_px, _MIN_DIRECTION_SEGMENT_PX)
    detected_columns = {
        "row": detected.index.to_numpy(),
        "time": detected.frame.map(scan_times).to_numpy(float),
        "is_doubtful": (detected.status == TrackStatus.DOUBTFUL.value).to_numpy(),
        "is_manual": (detected.status == TrackStatus.MANUAL.value).to_numpy(),
        **{name: detected[name].to_numpy() for name in _DETECTION_COLUMNS},
    }
    rows_by_track = detected.groupby("track").indices
    course = np.full((2, len(tracks)), np.nan)
    tip_angles_deg, sways = np.full((2, len(tracks)), np.nan)
    summary_rows = []
    for root, segment_px in zip(roots.to_dict("records"), segments_px, strict=True):
        rows = rows_by_track.get(root["track"], [])
        detections = {name: values[rows] for name, values in detected_columns.items()}
        notes: list[str] = []
        root["frames_used"] = len(rows)
        if len(rows):
            _add_detection_metrics(root, detections, scan_times, notes)
            _add_growth_metrics(root, detections, course, notes)
            _add_shape_metrics(root, detections["frame"], centerlines, segment_px, notes)
            if root["root_class"] != RootClass.LATERAL:
                root_centerlines = centerlines.get_centerlines(root["track"])
                movement = measure_tip_movement(
                    detections, root_centerlines, segment_px, units.has_times, scan_times.iloc[0]
                )
                tip_angles_deg[detections["row"]], sways[detections["row"]] = movement.tip_angles_deg, movement.sways
                root |= movement.summary
                if len(rows) > 1 and "period" not in root:
                    notes.append("No period: these frames show no regular sway of the tip.")
        else:
            notes.append("Nothing to measure: the root is not seen in these frames.")
        summary_rows.append({**root, "notes": " ".join(notes)})

    summary = pd.DataFrame(summary_rows, columns=list(_SUMMARY_QUANTITIES))
    summary = summary.astype(dict.fromkeys(("parent", "first_frame", "last_frame", "root_order"), "Int64"))
    summary = summary.astype(roots.dtypes[["track", "plant", "root_class"]].to_dict() | {"frames_used": int})
    summary = summary.assign(**measure_cylinders(summary.length, summary.diameter))
    summary["last_located_frame"] = summary.track.map(located.groupby("track").frame.max())
    sizes = tracks[["track", "frame"]].assign(length=course[0], diameter=detected.steady_diameter_px)
    smoothed = {f"length_{units.length_unit}": course[0] * (mm_per_px or 1.0)}
    smoothed[f"elongation_{units.speed_unit}"] = course[1] * units.get_conversion_factors()["speed"][1]
    smoothed |= {"tip_angle_deg": tip_angles_deg, f"sway_{units.length_unit}": sways * (mm_per_px or 1.0)}
    systems = measure_root_systems(summary, sizes, centerlines, scan_times, units)
    seeds, seed_findings = measure_germination(detected, [*seed_ids, *roots.plant], scan_times, units)
    return Analysis(
        kind="roots",
        units=units,
        tracks=tracks,
        summary=convert_to_output_units(summary, _SUMMARY_QUANTITIES, units),
        courses=build_time_course_table(tracks, smoothed, units),
        scans=pd.DataFrame({"frame": scan_times.index, "time_s": scan_times.to_numpy() if units.has_times else np.nan}),
        plants=systems.plants,
        seeds=seeds,
        diameter_classes=systems.diameter_classes,
        depth_bands=systems.depth_bands,
        curves=curves,
        findings=(*systems.findings, *seed_findings),
    )


def _compute_root_orders(roots: pd.DataFrame) -> pd.Series:
    """Return each root's number of ancestors, or NaN for a lateral whose parents lead to no main root."""
    orders = pd.Series(np.where(roots.root_class == RootClass.LATERAL.value, np.nan, 0), roots.track)
    parents = roots.parent.to_numpy(float, na_value=np.nan)
    while True:
        parent_orders = orders.reindex(parents).to_numpy()
        if not (is_new := orders.isna() & np.isfinite(parent_orders)).any():
            return orders.set_axis(roots.index)
        orders = orders.mask(is_new, parent_orders + 1)


def _normalize_root_tracks(table: pd.DataFrame, mm_per_px: float | None, floor_px: float) -> pd.DataFrame:
    table = table.sort_values(["track", "frame"], ignore_index=True)
    tracks = normalize_tracks_table(table, mm_per_px, floor_px)
    root_columns = table.reindex(columns=[*_HIERARCHY_COLUMNS, *ROOT_SIZE_COLUMNS, *_STEADY_SIZE_COLUMNS])
    is_lost = np.isnan(tracks.x_px.to_numpy())
    columns: dict[str, Any] = {
        "plant": root_columns.plant.fillna(1).astype(int),
        "root_class": root_columns.root_class.astype(str),
        "parent": root_columns.parent.astype("Int64"),
    }
    for image_name, steady_name in zip(ROOT_SIZE_COLUMNS, _STEADY_SIZE_COLUMNS, strict=True):
        image_sizes, steady_sizes = (root_columns[name].to_numpy(float) for name in (image_name, steady_name))
        if np.isnan(steady_sizes).all():
            steady_sizes = image_sizes
        for name, sizes in ((image_name, image_sizes), (steady_name, steady_sizes)):
            columns[name] = np.where(is_lost, np.nan, sizes.round(PIXEL_DECIMALS))
        columns[image_name.replace("_px", "_mm")] = (columns[steady_name] * (mm_per_px or np.nan)).round(6)
    return pd.concat([tracks, pd.DataFrame(columns)], axis=1)


def _add_detection_metrics(
    root: dict[str, Any], detections: Mapping[str, np.ndarray], scan_times: pd.Series, notes: list[str]
) -> None:
    first, last = detections["frame"][[0, -1]]
    root |= {"first_frame": first, "last_frame": last, "confidence": round(detections["confidence"].mean(), 3)}
    if len(diameters := detections["steady_diameter_px"][np.isfinite(detections["steady_diameter_px"])]):
        root["diameter"] = diameters[-1]
    if first > scan_times.index[0]:
        root["emergence"] = detections["time"][0]
    else:
        notes.append("No emergence time: the root is there in the first frame.")
    if last < scan_times.index[-1]:
        notes.append(f"Last seen in frame {last}, so it may have grown longer.")
    if doubtful_count := int(detections["is_doubtful"].sum()):
        notes.append(f"Doubtful in {doubtful_count} of {len(detections['frame'])} frames.")


def _add_growth_metrics(
    root: dict[str, Any], detections: Mapping[str, np.ndarray], course: np.ndarray, notes: list[str]
) -> None:
    """Also write the fitted lengths and rates into `course`, (2, rows of the tracks table)."""
    is_used = np.isfinite(detections["steady_length_px"])
    is_used[is_used] = compute_distinct_time_mask(detections["time"][is_used])
    if not is_used.any():
        notes.append("No length or elongation: the table has no length_px, and a tip's travel is not growth.")
        return
    times = detections["time"][is_used]
    growth = fit_growth(times, detections["steady_length_px"][is_used], detections["is_manual"][is_used])
    course[:, detections["row"][is_used]] = growth.lengths, growth.rates
    root["length"] = growth.lengths[-1]
    if len(times) == 1:
        notes.append("No elongation rate: that takes two frames.")
        return
    root["mean_elongation"] = growth.mean_rate
    root["max_elongation"] = max(growth.rates.max(), root["mean_elongation"])
    if root["root_class"] != RootClass.LATERAL:
        root |= compute_mean_elongation_interval(times, growth, detections["is_manual"][is_used])


def _add_shape_metrics(
    root: dict[str, Any], frames: np.ndarray, centerlines: CenterlineIndex, segment_px: float, notes: list[str]
) -> None:
    centerline_frames = np.intersect1d(frames, centerlines.get_frames(root["track"]), assume_unique=True)
    if not len(centerline_frames):
        notes.append("No angles: the root has no centre line, which comes from curves.csv.")
        return
    centerline = centerlines.get_centerline(root["track"], centerline_frames[-1])
    length = compute_arc_lengths(centerline)[-1]
    root["tip_angle_to_vertical_deg"] = compute_angle_between_deg(
        compute_chord(centerline, length - segment_px, length), _DOWN
    )
    if root["root_class"] != RootClass.LATERAL:
        return
    if pd.isna(root["parent"]) or not len(parent_frames := centerlines.get_frames(root["parent"])):
        notes.append("No position or insertion angle: the parent has no centre line.")
        return
    # If the parent was lost before this root emerged, its nearest centerline is the best one available.
    common_frames = np.intersect1d(centerline_frames, parent_frames, assume_unique=True)
    frames = common_frames if len(common_frames) else centerline_frames[:1]
    frames = frames[np.linspace(0, len(frames) - 1, min(len(frames), _INSERTION_SAMPLE_COUNT)).astype(int)]
    nearest_parent_frames = parent_frames[np.abs(parent_frames - frames[:, None]).argmin(axis=1)]
    insertions = []
    for frame, parent_frame in zip(frames.tolist(), nearest_parent_frames.tolist(), strict=True):
        lateral = centerlines.get_centerline(root["track"], frame)
        insertions.append(
            _measure_insertion(lateral, centerlines.get_centerline(root["parent"], parent_frame), segment_px)
        )
    root["position_along_parent"], root["insertion_angle_to_parent_deg"] = np.median(insertions, axis=0)


def _measure_insertion(lateral: np.ndarray, parent: np.ndarray, segment_px: float) -> tuple[float, float]:
    """Return the arc length on `parent` at which `lateral` starts, and the angle between them in degrees."""
    position_px = project_onto_polyline(parent, lateral[0])[0]
    parent_direction = compute_chord(parent, position_px - segment_px, position_px + segment_px)
    return position_px, compute_angle_between_deg(compute_chord(lateral, 0, segment_px), parent_direction)
