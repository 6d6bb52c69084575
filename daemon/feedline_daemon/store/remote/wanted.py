"""Ranges that a reader needs now. They stay in memory for a while, so a read succeeds without a cache."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterator

from feedline import DatasetError

from ..io.byte_source import GAP_BYTES
from .downloads import Downloads
from .messages import Counts, Range
from .objects import overwritten
from .range_cache import EXTENT_BYTES, PAGE_BYTES

# Few enough that a window's first batches do not starve its long reads, which cost far less for each byte.
_MOST_REQUESTS = 32
_KEPT_BYTES, _KEPT_SECONDS = 256 << 20, 20.0
_ENTRY_BYTES = 512
# Long enough for the reader that asked to hear of it.
_FAILURE_SECONDS = 5.0

Outcome = memoryview | DatasetError


def _runs(ranges: list[Range]) -> Iterator[list[Range]]:
    """Neighbours that are worth one request."""
    run: list[Range] = []
    for each in sorted(ranges, key=lambda each: (each.file.name, each.start)):
        if run and (
            each.file != run[0].file
            or each.start > run[-1].stop + GAP_BYTES
            or each.stop > run[0].start + EXTENT_BYTES
        ):
            yield run
            run = []
        run.append(each)
    if run:
        yield run


def _size(outcome: Outcome) -> int:
    return _ENTRY_BYTES + (len(outcome) if isinstance(outcome, memoryview) else 0)


class Wanted:
    def __init__(self, downloads: Downloads, counts: Counts) -> None:
        self._downloads, self._counts = downloads, counts
        self._turns = asyncio.Semaphore(_MOST_REQUESTS)
        self._coming: dict[Range, asyncio.Task[None]] = {}
        # The oldest first, each with the time at which it ends.
        self._kept: OrderedDict[Range, tuple[float, Outcome]] = OrderedDict()
        self._kept_bytes = 0

    def _outcome(self, wanted: Range) -> Outcome | None:
        ends, outcome = self._kept.get(wanted, (0.0, None))
        return outcome if time.monotonic() < ends else None

    def get(self, ranges: list[Range]) -> list[memoryview] | None:
        """None unless all are here. Raises the failure of any."""
        found = []
        for each in ranges:
            if isinstance(outcome := self._outcome(each), DatasetError):
                raise outcome.with_traceback(None)
            if outcome is not None:
                found.append(outcome)
                # A reader that waits keeps asking, and needs this still when the slowest of the rest comes.
                self._kept[each] = time.monotonic() + _KEPT_SECONDS, outcome
                self._kept.move_to_end(each)
        return found if len(found) == len(ranges) else None

    def start(self, ranges: list[Range]) -> set[asyncio.Task[None]]:
        """The downloads that these still wait for."""
        lacking = {each for each in ranges if self._outcome(each) is None}
        for run in _runs([each for each in lacking if each not in self._coming]):
            self._counts.cache_misses += len(run)
            self._coming |= dict.fromkeys(run, asyncio.create_task(self._obtain(run)))
        return {self._coming[each] for each in lacking}

    def drop_old(self, room: int = 0) -> None:
        while self._kept and (
            self._kept_bytes + room > _KEPT_BYTES or next(iter(self._kept.values()))[0] < time.monotonic()
        ):
            self._kept_bytes -= _size(self._kept.popitem(last=False)[1][1])

    def _keep(self, outcomes: dict[Range, Outcome], seconds: float) -> None:
        # Half of the room stays with the others, which a record of any size may need beside it.
        self.drop_old(min(sum(map(_size, outcomes.values())), _KEPT_BYTES // 2))
        for wanted, outcome in outcomes.items():
            if old := self._kept.pop(wanted, None):
                self._kept_bytes -= _size(old[1])
            self._kept[wanted] = time.monotonic() + seconds, outcome
            self._kept_bytes += _size(outcome)

    async def _obtain(self, run: list[Range]) -> None:
        try:
            async with self._turns:
                self._keep(await self._read(run), _KEPT_SECONDS)
        except DatasetError as error:
            self._keep(dict.fromkeys(run, error), _FAILURE_SECONDS)
        finally:
            for each in run:
                del self._coming[each]

    async def _read(self, run: list[Range]) -> dict[Range, Outcome]:
        """The read-ahead may have overtaken it, or be about to."""
        downloads, file, found = self._downloads, run[0].file, dict[Range, Outcome]()
        while flights := downloads.flights_in(file, run[0].start, run[-1].stop):
            await flights[0].ended.wait()
        for each in run if downloads.cache else ():
            data = memoryview(bytearray(each.stop - each.start))
            if downloads.cache and downloads.cache.read(each, data):
                found[each] = data
        if not (lacking := [each for each in run if each not in found]):
            return found
        start, stop = lacking[0].start // PAGE_BYTES * PAGE_BYTES, max(each.stop for each in lacking)
        fetched = await downloads.fetch(file, start, -(-stop // PAGE_BYTES) * PAGE_BYTES)
        is_doubtful = not file.etag and fetched.modified_at > downloads.location.opened_at
        for each in lacking:
            # A copy, or a few small ranges would keep much more memory than is counted.
            found[each] = data = memoryview(bytes(fetched.data[each.start - start : each.stop - start]))
            if is_doubtful and not each.is_sound(data):
                raise overwritten(downloads.url_of(file))
        return found
