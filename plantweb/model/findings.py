"""Quality findings: what a stage reports when it checks its own output."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

lazy import msgspec
lazy import numpy as np
lazy import pandas as pd

FindingCheck = Literal["input", "timeline", "registration", "identity", "foreground", "sampling", "geometry"]


@dataclass(frozen=True)
class Finding:
    """One failed check, or one decision about the input that the user should know of.

    The field names are stored JSON keys. Frame indices refer to the untrimmed recording.
    """

    check: FindingCheck
    message: str  # plain text for users, which may contain file names
    severity: Literal["info", "warning"] = "warning"  # info: resolved automatically, and no number is in doubt
    tracks: tuple[int, ...] = ()  # the affected tracks; empty for the whole recording
    frame_ranges: tuple[tuple[int, int], ...] = ()  # inclusive; `tracked` rows in them become `doubtful`
    quantities: tuple[str, ...] = ()  # columns to empty, named without their unit suffix, such as "mean_speed"
    from_metrics: bool = False  # set by the pipeline; such a finding is discarded when a run is measured again

    @property
    def is_warning(self) -> bool:
        """Whether a position or a number is in doubt."""
        return self.severity == "warning"

    def compute_row_mask(self, table: pd.DataFrame) -> np.ndarray:
        """Return a mask of the affected rows of a table with the columns track and frame."""
        return self.compute_track_mask(table.track) & self.compute_frame_mask(table.frame, table.frame)

    def compute_track_mask(self, tracks: pd.Series) -> np.ndarray:
        """Return a mask of the affected items of `tracks`."""
        return np.isin(tracks, self.tracks) if self.tracks else np.ones(len(tracks), bool)

    def compute_frame_mask(self, first_frames: Any, last_frames: Any) -> np.ndarray:
        """Return a mask of the inclusive ranges, given as two arrays (n,), that contain an affected frame."""
        if not self.frame_ranges:
            return np.ones(len(first_frames), bool)
        starts, ends = np.array(sorted(self.frame_ranges)).T
        # Of the ranges that start early enough, the one that ends last decides.
        max_ends = np.concatenate([[-1], np.maximum.accumulate(ends)])
        return max_ends[starts.searchsorted(np.asarray(last_frames, float), "right")] >= np.asarray(first_frames, float)


def lower_statuses(table: pd.DataFrame, findings: Iterable[Finding]) -> pd.DataFrame:
    """Return `table` with `doubtful` in place of `tracked` in the warnings' frame ranges, or `table` itself."""
    masks = [finding.compute_row_mask(table) for finding in findings if finding.is_warning and finding.frame_ranges]
    if not masks or "status" not in table:
        return table
    is_lowered = np.any(masks, axis=0) & (table.status == "tracked").to_numpy()
    return table.assign(status=table.status.mask(is_lowered, "doubtful")) if is_lowered.any() else table


def merge_frame_ranges(frames: Iterable[int]) -> tuple[tuple[int, int], ...]:
    """Return the runs of consecutive `frames` as inclusive ranges."""
    ranges: list[tuple[int, int]] = []
    for frame in sorted(set(map(int, frames))):
        first = ranges.pop()[0] if ranges and ranges[-1][1] == frame - 1 else frame
        ranges.append((first, frame))
    return tuple(ranges)


def remove_finding_messages(notes: str, findings: Iterable[Finding]) -> str:
    """Return a cell of `notes` without the findings' messages, for a page that lists those separately."""
    for finding in findings:
        notes = notes.replace(finding.message, "")
    return " ".join(notes.split())


def serialize_findings(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """Convert `findings` to JSON-compatible records. NumPy integers become plain ones."""
    return msgspec.to_builtins([asdict(finding) for finding in findings], enc_hook=int)


def deserialize_findings(records: Any) -> tuple[Finding, ...]:
    """Parse the output of `serialize_findings`. Raise ValueError if a field has the wrong type."""
    return msgspec.convert(records, tuple[Finding, ...])
