"""The cores and memory available to this process, within the limits of its container or cluster job."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from plantweb.workers.threads import count_available_cores

PROCESS_CGROUP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def count_cores_within_quota() -> int:
    """Return the number of cores that this process may use, capped by the CPU quota of its cgroups."""
    core_counts = [count_available_cores()]
    for cgroup in _list_cgroup_directories():
        with suppress(OSError, ValueError):
            quota, period = map(int, (cgroup / "cpu.max").read_text().split())
            core_counts.append(math.ceil(quota / period))
    return min(core_counts)


def get_available_memory_bytes() -> int:
    """Return the machine's available memory, capped by what the memory limits of this process's cgroups leave."""
    available_bytes = [psutil.virtual_memory().available]
    for cgroup in _list_cgroup_directories():
        with suppress(OSError, ValueError, KeyError):
            anonymous_bytes = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())["anon"]
            available_bytes.append(int((cgroup / "memory.max").read_text()) - int(anonymous_bytes))
    return min(available_bytes)


def _list_cgroup_directories() -> list[Path]:
    """Return this process's cgroup (v2) and its ancestors. The file of an unset limit is missing or holds "max"."""
    try:
        own_cgroup = Path(PROCESS_CGROUP_FILE.read_text().rpartition("0::/")[2].strip())
    except OSError:
        return []
    return [CGROUP_ROOT / cgroup for cgroup in (own_cgroup, *own_cgroup.parents)]
