"""Streams with one spec share one decode: a batch is made once, and each of them gets a copy."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from feedline import UsageError
from feedline._answers import Address
from feedline._wire import Message

from ..plan.stream import Rows
from ..workers import layout
from .budget import Budget
from .crew import Buffer, Crew, Resource, Worker
from .jobs import Job, Lane, Part
from .recipes import Recipe
from .scheduler import Scheduler


class Copy(Job):
    """A job that waits for an original, and is then one part, which a reader copies."""

    def __init__(self, lane: Lane, original: Job, slot: Buffer, on_done: Callable[[Job], None]) -> None:
        super().__init__(lane, original.rows, slot, original.max_bytes, on_done)
        self.needs_decoder = self.may_bundle = False
        self._original = original

    def can_start_part(self) -> bool:
        return self._original.is_done and super().can_start_part()

    def start_part(self) -> Part:
        self.parts_out += 1
        self._unstarted.clear()
        return Part(self, 0, 1)

    def needs(self, worker: Worker, part: Part) -> list[Resource]:
        return [self._original.slot, self.slot]

    def task(self, part: Part) -> Message:
        assert self._original.layout is not None
        size = layout.place(self._original.layout, self.samples)[1]
        return {"type": "copy", "source": self._original.slot.id, "slot": self.slot.id, "bytes": size}

    def absorb(self, part: Part, answer: Message) -> None:
        made = self._original
        self.layout, self.fields, self.lists, self.bad = made.layout, made.fields, made.lists, made.bad


@dataclass
class _Original:
    job: Job
    copies: set[Job] = field(default_factory=set)
    requests: int = 0


class Team:
    """The open streams of one spec. The originals are its own, so no trainer can write into them."""

    def __init__(
        self, recipe: Recipe, prefetch: int, budget: Budget, crew: Crew, scheduler: Scheduler
    ) -> None:
        self.members = 0
        self._recipe, self._prefetch = recipe, prefetch
        self._budget, self._crew, self._scheduler = budget, crew, scheduler
        self._lane: Lane | None = None
        self._capacity = 0
        self._originals: dict[Address, _Original] = {}  # the oldest first
        self._spare: list[Buffer] = []

    def join(self) -> None:
        self.members += 1
        if self.members > 1 and self._lane is None and self._recipe.lane.needs_decoder:
            try:
                ahead = self._budget.admit(self, self._recipe.batch_bytes, 2 * self._prefetch, may_grow=False)
            except UsageError:
                return  # without room to share, each decodes for itself
            self._capacity, self._lane = ahead + 3, self._recipe.lane.sibling()

    def leave(self) -> None:
        self.members -= 1
        self._wind_down()

    def _wind_down(self) -> None:
        if self.members > 1 or self._lane is None:
            return
        for address in [address for address, original in self._originals.items() if _is_idle(original)]:
            self._spare.append(self._originals.pop(address).job.slot)
        if not self._originals:
            for resource in (self._lane.recipe, *self._spare):
                self._crew.forget(resource)
            self._lane, self._spare = None, []
            self._budget.release(self)

    def copy_of(
        self, address: Address, rows: Rows, lane: Lane, slot: Buffer, on_done: Callable[[Job], None]
    ) -> Job | None:
        """None where the stream had better make the batch itself. Nobody ever waits for another stream."""
        if (
            self.members < 2
            or (original := self._originals.get(address) or self._begin(address, rows)) is None
        ):
            return None
        if original.job.abandoned:
            return None

        copy = Copy(lane, original.job, slot, functools.partial(self._copied, address, on_done))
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
        if job.layout is not None:
            self._budget.grow(self, layout.place(job.layout, job.samples)[1])
        for copy in list(self._originals[address].copies) if job.error else ():
            copy.error, copy.error_records = job.error, job.error_records
            self._scheduler.settle(copy)
        self._tidy(address)

    def _begin(self, address: Address, rows: Rows) -> _Original | None:
        if self._lane is None or (buffer := self._room()) is None:
            return None
        job = Job(
            self._lane, rows, buffer, self._budget.batch_limit(self), functools.partial(self._made, address)
        )
        self._originals[address] = _Original(job)
        self._scheduler.submit(job)
        return self._originals[address]

    def _room(self) -> Buffer | None:
        if self._spare:
            return self._spare.pop()
        if len(self._originals) < self._capacity:
            return Buffer("original")
        oldest = next((address for address, original in self._originals.items() if _is_idle(original)), None)
        return None if oldest is None else self._originals.pop(oldest).job.slot

    def _tidy(self, address: Address) -> None:
        original = self._originals.get(address)
        if original and _is_idle(original) and (original.job.abandoned or original.requests >= self.members):
            self._spare.append(self._originals.pop(address).job.slot)
        self._wind_down()


def _is_idle(original: _Original) -> bool:
    return original.job.is_done and not original.copies
