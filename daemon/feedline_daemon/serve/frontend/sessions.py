"""One open stream: its fetches, and their answers. Whatever goes wrong with one is that fetch's error."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from feedline import UsageError
from feedline.protocol import answers, encoding, segments
from feedline.protocol.address import Address
from feedline.protocol.choice import SOURCE
from feedline.protocol.limits import SPARE_SLOTS
from feedline_daemon.ipc import slot_layout
from feedline_daemon.plan.rank_plan import BatchRows

from ..event_loop import EventLoop
from ..failures import explained
from ..monitoring.meters import Meter
from ..preparation.chosen import JoinedDataset
from ..preparation.prepared_stream import PreparedStream
from ..scheduling.budget import LEAST_SLOTS, Budget
from ..scheduling.jobs import Job
from ..scheduling.scheduler import Scheduler
from ..scheduling.shared_decode import SharedDecode
from ..scheduling.worker_pool import WorkerPool
from .descriptor_passing import DescriptorPassing
from .record_names import RecordNames
from .requests import Fetch
from .slot_memory import SlotMemory
from .transport import Transport

_log = logging.getLogger("feedline")
_MAX_NAMED = 128


@dataclass(frozen=True)
class Facilities:
    """What all sessions share."""

    loop: EventLoop
    transport: Transport
    descriptor_passing: DescriptorPassing
    pool: WorkerPool
    scheduler: Scheduler
    budget: Budget
    record_names: RecordNames
    shared_decodes: dict[object, SharedDecode] = field(default_factory=dict)


class Session:
    def __init__(
        self,
        peer: bytes,
        stream_id: bytes,
        prepared: PreparedStream,
        shared: Facilities,
    ) -> None:
        self.stream_id, self.spec, self.prepared = stream_id, prepared.spec, prepared
        self._chosen, self.served = prepared.chosen, prepared.chosen.served
        self._is_sized = prepared.queue.fixed_layout
        self._claim = shared.budget.admit(prepared.batch_bytes, self.spec.prefetch, is_sized=self._is_sized)
        self.first_prefetch = shared.budget.share(self._claim) - SPARE_SLOTS
        self.position = Address(0)
        self.samples, self.waited = Meter(), Meter()
        self.bad_records = 0
        self.memory = SlotMemory(stream_id, shared.pool, shared.descriptor_passing)
        self._peer = peer
        self._shared = shared
        self._fetches: dict[int, Fetch] = {}  # those that are not answered yet, by slot
        self._jobs: dict[int, Job] = {}
        self._planning = threading.Lock()
        self._closed = False
        self._last_logged = ""
        self._sharing_key = prepared.sharing_key
        if self._sharing_key not in shared.shared_decodes:
            shared.shared_decodes[self._sharing_key] = SharedDecode(
                prepared, self.first_prefetch, shared.budget, shared.pool, shared.scheduler
            )
        self.shared_decode = shared.shared_decodes[self._sharing_key]
        self.shared_decode.join()

    @property
    def prefetch(self) -> int:
        return self._claim.slots - SPARE_SLOTS

    def fetch(self, request: Fetch) -> None:
        slot, count = (
            request.slot,
            self._claim.most if request.revision else self.first_prefetch + SPARE_SLOTS,
        )
        if slot >= count or slot in self._fetches:
            raise UsageError(f"slot {slot} is in use, or is not one of this stream's {count}")
        self.waited.add(request.waited)
        self._fetches[slot] = request
        if request.renew:
            self.memory.drop(slot)
        if slot >= self._claim.slots:
            self._renew_share(request)
        if slot >= self._claim.slots:
            self._answer(slot, answers.Cancelled(slot, self.prefetch))
        elif self.prepared.plans_slowly:
            self._shared.loop.in_background(
                lambda: self._plan(request),
                lambda rows: self._step(request, lambda: self._start(request, rows.result())),
            )
        else:
            self._step(request, lambda: self._start(request, self._plan(request)))

    def cancel(self, slot: int) -> None:
        if slot in self._jobs:
            self._shared.scheduler.cancel(self._jobs[slot])
        elif slot in self._fetches:
            self._answer(slot, answers.Cancelled(slot))

    def close(self) -> None:
        self._closed = True
        self._shared.budget.release(self._claim)  # at once, for a client that is only reconnecting
        if self.memory.socket:
            self.memory.socket.close()
        for slot in list(self._fetches):
            self.cancel(slot)
        self._drop_unused()
        self.shared_decode.leave()
        if not self.shared_decode.members:
            del self._shared.shared_decodes[self._sharing_key]

    def _renew_share(self, request: Fetch) -> None:
        """Before revision 1, a client keeps the slots that it began with."""
        slots = self._shared.budget.share(self._claim) if self._is_sized else LEAST_SLOTS
        self._shared.budget.set_slots(
            self._claim, slots if request.revision else self.first_prefetch + SPARE_SLOTS
        )

    def _drop_unused(self) -> None:
        kept = 0 if self._closed else self._claim.slots
        if max(self.memory.buffers, default=0) >= kept:
            for slot in [slot for slot in self.memory.buffers if slot >= kept and slot not in self._fetches]:
                self.memory.drop(slot)
        if self._closed and not self._fetches:
            for resource in self.prepared.queue.own_resources:
                self._shared.pool.forget(resource)

    def _step(self, request: Fetch, work: Callable[[], None]) -> None:
        """The next step towards a fetch's answer, unless it has been cancelled meanwhile."""
        if self._fetches.get(request.slot) is request:
            try:
                work()
            except Exception as error:
                self._answer(request.slot, answers.Failed.of(explained(error), request.slot))

    def _answer(self, slot: int, answer: answers.Answer, *, may_gather: bool = False) -> None:
        if not self._closed:
            transport = self._shared.transport
            (transport.gather if may_gather else transport.send)(self._peer, answer)
        self._fetches.pop(slot, None)
        self._drop_unused()

    def _plan(self, request: Fetch) -> BatchRows:
        with self._planning:
            return self.prepared.plan.rows(request.address)

    def _start(self, request: Fetch, rows: BatchRows) -> None:
        def on_done(job: Job) -> None:
            del self._jobs[request.slot]
            self._step(request, lambda: self._finish(request, job))

        queue, buffer = self.prepared.queue, self.memory.buffer(request.slot)
        common = buffer, self._shared.budget.batch_limit(self._claim), on_done
        job = self.shared_decode.copy_of(request.address, rows, queue, *common) or Job(queue, rows, *common)
        job.on_size = self._grow
        self._jobs[request.slot] = job
        self._shared.scheduler.submit(job)

    def _grow(self, batch_bytes: int) -> None:
        if not self._closed:
            self._shared.budget.grow(self._claim, batch_bytes)
            self._is_sized = True

    def _finish(self, request: Fetch, job: Job) -> None:
        if job.cancelled:
            self._answer(request.slot, answers.Cancelled(request.slot))
            return
        bad = [record for row, (record, _) in sorted(job.bad.items()) if job.rows.valid[row]]
        records = [record for record, _ in job.error_records] if job.error else bad[:_MAX_NAMED]
        answer = self._report if job.error else self._deliver
        self._shared.record_names.look_up(
            self._chosen, records, lambda names: self._step(request, lambda: answer(request, job, names))
        )

    def _of_member(self, record: int) -> str:
        return f" of {self._chosen.dataset_of(record)[0].name!r}" if self._chosen.choice.members else ""

    def _report(self, request: Fetch, job: Job, names: list[str]) -> None:
        assert job.error is not None
        records = "; ".join(
            f"{name}{self._of_member(record)} {remark}".strip()
            for name, (record, remark) in zip(names, job.error_records, strict=True)
        )
        message = f"dataset {self.served.name!r}: {job.error}" + (f"\nAt {records}" if records else "")
        if not isinstance(job.error, UsageError) and message != self._last_logged:
            self._last_logged = message
            _log.error("%s", message)
        self.memory.drop(request.slot)  # what was written may be more than the stream has reserved
        self._answer(request.slot, answers.Failed.of(type(job.error)(message), request.slot))

    def _bad_rows(self, job: Job, names: list[str]) -> list[encoding.Message]:
        bad, unused = [], iter(names)
        for row, (record, reason) in sorted(job.bad.items()):
            served, own = self._chosen.dataset_of(record)
            message = f"record {own} of dataset {served.name!r}: {reason}"
            self.bad_records += bool(job.rows.valid[row])
            if job.rows.valid[row] and (name := next(unused, None)):
                message = f"{name} of dataset {served.name!r} at {served.settings.path}: {reason}"
                _log.warning("bad %s", message)
            bad.append({"row": row, "message": message})
        return bad

    def _deliver(self, request: Fetch, job: Job, names: list[str]) -> None:
        assert job.layout is not None
        slot, size = request.slot, job.size()
        self._grow(size)
        self._renew_share(request)
        index, extras, costs = job.rows.index, job.rows.row_extras, msgspec.structs.asdict(job.costs)
        if isinstance(self.served, JoinedDataset):
            sources, index = self.served.store.locate(index)
            # An index means nothing without it, so it comes even if `fields` or an op has left it out.
            extras = extras if SOURCE in job.fields else extras | {SOURCE: sources}
            costs["misses"] = {
                cause: (count, f"{self._chosen.dataset_of(record)[1]}{self._of_member(record)}")
                for cause, (count, record) in job.costs.misses.items()
            }
        values: dict[str, Any] = extras
        placed = job.segments
        # A client that predates segments, or the placed arrays of instance masks, gets lists in the header.
        if placed and request.revision < (2 if "mask" in self.prepared.roles.values() else 1):
            values, placed = segments.joined(job.slot.memory.view(size), placed, job.samples) | values, []
        is_shared, is_new = self.memory.share(slot)
        payload = None if is_shared else job.slot.memory.view(size)[job.start :]
        header = answers.BatchHeader(
            slot=slot,
            bytes=size if payload is None else len(payload),
            shared=is_shared,
            new_memory=is_new,
            fields=[*job.fields, *extras],
            arrays=slot_layout.place(job.layout, job.samples)[0],
            values=values,
            batch_values=job.rows.batch_extras,
            index=index,
            valid=job.rows.valid,
            bad=self._bad_rows(job, names),
            segments=placed,
            start=job.start if is_shared else 0,
            prefetch=self.prefetch,
            **costs,
        )
        self.position = request.address
        self.samples.add(job.samples)
        self._answer(slot, header, may_gather=request.revision >= 3)
        if payload is not None:
            self._shared.transport.send_pieces(self._peer, slot, payload)
