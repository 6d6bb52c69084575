"""One open stream: its slots, its requests, and their answers."""

import logging
import socket
from dataclasses import dataclass, field

import msgspec

from feedline import DaemonError, FeedlineError, UsageError, _wire
from feedline._answers import Address
from feedline._slots import SPARE_SLOTS

from ..workers import layout
from .budget import Budget
from .catalog import Served
from .crew import Buffer, Crew
from .handover import Handover
from .jobs import Job
from .meters import Meter
from .recipes import Recipe
from .requests import Fetch, Open
from .scheduler import Scheduler
from .teams import Team
from .transport import Transport

_log = logging.getLogger("feedline")
_MAX_NAMED = 128


@dataclass(frozen=True)
class Facilities:
    """What all sessions share."""

    transport: Transport
    handover: Handover
    crew: Crew
    scheduler: Scheduler
    budget: Budget
    teams: dict[object, Team] = field(default_factory=dict)


class Session:
    def __init__(
        self, peer: bytes, request: Open, served: Served, recipe: Recipe, shared: Facilities
    ) -> None:
        self.stream_id = request.stream_id
        self.spec = request.spec
        self.served = served
        self.recipe = recipe
        self.prefetch = shared.budget.admit(
            self, recipe.batch_bytes, request.spec.prefetch, may_grow=not recipe.lane.fixed_layout
        )
        self.position = Address(0)
        self.samples, self.waited = Meter(), Meter()
        self.bad_records = 0
        self.memory_socket: socket.socket | None = None
        self._peer = peer
        self._shared = shared
        self._slot_count = self.prefetch + SPARE_SLOTS
        self._buffers: dict[int, Buffer] = {}
        self._handed_over: set[int] = set()
        self._jobs: dict[int, Job] = {}
        self._closed = False
        self._last_logged = ""
        self._team_key = served, msgspec.msgpack.encode(msgspec.structs.replace(self.spec, prefetch=None))
        if self._team_key not in shared.teams:
            shared.teams[self._team_key] = Team(
                recipe, self.prefetch, shared.budget, shared.crew, shared.scheduler
            )
        self.team = shared.teams[self._team_key]
        self.team.join()

    def fetch(self, request: Fetch) -> None:
        slot, shared = request.slot, self._shared
        if slot >= self._slot_count or slot in self._jobs:
            raise UsageError(f"slot {slot} is in use, or is not one of this stream's {self._slot_count}")
        self.waited.add(request.waited)
        address = Address(request.epoch, request.history, request.step)
        try:
            rows = self.recipe.plan.rows(address)
        except FeedlineError as error:
            self._send(slot, _wire.error_message(error))
            return
        if request.renew and slot in self._buffers:
            shared.crew.forget(self._buffers.pop(slot))
            self._handed_over.discard(slot)
        if slot not in self._buffers:
            self._buffers[slot] = Buffer("batch")

        def on_done(_: Job) -> None:
            self._finish(slot, address)

        lane, buffer = self.recipe.lane, self._buffers[slot]
        job = self.team.copy_of(address, rows, lane, buffer, on_done) or Job(
            lane, rows, buffer, shared.budget.batch_limit(self), on_done
        )
        self._jobs[slot] = job
        shared.scheduler.submit(job)

    def cancel(self, slot: int) -> None:
        if slot in self._jobs:
            self._shared.scheduler.cancel(self._jobs[slot])

    def close(self) -> None:
        """Its memory is never used again, since the client may still hold batches in it."""
        self._closed = True
        self._shared.budget.release(self)  # at once, for a client that is only reconnecting
        if self.memory_socket:
            self.memory_socket.close()
        if not self._jobs:
            self._release()
        for slot in list(self._jobs):
            self.cancel(slot)
        self.team.leave()
        if not self.team.members:
            del self._shared.teams[self._team_key]

    def _release(self) -> None:
        for resource in (self.recipe.lane.recipe, *self._buffers.values()):
            self._shared.crew.forget(resource)
        self._buffers.clear()

    def _send(self, slot: int, message: _wire.Message) -> None:
        self._shared.transport.send(self._peer, {**message, "slot": slot})

    def _finish(self, slot: int, address: Address) -> None:
        job = self._jobs.pop(slot)
        if self._closed:
            if not self._jobs:
                self._release()
        elif job.cancelled:
            self._send(slot, {"type": "cancelled"})
        elif job.error:
            self._report(slot, job, job.error)
        else:
            self.position = address
            try:
                self._deliver(slot, job)
            except OSError as error:
                self._report(slot, job, DaemonError(f"the daemon cannot send a batch: {error.strerror}"))

    def _report(self, slot: int, job: Job, error: FeedlineError) -> None:
        records = "; ".join(
            f"{self.served.store.name_record(index)} {remark}".strip() for index, remark in job.error_records
        )
        message = f"dataset {self.served.name!r}: {error}" + (f"\nAt {records}" if records else "")
        if not isinstance(error, UsageError) and message != self._last_logged:
            self._last_logged = message
            _log.error("%s", message)
        self._send(slot, _wire.error_message(type(error)(message)))

    def _hand_over(self, slot: int) -> bool:
        """Whether the client has this slot's descriptor, or now gets it."""
        if slot not in self._handed_over:
            self.memory_socket = self.memory_socket or self._shared.handover.claim(self.stream_id)
            if self.memory_socket is None:
                return False
            try:
                socket.send_fds(self.memory_socket, [b"\0"], [self._buffers[slot].memory.fileno()])
            except OSError:
                return False
            self._handed_over.add(slot)
        return True

    def _name_bad(self, job: Job) -> list[_wire.Message]:
        """A name costs two reads in the event loop, so only so many records get more than their number."""
        bad, named = [], 0
        for row, (record, reason) in sorted(job.bad.items()):
            message = f"record {record} of dataset {self.served.name!r}: {reason}"
            self.bad_records += bool(job.rows.valid[row])
            if job.rows.valid[row] and (named := named + 1) <= _MAX_NAMED:
                message = f"{self.served.name_record(record)}: {reason}"
                _log.warning("bad %s", message)
            bad.append({"row": row, "message": message})
        return bad

    def _deliver(self, slot: int, job: Job) -> None:
        assert job.layout is not None
        arrays, size = layout.place(job.layout, job.samples)
        self._shared.budget.grow(self, size)
        self.samples.add(job.samples)
        bad = self._name_bad(job)
        was_handed_over = slot in self._handed_over
        is_shared = self._hand_over(slot)
        header = {
            "type": "batch",
            "bytes": size,
            "shared": is_shared,
            "new_memory": is_shared and not was_handed_over,
            "fields": [*job.fields, *job.rows.row_extras],
            "arrays": arrays,
            "values": job.lists | job.rows.row_extras,
            "batch_values": job.rows.batch_extras,
            "index": job.rows.index,
            "valid": job.rows.valid,
            "bad": bad,
        }
        self._send(slot, header)
        if not is_shared:
            self._shared.transport.send_pieces(self._peer, slot, job.slot.memory.view(size))
