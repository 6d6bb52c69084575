"""The feedline daemon. From Python, it writes and reads datasets."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .inspection.dataset import Dataset
    from .pack.dataset_writer import DatasetWriter
    from .transform.single_sample import run_transform

__all__ = ["Dataset", "DatasetWriter", "run_transform"]

_MODULES = {
    "run_transform": ".transform.single_sample",
    "Dataset": ".inspection.dataset",
    "DatasetWriter": ".pack.dataset_writer",
}


def __getattr__(name: str) -> Any:
    # On use, since every program of the daemon imports this package, and none needs them all.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
