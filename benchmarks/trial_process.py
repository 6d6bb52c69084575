"""A process in which one contestant runs all its trials, so that it imports and compiles once.

Each trial opens the loader and closes it again, so the process is idle while the others are timed.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from . import BenchmarkError, processes
from .trial import Timing, Trial, measure

_POLL_SECONDS = 0.5
_EXIT_SECONDS = 10.0


class TrialProcess:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (closed in close)
        search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
            "OMP_NUM_THREADS": "1",
        }
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                env=environment,
                pass_fds=[theirs.fileno()],
            )

    def measure(self, trial: Trial) -> Timing:
        """Raises BenchmarkError if the process fails or outlasts the deadline."""
        until = time.monotonic() + self._deadline
        with contextlib.suppress(EOFError, ConnectionError):
            self._connection.send(trial)
            # A forked worker may hold the connection open after the process has died.
            while self._process.poll() is None:
                if self._connection.poll(_POLL_SECONDS):
                    return self._connection.recv()
                if time.monotonic() > until:
                    processes.kill_tree(self._process)
                    raise processes.overdue(self._deadline)
        self._end()
        raise processes.failure(self._process, self._errors)

    def _end(self) -> None:
        self._connection.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            processes.kill_tree(self._process)

    def close(self) -> None:
        self._end()
        self._errors.close()


class TrialProcesses:
    """One for each contestant. Each starts on first use, or its imports would slow another's trial."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._running: dict[str, TrialProcess] = {}

    def measure(self, trial: Trial) -> Timing:
        if trial.contestant not in self._running:
            self._running[trial.contestant] = TrialProcess(self._deadline)
        try:
            return self._running[trial.contestant].measure(trial)
        except BenchmarkError:
            self._running.pop(trial.contestant).close()
            raise

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].close()


def _serve(connection: Connection) -> None:
    while True:
        try:
            trial = connection.recv()
        except EOFError:
            return
        connection.send(measure(trial))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
