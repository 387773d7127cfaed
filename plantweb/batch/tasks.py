"""The functions that a batch calls in worker processes. Each takes a progress callback as its last argument."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plantweb.batch.summary import ensure_batch_summary
from plantweb.errors import InputError
from plantweb.library.service import Library
from plantweb.library.storage.linked_sources import compute_source_fingerprint
from plantweb.media.hashing import compute_content_hash
from plantweb.model.recording import Clip, Setup, has_interval
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.timeline import AmbiguousTimelineError, Assumption, SeveralSeriesError, TimelineOptions
from plantweb.model.tracks import Point, ProgressCallback, Tracking
from plantweb.pipeline import inputs, track
from plantweb.pipeline.inputs import hash_weights_file, open_recording_frames, validate_reference_image


class UnresolvedSource(NamedTuple):
    """A source whose timeline needs an assumption, unless a stored recording with its content already has one."""

    sha256: str
    message: str


def inspect_batch_recording(
    source: Path, source_fingerprint: str, setup: Setup, assumptions: tuple[Assumption, ...], progress: ProgressCallback
) -> Clip | UnresolvedSource:
    """Return the metadata of `source`. Raises InputError if it no longer matches `source_fingerprint`."""
    options = TimelineOptions(assumptions, has_interval=has_interval(setup.calibration))
    result: Clip | UnresolvedSource
    try:
        result = inputs.read_clip_metadata(source, setup.kind, options)
    except (AmbiguousTimelineError, SeveralSeriesError) as error:
        result = UnresolvedSource(compute_content_hash(source), str(error))
    _check_source_unchanged(source, source_fingerprint)
    return result


def search_batch_scale(source: Path, clip: Clip, progress: ProgressCallback) -> ScaleProposals:
    """Return the scales that the images of `source` suggest."""
    return inputs.read_scale_proposals(source, clip)


def track_batch_recording(
    source: Path,
    source_fingerprint: str,
    clip: Clip,
    setup: Setup,
    rig_path: Path | None,
    weights_path: Path | None,
    progress: ProgressCallback,
) -> tuple[tuple[Point, ...], Tracking]:
    """Track `source`, and return the marked or detected tips and the result."""
    frames = open_recording_frames(source, clip)
    if rig_path and validate_reference_image(rig_path, source, clip) != setup.reference:
        raise InputError(f"{rig_path} has changed since the batch began, so run it again.")
    if weights_path and hash_weights_file(weights_path) != setup.weights:
        raise InputError(f"{weights_path} has changed since the batch began, so run it again.")
    if setup.kind == "shoots" and not setup.tips:
        setup = replace(setup, tips=track.detect_initial_tips(frames, setup, weights_path))
    tracking = track.track_frames(frames, setup, progress, rig_path, weights_path)
    _check_source_unchanged(source, source_fingerprint)
    return setup.tips, tracking


def measure_batch_recording(library_root: Path, recording_id: str, progress: ProgressCallback) -> None:
    """Store the recording's rows of the batch summary, unless they are cached."""
    with closing(Library(library_root)) as library:
        ensure_batch_summary(library, recording_id)


def _check_source_unchanged(source: Path, expected_fingerprint: str) -> None:
    if compute_source_fingerprint(source) != expected_fingerprint:
        raise InputError("It changed while it was being read, or its worker sees other files at that path.")
