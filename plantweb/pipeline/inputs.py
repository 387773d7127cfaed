"""Open a recording's input files, and read their metadata and content hashes."""

import os
from dataclasses import replace
from pathlib import Path

from plantweb.errors import InputError
from plantweb.media import end_card
from plantweb.media.frames import Frames
from plantweb.media.hashing import compute_content_hash, has_content_hash
from plantweb.media.loader import open_frames, open_with_new_timeline, open_with_stored_timeline
from plantweb.model.analysis import RecordingKind
from plantweb.model.recording import Clip, build_clip, retain_selection
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.model.timeline import TimelineOptions
lazy from plantweb.media.scale.proposals import propose_scales

_NO_OPTIONS = TimelineOptions()


def open_recording_frames(path: Path, clip: Clip | None = None, kind: RecordingKind = "shoots") -> Frames:
    """Open `path` with the timeline of `clip`, or else a new one for `kind`. An unreadable image retains its index."""
    if clip is None:
        return open_with_new_timeline(path, TimelineOptions(allow_padding=kind == "roots"))[0]
    frames = open_with_stored_timeline(path, clip.timeline)
    end_card.set_end_card(frames, clip.card_start)
    return frames


def open_new_recording(
    path: Path, kind: RecordingKind, options: TimelineOptions, sha256: str | None = None
) -> tuple[Frames, Clip]:
    """Resolve the timeline of `path`, and return its frames and metadata. Pass `sha256` if it is known."""
    frames, timeline = open_with_new_timeline(path, replace(options, allow_padding=kind == "roots"))
    # A scanner adds no logo, and looking for one would decode scans that may be huge or unreadable.
    card_start = None if kind == "roots" and timeline.names else end_card.find_end_card(frames)
    return frames, build_clip(frames.width, frames.height, timeline, card_start, sha256 or compute_content_hash(path))


def read_clip_metadata(path: Path, kind: RecordingKind = "shoots", options: TimelineOptions = _NO_OPTIONS) -> Clip:
    """Return the metadata of a video, an image, or a directory or ZIP of images, with a new timeline."""
    return open_new_recording(path, kind, options)[1]


def reread_clip_metadata(path: Path, kind: RecordingKind, clip: Clip, options: TimelineOptions = _NO_OPTIONS) -> Clip:
    """Return a stored `clip` with a new timeline. Its tracking key changes only if its frames do."""
    return retain_selection(clip, open_new_recording(path, kind, options, clip.sha256)[1])


def measure_stored_clip(path: Path, clip: Clip) -> Clip:
    """Return `clip` with the size, frame count and content hash that `path` really has under its timeline."""
    frames = open_recording_frames(path, clip)
    sha256 = clip.sha256 if has_content_hash(path, clip.sha256) else compute_content_hash(path)
    return replace(clip, width=frames.width, height=frames.height, frames=len(frames), sha256=sha256)


def read_scale_proposals(path: Path, clip: Clip) -> ScaleProposals:
    """Return the scales that the images and files of a recording suggest."""
    return propose_scales(open_recording_frames(path, clip), clip)


def hash_reference_image(path: Path, clip: Clip) -> str:
    """Return the `Setup.reference` of an image of the empty rig. Raise InputError unless it fits `clip`."""
    try:
        reference_frames = open_frames(path)
        if len(reference_frames) == 1:
            reference_frames[0].grey(1)
    except InputError as error:
        raise InputError(f"The image of the empty rig cannot be used. {error}") from error
    if len(reference_frames) != 1:
        raise InputError(f"{path.name} holds {len(reference_frames)} images, so choose a single one of the empty rig.")
    if (reference_frames.width, reference_frames.height) != (clip.width, clip.height):
        raise InputError(
            f"The image of the empty rig is {reference_frames.width} x {reference_frames.height} px, "
            f"so choose one of the same size as the frames, {clip.width} x {clip.height} px."
        )
    return compute_content_hash(path)


def hash_weights_file(path: Path) -> str:
    """Return the `Setup.weights` of a file. Its content is validated only when a tracker loads it."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (which never raises)
        raise InputError(f"{path} is not a file that you may read, so check the name of the weights.")
    return compute_content_hash(path)


def hash_tracing_file(path: Path) -> str:
    """Return the `Setup.tracing` of a file. Its content is validated only when it is imported."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (which never raises)
        raise InputError(f"{path} is not a file that you may read, so check the name of the tracing.")
    return compute_content_hash(path)


def validate_reference_image(reference_path: Path, source_path: Path, clip: Clip) -> str:
    """Like `hash_reference_image`, but also reject an image that is a scan of the series other than the first."""
    if (
        source_path.is_dir()
        and reference_path.name in (clip.names or ())[1:]
        and reference_path.resolve().parent == source_path.resolve()
    ):
        raise InputError(f"{reference_path.name} would count as one of the frames, so move it out of their folder.")
    return hash_reference_image(reference_path, clip)
