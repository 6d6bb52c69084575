"""The wire protocol's encoding, shared by the client and the daemon. docs/protocol.md describes it."""

from typing import Any

import msgpack
import numpy as np

from ._errors import BadRecordError, DaemonError, DatasetError, FeedlineError, StateError, UsageError

PROTOCOL = 1
MAX_REQUEST_BYTES = 8 << 20

_ARRAY_EXTENSION = 1
_ERRORS: dict[str, type[FeedlineError]] = {
    "usage": UsageError,
    "bad_record": BadRecordError,
    "dataset": DatasetError,
    "state": StateError,
    "daemon": DaemonError,
}

Message = dict[str, Any]


def _encode_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    return msgpack.ExtType(_ARRAY_EXTENSION, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))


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
    if len(data) > MAX_REQUEST_BYTES:
        raise UsageError(
            f"the request has {len(data):,} bytes and the limit is {MAX_REQUEST_BYTES:,}; "
            "pass fewer values in `where` or in the ops"
        )
    return data


def error_message(error: FeedlineError) -> Message:
    kind = next((name for name, cls in _ERRORS.items() if isinstance(error, cls)), "daemon")
    return {"type": "error", "kind": kind, "message": str(error)}


def error_from(message: Message) -> FeedlineError:
    return _ERRORS.get(message["kind"], DaemonError)(message["message"])
