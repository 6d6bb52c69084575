"""Writing a dataset from Python."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from feedline import BadRecordError, UsageError

from .. import rawimage
from ..imaging.decode import BadImage, check_image
from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..signatures import is_image
from ..store.fields import Field, make_field
from ..store.shards import DEFAULT_SHARD_BYTES
from ..store.values import Encoded, conform, describe, field_for
from ..store.writer import StoreWriter


def _is_pixels(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8:
        return False
    return value.ndim == 2 or (value.ndim == 3 and value.shape[2] in (1, 3))


def _plain(value: Any) -> Any:
    """Tensors and Pillow's images as arrays, and paths as text."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "getbands"):
        return np.asarray(value if value.mode == "L" else value.convert("RGB"))
    return np.asarray(value) if hasattr(value, "__array__") and not isinstance(value, str) else value


def _as_image(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_image, value))
    if _is_pixels(value):
        return Encoded(rawimage.encode(value))
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and is_image(value.ravel()[:32].tobytes()):
        return Encoded(value.tobytes())
    if isinstance(value, bytes | bytearray | memoryview):
        return Encoded(value)
    raise ValueError(
        f"{describe(value)} is not an image file's bytes, or uint8 [height, width] or [height, width, 3]; "
        "to store it as a plain array, pass images=()"
    )


class DatasetWriter:
    """Writes records, each a mapping of field name to value. The first record fixes the fields.

    A value is an int, a float, a str, a numpy array, an image, or a list of one of these. `bytes` are an
    image file. A uint8 array [height, width] or [height, width, 3], in RGB, is an image if its field is
    named in `images`. An array field has one shape, unless it is named in `ragged`: then its first length
    may vary.

    The dataset appears when the `with` block ends without an error, or on `close()`. A record that is
    refused changes nothing, so writing can go on.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        classes: Sequence[str] | None = None,
        vocabulary: Sequence[str] | None = None,
        images: Collection[str] = ("image",),
        ragged: Collection[str] = (),
        shard_bytes: int = DEFAULT_SHARD_BYTES,
        max_pixels: int = DEFAULT_MAX_PIXELS,
    ) -> None:
        self._names = {
            "classes": None if classes is None else list(map(str, classes)),
            "vocabulary": None if vocabulary is None else list(map(str, vocabulary)),
        }
        self._images, self._ragged = (
            {names} if isinstance(names, str) else set(names) for names in (images, ragged)
        )
        self._max_pixels = max_pixels
        self._fields: dict[str, Field] = {}
        self._store: StoreWriter | None = StoreWriter(Path(path), shard_bytes=shard_bytes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        elif self._store:
            self._store.close()
        self._store = None

    def close(self) -> None:
        store, self._store = self._store, None
        if store:
            with store:
                store.finish(**self._names)

    def write(self, record: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Add one record, given as a mapping or as keywords."""
        if self._store is None or self._store.closed:
            raise UsageError("this DatasetWriter is closed")
        if not isinstance(record, Mapping | None):
            raise UsageError(f"pass fields by name, as in write(image=..., label=3), not {describe(record)}")
        given, where = {**(record or {}), **values}, f"record {self._store.records}"
        if not given or not all(
            isinstance(name, str) and name.isprintable() and 0 < len(name) <= 100 for name in given
        ):
            raise UsageError(f"{where} needs fields, named by printable text of up to 100 characters")
        if self._fields and given.keys() != self._fields.keys():
            raise UsageError(f"{where} has the fields {list(given)}, and the first had {list(self._fields)}")
        fields, stored, seek_indexes = {}, {}, {}
        for name, value in given.items():
            try:
                fields[name], stored[name] = self._convert(name, _plain(value))
                if fields[name].kind == "image":
                    for image in stored[name] if fields[name].many else [stored[name]]:
                        seek_indexes[name] = check_image(image, max_pixels=self._max_pixels)
            except BadImage as error:
                raise BadRecordError(f"{where}, field {name!r}: {error}") from None
            except ValueError as error:
                hint = (
                    f"; if its length varies, pass ragged=[{name!r}]" if isinstance(value, np.ndarray) else ""
                )
                raise UsageError(f"{where}, field {name!r}: {error}{hint}") from None
        if not self._fields:
            self._fields = fields
            self._store.declare(list(fields.values()))
        self._store.append(stored, seek_indexes)

    def _convert(self, name: str, value: Any) -> tuple[Field, Any]:
        field = self._fields.get(name)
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
