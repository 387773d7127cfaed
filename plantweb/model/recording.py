"""A recording's metadata (`Clip`) and the user's settings for it (`Setup`). Their fields are stored JSON keys."""

import hashlib
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np
lazy import msgspec

from plantweb.errors import InputError
from plantweb.model.analysis import RecordingKind
from plantweb.model.calibration import Calibration
from plantweb.model.experiments import Experiment
from plantweb.model.findings import Finding
from plantweb.model.timeline import Timeline, TimelineEdit, edit_timeline, has_same_frames
from plantweb.model.tracks import CameraView, Point, TargetKind
from plantweb.model.unet_settings import UnetSettings


@dataclass(frozen=True)
class Clip:
    """The metadata of an input: its size in pixels, frame count, frame times and content hash."""

    width: int
    height: int
    frames: int
    times_s: tuple[float, ...] | None
    card_start: int | None  # the first frame of an end card (a closing logo)
    sha256: str
    names: tuple[str, ...] | None = None  # each frame's file name, if the input is an image series
    pictures: bool = True  # False for a table of points, whose width and height are those of a placeholder image
    table_start: int = 0  # the frame index of such a table's first row
    # With `frames`, `times_s` and `names`, these are the fields of `Timeline`. The defaults are those of a recording
    # that was stored without them: its files with their own orientation tags, or every frame of its video.
    source_frames: tuple[int, ...] | None = None
    capture_steps: tuple[int, ...] | None = None
    orientations: tuple[tuple[str, int], ...] = ()
    findings: tuple[Finding, ...] = ()
    has_raw_pages: bool = True
    selection_digest: str = ""  # from `compute_selection_digest`; empty for a recording stored without one
    unreadable_names: tuple[str, ...] = ()  # as in `Timeline`
    padded_size: tuple[int, int] | None = None  # as in `Timeline`

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Clip:
        """Invert `dataclasses.asdict`, also after a JSON round trip. Raises InputError for an invalid field."""
        return _decode_dataclass(cls, data, "recording's metadata")

    @property
    def content_frame_count(self) -> int:
        """The number of frames before the end card, if there is one."""
        return self.frames if self.card_start is None else self.card_start

    @property
    def capture_count(self) -> int:
        """The number of captures that a duration spans: `content_frame_count` plus the missing ones among them."""
        return self.capture_steps[self.content_frame_count - 1] + 1 if self.capture_steps else self.content_frame_count

    @property
    def unreadable_frames(self) -> list[int]:
        """The indices of `unreadable_names`. A tracker may find more, since it decodes every frame."""
        unreadable_names = set(self.unreadable_names)
        return [frame for frame, name in enumerate(self.names or ()) if name in unreadable_names]

    @property
    def first_readable_frame(self) -> int:
        """The index of the frame that thumbnails and the set-up show first."""
        unreadable_names = set(self.unreadable_names)
        return next((frame for frame, name in enumerate(self.names or ()) if name not in unreadable_names), 0)

    @property
    def timeline(self) -> Timeline:
        """Which source frame each frame is, and when it was captured."""
        return Timeline(self.frames, **{name: getattr(self, name) for name in _TIMELINE_FIELD_NAMES})


_TIMELINE_FIELD_NAMES = tuple(field.name for field in fields(Timeline) if field.name != "frame_count")


def compute_selection_digest(timeline: Timeline) -> str:
    """Return a hash of the frames' identity, order, orientation and padding. It is empty for all frames of a video."""
    if timeline.names is None and timeline.source_frames is None:
        return ""
    selection = list(timeline.get_source_keys()), sorted(timeline.orientations), timeline.has_raw_pages
    padding = (timeline.padded_size,) if timeline.padded_size else ()
    return hashlib.sha256(ascii((*selection, *padding)).encode()).hexdigest()[:16]


def build_clip(width: int, height: int, timeline: Timeline, card_start: int | None, sha256: str) -> Clip:
    """Return the metadata of an input that is read with `timeline`."""
    return Clip(
        width,
        height,
        timeline.frame_count,
        card_start=card_start,
        sha256=sha256,
        selection_digest=compute_selection_digest(timeline),
        **{name: getattr(timeline, name) for name in _TIMELINE_FIELD_NAMES},
    )


def retain_selection(old: Clip, new: Clip) -> Clip:
    """Return `new`, with the digest and padding of `old` if both have the same frames, so that results remain valid."""
    if not has_same_frames(old.timeline, new.timeline):
        return new
    if old.padded_size:
        new = replace(new, width=old.width, height=old.height, padded_size=old.padded_size)
    return replace(new, selection_digest=old.selection_digest, has_raw_pages=old.has_raw_pages)


def edit_clip(clip: Clip, edit: TimelineEdit) -> Clip:
    """Return `clip` with a user's order, removed frames and times. Raise InputError if `edit` is invalid."""
    if not clip.pictures:
        raise InputError("This recording is a table without images, so edit the table instead.")
    timeline = edit_timeline(clip.timeline, edit)
    content_count = max(
        (rank + 1 for rank, index in enumerate(edit.frames) if index < clip.content_frame_count), default=0
    )
    card_start = content_count if 0 < content_count < len(edit.frames) else None
    return retain_selection(clip, build_clip(clip.width, clip.height, timeline, card_start, clip.sha256))


@dataclass(frozen=True)
class Setup:
    """The user's settings for tracking and measuring a recording."""

    tips: tuple[Point, ...] = ()
    bases: tuple[Point | None, ...] = ()  # in the order of the tips; missing ones count as None
    view: CameraView = "side"
    calibration: Calibration = Calibration()  # noqa: RUF009 (frozen)
    trim: tuple[int, int] | None = None  # the first and last frame, inclusive; None keeps all before an end card
    name: str = ""
    genotype: str = ""
    treatment: str = ""
    # Shoots use tips, bases and view; roots use sources, crop, reference, resolution and the last fields.
    kind: RecordingKind = "shoots"
    method: str = "default"
    sources: tuple[Point, ...] = ()  # where each plant's roots start; if empty, the tracker detects them
    crop: tuple[int, int, int, int] | None = None  # left, top, right, bottom; the last two are exclusive
    reference: str | None = None  # `hash_reference_image` of an image of the empty rig
    resolution: str = "high"
    weights: str | None = None  # `hash_weights_file` of a file that replaces the shipped weights
    unet: UnetSettings = UnetSettings()  # noqa: RUF009 (frozen)
    # For shoots. The first two are in the order of the tips; missing ones count as () and "auto".
    keyframes: tuple[tuple[Point, ...], ...] = ()  # further points that each track passes through
    target_kinds: tuple[TargetKind, ...] = ()
    is_stabilized: bool = True  # False measures in each frame's own pixels
    fixed_point: Point | None = None  # on an object that does not move, from which the camera's motion is measured
    # For the default root method.
    polarity: str = "auto"  # one of `ROOT_POLARITIES`: whether roots are darker or brighter than their background
    plant_type: str = "auto"  # one of `ROOT_PLANT_TYPES`
    # For roots: the content hash and file name of an RSML that replaces tracking, and with it all tracker settings.
    tracing: str | None = None
    tracing_name: str = ""
    experiment: Experiment | None = None  # selects what the results lead with; None infers it from the tracks

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Setup:
        """Invert `dataclasses.asdict`, also after a JSON round trip. Raises InputError for an invalid field."""
        setup = _decode_dataclass(cls, {**data, "unet": {}}, "set-up", required=("tips", "bases", "calibration"))
        # The JSON text of the U-Net settings is hashed into the result key, and msgspec would turn 30 into 30.0.
        try:
            return replace(setup, unet=UnetSettings(**data.get("unet", {})))
        except TypeError as error:
            raise _make_decoding_error("set-up", f"has an invalid unet, {reprlib.repr(data['unet'])}") from error

    @property
    def points(self) -> tuple[Point, ...]:
        """The marked points that apply to this kind of recording."""
        if self.kind == "roots":
            return self.sources
        return (*self.tips, *chain(*self.keyframes), *filter(None, (*self.bases, self.fixed_point)))

    @property
    def is_germination_assay(self) -> bool:
        """Whether the user has marked seeds to see if they germinate, so that a series without a root is a result."""
        return self.kind == "roots" and self.experiment == "germination" and bool(self.sources)

    def get_keyframes(self, tip_index: int) -> tuple[Point, ...]:
        """Return the further points of the track that starts at `tips[tip_index]`."""
        return self.keyframes[tip_index] if tip_index < len(self.keyframes) else ()

    def get_target_kind(self, tip_index: int) -> TargetKind:
        """Return what the track that starts at `tips[tip_index]` follows."""
        return self.target_kinds[tip_index] if tip_index < len(self.target_kinds) else "auto"


def get_trim_range(clip: Clip, setup: Setup) -> tuple[int, int]:
    """Return the first and last frame that results cover, inclusive."""
    return setup.trim or (0, clip.content_frame_count - 1)


def has_interval(calibration: Calibration) -> bool:
    """Return whether `calibration` gives an interval or a duration, which overrides a recording's own times."""
    return calibration.interval_s is not None or calibration.duration_s is not None


def compute_frame_times_s(clip: Clip, calibration: Calibration) -> np.ndarray | None:
    """Return each frame's time since frame 0, or None. A calibrated interval or duration overrides `clip.times_s`."""
    interval_s = calibration.compute_interval_s(clip.capture_count)
    if interval_s is not None:
        return np.array(clip.capture_steps or range(clip.frames)) * interval_s
    return None if clip.times_s is None else np.array(clip.times_s)


def _decode_dataclass[T: (Clip, Setup)](
    cls: type[T], data: Mapping[str, Any], subject: str, required: tuple[str, ...] = ()
) -> T:
    """`required` names the fields that `data` must have although they have defaults."""
    # msgspec ignores unknown keys, which would let a misspelled setting fall back to its default.
    if unknown := data.keys() - {field.name for field in fields(cls)}:
        raise _make_decoding_error(subject, f"has the unknown field {reprlib.repr(min(unknown))}")
    if missing := [name for name in required if name not in data]:
        raise _make_decoding_error(subject, f"lacks the field {missing[0]}")
    try:
        return msgspec.convert(data, cls, strict=False)  # a stored frame index may be written as 3.0
    except msgspec.ValidationError as error:
        path = re.search(r"at `\$\.(\w+)", str(error))
        problem = f"has an invalid {path[1]}, {reprlib.repr(data[path[1]])}" if path else "is incomplete"
        raise _make_decoding_error(subject, f"{problem} ({error})") from error


def _make_decoding_error(subject: str, problem: str) -> InputError:
    return InputError(f"The stored {subject} {problem}, so restore it from a backup or add the recording again.")
