"""Convert clips, setups and tracking requests to and from the JSON stored in the database.

The JSON keys are the dataclasses' field names, and are part of the library format. A new field needs a default;
renaming or removing one needs a migration.
"""

import json
from dataclasses import asdict

import msgspec

from plantweb.model.calibration import Ruler
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.pipeline.cache_key import build_tracking_request

# A tracking request omits these when they have their default values.
_OPTIONAL_REQUEST_FIELDS = (
    *("keyframes", "target_kinds", "fixed_point"),
    *("polarity", "plant_type", "weights", "tracing", "tracing_name"),
)


def serialize_clip(clip: Clip) -> str:
    """Return `clip` as JSON."""
    return json.dumps(asdict(clip), allow_nan=False)


def deserialize_clip(text: str) -> Clip:
    """Parse the output of `serialize_clip`."""
    return Clip.from_dict(json.loads(text))


def serialize_setup(setup: Setup, ruler: Ruler) -> str:
    """Return `setup` as JSON, with `ruler` under the key "ruler"."""
    return json.dumps({**asdict(setup), "ruler": asdict(ruler)}, allow_nan=False)


def deserialize_setup(text: str) -> tuple[Setup, Ruler]:
    """Parse the output of `serialize_setup`."""
    fields = json.loads(text)
    ruler = fields.pop("ruler")
    return Setup.from_dict(fields), Ruler(**{**ruler, "ends": tuple(Point(**end) for end in ruler["ends"])})


def validate_setup_json(text: str) -> None:
    """Raise msgspec.ValidationError unless each field has its declared type. Values are not checked against a clip."""
    fields = json.loads(text)
    msgspec.convert(fields, Setup)
    msgspec.convert(fields.get("ruler"), Ruler)


def serialize_tracking_request(setup: Setup) -> str:
    """Return, as JSON, the fields of `setup` that affect tracking. The tracker's version is not among them."""
    return json.dumps({"kind": setup.kind, **build_tracking_request(setup)})


def deserialize_tracking_request(text: str, setup: Setup | None = None) -> Setup:
    """Return `setup`, or the default setup, with the fields of the tracking request `text` applied."""
    defaults = {name: getattr(Setup, name) for name in ("bases", *_OPTIONAL_REQUEST_FIELDS)}
    return Setup.from_dict({**asdict(setup or Setup()), **defaults, **json.loads(text)})


def is_same_tracking_request(first: Setup, second: Setup) -> bool:
    """Return whether two setups agree in every field that affects tracking."""
    return build_tracking_request(first) == build_tracking_request(second)


def find_changed_setup_fields(before: Setup, after: Setup) -> list[str]:
    """Return the names of the fields whose JSON differs, so that a list equals the same tuple."""
    old_fields, new_fields = (json.loads(json.dumps(asdict(setup))) for setup in (before, after))
    return [name for name in old_fields if old_fields[name] != new_fields[name]]
