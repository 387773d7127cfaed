"""The maps that a perfect network would give for a stem from base to tip."""

import cv2
import numpy as np

from plantweb.apex.prediction import Prediction
from plantweb.apex.windows import RegisteredFrame
from plantweb.media.array_frames import ArrayFrames
from plantweb.networks.shoots import constants

UPRIGHT = np.linspace(80 + 140j, 80 + 30j, 200)


def make_ideal_prediction(centerline, visible=slice(None), has_base=True, target=None, scale=1, center=79.5 + 79.5j):
    frame = RegisteredFrame(ArrayFrames([np.zeros((160, 160, 3), np.uint8)])[0], (160, 160))
    maps = np.full((constants.MAP_CHANNEL_COUNT, 80, 80), 9, np.float32)
    prediction = Prediction(frame, frame.crop_window(center, scale, (160, 160)), maps, None)
    cells = prediction.cell_positions
    distances = np.abs(cells[..., None] - centerline[visible])
    directions = np.exp(1j * np.angle(-np.gradient(centerline)))[visible][distances.argmin(-1)]
    maps[[constants.STEM_CHANNEL, constants.PLANT_CHANNEL]] = np.maximum(2 - distances.min(-1) ** 2 / 2, -9)
    for channel, position, peak in (
        (constants.BASE_CHANNEL, centerline[0], 0 if has_base else -9),
        (constants.APEX_CHANNEL, centerline[-1], 0),
        (constants.TARGET_CHANNEL, centerline[-1] if target is None else target, 9),
    ):
        maps[channel] = np.maximum(peak - np.abs(cells - position) ** 2 / 8, -9)
    maps[constants.DIRECTION_CHANNELS] = [
        cv2.blur(values, (3, 3)) for values in (directions.real.copy(), directions.imag.copy())
    ]
    return prediction
