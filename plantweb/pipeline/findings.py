"""Collect the quality findings of all stages, and apply them to an `Analysis`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from plantweb.comparison.traits import SOURCE_QUANTITY_BY_TRAIT, TRAITS_BY_KIND, PlantWarning
from plantweb.editing.editable_tracks import EditableTracks
from plantweb.formats.column_names import remove_unit_suffix
from plantweb.metrics.roots.root_system import empty_length_dependents
from plantweb.model.analysis import Analysis
from plantweb.model.findings import Finding, lower_statuses, merge_frame_ranges
from plantweb.model.recording import Clip
from plantweb.model.tracks import Tracking, TrackStatus

# More names than this do not fit in a sentence; `frame_ranges` has all the frames.
_MAX_LISTED_NAMES = 6
# A retracking repeats these checks for its own frames, but the result's frames and camera motion remain in use.
_RECORDING_CHECKS = ("input", "timeline", "registration")


def collect_recording_findings(editable: EditableTracks, first_frame: int, last_frame: int) -> list[Finding]:
    """Return the input's and the tracker's findings that still apply after the corrections and the inclusive trim."""
    tracking, clip = editable.original.tracking, editable.clip
    findings = [*clip.findings, *tracking.findings, *_iter_scan_findings(tracking, clip)]
    findings += _iter_added_root_findings(editable)
    retracking_findings = list(_iter_retracking_findings(editable, first_frame, last_frame))
    if not any(finding.tracks or finding.frame_ranges for finding in findings):
        return findings + retracking_findings
    table = editable.tracking.table
    table = table.loc[table.frame.between(first_frame, last_frame), ["track", "frame"]]
    is_corrected = np.zeros(len(table), bool)
    for track, row_indices in table.groupby("track").indices.items():
        if track in editable.edited_tracks:
            is_corrected[row_indices] = _compute_corrected_mask(editable, track)[table.frame.to_numpy()[row_indices]]
    findings = [finding for finding in findings if finding.compute_frame_mask([first_frame], [last_frame])[0]]
    return select_unresolved_findings(findings, table, is_corrected) + retracking_findings


def _iter_retracking_findings(editable: EditableTracks, first_frame: int, last_frame: int) -> Iterator[Finding]:
    """Yield the findings of each retracking, limited to the rows within the inclusive trim that it still supplies."""
    frames = np.arange(first_frame, last_frame + 1)
    for number, findings in enumerate(editable.retracking_findings, 1):
        for finding in (finding for finding in findings if finding.check not in _RECORDING_CHECKS):
            is_affected = finding.compute_frame_mask(frames, frames)
            for track, edited in editable.edited_tracks.items():
                rows = edited.rows[first_frame : last_frame + 1]
                if (is_open := is_affected & (rows["retracking_number"] == number) & ~rows["is_manual"]).any():
                    frame_ranges = merge_frame_ranges(frames[is_open]) if finding.frame_ranges else ()
                    yield replace(finding, tracks=(track,), frame_ranges=frame_ranges)


def _compute_corrected_mask(editable: EditableTracks, track: int) -> np.ndarray:
    """Return a mask of the frames in which a user has set the row of `track`, or had it tracked again."""
    rows = editable.get_rows(track)
    is_retracked = rows["status"] == TrackStatus.TRACKED.value
    if track in editable.original.hierarchy:
        is_retracked &= rows["x_px"] != editable.original.get_rows(track)["x_px"]
    return rows["is_manual"] | is_retracked | (rows["retracking_number"] > 0)


def select_unresolved_findings(
    findings: Iterable[Finding], table: pd.DataFrame, is_corrected: np.ndarray | pd.Series
) -> list[Finding]:
    """Return `findings` without the tracks that `table` lacks, and without the rows that a user has corrected.

    A finding about the input is a fact that no correction changes. So is one without frame ranges.
    """
    unresolved = []
    for finding in findings:
        is_affected = finding.compute_row_mask(table)
        is_open = is_affected
        if finding.is_warning and finding.frame_ranges and finding.check not in ("input", "timeline"):
            is_open = is_affected & ~np.asarray(is_corrected)
            if is_open.any() and (is_open != is_affected).any():
                finding = replace(finding, frame_ranges=merge_frame_ranges(table.frame[is_open]))
        if finding.tracks:
            if open_tracks := tuple(table.track[is_open].unique().tolist()):
                unresolved.append(replace(finding, tracks=open_tracks))
        elif is_open.any() or not is_affected.any():
            unresolved.append(finding)
    return unresolved


def apply_findings(analysis: Analysis, recording_findings: Sequence[Finding]) -> Analysis:
    """Return `analysis` with `recording_findings` before those of its metrics, and with every warning applied.

    A warning lowers the status of its rows, empties its quantities and adds its message to the notes.
    """
    metric_findings = (replace(finding, from_metrics=True) for finding in analysis.findings)
    findings = _sort_findings(dict.fromkeys([*recording_findings, *metric_findings]))
    analysis = replace(analysis, findings=findings, tracks=lower_statuses(analysis.tracks, findings))
    for finding in findings:
        if finding.is_warning and finding.quantities:
            analysis = _empty_quantities(analysis, finding)
        if finding.is_warning and (finding.quantities or finding.tracks):
            analysis = replace(analysis, summary=_append_note(analysis.summary, finding))
    return empty_length_dependents(analysis) if analysis.kind == "roots" else analysis


def merge_track_findings(
    previous: Sequence[Finding], new: Sequence[Finding], changed_tracks: Collection[int]
) -> tuple[Finding, ...] | None:
    """Combine the findings of an earlier analysis with the `new` ones of `changed_tracks`, measured on their own.

    Return None if a finding may depend on several tracks, so that all must be measured together.
    """
    shared, new_shared = ([finding for finding in findings if len(finding.tracks) != 1] for findings in (previous, new))
    if shared != new_shared or any(finding.tracks or finding.from_metrics for finding in shared):
        return None
    unchanged = [finding for finding in previous if finding.tracks and finding.tracks[0] not in changed_tracks]
    return _sort_findings([*unchanged, *new])


def list_plant_warnings(analysis: Analysis, traits: pd.DataFrame) -> list[PlantWarning]:
    """Return each warning once for every plant that it concerns. `traits` is the result of `build_trait_table`."""
    summary, is_empty = analysis.summary, traits.set_index("plant").isna()
    plant_numbers = summary.plant if analysis.kind == "roots" else summary.track
    emptied_by_key: dict[tuple[int, str], list[str]] = {}
    for finding in (finding for finding in analysis.findings if finding.is_warning):
        quantities = set(map(remove_unit_suffix, finding.quantities))
        columns = [
            trait.column
            for trait in TRAITS_BY_KIND[analysis.kind]
            if SOURCE_QUANTITY_BY_TRAIT.get(trait.column, remove_unit_suffix(trait.column)) in quantities
        ]
        for plant in plant_numbers[finding.compute_track_mask(summary.track)].unique().tolist():
            emptied = emptied_by_key.setdefault((plant, finding.message), [])
            emptied += [column for column in columns if is_empty.loc[plant, column] and column not in emptied]
    return [PlantWarning(*key, emptied) for key, emptied in emptied_by_key.items()]


def _sort_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (finding.from_metrics, finding.tracks)))


def _empty_quantities(analysis: Analysis, finding: Finding) -> Analysis:
    summary, courses, cycles, plants = analysis.summary, analysis.courses, analysis.cycles, analysis.plants
    is_affected_track = finding.compute_track_mask(summary.track)
    row_masks = {"summary": is_affected_track, "courses": finding.compute_row_mask(courses)}
    if len(cycles):
        is_affected_cycle = finding.compute_frame_mask(cycles.start_frame, cycles.end_frame)
        row_masks["cycles"] = finding.compute_track_mask(cycles.track) & is_affected_cycle
    if len(plants):
        is_affected_plant = np.isin(plants.plant, summary.plant[is_affected_track])
        row_masks["plants"] = is_affected_plant & finding.compute_frame_mask(plants.frame, plants.frame)
    quantities, tables = set(map(remove_unit_suffix, finding.quantities)), {}
    for table_name, row_mask in row_masks.items():
        table = getattr(analysis, table_name)
        columns = [
            name for name in table if remove_unit_suffix(name).removesuffix("_low").removesuffix("_high") in quantities
        ]
        tables[table_name] = table.assign(**{name: table[name].mask(row_mask) for name in columns})
    return replace(analysis, **tables)


def _append_note(summary: pd.DataFrame, finding: Finding) -> pd.DataFrame:
    lacks_note = finding.compute_track_mask(summary.track) & ~summary.notes.str.contains(finding.message, regex=False)
    return summary.assign(notes=summary.notes.mask(lacks_note, (summary.notes + f" {finding.message}").str.strip()))


def _iter_scan_findings(tracking: Tracking, clip: Clip) -> Iterator[Finding]:
    """Yield findings for the flipped frames, and for the unreadable ones that the result has no finding about."""
    if tracking.turned:
        message = f"Stored upside down, and turned: {_format_frame_names(tracking.turned, clip)}."
        yield Finding("input", message, "info", frame_ranges=merge_frame_ranges(tracking.turned))
    unreadable = np.array(tracking.unreadable, int)
    for finding in (*clip.findings, *tracking.findings):
        if finding.check == "input" and finding.frame_ranges:
            unreadable = unreadable[~finding.compute_frame_mask(unreadable, unreadable)]
    if len(unreadable):
        message = f"Unreadable, and left out: {_format_frame_names(unreadable.tolist(), clip)}."
        yield Finding("input", message, "info", frame_ranges=merge_frame_ranges(unreadable))


def _iter_added_root_findings(editable: EditableTracks) -> Iterator[Finding]:
    """Yield a warning for each drawn root that is older than the series, and whose first length is only inferred."""
    if not editable.is_roots:
        return
    excluded_frames = editable.unusable_frames.union(editable.original.tracking.unreadable)
    first_frame = next((frame for frame in range(editable.clip.frames) if frame not in excluded_frames), 0)
    for track in sorted(editable.hierarchy.keys() - editable.original.hierarchy.keys()):
        if editable.get_rows(track)["status"][first_frame] == TrackStatus.DOUBTFUL.value:
            message = (
                f"Root {track} has no elongation rate: it was drawn in a later frame, so its length in the first "
                "frame is unknown. Move its tip in that frame."
            )
            quantities = "mean_elongation", "max_elongation", "elongation", "total_elongation"
            yield Finding("sampling", message, tracks=(track,), quantities=quantities)


def _format_frame_names(frames: Sequence[int], clip: Clip) -> str:
    names = [clip.names[frame] if clip.names else f"frame {frame}" for frame in frames[:_MAX_LISTED_NAMES]]
    return ", ".join(names) + (f" and {len(frames) - len(names)} more" if len(frames) > len(names) else "")
