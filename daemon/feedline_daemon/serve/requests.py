"""What a client may send, and the checks that it passes before anything acts on it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from feedline import UsageError
from feedline._answers import Shape
from feedline._feed import MAX_BATCH_SIZE, MAX_PREFETCH, MAX_VIEWS
from feedline._ranks import MAX_WORLD_SIZE
from feedline._wire import MAX_REQUEST_BYTES, PROTOCOL

from ..terminal import printable

Count = Annotated[int, Meta(ge=0, le=2**62)]
Positive = Annotated[int, Meta(ge=1, le=2**40)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Name = Annotated[str, Meta(max_length=1024)]
WorldSize = Annotated[int, Meta(ge=1, le=MAX_WORLD_SIZE)]
BatchSize = Annotated[int, Meta(ge=1, le=MAX_BATCH_SIZE)]
History = Annotated[tuple[tuple[WorldSize, WorldSize, BatchSize, Positive], ...], Meta(max_length=1024)]

_MAX_WINDOWS_IN_BATCH = 4096


class Spec(Struct, frozen=True, forbid_unknown_fields=True):
    batch_size: BatchSize
    shuffle: bool = False
    seed: int = 0
    transform: Annotated[list[dict[str, Any]], Meta(max_length=1024)] = []
    fields: Annotated[list[Name], Meta(max_length=4096)] | None = None
    last: Literal["short", "pad", "drop"] = "short"
    layout: Literal["nchw", "nhwc"] = "nchw"
    color: Literal["rgb", "bgr", "gray"] = "rgb"
    exif: bool = True
    partition: Literal["rotate", "pinned"] = "rotate"
    chunk_bytes: Positive | None = None
    shuffle_window: Positive | None = None
    prefetch: Annotated[int, Meta(ge=1, le=MAX_PREFETCH)] | None = None
    sampler: dict[str, Any] | None = None
    where: dict[Name, Annotated[list[Integer | float | str], Meta(min_length=1)]] | None = None
    steps: Positive | None = None
    views: Annotated[int, Meta(ge=1, le=MAX_VIEWS)] | None = None
    replacement: bool = False
    rank: Count = 0
    world_size: WorldSize = 1
    nodes: WorldSize = 1

    def __post_init__(self) -> None:
        if self.rank >= self.world_size or self.world_size % self.nodes:
            raise ValueError("rank must be below world_size, and nodes must divide it")
        # Each window that a batch touches costs the event loop a permutation of its own.
        if self.shuffle_window and self.batch_size > _MAX_WINDOWS_IN_BATCH * self.shuffle_window:
            raise ValueError(
                f"shuffle_window is too small for this batch_size; raise it to {self.batch_size}"
            )

    @property
    def shape(self) -> Shape:
        return Shape(self.world_size, self.nodes, self.batch_size)


class _Request(Struct, tag_field="type", tag=str.lower, forbid_unknown_fields=True):
    protocol: int


class Status(_Request):
    pass


class Describe(_Request):
    dataset: Name


class Measure(_Request):
    dataset: Name
    spec: Spec
    history: History = ()


class Open(_Request):
    stream_id: Annotated[bytes, Meta(min_length=16, max_length=16)]
    dataset: Name
    spec: Spec


class Fetch(_Request):
    slot: Count
    epoch: Count
    step: Count
    history: History = ()
    renew: bool = False
    waited: Seconds = 0.0


class Cancel(_Request):
    slot: Count


class Ping(_Request):
    waited: Seconds = 0.0


Request = Status | Describe | Measure | Open | Fetch | Cancel | Ping


class _Versioned(Struct):
    protocol: int


_decode = msgspec.msgpack.Decoder(Request).decode
_decode_version = msgspec.msgpack.Decoder(_Versioned).decode


def parse(data: bytes | memoryview) -> Request:
    """Raises UsageError, and nothing else, for any bytes."""
    if len(data) > MAX_REQUEST_BYTES:
        raise UsageError(f"the request has {len(data):,} bytes and the limit is {MAX_REQUEST_BYTES:,}")
    try:
        if (version := _decode_version(data).protocol) != PROTOCOL:
            raise UsageError(
                f"the client speaks protocol {version} and the daemon {PROTOCOL}; upgrade the older one"
            )
        return _decode(data)
    except UsageError:
        raise
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError, TypeError) as error:
        raise UsageError(f"malformed request: {printable(str(error)[:300])}") from None
