"""A packed dataset that is read from an object store."""

import os
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from feedline import DatasetError
from feedline_daemon.common.processes import usable_memory

from .. import manifest
from ..in_place.cache import cache_directory
from ..in_place.cache_entries import record_source
from ..in_place.claims import claim, remove_outdated, state_of
from ..in_place.eviction import cache_limit
from ..io.byte_source import LOCATION, Faults, Pending
from ..manifest import Manifest
from ..packed import columns
from ..schema import Field
from ..store import Store, StoreStamps
from . import messages
from .cache_room import room_in
from .columns import ColumnObject, RemoteColumn
from .connection import Connection
from .downloader_process import Downloader, running_downloader
from .files import RemoteFiles
from .messages import File, Location
from .range_cache import folder_for

REFERENCE_PREFIX = b"remote"
_OPENING_SECONDS, _OPENING_TRIES = 60.0, 2
# A process forgets a column of which it has loaded too much, and loads it again from the cache.
_LEAST_COLUMN_BYTES = 256 << 20
_TWO_WINDOWS_BYTES, _SHARE_OF_MEMORY = 4 << 30, 16
_RECORDS_ADVISED_AT_ONCE = 1024
_MOST_UNFINISHED_ADVICE = 4096


class Reference(msgspec.Struct, frozen=True):
    location: Location
    described: Manifest
    etags: dict[str, str]
    # The address of the downloader.
    address: bytes


def column_limits(described: Manifest, memory: int) -> dict[str, int]:
    """Each column's share of a shuffle window must fit, or every small row would cost a whole block."""
    room = min(_TWO_WINDOWS_BYTES, memory // _SHARE_OF_MEMORY)
    total = sum(info.bytes for info in described.columns.values())
    total += sum(shard.bytes for shard in described.shards)
    return {
        name: max(_LEAST_COLUMN_BYTES, room * info.bytes // max(total, 1))
        for name, info in described.columns.items()
    }


class RemoteStore(Store):
    """Unless it `waits`, a read raises Pending while some of its bytes are on their way."""

    def __init__(
        self, reference: Reference, *, waits: bool = True, downloader: Downloader | None = None
    ) -> None:
        location, described = reference.location, reference.described
        self._cache = Path(os.fsdecode(location.cache))
        super().__init__(self._cache, replace(described, columns={}, shards=[]), StoreStamps({}, []))
        self.manifest, self.location = described, location.url
        # Only in the process that opened the dataset.
        self.downloader = downloader
        self._reference, connection = reference, Connection(reference.address)

        def files(sizes: Iterable[tuple[str, int]]) -> RemoteFiles:
            listed = [File(name, size, reference.etags.get(name)) for name, size in sizes]
            return RemoteFiles(location, listed, connection, waits=waits)

        self._cells = files((shard.file, shard.bytes) for shard in described.shards)
        self._objects = {
            name: ColumnObject(f"{location.url}/{name}", info, files([(name, columns.file_size(info))]))
            for name, info in described.columns.items()
        }
        self._loaded: dict[str, RemoteColumn] = {}
        self._limits = column_limits(described, usable_memory())
        # Advice that waits for the columns which say where its records lie.
        self._unfinished = deque[tuple[list[Field], np.ndarray]](maxlen=_MOST_UNFINISHED_ADVICE)

    def reference(self) -> bytes:
        return REFERENCE_PREFIX + msgspec.msgpack.encode(self._reference)

    def check_files(self) -> None:
        """The object store is not asked, since each download is checked. The cache may have been purged."""
        if self._reference.location.cache:
            self._claim = claim(self._cache.parent, state_of(self._cache))
            record_source(self._cache.parent, os.fsencode(self.location))

    def room_in_cache(self, needed: int) -> int:
        return room_in(self._cache.parents[1], self._reference.location.cache_limit, needed)

    def _open_file(self, name: str, *, mapped: bool) -> RemoteColumn:
        self._check_has_column(name)
        return RemoteColumn(self._objects[name], self.manifest.columns[name])

    def _column(self, field: Field, role: str) -> RemoteColumn:
        name = self.manifest.column_name(field, role)
        if not (column := self._loaded.get(name)) or column.loaded_bytes > self._limits[name]:
            column = self._loaded[name] = self._open_file(name, mapped=True)
        return column

    def _peek_text(self, field: Field, index: int) -> str:
        return self.read_list(field, np.array([index]), {})[0]

    def _advise_column(self, field: Field, role: str, starts: np.ndarray, stops: np.ndarray) -> None:
        # Without a cache, advice needs the checksums that it would fetch.
        if (
            name := self.manifest.column_name(field, role)
        ) in self._objects and self._reference.location.cache:
            self._objects[name].advise(starts, stops, self._loaded.get(name))

    def advise(self, fields: Iterable[Field], indices: np.ndarray) -> None:
        fields = list(fields)
        for field in fields:
            if field.storage == "cells":
                rows = {"cells": (LOCATION.itemsize, 1), "seek": (LOCATION.itemsize, 1)}
            else:
                rows = {"values": (field.row_bytes, 1)} if field.storage == "rows" else {"edges": (8, 2)}
            for role, (size, count) in rows.items():
                self._advise_column(field, role, indices * size, (indices + count) * size)
        for first in range(0, len(indices), _RECORDS_ADVISED_AT_ONCE):
            self._unfinished.append((fields, indices[first : first + _RECORDS_ADVISED_AT_ONCE]))
        self._finish_advice()

    def _finish_advice(self) -> None:
        while self._unfinished:
            fields, indices = advice = self._unfinished.popleft()
            try:
                super().advise(fields, indices)
                for field in fields:
                    if field.storage not in ("cells", "rows"):
                        self._advise_column(field, "values", *self._edges(field, indices, "edges"))
            except Pending:
                self._unfinished.appendleft(advice)
                return
            except DatasetError:  # it shows when the record is really wanted
                self._unfinished.clear()

    def known_faults(self, indices: np.ndarray) -> Faults:
        """Every read of records begins here, so advice does not have to wait for more advice."""
        self._finish_advice()
        return {}


def open_remote(url: str, *, cached: bool) -> RemoteStore:
    limit, downloader, opened_at = cache_limit(), running_downloader(), time.time()
    connection = Connection(downloader.address)
    answers = (connection.ask(messages.Open(url), _OPENING_SECONDS) for _ in range(_OPENING_TRIES))
    if not isinstance(opened := next(filter(None, answers), None), messages.Opened):
        raise DatasetError(f"cannot open {url}: the downloader does not answer")
    described = manifest.parse(opened.manifest, url)
    if described.origin is not None:
        raise DatasetError(f"{url} is the index of a database or of other files; pack those, and upload that")
    names = {*described.columns, *(shard.file for shard in described.shards)}
    etags = {name: etag for name, etag in opened.etags.items() if name in names}
    folder = folder_for(cache_directory(), url, opened.manifest)
    if len(etags) == len(names):
        opened_at = 0.0  # so that a reload finds it unchanged
    location = Location(url, opened_at, bytes(folder) if cached else b"", limit)
    store = RemoteStore(Reference(location, described, etags, downloader.address), downloader=downloader)
    store.check_files()
    if cached:
        remove_outdated(folder, described.fingerprint)
    return store
