"""Local files as a ByteSource. Whichever way they are read, a damaged one gives an error and not a signal."""

import mmap
import os
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import xxhash

from feedline import DatasetError

from . import _cached, mappings
from .byte_source import DAMAGED, Faults, Stamps, in_runs
from .descriptors import Descriptor, DescriptorCache, most_open
from .files import WatchedFile

FILES_PER_CHECK = 256
# The kernel cuts a longer advice short.
_ADVICE_BYTES = 1 << 20
# Longer ranges gain little from a mapping, and from a cold disk they would come page by page.
_MAPPED_RANGE_BYTES = 16 << 10
_SIMD = os.environ.get("FEEDLINE_PORTABLE") != "1"


class FileSet:
    """From each file's path and size. One may be absent until it is read: a node needs only its own."""

    def __init__(self, files: Iterable[tuple[str, int]], stamps: Stamps | None = None) -> None:
        self._files = [
            WatchedFile(path, size, stamps[number] if stamps else None)
            for number, (path, size) in enumerate(files)
        ]
        self._descriptors = DescriptorCache()
        self._mapping: mmap.mmap | None = None
        self._next_to_check = 0

    @classmethod
    def of(cls, files: list[WatchedFile]) -> Self:
        made = cls(())
        made._files = files
        return made

    def stamp(self) -> Stamps:
        """Look at every file. From now on, reading one that has changed is an error."""
        for file in self._files:
            file.check_if_present()
        return [file.stamp for file in self._files]

    def check_some(self) -> None:
        """Look at the next few files, so that a change shows also while nothing is read."""
        for _ in range(min(FILES_PER_CHECK, len(self._files))):
            # A file that fails stays next, so its fault is reported for as long as it lasts.
            self._files[self._next_to_check].check_if_present()
            self._next_to_check = (self._next_to_check + 1) % len(self._files)

    def prefetch(self, ranges: np.ndarray) -> None:
        """Into the page cache, neighbours together."""
        for _, runs, held in self._opened(in_runs(ranges)):
            for file, length, start, _ in runs.tolist():
                for offset in range(start, start + length, _ADVICE_BYTES):
                    count = min(_ADVICE_BYTES, start + length - offset)
                    os.posix_fadvise(held[file].number, offset, count, os.POSIX_FADV_WILLNEED)

    def read(self, ranges: np.ndarray, out: memoryview, starts: np.ndarray) -> Faults:
        damaged = []
        ranges, starts = np.ascontiguousarray(ranges), np.ascontiguousarray(starts, np.int64)
        for first, piece, held in self._opened(ranges):
            for number in held:
                self._files[number].check()
            stop = first + len(piece)
            done = self._read_cached(piece, held, out, starts[first:stop])
            if done < len(piece):
                rest, first = piece[done:], first + done
                self.prefetch(rest)
                damaged += [first + row for row in self._read_waiting(rest, held, out, starts[first:stop])]
        return dict.fromkeys(damaged, DAMAGED)

    def _open(self, number: int) -> int:
        self._files[number].check()
        descriptor = self._files[number].open()
        # We say what to read ahead; the kernel's guesses would load other nodes' chunks.
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        return descriptor

    def _opened(self, ranges: np.ndarray) -> Iterator[tuple[int, np.ndarray, dict[int, Descriptor]]]:
        """In pieces whose files may be open at once: each one's first row, its ranges, and those files."""
        numbers = ranges["shard"]
        files, step = _distinct(numbers), len(numbers) or 1
        if len(files) > 1 and len(files) > (most := most_open()):
            step = most
        for first in range(0, len(numbers), step):
            wanted = files if step == len(numbers) else _distinct(numbers[first : first + step])
            held = self._descriptors.get(wanted, self._open)
            yield first, ranges[first : first + step], held
            held.clear()

    def _read_cached(
        self, ranges: np.ndarray, held: dict[int, Descriptor], out: memoryview, starts: np.ndarray
    ) -> int:
        """How many of the first ranges are sound and could be read at once, with no advice to pay for."""
        done = 0
        if len(self._files) == 1 and ranges["length"].max() <= _MAPPED_RANGE_BYTES:
            self._mapping = self._mapping or mappings.map_if_small(held[0].number, self._files[0].size)
            done = _cached.copy(self._mapping, ranges, out, starts, _SIMD) if self._mapping else 0
        if done < len(ranges):
            descriptors = np.empty(len(self._files), np.int32)
            descriptors[list(held)] = [each.number for each in held.values()]
            rest = ranges[done:]
            done += _cached.read(descriptors[rest["shard"]], rest, out, starts[done:], _SIMD)
        return done

    def _read_waiting(
        self, ranges: np.ndarray, held: dict[int, Descriptor], out: memoryview, starts: np.ndarray
    ) -> list[int]:
        damaged = []
        cells = zip(ranges.tolist(), starts.tolist(), strict=True)
        for row, ((file, length, offset, checksum), start) in enumerate(cells):
            if not length:
                continue
            cell = out[start : start + length]
            try:
                count = os.preadv(held[file].number, (cell,), offset)
            except OSError as error:
                raise self._files[file].unreadable(error) from None
            if count != length or xxhash.xxh3_64_intdigest(cell) != checksum:
                # A file that has changed is the dataset's fault, not this record's.
                self._files[file].check_strictly()
                if count != length:
                    raise DatasetError(f"{self._files[file].path} ends within a record; copy it again")
                damaged.append(row)
        return damaged


def _distinct(numbers: np.ndarray) -> set[int]:
    return set(numbers[:1].tolist()) | set(numbers[1:][numbers[1:] != numbers[:-1]].tolist())
