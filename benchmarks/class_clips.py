"""Synthetic clips that cost as much to upload and decode as a phone's: 20 s of noisy full HD at 16 Mbit/s."""

from pathlib import Path

import cv2
import numpy as np
from looping import write_looped_video

from plantweb.model.tracks import Point
from plantweb.synthetic.shoots.scene import SHOOT_SCENE_SIZE, ShootScene, SyntheticPlant

WIDTH, HEIGHT = 1920, 1080
BITS_PER_S = 16_000_000
PERIOD_FRAMES, CYCLE_COUNT = 60, 10
_ZOOM = HEIGHT / SHOOT_SCENE_SIZE[1]
_MARGIN = round(WIDTH - SHOOT_SCENE_SIZE[0] * _ZOOM) // 2


def create_plant(seed: int) -> SyntheticPlant:
    """Return a plant whose position, length and oscillation are determined by `seed`."""
    base, length, sway_deg, phase = np.random.default_rng(seed).uniform((230, 170, 14, 0), (450, 230, 28, 6))
    return SyntheticPlant(base + 380j, length, sway_deg=sway_deg, period=PERIOD_FRAMES, phase=phase, seed=seed)


def compute_initial_tip(seed: int) -> Point:
    """Return the tip's position in frame 0 of the clip with this `seed`."""
    tip = _ZOOM * create_plant(seed).compute_centerline(0)[0]
    return Point(tip.real + _MARGIN, tip.imag)


def write_clip(seed: int, path: Path) -> None:
    """Write the clip of `create_plant(seed)` to `path`."""
    images = map(ShootScene((create_plant(seed),), _ZOOM).render_frame, range(PERIOD_FRAMES))
    cycle_frames = (cv2.copyMakeBorder(image, 0, 0, _MARGIN, _MARGIN, cv2.BORDER_REPLICATE) for image in images)
    write_looped_video(path, cycle_frames, CYCLE_COUNT, BITS_PER_S, seed)
