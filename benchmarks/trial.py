"""One timing of one contestant."""

import shutil
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from feedline_daemon.store import manifest

from . import BenchmarkError
from .contestants import CONTESTANTS, Batches, Settings
from .corpus import Corpus
from .processes import tree_cpu_seconds
from .workloads import WORKLOADS, Workload

WARM_UP_SECONDS = 1.0
_FEEDLINE_SLOTS = 7  # for large batches
# Not all of them: a shuffle buffer, or delivery out of order, moves a few records between epochs.
_LEAST_SHARE_OF_RECORDS = 0.9
_MOST_SHARE_IN_ORDER = 0.1
# Nor all seek indexes: the cache drops one whose bucket is full.
_LEAST_SHARE_OF_INDEXES = 0.999


@dataclass(frozen=True)
class Trial:
    contestant: str
    settings: Settings
    workload: str
    corpus_root: str
    records: int
    seconds: float
    # In place of a steady rate, the whole first epoch with all that comes before it.
    first_epoch: bool = False


@dataclass(frozen=True)
class Timing:
    images: int
    seconds: float
    cpu_seconds: float
    delivered_bytes: int = 0
    delivered_squares: int = 0  # of each batch's bytes, for their spread

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds

    @property
    def cpu_ms_an_image(self) -> float:
        return 1000 * self.cpu_seconds / self.images


class _Consumer:
    """Takes batches without pausing, checks their form, and keeps their labels."""

    def __init__(self, batches: Batches, workload: Workload, layout: str, workers: int) -> None:
        self._batches, self._workload, self._layout, self._turn = batches, workload, layout, max(1, workers)
        self.sizes: list[int] = []
        self.labels: list[np.ndarray] = []

    def take(self) -> None:
        *arrays, labels = next(self._batches)
        if complaint := self._workload.complaint(arrays, self._layout):
            raise BenchmarkError(complaint)
        if labels.shape != (self._workload.batch_size,):
            raise BenchmarkError(f"got labels {labels.shape} for a batch of {self._workload.batch_size}")
        lists = (values if isinstance(values, list) else [values] for values in arrays)
        self.sizes.append(sum(each.nbytes for values in lists for each in values))
        self.labels.append(labels.copy())  # a view could keep the whole batch's memory from being reused

    def take_for(self, seconds: float, least_total: int = 0) -> None:
        """Stops at a multiple of the worker count, since workers tend to finish their batches together."""
        until = time.perf_counter() + seconds
        self.take()
        while time.perf_counter() < until or len(self.labels) < least_total or len(self.labels) % self._turn:
            self.take()


def check_shuffled(labels: np.ndarray, records: int) -> None:
    """`labels` are all that a stream has delivered since it began."""
    due, distinct = min(len(labels), records), len(np.unique(labels))
    if distinct < _LEAST_SHARE_OF_RECORDS * due:
        raise BenchmarkError(f"only {distinct:,} different records were delivered, where {due:,} were due")
    if (np.diff(labels) == 1).mean() > _MOST_SHARE_IN_ORDER:
        raise BenchmarkError("the records were not shuffled")


def check_indexed(corpus: Corpus, storage: str) -> None:
    made, due = corpus.seek_indexes(storage), manifest.load(corpus.dataset).indexed_images
    if made < _LEAST_SHARE_OF_INDEXES * due:
        raise BenchmarkError(f"the first epoch left {made:,} seek indexes, where {due:,} were due")


def _sums(sizes: list[int]) -> tuple[int, int]:
    return sum(sizes), sum(size * size for size in sizes)


def measure(trial: Trial) -> Timing:
    return _first_epoch(trial) if trial.first_epoch else _steady_rate(trial)


def _first_epoch(trial: Trial) -> Timing:
    contestant, workload = CONTESTANTS[trial.contestant], WORKLOADS[trial.workload]
    corpus, settings = Corpus(Path(trial.corpus_root), trial.records), trial.settings
    contestant.imported()
    if not contestant.is_peer:
        shutil.rmtree(corpus.cache(settings.storage), ignore_errors=True)
    corpus.warm(settings.storage)
    began, cpu_began = time.perf_counter(), tree_cpu_seconds()
    with closing(contestant.batches(workload, corpus, settings)) as batches:
        consumer = _Consumer(batches, workload, contestant.layout, settings.workers)
        for _ in range(corpus.records // workload.batch_size):
            consumer.take()
        ended, cpu_ended = time.perf_counter(), tree_cpu_seconds()
    check_shuffled(np.concatenate(consumer.labels), corpus.records)
    if not contestant.is_peer:
        check_indexed(corpus, settings.storage)
    return Timing(corpus.records, ended - began, cpu_ended - cpu_began, *_sums(consumer.sizes))


def _steady_rate(trial: Trial) -> Timing:
    contestant, workload = CONTESTANTS[trial.contestant], WORKLOADS[trial.workload]
    corpus, settings = Corpus(Path(trial.corpus_root), trial.records), trial.settings
    corpus.warm(settings.storage)
    # Both edges are the arrival of a batch in an endless stream that is never left to fill its queue,
    # so as much unfinished work leaves the window as enters it.
    with closing(contestant.batches(workload, corpus, settings)) as batches:
        consumer = _Consumer(batches, workload, contestant.layout, settings.workers)
        consumer.take()  # starting and compiling are not part of the warm-up
        # The first use of each buffer is slow. FFCV has two more than batches ahead.
        buffers = settings.batches_ahead + 2 if contestant.is_peer else _FEEDLINE_SLOTS
        consumer.take_for(min(WARM_UP_SECONDS, trial.seconds), buffers)
        discarded = len(consumer.labels)
        began, cpu_began = time.perf_counter(), tree_cpu_seconds()
        consumer.take_for(trial.seconds)
        ended, cpu_ended = time.perf_counter(), tree_cpu_seconds()
    check_shuffled(np.concatenate(consumer.labels), corpus.records)
    images = (len(consumer.labels) - discarded) * workload.batch_size
    return Timing(images, ended - began, cpu_ended - cpu_began, *_sums(consumer.sizes[discarded:]))
