from dataclasses import replace

import numpy as np
import pandas as pd

from plantweb.library.export.group_comparison import compare_stored_recordings
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point, Tracking


def test_comparison_counts_each_series_of_one_zip_once(library, video):
    table = pd.DataFrame({"track": 1, "frame": range(3), "x_px": 9.0, "y_px": 9.0, "confidence": 1.0})
    tracking = Tracking(table.assign(status="tracked"), np.tile(np.eye(2, 3), (3, 1, 1)))
    setup = Setup(tips=(Point(9, 9),), calibration=Calibration(0.5, 120))
    # The third is the first with another timeline.
    for name, numbers in (("a", (1, 2, 3)), ("b", (1, 2, 3)), ("a", (4, 3, 2))):
        clip = Clip(320, 240, 3, None, None, "one ZIP", tuple(f"{name}/{number}.png" for number in numbers))
        library.add_with_result(video, replace(setup, name=name), tracking, copy=True, clip=clip)
    comparison = compare_stored_recordings(library, library.list_recordings(), "shoots")
    assert sorted(comparison.plants.recording.str[0]) == ["a", "b"]
    assert comparison.left_out.reason.str.contains("already counts").tolist() == [True]
