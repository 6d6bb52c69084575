"""Running Captions, FixLength and Whiten on a part's columns."""

from dataclasses import replace

import numpy as np

from feedline import UsageError, ops

from ..hashing import derive
from .layout import check_size
from .samples import Column

_PAD, _START, _END = range(3)
_CAPTION_DRAWS = 1 << 33


def _is_words(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu"


def _chosen(key: np.ndarray, available: int, wanted: int) -> np.ndarray:
    """Every caption comes once before any comes twice."""
    order = np.argsort(derive(key, np.arange(available)), kind="stable")
    extra = derive(key, available + np.arange(max(0, wanted - available))) % np.uint64(available)
    return np.concatenate([order[:wanted], extra.astype(np.int64)])


def captions(op: ops.Captions, column: Column, longest: int | None, max_bytes: int) -> dict[str, Column]:
    if not all(isinstance(stored, list) and all(map(_is_words, stored)) for stored in column.values):
        raise UsageError(f"Captions needs a list of arrays of word numbers for each record in {op.field!r}")
    if (length := op.length or longest) is None:
        raise UsageError(f"Captions needs a length for {op.field!r}, whose longest caption is not known")
    rows = len(column.records)
    check_size(8 * rows * op.n * (length + 2), max_bytes)
    tokens, lengths = np.full((rows, op.n, length + 2), _PAD, np.int64), np.zeros((rows, op.n, 1), np.int64)
    for row, (stored, key) in enumerate(zip(column.values, derive(column.keys, _CAPTION_DRAWS), strict=True)):
        for place, number in enumerate(_chosen(key, len(stored), op.n).tolist() if len(stored) else ()):
            words = stored[number][:length]
            tokens[row, place, : len(words) + 2] = (_START, *words.tolist(), _END)
            lengths[row, place] = len(words) + 2
    mask = np.arange(length + 2) < lengths
    return {op.field: replace(column, values=tokens), f"{op.field}_mask": replace(column, values=mask)}


def fix_length(op: ops.FixLength, column: Column, max_bytes: int) -> dict[str, Column]:
    first, rows = column.values[0], len(column.records)
    if not isinstance(first, np.ndarray) or not first.ndim:
        raise UsageError(f"FixLength needs one array for each record, and {op.field!r} has none")
    check_size(rows * op.length * first.itemsize * int(np.prod(first.shape[1:])), max_bytes)
    with np.errstate(all="ignore"):
        fill = np.asarray(op.fill).astype(first.dtype)
    if first.dtype.kind in "biu" and fill != op.fill:
        raise UsageError(f"FixLength's fill {op.fill:g} does not fit {op.field!r}, which is {first.dtype}")
    fixed, mask = np.full((rows, op.length, *first.shape[1:]), fill), np.zeros((rows, op.length), bool)
    for row, value in enumerate(column.values):
        fixed[row, : len(value)], mask[row, : len(value)] = value[: op.length], True
    return {op.field: replace(column, values=fixed), f"{op.field}_mask": replace(column, values=mask)}


def _aligned(
    values: np.ndarray, op: ops.Whiten, shape: tuple[int, ...], image: tuple[str, str] | None
) -> np.ndarray:
    """A mean or a deviation, shaped so that it broadcasts against one value of the field."""
    given = values.shape
    if image and values.ndim:
        layout, color = image
        values = (
            values[..., None]
            if values.ndim == 2
            else values.reshape(1, 1, -1)
            if values.ndim == 1
            else values
        )
        values = values[..., ::-1] if color == "bgr" else values
        values = values[..., :1] if color == "gray" and (values == values[..., :1]).all() else values
        values = np.moveaxis(values, -1, 0) if layout == "nchw" else values
    elif values.ndim == 1 and -len(shape) <= op.axis < len(shape):
        values = values.reshape(-1, *[1] * (len(shape) - 1 - op.axis % len(shape)))
    if values.ndim > len(shape) or any(
        a not in (1, b) for a, b in zip(values.shape[::-1], shape[::-1], strict=False)
    ):
        raise UsageError(
            f"Whiten's values of shape {list(given)} do not fit {op.field!r}, whose shape is {list(shape)}"
        )
    return values


class Whitening:
    def __init__(self, op: ops.Whiten) -> None:
        self._op = op
        self._mean, std = np.asarray(op.mean, np.float32), np.asarray(op.std, np.float32)
        self._std = np.where(std == 0, np.float32(1), std)

    def __call__(self, column: Column, image: tuple[str, str] | None) -> dict[str, Column]:
        """`image` is the layout and colour, where the field is one."""

        def whitened(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
            mean, std = (_aligned(each, self._op, shape, image) for each in (self._mean, self._std))
            return (values.astype(np.float32) - mean) / std

        if isinstance(column.values, np.ndarray):
            values = whitened(column.values, column.values.shape[1:])
        elif not all(isinstance(value, np.ndarray) for value in column.values):
            raise UsageError(f"Whiten needs numbers, and {self._op.field!r} has none")
        else:
            values = [whitened(value, value.shape) for value in column.values]  # type: ignore[assignment]
        return {self._op.field: replace(column, values=values)}
