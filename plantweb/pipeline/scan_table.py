"""Describe each scan of a series: its index, its time, and whether it was flipped or unreadable."""

import numpy as np
import pandas as pd

from plantweb.model.analysis import Analysis
from plantweb.model.calibration import Calibration, format_duration
from plantweb.model.recording import Clip, compute_frame_times_s


def build_scan_table(analysis: Analysis | None, clip: Clip, calibration: Calibration) -> pd.DataFrame:
    """Return one row per scan: frame, file and time_s, plus turned and unreadable if `analysis` is given."""
    times_s = compute_frame_times_s(clip, calibration)
    scans = pd.DataFrame(
        {"frame": range(clip.frames), "file": clip.names, "time_s": np.nan if times_s is None else times_s}
    )
    if analysis is None:
        return scans
    return scans.assign(turned=scans.frame.isin(analysis.turned), unreadable=scans.frame.isin(analysis.unreadable))


def describe_scans(analysis: Analysis, clip: Clip) -> list[str]:
    """Return plain-text remarks on the scans' order and times, and on rootless plants."""
    names = clip.names or [f"frame {frame}" for frame in range(clip.frames)]
    scans = analysis.timeline
    remarks = []
    if len(scans) > 1:
        remark = f"{len(scans)} frames, from {names[scans.frame.iloc[0]]} to {names[scans.frame.iloc[-1]]}"
        if analysis.units.has_times:
            intervals_s = scans.time_s.diff()
            interval_range = " to ".join(
                dict.fromkeys(format_duration(interval_s) for interval_s in (intervals_s.min(), intervals_s.max()))
            )
            remark += f", {interval_range} apart, over {format_duration(intervals_s.sum())}"
        remarks.append(f"{remark}.")
    detected_plants = set(analysis.plants.plant)
    for plant, source in enumerate(analysis.sources, 1):
        if plant not in detected_plants:
            remarks.append(f"No root was found for plant {plant}, at {source.x:.0f},{source.y:.0f}.")
    return remarks
