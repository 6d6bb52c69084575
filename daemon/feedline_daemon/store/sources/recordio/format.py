"""RecordIO as a format: images stay in the file, and labels go into the index."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...values import Encoded
from ..file_sets import naming_notes
from ..format import Found, Scan, SourceFormat, UnreadableError, Values
from ..listing import Listing
from ..patterns import files_named, real_path
from ..records import ABSENT, Ranges, Records
from .order import Order, read_order
from .record_file import CutOff, Record, RecordFile, image_of_split

_RECORDS_AT_ONCE = 50_000


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[RecordFile]:
    with file.open("rb") as stream:
        yield RecordFile(stream.fileno())


def _number(label: float) -> int | float:
    return int(label) if label.is_integer() and abs(label) < 2**53 else label


def _label(record: Record, order: Order) -> Any:
    """The index makes integers, floats, arrays or lists of them, as all records allow."""
    if len(record.labels) == 1 or order.has_identities:
        return _number(record.labels[0])
    return list(map(_number, record.labels))


class _RecordScan(Scan):
    def __init__(self, found: Found) -> None:
        listed = set(found.files)
        self._files = [file for file in found.files if file.suffix != ".idx"]
        self._orders: list[Order] = []
        notes = naming_notes(self._files)
        for file in self._files:
            index = file.with_suffix(".idx")
            with _opened(file) as records:
                order, more = read_order(file, index if index in listed else None, records)
            self._orders.append(order)
            notes += more
        self.parts, self.notes = len(self._files), notes
        self.total = sum(len(order.keys) for order in self._orders)

    def records(self, part: int, start: int) -> Records:
        order, stop = self._orders[part], start + _RECORDS_AT_ONCE
        keys, starts = order.keys[start:stop].tolist(), order.starts[start:stop].tolist()
        places = np.tile([0, ABSENT, False], (len(keys), 1))
        labels: list[Any] = [None] * len(keys)
        faults, causes = {}, {}
        with _opened(self._files[part]) as records:
            for row, key in enumerate(keys):
                try:
                    record = records.record(starts[row])
                except CutOff:
                    faults[row] = f"the key {key} runs past the end of the file"
                except UnreadableError as error:
                    faults[row] = f"the key {key} is damaged, or the .idx is another file's: {error}"
                else:
                    labels[row] = _label(record, order)
                    if record.has_image:
                        places[row] = record.offset, record.length, record.is_split
                    else:
                        causes[row] = f"the key {key} has no image"
        images = Ranges(part, places[:, 0], places[:, 1], parsed=places[:, 2].astype(bool), causes=causes)
        resume_at = stop if stop < len(order.keys) else None
        return Records(len(keys), {"image": images, "label": labels}, part, faults, resume_at=resume_at)


def _find(path: Path) -> Found | None:
    if not (files := files_named(path, (".rec",))):
        return None
    indexes = [index for file in files if (index := file.with_suffix(".idx")).is_file()]
    return Found(real_path(path), Listing.of(files + indexes))


def _parse(cell: memoryview) -> Values:
    return {"image": Encoded(image_of_split(cell))}


FORMAT = SourceFormat(
    find=_find,
    scan=lambda found, options, _: contextlib.nullcontext(_RecordScan(found)),
    parser=lambda options: _parse,
)
