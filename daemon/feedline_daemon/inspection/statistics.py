"""What `feedline inspect --stats` computes, in one pass over all records."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.imaging.decode import BadImage, decode_image
from feedline_daemon.store.records import in_blocks
from feedline_daemon.store.schema import Field
from feedline_daemon.store.store import Faults, Store

from .moments import FieldMoments


@dataclass(frozen=True)
class Statistics:
    # For each field: mean, std and, where they exist, the same after channel_ and pixel_.
    fields: dict[str, dict[str, np.ndarray]]
    bad_records: int

    def summary(self) -> dict[str, dict[str, Any]]:
        """For JSON, which has no NaN."""
        return {
            field: {
                name: np.where(np.isfinite(value), value, np.array(None)).tolist()
                for name, value in results.items()
                if not name.startswith("pixel_")
            }
            for field, results in self.fields.items()
        }

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{field}_{name}": value
            for field, results in self.fields.items()
            for name, value in results.items()
        }
        content = io.BytesIO()
        np.savez(content, **arrays)
        try:
            path.write_bytes(content.getbuffer())
        except OSError as error:
            raise DatasetError(f"cannot write {path}: {error.strerror}") from None


def check_destination(path: Path) -> None:
    """Before the long pass. An .npz file may be somebody's data, so none is overwritten."""
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists; remove it, or give --stats-file a new name")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: {path.parent} is not a folder that you may write to")


def _is_measured(field: Field) -> bool:
    if field.role == "mask":  # ids have no mean
        return False
    return field.kind in ("image", "float") or (field.kind == "array" and np.dtype(field.dtype).kind != "c")


def _add(moments: FieldMoments, field: Field, column: Any, faults: Faults) -> None:
    if field.is_regular:
        moments.add(np.delete(column, list(faults), axis=0) if faults else column)
        return
    for row, value in enumerate(column):
        if row in faults:
            continue
        if field.kind == "float":
            moments.add(value)
            continue
        try:
            for item in value if field.many else [value]:
                moments.add((decode_image(item) if field.kind == "image" else item)[None])
        except BadImage as error:
            faults[row] = str(error)


def measure(store: Store, advance: Callable[[int], None]) -> Statistics:
    """Bad records are left out, and counted."""
    # Images first, so that a record whose image is bad is left out of the other fields.
    fields = sorted(filter(_is_measured, store.manifest.fields), key=lambda field: field.kind != "image")
    if not fields:
        raise UsageError("--stats needs an image, float or array field, and this dataset has none")
    moments, bad_records = {field.name: FieldMoments() for field in fields}, 0
    for indices in in_blocks(store):
        columns, faults = store.read(fields, indices)
        for field in fields:
            _add(moments[field.name], field, columns[field.name], faults)
        bad_records += len(faults)
        advance(len(indices))
    return Statistics(
        {name: results for name, each in moments.items() if (results := each.results())}, bad_records
    )
