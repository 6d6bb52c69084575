"""A batch in the making, and the parts that workers make it from."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from feedline import FeedlineError
from feedline._wire import Message

from ..plan.stream import Rows
from ..workers.layout import Layout
from .crew import Buffer, Resource, Worker
from .meters import Stopwatch

# A part should keep a decoder busy for about this long: long enough to hide the messages around it,
# and short enough that streams take turns and one batch spreads over many decoders.
_PART_SECONDS = 0.06
_PART_BYTES = 16 << 20
_FIRST_PART_SAMPLES = 8


@dataclass(eq=False)
class Lane:
    """The work of one stream. The scheduler serves the lane that has had the least time."""

    dataset: Resource
    recipe: Resource
    needs_decoder: bool
    # Whether each batch has the layout of the first.
    fixed_layout: bool
    sample_bytes: int
    jobs: deque["Job"] = field(default_factory=deque)
    layout: Layout | None = None
    fields: list[str] = field(default_factory=list)
    seconds_had: float = 0.0
    sample_seconds: float = _PART_SECONDS / _FIRST_PART_SAMPLES
    measured: bool = False
    busy: Stopwatch = field(default_factory=Stopwatch)

    def sibling(self) -> "Lane":
        """Another for the same work, which may outlive this one."""
        return Lane(
            self.dataset,
            Resource(self.recipe.definition),
            self.needs_decoder,
            self.fixed_layout,
            self.sample_bytes,
        )

    def part_samples(self) -> int:
        return max(1, min(int(_PART_SECONDS / self.sample_seconds), _PART_BYTES // self.sample_bytes))

    def note_cost(self, samples: int, seconds: float) -> None:
        weight = 0.3 if self.measured else 1.0
        self.sample_seconds += weight * (max(seconds / samples, 1e-8) - self.sample_seconds)
        self.measured = True

    def next_job(self) -> "Job | None":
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
    poison: str | None = None


class Job:
    def __init__(
        self, lane: Lane, rows: Rows, slot: Buffer, max_bytes: int, on_done: Callable[["Job"], None]
    ) -> None:
        self.lane = lane
        self.rows = rows
        self.slot = slot
        self.max_bytes = max_bytes
        self.on_done = on_done
        self.samples = len(rows.valid)
        self.layout, self.fields = lane.layout, lane.fields
        self.needs_decoder = lane.needs_decoder
        self.exemplar = 0  # the record that the layout was taken from
        self.lists: dict[str, list] = {}
        self.bad: dict[int, tuple[int, str]] = {}  # each bad sample's record to blame, and why
        self.error: FeedlineError | None = None
        self.error_records: list[tuple[int, str]] = []
        self.cancelled = False
        self.parts_out = 0
        self.may_bundle = True  # until any of it has been tried
        self._unstarted = deque([(0, self.samples)])
        self._singles: deque[int] = deque()

    @functools.cached_property
    def keys(self) -> np.ndarray:
        return self.rows.keys()

    @property
    def abandoned(self) -> bool:
        return self.cancelled or self.error is not None

    @property
    def is_done(self) -> bool:
        """No worker will touch its slot again."""
        return not self.parts_out and (self.abandoned or not (self._unstarted or self._singles))

    def can_start_part(self) -> bool:
        # Until a part has shown the size of the images, no other knows where to write.
        waits_for_layout = self.layout is None and self.parts_out
        return bool(self._unstarted or self._singles) and not self.abandoned and not waits_for_layout

    def start_part(self) -> Part:
        self.parts_out += 1
        self.may_bundle = False
        if self._singles:
            return Part(self, self._singles.popleft(), 1)
        first, left = self._unstarted.popleft()
        count = -(-left // -(-left // self.lane.part_samples()))
        if count < left:
            self._unstarted.appendleft((first + count, left - count))
        return Part(self, first, count)

    def redo(self, part: Part, *, one_by_one: bool) -> None:
        if one_by_one:
            self._singles.extend(range(part.first, part.first + part.count))
        else:
            self._unstarted.appendleft((part.first, part.count))

    def needs(self, worker: Worker, part: Part) -> list[Resource]:
        if worker.role == "reader":
            return [self.lane.dataset, self.lane.recipe, part.staging or self.slot]
        assert part.staging is not None
        return [self.lane.recipe, part.staging, self.slot]

    def task(self, part: Part) -> Message:
        rows = slice(part.first, part.first + part.count)
        task = {
            "stream": self.lane.recipe.id,
            "index": self.rows.index[rows],
            "first": part.first,
            "samples": self.samples,
            "slot": self.slot.id,
            "max_bytes": self.max_bytes,
            "staging": part.staging.id if part.staging else None,
        }
        if part.staged is None:
            return task | {"poison": part.poison, "ahead": self.rows.ahead if part.first == 0 else None}
        return task | {
            "staged": part.staged,
            "keys": self.keys[rows],
            "layout": self.layout,
            "exemplar": self.exemplar,
            "last_chance": not (self._unstarted or self._singles),
        }

    def absorb(self, part: Part, answer: Message) -> None:
        self.lane.note_cost(part.count, max(answer["seconds"], part.reading_seconds))
        if self.layout is None and answer["layout"] is not None:
            self.layout, self.fields, self.exemplar = (
                answer["layout"],
                answer["fields"],
                answer.get("exemplar", 0),
            )
            if self.lane.fixed_layout:
                self.lane.layout, self.lane.fields = self.layout, self.fields
        for name, values in answer["lists"].items():
            self.lists.setdefault(name, [None] * self.samples)[part.first : part.first + part.count] = values
        self.bad |= {part.first + row: (record, reason) for row, record, reason in answer["bad"]}
