"""Convert Plant Tracer's exports to a table of tracks. docs/input.md describes the formats."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.plant_tracer.camera_motion import RulerCameraMotion, estimate_camera_motion_from_ruler
from plantweb.formats.plant_tracer.markers import (
    MARKER_COLUMN_PATTERN,
    MarkerRole,
    classify_marker,
    match_base_markers,
    parse_ruler_mark_mm,
)
from plantweb.formats.table_reader import FRAME_NUMBER_COLUMN, RawTable
from plantweb.geometry.transforms import to_complex_points
from plantweb.model.tracks import Point

PLANT_TRACER_IMPORT_NOTE = "The table was read as an export of Plant Tracer's."

# Plant Tracer downscales a video to 640 px on its long side. The height that it exports can be wrong, so it is ignored.
_LONG_SIDE_PX, _SHORT_SIDE_PX = 640, 480
# The initial positions of its ruler markers, from the top left, and its common frame heights.
_DEFAULT_RULER_POSITIONS, _DEFAULT_RULER_TOLERANCE_PX, _FRAME_HEIGHTS_PX = ((50, 100), (50, 150)), 1.5, (360, 480, 640)
# The scale assumed for millimeters without a ruler: that of the ruler markers' initial positions.
_NOMINAL_MM_PER_PX = 0.2
# An end card displaces every marker at once: the ruler's length by this fraction, and each tip by this distance.
_END_CARD_RULER_CHANGE_FRACTION, _END_CARD_MIN_JUMP_PX, _END_CARD_FRAME_COUNTS = 0.25, 3, range(3, 41)
# Without a ruler, only Lapse It's end card of 10 ± 1 frames is detected: each tip jumps this many times as far as in
# any other frame.
_END_CARD_JUMP_FACTOR, _LAPSE_IT_FRAME_COUNTS = 3, range(9, 12)


@dataclass(frozen=True)
class MarkerTracks:
    """The content of one export, in pixels with y down."""

    tracks: pd.DataFrame  # track, frame, x_px, y_px: a row for every shoot and every frame of the export
    names: tuple[str, ...]  # in track order
    bases: tuple[Point | None, ...]  # in track order
    width: int
    height: int
    mm_per_px: float | None
    has_true_pixel_scale: bool = True  # False for millimeters without a ruler, whose pixels are nominal
    is_y_flipped: bool = False  # the export has y up, so y_px is offset by the error of the inferred `height`
    ruler: tuple[Point, ...] = ()  # the two endpoints that gave the scale, if any
    ruler_mm: float | None = None
    interval_s: float | None = None
    end_card_start: int | None = None  # the first frame of the end card
    camera_motion: RulerCameraMotion | None = None
    remarks: tuple[str, ...] = ()


def parse_plant_tracer_table(raw_table: RawTable) -> MarkerTracks:
    """Parse a table for which `is_plant_tracer_export` is true."""
    markers, units = _parse_markers(raw_table)
    shoots = [name for name in markers if classify_marker(name) is MarkerRole.SHOOT]
    if not shoots:
        raise InputError("The table has only markers for a ruler, a base or a pivot, so export it with the apex.")
    y_up = _is_y_up(raw_table, units)
    remarks = []

    ruler_names, length_mm = _find_ruler_marks(markers, units)
    has_mm_units = "mm" in units.values()
    if (
        ruler_names
        and not has_mm_units
        and _is_at_default_position(_get_ruler_endpoints(markers, ruler_names).iloc[0], y_up)
    ):
        remarks.append("The ruler's markers were never moved onto a ruler in Plant Tracer, so they give no scale.")
        length_mm = None
    mm_per_px = _NOMINAL_MM_PER_PX if has_mm_units else None
    if length_mm:
        mm_per_px = length_mm / float(_compute_ruler_lengths(_get_ruler_endpoints(markers, ruler_names)).iloc[0])

    markers = {name: xy / mm_per_px if units[name] == "mm" else xy for name, xy in markers.items()}
    max_x, max_y = pd.concat(markers.values()).max()
    width, height = infer_frame_size(max_x, max_y)
    if y_up:
        markers = {name: xy.assign(y=height - 1 - xy.y) for name, xy in markers.items()}

    tips = [_to_complex_series(markers[name]) for name in shoots]
    ruler: tuple[Point, ...] = ()
    camera_motion = None
    if length_mm:
        endpoints = _get_ruler_endpoints(markers, ruler_names)
        ruler = tuple(
            Point(endpoint.real, endpoint.imag, int(endpoints.index[0])) for endpoint in endpoints.iloc[0].tolist()
        )
        if (end_card_start := _detect_end_card_from_ruler(_compute_ruler_lengths(endpoints), tips)) is not None:
            endpoints = endpoints[endpoints.index < end_card_start]
        base_positions = [
            _to_complex_series(xy) for name, xy in markers.items() if classify_marker(name) is MarkerRole.BASE
        ]
        camera_motion = estimate_camera_motion_from_ruler(endpoints.start, endpoints.end, tips, base_positions)
        remarks += camera_motion.remarks
    else:
        end_card_start = _detect_end_card_from_tips(tips)
    if end_card_start is not None:
        remarks.append(f"Frames from {end_card_start} on are left out: every marker jumps there, as on a closing logo.")

    bases = match_base_markers({name: _get_first_point(xy) for name, xy in markers.items()})
    remarks += [f"The marker {base} is taken as the base of {shoot}." for shoot, base in bases.items()]
    tracks = pd.concat({number: markers[name] for number, name in enumerate(shoots, 1)}, names=["track", "frame"])
    return MarkerTracks(
        tracks=tracks.rename(columns={"x": "x_px", "y": "y_px"}).reset_index(),
        names=tuple(shoots),
        bases=tuple(_get_first_point(markers[bases[name]]) if name in bases else None for name in shoots),
        width=width,
        height=height,
        mm_per_px=mm_per_px,
        has_true_pixel_scale=bool(length_mm) or not has_mm_units,
        is_y_flipped=y_up,
        ruler=ruler,
        ruler_mm=length_mm,
        interval_s=_parse_interval_s(raw_table),
        end_card_start=end_card_start,
        camera_motion=camera_motion,
        remarks=tuple(remarks),
    )


def infer_frame_size(max_x: float, max_y: float) -> tuple[int, int]:
    """Return the (width, height) of a frame that contains (max_x, max_y): Plant Tracer's default size, if it fits."""
    height = _SHORT_SIDE_PX if max_y <= _SHORT_SIDE_PX - 1 else max(_LONG_SIDE_PX, math.ceil(max_y) + 1)
    return max(_LONG_SIDE_PX, math.ceil(max_x) + 1), height


def _parse_markers(raw_table: RawTable) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Return x and y by frame for each marker that has a position, and its unit: "mm", "px", or "" in older exports."""
    columns, units = _find_marker_columns(raw_table)
    original_table = raw_table.restore_original_headers()
    headers = [*pair for pair in columns.values()]
    frame_header = raw_table.original_headers[list(raw_table.table.columns).index(FRAME_NUMBER_COLUMN)]
    numbers = original_table.parse_numbers([frame_header, *headers]).dropna(how="all")
    frames = original_table.parse_nonnegative_integers(numbers[frame_header])
    original_table.reject_rows(frames.duplicated(), f"repeats a {FRAME_NUMBER_COLUMN}, so remove one of the two rows")
    markers = {}
    for name, (x, y) in columns.items():
        original_table.reject_rows(
            numbers[x].isna() != numbers[y].isna(), f"has only one of {x} and {y}, so give both or neither"
        )
        if numbers[x].notna().any():
            markers[name] = numbers[[x, y]].set_axis(["x", "y"], axis=1).set_axis(frames.to_numpy()).sort_index()
    if not markers:
        raise InputError("The table has no rows with positions under its header.")
    return markers, {name: units[name] for name in markers}


def _find_marker_columns(raw_table: RawTable) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Return each marker's x and y headers, and its unit."""
    matches_by_marker: dict[str, dict[str, re.Match[str]]] = {}
    for header in raw_table.original_headers:
        match = MARKER_COLUMN_PATTERN.fullmatch(header)
        if (
            match
            and matches_by_marker.setdefault(match["name"], {}).setdefault(match["axis"].lower(), match) is not match
        ):
            raise InputError(f"The table has two columns named {header.strip()}, so remove or rename one.")
    if not matches_by_marker:
        raise InputError(
            f"The table has {FRAME_NUMBER_COLUMN} but no marker's columns, such as Apex x (mm) and Apex y (mm). "
            "From Plant Tracer's workbook, use the sheet Trackpoints."
        )
    columns, units = {}, {}
    for escaped_name, axes in matches_by_marker.items():
        name = re.sub(r"^'(?=[=+\-@])", "", escaped_name)  # remove the formula escape
        if len(axes) < 2:
            raise InputError(f"The marker {name} has only a column for {''.join(axes)}, so give it both x and y.")
        unit, *other_units = sorted({(match["unit"] or match["bare"] or "").strip().lower() for match in axes.values()})
        if other_units or unit not in ("", "mm", "px"):
            raise InputError(f"The marker {name} needs the same unit for x and y, which is (mm) or (px).")
        columns[name], units[name] = (axes["x"].string, axes["y"].string), unit
    if any(units.values()) and (unitless_names := [name for name, unit in units.items() if not unit]):
        raise InputError(
            f"The marker {unitless_names[0]} has no unit where others have, so add (mm) or (px) to its columns."
        )
    return columns, units


def _is_y_up(raw_table: RawTable, units: dict[str, str]) -> bool:
    """Return whether y points up. The newest exports state it in a column; older ones have y up if they have units."""
    origins = (
        set(raw_table.get_normalized_strings("trackpoint_origin").dropna())
        if "trackpoint_origin" in raw_table.table
        else set()
    )
    if origins - {"bottom_left"}:
        raise InputError("The table's trackpoint_origin is not bottom-left, so export it from Plant Tracer again.")
    return bool(origins) or any(units.values())


def _find_ruler_marks(markers: dict[str, pd.DataFrame], units: dict[str, str]) -> tuple[list[str], float | None]:
    """Return the names of the lowest and highest ruler markers and their distance in mm, or ([], None)."""
    marks = sorted(
        (mm, name) for name in markers if units[name] != "mm" and (mm := parse_ruler_mark_mm(name)) is not None
    )
    if (
        marks
        and marks[0][0] < marks[-1][0]
        and len(_get_ruler_endpoints(markers, names := [marks[0][1], marks[-1][1]]))
    ):
        return names, marks[-1][0] - marks[0][0]
    return [], None


def _to_complex_series(xy: pd.DataFrame) -> pd.Series:
    return pd.Series(to_complex_points(xy.to_numpy()), xy.index)


def _get_ruler_endpoints(markers: dict[str, pd.DataFrame], ruler_names: list[str]) -> pd.DataFrame:
    """Return the ruler's start and end as complex numbers, in the frames that have both."""
    endpoints = pd.DataFrame(
        {"start": _to_complex_series(markers[ruler_names[0]]), "end": _to_complex_series(markers[ruler_names[1]])}
    )
    return endpoints[_compute_ruler_lengths(endpoints) > 0]


def _compute_ruler_lengths(endpoints: pd.DataFrame) -> pd.Series:
    return (endpoints.end - endpoints.start).abs()


def _is_at_default_position(endpoints: pd.Series, y_up: bool) -> bool:
    defaults = [
        complex(x, height - y if y_up else y) for x, y in _DEFAULT_RULER_POSITIONS for height in _FRAME_HEIGHTS_PX
    ]
    return any(abs(endpoint - default) <= _DEFAULT_RULER_TOLERANCE_PX for endpoint in endpoints for default in defaults)


def _detect_end_card_from_ruler(lengths: pd.Series, tips: list[pd.Series]) -> int | None:
    """Return the first frame of an end card, or None. Tracking into one changes the ruler's length for good."""
    is_displaced = (lengths / lengths.iloc[0] - 1).abs().to_numpy() > _END_CARD_RULER_CHANGE_FRACTION
    frame_count = int(np.argmin(is_displaced[::-1]))
    if frame_count not in _END_CARD_FRAME_COUNTS:
        return None
    previous, start = lengths.index[[-frame_count - 1, -frame_count]]
    is_sudden = abs(lengths[start] / lengths[previous] - 1) > _END_CARD_RULER_CHANGE_FRACTION
    has_static_tip = any(abs(tip[start] - tip[previous]) < _END_CARD_MIN_JUMP_PX for tip in tips)
    return int(start) if is_sudden and not has_static_tip else None


def _detect_end_card_from_tips(tips: list[pd.Series]) -> int | None:
    """Return the frame at which every tip jumps and then stays fixed, as on a still image, or None."""
    starts = set()
    for tip in tips:
        steps = tip.diff().abs().fillna(0)
        start = int(steps.idxmax())
        card_positions = tip.loc[start:]
        is_jump = steps[start] > _END_CARD_JUMP_FACTOR * max(_END_CARD_MIN_JUMP_PX, steps.drop(start).max())
        is_static = (card_positions - tip[start]).abs().max() < steps[start] / _END_CARD_JUMP_FACTOR**2
        has_card_length = tip.index[-1] + 1 - start in _LAPSE_IT_FRAME_COUNTS and len(tip) > 2 * len(card_positions)
        starts.add(start if is_jump and is_static and has_card_length else None)
    return starts.pop() if len(starts) == 1 else None


def _get_first_point(xy: pd.DataFrame) -> Point:
    frame = xy.x.first_valid_index()
    return Point(float(xy.x[frame]), float(xy.y[frame]), int(frame))


def _parse_interval_s(raw_table: RawTable) -> float | None:
    """Derive the interval from the workbook's fpm, the frames captured per minute. It is not the playback rate."""
    frames_per_minute = raw_table.get_metadata_number("metadata", "fpm")
    if frames_per_minute is not None and frames_per_minute <= 0:
        raise InputError(
            f"The sheet Metadata gives {frames_per_minute:g} frames per minute as fpm, so correct or empty it."
        )
    return frames_per_minute and 60 / frames_per_minute
