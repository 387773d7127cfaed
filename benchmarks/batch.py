"""Time a batch's overhead beyond tracking: python benchmarks/batch.py [RECORDINGS [TRACKED]]

TRACKED synthetic clips (default 10) are tracked one by one, then as a batch, then as a batch of twice the size, so
that the difference excludes start-up. That library is then filled to RECORDINGS (default 1000) with copies, and the
command is run on it. CPU time includes the workers'.
"""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import plantweb
from plantweb.batch.merge import AppliedBatchSettings
from plantweb.batch.summary import ensure_batch_summary
from plantweb.files.random_ids import generate_id
from plantweb.library.service import Library
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.linked_sources import compute_source_fingerprint
from plantweb.library.storage.results import get_result_path
from plantweb.media.encoding import write_video
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

FRAME_COUNT = 60
SCENE = ShootScene((SyntheticPlant(320 + 380j, seed=3, period=40),))
TIP = SCENE.compute_tip(0, 0)


def get_cpu_time_s() -> float:
    """Return the CPU time of this process and its finished children."""
    return sum(sum(resource.getrusage(scope)[:2]) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


@contextlib.contextmanager
def measure_time(label: str, count: int) -> Iterator[None]:
    """Print the block's wall and CPU time, and its CPU time for each of `count` items."""
    start_s, start_cpu_s = time.perf_counter(), get_cpu_time_s()
    yield
    wall_s, cpu = time.perf_counter() - start_s, get_cpu_time_s() - start_cpu_s
    print(f"{label:<44}{wall_s:7.1f} s{cpu:7.1f} s of CPU{1000 * cpu / count:7.0f} ms of CPU each", flush=True)


def run_batch_command(count: int, out: str, mm_per_px: str = "0.25") -> str:
    """Run `plantweb batch` on the first `count` clips, and return its output."""
    rows = (f"{number}.mp4,{TIP.real},{TIP.imag}\n" for number in range(count))
    Path("plan.csv").write_text("recording,x_px,y_px\n" + "".join(rows))
    options = ["--kind", "shoots", "--mm-per-px", mm_per_px, "--interval", "2min", "--out", out]
    command = [sys.executable, "-c", "import sys, plantweb.cli; sys.exit(plantweb.cli.main())", "batch", "plan.csv"]
    return subprocess.check_output(command + options, text=True)


def fill_library(library: Library, numbers: range) -> None:
    """Add copies of one tracked recording, with its result and its summary file."""
    template = library.list_recordings()[0]
    settings, summary = AppliedBatchSettings.read(template), ensure_batch_summary(library, template.id)
    assert settings
    for path in (Path(f"{number}.mp4").resolve() for number in numbers):
        setup, clip = replace(template.setup, name=path.name), replace(template.clip, sha256=path.name)
        copy, key = (
            library.recording_store.insert_linked(generate_id(), path, compute_source_fingerprint(path), clip, setup),
            compute_tracking_key(clip, setup),
        )
        shutil.copyfile(get_result_path(template, settings.key), get_result_path(copy, key))
        library.result_store.attach_cached_result(copy)
        replace(settings, setup=setup, key=key).write(copy)
        shutil.copyfile(summary, SummaryFile(copy, library.get_revision(copy.id)).path)


def main(count: int = 1000, tracked_count: int = 10) -> None:
    write_video(Path("0.mp4"), map(SCENE.render_frame, range(FRAME_COUNT)))
    for number in range(1, count):
        os.link("0.mp4", f"{number}.mp4")

    def track_clip() -> None:
        plantweb.track_apex("0.mp4", [(TIP.real, TIP.imag)], mm_per_px=0.25, interval="2min")

    track_clip()
    with measure_time(f"{tracked_count} calls of track_apex, warm", tracked_count):
        for _ in range(tracked_count):
            track_clip()
    for size in (tracked_count, 2 * tracked_count):
        with measure_time(f"A batch of {size}", size):
            run_batch_command(size, f"out-{size}")
    with measure_time(f"Another scale for those {size}", size):
        run_batch_command(size, f"out-{size}", "0.3")
    with contextlib.closing(Library(Path(f"out-{size}"))) as library:
        fill_library(library, range(size, count))
    with measure_time(f"Skipping {count}, with the tables", count):
        output = run_batch_command(count, f"out-{size}", "0.3")
    assert f"{count} skipped." in output, output[-200:]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main(*map(int, sys.argv[1:]))
