"""Read RSML.

Few tools conform to the schema, so the reader relies only on the nesting of roots and on their points.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from plantweb.errors import InputError
from plantweb.formats.number_format import MAX_ABSOLUTE_VALUE
from plantweb.limits import get_limits

# Node times are rounded when saved, so a node up to this many frames after a scan belongs to that scan.
FRAME_ROUNDING_TOLERANCE = 1e-3
_XML_BYTES_PER_CELL = 4  # this much XML takes about the memory of one cell in a table
_MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "inch": 25.4, "m": 1000.0}


@dataclass(frozen=True)
class RsmlRoot:
    """One root of an RSML file."""

    is_lateral: bool
    points: np.ndarray  # (nodes, 2), in pixels, from origin to tip
    frames: np.ndarray | None  # (nodes,): when the tip reached each node; None if the file has no times
    parent_index: int | None  # in `RsmlTracing.roots`, of its nearest ancestor that has points; below its own index
    plant_index: int
    label: str
    diameter_px: float  # the mean over its nodes, or NaN


@dataclass(frozen=True)
class RsmlTracing:
    """The content of an RSML file."""

    roots: list[RsmlRoot]
    image_name: str  # of the image whose pixels the points are in; empty if the file names none

    @property
    def last_frame(self) -> int | None:
        """The first scan that shows every node, or None unless all roots are dated."""
        last_frames = [root.frames[-1] for root in self.roots if root.frames is not None]
        is_dated = last_frames and len(last_frames) == len(self.roots)
        return int(np.ceil(max(last_frames) - FRAME_ROUNDING_TOLERANCE)) if is_dated else None


def read_rsml(path: Path, file_name: str | None = None) -> RsmlTracing:
    """Read every root that has at least two points. XML entities are rejected, so no other file is accessed.

    `file_name` replaces that of `path` in error messages.
    """
    name = file_name or path.name
    try:
        size = path.stat().st_size
        get_limits().check("file_bytes", size, name, "split the tracing")
        get_limits().check("cells", size / _XML_BYTES_PER_CELL, name, "split the tracing")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    try:
        document = fromstring(data.lstrip())
    except DefusedXmlException as error:
        raise InputError(f"{name} defines XML entities, which RSML does not use, so export it again.") from error
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not whole XML ({error}), so export it again.") from error
    for element in document.iter():
        element.tag = _normalize_xml_name(element.tag)
    if document.tag != "rsml":
        raise InputError(f"{name} is XML but not RSML.")
    root_count = sum(1 for _ in document.iter("root"))
    get_limits().check("tracks", root_count, f"{name}, with {root_count:,} roots,", "split the tracing")
    try:
        roots = _parse_roots(document)
    except ValueError as error:
        raise InputError(f"{name} has a root whose points or times are not all numbers.") from error
    last_frame = max((root.frames[-1] for root in roots if root.frames is not None), default=0)
    get_limits().check("frames", last_frame + 1, f"{name}, which runs to scan {last_frame:,.0f},", "check its times")
    # The schema has `name`, and SmartRoot writes `label`.
    image_name = document.findtext("metadata/image/name") or document.findtext("metadata/image/label") or ""
    return RsmlTracing(roots, image_name.strip())


def _normalize_xml_name(name: str) -> str:
    return name.rpartition("}")[2].lower()


def _parse_roots(document: Element) -> list[RsmlRoot]:
    """Return the roots in document order. One that is in no `plant` element is a plant of its own."""
    parents = {child: parent for parent in document.iter() for child in parent.findall("root")}
    px_per_diameter_unit = _compute_diameter_scale(document)
    roots: list[RsmlRoot] = []
    plant_indices: dict[Element, int] = {}
    # For each element: the index of itself or of its nearest ancestor in `roots`, and its plant's element.
    lineages: dict[Element, tuple[int | None, Element]] = {}
    for element in document.iter("root"):
        parent = parents[element]
        parent_index, plant = lineages.get(parent, (None, parent if parent.tag == "plant" else element))
        # RootNav may give only the control points of its spline.
        nodes = element.findall("geometry/polyline/point") or element.findall("geometry/rootnavspline/point")
        lineages[element] = len(roots) if len(nodes) >= 2 else parent_index, plant
        if len(nodes) >= 2:
            plant_index = plant_indices.setdefault(plant, len(plant_indices))
            diameter_px = _parse_mean_diameter(element) * px_per_diameter_unit
            points, frames = _parse_nodes(element, nodes)
            label = element.get("label", "")
            roots.append(RsmlRoot(parent.tag == "root", points, frames, parent_index, plant_index, label, diameter_px))
    return roots


def _compute_diameter_scale(document: Element) -> float:
    """Return the pixels per unit of the function `diameter`, or NaN if the metadata do not give them."""
    unit = document.findtext("metadata/property-definitions/property-definition[label='diameter']/unit", "pixel")
    # SmartRoot declares cm for the property of that name, but writes the function in pixels.
    if unit == "pixel" or document.findtext("metadata/software", "").lower() == "smartroot":
        return 1.0
    try:
        resolution = _parse_numbers([document.findtext("metadata/resolution", "")])[0]
        return resolution * _MM_PER_UNIT[unit] / _MM_PER_UNIT[document.findtext("metadata/unit", "")]
    except KeyError, ValueError:
        return np.nan


def _parse_mean_diameter(root: Element) -> float:
    """Return NaN if the diameters are missing or invalid, since the root is usable without them."""
    with suppress(ValueError):
        if (diameters := _parse_function(root, "diameter")) is not None and diameters.mean() > 0:
            return float(diameters.mean())
    return np.nan


def _parse_function(root: Element, name: str) -> np.ndarray | None:
    samples = root.findall(f"functions/function[@name='{name}']/sample")
    return _parse_numbers([sample.get("value", sample.text or "") for sample in samples]) if samples else None


def _parse_nodes(root: Element, nodes: list[Element]) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `RsmlRoot.points` and `RsmlRoot.frames`."""
    # RootSystemTracker's names start with coord_, and its coord_t counts scans from 1.
    attributes = [
        {_normalize_xml_name(name).removeprefix("coord_"): text for name, text in node.items()} for node in nodes
    ]
    points = np.column_stack([_parse_numbers([node.get(axis, "") for node in attributes]) for axis in "xy"])
    frames = _parse_function(root, "frame")
    if frames is None and "coord_t" in nodes[0].attrib:
        frames = _parse_numbers([node.get("t", "") for node in attributes]) - 1
    if frames is not None and len(frames) != len(points):
        raise ValueError(f"{len(frames)} frame numbers for {len(points)} points")
    return points, None if frames is None else np.maximum.accumulate(frames.clip(0))


def _parse_numbers(texts: list[str]) -> np.ndarray:
    numbers = np.array([float(text.replace(",", ".")) for text in texts])
    if not (np.abs(numbers) <= MAX_ABSOLUTE_VALUE).all():
        raise ValueError(f"a value is NaN or exceeds {MAX_ABSOLUTE_VALUE:g}")
    return numbers
