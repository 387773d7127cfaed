"""The real worker with stub trackers, which leave each tip where it was marked. A recording's name selects a failure.

The directory argv[1] holds flag files, and logs with the process id of each call. The decoder crashes or hangs on a
video with the flag "crash STEM" or "hang STEM". With the flag "bug", every task raises TypeError.
"""

import os
import signal
import sys
import time
import types
from pathlib import Path

import numpy as np
import pandas as pd

from plantweb.errors import InputError
from plantweb.library.jobs import fine_tuning_task, tasks
from plantweb.media import open_frames
from plantweb.media.video.container import VideoFile
from plantweb.model.tracks import Point, Tracking
from plantweb.pipeline import retrack
from plantweb.pipeline import track as pipeline_track
from plantweb.workers import main

FLAG_DIRECTORY = Path(sys.argv[1])


def log_process_id(log_name):
    with (FLAG_DIRECTORY / log_name).open("a") as log_file:
        print(os.getpid(), file=log_file)


def raise_if_requested():
    if (FLAG_DIRECTORY / "bug").exists():
        log_process_id("bugs")
        raise TypeError("injected bug")


def track_input(path, setup, progress, reference, clip, weights, tracing):
    log_process_id("runs")
    print("noise from some library")
    if setup.name == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if setup.name == "memory":
        raise MemoryError
    raise_if_requested()
    while setup.name == "deaf":
        time.sleep(1)
    if setup.name == "refuse":
        raise InputError("This cannot be tracked.")
    done = 0
    while setup.name == "slow" and not (FLAG_DIRECTORY / "go").exists():
        done += 1
        progress(done, 10_000)
        time.sleep(0.02)
    frame_count = len(open_frames(path))
    rows = [(n, i, tip.x, tip.y, 1.0, "tracked") for n, tip in enumerate(setup.tips, 1) for i in range(frame_count)]
    table = pd.DataFrame(rows, columns=["track", "frame", "x_px", "y_px", "confidence", "status"])
    return Tracking(table, np.tile(np.eye(2, 3), (frame_count, 1, 1)))


def track_from_correction(frames, setup, correction, progress, weights):
    """Move the tip right by one pixel per frame."""
    log_process_id("follows")
    raise_if_requested()
    while (FLAG_DIRECTORY / "correct on").exists():
        progress(0, 1)
        time.sleep(0.02)
    if correction.y == 13:
        raise InputError("That is too dark.")
    frame = np.arange(len(frames))
    table = pd.DataFrame({"track": 1, "frame": frame, "x_px": correction.x + frame - correction.frame})
    table = table.assign(y_px=correction.y, confidence=0.8, status="tracked")
    return Tracking(table, np.tile(np.eye(2, 3), (len(frames), 1, 1)))


def detect_moving_tips(frames, progress):
    log_process_id("searches")
    if (FLAG_DIRECTORY / "crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    raise_if_requested()
    while (FLAG_DIRECTORY / "search on").exists():
        progress(0, 1)
        time.sleep(0.02)
    return [Point(12.5, 30, len(frames) - 1)]


def fine_tune_shoot_network(output_path, clips, progress):
    while (FLAG_DIRECTORY / "train on").exists():
        progress(1, 2)
        time.sleep(0.02)
    output_path.write_text(
        ", ".join(f"{count} {status}" for status, count in clips[0].labels.status.value_counts().items())
    )


def open_video(file, original_open=VideoFile.open):
    crash, hang = ((FLAG_DIRECTORY / f"{flag} {file.path.stem}").exists() for flag in ("crash", "hang"))
    if crash or hang:
        log_process_id("faults")
        if crash:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(3600)
    raise_if_requested()
    return original_open(file)


pipeline_track.track_input = track_input
retrack.track_from_correction = track_from_correction
fine_tuning_task.fine_tune_shoot_network = fine_tune_shoot_network
VideoFile.open = open_video
tasks.tracker = types.SimpleNamespace(preload_apex_network=lambda: None)
tasks.detection = types.SimpleNamespace(detect_moving_tips=detect_moving_tips)
main.main()
