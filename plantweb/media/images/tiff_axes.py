"""Interpret the axes of a TIFF stack from its ImageJ, OME or tifffile description.

T is time. Channels are combined and a Z stack is projected, but without a T axis, Z or an unnamed axis is the series.
"""

import json
import math
from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from plantweb.limits import LimitError

MAX_CHANNELS = 4  # more are a spectral scan, or a series that was saved with the wrong axis
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("ms", "msec", "millisecond"), 0.001),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("m", "min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
}


class UnsupportedStackError(LimitError):
    """An intact stack whose axes do not form one series. Like a file past a limit, it is never skipped."""


class StackAxes(NamedTuple):
    """What a description states about the planes of its file."""

    axes: str  # a letter for each dimension of `plane_indices`
    plane_indices: np.ndarray
    times_s: list[float] | None = None  # along T


class StackLayout(NamedTuple):
    """The planes of each frame."""

    plane_indices: np.ndarray  # (frame_count, channel_count, slice_count)
    times_s: list[float] | None
    note: str  # for users


def parse_imagej_description(description: str) -> dict[str, str]:
    """Return the fields of an ImageJ description, or none if it is of another kind."""
    lines = description.splitlines() if description.startswith("ImageJ=") else []
    return dict(line.split("=", 1) for line in lines if "=" in line)


def read_stack_layout(description: str, plane_count: int, samples_per_pixel: int, name: str) -> StackLayout | None:
    """Return the layout of the file `name`, or None if `description` states no axes that fit its planes."""
    stack = None
    try:
        if fields := parse_imagej_description(description):
            stack = _read_imagej_axes(fields, plane_count, samples_per_pixel)
        elif description.startswith("{"):
            stack = _read_tifffile_axes(json.loads(description), plane_count)
        elif description.rstrip().endswith("OME>"):
            stack = _read_ome_axes(ElementTree.fromstring(description), plane_count, samples_per_pixel, name)
    except UnsupportedStackError:
        raise
    except ValueError, TypeError, LookupError, ParseError, DefusedXmlException, RecursionError:
        return None  # the pages are usable without a description
    return _arrange_planes(stack, name) if stack else None


def _arrange_planes(stack: StackAxes, name: str) -> StackLayout:
    dimensions = [(axis, size) for axis, size in zip(stack.axes, stack.plane_indices.shape, strict=True) if size > 1]
    axes, sizes = [axis for axis, _ in dimensions], dict(dimensions)
    series_axis = "T" if "T" in axes else next((axis for axis in axes if axis not in "CZ"), "Z")
    if len(sizes) < len(axes) or set(axes) - {series_axis, "C", "Z"}:
        listed = ", ".join(f"{'unnamed' if axis == 'Q' else axis} ({size})" for axis, size in dimensions)
        raise UnsupportedStackError(
            f"{name} has the axes {listed}, of which only time, channel and Z can be read: "
            "save one series of it, such as one position or channel."
        )
    channel_count, slice_count = sizes.get("C", 1), 1 if series_axis == "Z" else sizes.get("Z", 1)
    if channel_count > MAX_CHANNELS:
        raise UnsupportedStackError(
            f"{name} has {channel_count} channels, and at most {MAX_CHANNELS} can be combined: save one channel or, "
            "if they are time points, make them frames under Image > Properties in ImageJ."
        )
    order = [axes.index(axis) for axis in dict.fromkeys((series_axis, "C", "Z")) if axis in axes]
    plane_indices = stack.plane_indices.squeeze().transpose(order).reshape(-1, channel_count, slice_count)
    times_s = stack.times_s if stack.times_s and len(stack.times_s) == len(plane_indices) > 1 else None
    if times_s and not (np.isfinite(times_s).all() and (np.diff(times_s) > 0).all()):
        times_s = None
    notes = [
        *([f"Each frame combines the stack's {channel_count} channels."] if channel_count > 1 else []),
        *([f"Each frame is a projection of the stack's {slice_count} Z slices."] if slice_count > 1 else []),
    ]
    return StackLayout(plane_indices, times_s and [time - times_s[0] for time in times_s], " ".join(notes))


def _create_axes(axes: str, shape: list[int], plane_count: int) -> StackAxes | None:
    return StackAxes(axes, np.arange(plane_count).reshape(shape)) if math.prod(shape) == plane_count else None


def _convert_to_seconds(value: str, unit: str) -> float:
    """Return NaN if the value or its unit is unknown."""
    with suppress(ValueError, KeyError):
        unit = unit.strip().lower()
        return float(value) * _SECONDS_PER_UNIT[unit if unit in _SECONDS_PER_UNIT else unit.removesuffix("s")]
    return math.nan


def _read_imagej_axes(fields: dict[str, str], plane_count: int, samples_per_pixel: int) -> StackAxes | None:
    frames, slices, channels = (int(fields.get(key, 1)) for key in ("frames", "slices", "channels"))
    if frames * slices * channels == 1:
        frames = plane_count
    elif samples_per_pixel == channels and frames * slices == plane_count:  # the channels share a page
        channels = 1
    if not (stack := _create_axes("TZC", [frames, slices, channels], plane_count)):
        return None
    interval_s = _convert_to_seconds(fields.get("finterval", ""), fields.get("tunit", "sec"))
    return stack._replace(times_s=[index * interval_s for index in range(frames if frames > 1 else slices)])


def _read_tifffile_axes(metadata: dict[str, list[int] | str], plane_count: int) -> StackAxes | None:
    shape = [int(size) for size in metadata["shape"]]
    axes = str(metadata.get("axes", "Q" * len(shape))).upper()
    # The remaining dimensions are those of a page.
    counts = (count for count in range(len(shape) - 1) if math.prod(shape[:count]) == plane_count)
    count = next(counts, None)
    return None if count is None else _create_axes(axes[:count], shape[:count], plane_count)


def _read_ome_axes(root: Element, plane_count: int, samples_per_pixel: int, name: str) -> StackAxes | None:
    images = root.findall("{*}Image/{*}Pixels")
    pixels = images[0]
    axes = pixels.attrib["DimensionOrder"][:1:-1]  # without X and Y, slowest first
    sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in axes}
    sizes["C"] = max(sizes["C"] // samples_per_pixel, 1)
    stated_count = math.prod(sizes.values())
    if len(images) > 1 and plane_count > stated_count:
        if stated_count == 1:  # each time point was saved as its own image
            return None
        raise UnsupportedStackError(
            f"{name} holds {len(images)} separate series, such as stage positions: save each as its own file."
        )
    if stated_count != plane_count:  # part of a data set of several files, or an acquisition that ended early
        planes_per_frame = sizes["C"] * sizes["Z"]
        if plane_count == 1 or planes_per_frame == 1:
            return None
        if plane_count == sizes["T"] and _count_ome_files(pixels) == planes_per_frame:
            sizes |= {"C": 1, "Z": 1}
        elif plane_count % planes_per_frame == 0 and (axes[0] == "T" or plane_count == planes_per_frame):
            sizes["T"] = plane_count // planes_per_frame
        else:
            raise UnsupportedStackError(
                f"{name} holds {plane_count} planes of a stack of {sizes['T']} time points, {sizes['C']} channels and "
                f"{sizes['Z']} Z slices: open it in ImageJ, and save it as one TIFF."
            )
    plane_indices = np.arange(plane_count).reshape([sizes[axis] for axis in axes])
    entries = pixels.findall("{*}TiffData")
    if len(entries) == plane_count == stated_count:  # planes may be stored in order of acquisition
        listed_indices = np.full_like(plane_indices, -1)
        for entry in entries:
            listed_indices[tuple(int(entry.get(f"First{axis}", 0)) for axis in axes)] = int(entry.get("IFD", 0))
        if np.array_equal(np.sort(listed_indices, axis=None), plane_indices.ravel()):
            plane_indices = listed_indices
    return StackAxes(axes, plane_indices, _read_ome_times_s(pixels, sizes["T"]) if sizes["T"] > 1 else None)


def _count_ome_files(pixels: Element) -> int:
    return len({element.get("FileName", element.text) for element in pixels.findall("{*}TiffData/{*}UUID")})


def _read_ome_times_s(pixels: Element, frame_count: int) -> list[float]:
    """Return the measured time of each frame if all are stated, and otherwise multiples of the nominal interval."""
    measured = {
        int(plane.get("TheT", 0)): _convert_to_seconds(plane.get("DeltaT", ""), plane.get("DeltaTUnit", "s"))
        for plane in pixels.findall("{*}Plane")
        if plane.get("TheC", "0") == plane.get("TheZ", "0") == "0"
    }
    times_s = [measured.get(index, math.nan) for index in range(frame_count)]
    if (np.diff(times_s) > 0).all():
        return times_s
    interval_s = _convert_to_seconds(pixels.get("TimeIncrement", ""), pixels.get("TimeIncrementUnit", "s"))
    return [index * interval_s for index in range(frame_count)]
