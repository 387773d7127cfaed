"""Per-recording summaries for the review queue and the group comparison.

Each is cached in the recording's summary file, so that listing many recordings does not analyze them all.
"""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pandas as pd

from plantweb.comparison.traits import PLANT_LABEL_COLUMNS, build_plant_time_courses, build_trait_table
from plantweb.corrections import Correction
from plantweb.diagnostics import replace_log_path, report_error
from plantweb.library.jobs.queue import describe_missing_result
from plantweb.library.review.approval import Review
from plantweb.library.review.manager import ReviewManager
from plantweb.library.review.omissions import compute_left_out_mask, describe_omissions
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import Analysis
from plantweb.model.tracks import ProgressCallback, TrackStatus
from plantweb.pipeline.findings import list_plant_warnings
from plantweb.report.findings_text import list_finding_messages

_SUMMARY_MEMBER_NAME = "summary.json"
_GENOTYPE_INDEX, _TREATMENT_INDEX = map(PLANT_LABEL_COLUMNS.index, ("genotype", "treatment"))  # in a trait row


@dataclass(frozen=True)
class ReviewQueueEntry:
    """A recording's row in the review queue."""

    recording: Recording
    is_tracked: bool
    review: Review
    doubtful_fraction: float  # of tips: those that are doubtful or, for shoots, undetected and not left out
    doubtful_frame_count: int  # the frames that have such a tip
    correction_count: int  # applied corrections only
    warnings: Sequence[str] = ()  # the messages of its quality warnings
    omissions: str = ""  # from `describe_omissions`
    plant_labels: Sequence[tuple[str, str]] = ()  # each plant's genotype and treatment


@dataclass(frozen=True, eq=False)
class RecordingSummary:
    """What the review queue and the comparison need from one recording's analysis."""

    is_tracked: bool = True
    has_failed: bool = False  # the analysis raised an exception; such a summary is never cached
    exclusion_reason: str = ""  # why its plants cannot be compared
    doubtful_fraction: float = 0.0
    doubtful_frame_count: int = 0
    correction_count: int = 0
    omissions: str = ""
    warnings: list[str] = field(default_factory=list)
    info_messages: list[str] = field(default_factory=list)
    plant_warnings: list[Any] = field(default_factory=list)  # the fields of each `PlantWarning`
    trait_rows: list[list[Any]] = field(default_factory=list)  # `build_trait_table`, sorted by plant
    # `build_plant_time_courses` as little-endian float32, which parses many times faster than JSON numbers.
    time_courses_base64: str = ""


def build_review_queue_entries(
    library: ReviewManager, recordings: Iterable[Recording], progress: ProgressCallback | None = None
) -> list[ReviewQueueEntry]:
    """Return an entry for each of `recordings`, in order. `progress` counts those that are not cached."""
    return [
        ReviewQueueEntry(
            recording,
            summary.is_tracked,
            review,
            summary.doubtful_fraction,
            summary.doubtful_frame_count,
            summary.correction_count,
            summary.warnings,
            summary.omissions,
            [(row[_GENOTYPE_INDEX], row[_TREATMENT_INDEX]) for row in summary.trait_rows],
        )
        for recording, review, summary in load_recording_summaries(
            library, recordings, library.get_all_reviews(), progress
        )
    ]


def load_recording_summaries(
    library: ReviewManager,
    recordings: Iterable[Recording],
    reviews: Mapping[str, tuple[int, Review]],
    progress: ProgressCallback | None,
) -> list[tuple[Recording, Review, RecordingSummary]]:
    """Return each recording with its review and summary, in order, omitting deleted recordings.

    `reviews` is the value of `get_all_reviews`. `progress` counts the summaries that are not cached.
    """
    tracked_ids = {id for (id,) in library.database.fetch_rows("SELECT DISTINCT recording FROM results")}
    recordings = [recording for recording in recordings if recording.id in reviews]
    summaries, uncached_recordings = {}, []
    for recording in recordings:
        if recording.id not in tracked_ids:
            summaries[recording.id] = _build_untracked_summary(library, recording)
        elif summary := _read_cached_summary(SummaryFile(recording, reviews[recording.id][0])):
            summaries[recording.id] = summary
        else:
            uncached_recordings.append(recording)
    for done_count, recording in enumerate(uncached_recordings):
        if progress:
            progress(done_count, len(uncached_recordings))
        try:
            summaries[recording.id] = get_recording_summary(library, recording, reviews[recording.id][0])
        except Exception as error:  # one failure must not hide all the other recordings
            message = report_error(error, library.root, f"Measuring recording {recording.id} failed")
            summaries[recording.id] = RecordingSummary(
                has_failed=True, exclusion_reason=replace_log_path(message, None), doubtful_fraction=1.0
            )
    return [(recording, reviews[recording.id][1], summaries[recording.id]) for recording in recordings]


def get_recording_summary(library: ReviewManager, recording: Recording, revision: int) -> RecordingSummary:
    """Return the summary of `recording` at `revision`, computing and caching it if necessary."""
    summary_file = SummaryFile(recording, revision)
    if summary := _read_cached_summary(summary_file):
        return summary
    if (analysis := library.get_analysis(recording.id)) is None:
        return _build_untracked_summary(library, recording)
    corrections = library.list_corrections(recording.id)
    doubtful_frames = analysis.tracks.frame[_compute_doubtful_mask(analysis, corrections)]
    traits = build_trait_table(analysis).sort_values("plant")
    summary = RecordingSummary(
        exclusion_reason=" ".join(_iter_exclusion_reasons(analysis)),
        doubtful_fraction=len(doubtful_frames) / max(len(analysis.tracks), 1),
        doubtful_frame_count=doubtful_frames.nunique(),
        correction_count=len(corrections),
        omissions=describe_omissions(recording, corrections),
        warnings=list_finding_messages(analysis, "warning"),
        info_messages=list_finding_messages(analysis, "info"),
        plant_warnings=list_plant_warnings(analysis, traits),
        trait_rows=traits.to_numpy(object).tolist(),
        time_courses_base64=base64.b64encode(build_plant_time_courses(analysis).to_numpy("<f4").tobytes()).decode(),
    )
    summary_file.add_members({_SUMMARY_MEMBER_NAME: json.dumps(vars(summary)).encode()})
    return summary


def _build_untracked_summary(library: ReviewManager, recording: Recording) -> RecordingSummary:
    return RecordingSummary(is_tracked=False, exclusion_reason=describe_missing_result(library.database, recording))


def _read_cached_summary(summary_file: SummaryFile) -> RecordingSummary | None:
    try:
        return _parse_summary(summary_file)
    except KeyError:
        return None


# Opening the thirty ZIP files of a class would triple the CPU time of every refresh of the review queue.
@lru_cache(128)
def _parse_summary(summary_file: SummaryFile) -> RecordingSummary:
    """Raise KeyError for a missing summary, so that `lru_cache` does not cache the miss."""
    return RecordingSummary(**json.loads(summary_file.read_members([_SUMMARY_MEMBER_NAME])[_SUMMARY_MEMBER_NAME]))


def _compute_doubtful_mask(analysis: Analysis, corrections: Iterable[Correction]) -> pd.Series:
    """Return a mask of the rows of `analysis.tracks` that need review.

    Root tips routinely stop or become occluded, so an undetected tip counts only for shoots.
    """
    tracks = analysis.tracks
    is_undetected = tracks.status.isin(
        [TrackStatus.LOST, TrackStatus.INTERPOLATED] if analysis.kind == "shoots" else []
    )
    return (is_undetected & ~compute_left_out_mask(tracks, corrections)) | (tracks.status == TrackStatus.DOUBTFUL)


def _iter_exclusion_reasons(analysis: Analysis) -> Iterator[str]:
    # A single scan of roots needs no time.
    if not analysis.units.has_times and (analysis.kind == "shoots" or len(analysis.timeline) > 1):
        yield "It has no times, so its speeds are per frame."
    if analysis.labels.empty:
        yield "It has no plants."
