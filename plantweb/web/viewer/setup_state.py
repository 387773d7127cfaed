"""Convert between a `Setup` and the set-up viewer's marks, and apply the viewer's edits."""

import json
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import msgspec

from plantweb.errors import InputError
from plantweb.library.storage.recordings import Recording
from plantweb.model.calibration import Calibration, Ruler, parse_length_mm
from plantweb.model.marks import edit_tips
from plantweb.model.recording import Setup, get_trim_range
from plantweb.model.scale_proposals import STANDARD_DISH_WIDTHS_MM, ScaleProposals
from plantweb.model.tracks import Point
from plantweb.web.active_library import get_authorized_library

# Held across each read-modify-write of a recording. A library has only one server, so an in-process lock suffices.
RECORDING_EDIT_LOCK = threading.RLock()

_MAX_OPEN_VIEWERS = 1000  # far more than a class has open at once

type SetupMarks = dict[str, Any]  # by part: "shoots", "sources", "crop", "ruler" and "trim"


class MalformedEventError(InputError):
    """An event lacks a field, or has one of the wrong type."""


class _LengthTextError(InputError):
    """The text that was typed as the ruler's length is invalid."""


def build_setup_state(recording_id: str) -> dict[str, Any]:
    """Build the set-up viewer's JSON state: everything that it shows and that an edit can change."""
    library = get_authorized_library()
    revision = library.get_revision(recording_id)  # first, so that it is never newer than the marks
    recording, proposals = library.get_recording(recording_id), library.poll_scale_proposals(recording_id)
    return {
        "first": 0,
        "last": recording.clip.frames - 1,
        "turned": (),
        "revision": revision,
        "marks": _serialize_marks(recording),
        "busy": proposals is None,  # makes the viewer poll for the state
        "scale_proposals": _serialize_scale_proposals(proposals or ScaleProposals(), recording),
        "rig": recording.setup.reference,
        "was_tracked": library.get_job_status(recording_id).is_active
        or any(entry.kind == "result" for entry in library.get_audit_log(recording_id)),
    }


def apply_mark_events(recording_id: str, sender: str, events: Iterable[dict[str, Any]], author: str) -> list[str]:
    """Apply each event from the viewer `sender` at most once, and return the error messages of the rejected ones.

    An event is rejected if it is invalid, or if another client has changed the same part in the meantime.
    """
    errors, applied_numbers = [], _get_applied_event_numbers(recording_id, sender)
    with RECORDING_EDIT_LOCK:
        for event in events:
            with _reject_malformed_event():
                if event["number"] in applied_numbers:
                    continue
            try:
                _apply_mark_event(get_authorized_library().get_recording(recording_id), event, author)
            except MalformedEventError:
                raise
            except InputError as error:
                # Any user's mark silently overrides an automatic proposal. `find_length_error` reports the other.
                if not (event.get("proposed") or isinstance(error, _LengthTextError)):
                    errors.append(str(error))
            applied_numbers.add(event["number"])
    return errors


def find_length_error(events: Iterable[dict[str, Any]]) -> dict[str, str] | None:
    """Return the last text that `events` give as the ruler's length with its error message, or None if it is valid."""
    for text in [event["length_text"] for event in events if isinstance(event.get("length_text"), str)][-1:]:
        try:
            parse_length_mm(text)
        except InputError as error:
            return {"text": text, "message": str(error)}
    return None


@lru_cache(_MAX_OPEN_VIEWERS)
def _get_applied_event_numbers(recording_id: str, sender: str) -> set[int]:
    """Return the mutable set of event numbers that `sender` has delivered.

    It is lost on a restart. A resent change then equals the stored value, and has no effect.
    """
    return set()


@contextmanager
def _reject_malformed_event() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError, msgspec.ValidationError) as error:
        raise MalformedEventError from error


def _apply_mark_event(recording: Recording, event: dict[str, Any], author: str) -> None:
    marks = _serialize_marks(recording)
    with _reject_malformed_event():
        setup, ruler = _parse_event(recording, marks, event)
    get_authorized_library().update_setup(recording.id, setup, ruler, author=author)


def _parse_event(recording: Recording, marks: SetupMarks, event: dict[str, Any]) -> tuple[Setup, Ruler | None]:
    """Return the set-up after `event`, and the ruler if `event` changes it. `marks` are the stored marks."""
    if "length_text" in event:
        return recording.setup, replace(recording.ruler, length_mm=_parse_length_text(event["length_text"]))
    new_marks = {}
    for change in event["changes"]:
        part = change["part"]
        expected_mark, new_marks[part] = (_complete_mark(change, key, marks[part]) for key in ("was", "now"))
        if marks[part] not in (expected_mark, new_marks[part]):
            part_label = "plants" if part in ("shoots", "sources") else part
            raise InputError(
                f"Another tab had just changed the {part_label}, so your change was not saved. "
                "The frame shows what is stored now."
            )
    setup_changes: dict[str, Any] = {}
    if "shoots" in new_marks:
        setup_changes["tips"] = tuple(_parse_point(shoot["tip"]) for shoot in new_marks["shoots"])
        setup_changes["bases"] = tuple(shoot["base"] and _parse_point(shoot["base"]) for shoot in new_marks["shoots"])
    if "sources" in new_marks:
        setup_changes["sources"] = tuple(map(_parse_point, new_marks["sources"]))
    setup_changes |= {
        part: new_marks[part] and tuple(new_marks[part]) for part in ("crop", "trim") if part in new_marks
    }
    ruler = None
    if "ruler" in new_marks:
        length_mm = new_marks["ruler"]["length_mm"]
        ends = tuple(map(_parse_point, new_marks["ruler"]["ends"]))
        given_mm_per_px = msgspec.convert(new_marks["ruler"]["given_mm_per_px"], float | None)
        ruler = Ruler(ends, length_mm and float(length_mm), Calibration(given_mm_per_px).mm_per_px)
    msgspec.convert(setup_changes.get("crop"), tuple[float, float, float, float] | None)  # used before it is validated
    json.dumps(new_marks, allow_nan=False)  # raises ValueError for a number that cannot be stored
    setup = edit_tips(recording.setup, setup_changes["tips"]) if "shoots" in new_marks else recording.setup
    return replace(setup, **setup_changes), ruler


def _complete_mark(change: dict[str, Any], key: str, stored_mark: Any) -> Any:
    """Return `change[key]`. The ruler's fields are edited separately, so it takes the unchanged ones from storage."""
    if change["part"] != "ruler":
        return change[key]
    changed_names = (
        name for name in stored_mark if name in change["now"] and change["was"][name] != change["now"][name]
    )
    return stored_mark | {name: change[key][name] for name in changed_names}


def _parse_length_text(text: object) -> float:
    try:
        return parse_length_mm(msgspec.convert(text, str))
    except InputError as error:
        raise _LengthTextError(str(error)) from error


def _parse_point(serialized: dict[str, Any]) -> Point:
    point = Point(float(serialized["x"]), float(serialized["y"]), int(serialized["frame"]))
    if not math.isfinite(point.x + point.y):
        raise InputError("That mark is not in the frame; place it again.")
    return point


def _serialize_scale_proposals(proposals: ScaleProposals, recording: Recording) -> dict[str, Any]:
    """Return what the viewer offers. A ruler or a resolution that confirms the scale in use is omitted."""
    mm_per_px, ruler, dish = recording.setup.calibration.mm_per_px, proposals.ruler, proposals.dish
    warning, resolution = proposals.describe_disagreement(mm_per_px), proposals.resolution
    if resolution and math.isclose(resolution.mm_per_px, mm_per_px or 0, rel_tol=1e-4):
        resolution = None
    return {
        "warning": warning,
        "ruler": asdict(ruler) if ruler and (warning or not mm_per_px) else None,
        "resolution": resolution and {"mm_per_px": resolution.mm_per_px, "description": resolution.description},
        "dish": dish and asdict(dish) | {"widths_mm": STANDARD_DISH_WIDTHS_MM[dish.shape]},
    }


def _serialize_marks(recording: Recording) -> SetupMarks:
    """Serialize with lists in place of tuples, so that the result compares equal after a JSON round trip."""
    setup, ruler = recording.setup, recording.ruler
    return {
        "shoots": [
            {"tip": asdict(tip), "base": base and asdict(base)} for tip, base in zip_longest(setup.tips, setup.bases)
        ],
        "sources": [asdict(source) for source in setup.sources],
        "crop": setup.crop and list(setup.crop),
        "ruler": asdict(ruler) | {"ends": [asdict(end) for end in ruler.ends]},
        "trim": list(get_trim_range(recording.clip, setup)),
    }
