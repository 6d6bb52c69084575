"""PyTorch's DataLoader, as its variants share it."""

import math
import mmap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import lmdb
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info
from torchvision.datasets import ImageFolder

from ..corpus import DATUM_HEADER_BYTES, Corpus
from ..workloads import Normalize, Workload
from . import Batches, Settings, orders

# From a record (a JPEG's bytes, or HWC pixels) to its uint8 HWC image. Normalizing is done here, afterwards.
Load = Callable[[Any], np.ndarray]
_Put = Callable[[np.ndarray, np.ndarray], None]


def normalizer(step: Normalize, side: int) -> _Put:
    """Converts straight into the batch, then scales and shifts in one pass while the image is in cache."""
    mean, std = torch.tensor(step.mean), torch.tensor(step.std)
    # Repeated for a whole row, since a loop over three channels is not vectorized.
    scale, shift = (1 / (255 * std)).repeat(side, 1), (-mean / std).repeat(side, 1)

    def put(place: np.ndarray, image: np.ndarray) -> None:
        np.copyto(place, image)
        values = torch.from_numpy(place)
        torch.addcmul(shift, values, scale, out=values)

    return put


def new_batch(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if get_worker_info() is None:
        return torch.empty(shape, dtype=dtype)
    # As default_collate does, so that sending it copies nothing.
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype).set_(storage).view(shape)


class Records(Dataset):
    """A subclass makes a whole batch of the records that it is given.

    Each image goes into its batch as soon as it is made, which is cheaper than collating a list.
    """

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        self._corpus, self._storage = corpus, settings.storage
        self._is_closed = mmap.mmap(-1, 1)  # shared with the workers
        if settings.storage == "memory":
            self._pixels = np.load(corpus.pixels)
        elif settings.storage == "folder":
            self._listed = ImageFolder(corpus.source("folder")).samples

    @cached_property
    def _transaction(self) -> lmdb.Transaction:
        """Opened on first use, in the worker, because an LMDB must not cross a fork."""
        return lmdb.open(str(self._corpus.database), readonly=True, lock=False).begin(buffers=True)

    def _read(self, record: int) -> bytes | np.ndarray:
        if self._storage == "memory":
            return self._pixels[record]
        if self._is_closed[0]:
            raise EOFError("closing need not wait for the rest of this batch")
        if self._storage == "lmdb":
            return self._transaction.get(self._corpus.key(record))[DATUM_HEADER_BYTES:]
        path = self._listed[record][0] if self._storage == "folder" else self._corpus.file(record)
        with open(path, "rb", buffering=0) as file:
            return file.read()

    def loader(self, batch_size: int, workers: int) -> Iterator[tuple[Any, ...]]:
        torch.set_num_threads(1)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=orders.endless_batches(self._corpus.records, batch_size),
            num_workers=workers,
            collate_fn=tuple,  # the labels stay in numpy: a tensor would need shared memory of its own
            multiprocessing_context="fork" if workers else None,
            in_order=False,  # no finished batch waits behind a slower worker's
        )
        batches = iter(loader)  # it outlives the `finally`, and then joins its workers
        try:
            yield from batches
        finally:
            self._is_closed[0] = True


class _Batches(Records):
    def __init__(self, load: Load, workload: Workload, corpus: Corpus, settings: Settings) -> None:
        super().__init__(corpus, settings)
        self._load = load
        self._shape, self._dtype, self._put = workload.batch_shape("nhwc"), torch.uint8, np.copyto
        if settings.normalize_in == "workers":
            self._dtype, self._put = torch.float32, normalizer(workload.normalize, workload.side)

    def __getitem__(self, records: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        images = new_batch(self._shape, self._dtype)
        for place, record in zip(images.numpy(), records.tolist(), strict=True):
            self._put(place, self._load(self._read(record)))
        return images, records


def loader_batches(load: Load, workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    loader = _Batches(load, workload, corpus, settings).loader(workload.batch_size, settings.workers)
    if settings.normalize_in != "trainer":
        for images, labels in loader:
            yield images.numpy(), labels
    else:
        # A quarter of the bytes cross between processes, and the floats reuse one buffer.
        put = normalizer(workload.normalize, workload.side)
        floats = np.empty(workload.batch_shape("nhwc"), np.float32)
        for images, labels in loader:
            for place, image in zip(floats, images.numpy(), strict=True):
                put(place, image)
            yield floats, labels
