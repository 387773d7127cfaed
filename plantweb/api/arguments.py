"""Validate the API's arguments and convert them to model types."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.files.paths import PathArgument
from plantweb.formats.keyframe_table import KeyframeTable, read_keyframe_table
from plantweb.model.analysis import RecordingKind
from plantweb.model.calibration import Calibration, parse_duration
from plantweb.model.recording import has_interval
from plantweb.model.scale_proposals import AUTOMATIC_SCALE
from plantweb.model.timeline import TimelineOptions, parse_assumptions
from plantweb.model.tracks import CameraView, Point, TargetKind
from plantweb.text import format_noun_count
lazy from plantweb.pipeline.timeline_table import load_timeline_table

PointArgument = Point | Sequence[float]  # (x, y) in frame 0, or (x, y, frame)
DurationArgument = str | timedelta  # a bare number is rejected, because its unit is ambiguous
ScaleArgument = float | Literal["auto"]  # millimeters per pixel, or "auto" to find them in the images
TargetKindArgument = TargetKind | Sequence[TargetKind]  # one for all tracks, or one for each
LabelArgument = str | Sequence[str]  # one for all plants, or one for each


def parse_point_argument(value: PointArgument) -> Point:
    """Convert (x, y) or (x, y, frame), in pixels, to a `Point`."""
    if isinstance(value, Point):
        return value
    try:
        x, y, frame = (*map(float, value), 0.0) if len(value) == 2 else map(float, value)
        if np.isfinite([x, y]).all() and frame.is_integer() and not isinstance(value, str):
            return Point(x, y, int(frame))
    except TypeError, ValueError:
        pass
    raise InputError(f"Give each point as (x, y) or (x, y, frame), not as {value!r}.")


def validate_view(view: CameraView) -> CameraView:
    """Return `view`, or raise InputError if it is neither "side" nor "top"."""
    if view not in get_args(CameraView):
        raise InputError(f"The view must be side or top, not {view!r}.")
    return view


def validate_kind(kind: RecordingKind | None) -> None:
    """Raise InputError unless `kind` is "shoots", "roots" or None."""
    if kind not in (None, *get_args(RecordingKind)):
        raise InputError(f"The kind must be shoots or roots, not {kind!r}.")


def parse_duration_argument(duration: DurationArgument | None) -> float | None:
    """Convert a timedelta or a text such as "2min" to seconds."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    return None if duration is None else parse_duration(str(duration))


def parse_scale_argument(mm_per_px: ScaleArgument | None) -> tuple[float | None, bool]:
    """Return the given scale, and whether it is to be found automatically instead."""
    if isinstance(mm_per_px, str) and mm_per_px.strip().lower() == AUTOMATIC_SCALE:
        return None, True
    try:
        return None if mm_per_px is None else float(mm_per_px), False
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Give the scale as a number of millimetres per pixel or as auto, not as {mm_per_px!r}."
        ) from error


def parse_calibration_arguments(
    mm_per_px: float | None, interval: DurationArgument | None, duration: DurationArgument | None
) -> Calibration:
    """Combine the scale and the frame interval or total duration into a `Calibration`."""
    try:
        scale = None if mm_per_px is None else float(mm_per_px)
    except (TypeError, ValueError) as error:
        raise InputError(f"Give the scale as a number of millimetres per pixel, not as {mm_per_px!r}.") from error
    return Calibration(scale, parse_duration_argument(interval), parse_duration_argument(duration))


def parse_trim_argument(trim: tuple[int, int | None], frame_count: int) -> tuple[int, int]:
    """Return the inclusive (first, last) frame indices. A last index of None means the final frame."""
    try:
        start, end = trim
        first, last = float(start), float(frame_count - 1 if end is None else end)
        if first.is_integer() and last.is_integer() and not isinstance(trim, str):
            return int(first), int(last)
    except TypeError, ValueError:
        pass
    raise InputError(f"Give the trim as the frames (first, last) or (first, None), not as {trim!r}.")


def parse_timeline_arguments(
    timeline: PathArgument | pd.DataFrame | None, assume: str | Iterable[str], calibration: Calibration
) -> TimelineOptions:
    """Return the options for reading a recording, with the table `timeline` loaded."""
    assumptions = parse_assumptions(assume)
    table = None
    if timeline is not None:
        table = load_timeline_table(timeline if isinstance(timeline, pd.DataFrame) else Path(timeline), assumptions)
        if table.times_s and has_interval(calibration):
            raise InputError("The timeline has times, so leave out the interval and the duration.")
    return TimelineOptions(assumptions, has_interval=has_interval(calibration), table=table)


def parse_bases_argument(bases: Iterable[PointArgument | None]) -> tuple[Point | None, ...]:
    """Convert each stem base to a `Point`, keeping None for a base that is not marked."""
    return tuple(None if base is None else parse_point_argument(base) for base in bases)


def parse_keyframes_argument(keyframes: PathArgument | pd.DataFrame, marked_point_count: int) -> KeyframeTable:
    """Read the table `keyframes`, which replaces marked points."""
    if marked_point_count:
        raise InputError("Give the tips as points or as keyframes, not both: add each point to the table as a row.")
    return read_keyframe_table(keyframes if isinstance(keyframes, pd.DataFrame) else Path(keyframes))


def parse_target_kind_argument(value: TargetKindArgument, tip_count: int) -> tuple[TargetKind, ...]:
    """Return the target kind of each of `tip_count` marked tips, from one kind for all or one for each."""
    kinds = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    for kind in kinds:
        if kind not in get_args(TargetKind):
            raise InputError(f"The target kind must be auto, apex or point, not {kind!r}.")
    if not tip_count and ("point" in kinds or len(kinds) > 1):
        raise InputError(f"The target kind {', '.join(kinds)} needs marked points, since only apices are detected.")
    if len(kinds) > 1 and len(kinds) != tip_count:
        raise InputError(
            f"There are {len(kinds)} target kinds for {format_noun_count(tip_count, 'track')}: "
            "give one for all, or one for each."
        )
    return kinds * tip_count if len(kinds) == 1 else kinds


def parse_label_arguments(marked_plant_count: int, **labels: LabelArgument) -> dict[str, list[str]]:
    """Return the texts of each label that was given: one for all plants, or `marked_plant_count` of them."""
    texts_by_label = {}
    for kind, value in labels.items():
        texts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"Give the {kind} as a text, or as one text for each plant, not as {value!r}.")
        if len(texts) > 1 and not marked_plant_count:
            raise InputError(f"To give each plant its own {kind}, mark the plants too, so that their order is clear.")
        if len(texts) > 1 and len(texts) != marked_plant_count:
            plants = f"{marked_plant_count} plants are" if marked_plant_count > 1 else "one plant is"
            raise InputError(f"There are {len(texts)} {kind}s, but {plants} marked: give one for all, or one for each.")
        if texts:
            texts_by_label[kind] = texts
    return texts_by_label


def parse_crop_argument(edges: Sequence[float]) -> tuple[int, int, int, int]:
    """Round (left, top, right, bottom) to whole pixels."""
    try:
        left, top, right, bottom = (round(edge) for edge in edges)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Give the crop as (left, top, right, bottom), not as {edges!r}.") from error
    return left, top, right, bottom
