"""Run a batch's tasks in worker processes on this computer."""

from plantweb.batch.executor import execute_in_pool, start_batch_pool
from plantweb.text import format_noun_count
from plantweb.workers.resources import count_cores_within_quota, get_available_memory_bytes

# Tracking peaks at 0.5 to 0.7 GB on full-HD video and on scans of 63 megapixels, whatever their length.
MEMORY_PER_WORKER_BYTES = 10**9


class LocalExecutor:
    """A `BatchExecutor` with `worker_count` workers, or by default one per core as far as the free memory allows."""

    def __init__(self, recording_count: int, worker_count: int | None) -> None:
        core_count = count_cores_within_quota()
        default_worker_count = min(core_count, get_available_memory_bytes() // MEMORY_PER_WORKER_BYTES)
        self._worker_count = max(1, min(recording_count, worker_count or default_worker_count))
        self.description = format_noun_count(self._worker_count, "worker")
        self._pool = start_batch_pool(
            threads_per_worker=1 if worker_count else max(1, core_count // self._worker_count)
        )

    def has_capacity(self, running_count: int) -> bool:
        """Return whether a worker and its memory are free. One recording may always run."""
        return not running_count or (
            running_count < self._worker_count and get_available_memory_bytes() >= MEMORY_PER_WORKER_BYTES
        )

    def execute_task(self, pickled_task: bytes, stall_timeout_s: float) -> bytes:
        """Run the task in a worker process, as `execute_in_pool` does."""
        return execute_in_pool(self._pool, pickled_task, stall_timeout_s)

    def stop_idle_workers(self) -> None:
        """Kill the idle processes."""
        self._pool.stop_idle_workers()

    def close(self) -> None:
        """Kill all processes."""
        self._pool.close()
