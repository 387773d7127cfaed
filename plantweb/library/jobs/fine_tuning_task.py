"""Take training labels from a stored recording, and fine-tune the default tracker's network on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from plantweb.errors import InputError
from plantweb.evaluation.ground_truth import select_reliable_labels
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import Analysis
from plantweb.model.tracks import ProgressCallback, TrackStatus
from plantweb.training.labeled_clips import LabeledFrames
from plantweb.training.labeled_scans import ScanLabels, select_scan_labels, snap_scan_labels
lazy from plantweb.training.roots.training import fine_tune_root_network
lazy from plantweb.training.shoots.fine_tuning import fine_tune_shoot_network

if TYPE_CHECKING:
    from plantweb.training.roots.tracings import TracedImage


@dataclass(frozen=True)
class LabeledRecording:
    """A recording with the labels that its corrected tracks give."""

    recording: Recording
    tips: pd.DataFrame  # as `LabeledFrames.labels`
    scans: Sequence[ScanLabels]  # empty for shoots

    def open_labeled_frames(self) -> LabeledFrames:
        """Return the input for fine-tuning a shoot tracker."""
        return LabeledFrames(self.recording.open_frames(), self.tips)

    def snap_scans(self) -> list[TracedImage]:
        """Return the input for training the root network."""
        return snap_scan_labels(self.recording.open_frames(), self.scans, self.recording.setup.crop)


def extract_training_labels(recording: Recording, analysis: Analysis | None, *, is_approved: bool) -> LabeledRecording:
    """Return the labels in `analysis`, or raise InputError if there are none. Approval confirms the doubtful rows."""
    if analysis is None or not recording.clip.pictures:
        reason = "has no tracking result" if recording.clip.pictures else "is a table without frames"
        raise InputError(f"“{recording.title}” {reason}, so leave it out of the training.")
    tracks = analysis.tracks
    if is_approved:
        tracks = tracks.assign(status=tracks.status.replace(TrackStatus.DOUBTFUL.value, TrackStatus.TRACKED.value))
    tips = select_reliable_labels(tracks)[["track", "frame", "x_px", "y_px", "status"]]
    tips = tips[tips.x_px.between(0, recording.clip.width - 1) & tips.y_px.between(0, recording.clip.height - 1)]
    scans = select_scan_labels(tracks, analysis.curves, analysis.turned) if analysis.kind == "roots" else []
    if tips.empty or (analysis.kind == "roots" and not scans):
        raise InputError(f"“{recording.title}” has no tracked or manual position, so correct it or leave it out.")
    return LabeledRecording(recording, tips, scans)


def run_fine_tuning_job(output_path: Path, recordings: Sequence[LabeledRecording], progress: ProgressCallback) -> None:
    """Fine-tune the shipped weights on `recordings`, which are of one kind, and write them to `output_path`."""
    if recordings[0].recording.setup.kind == "roots":
        tracings = [tracing for recording in recordings for tracing in recording.snap_scans()]
        fine_tune_root_network(output_path, tracings, progress=progress)
    else:
        clips = [recording.open_labeled_frames() for recording in recordings]
        fine_tune_shoot_network(output_path, clips, progress=progress)
