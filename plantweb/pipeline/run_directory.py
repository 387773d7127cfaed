"""Write a command's output directory, and read its run.json."""

import json
import os
import platform
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from plantweb.errors import InputError, prefix_input_errors
from plantweb.formats.csv_writer import serialize_csv
from plantweb.formats.plant_tracer.writer import build_plant_tracer_worksheet
from plantweb.formats.rsml.writer import serialize_rsml
from plantweb.formats.tracks_table import read_tracks
from plantweb.model.analysis import LABEL_COLUMNS, TABLE_NAMES_BY_KIND, Analysis, RecordingKind
from plantweb.model.findings import deserialize_findings, serialize_findings
from plantweb.model.recording import Setup
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.version import __version__

RUN_FILE = "run.json"
RSML_FILE = "roots.rsml"
_WORKSHEET_FILE = "plant_tracer_worksheet.csv"
CLIP_METADATA_KEYS = ("width", "height", "frames", "card_start", "table_start")
_SCAN_COLUMNS = {"frame": int, "file": object, "time_s": float, "turned": bool, "unreadable": bool}
# Two tables belong to one run if this fraction of their tips agree within this distance, despite rounding and edits.
_MIN_MATCHING_TIP_FRACTION, _TIP_MATCH_TOLERANCE_PX = 0.8, 1


def check_output_directory(output_directory: Path, file_names: Iterable[str], source: Path | None) -> None:
    """Raise InputError if `file_names` cannot be written there, or would overwrite `source` or unrelated files."""
    try:
        existing = next(
            directory for directory in (output_directory, *output_directory.absolute().parents) if directory.exists()
        )
    except OSError as error:
        raise InputError(f"{output_directory} cannot be used ({error.strerror}), so choose another folder.") from error
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so choose a folder for the results.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"You may not write in {existing}, so choose another folder for the results.")
    for path in (output_directory / name for name in file_names):
        if not path.exists():
            continue
        if source and source.exists() and path.samefile(source):
            raise InputError(f"The results would replace the input {source}, so choose another folder for them.")
        if path.is_dir() or not (output_directory / RUN_FILE).is_file():
            raise InputError(f"{path} is not from an earlier run and would be replaced, so choose another folder.")


def write_output_files(output_directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents` by file name. All files are staged first, so a full disk leaves earlier output intact."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output_directory, prefix=".writing-") as staging:
            for name, content in contents.items():
                (Path(staging) / name).write_bytes(content)
            for name in contents:
                (Path(staging) / name).replace(output_directory / name)
    except OSError as error:
        raise InputError(f"The results cannot be written in {output_directory} ({error.strerror}).") from error


def list_run_file_names(kind: RecordingKind) -> list[str]:
    """Return the names of the files that a run of this `kind` writes."""
    return [
        *(f"{table}.csv" for table in TABLE_NAMES_BY_KIND[kind]),
        RSML_FILE if kind == "roots" else _WORKSHEET_FILE,
        "report.html",
        RUN_FILE,
    ]


def validate_new_output_file(output_path: Path, content_description: str) -> None:
    """Raise InputError if `output_path` exists or its directory is not writable."""
    if os.path.lexists(output_path):
        raise InputError(
            f"{output_path} exists already, so remove it or choose another name for the {content_description}."
        )
    if not (output_path.absolute().parent.is_dir() and os.access(output_path.absolute().parent, os.W_OK)):
        raise InputError(f"{output_path.parent} is not a folder that you may write in, so choose another place.")


def write_run_directory(
    output_directory: Path, analysis: Analysis, report_html: bytes, setup: Setup, run_metadata: dict[str, Any]
) -> None:
    """Write the tables, the report and run.json, which holds `run_metadata`, the findings, set-up and versions."""
    versions = {"plantweb": __version__, "python": platform.python_version()}
    trim_range = analysis.timeline.frame.iloc[[0, -1]].tolist()
    record = {**run_metadata, "kept_frames": trim_range, "findings": serialize_findings(analysis.findings)}
    record |= {"settings": asdict(setup), "versions": versions}
    files = {f"{table}.csv": serialize_csv(getattr(analysis, table)) for table in TABLE_NAMES_BY_KIND[analysis.kind]}
    if analysis.kind == "shoots":
        files[_WORKSHEET_FILE] = serialize_csv(build_plant_tracer_worksheet(analysis))
    else:
        with suppress(InputError):  # a table without centre lines still has its metrics
            files[RSML_FILE] = _serialize_run_rsml(analysis, run_metadata)
    write_output_files(
        output_directory,
        {RUN_FILE: json.dumps(record, indent=2, default=asdict).encode() + b"\n", **files, "report.html": report_html},
    )
    if analysis.kind == "roots" and RSML_FILE not in files:
        (output_directory / RSML_FILE).unlink(missing_ok=True)  # stale output of an earlier run


def _serialize_run_rsml(analysis: Analysis, run_metadata: dict[str, Any]) -> bytes:
    """A measured table knows its images only from the scans in the run.json beside it."""
    scans = run_metadata.get("scans", ())
    file_names = [scan["file"] for scan in scans]
    is_named = len(file_names) > analysis.timeline.frame.max() and all(isinstance(name, str) for name in file_names)
    analysis = replace(analysis, turned=tuple(scan["frame"] for scan in scans if scan["turned"]))
    return serialize_rsml(analysis, run_metadata["input"], file_names if is_named else None, run_metadata.get("height"))


def serialize_scan_table(scans: pd.DataFrame) -> list[dict[str, Any]]:
    """Convert `scans` to JSON-compatible records, with None for missing values."""
    return scans.astype(object).where(scans.notna(), None).to_dict("records")


def has_matching_tips(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Return whether two tables agree on the tip positions that both contain."""
    joined = table.dropna(subset="x_px").merge(other.dropna(subset="x_px"), on=["track", "frame"], suffixes=("", "_2"))
    return (
        np.hypot(joined.x_px - joined.x_px_2, joined.y_px - joined.y_px_2) <= _TIP_MATCH_TOLERANCE_PX
    ).mean() >= _MIN_MATCHING_TIP_FRACTION


def read_run_metadata(source: Path | pd.DataFrame, table: pd.DataFrame) -> tuple[Setup, dict[str, Any]]:
    """Return the set-up and metadata in the run.json beside `source`, or defaults if it is not about `table`."""
    if not (isinstance(source, Path) and "steady_x_px" in table and (run_path := source.with_name(RUN_FILE)).is_file()):
        return Setup(), {}
    if (tracks_path := source.with_name("tracks.csv")) != source and tracks_path.is_file():
        with prefix_input_errors(f"In the tracks.csv beside {source.name}"):
            if not has_matching_tips(table, read_tracks(tracks_path)):
                return Setup(), {}
    try:
        run = json.loads(run_path.read_bytes())
        metadata: dict[str, Any] = {key: int(run[key]) for key in CLIP_METADATA_KEYS if run.get(key)}
        first, last = run["kept_frames"]
        metadata["kept_frames"] = int(first), int(last)
        metadata["labels"] = {
            int(row["plant"]): {key: str(row[key]) for key in LABEL_COLUMNS} for row in run.get("labels", ())
        }
        findings = deserialize_findings(run.get("findings", ()))
        metadata["findings"] = tuple(finding for finding in findings if not finding.from_metrics)
        if run.get("capture_steps"):
            metadata["capture_steps"] = [int(step) for step in run["capture_steps"]]
        if "scale_proposals" in run:
            metadata["scale_proposals"] = msgspec.convert(run["scale_proposals"], ScaleProposals)
        if "scans" in run:
            metadata["scans"] = pd.DataFrame(run["scans"])[list(_SCAN_COLUMNS)].astype(_SCAN_COLUMNS)
        return Setup.from_dict(run["settings"]), metadata
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{run_path} is not as plantweb wrote it, so restore it or move it away.") from error
