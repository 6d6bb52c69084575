"""One timing of one contestant. As a program, it takes a Trial as JSON and prints a Timing."""

import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from . import BenchmarkError
from .contestants import CONTESTANTS, Batches, Settings
from .corpus import Corpus
from .processes import tree_cpu_seconds
from .workloads import WORKLOADS

# Not all of them: a shuffle buffer, or delivery out of order, moves a few records across the window's edges.
_LEAST_SHARE_OF_RECORDS = 0.9


@dataclass(frozen=True)
class Trial:
    contestant: str
    settings: Settings
    workload: str
    corpus_root: str
    records: int
    discarded_batches: int
    timed_batches: int


@dataclass(frozen=True)
class Timing:
    images: int
    seconds: float
    cpu_seconds: float

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds


def _consume(batches: Batches, count: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Take and check `count` batches, and return their labels."""
    taken = []
    for _ in range(count):
        images, labels = next(batches)
        if (images.shape, images.dtype.name, labels.shape) != (shape, dtype, shape[:1]):
            raise BenchmarkError(
                f"got {images.dtype} {images.shape} with labels {labels.shape}, and wanted {dtype} {shape}"
            )
        taken.append(labels.copy())  # a view could keep the whole batch's memory from being reused
    return np.concatenate(taken)


def measure(trial: Trial) -> Timing:
    contestant, workload = CONTESTANTS[trial.contestant], WORKLOADS[trial.workload]
    corpus = Corpus(Path(trial.corpus_root), trial.records)
    shape = workload.batch_shape(contestant.layout)
    # Both edges are the arrival of a batch in an endless stream that is never left to fill its queue,
    # so as much unfinished work leaves the window as enters it.
    with closing(contestant.batches(workload, corpus, trial.settings)) as batches:
        _consume(batches, trial.discarded_batches, shape, workload.dtype)
        began, cpu_began = time.perf_counter(), tree_cpu_seconds()
        labels = _consume(batches, trial.timed_batches, shape, workload.dtype)
        ended, cpu_ended = time.perf_counter(), tree_cpu_seconds()
    distinct = len(np.unique(labels))
    if len(labels) >= 2 * corpus.records and distinct < _LEAST_SHARE_OF_RECORDS * corpus.records:
        raise BenchmarkError(f"only {distinct:,} of the {corpus.records:,} records were delivered")
    return Timing(len(labels), ended - began, cpu_ended - cpu_began)


if __name__ == "__main__":
    print(msgspec.json.encode(measure(msgspec.json.decode(sys.argv[1], type=Trial))).decode())
