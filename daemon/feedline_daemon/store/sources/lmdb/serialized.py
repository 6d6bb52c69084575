"""folder2lmdb and Tensorpack: each value is a pickle or msgpack of a list, such as (image file, label)."""

import contextlib
from typing import Any

import msgpack
import numpy as np

from feedline_daemon.common import raw_image
from feedline_daemon.common.image_signatures import is_image

from ...values import Encoded
from ..format import UnreadableError, Values
from . import safe_pickle
from .database import Database
from .layout import DatabaseLayout

_MAX_ITEMS = 256


def _msgpack_numpy(item: dict) -> Any:
    """The maps that the msgpack-numpy package writes for arrays and scalars."""
    if b"nd" not in item or b"data" not in item:
        return item
    values = np.frombuffer(item[b"data"], safe_pickle.plain_dtype(item[b"type"]))
    return values.reshape(item[b"shape"]) if item[b"nd"] else values.item()


def unpack_msgpack(data: bytes | memoryview) -> Any:
    try:
        # Raw, since old writers stored bytes as strings.
        return msgpack.unpackb(data, raw=True, strict_map_key=False, object_hook=_msgpack_numpy)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException):
        raise UnreadableError("it is not msgpack of plain data") from None


def _plain(item: Any) -> Any:
    """An item that is not a list, as a field's value."""
    item = safe_pickle.unwrap(item)
    if isinstance(item, np.ndarray):
        if item.size == 1 and item.dtype.kind in "SU":
            return _plain(item.item())
        is_file = item.ndim == 1 and item.dtype == np.uint8 and is_image(item[:32].tobytes())
        return Encoded(item.tobytes()) if is_file else item
    if isinstance(item, bytes | bytearray):
        if is_image(bytes(item[:32])):
            return Encoded(item)
        with contextlib.suppress(UnicodeDecodeError):
            return item.decode()
        return np.frombuffer(item, np.uint8)
    if isinstance(item, str | int | float):
        return item
    raise UnreadableError(f"it holds a {type(item).__name__}, which no field can take")


def _value(item: Any, limit: int) -> Any:
    if not isinstance(item, list | tuple):
        return _plain(item)
    # A pickle can refer to one list many times over.
    if sum(len(row) if isinstance(row, list | tuple) else 1 for row in item) > limit:
        raise UnreadableError("its lists hold more than its bytes could")
    return [
        np.array(list(map(_plain, row))) if isinstance(row, list | tuple) else _plain(row) for row in item
    ]


def _name(position: int, value: Any, taken: Values) -> str:
    if "image" not in taken and (isinstance(value, Encoded) or (position == 0 and np.ndim(value) > 1)):
        return "image"
    return "label" if position == 1 else f"field{position}"


class SerializedLayout(DatabaseLayout):
    def _load(self, data: bytes | memoryview) -> Any:
        return safe_pickle.loads(data) if self.options.layout == "pickle" else unpack_msgpack(data)

    def settle(self, database: Database, keys: list[bytes]) -> list[bytes]:
        """`__keys__` gives the order, if it can be read. Samples that it leaves out follow."""
        ordered = super().settle(database, keys)
        with contextlib.suppress(UnreadableError, TypeError):
            listed = [
                key.encode() if isinstance(key, str) else key for key in self._load(database.get(b"__keys__"))
            ]
            present = set(keys)
            return list(dict.fromkeys([*(key for key in listed if key in present), *ordered]))
        return ordered

    def _as_image(self, item: Any) -> Any:
        """An array is an image only if the user has said in which order its pixels are."""
        order = self.options.pixel_order
        if order and isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim in (2, 3):
            pixels = (
                item.transpose(1, 2, 0) if item.ndim == 3 and order.startswith("chw") else np.atleast_3d(item)
            )
            if pixels.shape[2] in (1, 3):
                return Encoded(raw_image.encode(pixels[:, :, ::-1] if order.endswith("bgr") else pixels))
        return item

    def parse(self, value: bytes | memoryview) -> Values:
        loaded = self._load(value)
        items = loaded if isinstance(loaded, list | tuple | dict) else [loaded]
        if not 0 < len(items) <= _MAX_ITEMS:
            raise UnreadableError(f"it holds {len(items)} items, and a sample has 1 to {_MAX_ITEMS}")
        if isinstance(items, dict):
            named = {
                str(_plain(name)): self._as_image(_value(item, len(value))) for name, item in items.items()
            }
            return {"source_key" if name == "key" else name: item for name, item in named.items()}
        values: Values = {}
        for position, item in enumerate(items):
            item = self._as_image(_value(item, len(value)))
            values[_name(position, item if not isinstance(item, list) else None, values)] = item
        return values
