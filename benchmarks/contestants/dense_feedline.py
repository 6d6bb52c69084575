"""The dense workloads in feedline, from the v2 objects that the DataLoader runs."""

from typing import Any

import numpy as np

import feedline
from feedline import ops

from .. import dense_recipes
from ..workloads import DenseWorkload
from . import Batches


def _transform(workload: DenseWorkload) -> list[Any]:
    def crop_or_pad(side: int, fill: tuple[int, int, int], mask_fill: int) -> list[Any]:
        fills = {"image": fill, "mask": mask_fill}
        if workload.task == "lsj":
            return [ops.FixedSizeCrop((side, side), fill=fills)]
        return [ops.PadIfSmaller(side, fill=fills), ops.RandomCrop(side)]

    if workload.task == "pairs":
        turns = [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip(), ops.RandomTranspose()]
        steps = [ops.RandomCrop(workload.side), *turns]
    else:
        steps = dense_recipes.steps(workload, crop_or_pad)
    mean, std = (step.mean, step.std) if (step := workload.normalize) else ((0, 0, 0), (1, 1, 1))
    return [*steps, ops.Normalize(mean, std)]


def dense_batches(feed: feedline.Feed, name: str, workload: DenseWorkload) -> Batches:
    forms = workload.forms
    stream = feed.stream(
        name,
        batch_size=workload.batch_size,
        shuffle=True,
        fields=list(forms),
        collate="list" if forms["image"].is_list else None,
        world_size=1,
        transform=_transform(workload),
    )
    # Masks arrive as they are stored, and the recipe wants int64.
    wide = np.empty((workload.batch_size, workload.side, workload.side), np.int64)
    while True:
        for batch in stream:
            if "mask" in forms:
                np.copyto(wide, batch["mask"])
            yield *(wide if field == "mask" else batch[field] for field in forms), batch.index
