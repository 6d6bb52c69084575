"""Any number of somebody else's files as a ByteSource. None stays open, and their bytes have no checksums."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from feedline import DatasetError

from .byte_source import DAMAGED, Faults, Stamp

# From files' numbers, the name of each and its stamp.
LookUp = Callable[[np.ndarray], tuple[list[bytes], list[Stamp]]]

_REMEDY = "reload or restart the daemon, or make a new loader"
# Something else may have taken a file's place, and opening a pipe would wait.
_OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK
# conda's Python is built for a libc that cannot read without waiting.
_NO_WAIT = getattr(os, "RWF_NOWAIT", 0)
_ADVICE_BYTES = 1 << 20
# Any other error, such as a failing disk or too many open files, would make every record a bad one.
_FAULTS_OF_ONE_FILE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EACCES, errno.ESPIPE)


class _Wanted(NamedTuple):
    path: bytes
    stamp: Stamp
    # Each range's row, length, offset and checksum.
    ranges: list[tuple[int, int, int, int]]


def _change_in(path: bytes, stamp: Stamp, status: os.stat_result) -> str | None:
    if (status.st_ino, status.st_size, status.st_mtime_ns) == stamp:
        return None
    is_shorter = status.st_size < stamp[1] and status.st_ino == stamp[0]
    how = f"truncated to {status.st_size:,} of {stamp[1]:,} bytes" if is_shorter else "changed or replaced"
    return f"{os.fsdecode(path)} was {how} while in use; {_REMEDY}"


def _failure_of(path: bytes, error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{os.fsdecode(path)} is missing: it was removed while in use; {_REMEDY}"
    return f"cannot read {os.fsdecode(path)}: {error.strerror}"


def check_file(path: bytes, stamp: Stamp) -> None:
    try:
        fault = _change_in(path, stamp, os.stat(path))
    except OSError as error:
        fault = _failure_of(path, error)
    if fault:
        raise DatasetError(fault)


class ListedFiles:
    """With `has_file_per_record`, a fault of one file is that record's, for as long as the root is there."""

    def __init__(self, root: bytes, look_up: LookUp, *, has_file_per_record: bool) -> None:
        self._root, self._look_up = os.path.join(root, b""), look_up
        self._has_file_per_record = has_file_per_record

    def _by_file(self, ranges: np.ndarray) -> Iterator[_Wanted]:
        by_file: dict[int, list[tuple[int, int, int, int]]] = {}
        for row, (file, length, offset, checksum) in enumerate(ranges.tolist()):
            if length:
                by_file.setdefault(file, []).append((row, length, offset, checksum))
        names, stamps = self._look_up(np.fromiter(by_file, np.int64, len(by_file)))
        paths = [name if name[:1] == b"/" else self._root + name for name in names]
        return map(_Wanted, paths, stamps, by_file.values())

    def prefetch(self, ranges: np.ndarray) -> None:
        for wanted in self._by_file(ranges):
            _advise(wanted)

    def read(self, ranges: np.ndarray, out: memoryview, starts: np.ndarray) -> Faults:
        files, places = list(self._by_file(ranges)), starts.tolist()
        faults: Faults = {}
        flags = _NO_WAIT
        for number, wanted in enumerate(files):
            if not self._read_file(wanted, out, places, faults, flags):
                # The disk is asked for all the rest before the first is waited for.
                for later in files[number:]:
                    _advise(later)
                self._read_file(wanted, out, places, faults, flags := 0)
        return faults

    def _read_file(
        self, wanted: _Wanted, out: memoryview, places: list[int], faults: Faults, flags: int
    ) -> bool:
        """With flags, False if it takes more than what the page cache has."""
        path, stamp, ranges = wanted
        fault = None
        try:
            descriptor = os.open(path, _OPEN_FLAGS)
            try:
                for row, length, offset, checksum in ranges:
                    cell = out[places[row] : places[row] + length]
                    if os.preadv(descriptor, (cell,), offset, flags) != length:
                        if flags:
                            return False
                        fault = f"{os.fsdecode(path)} ends within a record; copy it again"
                    elif checksum and xxhash.xxh3_64_intdigest(cell) != checksum:
                        faults[row] = DAMAGED
                # After the read, so that a write which overtakes it shows.
                fault = _change_in(path, stamp, os.fstat(descriptor)) or fault
            finally:
                os.close(descriptor)
        except OSError as error:
            if flags:  # also from a file system that cannot tell what is cached
                return False
            if not self._has_file_per_record or error.errno not in _FAULTS_OF_ONE_FILE:
                raise DatasetError(_failure_of(path, error)) from None
            fault = _failure_of(path, error)
        if fault is None or flags:
            return fault is None
        if not self._has_file_per_record:
            raise DatasetError(fault)
        self.check_root()
        faults |= {row: fault for row, *_ in ranges}
        return True

    def check_root(self) -> None:
        """A disk that is no longer mounted leaves an empty folder."""
        try:
            with os.scandir(self._root) as found:
                if next(found, None) is None:
                    raise DatasetError(f"{os.fsdecode(self._root)} was emptied or unmounted while in use")
        except OSError as error:
            raise DatasetError(_failure_of(self._root, error)) from None


def _advise(wanted: _Wanted) -> None:
    with contextlib.suppress(OSError):  # it shows when the record is read
        descriptor = os.open(wanted.path, _OPEN_FLAGS)
        try:
            for _, length, start, _ in wanted.ranges:
                # The kernel cuts a longer advice short.
                for offset in range(start, start + length, _ADVICE_BYTES):
                    count = min(_ADVICE_BYTES, start + length - offset)
                    os.posix_fadvise(descriptor, offset, count, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)
