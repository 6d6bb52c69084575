"""Moves parts of batches through readers and decoders, fairly between streams, and again after a death."""

from collections import deque

from feedline import DatasetError, _wire
from feedline._wire import Message

from .bundles import Bundle, quick_jobs
from .crew import Buffer, Crew, Worker
from .jobs import Job, Lane, Part

# With a second task waiting, a worker never idles while its answer travels.
_TASKS_FOR_EACH_WORKER = 2
_FRESH_WORKERS_TO_BLAME = 3
_KEPT_STAGING_BYTES = 32 << 20


def _least_busy(workers: list[Worker]) -> Worker | None:
    with_room = (worker for worker in workers if worker.ready and len(worker.tasks) < _TASKS_FOR_EACH_WORKER)
    return min(with_room, key=lambda worker: len(worker.tasks), default=None)


class Scheduler:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._lanes: list[Lane] = []  # those with jobs
        self._staged: deque[Part] = deque()
        self._free_staging: list[Buffer] = []
        self._staging_left = _TASKS_FOR_EACH_WORKER * len(crew.decoders) + len(crew.readers)
        self._seconds_had = 0.0
        crew.on_answer, crew.on_death = self._on_answer, self._on_death

    def submit(self, job: Job) -> None:
        lane = job.lane
        if not lane.jobs:
            # An idle stream saves up no claim on the workers.
            lane.seconds_had = max(lane.seconds_had, self._seconds_had)
            self._lanes.append(lane)
            lane.busy.set(True)
        lane.jobs.append(job)

    def cancel(self, job: Job) -> None:
        job.cancelled = True
        self.settle(job)

    def dispatch(self) -> None:
        while self._staged and (decoder := _least_busy(self._crew.decoders)):
            part = self._staged.popleft()
            if part.job.abandoned:
                self._retire(part)
            else:
                self._assign(decoder, part)
        while self._lanes and (reader := _least_busy(self._crew.readers)) and (fresh := self._next_part()):
            self._assign(reader, fresh)

    def _next_part(self) -> Part | None:
        for lane in sorted(self._lanes, key=lambda lane: lane.seconds_had):
            if (job := lane.next_job()) and (self._staging_left or not job.needs_decoder):
                if len(members := quick_jobs(lane)) > 1:
                    lane.jobs.append(job := Bundle(members, self.settle))
                part = job.start_part()
                self._seconds_had = lane.seconds_had
                lane.seconds_had += part.count * lane.sample_seconds
                if job.needs_decoder:
                    self._staging_left -= 1
                    part.staging = self._free_staging.pop() if self._free_staging else Buffer("staging")
                return part
        return None

    def _assign(self, worker: Worker, part: Part) -> None:
        self._crew.assign(worker, part, part.job.task(part), part.job.needs(worker, part))

    def _on_answer(self, _: Worker, part: Part, answer: Message) -> None:
        job = part.job
        if answer["type"] == "staged":
            part.reading_seconds = answer["seconds"]
            part.staged, part.keep_staging = answer["staged"], answer["size"] <= _KEPT_STAGING_BYTES
            self._staged.append(part)
            return
        if answer["type"] == "done":
            job.absorb(part, answer)
        elif job.error is None:
            job.error, job.error_records = _wire.error_from(answer), answer["records"]
        self._retire(part)

    def _retire(self, part: Part) -> None:
        if part.staging:
            self._staging_left += 1
            if part.keep_staging:
                self._free_staging.append(part.staging)
            else:
                self._crew.forget(part.staging)
        part.job.parts_out -= 1
        self.settle(part.job)

    def settle(self, job: Job) -> None:
        """Finish it, if nothing is left to do."""
        if job.is_done and job in job.lane.jobs:
            job.lane.jobs.remove(job)
            if not job.lane.jobs:
                self._lanes.remove(job.lane)
                job.lane.busy.set(False)
            job.on_done(job)

    def tick(self) -> None:
        for lane in self._lanes:
            lane.busy.set(True)

    def trim(self) -> None:
        """Give back the staging memory, for when no stream is left."""
        while self._free_staging:
            self._crew.forget(self._free_staging.pop())

    def _on_death(self, worker: Worker, replacement: Worker, hung: bool) -> None:
        for place, part in enumerate(worker.tasks):
            suspect = place == 0 and worker.ready
            if worker.role == "reader" and part.staging:
                # A read that is stuck in the kernel may yet land in the old buffer.
                self._crew.forget(part.staging)
                part.staging = Buffer("staging")
            if part.job.abandoned:
                self._retire(part)
            elif suspect and part.count > 1:
                part.job.redo(part, one_by_one=True)
                self._retire(part)
            else:
                part.fresh_workers_killed += suspect and not worker.tasks_done
                self._retry(part, replacement, hung)

    def _retry(self, part: Part, replacement: Worker, hung: bool) -> None:
        """A suspect is the first task of the replacement, so that nothing else can be to blame."""
        if part.fresh_workers_killed < _FRESH_WORKERS_TO_BLAME:
            self._assign(replacement, part)
            return
        fault = f"{'hung' if hung else 'killed'} {_FRESH_WORKERS_TO_BLAME} fresh {replacement.role}s in a row"
        if part.poison or (hung and replacement.role == "reader"):
            part.job.error = DatasetError(f"reading {fault}; check the disk, or raise worker_timeout")
            part.job.error_records = [(int(part.job.rows.index[part.first].flat[0]), "")]
            self._retire(part)
        else:
            # It passes through once more, unread, so that its row gets a shape.
            part.poison, part.staged, part.fresh_workers_killed = fault, None, 0
            self._assign(min(self._crew.readers, key=lambda reader: len(reader.tasks)), part)
