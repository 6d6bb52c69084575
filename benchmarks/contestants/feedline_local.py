"""feedline, over a private daemon."""

import os
from dataclasses import asdict
from typing import Any

import feedline
from feedline import ops

from ..corpus import Corpus
from ..workloads import DenseWorkload, Workload
from . import Batches, Settings


def _transforms(workload: Workload) -> dict[str, Any]:
    if not workload.recipe:
        return {"transform": [getattr(ops, type(step).__name__)(**asdict(step)) for step in workload.steps]}
    from torchvision import transforms

    from .. import recipes

    recipe = recipes.of(workload, transforms)
    if len(recipe.views) > 1:
        return {"views": recipe.views}
    return {"transform": [*recipe.views["image"], *filter(None, [recipe.mixing])]}


def labelled_batches(feed: feedline.Feed, dataset: str, workload: Workload) -> Batches:
    transforms = _transforms(workload)
    stream = feed.stream(
        dataset,
        batch_size=workload.batch_size,
        shuffle=True,
        fields=["image", "label"],
        world_size=1,
        draft=workload.draft,
        **transforms,
    )
    names = [*transforms.get("views", ["image"]), *["label"] * (workload.recipe == "deit")]
    while True:
        for batch in stream:
            yield *(batch[name] for name in names), batch.index


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    os.environ.update(corpus.cache_setting(settings.storage))
    with feedline.local({"photos": corpus.source(settings.storage)}, decoders=settings.workers) as feed:
        if isinstance(workload, DenseWorkload):
            from .dense_feedline import dense_batches  # which imports torchvision

            yield from dense_batches(feed, "photos", workload)
        else:
            yield from labelled_batches(feed, "photos", workload)
