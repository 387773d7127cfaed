"""Match the tracks and plants of an earlier result to those of a later one, by their positions."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from plantweb.corrections import Correction, Remove, Split, Swap
from plantweb.editing.editable_tracks import OriginalTracks
from plantweb.library.storage.results import StoredResult, load_result

# Distances are fractions of the image's long side.
# Above the distance between two clicks on one tip, below the spacing of shoots.
MAX_SHOOT_DISTANCE_FRACTION = 0.025
# Above the distance between two runs' positions of one root tip, below the spacing of laterals.
MAX_ROOT_DISTANCE_FRACTION = 0.003
# Above the distance between a click and a proposed source, below the spacing of plants.
MAX_PLANT_DISTANCE_FRACTION = 0.05
# The fraction of a track's frames in which its match must be within the maximum distance.
MIN_MATCHED_FRAME_FRACTION = 0.5

type Cut = tuple[int, int]  # the track and frame of a split or swap


def is_correction_still_needed(
    correction: Correction,
    earlier: StoredResult,
    old_track: int,
    later: StoredResult,
    new_track: int,
    long_side_px: int,
) -> bool:
    """Return whether `new_track` has the error of `old_track`. Swapping or splitting a correct track would break it."""
    is_roots = later.request_setup.kind == "roots"
    if not (isinstance(correction, Split | Swap) or (isinstance(correction, Remove) and is_roots)):
        return True
    old_tips, new_tips = _load_tip_positions(earlier, old_track), _load_tip_positions(later, new_track)
    if isinstance(correction, Remove):  # a removed fragment may now be part of a complete root
        tested_tips, reference_tips = new_tips, old_tips
    else:
        tested_tips, reference_tips = old_tips[old_tips.frame >= correction.frame], new_tips
    pairs = tested_tips.merge(reference_tips, on="frame")
    distances_px = np.hypot(pairs.x_px_x - pairs.x_px_y, pairs.y_px_x - pairs.y_px_y)
    max_distance_px = (MAX_ROOT_DISTANCE_FRACTION if is_roots else MAX_SHOOT_DISTANCE_FRACTION) * long_side_px
    return bool((distances_px <= max_distance_px).sum() >= MIN_MATCHED_FRAME_FRACTION * len(tested_tips))


def _load_tip_positions(result: StoredResult, track: int | None = None) -> pd.DataFrame:
    """Return the detected tips of `track`, or of all tracks."""
    tips = load_result(result.path).table[["track", "frame", "x_px", "y_px"]]
    return (tips if track is None else tips[tips.track == track]).dropna()


def match_tracks(earlier: StoredResult, later: StoredResult, cuts: frozenset[Cut], long_side_px: int) -> dict[int, int]:
    """Return the later number of each earlier track that has a match."""
    if later.request_setup.kind == "shoots":
        return _match_shoots(earlier, later, MAX_SHOOT_DISTANCE_FRACTION * long_side_px)
    return _match_by_tips(earlier, later, cuts, MAX_ROOT_DISTANCE_FRACTION * long_side_px)


def _match_shoots(earlier: StoredResult, later: StoredResult, max_distance_px: float) -> dict[int, int]:
    """Match shoots by their marked tips, since track numbers shift when a tip is removed.

    An earlier tip matches the identical later tip, or else a new tip whose track passes through it.
    """
    old_tips, new_tips = earlier.request_setup.tips, later.request_setup.tips
    if old_tips == new_tips:
        return {track: track for track in range(1, len(new_tips) + 1)}
    matches = {track: new_tips.index(tip) + 1 for track, tip in enumerate(old_tips, 1) if tip in new_tips}
    removed_tips = {track: tip for track, tip in enumerate(old_tips, 1) if track not in matches}
    added_tracks = [track for track, tip in enumerate(new_tips, 1) if tip not in old_tips]
    if not (removed_tips and added_tracks):
        return matches
    positions_px = load_result(later.path).table.set_index(["track", "frame"])[["x_px", "y_px"]]
    candidates = [
        (math.dist(positions_px.loc[new_track, tip.frame], (tip.x, tip.y)), old_track, new_track)
        for old_track, tip in removed_tips.items()
        for new_track in added_tracks
        if (new_track, tip.frame) in positions_px.index
    ]
    return match_greedily((candidate for candidate in candidates if candidate[0] <= max_distance_px), matches)


def _match_by_tips(
    earlier: StoredResult, later: StoredResult, cuts: frozenset[Cut], max_distance_px: float
) -> dict[int, int]:
    """Match tracks by their tip positions in the majority of the frames that show them, up to their first cut."""
    old_tips, new_tips = _load_tip_positions(earlier), _load_tip_positions(later)
    first_cut_frames = old_tips.track.map(dict(sorted(cuts, reverse=True)))
    is_before_cut = old_tips.frame < first_cut_frames.fillna(np.inf)
    old_tips = old_tips[is_before_cut | ~is_before_cut.groupby(old_tips.track).transform("any")]
    # The third axis separates scans by more than `max_distance_px`, so only tips of the same scan are neighbors.
    old_tree, new_tree = (
        KDTree(np.c_[tips.x_px, tips.y_px, tips.frame * 2 * max_distance_px]) for tips in (old_tips, new_tips)
    )
    neighbors = old_tree.sparse_distance_matrix(new_tree, max_distance_px, output_type="ndarray")
    pairs = pd.DataFrame(
        {
            "old_track": old_tips.track.to_numpy()[neighbors["i"]],
            "new_track": new_tips.track.to_numpy()[neighbors["j"]],
            "distance_px": neighbors["v"],
        }
    )
    overlaps = pairs.groupby(["old_track", "new_track"], as_index=False).distance_px.agg(["size", "mean"])
    min_scan_counts = MIN_MATCHED_FRAME_FRACTION * overlaps.old_track.map(old_tips.track.value_counts())
    overlaps = overlaps[overlaps["size"] >= min_scan_counts]
    costs = overlaps["mean"] / (2 * max_distance_px) - overlaps["size"]  # by common scan count, then by distance
    return match_greedily(zip(costs, overlaps.old_track.tolist(), overlaps.new_track.tolist(), strict=True), {})


def match_plants(earlier: StoredResult, later: StoredResult, long_side_px: int) -> dict[int, int]:
    """Match root systems by the positions of their sources."""
    old_sources, new_sources = (load_result(result.path).sources for result in (earlier, later))
    candidates = [
        (math.dist((old_source.x, old_source.y), (new_source.x, new_source.y)), old_plant, new_plant)
        for old_plant, old_source in enumerate(old_sources, 1)
        for new_plant, new_source in enumerate(new_sources, 1)
    ]
    max_distance_px = MAX_PLANT_DISTANCE_FRACTION * long_side_px
    return match_greedily((candidate for candidate in candidates if candidate[0] <= max_distance_px), {})


def match_plants_by_tracks(earlier: StoredResult, later: StoredResult, long_side_px: int) -> dict[int, int]:
    """Match the shoots whose tips coincide in most frames, or the root systems that share the most roots."""
    if later.request_setup.kind == "shoots":
        return _match_by_tips(earlier, later, frozenset(), MAX_SHOOT_DISTANCE_FRACTION * long_side_px)
    old_hierarchy, new_hierarchy = (OriginalTracks(load_result(result.path)).hierarchy for result in (earlier, later))
    root_matches = _match_by_tips(earlier, later, frozenset(), MAX_ROOT_DISTANCE_FRACTION * long_side_px)
    root_counts = Counter((old_hierarchy[old].plant, new_hierarchy[new].plant) for old, new in root_matches.items())
    return match_greedily(((-count, *plants) for plants, count in root_counts.items()), {})


def match_greedily(candidates: Iterable[tuple[float, int, int]], matches: dict[int, int]) -> dict[int, int]:
    """Extend the one-to-one `matches` from triples of (cost, old number, new number), lowest cost first."""
    for _, old_number, new_number in sorted(candidates):
        if old_number not in matches and new_number not in matches.values():
            matches[old_number] = new_number
    return matches
