"""Record what each change of a setup replaces, and reconstruct the earlier setups from the history."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from plantweb.errors import InputError
from plantweb.library.storage.history import HistoryEntry
from plantweb.library.storage.results import StoredResult
from plantweb.library.storage.serialization import (
    deserialize_tracking_request,
    find_changed_setup_fields,
    is_same_tracking_request,
    serialize_tracking_request,
)
from plantweb.model.recording import Setup


def build_setup_entry_body(before: Setup, after: Setup) -> dict[str, Any] | None:
    """Return the body of the `setup` history entry for this change, or None if no field has changed."""
    if not (changed_fields := find_changed_setup_fields(before, after)):
        return None
    old_values = json.loads(json.dumps(asdict(before)))
    return {"changed": changed_fields, "previous": {name: old_values[name] for name in changed_fields}}


def iterate_earlier_setups(setup: Setup, entries: Sequence[HistoryEntry]) -> Iterator[tuple[int, Setup]]:
    """Yield the number of each `setup` entry with the setup before it, newest first. `setup` is the current one.

    The iteration ends at an entry without valid previous values, such as one of the first release.
    """
    for entry in reversed(entries):
        if entry.kind != "setup":
            continue
        if not isinstance(previous_values := entry.fields.get("previous"), dict):
            return
        try:
            setup = Setup.from_dict(asdict(setup) | previous_values)
        except InputError:
            return
        yield entry.number, setup


def build_reverted_setup(
    setup: Setup, earlier_setups: Mapping[int, Setup], entries: Sequence[HistoryEntry], entry: HistoryEntry
) -> Setup:
    """Return the current `setup` without the change of `entry`, and of the repeats that directly precede it.

    `earlier_setups` are the items of `iterate_earlier_setups`. If they lack the entry, `setup` is returned.
    """
    if entry.number not in earlier_setups:
        return setup
    first_number = entry.number
    while first_number - 1 in earlier_setups and is_repeated_setup_change(entries[first_number - 2], entry):
        first_number -= 1
    before = earlier_setups[first_number]
    reverted = replace(setup, **{name: getattr(before, name) for name in entry.fields["previous"]})
    # Scale and time share one field, and reverting one must not revert a later change of the other.
    after = earlier_setups.get(min((number for number in earlier_setups if number > entry.number), default=0), setup)
    old, new, calibration = before.calibration, after.calibration, setup.calibration
    if old.mm_per_px != new.mm_per_px:
        calibration = replace(calibration, mm_per_px=old.mm_per_px)
    if (old.interval_s, old.duration_s) != (new.interval_s, new.duration_s):
        calibration = replace(old, mm_per_px=calibration.mm_per_px)
    return replace(reverted, calibration=calibration)


def is_repeated_setup_change(first: HistoryEntry, second: HistoryEntry) -> bool:
    """Return whether two entries are one author's changes of the same fields. The set-up page saves every click."""
    return (
        first.kind == second.kind == "setup"
        and first.author == second.author
        and first.fields["changed"] == second.fields["changed"]
    )


def build_tracked_setups(
    setup: Setup, earlier_setups: Mapping[int, Setup], results: Sequence[StoredResult]
) -> dict[str, Setup]:
    """Return, by result key, `setup` with that result's marks and tracker. Its scale, time, trim and labels stay.

    `earlier_setups`, newest first, supply the bases, which are not part of a tracking request.
    """
    candidates = [setup, *earlier_setups.values()]
    tracked_setups = {}
    for result in results:
        if not result.path.exists():
            continue
        restored = deserialize_tracking_request(serialize_tracking_request(result.request_setup), setup)
        source = next((other for other in candidates if is_same_tracking_request(other, restored)), setup)
        bases_by_tip = dict(zip(source.tips, source.bases, strict=False))
        tracked_setups[result.key] = replace(restored, bases=tuple(map(bases_by_tip.get, restored.tips)))
    return tracked_setups
