"""Turn a click into a target: find its size and its kind, and check that it is on a plant."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from plantweb.apex.prediction import (
    UNKNOWN,
    Prediction,
    Reference,
    Viewport,
    compute_sigmoid,
    make_marked_reference,
    predict_target,
)
from plantweb.apex.windows import RegisteredFrame
from plantweb.errors import InputError
from plantweb.model.tracks import TargetKind
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots import constants

# Apex radii, as fractions of the frame's long side.
TYPICAL_RADIUS_FRACTION = 1 / 70
RADIUS_FRACTION_RANGE = 1 / 400, 1 / 16
MIN_RADIUS_PX = 2.5
INSPECTION_SIZE = 160, 160
REFINEMENT_SIZE = 112, 112
MAX_SCALE_ITERATIONS = 3
MIN_APEX_PROBABILITY = 0.08  # low, since most clicks are meant for an apex
MAX_SNAP_RADII = 2.5  # a click on the backdrop this near to a plant is meant for it
MAX_BACKDROP_PLANT_PROBABILITY = 0.2
MAX_BACKDROP_CONTRAST = 0.25  # relative to that of the window around it


@dataclass(frozen=True)
class Target:
    """What a track follows, as a keyframe shows it."""

    reference: Reference
    radius: float  # of its plant's apex, in stabilized pixels
    kind: TargetKind  # never "auto"
    apex_probability: float  # how much it looks like an apex; 0 for a material point
    is_kind_given: bool = False  # by the user; an estimated kind is not imposed on the network


def clamp_radius(radius: float, frame: RegisteredFrame) -> float:
    """Limit an estimated apex radius to the plausible range for the frame's size."""
    low, high = (fraction * max(frame.size) for fraction in RADIUS_FRACTION_RANGE)
    return max(min(radius, high), low, MIN_RADIUS_PX)


def _inspect_position(
    network: MultiInferenceFunction, frame: RegisteredFrame, position: complex, radius: float
) -> Prediction:
    scale, marked = radius / constants.NOMINAL_RADIUS_PX, make_marked_reference(frame, position)
    viewport = Viewport(frame.clamp_center(position, scale, INSPECTION_SIZE), scale, INSPECTION_SIZE)
    return predict_target(network, frame, viewport, marked, marked, "auto")


def _get_typical_radius(frame: RegisteredFrame) -> float:
    return clamp_radius(TYPICAL_RADIUS_FRACTION * max(frame.size), frame)


def _shows_apex(prediction: Prediction, position: complex) -> bool:
    return prediction.read_probability(constants.IS_APEX_CHANNEL, position) > MIN_APEX_PROBABILITY


def initialize_target(
    network: MultiInferenceFunction,
    frame: RegisteredFrame,
    position: complex,
    kind: TargetKind = "auto",
    radius: float | None = None,
) -> Target:
    """Return the target at `position`. The search for its size starts from `radius`, if that is given."""
    radius = radius or _get_typical_radius(frame)
    for _ in range(MAX_SCALE_ITERATIONS):
        prediction = _inspect_position(network, frame, position, radius)
        previous_radius, radius = radius, clamp_radius(prediction.compute_radius(position), frame)
        if abs(math.log(radius / previous_radius)) < 0.15:
            break
    if kind == "auto":
        # The size of a large, plain bud can be underestimated, and it then looks like a leaf.
        is_apex = _shows_apex(prediction, position) or _shows_apex(
            _inspect_position(network, frame, position, 2 * radius), position
        )
        kind = "apex" if is_apex else "point"
    apex_probability = (kind == "apex") * prediction.read_probability(constants.APEX_CHANNEL, position)
    return Target(prediction.extract_reference(position), radius, kind, apex_probability)


def refine_apex(network: MultiInferenceFunction, frame: RegisteredFrame, position: complex, radius: float) -> complex:
    """Return the center of the apex near `position`, from the window and its mirror image, with nothing marked."""

    def run_mirrored(images: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        return [output[..., ::-1] for output in network(images[..., ::-1].copy(), *inputs)]

    radius = math.sqrt(radius * _get_typical_radius(frame))  # an extreme estimate is usually overstated
    scale, unmarked = radius / constants.NOMINAL_RADIUS_PX, make_marked_reference(frame, UNKNOWN)
    viewport = Viewport(frame.clamp_center(position, scale, REFINEMENT_SIZE), scale, REFINEMENT_SIZE)
    predictions = [
        predict_target(each, frame, viewport, unmarked, unmarked, "auto") for each in (network, run_mirrored)
    ]
    probabilities = np.mean([compute_sigmoid(each.maps[constants.APEX_CHANNEL]) for each in predictions], 0, float)
    cells = predictions[0].cell_positions
    weights = (np.abs(cells - position) < 2 * radius) * (probabilities**4 + 1e-30)
    return complex((weights * cells).sum() / weights.sum())


def resolve_click(network: MultiInferenceFunction, frame: RegisteredFrame, click: complex) -> complex:
    """Return `click`, or a point of the plant that it narrowly missed. Raise InputError if it is on bare backdrop."""
    radius = _get_typical_radius(frame)
    prediction = _inspect_position(network, frame, click, radius)
    distances = np.abs(prediction.cell_positions - click)
    is_plant = compute_sigmoid(prediction.maps[constants.PLANT_CHANNEL]) > MAX_BACKDROP_PLANT_PROBABILITY
    center = prediction.window.to_window_px(click)
    patch = cv2.getRectSubPix(prediction.window.image, (9, 9), (center.real, center.imag))
    contrast, window_contrast = (cv2.meanStdDev(image)[1].max() for image in (patch, prediction.window.image))
    plant_distances = np.where(is_plant, distances, np.inf)
    if plant_distances.min() < 0.7 * radius or contrast > MAX_BACKDROP_CONTRAST * window_contrast + 1:
        return click
    if plant_distances.min() < MAX_SNAP_RADII * radius:
        return refine_apex(network, frame, complex(prediction.cell_positions.flat[plant_distances.argmin()]), radius)
    raise InputError(
        f"The point {click.real:.0f}, {click.imag:.0f} in frame {frame.frame.index} is on bare backdrop, with no plant "
        "under it. Mark the shoot's tip, or say what the point follows (the apex or that point) to track it anyway."
    )
