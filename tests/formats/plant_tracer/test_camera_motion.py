import numpy as np
import pandas as pd
import pytest

import plantweb
from plantweb.errors import InputError

FRAMES = np.arange(200)
TIME_FRACTION = FRAMES / FRAMES[-1]
# At 0.25 mm/px and a frame in 2 min: a swing of 10 mm in 80 min, on a shoot that rises by 1.5 mm/h.
TIP = 300 + 200j + 20 * np.sin(FRAMES * np.pi / 20) - 0.2j * FRAMES
SCENE = {"apex": TIP, "ruler 0 mm": 450 + 300j + 0 * FRAMES, "ruler 20 mm": 530 + 300j + 0 * FRAMES}


def measure_scene(scene, camera=lambda positions: positions, rows=slice(None)):
    frame_positions = {name: camera(positions).round() for name, positions in scene.items()}
    columns = {f"{name} x": xy.real for name, xy in frame_positions.items()} | {
        f"{name} y": xy.imag for name, xy in frame_positions.items()
    }
    return plantweb.measure(pd.DataFrame({"frame_number": FRAMES, **columns})[rows], interval="2min")


def compute_max_error_px(analysis, tip=TIP):
    tracks = analysis.tracks.dropna(subset="x_px")
    return abs(tracks.steady_x_px + 1j * tracks.steady_y_px - tip[tracks.frame]).max()


@pytest.mark.parametrize(
    "camera",
    [
        lambda positions: positions + (25 + 40j) * TIME_FRACTION,
        lambda positions: positions + 30j * (1 - np.exp(-5 * TIME_FRACTION)) + 15 * (FRAMES > 77),
        lambda positions: (positions - 320 - 240j) * np.exp(0.1j * TIME_FRACTION) + 320 + 240j,
    ],
    ids=["slides", "sags and is knocked", "rolls"],
)
def test_camera_drift_does_not_change_metrics(camera):
    analysis = measure_scene(SCENE, camera)
    row = analysis.summary.iloc[0]
    assert [row.rise_rate_mm_h, row.swing_mm, row.period_min] == pytest.approx([1.5, 10, 80], rel=0.03)
    assert compute_max_error_px(analysis) < 2.5


def test_camera_drift_is_estimated_across_missing_rows():
    analysis = measure_scene(SCENE, lambda positions: positions + 40j * TIME_FRACTION, (FRAMES < 50) | (FRAMES > 90))
    assert compute_max_error_px(analysis) < 1.5


@pytest.mark.parametrize(
    "offsets",
    [
        {"ruler 0 mm": 18 * TIME_FRACTION},
        {"ruler 0 mm": -6 * TIME_FRACTION, "ruler 20 mm": 7 * TIME_FRACTION},
        {"ruler 0 mm": -3 * TIME_FRACTION, "ruler 20 mm": -3 * TIME_FRACTION},
        {"ruler 0 mm": 20 * TIME_FRACTION, "ruler 20 mm": 20 * TIME_FRACTION, "base": 0},
    ],
    ids=["one slides", "they part", "they creep a little", "the ruler slides and the base stays"],
)
def test_slipping_ruler_markers_do_not_move_tips(offsets):
    scene = SCENE | {name: SCENE.get(name, 300 + 400j + 0 * FRAMES) + offset for name, offset in offsets.items()}
    assert compute_max_error_px(measure_scene(scene), TIP.round()) == 0


def test_camera_jolt_opposite_to_fast_tip_is_removed():
    tip = 300 + 200j + 80 * np.sin(FRAMES * np.pi / 20)  # 12 px to the left in frame 20
    assert (
        compute_max_error_px(
            measure_scene(SCENE | {"apex": tip}, lambda positions: positions + 8 * (FRAMES >= 20)), tip.round()
        )
        == 0
    )


def test_inconsistent_ruler_drift_is_rejected_until_cells_are_cleared():
    scene = SCENE | {
        "ruler 0 mm": SCENE["ruler 0 mm"] + 15 * TIME_FRACTION,
        "ruler 20 mm": SCENE["ruler 20 mm"] + 30 * TIME_FRACTION,
    }
    with pytest.raises(InputError, match=r"both drift, but from frame 1\d\d not alike"):
        measure_scene(scene)
    cleared_markers = {name: np.where(FRAMES, complex(np.nan, np.nan), scene[name]) for name in scene if name != "apex"}
    assert measure_scene(scene | cleared_markers).summary.rise_rate_mm_h[0] == pytest.approx(1.5, rel=0.03)
