"""Detect a hung worker process. `WorkerProcess` kills one whose stall time exceeds its timeout."""

from contextlib import suppress

import psutil

WATCHDOG_INTERVAL_S = 0.25


class Watchdog:
    """Measures the time that a process spends computing or blocked, but not the time that it waits for a core."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._stalled_s = 0.0
        self._cpu_s = 0.0

    def update_stall_time(self) -> float:
        """Add the last `WATCHDOG_INTERVAL_S`, and return the total in seconds."""
        with suppress(psutil.Error):  # the process has exited, which its pipe is about to show
            cpu_s = sum(psutil.Process(self._pid).cpu_times()[:2])
            used_cpu_s = cpu_s - (self._cpu_s or cpu_s)
            # No CPU time means blocked. Several threads use more CPU time than the interval has.
            self._stalled_s += min(used_cpu_s, WATCHDOG_INTERVAL_S) or WATCHDOG_INTERVAL_S
            self._cpu_s = cpu_s
        return self._stalled_s
