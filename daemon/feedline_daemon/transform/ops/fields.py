"""Captions, FixLength and Whiten, on all of a part's values of one field."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

import numpy as np

from feedline import UsageError, ops
from feedline.ops.base import FieldOp
from feedline_daemon.common.hashing import derive
from feedline_daemon.ipc.slot_layout import check_size
from feedline_daemon.store.schema import Field, Schema

from ..pipeline import Pipeline
from ..samples import FieldValues, Plain
from .registry import implements

SPECIAL_WORDS = ["<pad>", "<start>", "<end>"]
_PAD, _START, _END = range(3)
_CAPTION_DRAWS = 1 << 33

Declared = TypeVar("Declared", bound=FieldOp)
Changed = dict[str, FieldValues[Plain]]


class FieldStep(ABC, Generic[Declared]):
    # What `fits` asks of a field, in words.
    needs: ClassVar[str]
    # Whether it makes one array of values whose lengths differ.
    evens_lengths: ClassVar[bool] = True

    def __init__(self, op: Declared, schema: Schema) -> None:
        self.op = op
        self._schema = schema

    @abstractmethod
    def fits(self, field: Field) -> bool: ...

    @abstractmethod
    def run(self, field: FieldValues[Plain], image: Pipeline | None, max_bytes: int) -> Changed:
        """The fields that it changes or adds. Where the field is an image, `image` has made it."""


@implements(ops.Captions)
class Captions(FieldStep[ops.Captions]):
    needs = "a list of arrays of word numbers"

    def fits(self, field: Field) -> bool:
        has_words = field.many and field.shape == (None,) and str(field.dtype)[1] in "iu"
        if has_words and self._schema.first_words[:3] != SPECIAL_WORDS:
            raise UsageError(f"Captions needs a vocabulary that begins with {', '.join(SPECIAL_WORDS)}")
        return has_words

    def run(self, field: FieldValues[Plain], image: Pipeline | None, max_bytes: int) -> Changed:
        op, rows = self.op, len(field.records)
        if not all(isinstance(stored, list) and all(map(_is_words, stored)) for stored in field.values):
            raise UsageError(
                f"Captions needs a list of arrays of word numbers for each record in {op.field!r}"
            )
        if (length := op.length or self._schema.longest.get(op.field)) is None:
            raise UsageError(f"Captions needs a length for {op.field!r}, whose longest caption is not known")
        check_size(8 * rows * op.n * (length + 2), max_bytes)
        tokens, lengths = (
            np.full((rows, op.n, length + 2), _PAD, np.int64),
            np.zeros((rows, op.n, 1), np.int64),
        )
        for row, (stored, key) in enumerate(
            zip(field.values, derive(field.keys, _CAPTION_DRAWS), strict=True)
        ):
            for place, number in enumerate(_chosen(key, len(stored), op.n).tolist() if len(stored) else ()):
                words = stored[number][:length]
                tokens[row, place, : len(words) + 2] = (_START, *words.tolist(), _END)
                lengths[row, place] = len(words) + 2
        mask = np.arange(length + 2) < lengths
        return {op.field: replace(field, values=tokens), f"{op.field}_mask": replace(field, values=mask)}


def _is_words(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu"


def _chosen(key: np.ndarray, available: int, wanted: int) -> np.ndarray:
    """Every caption comes once before any comes twice."""
    order = np.argsort(derive(key, np.arange(available)), kind="stable")
    extra = derive(key, available + np.arange(max(0, wanted - available))) % np.uint64(available)
    return np.concatenate([order[:wanted], extra.astype(np.int64)])


@implements(ops.FixLength)
class FixLength(FieldStep[ops.FixLength]):
    needs = "an array"

    def fits(self, field: Field) -> bool:
        return field.kind == "array" or field.is_ragged

    def run(self, field: FieldValues[Plain], image: Pipeline | None, max_bytes: int) -> Changed:
        op, first, rows = self.op, field.values[0], len(field.records)
        if image or not isinstance(first, np.ndarray) or not first.ndim:
            raise UsageError(f"FixLength needs one array for each record, and {op.field!r} has none")
        check_size(rows * op.length * first.itemsize * int(np.prod(first.shape[1:])), max_bytes)
        with np.errstate(all="ignore"):
            fill = np.asarray(op.fill).astype(first.dtype)
        if first.dtype.kind in "biu" and fill != op.fill:
            raise UsageError(
                f"FixLength's fill {op.fill:g} does not fit {op.field!r}, which is {first.dtype}"
            )
        fixed, mask = np.full((rows, op.length, *first.shape[1:]), fill), np.zeros((rows, op.length), bool)
        for row, value in enumerate(field.values):
            fixed[row, : len(value)], mask[row, : len(value)] = value[: op.length], True
        return {op.field: replace(field, values=fixed), f"{op.field}_mask": replace(field, values=mask)}


@implements(ops.Whiten)
class Whiten(FieldStep[ops.Whiten]):
    needs = "numbers or an image"
    evens_lengths = False

    def __init__(self, op: ops.Whiten, schema: Schema) -> None:
        super().__init__(op, schema)
        self._mean, std = np.asarray(op.mean, np.float32), np.asarray(op.std, np.float32)
        self._std = np.where(std == 0, np.float32(1), std)

    def fits(self, field: Field) -> bool:
        return field.kind != "text" and not (field.many and field.kind in ("image", "array"))

    def run(self, field: FieldValues[Plain], image: Pipeline | None, max_bytes: int) -> Changed:
        def whitened(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
            mean, std = (_aligned(each, self.op, shape, image) for each in (self._mean, self._std))
            return (values.astype(np.float32) - mean) / std

        values: Plain
        if isinstance(field.values, np.ndarray):
            values = whitened(field.values, field.values.shape[1:])
        elif not all(isinstance(value, np.ndarray) for value in field.values):
            raise UsageError(f"Whiten needs numbers, and {self.op.field!r} has none")
        else:
            values = [whitened(value, value.shape) for value in field.values]
        return {self.op.field: replace(field, values=values)}


def _aligned(
    values: np.ndarray, op: ops.Whiten, shape: tuple[int, ...], image: Pipeline | None
) -> np.ndarray:
    """A mean or a deviation, shaped so that it broadcasts against one value of the field."""
    given = values.shape
    if image and values.ndim:
        values = (
            values[..., None]
            if values.ndim == 2
            else values.reshape(1, 1, -1)
            if values.ndim == 1
            else values
        )
        values = values[..., ::-1] if image.result_color == "bgr" else values
        values = (
            values[..., :1] if image.result_color == "gray" and (values == values[..., :1]).all() else values
        )
        values = np.moveaxis(values, -1, 0) if image.planar else values
    elif values.ndim == 1 and -len(shape) <= op.axis < len(shape):
        values = values.reshape(-1, *[1] * (len(shape) - 1 - op.axis % len(shape)))
    if values.ndim > len(shape) or any(
        a not in (1, b) for a, b in zip(values.shape[::-1], shape[::-1], strict=False)
    ):
        raise UsageError(
            f"Whiten's values of shape {list(given)} do not fit {op.field!r}, whose shape is {list(shape)}"
        )
    return values
