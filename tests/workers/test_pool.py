import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import psutil
import pytest

from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.process import DEFAULT_WORKER_COMMAND, CallCanceledError, WorkerCrashError
from plantweb.workers.task_queue import Task


@pytest.fixture
def start_pool():
    with ExitStack() as stack:

        def start_with_settings(**settings):
            pool = stack.enter_context(closing(ProcessPool(PoolSettings(**settings))))
            pool.start(DEFAULT_WORKER_COMMAND)
            return pool

        yield start_with_settings


def test_call_runs_in_calling_process_until_start():
    assert ProcessPool(PoolSettings()).call(os.getpid) == os.getpid()


def test_tasks_start_round_robin_by_owner_then_by_priority(wait_until):
    tasks = {name: Task(owner=name[:3], priority=1) for name in ("ada 1", "ada 2", "ada 3", "ben 1", "ben 2")}
    tasks |= {"last": Task(owner="ben", priority=2), "urgent": Task(owner="ben", priority=0)}
    expected_names, started_names = ["ada 1", "urgent", "ada 2", "ben 1", "ben 2", "last"], []
    with closing(ProcessPool(PoolSettings())) as pool:
        for name, task in tasks.items():
            pool.submit(task, partial(started_names.append, name))
        pool.cancel(tasks["ada 3"])
        assert pool.list_waiting_tasks() == [tasks[name] for name in expected_names]
        pool.start(DEFAULT_WORKER_COMMAND)
        wait_until(lambda: "last" in started_names)
    assert started_names == expected_names


def test_idle_timeout_spares_keep_alive_count_processes(start_pool, wait_until):
    pool = start_pool(size=2, idle_timeout_s=0.1, keep_alive_count=1)
    barrier, pids = threading.Barrier(2, timeout=120), []

    def record_pid(task):
        pids.append(task.call(os.getpid))
        barrier.wait()

    for task in (Task(), Task()):
        pool.submit(task, partial(record_pid, task))
    wait_until(lambda: len(set(pids)) == 2 and sum(map(psutil.pid_exists, pids)) == 1)
    assert pool.call(os.getpid) in pids


def test_call_prefers_process_with_same_affinity_key(start_pool):
    pool = start_pool(size=2)
    with pool._acquire_worker(Task()):
        second_pid = pool.call(os.getpid, affinity_key="second")
    with pool._acquire_worker(Task()):
        first_pid = pool.call(os.getpid, affinity_key="first")
    assert first_pid != second_pid
    assert [pool.call(os.getpid, affinity_key=key) for key in ("second", "first")] == [second_pid, first_pid]


def test_hang_left_by_another_affinity_key_is_retried(start_pool):
    pool = start_pool()
    pool.call(exec, "import os, time; os.getcwd = lambda: time.sleep(3600)", affinity_key="other")
    (worker,) = pool._workers
    worker.process.stall_timeout_s = 5  # the new process has to start within it
    assert pool.call(eval, "__import__('os').getcwd()", affinity_key="this") == str(Path.cwd())


def test_warm_up_runs_at_start_and_after_crash(start_pool, wait_until, tmp_path):
    marker = tmp_path / "warm"
    pool = start_pool(size=2, warm_up=marker.touch)
    wait_until(marker.exists)
    marker.unlink()
    with pytest.raises(WorkerCrashError):
        pool.call(os._exit, 9)
    wait_until(marker.exists)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has priority classes")
def test_worker_has_configured_niceness(start_pool):
    assert start_pool(niceness=4).call(os.nice, 0) == min(os.nice(0) + 4, 19)


def test_close_cancels_running_and_waiting_calls(start_pool, wait_until, tmp_path):
    pool, marker = start_pool(), tmp_path / "running"
    script = f"import time; open({str(marker)!r}, 'w').close(); time.sleep(600)"
    with ThreadPoolExecutor(2) as threads:
        futures = [threads.submit(pool.call, exec, script) for _ in range(2)]
        wait_until(lambda: marker.exists() and pool.list_blocked_tasks())
        pool.close()
        assert [type(future.exception(120)) for future in futures] == [CallCanceledError] * 2
