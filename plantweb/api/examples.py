"""Generate the example recordings, and track them."""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

from plantweb.api.tracking import track_apex, track_roots
from plantweb.formats.csv_writer import serialize_csv
from plantweb.model.analysis import Analysis
from plantweb.model.tracks import ProgressCallback
from plantweb.pipeline.run_directory import check_output_directory, list_run_file_names, write_output_files
from plantweb.synthetic.examples import RootExample, ShootExample, write_root_example, write_shoot_example

SHOOT_EXAMPLE_FILE = "plantweb-example.mp4"
ROOT_EXAMPLE_FILE = "plantweb-example-roots.zip"
TRUTH_FILE = "truth.csv"


def run_shoot_example(
    output_directory: Path, progress: ProgressCallback | None = None
) -> tuple[Analysis, ShootExample]:
    """Write the example video and its results to `output_directory`. Return the analysis and the ground truth."""
    check_output_directory(output_directory, (*list_run_file_names("shoots"), SHOOT_EXAMPLE_FILE), None)
    with tempfile.TemporaryDirectory() as temporary_directory:
        video_path = Path(temporary_directory) / SHOOT_EXAMPLE_FILE
        example = write_shoot_example(video_path)
        interval = timedelta(seconds=example.interval_s)
        analysis = track_apex(
            video_path,
            example.tips,
            bases=example.bases,
            mm_per_px=example.mm_per_px,
            interval=interval,
            out=output_directory,
            progress=progress,
        )
        write_output_files(output_directory, {SHOOT_EXAMPLE_FILE: video_path.read_bytes()})
    return analysis, example


def run_root_example(output_directory: Path, progress: ProgressCallback | None = None) -> tuple[Analysis, RootExample]:
    """Write a ZIP of example scans, truth.csv and the results to `output_directory`. Return as `run_shoot_example`."""
    check_output_directory(output_directory, (*list_run_file_names("roots"), ROOT_EXAMPLE_FILE, TRUTH_FILE), None)
    with tempfile.TemporaryDirectory() as temporary_directory:
        scan_directory, archive_path = (
            Path(temporary_directory) / "scans",
            Path(temporary_directory) / ROOT_EXAMPLE_FILE,
        )
        example = write_root_example(scan_directory)
        shutil.make_archive(str(archive_path.with_suffix("")), "zip", scan_directory)
        analysis = track_roots(
            archive_path, example.sources, mm_per_px=example.mm_per_px, out=output_directory, progress=progress
        )
        write_output_files(
            output_directory,
            {ROOT_EXAMPLE_FILE: archive_path.read_bytes(), TRUTH_FILE: serialize_csv(example.ground_truth)},
        )
    return analysis, example
