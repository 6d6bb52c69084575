"""The seek indexes that earlier releases stored, as a dataset beside the first index. They are only read."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from feedline import DatasetError

from ..schema import Field
from ..store import Allocate, room_for
from .cache import Indexes
from .claims import claim, state_of
from .soundness import open_index


class ReleasedSeekIndexes:
    """They belong to a fingerprint, and so to the content. A fault of their files ends their use."""

    def __init__(self, indexes: Indexes, fingerprint: str) -> None:
        self.index = index = None
        with contextlib.suppress(OSError):
            found = indexes.folder.glob(f"*-seek-{fingerprint}")
            self.index = index = next(filter(None, map(open_index, found)), None)
        self._claim = claim(indexes.folder, state_of(index.directory)) if index else None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except DatasetError:
            self.index = self._claim = None

    def advise(self, fields: Iterable[Field], indices: np.ndarray) -> None:
        if index := self.index:
            with self._reading():
                for field in filter(index.has_seek_index, fields):
                    index.shard_files.prefetch(index.locations(field, indices, "seek"))

    def read(self, field: Field, indices: np.ndarray, allocate: Allocate) -> np.ndarray:
        """For each record, the offset and length of its index, or zeros."""
        spans = np.zeros((len(indices), 2), np.int64)
        if (index := self.index) and index.has_seek_index(field):
            with self._reading():
                seek = index.locations(field, indices, "seek")
                starts, out = room_for(seek["length"], allocate)
                damaged = index.shard_files.read(seek, out, starts)
                spans[:, 0], spans[:, 1] = starts, seek["length"]
                spans[list(damaged)] = 0
        return spans
