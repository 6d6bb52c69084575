"""One timing of one contestant."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import BenchmarkError
from .contestants import CONTESTANTS, Batches, Settings
from .corpus import Corpus
from .processes import tree_cpu_seconds
from .workloads import WORKLOADS

WARM_UP_SECONDS = 1.0
# Not all of them: a shuffle buffer, or delivery out of order, moves a few records between epochs.
_LEAST_SHARE_OF_RECORDS = 0.9
_MOST_SHARE_IN_ORDER = 0.1


@dataclass(frozen=True)
class Trial:
    contestant: str
    settings: Settings
    workload: str
    corpus_root: str
    records: int
    seconds: float


@dataclass(frozen=True)
class Timing:
    images: int
    seconds: float
    cpu_seconds: float

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds

    @property
    def cpu_ms_an_image(self) -> float:
        return 1000 * self.cpu_seconds / self.images


class _Consumer:
    """Takes batches without pausing, checks their form, and keeps their labels."""

    def __init__(self, batches: Batches, shape: tuple[int, ...], dtype: str, workers: int) -> None:
        self._batches, self._shape, self._dtype, self._turn = batches, shape, dtype, max(1, workers)
        self.labels: list[np.ndarray] = []

    def take(self) -> None:
        images, labels = next(self._batches)
        if (images.shape, images.dtype, labels.shape) != (self._shape, self._dtype, self._shape[:1]):
            raise BenchmarkError(
                f"got {images.dtype} {images.shape} with labels {labels.shape}, "
                f"and wanted {self._dtype} {self._shape}"
            )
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


def measure(trial: Trial) -> Timing:
    contestant, workload = CONTESTANTS[trial.contestant], WORKLOADS[trial.workload]
    corpus, settings = Corpus(Path(trial.corpus_root), trial.records), trial.settings
    corpus.warm(settings.storage)
    # Both edges are the arrival of a batch in an endless stream that is never left to fill its queue,
    # so as much unfinished work leaves the window as enters it.
    with closing(contestant.batches(workload, corpus, settings)) as batches:
        consumer = _Consumer(
            batches, workload.batch_shape(contestant.layout), workload.dtype, settings.workers
        )
        consumer.take()  # starting and compiling are not part of the warm-up
        # FFCV has two more buffers than batches ahead, and the first use of each is slow.
        consumer.take_for(min(WARM_UP_SECONDS, trial.seconds), settings.batches_ahead + 2)
        discarded = len(consumer.labels)
        began, cpu_began = time.perf_counter(), tree_cpu_seconds()
        consumer.take_for(trial.seconds)
        ended, cpu_ended = time.perf_counter(), tree_cpu_seconds()
    check_shuffled(np.concatenate(consumer.labels), corpus.records)
    images = (len(consumer.labels) - discarded) * workload.batch_size
    return Timing(images, ended - began, cpu_ended - cpu_began)
