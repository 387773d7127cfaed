"""The cache key of a tracking result."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from plantweb import apex
from plantweb.model.marks import normalize_track_settings
from plantweb.model.recording import Clip, Setup
from plantweb.model.tracks import Point
from plantweb.roots import ROOT_TRACKER_VERSION


def get_tracker_version(setup: Setup) -> str:
    """Return the version of the shoot or root tracker that `setup` selects."""
    return ROOT_TRACKER_VERSION if setup.kind == "roots" else apex.APEX_TRACKER_VERSION


def build_tracking_request(setup: Setup) -> dict[str, Any]:
    """Return the fields of `setup` that affect tracking, as JSON-compatible values."""
    if setup.kind == "shoots":
        return {
            "tips": _serialize_points(setup.tips),
            "method": setup.method,
            "weights": setup.weights,
            "unet": asdict(setup.unet),
            **_serialize_optional_fields(normalize_track_settings(setup)),
        }
    if setup.tracing:
        return {
            "tracing": setup.tracing,
            "tracing_name": setup.tracing_name,
            **_select_changed_fields(setup, "weights"),
        }
    return {
        "sources": _serialize_points(setup.sources),
        "crop": setup.crop and [int(edge) for edge in setup.crop],
        **{name: getattr(setup, name) for name in ("reference", "method", "resolution")},
        **_select_changed_fields(setup, "polarity", "plant_type", "weights"),
    }


def _select_changed_fields(setup: Setup, *names: str) -> dict[str, Any]:
    """Fields with their default values are omitted, so that results stored without these fields remain current."""
    return {name: getattr(setup, name) for name in names if getattr(setup, name) != getattr(Setup, name)}


def _serialize_optional_fields(setup: Setup) -> dict[str, Any]:
    """Fields with their default values are omitted, so that results stored without these fields keep their keys."""
    fields = {
        "keyframes": list(map(_serialize_points, setup.keyframes)),
        "target_kinds": list(setup.target_kinds),
        "fixed_point": setup.fixed_point and _serialize_points([setup.fixed_point])[0],
    }
    return {name: value for name, value in fields.items() if value}


def _serialize_points(points: Iterable[Point]) -> list[dict[str, float]]:
    return [{"x": float(point.x), "y": float(point.y), "frame": int(point.frame)} for point in points]


def compute_tracking_key(clip: Clip, setup: Setup) -> str:
    """Return a SHA-256 hex digest that changes only when the recording must be tracked again."""
    key_parts = [clip.sha256, build_tracking_request(setup), get_tracker_version(setup)]
    if clip.selection_digest:
        key_parts.append(clip.selection_digest)
    return hashlib.sha256(json.dumps(key_parts).encode()).hexdigest()
