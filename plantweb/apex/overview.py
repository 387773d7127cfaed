"""Look at a whole shoot at a coarser scale, at which the network sees a stem that is thick, blurred or among leaves."""

import cv2
import numpy as np

from plantweb.apex.prediction import (
    Prediction,
    Reference,
    compute_log_odds,
    compute_sigmoid,
    fit_viewport,
    make_marked_reference,
    pad_points,
    predict_target,
)
from plantweb.apex.windows import Window
from plantweb.geometry.transforms import make_scale_transform
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots import constants

SCALE_RATIO = 2.2  # to the apex's own scale
MAX_SIDE_PX = 192
MARGIN_RADII = 14
DETAIL_WEIGHT = 0.85  # a stem that only the finer scale shows retains this fraction of its probability
_PROBABILITY_CHANNELS = [
    constants.STEM_CHANNEL,
    constants.BASE_CHANNEL,
    constants.OWN_STEM_CHANNEL,
    constants.PLANT_CHANNEL,
]


def _to_linear_maps(maps: np.ndarray) -> np.ndarray:
    """Return the maps that describe stems, (rows, columns, 6): four probabilities and the direction."""
    return np.dstack([*compute_sigmoid(maps[_PROBABILITY_CHANNELS]), *maps[constants.DIRECTION_CHANNELS]])


def merge_predictions(detail: Prediction, overview: Prediction) -> Prediction:
    """Return the stem maps of both predictions, in the window of `overview` at the scale of `detail`."""
    zoom = abs(overview.to_stabilized.scale_rotation / detail.to_stabilized.scale_rotation)
    size = round(overview.maps.shape[2] * zoom), round(overview.maps.shape[1] * zoom)
    window = Window(overview.window.image, make_scale_transform(1 / zoom).compose(overview.window.to_stabilized))
    merged = Prediction(detail.frame, window, np.zeros((len(detail.maps), *size[::-1]), np.float32), detail.features)
    coarse, fine = (
        cv2.warpAffine(
            _to_linear_maps(each.maps),
            each.to_stabilized.compose(merged.to_stabilized.invert()).to_matrix(),
            size,
            borderMode=cv2.BORDER_CONSTANT if each is detail else cv2.BORDER_REPLICATE,
            borderValue=(np.nan,) * 4,
        ).transpose(2, 0, 1)
        for each in (overview, detail)
    )
    fine = np.where(np.isnan(fine[0]), coarse, fine)
    probabilities = np.maximum((fine[:4] + coarse[:4]) / 2, DETAIL_WEIGHT * fine[:4])
    probabilities[1] = (fine[1] + coarse[1]) / 2  # a node can look like a base at one scale
    merged.maps[_PROBABILITY_CHANNELS] = compute_log_odds(probabilities, 1e-4)
    merged.maps[constants.DIRECTION_CHANNELS] = (fine[0] * fine[4:] + coarse[0] * coarse[4:]) / (
        fine[0] + coarse[0] + 1e-6
    )
    return merged


def add_overview(
    network: MultiInferenceFunction, detail: Prediction, keyframe: Reference, points: np.ndarray, radius: float
) -> Prediction:
    """Return `detail` merged with a coarser prediction around `points`, the last of which is the tip."""
    frame, corners = detail.frame, pad_points(points, MARGIN_RADII * radius)
    viewport = fit_viewport(frame, corners, SCALE_RATIO * radius / constants.NOMINAL_RADIUS_PX, MAX_SIDE_PX)
    keyframe, marked = (make_marked_reference(each, complex(points[-1])) for each in (keyframe.frame, frame))
    return merge_predictions(detail, predict_target(network, frame, viewport, keyframe, marked, "apex"))
