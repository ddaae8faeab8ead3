"""An object in a process of its own, so that a hang or a native crash takes nothing with it."""

import ctypes
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from onnxbench.errors import OnnxBenchError
from onnxbench.runtime.measurement import message

LOG_TAIL = 1000
PR_SET_PDEATHSIG = 1
# Forking spares a fresh process its imports. On macOS, the system's libraries do not survive it.
CAN_FORK = sys.platform == "linux"


class WorkerDied(OnnxBenchError):
    """The process crashed, or was stopped for taking too long."""


class Worker:
    """Calls the methods of a `server` in another process. Once that has died, each call raises.

    If `fresh`, each call has a new process instead. They are plain subprocesses, so the caller's
    script needs no `__main__` guard.
    """

    def __init__(self, server: type, timeout: float = 86_400, fresh: bool = False) -> None:
        self._server, self._timeout, self._fresh = server, timeout, fresh
        self._death = ""
        self._process: Any = None  # It starts with the first call.

    def _start(self) -> None:
        self.close()
        self._death = ""
        server = f"{self._server.__module__}:{self._server.__name__}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  Closed by close().
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, server, str(self._fresh and CAN_FORK)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # The worker imports from where this process does.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )

    def ask(self, method: str, *arguments: Any) -> Any:
        if not self._process or (self._fresh and (self._death or not CAN_FORK)):
            self._start()
        if self._death:
            raise WorkerDied(self._death)
        deadline = time.monotonic() + self._timeout
        watchdog = threading.Timer(self._timeout, self._process.kill)
        watchdog.start()
        try:
            pickle.dump((method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            result, error = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._death = self._cause_of_death(method, deadline)
            raise WorkerDied(self._death) from None
        finally:
            watchdog.cancel()
        if error:
            raise OnnxBenchError(error)
        return result

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError), self._process:  # Leaving closes the pipes, and waits.
                self._log.close()

    def _cause_of_death(self, method: str, deadline: float) -> str:
        code = self._process.wait()
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        reason = f"crashed when asked to {method} ({cause})"
        if time.monotonic() >= deadline:
            reason = f"did not {method} within {self._timeout:g} s; raise timeout= if it is slow"
        self._log.seek(0)
        output = self._log.read()[-LOG_TAIL:].decode(errors="replace").strip()
        return f"the engine {reason}" + (f". Its last output: {output}" if output else "")


def _serve(server: Any, forks: bool) -> None:
    # Engines print, also from native code, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:  # Until the caller kills it, or is gone.
        if forks:
            _become_a_fresh_copy()
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = getattr(server, method)(*arguments), ""
        except Exception as error:
            reply = None, message(error)
        pickle.dump(reply, replies)
        replies.flush()
        if forks:
            os._exit(0)


def _become_a_fresh_copy() -> None:
    """Only children return, one after another. If one dies, the parent dies of the same cause."""
    while os.fork():
        code = os.waitstatus_to_exitcode(os.wait()[1])
        if code < 0:
            os.kill(os.getpid(), -code)
        if code:
            sys.exit(code)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # Killing the parent kills it too.


if __name__ == "__main__":
    _serve(pkgutil.resolve_name(sys.argv[1])(), forks=sys.argv[2] == "True")
