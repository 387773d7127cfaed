"""The inputs and outputs of the shoot network, which finds a target in a window, with its stem.

A reference is the feature map of another image, sampled at `REFERENCE_OFFSETS_PX` from the target's position there.
"""

from pathlib import Path

import numpy as np

SHOOT_WEIGHTS_PATH = Path(__file__).with_name("weights.pt")
NOMINAL_RADIUS_PX = 5.5  # the apex radius in the middle of the range that the network is trained on
WINDOW_MULTIPLE_PX = 16  # a window's sides must be multiples of this
MAP_STRIDE_PX = 2
FEATURE_STRIDE_PX = 4
FEATURE_CHANNEL_COUNT = 64
REFERENCE_OFFSETS_PX = np.concatenate(
    [
        radius * np.exp(2j * np.pi * np.arange(count) / count)
        for radius, count in ((0, 1), (4, 6), (9, 8), (18, 8), (34, 9))
    ]
)
INPUT_NAMES = "images", "offsets", "references", "kinds"
OUTPUT_NAMES = "maps", "features"
ABSENT_LOGIT = 0.0  # that the target is outside the window
NO_TARGET_OFFSET_PX = 1e4  # in every cell of `offsets`, if nothing is marked
KIND_CODES = {"auto": 0.0, "apex": 1.0, "point": -1.0}

# The channels of the output `maps`.
TARGET_CHANNEL = 0  # the target's position, as logits of a softmax that includes ABSENT_LOGIT
STEM_CHANNEL = 1  # logit of the centerline of any shoot's stem
BASE_CHANNEL = 2  # logit of the base of any stem
DIRECTION_CHANNELS = slice(3, 5)  # along that stem, toward its base
APEX_CHANNEL = 5  # logit of the apex of any shoot
PLANT_CHANNEL = 6  # logit of any plant
LOG_RADIUS_CHANNEL = 7  # of the nearest apex, relative to NOMINAL_RADIUS_PX
VISIBLE_CHANNEL = 8  # logit that the target, if it is here, is not occluded
IS_APEX_CHANNEL = 9  # logit that the target, if it is here, is an apex
OWN_STEM_CHANNEL = 10  # logit that a stem here is the target's
MAP_CHANNEL_COUNT = 11
