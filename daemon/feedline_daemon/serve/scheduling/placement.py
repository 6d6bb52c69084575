"""Which worker gets a part. A stream that keeps workers stuck must not hold up the others."""

import weakref
from collections.abc import Iterable
from typing import TypeVar

from .jobs import StreamQueue
from .resources import Resource
from .worker_pool import WorkerPool
from .worker_process import WorkerProcess

# With a second task waiting, a worker never idles while its answer travels.
TASKS_FOR_EACH_WORKER = 2
_STUCK_SECONDS = 1.0

T = TypeVar("T")


def _cause(queue: StreamQueue, role: str) -> Resource:
    """What may keep a worker stuck: a reader's disk, or a decoder's ops."""
    return queue.dataset if role == "reader" else queue.stream


class Placement:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        # Those that have a task stuck now, or whose last two were slow.
        self._slow: weakref.WeakSet[Resource] = weakref.WeakSet()
        self._last_was_slow: weakref.WeakSet[Resource] = weakref.WeakSet()

    @property
    def any_is_slow(self) -> bool:
        return bool(self._slow)

    def is_slow(self, queue: StreamQueue) -> bool:
        return queue.dataset in self._slow or queue.stream in self._slow

    def match(self, role: str, waiting: Iterable[tuple[T, StreamQueue]]) -> tuple[T, WorkerProcess] | None:
        """The first of these that a worker can take now, and the least busy such worker."""
        workers = [
            worker
            for worker in self._pool.of_role(role)
            if len(worker.tasks) < TASKS_FOR_EACH_WORKER
            and worker.ready
            and not (worker.dead or worker.retires)
        ]
        workers.sort(key=lambda worker: (len(worker.tasks), worker.stands_in))
        for item, queue in waiting if workers else ():
            if worker := next((worker for worker in workers if self._suits(worker, queue)), None):
                return item, worker
            # Let the busy ones run dry, or its turn would never come.
            workers = [worker for worker in workers if not worker.tasks]
        return None

    def _suits(self, worker: WorkerProcess, queue: StreamQueue) -> bool:
        cause = _cause(queue, worker.role)
        if worker.stands_in and cause in self._slow:
            return False
        if not worker.tasks:
            return True
        # A task that has been sent cannot be taken back, so it never waits behind another's disk or code.
        ahead = worker.tasks[0].job.queue
        is_safe = worker.role == "decoder" and not ahead.ops and ahead.stream not in self._slow
        return is_safe or _cause(ahead, worker.role) is cause

    def note_answer(self, worker: WorkerProcess, queue: StreamQueue, seconds: float) -> None:
        """One slow task, such as loading an op, is not held against a stream once it is done."""
        cause = _cause(queue, worker.role)
        if seconds < _STUCK_SECONDS or cause not in self._last_was_slow:
            self._slow.discard(cause)
        if seconds < _STUCK_SECONDS:
            self._last_was_slow.discard(cause)
        else:
            self._last_was_slow.add(cause)

    def tick(self, waiting: Iterable[tuple[str, StreamQueue]]) -> None:
        """`waiting` has the role that each stream waits for. Where all of those are stuck, one is added."""
        for worker in self._pool.workers:
            if self._pool.seconds_on_task(worker) > _STUCK_SECONDS:
                self._slow.add(_cause(worker.tasks[0].job.queue, worker.role))
        for role in {role for role, queue in waiting if not self.is_slow(queue)}:
            workers = [worker for worker in self._pool.of_role(role) if not worker.retires]
            if all(
                worker.tasks and _cause(worker.tasks[0].job.queue, role) in self._slow for worker in workers
            ):
                self._pool.add_stand_in(role)
