"""Thread counts and a threaded `map`, for work in NumPy, Arrow or zlib, which release the GIL."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_MAX_POOL_THREADS = 4  # more would only wait for the GIL


def count_available_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def get_thread_limit() -> int:
    """Return the maximum number of threads for one job, from PLANTWEB_THREADS, or 0 if there is no limit."""
    limit_text = os.getenv("PLANTWEB_THREADS", "")
    return int(limit_text) if limit_text.isdecimal() else 0


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on a thread pool that computes one result per thread ahead of the consumer."""
    thread_count = min(get_thread_limit() or count_available_cores(), _MAX_POOL_THREADS)
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=thread_count)
