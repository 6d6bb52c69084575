"""Who is timed. Each has a module here, which only the process that times it imports.

The module's `batches(workload, corpus, settings)` is an endless generator of (images, labels) as numpy
arrays, which are valid until the next are taken. It shuffles each epoch, keeps prefetching from one epoch
into the next, and leaves nothing running once it is closed.
"""

import importlib
import importlib.util
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..corpus import Corpus
from ..workloads import WORKLOADS, Workload

Batches = Generator[tuple[np.ndarray, np.ndarray], None, None]
# The values to try for some fields of Settings, the usual one first.
Choices = dict[str, list[Any]]


@dataclass(frozen=True)
class Settings:
    workers: int
    storage: str
    normalize_in: str = ""  # the DataLoader's
    order: str = ""  # FFCV's
    batches_ahead: int = 0  # FFCV's

    def __str__(self) -> str:
        parts = [
            f"{self.workers} worker{'s' * (self.workers != 1)}",
            self.storage,
            self.normalize_in and f"normalized in the {self.normalize_in}",
            self.order,
            self.batches_ahead and f"{self.batches_ahead} ahead",
        ]
        return ", ".join(filter(None, parts))


def _untuned(storage: str) -> Callable[[Workload, int], Choices]:
    return lambda _workload, cores: {"workers": [cores], "storage": [storage]}


def _worker_counts(workload: Workload, cores: int, fewest: int) -> list[int]:
    # With nothing to decode, handing batches over can cost more than further workers bring.
    counts = [cores, cores + 1, fewest if workload.data == "pixels" else 2 * cores]
    return list(dict.fromkeys(counts))


def _loader_choices(workload: Workload, cores: int) -> Choices:
    return {
        "normalize_in": ["trainer", "workers"] if workload.normalize else [""],
        "storage": ["memory"] if workload.data == "pixels" else ["lmdb", "files"],
        "workers": _worker_counts(workload, cores, 0),
    }


def _dali_choices(workload: Workload, cores: int) -> Choices:
    return {
        "storage": ["memory"] if workload.data == "pixels" else ["lmdb", "files"],
        "workers": _worker_counts(workload, cores, 1),
    }


def _ffcv_choices(workload: Workload, cores: int) -> Choices:
    return {
        "workers": _worker_counts(workload, cores, 1),
        "batches_ahead": [3, 1],
        "order": ["random", "quasi-random"],
        "storage": ["OS cache", "process cache"],
    }


_ALL = tuple(WORKLOADS)
_DECODING = tuple(name for name in _ALL if name != "tiny")
_UNAUGMENTED = tuple(name for name in _ALL if name != "augment")
_RESIZING = tuple(name for name in _DECODING if name in _UNAUGMENTED)


@dataclass(frozen=True)
class Contestant:
    title: str
    module: str
    needs: tuple[str, ...]
    workloads: tuple[str, ...] = _ALL
    choices: Callable[[Workload, int], Choices] = _loader_choices
    # Each delivers the layout that it makes without a transposition.
    layout: str = "nhwc"
    # Where its work differs, and in which workloads.
    caveats: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def is_peer(self) -> bool:
        return "feedline" not in self.needs

    @property
    def is_data_loader(self) -> bool:
        return self.module.startswith("loader_")

    def missing(self) -> list[str]:
        return [module for module in self.needs if not _is_installed(module)]

    def usual(self, workload: Workload, cores: int) -> Settings:
        return Settings(**{setting: values[0] for setting, values in self.choices(workload, cores).items()})

    def batches(self, workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
        return importlib.import_module(f"{__name__}.{self.module}").batches(workload, corpus, settings)


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


CONTESTANTS = {
    "feedline": Contestant("feedline", "feedline_local", ("feedline",), _ALL, _untuned("packed"), "nchw"),
    "feedline-lmdb": Contestant(
        "feedline on the Caffe LMDB", "feedline_local", ("feedline",), ("train",), _untuned("lmdb"), "nchw"
    ),
    "torchvision": Contestant("DataLoader + torchvision v2", "loader_torchvision", ("torch", "torchvision")),
    "pillow": Contestant("DataLoader + Pillow", "loader_pillow", ("torch", "torchvision", "PIL")),
    "opencv": Contestant(
        "DataLoader + OpenCV",
        "loader_opencv",
        ("torch", "cv2"),
        _DECODING,
        caveats={
            "its resize is not antialiased, which is less work": _DECODING,
            "its ColorJitter and RandAugment are written for this benchmark, with OpenCV calls": ("augment",),
        },
    ),
    "numpy": Contestant("DataLoader + numpy", "loader_numpy", ("torch",), ("tiny",)),
    "batched": Contestant(
        "numpy on whole batches",
        "whole_batches",
        ("numpy",),
        ("tiny",),
        lambda _workload, _cores: {"workers": [0], "storage": ["memory"]},
        caveats={"it pads and mirrors every image beforehand, in three times the memory": ("tiny",)},
    ),
    "dali": Contestant(
        "DALI on CPU",
        "dali",
        ("nvidia.dali",),
        _ALL,
        _dali_choices,
        caveats={
            "from an LMDB it reads in order and shuffles within a buffer": _DECODING,
            "its colour jitter is one linear map": ("augment",),
        },
    ),
    "ffcv": Contestant(
        "FFCV",
        "ffcv",
        ("ffcv",),
        _UNAUGMENTED,
        _ffcv_choices,
        caveats={"it decodes with the fast, less exact IDCT, and resizes by area": _RESIZING},
    ),
}
