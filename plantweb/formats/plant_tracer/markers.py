"""Infer the role of a Plant Tracer marker from its name, which is the only evidence of it."""

import math
import re
from collections.abc import Mapping
from enum import Enum, auto

from plantweb.formats.table_reader import normalize_column_name
from plantweb.model.tracks import Point

# A column header: "Apex x (mm)", "apex x", or as a script would rename it, "apex_x_mm". Brackets may be full-width.
MARKER_COLUMN_PATTERN = re.compile(
    r"\s*(?P<name>\S.{0,200}?)(?:\s+|[_.-]+)(?P<axis>[xy])"
    r"(?:[\s_.-]*[(\[\uff08](?P<unit>[^()\[\]]*)[)\]\uff09]|[\s_.-]+(?P<bare>mm|px|cm))?\s*",
    re.IGNORECASE,
)
_RULER_MARK_PATTERN = re.compile(r"ruler[\s_-]*(\d{1,9}(?:[.,]\d{1,9})?)[\s_-]*(mm|cm)", re.IGNORECASE)
_BASE_KEYWORDS = {"base", "pivot", "inflection", "inflexion"}
_TIP_KEYWORDS = {"apex", "tip"}


class MarkerRole(Enum):
    """What a marker tracks."""

    SHOOT = auto()
    BASE = auto()
    RULER = auto()


def classify_marker(name: str) -> MarkerRole:
    """Return the role that a marker's name implies. The default is a shoot's tip."""
    tokens = _split_marker_name(name)
    return MarkerRole.RULER if "ruler" in tokens else MarkerRole.BASE if tokens & _BASE_KEYWORDS else MarkerRole.SHOOT


def parse_ruler_mark_mm(name: str) -> float | None:
    """Return the ruler graduation in a name such as "Ruler 10mm", or None."""
    match = _RULER_MARK_PATTERN.fullmatch(name)
    return match and float(match[1].replace(",", ".")) * (10 if match[2].lower() == "cm" else 1)


def match_base_markers(positions: Mapping[str, Point]) -> dict[str, str]:
    """Map each shoot to its base marker: the one named after it, else the nearest. "Base" outranks "pivot"."""

    def get_id_tokens(name: str) -> set[str]:
        return _split_marker_name(name) - _BASE_KEYWORDS - _TIP_KEYWORDS - {"point"}

    def rank_pair(shoot: str, base: str) -> tuple[bool, bool, bool, float]:
        distance = math.hypot(positions[shoot].x - positions[base].x, positions[shoot].y - positions[base].y)
        return (
            base != f"{shoot} base",
            get_id_tokens(shoot) != get_id_tokens(base),
            "base" not in _split_marker_name(base),
            distance,
        )

    shoots, bases = (
        [name for name in positions if classify_marker(name) is role] for role in (MarkerRole.SHOOT, MarkerRole.BASE)
    )
    # A base that is named after one shoot is never assigned to another, even if that shoot has a better match.
    named_bases = {base for base in bases if any(get_id_tokens(base) == get_id_tokens(shoot) for shoot in shoots)}
    pairs = [
        (shoot, base)
        for shoot in shoots
        for base in bases
        if base not in named_bases or get_id_tokens(base) == get_id_tokens(shoot)
    ]
    base_by_shoot: dict[str, str] = {}
    for shoot, base in sorted(pairs, key=lambda pair: rank_pair(*pair)):
        if shoot not in base_by_shoot and base not in base_by_shoot.values():
            base_by_shoot[shoot] = base
    return base_by_shoot


def _split_marker_name(name: str) -> set[str]:
    return set(re.findall(r"\d+|[^\d_]+", normalize_column_name(name)))
