"""Timing, budgets and Markdown tables for speed.py."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

HELP_S, SERVER_S, DOWNLOAD_S = 0.5, 4.0, 3.0
PAGE_S = {False: 0.5, True: 1.5}  # of a page change or a correction, by whether the input is large
BACKGROUND_NICENESS = 19  # of the server's processes that nobody waits for; their time is left out
# The columns of the summary, by interface and feature.
SUMMARY = {
    ("app", "upload"): "Upload",
    ("app", "tracking"): "Track",
    ("app", "preview"): "Preview",
    ("app", "page"): "Page",
    ("app", "correction"): "Correction",
    ("app", "download"): "Download",
    ("command", "tracking"): "Command: track",
    ("command", "download"): "Command: export",
    ("API", "tracking"): "API: track",
    ("API", "download"): "API: export",
}


class Row(NamedTuple):
    case: str
    interface: str
    feature: str
    label: str
    wall_s: float
    cpu_s: float
    browser_s: float
    budget_s: float | None

    @property
    def missed(self) -> bool:
        return self.budget_s is not None and self.wall_s > self.budget_s

    @property
    def wall(self) -> str:
        return f"**{self.wall_s:.2f}**" if self.missed else f"{self.wall_s:.2f}"

    def format_line(self) -> str:
        cpu, browser = f"{self.cpu_s:.2f}", f"{self.browser_s:.2f}" * (self.interface == "app")
        budget = "" if self.budget_s is None else f"{self.budget_s:g}{' MISSED' * self.missed}"
        return _format_row(self.case, self.interface, self.label, self.wall, cpu, browser, budget)


class TimingReport:
    """Prints each row as soon as it is timed."""

    def __init__(self) -> None:
        self.case, self.large = "", False
        self.server: psutil.Process | None = None
        self._rows: list[Row] = []
        print(_HEADER, flush=True)

    @contextmanager
    def measure(
        self, interface: str, feature: str, label: str, budget_s: float | None = None, count: int = 1
    ) -> Iterator:
        """Time a block that repeats an operation `count` times. Some features have a default `budget_s`."""
        default_budgets = {"page": PAGE_S[self.large], "correction": PAGE_S[self.large], "download": DOWNLOAD_S}
        before, own = self._sample_child_cpu_s(), _get_own_cpu_s()
        start = time.perf_counter()
        yield
        wall_s, own = time.perf_counter() - start, _get_own_cpu_s() - own
        cpu_used_s = {True: 0.0, False: 0.0}
        for (pid, serving), seconds in self._sample_child_cpu_s().items():
            cpu_used_s[serving] += seconds - before.get((pid, serving), 0)
        times = (
            seconds / count for seconds in (wall_s, cpu_used_s[True] if interface == "app" else own, cpu_used_s[False])
        )
        self._rows.append(
            row := Row(self.case, interface, feature, label, *times, budget_s or default_budgets.get(feature))
        )
        print(row.format_line(), flush=True)

    def _sample_child_cpu_s(self) -> dict[tuple[int, bool], float]:
        """The CPU time of each process that this one has started, by its id and whether it is the server's."""
        seconds, this_process = {}, psutil.Process()
        serving = {self.server, *self.server.children()} if self.server else set()
        for process in this_process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.nice() < min(this_process.nice() + BACKGROUND_NICENESS, BACKGROUND_NICENESS):
                    seconds[process.pid, process in serving] = sum(process.cpu_times()[:2])
        return seconds

    def print_summary(self) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        print(f"\nThe slowest of each kind, in seconds of wall time on {cores} cores. Bold is over its budget.\n")
        print(_format_header("Input", *SUMMARY.values()))
        for case in dict.fromkeys(row.case for row in self._rows if row.feature != "start"):
            kinds = ([row for row in self._rows if row[:3] == (case, *column)] for column in SUMMARY)
            print(_format_row(case, *(max(rows, key=lambda row: row.wall_s).wall if rows else "" for rows in kinds)))
        budgeted = [row for row in self._rows if row.budget_s]
        print(f"\nStarting, and the {sum(row.missed for row in budgeted)} misses among {len(budgeted)} budgets:\n")
        print(_HEADER, *(row.format_line() for row in self._rows if row.missed or row.feature == "start"), sep="\n")


def _get_own_cpu_s() -> float:
    """Return the CPU time of this process and its finished children."""
    return sum(os.times()[:4])


def _format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _format_header(*names: str) -> str:
    return f"{_format_row(*names)}\n|{'---|' * len(names)}"


_HEADER = _format_header("Input", "Through", "What", "Wall (s)", "CPU (s)", "Chromium's CPU (s)", "Budget (s)")
