"""The record model: what a field is, where its values live, and how one value becomes bytes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

Kind = Literal["image", "int", "float", "text", "array"]
# rows: a column of equal rows. spans: a column of unequal ones. cells: in the shards.
Storage = Literal["rows", "spans", "cells"]

MAX_ROW_BYTES = 2048
_NUMBER_TYPES = {"int": "<i8", "float": "<f8"}


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """An array's `shape` may begin with None, for any length. With `many`, a record holds a list."""

    name: str
    kind: Kind
    storage: Storage
    dtype: str | None = None
    shape: tuple[int | None, ...] = ()
    many: bool = False

    @property
    def is_regular(self) -> bool:
        """Whether all values are numbers of one shape, which stack into one array."""
        return self.dtype is not None and not self.many and None not in self.shape

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape, with -1 for a length that varies."""
        return tuple(-1 if length is None else length for length in self.shape)

    @property
    def row_bytes(self) -> int:
        assert self.is_regular
        return np.dtype(self.dtype).itemsize * math.prod(self.row_shape)

    @property
    def is_ragged(self) -> bool:
        """Whether it holds numbers whose first length may vary."""
        return self.dtype is not None and not self.is_regular

    def length_of(self, value: Any) -> int:
        """The first length of a ragged value. For a list of arrays, that of its longest item."""
        return max(map(len, value), default=0) if self.many and self.shape else len(value)

    def renamed(self, name: str) -> "Field":
        return msgspec.structs.replace(self, name=name)

    def describe(self) -> str:
        text: str = self.kind
        if self.kind == "array":
            lengths = ", ".join("*" if length is None else str(length) for length in self.shape)
            text = f"{np.dtype(self.dtype).name}[{lengths}]"
        return f"list of {text}" if self.many else text

    def encode(self, value: Any) -> bytes:
        if not self.many or self.kind in _NUMBER_TYPES:
            return self._encode_item(value)
        return join_items([self._encode_item(item) for item in value])

    def decode(self, data: bytes | memoryview) -> Any:
        if not self.many:
            return self._decode_item(data)
        if self.kind in _NUMBER_TYPES:
            return np.frombuffer(data, self.dtype)
        return [self._decode_item(item) for item in split_items(data)]

    def _encode_item(self, item: Any) -> bytes:
        if self.kind == "image":
            return item
        if self.kind == "text":
            return item.encode("utf-8", "surrogateescape")
        return np.asarray(item, self.dtype).tobytes()

    def _decode_item(self, data: bytes | memoryview) -> Any:
        if self.kind == "image":
            return bytes(data)
        if self.kind == "text":
            return str(data, "utf-8", "surrogateescape")
        return np.frombuffer(data, self.dtype).reshape(self.row_shape)

    def blank(self) -> Any:
        """What stands in for the value of a bad record."""
        if self.dtype is not None and not self.many:
            return np.zeros([length or 0 for length in self.shape], self.dtype)
        return self.decode(self.encode([] if self.many else "" if self.kind == "text" else b""))


def make_field(
    name: str, kind: Kind, *, dtype: Any = None, shape: Sequence[int | None] = (), many: bool = False
) -> Field:
    """A field whose storage suits it: small values go into columns, where they cost no page each."""
    dtype = np.dtype(dtype).newbyteorder("<").str if kind == "array" else _NUMBER_TYPES.get(kind)
    field = Field(name, kind, "cells", dtype, tuple(shape), many)
    if field.is_regular and field.row_bytes <= MAX_ROW_BYTES:
        return msgspec.structs.replace(field, storage="rows")
    return field if kind in ("image", "array") else msgspec.structs.replace(field, storage="spans")


def join_items(items: Sequence[bytes]) -> bytes:
    return b"".join([np.array([len(items), *map(len, items)], "<u4").tobytes(), *items])


def split_items(data: bytes | memoryview) -> list[memoryview]:
    count = int.from_bytes(data[:4], "little")
    edges = itertools.accumulate(np.frombuffer(data, "<u4", count, 4).tolist(), initial=4 + 4 * count)
    return [memoryview(data)[start:stop] for start, stop in itertools.pairwise(edges)]
