"""The `track apex`, `track roots` and `example` commands."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import click

from plantweb.apex import APEX_TRACKING_METHODS
from plantweb.cli.options import (
    PATH_TYPE,
    VIEW_CHOICE,
    base_option,
    box_option,
    create_points_option,
    crop_option,
    fixed_point_option,
    label_options,
    result_options,
    root_tracker_options,
    stabilise_option,
    timeline_options,
    trim_option,
    unet_options,
)
from plantweb.cli.output import print_analysis_summary, show_progress_bar
from plantweb.errors import InputError
from plantweb.model.tracks import Point, TargetKind
from plantweb.model.unet_settings import UnetSettings
from plantweb.roots import ROOT_RESOLUTIONS, ROOT_TRACKING_METHODS
lazy from plantweb import api
lazy from plantweb.api.examples import ROOT_EXAMPLE_FILE, SHOOT_EXAMPLE_FILE, run_root_example, run_shoot_example

_weights_option = click.option(
    "--weights", type=PATH_TYPE, metavar="FILE", help="Weights from `plantweb train`, for the shipped ones."
)


@click.group()
def track_group() -> None:
    """Follow plants through a recording, and measure them."""


@track_group.command()
@click.argument("recording", metavar="INPUT", type=PATH_TYPE)
@create_points_option("--point", "points", "A shoot's tip; one per shoot. Without any, the tips are found.")
@box_option
@click.option(
    "--keyframes",
    type=PATH_TYPE,
    metavar="FILE",
    help="In place of --point: a table of track, frame, x_px and y_px. Each track passes through all its rows.",
)
@click.option(
    "--target-kind",
    multiple=True,
    type=click.Choice(get_args(TargetKind), case_sensitive=False),
    help="What a point follows: the growing apex, or that material point. Once for all tracks, or once for each.  "
    "[default: auto, by what is under it]",
)
@base_option
@stabilise_option
@fixed_point_option
@result_options
@timeline_options
@label_options
@click.option("--view", type=VIEW_CHOICE, default="side", show_default=True, help="Where the camera is.")
@trim_option
@click.option(
    "--method", type=click.Choice(APEX_TRACKING_METHODS), default="default", show_default=True, help="The tracker."
)
@_weights_option
@unet_options
def apex_command(recording: Path, points: list[Point], boxes: list[Point], out: Path, **options: Any) -> None:
    """Track shoot tips in INPUT: a video, or a folder or ZIP of photos.

    Points are pixels from the top left of the upright image, in frame 0 unless @FRAME follows. The U-Net's
    ranges are pixels as if the image were 640 long.
    """
    if points and boxes:
        raise InputError("Mark all tips with --point or all with --box, so that the order of the tracks is clear.")
    if options["keyframes"] and (points or boxes):
        option_name = "--point" if points else "--box"
        raise InputError(f"--keyframes replaces {option_name}, so add each tip to the table instead.")
    unet = UnetSettings(**{field.name: options.pop(field.name) for field in fields(UnetSettings)})
    with show_progress_bar("Tracking") as progress:
        analysis = api.track_apex(recording, points or boxes, unet=unet, out=out, progress=progress, **options)
    run_metadata = json.loads((out / "run.json").read_bytes())
    card_start, last_frame = run_metadata["card_start"], run_metadata["frames"] - 1
    if card_start is not None and not options["trim"]:
        click.echo(f"Frames {card_start} to {last_frame} show a logo: left out (--trim none keeps them).")
    print_analysis_summary(analysis, out)


@track_group.command()
@click.argument("recording", metavar="INPUT", type=PATH_TYPE)
@create_points_option("--source", "sources", "Where a plant's roots start.")
@click.option("--reference", type=PATH_TYPE, metavar="IMAGE", help="An image of the empty rig.")
@crop_option
@result_options
@timeline_options
@label_options
@trim_option
@click.option(
    "--method",
    type=click.Choice(ROOT_TRACKING_METHODS),
    default=ROOT_TRACKING_METHODS[0],
    show_default=True,
    help="The tracker.",
)
@click.option(
    "--resolution",
    type=click.Choice(ROOT_RESOLUTIONS),
    default=ROOT_RESOLUTIONS[0],
    show_default=True,
    help="How finely to look.",
)
@root_tracker_options
@_weights_option
@click.option("--tracing", type=PATH_TYPE, metavar="FILE", help="An RSML file of one scan, in place of tracking.")
def roots_command(recording: Path, out: Path, **options: Any) -> None:
    """Track every root in INPUT: a folder or ZIP of scans, a multi-page TIFF, a video or one image.

    Give --source once for each plant, or leave it out to have the plants found.
    """
    with show_progress_bar("Tracking") as progress:
        analysis = api.track_roots(recording, out=out, progress=progress, **options)
    print_analysis_summary(analysis, out)


@click.command()
@click.argument("kind", type=click.Choice(["shoots", "roots"]), default="shoots")
@click.option("--out", type=PATH_TYPE, default="plantweb-example", show_default=True, metavar="DIR", help="The folder.")
def example_command(kind: str, out: Path) -> None:
    """Draw two swaying shoots, or scans of two seedlings' roots, then track and measure them."""
    with show_progress_bar("Tracking") as progress:
        if kind == "roots":
            analysis, scans = run_root_example(out, progress)
            arguments = ["roots", str(out / ROOT_EXAMPLE_FILE), *_format_point_options("--source", scans.sources)]
        else:
            analysis, clip = run_shoot_example(out, progress)
            arguments = ["apex", str(out / SHOOT_EXAMPLE_FILE), *_format_point_options("--point", clip.tips)]
            arguments += [*_format_point_options("--base", clip.bases), f"--interval={clip.interval_s:g}s"]
    arguments += [f"--mm-per-px={analysis.units.mm_per_px:g}", "--out", str(out)]
    click.echo(f"Drew {kind} and ran: plantweb track {shlex.join(arguments)}")
    print_analysis_summary(analysis, out)


def _format_point_options(flag: str, points: Iterable[Point]) -> list[str]:
    return [f"{flag}={point.x:.10g},{point.y:.10g}" for point in points]
