"""The webdataset library in a DataLoader, with OpenCV in place of its slower decoders."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import webdataset
from torch.utils.data import DataLoader

from ..corpus import TARS, Corpus
from ..workloads import Workload
from . import Batches, Settings
from .loader import new_batch
from .loader_opencv import load_for

_SHUFFLE_BUFFER = 1000


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    load = load_for(workload)

    def batched(samples: Iterator[dict[str, Any]]) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        while True:
            images, records = new_batch(workload.batch_shape("nhwc"), torch.uint8), []
            for place, sample in zip(images.numpy(), samples, strict=False):
                np.copyto(place, load(sample["jpg"]))
                records.append(int(sample["__key__"]))
            yield images, np.array(records)

    tars = sorted(map(str, corpus.source("tars").iterdir()))
    samples = webdataset.WebDataset(tars, shardshuffle=TARS).repeat()
    # A buffer near the size of a small corpus would blur its epochs together.
    buffer = min(_SHUFFLE_BUFFER, corpus.records // (8 * settings.workers))
    dataset = webdataset.DataPipeline(samples, webdataset.shuffle(buffer), batched)
    loader = DataLoader(
        dataset,
        batch_size=None,
        num_workers=settings.workers,
        collate_fn=tuple,
        multiprocessing_context="fork",
        in_order=False,
    )
    for images, records in loader:
        yield images.numpy(), records
