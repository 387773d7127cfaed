"""Measure how plants move and grow: `track_apex` or `track_roots` for a recording, `measure` for a table."""

from plantweb.errors import InputError
from plantweb.version import __version__ as __version__
lazy from plantweb.api import (
    UnetSettings,
    back_up,
    compare_groups,
    compare_trackers,
    evaluate,
    export,
    import_recordings,
    list_recordings,
    load,
    measure,
    track_apex,
    track_batch,
    track_roots,
    train,
)

__all__ = [
    "InputError",
    "UnetSettings",
    "back_up",
    "compare_groups",
    "compare_trackers",
    "evaluate",
    "export",
    "import_recordings",
    "list_recordings",
    "load",
    "measure",
    "track_apex",
    "track_batch",
    "track_roots",
    "train",
]
