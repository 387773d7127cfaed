"""Run the shoot network on a window, and decode its outputs. Positions are complex, in stabilized pixels."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from plantweb.apex.windows import RegisteredFrame, Window, WindowSize
from plantweb.geometry.transforms import SimilarityTransform, make_scale_transform
from plantweb.model.tracks import TargetKind
from plantweb.networks.inference import MultiInferenceFunction
from plantweb.networks.shoots import constants

_RADIUS_CELLS = round(constants.NOMINAL_RADIUS_PX / constants.MAP_STRIDE_PX)
UNKNOWN = complex(np.nan, np.nan)
_MIN_MARGIN_RADII = 1.5  # of a visible target, from the frame's border
_SIMILARITY_SAMPLE_COUNT = 15  # of a reference: those within about two apex radii
_CELL_OFFSETS = (
    np.arange(-_RADIUS_CELLS, _RADIUS_CELLS + 1) + 1j * np.arange(-_RADIUS_CELLS, _RADIUS_CELLS + 1)[:, None]
)
_DISK = (np.abs(_CELL_OFFSETS) <= _RADIUS_CELLS + 0.2).astype(np.float32)


class Reference(NamedTuple):
    """The target in one frame, as the network takes it."""

    frame: RegisteredFrame
    position: complex
    features: np.ndarray  # (samples, channels); zero for the frame in which the target is being marked

    def compute_similarity(self, other: Reference) -> float:
        """Return the mean cosine between the features of the two targets and their nearest surroundings."""
        return float((self.features * other.features)[:_SIMILARITY_SAMPLE_COUNT].sum(1).mean())


class Viewport(NamedTuple):
    """The arguments of `RegisteredFrame.crop_window`."""

    center: complex
    scale: float
    size: WindowSize


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Convert logits to probabilities."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def compute_log_odds(probabilities: np.ndarray, min_probability: float) -> np.ndarray:
    """Convert probabilities to logits, after keeping them `min_probability` away from 0 and 1."""
    clipped = probabilities.clip(min_probability, 1 - min_probability)
    return np.log(clipped / (1 - clipped))


def pad_points(points: np.ndarray, margin: float) -> np.ndarray:
    """Return the corners of a square around each of `points`, at `margin` in x and y."""
    return (points[:, None] + margin * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])).ravel()


def fit_viewport(frame: RegisteredFrame, points: np.ndarray, scale: float, max_side_px: int) -> Viewport:
    """Return the viewport that covers the part of the bounding box of `points` that is in `frame`.

    Its scale is `scale`, or more if a side would otherwise exceed `max_side_px`.
    """
    local, frame_scale = frame.to_stabilized.invert()(points), abs(frame.to_stabilized.scale_rotation)
    (left, right), (top, bottom) = (
        np.clip([values.min(), values.max()], -0.5, side - 0.5).tolist()
        for values, side in zip((local.real, local.imag), frame.size, strict=True)
    )
    scale = max(scale, frame_scale * max(right - left, bottom - top) / max_side_px)
    width, height = (
        constants.WINDOW_MULTIPLE_PX
        * max(math.ceil(span * frame_scale / scale / constants.WINDOW_MULTIPLE_PX - 0.01), 5)
        for span in (right - left, bottom - top)
    )
    center = frame.to_stabilized(complex(left + right, top + bottom) / 2)
    return Viewport(frame.clamp_center(center, scale, (width, height)), scale, (width, height))


@dataclass(frozen=True)
class Prediction:
    """The network's outputs for one window."""

    frame: RegisteredFrame
    window: Window
    maps: np.ndarray
    features: np.ndarray

    @cached_property
    def to_stabilized(self) -> SimilarityTransform:
        """The map from the cells of `maps`."""
        return make_scale_transform(constants.MAP_STRIDE_PX).compose(self.window.to_stabilized)

    @cached_property
    def cell_positions(self) -> np.ndarray:
        """The position of each cell of `maps`."""
        return self.to_stabilized(np.arange(self.maps.shape[2]) + 1j * np.arange(self.maps.shape[1])[:, None])

    @cached_property
    def _target_probabilities(self) -> np.ndarray:
        logits, absent_logit = self.maps[constants.TARGET_CHANNEL], constants.ABSENT_LOGIT
        max_logit = max(logits.max(), absent_logit)
        weights = np.exp(logits - max_logit)
        return weights / (weights.sum() + np.exp(absent_logit - max_logit))

    @cached_property
    def target_masses(self) -> np.ndarray:
        """The probability that the target is within one apex radius of each cell."""
        return cv2.filter2D(self._target_probabilities, -1, _DISK, borderType=cv2.BORDER_CONSTANT)

    @cached_property
    def position(self) -> complex:
        """The target's most probable position."""
        row, column = np.unravel_index(self._peak_scores.argmax(), self._peak_scores.shape)
        return self.refine_peak(int(row), int(column))

    @cached_property
    def _peak_scores(self) -> np.ndarray:
        return self.target_masses + 2 * self._target_probabilities

    def refine_peak(self, row: int, column: int) -> complex:
        """Return the target's position, given that it is near a cell."""
        side = len(_DISK)
        weights = _DISK * np.pad(self._target_probabilities, _RADIUS_CELLS)[row : row + side, column : column + side]
        weights = weights.astype(float) ** 2 + 1e-60
        return complex(self.to_stabilized(complex(column, row) + (weights * _CELL_OFFSETS).sum() / weights.sum()))

    def apply_prior(self, center: complex, sigma: float, odds: float) -> Prediction:
        """Return the prediction with the target up to `odds` times more probable within about `sigma` of `center`."""
        distances, maps = np.abs(self.cell_positions - center), self.maps.copy()
        maps[constants.TARGET_CHANNEL] += np.log1p(odds * np.exp(-0.5 * (distances / sigma) ** 2))
        return replace(self, maps=maps)

    def get_cell(self, position: complex) -> tuple[int, int]:
        """Return the row and column of `maps` nearest to `position`."""
        cell, (_, rows, columns) = self.to_stabilized.invert()(position), self.maps.shape
        return min(max(round(cell.imag), 0), rows - 1), min(max(round(cell.real), 0), columns - 1)

    def compute_probability(self, position: complex) -> float:
        """Return the probability that the target is within one apex radius of `position`."""
        return float(self.target_masses[self.get_cell(position)])

    def compute_radius(self, position: complex) -> float:
        """Return the radius of the apex at `position`, or of the plant's apex for another point on it."""
        log_ratio = self.maps[constants.LOG_RADIUS_CHANNEL][self.get_cell(position)]
        return constants.NOMINAL_RADIUS_PX * math.exp(log_ratio) * abs(self.window.to_stabilized.scale_rotation)

    def read_probability(self, channel: int, position: complex) -> float:
        """Return the probability in a channel of logits at `position`."""
        return float(compute_sigmoid(self.maps[channel][self.get_cell(position)]))

    def compute_visibility(self, position: complex, radius: float) -> float:
        """Return the probability that the target, if it is at `position`, can be seen."""
        if cv2.meanStdDev(self.window.image)[1].max() < 1:  # the network would repeat its earlier position
            return 0.0
        # A stem that leaves the frame looks like a tip at its border.
        is_at_border = self.frame.compute_margin(position) < _MIN_MARGIN_RADII * radius
        return self.read_probability(constants.VISIBLE_CHANNEL, position) * (0.1 if is_at_border else 1)

    def extract_reference(self, position: complex) -> Reference:
        """Sample the features around `position`, bilinearly."""
        samples = self.window.to_window_px(position) + constants.REFERENCE_OFFSETS_PX
        cells = make_scale_transform(constants.FEATURE_STRIDE_PX).invert()(samples)
        _, rows, columns = self.features.shape
        (top, y), (left, x) = (
            np.divmod(values.clip(0, count - 1.001), 1) for values, count in ((cells.imag, rows), (cells.real, columns))
        )
        features = sum(
            self.features[:, top.astype(int) + row, left.astype(int) + column] * abs((1 - row - y) * (1 - column - x))
            for row in range(2)
            for column in range(2)
        )
        return Reference(self.frame, position, np.transpose(features))


def make_marked_reference(frame: RegisteredFrame, position: complex) -> Reference:
    """Return the reference that marks `position` in `frame` itself. UNKNOWN marks nothing."""
    return Reference(frame, position, np.zeros((len(constants.REFERENCE_OFFSETS_PX), constants.FEATURE_CHANNEL_COUNT)))


def predict_target(
    network: MultiInferenceFunction,
    frame: RegisteredFrame,
    viewport: Viewport,
    keyframe: Reference,
    earlier: Reference,
    kind: TargetKind,
) -> Prediction:
    """Search `viewport` of `frame` for the target that `keyframe` and `earlier` show."""
    window = frame.crop_window(*viewport)
    images = {id(frame): window.image}
    for reference in (earlier, keyframe):
        if id(reference.frame) not in images:
            images[id(reference.frame)] = reference.frame.crop_aligned_image(window)
    stacked = np.concatenate([images[id(each)].transpose(2, 0, 1) for each in (frame, earlier.frame, keyframe.frame)])
    y, x = np.mgrid[: viewport.size[1] : constants.FEATURE_STRIDE_PX, : viewport.size[0] : constants.FEATURE_STRIDE_PX]
    origin = window.to_window_px(earlier.position) - (constants.FEATURE_STRIDE_PX - 1) / 2 * (1 + 1j)
    outputs = network(
        stacked[None],
        np.nan_to_num([[x - origin.real, y - origin.imag]], nan=constants.NO_TARGET_OFFSET_PX),
        np.concatenate([keyframe.features, earlier.features])[None],
        np.array([[constants.KIND_CODES[kind]]]),
    )
    return Prediction(frame, window, *(output[0] for output in outputs))
