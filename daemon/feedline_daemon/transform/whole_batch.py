"""The stage after a batch's last part, in which ops mix its rows in place."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from feedline import UsageError
from feedline.ops.base import Op
from feedline.ops.chains import flattened
from feedline.ops.mixing import Mixing
from feedline_daemon.common.hashing import derive
from feedline_daemon.ipc.slot_layout import check_size
from feedline_daemon.store.schema import Schema

from .ops.registry import implementation_of
from .samples import FieldValues, RecordsError, Samples

_BATCH_DRAWS = 1 << 36


@dataclass
class WholeBatch:
    """What ops on batches work on. To RandomApply and RandomChoice, it is a recording of one image."""

    images: np.ndarray
    labels: np.ndarray
    planar: bool
    is_chosen: bool = True

    @contextlib.contextmanager
    def only(self, rows: np.ndarray) -> Iterator[None]:
        outer, self.is_chosen = self.is_chosen, self.is_chosen and bool(rows[0])
        try:
            yield
        finally:
            self.is_chosen = outer


@dataclass(frozen=True)
class BatchStage:
    ops: Sequence[Op]
    image: str
    planar: bool
    label: str
    classes: int
    smoothing: float

    @classmethod
    def of(
        cls, ops: Sequence[Op], images: Sequence[str], planar: bool, schema: Schema, *, may_differ: bool
    ) -> "BatchStage":
        """`images` names the batch's image fields. After a user's op, the labels `may_differ`."""
        first, *others = (op for op in flattened(ops) if isinstance(op, Mixing))
        name = type(first).__name__
        for argument in ("field", "num_classes", "label_smoothing"):
            if any(getattr(op, argument) != getattr(first, argument) for op in others):
                raise UsageError(
                    f"the labels are made once, so give every MixUp and CutMix the same {argument}"
                )
        if len(images) != 1:
            raise UsageError(f"{name} mixes one image field, and this stream has {list(images)}; use fields=")
        field = schema.find(first.field)
        is_soft = field is not None and field.is_regular and len(field.shape) == 1
        classes = first.num_classes or (field.row_shape[0] if field and is_soft else schema.classes)
        if not classes:
            raise UsageError(f"this dataset has no class names to count, so give {name} its num_classes")
        if (
            field
            and not may_differ
            and not (
                field.is_regular
                and (field.shape == (classes,) or (not field.shape and str(field.dtype)[1] in "iub"))
            )
        ):
            raise UsageError(
                f"{name} needs a class number, or {classes} weights, in {field.name!r}, "
                f"which is {field.describe()}"
            )
        return cls(ops, images[0], planar, first.field, classes, first.label_smoothing)

    def soft_labels(self, field: FieldValues, samples: Samples, max_bytes: int) -> FieldValues[np.ndarray]:
        """A part makes these, so that the stage itself changes no shape."""
        labels = field.values if isinstance(field.values, np.ndarray) else np.array(None)
        check_size(len(field.records) * self.classes * np.float32().itemsize, max_bytes)
        if labels.shape[1:] == (self.classes,) and labels.dtype.kind in "biuf":
            weights = labels.astype(np.float32)
        elif labels.ndim == 1 and labels.dtype.kind in "biu":
            good = samples.good_rows(len(labels))
            if len(wrong := good[(labels[good] < 0) | (labels[good] >= self.classes)]):
                raise RecordsError(
                    f"mixing needs labels from 0 to {self.classes - 1}; raise num_classes, or use where=",
                    [(field.records[wrong[0]], f"has the label {labels[wrong[0]]}")],
                )
            weights = np.zeros((len(labels), self.classes), np.float32)
            weights[good, labels[good].astype(np.int64)] = 1
        else:
            raise UsageError(f"mixing needs a class number, or {self.classes} weights, in {self.label!r}")
        if self.smoothing:
            weights = weights * np.float32(1 - self.smoothing) + np.float32(self.smoothing / self.classes)
        return replace(field, values=weights)

    def run(self, arrays: dict[str, np.ndarray], own_rows: int, bad_rows: list[int], key: int) -> None:
        """A bad row first becomes a copy of the first good one, so that its partner gets a real image.

        Fillers take no part, and are copies again afterwards. So padding changes no valid row.
        """
        if self.image not in arrays:
            raise UsageError(f"mixing works on {self.image!r}, and the batch has {list(arrays)}")
        images, labels = arrays[self.image], arrays[self.label]
        good_row = min(set(range(len(images))).difference(bad_rows))
        for array in (images, labels):
            array[bad_rows] = array[good_row]
        batch = WholeBatch(images[:own_rows], labels[:own_rows], self.planar)
        for number, op in enumerate(self.ops):
            implementation_of(type(op))(op, batch, derive(key, _BATCH_DRAWS + number))
        for row in range(own_rows, len(images)):
            images[row], labels[row] = images[row % own_rows], labels[row % own_rows]
