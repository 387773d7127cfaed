"""The `train` and `compare-trackers` commands."""

from pathlib import Path
from typing import Any

import click

from plantweb.apex import TRAINABLE_APEX_METHODS
from plantweb.cli.options import PATH_TYPE, data_option
from plantweb.cli.output import print_tracker_scores, show_progress_bar
lazy from plantweb import api

_CLIP_OPTION_KWARGS: dict[str, Any] = {"type": (PATH_TYPE, PATH_TYPE), "multiple": True, "metavar": "INPUT LABELS"}


@click.command()
@click.option("--out", type=PATH_TYPE, required=True, metavar="FILE", help="A new file for the weights.")
@click.option(
    "--method",
    type=click.Choice([*TRAINABLE_APEX_METHODS, "roots"]),
    default=TRAINABLE_APEX_METHODS[0],
    show_default=True,
    help="Whose network.",
)
@click.option(
    "--clip", "clips", **_CLIP_OPTION_KWARGS, help="A recording and its labels, to fine-tune on; one per clip."
)
@click.option(
    "--recording",
    "recordings",
    multiple=True,
    metavar="NAME",
    help="A corrected recording in the library, to fine-tune on.",
)
@data_option
@click.option(
    "--tracings",
    type=PATH_TYPE,
    multiple=True,
    metavar="DIR",
    help="Roots: images with their RSML files, to fine-tune on.",
)
@click.option("--partial-tracings", is_flag=True, help="Roots: the RSML files omit some of the roots.")
@click.option("--from-scratch", is_flag=True, help="Roots: add the labels to a training from scratch.")
@click.option("--weights", type=PATH_TYPE, metavar="FILE", help="Fine-tune these.  [default: the shipped weights]")
@click.option("--width", type=int, metavar="N", help="Channels in the U-Net's first layer; the authors' has 32.")
@click.option("--backgrounds", type=PATH_TYPE, metavar="DIR", help="Photos to draw shoots on, when training anew.")
@click.option("--steps", type=int, metavar="N", help="Training steps.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="Seeds all that is drawn."
)
def train_command(out: Path, **options: Any) -> None:
    """Train a tracker's network: from scratch on drawn plants, or on your own labels.

    LABELS is a CSV table with the columns track, frame, x_px and y_px, such as a corrected tracks.csv. A few frames
    are enough. For `--method roots` it is a run's directory, an RSML file or a directory of RSML files. Use the result
    with `track apex --weights FILE` or `track roots --weights FILE`.
    """
    with show_progress_bar("Training") as progress:
        api.train(out, progress=progress, **options)
    click.echo(f"Wrote {click.format_filename(out)}")


@click.command()
@click.option(
    "--clip", "clips", **_CLIP_OPTION_KWARGS, required=True, help="A recording and its table of tips; one per clip."
)
@click.option("--tolerance", "tolerance_px", type=float, metavar="PX", help="How near counts as found.")
@click.option("--mm-per-px", type=float, metavar="F", help="The scale.  [default: that of each table]")
@click.option("--out", type=PATH_TYPE, metavar="FILE", help="A new CSV file for the scores.")
def compare_trackers_command(**options: Any) -> None:
    """Score every shoot tracker, the U-Net's search ranges, and its Model Update on and off.

    Each shoot is tracked from its first label, and scored on the rest.
    """
    with show_progress_bar("Comparing") as progress:
        table = api.compare_trackers(progress=progress, **options)
    print_tracker_scores(table)
