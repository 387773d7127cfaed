"""Measure the CPU time and peak memory of `plantweb track` on a typical input and on one ten times as long.

    python benchmarks/long_inputs.py [apex|roots|both] [DIRECTORY]

The inputs are synthetic, and are retained in DIRECTORY if one is given. Each command runs in its own process, on one
thread, and writes all its files. Needs Linux or macOS.
"""

import csv
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

lazy import cv2

lazy from plantweb.media.encoding import write_video
lazy from plantweb.synthetic.roots.scene import RootScene
lazy from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

LENGTHS = {"apex": (1_500, 15_000), "roots": (150, 1_500)}
PERIOD_FRAMES = 150
SCAN_SIZE, SEED = (320, 480), 160 + 70j


def draw_clip(directory: Path, frames: int) -> list[str]:
    """Write a 320 x 240 clip of one oscillating shoot, and return its command-line arguments."""

    scene, path = (
        ShootScene((SyntheticPlant(340 + 380j, period=PERIOD_FRAMES, seed=3),), zoom=0.5),
        directory / f"{frames}.mp4",
    )
    if not path.exists():
        cycle = [scene.render_frame(frame) for frame in range(PERIOD_FRAMES)]
        write_video(path, (cycle[frame % PERIOD_FRAMES] for frame in range(frames)), fast=True)
    tip = scene.compute_tip(0, 0)
    return [str(path), f"--point={tip.real:.1f},{tip.imag:.1f}", "--interval=30s"]


def draw_scans(directory: Path, scans: int) -> list[str]:
    """Write `scans` images of one seedling over ten days, and return their command-line arguments."""
    scene, path = RootScene((SEED,), SCAN_SIZE, scans), directory / str(scans)
    if not path.exists():
        path.mkdir()
        for scan in range(scans):
            capture_time = datetime(2025, 3, 3) + timedelta(days=10) * scan / scans
            cv2.imwrite(str(path / f"{capture_time:%Y%m%d%H%M%S}.jpg"), scene.render_scan(scan))
    return [str(path), f"--source={SEED.real:g},{SEED.imag:g}"]


def measure_command(kind: str, length: int, directory: Path) -> None:
    # A child's peak memory starts from its parent's, so this process imports and draws nothing itself.
    with ProcessPoolExecutor(1) as pool:
        arguments = pool.submit(draw_clip if kind == "apex" else draw_scans, directory, length).result()
    out = directory / f"{kind}-{length}"
    command = [str(Path(sys.executable).with_name("plantweb")), "track", kind, *arguments, "--mm-per-px=0.2"]
    one_thread = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    process = subprocess.Popen([*command, f"--out={out}"], stdout=subprocess.DEVNULL, env=os.environ | one_thread)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"plantweb track {kind} failed.")
    with (out / "tracks.csv").open(encoding="utf-8-sig") as file:
        tracks = [row["track"] for row in csv.DictReader(file) if row["status"] == "tracked"]
    cpu_s, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{kind:5} {length:6,} frames: {cpu_s:6.1f} s of CPU, {1000 * cpu_s / length:5.1f} ms a frame, "
        f"peak {peak_mb:4.0f} MB; {len(set(tracks))} tracks, {len(tracks):,} points tracked",
        flush=True,
    )


def main(selected_kind: str = "both", input_directory: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        (directory := Path(input_directory or temporary_directory)).mkdir(parents=True, exist_ok=True)
        for kind in LENGTHS if selected_kind == "both" else [selected_kind]:
            for length in LENGTHS[kind]:
                measure_command(kind, length, directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
