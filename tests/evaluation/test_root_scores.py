import motmetrics
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from plantweb import InputError, evaluate

COLUMNS = ["track", "frame", "x_px", "y_px"]
MOTMETRICS_NAMES = {
    **{"mota": "mota", "motp_px": "motp", "idf1": "idf1", "true_tips": "num_objects", "misses": "num_misses"},
    **{"false_positives": "num_false_positives", "mismatches": "num_switches"},
}


def generate_crowded_tracks(seed):
    """Return nearby random walks, and tracks of them with misses, false positives, identity switches and splits."""
    rng = np.random.default_rng(seed)
    paths = rng.uniform(0, 50, (12, 1, 2)) + rng.normal(0, 2, (12, 30, 2)).cumsum(axis=1)
    rows = [(tip, frame, *paths[tip, frame]) for tip in range(12) for frame in range(tip, 30)]
    truth = pd.DataFrame(rows, columns=COLUMNS)
    truth["root_class"] = np.where(truth.track < 4, "seminal", "lateral")
    tracks = truth.sample(frac=0.85, random_state=seed).reset_index(drop=True)
    tracks[["x_px", "y_px"]] += rng.normal(0, 2.5, (len(tracks), 2))
    tracks["track"] = np.where(tracks.frame > 15, tracks.track ^ 1, tracks.track) + 20 * (
        tracks.frame > 2 * tracks.track
    )
    false_track = pd.DataFrame({"track": 99, "frame": range(30), "x_px": 25.0, "y_px": 25.0, "root_class": "lateral"})
    return truth, pd.concat([tracks, false_track])


def score_with_motmetrics(truth, tracks, tolerance_px):
    accumulator = motmetrics.MOTAccumulator()
    for frame in range(30):
        true, found = truth[truth.frame == frame], tracks[tracks.frame == frame]
        distances = cdist(true[COLUMNS[2:]], found[COLUMNS[2:]])
        accumulator.update(true.track, found.track, np.where(distances <= tolerance_px, distances, np.nan), frame)
    row = motmetrics.metrics.create().compute(accumulator, metrics=list(MOTMETRICS_NAMES.values())).iloc[0]
    return {name: row[motmetrics_name] for name, motmetrics_name in MOTMETRICS_NAMES.items()}


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_motmetrics_overall_and_per_class(seed):
    truth, tracks = generate_crowded_tracks(seed)
    scores = evaluate(tracks, truth, tolerance_px=6).scores.set_index("root_class")
    assert list(scores.index) == ["all", "seminal", "lateral"] and scores.mismatches["all"] > 5
    for name, row in scores.iterrows():
        pair = (table if name == "all" else table[table.root_class == name] for table in (truth, tracks))
        assert row[list(MOTMETRICS_NAMES)].to_dict() == pytest.approx(score_with_motmetrics(*pair, 6))


def test_scores_match_manual_calculation():
    truth = pd.DataFrame([(1, frame, 0, 0) for frame in (0, 10, 20, 30)], columns=COLUMNS).assign(root_class="primary")
    rows = [(7, 0, 3, 4), (7, 5, 900, 0), (8, 10, 0, 1), (8, 20, 0, 0), (8, 30, 0, 0), (9, 30, 50, 0)]
    tracks = pd.DataFrame(rows, columns=COLUMNS).assign(status=["tracked"] * 4 + ["lost", "doubtful"])
    assert evaluate(tracks, truth, tolerance_px=5).scores.iloc[0].to_dict() == {
        **{"root_class": "all", "mota": 0.25, "motp_px": 2, "idf1": 0.5, "true_tips": 4},
        **{"matches": 3, "misses": 1, "false_positives": 1, "mismatches": 1},
    }


def test_truth_may_omit_identities_and_exclude_tips(tmp_path):
    (tmp_path / "truth.csv").write_text(
        "track,frame,x_px,y_px,scored\n,0,0,0,1\n,0,50,0,0\n,1,0,0,\n,1,90,0,0\n,2,,,\n"
    )
    tracks = pd.DataFrame([(1, 0, 0, 0), (2, 0, 50, 0), (2, 1, 0, 0), (2, 2, 0, 0)], columns=COLUMNS)
    row = evaluate(tracks, tmp_path / "truth.csv", tolerance_px=5).scores.iloc[0]
    assert [row.true_tips, row.misses, row.false_positives] == [2, 0, 1]
    assert pd.isna(row.idf1) and pd.isna(row.mismatches)


def test_tolerance_is_derived_from_scale_or_required():
    tracks = pd.DataFrame([(1, 0, 10, 10)], columns=COLUMNS).assign(root_class="primary")
    assert evaluate(tracks.assign(x_mm=1, y_mm=5), tracks).tolerance_px == 15
    for tolerance_px in (None, 0, np.nan):
        with pytest.raises(InputError, match="tolerance"):
            evaluate(tracks, tracks, tolerance_px=tolerance_px)
