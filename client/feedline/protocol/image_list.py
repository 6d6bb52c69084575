"""A list of image files with their labels, and the file by which a private daemon gets one."""

import functools
import hashlib
import operator
import os
import reprlib
from collections.abc import Callable, Iterable
from typing import Any

import msgpack
import numpy as np

from .errors import UsageError

SUFFIX = ".feedline-list"


class ImageList:
    """`samples` are pairs of a path and an integer, as an ImageFolder has them. They are read at once.

    Paths within `root` are kept relative to it, so a copy of the data elsewhere is the same dataset.
    """

    def __init__(
        self, root: str | os.PathLike[str], samples: Iterable[Any], classes: Iterable[object] | None = None
    ) -> None:
        paths, labels = _columns(list(samples))
        self.root, names = _relative(os.fsdecode(root) or ".", paths)
        joined = os.fsencode("\0".join(names) + "\0")
        if joined.count(0) != len(names):
            wrong = next(path for path in paths if "\0" in path)
            raise UsageError(f"the path {wrong!r} has a zero byte")
        self._count = len(names)
        self.packed: bytes = msgpack.packb(
            {
                "root": os.fsencode(self.root),
                "names": joined,
                "labels": labels.tobytes(),
                "classes": [os.fsencode(str(name)) for name in (() if classes is None else classes)],
            }
        )
        self._digest = hashlib.sha256(self.packed).digest()

    def __len__(self) -> int:
        return self._count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ImageList) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


def _columns(samples: list[Any]) -> tuple[list[str], np.ndarray]:
    if not samples:
        raise UsageError("the dataset's list of samples is empty")
    try:
        return _converted(samples)
    except (TypeError, ValueError, OverflowError):
        for place, sample in enumerate(samples):
            try:
                _converted([sample])
            except (TypeError, ValueError, OverflowError):
                raise UsageError(
                    f"each sample must be a path and an integer label, and sample {place:,} is "
                    f"{reprlib.repr(sample)}"
                ) from None
        raise


def _converted(samples: list[Any]) -> tuple[list[str], np.ndarray]:
    paths = [path if type(path) is str else os.fsdecode(path) for path, _ in samples]
    return paths, np.array([operator.index(label) for _, label in samples], "<i8")


def _absolute(path: str, here: Callable[[], str]) -> str:
    """Unlike abspath it keeps "..", which after a link is not the folder before."""
    path = path if path.startswith("/") else f"{here()}/{path}"
    if "//" in path or "/." in path:
        return "/" + "/".join(part for part in path.split("/") if part not in ("", "."))
    return path


def _relative(root: str, paths: list[str]) -> tuple[str, list[str]]:
    """The absolute root, and the paths from there. Those outside it are absolute."""
    here = functools.cache(os.getcwd)
    given = os.path.join(root, "")
    absolute = os.path.join(_absolute(root, here), "")
    names = [
        path[len(given) :].lstrip("/")
        if path.startswith(given)
        else _absolute(path, here).removeprefix(absolute)
        for path in paths
    ]
    if all(name.startswith("/") for name in names):  # then the root need not even exist
        absolute = os.path.join(os.path.commonpath({name.rpartition("/")[0] + "/" for name in names}), "")
        names = [name.removeprefix(absolute) for name in names]
    return os.path.dirname(absolute), names
