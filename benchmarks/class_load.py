"""Time a class that uploads simultaneously: python benchmarks/class_load.py [--students N] [--clips DIRECTORY]

Each student joins `plantweb serve --class` on loopback, uploads a distinct clip, accepts the proposed tip or marks
it, presses Track, and then alternates between review and metrics until the last student has a result. The server and
the students share two cores. Linux only.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from class_clips import compute_initial_tip, write_clip
from class_student import HOST, Student, Timings

SAMPLE_INTERVAL_S = 0.5
RESAMPLE_GROWTH_FACTOR = 1.01  # reading PSS is slow, so it is read only when RSS has grown by this factor
# The server's processes, by their niceness relative to it.
ROLES = {0: "server", 1: "upload checks and previews", 4: "tracking and tips", 19: "previews in the background"}


class ResourceMonitor:
    """The CPU time and memory of a server and its processes. Shared pages count once (proportional set size)."""

    def __init__(self, pid: int) -> None:
        self._server = psutil.Process(pid)
        self._cpu_s: dict[int, tuple[str, float]] = {}
        self.peak_bytes = self.peak_resident_bytes = self._resident_at_last_pss = 0

    def sample(self) -> None:
        resident, processes = 0, [self._server, *self._server.children()]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                role = ROLES.get(process.nice() - self._server.nice(), "other")
                self._cpu_s[process.pid] = role, sum(process.cpu_times()[:2])
                resident += process.memory_info().rss
        if resident > RESAMPLE_GROWTH_FACTOR * self._resident_at_last_pss:
            with suppress(psutil.NoSuchProcess):
                self.peak_bytes = max(self.peak_bytes, sum(each.memory_full_info().pss for each in processes))
                self._resident_at_last_pss = resident
        self.peak_resident_bytes = max(self.peak_resident_bytes, resident)

    def get_cpu_s_by_role(self) -> dict[str, float]:
        self.sample()
        return {role: sum(s for each, s in self._cpu_s.values() if each == role) for role in (*ROLES.values(), "other")}

    def wait_until_idle(self) -> None:
        """Wait until the server has finished starting and uses no CPU time."""
        before = -1.0
        while (now := sum(self.get_cpu_s_by_role().values())) - before > 0.01:
            before = now
            time.sleep(2)


def generate_clips(directory: Path, count: int) -> list[Path]:
    """Return the paths of `count` clips in `directory`, generating those that are missing."""
    directory.mkdir(exist_ok=True)
    paths = [directory / f"clip-{number}.mp4" for number in range(count)]
    missing = [(number, path) for number, path in enumerate(paths) if not path.exists()]
    with ProcessPoolExecutor() as pool:
        for future in [pool.submit(write_clip, *each) for each in missing]:
            future.result()
    return paths


def run_class(port: int, code: str, clips: list[Path], monitor: ResourceMonitor) -> None:
    """Run one simulated student per clip, and print response times, CPU time and peak memory."""
    timings: Timings = defaultdict(list)
    students, results = [Student(port, timings) for _ in clips], [threading.Event() for _ in clips]
    finished, first_s = threading.Event(), None
    cpu_before, client_cpu_before_s, start = monitor.get_cpu_s_by_role(), time.process_time(), time.perf_counter()
    with ThreadPoolExecutor(len(clips)) as pool:
        sessions = [
            pool.submit(
                student.run_session, code, f"Student {number + 1}", clip, compute_initial_tip(number), result, finished
            )
            for number, (student, clip, result) in enumerate(zip(students, clips, results, strict=True))
        ]
        while not all(result.is_set() or session.done() for result, session in zip(results, sessions, strict=True)):
            time.sleep(SAMPLE_INTERVAL_S)
            monitor.sample()
            first_s = first_s or (any(result.is_set() for result in results) and time.perf_counter() - start)
        last_s, cpu_s = time.perf_counter() - start, monitor.get_cpu_s_by_role()
        cpu_used_s = {role: cpu_s[role] - cpu_before[role] for role in cpu_s} | {
            "students": time.process_time() - client_cpu_before_s
        }
        finished.set()
        for session in sessions:
            session.result()
    monitor.sample()

    pages = [seconds for name, times in timings.items() if name.startswith("page") for seconds in times]
    print(f"{len(clips)} students, with clips of {np.mean([clip.stat().st_size for clip in clips]) / 1e6:.0f} MB")
    print(f"Last result after   {last_s:6.0f} s   (target 300; the first after {first_s:.0f} s)")
    print(f"Pages, 95% within   {np.percentile(pages, 95):6.2f} s   (target 1; {len(pages)} page runs)")
    resident_note = f"{monitor.peak_resident_bytes / 1e9:.2f} if shared pages count in every process"
    print(f"Peak memory         {monitor.peak_bytes / 1e9:6.2f} GB  (target 3; {resident_note})")
    print(f"Tips were proposed to {sum(student.proposed for student in students)}; the others marked their own.")
    print(f"\n{'Response times, in s':28}{'count':>7}{'median':>8}{'95%':>8}{'worst':>8}")
    for name, times in sorted(timings.items()):
        print(f"{name:28}{len(times):7}" + "".join(f"{value:8.2f}" for value in np.percentile(times, (50, 95, 100))))
    print(f"\n{'CPU time to the last result':28}{'s':>7}{'each':>8}")
    for role, seconds in (cpu_used_s | {"all": sum(cpu_used_s.values())}).items():
        print(f"{role:28}{seconds:7.1f}{seconds / len(clips):8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=30)
    parser.add_argument("--clips", type=Path, help="a directory that retains the generated clips for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        clips = generate_clips(options.clips or Path(temporary_directory, "clips"), options.students)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        plantweb = Path(sys.executable).with_name("plantweb")
        command = [plantweb, "serve", "--class", "--host", HOST, "--data", Path(temporary_directory, "library")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
            try:
                port = int(re.search(r":(\d+)", server.stdout.readline())[1])
                code = next(line for line in server.stdout if line.startswith("Class code:")).partition(":")[2]
                (monitor := ResourceMonitor(server.pid)).wait_until_idle()
                run_class(port, code.strip(), clips, monitor)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
