"""The entry point of every worker process: execute the parent's requests, one at a time."""

import faulthandler
import importlib
import pickle
import queue
import sys
import time

from plantweb.diagnostics import capture_error
from plantweb.workers.heartbeat import heartbeat_listeners
from plantweb.workers.ipc import CANCEL_REQUEST, ParentPipe
from plantweb.workers.process import CallCanceledError

PROGRESS_REPORT_INTERVAL_S = 0.1  # smooth for a progress bar, and no load on the server


class _RequestHandler:
    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._cancel_requested = False
        self._latest_progress: tuple[int, int] | None = None
        self._last_report_time_s = 0.0
        self._parent_pipe = ParentPipe(self._receive_request)

    def handle_next_request(self) -> None:
        """Wait for a request, make the call, and send its result or exception."""
        request = self._requests.get()
        try:
            function, arguments, with_progress = pickle.loads(request)
            result = function(*arguments, self._update_progress) if with_progress else function(*arguments)
            self._latest_progress = None
            self._parent_pipe.send(("returned", result))
        except Exception as error:
            self._latest_progress = None
            self._parent_pipe.send(("raised", capture_error(error)))

    def send_progress(self) -> None:
        """Send the latest progress, at most once in `PROGRESS_REPORT_INTERVAL_S`. It resets the parent's watchdog."""
        if time.monotonic() - self._last_report_time_s >= PROGRESS_REPORT_INTERVAL_S:
            self._last_report_time_s = time.monotonic()
            self._parent_pipe.send(("progress", self._latest_progress))

    def _receive_request(self, request: bytes) -> None:
        self._cancel_requested = request == CANCEL_REQUEST
        if request != CANCEL_REQUEST:
            self._requests.put(request)

    def _update_progress(self, done: int, total: int) -> None:
        if self._cancel_requested:
            raise CallCanceledError
        self._latest_progress = int(done), int(total)
        self.send_progress()


def main() -> None:
    """Serve requests until the parent closes the pipe."""
    faulthandler.enable()
    if sys.platform == "win32":
        # Loading NumPy's and SciPy's BLAS deadlocks while another thread is blocked on standard input:
        # https://github.com/numpy/numpy/issues/24290
        importlib.import_module("scipy.linalg")
    handler = _RequestHandler()
    heartbeat_listeners.append(handler.send_progress)
    while True:
        handler.handle_next_request()


if __name__ == "__main__":
    main()
