"""Map the corrections of earlier results to the current one, so that they survive tracking again."""

import json
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from plantweb.corrections import TRACK_ID_FIELDS, Correction, Keyframe, Label, Split, Swap, deserialize_correction
from plantweb.errors import InputError
from plantweb.library.review.mark_identity import read_mark_versions
from plantweb.library.review.plant_matching import PlantMatch, chain_matches, match_result_plants, merge_matches
from plantweb.library.review.track_matching import Cut, is_correction_still_needed, match_tracks
from plantweb.library.storage.history import HistoryEntry, filter_active_corrections
from plantweb.library.storage.results import StoredResult, read_max_track_and_plant_numbers
from plantweb.model.recording import Clip, Setup


class _Visit(NamedTuple):
    """A run of history entries with the same current result."""

    result: StoredResult
    first_number: int
    last_number: int


class CorrectionRemapper:
    """Map corrections to the track numbers of `current_result`.

    Every revision maps all corrections again, so parsing and matching are memoized. Pass the remapper of another
    revision as `previous` to share its memoized values.
    """

    def __init__(
        self,
        clip: Clip,
        current_result: StoredResult,
        all_results: Sequence[StoredResult],
        history_entries: Sequence[HistoryEntry],
        previous: CorrectionRemapper | None = None,
    ) -> None:
        self._long_side_px = max(clip.width, clip.height)
        self._current_result = current_result
        self._history_entries = history_entries
        self._results_by_key = {result.key: result for result in all_results}
        self._memoized_values: dict[Hashable, Any] = previous._memoized_values if previous else {}
        self._plant_matches_by_visit: dict[int, dict[int, PlantMatch]] = {}
        # A track keeps its number up to a split or swap, so it is matched by the frames before that.
        self._cuts_by_result_key: dict[str | None, list[Cut]] = {}
        for entry in filter_active_corrections(history_entries):
            if entry.kind in (Split.kind, Swap.kind):
                fields = entry.fields
                cuts = [(fields[name], fields["frame"]) for name in ("track", "other") if name in fields]
                self._cuts_by_result_key.setdefault(entry.result, []).extend(cuts)

    def map_to_current(self, entry: HistoryEntry) -> Correction:
        """Return the entry's correction in the current track numbers. Raise InputError if it does not apply to them."""
        call, later, long_side_px = self._call_memoized, self._current_result, self._long_side_px
        correction = call(parse_correction, entry.kind, entry.body)
        if entry.result == later.key:
            return correction
        if not (earlier := self._find_comparable_result(entry.result)):
            raise InputError("It was made on tracks of another kind, or on a result that is gone.")
        cuts = frozenset(self._cuts_by_result_key.get(entry.result, ()))
        track_matches = call(match_tracks, earlier, later, cuts, long_side_px)
        earlier_max_track, earlier_max_plant = call(read_max_track_and_plant_numbers, earlier.path)
        later_max_track, later_max_plant = call(read_max_track_and_plant_numbers, later.path)

        is_shoots = later.request_setup.kind == "shoots"

        def map_track(track: int) -> int:
            if track > earlier_max_track:  # created by a correction, and numbered after the tracker's last track
                return track - earlier_max_track + later_max_track
            if track in track_matches:
                return track_matches[track]
            # On another shoot, a position or a removal would corrupt a correct track.
            if is_shoots and (match := self.match_plants(entry).get(track)) and match.is_confirmed:
                return match.plant
            raise InputError(f"What was track {track} then is not among the present tracks.")

        if isinstance(correction, Label):
            old_max, new_max = (
                (earlier_max_track, later_max_track) if is_shoots else (earlier_max_plant, later_max_plant)
            )
            if correction.plant > old_max:
                return replace(correction, plant=correction.plant - old_max + new_max)
            if not (match := self.match_plants(entry).get(correction.plant)):
                raise InputError(f"What was plant {correction.plant} then is not among the present plants.")
            return replace(correction, plant=match.plant)
        old_tracks = {name: track for name in TRACK_ID_FIELDS if (track := getattr(correction, name, None)) is not None}
        new_tracks = {name: map_track(track) for name, track in old_tracks.items()}
        for old_track in {track for track in old_tracks.values() if track <= earlier_max_track}:
            new_track = map_track(old_track)
            if not call(is_correction_still_needed, correction, earlier, old_track, later, new_track, long_side_px):
                raise InputError(f"Track {new_track} has taken another course since it was tracked again.")
        if isinstance(correction, Keyframe):
            correction = _limit_span(correction, list_marked_frames(later.request_setup, new_tracks["track"]))
        return replace(correction, **new_tracks)  # type: ignore[arg-type]

    def match_plants(self, entry: HistoryEntry) -> dict[int, PlantMatch]:
        """Return the current plant of each plant of the entry's result that has one. Empty if that is the current one.

        A plant without a direct match is followed through each result in between, as the user saw it.
        """
        if entry.result == self._current_result.key or not self._find_comparable_result(entry.result):
            return {}
        index = bisect_right(self._visits, entry.number, key=lambda visit: visit.first_number) - 1
        if index not in self._plant_matches_by_visit:
            first, *later_visits = self._visits[index:]
            matches: dict[int, PlantMatch] = {}
            for previous, visit in pairwise([first, *later_visits]):
                indirect = chain_matches(matches, self._match_visits(previous, visit)) if matches else {}
                matches = merge_matches(self._match_visits(first, visit), indirect)
            self._plant_matches_by_visit[index] = matches
        return self._plant_matches_by_visit[index]

    @cached_property
    def _visits(self) -> list[_Visit]:
        """The periods in which a result of the current kind was current, oldest first."""
        entries = [entry for entry in self._history_entries if entry.result]
        visits = []
        for key, group in groupby(entries, key=lambda entry: entry.result):
            if result := self._find_comparable_result(key):
                numbers = [entry.number for entry in group]
                visits.append(_Visit(result, numbers[0], numbers[-1]))
        if not visits or visits[-1].result != self._current_result:
            end_number = self._history_entries[-1].number + 1
            visits.append(_Visit(self._current_result, end_number, end_number))
        return visits

    def _match_visits(self, earlier: _Visit, later: _Visit) -> dict[int, PlantMatch]:
        edits = [entry for entry in self._history_entries if earlier.last_number < entry.number <= later.first_number]
        versions = read_mark_versions(edits, "tips" if later.result.request_setup.kind == "shoots" else "sources")
        return self._call_memoized(match_result_plants, earlier.result, later.result, versions, self._long_side_px)

    def _find_comparable_result(self, key: str | None) -> StoredResult | None:
        """Return the result `key` if its file exists and it has the current kind."""
        result = self._results_by_key.get(key or "")
        is_same_kind = result and result.request_setup.kind == self._current_result.request_setup.kind
        return result if result and is_same_kind and result.path.exists() else None

    def _call_memoized[*Arguments, Value](
        self, function: Callable[[*Arguments], Value], *arguments: *Arguments
    ) -> Value:
        key = function, arguments
        if (value := self._memoized_values.get(key)) is None:
            value = self._memoized_values[key] = function(*arguments)
        return value


def list_marked_frames(setup: Setup, track: int) -> list[int]:
    """Return the frames of the tip and the keyframes that `setup` has for the shoot `track`."""
    points = (setup.tips[track - 1], *setup.get_keyframes(track - 1)) if track <= len(setup.tips) else ()
    return [point.frame for point in points]


def _limit_span(keyframe: Keyframe, marked_frames: Sequence[int]) -> Keyframe:
    """Return `keyframe` with a span that excludes `marked_frames`, so that it replaces no mark of a later set-up."""
    if keyframe.first is None or keyframe.last is None:
        return keyframe
    first = max([keyframe.first, *(frame + 1 for frame in marked_frames if frame < keyframe.frame)])
    last = min([keyframe.last, *(frame - 1 for frame in marked_frames if frame > keyframe.frame)])
    return replace(keyframe, first=first, last=last)


def parse_correction(kind: str, body: str) -> Correction:
    """Deserialize a correction from the `kind` and JSON `body` of its history entry."""
    return deserialize_correction({**json.loads(body), "kind": kind})
