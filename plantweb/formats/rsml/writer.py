"""Write a recording's dated root systems as RSML that is valid against the schema.

archiDART (`rsmlToDART`) rounds each node's time up to an integer and takes every distinct value for an observation
date. Nodes are therefore dated by whole scans, in a unit in which the scans' times are nearly integers.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.number_format import format_significant_digits
from plantweb.metrics.roots.node_times import (
    TimedCenterline,
    compute_timed_centerlines,
    find_last_traced_frame,
    fit_last_frame_transform,
)
from plantweb.model.analysis import Analysis, get_plant_names
from plantweb.text import replace_unprintable
from plantweb.version import __version__

_SECONDS_PER_TIME_UNIT = {"h": 3600, "min": 60, "s": 1, "ms": 0.001}  # in order of preference
_MAX_INTERVAL_RELATIVE_ERROR = 0.01  # from rounding; a growth rate has the same error
_POINT_DECIMALS = 3
_MIN_VERTEX_SPACING_PX = 0.01  # a shorter segment has no direction after rounding


def serialize_rsml(analysis: Analysis, name: str, frame_names: Sequence[str] | None, height_px: int | None) -> bytes:
    """Serialize each root's last centerline, with the functions `time`, `frame` and `diameter`.

    Points are in the pixels of the last image with roots. `frame_names` is None for a video, and `height_px` is needed
    only if that image is in `analysis.turned`. The scene is empty if no seed has germinated.
    """
    units = analysis.units
    if analysis.is_ungerminated:
        centerlines, frame, image_px_per_steady_px = {}, int(analysis.timeline.frame.max()), 1.0
    elif centerlines := compute_timed_centerlines(analysis):
        frame = find_last_traced_frame(analysis)
        image_px_per_steady_px = abs(fit_last_frame_transform(analysis).scale_rotation)
    else:
        raise InputError("No root has a centre line and a length, so there is nothing to write as RSML.")
    time_unit, times_by_frame = _round_scan_times(analysis)
    length_unit = "pixel" if units.mm_per_px is None else "mm"
    function_units = {"time": time_unit, "frame": "frame", "diameter": length_unit}
    resolution = image_px_per_steady_px / units.mm_per_px if units.mm_per_px else 1
    document = Element("rsml")
    image_name = frame_names[frame] if frame_names else f"{name} (frame {frame})"
    document.append(_build_metadata_element(name, image_name, length_unit, resolution, function_units))

    diameters = analysis.tracks.groupby("track").steady_diameter_px.last() * (units.mm_per_px or image_px_per_steady_px)
    flip_height_px = height_px if frame in analysis.turned else None
    scene, plant_names = SubElement(document, "scene"), get_plant_names(analysis)
    parents = analysis.summary.set_index("track").parent.dropna().to_dict()
    for plant, roots in analysis.summary[analysis.summary.track.isin(list(centerlines))].groupby("plant"):
        plant_element = SubElement(scene, "plant", id=str(plant), label=replace_unprintable(plant_names[plant]))
        elements = {
            track: Element("root", id=str(track), label=label)
            for track, label in zip(roots.track, roots.root_class, strict=True)
        }
        for track, element in elements.items():
            _append_centerline(element, centerlines[track], times_by_frame, diameters[track], flip_height_px)
        _nest_root_elements(plant_element, elements, parents)
    indent(document, "")
    return tostring(document, "utf-8", xml_declaration=True) + b"\n"


def _round_scan_times(analysis: Analysis) -> tuple[str, dict[int, int]]:
    """Return the coarsest unit in which integer times preserve every interval, and those times by frame."""
    frames, times_s = analysis.timeline.frame.tolist(), analysis.timeline.time_s.to_numpy()
    if not analysis.units.has_times:
        return "frame", {frame: frame for frame in frames}
    intervals_s = np.diff(times_s)

    def preserves_intervals(unit: str) -> bool:
        unit_s = _SECONDS_PER_TIME_UNIT[unit]
        errors_s = np.diff(np.round(times_s / unit_s)) * unit_s - intervals_s
        return bool((np.abs(errors_s) <= _MAX_INTERVAL_RELATIVE_ERROR * intervals_s).all())

    unit = next(filter(preserves_intervals, _SECONDS_PER_TIME_UNIT), "ms")
    return unit, dict(zip(frames, map(round, (times_s / _SECONDS_PER_TIME_UNIT[unit]).tolist()), strict=True))


def _build_metadata_element(
    name: str, image_name: str, length_unit: str, resolution: float, function_units: Mapping[str, str]
) -> Element:
    metadata = Element("metadata")
    texts = {
        "version": "1",
        "unit": length_unit,
        "resolution": format_significant_digits(resolution, 9),
        "last-modified": datetime.now(UTC).isoformat(timespec="seconds"),
        "software": f"plantweb {__version__}",
        "user": "",
        "file-key": name,
    }
    _append_text_elements(metadata, texts)
    definitions = SubElement(metadata, "property-definitions")
    for label, unit in function_units.items():
        _append_text_elements(
            SubElement(definitions, "property-definition"), {"label": label, "type": "float", "unit": unit}
        )
    _append_text_elements(SubElement(metadata, "image"), {"name": image_name})
    return metadata


def _append_text_elements(parent: Element, texts: Mapping[str, str]) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = replace_unprintable(text)


def _append_centerline(
    root: Element,
    centerline: TimedCenterline,
    times_by_frame: Mapping[int, int],
    diameter: float,
    flip_height_px: int | None,
) -> None:
    """Append the geometry and the functions. With `flip_height_px`, y is flipped to match an upside-down file."""
    is_spaced = np.hypot(*np.diff(centerline.points, axis=0).T) >= _MIN_VERTEX_SPACING_PX
    is_written = np.append(is_spaced | (np.diff(centerline.frames) > 0), True)
    is_written[0] = True
    points, frames = centerline.points[is_written], centerline.frames[is_written].tolist()
    if flip_height_px:
        points[:, 1] = flip_height_px - 1 - points[:, 1]
    polyline = SubElement(SubElement(root, "geometry"), "polyline")
    polyline.extend(
        [Element("point", x=f"{x:.{_POINT_DECIMALS}f}", y=f"{y:.{_POINT_DECIMALS}f}") for x, y in points.tolist()]
    )
    samples_by_function = {"time": [str(times_by_frame[frame]) for frame in frames], "frame": list(map(str, frames))}
    if pd.notna(diameter):
        samples_by_function["diameter"] = [f"{diameter:.4f}"] * len(frames)
    functions = SubElement(root, "functions")
    for name, values in samples_by_function.items():
        function = SubElement(functions, "function", name=name, domain="polyline")
        function.extend([Element("sample", value=value) for value in values])


def _nest_root_elements(plant: Element, elements: Mapping[int, Element], parents: Mapping[int, int]) -> None:
    """Append each of `elements` to that of its nearest ancestor that has one, or else to `plant`."""
    for track, element in elements.items():
        ancestor, visited = parents.get(track), set[int]()
        while ancestor is not None and ancestor not in elements and ancestor not in visited:
            visited.add(ancestor)
            ancestor = parents.get(ancestor)
        parent_element = plant if ancestor is None else elements.get(ancestor, plant)
        # An edited table may make a root its own ancestor.
        (plant if parent_element in element.iter("root") else parent_element).append(element)
