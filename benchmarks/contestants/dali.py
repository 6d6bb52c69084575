"""NVIDIA DALI with no GPU."""

import numpy as np
from nvidia.dali import fn, math, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment
from nvidia.dali.data_node import DataNode
from nvidia.dali.pipeline import do_not_convert

from .. import BenchmarkError
from ..corpus import Corpus
from ..workloads import (
    CenterCrop,
    ColorJitter,
    Normalize,
    RandAugment,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Step,
    Workload,
)
from . import Batches, Settings, dali_recipes, orders

_SHUFFLE_BUFFER = 1024  # DALI's default


def _read(corpus: Corpus, storage: str, batch_size: int) -> tuple[DataNode, DataNode]:
    if storage == "memory":
        pixels = np.load(corpus.pixels)
        source = ((pixels[chosen], chosen) for chosen in orders.endless_batches(corpus.records, batch_size))
        return fn.external_source(source, num_outputs=2, layout=["HWC", ""])
    if storage == "lmdb":
        # A buffer near the size of a small corpus would blur its epochs together.
        buffer = min(_SHUFFLE_BUFFER, corpus.records // 8)
        return fn.readers.caffe(path=str(corpus.database), random_shuffle=True, initial_fill=buffer)
    records = list(range(corpus.records))
    return fn.readers.file(files=list(map(corpus.file, records)), labels=records, shuffle_after_epoch=True)


def _random_crops(jpegs: DataNode, step: RandomResizedCrop) -> DataNode:
    return fn.decoders.image_random_crop(
        jpegs, random_area=step.scale, random_aspect_ratio=step.ratio, adjust_orientation=False
    )


def _augment(images: DataNode, side: int, jitter: ColorJitter, policy: RandAugment) -> DataNode:
    factors = {
        name: fn.random.uniform(range=[1 - getattr(jitter, name), 1 + getattr(jitter, name)])
        for name in ("brightness", "contrast", "saturation")
    }
    images = fn.color_twist(
        images, hue=fn.random.uniform(range=[-360 * jitter.hue, 360 * jitter.hue]), **factors
    )
    options = {"shape": [side, side], "fill_value": 0, "interp_type": types.INTERP_NN}
    return rand_augment(images, policy.num_ops, policy.magnitude, policy.num_magnitude_bins, **options)


@do_not_convert
def _transform(records: DataNode, steps: tuple[Step, ...]) -> DataNode:
    """Whole sequences are matched, since DALI is fastest with neighbouring steps fused."""
    match steps:
        case (RandomResizedCrop(size) as crop, RandomHorizontalFlip(p)):
            # A negative width makes the resize mirror the image too.
            width = fn.random.choice([-float(size), float(size)], p=[p, 1 - p])
            return fn.resize(_random_crops(records, crop), resize_x=width, resize_y=size, antialias=True)
        case (*before, Normalize(mean, std)):
            return fn.crop_mirror_normalize(
                _transform(records, tuple(before)),
                mean=[255 * value for value in mean],
                std=[255 * value for value in std],
                output_layout="HWC",
            )
        case (Resize(resized), CenterCrop(size)):
            shape = fn.peek_image_shape(records, dtype=types.FLOAT, adjust_orientation=False)
            side = math.floor(math.min(shape[0], shape[1]) * (size / resized) + 0.5)
            middles = fn.decoders.image_crop(records, crop_h=side, crop_w=side, adjust_orientation=False)
            return fn.resize(middles, size=[size, size], antialias=True)
        case (RandomCrop(size, padding), RandomHorizontalFlip(p)):
            corner = fn.random.uniform(
                values=list(range(-padding, padding + 1)), shape=[2], dtype=types.INT32
            )
            crops = fn.slice(records, start=corner, shape=[size, size], out_of_bounds_policy="pad")
            return fn.flip(crops, horizontal=fn.random.coin_flip(probability=p))
    raise BenchmarkError(f"there is no DALI pipeline for {steps}")


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    steps, augments = workload.steps, any(isinstance(step, RandAugment) for step in workload.steps)

    # RandAugment needs DALI to rewrite the code that calls it, which it cannot do through a match statement.
    @pipeline_def(enable_conditionals=augments or workload.recipe in ("deit", "dinov2"))
    def graph() -> tuple[DataNode, ...]:
        records, labels = _read(corpus, settings.storage, workload.batch_size)
        if workload.recipe:
            return (*dali_recipes.GRAPHS[workload.recipe](records, workload), labels)
        if augments:
            return _augment(_transform(records, steps[:-2]), workload.side, *steps[-2:]), labels
        return _transform(records, steps), labels

    pipeline = graph(batch_size=workload.batch_size, num_threads=settings.workers, device_id=None, seed=0)
    pipeline.build()
    mix = dali_recipes.mixer() if workload.recipe == "deit" else None
    while True:
        *outputs, labels = pipeline.run()
        arrays, records = [np.asarray(each.as_tensor()) for each in outputs], labels.as_array().ravel()
        yield *(mix(*arrays, records) if mix else arrays), records
