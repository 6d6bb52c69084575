"""One opened dataset's downloads: each is of the object that was opened, and goes into the cache."""

import asyncio
from typing import NamedTuple

from feedline import DatasetError

from .cache_room import CacheRoom
from .messages import Counts, File, Location
from .objects import Fetched, Objects, overwritten
from .outages import Retries
from .range_cache import RangeCache


class Flight(NamedTuple):
    """A download that has begun, and is not in the cache yet."""

    file: File
    start: int
    stop: int
    ended: asyncio.Event


class Downloads:
    def __init__(
        self, location: Location, objects: Objects, retries: Retries, room: CacheRoom | None, counts: Counts
    ) -> None:
        self.location, self.retries, self.room = location, retries, room
        self.cache = RangeCache(location.cache) if location.cache else None
        self.objects, self._counts = objects, counts
        self._etags: dict[str, str | None] = {}
        self._flights: set[Flight] = set()

    def url_of(self, file: File) -> str:
        return f"{self.location.url}/{file.name}"

    def flights_in(self, file: File, start: int, stop: int) -> list[Flight]:
        return [
            each for each in self._flights if each.start < stop and start < each.stop and each.file == file
        ]

    async def fetch(self, file: File, start: int, stop: int) -> Fetched:
        """Whole pages. It counts as in flight from the moment that it is awaited."""
        self._flights.add(flight := Flight(file, start, stop := min(stop, file.size), asyncio.Event()))
        self._counts.in_flight += 1
        try:
            fetched = await self.retries.run(
                lambda: self.objects.get(file.name, start, stop, file.etag or self._etags.get(file.name))
            )
            self._counts.bytes += len(fetched.data)
            self._check(file, fetched)
            if (cache := self.cache) and self.room:
                await asyncio.to_thread(
                    self.room.write, stop - start, lambda: cache.write(file.name, start, fetched.data)
                )
            return fetched
        finally:
            self._counts.in_flight -= 1
            self._flights.remove(flight)
            flight.ended.set()

    def _check(self, file: File, fetched: Fetched) -> None:
        if (file.etag or self._etags.setdefault(file.name, fetched.etag)) != fetched.etag:
            raise overwritten(self.url_of(file))
        if fetched.size != file.size:
            raise DatasetError(
                f"{self.url_of(file)} has {fetched.size:,} bytes where {file.size:,} belong: it is cut off "
                "or was overwritten; upload it again"
            )
