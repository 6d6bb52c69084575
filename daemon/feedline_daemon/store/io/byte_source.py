"""All that a store asks of the place where its cells lie."""

import struct
from typing import Protocol

import numpy as np

from feedline import DatasetError

# A range of one file, which `shard` gives by number, with the checksum of its bytes.
# That is 0 for bytes of a source that were not read when it was indexed.
LOCATION = np.dtype([("shard", "<u4"), ("length", "<u4"), ("offset", "<u8"), ("checksum", "<u8")])
pack_location = struct.Struct("<IIQQ").pack

# Tells one version of a file from another: inode, size and modification time.
Stamp = tuple[int, int, int]
STAMP = np.dtype([("inode", "<u8"), ("size", "<i8"), ("time", "<i8")])
# For each file in turn. None for one that is not there.
Stamps = list[Stamp | None]

# Why each bad row is bad. Reading skips the rows that are in it, and adds those that it finds.
Faults = dict[int, str]
DAMAGED = "it fails its checksum"

# Ranges this close are one read to a disk or an object store.
GAP_BYTES = 16 << 10


class Pending(DatasetError):
    """An index is being built again, or bytes are on their way. Ask later: when the ticket ends, if any."""

    def __init__(self, message: str, ticket: int | None = None) -> None:
        super().__init__(message)
        self.ticket = ticket


def in_runs(ranges: np.ndarray) -> np.ndarray:
    """Sorted, with neighbours joined, and without checksums."""
    # For structured arrays, compress and take are several times quicker than indexing.
    ranges = ranges.compress(ranges["length"])
    if not len(ranges):
        return ranges
    ranges = ranges.take(np.lexsort((ranges["offset"], ranges["shard"])))
    files, starts = ranges["shard"], ranges["offset"].astype(np.int64)
    stops = starts + ranges["length"]
    is_apart = (files[1:] != files[:-1]) | (starts[1:] > stops[:-1] + GAP_BYTES)
    # A length has 32 bits.
    breaks = np.flatnonzero(is_apart | (starts[1:] >> 30 != starts[:-1] >> 30)) + 1
    first, last = np.append(0, breaks), np.append(breaks - 1, len(starts) - 1)
    runs = ranges.take(first)
    runs["length"], runs["checksum"] = stops[last] - starts[first], 0
    return runs


class ByteSource(Protocol):
    """Numbered files. Ranges are arrays of LOCATION. A fault of a whole file is a DatasetError naming it."""

    def read(self, ranges: np.ndarray, out: memoryview, starts: np.ndarray) -> Faults:
        """Put each range into `out` at its start. Returns the rows that could not be read soundly."""

    def prefetch(self, ranges: np.ndarray) -> None:
        """Start fetching these, without waiting for them."""
