"""Holding the cached ranges to the cache's limit, and to what its disk has free."""

import contextlib
import functools
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from feedline_daemon.common.sizes import human_bytes

from ..in_place.cache_entries import CacheEntry, cache_entries
from ..in_place.eviction import LIMIT_VARIABLE
from .range_cache import EXTENT_BYTES, KIND

_MOST_LEFT_FREE = 1 << 30
# The cache is measured again whenever this share of it has been written.
_STEPS = 32
_SECONDS_BETWEEN_TRIES = 2.0
# A write may begin a block of the disk at each end, and one for the marks.
_SLACK_BYTES = 3 * 4096


def _free_bytes(cache: Path) -> int:
    """Without what is left to other programs, so it may be negative."""
    cache.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(cache)
    return disk.free - min(disk.total // 20, _MOST_LEFT_FREE)


def room_in(cache: Path, limit: int, needed: int) -> int:
    """How much of `needed` the cache could hold, once it had evicted the rest."""
    try:
        if (free := _free_bytes(cache)) < min(limit, needed):
            free += sum(entry.size for entry in cache_entries(cache))
    except OSError:
        return 0
    return max(0, min(limit, needed, free))


def _removable(entry: CacheEntry) -> Iterator[tuple[float, int, Callable[[], bool | None]]]:
    """The last use, size and removal of each extent or, for a source with none, of all its indexes."""
    if not (folders := [part for part in entry.parts if f"-{KIND}-" in part.name]):
        yield entry.last_use, entry.size, entry.remove
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as files:
            for file in files:
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat(follow_symlinks=False)
                    yield status.st_mtime, status.st_blocks * 512, functools.partial(os.unlink, file.path)


class CacheRoom:
    """One downloader's share of it. Any thread may call it."""

    def __init__(self, cache: Path, limit: int) -> None:
        self._cache, self._limit = cache, limit
        self._lock = threading.Lock()
        # What may be written before the cache is measured again.
        self._allowance = 0
        self._next_try = 0.0
        # Why the last write failed.
        self.obstacle: str | None = None

    @property
    def is_worth_trying(self) -> bool:
        return time.monotonic() >= self._next_try

    def note_failure(self, error: OSError) -> None:
        self._refuse(f"{self._cache} cannot be written: {error.strerror}")

    def _refuse(self, obstacle: str) -> None:
        self.obstacle, self._allowance = obstacle, 0
        self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES

    def write(self, size: int, write: Callable[[], None]) -> None:
        """If there is room for `size` more bytes, or it can be made."""
        try:
            if self._take(size + _SLACK_BYTES):
                write()
                self.obstacle = None
        except OSError as error:
            self.note_failure(error)

    def _take(self, size: int) -> bool:
        with self._lock:
            if self._allowance < size and self.is_worth_trying:
                self._evict_for(size)
            if self._allowance < size:
                return False
            self._allowance -= size
            return True

    def _evict_for(self, size: int) -> None:
        entries = cache_entries(self._cache)
        used = sum(entry.size for entry in entries)
        most = min(self._limit, used + _free_bytes(self._cache))
        step = max(most // _STEPS, min(EXTENT_BYTES, most // 4), size)
        if size <= most < used + step:
            removable = [each for entry in entries for each in _removable(entry)]
            for _, freed, remove in sorted(removable, key=lambda each: each[0]):
                if used + step <= most:
                    break
                with contextlib.suppress(OSError):
                    used -= 0 if remove() is False else freed
        if used + size <= most:
            # Other daemons write too, so each takes only a part of what is left.
            self._allowance = min(most - used, step)
        elif most < self._limit:
            self._refuse(f"the disk of {self._cache} is full")
        else:
            self._refuse(f"it has reached {LIMIT_VARIABLE}, {human_bytes(self._limit)}")
