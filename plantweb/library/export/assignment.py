"""An assignment's two files: the table for marking, and the anonymous comparison for the class."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from plantweb.comparison.groups import GROUPING_FACTORS, Comparison, compare_plants
from plantweb.comparison.traits import (
    BOUNDING_BOX_COLUMNS,
    PLANT_LABEL_COLUMNS,
    TRAITS_BY_KIND,
    PlantWarning,
    list_time_course_columns,
    list_trait_columns,
)
from plantweb.library.classroom.assignments import AssignmentDefinition
from plantweb.library.classroom.roster import Student
from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.library.review.approval import Review
from plantweb.library.review.hand_in import compute_median_interval_s, get_hand_in_stage
from plantweb.library.review.manager import ReviewManager
from plantweb.library.review.summaries import RecordingSummary, load_recording_summaries
from plantweb.library.storage.recordings import Recording
lazy from plantweb.plots.groups import build_group_charts
lazy from plantweb.report.comparison import render_comparison_report

_ANONYMOUS_WARNING = "A quality check failed. Its student and the reviewers can see which."
_LEADING_COLUMNS = ["student", "status", "recording", "recording_id"]
_OMITTED_TRAIT_COLUMNS = {*BOUNDING_BOX_COLUMNS, "length_unit", "experiment"}
_TRAILING_COLUMNS = [
    *("mm_per_px", "interval_s", "corrections", "left_out", "warnings"),
    *("handed_in_at", "reviewer", "review_note"),
]

# With the comparison that each report shows. `compare_stored_recordings` returns that same object until it is outdated.
_report_cache: LRUCache[AssignmentDefinition, tuple[Comparison, bytes]] = LRUCache(2)
_report_cache_lock = threading.Lock()


def build_marking_table(
    library: ReviewManager,
    definition: AssignmentDefinition,
    recordings: Sequence[Recording],
    students: Iterable[Student],
) -> pd.DataFrame:
    """Return a row per student and plant. A student or a recording without a measured plant has one row."""
    owners = {recording.owner for recording in recordings}
    rows = [{"student": student.name, "status": "not uploaded"} for student in students if student.id not in owners]
    for recording, review, summary in load_recording_summaries(library, recordings, library.get_all_reviews(), None):
        rows += _iter_recording_rows(recording, review, summary)
    rows.sort(key=lambda row: row["student"].casefold())
    trait_columns = [column for column in list_trait_columns(definition.kind) if column not in _OMITTED_TRAIT_COLUMNS]
    table = pd.DataFrame(rows, columns=[*_LEADING_COLUMNS, *trait_columns, *_TRAILING_COLUMNS])
    return table.astype({"plant": "Int64", "corrections": "Int64"})


def _iter_recording_rows(recording: Recording, review: Review, summary: RecordingSummary) -> Iterator[dict[str, Any]]:
    recording_cells = {
        "student": recording.student,
        "status": get_hand_in_stage(review),
        "recording": recording.title,
        "recording_id": recording.id,
        "mm_per_px": recording.setup.calibration.mm_per_px,
        "interval_s": compute_median_interval_s(recording),
        "corrections": summary.correction_count,
        "left_out": summary.omissions,
        "warnings": " ".join([summary.exclusion_reason, *summary.warnings]).strip(),
        "handed_in_at": review.handed_in_at and f"{review.handed_in_at:%Y-%m-%d %H:%M:%S}",
        "reviewer": review.author,
        "review_note": review.note,
    }
    for trait_row in summary.trait_rows or [[]]:
        yield dict(zip(list_trait_columns(recording.setup.kind), trait_row, strict=False)) | recording_cells


def render_anonymous_comparison(
    library: ReviewManager, definition: AssignmentDefinition, recordings: Iterable[Recording]
) -> bytes:
    """Render the comparison of those `recordings` that are handed in or approved, with nothing that names them."""
    stages = {id: get_hand_in_stage(review) for id, (_, review) in library.get_all_reviews().items()}
    recordings = [recording for recording in recordings if stages.get(recording.id) in ("handed in", "approved")]
    with _report_cache_lock:  # held throughout, because a whole class opens the report at once
        named = compare_stored_recordings(library, recordings, definition.kind, view=definition.view)
        cached = _report_cache.get(definition)
        if not cached or cached[0] is not named:
            cached = _report_cache[definition] = named, _render_anonymous_report(named, definition)
    return cached[1]


def _render_anonymous_report(named: Comparison, definition: AssignmentDefinition) -> bytes:
    """Compare again, from only computed values and the assignment's labels, so that no student's text is quoted."""
    kind, choices = definition.kind, definition.label_choices
    computed_columns = [
        column for column in list_trait_columns(kind) if column in named.plants and column not in PLANT_LABEL_COLUMNS
    ]
    # Sorted by value, since the stored order is that of the uploads.
    source = named.plants.sort_values([trait.column for trait in TRAITS_BY_KIND[kind]])
    plants = source[computed_columns].copy()
    for factor in GROUPING_FACTORS:
        plants[factor] = source[factor].where(source[factor].isin(choices.get(factor, ())), "")
    plant_numbers = np.arange(1, len(plants) + 1)
    recording_keys = pd.Series(source.recording_id.factorize()[0], source.index).astype(str)  # for confounding
    plants = plants.assign(
        recording="",
        recording_id=recording_keys,
        review=source.review,
        sha256=recording_keys,
        side_px=1,
        plant=plant_numbers,
        name=pd.array([f"Plant {number}" for number in plant_numbers], str),
        experiment=definition.experiment,
    )
    courses = named.courses[list_time_course_columns(kind)]
    courses = courses.assign(plant=plants.plant.reindex(courses.index).to_numpy())
    courses = courses.sort_values(["plant", "frame"])
    warnings = [
        (index, PlantWarning(plants.plant[index], _ANONYMOUS_WARNING, []))
        for index in source.index[source.warnings != ""]
    ]
    comparison = compare_plants(kind, plants, courses, plant_warnings=warnings, view=definition.view)
    metadata = {"Assignment": definition.title, "Pooled": "All that is handed in or approved, without names"}
    return render_comparison_report(comparison, build_group_charts(comparison), metadata, [], pd.DataFrame())
