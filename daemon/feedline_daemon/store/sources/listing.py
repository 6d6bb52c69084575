"""A source's files as they were found, with no Python object for each."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
import xxhash

from feedline import DatasetError

from ..io.byte_source import STAMP
from ..io.files import stamp_of
from .options import PartnerRole

_BYTES_AT_ONCE = 1 << 20


class Subfolder(NamedTuple):
    """It holds the files from `first` up to `stop`."""

    name: bytes
    first: int
    stop: int


class PartnerFiles(NamedTuple):
    """The files from `first` up to `stop`, whose names start with `root`, hold masks or targets."""

    role: PartnerRole
    root: bytes
    first: int
    stop: int


class Listing(msgspec.Struct, frozen=True, dict=True):
    root: bytes
    # Relative to the root, or absolute if outside it, each with a zero byte after it.
    names: bytes
    # A STAMP for each. All zeros for a link that leads nowhere.
    packed_stamps: bytes
    # Those directly in the root, where their names mean something. They may be empty.
    subfolders: list[Subfolder] = []
    # Whatever else the records depend on, such as a list's labels.
    for_scan: bytes = b""
    partners: list[PartnerFiles] = []

    @classmethod
    def of(cls, files: Iterable[Path]) -> Self:
        paths = list(map(os.fspath, files))
        root = os.path.commonpath(set(map(os.path.dirname, paths)))
        try:
            stamps = np.array(list(map(stamp_of, paths)), STAMP)
        except OSError as error:
            raise DatasetError(f"cannot read {error.filename}: {error.strerror}") from None
        names = "".join(f"{path.removeprefix(root).lstrip('/')}\0" for path in paths)
        return cls(os.fsencode(root), os.fsencode(names), stamps.tobytes())

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each name starts, and where the last one's zero ends."""
        names, starts = np.frombuffer(self.names, np.uint8), range(0, len(self.names), _BYTES_AT_ONCE)
        return np.concatenate(
            [[0], *(np.flatnonzero(names[at : at + _BYTES_AT_ONCE] == 0) + at + 1 for at in starts)]
        )

    @property
    def stamps(self) -> np.ndarray:
        return np.frombuffer(self.packed_stamps, STAMP)

    def __len__(self) -> int:
        return len(self.packed_stamps) // STAMP.itemsize

    def __getitem__(self, number: int) -> Path:
        return Path(os.fsdecode(self.root), self.name(number))

    def __iter__(self) -> Iterator[Path]:
        return map(self.__getitem__, range(len(self)))

    def name(self, number: int) -> str:
        number = range(len(self))[number]
        return os.fsdecode(self.names[self.edges[number] : self.edges[number + 1] - 1])

    def size(self, number: int) -> int:
        return int(self.stamps["size"][number])

    def all_names(self) -> list[str]:
        return os.fsdecode(self.names).split("\0")[:-1]

    def own(self) -> "Listing":
        """Without the partners."""
        if not self.partners:
            return self
        return msgspec.structs.replace(self._between(0, self.partners[0].first), subfolders=self.subfolders)

    def of_partners(self, part: PartnerFiles) -> "Listing":
        """As they were found by themselves."""
        files = self._between(part.first, part.stop)
        return Listing(
            part.root, (b"\0" + files.names).replace(b"\0" + part.root, b"\0")[1:], files.packed_stamps
        )

    def _between(self, first: int, stop: int) -> "Listing":
        names = self.names[self.edges[first] : self.edges[stop]]
        return Listing(self.root, names, self.stamps[first:stop].tobytes())

    def digest(self, seed: int) -> str:
        digest = xxhash.xxh3_64(msgspec.msgpack.encode(self.subfolders), seed)
        digest.update(self.names)
        digest.update(self.packed_stamps)
        digest.update(self.for_scan)
        return digest.hexdigest()
