"""The feedline daemon. From Python, its one use is to write datasets."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pack.dataset_writer import DatasetWriter

__all__ = ["DatasetWriter"]

_MODULES = {"DatasetWriter": ".pack.dataset_writer"}


def __getattr__(name: str) -> Any:
    # On use, so that the supervisor and the readers never load OpenCV.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
