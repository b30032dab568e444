"""Worker processes that each call one function. They are started afresh, never forked.

Pickle carries work between a process and its own children only. Unlike multiprocessing's workers,
these do not import the main script, which therefore needs no `if __name__ == "__main__"`.
"""

from __future__ import annotations

import contextlib
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle

from ingest.errors import FailedPreconditionError

# Ctrl-C reaches the whole process group, and is the parent's to act on.
_BOOT = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[2:];"
    f"from {__name__} import serve; serve(int(sys.argv[1]))"
)


class WorkerError(FailedPreconditionError):
    """A worker process died, or could not be given its work."""


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-uPc", _BOOT, str(theirs.fileno()), *map(str, sys.path)]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )

    def ask(self, message: bytes) -> Any:
        try:
            self.connection.send_bytes(message)
            # A child of the worker can keep the pipe open after the worker has died.
            while not self.connection.poll(0.5):
                if self.process.poll() is not None:
                    raise EOFError
            reply = self.connection.recv_bytes()
        except (EOFError, OSError):
            raise WorkerError(f"a worker process of map {self._fate()}") from None
        result, failure = pickle.loads(reply)
        if failure:
            raise WorkerError(f"a worker process of map failed:\n{failure}")
        return result

    def _fate(self) -> str:
        try:
            code = self.process.wait(5)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if code >= 0:
            return f"exited with status {code}"
        hint = "; it may have run out of memory" if -code == signal.SIGKILL else ""
        return f"died of signal {-code} ({signal.strsignal(-code)}){hint}"

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Processes:
    """Calls `function` in a process that is free, and starts one if none is."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._lock = threading.RLock()
        self._closed = False

    def call(self, argument: Any) -> Any:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._start()
        result = worker.ask(_pickled(argument, "an element"))
        self._idle.append(worker)
        return result

    def _start(self) -> _Worker:
        function = _pickled(self._function, "the function")
        with self._lock:
            if self._closed:
                raise WorkerError("the iterator is closed")
            worker = _Worker()
            self._workers.append(worker)
        worker.ask(function)
        return worker

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._workers:
            worker.stop()


def _pickled(value: Any, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise WorkerError(
            f"{what} cannot be sent to a worker process ({error}); create locks, files and "
            "clients inside the function, or use executor='thread'"
        ) from error


def portable(error: Exception) -> Exception:
    """`error` in a form that survives pickling, with its traceback as a note."""
    where = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process:\n{where}")
    return error


def serve(descriptor: int) -> None:
    """The worker's life. The first message is the function, and each later one an argument."""
    function = None
    with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
        while True:
            message = connection.recv_bytes()
            try:
                if function is None:
                    function, result = pickle.loads(message), None
                else:
                    result = function(pickle.loads(message))
                reply = cloudpickle.dumps((result, None))
            except Exception:
                reply = pickle.dumps((None, traceback.format_exc()))
            connection.send_bytes(reply)
