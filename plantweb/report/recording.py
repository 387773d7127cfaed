"""Render report.html, which presents one recording's results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pandas as pd

from plantweb.corrections import Correction, Label, Trim
from plantweb.formats.column_names import format_unit
from plantweb.formats.plant_tracer.writer import build_plant_tracer_worksheet
from plantweb.media.encoding import encode_jpeg
from plantweb.metrics.experiment import resolve_experiment, select_experiment
from plantweb.model.analysis import LABEL_COLUMNS, Analysis
from plantweb.model.camera_correction import select_applied_camera
from plantweb.model.experiments import EXPERIMENT_TITLES
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import VIEW_DESCRIPTIONS, Tracking, TrackStatus
from plantweb.pipeline.analyze import select_background_frame
from plantweb.plots.chart_order import order_charts
from plantweb.plots.overlay import OverlayRenderer
from plantweb.plots.roots import root_charts
from plantweb.plots.shoots import get_track_color, shoot_charts
from plantweb.plots.style import Chart
from plantweb.report.camera import CameraSection, build_camera_section
from plantweb.report.findings_text import list_finding_messages
from plantweb.report.headlines import split_headlines
from plantweb.report.html import MAX_REPORT_TABLE_ROWS, ReportTable, build_report_table, render_report_template
from plantweb.report.methods_text import MEASUREMENT_METHODS_TEXT, describe_recording_methods
from plantweb.report.summary_text import build_calibration_facts, format_plant_label, list_plant_notes
from plantweb.version import __version__

_KEY_FRAME_COUNT = 3  # the first, the middle and the last, which fill a row of the page
_KEY_FRAME_SIDE_PX = {"shoots": 640, "roots": 1280}
_CAMERA_HEADING = "Camera correction"
_NON_METRIC_COLUMNS = ["view", "notes", *LABEL_COLUMNS]
_TABLE_IMPORT_METHODS_TEXT = f"Positions were read from a table and measured with plantweb {__version__}."


@dataclass(frozen=True)
class ReviewRecord:
    """The review state and edit history of a recording in a library."""

    review: str  # open, approved or returned
    reviewer: str
    note: str
    corrections: Sequence[Correction]  # active, that is, not undone
    history: pd.DataFrame  # at, author, change and undone, oldest first


def build_analysis_charts(analysis: Analysis, jpeg: bytes | None = None, size: tuple[int, int] = (0, 0)) -> list[Chart]:
    """Return the charts that have data. One is drawn over `jpeg`, a frame whose original size is `size`."""
    return (root_charts if analysis.kind == "roots" else shoot_charts)(analysis, jpeg, size)


def build_methods_paragraph(analysis: Analysis, tracking_description: str, review_record: ReviewRecord | None) -> str:
    """Return the methods text: `tracking_description`, the manual corrections and the measurement method."""
    sentences = [tracking_description]
    if review_record and (
        correction_count := sum(not isinstance(correction, Label | Trim) for correction in review_record.corrections)
    ):
        subject = "1 correction was" if correction_count == 1 else f"{correction_count:,} corrections were"
        sentences.append(f"{subject} made to the tracks by hand.")
    elif manual_count := int((analysis.tracks.status == TrackStatus.MANUAL).sum()):
        sentences.append(f"{manual_count:,} of the positions had been placed by hand.")
    return " ".join([*sentences, MEASUREMENT_METHODS_TEXT[analysis.kind]])


def render_analysis_report(
    analysis: Analysis,
    title: str,
    *,
    metadata: Mapping[str, str] | None = None,
    jpeg: bytes | None = None,
    size: tuple[int, int] = (0, 0),
    key_frames: Mapping[int, bytes] | None = None,
    tracking_description: str = _TABLE_IMPORT_METHODS_TEXT,
    review_record: ReviewRecord | None = None,
    camera_section: CameraSection | None = None,
) -> bytes:
    """Render the report as self-contained HTML.

    `metadata` is listed under the title, `jpeg` and `size` are passed to `build_analysis_charts`, and `key_frames` maps
    frame indices to JPEGs.
    """
    analysis = resolve_experiment(analysis)
    charts = order_charts(build_analysis_charts(analysis, jpeg, size), analysis)
    if camera_section and camera_section.figure:
        charts.append(Chart(_CAMERA_HEADING, camera_section.text, camera_section.figure))
    return render_report_template(
        "recording.html",
        [build_methods_paragraph(analysis, tracking_description, review_record)],
        title=title,
        metadata={name: text for name, text in {**_build_metadata(analysis), **(metadata or {})}.items() if text},
        warnings=[
            *list_finding_messages(analysis, "warning"),
            *_list_warnings(analysis),
            *list_finding_messages(analysis, "info"),
            *analysis.remarks,
        ],
        key_frames=key_frames or {},
        kind=analysis.kind,
        charts=charts,
        camera_heading=_CAMERA_HEADING,
        camera_text=camera_section.text if camera_section and not camera_section.figure else "",
        review_record=review_record,
        history_entries=review_record.history.tail(MAX_REPORT_TABLE_ROWS).to_dict("records") if review_record else [],
        plants=[_build_plant_context(analysis, plant) for plant in analysis.labels.plant],
        tables=(_build_root_tables if analysis.kind == "roots" else _build_shoot_tables)(analysis),
    )


def _build_plant_context(analysis: Analysis, plant: int) -> dict[str, Any]:
    (name, details), (lead, others) = format_plant_label(analysis, plant), split_headlines(analysis, plant)
    color = get_track_color(analysis, plant) if analysis.kind == "shoots" else None
    notes = list_plant_notes(analysis, plant)
    return {"name": name, "details": details, "color": color, "lead": lead, "others": others, "notes": notes}


def _build_shoot_tables(analysis: Analysis) -> list[ReportTable]:
    summary = analysis.summary.drop(columns=_NON_METRIC_COLUMNS, errors="ignore")
    return [
        build_report_table("All measurements", summary, "shoots", "summary", transpose=True),
        build_report_table("Each sway", analysis.cycles, "shoots", "cycles"),
        _build_worksheet_table(analysis),
    ]


def _build_worksheet_table(analysis: Analysis) -> ReportTable:
    rows = build_plant_tracer_worksheet(analysis).dropna(subset="value")
    rows["title"] = rows.number + " (" + rows.unit.map(format_unit) + ")"
    values = rows.pivot(index="track", columns="title", values="value")[rows.title.unique()]
    cells = [[track, *row] for track, row in zip(values.index, values.to_numpy().tolist(), strict=True)]
    definitions = list(dict(zip(rows.number, rows.definition, strict=True)).items())
    return ReportTable("Plant Tracer's worksheet", "", ["Shoot", *values], cells, definitions)


def _build_root_tables(analysis: Analysis) -> list[ReportTable]:
    last_scan = analysis.plants.groupby("plant").tail(1).drop(columns="time_s")
    roots = analysis.summary.drop(columns=_NON_METRIC_COLUMNS, errors="ignore")
    tables = [
        build_report_table("Each plant in the last frame", last_scan, "roots", "plants", transpose=True),
        build_report_table("Each root", roots.sort_values("parent", key=pd.notna, kind="stable"), "roots", "summary"),
    ]
    if select_experiment(analysis) == "germination":
        tables.insert(0, build_report_table("Each seed", analysis.seeds, "roots", "seeds"))
    return tables[:1] if analysis.is_ungerminated else tables


def _list_warnings(analysis: Analysis) -> list[str]:
    counts, total = analysis.tracks.status.value_counts(), len(analysis.tracks)
    status_labels = {
        TrackStatus.DOUBTFUL: "doubtful",
        TrackStatus.INTERPOLATED: "filled in",
        TrackStatus.LOST: "lost or left out",
    }
    parts = [f"{counts[status]:,} {label}" for status, label in status_labels.items() if status in counts]
    return [f"Of {total:,} positions of tips: {', '.join(parts)}."] if parts else []


def _build_metadata(analysis: Analysis) -> dict[str, str]:
    frames = analysis.timeline.frame
    return {
        "Experiment": EXPERIMENT_TITLES[select_experiment(analysis)],
        **build_calibration_facts(analysis),
        "Frames": f"{frames.min()} to {frames.max()}",
        "Seen from": "" if analysis.kind == "roots" else VIEW_DESCRIPTIONS[analysis.view],
    }


def render_recording_report(
    analysis: Analysis,
    tracking: Tracking,
    clip: Clip,
    setup: Setup,
    load_frame_jpeg: Callable[[int], bytes | None],
    review_record: ReviewRecord | None = None,
) -> bytes:
    """Render the report with a background frame and key frames.

    `load_frame_jpeg` returns a displayed frame as a JPEG at any resolution, or None if it is unavailable.
    """
    size, frames = (clip.width, clip.height), analysis.timeline.frame.to_numpy()
    background_frame = select_background_frame(analysis, setup)
    key_frame_indices = np.unique(frames[np.linspace(0, len(frames) - 1, _KEY_FRAME_COUNT).astype(int)]).tolist()
    jpegs = {frame: load_frame_jpeg(frame) for frame in sorted({background_frame, *key_frame_indices})}
    renderer = OverlayRenderer(analysis, select_applied_camera(tracking, setup), size, _KEY_FRAME_SIDE_PX[setup.kind])
    key_frames = {
        frame: _render_key_frame(renderer, jpeg, frame) for frame in key_frame_indices if (jpeg := jpegs[frame])
    }
    metadata = {}
    if clip.card_start is not None and frames[-1] < clip.card_start:
        metadata["Closing logo, left out"] = f"frames {clip.card_start} to {clip.frames - 1}"
    return render_analysis_report(
        analysis,
        setup.name or "Recording",
        metadata=metadata,
        jpeg=jpegs[background_frame],
        size=size,
        key_frames=key_frames,
        tracking_description=describe_recording_methods(tracking, clip, setup),
        review_record=review_record,
        camera_section=build_camera_section(analysis, tracking, clip, setup) if setup.kind == "shoots" else None,
    )


def _render_key_frame(renderer: OverlayRenderer, jpeg: bytes, frame: int) -> bytes:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert image is not None
    return encode_jpeg(renderer.render(image, frame))
