"""The process that talks to object stores, for all the readers of its owner.

Arguments: the descriptor of its listening socket, its owner's process id, and the counts to go on from.
"""

import asyncio
import contextlib
import itertools
import os
import secrets
import socket
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec

from feedline import DatasetError, FeedlineError
from feedline_daemon.common.processes import die_with_parent

from ..manifest import MANIFEST_NAME
from . import messages
from .cache_room import CacheRoom
from .downloads import Downloads
from .messages import Counts, Location
from .objects import MissingError, Objects
from .outages import Retries, outage_seconds
from .read_ahead import ReadAhead
from .wanted import Wanted

_REPORT_SECONDS = 0.25
_WAITING_SECONDS = 1.0
_SILENCE_SECONDS = 10.0
# A server that is not there at the start is more likely a mistake than an outage.
_OPENING_SECONDS = 10.0
_MOST_MANIFEST_BYTES = 256 << 20
_CREDENTIALS = struct.Struct("iII")


@dataclass(frozen=True)
class _Dataset:
    downloads: Downloads
    wanted: Wanted
    read_ahead: ReadAhead | None


async def _connect(url: str) -> Objects:
    """In a thread, since a profile may have to fetch its keys."""
    return await asyncio.to_thread(Objects, url, min(_SILENCE_SECONDS, outage_seconds()))


class Server:
    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._reads = counts.cache_hits + counts.cache_misses
        self._objects: dict[str, Objects] = {}
        self._rooms: dict[tuple[Path, int], CacheRoom] = {}
        self._datasets: dict[Location, _Dataset] = {}
        # None equals one of a downloader that has died.
        self._tickets = itertools.count(secrets.randbits(62))
        self._ended_tickets: list[int] = []
        self._has_news = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        async with await asyncio.start_unix_server(self._talk, sock=listener, backlog=socket.SOMAXCONN):
            while True:
                self._report()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._has_news.wait(), _REPORT_SECONDS)
                self._has_news.clear()

    def _report(self) -> None:
        """It is also the sign of life."""
        counts, datasets = self._counts, self._datasets
        # A miss is counted before its read is.
        counts.cache_hits = max(counts.cache_hits, self._reads - counts.cache_misses)
        counts.outages = {
            location.url: outage
            for location, dataset in datasets.items()
            if (outage := dataset.downloads.retries.outage())
        }
        counts.cache_obstacle = next((room.obstacle for room in self._rooms.values() if room.obstacle), None)
        sys.stdout.buffer.write(msgspec.json.encode(messages.Report(self._ended_tickets, counts)) + b"\n")
        sys.stdout.buffer.flush()
        self._ended_tickets.clear()
        for dataset in datasets.values():
            dataset.wanted.drop_old()

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Anybody can reach an abstract socket, and must not read with our keys."""
        peer = writer.get_extra_info("socket")
        _, user, _ = _CREDENTIALS.unpack(
            peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        )
        decode = msgspec.msgpack.Decoder(messages.Request).decode
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            while user == os.geteuid():
                (length,) = messages.LENGTH.unpack(await reader.readexactly(messages.LENGTH.size))
                if answer := await self._answer(decode(await reader.readexactly(length))):
                    writer.write(messages.framed(answer))
                    await writer.drain()

    async def _answer(self, request: messages.Request) -> messages.Answer | None:
        try:
            match request:
                case messages.Open():
                    return await self._open(request.url)
                case messages.Want():
                    return await self._want(request)
                case messages.Advise():
                    await self._advise(request)
                case messages.CountReads():
                    self._reads += request.count
        except FeedlineError as error:
            return None if isinstance(request, messages.Advise) else messages.Failed(str(error))
        return None

    async def _open(self, url: str) -> messages.Opened:
        objects = await _connect(url)
        retries = Retries(url, min(_OPENING_SECONDS, outage_seconds()), self._counts)
        try:
            manifest = await retries.run(lambda: objects.get(MANIFEST_NAME, 0, _MOST_MANIFEST_BYTES))
        except MissingError:
            raise DatasetError(
                f"{url} has no {MANIFEST_NAME}; only a packed dataset is read from an object store, so "
                "upload the folder that `feedline pack` made, and check the prefix"
            ) from None
        # A profile may have new keys, which the datasets that are open take now that they have worked.
        self._objects[url] = objects
        for location, dataset in self._datasets.items():
            if location.url == url:
                dataset.downloads.objects = objects
        self._counts.bytes += len(manifest.data)
        etags = {}
        with contextlib.suppress(DatasetError):  # a key may be allowed to read, and not to list
            etags = await retries.run(objects.first_etags) if url.startswith("s3:") else {}
        return messages.Opened(bytes(manifest.data), etags)

    async def _dataset(self, location: Location) -> _Dataset:
        if location.url not in self._objects:  # it was opened by a downloader that has died
            self._objects.setdefault(location.url, await _connect(location.url))
        if location not in self._datasets:
            objects, room, counts = self._objects[location.url], None, self._counts
            if location.cache:
                key = Path(os.fsdecode(location.cache)).parents[1], location.cache_limit
                room = self._rooms.setdefault(key, CacheRoom(*key))
            downloads = Downloads(
                location, objects, Retries(location.url, outage_seconds(), counts), room, counts
            )
            read_ahead = (
                ReadAhead(downloads, downloads.cache, room, counts) if downloads.cache and room else None
            )
            self._datasets[location] = _Dataset(downloads, Wanted(downloads, counts), read_ahead)
        return self._datasets[location]

    async def _advise(self, request: messages.Advise) -> None:
        dataset = await self._dataset(request.location)
        if dataset.read_ahead:
            dataset.read_ahead.advise(request.ranges, goes_first=request.goes_first)
        else:
            dataset.wanted.start(request.ranges)

    async def _want(self, request: messages.Want) -> messages.Answer:
        wanted = (await self._dataset(request.location)).wanted
        if request.waits and wanted.get(request.ranges) is None:
            await asyncio.wait(wanted.start(request.ranges), timeout=_WAITING_SECONDS)
        if (data := wanted.get(request.ranges)) is not None:
            return messages.Got(data)  # type: ignore[arg-type]
        ticket = next(self._tickets)
        asyncio.gather(*wanted.start(request.ranges)).add_done_callback(lambda _: self._end(ticket))
        return messages.Coming(ticket)

    def _end(self, ticket: int) -> None:
        self._ended_tickets.append(ticket)
        self._has_news.set()


def main() -> None:
    listener, owner, counts = sys.argv[1:]
    die_with_parent(int(owner))
    server = Server(msgspec.json.decode(counts, type=Counts))
    asyncio.run(server.serve(socket.socket(fileno=int(listener))))


if __name__ == "__main__":
    main()
