"""CLEAR-MOT and IDF1 scores of root tips, overall and per root class."""

from typing import Any

import numpy as np
import pandas as pd

from plantweb.evaluation.clear_mot import count_identity_true_positives, match_tracks_to_truth
from plantweb.evaluation.result import Evaluation
from plantweb.metrics.columns import drop_lost_rows
from plantweb.model.tracks import RootClass

MAIN_ROOT_CLASS = "main"  # primary or seminal, which a tracing does not tell apart


def score_root_tips(truth: pd.DataFrame, tracks: pd.DataFrame, tolerance_px: float) -> Evaluation:
    """Score the frames that the truth has a row for, even a row without a position.

    Both tables have track, frame, x_px and y_px, and may have root_class and status. A true tip whose `scored`
    is 0 counts neither way. Each class is scored on its own, so a tip of the wrong class is a miss and a false
    positive there.
    """
    frames = np.unique(truth.frame)
    truth, tracks = drop_lost_rows(truth), drop_lost_rows(tracks[tracks.frame.isin(frames)])
    # A truth with a new track number for each tip in each frame carries no identities.
    has_identities = len(frames) == 1 or bool(truth.track.duplicated().any())
    if "scored" in truth:
        truth, unscored_truth = truth[truth.scored != 0], truth[truth.scored == 0]
        unmatched_tracks = tracks.drop(tracks.index[match_tracks_to_truth(truth, tracks, tolerance_px).track_rows])
        tracks = tracks.drop(
            unmatched_tracks.index[match_tracks_to_truth(unscored_truth, unmatched_tracks, tolerance_px).track_rows]
        )

    groups = {"all": (truth, tracks)}
    if "root_class" in truth and "root_class" in tracks:
        if (truth.root_class == MAIN_ROOT_CLASS).any():
            tracks = tracks.assign(
                root_class=tracks.root_class.where(tracks.root_class == RootClass.LATERAL, MAIN_ROOT_CLASS)
            )
        groups = {"all": (truth, tracks)} | {
            name: (truth[truth.root_class == name], tracks[tracks.root_class == name])
            for name in (MAIN_ROOT_CLASS, *map(str, RootClass))
            if (truth.root_class == name).any() or (tracks.root_class == name).any()
        }
    rows = [
        {"root_class": name, **_compute_mot_scores(*pair, tolerance_px, has_identities)}
        for name, pair in groups.items()
    ]
    return Evaluation(pd.DataFrame(rows).astype({"mismatches": "Int64"}), tuple(frames.tolist()), tolerance_px)


def _compute_mot_scores(
    truth: pd.DataFrame, tracks: pd.DataFrame, tolerance_px: float, has_identities: bool
) -> dict[str, Any]:
    matching = match_tracks_to_truth(truth, tracks, tolerance_px)
    match_count = len(matching.distances_px)
    misses, false_positives = len(truth) - match_count, len(tracks) - match_count
    identity_true_positives = count_identity_true_positives(truth, tracks, tolerance_px) if has_identities else np.nan
    return {
        "mota": 1 - _compute_ratio(misses + false_positives + matching.mismatch_count, len(truth)),
        "motp_px": _compute_ratio(matching.distances_px.sum(), match_count),
        "idf1": _compute_ratio(2 * identity_true_positives, len(truth) + len(tracks)),
        "true_tips": len(truth),
        "matches": match_count,
        "misses": misses,
        "false_positives": false_positives,
        "mismatches": matching.mismatch_count if has_identities else None,
    }


def _compute_ratio(numerator: float, denominator: int) -> float:
    return numerator / denominator if denominator else np.nan
