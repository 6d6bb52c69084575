"""Several small batches of one stream as one task, since most of a task's cost is the same for any size."""

import functools
from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller

import numpy as np

from feedline_daemon.ipc import messages

from .jobs import Job, Part, StreamQueue
from .resources import Resource
from .worker_process import WorkerProcess

# Past the first, the batches had better go to several workers, unless there are enough for all.
_COALESCED_SECONDS, _MOST_SECONDS = 0.008, 0.04


def jobs_to_coalesce(queue: StreamQueue, workers: int) -> list[Job]:
    """The next jobs, as far as they fit one task."""
    # By time alone, small tasks would stay small on a slow machine, since their samples seem costly.
    share = min(len(queue.jobs) * queue.jobs[0].samples / workers, _MOST_SECONDS / queue.sample_seconds)
    room, jobs = min(queue.part_samples(), max(share, _COALESCED_SECONDS / queue.sample_seconds)), []
    for job in queue.jobs:
        if job.can_start_part():
            if not job.may_coalesce or job.layout is None or (room := room - job.samples) < 0:
                break
            jobs.append(job)
    return jobs


class CoalescedJob(Job):
    """A job of one part, which holds all of its members. After any fault, each is made on its own."""

    def __init__(self, members: list[Job], settle: Callable[[Job], None]) -> None:
        first, rows = members[0], [member.rows for member in members]
        ahead = [each.ahead for each in rows if each.ahead is not None]
        joined = replace(
            first.rows,
            index=np.concatenate([each.index for each in rows]),
            valid=np.concatenate([each.valid for each in rows]),
            ahead=np.concatenate(ahead) if ahead else None,
            among=None,
        )
        max_bytes = min(member.max_bytes for member in members)
        super().__init__(first.queue, joined, first.slot, max_bytes, methodcaller("release_members"))
        self._parts = [member.start_part() for member in members]
        self._settle = settle
        self._is_made = self.needs_batch_stage = False

    @functools.cached_property
    def keys(self) -> np.ndarray:
        return np.concatenate([part.job.keys for part in self._parts])

    def redo(self, part: Part, *, one_by_one: bool) -> None:
        self.cancelled = True

    def halve(self, part: Part) -> None:
        self.cancelled = True

    def needs(self, worker: WorkerProcess, part: Part) -> list[Resource]:
        return [*super().needs(worker, part), *(each.job.slot for each in self._parts)]

    def destination(self, part: Part) -> messages.Destination:
        return messages.Destination(
            [(each.job.slot.id, each.count) for each in self._parts], 0, self.max_bytes
        )

    def absorb(self, part: Part, answer: messages.Done) -> None:
        self.queue.note_cost(part.count, max(answer.seconds, part.reading_seconds))
        self._is_made, stop = True, 0
        self._parts[0].job.costs.add(answer.costs)
        for place, job in enumerate(each.job for each in self._parts):
            start, stop = stop, stop + job.samples
            job.segments = [(0, *answer.segments[place])] if answer.segments else []
            job.bad = {row - start: cause for row, cause in answer.bad.items() if start <= row < stop}

    def release_members(self) -> None:
        for part in self._parts:
            if not self._is_made:
                part.job.redo(part, one_by_one=False)
            part.job.parts_out -= 1
            self._settle(part.job)
