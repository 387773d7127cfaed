"""Click options that several commands share, and their parsers."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from plantweb.errors import InputError
from plantweb.model.calibration import parse_duration
from plantweb.model.experiments import Experiment
from plantweb.model.scale_proposals import AUTOMATIC_SCALE
from plantweb.model.timeline import ASSUMPTIONS
from plantweb.model.tracks import CameraView, Point
from plantweb.model.unet_settings import UnetSettings
from plantweb.roots import ROOT_PLANT_TYPES, ROOT_POLARITIES

_NUMBER_PATTERN = r"\s*([-+]?(?:\d{1,9}(?:\.\d*)?|\.\d+))\s*"
_FRAME_SUFFIX_PATTERN = r"(?:@\s*(\d{1,9})\s*)?"
PATH_TYPE = click.Path(path_type=Path)


def _parse_points(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[Point]:
    points = []
    for text in texts:
        if not (match := re.fullmatch(f"{_NUMBER_PATTERN},{_NUMBER_PATTERN}{_FRAME_SUFFIX_PATTERN}", text)):
            raise InputError(f"Write {option.opts[0]} as X,Y or X,Y@FRAME, such as 120,80.5@10, not {text!r}.")
        points.append(Point(float(match[1]), float(match[2]), int(match[3] or 0)))
    return points


def _parse_optional_point(context: click.Context, option: click.Parameter, text: str | None) -> Point | None:
    return None if text is None else _parse_points(context, option, (text,))[0]


def _parse_box_centers(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[Point]:
    """Return the center of each LEFT,TOP,RIGHT,BOTTOM[@FRAME] box."""
    points = []
    for text in texts:
        if match := re.fullmatch(",".join([_NUMBER_PATTERN] * 4) + _FRAME_SUFFIX_PATTERN, text):
            left, top, right, bottom = map(float, match.groups()[:4])
        if not (match and left < right and top < bottom):
            raise InputError(f"Write --box as LEFT,TOP,RIGHT,BOTTOM[@FRAME], such as 100,60,133,93, not {text!r}.")
        points.append(Point((left + right) / 2, (top + bottom) / 2, int(match[5] or 0)))
    return points


def _parse_scale(_: click.Context, __: click.Parameter, text: str | None) -> float | str | None:
    if text is None:
        return None
    try:
        return AUTOMATIC_SCALE if text.lower() == AUTOMATIC_SCALE else float(text)
    except ValueError as error:
        raise InputError(f"Write --mm-per-px as a number, such as 0.25, or as auto, not {text!r}.") from error


def _validate_duration(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is not None:
        parse_duration(text)
    return text


def _parse_trim(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int | None] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"none|(\d{1,9})?-(\d{1,9})?", text.replace(" ", "").lower())):
        raise InputError(f"Write --trim as FIRST-LAST, such as 10-250, or as none, not {text!r}.")
    return int(match[1] or 0), int(match[2]) if match[2] else None


def _parse_crop(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(",".join([_NUMBER_PATTERN] * 4), text)):
        raise InputError(f"Write --crop as LEFT,TOP,RIGHT,BOTTOM in pixels, such as 100,0,900,1200, not {text!r}.")
    return [float(edge) for edge in match.groups()]


def _combine_options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def create_points_option(flag: str, parameter_name: str, help: str) -> Callable[[Any], Any]:
    """Return a repeatable option that parses X,Y[@FRAME] into a list of `Point`s, in pixels."""
    return click.option(flag, parameter_name, multiple=True, callback=_parse_points, metavar="X,Y[@FRAME]", help=help)


result_options = _combine_options(
    click.option("--out", type=PATH_TYPE, required=True, metavar="DIR", help="The folder for the results."),
    click.option(
        "--mm-per-px",
        callback=_parse_scale,
        metavar="F|auto",
        help="The scale, or auto to read it from a ruler in the image. Without one, lengths are in pixels.",
    ),
    click.option(
        "--interval", callback=_validate_duration, metavar="TIME", help="Real time between captures, such as 2min."
    ),
    click.option(
        "--duration",
        callback=_validate_duration,
        metavar="TIME",
        help="Real time from first frame to last, such as 9h.",
    ),
    click.option(
        "--experiment",
        type=click.Choice(get_args(Experiment), case_sensitive=False),
        help="What the results lead with.  [default: inferred from the tracks]",
    ),
)
assume_option = click.option(
    "--assume",
    multiple=True,
    type=click.Choice(ASSUMPTIONS),
    help="Settles an order that the files leave open; an error names the choices.",
)
timeline_options = _combine_options(
    click.option(
        "--timeline", type=PATH_TYPE, metavar="FILE", help="A table of the frames to use: file or frame, and time."
    ),
    assume_option,
)
label_options = _combine_options(
    *(
        click.option(
            f"--{label}", multiple=True, metavar="TEXT", help="Once for all plants, or once for each, in order."
        )
        for label in ("name", "genotype", "treatment")
    )
)
base_option = create_points_option("--base", "bases", "Each stem's base, in order.")
stabilise_option = click.option(
    "--no-stabilise", "stabilise", flag_value=False, default=True, help="Shoots: leave the camera's motion in."
)
fixed_point_option = click.option(
    "--fixed-point",
    callback=_parse_optional_point,
    metavar="X,Y[@FRAME]",
    help="A point on a stationary object, to measure the camera's motion from.",
)
trim_option = click.option(
    "--trim", callback=_parse_trim, metavar="FIRST-LAST", help="Frames to keep; none keeps even a closing logo."
)
crop_option = click.option(
    "--crop", callback=_parse_crop, metavar="LEFT,TOP,RIGHT,BOTTOM", help="Look only in this box."
)
box_option = click.option(
    "--box",
    "boxes",
    multiple=True,
    callback=_parse_box_centers,
    metavar="L,T,R,B[@FRAME]",
    help="A box around a tip, for --point.",
)


def _create_unet_option(flag: str, field_name: str, value_type: type, metavar: str, help: str) -> Callable[[Any], Any]:
    default = getattr(UnetSettings, field_name)
    return click.option(
        flag, field_name, type=value_type, default=default, show_default=True, metavar=metavar, help=f"unet: {help}"
    )


unet_options = _combine_options(
    _create_unet_option(
        "--search-range", "search_px", float, "PX", "R1, how far it looks.  [default: by a speed test]"
    ),
    _create_unet_option("--threshold", "threshold", float, "P", "Tm, the least probability of an apex."),
    _create_unet_option("--max-jump", "jump_px", float, "PX", "R2, the furthest from the last place."),
    _create_unet_option(
        "--max-spread", "spread_px", float, "PX", "R3, the furthest from the median.  [default: R2 / 2]"
    ),
    click.option("--model-update/--no-model-update", "update", default=True, help="unet: Relearn when in doubt."),
    _create_unet_option("--suspicion", "suspicion", float, "F", "Ts, the loss that starts a Model Update."),
    _create_unet_option("--calm", "calm", float, "F", "c, the share of Ts that ends it."),
    _create_unet_option("--update-limit", "update_limit_s", float, "SECONDS", "The longest that it may take."),
    click.option("--colour-filter", is_flag=True, help="unet: Show it only what is green or white."),
    _create_unet_option("--every", "every", int, "N", "Run it on every Nth frame, with KLT between."),
)
VIEW_CHOICE = click.Choice(get_args(CameraView), case_sensitive=False)

data_option = click.option("--data", type=PATH_TYPE, metavar="DIR", help="The library's folder.  [default: your own]")
root_tracker_options = _combine_options(
    click.option(
        "--polarity",
        type=click.Choice(ROOT_POLARITIES, case_sensitive=False),
        default="auto",
        show_default=True,
        help="Roots: whether they are dark or bright against their background.",
    ),
    click.option(
        "--plant-type",
        type=click.Choice(ROOT_PLANT_TYPES, case_sensitive=False),
        default="auto",
        show_default=True,
        help="Roots: a dicot has one main root, and a cereal has seminal roots too.",
    ),
)
