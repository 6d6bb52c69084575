"""A batch in the making, and the parts that workers make it from."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from feedline import DaemonError, FeedlineError
from feedline_daemon.ipc import messages, slot_layout
from feedline_daemon.ipc.slot_layout import SlotLayout
from feedline_daemon.plan.rank_plan import BatchRows

from ..monitoring.meters import Stopwatch
from .resources import Buffer, Resource
from .worker_process import WorkerProcess

# A part should keep a decoder busy for about this long: long enough to hide the messages around it,
# and short enough that streams take turns and one batch spreads over many decoders.
_PART_SECONDS = 0.06
_PART_BYTES = 16 << 20
_FIRST_PART_SAMPLES = 8
# What the downloader may have to hold in memory for one stream.
_DEFERRED_BYTES = 32 << 20
_MAX_FRESH_STARTS = 4


@dataclass(eq=False)
class StreamQueue:
    """The work of one stream. The scheduler serves the queue that has had the least time."""

    dataset: Resource
    stream: Resource
    needs_decoder: bool
    # Whether each batch has the layout of the first.
    fixed_layout: bool
    sample_bytes: int
    # The user's ops, and the longest that a decoder has taken to load them and run its first part.
    ops: tuple[str, ...] = ()
    loading_seconds: float | None = None
    has_batch_stage: bool = False
    # A join of datasets is defined for one queue, and forgotten with it.
    owns_dataset: bool = False
    # Whether its stage for the whole batch pads, and does not mix.
    pads: bool = False
    seconds_spent_loading: float = 0.0  # until `loading_seconds` is known
    jobs: deque["Job"] = field(default_factory=deque)
    layout: SlotLayout | None = None
    fields: list[str] = field(default_factory=list)
    seconds_had: float = 0.0
    sample_seconds: float = _PART_SECONDS / _FIRST_PART_SAMPLES
    measured: bool = False
    deferred_samples: int = 0
    busy: Stopwatch = field(default_factory=Stopwatch)

    @property
    def own_resources(self) -> list[Resource]:
        return [self.stream, self.dataset] if self.owns_dataset else [self.stream]

    def sibling(self) -> "StreamQueue":
        """Another for the same work, which may outlive this one."""
        dataset = Resource(self.dataset.definition) if self.owns_dataset else self.dataset
        return StreamQueue(
            dataset,
            Resource(msgspec.structs.replace(self.stream.definition, dataset=dataset.id)),
            self.needs_decoder,
            self.fixed_layout,
            self.sample_bytes,
            self.ops,
            self.loading_seconds,
            self.has_batch_stage,
            self.owns_dataset,
            self.pads,
        )

    def part_samples(self, factor: int = 1) -> int:
        fitting = min(_PART_SECONDS / self.sample_seconds, _PART_BYTES / self.sample_bytes)
        return max(1, int(factor * fitting))

    def note_cost(self, samples: int, seconds: float) -> None:
        weight = 0.3 if self.measured else 1.0
        self.sample_seconds += weight * (max(seconds / samples, 1e-8) - self.sample_seconds)
        self.measured = True

    def next_job(self) -> "Job | None":
        if self.deferred_samples * self.sample_bytes >= _DEFERRED_BYTES:
            return None
        return next((job for job in self.jobs if job.can_start_part()), None)


@dataclass(eq=False)
class Part:
    job: "Job"
    first: int
    count: int
    staging: Buffer | None = None
    staged: bytes | None = None
    keep_staging: bool = True
    reading_seconds: float = 0.0
    fresh_workers_killed: int = 0
    # Set once its one record is known to kill workers: the reason to give for it.
    fatal_fault: str | None = None
    # Whether its decoder must first load the user's ops.
    loads_ops: bool = False
    # Whether it is the stage for the whole batch, which needs no reading.
    is_batch_stage: bool = False

    @property
    def first_record(self) -> int:
        return int(self.job.rows.index[self.first].flat[0])


class Job:
    def __init__(
        self,
        queue: StreamQueue,
        rows: BatchRows,
        slot: Buffer,
        max_bytes: int,
        on_done: Callable[["Job"], None],
    ) -> None:
        self.queue = queue
        self.rows = rows
        self.slot = slot
        self.max_bytes = max_bytes
        self.on_done = on_done
        # Told the batch's bytes as soon as more is known of them. It may refuse them.
        self.on_size: Callable[[int], None] = lambda _: None
        self._ahead = rows.ahead
        self.samples = len(rows.valid)
        self.layout, self.fields = queue.layout, queue.fields
        self.needs_decoder = queue.needs_decoder
        self.exemplar = 0  # the record that the layout was taken from
        self.segments: list[tuple[int, int, int]] = []  # each one's first row, offset and size
        self.start = 0  # where the batch begins in its slot
        self.bad: messages.BadSamples = {}
        self.error: FeedlineError | None = None
        self.error_records: list[tuple[int, str]] = []
        self.cancelled = False
        self.parts_out = 0
        self.costs = messages.Costs()
        self.needs_batch_stage = queue.has_batch_stage
        self._fresh_starts = 0
        self.may_coalesce = True  # until any of it has been tried
        self._unstarted = deque([(0, self.samples)])
        self._singles: deque[int] = deque()
        self._postponed: list[tuple[int, int]] = []

    @functools.cached_property
    def keys(self) -> np.ndarray:
        return self.rows.keys()

    @property
    def abandoned(self) -> bool:
        return self.cancelled or self.error is not None

    @property
    def is_done(self) -> bool:
        """No worker will touch its slot again."""
        is_made = not (self._unstarted or self._singles or self.needs_batch_stage)
        return not self.parts_out and (self.abandoned or is_made)

    def start_batch_stage(self) -> Part | None:
        """If that is all that is left to do."""
        if not self.needs_batch_stage or self.parts_out or self._unstarted or self._singles or self.abandoned:
            return None
        self.parts_out += 1
        return Part(self, 0, self.samples, is_batch_stage=True)

    def start_over(self, *, is_suspect: bool) -> None:
        """For when the stage for the whole batch was cut short, which leaves the rows half mixed."""
        self.segments, self.bad, self.costs = [], {}, messages.Costs()
        self._unstarted.append((0, self.samples))
        self._fresh_starts += is_suspect
        if self._fresh_starts > _MAX_FRESH_STARTS:
            stage = "padding" if self.queue.pads else "mixing"
            self.fail(
                DaemonError(f"{stage} one batch ended {self._fresh_starts} decoders; is memory running out?")
            )

    def can_start_part(self) -> bool:
        # Until a part has shown the size of the images, no other knows where to write.
        waits_for_layout = self.layout is None and self.parts_out
        return bool(self._unstarted or self._singles) and not self.abandoned and not waits_for_layout

    def start_part(self, factor: int = 1) -> Part:
        """Up to `factor` times the usual size."""
        if not self.parts_out and not self.segments:
            self.slot.memory.reset_reservations()
        self.parts_out += 1
        self.may_coalesce = False
        if self._singles:
            return Part(self, self._singles.popleft(), 1)
        first, left = self._unstarted.popleft()
        count = -(-left // -(-left // self.queue.part_samples(factor)))
        if count < left:
            self._unstarted.appendleft((first + count, left - count))
        return Part(self, first, count)

    def redo(self, part: Part, *, one_by_one: bool) -> None:
        if one_by_one:
            self._singles.extend(range(part.first, part.first + part.count))
        else:
            self._unstarted.appendleft((part.first, part.count))

    def needs(self, worker: WorkerProcess, part: Part) -> list[Resource]:
        if worker.role == "reader":
            return [self.queue.dataset, self.queue.stream, part.staging or self.slot]
        return [self.queue.stream, self.slot, *([part.staging] if part.staging else [])]

    def destination(self, part: Part) -> messages.Destination:
        return messages.Destination([(self.slot.id, self.samples)], part.first, self.max_bytes)

    def task(self, part: Part) -> messages.Task:
        if part.is_batch_stage:
            assert self.layout is not None
            if self.queue.pads:
                made = self.layout, self.fields, self.segments, list(self.bad), self.size()
                return messages.Pad(self.queue.stream.id, self.slot.id, self.samples, *made, self.max_bytes)
            key = int(self.keys.flat[0])  # no other batch of the epoch begins with it
            own_rows = max(int(self.rows.valid.sum()), 1)
            return messages.Mix(
                self.queue.stream.id, self.slot.id, self.samples, self.layout, own_rows, list(self.bad), key
            )
        rows = slice(part.first, part.first + part.count)
        common = self.queue.stream.id, self.rows.index[rows], self.destination(part)
        if part.staged is None:
            ahead, self._ahead = self._ahead, None  # once, so that no retry suffers from it
            return messages.Read(*common, part.staging.id if part.staging else None, part.fatal_fault, ahead)
        assert part.staging is not None
        last_chance = not (self._unstarted or self._singles)
        return messages.Decode(
            *common,
            part.staging.id,
            part.staged,
            self.keys[rows],
            self.layout,
            self.fields,
            self.exemplar,
            last_chance,
            self.rows.bucket,
        )

    def halve(self, part: Part) -> None:
        half = part.count // 2
        self._unstarted.extendleft([(part.first + half, part.count - half), (part.first, half)])

    def fail(self, error: FeedlineError, records: Sequence[tuple[int, str]] = ()) -> None:
        if self.error is None:
            self.error, self.error_records = error, list(records)

    def postpone(self, part: Part) -> None:
        self._postponed.append((part.first, part.count))

    def absorb(self, part: Part, answer: messages.Done) -> None:
        self.costs.add(messages.Costs(answer.costs.misses) if part.loads_ops else answer.costs)
        if part.is_batch_stage:
            self.needs_batch_stage = False
            self.queue.seconds_had += answer.seconds
            if isinstance(answer, messages.Padded):
                self.layout, self.fields, self.start = answer.layout, answer.fields, answer.start
                self.segments = [(0, *answer.segments[0])]
                self.on_size(self.size())
            return
        if not part.loads_ops:
            self.queue.note_cost(part.count, max(answer.seconds, part.reading_seconds))
        if self.layout is None and answer.layout is not None:
            self.layout, self.fields, self.exemplar = answer.layout, answer.fields, answer.exemplar
            self._unstarted.extend(self._postponed)
            if self.queue.fixed_layout:
                self.queue.layout, self.queue.fields = self.layout, self.fields
        self.segments += [(part.first, *segment) for segment in answer.segments]
        self.bad |= {part.first + row: cause for row, cause in answer.bad.items()}
        if self.layout is not None:
            self.on_size(self.size())

    def size(self) -> int:
        """The bytes of the batch, as far as it is made."""
        assert self.layout is not None
        ends = (offset + size for _, offset, size in self.segments)
        return self.start + (max(ends, default=0) or slot_layout.place(self.layout, self.samples)[1])
