"""PyTorch's DataLoader, as its variants share it."""

from collections.abc import Callable, Iterator
from functools import cached_property

import lmdb
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ..corpus import DATUM_HEADER_BYTES, Corpus
from ..workloads import Workload
from . import Batches, Settings

# From a JPEG to its finished HWC image.
Load = Callable[[bytes], torch.Tensor]


class _Records(Dataset):
    def __init__(self, corpus: Corpus, storage: str, load: Load) -> None:
        self._corpus, self._storage, self._load = corpus, storage, load

    @cached_property
    def _transaction(self) -> lmdb.Transaction:
        """Opened on first use, in the worker, because an LMDB must not cross a fork."""
        return lmdb.open(str(self._corpus.database), readonly=True, lock=False).begin(buffers=True)

    def _read(self, record: int) -> bytes:
        if self._storage == "lmdb":
            return self._transaction.get(self._corpus.key(record))[DATUM_HEADER_BYTES:]
        with open(self._corpus.file(record), "rb", buffering=0) as file:
            return file.read()

    def __getitem__(self, record: int) -> tuple[torch.Tensor, int]:
        return self._load(self._read(record)), record


def _endless_epochs(records: int) -> Iterator[int]:
    """One sampler for all epochs, so that the workers neither restart nor run dry between them."""
    random = np.random.default_rng(0)
    while True:
        yield from random.permutation(records).tolist()


def loader_batches(load: Load, workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    torch.set_num_threads(1)
    loader = DataLoader(
        _Records(corpus, settings.storage, load),
        workload.batch_size,
        sampler=_endless_epochs(corpus.records),
        num_workers=settings.workers,
        multiprocessing_context="fork",
        in_order=False,  # no finished batch waits behind a slower worker's
    )
    for images, labels in loader:
        yield images.numpy(), labels.numpy()
