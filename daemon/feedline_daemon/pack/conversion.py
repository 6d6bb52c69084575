"""Turning a caller's Python values into the fields and values that are stored."""

import numbers
import os
from collections.abc import Collection
from typing import Any

import numpy as np
from msgspec.structs import replace

from feedline_daemon.common import raw_image
from feedline_daemon.common.image_signatures import is_image
from feedline_daemon.imaging.pillow import pixels_of
from feedline_daemon.store.schema import Field, make_field
from feedline_daemon.store.values import Encoded, conform, describe, field_for


def _plain(value: Any) -> Any:
    """Tensors and Pillow's images as arrays, and paths as text."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "getbands"):
        return pixels_of(value)
    return np.asarray(value) if hasattr(value, "__array__") and not isinstance(value, str) else value


def _as_image(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_image, value))
    if raw_image.is_pixels(value):
        return Encoded(raw_image.encode(value))
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and is_image(value.ravel()[:32].tobytes()):
        return Encoded(value.tobytes())
    if isinstance(value, bytes | bytearray | memoryview):
        return Encoded(value)
    raise ValueError(
        f"{describe(value)} is not an image file's bytes, or uint8 [height, width] or [height, width, 3]; "
        "to store it as a plain array, pass images=()"
    )


def as_column(values: Any) -> list[Any] | np.ndarray:
    """An array where it is numbers. Raises ValueError unless it has a value for each record."""
    if isinstance(values, list | tuple | range):
        kinds = set(map(type, values))
        return np.asarray(values) if all(issubclass(kind, numbers.Real) for kind in kinds) else list(values)
    if isinstance(array := _plain(values), np.ndarray) and array.ndim:
        return array
    raise ValueError(f"{describe(values)} is not a list or an array with a value for each record")


class Converter:
    """Its methods take the field if it is known, and else choose it. They raise ValueError."""

    def __init__(self, images: Collection[str], ragged: Collection[str]) -> None:
        self._images, self._ragged = (
            {names} if isinstance(names, str) else set(names) for names in (images, ragged)
        )

    def value(self, name: str, field: Field | None, value: Any) -> tuple[Field, Any]:
        value = _plain(value)
        first = value[0] if isinstance(value, list) and value else value
        is_bytes = isinstance(first, bytes | bytearray | memoryview)
        looks_like_image = is_bytes or (name in self._images and getattr(first, "dtype", None) == np.uint8)
        if field.kind == "image" if field else looks_like_image:
            value = _as_image(value)
        if field is None:
            field = field_for(name, value)
            if name in self._ragged and field.kind == "array":
                field = make_field(
                    name, "array", dtype=field.dtype, shape=(None, *field.shape[1:]), many=field.many
                )
        return field, conform(field, value)

    def in_bulk(self, name: str, field: Field | None, column: Any) -> tuple[Field, np.ndarray] | None:
        """A whole column at once, where it is an array of the field's equal rows."""
        if not isinstance(column, np.ndarray) or column.dtype.kind not in "biufc":
            return None
        field = field or self.value(name, None, column[0])[0]
        if not field.is_regular:
            return None
        try:
            return field, conform(replace(field, shape=(len(column), *field.shape)), column)
        except ValueError:
            return None  # row by row, the message names the record
