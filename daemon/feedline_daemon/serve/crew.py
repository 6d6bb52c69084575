"""The worker processes: started, watched, and replaced."""

import contextlib
import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from feedline import DaemonError, __version__
from feedline._wire import Message

from ..processes import SINGLE_THREADED
from ..workers.channel import Channel
from ..workers.memory import SharedMemory
from .loop import Loop
from .meters import Stopwatch

_log = logging.getLogger("feedline")
_numbers = itertools.count(1)

_BOOT_SECONDS = 120.0
_STOPPED_SECONDS = 1.0
_MAX_BOOT_DEATHS = 20


class Resource:
    """Something that a worker is told of before its first task with it, and later told to forget."""

    def __init__(self, definition: Message, memory: SharedMemory | None = None) -> None:
        self.id = next(_numbers)
        self.definition = {**definition, "id": self.id}
        self.memory = memory


class Buffer(Resource):
    memory: SharedMemory

    def __init__(self, purpose: str) -> None:
        super().__init__({"type": "memory"}, SharedMemory.create(purpose))


class Worker:
    def __init__(self, role: str, now: float, predecessor: "Worker | None" = None) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [role, str(theirs.fileno()), str(os.getpid())]
            # Its own process group, so that Ctrl-C reaches the supervisor alone.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "feedline_daemon.workers", *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | SINGLE_THREADED,
                process_group=0,
            )
        ours.setblocking(False)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        self.role = role
        self.channel = Channel(ours)
        self.ready = False
        self.known: set[int] = set()
        self.tasks: deque[Any] = deque()  # answered in this order
        self.tasks_done = 0
        self.busy = Stopwatch()
        self.since = now  # when it began to boot, or began its current task
        self.stopped_since: float | None = None
        self.restarts: int = predecessor.restarts + 1 if predecessor else 0
        self.boot_deaths: int = predecessor.boot_deaths + 1 if predecessor and not predecessor.ready else 0

    def is_stopped(self) -> bool:
        try:
            return os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False


class Crew:
    def __init__(self, loop: Loop, *, readers: int, decoders: int, timeout: float) -> None:
        self._loop = loop
        self._timeout = timeout
        self._unreaped: list[subprocess.Popen] = []
        self.on_answer: Callable[[Worker, Any, Message], None] = lambda *_: None
        # Called with the dead worker, its replacement, and whether it had hung.
        self.on_death: Callable[[Worker, Worker, bool], None] = lambda *_: None
        self.versions = {"feedline": __version__}
        self.readers = [self._start("reader") for _ in range(readers)]
        self.decoders = [self._start("decoder") for _ in range(decoders)]

    @property
    def workers(self) -> list[Worker]:
        return self.readers + self.decoders

    def _start(self, role: str, predecessor: Worker | None = None) -> Worker:
        try:
            worker = Worker(role, self._loop.clock, predecessor)
        except OSError as error:
            raise DaemonError(f"cannot start a {role}: {error.strerror}") from None
        self._watch(worker)
        return worker

    def _watch(self, worker: Worker) -> None:
        channel = worker.channel
        self._loop.watch(channel.socket.fileno(), lambda: self._attend(worker), writable=channel.has_backlog)

    def assign(self, worker: Worker, part: object, task: Message, needs: Sequence[Resource]) -> None:
        for resource in needs:
            if resource.id not in worker.known:
                worker.known.add(resource.id)
                worker.channel.send(resource.definition, resource.memory)
        if worker.ready and not worker.tasks:
            worker.since = self._loop.clock
        worker.tasks.append(part)
        worker.busy.set(True)
        worker.channel.send({"type": "task", "needs": [resource.id for resource in needs], **task})
        if worker.channel.has_backlog:
            self._watch(worker)

    def forget(self, resource: Resource) -> None:
        for worker in self.workers:
            if resource.id in worker.known:
                worker.known.remove(resource.id)
                worker.channel.send({"type": "forget", "id": resource.id})
                self._watch(worker)

    def _attend(self, worker: Worker) -> None:
        if worker.channel.has_backlog:
            worker.channel.flush()
            self._watch(worker)
        try:
            for message in worker.channel.receive():
                worker.since = self._loop.clock
                if message["type"] == "ready":
                    worker.ready = True
                    self._note_versions(message["versions"])
                else:
                    worker.tasks_done += 1
                    part = worker.tasks.popleft()
                    worker.busy.set(bool(worker.tasks))
                    self.on_answer(worker, part, message)
        except EOFError:
            self._replace(worker, None)

    def _note_versions(self, versions: dict[str, str]) -> None:
        for name, version in versions.items():
            if self.versions.setdefault(name, version) != version:
                raise DaemonError(f"{name} was changed to {version} under a running daemon; start it again")

    def tick(self) -> None:
        now = self._loop.clock
        self._unreaped = [process for process in self._unreaped if process.poll() is None]
        for worker in self.workers:
            worker.busy.set(bool(worker.tasks))
            worker.stopped_since = (worker.stopped_since or now) if worker.is_stopped() else None
            if worker.stopped_since and now - worker.stopped_since >= _STOPPED_SECONDS:
                self._replace(worker, "was stopped")
            elif not worker.ready and now - worker.since > _BOOT_SECONDS:
                raise DaemonError(f"a {worker.role} did not start within {_BOOT_SECONDS:g} s")
            elif worker.ready and worker.tasks and now - worker.since > self._timeout:
                self._replace(worker, f"hung for {self._timeout:g} s", hung=True)

    def _replace(self, worker: Worker, cause: str | None, *, hung: bool = False) -> None:
        self._loop.unwatch(worker.channel.socket.fileno())
        if cause is None:  # its channel closes a moment before its exit status is there
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(0.2)
        self._kill(worker)
        worker.channel.socket.close()
        code = worker.process.returncode or 0
        cause = cause or (f"died of {signal.strsignal(-code)}" if code < 0 else f"exited with {code}")
        if not worker.ready and (code > 0 or worker.boot_deaths >= _MAX_BOOT_DEATHS):
            raise DaemonError(f"a {worker.role} {cause} as it started; its own message is above")
        _log.warning("%s %d %s; replacing it", worker.role, worker.process.pid, cause)
        seats = self.readers if worker.role == "reader" else self.decoders
        replacement = seats[seats.index(worker)] = self._start(worker.role, worker)
        self.on_death(worker, replacement, hung)

    def _kill(self, worker: Worker) -> None:
        """Wait for it, so that it cannot write into memory that is handed on; but not for a stuck disk."""
        worker.process.kill()
        try:
            worker.process.wait(0.5)
        except subprocess.TimeoutExpired:
            self._unreaped.append(worker.process)

    def close(self) -> None:
        """Workers hold nothing worth saving."""
        for worker in self.workers:
            worker.process.kill()
        for worker in self.workers:
            self._kill(worker)
