"""Streams with one spec share one decode: a batch is made once, and each of them gets a copy."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from feedline.protocol.address import Address
from feedline.protocol.limits import SPARE_SLOTS
from feedline_daemon.ipc import messages
from feedline_daemon.plan.rank_plan import BatchRows

from ..preparation.prepared_stream import PreparedStream
from .budget import Budget, Claim
from .jobs import Job, Part, StreamQueue
from .resources import Buffer, Resource
from .scheduler import Scheduler
from .worker_pool import WorkerPool
from .worker_process import WorkerProcess


class CopyJob(Job):
    """A job that waits for an original, and is then one part, which a reader copies."""

    def __init__(
        self, queue: StreamQueue, original: Job, slot: Buffer, on_done: Callable[[Job], None]
    ) -> None:
        super().__init__(queue, original.rows, slot, original.max_bytes, on_done)
        self.needs_decoder = self.needs_batch_stage = self.may_coalesce = False
        self._original = original

    def can_start_part(self) -> bool:
        return self._original.is_done and super().can_start_part()

    def start_part(self, factor: int = 1) -> Part:
        self.parts_out += 1
        self._unstarted.clear()
        return Part(self, 0, 1)

    def needs(self, worker: WorkerProcess, part: Part) -> list[Resource]:
        return [self._original.slot, self.slot]

    def task(self, part: Part) -> messages.Task:
        return messages.Copy(self._original.slot.id, self.slot.id, self._original.size())

    def absorb(self, part: Part, answer: messages.Done) -> None:
        made = self._original
        self.layout, self.fields, self.segments, self.bad = made.layout, made.fields, made.segments, made.bad
        self.start, self.costs = made.start, made.costs


@dataclass
class _Original:
    job: Job
    copies: set[Job] = field(default_factory=set)
    requests: int = 0


class SharedDecode:
    """The open streams of one spec. The originals are its own, so no trainer can write into them."""

    def __init__(
        self, prepared: PreparedStream, prefetch: int, budget: Budget, pool: WorkerPool, scheduler: Scheduler
    ) -> None:
        self.members = 0
        self._prepared, self._prefetch = prepared, prefetch
        self._budget, self._pool, self._scheduler = budget, pool, scheduler
        self._queue: StreamQueue | None = None
        self._claim: Claim | None = None
        self._is_sized = prepared.queue.fixed_layout
        self._originals: dict[Address, _Original] = {}  # the oldest first
        self._spare: list[Buffer] = []

    def join(self) -> None:
        self.members += 1
        if self.members > 1 and self._queue is None and self._prepared.queue.needs_decoder:
            most = 2 * self._prefetch + SPARE_SLOTS
            self._claim = self._budget.admit_optional(self._prepared.batch_bytes, most)
            self._queue = self._prepared.queue.sibling()

    def leave(self) -> None:
        self.members -= 1
        self.trim()

    def _capacity(self) -> int:
        """One original at a time, until it is known how large they are."""
        assert self._claim is not None
        share = self._budget.share(self._claim) if self.members > 1 else 0
        return share if self._is_sized else min(share, 1)

    def trim(self) -> None:
        """Give back what is past its share of the memory, as far as that is idle."""
        if self._queue is None or self._claim is None:
            return
        capacity = self._capacity()
        while len(self._spare) + len(self._originals) > capacity and (buffer := self._idle_buffer()):
            self._pool.forget(buffer)
        self._budget.set_slots(self._claim, len(self._spare) + len(self._originals))
        if self.members < 2 and not self._originals:
            for resource in self._queue.own_resources:
                self._pool.forget(resource)
            self._budget.release(self._claim)
            self._queue = self._claim = None

    def copy_of(
        self,
        address: Address,
        rows: BatchRows,
        queue: StreamQueue,
        slot: Buffer,
        max_bytes: int,
        on_done: Callable[[Job], None],
    ) -> Job | None:
        """None where the stream had better make the batch itself. Nobody ever waits for another stream."""
        if (
            self.members < 2
            or (original := self._originals.get(address) or self._begin(address, rows, max_bytes)) is None
        ):
            return None
        if original.job.abandoned:
            return None

        copy = CopyJob(queue, original.job, slot, functools.partial(self._copied, address, on_done))
        original.copies.add(copy)
        original.requests += 1
        return copy

    # Callbacks look their original up by address. A closure over it would be a cycle, and memory in a
    # cycle is not freed until the garbage collector happens by.
    def _copied(self, address: Address, on_done: Callable[[Job], None], copy: Job) -> None:
        original = self._originals[address]
        original.copies.remove(copy)
        if not original.copies and not original.job.is_done:
            self._scheduler.cancel(original.job)
        self._tidy(address)
        on_done(copy)

    def _made(self, address: Address, job: Job) -> None:
        for copy in list(self._originals[address].copies) if job.error else ():
            copy.error, copy.error_records = job.error, job.error_records
            self._scheduler.settle(copy)
        self._tidy(address)

    def _grow(self, batch_bytes: int) -> None:
        """Each copy is held to its own stream's limit."""
        assert self._claim is not None
        self._budget.resize(self._claim, max(batch_bytes, self._claim.batch_bytes))
        self._is_sized = True

    def _begin(self, address: Address, rows: BatchRows, max_bytes: int) -> _Original | None:
        if self._queue is None or self._claim is None:
            return None
        has_room = not self._spare and len(self._originals) < self._capacity()
        if (buffer := Buffer("original") if has_room else self._idle_buffer()) is None:
            return None
        job = Job(self._queue, rows, buffer, max_bytes, functools.partial(self._made, address))
        job.on_size = self._grow
        self._originals[address] = _Original(job)
        self._budget.set_slots(self._claim, len(self._spare) + len(self._originals))
        self._scheduler.submit(job)
        return self._originals[address]

    def _idle_buffer(self) -> Buffer | None:
        if self._spare:
            return self._spare.pop()
        oldest = next((address for address, original in self._originals.items() if _is_idle(original)), None)
        return None if oldest is None else self._originals.pop(oldest).job.slot

    def _tidy(self, address: Address) -> None:
        original = self._originals.get(address)
        if original and _is_idle(original) and (original.job.abandoned or original.requests >= self.members):
            self._spare.append(self._originals.pop(address).job.slot)
        self.trim()


def _is_idle(original: _Original) -> bool:
    return original.job.is_done and not original.copies
