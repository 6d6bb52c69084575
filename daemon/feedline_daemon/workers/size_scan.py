"""A process that reads the sizes of a run of images. The supervisor neither maps nor parses data itself."""

import contextlib
import sys
from collections.abc import Iterator

import msgspec
import numpy as np

from feedline import FeedlineError
from feedline_daemon.common.processes import die_with_parent
from feedline_daemon.imaging.masks import BadImage, header_of
from feedline_daemon.imaging.orientation import UPRIGHT
from feedline_daemon.store.in_place.size_index import ROW
from feedline_daemon.store.references import reopen

_RECORDS_AT_ONCE, _RECORDS_AHEAD = 32, 512
_BAD = (0, 0), UPRIGHT
# For a record whose bytes could not be read, which may be mended.
_UNREAD = (0, 0), 0


def _row(cell: bytes) -> tuple[tuple[int, ...], int]:
    try:
        header = header_of(cell)  # with no limit on pixels, since daemons with other limits share the index
    except BadImage:
        return _BAD
    size = header.height, header.width
    return (size, header.orientation) if max(size) < 1 << 31 else _BAD


def _blocks(reference: bytes, name: str, start: int, stop: int) -> Iterator[np.ndarray]:
    store = reopen(reference)
    field, advised = store.manifest.schema.field(name, ""), start
    for first in range(start, stop, _RECORDS_AT_ONCE):
        records = np.arange(first, min(first + _RECORDS_AT_ONCE, stop))
        with contextlib.suppress(FeedlineError):  # it shows when the record is read
            if len(soon := np.arange(advised, advised := min(first + _RECORDS_AHEAD, stop))):
                store.advise([field], soon)
        lacking = store.known_faults(records) | store.absent(field, records)
        cells = store.read_list(field, records, faults := dict(lacking))
        rows = [
            _BAD if n in lacking else _UNREAD if n in faults else _row(cell) for n, cell in enumerate(cells)
        ]
        yield np.array(rows, ROW)


def main() -> None:
    parent, reference, name, start, stop = msgspec.msgpack.decode(
        sys.stdin.buffer.read(), type=tuple[int, bytes, str, int, int]
    )
    die_with_parent(parent)
    try:
        for rows in _blocks(reference, name, start, stop):
            sys.stdout.buffer.write(rows.tobytes())
            sys.stdout.buffer.flush()
    except FeedlineError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
