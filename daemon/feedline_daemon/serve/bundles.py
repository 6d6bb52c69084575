"""Several small batches of one stream as one task, since most of a task's cost is the same for any size."""

import functools
from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller

import numpy as np

from feedline._wire import Message

from .crew import Resource, Worker
from .jobs import Job, Lane, Part

# Longer than this, and the batches had better go to several workers.
_BUNDLE_SECONDS = 0.008


def quick_jobs(lane: Lane) -> list[Job]:
    """The next jobs, as far as they fit one bundle."""
    room, jobs = min(lane.part_samples(), _BUNDLE_SECONDS / lane.sample_seconds), []
    for job in lane.jobs:
        if job.can_start_part():
            if not job.may_bundle or job.layout is None or (room := room - job.samples) < 0:
                break
            jobs.append(job)
    return jobs


class Bundle(Job):
    """A job of one part, which holds all of its members. After any fault, each is made on its own."""

    def __init__(self, members: list[Job], settle: Callable[[Job], None]) -> None:
        first, rows = members[0], [member.rows for member in members]
        ahead = [each.ahead for each in rows if each.ahead is not None]
        joined = replace(
            first.rows,
            index=np.concatenate([each.index for each in rows]),
            valid=np.concatenate([each.valid for each in rows]),
            ahead=np.concatenate(ahead) if ahead else None,
        )
        max_bytes = sum(member.max_bytes for member in members)
        super().__init__(first.lane, joined, first.slot, max_bytes, methodcaller("release_members"))
        self._parts = [member.start_part() for member in members]
        self._settle = settle
        self._is_made = False

    @functools.cached_property
    def keys(self) -> np.ndarray:
        return np.concatenate([part.job.keys for part in self._parts])

    def redo(self, part: Part, *, one_by_one: bool) -> None:
        self.cancelled = True

    def needs(self, worker: Worker, part: Part) -> list[Resource]:
        return [*super().needs(worker, part), *(each.job.slot for each in self._parts)]

    def task(self, part: Part) -> Message:
        return super().task(part) | {"members": [(each.job.slot.id, each.count) for each in self._parts]}

    def absorb(self, part: Part, answer: Message) -> None:
        self.lane.note_cost(part.count, max(answer["seconds"], part.reading_seconds))
        self._is_made, stop = True, 0
        for job in (each.job for each in self._parts):
            start, stop = stop, stop + job.samples
            job.lists = {name: values[start:stop] for name, values in answer["lists"].items()}
            job.bad = {
                row - start: (record, why) for row, record, why in answer["bad"] if start <= row < stop
            }

    def release_members(self) -> None:
        for part in self._parts:
            if not self._is_made:
                part.job.redo(part, one_by_one=False)
            part.job.parts_out -= 1
            self._settle(part.job)
