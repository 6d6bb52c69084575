"""The worker processes: started, watched, and replaced."""

import contextlib
import logging
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

from feedline import DaemonError, __version__
from feedline_daemon.common.processes import AdoptedProcess
from feedline_daemon.ipc import messages

from ..event_loop import EventLoop
from .decoder_forks import DecoderForks
from .resources import Resource
from .worker_process import WorkerProcess, spawn

_log = logging.getLogger("feedline")

_BOOT_SECONDS = 120.0
_RETRY_SECONDS = 0.5
_STOPPED_SECONDS = 1.0
_MAX_BOOT_DEATHS = 20
_MAX_STAND_INS = 4  # for each role
_STAND_IN_IDLE_SECONDS = 5.0
_STAND_IN_PAUSE_SECONDS = 60.0  # after one could not start


class WorkerPool:
    def __init__(self, loop: EventLoop, *, readers: int, decoders: int, timeout: float) -> None:
        self._loop = loop
        self.timeout = timeout
        self._unreaped: list[subprocess.Popen | AdoptedProcess] = []
        self.forks = DecoderForks(loop, self._adopt)
        # Called with the worker, its part, its answer and the seconds that it took.
        self.on_answer: Callable[[WorkerProcess, Any, messages.Answer, float], None] = lambda *_: None
        # Called with the dead worker, its replacement, and whether it had hung.
        self.on_death: Callable[[WorkerProcess, WorkerProcess, bool], None] = lambda *_: None
        self._no_stand_in_until = 0.0
        self.versions = {"feedline": __version__}
        try:
            self.readers = [self._start("reader") for _ in range(readers)]
            self.decoders = [self._start("decoder") for _ in range(decoders)]
        except OSError as error:
            raise DaemonError(f"cannot start the workers: {error.strerror}") from None

    @property
    def workers(self) -> list[WorkerProcess]:
        return self.readers + self.decoders

    def _start(self, role: str, predecessor: WorkerProcess | None = None) -> WorkerProcess:
        self._watch(worker := WorkerProcess(role, *spawn(role), self._loop.clock, predecessor))
        return worker

    def of_role(self, role: str) -> list[WorkerProcess]:
        return self.readers if role == "reader" else self.decoders

    def seconds_on_task(self, worker: WorkerProcess) -> float:
        return self._loop.clock - worker.since if worker.ready and worker.tasks else 0.0

    def add_stand_in(self, role: str) -> None:
        """It ends by itself, once it has had nothing to do for a while."""
        count = sum(worker.stands_in for worker in self.of_role(role))
        if count < _MAX_STAND_INS and self._loop.clock >= self._no_stand_in_until:
            with contextlib.suppress(OSError):
                self.of_role(role).append(worker := self._start(role))
                worker.stands_in = True

    def resize(self, role: str, count: int) -> None:
        """Those that have loaded the least go first, after their last tasks."""
        regular = [each for each in self.of_role(role) if not (each.stands_in or each.retires)]
        for worker in sorted(regular, key=lambda each: (each.ready, len(each.known)))[:-count]:
            worker.retires = True
        try:
            for _ in range(count - len(regular)):
                self.of_role(role).append(self._start(role))
        except OSError as error:
            _log.error("cannot start another %s: %s", role, error.strerror)

    def _lacking(self, stream: Resource) -> list[WorkerProcess]:
        """The regular decoders that have not loaded it."""
        return [
            each for each in self.decoders if not (each.stands_in or each.retires or stream.id in each.known)
        ]

    def spread(self, original: WorkerProcess, stream: Resource) -> None:
        """Put copies of a decoder that has loaded this stream in the place of those that have not."""
        self.forks.request(original, len(self._lacking(stream)), stream)
        self._watch(original)

    def _adopt(self, copy: WorkerProcess, original: WorkerProcess, stream: Resource) -> None:
        # If the stream has closed meanwhile, all lack it. The original still has its imports.
        replaced = next((each for each in self._lacking(stream) if each is not original), copy)
        self.decoders.append(copy)
        replaced.retires, copy.restarts = True, replaced.restarts
        self._watch(copy)

    def _watch(self, worker: WorkerProcess) -> None:
        channel = worker.channel
        self._loop.watch(channel.socket.fileno(), lambda: self._attend(worker), writable=channel.has_backlog)

    def assign(
        self,
        worker: WorkerProcess,
        part: object,
        task: messages.Task,
        needs: Sequence[Resource],
        seconds: float,
    ) -> None:
        """After `seconds` at this task, the worker counts as hung."""
        if worker.dead:
            worker.tasks.append(part)  # the replacement takes it over
            return
        for resource in needs:
            if resource.id not in worker.known:
                worker.known.add(resource.id)
                worker.channel.send(messages.Define(resource.id, resource.definition), resource.memory)
        if worker.ready and not worker.tasks:
            worker.since = self._loop.clock
        worker.tasks.append(part)
        worker.task_limits.append(seconds)
        worker.busy.set(True)
        worker.channel.send(task)
        if worker.channel.has_backlog:
            self._watch(worker)

    def forget(self, resource: Resource) -> None:
        self.forks.forget(resource)
        for worker in self.workers:
            if resource.id in worker.known:
                worker.known.remove(resource.id)
                worker.channel.send(messages.Forget(resource.id))
                self._watch(worker)

    def _attend(self, worker: WorkerProcess) -> None:
        if worker.channel.has_backlog:
            worker.channel.flush()
            self._watch(worker)
        try:
            for message in worker.channel.receive():
                seconds, worker.since = self._loop.clock - worker.since, self._loop.clock
                if isinstance(message, messages.Ready):
                    worker.ready = True
                    if problem := self._changed_version(message.versions):
                        self._give_up(worker, problem)
                        return
                else:
                    worker.tasks_done += 1
                    part, _ = worker.tasks.popleft(), worker.task_limits.popleft()
                    worker.busy.set(bool(worker.tasks))
                    self.on_answer(worker, part, message, seconds)
        except EOFError:
            self._replace(worker, None)

    def _changed_version(self, versions: dict[str, str]) -> str | None:
        for name, version in versions.items():
            if self.versions.setdefault(name, version) != version:
                return f"{name} was changed to {version} under a running daemon; start it again"
        return None

    def _give_up(self, worker: WorkerProcess, problem: str) -> None:
        """On a worker that cannot start. The daemon can do without a stand-in, and without no other."""
        if worker.tasks or not worker.stands_in:
            raise DaemonError(problem)
        _log.warning("going on without a stand-in: %s", problem)
        self._no_stand_in_until = self._loop.clock + _STAND_IN_PAUSE_SECONDS
        self._remove(worker)

    def _remove(self, worker: WorkerProcess) -> None:
        self.of_role(worker.role).remove(worker)
        self._end(worker)

    def _end(self, worker: WorkerProcess) -> None:
        self._loop.unwatch(worker.channel.socket.fileno())
        self._kill(worker)
        worker.channel.socket.close()

    def tick(self) -> None:
        now = self._loop.clock
        self._unreaped = [process for process in self._unreaped if process.poll() is None]
        for worker in [worker for worker in self.workers if not worker.dead]:
            worker.busy.set(bool(worker.tasks))
            worker.stopped_since = (worker.stopped_since or now) if worker.is_stopped() else None
            if worker.stopped_since and now - worker.stopped_since >= _STOPPED_SECONDS:
                self._replace(worker, "was stopped")
            elif not worker.ready and now - worker.since > _BOOT_SECONDS:
                self._give_up(worker, f"a {worker.role} did not start within {_BOOT_SECONDS:g} s")
            elif worker.ready and worker.tasks and now - worker.since > worker.task_limits[0]:
                self._replace(worker, f"hung for {worker.task_limits[0]:g} s", hung=True)
            elif (
                worker.ready
                and not worker.tasks
                and (worker.retires or (worker.stands_in and now - worker.since > _STAND_IN_IDLE_SECONDS))
            ):
                self._remove(worker)

    def _replace(self, worker: WorkerProcess, cause: str | None, *, hung: bool = False) -> None:
        if cause is None:  # its channel closes a moment before its exit status is there
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(0.2)
        self._kill(worker)
        code = worker.process.returncode or 0
        cause = cause or (f"died of {signal.strsignal(-code)}" if code < 0 else f"exited with {code}")
        if not worker.ready and (code > 0 or worker.boot_deaths >= _MAX_BOOT_DEATHS):
            self._give_up(worker, f"a {worker.role} {cause} as it started; its own message is above")
            return
        self._end(worker)
        _log.warning("%s %d %s; replacing it", worker.role, worker.process.pid, cause)
        worker.dead, worker.known, worker.since = True, set(), self._loop.clock
        self._start_replacement(worker, hung)

    def _start_replacement(self, worker: WorkerProcess, hung: bool) -> None:
        """A shortage of descriptors or memory may pass, and the other workers serve on meanwhile."""
        same_role = self.of_role(worker.role)
        try:
            replacement = same_role[same_role.index(worker)] = self._start(worker.role, worker)
        except OSError as error:
            if self._loop.clock - worker.since > _BOOT_SECONDS:
                raise DaemonError(f"cannot start a {worker.role}: {error.strerror}") from None
            self._loop.later(_RETRY_SECONDS, lambda: self._start_replacement(worker, hung))
        else:
            self.on_death(worker, replacement, hung)

    def _kill(self, worker: WorkerProcess) -> None:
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
