"""Export the files of one recording."""

import json
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from plantweb.errors import InputError
from plantweb.formats.csv_writer import write_csv
from plantweb.formats.plant_tracer.writer import build_plant_tracer_worksheet, serialize_plant_tracer_csv
from plantweb.formats.table_spool import TableSpool
from plantweb.library.export.context import ExportContext
from plantweb.library.export.formats import WORKBOOK_TABLES, list_recording_formats
from plantweb.library.jobs.queue import describe_missing_result
from plantweb.library.jobs.tasks import write_recording_overlay
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.decoder_failures import record_decoder_failures
from plantweb.model.analysis import Analysis
from plantweb.model.camera_correction import select_applied_camera
from plantweb.model.tracks import ProgressCallback, Tracking
from plantweb.pipeline.analyze import select_background_frame, serialize_recording_rsml
from plantweb.plots.chart_files import list_chart_file_names, write_chart_file
from plantweb.plots.style import Chart
from plantweb.report.findings_text import build_findings_table
from plantweb.report.html import insert_plotly_script, remove_plotly_script
from plantweb.report.methods_text import describe_recording_methods
from plantweb.report.recording import (
    ReviewRecord,
    build_analysis_charts,
    build_methods_paragraph,
    render_recording_report,
)
from plantweb.version import __version__
lazy from plantweb.formats.xlsx import write_workbook
lazy from plantweb.library.archive.writer import write_archive

_REPORT_FILE_NAME = "report.html"


class RecordingExporter:
    """Writes a recording's files. It reads each input, such as the analysis, once and on first use."""

    def __init__(self, library: ExportContext, id: str) -> None:
        self._library, self._review_manager = library, library.review_manager
        self._revision = self._review_manager.get_revision(id)
        self.recording = self._review_manager.recording_store.get(id)
        self.title = self.recording.qualified_title
        self.formats = list_recording_formats(self.recording)
        self._has_missing_images = False

    @cached_property
    def analysis(self) -> Analysis:
        """The recording's analysis. Raises InputError if it has not been tracked."""
        if (analysis := self._review_manager.get_analysis(self.recording.id)) is None:
            raise InputError(describe_missing_result(self._review_manager.database, self.recording))
        return analysis

    @cached_property
    def charts(self) -> list[Chart]:
        """The charts for which the analysis has data."""
        clip, frame = self.recording.clip, select_background_frame(self.analysis, self.recording.setup)
        return build_analysis_charts(self.analysis, self._try_get_preview(frame), (clip.width, clip.height))

    def list_chart_file_names(self) -> list[str]:
        """Return the names under which single charts can be exported."""
        return list_chart_file_names(self.charts)

    def write_file(self, name: str, path: Path, progress: ProgressCallback) -> None:
        """Write the file `name`, which is in `formats` or in `list_chart_file_names()`, to `path`."""
        clip, setup = self.recording.clip, self.recording.setup
        match name:
            case "report.html":
                path.write_bytes(self.render_report())
            case "workbook.xlsx":
                sheet_names = WORKBOOK_TABLES[setup.kind]
                sheets = {sheet: self._spool_table(sheet) for sheet in sheet_names}
                write_workbook(path, setup.kind, sheets, progress)
            case "video.mp4":
                arguments = path, self.recording, self.analysis, select_applied_camera(self._tracking, setup)
                with record_decoder_failures(self.recording, "video"):
                    self._library.background_decoder_pool.call(write_recording_overlay, *arguments, progress=progress)
            case "roots.rsml":
                path.write_bytes(serialize_recording_rsml(self.analysis, clip, setup))
            case "plant-tracer.csv":
                path.write_bytes(serialize_plant_tracer_csv(self.analysis, clip.height))
            case "recording.zip":
                with path.open("wb") as file:
                    write_archive(self._review_manager, [self.recording.id], file, progress)
            case _ if name.endswith(".csv"):
                with path.open("wb") as file:
                    write_csv(file, self._spool_table(name.removesuffix(".csv")))
            case _:
                write_chart_file(path, name, self.charts, progress)

    def render_report(self) -> bytes:
        """Return report.html. It is cached in the summary file, since reports.zip needs that of every recording."""
        summary_file = SummaryFile(self.recording, self._revision)
        if cached_report := summary_file.read_member(_REPORT_FILE_NAME):
            return insert_plotly_script(cached_report)
        clip, setup = self.recording.clip, self.recording.setup
        setup = replace(setup, name=self.title) if self.recording.student else setup
        report = render_recording_report(
            self.analysis, self._tracking, clip, setup, self._try_get_preview, self._review_record
        )
        if not self._has_missing_images:
            summary_file.add_members({_REPORT_FILE_NAME: remove_plotly_script(report)})
        return report

    def get_table(self, name: str) -> pd.DataFrame:
        """Return the table `name`: a field of `Analysis`, or a sheet in `WORKBOOK_TABLES`."""
        match name:
            case "settings":
                return self._build_settings_table()
            case "findings":
                return build_findings_table(self.analysis)
            case "history":
                return self._review_record.history
            case "plant_tracer_worksheet":
                return build_plant_tracer_worksheet(self.analysis)
        return getattr(self.analysis, name)

    def _spool_table(self, name: str) -> TableSpool:
        """A student's tables end in the column `recording`, so that pasted rows keep the student's name."""
        table = self.get_table(name)
        return TableSpool.from_dataframe(table.assign(recording=self.title) if self.recording.student else table)

    @cached_property
    def _tracking(self) -> Tracking:
        if (tracking := self._review_manager.get_tracking(self.recording.id)) is None:
            raise InputError(describe_missing_result(self._review_manager.database, self.recording))
        return tracking

    @cached_property
    def _review_record(self) -> ReviewRecord:
        """Read after the analysis, so that a concurrent edit is never reported as approved."""
        review = self._review_manager.get_review(self.recording.id)
        rows = [
            (f"{entry.created_at:%Y-%m-%d %H:%M:%S}", entry.author, entry.text, entry.is_undone)
            for entry in self._review_manager.get_audit_log(self.recording.id)
        ]
        history = pd.DataFrame(rows, columns=["at", "author", "change", "undone"])
        corrections = self._review_manager.list_corrections(self.recording.id)
        return ReviewRecord(review.state, review.author, review.note, corrections, history)

    def _try_get_preview(self, frame: int) -> bytes | None:
        """Return None for an imported table or a missing source, so that reports and charts omit the image."""
        if not self.recording.clip.pictures:
            return None
        try:
            return self._library.get_preview(self.recording.id, frame, flipped=frame in self.analysis.turned)
        except InputError:
            self._has_missing_images = True
            return None

    def _build_settings_table(self) -> pd.DataFrame:
        timeline, review_record = self.analysis.timeline, self._review_record
        clip, setup = self.recording.clip, self.recording.setup
        is_reviewed = review_record.review != "open"
        methods = describe_recording_methods(self._tracking, clip, setup)
        row = {
            "recording": self.title,
            "recording_id": self.recording.id,
            "file": self.recording.file_name,
            "kind": setup.kind,
            "width_px": clip.width,
            "height_px": clip.height,
            "frames": clip.frames,
            "first_frame": timeline.frame.min(),
            "last_frame": timeline.frame.max(),
            "mm_per_px": setup.calibration.mm_per_px or float("nan"),
            "interval_s": timeline.time_s.diff().dropna().median(),
            "view": setup.view if setup.kind == "shoots" else "",
            "method": setup.method if clip.pictures else "",
            "review": review_record.review,
            "reviewer": review_record.reviewer if is_reviewed else "",
            "review_note": review_record.note if is_reviewed else "",
            "corrections": len(review_record.corrections),
            "plantweb_version": __version__,
            "sha256": clip.sha256,
            "methods": build_methods_paragraph(self.analysis, methods, review_record),
            "setup": json.dumps(asdict(setup), ensure_ascii=False),
        }
        return pd.DataFrame([row])
