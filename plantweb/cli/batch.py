"""The `batch` command."""

import shlex
from pathlib import Path
from typing import Any

import click

from plantweb.cli.options import (
    PATH_TYPE,
    VIEW_CHOICE,
    assume_option,
    result_options,
    root_tracker_options,
    stabilise_option,
)
from plantweb.cli.output import print_sanitized
lazy from plantweb import api


@click.command()
@click.argument("recordings", metavar="FOLDER|MANIFEST", type=PATH_TYPE)
@click.option("--kind", type=click.Choice(["shoots", "roots"], case_sensitive=False), help="What they show.")
@result_options
@assume_option
@click.option("--genotype", default="", metavar="TEXT", help="For all plants.")
@click.option("--treatment", default="", metavar="TEXT", help="For all plants.")
@click.option("--view", type=VIEW_CHOICE, default="side", show_default=True, help="Shoots: where the camera is.")
@stabilise_option
@click.option("--method", default="default", show_default=True, metavar="NAME", help="The tracker, as for `track`.")
@root_tracker_options
@click.option("--weights", type=PATH_TYPE, metavar="FILE", help="Weights from `plantweb train`.")
@click.option("--reference", type=PATH_TYPE, metavar="IMAGE", help="Roots: an image of the empty rig.")
@click.option("--upgrade", is_flag=True, help="Track again what an earlier tracker version has tracked.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Recordings at a time.  [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="Track on the Dask cluster at this address.")
@click.option("--patience", default="15min", show_default=True, metavar="TIME", help="The longest without progress.")
def batch_command(recordings: Path, out: Path, **options: Any) -> int:
    """Track all recordings in a folder, or in a CSV or XLSX manifest, and write one table.

    A manifest has the column `recording`, and may have kind, name, genotype, treatment, mm_per_px, interval, x_px,
    y_px and more. The options hold where its cells are empty. Running it again does only what is new or changed.
    The exit status is 1 if a recording failed.
    """
    try:
        result = api.track_batch(recordings, out=out, log=print_sanitized, **options)
    except KeyboardInterrupt:
        print_sanitized("Stopped. What is finished is kept, and the same command goes on from there.", err=True)
        return 130
    table = result.recordings
    for row in table[table.note != ""].itertuples():
        failed = row.state == "failed"
        print_sanitized(f"{'Failed: ' * failed}{row.recording}: {row.note}", err=failed)
    print_sanitized(", ".join(f"{count} {state}" for state, count in table.state.value_counts().items()) + ".")
    print_sanitized(f"Wrote {result.summary_path}. To review: plantweb serve --data {shlex.quote(str(out))}")
    return 1 if len(result.failures) else 0
