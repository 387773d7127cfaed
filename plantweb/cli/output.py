"""Terminal output of the commands: summaries, tables and progress bars."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from plantweb.model.tracks import ProgressCallback
from plantweb.text import format_qualified_title, replace_unprintable
lazy from plantweb.evaluation.result import Evaluation
lazy from plantweb.metrics.experiment import resolve_experiment
lazy from plantweb.model.analysis import Analysis
lazy from plantweb.report.findings_text import list_finding_messages
lazy from plantweb.report.headlines import split_headlines
lazy from plantweb.report.summary_text import format_plant_label, list_plant_notes


def print_sanitized(line: str, *, err: bool = False) -> None:
    """Print `line` without control characters, so that user text cannot control the terminal or forge lines."""
    click.echo(replace_unprintable(line), err=err)


@contextmanager
def show_progress_bar(label: str) -> Iterator[ProgressCallback]:
    """Yield a progress callback. Its first call opens a bar on standard error, if that is a terminal."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def update_bar(done: int, total: int) -> None:
            if not bars:
                bar = click.progressbar(length=total, label=label, file=sys.stderr, hidden=not sys.stderr.isatty())
                bars.append(stack.enter_context(bar))
            bars[0].update(done - bars[0].pos)

        yield update_bar


def print_analysis_summary(analysis: Analysis, output_directory: Path) -> None:
    """Print the remarks and findings, each plant's headline numbers and notes, and the report's path."""
    for remark in (*analysis.remarks, *list_finding_messages(analysis, "info")):
        print_sanitized(remark)
    for message in list_finding_messages(analysis, "warning"):
        print_sanitized(f"Warning: {message}")
    analysis = resolve_experiment(analysis)
    for plant_number in analysis.labels.plant:
        name, details = format_plant_label(analysis, plant_number)
        print_sanitized(f"{name} ({details})" if details else name)
        for headline in chain(*split_headlines(analysis, plant_number)):
            details = ", ".join(filter(None, (headline.value, headline.span, headline.interval)))
            click.echo(f"  {headline.label:<25}{details}")
        for note in list_plant_notes(analysis, plant_number):
            print_sanitized(f"  {note}")
    print_sanitized(f"Wrote {output_directory / 'report.html'} and its tables.")


def print_recording_table(table: pd.DataFrame) -> None:
    """Print a table from `list_recordings`, one recording per line."""
    print_sanitized(f"{'id':<10}{'added (UTC)':<18}{'kind':<8}{'frames':>6}  {'state':<11}name")
    for row in table.itertuples():
        state = row.review if row.tracked else "untracked"
        columns = f"{row.added:%Y-%m-%d %H:%M}  {row.kind:<8}{row.frames:>6}  {state:<11}"
        print_sanitized(f"{row.recording_id[:8]:<10}{columns}{format_qualified_title(row.student, row.recording)}")


def print_evaluation_scores(evaluation: Evaluation) -> None:
    """Print the scored frames, the tolerance and the scores, with one column per class or shoot."""
    frames = evaluation.frames
    scored = f"frame {frames[0]}" if len(frames) == 1 else f"{len(frames)} frames from {frames[0]} to {frames[-1]}"
    click.echo(f"Scored {scored}. A tip is found within {evaluation.tolerance_px:.3g} px.")
    scores = evaluation.scores
    click.echo(_format_score_cells(scores.set_index(scores.columns[0])).T.to_string())
    if "idf1" in scores and scores.idf1.isna().all():
        click.echo("The truth does not say which root is which from frame to frame, so identity is not scored.")


def print_tracker_scores(table: pd.DataFrame) -> None:
    """Print a table from `compare_trackers`, with one block per clip and one column per method."""
    for clip, rows in table.groupby("clip", sort=False):
        print_sanitized(clip)
        click.echo(f"{_format_score_cells(rows.drop(columns='clip').set_index('method')).T.to_string()}\n")
    click.echo(f"The last three rows test each method's errors against those of {table.method[0]}.")


def _format_score_cells(scores: pd.DataFrame) -> pd.DataFrame:
    def format_cell(value: Any) -> Any:
        return f"{value:{'.1e' if 0 < abs(value) < 1e-3 else '.3f'}}" if isinstance(value, float) else value

    return scores.rename_axis(None).astype(object).where(scores.notna(), "-").map(format_cell)
