"""Downloading advised ranges into the cache. A failure here shows only when the range is really wanted."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from dataclasses import dataclass

from feedline import DatasetError

from .cache_room import CacheRoom
from .downloads import Downloads
from .messages import Counts, File, Range
from .range_cache import EXTENT_BYTES, PAGE_BYTES, RangeCache, cached_pages, first_run, pages_of

_MOST_REQUESTS = 128
_MOST_BYTES = 64 << 20
_MOST_QUEUED = 1 << 16
# Advice waits this long for that of other ranks and batches, which makes its runs longer.
_GATHERING_SECONDS = 0.1
# While another daemon downloads into the same extent.
_MOST_TRIES = 50


@dataclass
class _Queued:
    pages: int
    due: float
    tries: int = 0

    @property
    def bytes(self) -> int:
        return self.pages.bit_count() * PAGE_BYTES


class ReadAhead:
    def __init__(self, downloads: Downloads, cache: RangeCache, room: CacheRoom, counts: Counts) -> None:
        self._downloads, self._cache, self._room, self._counts = downloads, cache, room, counts
        # By file and the extent that their pages begin in, in the order of their first advice.
        self._queue: OrderedDict[tuple[File, int], _Queued] = OrderedDict()
        self._running: set[asyncio.Task[None]] = set()
        self._running_bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def advise(self, ranges: list[Range], *, goes_first: bool) -> None:
        for each in ranges:
            # A run may go on into the next extent, or half of the chunks would take two requests.
            stop = min(each.stop, each.file.size)
            for start in range(each.start // PAGE_BYTES * PAGE_BYTES, stop, EXTENT_BYTES):
                extent, offset = divmod(start, EXTENT_BYTES)
                pages = pages_of(offset, offset + min(stop - start, EXTENT_BYTES))
                self._enqueue((each.file, extent), pages, goes_first=goes_first)
        self._dispatch()

    def _enqueue(
        self, key: tuple[File, int], pages: int, *, goes_first: bool = False, tries: int = 0
    ) -> None:
        if key not in self._queue and len(self._queue) >= _MOST_QUEUED:
            return
        queued = self._queue.setdefault(key, _Queued(0, time.monotonic() + _GATHERING_SECONDS, tries))
        self._counts.queued_bytes += (pages & ~queued.pages).bit_count() * PAGE_BYTES
        queued.pages |= pages
        if goes_first:
            queued.due = 0.0
            self._queue.move_to_end(key, last=False)

    def _dispatch(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._queue and len(self._running) < _MOST_REQUESTS and self._running_bytes < _MOST_BYTES:
            key, queued = next(iter(self._queue.items()))
            if (delay := queued.due - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(delay, self._dispatch)
                return
            del self._queue[key]
            self._counts.queued_bytes -= queued.bytes
            if self._room.is_worth_trying:
                self._running_bytes += queued.bytes
                self._running.add(asyncio.create_task(self._run(key, queued)))

    async def _run(self, key: tuple[File, int], queued: _Queued) -> None:
        try:
            with contextlib.suppress(DatasetError):
                await self._fill(*key, queued.pages)
        except BlockingIOError:
            if queued.tries < _MOST_TRIES:
                self._enqueue(key, queued.pages, tries=queued.tries + 1)
        except OSError as error:
            self._room.note_failure(error)
        finally:
            self._running.discard(asyncio.current_task())
            self._running_bytes -= queued.bytes
            self._dispatch()

    async def _fill(self, file: File, number: int, pages: int) -> None:
        first = number * EXTENT_BYTES
        extents = await asyncio.to_thread(self._cache.lock, file.name, number, pages)
        if self._room.obstacle and pages & ~cached_pages(extents):
            # Nothing is downloaded only to be thrown away.
            await asyncio.to_thread(self._room.write, EXTENT_BYTES, lambda: None)
        while pages and self._room.is_worth_trying:
            pages &= ~cached_pages(extents)
            for flight in self._downloads.flights_in(file, first, first + len(extents) * EXTENT_BYTES):
                pages &= ~pages_of(max(flight.start - first, 0), flight.stop - first)
            if not pages:
                return
            start, stop = first_run(pages)
            pages &= ~pages_of(start, stop)
            await self._downloads.fetch(file, first + start, first + stop)
