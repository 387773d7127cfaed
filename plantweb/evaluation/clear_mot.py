"""The CLEAR-MOT measures of Bernardin and Stiefelhagen (2008), and the IDF1 of Ristani et al. (2016).

Both tables have the columns track, frame, x_px and y_px, and no empty cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy  # loads its submodules lazily; every command imports this module


@dataclass(frozen=True)
class ClearMotMatching:
    """The positional indices of the track rows that match a true tip, and their distances; both of shape (n,)."""

    track_rows: np.ndarray
    distances_px: np.ndarray
    mismatch_count: int  # identity switches: a true tip matched a different track than in its previous match


def match_tracks_to_truth(truth: pd.DataFrame, tracks: pd.DataFrame, tolerance_px: float) -> ClearMotMatching:
    """Match tips frame by frame. A true tip keeps its previous track within `tolerance_px`; others are reassigned."""
    true_ids, track_ids = truth.track.to_numpy(), tracks.track.to_numpy()
    previous_match: dict[int, int] = {}
    matches, mismatch_count = [], 0
    for true_rows, track_rows, distances in _iter_frame_distances(truth, tracks):
        within_tolerance = distances <= tolerance_px
        frame_true_ids, frame_track_ids = true_ids[true_rows].tolist(), track_ids[track_rows].tolist()
        pairs = []
        for row, column in np.argwhere(within_tolerance).tolist():
            if previous_match.get(frame_true_ids[row]) == frame_track_ids[column] and within_tolerance[row, column]:
                within_tolerance[row] = within_tolerance[:, column] = False
                pairs.append((row, column))
        for row, column in _assign_pairs(distances, within_tolerance):
            mismatch_count += (
                previous_match.get(frame_true_ids[row], frame_track_ids[column]) != frame_track_ids[column]
            )
            previous_match[frame_true_ids[row]] = frame_track_ids[column]
            pairs.append((row, column))
        matches += [(track_rows[column], distances[row, column]) for row, column in pairs]
    match_array = np.reshape(matches, (-1, 2))
    return ClearMotMatching(match_array[:, 0].astype(int), match_array[:, 1], mismatch_count)


def _assign_pairs(distances: np.ndarray, allowed: np.ndarray) -> list[tuple[int, int]]:
    """Return the maximum matching among the `allowed` pairs that has the smallest total distance."""
    rows, columns = np.flatnonzero(allowed.any(axis=1)), np.flatnonzero(allowed.any(axis=0))
    submatrix = np.ix_(rows, columns)
    assignment = scipy.optimize.linear_sum_assignment(
        np.where(allowed[submatrix], distances[submatrix], distances[allowed].sum() + 1)
    )
    return [pair for pair in zip(rows[assignment[0]], columns[assignment[1]], strict=True) if allowed[pair]]


def count_identity_true_positives(truth: pd.DataFrame, tracks: pd.DataFrame, tolerance_px: float) -> int:
    """Return IDTP: the number of matched tips under the best one-to-one assignment of tracks to true roots."""
    true_ids, track_ids = (pd.factorize(table.track)[0] for table in (truth, tracks))
    matched_ids = [np.empty((2, 0), int)]
    for true_rows, track_rows, distances in _iter_frame_distances(truth, tracks):
        rows, columns = np.nonzero(distances <= tolerance_px)
        matched_ids.append(np.array([true_ids[true_rows[rows]], track_ids[track_rows[columns]]]))
    pairs = np.concatenate(matched_ids, axis=1)
    if not pairs.size:
        return 0
    match_counts = scipy.sparse.coo_array((np.ones(pairs.shape[1], int), tuple(pairs))).toarray()
    return int(match_counts[scipy.optimize.linear_sum_assignment(match_counts, maximize=True)].sum())


def _iter_frame_distances(
    truth: pd.DataFrame, tracks: pd.DataFrame
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield (true rows, track rows, distance matrix in pixels) for each frame that is in both tables, in order."""
    true_points, points = (table[["x_px", "y_px"]].to_numpy(float) for table in (truth, tracks))
    true_rows, rows = (table.groupby("frame").indices for table in (truth, tracks))
    for frame in sorted(true_rows.keys() & rows.keys()):
        yield (
            true_rows[frame],
            rows[frame],
            scipy.spatial.distance.cdist(true_points[true_rows[frame]], points[rows[frame]]),
        )
