"""Synthetic example recordings, for trying the app without a recording of one's own."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import pandas as pd

from plantweb.media.encoding import write_video
from plantweb.model.tracks import Point
from plantweb.synthetic.roots.scene import RootScene
from plantweb.synthetic.shoots.scene import SHOOT_SCENE_PX_PER_MM, ShootScene, SyntheticPlant

SHOOT_EXAMPLE_FRAME_COUNT = 181
SHOOT_EXAMPLE_INTERVAL_S = 120.0
SHOOT_EXAMPLE_PLANTS = (
    SyntheticPlant(240 + 380j, length=215, sway_deg=26, period=45, growth=0.2, seed=3),
    SyntheticPlant(470 + 380j, length=165, sway_deg=16, period=60, phase=2.0, growth=0.12, seed=11),
)
ROOT_EXAMPLE_START_TIME = datetime(2025, 3, 3, 8)
ROOT_EXAMPLE_INTERVAL = timedelta(hours=6)
ROOT_EXAMPLE_MM_PER_PX = 0.2


@dataclass(frozen=True)
class ShootExample:
    """The setup values of the shoot example, and its true tip positions."""

    tips: tuple[Point, ...]
    bases: tuple[Point, ...]
    mm_per_px: float
    interval_s: float
    ground_truth: pd.DataFrame


def write_shoot_example(path: Path) -> ShootExample:
    """Write a six-hour video of two shoots that sway with periods of 90 and 120 minutes."""
    scene = ShootScene(SHOOT_EXAMPLE_PLANTS)
    write_video(path, map(scene.render_frame, range(SHOOT_EXAMPLE_FRAME_COUNT)))
    tips = [
        (plant_index + 1, frame, scene.compute_tip(plant_index, frame))
        for plant_index in range(len(SHOOT_EXAMPLE_PLANTS))
        for frame in range(SHOOT_EXAMPLE_FRAME_COUNT)
    ]
    return ShootExample(
        tips=tuple(Point(tip.real, tip.imag) for _, frame, tip in tips if frame == 0),
        bases=tuple(Point(plant.base.real, plant.base.imag) for plant in SHOOT_EXAMPLE_PLANTS),
        mm_per_px=1 / SHOOT_SCENE_PX_PER_MM,
        interval_s=SHOOT_EXAMPLE_INTERVAL_S,
        ground_truth=pd.DataFrame(
            [(track, frame, tip.real, tip.imag) for track, frame, tip in tips],
            columns=["track", "frame", "x_px", "y_px"],
        ),
    )


@dataclass(frozen=True)
class RootExample:
    """The setup values of the root example, and its true tip positions."""

    sources: tuple[Point, ...]
    mm_per_px: float
    ground_truth: pd.DataFrame


def write_root_example(output_directory: Path) -> RootExample:
    """Write 24 scans of two seedlings over six days, with timestamps in the file names."""
    scene = RootScene()
    output_directory.mkdir(parents=True, exist_ok=True)
    for scan in range(scene.scan_count):
        file_name = f"seedlings-{ROOT_EXAMPLE_START_TIME + scan * ROOT_EXAMPLE_INTERVAL:%Y%m%d%H%M%S}.jpg"
        (output_directory / file_name).write_bytes(cv2.imencode(".jpg", scene.render_scan(scan))[1].tobytes())
    return RootExample(
        tuple(Point(seed.real, seed.imag) for seed in scene.seeds), ROOT_EXAMPLE_MM_PER_PX, scene.build_ground_truth()
    )
