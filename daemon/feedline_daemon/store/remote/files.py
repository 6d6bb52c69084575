"""A dataset's objects as a ByteSource: from the cache, or else through the downloader."""

from collections.abc import Iterator, Sequence

import numpy as np

from feedline import DatasetError

from ..io.byte_source import DAMAGED, Faults, Pending, in_runs
from . import messages
from .connection import Connection
from .messages import File, Location, Range
from .range_cache import RangeCache

_BYTES_AT_ONCE = 32 << 20


def _in_groups(wanted: dict[int, Range]) -> Iterator[dict[int, Range]]:
    """That the downloader can hold in memory."""
    group, size = {}, 0
    for row, each in wanted.items():
        group[row] = each
        if (size := size + each.stop - each.start) >= _BYTES_AT_ONCE:
            yield group
            group, size = {}, 0
    if group:
        yield group


class RemoteFiles:
    """Unless it `waits`, a read raises Pending while some of its bytes are on their way."""

    def __init__(
        self, location: Location, files: Sequence[File], downloader: Connection, *, waits: bool
    ) -> None:
        self._location, self._files, self._downloader, self._waits = location, files, downloader, waits
        self._cache = RangeCache(location.cache) if location.cache else None

    def _ranges(self, ranges: np.ndarray) -> dict[int, Range]:
        found = {}
        for row, (file, length, offset, checksum) in enumerate(ranges.tolist()):
            if length:
                if file >= len(self._files) or offset + length > self._files[file].size:
                    raise DatasetError(f"the columns of {self._location.url} do not match its manifest")
                found[row] = Range(self._files[file], offset, offset + length, checksum)
        return found

    def prefetch(self, ranges: np.ndarray, *, goes_first: bool = False) -> None:
        # Without a cache they are kept in memory, where a read finds only the very range that it names.
        advised = list(self._ranges(in_runs(ranges) if self._cache else ranges).values())
        if advised:
            self._downloader.tell(messages.Advise(self._location, advised, goes_first))

    def read(self, ranges: np.ndarray, out: memoryview, starts: np.ndarray) -> Faults:
        wanted, places, faults = self._ranges(ranges), starts.tolist(), {}
        cells = {row: out[places[row] : places[row] + each.stop - each.start] for row, each in wanted.items()}
        cache = self._cache
        lacking = {row: each for row, each in wanted.items() if not (cache and cache.read(each, cells[row]))}
        for group in _in_groups(lacking):
            for (row, each), data in zip(group.items(), self._download(list(group.values())), strict=True):
                cells[row][:] = data
                if not each.is_sound(data):
                    faults[row] = DAMAGED
        if wanted:
            self._downloader.tell(messages.CountReads(len(wanted)))
        return faults

    def _download(self, ranges: list[Range]) -> list[bytes]:
        """The downloader has the deadline."""
        while True:
            answer = self._downloader.ask(messages.Want(self._location, ranges, self._waits))
            if isinstance(answer, messages.Got):
                return answer.data
            if not self._waits:
                ticket = answer.ticket if isinstance(answer, messages.Coming) else None
                raise Pending(f"{self._location.url} is being downloaded", ticket)
