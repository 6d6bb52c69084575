"""What a client may send, and the checks that it passes before anything acts on it."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from feedline import UsageError
from feedline.protocol.address import Address
from feedline.protocol.encoding import MAX_REQUEST_BYTES, PROTOCOL, check_request_size
from feedline.protocol.limits import MAX_BATCH_SIZE, MAX_PREFETCH, MAX_WORLD_SIZE, SPARE_SLOTS
from feedline_daemon.common.terminal import printable

_MOST_FETCHES = MAX_PREFETCH + SPARE_SLOTS

Count = Annotated[int, Meta(ge=0, le=2**62)]
Positive = Annotated[int, Meta(ge=1, le=2**40)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Name = Annotated[str, Meta(max_length=1024)]
WorldSize = Annotated[int, Meta(ge=1, le=MAX_WORLD_SIZE)]
BatchSize = Annotated[int, Meta(ge=1, le=MAX_BATCH_SIZE)]
History = Annotated[tuple[tuple[WorldSize, WorldSize, BatchSize, Positive], ...], Meta(max_length=1024)]

# Checking these may take long, so their `from_wire` does that off the event loop.
WireSpec = Annotated[dict[str, Any], Meta(max_length=256)]
WireChoice = Name | Annotated[dict[str, Any], Meta(max_length=16)]


class _Request(Struct, tag_field="type", tag=str.lower, forbid_unknown_fields=True):
    protocol: int


class Status(_Request):
    pass


class Describe(_Request):
    dataset: WireChoice


class Measure(_Request):
    dataset: WireChoice
    spec: WireSpec
    history: History = ()


class Open(_Request):
    stream_id: Annotated[bytes, Meta(min_length=16, max_length=16)]
    dataset: WireChoice
    spec: WireSpec


class Fetch(_Request):
    slot: Count
    epoch: Count
    step: Count
    history: History = ()
    renew: bool = False
    revision: Count = 0
    waited: Seconds = 0.0

    @property
    def address(self) -> Address:
        return Address(self.epoch, self.history, self.step)


class Fetches(_Request):
    # Each one's slot, epoch, step, history and `renew`.
    wanted: Annotated[list[tuple[Count, Count, Count, History, bool]], Meta(max_length=_MOST_FETCHES)]
    revision: Count = 0
    waited: Seconds = 0.0

    def each(self) -> list[Fetch]:
        return [
            Fetch(self.protocol, *wanted, self.revision, 0.0 if place else self.waited)
            for place, wanted in enumerate(self.wanted)
        ]


class Cancel(_Request):
    slot: Count


class Ping(_Request):
    waited: Seconds = 0.0


Request = Status | Describe | Measure | Open | Fetch | Fetches | Cancel | Ping


class _Versioned(Struct):
    protocol: int


_decode = msgspec.msgpack.Decoder(Request).decode
_decode_version = msgspec.msgpack.Decoder(_Versioned).decode


def parse(data: bytes | memoryview, limit: int = MAX_REQUEST_BYTES) -> Request:
    """Raises UsageError, and nothing else, for any bytes."""
    check_request_size(len(data), limit)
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
