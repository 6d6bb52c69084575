"""From a Batch to what torch's loader would yield."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from .._stream.batch import Batch
from ..ops.mask_type import MaskType
from ..protocol.errors import UsageError
from ..protocol.spec import Spec
from .fields import ATTRIBUTES, Fields, Group, default_fields, entries_of, has_groups

ALL_ROWS = slice(None)


@dataclass(frozen=True)
class Outputs:
    # None for `default_fields`.
    fields: Fields | None
    collate_fn: Callable[[list[Any]], Any] | None = None
    target_transform: Callable[[Any], Any] | None = None
    # An ImageFolder's (path, label) pairs, which give the paths, and labels that the daemon cannot serve.
    samples: Sequence[tuple[Any, ...]] = ()
    serves_labels: bool = True
    # Whether the transform leaves Pillow images, which is then what a collate_fn expects.
    gives_pillow: bool = False
    roles: Mapping[str, str] = field(default_factory=dict)
    # Whether the images stay one tensor beside a list of dicts.
    keeps_stack: bool = False
    # Whether the transform has named the type of the masks.
    keeps_mask_type: bool = False

    def with_roles(self, roles: Mapping[str, str], spec: Spec) -> "Outputs":
        return replace(
            self,
            roles=roles,
            keeps_stack=spec.collate == "pad",
            keeps_mask_type=any(isinstance(op, MaskType) for op in spec.every_op),
        )

    def __call__(self, batch: Batch, rows: slice = ALL_ROWS) -> Any:
        fields = self.fields or default_fields(batch, self.roles)

        def keyed(values: Sequence[Any]) -> Any:
            return dict(zip(fields, values, strict=True)) if isinstance(fields, Mapping) else values

        if self.collate_fn is not None:
            values = (self._values(batch, entry, rows) for entry in entries_of(fields))
            return self.collate_fn([keyed(sample) for sample in zip(*values, strict=True)])
        lists_images = has_groups(fields) and not self.keeps_stack
        return keyed([self._collated(batch, entry, rows, lists_images) for entry in entries_of(fields)])

    def _collated(self, batch: Batch, entry: str | Group, rows: slice, lists_images: bool) -> Any:
        if not isinstance(entry, str) or (lists_images and self.roles.get(entry) == "image"):
            return self._values(batch, entry, rows)
        own = self._own_values(batch, entry, rows)
        return default_collate(own) if own else self._column(batch, entry, rows)

    def _column(self, batch: Batch, name: str, rows: slice) -> Any:
        role = self.roles.get(name)
        return _column(batch, name, rows, None if role == "mask" and self.keeps_mask_type else role)

    def _own_values(self, batch: Batch, name: str, rows: slice) -> list[Any] | None:
        """Each row's value, where the daemon's will not do."""
        if name == "path" and self.samples:
            return [os.fspath(self.samples[index][0]) for index in batch.index[rows]]
        if name != "label" or (self.serves_labels and self.target_transform is None):
            return None
        if self.serves_labels:
            labels = batch["label"][rows].tolist()
        else:
            labels = [self.samples[index][1] for index in batch.index[rows]]
        return labels if self.target_transform is None else list(map(self.target_transform, labels))

    def _values(self, batch: Batch, entry: str | Group, rows: slice) -> list[Any]:
        """As a dataset would give them: numbers, and not tensors of one."""
        if not isinstance(entry, str):
            columns = (self._values(batch, name, rows) for name in entries_of(entry))
            return [dict(zip(entry, sample, strict=True)) for sample in zip(*columns, strict=True)]
        if own := self._own_values(batch, entry, rows):
            return own
        if entry not in batch and entry not in ATTRIBUTES:
            return [_column(batch, entry, row) for row in range(len(batch.valid[rows]))]
        column = self._column(batch, entry, rows)
        if entry == "image" and self.gives_pillow:
            from PIL import Image

            return [Image.fromarray(one.permute(1, 2, 0).squeeze(2).numpy()) for one in column]
        return column.tolist() if isinstance(column, torch.Tensor) and column.ndim == 1 else list(column)


def _column(batch: Batch, name: str, rows: slice | int, role: str | None = None) -> Any:
    if name in batch:
        values = batch[name] if rows == ALL_ROWS else batch[name][rows]
        return _tensors(_as_models_take(values, role) if role in ("mask", "objects") else values)
    # A transform's list or dict comes as "image.0", "image.1" and so on.
    inner = (each.removeprefix(f"{name}.") for each in batch if each.startswith(f"{name}."))
    keys = dict.fromkeys(each.partition(".")[0] for each in inner)
    if items := {key: _column(batch, f"{name}.{key}", rows) for key in keys}:
        return list(items.values()) if list(items) == list(map(str, range(len(items)))) else items
    if name in ATTRIBUTES:
        return _tensors(getattr(batch, name)[rows])
    raise UsageError(f"fields= names {name!r}, and a batch has only {[*batch, *ATTRIBUTES]}")


def _as_models_take(values: Any, role: str | None) -> Any:
    """Losses take class ids as int64. Instance masks stay as they are, which spares a large copy."""
    first = values[0]
    has_ids = isinstance(first, np.ndarray) and first.dtype.kind in "iu"
    if not has_ids:
        return values
    if not isinstance(values, list):
        return values.astype(np.int64, copy=False)
    if role == "mask" and first.ndim == 3 and first.dtype == np.uint8:
        return values
    return [each.astype(np.int64, copy=False) for each in values]


def _tensors(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tensors, value))
    return torch.as_tensor(value, device="cpu") if isinstance(value, np.ndarray | np.generic) else value
