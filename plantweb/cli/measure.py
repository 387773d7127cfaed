"""The `measure` and `evaluate` commands."""

from pathlib import Path
from typing import Any

import click

from plantweb.cli.options import PATH_TYPE, VIEW_CHOICE, base_option, result_options, stabilise_option
from plantweb.cli.output import print_analysis_summary, print_evaluation_scores, print_sanitized
lazy from plantweb import api
lazy from plantweb.formats.plant_tracer.reader import PLANT_TRACER_IMPORT_NOTE
lazy from plantweb.formats.plant_tracer.writer import build_plant_tracer_worksheet


@click.command()
@click.argument("tracks", metavar="TRACKS_FILE", type=PATH_TYPE)
@base_option
@stabilise_option
@result_options
@click.option("--view", type=VIEW_CHOICE, help="Where the camera was.  [default: as the table says, else side]")
def measure_command(tracks: Path, out: Path, **options: Any) -> None:
    """Measure a CSV or XLSX table with the columns track, frame, x_px and y_px, or one from Plant Tracer.

    On the tracks.csv that `track` wrote, the scale, times, bases and view need not be given again. A table
    with a root_class is one of roots. Centre lines are read from a curves.csv beside it.
    """
    analysis = api.measure(tracks, out=out, **options)
    print_analysis_summary(analysis, out)
    if PLANT_TRACER_IMPORT_NOTE in analysis.remarks:
        for (_, name), rows in build_plant_tracer_worksheet(analysis).dropna().groupby(["track", "name"]):
            print_sanitized(f"Plant Tracer's worksheet for {name}")
            for row in rows.itertuples():
                print_sanitized(f"  {row.number:<23}{row.value:.4g} {row.unit}")


@click.command()
@click.argument("tracks", type=PATH_TYPE)
@click.argument("truth", type=PATH_TYPE)
@click.option("--tolerance", "tolerance_px", type=float, metavar="PX", help="How near counts as found.")
@click.option(
    "--against", type=PATH_TYPE, metavar="TRACKS", help="Shoots: another method's tracks, for Wilcoxon's test."
)
@click.option("--frame", type=click.IntRange(0), metavar="N", help="The scan that one undated tracing shows.")
@click.option("--out", type=PATH_TYPE, metavar="FILE", help="A new CSV file for the scores.")
def evaluate_command(tracks: Path, truth: Path, **options: Any) -> None:
    """Score the tips in TRACKS, a tracks.csv or its folder, against TRUTH.

    TRUTH is a CSV table like tracks.csv, an RSML tracing, or a folder of tracings that are named after their scans.
    """
    print_evaluation_scores(api.evaluate(tracks, truth, **options))
