"""A column's values, as its field holds them. Serving and packing both go by this."""

import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...schema import Field
from ..records import ABSENT
from .column_types import is_list, is_text

# files: images or other bytes. spans: arrays that lie in one buffer as their field holds them.
Form = Literal["number", "text", "texts", "json", "arrays", "spans", "files"]


class Column(NamedTuple):
    field: Field
    form: Form


class Spans(NamedTuple):
    """Values that are runs of one buffer's bytes."""

    buffer: pa.Buffer | None
    starts: np.ndarray
    # ABSENT for a null.
    lengths: np.ndarray
    # For those that are absent, the file that each names instead.
    paths: dict[int, str]
    # For lists, how many of the runs each row has.
    counts: np.ndarray | None = None


def bytes_and_paths(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    parts = {"bytes": array}
    if pa.types.is_struct(array.type):
        parts = {child.name: values for child, values in zip(array.type, array.flatten(), strict=True)}
    data = parts["bytes"]
    if data.type not in (pa.binary(), pa.large_binary()) and not pa.types.is_fixed_size_binary(data.type):
        data = data.cast(pa.large_binary())
    return data, parts.get("path", pa.nulls(len(array)))


def named_file(table: Path, path: str) -> Path:
    """The image that a row names in place of its bytes."""
    return table.parent / path


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _edges(data: pa.Array) -> np.ndarray:
    """Of each value within the last buffer."""
    if pa.types.is_fixed_size_binary(data.type):
        return (data.offset + np.arange(len(data) + 1)) * data.type.byte_width
    dtype = np.dtype("<i4" if data.type == pa.binary() else "<i8")
    return np.frombuffer(data.buffers()[1], dtype, len(data) + 1, data.offset * dtype.itemsize).astype(
        np.int64
    )


def _files(array: pa.Array, field: Field) -> Spans:
    counts = None
    if field.many:
        counts, array = _lengths(array), array.flatten()
    if not len(array):
        return Spans(None, np.zeros(0, np.int64), np.zeros(0, np.int64), {}, counts)
    data, paths = bytes_and_paths(array)
    lengths = np.diff(edges := _edges(data))
    if data.null_count:
        lengths[data.is_null().to_numpy(zero_copy_only=False)] = 0
    named = {}
    if field.kind == "image":
        lengths[lengths == 0] = ABSENT
        named = {row: path for row in np.flatnonzero(lengths < 0).tolist() if (path := paths[row].as_py())}
    return Spans(data.buffers()[-1], edges[:-1], lengths, named, counts)


def _numbers_of(lists: pa.Array) -> pa.Array:
    while is_list(lists.type):
        lists = lists.flatten()
    return lists


def _array_spans(array: pa.Array, field: Field) -> Spans:
    numbers, size = _numbers_of(array), np.dtype(field.dtype).itemsize
    lengths = _lengths(array) * math.prod(field.row_shape[1:]) * size
    return Spans(numbers.buffers()[1], numbers.offset * size + np.cumsum(lengths) - lengths, lengths, {})


def _arrays(array: pa.Array, field: Field) -> list[np.ndarray]:
    numbers = np.array(_numbers_of(array).to_numpy(zero_copy_only=False), field.dtype)
    return np.split(numbers.reshape(-1, *field.row_shape[1:]), np.cumsum(_lengths(array))[:-1])


def _numbers(array: pa.Array, field: Field) -> np.ndarray:
    if field.kind == "int":
        return array.cast(pa.int64()).fill_null(-1).to_numpy().copy()
    return np.array(array.to_numpy(zero_copy_only=False), np.float64)


def _json(value: Any) -> str:
    return "" if value is None else msgspec.json.encode(value, enc_hook=str).decode()


def values_of(array: pa.Array, column: Column) -> Spans | np.ndarray | list[Any]:
    field, form = column
    match form:
        case "files":
            return _files(array, field)
        case "spans":
            return _array_spans(array, field)
        case "arrays":
            return _arrays(array, field)
        case "number":
            return _numbers(array, field)
        case "text":
            texts = array if is_text(array.type) else array.cast(pa.large_string())
            return [text or "" for text in texts.to_pylist()]
        case "texts":
            return [[text or "" for text in texts or ()] for texts in array.to_pylist()]
        case "json":
            return list(map(_json, array.to_pylist()))
