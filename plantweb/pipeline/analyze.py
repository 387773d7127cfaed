"""Turn a tracker's result and its corrections into an `Analysis`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from plantweb.corrections import Correction
from plantweb.editing.apply import apply_corrections
from plantweb.editing.editable_tracks import EditableTracks
from plantweb.formats.rsml.writer import serialize_rsml
from plantweb.geometry.transforms import to_stabilized_px, to_xy_array
from plantweb.metrics.roots.summary import ROOT_SIZE_COLUMNS, measure_roots
from plantweb.metrics.shoots.stems import collect_stems
from plantweb.metrics.shoots.summary import measure_shoots
from plantweb.model.analysis import TABLE_NAMES_BY_KIND, Analysis, attach_labels
from plantweb.model.camera_correction import restore_statuses, select_applicable_findings, select_applied_camera
from plantweb.model.recording import Clip, Setup, compute_frame_times_s, get_trim_range
from plantweb.model.tracks import Tracking, TrackStatus
from plantweb.pipeline.findings import apply_findings, collect_recording_findings, merge_track_findings
from plantweb.pipeline.scan_table import describe_scans
from plantweb.pipeline.validation import validate_setup

_CHUNK_ROWS = 8192  # fits in the CPU cache, unlike a table of millions of points


def analyse(tracking: Tracking, clip: Clip, setup: Setup, corrections: Iterable[Correction] = ()) -> Analysis:
    """Correct, trim, stabilize, calibrate, measure and label a tracker's result.

    Raises InputError for a correction that is impossible after those before it.
    """
    editable = apply_corrections(tracking, clip, corrections)
    analysis = measure_corrected_tracks(editable, replace(setup, trim=editable.trim or setup.trim))
    return attach_labels(analysis, editable.labels, setup.genotype, setup.treatment)


def measure_corrected_tracks(editable: EditableTracks, setup: Setup) -> Analysis:
    """Trim, stabilize, calibrate and measure `editable`, and apply all findings. The result has no plant labels yet."""
    analysis = replace(_measure_tracks(editable, setup), experiment=setup.experiment)
    findings = collect_recording_findings(editable, *get_trim_range(editable.clip, setup))
    return apply_findings(analysis, select_applicable_findings(findings, setup))


def _measure_tracks(editable: EditableTracks, setup: Setup) -> Analysis:
    tracking, clip = editable.tracking, editable.clip
    table = select_trimmed_tips(tracking, clip, setup)
    times_s = compute_frame_times_s(clip, setup.calibration)
    table["time_s"] = np.nan if times_s is None else times_s[table.frame.to_numpy()]
    mm_per_px, floor_px = setup.calibration.mm_per_px, clip.height - 1
    camera = select_applied_camera(tracking, setup)
    curves = None if tracking.curves is None else _add_steady_columns(tracking.curves, camera)
    if setup.kind == "shoots":
        bases = _compute_steady_bases(camera, replace(setup, bases=editable.merge_bases(setup.bases)))
        analysis = measure_shoots(
            table,
            bases,
            view=setup.view,
            mm_per_px=mm_per_px,
            floor_px=floor_px,
            curves=curves,
            remove_camera_shifts=setup.is_stabilized,
        )
        return replace(analysis, sources=tracking.sources)
    assert curves is not None
    sizes = table.filter(ROOT_SIZE_COLUMNS).mul(tracking.pixel_sizes[table.frame.to_numpy(int)], axis=0)
    table = table.join(sizes.add_prefix("steady_"))
    first, last = get_trim_range(clip, setup)
    scans = pd.Series(np.nan if times_s is None else times_s, index=range(clip.frames)).loc[first:last]
    # A scan that is unusable for all roots is excluded like an unreadable one; it is not a length of zero.
    unusable = editable.unusable_frames.difference(table.frame[table.status != TrackStatus.LOST].unique())
    scans = scans.drop([*tracking.unreadable, *unusable], errors="ignore")
    analysis = measure_roots(
        table,
        curves,
        scans,
        mm_per_px=mm_per_px,
        floor_px=floor_px,
        seed_ids=editable.plant_ids,
        is_germination_assay=setup.is_germination_assay,
    )
    analysis = replace(analysis, turned=tracking.turned, unreadable=tracking.unreadable, sources=tracking.sources)
    return replace(analysis, remarks=tuple(describe_scans(analysis, clip)))


def measure_changed_tracks(
    editable: EditableTracks, setup: Setup, previous: EditableTracks, previous_analysis: Analysis
) -> Analysis:
    """Like `measure_corrected_tracks`, but reuse `previous_analysis` for the shoots that equal those in `previous`.

    `previous` must be another revision of the same result, measured with the same set-up.
    """
    changed = editable.find_changed_tracks(previous)
    if not changed and editable.hierarchy == previous.hierarchy:
        return previous_analysis
    if editable.is_roots or len(changed) == len(editable.hierarchy):
        return measure_corrected_tracks(editable, setup)
    changed_tracks = {track: edited_track for track, edited_track in editable.edited_tracks.items() if track in changed}
    new_analysis = (
        measure_corrected_tracks(replace(editable, hierarchy=changed, edited_tracks=changed_tracks), setup)
        if changed
        else previous_analysis
    )
    findings = merge_track_findings(previous_analysis.findings, new_analysis.findings, changed)
    if findings is None or (findings and previous.hierarchy.keys() - editable.hierarchy.keys()):
        return measure_corrected_tracks(editable, setup)

    def merge_table(name: str) -> pd.DataFrame:
        old, new = getattr(previous_analysis, name), getattr(new_analysis, name)
        parts = [_select_track_rows(new if track in changed else old, track) for track in sorted(editable.hierarchy)]
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True).infer_objects()

    tables = {name: merge_table(name) for name in TABLE_NAMES_BY_KIND["shoots"]}
    return replace(previous_analysis, findings=findings, **tables)


def _select_track_rows(table: pd.DataFrame, track: int) -> pd.DataFrame:
    """Return the rows of `track` in a table that is sorted by track."""
    return table.iloc[slice(*table.track.searchsorted([track, track + 1]))]


def select_trimmed_tips(tracking: Tracking, clip: Clip, setup: Setup) -> pd.DataFrame:
    """Return the rows within the trim range, with steady_x_px and steady_y_px added."""
    validate_setup(clip, setup, require_tips=False)
    rows = tracking.table[tracking.table.frame.between(*get_trim_range(clip, setup))]
    rows = restore_statuses(rows, (*clip.findings, *tracking.findings), setup)
    return _add_steady_columns(rows, select_applied_camera(tracking, setup))


def get_frame_centerlines(tracking: Tracking, setup: Setup, frame: int) -> dict[int, np.ndarray]:
    """Return each track's center line in `frame` as an (n, 2) array in that frame's pixels.

    A stem starts at its marked base, if it has one, as it does when it is measured.
    """
    if tracking.curves is None:
        return {}
    camera = select_applied_camera(tracking, setup)
    curves = _add_steady_columns(tracking.curves[tracking.curves.frame.to_numpy() == frame], camera)
    rows_by_track, bases = curves.groupby("track").indices, _compute_steady_bases(camera, setup)
    image_points, columns = curves[["x_px", "y_px"]].to_numpy(float), {name: curves[name].to_numpy() for name in curves}
    centerlines = {int(track): image_points[rows] for track, rows in rows_by_track.items()}
    for track in bases.keys() & centerlines.keys():
        for stem in collect_stems(columns, rows_by_track[track], np.array([frame]), bases[track]).image_points:
            centerlines[track] = to_xy_array(stem)
    return centerlines


def _compute_steady_bases(camera: np.ndarray, setup: Setup) -> dict[int, np.ndarray]:
    """Return the marked bases by track, in stabilized pixels. Bases left over in a root set-up are ignored."""
    marked = ((number, base) for number, base in enumerate(setup.bases, 1) if base and setup.kind == "shoots")
    return {number: to_stabilized_px(camera[base.frame], np.array([base.x, base.y])) for number, base in marked}


def select_background_frame(analysis: Analysis, setup: Setup) -> int:
    """Return the index of the frame behind the charts: the first tip's, or the last scan with roots."""
    if setup.kind == "shoots":
        return (setup.tips or analysis.sources)[0].frame
    return int(analysis.timeline.frame.max())


def serialize_recording_rsml(analysis: Analysis, clip: Clip, setup: Setup) -> bytes:
    """Return the content of roots.rsml for a recording of roots."""
    return serialize_rsml(analysis, setup.name or clip.sha256, clip.names, clip.height)


def _add_steady_columns(table: pd.DataFrame, camera: np.ndarray) -> pd.DataFrame:
    frames, points = table.frame.to_numpy(int), table[["x_px", "y_px"]].to_numpy(float)
    stabilized = np.empty((2, len(table)))
    for start in range(0, len(table), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        stabilized[:, chunk] = to_stabilized_px(camera.take(frames[chunk], axis=0), points[chunk]).T
    x, y = (pd.Series(values, table.index, copy=False) for values in stabilized)
    return table.assign(steady_x_px=x, steady_y_px=y)
