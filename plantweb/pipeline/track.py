"""Run the tracker that a set-up selects."""

from pathlib import Path

from plantweb.errors import InputError
from plantweb.limits import get_limits
from plantweb.media.frames import Frames
from plantweb.media.loader import open_frames
from plantweb.media.stabilization import is_dark_frame
from plantweb.media.unreadable import MonitoredFrames, TolerantFrames
from plantweb.model.experiments import NO_GERMINATION_ADVICE
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, ProgressCallback, Tracking
from plantweb.pipeline.inputs import open_recording_frames
from plantweb.pipeline.unreadable_frames import add_damage_findings, mark_unreadable_frames
from plantweb.pipeline.validation import validate_tracker_setup
lazy from plantweb.apex.detection import detect_moving_tips
lazy from plantweb.apex.published.baselines import run_baseline_tracker
lazy from plantweb.apex.published.unet_tracker import detect_apex_with_unet, run_unet_tracker
lazy from plantweb.apex.tracker import run_default_apex_tracker
lazy from plantweb.pipeline.tracing_import import import_tracing
lazy from plantweb.roots import tracker


def track_input(
    path: Path,
    setup: Setup,
    progress: ProgressCallback | None = None,
    reference: Path | None = None,
    clip: Clip | None = None,
    weights: Path | None = None,
    tracing: Path | None = None,
) -> Tracking:
    """Track the shoots or roots in `path`, ignoring the trim.

    `reference`, `weights` and `tracing` are the files that those fields of `setup` hash. `clip` has the stored
    timeline, if there is one.
    """
    return track_frames(open_recording_frames(path, clip, setup.kind), setup, progress, reference, weights, tracing)


def detect_initial_tips(frames: Frames, setup: Setup, weights: Path | None = None) -> tuple[Point, ...]:
    """Return the U-Net's one apex, or else every moving tip that the default tracker detects."""
    if setup.method == "unet":
        return (detect_apex_with_unet(frames, setup.unet, weights),)
    if not (tips := detect_moving_tips(TolerantFrames(frames), weights)):
        raise InputError("No moving plant was found, so mark each tip yourself.")
    return tuple(Point(round(tip.x, 1), round(tip.y, 1), tip.frame) for tip in tips)


def check_frame_brightness(frames: Frames, frame: int) -> None:
    """Raise InputError if `frame` is dark: a tracker initialized on it would match only the other dark frames."""
    tolerant = TolerantFrames(frames)
    is_dark = is_dark_frame(tolerant, frame)
    if frame in tolerant.unreadable_indices:
        name = f" ({frames.names[frame]})" if frames.names else ""
        raise InputError(f"Frame {frame}{name} is damaged and cannot be decoded, so mark the tip in another frame.")
    if is_dark:
        raise InputError(f"Frame {frame} is too dark to show a tip, so mark it in a frame with the lights on.")


def _track_shoots(frames: Frames, setup: Setup, progress: ProgressCallback | None, weights: Path | None) -> Tracking:
    for frame in sorted({tip.frame for tip in setup.tips}):
        check_frame_brightness(frames, frame)
    tolerant = TolerantFrames(frames)
    if setup.method == "default":
        tracking = run_default_apex_tracker(
            tolerant,
            setup.tips,
            progress,
            weights,
            keyframes=setup.keyframes,
            target_kinds=setup.target_kinds,
            fixed_point=setup.fixed_point,
        )
    elif setup.method == "unet":
        tracking = run_unet_tracker(tolerant, setup.tips, setup.unet, progress, weights)
    else:
        tracking = run_baseline_tracker(tolerant, setup.tips, setup.method, progress)
    return add_damage_findings(mark_unreadable_frames(tracking, tolerant), frames.names, tolerant.corrupt_indices)


def track_frames(
    frames: Frames,
    setup: Setup,
    progress: ProgressCallback | None = None,
    reference: Path | None = None,
    weights: Path | None = None,
    tracing: Path | None = None,
) -> Tracking:
    """Like `track_input`, for open frames."""
    validate_tracker_setup(setup, frames.width, frames.height, len(frames))
    if setup.weights and not weights:
        raise InputError(
            f"The set-up names weights that the app lacks (SHA-256 {setup.weights[:12]}). "
            "Choose others in Set up or, if a batch tracked this, run that batch again."
        )
    if weights and not setup.weights:
        raise ValueError(f"weights is {weights}, but setup.weights is None")
    if setup.kind == "shoots":
        return _track_shoots(frames, setup, progress, weights)
    if setup.tracing:
        if not tracing:
            raise InputError(f"This recording starts from {setup.tracing_name}, so track it in the app.")
        imported = import_tracing(frames, tracing, setup.tracing_name, progress, weights)
        return add_damage_findings(imported, frames.names, ())
    if (reference is None) != (setup.reference is None):
        raise ValueError(f"reference is {reference}, but setup.reference is {setup.reference}")
    monitored = MonitoredFrames(frames)  # the root tracker skips unreadable scans itself
    tracking = tracker.run_root_tracker(
        monitored,
        sources=setup.sources,
        reference=open_frames(reference) if reference else None,
        crop=setup.crop,
        method=setup.method,
        resolution=setup.resolution,
        polarity=setup.polarity,
        plant_type=setup.plant_type,
        weights_path=weights,
        progress=progress,
    )
    if tracking.table.empty and not (setup.is_germination_assay and len(frames) > 1):
        raise InputError(
            f"No root was found, so mark where each plant's roots start, inside any crop. {NO_GERMINATION_ADVICE}"
        )
    root_count = tracking.table.track.nunique()
    get_limits().check(
        "tracks", root_count, f"The result, with {root_count:,} roots,", "crop the frames to fewer plants"
    )
    return add_damage_findings(tracking, frames.names, monitored.corrupt_indices)
