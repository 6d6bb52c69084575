"""FFCV, on a .beton that holds the same JPEG bytes or pixels as the others read."""

import os
from functools import cache

# Read on import. numba allows one thread a core unless told, and FFCV's own OpenCV would start more.
os.environ.setdefault("NUMBA_NUM_THREADS", str(2 * len(os.sched_getaffinity(0))))
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

import numpy as np
from ffcv import transforms
from ffcv.fields import decoders
from ffcv.loader import Loader
from ffcv.pipeline.operation import Operation
from ffcv.traversal_order import QuasiRandom, Random

from .. import BenchmarkError
from ..corpus import Corpus
from ..workloads import (
    CenterCrop,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Step,
    Workload,
)
from . import Batches, Settings, beton

_ORDERS = {"random": Random, "quasi-random": QuasiRandom}
_BATCHES_A_PASS = 1024
_STOP_SECONDS = 60


class _LongPasses(Loader):
    """FFCV stops prefetching and allocates new buffers after each pass, so many epochs are made into one."""

    def next_traversal_order(self) -> np.ndarray:
        count = max(1, _BATCHES_A_PASS * self.batch_size // len(self.indices))
        epochs = range(self.next_epoch * count, (self.next_epoch + 1) * count)
        return np.concatenate([self.traversal_order.sample_order(epoch) for epoch in epochs]).astype(
            np.uint64
        )


def _operations(steps: tuple[Step, ...]) -> list[Operation]:
    match steps:
        case (*before, Normalize(mean, std)):
            normalize = transforms.NormalizeImage(255 * np.array(mean), 255 * np.array(std), np.float32)
            return [*_operations(tuple(before)), normalize]
        case (*before, RandomHorizontalFlip(p)):
            return [*_operations(tuple(before)), transforms.RandomHorizontalFlip(p)]
        case (RandomResizedCrop(size, scale, ratio),):
            return [decoders.RandomResizedCropRGBImageDecoder((size, size), scale, ratio)]
        case (Resize(resized), CenterCrop(size)):
            return [decoders.CenterCropRGBImageDecoder((size, size), size / resized)]
        case (RandomCrop(_, padding),):
            return [decoders.SimpleRGBImageDecoder(), transforms.RandomTranslate(padding)]
    raise BenchmarkError(f"there is no FFCV pipeline for {steps}")


@cache
def _compiled(workload: Workload, corpus: Corpus, os_cache: bool, parallel: bool) -> Loader:
    """Compiling takes seconds, and depends on none of the other settings."""
    if not corpus.beton.exists():
        beton.write(corpus)
    pipelines = {"image": _operations(workload.steps), "label": [decoders.IntDecoder()]}
    workers = 2 if parallel else 1
    return _LongPasses(str(corpus.beton), workload.batch_size, workers, os_cache, seed=0, pipelines=pipelines)


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    loader = _compiled(workload, corpus, settings.storage == "OS cache", settings.workers > 1)
    loader.num_workers, loader.batches_ahead = settings.workers, settings.batches_ahead
    loader.traversal_order = _ORDERS[settings.order](loader)
    while True:
        thread = iter(loader)
        try:
            for images, labels in thread:
                yield images, labels.ravel()
        finally:
            # It notices the request only once its queue is full, and reads from the cache until then.
            thread.terminate_event.set()
            thread.join(_STOP_SECONDS)
            thread.close()
