"""Time every feature through the app, the command line and the API, against its budget. Prints Markdown.

docs/performance.md says what each row covers. Needs Chromium on the PATH, and Linux or macOS.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import speed_app as app
from playwright.sync_api import Browser, sync_playwright
from speed_browser import PLANTWEB_EXECUTABLE, Tab, start_server
from speed_inputs import CALIBRATION, CASES, DISTINCT_RESULT_COUNT, Case, copy_caches, find_source
from speed_report import HELP_S, TimingReport

import plantweb
from plantweb.library.export.formats import list_selection_formats
from plantweb.library.jobs.tasks import load_tracker_model
from plantweb.library.precompute import precompute_recording_caches
from plantweb.library.service import Library

# The API makes its files as the app does, so of a large input it makes only these again.
LARGE_EXPORTS = ["report.html", "workbook.xlsx", "tracks.csv"]


def measure_command(
    report: TimingReport, feature: str, label: str, *arguments: object, budget_s: float | None = None
) -> None:
    """Time `plantweb LABEL ARGUMENTS...`."""
    with report.measure("command", feature, f"`plantweb {label}`", budget_s):
        subprocess.run(
            [PLANTWEB_EXECUTABLE, *label.split(), *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
        )


def measure_startup(report: TimingReport) -> None:
    measure_command(report, "start", "--help", budget_s=HELP_S)
    with report.measure("API", "start", "`from plantweb import track_apex`"):
        subprocess.run([sys.executable, "-c", "from plantweb import track_apex"], check=True)
    with report.measure("API", "start", "Loading the network"):
        load_tracker_model()


def measure_tracking(report: TimingReport, case: Case, source: Path, out: Path) -> None:
    """Time tracking through the command and the API, including writing all files."""
    roots, points = case.setup.kind == "roots", case.setup.points
    scale, interval = CALIBRATION.mm_per_px, f"{CALIBRATION.interval_s}s"
    if "command" in case.tracked_by:
        marks = (f"--{'source' if roots else 'point'}={point.x},{point.y}" for point in points)
        options = f"--mm-per-px={scale}", f"--interval={interval}", f"--out={out}"
        measure_command(report, "tracking", f"track {'roots' if roots else 'apex'}", source, *marks, *options)
    if "API" in case.tracked_by:
        function = plantweb.track_roots if roots else plantweb.track_apex
        with report.measure("API", "tracking", f"`{function.__name__}`"):
            function(source, points, mm_per_px=scale, interval=interval, out=out)


def measure_export(report: TimingReport, subject: str | None, names: list[str], data: Path, out: Path) -> None:
    """Time exporting `names` for the recording ID `subject`, or for all recordings if it is None."""
    measure_command(report, "download", "export", subject or "--all", f"--data={data}", f"--out={out / 'usual'}")
    for name in names:
        with report.measure("API", "download", name):
            plantweb.export(subject, name, data=data, out=out)


def measure_reimport(report: TimingReport, out: Path) -> None:
    """Time reading the files that `measure_export` wrote to `out`."""
    (table,) = out.glob("*-tracks.csv")
    with report.measure("API", "measuring", "`measure`, of tracks.csv"):
        plantweb.measure(table)
    if not report.large:
        measure_command(report, "measuring", "measure", table, f"--out={out / 'measured'}")
        measure_command(report, "measuring", "evaluate", table, table, "--tolerance=5")
    for archive in out.glob("*-recording.zip"):
        with report.measure("API", "upload", "`import_recordings`"):
            plantweb.import_recordings(archive, data=out / "imported")


def measure_recording(report: TimingReport, tab: Tab, data: Path, case: Case, directory: Path) -> None:
    with closing(Library(data)) as library, tempfile.TemporaryDirectory(dir=data.parent) as temporary_directory:
        recording = app.add_recording(report, tab, library, case, directory)
        app.measure_pages(report, tab, recording)
        app.measure_corrections(report, tab, recording)
        app.measure_downloads(report, tab, recording)
        with report.measure("API", "measuring", "`load`"):
            plantweb.load(recording.id, data=data)
        measure_export(
            report,
            recording.id,
            LARGE_EXPORTS if case.large else app.list_download_names(recording),
            data,
            Path(temporary_directory),
        )
        app.measure_video(report, tab, library, recording)
        library.erase_recording(recording.id)
        measure_reimport(report, Path(temporary_directory))
        measure_tracking(report, case, find_source(directory), Path(temporary_directory, "tracked"))


def measure_library(report: TimingReport, browser: Browser, directory: Path, temporary_directory: Path) -> None:
    data = shutil.copytree(directory / "data", temporary_directory / "data")
    with closing(Library(data)) as library:
        oldest_first = library.list_recordings()[::-1]
        with report.measure(
            "API", "measuring", "Measuring one recording, as the server does ahead", count=DISTINCT_RESULT_COUNT
        ):
            for recording in oldest_first[:DISTINCT_RESULT_COUNT]:
                precompute_recording_caches(data, recording.id)
        copy_caches(library, oldest_first)
    # A thousand reports would be a gigabyte, and each is timed with its recording.
    excluded = {"videos.zip", *["reports.zip"] * report.large}
    names = [
        export_format.name for export_format in list_selection_formats("shoots") if export_format.name not in excluded
    ]
    with start_server(report, browser, data) as tab:
        app.measure_library_pages(report, tab, names)
    measure_command(report, "listing", "list", f"--data={data}")
    measure_command(report, "backup", "backup", temporary_directory / "backup", f"--data={data}")
    for function in (plantweb.list_recordings, plantweb.compare_groups):
        with report.measure("API", "listing", f"`{function.__name__}`"):
            function(data=data)
    measure_export(report, None, ["comparison.html", "tracks.csv"], data, temporary_directory / "out")


def prepare_case(name: str, inputs: Path) -> Path:
    return CASES[name].prepare_directory(inputs, name)


@contextmanager
def isolate_case(report: TimingReport, name: str, failed: list[str]) -> Iterator[None]:
    """Attribute the block's timings to case `name`, and record an exception in `failed` instead of raising it."""
    report.case, report.large = name, CASES[name].large
    try:
        yield
    except Exception:
        traceback.print_exc()
        failed.append(name)


def run_cases(names: list[str], inputs: Path, temporary_directory: Path) -> None:
    with ProcessPoolExecutor() as pool:
        directories = dict(zip(names, pool.map(prepare_case, names, [inputs] * len(names)), strict=True))
    measure_startup(report := TimingReport())
    failed: list[str] = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        if recordings := [name for name in names if CASES[name].setup]:
            with start_server(report, browser, temporary_directory / "data") as tab:
                for name in recordings:
                    with isolate_case(report, name, failed):
                        measure_recording(report, tab, temporary_directory / "data", CASES[name], directories[name])
                    tab.open_page("")
        for name in (name for name in names if name not in recordings):
            with isolate_case(report, name, failed):
                measure_library(report, browser, directories[name], temporary_directory / name)
    report.print_summary()
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; without any, all")
    parser.add_argument(
        "--inputs", type=Path, metavar="DIRECTORY", help="retains the generated inputs for the next run"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_cases(
            options.cases or list(CASES),
            (options.inputs or Path(temporary_directory, "inputs")).resolve(),
            Path(temporary_directory),
        )


if __name__ == "__main__":
    main()
