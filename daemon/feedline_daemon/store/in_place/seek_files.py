"""A source's seek indexes on disk, by the hash of each JPEG. docs/cache.md gives the format.

Writers take no lock, and nothing is trusted: a lost, torn or stale entry is one that is not there.
"""

import contextlib
import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xxhash

from ..io.descriptors import Descriptor, DescriptorCache
from ..store import Allocate, room_for
from .claims import host_hash
from .scattered import read_scattered

FOLDER_NAME = "seek1"

_SLOT = np.dtype([("tag", "<u4"), ("log", "<u4"), ("extent", "<u8")])
_SLOTS = 32
_BUCKET_BYTES = _SLOTS * _SLOT.itemsize
_BUCKET = struct.Struct("<" + "IIQ" * _SLOTS)
_LENGTH_BITS, _OFFSET_BITS = 24, 40
_LENGTH_MASK = (1 << _LENGTH_BITS) - 1
_CHECK_BYTES = 8
# It says that a JPEG can have no index, by the rules from before progressive ones got theirs.
_OUTDATED_REFUSAL = b"\0"
_TABLE_NAME, _LOG_NAME = re.compile(r"table\.([12]?[0-9])"), re.compile(r"log\.([0-9a-f]{8})")
_BUCKETS_AT_ONCE = 4096

Image = bytes | memoryview


def _keys(images: Sequence[Image]) -> np.ndarray:
    """For each, the seed of its entry's checksum, and its address."""
    digests = b"".join(map(xxhash.xxh3_128_digest, images))
    return np.frombuffer(digests, ">u8").astype(np.uint64).reshape(-1, 2)


def _longest_entry(image_bytes: int) -> int:
    """Which keeps a damaged slot from asking for much memory."""
    return min(4 * image_bytes + 64, _LENGTH_MASK)


class SeekFiles:
    """The files as they were when this was made. They are open for as long as it lives."""

    def __init__(self, source_folder: Path) -> None:
        self._folder = source_folder / FOLDER_NAME
        self._descriptors = DescriptorCache()
        # Each table by the logarithm of its number of buckets, the largest first.
        self._tables: dict[int, Descriptor] = {}
        self._logs: set[int] = set()
        with contextlib.suppress(OSError):
            names = os.listdir(self._folder)
            self._logs = {int(match[1], 16) for match in map(_LOG_NAME.fullmatch, names) if match}
            for bits in sorted((int(m[1]) for m in map(_TABLE_NAME.fullmatch, names) if m), reverse=True):
                self._tables[bits] = Descriptor(self._open(f"table.{bits}"))

    @property
    def is_empty(self) -> bool:
        return not (self._tables and self._logs)

    def _open(self, name: str, flags: int = os.O_RDONLY) -> int:
        return os.open(self._folder / name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)

    def _slots(self, addresses: np.ndarray) -> np.ndarray:
        """Zeros for an address that no table has."""
        found, rows = np.zeros(len(addresses), _SLOT), np.arange(len(addresses))
        for bits, table in self._tables.items():
            wanted, buckets = addresses[rows], np.zeros((len(rows), _SLOTS), _SLOT)
            offsets = ((wanted & np.uint64((1 << bits) - 1)) * np.uint64(_BUCKET_BYTES)).tolist()
            out = buckets.view(np.uint8).reshape(-1).data
            pieces = [out[start : start + _BUCKET_BYTES] for start in range(0, len(out), _BUCKET_BYTES)]
            read_scattered([table.number] * len(rows), offsets, pieces)
            matches = buckets["tag"] == (wanted >> np.uint64(32)).astype(np.uint32)[:, None]
            has = matches.any(axis=1)
            found[rows[has]] = buckets[has, matches.argmax(axis=1)[has]]
            if not len(rows := rows[~has]):
                break
        return found

    def read(self, images: Sequence[Image], allocate: Allocate) -> np.ndarray:
        """For each JPEG, the offset and length of its index in the room that this takes, or zeros."""
        spans = np.zeros((len(images), 2), np.int64)
        if self.is_empty or not images:
            return spans
        keys = _keys(images)
        slots = self._slots(keys[:, 1])
        lengths, logs = (slots["extent"] & np.uint64(_LENGTH_MASK)).tolist(), slots["log"].tolist()
        rows = [
            row
            for row, (image, length, log) in enumerate(zip(images, lengths, logs, strict=True))
            if log in self._logs and _CHECK_BYTES < length <= _longest_entry(len(image))
        ]
        if not rows:
            return spans
        sizes = np.array(lengths)[rows]
        starts, out = room_for(sizes, allocate)
        entries = [
            out[start : start + lengths[row]] for row, start in zip(rows, starts.tolist(), strict=True)
        ]
        try:
            held = self._descriptors.get(
                {logs[row] for row in rows}, lambda log: self._open(f"log.{log:08x}")
            )
        except OSError:
            return spans
        offsets = (slots["extent"][rows] >> np.uint64(_LENGTH_BITS)).tolist()
        read_scattered([held[logs[row]].number for row in rows], offsets, entries)
        is_sound = [
            xxhash.xxh3_64_digest(entry[_CHECK_BYTES:], seed) == entry[:_CHECK_BYTES]
            and entry[_CHECK_BYTES:] != _OUTDATED_REFUSAL
            for entry, seed in zip(entries, keys[rows, 0].tolist(), strict=True)
        ]
        spans[rows] = np.stack([starts + _CHECK_BYTES, sizes - _CHECK_BYTES], axis=1) * np.c_[is_sound]
        return spans

    def add(self, images: Sequence[Image], indexes: Sequence[bytes], image_count: int) -> None:
        """Raises OSError. A new table has room for `image_count` entries."""
        # Another process may have been quicker.
        present = self.read(images, lambda size: (0, memoryview(bytearray(size))))[:, 1]
        entries = {
            address: xxhash.xxh3_64_digest(index, seed) + index
            for (seed, address), image, index, length in zip(
                _keys(images).tolist(), images, indexes, present, strict=True
            )
            if index and not length and _CHECK_BYTES + len(index) <= _longest_entry(len(image))
        }
        if not entries:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        log = int(host_hash()[:8], 16)
        offset = self._append(log, b"".join(entries.values()))
        bits = max([((image_count - 1) // (_SLOTS // 2)).bit_length(), *self._tables])
        table = Descriptor(self._open(f"table.{bits}", os.O_RDWR | os.O_CREAT))
        if os.fstat(table.number).st_size < _BUCKET_BYTES << bits:
            os.ftruncate(table.number, _BUCKET_BYTES << bits)
        logs = self._logs | {log}
        for address, entry in entries.items():
            bucket, tag = (address & ((1 << bits) - 1)) * _BUCKET_BYTES, address >> 32
            slot = struct.pack("<IIQ", tag, log, offset << _LENGTH_BITS | len(entry))
            place = _place_for(slot, tag, os.pread(table.number, _BUCKET_BYTES, bucket), logs)
            os.pwrite(table.number, slot, bucket + place * len(slot))
            offset += len(entry)

    def _append(self, log: int, data: bytes) -> int:
        """Returns where. Each host has its own log, since only one kernel keeps appends apart."""
        with open(self._open(f"log.{log:08x}", os.O_WRONLY | os.O_APPEND | os.O_CREAT), "ab", 0) as file:
            if (written := file.write(data)) < len(data):
                file.write(data[written:])  # which raises the cause
                raise OSError(0, "a write was cut short")
            if file.tell() >> _OFFSET_BITS:
                raise OSError(0, "its log is at its greatest size")
            return file.tell() - len(data)

    def index_lengths(self) -> Iterator[np.ndarray]:
        """Of all entries, some thousands at a time, without checking them."""
        step = _BUCKETS_AT_ONCE * _BUCKET_BYTES
        with contextlib.suppress(OSError):
            for bits, table in self._tables.items():
                for start in range(0, min(_BUCKET_BYTES << bits, os.fstat(table.number).st_size), step):
                    data = os.pread(table.number, step, start)
                    slots = np.frombuffer(data, _SLOT, len(data) // _SLOT.itemsize)
                    extents = slots["extent"][np.isin(slots["log"], list(self._logs))]
                    yield (extents & np.uint64(_LENGTH_MASK)).astype(np.int64) - _CHECK_BYTES


def _place_for(slot: bytes, tag: int, bucket: bytes, logs: set[int]) -> int:
    """That of its earlier entry, else a free one, else any."""
    fields = _BUCKET.unpack(bucket.ljust(_BUCKET_BYTES, b"\0"))
    if tag in (tags := fields[::3]):
        return tags.index(tag)
    # It differs between writers and between tries, so two entries do not keep displacing each other.
    first = xxhash.xxh3_64_intdigest(slot) % _SLOTS
    places = (place % _SLOTS for place in range(first, first + _SLOTS))
    return next((place for place in places if fields[3 * place + 1] not in logs), first)
