"""Measure each shoot's tip motion and stem shape, as docs/shoot-metrics.md defines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from plantweb.metrics.columns import (
    BASE_COLUMNS,
    PIXEL_DECIMALS,
    POSITION_COLUMNS,
    build_time_course_table,
    convert_to_output_units,
    normalize_tracks_table,
)
from plantweb.metrics.intervals import compute_interval, include_intervals, simulate_fit_errors
from plantweb.metrics.motion.cycle_metrics import (
    compute_lean_deg,
    compute_lean_gradient,
    compute_major_axes,
    measure_side_view_cycles,
    measure_top_view_cycles,
    summarize_orbits,
)
from plantweb.metrics.motion.kinematics import SmoothedTrajectory
from plantweb.metrics.motion.periodicity import NO_PERIOD_NOTES, NoPeriodReason, Oscillation
from plantweb.metrics.motion.sampling import SPARSE_FINDING, UNDERSAMPLED_FINDING
from plantweb.metrics.motion.tip_motion import TipMotion, analyze_tip_motion
from plantweb.metrics.outliers import compute_distinct_time_mask, compute_valid_mask
from plantweb.metrics.rhythm import RHYTHM_QUANTITIES, OscillationReplicates, measure_rhythm
from plantweb.metrics.shoots.geometry import GEOMETRY_FINDINGS, GeometryError, check_geometry
from plantweb.metrics.shoots.measurements import ShootMeasurements
from plantweb.metrics.shoots.shape import compute_curvature
from plantweb.metrics.shoots.stem_metrics import add_stem_metrics
from plantweb.metrics.shoots.stems import (
    StemCenterlines,
    build_stem_table,
    collect_stems,
    estimate_stem_base,
)
from plantweb.metrics.smoothing import SmootherSelector
from plantweb.metrics.splines import fit_slope
from plantweb.metrics.tropism import TROPISM_QUANTITIES
from plantweb.model.analysis import Analysis
from plantweb.model.calibration import Units
from plantweb.model.findings import Finding
from plantweb.model.tracks import CameraView, TrackStatus
from plantweb.workers.threads import map_in_threads

_ORBIT_QUANTITIES = {"direction": None, "axis_ratio": "number", "axis_angle_deg": "number"}
_SUMMARY_QUANTITIES = {
    **{"track": None, "view": None, "frames_used": None, "duration": "time"},
    **{"path_length": "length", **include_intervals({"mean_speed": "speed"}), "max_speed": "speed"},
    **{"displacement": "length", "rise_rate": "speed", **RHYTHM_QUANTITIES, "cycles": "number"},
    **{**include_intervals({"swing": "length", "circumnutation_angle": "angle"}), "lean_range_deg": "number"},
    **{"bend_angle_deg": "number", **TROPISM_QUANTITIES, "stem_length": "length"},
    **{**include_intervals({"elongation": "speed"}), "hook_angle": "angle", **_ORBIT_QUANTITIES},
    **dict.fromkeys(("start", "end", "max_speed_time", "stem_start", "stem_end"), "time"),
    **{"whole_cycles": "number", "notes": None},
}
_CYCLE_QUANTITIES = {
    **{"track": None, "cycle": None, "start_frame": None, "end_frame": None, "start": "time", "end": "time"},
    **{"period": "time", "swing": "length", "circumnutation_angle": "angle", **_ORBIT_QUANTITIES},
}
_TIME_COURSE_NAMES = ("x", "y", "sway", "speed", "lean", "bend", "length", "tip_angle", "hook_angle")
_DIRECTIONS = {1: "counterclockwise", -1: "clockwise"}
_CURVATURE_DECIMALS = 6  # per pixel
_FLIP_Y = np.array([1.0, -1.0])
# If the largest swing is this many times the smallest, the notes say that the median is not representative.
_VARIABLE_SWING_RATIO = 2


def measure_shoots(
    table: pd.DataFrame,
    bases: Mapping[int, np.ndarray],
    *,
    view: CameraView,
    mm_per_px: float | None,
    floor_px: float,
    curves: pd.DataFrame | None = None,
    remove_camera_shifts: bool = True,
) -> Analysis:
    """Measure every track. Heights are measured from the image row `floor_px`.

    `bases` holds the marked bases in steady pixels, by track. `curves` has the track, frame and `POSITION_COLUMNS`
    of each stem vertex, from base to tip. Without `remove_camera_shifts`, no abrupt step is subtracted as one.
    """
    tracks = normalize_tracks_table(table, mm_per_px, floor_px)
    for axis, name in enumerate(BASE_COLUMNS):
        coordinates = pd.Series({track: base[axis] for track, base in bases.items()}, dtype=float)
        tracks[name] = tracks.track.map(coordinates.round(PIXEL_DECIMALS))
    tracks["view"] = view  # stored, so that measuring the saved table gives the same result
    units = Units(mm_per_px, has_times=bool(tracks.time_s.notna().any()))
    curves = pd.DataFrame(columns=["track", "frame", *POSITION_COLUMNS], dtype=float) if curves is None else curves
    points = {name: curves[name].to_numpy() for name in ("frame", *POSITION_COLUMNS)}
    rows_by_track = curves.groupby("track").indices

    def measure_track(group: tuple[Any, pd.DataFrame]) -> ShootMeasurements:
        track, rows = group
        frames, base = rows.frame.to_numpy()[rows.x_px.notna()], rows[BASE_COLUMNS].to_numpy()[0]
        stems = collect_stems(points, rows_by_track.get(track, np.empty(0, int)), frames, base)
        return _measure_shoot(track, rows, stems, view, units.has_times, remove_camera_shifts)

    shoots = list(map_in_threads(measure_track, tracks.groupby("track")))
    course = {name: np.concatenate([shoot.courses[name] for shoot in shoots]) for name in _TIME_COURSE_NAMES}
    scale, speed_factor = mm_per_px or 1.0, units.get_conversion_factors()["speed"][1]
    smoothed = {
        "smooth_x_px": course["x"],
        "smooth_y_px": -course["y"],
        f"across_{units.length_unit}": course["x"] * scale,
        f"up_{units.length_unit}": (floor_px + course["y"]) * scale,
        f"sway_{units.length_unit}": course["sway"] * scale,
        f"speed_{units.speed_unit}": course["speed"] * speed_factor,
        "lean_deg": course["lean"],
        "bend_deg": course["bend"],
        f"stem_length_{units.length_unit}": course["length"] * scale,
        "tip_angle_deg": course["tip_angle"],
        "hook_angle_deg": course["hook_angle"],
    }
    courses = build_time_course_table(tracks, smoothed, units)
    summary = convert_to_output_units(
        [{**shoot.summary, "notes": " ".join(shoot.notes)} for shoot in shoots], _SUMMARY_QUANTITIES, units
    )
    cycles = convert_to_output_units([cycle for shoot in shoots for cycle in shoot.cycles], _CYCLE_QUANTITIES, units)
    return Analysis(
        kind="shoots",
        units=units,
        tracks=tracks,
        summary=summary,
        courses=courses,
        curves=_build_curve_table(shoots, units),
        cycles=cycles,
        view=view,
        findings=tuple(finding for shoot in shoots for finding in shoot.findings),
    )


def _build_curve_table(shoots: list[ShootMeasurements], units: Units) -> pd.DataFrame:
    table = build_stem_table({shoot.summary["track"]: shoot.stems for shoot in shoots})
    unit, factor = units.get_conversion_factors()["curvature"]
    curvature = np.concatenate(
        [
            compute_curvature(shoot.stems.steady_points) * (factor if shoot.has_valid_stems else np.nan)
            for shoot in shoots
        ]
    )
    table[f"curvature_{unit}"] = curvature.ravel().round(_CURVATURE_DECIMALS - int(np.log10(factor))) + 0.0
    return table


def _measure_shoot(
    track: int,
    rows: pd.DataFrame,
    stems: StemCenterlines,
    view: CameraView,
    has_times: bool,
    remove_camera_shifts: bool,
) -> ShootMeasurements:
    shoot = ShootMeasurements(stems, {name: np.full(len(rows), np.nan) for name in _TIME_COURSE_NAMES})
    times = rows["time_s" if has_times else "frame"].to_numpy(float)
    points = rows[["steady_x_px", "steady_y_px"]].to_numpy() * _FLIP_Y
    status = rows.status.to_numpy(object)
    is_used = np.isfinite(points[:, 0]) & np.isfinite(times)
    is_used[is_used] = compute_distinct_time_mask(times[is_used])
    is_used[is_used] = compute_valid_mask(times[is_used], points[is_used], status[is_used])
    shoot.summary = {"track": track, "view": view, "frames_used": int(is_used.sum())}
    _add_status_notes(shoot, status, is_used)
    if is_used.sum() < 2:
        shoot.notes.append("Nothing to measure: the tip was seen in fewer than two frames.")
        return shoot

    start_time = np.nanmin(times)
    times, points, frames = times[is_used], points[is_used], rows.frame.to_numpy()[is_used]
    has_stem, centerlines = np.isin(frames, stems.frames), stems.steady_points[np.isin(stems.frames, frames)]
    marked_base = rows[BASE_COLUMNS].to_numpy()[0]
    is_unmarked = bool(np.isnan(marked_base).any())
    base = None
    if view != "top" and (not is_unmarked or len(centerlines)):
        base = (estimate_stem_base(centerlines) if is_unmarked else marked_base) * _FLIP_Y
    selector, manual_mask = SmootherSelector(times), status[is_used] == TrackStatus.MANUAL
    # A traced stem or a camera offset shows that a tracker has already removed the camera's motion.
    is_stabilized = bool(len(centerlines) or (rows.steady_x_px - rows.x_px).abs().max() > 0)
    motion = analyze_tip_motion(
        selector, points, manual_mask, has_times=has_times, is_stabilized=is_stabilized or not remove_camera_shifts
    )
    trajectory = motion.trajectory
    oscillation = motion.oscillation if isinstance(motion.oscillation, Oscillation) else None
    _add_sampling_findings(shoot, motion, frames)
    errors = simulate_fit_errors(motion.series, trajectory.times)
    _add_path_metrics(shoot, trajectory, errors)
    geometry_error = None if base is None else check_geometry(trajectory, oscillation, base, not is_unmarked)
    if geometry_error:
        shoot.add_finding(GEOMETRY_FINDINGS[geometry_error])
        base = None
    samples = {"x": trajectory.points[:, 0], "y": trajectory.points[:, 1], "speed": trajectory.speed}
    if view == "side" and geometry_error != GeometryError.NOT_SIDE_VIEW:
        shoot.summary["rise_rate"] = 0.0 if trajectory.is_stationary else fit_slope(times, motion.points[:, 1])
    if base is not None:
        samples["lean"] = compute_lean_deg(trajectory, base)
        shoot.summary["lean_range_deg"] = np.ptp(samples["lean"][trajectory.observed])

    if oscillation:
        samples["sway"] = oscillation.axial_displacement
        shoot.summary |= measure_rhythm(times, motion.points, trajectory, oscillation)
        _add_cycle_metrics(shoot, trajectory, oscillation, view, base)
        if errors is not None:
            _add_oscillation_intervals(shoot, trajectory, oscillation, errors, view, base)
        bounds = np.interp(oscillation.cycle_bounds, times, frames).round().astype(int).tolist()
        for cycle, (start, end) in zip(shoot.cycles, bounds, strict=True):
            cycle |= {"start_frame": start, "end_frame": end}
    elif isinstance(motion.oscillation, NoPeriodReason):
        shoot.notes.append(NO_PERIOD_NOTES[motion.oscillation])
    for name, values in samples.items():
        shoot.courses[name][is_used] = trajectory.interpolate(times, values)
    if "max_speed" in shoot.summary:
        # The peak usually lies between two frames. The nearest one takes its value, so the chart reaches it.
        peak_time = trajectory.times[np.argmax(trajectory.speed * trajectory.observed)]
        nearest = np.abs(times - peak_time).argmin()
        shoot.courses["speed"][np.flatnonzero(is_used)[nearest]] = shoot.summary["max_speed"]
        shoot.summary["max_speed_time"] = times[nearest]

    if geometry_error:  # the stem starts at the same base, so its bend and length are invalid too
        return shoot
    if view == "top":
        shoot.notes.append("Top view: rise, lean, circumnutation angle, bend and length cannot be seen from above.")
        return shoot
    if base is None:
        shoot.notes.append("No lean or circumnutation angle: the stem's base was not marked or found.")
    elif is_unmarked:
        shoot.notes.append("The stem's base was found automatically.")
    stem_rows = np.flatnonzero(is_used)[has_stem]
    stem_selector = selector if has_stem.all() else SmootherSelector(times[has_stem])
    add_stem_metrics(shoot, stem_rows, stem_selector, centerlines, manual_mask[has_stem], trajectory, start_time)
    shoot.notes.append("Filmed from the side, so movement towards or away from the camera is not measured.")
    return shoot


def _add_status_notes(shoot: ShootMeasurements, status: np.ndarray, is_used: np.ndarray) -> None:
    if excluded_count := int((~is_used).sum()):
        shoot.notes.append(
            f"Left out {excluded_count} of {len(is_used)} frames, in which the tip was not seen reliably."
        )
    if doubtful_count := int((is_used & (status == TrackStatus.DOUBTFUL)).sum()):
        shoot.notes.append(
            f"Doubtful frames that fit the track and were counted: {doubtful_count}. Please look at them."
        )


def _add_sampling_findings(shoot: ShootMeasurements, motion: TipMotion, frames: np.ndarray) -> None:
    if len(shift_frames := frames[1:][motion.shift_mask]):
        listed = ", ".join(map(str, shift_frames[:5])) + (" and others" if len(shift_frames) > 5 else "")
        message = f"An abrupt jump at frame {listed} was taken for a camera shift, and is not counted as movement."
        shoot.add_finding(Finding("registration", message))
    if motion.is_undersampled:
        shoot.add_finding(UNDERSAMPLED_FINDING)
    elif motion.is_sparse:
        shoot.add_finding(SPARSE_FINDING)


def _add_path_metrics(shoot: ShootMeasurements, trajectory: SmoothedTrajectory, errors: np.ndarray | None) -> None:
    shoot.summary |= {"start": trajectory.times[0], "end": trajectory.times[-1]}
    shoot.summary["duration"] = trajectory.times[-1] - trajectory.times[0]
    shoot.summary["displacement"] = np.hypot(*(trajectory.points[-1] - trajectory.points[0]))
    if not trajectory.observed_duration:
        shoot.notes.append("No path or speed: the frames that show the tip are too far apart.")
        return
    mean_speed = trajectory.path_length / trajectory.observed_duration
    shoot.summary |= {
        "path_length": trajectory.path_length,
        "mean_speed": mean_speed,
        "max_speed": max(trajectory.max_speed, mean_speed),
    }
    if errors is not None:
        speeds = trajectory.compute_path_lengths(errors) / trajectory.observed_duration
        shoot.summary |= compute_interval("mean_speed", mean_speed, speeds - mean_speed)
    if not trajectory.observed.all():
        gap_fraction = max(1 - trajectory.observed.mean(), 0.01)
        shoot.notes.append(f"Path and speed leave out long gaps and sudden leaps, {gap_fraction:.0%} of the time.")


def _add_oscillation_intervals(
    shoot: ShootMeasurements,
    trajectory: SmoothedTrajectory,
    oscillation: Oscillation,
    errors: np.ndarray,
    view: CameraView,
    base: np.ndarray | None,
) -> None:
    replicates = OscillationReplicates(trajectory, oscillation, errors)
    shoot.summary |= replicates.compute_period_interval()
    gradients = {"swing": compute_major_axes(trajectory, oscillation) if view == "top" else oscillation.axis}
    if base is not None:
        gradients["circumnutation_angle"] = compute_lean_gradient(oscillation, base)
    for name, gradient in gradients.items() if shoot.cycles else ():
        shoot.summary |= replicates.compute_range_interval(
            name, np.array([row[name] for row in shoot.cycles]), gradient
        )


def _add_cycle_metrics(
    shoot: ShootMeasurements,
    trajectory: SmoothedTrajectory,
    oscillation: Oscillation,
    view: CameraView,
    base: np.ndarray | None,
) -> None:
    shoot.summary["cycles"] = round(shoot.summary["duration"] / oscillation.period, 2)
    cycles = (
        measure_top_view_cycles(trajectory, oscillation)
        if view == "top"
        else measure_side_view_cycles(trajectory, oscillation, base)
    )
    shoot.summary["whole_cycles"] = len(cycles)
    if not cycles:
        shoot.notes.append("No swing or angle: no whole cycle was seen.")
        return
    swings = [cycle["swing"] for cycle in cycles]
    shoot.summary["swing"] = np.median(swings)
    if max(swings) > _VARIABLE_SWING_RATIO * min(swings):
        shoot.notes.append("The swing changes a lot from cycle to cycle, so see the table “Each sway” too.")
    if len(cycles) <= shoot.summary["cycles"] - 2:
        shoot.notes.append(f"Swing and angle cover {len(cycles)} sways: the others were irregular or not seen whole.")
    if view == "side":
        shoot.summary["circumnutation_angle"] = np.median([cycle["circumnutation_angle"] for cycle in cycles])
    else:
        shoot.summary |= _build_orbit_columns(summarize_orbits(cycles))
        if shoot.summary["direction"] is None:
            shoot.notes.append("No direction: the tip swings to and fro, or changes its way round.")
        if np.isnan(shoot.summary["axis_angle_deg"]):
            shoot.notes.append("No axis angle: the orbit is nearly round, or its long axis turns.")
    for index, cycle in enumerate(cycles, 1):
        view_columns = _build_orbit_columns(cycle) if view == "top" else {}
        period = cycle["end"] - cycle["start"] if oscillation.timed_cycle_mask[index - 1] else np.nan
        shoot.cycles.append(
            {"track": shoot.summary["track"], "cycle": index, "period": period, **cycle, **view_columns}
        )


def _build_orbit_columns(orbit: Mapping[str, float]) -> dict[str, Any]:
    direction = _DIRECTIONS.get(int(orbit["rotation"]))
    return {"direction": direction, "axis_ratio": orbit["axis_ratio"], "axis_angle_deg": orbit["axis_angle_deg"]}
