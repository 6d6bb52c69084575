"""Going through a store record by record."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import DatasetError

from .schema import Field
from .store import Store

_BYTES_AT_ONCE = 8 << 20
_RECORDS_AT_ONCE = 4096
_BLOCKS_AHEAD = 8


class Record(NamedTuple):
    index: int  # type: ignore[assignment]
    # Images are their stored bytes. A record with a fault has blanks.
    values: dict[str, Any]
    fault: str | None


def _records_at_once(store: Store) -> int:
    return max(1, min(_RECORDS_AT_ONCE, _BYTES_AT_ONCE // store.manifest.mean_record_bytes))


def in_blocks(store: Store) -> Iterator[np.ndarray]:
    """The indices of all records, as many at a time as are worth reading at once."""
    count, records = _records_at_once(store), store.manifest.records
    return (np.arange(start, min(start + count, records)) for start in range(0, records, count))


def each_record(store: Store, fields: Sequence[Field], indices: np.ndarray) -> Iterator[Record]:
    count, advised = _records_at_once(store), 0
    for start in range(0, len(indices), count):
        group = indices[start : start + count]
        if len(soon := indices[advised : (advised := start + _BLOCKS_AHEAD * count)]):
            with contextlib.suppress(DatasetError):  # it shows when the record is read
                store.advise(fields, soon)
        values, faults = store.read(fields, group)
        for row, index in enumerate(group.tolist()):
            yield Record(index, {name: column[row] for name, column in values.items()}, faults.get(row))
