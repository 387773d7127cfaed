"""Validate a set-up against its recording."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from plantweb.apex import APEX_TRACKING_METHODS, TRAINABLE_APEX_METHODS
from plantweb.errors import InputError
from plantweb.formats.tracks_table import check_tracks_table_size
from plantweb.model.experiments import EXPERIMENTS_BY_KIND
from plantweb.model.recording import Clip, Setup, get_trim_range
from plantweb.model.tracks import Point, TargetKind
from plantweb.model.unet_settings import UnetSettings
from plantweb.roots import ROOT_PLANT_TYPES, ROOT_POLARITIES, ROOT_RESOLUTIONS, ROOT_TRACKING_METHODS

_METHODS_BY_KIND = {"shoots": APEX_TRACKING_METHODS, "roots": ROOT_TRACKING_METHODS}
# A smaller crop cannot contain a root, and is an accidental drag.
_MIN_CROP_PX = 16


def validate_setup(clip: Clip, setup: Setup, *, require_tips: bool = True) -> None:
    """Raise an InputError unless `setup` can be tracked and measured on `clip`."""
    validate_tracker_setup(setup, clip.width, clip.height, clip.frames, require_tips=require_tips)
    first, last = get_trim_range(clip, setup)
    if not 0 <= first <= last < clip.frames:
        raise InputError(f"The trim must run forwards within frames 0 to {clip.frames - 1}, not {first} to {last}.")
    for point in setup.points:
        if point.frame >= max(clip.content_frame_count, last + 1):
            raise InputError(f"Frame {point.frame} shows the closing logo, so choose a frame that shows the plant.")
    setup.calibration.compute_interval_s(clip.capture_count, clip.table_start)


def validate_tracker_setup(
    setup: Setup, width: int, height: int, frame_count: int, *, require_tips: bool = True
) -> None:
    """Raise InputError unless the method and marks in `setup` suit `frame_count` frames of `width` x `height` px."""
    _check_choice("method", setup.method, _METHODS_BY_KIND[setup.kind])
    check_tracks_table_size(
        len(setup.sources if setup.kind == "roots" else setup.tips), frame_count, "The set-up", "mark fewer plants"
    )
    if setup.kind == "roots":
        _validate_root_tracker_settings(setup)
    elif require_tips and not setup.tips:
        raise InputError("Mark the tip of at least one plant.")
    elif len(setup.bases) > len(setup.tips):
        raise InputError(
            f"There are more bases than tips ({len(setup.bases)} and {len(setup.tips)}), so give one for each tip, "
            "in the same order."
        )
    elif setup.weights and setup.method not in TRAINABLE_APEX_METHODS:
        raise InputError(f"The method {setup.method} has no network, so leave the weights out.")
    elif setup.unet != UnetSettings() and setup.method != "unet":
        raise InputError(f"The U-Net's settings mean nothing to the method {setup.method}, so choose unet.")
    if setup.kind == "shoots":
        _validate_default_tracker_settings(setup)
    for point in setup.points:
        if not _is_inside(point, 0, 0, width, height):
            raise InputError(f"{_describe_point(setup, point)} lies outside the {width} x {height} px frame.")
        if not 0 <= point.frame < frame_count:
            raise InputError(f"There is no frame {point.frame}: this recording has frames 0 to {frame_count - 1}.")
    if setup.kind == "roots" and setup.crop:
        left, top, right, bottom = setup.crop
        if not (0 <= left <= right - _MIN_CROP_PX and 0 <= top <= bottom - _MIN_CROP_PX):
            raise InputError(f"The crop must be at least {_MIN_CROP_PX} px from left to right and from top to bottom.")
        if right > width or bottom > height:
            raise InputError(f"The crop {left},{top},{right},{bottom} reaches outside the {width} x {height} px frame.")
        for point in setup.sources:
            if not _is_inside(point, *setup.crop):
                raise InputError(f"The source {point.x:g},{point.y:g} lies outside the crop, so move one of them.")


def validate_experiment(setup: Setup) -> None:
    """Raise InputError unless the experiment is None, or one that exists for the kind of recording."""
    if setup.experiment is not None:
        _check_choice(f"experiment with {setup.kind} named", setup.experiment, EXPERIMENTS_BY_KIND[setup.kind])


def _validate_root_tracker_settings(setup: Setup) -> None:
    _check_choice("resolution", setup.resolution, ROOT_RESOLUTIONS)
    _check_choice("polarity", setup.polarity, ROOT_POLARITIES)
    _check_choice("plant type", setup.plant_type, ROOT_PLANT_TYPES)
    if setup.method == "default":
        return
    if setup.weights:
        raise InputError(f"The method {setup.method} has no network, so leave the weights out.")
    for setting_name, value in (("polarity", setup.polarity), ("plant type", setup.plant_type)):
        if value != "auto":
            raise InputError(
                f"The method {setup.method} takes no {setting_name}, but it is {value}, "
                "so leave it automatic or choose the default method."
            )


def _validate_default_tracker_settings(setup: Setup) -> None:
    """Check the keyframes, target kinds and fixed point. Entries beyond the last tip are unused."""
    remedy = "or choose the default method"
    is_published = setup.method != "default"
    for index, tip in enumerate(setup.tips):
        frames = [point.frame for point in (tip, *setup.get_keyframes(index))]
        [(frame, point_count)] = Counter(frames).most_common(1)
        if point_count > 1:
            raise InputError(f"Track {index + 1} has {point_count} points in frame {frame}, so keep one of them.")
        if is_published and len(frames) > 1:
            raise InputError(
                f"The method {setup.method} starts from one point, but track {index + 1} has {len(frames)} keyframes, "
                f"so keep one for each track {remedy}."
            )
        _check_choice("target kind", target_kind := setup.get_target_kind(index), get_args(TargetKind))
        if is_published and target_kind != "auto":
            raise InputError(
                f"The method {setup.method} cannot be told what a mark follows, but track {index + 1} has the target "
                f"kind {target_kind}, so leave it automatic {remedy}."
            )
    if is_published and setup.fixed_point:
        raise InputError(f"The method {setup.method} takes no fixed point, so remove that point {remedy}.")


def _describe_point(setup: Setup, point: Point) -> str:
    position = f"{point.x:g},{point.y:g}"
    if any(point in keyframes for keyframes in setup.keyframes):
        return f"The keyframe {position} in frame {point.frame}"
    return f"The fixed point {position}" if point == setup.fixed_point else f"The point {position}"


def _is_inside(point: Point, left: int, top: int, right: int, bottom: int) -> bool:
    return left - 0.5 <= point.x <= right - 0.5 and top - 0.5 <= point.y <= bottom - 0.5


def _check_choice(setting_name: str, name: str, choices: Sequence[str]) -> None:
    if name not in choices:
        raise InputError(f"There is no {setting_name} {name!r}: choose from {', '.join(choices)}.")
