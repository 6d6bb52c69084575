"""What the downloader is asked, what it answers, and what it reports to its owner."""

import struct
from typing import NamedTuple

import msgspec
import xxhash

# Before each message on a connection.
LENGTH = struct.Struct("<Q")


class Location(msgspec.Struct, frozen=True):
    """One opening of a dataset."""

    url: str
    # Since the epoch of Unix. An object without an ETag that is newer was overwritten.
    opened_at: float
    # The folder of its cached ranges, or nothing where the cache is not to be used.
    cache: bytes
    cache_limit: int


class File(NamedTuple):
    name: str
    size: int
    # If a listing gave it when the dataset was opened.
    etag: str | None


class Range(NamedTuple):
    file: File
    start: int
    stop: int
    checksum: int = 0

    def is_sound(self, data: bytes | memoryview) -> bool:
        """A column's table of checksums has a wide one of its own, of which this is the low half."""
        return (
            xxhash.xxh3_64_intdigest(data) == self.checksum
            or xxhash.xxh3_128_intdigest(data) % 2**64 == self.checksum
        )


class Message(msgspec.Struct, tag=True, array_like=True):
    pass


class Open(Message):
    url: str


class Want(Message):
    """Ranges that are needed now. Unless it `waits`, which it does only briefly, the answer comes at once."""

    location: Location
    ranges: list[Range]
    waits: bool


class Advise(Message):
    """Ranges that are needed soon. It has no answer."""

    location: Location
    ranges: list[Range]
    goes_first: bool


class CountReads(Message):
    """Ranges that a reader has read, from the cache or not. It has no answer."""

    count: int


class Opened(Message):
    manifest: bytes
    etags: dict[str, str]


class Got(Message):
    """Each is sound, or is what the object store has."""

    data: list[bytes]


class Coming(Message):
    """The owner gets the ticket in a report when it is worth asking again."""

    ticket: int


class Failed(Message):
    message: str


Request = Open | Want | Advise | CountReads
Answer = Opened | Got | Coming | Failed


class Counts(msgspec.Struct):
    bytes: int = 0
    requests: int = 0
    retries: int = 0
    # Ranges that were in the cache when they were needed, and those that were waited for.
    cache_hits: int = 0
    cache_misses: int = 0
    in_flight: int = 0
    queued_bytes: int = 0
    # By URL, for a user to read.
    outages: dict[str, str] = {}
    cache_obstacle: str | None = None


class Report(msgspec.Struct):
    ended_tickets: list[int]
    counts: Counts


def framed(message: Message) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
