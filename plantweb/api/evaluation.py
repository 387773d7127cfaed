"""The `evaluate` function."""

from pathlib import Path
from typing import Any

import pandas as pd

from plantweb.errors import InputError
from plantweb.evaluation.ground_truth import (
    load_rsml_truth,
    parse_truth_table,
    resolve_tracks_source,
    select_reliable_labels,
    wrap_read_errors,
)
from plantweb.evaluation.result import Evaluation
from plantweb.evaluation.root_scores import score_root_tips
from plantweb.evaluation.shoot_scores import score_shoots
from plantweb.evaluation.tolerance import resolve_root_tolerance_px, resolve_shoot_tolerance_px
from plantweb.files.paths import PathArgument
from plantweb.formats.csv_writer import serialize_csv
from plantweb.formats.rsml.image_matching import RSML_SUFFIXES
from plantweb.formats.table_reader import RawTable
from plantweb.formats.tracks_table import infer_table_scale, read_tracks
from plantweb.metrics.columns import round_significant
from plantweb.pipeline.run_directory import RUN_FILE, read_run_metadata, validate_new_output_file, write_output_files


def evaluate(
    tracks: PathArgument | pd.DataFrame,
    truth: PathArgument | pd.DataFrame,
    *,
    tolerance_px: float | None = None,
    frame: int | None = None,
    against: PathArgument | pd.DataFrame | None = None,
    out: PathArgument | None = None,
) -> Evaluation:
    """Score the tips of `tracks`, which is a table or a run's output directory.

    `truth` is the same, an RSML file, or a directory of RSML files. Roots get CLEAR-MOT and IDF1;
    shoots get the success rate and the error, and with the tracks of another method `against`, Wilcoxon's test.
    A tip is found within `tolerance_px`. `frame` is the scan that one undated tracing shows, by default the scan
    that it is named after. With `out`, the scores are written to that new CSV file.
    Raises `InputError` for input that cannot be used.
    """
    if out is not None:
        validate_new_output_file(Path(out), "scores")
    table, run_metadata = _read_tracks_and_metadata(tracks, "tracks")
    other_table, other_metadata = (None, {}) if against is None else _read_tracks_and_metadata(against, "other tracks")
    if any(
        run_metadata.get(key, value) != value
        for key, value in other_metadata.items()
        if key in ("width", "height", "frames")
    ):
        raise InputError("The two sets of tracks are of different recordings, so they cannot be compared.")

    truth_source = truth if isinstance(truth, pd.DataFrame) else Path(truth)
    if isinstance(truth_source, Path) and (truth_source / RUN_FILE).is_file():
        truth_source = resolve_tracks_source(truth_source)
    if isinstance(truth_source, Path) and (truth_source.is_dir() or truth_source.suffix.lower() in RSML_SUFFIXES):
        true_tips, table = load_rsml_truth(truth_source, table, run_metadata, frame)
        is_root_truth = True
    elif frame is not None:
        raise InputError(f"A table says itself which frames it shows, so leave the frame out (frame={frame}).")
    else:
        with wrap_read_errors("truth"):
            raw_table = RawTable.read_points(truth_source)
            true_tips = parse_truth_table(raw_table)
        is_root_truth = (
            "root_class" in table or "root_class" in true_tips or raw_table.parse_numbers(["track"]).track.isna().all()
        )
    for metadata in (run_metadata, other_metadata):
        if "kept_frames" in metadata:
            true_tips = true_tips[true_tips.frame.between(*metadata["kept_frames"])]
    if true_tips.x_px.isna().all():
        raise InputError("The truth has no tip in the frames that were tracked.")

    if not is_root_truth:
        labels = select_reliable_labels(true_tips[true_tips.scored != 0] if "scored" in true_tips else true_tips)
        tolerance = resolve_shoot_tolerance_px(
            tolerance_px, max(run_metadata.get("width", 0), run_metadata.get("height", 0))
        )
        evaluation = score_shoots(labels, table, tolerance, infer_table_scale(table)[0], other_table)
    elif other_table is None:
        evaluation = score_root_tips(true_tips, table, resolve_root_tolerance_px(tolerance_px, table))
    else:
        raise InputError("Only the tracks of shoots can be tested against others, so score each set of roots alone.")
    if out is not None:
        write_scores_csv(Path(out), evaluation.scores)
    return evaluation


def write_scores_csv(output_path: Path, scores: pd.DataFrame) -> None:
    """Write `scores` as CSV with five significant digits, which preserves small p-values."""
    rounded = scores.select_dtypes("float").map(round_significant)
    write_output_files(output_path.parent, {output_path.name: serialize_csv(scores.assign(**rounded))})


def _read_tracks_and_metadata(
    tracks: PathArgument | pd.DataFrame, input_description: str
) -> tuple[pd.DataFrame, dict[str, Any]]:
    source = resolve_tracks_source(tracks)
    with wrap_read_errors(input_description):
        table = read_tracks(source)
    return table, read_run_metadata(source, table)[1]
