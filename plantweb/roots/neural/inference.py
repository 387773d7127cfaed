"""Run the root network on the parts of an image that roots reach. Positions are complex, in the network's cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from plantweb.geometry.masks import dilate_mask
from plantweb.geometry.transforms import to_xy_array
from plantweb.media.image_transforms import resize_image
from plantweb.networks.inference import InferenceFunction, load_onnx_network
from plantweb.networks.roots import constants
from plantweb.workers.threads import map_in_threads
lazy from plantweb.networks.roots.torch_model import load_root_torch_model
lazy from plantweb.networks.torch_runtime import to_inference_function

BLOCK_CELLS = 16  # the unit in which an image is covered
MARGIN_CELLS = 16  # of context around a window
BAND_BLOCKS = 10  # a window is at most this high
MAX_WINDOW_BLOCKS = 24  # and this wide
SEARCH_RADIUS_BLOCKS = 3  # around a source or the end of a root, so that it is traced behind a bar
CLEAR_PROBABILITY = 0.5
MIN_EXPANSION_PROBABILITY = 0.22  # of a centerline whose surroundings are segmented too
SECOND_SCALE = 0.625  # at which each window is segmented again; a multiple of 1/16, to give whole cells
SECOND_WEIGHT = 0.4
LONE_LINE_WEIGHT = 0.8  # of a centerline that only one scale shows
COARSE_FACTOR = 4  # by which an image is reduced, to see roots that are too thick at its own scale
COARSE_WIDTHS_CELLS = 6, 9  # over which the reduced image takes over
_BLOCK_PX = BLOCK_CELLS * constants.ROOT_STRIDE_PX

type _Window = tuple[slice, slice]  # rows and columns of blocks


@dataclass(frozen=True)
class RootMaps:
    """The network's outputs as probabilities, but for the width. They are 0 where it did not run."""

    channels: np.ndarray  # (ROOT_CHANNEL_COUNT, rows, columns)

    @property
    def centerline(self) -> np.ndarray:
        """The probability of a root's centerline in each cell."""
        return self.channels[constants.CENTERLINE_CHANNEL]

    def sample(self, channel: int, positions: np.ndarray) -> np.ndarray:
        """Return a channel's values in the cells nearest to `positions`. The width is in cells."""
        return sample_nearest(self.channels[channel], positions)

    def sample_centerline_near(self, curve: np.ndarray, radius_cells: int) -> np.ndarray:
        """Return for each point of `curve` the greatest centerline probability within `radius_cells` along x or y."""
        offsets = np.arange(-radius_cells, radius_cells + 1)[:, None] * np.array([1, 1j])
        return sample_nearest(self.centerline, curve[:, None] + offsets.ravel()).max(1)

    def find_crests(self) -> np.ndarray:
        """Return a mask of the middle of the clear centerlines, in which each length of root has about equal area."""
        return self.centerline > np.maximum(0.85 * cv2.dilate(self.centerline, np.ones((3, 3))), CLEAR_PROBABILITY)

    def find_peaks(self, channel: int, min_probability: float, radius_cells: int) -> np.ndarray:
        """Return the positions of a channel's local maxima, refined to the centroid of their neighbors."""
        values = self.channels[channel]
        rows, columns = np.nonzero(values > min_probability)
        offsets = np.arange(-radius_cells, radius_cells + 1)
        offsets = (offsets + 1j * offsets[:, None]).ravel()
        around = sample_nearest(values, (cells := columns + 1j * rows)[:, None] + offsets)
        is_peak = around.argmax(1) == len(offsets) // 2
        weights = around[is_peak] ** 3
        return cells[is_peak] + weights @ offsets / weights.sum(1)


def sample_nearest(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the items of a 2D array nearest to complex `positions`."""
    rows, columns = np.rint(positions.imag).astype(int), np.rint(positions.real).astype(int)
    return values[
        np.minimum(np.maximum(rows, 0), len(values) - 1), np.minimum(np.maximum(columns, 0), values.shape[1] - 1)
    ]


def draw_curves(canvas: np.ndarray, curves: Iterable[np.ndarray], thickness: int, value: float = 1) -> np.ndarray:
    """Draw complex `curves` on a 2D `canvas`, and return it."""
    polylines = [to_xy_array(curve).round().astype(np.int32) for curve in curves]
    return cv2.polylines(canvas, polylines, False, [value], thickness)


def load_root_network(weights_path: Path | None = None) -> InferenceFunction:
    """Return the root network as a function of arrays, with the shipped weights by default."""
    if weights_path is None:
        return load_onnx_network(constants.ROOT_WEIGHTS_PATH)
    return to_inference_function(load_root_torch_model(weights_path))


def find_runs(flags: np.ndarray) -> list[list[int]]:
    """Return the start and stop index of each run of True in `flags`."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _group_blocks(is_pending: np.ndarray) -> Iterator[_Window]:
    """Cover the pending blocks with few windows, since each has a margin."""
    for first, stop in find_runs(is_pending.any(1)):
        for rows in np.array_split(np.arange(first, stop), -((first - stop) // BAND_BLOCKS)):
            for left, right in find_runs(is_pending[rows].any(0)):
                for columns in np.array_split(np.arange(left, right), -((left - right) // MAX_WINDOW_BLOCKS)):
                    used = rows[is_pending[np.ix_(rows, columns)].any(1)]
                    yield slice(used[0], used[-1] + 1), slice(columns[0], columns[-1] + 1)


def compute_ridge_contrast(image: np.ndarray) -> np.ndarray:
    """Return how much brighter each cell of an RGB image is than its surroundings."""
    cells = resize_image(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), tuple(side // constants.ROOT_STRIDE_PX for side in image.shape[1::-1])
    )
    return cv2.blur(cells.astype(np.float32), (2, 2)) - cv2.blur(cells.astype(np.float32), (19, 19))


def _predict_maps(network: InferenceFunction, image: np.ndarray) -> np.ndarray:
    logits = network(image.transpose(2, 0, 1)[None].astype(np.float32, "C"))[0]
    maps = 0.5 + 0.5 * np.tanh(logits / 2)
    maps[-1] = np.exp(logits[-1]) * (constants.NOMINAL_ROOT_WIDTH_PX / constants.ROOT_STRIDE_PX)
    return maps


def _predict_at_two_scales(network: InferenceFunction, image: np.ndarray) -> np.ndarray:
    """Blend the maps of `image` with those of a reduced copy.

    A tuft of hair seldom looks like a tip at both scales, and the wider view best tells a root from a bar.
    """
    maps, (height, width) = _predict_maps(network, image), image.shape[:2]
    size = [round(side * SECOND_SCALE) for side in (width, height)]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    padding = [-side % constants.INPUT_MULTIPLE_PX for side in size]
    small = cv2.copyMakeBorder(small, 0, padding[1], 0, padding[0], cv2.BORDER_REFLECT)
    second = _predict_maps(network, small)[: constants.MAIN_CHANNEL + 1, : size[1] // 2, : size[0] // 2]
    for channel, (values, other) in enumerate(zip(maps, second, strict=False)):
        other = cv2.resize(other, values.shape[::-1])
        blend = cv2.addWeighted(values, 1 - SECOND_WEIGHT, other, SECOND_WEIGHT, 0)
        is_line = channel <= constants.CENTERLINE_CHANNEL
        values[:] = np.maximum(blend, LONE_LINE_WEIGHT * np.maximum(values, other)) if is_line else blend
    return maps


def _merge_thick_roots(channels: np.ndarray, coarse: np.ndarray) -> None:
    """Add to `channels` the thick roots and the shoots in the same window of the reduced image."""
    widths = COARSE_FACTOR * coarse[constants.LOG_WIDTH_CHANNEL]
    coarse = np.concatenate([coarse[:-1], widths[None]])
    coarse[: constants.MAIN_CHANNEL] *= np.interp(widths, COARSE_WIDTHS_CELLS, (0, 1))
    # Folds and shadows look like faint, thick roots.
    coarse[: constants.SOURCE_CHANNEL] *= np.interp(
        cv2.dilate(coarse[constants.CENTERLINE_CHANNEL], np.ones((5, 5))), (0.3, 0.55), (0, 1)
    )
    if coarse[: constants.MAIN_CHANNEL].max() < MIN_EXPANSION_PROBABILITY:
        return
    enlarged = np.array([cv2.resize(values, None, fx=COARSE_FACTOR, fy=COARSE_FACTOR) for values in coarse])
    enlarged = enlarged[:, : channels.shape[1], : channels.shape[2]]
    is_better = enlarged[constants.CENTERLINE_CHANNEL] > channels[constants.CENTERLINE_CHANNEL]
    np.copyto(channels[constants.MAIN_CHANNEL :], enlarged[constants.MAIN_CHANNEL :], where=is_better)
    np.maximum(
        channels[: constants.MAIN_CHANNEL], enlarged[: constants.MAIN_CHANNEL], out=channels[: constants.MAIN_CHANNEL]
    )


class RootSegmenter:
    """Segments an RGB `image` on demand. `mask`, from 0 to 1 in each cell, scales the probabilities of roots."""

    def __init__(
        self,
        network: InferenceFunction,
        image: np.ndarray,
        mask: np.ndarray | None = None,
        has_thick_roots: bool = False,
    ) -> None:
        self._network, self.image, self._mask, self._coarse_maps = network, image, mask, None
        if has_thick_roots:
            padded = cv2.copyMakeBorder(
                image, 0, -len(image) % _BLOCK_PX, 0, -image.shape[1] % _BLOCK_PX, cv2.BORDER_REPLICATE
            )
            small = resize_image(padded, (padded.shape[1] // COARSE_FACTOR, len(padded) // COARSE_FACTOR))
            self._coarse_maps = RootSegmenter(network, small).segment_all()
        self._shape = rows, columns = tuple(side // constants.ROOT_STRIDE_PX for side in image.shape[:2])
        self._is_done, self._has_root = np.zeros((2, -(-rows // BLOCK_CELLS), -(-columns // BLOCK_CELLS)), bool)
        self.maps = RootMaps(np.zeros((constants.ROOT_CHANNEL_COUNT, rows, columns), np.float32))

    def _segment_window(self, window: _Window) -> None:
        (top, bottom), (left, right) = ((span.start * BLOCK_CELLS, span.stop * BLOCK_CELLS) for span in window)
        y, x = (
            (np.array(span) + np.array([-1, 1]) * MARGIN_CELLS) * constants.ROOT_STRIDE_PX
            for span in ((top, bottom), (left, right))
        )
        image, (height, width) = self.image[max(y[0], 0) : y[1], max(x[0], 0) : x[1]], self.image.shape[:2]
        above, below, before, after = np.maximum([-y[0], y[1] - height, -x[0], x[1] - width], 0).tolist()
        image = cv2.copyMakeBorder(image, above, below, before, after, cv2.BORDER_CONSTANT, value=cv2.mean(image))
        cells = np.s_[top : min(bottom, self._shape[0]), left : min(right, self._shape[1])]
        channels = self.maps.channels[:, *cells]
        blend = _predict_at_two_scales(self._network, image)
        channels[:] = blend[:, MARGIN_CELLS:, MARGIN_CELLS:][:, : channels.shape[1], : channels.shape[2]]
        if self._coarse_maps:
            coarse = self._coarse_maps.channels[
                :, top // COARSE_FACTOR : bottom // COARSE_FACTOR, left // COARSE_FACTOR : right // COARSE_FACTOR
            ]
            _merge_thick_roots(channels, coarse)
        if self._mask is not None:
            channels[: constants.SHOOT_CHANNEL] *= self._mask[cells]
        rows, columns = np.nonzero(channels[constants.CENTERLINE_CHANNEL] > MIN_EXPANSION_PROBABILITY)
        self._has_root[(top + rows) // BLOCK_CELLS, (left + columns) // BLOCK_CELLS] = True
        self._is_done[window] = True

    def _segment_blocks(self, is_pending: np.ndarray) -> int:
        return len(list(map_in_threads(self._segment_window, list(_group_blocks(is_pending & ~self._is_done)))))

    def segment_all(self) -> RootMaps:
        """Segment the whole image."""
        self._segment_blocks(np.ones_like(self._is_done))
        return self.maps

    def _mark_blocks(self, positions: np.ndarray) -> np.ndarray:
        mask = np.zeros_like(self._is_done)
        rows, columns = ((values // BLOCK_CELLS).astype(int) for values in (positions.imag, positions.real))
        mask[rows.clip(0, len(mask) - 1), columns.clip(0, mask.shape[1] - 1)] = True
        return mask

    def segment_near(self, curves: np.ndarray) -> RootMaps:
        """Segment the blocks beside the points of `curves`."""
        self._segment_blocks(dilate_mask(self._mark_blocks(curves), 1))
        return self.maps

    def segment_around(self, seeds: np.ndarray, curves: np.ndarray | None = None) -> RootMaps:
        """Segment the surroundings of `seeds` and of every root connected to them. `curves` are likely roots."""
        is_seed, is_on_curve = self._mark_blocks(seeds), self._mark_blocks(seeds if curves is None else curves)
        is_pending = dilate_mask(is_seed, SEARCH_RADIUS_BLOCKS - 1) | dilate_mask(is_on_curve, 1)
        while True:
            self._segment_blocks(is_pending)
            _, labels = cv2.connectedComponents(dilate_mask(self._has_root | is_seed, 1).view(np.uint8))
            is_connected = self._has_root & np.isin(labels, labels[is_seed | (is_on_curve & self._has_root)])
            is_pending = dilate_mask(is_connected & dilate_mask(~self._is_done, 1), SEARCH_RADIUS_BLOCKS)
            if not is_pending.any():
                return self.maps
