"""Write Plant Tracer's CSV format and compute the values of its worksheet, for courses that use them."""

import re

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.csv_writer import serialize_csv
from plantweb.formats.plant_tracer.markers import MarkerRole, classify_marker
from plantweb.formats.table_reader import FRAME_NUMBER_COLUMN
from plantweb.geometry.transforms import to_complex_points
from plantweb.metrics.columns import BASE_COLUMNS, compute_mm_decimals, round_significant
from plantweb.model.analysis import Analysis, format_default_plant_name, get_plant_names
from plantweb.model.centerlines import STEADY_COLUMNS, CenterlineIndex
from plantweb.model.tracks import TrackStatus

_WORKSHEET_DEFINITIONS = {
    "Max amplitude": "The largest x minus the smallest, with any drift and jitter.",
    "Circumnutation rate": "That amplitude over the time between the two extremes.",
    "Gravitropism distance": "From the first position to the last, in a straight line.",
    "Gravitropism rate": "That distance over the time between the two.",
    "Gravitropism angle": "At the stem's base or pivot, between the first position and the last.",
}
_RULER_MM = 10


def build_plant_tracer_worksheet(analysis: Analysis) -> pd.DataFrame:
    """Return a row per shoot and quantity: track, name, number, value (NaN if undefined), unit and definition."""
    rows = []
    if analysis.kind == "shoots":
        length_unit = analysis.units.length_unit
        rate_unit = f"{length_unit}/{'min' if analysis.units.has_times else 'frame'}"
        units = (length_unit, rate_unit, length_unit, rate_unit, "deg")
        reliable_rows, bases = _select_reliable_rows(analysis), _get_base_positions(analysis)
        for track, name in get_plant_names(analysis).items():
            values = _compute_worksheet_values(
                analysis, reliable_rows[reliable_rows.track == track], bases.loc[track].to_numpy()
            )
            for (quantity, definition), value, unit in zip(_WORKSHEET_DEFINITIONS.items(), values, units, strict=True):
                rows.append((track, name, quantity, round_significant(value), unit, definition))
    return pd.DataFrame(rows, columns=["track", "name", "number", "value", "unit", "definition"])


def serialize_plant_tracer_csv(analysis: Analysis, frame_height: int) -> bytes:
    """Serialize stabilized positions as Plant Tracer's CSV, with y up from the pixel row `frame_height` - 1."""
    if analysis.kind != "shoots":
        raise InputError("Plant Tracer's table is for shoots, so choose another download for roots.")
    scale, unit = analysis.units.mm_per_px, analysis.units.length_unit
    decimals = compute_mm_decimals(scale) if scale else 3  # enough to recover the pixels
    frames = pd.Index(analysis.timeline.frame)
    columns = {FRAME_NUMBER_COLUMN: frames.to_numpy()}

    def add_marker(label: str, positions: np.ndarray) -> None:
        x, y = np.broadcast_to(positions, (len(frames), 2)).T
        for axis, values in (("x", x), ("y", frame_height - 1 - y)):
            columns[f"{label} {axis} ({unit})"] = (values * (scale or 1)).round(decimals)

    reliable_rows, bases = _select_reliable_rows(analysis), _get_base_positions(analysis)
    for track, label in _make_marker_labels(analysis).items():
        add_marker(
            label,
            reliable_rows[reliable_rows.track == track].set_index("frame")[STEADY_COLUMNS].reindex(frames).to_numpy(),
        )
        if bases.loc[track].notna().all():
            add_marker(f"{label} base", bases.loc[track].to_numpy())
    if scale:
        for mark_mm in (0, _RULER_MM):
            columns[f"Ruler {mark_mm}mm x (px)"] = np.full(len(frames), mark_mm / scale)
            columns[f"Ruler {mark_mm}mm y (px)"] = np.zeros(len(frames))
    table = pd.DataFrame(columns)
    # Plant Tracer has only side views, so without this column a top view would be read back as one.
    return serialize_csv(table.assign(view="top") if analysis.view == "top" else table)


def _compute_worksheet_values(analysis: Analysis, rows: pd.DataFrame, base: np.ndarray) -> list[float]:
    if len(rows) < 2:
        return [np.nan] * len(_WORKSHEET_DEFINITIONS)
    scale = analysis.units.mm_per_px or 1
    times = (rows.time_s / 60 if analysis.units.has_times else rows.frame).to_numpy()
    positions = to_complex_points(rows[STEADY_COLUMNS].to_numpy())
    amplitude, distance = np.ptp(positions.real) * scale, abs(positions[-1] - positions[0]) * scale
    time_between_extremes, duration = (
        abs(times[positions.real.argmax()] - times[positions.real.argmin()]),
        times[-1] - times[0],
    )
    first, last = positions[[0, -1]] - complex(*base)
    angle = abs(np.angle(last * first.conjugate(), deg=True)) if first and last else np.nan
    return [amplitude, amplitude / (time_between_extremes or np.nan), distance, distance / (duration or np.nan), angle]


def _select_reliable_rows(analysis: Analysis) -> pd.DataFrame:
    """Select the rows that are tracked, manual or used by the metrics. Plant Tracer's format cannot flag the others."""
    tracks = analysis.tracks
    return tracks[tracks.status.isin([TrackStatus.TRACKED, TrackStatus.MANUAL]) | analysis.courses.smooth_x_px.notna()]


def _get_base_positions(analysis: Analysis) -> pd.DataFrame:
    """Return each track's base in stabilized pixels: the marked one, else the estimated one, else NaN."""
    marked = analysis.tracks.groupby("track")[BASE_COLUMNS].first().set_axis(STEADY_COLUMNS, axis=1)
    starts = np.flatnonzero(
        np.diff(CenterlineIndex.encode_key(analysis.curves.track, analysis.curves.frame), prepend=-1)
    )
    estimated = analysis.curves.iloc[starts].groupby("track")[STEADY_COLUMNS].median()
    return marked.fillna(estimated.reindex(marked.index))


def _make_marker_labels(analysis: Analysis) -> dict[int, str]:
    """Return the shoots' names, changed where they would split a header, be a formula or imply another marker role."""
    labels = {}
    for track, name in get_plant_names(analysis).items():
        label = re.sub(r"^(?=[=+\-@])", "'", re.sub(r'[\s,;"]+', " ", name).strip())
        is_usable = label and classify_marker(label) is MarkerRole.SHOOT
        labels[track] = label if is_usable else format_default_plant_name("shoots", track)
    has_duplicates = len(set(labels.values())) < len(labels)
    return {track: f"{label} {track}" if has_duplicates else label for track, label in labels.items()}
