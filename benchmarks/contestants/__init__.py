"""Who is timed. Each has a module here, which only the process that times it imports.

The module's `batches(workload, corpus, settings)` is an endless generator of (images, labels) as numpy
arrays. It shuffles each epoch, and keeps prefetching from one epoch into the next.
"""

import importlib
import importlib.util
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..corpus import Corpus
from ..workloads import Workload

Batches = Generator[tuple[np.ndarray, np.ndarray], None, None]
Storage = Literal["packed", "lmdb", "files"]


@dataclass(frozen=True)
class Settings:
    workers: int
    storage: Storage


def _one_worker_a_core(storage: Storage) -> Callable[[int], list[Settings]]:
    return lambda cores: [Settings(cores, storage)]


def _workers_and_storage(cores: int) -> list[Settings]:
    counts = sorted({cores, cores + 1, 2 * cores})
    return [Settings(workers, storage) for workers in counts for storage in ("lmdb", "files")]


@dataclass(frozen=True)
class Contestant:
    title: str
    module: str
    needs: tuple[str, ...]
    # Each delivers the layout that it makes without a transposition.
    layout: str = "nhwc"
    candidates: Callable[[int], list[Settings]] = _workers_and_storage
    caveat: str = ""

    def missing(self) -> list[str]:
        return [module for module in self.needs if not _is_installed(module)]

    def batches(self, workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
        return importlib.import_module(f"{__name__}.{self.module}").batches(workload, corpus, settings)


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


CONTESTANTS = {
    "feedline": Contestant("feedline", "feedline_local", ("feedline",), "nchw", _one_worker_a_core("packed")),
    "feedline-lmdb": Contestant(
        "feedline on the Caffe LMDB", "feedline_local", ("feedline",), "nchw", _one_worker_a_core("lmdb")
    ),
    "torchvision": Contestant("DataLoader + torchvision.io", "loader_torchvision", ("torch", "torchvision")),
    "pillow": Contestant("DataLoader + Pillow", "loader_pillow", ("torch", "PIL")),
    "opencv": Contestant(
        "DataLoader + OpenCV",
        "loader_opencv",
        ("torch", "cv2"),
        caveat="its resize is not antialiased, which is less work",
    ),
    "dali": Contestant(
        "DALI on CPU",
        "dali",
        ("nvidia.dali",),
        caveat="from an LMDB it reads in order and shuffles within a buffer",
    ),
}
