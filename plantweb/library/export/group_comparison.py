"""Compare the plants of stored recordings by group, from their cached summaries."""

import base64
import hashlib
import threading
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from plantweb.comparison.exclusions import ExcludedRecording
from plantweb.comparison.groups import GROUPING_FACTORS, Comparison, GroupBy, compare_plants
from plantweb.comparison.traits import PlantWarning, list_time_course_columns, list_trait_columns
from plantweb.library.review.approval import Review
from plantweb.library.review.manager import ReviewManager
from plantweb.library.review.summaries import RecordingSummary, load_recording_summaries
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import RecordingKind
from plantweb.model.recording import Clip
from plantweb.model.tracks import CameraView, ProgressCallback

DEFAULT_REVIEW_STATES = ("approved", "open")  # what a comparison and its files include without a filter
_RECORDING_COLUMNS = ["recording", "recording_id", "review", "sha256", "side_px"]

# The Compare page requests the same comparison on every interaction and for every download. For a class of thirty,
# computing it costs about 20 times as much as a cache hit. It spans recordings, so it is not in the analysis cache.
_comparison_cache: LRUCache[Hashable, Comparison] = LRUCache(4)
_comparison_cache_lock = threading.Lock()


def compare_stored_recordings(
    library: ReviewManager,
    recordings: Iterable[Recording],
    kind: RecordingKind,
    *,
    genotypes: Collection[str] = (),
    treatments: Collection[str] = (),
    states: Collection[str] = (),
    by: GroupBy = "both",
    view: CameraView | None = None,
    progress: ProgressCallback | None = None,
) -> Comparison:
    """Compare the plants of the `recordings` that are of `kind`. Callers must not modify the result.

    `states` filters by review state; by default only returned recordings are excluded. The other filters are those
    of `compare_plants`. `progress` counts the recordings whose summaries are not cached.
    """
    reviews, states = library.get_all_reviews(), states or DEFAULT_REVIEW_STATES
    recordings_by_id = {
        recording.id: recording for recording in recordings if recording.setup.kind == kind and recording.id in reviews
    }
    # The order decides which of two copies of a file is included, so it must not depend on the caller's order.
    recordings = sorted(recordings_by_id.values(), key=lambda recording: (recording.created_at, recording.id))[::-1]
    revisions = tuple((recording, SummaryFile(recording, reviews[recording.id][0])) for recording in recordings)
    # A job that fails or is canceled changes no revision, but it changes the reason for an exclusion.
    job_rows = library.database.fetch_rows("SELECT recording, state FROM jobs")
    job_states = tuple((id, state) for id, state in job_rows if id in recordings_by_id)
    key = revisions, job_states, kind, tuple(genotypes), tuple(treatments), tuple(states), by, view
    with _comparison_cache_lock:
        if comparison := _comparison_cache.get(key):
            return comparison
    summaries = load_recording_summaries(library, recordings, reviews, progress)
    tables = _concatenate_summaries(summaries, kind, states)
    comparison = compare_plants(kind, *tables, genotypes=genotypes, treatments=treatments, by=by, view=view)
    if not any(summary.has_failed for _, _, summary in summaries):
        with _comparison_cache_lock:
            _comparison_cache[key] = comparison
    return comparison


def compute_comparison_digest(comparison: Comparison) -> str:
    """Return a hash that changes with the compared plants' labels, values or review states, or the exclusions."""
    rows = [table.to_numpy(object).tolist() for table in (comparison.plants, comparison.left_out)]
    return hashlib.sha256(ascii(rows).encode()).hexdigest()


def add_student_names(comparison: Comparison, student_name_by_recording_id: Mapping[str, str]) -> Comparison:
    """Prefix each recording's name with its student's, since a whole class may upload files named IMG_0001."""

    def add_prefixes(table: pd.DataFrame) -> pd.DataFrame:
        students = table.recording_id.map(student_name_by_recording_id).fillna("").astype(str)
        prefixed_names = students + " · " + table.recording.astype(str)
        return table.assign(recording=table.recording.where(students == "", prefixed_names))

    return replace(comparison, plants=add_prefixes(comparison.plants), left_out=add_prefixes(comparison.left_out))


def _concatenate_summaries(
    summaries: Iterable[tuple[Recording, Review, RecordingSummary]], kind: RecordingKind, states: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[ExcludedRecording], list[tuple[int, PlantWarning]]]:
    """Return the plants, time courses, excluded recordings and warnings in the format of `compare_plants`."""
    course_columns = list_time_course_columns(kind)
    plant_rows: list[list[Any]] = []
    course_arrays, plant_indices = [np.empty((0, len(course_columns)))], [np.empty(0, int)]
    excluded_recordings, warnings = [], list[tuple[int, PlantWarning]]()
    name_sets_by_sha256: dict[str, list[set[str]]] = {}
    for recording, review, summary in summaries:
        if review.state not in states:
            if review.state == "returned":
                excluded_recordings.append(_describe_exclusion(recording, summary, "A reviewer has returned it."))
        elif summary.exclusion_reason:
            excluded_recordings.append(_describe_exclusion(recording, summary, summary.exclusion_reason))
        else:
            values = np.frombuffer(base64.b64decode(summary.time_courses_base64), "<f4")
            course_arrays.append(values.reshape(-1, len(course_columns)))
            plant_numbers = [row[0] for row in summary.trait_rows]
            plant_indices.append(len(plant_rows) + np.searchsorted(plant_numbers, course_arrays[-1][:, 0]))
            for warning in map(PlantWarning._make, summary.plant_warnings):
                warnings.append((len(plant_rows) + plant_numbers.index(warning.plant), warning))
            clip = recording.clip
            content_key = _assign_content_key(clip, name_sets_by_sha256)
            recording_cells = [recording.title, recording.id, review.state, content_key, max(clip.width, clip.height)]
            plant_rows += [recording_cells + row for row in summary.trait_rows]
    plants = pd.DataFrame(plant_rows, columns=[*_RECORDING_COLUMNS, *list_trait_columns(kind)])
    courses = pd.DataFrame(np.concatenate(course_arrays).round(4), np.concatenate(plant_indices), course_columns)
    return plants, courses.astype({"plant": int, "frame": int}), excluded_recordings, warnings


def _assign_content_key(clip: Clip, name_sets_by_sha256: dict[str, list[set[str]]]) -> str:
    """Return a key that is equal for clips that share images, and record a new set of names in the dictionary.

    The separate series of one ZIP or linked directory have its hash, but no image in common.
    """
    if not clip.names:
        return clip.sha256
    name_sets = name_sets_by_sha256.setdefault(clip.sha256, [])
    index = next((index for index, names in enumerate(name_sets) if not names.isdisjoint(clip.names)), len(name_sets))
    if index == len(name_sets):
        name_sets.append(set(clip.names))
    return f"{clip.sha256}/{index}" if index else clip.sha256


def _describe_exclusion(recording: Recording, summary: RecordingSummary, reason: str) -> ExcludedRecording:
    """A recording without an analysis has the plants that are marked in its set-up."""
    setup = recording.setup
    if summary.is_tracked and not summary.has_failed:
        columns = list_trait_columns(setup.kind)
        labels = [{factor: row[columns.index(factor)] for factor in GROUPING_FACTORS} for row in summary.trait_rows]
    else:
        marks = setup.tips if setup.kind == "shoots" else setup.sources
        labels = [{"genotype": setup.genotype.strip(), "treatment": setup.treatment.strip()}] * len(marks)
    return ExcludedRecording(recording.title, recording.id, reason, labels)
