"""The in-memory cache of replay states, analyses and charts, keyed by recording and revision.

Callers share the cached objects and must not modify them.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from cachetools import Cache, LRUCache

from plantweb.editing.editable_tracks import EditableTracks
from plantweb.library.review.carry_over import build_carry_over_findings
from plantweb.library.review.remapping import CorrectionRemapper
from plantweb.library.review.replay import ReplayState, build_replay_steps, replay_steps
from plantweb.library.storage.history import HistoryEntry
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.results import StoredResult, load_result
from plantweb.library.storage.scale_proposals import read_scale_findings
from plantweb.model.analysis import Analysis, attach_labels
from plantweb.model.findings import Finding
from plantweb.model.recording import Setup
from plantweb.pipeline.analyze import measure_changed_tracks, measure_corrected_tracks
from plantweb.plots.style import Chart

# The cache holds this many rows of tips and centerline points, but within these bounds on its entry count. The minimum
# fits the previous, the current and a proposed revision. The maximum fits two revisions for each of thirty students.
_MAX_CACHED_ROWS = 1_200_000
_MIN_ENTRY_COUNT, _MAX_ENTRY_COUNT = 3, 60


@dataclass(eq=False)
class AnalysisCacheEntry:
    """The derived data of one revision of a tracked recording."""

    recording: Recording
    result: StoredResult
    history_entries: Sequence[HistoryEntry]
    remapper: CorrectionRemapper
    initial_state: ReplayState  # before any correction; shared by all revisions with this result
    replay_state: ReplayState
    charts: list[Chart] | None = None  # set by `library.export.exporter`
    _unlabeled_analysis: Analysis | None = None
    _analysis_lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def carry_over_findings(self) -> tuple[Finding, ...]:
        """The labels and corrections of earlier results that do not apply to this one, or may not."""
        return build_carry_over_findings(self.remapper, self.history_entries, self.replay_state)

    def get_analysis(self) -> Analysis:
        """Return the labeled analysis. The first call computes it, and concurrent calls wait for that."""
        with self._analysis_lock:
            analysis = self._unlabeled_analysis = self._unlabeled_analysis or self._compute_unlabeled_analysis()
        setup = self.recording.setup
        if findings := (*self.carry_over_findings, *read_scale_findings(self.recording)):
            analysis = replace(analysis, findings=(*analysis.findings, *findings))
        return attach_labels(analysis, self.replay_state.editable_tracks.labels, setup.genotype, setup.treatment)

    def _compute_unlabeled_analysis(self) -> Analysis:
        """Measure only the tracks that differ from the most similar cached revision, if there is one."""
        tracks, setup = self.replay_state.editable_tracks, _remove_labels(self.recording.setup)
        candidates = [
            (entry.replay_state.editable_tracks, entry._unlabeled_analysis)
            for entry in _list_entries(self.recording, self.result)
            if entry._unlabeled_analysis
            and entry.initial_state is self.initial_state
            and _remove_labels(entry.recording.setup) == setup
        ]
        if not candidates:
            return measure_corrected_tracks(tracks, setup)
        closest = min(candidates, key=lambda candidate: len(tracks.find_changed_tracks(candidate[0])))
        return measure_changed_tracks(tracks, setup, *closest)


def _get_entry_size(entry: AnalysisCacheEntry) -> int:
    tracking = entry.initial_state.editable_tracks.original.tracking
    row_count = len(tracking.table) + (0 if tracking.curves is None else len(tracking.curves))
    return min(max(row_count, _MAX_CACHED_ROWS // _MAX_ENTRY_COUNT), _MAX_CACHED_ROWS // _MIN_ENTRY_COUNT)


# The recording's directory is the key, not its id, since a process can open a library and its backup.
_cache: LRUCache[tuple[Path, int], AnalysisCacheEntry] = LRUCache(_MAX_CACHED_ROWS, _get_entry_size)
_cache_lock = threading.Lock()


def get_cache_entry(
    recording: Recording,
    result: StoredResult,
    all_results: Sequence[StoredResult],
    history_entries: Sequence[HistoryEntry],
) -> AnalysisCacheEntry:
    """Return the cache entry for `history_entries` replayed on `result`, creating it if necessary.

    A new entry continues from the cached revision that shares the most corrections, so an edit or an undo does not
    replay the whole history. The last of `history_entries` may be a proposed edit that is never stored.
    """
    key = recording.directory, history_entries[-1].number if history_entries else 0

    def find_valid_entry() -> AnalysisCacheEntry | None:
        # The key is not sufficient: a rejected edit's revision is used again, and relinking a source creates none.
        entry = _cache.get(key)
        inputs = recording, result, history_entries
        return entry if entry and (entry.recording, entry.result, entry.history_entries) == inputs else None

    with _cache_lock:
        if entry := find_valid_entry():
            return entry

    related_entries = _list_entries(recording, result)
    if related_entries:
        initial_state, previous_remapper = related_entries[0].initial_state, related_entries[0].remapper
    else:
        initial_state = ReplayState(EditableTracks.from_tracking(load_result(result.path), recording.clip))
        previous_remapper = None
    remapper = CorrectionRemapper(recording.clip, result, all_results, history_entries, previous_remapper)
    steps = build_replay_steps(remapper, history_entries)
    states = (related.replay_state for related in related_entries if related.initial_state is initial_state)
    prefix_states = (state for state in states if state.steps == steps[: len(state.steps)])
    start_state = max(prefix_states, key=lambda state: len(state.steps), default=initial_state)
    replay_state = replay_steps(recording, start_state, steps[len(start_state.steps) :])
    entry = AnalysisCacheEntry(recording, result, history_entries, remapper, initial_state, replay_state)
    with _cache_lock:
        entry = _cache[key] = find_valid_entry() or entry  # concurrent requests must share one analysis
    return entry


def _list_entries(recording: Recording, result: StoredResult) -> list[AnalysisCacheEntry]:
    """Return the recording's cached revisions that have `result`, newest first."""
    with _cache_lock:
        keys = sorted((key for key in _cache if key[0] == recording.directory), reverse=True)
        # `LRUCache.__getitem__` would mark all these entries as recently used.
        entries = [Cache.__getitem__(_cache, key) for key in keys]
    return [entry for entry in entries if (entry.result, entry.recording.clip) == (result, recording.clip)]


def _remove_labels(setup: Setup) -> Setup:
    return replace(setup, name="", genotype="", treatment="")
