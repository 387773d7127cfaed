"""What a series' names and metadata say about its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

_MAX_LISTED_NAMES = 6  # more do not fit in an error message


@dataclass(frozen=True)
class ImageEvidence:
    """The metadata of one image."""

    name: str
    stem: str  # the lower-case path without its suffix or the marker of an edited copy
    captured_at: datetime | None = None
    modified_at: datetime | None = None
    is_readable: bool = True


def convert_to_seconds(times: Sequence[datetime | None]) -> tuple[np.ndarray, bool]:
    """Return seconds from 1970, NaN for None, and whether they are wall-clock times: some lack a UTC offset."""
    is_wall_clock = any(time and time.tzinfo is None for time in times)
    return np.array(
        [(time.replace(tzinfo=UTC) if is_wall_clock else time).timestamp() if time else np.nan for time in times]
    ), is_wall_clock


def format_names(names: Sequence[str]) -> str:
    """Join the first few `names` for a message."""
    remainder = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + remainder
