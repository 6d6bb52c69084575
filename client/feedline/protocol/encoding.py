"""The wire protocol's encoding, shared by the client and the daemon. docs/protocol.md describes it."""

import functools
import struct
from typing import Any

import msgpack
import numpy as np

from .errors import UsageError

PROTOCOL = 1
# What this protocol has gained that both sides must know of: 1 has segments and a prefetch that changes,
# 2 has placed arrays, and 3 has several fetches or answers in one message.
REVISION = 3
MAX_REQUEST_BYTES = 8 << 20
# No daemon reads a larger request. A private one, which only its owner reaches, answers any up to this.
MAX_FRAME_BYTES = 64 << 20
# The kind and value of an event on a socket's monitor. pyzmq's parser would make every process load asyncio.
MONITOR_EVENT = struct.Struct("=HI")

_ARRAY_EXTENSION = 1
_LONG_BYTES = b"\xc6"  # msgpack's bin 32
Message = dict[str, Any]


@functools.lru_cache(64)
def _array_start(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """Of the list [dtype, shape, bytes], all that comes before the length of the bytes."""
    return msgpack.packb([dtype.str, shape, None])[:-1] + _LONG_BYTES


def _encode_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    parts = _array_start(value.dtype, value.shape), value.nbytes.to_bytes(4, "big"), value.tobytes()
    return msgpack.ExtType(_ARRAY_EXTENSION, b"".join(parts))


def _decode_array(_code: int, data: bytes) -> np.ndarray:
    dtype, shape, content = msgpack.unpackb(data)
    # frombuffer refuses object types, so nothing that arrives can become a pointer.
    return np.frombuffer(content, dtype).reshape(shape).copy()


def pack(message: object) -> bytes:
    return msgpack.packb(message, default=_encode_array, unicode_errors="surrogateescape")


def unpack(data: bytes | bytearray | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_decode_array, unicode_errors="surrogateescape")


def pack_request(kind: str, **arguments: object) -> bytes:
    data = pack({"protocol": PROTOCOL, "type": kind, **arguments})
    check_request_size(len(data), MAX_FRAME_BYTES)
    return data


def check_request_size(size: int, limit: int) -> None:
    if size > limit:
        raise UsageError(
            f"the request has {size:,} bytes and the limit is {limit:,}; pass fewer values in `where` or in "
            "the ops, and at most two million indices in subsets, or 16 million to a private daemon"
        )
