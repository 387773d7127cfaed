"""The `compare_trackers` function: the comparison of Mao et al. (2023), on any labelled clips."""

import time
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from plantweb.api.arguments import parse_calibration_arguments
from plantweb.api.evaluation import write_scores_csv
from plantweb.errors import InputError
from plantweb.evaluation.ground_truth import LabeledClipArgument, read_labeled_clips, wrap_read_errors
from plantweb.evaluation.shoot_scores import compute_label_errors, run_signed_rank_test, summarize_label_errors
from plantweb.evaluation.tolerance import resolve_shoot_tolerance_px
from plantweb.files.paths import PathArgument
from plantweb.formats.tracks_table import infer_table_scale
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, ProgressCallback
from plantweb.model.unet_settings import SEARCH_RANGES_PX, UnetSettings, UnetTracking
from plantweb.pipeline import track
from plantweb.pipeline.run_directory import validate_new_output_file

_MIN_SEARCH_RANGE_PX = SEARCH_RANGES_PX[0]
# The first variant is the paper's default, and the baseline of the significance tests.
TRACKER_VARIANTS = {
    **{
        f"unet R1={range_px}": Setup(method="unet", unet=UnetSettings(range_px))
        for range_px in reversed(SEARCH_RANGES_PX)
    },
    f"unet R1={_MIN_SEARCH_RANGE_PX} no update": Setup(
        method="unet", unet=UnetSettings(_MIN_SEARCH_RANGE_PX, update=False)
    ),
    **{method: Setup(method=method) for method in ("klt", "block", "default")},
}


def compare_trackers(
    clips: Iterable[LabeledClipArgument],
    *,
    tolerance_px: float | None = None,
    mm_per_px: float | None = None,
    out: PathArgument | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Track each clip from its first labels with each of `TRACKER_VARIANTS`, and score it on the other labels.

    Returns one row per clip and variant. `clips` is as for `train`. The scale is `mm_per_px`, or else that of each
    table. With `out`, the scores are written to that new CSV file.
    Raises `InputError` for input that cannot be used.
    """
    if out is not None:
        validate_new_output_file(Path(out), "scores")
    mm_per_px = parse_calibration_arguments(mm_per_px, None, None).mm_per_px
    cases = []
    for path, frames, labels in read_labeled_clips(clips):
        tolerance = resolve_shoot_tolerance_px(tolerance_px, max(frames.width, frames.height))
        with wrap_read_errors(f"labels of {path.name}"):
            compute_label_errors(labels, labels, tolerance)  # raises on too few labels, before tracking starts
            cases.append((str(path), frames, labels, tolerance, mm_per_px or infer_table_scale(labels)[0]))
    if not cases:
        raise InputError("Give at least one clip with its labels.")
    import_module("plantweb.apex.published.unet_tracker")  # keep torch's import time out of frames_per_s
    rows: list[dict[str, Any]] = []
    for name, frames, labels, tolerance, scale in cases:
        tips = tuple(Point(row.x_px, row.y_px, row.frame) for row in labels.drop_duplicates("track").itertuples())
        errors = []
        for variant, setup in TRACKER_VARIANTS.items():
            start_time = time.perf_counter()
            tracking = track.track_frames(frames, replace(setup, tips=tips))
            frames_per_s = len(frames) / (time.perf_counter() - start_time)
            errors.append(compute_label_errors(labels, tracking.table, tolerance))
            updates = sum(tracking.model_updates) if isinstance(tracking, UnetTracking) else None
            row = {"clip": name, "method": variant, **summarize_label_errors(errors[-1], tolerance, scale)}
            row |= {"frames_per_s": frames_per_s, "model_updates": updates}
            rows.append(row | (run_signed_rank_test(errors[-1], errors[0]) if len(errors) > 1 else {}))
            if progress:
                progress(len(rows), len(cases) * len(TRACKER_VARIANTS))
    table = pd.DataFrame(rows).astype({"model_updates": "Int64", "pairs": "Int64"})
    if out is not None:
        write_scores_csv(Path(out), table)
    return table
