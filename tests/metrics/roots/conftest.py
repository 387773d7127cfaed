import numpy as np
import pandas as pd
import pytest

from plantweb.metrics.roots.summary import measure_roots


@pytest.fixture
def measure_drawn_roots():
    """A function that measures roots at 10 px/mm. Each is a dict of columns, whose `lines` maps a frame to its
    centerline as complex pixels."""

    def measure_lines(hours, roots, mm_per_px=0.1, seed_ids=()):
        rows, points = [], []
        for track, root in enumerate(roots, 1):
            columns = {"track": track, "plant": 1, "root_class": "primary", "status": "tracked"} | root
            for frame, line in columns.pop("lines").items():
                points += [(track, frame, vertex.real, vertex.imag) for vertex in line]
                tip = {"x_px": line[-1].real, "y_px": line[-1].imag, "length_px": np.abs(np.diff(line)).sum()}
                rows.append({"frame": frame, "time_s": hours[frame] * 3600.0, **tip, **columns})
        curves = pd.DataFrame(points, columns=["track", "frame", "x_px", "y_px"])
        curves = curves.assign(steady_x_px=curves.x_px, steady_y_px=curves.y_px)
        scan_times_s = pd.Series(np.asarray(hours) * 3600.0)
        return measure_roots(
            pd.DataFrame(rows), curves, scan_times_s, mm_per_px=mm_per_px, floor_px=0, seed_ids=seed_ids
        )

    return measure_lines
