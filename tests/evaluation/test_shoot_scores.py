import numpy as np
import pandas as pd
import pytest

from plantweb import InputError, evaluate


def make_track(xs, track=1):
    xs = np.array(xs, float)
    return pd.DataFrame({"track": track, "frame": 10 * np.arange(len(xs)), "x_px": 100 + xs, "y_px": 50 + 0 * xs})


TRUTH = make_track([0] * 9)


def test_scores_match_manual_calculation():
    """A miss and a gap that the tracker recovers from are no failure; the last two labels are."""
    tracks = make_track([0, 1, 9, np.nan, 2, 1, 2, 30, np.nan], track=7)
    tracks = tracks.assign(x_mm=tracks.x_px / 2, y_mm=tracks.y_px / 2)
    assert evaluate(tracks, TRUTH, tolerance_px=5).scores.iloc[0].to_dict() == pytest.approx(
        {
            **{"track": "all", "labels": 8, "success_rate": 0.75, "hit_rate": 0.5},
            **{"error_mean_px": 3, "error_sd_px": 11.5**0.5, "error_mean_mm": 1.5, "error_sd_mm": 11.5**0.5 / 2},
        }
    )


def test_tracks_are_paired_by_position_and_unmatched_shoot_fails():
    truth = pd.concat([TRUTH, make_track([200] * 9, 2), make_track([400] * 9, 3)])
    scores = evaluate(pd.concat([make_track([402] * 9, 1), make_track([1] * 9, 2)]), truth, tolerance_px=5).scores
    assert scores.success_rate.tolist() == pytest.approx([2 / 3, 1, 0, 1])
    assert scores.error_mean_px.tolist() == pytest.approx([1.5, 1, np.nan, 2], nan_ok=True)
    assert evaluate(make_track([np.nan] * 9), TRUTH, tolerance_px=5).scores.success_rate[0] == 0


def test_wilcoxon_uses_labels_before_either_method_fails():
    near, far = make_track([0] + [0.5] * 8), make_track([0, 1, 2, 3, 4, 4.5, 4.75, 50, 50])
    row = evaluate(near, TRUTH, tolerance_px=5, against=far).scores.iloc[0]
    assert [row.pairs, row.median_difference_px, row.other_success_rate] == [6, -3, 0.75]
    assert row.wilcoxon_p == pytest.approx(2 / 2**6)
    assert np.isnan(evaluate(near, TRUTH, tolerance_px=5, against=near).scores.wilcoxon_p[0])


def test_unreliable_rows_are_not_labels():
    truth = TRUTH.assign(status=["manual", "tracked", "manual", "doubtful", "interpolated", "lost", None, None, None])
    assert evaluate(TRUTH, truth.assign(scored=[1] * 8 + [0]), tolerance_px=5).scores.labels[0] == 4


def test_evaluate_rejects_unscorable_input():
    with pytest.raises(InputError, match="tolerance"):
        evaluate(TRUTH, TRUTH)
    with pytest.raises(InputError, match="two frames"):
        evaluate(TRUTH, TRUTH[:1], tolerance_px=5)
    with pytest.raises(InputError, match="shoots"):
        evaluate(TRUTH.assign(root_class="primary"), TRUTH, tolerance_px=5, against=TRUTH)
