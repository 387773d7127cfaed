"""The batch executors, with real processes: crashes, hangs, Ctrl+C, a kill, and a Dask cluster on loopback."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import plantweb
from plantweb.batch import dask_executor
from plantweb.batch import executor as batch_executor
from plantweb.batch.dask_executor import DaskExecutor, get_software_versions
from plantweb.batch.local_executor import LocalExecutor
from plantweb.cli import main
from plantweb.diagnostics import WorkerError
from plantweb.model.recording import Setup
from plantweb.workers import resources
lazy from plantweb.batch.tasks import inspect_batch_recording

FAULTY_WORKER_COMMAND = (sys.executable, str(Path(__file__).with_name("faulty_worker.py")))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def has_exited(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_batch_retries_crash_once_and_fails_only_that_recording(manifest_path, monkeypatch):
    monkeypatch.setattr(batch_executor, "DEFAULT_WORKER_COMMAND", FAULTY_WORKER_COMMAND)
    Path("in/a.crash").touch()
    Path("in/b.once").touch()
    result = plantweb.track_batch(manifest_path, out="out", workers=2)
    assert result.recordings.state.tolist() == ["failed", "tracked", "tracked"]
    assert "crashed its worker twice" in result.failures.note[0]
    assert "The process exited with status 11." in result.failures.note[0]
    assert Path("out/plantweb.log").read_text().count("exited with status 11") == 2
    assert not [child for child in psutil.Process().children() if FAULTY_WORKER_COMMAND[1] in child.cmdline()]


def test_batch_logs_a_bug_once_and_retries_it_in_the_next_run(manifest_path, monkeypatch, capsys):
    monkeypatch.setattr(batch_executor, "DEFAULT_WORKER_COMMAND", FAULTY_WORKER_COMMAND)
    Path("in/a.bug").touch()
    Path("in/b.memory").touch()
    assert main(["batch", str(manifest_path), "--out", "out", "--workers", "1"]) == 1
    log_path = Path("out/plantweb.log").resolve()
    bug, memory = capsys.readouterr().err.splitlines()
    assert bug.endswith(f"This is a fault in plantweb, not in your file (TypeError). The details are in {log_path}.")
    assert "ran out of memory" in memory
    log = log_path.read_text()
    assert log.count("TypeError: injected bug") == 1 and "in read_metadata_or_fail" in log
    assert log.count("ran out of memory") == 2
    Path("in/a.bug").unlink()
    Path("in/b.memory").unlink()
    assert plantweb.track_batch(manifest_path, out="out").recordings.state.tolist() == ["tracked", "tracked", "skipped"]


def test_local_executor_reuses_worker_and_kills_it_when_hung(manifest_path, monkeypatch):

    def pickle_task(name):
        return pickle.dumps(partial(inspect_batch_recording, manifest_path.with_name(name), "", Setup(), ()))

    monkeypatch.setattr(batch_executor, "DEFAULT_WORKER_COMMAND", FAULTY_WORKER_COMMAND)
    Path("in/a.hang").touch()
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")  # as in a Dask worker
    executor = LocalExecutor(recording_count=2, worker_count=1)
    assert "changed while it was being read" in str(pickle.loads(executor.execute_task(pickle_task("b.mp4"), 120)))
    (worker,) = (child for child in psutil.Process().children() if FAULTY_WORKER_COMMAND[1] in child.cmdline())
    assert worker.environ()["OMP_NUM_THREADS"] == worker.environ()["PLANTWEB_THREADS"] == "1"
    assert "MALLOC_TRIM_THRESHOLD_" not in worker.environ()
    with pytest.raises(plantweb.InputError, match="no progress for 1 s"):
        executor.execute_task(pickle_task("a.mp4"), 1)
    assert has_exited(worker.pid)


@pytest.mark.parametrize(("signal_number", "expected_status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_interrupted_batch_loses_only_running_recordings(manifest_path, executed_tasks, signal_number, expected_status):
    Path("in/b.hang").touch()
    script = f"""import signal, sys, plantweb.batch.executor, plantweb.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
plantweb.batch.executor.DEFAULT_WORKER_COMMAND = {FAULTY_WORKER_COMMAND}
sys.exit(plantweb.cli.main())"""
    with subprocess.Popen(
        [sys.executable, "-c", script, "batch", manifest_path, "--out", "out", "--workers", "1"]
    ) as batch:
        try:
            worker = int(wait_until(lambda: Path("in/b.pid").exists() and Path("in/b.pid").read_text()))
            batch.send_signal(signal_number)
            assert batch.wait(120) == expected_status
        finally:
            batch.kill()
    wait_until(lambda: has_exited(worker))
    assert plantweb.track_batch(manifest_path, out="out").recordings.state.tolist() == ["skipped", "tracked", "tracked"]


def test_local_executor_fits_workers_to_cores_and_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "PROCESS_CGROUP_FILE", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    memory = SimpleNamespace(available=3.5e9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=int(memory.available)))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    executor = LocalExecutor(1000, None)
    assert [executor.has_capacity(running) for running in (2, 3)] == [True, False]
    memory.available = 0.5e9
    assert [executor.has_capacity(running) for running in (0, 1)] == [True, False]
    memory.available = 64e9
    assert LocalExecutor(1000, None).description == "8 workers"
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job").mkdir()
    for quota, expected_description in (("250000", "3 workers"), ("max", "8 workers")):
        (tmp_path / "job/cpu.max").write_text(f"{quota} 100000\n")
        assert LocalExecutor(1000, None).description == expected_description
    (tmp_path / "job/memory.max").write_text("6000000000\n")
    (tmp_path / "job/memory.stat").write_text("anon 500000000\nfile 5000000000\n")
    assert LocalExecutor(1000, None).description == "5 workers"


def test_missing_dask_error_gives_install_command(manifest_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(plantweb.InputError, match=r"pip install 'dask\[distributed\]'"):
        plantweb.track_batch(manifest_path, out="out", scheduler=f"unix://{manifest_path}.socket")


@pytest.fixture
def dask_cluster(tmp_path):
    """A scheduler's address, and the nannies of its two workers, whose own processes are daemonic."""
    processes, scheduler_file = [], tmp_path / "scheduler.json"

    def start_dask_process(*arguments):
        loopback_options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", *arguments, *loopback_options, "--scheduler-file", scheduler_file]
        processes.append(psutil.Popen(command, env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}))

    def read_address():
        with suppress(OSError, ValueError):
            return json.loads(scheduler_file.read_text())["address"]

    try:
        start_dask_process("scheduler", "--port", "0")
        for _ in range(2):
            start_dask_process("worker", "--nthreads", "1")
        yield wait_until(read_address), processes[1:]
    finally:
        for process in processes:
            kill_process_tree(process)


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def test_cluster_that_loses_worker_matches_local_results(manifest_path, dask_cluster, executed_tasks, monkeypatch):
    from distributed import Client

    address, nannies = dask_cluster
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, 120)
        pids = client.run(os.getpid)

        with pytest.raises(plantweb.InputError, match=r"The worker at \S+ cannot read /nowhere/a.mp4"):
            DaskExecutor(address, ["/nowhere/a.mp4"], 60)
        with monkeypatch.context() as patch, pytest.raises(plantweb.InputError, match=r"where this computer has 99"):
            patch.setitem(get_software_versions(), "plantweb", "99")
            plantweb.track_batch(manifest_path, out="cluster", scheduler=address)
        assert not Path("cluster").exists()

        with ThreadPoolExecutor(1) as pool:
            batch = pool.submit(plantweb.track_batch, manifest_path, out="cluster", scheduler=address)
            # A Dask worker starts a process only inside a task, and it loads for far longer than one poll takes.
            busy = wait_until(
                lambda: batch.done() or [worker for worker, pid in pids.items() if psutil.Process(pid).children()]
            )
            assert not batch.done(), batch.result()
            kill_process_tree(next(nanny for nanny in nannies if nanny.pid == psutil.Process(pids[busy[0]]).ppid()))
            assert batch.result(120).recordings.state.tolist() == ["tracked"] * 3
        (removal,) = (event for _, event in client.get_events(busy[0]) if event["action"] == "remove-worker")
        assert removal["processing-tasks"] and not executed_tasks

    plantweb.track_batch(manifest_path, out="local")
    for name in ("local", "cluster"):
        plantweb.export(None, "tracks.csv", data=name, out=name)
    for table in ("summary.csv", "shoots-tracks.csv"):
        local_rows, cluster_rows = (
            pd.read_csv(Path(name, table)).drop(columns="recording_id") for name in ("local", "cluster")
        )
        local_rows, cluster_rows = (
            rows.sort_values("recording", kind="stable", ignore_index=True) for rows in (local_rows, cluster_rows)
        )
        pd.testing.assert_frame_equal(local_rows, cluster_rows, check_exact=True)


def test_dask_executor_rejects_worker_without_plantweb(dask_cluster):
    from distributed import Client

    address, _ = dask_cluster
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, 120)
        client.run(exec, "import sys; sys.modules['plantweb.batch.dask_executor'] = None", {})
    with pytest.raises(plantweb.InputError, match=r"The worker at \S+ cannot run plantweb .*ModuleNotFoundError"):
        DaskExecutor(address, [], 60)


@pytest.fixture
def echo_cluster(monkeypatch):
    """A cluster within this process, and an executor on it that returns each task as its result."""
    from distributed import LocalCluster

    monkeypatch.setattr(dask_executor, "execute_in_pool", lambda pool, pickled_task, stall_timeout_s: pickled_task)
    loopback_options = {
        "processes": False,
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=1, host="127.0.0.1", protocol="tcp", **loopback_options) as cluster,
        closing(DaskExecutor(cluster.scheduler_address, [], 60)) as executor,
    ):
        yield cluster, executor


def test_dask_executor_does_not_hang_when_fetching_result_fails(echo_cluster, monkeypatch):
    """This happens when a worker dies with the result, and the retry fails."""

    async def gather(*_):
        raise plantweb.InputError("The retry failed.")

    _, executor = echo_cluster
    assert executor.execute_task(b"task", 60) == b"task"
    monkeypatch.setattr("distributed.Client._gather", gather)
    with ThreadPoolExecutor(1) as pool, closing(executor):
        assert "retry failed" in str(pool.submit(executor.execute_task, b"task", 60).exception(120))


def test_cluster_returns_a_bug_instead_of_stopping_the_batch(echo_cluster, monkeypatch):
    monkeypatch.setattr(dask_executor, "execute_in_pool", lambda pool, pickled_task, stall_timeout_s: 1 / 0)
    _, executor = echo_cluster
    error = pickle.loads(executor.execute_task(b"task", 60))
    assert isinstance(error, WorkerError) and str(error) == "ZeroDivisionError"


def test_dask_executor_close_does_not_wait_for_lost_scheduler(echo_cluster, monkeypatch):
    (cluster, executor), run_calls = echo_cluster, []
    monkeypatch.setattr(executor._client, "run", lambda *arguments, **options: run_calls.append(arguments))
    cluster.close()
    wait_until(lambda: executor._client.status != "running")
    executor.close()
    assert not run_calls


def test_dask_executor_imports_no_heavy_library():
    """Dask's scheduler and workers import it, and each worker process imports its entry point."""
    script = """import sys, plantweb.batch.dask_executor, plantweb.workers.main
print(*{"av", "cv2", "numpy", "pandas", "scipy", "torch"} & sys.modules.keys())"""
    assert not subprocess.check_output([sys.executable, "-c", script]).split()
