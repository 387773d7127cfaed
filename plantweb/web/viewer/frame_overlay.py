"""The tips and centerlines that the review viewer draws over one frame."""

import json
from dataclasses import replace

import pandas as pd

from plantweb.corrections import DrawStem
from plantweb.editing.drawn_stems import merge_bases
from plantweb.errors import InputError
from plantweb.geometry.transforms import to_frame_px, to_stabilized_px
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline.analyze import get_frame_centerlines
from plantweb.web.active_library import get_authorized_library

_POSITION_COLUMNS = ["x_px", "y_px"]
_COORDINATE_DECIMALS = 1  # 0.1 px is finer than the maximum zoom resolves


def build_overlay_json(recording_id: str, frame: int) -> str:
    """Serialize one frame's corrected tracks, in that frame's pixels.

    The key `tips` holds one row per track, and `lines` maps each track to its centerline as [x, y, x, y, ...].
    """
    library = get_authorized_library()
    if not (tracking := library.get_tracking(recording_id)):
        raise InputError(library.get_job_status(recording_id).state.missing_result_reason)
    tips = _select_overlay_tips(tracking, frame).to_json(orient="records", double_precision=_COORDINATE_DECIMALS)
    setup, corrections = library.get_recording(recording_id).setup, library.list_corrections(recording_id)
    drawn_bases = {stem.track: Point(*stem.points[0], stem.frame) for stem in corrections if isinstance(stem, DrawStem)}
    centerlines = get_frame_centerlines(tracking, replace(setup, bases=merge_bases(setup.bases, drawn_bases)), frame)
    lines = {track: line.round(_COORDINATE_DECIMALS).ravel().tolist() for track, line in centerlines.items()}
    return f'{{"tips":{tips},"lines":{json.dumps(lines, separators=(",", ":"))}}}'


def _select_overlay_tips(tracking: Tracking, frame: int) -> pd.DataFrame:
    """Select the frame's tips. A lost tip gets its last position, corrected for camera motion, so it can be dragged."""
    table = tracking.table
    tips = table[table.frame == frame].drop(columns=["frame", "confidence"]).set_index("track")
    if len(tips) and "length_px" in tips:
        tips["first_frame"] = table.frame.groupby(table.track).min()
        tips["steady_length_px"] = tips.pop("length_px") * tracking.pixel_sizes[frame]
    if len(lost_tracks := tips.index[tips.x_px.isna()]):
        earlier_rows = table.loc[
            (table.frame < frame) & table.track.isin(lost_tracks), ["track", "frame", *_POSITION_COLUMNS]
        ]
        last_detections = earlier_rows.dropna().groupby("track").last()
        stabilized_px = to_stabilized_px(
            tracking.camera[last_detections.frame], last_detections[_POSITION_COLUMNS].to_numpy(float)
        )
        tips.loc[last_detections.index, _POSITION_COLUMNS] = to_frame_px(tracking.camera[frame], stabilized_px)
    return tips.dropna(subset=_POSITION_COLUMNS).reset_index()
