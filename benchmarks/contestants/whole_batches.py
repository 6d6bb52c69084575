"""No loader at all: one numpy gather for each batch, in the trainer's own process."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..corpus import Corpus
from ..workloads import Workload
from . import Batches, Settings, orders


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    crop, flip = workload.steps
    side, margin, random = crop.size, (crop.padding, crop.padding), np.random.default_rng(0)
    padded = np.pad(np.load(corpus.pixels), ((0, 0), margin, margin, (0, 0)))
    both_ways = np.stack([padded, padded[:, :, ::-1]]).reshape(2, *padded.shape[:2], -1)
    crops = sliding_window_view(both_ways, (side, 3 * side), (2, 3))
    for records in orders.endless_batches(corpus.records, workload.batch_size):
        mirrored = (random.random(len(records)) < flip.p).astype(int)
        top, left = random.integers(sum(margin) + 1, size=(2, len(records)))
        yield crops[mirrored, records, top, 3 * left].reshape(-1, side, side, 3), records
