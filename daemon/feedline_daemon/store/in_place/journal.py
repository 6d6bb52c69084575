"""What an unfinished indexing has found so far, from which the next one goes on."""

import io
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
import xxhash

from feedline import __version__

Entry = TypeVar("Entry")

_HEAD = struct.Struct("<QQ")
_SECONDS_BETWEEN_ENTRIES = 0.5
# Another release may read a source in another way, so to it every entry fails its checksum.
_SEED = xxhash.xxh3_64_intdigest(__version__.encode())


def _from_array(array: np.ndarray) -> msgspec.msgpack.Ext:
    np.save(saved := io.BytesIO(), array, allow_pickle=False)
    return msgspec.msgpack.Ext(0, saved.getvalue())


def _to_array(_: int, saved: memoryview) -> Any:
    return np.load(io.BytesIO(saved), allow_pickle=False)


class Journal(Generic[Entry]):
    """Entries with checksums. One that a kill has torn is dropped, with all that follow it."""

    def __init__(self, path: Path, kind: type[Entry]) -> None:
        self._path = path
        self._decode = msgspec.msgpack.Decoder(kind, ext_hook=_to_array).decode
        self._written_at = time.monotonic()
        # Each entry's checksum covers the one before, so none can be missing or come twice.
        self._checksum = _SEED

    def replay(self) -> Iterator[Entry]:
        """To its end, before anything is appended."""
        with self._path.open("a+b") as file:
            size, sound = file.tell(), file.seek(0)
            while size - sound >= _HEAD.size:
                length, checksum = _HEAD.unpack(file.read(_HEAD.size))
                if length > size - sound:
                    break
                if xxhash.xxh3_64_intdigest(data := file.read(length), self._checksum) != checksum:
                    break
                sound, self._checksum = file.tell(), checksum
                yield self._decode(data)
            file.truncate(sound)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._written_at > _SECONDS_BETWEEN_ENTRIES

    def append(self, entry: Entry) -> None:
        self._written_at = time.monotonic()
        try:
            data = msgspec.msgpack.encode(entry, enc_hook=_from_array)
        except (OverflowError, UnicodeError):  # a value that msgpack lacks: the journal ends before it
            self._checksum = _SEED + 1
            return
        self._checksum = xxhash.xxh3_64_intdigest(data, self._checksum)
        with self._path.open("ab") as file:
            file.write(_HEAD.pack(len(data), self._checksum) + data)
