"""NVIDIA DALI with no GPU."""

import numpy as np
from nvidia.dali import Pipeline, fn
from nvidia.dali.data_node import DataNode

from .. import BenchmarkError
from ..corpus import Corpus
from ..workloads import RandomHorizontalFlip, RandomResizedCrop, Step, Workload
from . import Batches, Settings

_SHUFFLE_BUFFER = 1024  # DALI's default


def _read(corpus: Corpus, storage: str) -> tuple[DataNode, DataNode]:
    if storage == "lmdb":
        # A buffer near the size of a small corpus would blur its epochs together.
        buffer = min(_SHUFFLE_BUFFER, corpus.records // 8)
        return fn.readers.caffe(path=str(corpus.database), random_shuffle=True, initial_fill=buffer)
    records = list(range(corpus.records))
    return fn.readers.file(files=list(map(corpus.file, records)), labels=records, shuffle_after_epoch=True)


def _transform(jpegs: DataNode, steps: tuple[Step, ...]) -> DataNode:
    """Whole sequences are matched, since DALI is fastest with neighbouring steps fused."""
    match steps:
        case (RandomResizedCrop(size, scale, ratio), RandomHorizontalFlip(p)):
            crops = fn.decoders.image_random_crop(
                jpegs, random_area=scale, random_aspect_ratio=ratio, adjust_orientation=False
            )
            # A negative width makes the resize mirror the image too.
            width = fn.random.choice([-float(size), float(size)], p=[p, 1 - p])
            return fn.resize(crops, resize_x=width, resize_y=size, antialias=True)
    raise BenchmarkError(f"there is no DALI pipeline for {steps}")


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    pipeline = Pipeline(workload.batch_size, settings.workers, device_id=None, seed=0)
    with pipeline:
        jpegs, labels = _read(corpus, settings.storage)
        pipeline.set_outputs(_transform(jpegs, workload.steps), labels)
    pipeline.build()
    while True:
        images, labels = pipeline.run()
        yield np.asarray(images.as_tensor()), labels.as_array().ravel()
