"""The entry point to all exports, for the app, the command line and the API."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from plantweb.errors import InputError
from plantweb.library.export.context import ExportContext
from plantweb.library.export.formats import UnknownExportError, sanitize_file_stem
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.export.selection import Selection, SelectionExporter
from plantweb.library.jobs.queue import describe_missing_result
from plantweb.library.storage.recordings import Recording
from plantweb.model.tracks import ProgressCallback
from plantweb.plots.style import Chart
from plantweb.workers.progress import run_concurrently_with_progress


def export_library_files(
    library: ExportContext,
    subject: str | Selection,
    file_names: Sequence[str],
    output_directory: Path,
    progress: ProgressCallback | None = None,
) -> list[Path]:
    """Write `file_names` of `subject`, a recording id or a selection, to `output_directory`, and return their paths.

    Either all files are written or none. Each name is prefixed with the subject's title, and no file is overwritten.
    """
    exporter = RecordingExporter(library, subject) if isinstance(subject, str) else SelectionExporter(library, subject)
    format_names = [export_format.name for export_format in exporter.formats]
    paths = {name: output_directory / f"{sanitize_file_stem(exporter.title)}-{name}" for name in file_names}
    for name, path in paths.items():
        if name not in format_names and name not in (chart_names := exporter.list_chart_file_names()):
            raise UnknownExportError(
                f"There is no file {name!r} for this; choose from {', '.join(format_names + chart_names)}."
            )
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, so remove it or choose another folder.")
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory, prefix=".writing-") as staging_directory:
        tasks = [partial(exporter.write_file, name, Path(staging_directory, name)) for name in paths]
        run_concurrently_with_progress(tasks, progress)
        return [Path(staging_directory, name).replace(path) for name, path in paths.items()]


def get_recording_charts(library: ExportContext, recording: Recording) -> list[Chart]:
    """Return the charts of a tracked recording from the analysis cache. Callers must not modify them."""
    if not (entry := library.review_manager.get_cache_entry(recording.id)):
        raise InputError(describe_missing_result(library.review_manager.database, recording))
    if entry.charts is None:
        entry.charts = RecordingExporter(library, recording.id).charts
    return entry.charts
