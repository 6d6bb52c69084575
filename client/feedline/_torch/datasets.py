"""What a loader takes as its dataset."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch.utils import data

from .._shared_daemon import Hold
from .._stream.batch import Batch
from .._stream.stream import Stream
from ..protocol.errors import DatasetError, UsageError
from ..protocol.private_daemon import dataset_settings
from ..protocol.spec import Spec

_KEEP_TORCHS = "or keep torch's DataLoader for this dataset"
_PARTNERS = ("masks", "targets")


class PathDataset(data.Dataset[Any]):  # type: ignore[misc]
    """Stands for a path as `loader.dataset`, as an ImageFolder would, for samplers and `random_split`."""

    def __init__(
        self,
        source: str | os.PathLike[str] | Mapping[str, Any],
        transform: Any,
        workers: int,
        options: Mapping[str, Any],
    ) -> None:
        """`options` are those of the loader's arguments that describe the data, so they stay with it."""
        self.transform, self.target_transform = transform, None
        folders = {name: options[name] for name in options if name in _PARTNERS}
        self.declared = {name: options[name] for name in options if name not in folders}
        source = source if isinstance(source, Mapping) else {"path": source}
        self.source = dataset_settings({"": {**source, **folders}})[""]
        hold = Hold(self.source, workers=workers)
        self._held: tuple[Hold, int] | None = hold, workers
        self._info = hold.feed.dataset(hold.name)
        self.classes, self.fields = self._info.classes, self._info.fields
        self.roles = self._info.roles | dict(Spec(batch_size=1, **self.declared).roles or {})

    def __len__(self) -> int:
        return len(self._info)

    def __getitem__(self, index: Any) -> Any:
        raise UsageError(
            f"the records of {self.source['path']!r} come only in batches, from feedline.torch.DataLoader; "
            "for a few of them, pass that a Subset of this dataset"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None}

    def hold(self, workers: int) -> Hold:
        if not (self._held and self._held[0].is_own and self._held[1] >= workers):
            hold = Hold(self.source, workers=workers)
            if hold.feed.dataset(hold.name).fingerprint != self._info.fingerprint:
                raise DatasetError(
                    f"{self.source['path']!r} has changed since its loader was made; make another"
                )
            self._held = hold, workers
        return self._held[0]


class StreamDataset(data.IterableDataset[Batch]):  # type: ignore[misc]
    """Stands for a stream as `loader.dataset`. Frameworks add no sampler to an iterable dataset."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.stream)

    def __len__(self) -> int:
        """The samples of an epoch, over all ranks."""
        counts = self.stream.counts
        return counts.get("samples", counts["records"])


def as_dataset(given: Any, transform: Any, workers: int, **options: Any) -> Any:
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(given, str | os.PathLike) or (isinstance(given, dict) and "path" in given):
        return PathDataset(given, transform, workers, options)
    for name in options:
        if not isinstance(given, Stream):
            way_out = "Give it to the loader that is made from the path"
        elif name in _PARTNERS:
            way_out = f'For a stream, give it to its dataset, as {{"path": ..., "{name}": ...}}'
        else:
            way_out = "For a stream, give it to feed.stream()"
        raise UsageError(f"{name}= is for a path. {way_out}")
    return StreamDataset(given) if isinstance(given, Stream) else given


def whole_of(dataset: Any) -> Any:
    """The ImageFolder or path under any Subsets. What would run code that we bypass is refused."""
    while isinstance(dataset, data.Subset):
        _check_methods(dataset, data.Subset)
        dataset = dataset.dataset
    if isinstance(dataset, PathDataset):
        return dataset
    folder = sys.modules.get("torchvision.datasets.folder")
    if folder is None or not isinstance(dataset, folder.DatasetFolder):
        raise UsageError(
            "feedline's DataLoader reads an ImageFolder, a path, a Subset of either, or a Stream, and cannot "
            f"run the __getitem__ of {type(dataset).__name__}. {_way_out(dataset)}, {_KEEP_TORCHS}"
        )
    _check_methods(dataset, folder.DatasetFolder)
    if dataset.loader not in (folder.default_loader, folder.pil_loader):
        raise UsageError(
            f"feedline decodes the files itself, so it would bypass the dataset's loader={dataset.loader!r}. "
            f"Leave that out and do the rest of its work in the transform, {_KEEP_TORCHS}"
        )
    return dataset


def _way_out(dataset: Any) -> str:
    """torchvision's wrapper for v2 is a subclass of the dataset that it wraps, and has its attributes."""
    kinds = {kind.__name__ for kind in type(dataset).__mro__ if kind.__module__.startswith("torchvision.")}
    then = 'and pass "OUT" as the dataset, with transform='
    if "CocoDetection" in kinds:  # it does not keep the path of its JSON
        command, root = "captions" if "CocoCaptions" in kinds else "coco", shlex.quote(str(dataset.root))
        return f"Run `feedline pack {command} ANNOTATIONS.json OUT --root {root}` once on its annFile, {then}"
    if "VOCSegmentation" in kinds:  # its folders hold the other splits too, so they are no way out
        return (
            'In `with feedline_daemon.DatasetWriter("OUT", masks=["mask"]) as writer`, call '
            "`writer.write(image=Path(image).read_bytes(), mask=mask)` for each of "
            f"`zip(dataset.images, dataset.masks)`, {then}"
        )
    if "VOCDetection" in kinds:
        return (
            'In `with feedline_daemon.DatasetWriter("OUT", boxes=["boxes"]) as writer`, call '
            "`writer.write(image=Path(image).read_bytes(), boxes=..., labels=...)` for each of "
            f"`dataset.images`, {then}"
        )
    if isinstance(dataset, data.ConcatDataset):
        return "For several folders, extend one ImageFolder's samples, or pass feed.stream([...])"
    return "Pass its files' path with transform=, write it once with feedline_daemon.DatasetWriter"


def _check_methods(dataset: Any, base: type) -> None:
    for name in ("__getitem__", "__getitems__"):
        if name in vars(dataset) or getattr(type(dataset), name, None) is not getattr(base, name, None):
            raise UsageError(
                f"feedline reads the files itself, so it would bypass {type(dataset).__name__}.{name}. "
                'Move its work into transform, target_transform or collate_fn (fields= can add "path" and '
                f'"index"), {_KEEP_TORCHS}'
            )


def places_in_whole(dataset: Any, places: np.ndarray) -> np.ndarray:
    """From a dataset's indices to those of `whole_of(dataset)`."""
    while isinstance(dataset, data.Subset):
        places = as_indices(dataset.indices, "a Subset")[_checked(places, len(dataset.indices))]
        dataset = dataset.dataset
    return _checked(places, len(dataset if isinstance(dataset, PathDataset) else dataset.samples))


def as_indices(given: Any, owner: str) -> np.ndarray:
    places = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
    if places.ndim != 1 or (len(places) and places.dtype.kind not in "iu"):
        raise UsageError(
            f"the indices of {owner} must be a list of integers, and are {places.dtype}{list(places.shape)}"
        )
    return places.astype(np.int64)


def _checked(places: np.ndarray, length: int) -> np.ndarray:
    if len(outside := places[(places >= length) | (places < -length)]):
        raise UsageError(f"the index {outside[0]} is outside a dataset of {length:,} records")
    return np.where(places < 0, places + length, places)
