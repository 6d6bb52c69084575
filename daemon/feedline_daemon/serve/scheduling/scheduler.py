"""Moves parts of batches through readers and decoders, fairly between streams, and again after a death."""

from collections.abc import Iterator

from feedline import DatasetError, UsageError
from feedline.protocol import answers
from feedline_daemon.ipc import messages

from ..failures import explained
from .coalescing import CoalescedJob, jobs_to_coalesce
from .deferred_parts import DeferredParts
from .jobs import Job, Part, StreamQueue
from .placement import TASKS_FOR_EACH_WORKER, Placement
from .resources import Buffer
from .worker_pool import WorkerPool
from .worker_process import WorkerProcess

_FRESH_WORKERS_TO_BLAME = 3
_KEPT_STAGING_BYTES = 48 << 20
_UNHURRIED_PART_FACTOR = 2
_MOST_SECONDS_BEHIND = 0.5
# More could need more of a remote column than a reader holds at once, and would then wait for ever.
_MOST_RESUMED_SAMPLES = 1024
# A decoder's first part of a stream may take this many times worker_timeout, to load the user's ops.
# Once one has, the others get this many times as long as that took.
_FIRST_LOADING_FACTOR, _LOADING_FACTOR = 30, 3
_WORTH_FORKING_SECONDS = 1.0


class Scheduler:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._placement = Placement(pool)
        self._queues: list[StreamQueue] = []  # those with jobs
        self._staged: list[Part] = []
        self._free_staging: list[Buffer] = []
        self._with_staging: set[Part] = set()
        self._seconds_had = 0.0
        self.deferred = DeferredParts(self._resume)
        pool.on_answer, pool.on_death = self._on_answer, self._on_death

    def submit(self, job: Job) -> None:
        queue = job.queue
        if not queue.jobs:
            # An idle stream saves up no claim on the workers.
            queue.seconds_had = max(queue.seconds_had, self._seconds_had)
            self._queues.append(queue)
            queue.busy.set(True)
        queue.jobs.append(job)

    def cancel(self, job: Job) -> None:
        job.cancelled = True
        self.deferred.release_abandoned()
        self.settle(job)

    def dispatch(self) -> None:
        for part in [part for part in self._staged if part.job.abandoned]:
            self._staged.remove(part)
            self._retire(part)
        while self._staged and (
            staged := self._placement.match("decoder", ((part, part.job.queue) for part in self._staged))
        ):
            self._staged.remove(staged[0])
            self._assign(staged[1], staged[0])
        while self._queues and (unread := self._placement.match("reader", self._next_jobs())):
            self._assign(unread[1], self._start_part(unread[0]))

    def _next_jobs(self) -> Iterator[tuple[Job, StreamQueue]]:
        for queue in sorted(self._queues, key=lambda queue: queue.seconds_had):
            if (job := queue.next_job()) and (not job.needs_decoder or self._may_stage(queue)):
                yield job, queue

    def _may_stage(self, queue: StreamQueue) -> bool:
        """One decoder loads the user's ops first, since the others may be spared that."""
        if queue.ops and queue.loading_seconds is None and any(job.parts_out for job in queue.jobs):
            return False
        return not self._pool.forks.are_pending(queue.stream) and self._has_staging_for(queue)

    def _has_staging_for(self, queue: StreamQueue) -> bool:
        """What slow streams hold does not count against the others."""
        most = TASKS_FOR_EACH_WORKER * len(self._pool.decoders) + len(self._pool.readers)
        if len(self._with_staging) < most or not self._placement.any_is_slow:
            return len(self._with_staging) < most
        is_slow = self._placement.is_slow
        return not is_slow(queue) and sum(not is_slow(part.job.queue) for part in self._with_staging) < most

    def _start_part(self, job: Job) -> Part:
        queue = job.queue
        if len(members := jobs_to_coalesce(queue, len(self._pool.workers))) > 1:
            queue.jobs.append(job := CoalescedJob(members, self.settle))
        part = job.start_part(_UNHURRIED_PART_FACTOR if self._is_unhurried(job) else 1)
        self._seconds_had = queue.seconds_had
        queue.seconds_had += part.count * queue.sample_seconds
        return part

    def _is_unhurried(self, job: Job) -> bool:
        """Whether small parts would gain nothing: each decoder has an earlier batch, and no stream waits."""
        queue = job.queue
        is_plain = job.needs_decoder and queue.measured and not (queue.ops or queue.deferred_samples)
        return is_plain and len(self._queues) == 1 and queue.jobs.index(job) >= len(self._pool.decoders)

    def _assign(self, worker: WorkerProcess, part: Part) -> None:
        job, seconds = part.job, self._pool.timeout
        has_loaded = job.queue.stream.id in worker.known and job.queue.loading_seconds is not None
        part.loads_ops = bool(job.queue.ops) and worker.role == "decoder" and not has_loaded
        if part.loads_ops:
            known = job.queue.loading_seconds
            seconds = _FIRST_LOADING_FACTOR * seconds if known is None else seconds + _LOADING_FACTOR * known
        try:
            if job.needs_decoder and part.staging is None and not part.is_batch_stage:
                part.staging = self._free_staging.pop() if self._free_staging else Buffer("staging")
                self._with_staging.add(part)
            task = job.task(part)
        except Exception as error:
            job.fail(explained(error))
            self._retire(part)
        else:
            self._pool.assign(worker, part, task, job.needs(worker, part), seconds)

    def _on_answer(self, worker: WorkerProcess, part: Part, answer: messages.Answer, seconds: float) -> None:
        job = part.job
        self._placement.note_answer(worker, job.queue, seconds)
        if part.loads_ops:
            self._note_loading(worker, part, answer, seconds)
        match answer:
            case messages.Staged():
                part.reading_seconds = answer.seconds
                part.staged, part.keep_staging = answer.contents, answer.size <= _KEPT_STAGING_BYTES
                self._staged.append(part)
                return
            case messages.Done():
                try:
                    job.absorb(part, answer)
                except Exception as error:
                    job.fail(explained(error))
            case messages.Postponed():
                job.postpone(part)
            case messages.Deferred():
                job.queue.seconds_had -= part.count * job.queue.sample_seconds
                self._release_staging(part)
                self.deferred.add(part, answer.ticket)
                return
            case messages.TooLarge():
                job.halve(part)
            case messages.TaskFailed():
                part.keep_staging = False  # the worker may not have got it
                job.fail(answers.Failed(answer.kind, answer.message).error(), answer.records)
        self._retire(part)

    def _resume(self, part: Part) -> None:
        if part.count > _MOST_RESUMED_SAMPLES:
            part.job.halve(part)
        else:
            part.job.redo(part, one_by_one=False)
        self._retire(part)

    def _note_loading(
        self, worker: WorkerProcess, part: Part, answer: messages.Answer, seconds: float
    ) -> None:
        """Ops may import more when they are first called, so they count as loaded once a sample is made."""
        queue = part.job.queue
        if queue.loading_seconds is None:
            seconds = queue.seconds_spent_loading = queue.seconds_spent_loading + seconds
        if isinstance(answer, messages.Done) and len(answer.bad) < part.count:
            if queue.loading_seconds is None and seconds > _WORTH_FORKING_SECONDS:
                self._pool.spread(worker, queue.stream)
            queue.loading_seconds = max(queue.loading_seconds or 0.0, seconds)

    def _release_staging(self, part: Part) -> None:
        if part.staging:
            self._with_staging.remove(part)
            if part.keep_staging:
                self._free_staging.append(part.staging)
            else:
                self._pool.forget(part.staging)
            part.staging = None

    def _retire(self, part: Part) -> None:
        self._release_staging(part)
        part.job.parts_out -= 1
        self.settle(part.job)

    def settle(self, job: Job) -> None:
        """Begin its last stage, or finish it, if nothing else is left to do."""
        if part := job.start_batch_stage():
            self._staged.insert(0, part)
        elif job.is_done and job in job.queue.jobs:
            job.queue.jobs.remove(job)
            if not job.queue.jobs:
                self._queues.remove(job.queue)
                job.queue.busy.set(False)
            job.on_done(job)

    def tick(self) -> None:
        self.deferred.tick()
        for queue in self._queues:
            queue.busy.set(True)
            # Or one that has waited for its index or its disk would take every turn until it had caught up.
            queue.seconds_had = max(queue.seconds_had, self._seconds_had - _MOST_SECONDS_BEHIND)
        unread = [("reader", queue) for queue in self._queues if queue.next_job()]
        self._placement.tick(unread + [("decoder", part.job.queue) for part in self._staged])

    def trim(self) -> None:
        """Give back the staging memory, for when no stream is left."""
        while self._free_staging:
            self._pool.forget(self._free_staging.pop())

    def _on_death(self, worker: WorkerProcess, replacement: WorkerProcess, hung: bool) -> None:
        for place, part in enumerate(worker.tasks):
            suspect = place == 0 and worker.ready
            if worker.role == "reader":
                part.keep_staging = False  # a read that is stuck in the kernel may yet land in it
                self._release_staging(part)
            if suspect and hung and part.loads_ops and part.job.queue.loading_seconds is None:
                self._fail_loading(
                    part, f"took more than {_FIRST_LOADING_FACTOR} times worker_timeout; raise that"
                )
            if part.job.abandoned:
                self._retire(part)
            elif part.is_batch_stage:
                part.job.start_over(is_suspect=suspect)
                self._retire(part)
            elif suspect and part.count > 1:
                part.job.redo(part, one_by_one=True)
                self._retire(part)
            else:
                part.fresh_workers_killed += suspect and not worker.tasks_done
                self._retry(part, replacement, hung)

    def _retry(self, part: Part, replacement: WorkerProcess, hung: bool) -> None:
        """A suspect is the first task of the replacement, so that nothing else can be to blame."""
        if part.fresh_workers_killed < _FRESH_WORKERS_TO_BLAME:
            self._assign(replacement, part)
            return
        fault = f"{'hung' if hung else 'killed'} {_FRESH_WORKERS_TO_BLAME} fresh {replacement.role}s in a row"
        if part.fatal_fault and part.loads_ops:  # with no record to work on
            self._fail_loading(part, fault)
            self._retire(part)
        elif part.fatal_fault or (hung and replacement.role == "reader"):
            error = DatasetError(f"reading {fault}; check the disk, or raise worker_timeout")
            part.job.fail(error, [(part.first_record, "")])
            self._retire(part)
        else:
            if replacement.role == "decoder" and part.job.queue.ops:
                fault += f", perhaps in {_named(part.job.queue.ops)}"
            # It passes through once more, unread, so that its row gets a shape.
            part.fatal_fault = fault + "; if it is only slow, raise worker_timeout" * hung
            part.staged, part.fresh_workers_killed = None, 0
            self._assign(min(self._pool.readers, key=lambda reader: len(reader.tasks)), part)

    def _fail_loading(self, part: Part, problem: str) -> None:
        """Every other batch of the stream would take as long to fail."""
        error = UsageError(f"importing {_named(part.job.queue.ops)}, with the first call, {problem}")
        for job in list(part.job.queue.jobs):
            job.fail(error, [(part.first_record, "")])
            self.settle(job)


def _named(ops: tuple[str, ...]) -> str:
    return f"the op{'s' * (len(ops) > 1)} {', '.join(map(repr, ops))}"
