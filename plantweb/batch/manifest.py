"""Parse a batch manifest: a table with a row for each recording, or for each marked plant."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from plantweb.batch.entries import BatchEntry, validate_batch_entry
from plantweb.errors import InputError
from plantweb.formats.keyframe_table import read_keyframe_table
from plantweb.formats.table_reader import RawTable
from plantweb.model.analysis import LABEL_COLUMNS, RecordingKind
from plantweb.model.calibration import Calibration, parse_duration
from plantweb.model.experiments import Experiment
from plantweb.model.marks import normalize_track_settings
from plantweb.model.recording import Setup
from plantweb.model.scale_proposals import AUTOMATIC_SCALE
from plantweb.model.timeline import parse_assumptions
from plantweb.model.tracks import CameraView, Point, TargetKind
from plantweb.model.unet_settings import UnetSettings
from plantweb.text import format_noun_count

_POSITION_COLUMNS, _BASE_COLUMNS = ("x_px", "y_px"), ("base_x_px", "base_y_px")
_FIXED_POINT_COLUMNS = ("fixed_x_px", "fixed_y_px")
_CROP_COLUMNS = ("crop_left", "crop_top", "crop_right", "crop_bottom")
_ROOT_TRACKER_COLUMNS = ("resolution", "polarity", "plant_type")
_UNET_FIELD_BY_COLUMN = {f"unet_{field.name}": field.name for field in fields(UnetSettings)}
_BOOLEAN_COLUMNS = ("stabilise", "unet_update", "unet_colour_filter")
_TRUE_VALUES = ("yes", "true")
_INTEGER_COLUMNS = ("frame", "first_frame", "last_frame", "fixed_frame", "unet_every")
_PIXEL_COLUMNS = (*_POSITION_COLUMNS, *_BASE_COLUMNS, *_FIXED_POINT_COLUMNS, *_CROP_COLUMNS)
_NUMERIC_COLUMNS = (
    "mm_per_px",
    *_PIXEL_COLUMNS,
    *_INTEGER_COLUMNS[:-1],
    *(name for name in _UNET_FIELD_BY_COLUMN if name not in _BOOLEAN_COLUMNS),
)
_KEYWORD_COLUMNS = (
    "kind",
    "experiment",
    "view",
    "method",
    *_ROOT_TRACKER_COLUMNS,
    "assume",
    "target_kind",
    *_BOOLEAN_COLUMNS,
)
_FILE_COLUMNS = ("reference", "weights", "keyframes")
_TEXT_COLUMNS = ("recording", *LABEL_COLUMNS, "interval", "duration", *_FILE_COLUMNS)
MANIFEST_COLUMNS = (*_TEXT_COLUMNS, *_KEYWORD_COLUMNS, *_NUMERIC_COLUMNS)
# All other columns apply to the whole recording.
_PER_PLANT_COLUMNS = ("recording", *LABEL_COLUMNS, *_POSITION_COLUMNS, *_BASE_COLUMNS, "frame", "target_kind")
_UNSUPPORTED_COLUMNS_BY_KIND = {
    "shoots": (*_CROP_COLUMNS, *_ROOT_TRACKER_COLUMNS),
    "roots": (*_BASE_COLUMNS, *_FIXED_POINT_COLUMNS, "keyframes", "target_kind", "stabilise", *_UNET_FIELD_BY_COLUMN),
}
_ALLOWED_VALUES = {
    "kind": get_args(RecordingKind),
    "experiment": get_args(Experiment),
    "view": get_args(CameraView),
    "target_kind": get_args(TargetKind),
    **dict.fromkeys(_BOOLEAN_COLUMNS, ("yes", "no", "true", "false")),
}
# Options of `plantweb track`, and other likely headers, with the manifest column that they stand for.
_COLUMN_SUGGESTIONS = {"point": "x_px", "tip": "x_px", "trim": "first_frame", "scale": "mm_per_px", "dpi": "mm_per_px"}
_UNRELATED_COLUMNS = ("plant",)  # a lab's own numbering, although it is a prefix of plant_type
_MIN_TYPO_SIMILARITY = 0.8  # difflib's ratio: one or two wrong letters in eight
_MAX_REPORTED_ERRORS = 5  # further errors usually repeat one that was copied down a column

type ManifestRow = dict[str, Any]  # the non-empty cells, by column


def read_manifest(
    path: Path, default_entry: BatchEntry, default_kind: RecordingKind | None
) -> tuple[list[BatchEntry], list[str]]:
    """Return an entry for each recording, and remarks. Empty cells take their values from `default_entry`.

    Every row is validated, and one InputError lists the first errors with their row numbers.
    """
    raw_table = _rename_own_experiment_column(RawTable.read(path, MANIFEST_COLUMNS))
    remarks = _check_columns(raw_table)
    rows_by_source: dict[Path, dict[int, ManifestRow]] = {}
    errors: list[tuple[int, str]] = []

    @contextmanager
    def collect_errors(*row_numbers: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            location = f"{raw_table.row_label}{'s' * (len(row_numbers) > 1)} {', '.join(map(str, row_numbers))}"
            errors.append((row_numbers[0], f"{location}: {error}"))

    for row_number, row in _parse_rows(raw_table).items():
        with collect_errors(row_number):
            _check_row(row)
            row |= {name: _resolve_manifest_path(row[name], path.parent) for name in _FILE_COLUMNS if name in row}
            rows_by_source.setdefault(_resolve_manifest_path(row["recording"], path.parent), {})[row_number] = row
    has_shoots = any(row.get("kind") == "shoots" for rows in rows_by_source.values() for row in rows.values())
    weights_kind = "shoots" if has_shoots or default_kind == "shoots" else "roots"
    entries = []
    file_hashes: dict[Path, str] = {}
    for source, rows in rows_by_source.items():
        with collect_errors(*rows):
            entry = _build_entry(source, list(rows.values()), default_entry, default_kind, weights_kind)
            entries.append(validate_batch_entry(entry, file_hashes))
    if errors:
        messages = [message for _, message in sorted(errors)[:_MAX_REPORTED_ERRORS]]
        if len(errors) > _MAX_REPORTED_ERRORS:
            messages.append(f"There are {len(errors) - _MAX_REPORTED_ERRORS} more errors.")
        raise InputError(" ".join(messages))
    if not entries:
        raise InputError("There are no rows under the header.")
    return entries, remarks


def _rename_own_experiment_column(raw_table: RawTable) -> RawTable:
    """Make the column `experiment` an unknown one if no cell resembles a kind, since labs number their trials in it."""
    if "experiment" in raw_table.table:
        cells = set(raw_table.get_strings("experiment").str.lower()) - {""}
        if cells and not any(get_close_matches(cell, get_args(Experiment), 1, _MIN_TYPO_SIMILARITY) for cell in cells):
            return replace(raw_table, table=raw_table.table.rename(columns={"experiment": "my experiment"}))
    return raw_table


def _check_columns(raw_table: RawTable) -> list[str]:
    """Return a remark on unknown columns. Reject one that resembles a setting, which would be silently ignored."""
    if "recording" not in raw_table.table:
        raise InputError("No column is named recording; it holds the path of each video, ZIP or folder of images.")
    # A header such as "Experiment ID" is a lab's own.
    missing_columns = [name for name in MANIFEST_COLUMNS if name not in (*raw_table.table, "experiment")]
    unknown_headers = {
        name: header
        for name, header in zip(raw_table.table, raw_table.original_headers, strict=True)
        if name not in MANIFEST_COLUMNS
    }
    for name, header in unknown_headers.items():
        if name in _UNRELATED_COLUMNS:
            continue
        suggestions = [
            column for column in missing_columns if f"{column}_".startswith(f"{name}_") or name.startswith(f"{column}_")
        ]
        suggestions += get_close_matches(name, missing_columns, 1, _MIN_TYPO_SIMILARITY)
        suggestions += [
            column
            for prefix, column in _COLUMN_SUGGESTIONS.items()
            if name.split("_")[0] == prefix and column in missing_columns
        ]
        if suggestions:
            raise InputError(
                f"The column {header!r} is not one of a manifest's: if it means {suggestions[0]}, "
                f"give that column instead, and if not, rename it to 'my {header.strip()}'."
            )
    unused_headers = [header.strip() for name, header in unknown_headers.items() if name]
    return [f"These columns of the manifest are not used: {', '.join(unused_headers)}."] if unused_headers else []


def _parse_rows(raw_table: RawTable) -> dict[int, ManifestRow]:
    is_automatic = None
    if "mm_per_px" in raw_table.table:
        is_automatic = raw_table.get_strings("mm_per_px").str.lower() == AUTOMATIC_SCALE
        numeric_scales = raw_table.table.mm_per_px.mask(is_automatic)
        raw_table = replace(raw_table, table=raw_table.table.assign(mm_per_px=numeric_scales))
    table = raw_table.parse_numbers(_NUMERIC_COLUMNS)
    if is_automatic is not None:
        table["mm_per_px"] = table.mm_per_px.astype(object).mask(is_automatic, AUTOMATIC_SCALE)
    for name in (name for name in (*_TEXT_COLUMNS, *_KEYWORD_COLUMNS) if name in raw_table.table):
        table[name] = (
            raw_table.get_strings(name).str.lower() if name in _KEYWORD_COLUMNS else raw_table.get_strings(name)
        )
    rows = {
        row_number: {name: value for name, value in row.items() if value != "" and not pd.isna(value)}
        for row_number, row in table.to_dict("index").items()
    }
    return {row_number: row for row_number, row in rows.items() if row}


def _check_row(row: ManifestRow) -> None:
    if "recording" not in row:
        raise InputError("The recording is missing; repeat it in the row of each of its plants.")
    for name, value in row.items():
        if name in _ALLOWED_VALUES and value not in _ALLOWED_VALUES[name]:
            choices = ("yes", "no") if name in _BOOLEAN_COLUMNS else _ALLOWED_VALUES[name]
            raise InputError(f"Under {name}, write {' or '.join(choices)}, not {value!r}.")
        if (name in _INTEGER_COLUMNS and value % 1) or (name in (*_INTEGER_COLUMNS, *_PIXEL_COLUMNS) and value < 0):
            raise InputError(
                f"{name} must be a {'whole ' * (name in _INTEGER_COLUMNS)}number, 0 or more, not {value:g}."
            )
    for names in (_POSITION_COLUMNS, _BASE_COLUMNS, _FIXED_POINT_COLUMNS, _CROP_COLUMNS):
        if 0 < sum(name in row for name in names) < len(names):
            raise InputError(f"Fill in all of {', '.join(names)}, or none of them.")
    if "x_px" not in row and "keyframes" not in row and ("base_x_px" in row or "frame" in row):
        raise InputError("A base or a frame belongs to a point, so give x_px and y_px too.")
    if "fixed_frame" in row and "fixed_x_px" not in row:
        raise InputError("fixed_frame belongs to a fixed point, so give fixed_x_px and fixed_y_px too.")


def _resolve_manifest_path(path_text: str, manifest_directory: Path) -> Path:
    """Resolve a path cell. It may come from Windows, with backslashes and the quotes that "Copy as path" adds."""
    text = os.path.expanduser(path_text.strip('"').replace("\\", "/"))  # noqa: PTH111 (Path's raises for an unknown user)
    try:
        return (manifest_directory / text).resolve(strict=True)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"There is no {path_text!r} that you may read; paths start at the manifest's folder."
        ) from error


def _build_entry(
    path: Path, rows: Sequence[ManifestRow], default_entry: BatchEntry, kind: RecordingKind | None, weights_kind: str
) -> BatchEntry:
    """`kind` is the default for an empty cell, and `default_entry.weights` is for recordings of `weights_kind`."""
    settings = _merge_recording_cells(rows)
    if not (kind := settings.get("kind", kind)):
        raise InputError("Say under kind, or with --kind, whether this recording shows shoots or roots.")
    if unsupported_columns := [name for name in _UNSUPPORTED_COLUMNS_BY_KIND[kind] if any(name in row for row in rows)]:
        raise InputError(f"{unsupported_columns[0]} is not for {kind}, so leave it empty.")
    points = tuple(_parse_point(row, _POSITION_COLUMNS) for row in rows if "x_px" in row)
    keyframe_table = read_keyframe_table(settings["keyframes"]) if "keyframes" in settings else None
    if keyframe_table:
        rows, points = _list_track_rows(rows, len(keyframe_table.tips)), keyframe_table.tips
    elif len(rows) > 1 and len(set(points)) < len(rows):
        raise InputError("Rows of one recording are its plants, so each needs an x_px and y_px of its own.")
    trim = int(settings.get("first_frame", 0)), int(settings["last_frame"]) if "last_frame" in settings else None
    if trim[1] is not None and trim[1] < trim[0]:
        raise InputError(f"last_frame ({trim[1]}) comes before first_frame ({trim[0]}), so correct one of them.")

    labels = {key: [row.get(key, getattr(default_entry.setup, key)) for row in rows] for key in LABEL_COLUMNS}
    common_labels: ManifestRow = {
        key: labels[key][0] if len(set(labels[key])) == 1 else "" for key in ("genotype", "treatment")
    }
    plant_labels = [
        {key: texts[index] for key, texts in labels.items() if not common_labels.get(key)} for index in range(len(rows))
    ]
    keyword_columns = ("experiment", "view", "method", *_ROOT_TRACKER_COLUMNS)
    setup = replace(
        default_entry.setup,
        kind=kind,
        calibration=_parse_calibration(settings, default_entry.setup.calibration),
        **common_labels,
        **{name: settings[name] for name in keyword_columns if name in settings},
    )
    if kind == "shoots":
        setup = replace(setup, tips=points, keyframes=keyframe_table.keyframes if keyframe_table else ())
        setup = replace(setup, polarity="auto", plant_type="auto")
        setup = _apply_shoot_cells(setup, rows, settings)
    else:
        left, top, right, bottom = (round(settings.get(name, 0)) for name in _CROP_COLUMNS)
        crop = (left, top, right, bottom) if _CROP_COLUMNS[0] in settings else None
        setup = replace(setup, sources=points, crop=crop, view="side", is_stabilized=True)
    return BatchEntry(
        name=rows[0]["recording"],
        path=path,
        setup=setup,
        trim=trim if "first_frame" in settings or "last_frame" in settings else None,
        plant_labels=[{key: text for key, text in plant.items() if text} for plant in plant_labels],
        reference=settings.get("reference", default_entry.reference if kind == "roots" else None),
        weights=settings.get("weights", default_entry.weights if kind == weights_kind else None),
        assumptions=parse_assumptions(re.findall(r"[\w-]+", settings.get("assume", "")) or default_entry.assumptions),
        has_clip_indices=bool(keyframe_table and keyframe_table.has_clip_indices),
        is_scale_automatic=(
            settings["mm_per_px"] == AUTOMATIC_SCALE if "mm_per_px" in settings else default_entry.is_scale_automatic
        ),
    )


def _list_track_rows(rows: Sequence[ManifestRow], track_count: int) -> Sequence[ManifestRow]:
    """Return a row for each track of a keyframe table. A single row applies to all, but its base only to the first."""
    if any("x_px" in row for row in rows):
        raise InputError("keyframes replaces x_px and y_px, so add each point to that table and leave them empty.")
    if len(rows) == 1:
        shared_cells = {name: value for name, value in rows[0].items() if name not in _BASE_COLUMNS}
        return [rows[0], *[shared_cells] * (track_count - 1)]
    if len(rows) != track_count:
        raise InputError(
            f"There are {len(rows)} rows, but the keyframes have {format_noun_count(track_count, 'track')}: "
            "give one row for all, or one for each."
        )
    return rows


def _apply_shoot_cells(setup: Setup, rows: Sequence[ManifestRow], settings: ManifestRow) -> Setup:
    """Return `setup` with the cells that only shoots have. `rows` are those of its tips, or a single one if none."""
    if not setup.tips and rows[0].get("target_kind") == "point":
        raise InputError("The target_kind point needs x_px and y_px, since only apices are detected.")
    tip_rows = rows if setup.tips else ()
    fixed_point = None
    if "fixed_x_px" in settings:
        fixed_point = Point(settings["fixed_x_px"], settings["fixed_y_px"], int(settings.get("fixed_frame", 0)))
    setup = replace(
        setup,
        bases=tuple(_parse_point(row, _BASE_COLUMNS) if "base_x_px" in row else None for row in tip_rows),
        target_kinds=tuple(row.get("target_kind", "auto") for row in tip_rows),
        is_stabilized=settings["stabilise"] in _TRUE_VALUES if "stabilise" in settings else setup.is_stabilized,
        fixed_point=fixed_point,
        unet=_parse_unet_settings(settings),
    )
    return normalize_track_settings(setup)


def _merge_recording_cells(rows: Sequence[ManifestRow]) -> ManifestRow:
    """Return the cells that apply to the whole recording, each of which may be in any of its rows."""
    settings: ManifestRow = {}
    for name, value in (cell for row in rows for cell in row.items()):
        if name not in _PER_PLANT_COLUMNS and settings.setdefault(name, value) != value:
            raise InputError(f"They are of one recording, but differ under {name}: {settings[name]} and {value}.")
    return settings


def _parse_point(row: ManifestRow, names: tuple[str, str]) -> Point:
    return Point(row[names[0]], row[names[1]], int(row.get("frame", 0)))


def _parse_calibration(settings: ManifestRow, default: Calibration) -> Calibration:
    durations_s = [parse_duration(settings[name]) if name in settings else None for name in ("interval", "duration")]
    interval_s, duration_s = durations_s if any(durations_s) else (default.interval_s, default.duration_s)
    mm_per_px = settings.get("mm_per_px", default.mm_per_px)
    return Calibration(None if mm_per_px == AUTOMATIC_SCALE else mm_per_px, interval_s, duration_s)


def _parse_unet_settings(settings: ManifestRow) -> UnetSettings:
    def parse_value(name: str) -> Any:
        if name in _BOOLEAN_COLUMNS:
            return settings[name] in _TRUE_VALUES
        return int(settings[name]) if name in _INTEGER_COLUMNS else float(settings[name])

    return UnetSettings(
        **{field: parse_value(name) for name, field in _UNET_FIELD_BY_COLUMN.items() if name in settings}
    )
