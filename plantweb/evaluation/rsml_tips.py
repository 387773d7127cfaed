"""Convert RSML tracings to ground-truth tables of tips: track, frame, x_px, y_px and root_class."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.evaluation.root_scores import MAIN_ROOT_CLASS
from plantweb.formats.rsml.reader import FRAME_ROUNDING_TOLERANCE, RsmlRoot
from plantweb.limits import get_limits
from plantweb.model.tracks import RootClass


def extract_single_frame_tips(roots_by_frame: Sequence[tuple[int, list[RsmlRoot]]]) -> pd.DataFrame:
    """Return the tips of per-frame tracings. Each gets its own track number, since the tracings are not linked."""
    tips = [(frame, *root.points[-1], _get_root_class(root)) for frame, roots in roots_by_frame for root in roots]
    tips += [(frame, np.nan, np.nan, None) for frame, roots in roots_by_frame if not roots]
    return pd.DataFrame(tips, columns=["frame", "x_px", "y_px", "root_class"]).assign(track=range(len(tips)))


def extract_time_series_tips(roots: Sequence[RsmlRoot]) -> pd.DataFrame:
    """Return the tips of one dated tracing. In each frame, a root's tip is the last node that it has reached."""
    node_frames = [root.frames - FRAME_ROUNDING_TOLERANCE for root in roots if root.frames is not None]
    if len(node_frames) < len(roots):
        raise InputError("Only some roots of this tracing have times, so export it again.")
    frames = np.arange(
        np.ceil(min(times[0] for times in node_frames)), np.ceil(max(times[-1] for times in node_frames)) + 1
    )
    columns = ["track", "frame", "x_px", "y_px", "root_class"]
    row_count = sum(len(frames) - int(frames.searchsorted(times[1])) for times in node_frames)
    get_limits().check("cells", row_count * len(columns), "The table of this tracing's tips", "check its times")

    def build_root_tips(track: int, root: RsmlRoot, times: np.ndarray) -> pd.DataFrame:
        visible_frames = frames[frames >= times[1]]
        x, y = root.points[times.searchsorted(visible_frames, "right") - 1].T
        return pd.DataFrame(
            dict(zip(columns, (track, visible_frames.astype(int), x, y, _get_root_class(root)), strict=True))
        )

    return pd.concat(
        map(build_root_tips, range(1, len(roots) + 1), roots, node_frames, strict=False), ignore_index=True
    )


def _get_root_class(root: RsmlRoot) -> str:
    return RootClass.LATERAL.value if root.is_lateral else MAIN_ROOT_CLASS
