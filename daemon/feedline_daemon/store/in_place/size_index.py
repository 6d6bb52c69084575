"""The sizes of one field's images, as the cache keeps them for a source or a packed dataset."""

import contextlib
import os
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xxhash

from feedline.protocol.urls import as_url

from ..store import Store
from .building import alone
from .cache import cache_directory
from .cache_entries import folder_name, record_source
from .claims import remove_outdated, state_of
from .store import InPlaceStore

VERSION = 1
# The size as it is stored, which is 0 for a bad image, and the EXIF orientation.
ROW = np.dtype([("size", "<u4", 2), ("orientation", "u1")])

_MAGIC = b"FLSZ"
_HEADER = struct.Struct("<4sIQQ")

# Takes a function to tell of its progress. Gives the rows, and whether they are worth keeping.
Scan = Callable[[Callable[[str], None]], tuple[np.ndarray, bool]]


def encode(rows: np.ndarray) -> bytes:
    body = rows.tobytes()
    return _HEADER.pack(_MAGIC, VERSION, len(rows), xxhash.xxh3_64_intdigest(body)) + body


def read(path: Path, records: int) -> np.ndarray | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        data = file.read(size := _HEADER.size + records * ROW.itemsize)
        if len(data) == size and encode(rows := np.frombuffer(data, ROW, offset=_HEADER.size)) == data:
            return rows
    return None


def sizes_once(store: Store, field: str, scan: Scan) -> np.ndarray:
    """From the cache, or else from `scan`, which one process runs for all. It can do without a cache."""
    fingerprint, records = store.manifest.fingerprint, store.manifest.records
    if isinstance(store, InPlaceStore):
        source, folder, state = store.indexes.source.path, store.indexes.folder, store.indexes.state
    elif as_url(store.location):
        source, folder, state = os.fsencode(store.location), store.directory.parent, state_of(store.directory)
    else:
        source, state = bytes(store.directory.resolve()), xxhash.xxh3_64_hexdigest(fingerprint.encode())
        folder = cache_directory() / folder_name(source)
    key = xxhash.xxh3_64_hexdigest(os.fsencode(f"{VERSION} {fingerprint} {field}"))
    path = folder / f"{state}-sizes-{key}"
    if (rows := read(path, records)) is not None:
        with contextlib.suppress(OSError):
            os.utime(path)  # the cache evicts what was used least recently
        return rows
    with contextlib.ExitStack() as lock:
        try:
            note = lock.enter_context(alone(path, os.fsdecode(source)))
        except OSError:
            return scan(lambda _: None)[0]
        if (rows := read(path, records)) is not None:
            return rows
        rows, is_whole = scan(note)
        if is_whole:
            with contextlib.suppress(OSError):
                (partial := path.with_name(f".{path.name}.partial")).write_bytes(encode(rows))
                partial.rename(path)
                record_source(folder, source)
                remove_outdated(store.indexes.keys if isinstance(store, InPlaceStore) else path, fingerprint)
        return rows
