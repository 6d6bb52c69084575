"""Which records of a .rec file are images, and their order."""

import contextlib
import warnings
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feedline import DatasetError
from feedline_daemon.common.file_kinds import refuse_known_kind

from ..file_sets import head_of
from ..format import UnreadableError
from .record_file import MAGIC, CutOff, RecordFile


class Order(NamedTuple):
    keys: np.ndarray
    starts: np.ndarray
    # InsightFace's: an image's class is its first label.
    has_identities: bool = False


def _cut_off(file: Path, key: int) -> DatasetError:
    return DatasetError(f"{file} is cut off at or before the key {key}; copy or download it again")


def _listed(index: Path) -> Order:
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file
            table = np.loadtxt(index, np.int64, comments=None, ndmin=2, encoding="utf-8-sig")
        if table.shape[1] != 2 or table[:, 1].min() < 0:
            raise ValueError("it has no such lines" if not table.size else "its lines hold something else")
    except ValueError as error:
        raise DatasetError(
            f"{index} should have a key and an offset on each line ({str(error).partition(';')[0]}); "
            "mend it, or remove it to take all records in their stored order"
        ) from None
    return Order(table[:, 0], table[:, 1])


def _walked(file: Path, records: RecordFile) -> Order:
    """Without an .idx, a record's key is the id in its header."""
    keys, starts = array("q"), array("q")
    try:
        for start in records.starts():
            starts.append(start)
            keys.append(len(keys))
            with contextlib.suppress(UnreadableError):
                keys[-1] = records.record(start).number % 2**63
    except CutOff:
        raise _cut_off(file, keys[-1]) from None
    except UnreadableError as error:
        raise DatasetError(
            f"{file} is damaged at record {len(keys) - 1}, byte {starts[-1]}: {error}"
        ) from None
    return Order(np.array(keys, np.int64), np.array(starts, np.int64))


def _faces(file: Path, records: RecordFile, order: Order) -> Order | None:
    """InsightFace's record 0 has no image, and its first label is the key after the last image."""
    try:
        header = records.record(int(order.starts[order.keys == 0][0]))
    except (IndexError, UnreadableError, CutOff):
        return None
    if header.has_image or len(header.labels) < 2 or not 1 <= header.labels[0] < 2**40:
        return None
    stop = int(header.labels[0])
    keys, rows = np.unique(order.keys, return_index=True)
    is_image = (keys > 0) & (keys < stop)
    if (count := int(is_image.sum())) < stop - 1:
        lacking = np.append(keys[is_image] == np.arange(1, count + 1), False).argmin() + 1
        raise DatasetError(
            f"{file} or its .idx lacks the key {lacking}, though record 0 counts {stop - 1:,} images; "
            "copy or download both again"
        )
    return Order(keys[is_image], order.starts[rows[is_image]], has_identities=True)


def read_order(file: Path, index: Path | None, records: RecordFile) -> tuple[Order, list[str]]:
    """With notes."""
    if not (head := head_of(file)).startswith(MAGIC):
        refuse_known_kind(file, head, "a RecordIO file")
        raise DatasetError(f"{file} is {'not a RecordIO file' if head else 'empty'}")
    order, notes = _listed(index) if index else _walked(file, records), []
    last = int(order.starts.argmax())
    try:
        if records.end_of(int(order.starts[last])) < records.size:
            notes.append(f"{file} goes on after the last record that its .idx lists; the rest is left out")
    except CutOff:
        beyond = order.keys[order.starts >= records.size]
        raise _cut_off(file, beyond[0] if len(beyond) else order.keys[last]) from None
    except UnreadableError:
        pass  # that record's own fault
    return _faces(file, records, order) or order, notes
