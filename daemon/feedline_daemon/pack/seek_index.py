"""Making the missing seek indexes of a source that is served in place, ahead of its first epoch."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline import DatasetError
from feedline_daemon.common import parallel
from feedline_daemon.common.processes import usable_cores
from feedline_daemon.common.progress import progress_bar
from feedline_daemon.imaging.seek_index import NO_INDEX, stored_indexes
from feedline_daemon.store.in_place.building import alone
from feedline_daemon.store.in_place.eviction import LIMIT_VARIABLE
from feedline_daemon.store.in_place.seek_files import FOLDER_NAME
from feedline_daemon.store.in_place.seek_index import SeekWriter
from feedline_daemon.store.in_place.store import InPlaceStore
from feedline_daemon.store.records import in_blocks
from feedline_daemon.store.store import Store

_IMAGES_AT_ONCE = 32


@dataclass
class Totals:
    images: int = 0
    bytes: int = 0

    def add(self, lengths: list[int]) -> None:
        real = [length for length in lengths if length > len(NO_INDEX)]
        self.images, self.bytes = self.images + len(real), self.bytes + sum(real)


class _Unindexed(NamedTuple):
    first_record: int
    images: list[bytes]


class _Room:
    """One growing buffer, as `read_images` wants it."""

    def __init__(self) -> None:
        self.data, self.used = np.empty(0, np.uint8), 0

    def allocate(self, size: int) -> tuple[int, memoryview]:
        start, self.used = self.used, self.used + size
        if self.used > len(self.data):
            self.data = np.concatenate([self.data[:start], np.empty(size + self.used, np.uint8)])
        return start, self.data.data


def _unindexed(
    store: InPlaceStore, totals: Totals, advance: Callable[[np.ndarray], None]
) -> Iterator[_Unindexed]:
    """The indexes that the cache has are checked, and added to `totals`."""
    room = _Room()
    for indices in in_blocks(store):
        for field in store.image_fields:
            room.used = 0
            spans = store.read_images(field, indices, room.allocate, store.known_faults(indices))
            totals.add(spans[:, 3].tolist())
            missing = np.flatnonzero(spans[:, 2] < 0)
            for first in range(0, len(missing), _IMAGES_AT_ONCE):
                rows = missing[first : first + _IMAGES_AT_ONCE]
                images = [room.data[start : start + length].tobytes() for start, length in spans[rows, :2]]
                yield _Unindexed(int(indices[rows[0]]), images)
        advance(indices)


def _fill(store: InPlaceStore, workers: int, max_pixels: int, note: Callable[[str], None]) -> Totals:
    totals, writer, records = Totals(), SeekWriter(store.seek_destination), store.manifest.records
    with progress_bar("indexing JPEGs", records) as advance_bar:

        def advance(indices: np.ndarray) -> None:
            advance_bar(len(indices))
            note(f"{indices[-1] + 1:,} of {records:,} images")

        results = parallel.in_order(
            functools.partial(stored_indexes, max_pixels=max_pixels),
            _unindexed(store, totals, advance),
            argument=lambda group: group.images,
            name=lambda group: store.name_record(group.first_record),
            workers=workers,
        )
        with contextlib.closing(results):
            for group, indexes in results:
                writer.keep(group.images, indexes)
                if writer.failure:
                    raise OSError(0, writer.failure)
                totals.add(list(map(len, indexes)))
    return totals


def build(store: Store, *, workers: int | None, max_pixels: int) -> Totals:
    """Read a source's indexes through, and build what is missing or damaged. A packed one stays as it is."""
    if not isinstance(store, InPlaceStore):
        return Totals(store.manifest.indexed_images, store.manifest.seek_bytes)
    store.mend()
    folder, subject = store.indexes.folder, store.indexes.subject
    try:
        # Only so that a second command does not repeat the work. Decoders write meanwhile.
        with alone(folder / FOLDER_NAME, subject) as note:
            return _fill(store, workers or usable_cores(), max_pixels, note)
    except OSError as error:
        raise DatasetError(
            f"cannot keep the seek indexes of {subject} in {folder}: {error.strerror}; set FEEDLINE_CACHE to "
            f"a directory that you can write to, and see that its disk and {LIMIT_VARIABLE} leave room"
        ) from None
