"""Reading cells from shards: with pread, which turns a damaged file into an error and not a signal."""

import os
from collections.abc import Sequence

import numpy as np
import xxhash

from feedline import DatasetError

from .files import WatchedFile

# Ranges this close are one read to the disk. The kernel cuts a longer advice short.
_GAP_BYTES = 16 << 10
_ADVICE_BYTES = 1 << 20


class CellReader:
    def __init__(self, files: Sequence[WatchedFile]) -> None:
        self._files = files
        self._prepared: set[int] = set()

    def _descriptors(self, locations: np.ndarray) -> dict[int, int]:
        descriptors = {shard: self._files[shard].descriptor() for shard in set(locations["shard"].tolist())}
        for shard in descriptors.keys() - self._prepared:
            # We say what to read ahead; the kernel's guesses would load other nodes' chunks.
            os.posix_fadvise(descriptors[shard], 0, 0, os.POSIX_FADV_RANDOM)
            self._prepared.add(shard)
        return descriptors

    def advise(self, locations: np.ndarray) -> None:
        """Start loading these cells into the page cache, neighbours together, without waiting for them."""
        locations = locations[locations["length"] > 0]
        if not len(locations):
            return
        descriptors = self._descriptors(locations)
        locations = locations[np.lexsort((locations["offset"], locations["shard"]))]
        shards, starts = locations["shard"], locations["offset"].astype(np.int64)
        stops = starts + locations["length"]
        breaks = np.flatnonzero((shards[1:] != shards[:-1]) | (starts[1:] > stops[:-1] + _GAP_BYTES)) + 1
        first, last = np.append(0, breaks), np.append(breaks - 1, len(starts) - 1)
        runs = zip(shards[first].tolist(), starts[first].tolist(), stops[last].tolist(), strict=True)
        for shard, start, stop in runs:
            for offset in range(start, stop, _ADVICE_BYTES):
                length = min(_ADVICE_BYTES, stop - offset)
                os.posix_fadvise(descriptors[shard], offset, length, os.POSIX_FADV_WILLNEED)

    def read(self, locations: np.ndarray, out: memoryview, starts: np.ndarray) -> list[int]:
        """Put each cell into `out` at its start. Returns the rows that fail their checksum."""
        # conda's Python is built for a libc that cannot read without waiting.
        done = self._read_cached(locations, out, starts) if hasattr(os, "RWF_NOWAIT") else 0
        if done == len(locations):
            return []
        self.advise(locations[done:])
        return [done + row for row in self._read_waiting(locations[done:], out, starts[done:])]

    def _read_cached(self, locations: np.ndarray, out: memoryview, starts: np.ndarray) -> int:
        """How many of the first cells are sound and could be read at once, with no advice to pay for."""
        descriptors, rows = self._descriptors(locations), locations["length"].nonzero()[0]
        columns = (locations[name][rows].tolist() for name in ("shard", "length", "offset", "checksum"))
        read, digest, no_wait = os.preadv, xxhash.xxh3_64_intdigest, os.RWF_NOWAIT
        for row, start, shard, length, offset, checksum in zip(
            rows.tolist(), starts[rows].tolist(), *columns, strict=True
        ):
            cell = out[start : start + length]
            try:
                if read(descriptors[shard], (cell,), offset, no_wait) != length or digest(cell) != checksum:
                    return row
            except OSError:  # also from a file system that cannot tell what is cached
                return row
        return len(locations)

    def _read_waiting(self, locations: np.ndarray, out: memoryview, starts: np.ndarray) -> list[int]:
        descriptors = self._descriptors(locations)
        damaged = []
        cells = zip(locations.tolist(), starts.tolist(), strict=True)
        for row, ((shard, length, offset, checksum), start) in enumerate(cells):
            if not length:
                continue
            cell = out[start : start + length]
            try:
                count = os.preadv(descriptors[shard], (cell,), offset)
            except OSError as error:
                raise self._files[shard].unreadable(error) from None
            if count != length or xxhash.xxh3_64_intdigest(cell) != checksum:
                # A file that has changed is the dataset's fault, not this record's.
                self._files[shard].check()
                if count != length:
                    raise DatasetError(f"{self._files[shard].path} ends within a record; copy it again")
                damaged.append(row)
        return damaged
