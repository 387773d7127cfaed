"""The scores of Mao et al. (2023) for shoot tips: success rate, position error and Wilcoxon's test."""

from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads its submodules lazily; every command imports this module
lazy from scipy.stats import wilcoxon

from plantweb.errors import InputError
from plantweb.evaluation.result import Evaluation
from plantweb.metrics.columns import drop_lost_rows

_LOST_TRACK_COST_PX = 1e6  # the distance of a track that is lost in the frame where a shoot is first labelled


def compute_label_errors(labels: pd.DataFrame, tracks: pd.DataFrame, tolerance_px: float) -> pd.DataFrame:
    """Return track, frame, error_px and followed for each label except a shoot's first, which selects its track.

    error_px is NaN where the track is lost. `followed` is False from the fatal failure on: the point after which no
    label is within `tolerance_px`.
    """
    labels = labels.sort_values(["track", "frame"])
    detections = drop_lost_rows(tracks).set_index(["track", "frame"])
    positions = detections.x_px + 1j * detections.y_px
    first_labels, track_numbers = labels.drop_duplicates("track"), positions.index.unique("track")

    def compute_errors(rows: pd.DataFrame, track_number: int) -> np.ndarray:
        tracked_positions = positions.reindex(pd.MultiIndex.from_product([[track_number], rows.frame])).to_numpy(
            complex
        )
        return np.abs(tracked_positions - (rows.x_px + 1j * rows.y_px).to_numpy())

    costs = np.reshape(
        [compute_errors(first_labels, track_number) for track_number in track_numbers],
        (len(track_numbers), len(first_labels)),
    )
    track_indices, shoot_indices = scipy.optimize.linear_sum_assignment(np.nan_to_num(costs, nan=_LOST_TRACK_COST_PX))
    track_by_shoot = dict(zip(first_labels.track.iloc[shoot_indices], track_numbers[track_indices], strict=True))
    parts = []
    for shoot, rows in labels[labels.track.duplicated()].groupby("track"):
        error = compute_errors(rows, track_by_shoot.get(shoot, -1))
        followed = np.maximum.accumulate((error <= tolerance_px)[::-1])[::-1]
        parts.append(rows[["track", "frame"]].assign(error_px=error, followed=followed))
    if not parts:
        raise InputError("A shoot's first label only says which one it is, so label each in at least two frames.")
    return pd.concat(parts, ignore_index=True)


def summarize_label_errors(errors: pd.DataFrame, tolerance_px: float, mm_per_px: float | None) -> dict[str, Any]:
    """Return the success and hit rates, and the error's mean and SD in px and mm up to the fatal failure."""
    errors_before_failure, scale = errors.error_px[errors.followed], mm_per_px or np.nan
    return {
        "labels": len(errors),
        "success_rate": errors.followed.mean(),
        "hit_rate": (errors.error_px <= tolerance_px).mean(),
        "error_mean_px": errors_before_failure.mean(),
        "error_sd_px": errors_before_failure.std(),
        "error_mean_mm": errors_before_failure.mean() * scale,
        "error_sd_mm": errors_before_failure.std() * scale,
    }


def run_signed_rank_test(errors: pd.DataFrame, other_errors: pd.DataFrame) -> dict[str, Any]:
    """Run Wilcoxon's two-sided test on two methods' errors at the same labels, before either method fails."""
    differences = (errors.error_px - other_errors.error_px)[errors.followed & other_errors.followed].dropna()
    return {
        "pairs": len(differences),
        "median_difference_px": differences.median() if len(differences) else np.nan,
        "wilcoxon_p": float(wilcoxon(differences).pvalue) if differences.any() else np.nan,
    }


def score_shoots(
    labels: pd.DataFrame,
    tracks: pd.DataFrame,
    tolerance_px: float,
    mm_per_px: float | None,
    against: pd.DataFrame | None = None,
) -> Evaluation:
    """Score all shoots together, then each one. `against` holds another method's tracks of the same recording."""
    errors = compute_label_errors(labels, tracks, tolerance_px)
    other_errors = None if against is None else compute_label_errors(labels, against, tolerance_px)
    rows = []
    for name, shoot_errors in [("all", errors), *errors.groupby("track")]:
        rows.append({"track": str(name), **summarize_label_errors(shoot_errors, tolerance_px, mm_per_px)})
        if other_errors is not None:
            other_scores = summarize_label_errors(other_errors.loc[shoot_errors.index], tolerance_px, mm_per_px)
            rows[-1] |= {f"other_{key}": other_scores[key] for key in ("success_rate", "error_mean_px", "error_sd_px")}
            rows[-1] |= run_signed_rank_test(shoot_errors, other_errors.loc[shoot_errors.index])
    return Evaluation(pd.DataFrame(rows), tuple(np.unique(errors.frame).tolist()), tolerance_px)
