"""The record model: what a field is, where its values live, and how one value becomes bytes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from feedline import UsageError
from feedline_daemon.common.suggestions import unknown

Kind = Literal["image", "int", "float", "text", "array"]
# rows: a column of equal rows. spans: a column of unequal ones. cells: in the shards.
Storage = Literal["rows", "spans", "cells"]
# How a field follows its record's image. objects: one value for each box, dropped along with it.
Role = Literal["mask", "target", "boxes", "keypoints", "objects"]

# Beside boxes, fields of these names are taken to have a value for each object.
OBJECT_NAMES = ("labels", "iscrowd", "area")
# Eyes, ears, shoulders, elbows, wrists, hips, knees and ankles follow the nose.
_COCO_POINTS = 17
_COCO_PAIRS = [(left, left + 1) for left in range(1, _COCO_POINTS, 2)]

MAX_ROW_BYTES = 2048
_NUMBER_TYPES = {"int": "<i8", "float": "<f8"}


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """An array's `shape` may begin with None, for any length. With `many`, a record holds a list.

    A mask is of the kind "image". Its shape is (None,) where a cell has a plane for each instance.
    """

    name: str
    kind: Kind
    storage: Storage
    dtype: str | None = None
    shape: tuple[int | None, ...] = ()
    many: bool = False
    role: Role | None = None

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

    @property
    def is_picture(self) -> bool:
        """Whether it holds colours, which a mask does not."""
        return self.kind == "image" and self.role != "mask"

    @property
    def is_plain_image(self) -> bool:
        """Whether it is one image in each record, with no role."""
        return self.kind == "image" and not self.many and not self.role

    @property
    def has_length(self) -> bool:
        """Whether it could have a value for each object."""
        return self.kind != "image" and (self.many or bool(self.shape))

    @property
    def is_instances(self) -> bool:
        return self.role == "mask" and self.shape == (None,)

    def with_role(self, role: Role | None) -> "Field":
        return msgspec.structs.replace(self, role=role)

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
        if self.kind == "image" and self.role:
            text = "instance masks" if self.is_instances else self.role
        text = f"list of {text}" if self.many else text
        return f"{text} as {self.role}" if self.role and self.kind != "image" else text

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


class Schema(msgspec.Struct, frozen=True):
    """All that a stream's transform may know of a dataset before it sees a record."""

    fields: list[Field]
    # For each field whose first length varies, the greatest. For a list of arrays, that of its items.
    longest: dict[str, int] = {}
    # The vocabulary's first words, among which are those that pad, start and end a caption.
    first_words: list[str] = []
    # How many class names the dataset has.
    classes: int = 0
    # The masks that are known to have ids of 16 bits.
    wide_masks: list[str] = []
    # The keypoints that change places in a mirror image, where that is known.
    keypoint_pairs: list[tuple[int, int]] | None = None
    # Whether, for images whose EXIF swaps two unequal sides, annotations are known to describe them upright.
    annotated_upright: bool = False

    @property
    def annotated_image(self) -> Field | None:
        """The one that fields with a role describe: "image", or else the first that could be."""
        images = [field for field in self.fields if field.is_plain_image]
        return next((field for field in images if field.name == "image"), images[0] if images else None)

    def assumes_coco_pairs(self, field: Field) -> bool:
        return field.role == "keypoints" and self.keypoint_pairs is None and field.shape[1] == _COCO_POINTS

    def mirrored_keypoints(self, field: Field) -> list[int] | None:
        """The order of an object's points after a flip, unless that is unknown."""
        count = field.row_shape[1]
        pairs = _COCO_PAIRS if self.assumes_coco_pairs(field) else self.keypoint_pairs
        if pairs is None or any(max(pair) >= count for pair in pairs):
            return None
        partners = dict(pairs) | {right: left for left, right in pairs}
        return [partners.get(point, point) for point in range(count)]

    def find(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def field(self, name: str, dataset: str) -> Field:
        """`dataset` is its name, for the message."""
        if (field := self.find(name)) is None:
            names = (field.name for field in self.fields)
            raise UsageError(f"dataset {dataset!r}: {unknown('field', name, names)}")
        return field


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
