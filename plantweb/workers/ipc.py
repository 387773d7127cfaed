"""The worker protocol: pickled messages over a worker process's standard input and output.

A request is the pickle of `(function, arguments, with_progress)`, or `CANCEL_REQUEST`. The worker sends any number of
`("progress", (done, total) or None)`, and then `("returned", value)` or `("raised", exception)`.

multiprocessing is not an option: its children run the main module again (a page under Streamlit, a user's script in a
batch), and a daemonic Dask worker may not use it.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

CANCEL_REQUEST = b""

type Response = tuple[Literal["progress", "returned", "raised"], Any]


class PipedSubprocess:
    """The parent's end of the pipes. `responses` ends with None when the process exits."""

    def __init__(self, command: Sequence[str], **popen_options: Any) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen_options)
        self.responses: queue.SimpleQueue[Response | None] = queue.SimpleQueue()
        threading.Thread(target=self._read_responses, daemon=True).start()

    def send(self, request: bytes) -> None:
        """Write `request` to the process. If it has exited, `responses` shows that."""
        assert self.process.stdin
        with suppress(OSError, ValueError):
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()

    def kill(self) -> None:
        """Kill the process and wait for it. Unlike a request, this also stops a decoder that hangs."""
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()

    def _read_responses(self) -> None:
        assert self.process.stdout
        try:
            with self.process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self.responses.put(pickle.load(pipe))
        finally:
            self.responses.put(None)


class ParentPipe:
    """The worker's end of the pipes. A thread passes each request to `on_request`, and exits with the parent."""

    def __init__(self, on_request: Callable[[bytes], object]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches every process of a console; the parent handles it
        self._pipe, self._send_lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(2, 1)  # so that a library that prints cannot corrupt a response
        threading.Thread(target=self._read_requests, args=(on_request,), daemon=True).start()

    def send(self, response: Response) -> None:
        """Write `response` to the parent. Thread-safe."""
        with self._send_lock:
            self._pipe.write(pickle.dumps(response))
            self._pipe.flush()

    def _read_requests(self, on_request: Callable[[bytes], object]) -> None:
        try:
            while True:
                on_request(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the pipe closes however the parent ends, even when it is killed
