"""The functions that the server calls in worker processes, apart from those that render previews."""

import importlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from plantweb.corrections import RetrackingCorrection, TracingCorrection, deserialize_correction
from plantweb.errors import InputError
from plantweb.library.jobs.correction_queue import CorrectionJob
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.results import get_correction_result_path, get_result_path, load_result, save_result
from plantweb.library.storage.serialization import deserialize_tracking_request
from plantweb.library.storage.tip_proposals import get_tip_proposals_path, save_tip_proposals
from plantweb.media.loader import open_frames
from plantweb.media.unreadable import TolerantFrames
from plantweb.model.analysis import Analysis
from plantweb.model.recording import Clip
from plantweb.model.tracks import Point, ProgressCallback, TargetKind, Tracking
from plantweb.pipeline import retrack, root_tracing, track
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.pipeline.inputs import open_recording_frames
lazy from plantweb.apex import detection, tracker
lazy from plantweb.plots.overlay import write_overlay_video
lazy from plantweb.roots.source_detection import detect_root_sources


@dataclass(frozen=True)
class _RetrackingFields:
    """The fields of a history entry that `review.keyframes.build_retracking_fields` adds for the tracker."""

    neighbors: tuple[Point, ...] = ()
    target_kind: TargetKind = "auto"


type _Coordinate = Annotated[float, msgspec.Meta(gt=-(2**31), lt=2**31)]


@dataclass(frozen=True)
class _TracingFields:
    """The field of a history entry that `review.root_redrawing.build_redrawing_fields` adds."""

    centerline: tuple[tuple[_Coordinate, _Coordinate], ...] = ()


def import_decoders() -> None:
    """Import the modules that inspect and preview recordings, so that the first request starts without delay."""
    for module_name in ("plantweb.pipeline.inputs", "plantweb.library.previews.renderer"):
        importlib.import_module(module_name)


def load_tracker_model() -> None:
    """Load the shoot tracker and its network, so that the first job starts without delay."""
    tracker.preload_apex_network()


def run_tracking_job(recording: Recording, progress: ProgressCallback) -> None:
    """Track `recording` with its setup, and save the result under its tracking key."""
    recording.check_source_unchanged()
    tracking = track.track_input(
        recording.source,
        recording.setup,
        progress,
        recording.rig_image_path,
        recording.clip,
        recording.weights_path,
        recording.tracing_path,
    )
    _save_job_result(
        recording, tracking, get_result_path(recording, compute_tracking_key(recording.clip, recording.setup))
    )


def run_correction_job(recording: Recording, job: CorrectionJob, progress: ProgressCallback) -> None:
    """Track from the job's correction, and save the result under the number of its history entry."""
    correction = deserialize_correction({**json.loads(job.body), "kind": job.kind})
    setup = deserialize_tracking_request(job.request, recording.setup)
    weights_path = replace(recording, setup=setup).weights_path
    if isinstance(correction, TracingCorrection):
        vertices = _decode_job_fields(job, _TracingFields).centerline
        result = load_result(get_result_path(recording, job.result_key))
        centerline = np.array(vertices) if vertices else None
        tracking = root_tracing.trace_root_correction(
            recording.open_frames(), result, correction, centerline, progress, weights_path
        )
    else:
        assert isinstance(correction, RetrackingCorrection)
        fields = _decode_job_fields(job, _RetrackingFields)
        setup = replace(setup, keyframes=(fields.neighbors,), target_kinds=(fields.target_kind,))
        tracking = retrack.track_from_correction(recording.open_frames(), setup, correction, progress, weights_path)
    _save_job_result(recording, tracking, get_correction_result_path(recording, job.entry_number))


def run_tip_search_job(recording: Recording, progress: ProgressCallback) -> None:
    """Detect the moving tips of `recording`, and save them as its proposed tips."""
    save_tip_proposals(
        detection.detect_moving_tips(TolerantFrames(recording.open_frames()), progress=progress),
        get_tip_proposals_path(recording),
    )


def run_source_search(
    source: Path,
    clip: Clip,
    crop: tuple[int, int, int, int] | None,
    rig_image_path: Path | None,
    weights_path: Path | None,
) -> tuple[Point, ...]:
    """Return the plant sources detected in the root series at `source`, within `crop` (left, top, right, bottom)."""
    return detect_root_sources(
        open_recording_frames(source, clip),
        reference=open_frames(rig_image_path) if rig_image_path else None,
        crop=crop,
        weights_path=weights_path,
    )


def write_recording_overlay(
    path: Path, recording: Recording, analysis: Analysis, camera: np.ndarray, progress: ProgressCallback
) -> None:
    """Write the overlay video to `path`. `camera` holds the affine transforms, with shape (frames, 2, 3)."""
    write_overlay_video(path, recording.open_frames(), analysis, camera, progress)


def _decode_job_fields[Fields](job: CorrectionJob, fields_type: type[Fields]) -> Fields:
    try:
        return msgspec.json.decode(job.body, type=fields_type)
    except msgspec.ValidationError as error:
        raise InputError(f"The stored correction is invalid ({error}), so undo it and make it again.") from error


def _save_job_result(recording: Recording, tracking: Tracking, path: Path) -> None:
    recording.check_source_unchanged()  # or a result of changed images would be stored under the old key
    save_result(tracking, path)
