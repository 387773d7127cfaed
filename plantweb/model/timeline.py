"""A recording's timeline: which source frame each frame is, and when it was captured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import isfinite
from typing import Literal, get_args

from plantweb.errors import InputError
from plantweb.model.findings import Finding

Assumption = Literal[
    "day-first",  # the field order of the dates in file names
    "month-first",
    "year-first",
    "name-order",  # the names give the order, even where EXIF times contradict them
    "exif-order",  # the EXIF times are right as they are
    "one-series",  # all images show the same plants
    "every-frame",  # each file or container frame is one capture: none is a copy, a repeat or missing
]
ASSUMPTIONS: tuple[Assumption, ...] = get_args(Assumption)


@dataclass(frozen=True)
class Timeline:
    """The frames of an input, in order. The first four tuples have one item per frame."""

    frame_count: int
    names: tuple[str, ...] | None = None  # image files; None for a video
    source_frames: tuple[int, ...] | None = None  # container frames of a video; None if it uses all in order
    times_s: tuple[float, ...] | None = None  # from the first frame
    capture_steps: tuple[int, ...] | None = None  # intervals from the first frame; None for 0, 1, 2, ...
    orientations: tuple[tuple[str, int], ...] = ()  # a file name, and the EXIF orientation that replaces its tag
    findings: tuple[Finding, ...] = ()
    has_raw_pages: bool = False  # each page of a TIFF is a frame, whatever axes the stack declares
    unreadable_names: tuple[str, ...] = ()  # those of `names` that were found to be damaged when they were listed
    # The width and height to which scans of different sizes are padded. Stored, so that removing a scan retains it.
    padded_size: tuple[int, int] | None = None

    def get_source_keys(self) -> Sequence[str | int]:
        """Return each frame's identity in the input: its file name, or its container frame index."""
        return self.names or self.source_frames or range(self.frame_count)


@dataclass(frozen=True)
class TimelineEdit:
    """A user's own timeline: the current indices of the frames to keep, in their new order."""

    frames: tuple[int, ...]
    times_s: tuple[float, ...] | None = None  # one per kept frame, from any origin; None keeps the existing times


@dataclass(frozen=True)
class TimelineTable:
    """The columns of a timeline as a user wrote them. Without `files` or `frames`, it has a time for each frame."""

    files: tuple[str, ...] | None = None
    frames: tuple[int, ...] | None = None
    times_s: tuple[float, ...] | None = None

    def match_files(self, names: Sequence[str]) -> list[str]:
        """Return the item of `names` that each of `files` means. Letter case, directory and suffix are optional."""
        matches_by_variant: list[defaultdict[str, list[str]]] = [defaultdict(list) for _ in _list_name_variants("")]
        for name in names:
            for matches, variant in zip(matches_by_variant, _list_name_variants(name), strict=True):
                matches[variant].append(name)
        matched = []
        for file in self.files or ():
            variants = _list_name_variants(file.replace("\\", "/"))
            variants[-1] = variants[-2]  # a different suffix is a different file
            found = next(filter(None, map(dict.get, matches_by_variant, variants, strict=True)), [])
            if len(found) != 1:
                problem = f"could be {' or '.join(found[:3])}" if found else "is not one of the recording's images"
                raise InputError(f"The timeline lists {file[:80]!r}, which {problem}: write it as in {names[0]}.")
            matched.append(found[0])
        return matched

    def build_edit(self, timeline: Timeline) -> TimelineEdit:
        """Return the edit of `timeline`. The times set the order of listed frames, so the rows may have any."""
        frames = self.frames
        if self.files:
            if not timeline.names:
                raise InputError("The timeline lists files, but the recording is a video: list frames instead.")
            indices = {name: index for index, name in enumerate(timeline.names)}
            frames = tuple(indices[name] for name in self.match_files(timeline.names))
        if frames is None:
            if (time_count := len(self.times_s or ())) != timeline.frame_count:
                raise InputError(
                    f"The timeline has {time_count} times for {timeline.frame_count} frames: give one for each, "
                    "or add a column of files or frames."
                )
            return TimelineEdit(tuple(range(time_count)), self.times_s)
        if self.times_s is None:
            return TimelineEdit(frames)
        rows = sorted(zip(self.times_s, frames, strict=True))
        return TimelineEdit(tuple(frame for _, frame in rows), tuple(time_s for time_s, _ in rows))


def _list_name_variants(name: str) -> list[str]:
    base_name = name.lower().rpartition("/")[2]
    return [name, name.lower(), base_name, base_name.rpartition(".")[0]]


@dataclass(frozen=True)
class TimelineOptions:
    """A user's answers to what the input leaves open."""

    assumptions: tuple[Assumption, ...] = ()
    files: tuple[str, ...] | None = None  # read only these images, such as one of `SeveralSeriesError.groups`
    has_interval: bool = False  # an interval or a duration is given, so only the order must be certain
    table: TimelineTable | None = None
    allow_padding: bool = False  # the images are root scans, which may differ in size


@dataclass(frozen=True)
class TimelineAlternative:
    """One possible reading of a series."""

    assumption: Assumption  # selects this reading
    description: str  # a short phrase for users
    names: tuple[str, ...]
    times_s: tuple[float, ...] | None


@dataclass(frozen=True)
class SeriesGroup:
    """The images of one series within an input that holds several."""

    label: str  # its directory, or what its file names share
    files: tuple[str, ...]


class AmbiguousTimelineError(InputError):
    """The evidence allows several orders, which are the `alternatives`."""

    def __init__(self, message: str, alternatives: Sequence[TimelineAlternative] = ()) -> None:
        super().__init__(message)
        self.alternatives = tuple(alternatives)


class SeveralSeriesError(InputError):
    """The images are several series, the `groups`. The assumption "one-series" overrides this."""

    def __init__(self, message: str, groups: Sequence[SeriesGroup] = ()) -> None:
        super().__init__(message)
        self.groups = tuple(groups)


def parse_assumptions(assume: str | Iterable[str]) -> tuple[Assumption, ...]:
    """Return one or several assumptions as a tuple. Raise InputError for an unknown or a contradictory one."""
    names = [assume] if isinstance(assume, str) else list(assume)
    if unknown := [name for name in names if name not in ASSUMPTIONS]:
        raise InputError(f"There is no assumption {unknown[0]!r}: choose from {', '.join(ASSUMPTIONS)}.")
    assumptions = tuple(assumption for assumption in ASSUMPTIONS if assumption in names)
    for suffix in "-first", "-order":
        if len(exclusive := [assumption for assumption in assumptions if assumption.endswith(suffix)]) > 1:
            raise InputError(f"Assume either {' or '.join(exclusive)}, not both.")
    return assumptions


def normalize_capture_steps(steps: Sequence[int]) -> tuple[int, ...] | None:
    """Return `steps` counted from the first, or None if they are consecutive."""
    normalized = tuple(int(step - steps[0]) for step in steps)
    return None if normalized == tuple(range(len(steps))) else normalized


def edit_timeline(timeline: Timeline, edit: TimelineEdit) -> Timeline:
    """Return `timeline` with `edit` applied. Raise InputError if the edit is invalid.

    A removed frame leaves a gap in the capture steps, so that an interval stays right. Reordering contradicts the
    existing times, so they are dropped unless `edit` has its own.
    """
    keys = timeline.get_source_keys()
    _validate_edit(edit, [key if isinstance(key, str) else f"frame {index}" for index, key in enumerate(keys)])
    is_unchanged = edit.frames == tuple(range(timeline.frame_count))
    times_s = edit.times_s
    if times_s is None and timeline.times_s and list(edit.frames) == sorted(edit.frames):
        times_s = tuple(timeline.times_s[index] for index in edit.frames)
    if is_unchanged and times_s == timeline.times_s:
        return timeline
    steps = timeline.capture_steps or range(timeline.frame_count)
    names, source_frames = None, timeline.source_frames
    if timeline.names:
        names = tuple(timeline.names[index] for index in edit.frames)
    elif not is_unchanged:
        source_frames = tuple(int(keys[index]) for index in edit.frames)
    retained_names = set(names or ())
    return Timeline(
        len(edit.frames),
        names,
        source_frames,
        times_s and tuple(float(time_s - times_s[0]) for time_s in times_s),
        normalize_capture_steps(sorted(steps[index] for index in edit.frames)),
        tuple(override for override in timeline.orientations if override[0] in retained_names),
        _update_findings(timeline.findings, edit),
        timeline.has_raw_pages,
        tuple(name for name in timeline.unreadable_names if name in retained_names),
        timeline.padded_size,
    )


def _validate_edit(edit: TimelineEdit, labels: Sequence[str]) -> None:
    if not edit.frames:
        raise InputError("The timeline has no frames: keep at least one.")
    listed = set[int]()
    for index in edit.frames:
        if not 0 <= index < len(labels):
            raise InputError(f"The timeline lists frame {index}, but the recording has frames 0 to {len(labels) - 1}.")
        if index in listed:
            raise InputError(f"The timeline lists {labels[index]} twice: remove one of its rows.")
        listed.add(index)
    if edit.times_s is None:
        return
    if len(edit.times_s) != len(edit.frames) or not all(map(isfinite, edit.times_s)):
        raise InputError(f"The timeline has {len(edit.frames)} frames: give each of them one time.")
    for (previous, previous_s), (index, time_s) in pairwise(zip(edit.frames, edit.times_s, strict=True)):
        if time_s <= previous_s:
            raise InputError(
                f"The time of {labels[index]} is not later than that of {labels[previous]}: correct it, or the order."
            )


def _update_findings(findings: Sequence[Finding], edit: TimelineEdit) -> tuple[Finding, ...]:
    """Renumber the findings' frames, and replace those about the automatic timeline, which no longer applies."""
    updated = []
    for finding in findings:
        if finding.check == "timeline":
            continue
        frame_ranges = tuple(
            (new_index, new_index)
            for new_index, index in enumerate(edit.frames)
            if any(first <= index <= last for first, last in finding.frame_ranges)
        )
        if frame_ranges or not finding.frame_ranges:
            updated.append(replace(finding, frame_ranges=frame_ranges))
    return *updated, Finding("timeline", "The frames' order or times were entered by a user.", "info")


def map_frame_indices(old: Timeline, new: Timeline) -> list[int | None]:
    """Return the index in `new` of each frame of `old`, or None where `new` omits it."""
    new_indices = {key: index for index, key in enumerate(new.get_source_keys())}
    return [new_indices.get(key) for key in old.get_source_keys()]


def has_same_frames(first: Timeline, second: Timeline) -> bool:
    """Return whether both timelines give the same images in the same order, whatever their times."""
    return list(first.get_source_keys()) == list(second.get_source_keys()) and dict(first.orientations) == dict(
        second.orientations
    )
