"""A source that is served in place, with the seek indexes that the cache has for its images."""

import time
from collections.abc import Iterable

import numpy as np

from ..schema import Field
from ..store import Allocate, Faults
from .cache_entries import record_source
from .eviction import cache_limit, make_room
from .indexed_store import Opened
from .released_seek import ReleasedSeekIndexes
from .seek_files import SeekFiles
from .seek_index import Destination
from .source_store import SourceStore

_JPEG_START = b"\xff\xd8"
_SECONDS_BETWEEN_LOOKS = 1.0


class InPlaceStore(SourceStore):
    def __init__(self, opened: Opened, *, waits: bool = True) -> None:
        super().__init__(opened, waits=waits)
        self.image_fields = [each for each in self.manifest.fields if each.is_picture and not each.many]
        images = self.manifest.records * len(self.image_fields)
        self.seek_destination = Destination(bytes(self.indexes.folder), images, cache_limit())
        # Why the cache takes no more seek indexes, as of the last `check_files`.
        self.cache_obstacle: str | None = None
        self._released = ReleasedSeekIndexes(self.indexes, self.manifest.fingerprint)
        self._seek_files: SeekFiles | None = None
        self._next_look = 0.0
        self._enter_in_cache()

    def _enter_in_cache(self) -> None:
        if record_source(self.indexes.folder, self.indexes.source.path):
            make_room(self.indexes.folder, self.seek_destination.cache_limit)

    def check_files(self) -> None:
        self._enter_in_cache()
        self.cache_obstacle = self.seek_destination.obstacle() if self.image_fields else None
        super().check_files()

    def seek_index_totals(self) -> tuple[int, int]:
        """How many the cache holds, and their bytes. Those of images that have gone count too."""
        released = self._released.index
        count, size = (released.manifest.indexed_images, released.manifest.seek_bytes) if released else (0, 0)
        for lengths in SeekFiles(self.indexes.folder).index_lengths():
            real = lengths[lengths > 1]  # one byte says that an image can have none
            count, size = count + len(real), size + int(real.sum())
        return min(count, self.seek_destination.images), size

    def advise(self, fields: Iterable[Field], indices: np.ndarray) -> None:
        super().advise(fields := list(fields), indices)
        self._released.advise(fields, indices)

    def _current_seek_files(self) -> SeekFiles:
        """Opened anew now and then, to see a purge, a larger table, and what other hosts have added."""
        if not self._seek_files or self._seek_files.is_empty or time.monotonic() > self._next_look:
            self._seek_files = SeekFiles(self.indexes.folder)
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        return self._seek_files

    def read_images(
        self, field: Field, indices: np.ndarray, allocate: Allocate, faults: Faults
    ) -> np.ndarray:
        """A JPEG with no index gets a negative offset for it, which `seek_index` explains."""
        data = memoryview(b"")

        def remembering(size: int) -> tuple[int, memoryview]:
            nonlocal data
            start, data = allocate(size)
            return start, data

        spans = super().read_images(field, indices, remembering, faults)
        if not field.is_picture:
            return spans
        spans[:, 2:] = self._released.read(field, indices, allocate)
        jpegs = {
            row: image
            for row, (start, length, _, indexed) in enumerate(spans.tolist())
            if not indexed
            and row not in faults
            and (image := data[start : start + length])[:2] == _JPEG_START
        }
        if jpegs:
            found = self._current_seek_files().read(list(jpegs.values()), allocate)
            if not found[:, 1].all():
                found[found[:, 1] == 0, 0] = self.seek_destination.stage(allocate)
            spans[list(jpegs), 2:] = found
        return spans
