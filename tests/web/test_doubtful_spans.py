import json

import numpy as np
import pandas as pd

from plantweb.corrections import Unusable
from plantweb.web.viewer.doubtful_spans import rank_doubtful_roots, rank_doubtful_spans


def make_tips(confidence_by_row):
    """Return two tracks of 50 frames. A row with a confidence of 0 is lost, and any other that is given is doubtful."""
    index = pd.MultiIndex.from_product([[1, 2], range(50)], names=["track", "frame"])
    tips = pd.DataFrame({"x_px": 1.0, "confidence": 0.9, "status": "tracked"}, index)
    for row, confidence in confidence_by_row.items():
        tips.loc[row] = (1.0, confidence, "doubtful") if confidence else (np.nan, 0, "lost")
    return tips.reset_index()


def test_spans_are_merged_and_ranked_by_expected_wrong_frames():
    tips = make_tips({(1, 5): 0.45, (1, 20): 0.4, (1, 22): 0.1, (1, 23): 0.3, (1, 49): 0.8, (2, 0): 0, (2, 1): 0})
    assert rank_doubtful_spans(tips, [], ()) == [
        {"track": 1, "first": 20, "last": 23, "frame": 22},
        {"track": 2, "first": 0, "last": 1, "frame": 0},
        {"track": 1, "first": 5, "last": 5, "frame": 5},
        {"track": 1, "first": 49, "last": 49, "frame": 49},
    ]


def test_unusable_and_unreadable_frames_need_no_review():
    tips = make_tips({(1, 5): 0, (1, 6): 0, (1, 7): 0, (2, 5): 0, (2, 30): 0})
    assert rank_doubtful_spans(tips, [Unusable(None, 5, 5), Unusable(1, 6, 7)], (30,)) == []
    assert [span["frame"] for span in rank_doubtful_spans(tips, [Unusable(None, 5, 6)], (30,))] == [7]


def test_roots_are_ranked_by_length_at_their_last_doubtful_scan():
    tips = make_tips({(1, 5): 0.4, (1, 20): 0.4, (2, 7): 0.4, (2, 30): 0})
    tips["length_px"] = tips.track * 100.0
    assert json.loads(json.dumps(rank_doubtful_roots(tips, [], ()))) == [
        {"track": 2, "frame": 30},
        {"track": 1, "frame": 20},
    ]
    assert rank_doubtful_roots(tips, [Unusable(2, 30, 30)], (7,)) == [{"track": 1, "frame": 20}]
    assert rank_doubtful_roots(tips.assign(status="tracked"), [], ()) == []
