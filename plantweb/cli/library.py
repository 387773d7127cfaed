"""The `list`, `export`, `import` and `backup` commands."""

from pathlib import Path
from typing import Any

import click

from plantweb.cli.options import PATH_TYPE, VIEW_CHOICE, data_option
from plantweb.cli.output import print_recording_table, print_sanitized, show_progress_bar
from plantweb.errors import InputError
from plantweb.text import format_noun_count
lazy from plantweb import api


def _create_choice_type(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


@click.command("list")
@data_option
def list_command(data: Path | None) -> None:
    """List the app's recordings, newest first."""
    print_recording_table(api.list_recordings(data=data))


@click.command()
@click.argument("recordings", metavar="[RECORDING]...", nargs=-1)
@click.option("--all", "select_all", is_flag=True, help="Select every recording.")
@click.option("--out", type=PATH_TYPE, required=True, metavar="DIR", help="The folder for the files.")
@click.option("--file", "files", multiple=True, metavar="NAME", help="A file to write; repeat it for more.")
@click.option("--kind", type=_create_choice_type("shoots", "roots"), help="Which to take, where there are both.")
@click.option("--genotype", "genotypes", multiple=True, metavar="TEXT", help="Only these plants; may be repeated.")
@click.option("--treatment", "treatments", multiple=True, metavar="TEXT", help="Only these plants; may be repeated.")
@click.option(
    "--state", "states", multiple=True, type=_create_choice_type("approved", "open", "returned"), help="Only these."
)
@click.option(
    "--by", type=_create_choice_type("both", "genotype", "treatment"), help="What makes a group.  [default: both]"
)
@click.option("--view", type=VIEW_CHOICE, help="Only shoots seen so.")
@data_option
def export_command(recordings: tuple[str, ...], select_all: bool, **options: Any) -> None:
    """Write the report, tables, video or ZIP of the app's recordings.

    RECORDING is a name, or an id that `plantweb list` shows. Several, --all or a filter make a selection.

    \b
    One recording: report.html and workbook.xlsx (the default), video.mp4,
      recording.zip, plant-tracer.csv, roots.rsml
    A selection: comparison.html and comparison.xlsx (the default),
      comparison.csv, groups.csv, tests.csv, workbook.xlsx, recordings.zip,
      reports.zip, videos.zip, plant-tracer.zip, rsml.zip
    Both: summary.csv, tracks.csv, courses.csv, cycles.csv, plants.csv,
      seeds.csv, diameter_classes.csv, depth_bands.csv, curves.csv,
      charts-png.zip, charts-svg.zip, or one chart (speed.png)
    """
    if select_all == bool(recordings):
        raise InputError("Give either the recordings to export, as `plantweb list` shows them, or --all.")
    with show_progress_bar("Writing") as progress:
        paths = api.export(recordings[0] if len(recordings) == 1 else recordings or None, progress=progress, **options)
    for path in paths:
        print_sanitized(f"Wrote {path}")


@click.command("import")
@click.argument("path", metavar="ZIP", type=PATH_TYPE)
@data_option
def import_command(path: Path, data: Path | None) -> None:
    """Add the recordings that another plantweb exported, with all their work."""
    print_recording_table(api.import_recordings(path, data=data))


@click.command()
@click.argument("out", metavar="FOLDER", type=PATH_TYPE)
@data_option
def backup_command(out: Path, data: Path | None) -> None:
    """Copy the library to a new folder, even while the app runs."""
    with show_progress_bar("Copying") as progress:
        count = api.back_up(out, data=data, progress=progress)
    print_sanitized(f"Wrote {out}, with {format_noun_count(count, 'recording')}")
