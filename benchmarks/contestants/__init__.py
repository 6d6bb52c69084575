"""Who is timed. Each has a module here, which only the process that times it imports.

The module's `batches(workload, corpus, settings)` is an endless generator of (images, labels) as numpy
arrays, which are valid until the next are taken. A recipe's other arrays come between the two. It shuffles
each epoch, keeps prefetching from one epoch into the next, and leaves nothing running once it is closed.
"""

import importlib
import importlib.util
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np

from ..corpus import TARS, Corpus
from ..workloads import WORKLOADS, DenseWorkload, Workload

Batches = Generator[tuple[np.ndarray | list[np.ndarray], ...], None, None]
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
    counts = [cores, cores + max(1, cores // 2), fewest if workload.data == "pixels" else 2 * cores]
    return list(dict.fromkeys(counts))


def _loader_choices(workload: Workload, cores: int) -> Choices:
    if isinstance(workload, DenseWorkload):
        return {"normalize_in": ["trainer", "workers"], "storage": ["files"], "workers": [cores, cores + 1]}
    return {
        "normalize_in": ["trainer", "workers"] if workload.dtype == "float32" else [""],
        "storage": ["memory"] if workload.data == "pixels" else ["lmdb", "files"],
        "workers": _worker_counts(workload, cores, 0),
    }


def _folder_choices(workload: Workload, cores: int) -> Choices:
    return {"storage": ["folder"], "workers": _worker_counts(workload, cores, 0)}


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
_DENSE = tuple(name for name in _ALL if isinstance(WORKLOADS[name], DenseWorkload))
_LABELLED = tuple(name for name in _ALL if name not in _DENSE)
_RECIPES = tuple(name for name in _ALL if WORKLOADS[name].recipe)
_DECODING = tuple(name for name in _LABELLED if name not in (*_RECIPES, "tiny"))
_UNAUGMENTED = tuple(name for name in _LABELLED if name not in (*_RECIPES, "augment"))
_RESIZING = tuple(name for name in _DECODING if name in _UNAUGMENTED)
_DECODES_WHOLE = "it can decode neither a crop alone nor at a reduced size"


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
    # It reads the folder or the tars that only `scripts/bench in_place` makes.
    in_place: bool = False
    # It is taken out of these workloads, and a report gives the reason.
    absences: Mapping[str, str] = field(default_factory=dict)
    may_draft: bool = True

    def does(self, workload: str) -> bool:
        return workload in self.workloads and workload not in self.absences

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

    def imported(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module}")

    def batches(self, workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
        workload = workload if self.may_draft else replace(workload, draft=False)
        return self.imported().batches(workload, corpus, settings)


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


_FEEDLINE = Contestant("feedline", "feedline_local", ("feedline",), _ALL, _untuned("packed"), "nchw")

CONTESTANTS = {
    "feedline": replace(
        _FEEDLINE,
        caveats={
            "it has `draft=True`": ("large",),
            "packing has added a lossless baseline copy of each progressive JPEG": ("web",),
        },
    ),
    "feedline-exact": replace(
        _FEEDLINE, title="feedline without draft", workloads=("large",), may_draft=False
    ),
    "feedline-lmdb": replace(
        _FEEDLINE, title="feedline on the Caffe LMDB", workloads=("train",), choices=_untuned("lmdb")
    ),
    "torchvision": Contestant(
        "DataLoader + torchvision v2",
        "loader_torchvision",
        ("torch", "torchvision"),
        absences={"deit": "timm's RandAugment takes only Pillow images", "large": _DECODES_WHOLE},
    ),
    "pillow": Contestant(
        "DataLoader + Pillow",
        "loader_pillow",
        ("torch", "torchvision", "PIL"),
        caveats={
            "it runs torchvision's v2 on Pillow images": _DENSE,
            "it draws the crop, and then decodes with `draft()`, by feedline's rule": ("large",),
        },
    ),
    "opencv": Contestant(
        "DataLoader + OpenCV",
        "loader_opencv",
        ("torch", "torchvision", "cv2"),
        _DECODING,
        caveats={
            "its resize is not antialiased, which is less work": _DECODING,
            "its ColorJitter and RandAugment are written for this benchmark, with OpenCV calls": ("augment",),
            "it draws the crop, and then decodes with `IMREAD_REDUCED`, by feedline's rule": ("large",),
        },
    ),
    "albumentations": Contestant(
        "DataLoader + albumentations",
        "loader_albumentations",
        ("torch", "torchvision", "albumentations"),
        _DENSE,
        caveats={
            "its resize is not antialiased, which is less work": ("lsj", "segmentation"),
            "its zoom out and IoU crop are written for this benchmark": ("ssd",),
        },
    ),
    "numpy": Contestant("DataLoader + numpy", "loader_numpy", ("torch", "torchvision"), ("tiny",)),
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
        _LABELLED,
        _dali_choices,
        caveats={
            "from an LMDB it reads in order and shuffles within a buffer": (*_DECODING, *_RECIPES),
            "it cannot run the recipe's objects, so its own operators stand in for them": _RECIPES,
            "its colour jitter is one linear map": ("augment", "dinov2"),
            "its warps are bilinear, its magnitude is fixed, and it erases with one value": ("deit",),
            "timm's Mixup runs on its batches": ("deit",),
            "it decodes only the crop, but at full size": ("large",),
        },
    ),
    "ffcv": Contestant(
        "FFCV",
        "ffcv",
        ("ffcv",),
        _UNAUGMENTED,
        _ffcv_choices,
        caveats={"it decodes with the fast, less exact IDCT, and resizes by area": _RESIZING},
        absences={"large": _DECODES_WHOLE, "web": "its format holds JPEGs and raw pixels, and no PNG"},
    ),
}


def _in_place(like: str, **changes: Any) -> Contestant:
    return replace(CONTESTANTS[like], workloads=("train",), in_place=True, **changes)


CONTESTANTS |= {
    "feedline-folder": _in_place("feedline", title="feedline on the folder", choices=_untuned("folder")),
    "feedline-tars": _in_place("feedline", title="feedline on the tars", choices=_untuned("tars")),
    **{
        f"{name}-folder": _in_place(name, choices=_folder_choices)
        for name in ("torchvision", "pillow", "opencv")
    },
    "imagefolder": _in_place(
        "pillow", title="plain ImageFolder", module="image_folder", choices=_untuned("folder"), layout="nchw"
    ),
    "webdataset": _in_place(
        "opencv",
        title="webdataset + OpenCV",
        module="webdataset",
        needs=("webdataset", *CONTESTANTS["opencv"].needs),
        choices=lambda _workload, cores: {"workers": [min(cores, TARS)], "storage": ["tars"]},
    ),
}
