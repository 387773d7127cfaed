"""Find and list the plants that a comparison must exclude. Each search returns the reasons, indexed like `plants`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantweb.comparison.traits import BOUNDING_BOX_COLUMNS
from plantweb.model.calibration import format_duration
from plantweb.model.tracks import VIEW_DESCRIPTIONS

# Cumulative traits are comparable up to this ratio of durations, which equals the error of a path length.
MAX_DURATION_RATIO = 1.05
# Two clicks on the same tip lie within this fraction of the image's longer side.
_DUPLICATE_TOLERANCE_FRACTION = 0.02
_NO_SCALE_REASON = "It has no scale, so its lengths and speeds are not compared."
_EXCLUSION_COLUMNS = ["recording", "recording_id", "plant", "metrics", "reason", "plant_count"]


class ExcludedRecording(NamedTuple):
    """A recording that contributes no plant to a comparison."""

    name: str
    id: str
    reason: str
    plant_labels: Sequence[Mapping[str, str]]  # each plant's genotype and treatment; empty if no plant is marked


class ExclusionList:
    """Builds the table `left_out`, and counts the plants in it."""

    def __init__(self, plants: pd.DataFrame) -> None:
        self._identifiers = plants[["recording", "recording_id", "name"]]
        self._rows: list[tuple[str | int, ...]] = []
        self._partly_excluded_indices: set[int] = set()

    def add_recording(self, recording: ExcludedRecording, plant_count: int) -> None:
        """List a whole recording, of which `plant_count` plants pass the filters."""
        self._rows.append((recording.name, recording.id, "", "all", recording.reason, plant_count))

    def add_plants(self, reasons: pd.Series, metrics: str = "all") -> pd.Index:
        """List the plants in the index of `reasons` as excluded from `metrics`, and return that index."""
        identifiers = self._identifiers.loc[reasons.index].to_numpy().tolist()
        self._rows += [(*row, metrics, reason, 1) for row, reason in zip(identifiers, reasons, strict=True)]
        if metrics != "all":
            self._partly_excluded_indices.update(reasons.index)
        return reasons.index

    def add_unscaled_recordings(self, plants: pd.DataFrame) -> None:
        """List the recordings of those `plants` whose lengths are in pixels, as excluded from lengths."""
        unscaled = plants[plants.length_unit == "px"]
        for (name, id), plant_count in Counter(zip(unscaled.recording, unscaled.recording_id, strict=True)).items():
            self._rows.append((name, id, "", "lengths", _NO_SCALE_REASON, plant_count))
        self._partly_excluded_indices.update(unscaled.index)

    @property
    def partly_excluded_count(self) -> int:
        """The number of plants that are excluded from some metrics, however many rows each has."""
        return len(self._partly_excluded_indices)

    def build_table(self) -> pd.DataFrame:
        """Return a row per recording or plant, and reason."""
        return pd.DataFrame(self._rows, columns=_EXCLUSION_COLUMNS).astype({"plant_count": int})


def find_duplicate_plants(plants: pd.DataFrame) -> pd.Series:
    """Find plants whose tips' bounding box overlaps that of a plant in another recording of the same file.

    The retained copy is one with a scale, else an approved one, else a labeled one, else the first in the table.
    """
    candidates = plants[plants.groupby("sha256").recording_id.transform("nunique") > 1]
    is_unlabeled = (candidates.genotype == "") & (candidates.treatment == "")
    is_returned, is_unapproved = candidates.review == "returned", candidates.review != "approved"
    candidates = candidates.iloc[np.lexsort([is_unlabeled, is_returned, is_unapproved, candidates.length_unit == "px"])]
    retained_by_sha256: dict[str, list[tuple[str, str, np.ndarray]]] = defaultdict(list)
    reasons = {}
    for row, box in zip(candidates.itertuples(), candidates[BOUNDING_BOX_COLUMNS].to_numpy(float), strict=True):
        tolerance_px = _DUPLICATE_TOLERANCE_FRACTION * row.side_px
        for recording_id, name, retained_box in retained_by_sha256[row.sha256]:
            if (
                recording_id != row.recording_id
                and (np.maximum(box, retained_box)[:2] <= np.minimum(box, retained_box)[2:] + tolerance_px).all()
            ):
                reasons[row.Index] = f"The same plant of the same file already counts in “{name}”."
                break
        else:
            retained_by_sha256[row.sha256].append((row.recording_id, row.recording, box))
    return pd.Series(reasons, dtype=str)


def find_view_mismatches(plants: pd.DataFrame, view: str) -> pd.Series:
    """Find plants with another camera view. A side view shows only a projection of the motion in a top view."""
    reason = f"It is not seen from {VIEW_DESCRIPTIONS[view]}, and the two views measure different things."
    return pd.Series(reason, plants.index[plants.view != view], dtype=str)


def find_duration_mismatches(plants: pd.DataFrame) -> pd.Series:
    """Find plants outside the duration range that has the most groups, then the most plants, then the longest time."""
    timed = plants.dropna(subset="duration_h").sort_values("duration_h")
    if timed.empty:
        return pd.Series(dtype=str)
    durations_h, groups = timed.duration_h.to_numpy(), timed.group.factorize()[0]
    starts = np.unique(durations_h, return_index=True)[1]
    ends = durations_h.searchsorted(durations_h[starts] * MAX_DURATION_RATIO, side="right")
    *_, start, end = max(
        (np.count_nonzero(np.bincount(groups[start:end])), end - start, start, end)
        for start, end in zip(starts, ends, strict=True)
    )
    median_duration = _format_hours(np.median(durations_h[start:end]))
    excluded_durations_h = timed.duration_h.drop(timed.index[start:end])
    reasons = [
        f"It covers {_format_hours(duration_h)}, and totals are compared over {median_duration}."
        for duration_h in excluded_durations_h
    ]
    return pd.Series(reasons, excluded_durations_h.index, dtype=str)


def find_incomplete_paths(plants: pd.DataFrame) -> pd.Series:
    """Find shoots whose path length omits long gaps."""
    observed_h = plants.path_length_mm / plants.mean_speed_mm_h
    reason = "Its path has long gaps, so it is too short. Its speed still counts."
    return pd.Series(reason, plants.index[observed_h * MAX_DURATION_RATIO < plants.duration_h], dtype=str)


def _format_hours(hours: float) -> str:
    return format_duration(hours * 3600) if hours else "a single moment"
