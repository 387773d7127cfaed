"""A snapshot of a recording's history and results, and the targets of undo and redo."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from plantweb.corrections import Correction
from plantweb.errors import InputError
from plantweb.library.review.analysis_cache import AnalysisCacheEntry, get_cache_entry
from plantweb.library.review.replay import ReplayState
from plantweb.library.review.setup_history import build_reverted_setup, iterate_earlier_setups
from plantweb.library.storage.database import Database
from plantweb.library.storage.history import HistoryEntry, build_redo_stacks, read_history
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.results import ResultStore, StoredResult
from plantweb.model.recording import Setup


class EditHistory:
    """A recording's history entries and results at the time of construction."""

    def __init__(self, database: Database, result_store: ResultStore, recording: Recording) -> None:
        self.recording, self._result_store = recording, result_store
        self.entries = read_history(database, recording.id)
        self.results = result_store.list_results(recording)
        self.current_result = result_store.find_current(recording, self.results)

    @cached_property
    def cache_entry(self) -> AnalysisCacheEntry | None:
        """The derived data of this revision, or None if the current setup has not been tracked."""
        if not self.current_result:
            return None
        return get_cache_entry(self.recording, self.current_result, self.results, self.entries)

    @property
    def replay_state(self) -> ReplayState | None:
        """The current result with its corrections, or None if the current setup has not been tracked."""
        return self.cache_entry.replay_state if self.cache_entry else None

    @cached_property
    def earlier_setups(self) -> dict[int, Setup]:
        """The setup before each `setup` entry that recorded it, by entry number, newest first."""
        return dict(iterate_earlier_setups(self.recording.setup, self.entries))

    def find_reverted_setup(self, entry: HistoryEntry) -> tuple[Setup, StoredResult] | None:
        """Return the setup without the change of the `setup` entry, and its result.

        Returns None if that changes nothing, or leaves no result of the same kind to review.
        """
        setup = build_reverted_setup(self.recording.setup, self.earlier_setups, self.entries, entry)
        if setup == self.recording.setup or setup.kind != self.recording.setup.kind:
            return None
        result = self._result_store.find_current(replace(self.recording, setup=setup), self.results)
        return (setup, result) if result else None

    def map_to_current(self, entry: HistoryEntry) -> Correction | None:
        """Return the entry's correction in the current track numbers, or None if it cannot be mapped to them."""
        with suppress(InputError):
            return self.cache_entry.remapper.map_to_current(entry) if self.cache_entry else None
        return None

    def find_undo_target(self, author: str) -> HistoryEntry | None:
        """Return the entry of the latest applied correction by `author`."""
        applied_corrections = self.replay_state.applied_corrections if self.replay_state else {}
        own_entries = (entry for entry in reversed(self.entries) if entry.author == author)
        return next((entry for entry in own_entries if entry.number in applied_corrections), None)

    def find_redo_target(self, author: str) -> HistoryEntry | None:
        """Return the entry that `author` undid last, among those that map to the current result."""
        return next(filter(self.map_to_current, reversed(build_redo_stacks(self.entries).get(author, []))), None)
