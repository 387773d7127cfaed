"""The corrections that a user can apply to a tracking result, and their JSON form.

Positions are in the pixels of the named frame as displayed. Track IDs never change: a correction that creates a
track gives it the ID `new`, or the next free ID if that is None.
"""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from enum import StrEnum
from numbers import Real
from types import NoneType
from typing import Annotated, Any, ClassVar, get_args

lazy import msgspec

from plantweb.errors import InputError
from plantweb.model.tracks import RootClass, Tracking

MAX_LABEL_LENGTH = 200  # characters; anything longer is a pasted paragraph
MAX_DRAWN_POINTS = 5000  # far more than a user draws
MAX_TRACED_POINTS = 50  # a worker searches for a path between each two
TRACK_ID_FIELDS = ("track", "other", "parent", "new")
_MAX_MAGNITUDE = 2**31  # above any frame index, track ID or pixel coordinate

type _Number = Annotated[float, msgspec.Meta(gt=-_MAX_MAGNITUDE, lt=_MAX_MAGNITUDE)]
type _Integer = Annotated[float, msgspec.Meta(gt=-_MAX_MAGNITUDE, lt=_MAX_MAGNITUDE, multiple_of=1)]  # accepts 2.0
type _Text = Annotated[str, msgspec.Meta(max_length=MAX_LABEL_LENGTH)]
type _Points = Annotated[tuple[tuple[_Number, _Number], ...], msgspec.Meta(min_length=2, max_length=MAX_DRAWN_POINTS)]


@dataclass(frozen=True)
class Move:
    """Set a track's tip position in one frame."""

    kind: ClassVar[str] = "move"
    track: int
    frame: int
    x: float
    y: float


@dataclass(frozen=True)
class Keyframe:
    """Set a shoot's tip position, and take the frames `first` to `last` from `followed`, the track through it.

    A library sets `first` and `last` to the frames of the neighboring keyframes. None does not limit `followed`.
    """

    kind: ClassVar[str] = "keyframe"
    track: int
    frame: int
    x: float
    y: float
    first: int | None = field(default=None, compare=False)
    last: int | None = field(default=None, compare=False)
    followed: Tracking | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class DrawStem:
    """Set a shoot's stem in `frame`, from base to tip. The frames around follow it, and all stems take its base."""

    kind: ClassVar[str] = "draw_stem"
    track: int
    frame: int
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class TrackOn:
    """Set a shoot's tip position, and take the later frames from `followed`, the result of retracking from it."""

    kind: ClassVar[str] = "track_on"
    track: int
    frame: int
    x: float
    y: float
    followed: Tracking | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Unusable:
    """Mark the frames `first` to `last` as lost in one track, or in all tracks if `track` is None."""

    kind: ClassVar[str] = "unusable"
    track: int | None
    first: int
    last: int


@dataclass(frozen=True)
class AddShoot:
    """Add a shoot by its tip position. `followed` is as in `TrackOn`, but covers the earlier frames too."""

    kind: ClassVar[str] = "add_shoot"
    frame: int
    x: float
    y: float
    new: int | None = field(default=None, compare=False)
    followed: Tracking | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Remove:
    """Delete a track."""

    kind: ClassVar[str] = "remove"
    track: int


@dataclass(frozen=True)
class Trim:
    """Keep only the frames `first` to `last`, overriding the setup's trim."""

    kind: ClassVar[str] = "trim"
    first: int
    last: int


@dataclass(frozen=True)
class Label:
    """Label a shoot (by its track) or a root system. None leaves a field unchanged; "" restores its default."""

    kind: ClassVar[str] = "label"
    plant: int
    name: str | None = None
    genotype: str | None = None
    treatment: str | None = None

    @property
    def specified_fields(self) -> dict[str, str]:
        """The labels that are not None, stripped of surrounding whitespace."""
        return {key: text.strip() for key, text in vars(self).items() if isinstance(text, str)}


@dataclass(frozen=True)
class Split:
    """Move a root's rows from `frame` on to a new track."""

    kind: ClassVar[str] = "split"
    track: int
    frame: int
    new: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Join:
    """Merge two tracks of one root, which keeps the ID `track`."""

    kind: ClassVar[str] = "join"
    track: int
    other: int


@dataclass(frozen=True)
class Swap:
    """Exchange the tips of two tracks from `frame` on."""

    kind: ClassVar[str] = "swap"
    track: int
    other: int
    frame: int


@dataclass(frozen=True)
class Accept:
    """Confirm a root as it is: its `doubtful` rows become `manual`."""

    kind: ClassVar[str] = "accept"
    track: int


@dataclass(frozen=True)
class Reclass:
    """Set a root's class to a `RootClass` value."""

    kind: ClassVar[str] = "reclass"
    track: int
    root_class: str


@dataclass(frozen=True)
class Reparent:
    """Make a root a lateral of `parent`."""

    kind: ClassVar[str] = "reparent"
    track: int
    parent: int


@dataclass(frozen=True)
class AddRoot:
    """Add a root drawn from base to tip in the scan `frame`. It emerged in the scan `first`, by default `frame`."""

    kind: ClassVar[str] = "add_root"
    frame: int
    points: tuple[tuple[float, float], ...]
    first: int | None = None
    new: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class TraceRoot:
    """Add the root that passes `points`, from base to tip, in the scan `frame`.

    `followed` is that root in each scan that shows it. Without it, straight lines join the points, in `frame` only.
    """

    kind: ClassVar[str] = "trace_root"
    frame: int
    points: tuple[tuple[float, float], ...]
    new: int | None = field(default=None, compare=False)
    followed: Tracking | None = field(default=None, compare=False, repr=False)


class RootPart(StrEnum):
    """The part of a root that a `RedrawRoot` replaces."""

    MIDDLE = "middle"  # the first and last points lie on the root
    TIP = "tip"  # the last point is the new tip
    BASE = "base"  # the first point is the new base
    WHOLE = "whole"

    @property
    def retains_base(self) -> bool:
        """Whether the root is unchanged up to the first point."""
        return self in (RootPart.MIDDLE, RootPart.TIP)

    @property
    def retains_tip(self) -> bool:
        """Whether the root is unchanged from the last point on."""
        return self in (RootPart.MIDDLE, RootPart.BASE)


@dataclass(frozen=True)
class RedrawRoot:
    """Replace the `RootPart` `part` of a root by the path through `points`. `followed` is as in `TraceRoot`."""

    kind: ClassVar[str] = "redraw_root"
    track: int
    frame: int
    points: tuple[tuple[float, float], ...]
    part: str
    followed: Tracking | None = field(default=None, compare=False, repr=False)


Correction = (
    Move
    | Keyframe
    | DrawStem
    | TrackOn
    | Unusable
    | AddShoot
    | Remove
    | Trim
    | Label
    | Split
    | Join
    | Swap
    | Accept
    | Reclass
    | Reparent
    | AddRoot
    | TraceRoot
    | RedrawRoot
)
RetrackingCorrection = Keyframe | TrackOn | AddShoot
TracingCorrection = TraceRoot | RedrawRoot
WorkerCorrection = RetrackingCorrection | TracingCorrection  # those whose `followed` a worker computes
CORRECTION_TYPES: dict[str, type[Correction]] = {cls.kind: cls for cls in get_args(Correction)}


def serialize_correction(correction: Correction) -> dict[str, Any]:
    """Return the correction's kind and fields as a JSON-compatible dict, without `followed`."""
    return {"kind": correction.kind, **{key: value for key, value in vars(correction).items() if key != "followed"}}


def deserialize_correction(serialized: Mapping[str, Any]) -> Correction:
    """Build a correction from its JSON form, ignoring unknown keys.

    Raises InputError for an unknown kind, or a field that is missing, of the wrong type or out of range.
    """
    kind = serialized.get("kind")
    if not (isinstance(kind, str) and kind in CORRECTION_TYPES):
        raise InputError(f"There is no correction {reprlib.repr(kind)}; the kinds are {', '.join(CORRECTION_TYPES)}.")
    cls = CORRECTION_TYPES[kind]
    values = {
        spec.name: _decode_field(spec, serialized.get(spec.name)) for spec in fields(cls) if spec.name != "followed"
    }
    if cls is Reclass and (root_class := values["root_class"]) not in RootClass:
        raise InputError(f"A root's class must be one of {', '.join(RootClass)}, not {reprlib.repr(root_class)}.")
    if cls is RedrawRoot and (part := values["part"]) not in RootPart:
        raise InputError(f"The redrawn part must be one of {', '.join(RootPart)}, not {reprlib.repr(part)}.")
    if issubclass(cls, TracingCorrection) and (point_count := len(values["points"])) > MAX_TRACED_POINTS:
        raise InputError(f"A root is traced through at most {MAX_TRACED_POINTS} points, not {point_count}.")
    return cls(**values)


def _replace_surrogates(text: str) -> str:
    """A browser can send an unpaired surrogate (half of an emoji), which UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


# By a field's declared type: its msgspec schema, the conversion of a valid value, and the requirement in words.
_FIELD_RULES: dict[object, tuple[Any, Callable[[Any], Any], str]] = {
    int: (_Integer, int, "must be a whole number"),
    float: (_Number, float, "must be a number"),
    str: (_Text, _replace_surrogates, f"must be text of at most {MAX_LABEL_LENGTH} characters"),
    tuple[tuple[float, float], ...]: (
        _Points,
        tuple,
        f"must be 2 to {MAX_DRAWN_POINTS} pairs (x, y), and each coordinate must be a number",
    ),
}


def _decode_field(spec: Field[Any], value: Any) -> Any:
    """Fields are decoded one by one, because msgspec's errors omit the value and are not written for students."""
    declared_types = get_args(spec.type)
    is_optional = NoneType in declared_types
    if value is None and is_optional:
        return None
    schema, convert, requirement = _FIELD_RULES[declared_types[0] if is_optional else spec.type]
    try:
        return convert(msgspec.convert(msgspec.to_builtins(value, enc_hook=_convert_scalar), schema))
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        raise InputError(
            f"The correction's {spec.name} {requirement}, not {reprlib.repr(value)}, so make the correction again."
        ) from error


def _convert_scalar(value: object) -> float | str:
    """Callers of the Python API pass NumPy scalars, which msgspec rejects."""
    if not isinstance(value, Real | str):
        raise TypeError(f"{type(value).__name__} is not a JSON type")
    return str(value) if isinstance(value, str) else float(value)


def describe_correction(correction: Correction) -> str:
    """Return one sentence for the audit log. It is plain text, and may contain unescaped user input."""
    new_track_text = f" as track {new}" if (new := getattr(correction, "new", None)) else ""
    match correction:
        case Move(track, frame, x, y):
            return f"Moved the tip of track {track} in frame {frame} to {x:.0f}, {y:.0f}."
        case Keyframe(track, frame, x, y, first, last):
            span_text = "" if None in (first, last) else f", and tracked frames {first} to {last} through it"
            return f"Moved the tip of track {track} in frame {frame} to {x:.0f}, {y:.0f}{span_text}."
        case DrawStem(track, frame):
            return f"Corrected the stem of track {track} in frame {frame}."
        case TrackOn(track, frame, x, y):
            return f"Moved the tip of track {track} in frame {frame} to {x:.0f}, {y:.0f}, and tracked on from there."
        case Unusable(track, first, last):
            frames_text = f"frame {first}" if first == last else f"frames {first} to {last}"
            return f"Left out {frames_text} of {'every track' if track is None else f'track {track}'}."
        case AddShoot(frame, x, y):
            return f"Added the plant with its tip at {x:.0f}, {y:.0f} in frame {frame}{new_track_text}."
        case Remove(track):
            return f"Removed track {track}."
        case Trim(first, last):
            return f"Kept frames {first} to {last}."
        case Label(plant):
            changes = [
                f"{key} “{text}”" if text else f"the default {key}" for key, text in correction.specified_fields.items()
            ]
            return f"Gave plant {plant} {', '.join(changes)}."
        case Split(track, frame):
            return f"Split off track {track} from frame {frame} on{new_track_text}."
        case Join(track, other):
            return f"Joined track {other} to track {track}."
        case Swap(track, other, frame):
            return f"Swapped tracks {track} and {other} from frame {frame} on."
        case Accept(track):
            return f"Accepted track {track} as right."
        case Reclass(track, root_class):
            return f"Made track {track} a {root_class} root."
        case Reparent(track, parent):
            return f"Made track {track} a lateral of track {parent}."
        case AddRoot(frame, _, first):
            emergence_text = "" if first in (None, frame) else f", which emerged in frame {first}"
            return f"Added a root drawn in frame {frame}{new_track_text}{emergence_text}."
        case TraceRoot(frame):
            return f"Traced a root in frame {frame}{new_track_text}."
        case RedrawRoot(track, frame, _, part):
            part_text = "all" if part == RootPart.WHOLE else "a stretch" if part == RootPart.MIDDLE else f"the {part}"
            return f"Redrew {part_text} of track {track} in frame {frame}."
