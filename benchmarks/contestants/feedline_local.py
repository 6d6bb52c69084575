"""feedline, over a private daemon."""

import os
from dataclasses import asdict

import feedline
from feedline import ops

from ..corpus import Corpus
from ..workloads import Workload
from . import Batches, Settings


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    os.environ.update(corpus.cache_setting)
    path = corpus.database if settings.storage == "lmdb" else corpus.dataset
    with feedline.local({"photos": path}, decoders=settings.workers) as feed:
        stream = feed.stream(
            "photos",
            batch_size=workload.batch_size,
            shuffle=True,
            transform=[getattr(ops, type(step).__name__)(**asdict(step)) for step in workload.steps],
            fields=["image", "label"],
            world_size=1,
        )
        while True:
            for batch in stream:
                yield batch["image"], batch["label"]
