"""The `measure` function, for a table of tracks from plantweb or from another program."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantweb.api.arguments import (
    DurationArgument,
    PointArgument,
    ScaleArgument,
    parse_bases_argument,
    parse_calibration_arguments,
    parse_scale_argument,
    validate_view,
)
from plantweb.api.scale import add_scale_finding
from plantweb.errors import InputError
from plantweb.files.paths import PathArgument
from plantweb.formats.plant_tracer.reader import PLANT_TRACER_IMPORT_NOTE
from plantweb.formats.table_reader import RawTable
from plantweb.formats.tracks_table import infer_table_scale, parse_table_view, parse_tracks_table, read_centerlines
from plantweb.media.hashing import compute_content_hash
from plantweb.metrics.columns import BASE_COLUMNS, POSITION_COLUMNS
from plantweb.metrics.roots.summary import measure_roots
from plantweb.metrics.shoots.summary import measure_shoots
from plantweb.model.analysis import Analysis, RecordingKind, attach_labels
from plantweb.model.calibration import Calibration, format_duration
from plantweb.model.camera_correction import restore_statuses, select_applicable_findings
from plantweb.model.experiments import Experiment
from plantweb.model.recording import Setup
from plantweb.model.tracks import CameraView, Point, TrackStatus
from plantweb.pipeline.analyze import analyse
from plantweb.pipeline.findings import apply_findings, select_unresolved_findings
from plantweb.pipeline.run_directory import (
    CLIP_METADATA_KEYS,
    check_output_directory,
    has_matching_tips,
    list_run_file_names,
    read_run_metadata,
    serialize_scan_table,
    write_run_directory,
)
from plantweb.pipeline.table_import import import_points_table
from plantweb.pipeline.validation import validate_experiment
from plantweb.report.camera import build_table_camera_section
from plantweb.report.recording import render_analysis_report

# The fields that describe how a table of shoots was tracked, which are copied from the run.json beside it.
_TRACKED_SHOOT_FIELDS = ("tips", "keyframes", "target_kinds", "fixed_point", "method", "weights", "unet")
_NO_IMAGE_MESSAGE = (
    "A table has no image to find a scale in, and no run.json beside this one has a found scale: "
    "give the scale as a number, or track the recording with --mm-per-px auto."
)

BasePoints = tuple[Point | None, ...]
MeasurementResult = tuple[Analysis, Setup, dict[str, Any]]  # the dictionary is the metadata for run.json


def measure(
    tracks: PathArgument | pd.DataFrame,
    *,
    bases: Iterable[PointArgument | None] = (),
    view: CameraView | None = None,
    stabilise: bool = True,
    mm_per_px: ScaleArgument | None = None,
    interval: DurationArgument | None = None,
    duration: DurationArgument | None = None,
    experiment: Experiment | None = None,
    out: PathArgument | None = None,
) -> Analysis:
    """Measure a CSV file, an XLSX workbook or a DataFrame: an export of Plant Tracer's, or any table with at least
    the columns track, frame, x_px and y_px (y down).

    What is not given comes from the table's other columns, and labels from its run's run.json beside the file.
    `bases` go to the tracks in rising order of their numbers. A table with a root_class is one of roots.
    `stabilise=False` measures a table of shoots in x_px and y_px, without its camera correction.
    `mm_per_px="auto"` takes the scale that its run found in the images.
    Centre lines are read from a curves.csv beside the file. Raises `InputError` for input that cannot be used.
    """
    given_mm_per_px, is_scale_automatic = parse_scale_argument(mm_per_px)
    calibration = parse_calibration_arguments(given_mm_per_px, interval, duration)
    marked_bases = parse_bases_argument(bases)
    source = tracks if isinstance(tracks, pd.DataFrame) else Path(tracks)
    raw_table = RawTable.read(source)
    if raw_table.is_plant_tracer_export:
        if is_scale_automatic:
            raise InputError(_NO_IMAGE_MESSAGE)
        analysis, setup, run_metadata = _measure_plant_tracer_export(
            raw_table, marked_bases, view, calibration, stabilise
        )
    else:
        analysis, setup, run_metadata = _measure_tracks_table(
            raw_table.require_point_columns(),
            source,
            marked_bases,
            view,
            calibration,
            stabilise,
            is_scale_automatic,
            experiment,
        )
    setup = replace(setup, experiment=experiment or setup.experiment)
    validate_experiment(setup)
    analysis = replace(analysis, experiment=setup.experiment)
    if proposals := run_metadata.get("scale_proposals"):
        analysis = add_scale_finding(analysis, proposals, is_automatic=is_scale_automatic)
    if calibration.duration_s and len(timeline := analysis.timeline) > 1:
        # A truncated table cannot be detected, so state the interval that the duration implies.
        frame_span, duration_s = np.ptp(_get_capture_steps(timeline.frame, run_metadata)), np.ptp(timeline.time_s)
        remark = f"That duration makes one frame every {format_duration(duration_s / frame_span)}."
        analysis = replace(analysis, remarks=(*analysis.remarks, remark))
    if out is not None:
        path = source if isinstance(source, Path) else None
        check_output_directory(Path(out), list_run_file_names(analysis.kind), path)
        name = path.name if path else "Tracks"
        run_metadata |= {
            "input": name,
            "sha256": path and compute_content_hash(path),
            "labels": analysis.labels.to_dict("records"),
        }
        camera_section = build_table_camera_section(analysis, setup) if analysis.kind == "shoots" else None
        report_html = render_analysis_report(analysis, name, camera_section=camera_section)
        write_run_directory(Path(out), analysis, report_html, setup, run_metadata)
    return analysis


def _measure_plant_tracer_export(
    raw_table: RawTable, marked_bases: BasePoints, view: CameraView | None, calibration: Calibration, stabilise: bool
) -> MeasurementResult:
    """Measure a Plant Tracer export the way the app does, as a recording without images."""
    table = import_points_table(raw_table, name="", sha256="")
    clip, table_setup = table.clip, table.setup
    if calibration.mm_per_px and not table.marker_tracks.has_true_pixel_scale:
        raise InputError("The table is in millimetres and has no ruler's markers, so leave the scale out.")
    _validate_base_count(marked_bases, len(table_setup.tips))
    if table.marker_tracks.is_y_flipped and (base := next(filter(None, marked_bases), None)):
        raise InputError(
            f"The base {base.x:g},{base.y:g} has y down, but the table has y up and no reliable frame height: "
            "add the base to the table as a marker named Base, or upload the table and mark it in the app."
        )
    exported_end = calibration.duration_s and raw_table.get_metadata_number("metadata", "trim_end_frame")
    if exported_end and exported_end >= clip.frames and clip.card_start is None:
        raise InputError(
            f"The table ends at frame {clip.frames - 1} but was exported up to frame {exported_end:g}, so a duration "
            "could be that of its rows or of the whole recording: give the time between frames instead."
        )
    time_calibration = calibration if calibration.interval_s or calibration.duration_s else table_setup.calibration
    setup = replace(
        table_setup,
        bases=tuple(base or table_base for base, table_base in zip_longest(marked_bases, table_setup.bases)),
        view=validate_view(view or table_setup.view),
        is_stabilized=bool(stabilise),
        calibration=replace(time_calibration, mm_per_px=calibration.mm_per_px or table_setup.calibration.mm_per_px),
    )
    analysis = analyse(table.tracking, clip, setup, table.labels)
    run_metadata = {name: getattr(clip, name) for name in CLIP_METADATA_KEYS}
    return replace(analysis, remarks=(PLANT_TRACER_IMPORT_NOTE, *table.marker_tracks.remarks)), setup, run_metadata


def _measure_tracks_table(
    raw_table: RawTable,
    source: Path | pd.DataFrame,
    marked_bases: BasePoints,
    view: CameraView | None,
    calibration: Calibration,
    stabilise: bool,
    is_scale_automatic: bool,
    experiment: Experiment | None,
) -> MeasurementResult:
    table = parse_tracks_table(raw_table, allow_rootless=True)
    kind: RecordingKind = "roots" if "root_class" in table else "shoots"
    if kind == "roots" and (marked_bases or view):
        raise InputError("This is a table of roots, which have no base or view, so leave those out.")
    if kind == "roots" and not stabilise:
        raise InputError("This is a table of roots, whose frames are always registered, so leave stabilisation on.")
    stored_setup, run_metadata = read_run_metadata(source, table)
    if table.empty and "scans" not in run_metadata:
        raise InputError("The table has no rows under its header, and no run.json beside it lists seeds and frames.")
    if is_scale_automatic:
        proposals = run_metadata.get("scale_proposals")
        if not (proposals and proposals.automatic_mm_per_px):
            raise InputError(_NO_IMAGE_MESSAGE)
        calibration = replace(calibration, mm_per_px=proposals.automatic_mm_per_px)
    if kind == "shoots":
        view = view or parse_table_view(raw_table)

    scale, floor_px = infer_table_scale(table.drop(columns="x_mm", errors="ignore") if calibration.mm_per_px else table)
    if table.empty or (scale and np.isclose(scale, stored_setup.calibration.mm_per_px or 0, rtol=1e-4, atol=0)):
        scale = stored_setup.calibration.mm_per_px  # the same scale with all its digits, or the only one
    if "height" in run_metadata:
        floor_px = run_metadata["height"] - 1
    if interval_s := calibration.compute_interval_s(*_get_frame_span(table, run_metadata)):
        table["time_s"] = _get_capture_steps(table.frame, run_metadata) * interval_s
    calibration = replace(calibration, mm_per_px=calibration.mm_per_px or scale)
    setup = Setup(kind=kind, bases=marked_bases, view=validate_view(view or stored_setup.view), calibration=calibration)
    setup = replace(setup, experiment=experiment or stored_setup.experiment)

    curves = _read_matching_centerlines(source, table)
    if kind == "shoots":
        setup = replace(
            setup,
            is_stabilized=bool(stabilise) and stored_setup.is_stabilized,
            **{name: getattr(stored_setup, name) for name in _TRACKED_SHOOT_FIELDS},
        )
        if not stabilise:
            table, curves = (rows.assign(steady_x_px=rows.x_px, steady_y_px=rows.y_px) for rows in (table, curves))
            table = restore_statuses(table, run_metadata.get("findings", ()), setup)
        analysis = measure_shoots(
            table,
            _resolve_base_positions(table, marked_bases),
            view=setup.view,
            mm_per_px=calibration.mm_per_px,
            floor_px=floor_px,
            curves=curves,
            remove_camera_shifts=setup.is_stabilized,
        )
    else:
        scan_times_s = _compute_scan_times(table, run_metadata, interval_s)
        seed_ids = run_metadata.get("labels", {}).keys()  # only run.json lists the seeds that did not germinate
        analysis = measure_roots(
            table,
            curves,
            scan_times_s,
            mm_per_px=calibration.mm_per_px,
            floor_px=floor_px,
            seed_ids=seed_ids,
            is_germination_assay=setup.experiment == "germination" and bool(seed_ids),
        )
        if "scans" in run_metadata:
            run_metadata["scans"] = serialize_scan_table(
                run_metadata["scans"].assign(time_s=run_metadata["scans"].frame.map(scan_times_s))
            )
    is_corrected = analysis.tracks.status == TrackStatus.MANUAL
    findings = select_unresolved_findings(run_metadata.get("findings", ()), analysis.tracks, is_corrected)
    analysis = apply_findings(analysis, select_applicable_findings(findings, setup))
    return attach_labels(analysis, run_metadata.get("labels", {})), setup, run_metadata


def _get_frame_span(table: pd.DataFrame, run_metadata: dict[str, Any]) -> tuple[int, int]:
    """Return the arguments of `Calibration.compute_interval_s`. Only plantweb's tables are known to count from 0."""
    if "frames" in run_metadata:
        last_frame = pd.Series([run_metadata.get("card_start", run_metadata["frames"]) - 1])
        return _get_capture_steps(last_frame, run_metadata)[0] + 1, run_metadata.get("table_start", 0)
    first = table.frame.min()
    return table.frame.max() - first + 1, first if "steady_x_px" in table else 0


def _get_capture_steps(frames: pd.Series, run_metadata: dict[str, Any]) -> pd.Series:
    """Return the number of intervals from frame 0 to each of `frames`, which is higher after a dropped frame."""
    if not (steps := run_metadata.get("capture_steps")):
        return frames
    if frames.max() >= len(steps):
        raise InputError(f"The run.json beside this table has no frame {frames.max()}, so restore it or move it away.")
    return frames.map(pd.Series(steps))


def _read_matching_centerlines(source: Path | pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Read the curves.csv beside `source`. Return no rows if its center lines do not end at the tips in `table`."""
    if isinstance(source, Path) and (path := source.with_name("curves.csv")).is_file():
        curves = read_centerlines(path)
        if has_matching_tips(table, curves.drop_duplicates(["track", "frame"], keep="last")):
            return curves
    return pd.DataFrame(columns=["track", "frame", *POSITION_COLUMNS], dtype=float)


def _compute_scan_times(table: pd.DataFrame, run_metadata: dict[str, Any], interval_s: float | None) -> pd.Series:
    """Return each scan's time in seconds, indexed by frame. Only run.json lists the scans before the first root."""
    times = table.reindex(columns=["frame", "time_s"]).groupby("frame").time_s.first()
    has_times = times.notna().any() or table.empty  # without rows, only run.json has times
    detected_frames = table.frame[table.x_px.notna() & (table.get("status") != TrackStatus.LOST.value)].unique()
    if "scans" in run_metadata:
        stored_scans = run_metadata["scans"].set_index("frame")
        readable_frames = stored_scans.index[
            ~stored_scans.unreadable & stored_scans.index.to_series().between(*run_metadata["kept_frames"])
        ]
        times = times.reindex(readable_frames.union(detected_frames))
        if has_times:
            times = times.fillna(stored_scans.time_s)
            has_times = times.notna().any()
    elif len(detected_frames):
        # A scan without any detection after the first root was unreadable or unusable; it is not a length of zero.
        times = times[times.index.isin(detected_frames) | (times.index < detected_frames.min())]
    if interval_s:
        return _get_capture_steps(times.index.to_series(), run_metadata) * interval_s
    if has_times and not (times := times.dropna()).is_monotonic_increasing:
        raise InputError(f"Frame {times.diff().idxmin()} has an earlier time_s than the frame before it.")
    return times


def _validate_base_count(marked_bases: Sequence[Point | None], shoot_count: int) -> None:
    if len(marked_bases) > shoot_count:
        raise InputError(f"There are {len(marked_bases)} bases for {shoot_count} shoots, so give at most one for each.")


def _resolve_base_positions(table: pd.DataFrame, marked_bases: Sequence[Point | None]) -> dict[int, np.ndarray]:
    """Return each track's base as (x, y) in stabilized pixels: the marked one, or else the table's."""
    table_bases = table.reindex(columns=["track", *BASE_COLUMNS]).groupby("track").first()
    _validate_base_count(marked_bases, len(table_bases))
    bases = dict(zip(table_bases.index, table_bases.to_numpy(), strict=True))
    tip_positions = table.reindex(columns=["x_px", "y_px", "steady_x_px", "steady_y_px"]).dropna()
    for track, base in zip(table_bases.index, marked_bases, strict=False):
        if base:
            # A table holds the camera motion only at the tip, so apply the same translation to the base.
            rows = tip_positions[table.track[tip_positions.index] == track]
            bases[track] = np.array([base.x, base.y])
            if len(rows):
                nearest = rows.to_numpy()[(table.frame[rows.index] - base.frame).abs().argmin()]
                bases[track] += nearest[2:] - nearest[:2]
    return bases
