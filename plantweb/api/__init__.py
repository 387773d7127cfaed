"""The Python API, which the commands also call."""

from plantweb.api.batch import track_batch
from plantweb.api.evaluation import evaluate
from plantweb.api.library import back_up, compare_groups, export, import_recordings, list_recordings, load
from plantweb.api.measurement import measure
from plantweb.api.tracker_comparison import compare_trackers
from plantweb.api.tracking import track_apex, track_roots
from plantweb.api.training import train
from plantweb.model.unet_settings import UnetSettings

__all__ = [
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
