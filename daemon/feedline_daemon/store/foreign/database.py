"""Opening an LMDB file read-only, with nothing written beside it."""

import bisect
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import lmdb
import lmdb.verify
import numpy as np

from feedline import DatasetError

_LFS_POINTER = b"version https://git-lfs"
_LMDB_MAGIC = (0xBEEFC0DE).to_bytes(4, "little")


def data_file(path: Path) -> Path:
    """The file behind a database's directory or single file, checked as far as its first bytes allow."""
    file = path / "data.mdb" if path.is_dir() else path
    try:
        if not file.is_file():
            raise DatasetError(
                f"{path} is neither a feedline dataset nor an LMDB database; for a folder of images, run "
                "`feedline pack folder` first"
            )
        with file.open("rb") as opened:
            head = opened.read(64)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None
    if head.startswith(_LFS_POINTER):
        raise DatasetError(
            f"{file} is a Git LFS pointer, not the database; run `git lfs pull` in its repository"
        )
    if not head:
        raise DatasetError(f"{file} is empty, so its copy is incomplete; copy it again")
    if _LMDB_MAGIC not in head[8:]:  # a lock file has it at the very start
        raise DatasetError(
            f"{file} is not an LMDB file; for lists and other sources, see `feedline pack --help`"
        )
    return file.resolve()


class Database:
    def __init__(self, file: Path, transaction: lmdb.Transaction) -> None:
        self.file = file
        self._transaction = transaction
        self._mapping_start: int | None = None
        self.keys: list[bytes] = list(map(bytes, transaction.cursor().iternext(values=False)))

    def __contains__(self, key: bytes) -> bool:
        place = bisect.bisect_left(self.keys, key)
        return self.keys[place : place + 1] == [key]

    def get(self, key: bytes) -> bytes:
        return bytes(self._transaction.get(key, b""))

    def locate(self, key: bytes) -> tuple[memoryview, int]:
        """A value, good while the database is open, and its offset in the file."""
        value = self._transaction.get(key)
        if not len(value):
            return value, 0
        address = np.frombuffer(value, np.uint8).ctypes.data
        if self._mapping_start is None:
            self._mapping_start = _start_of_mapping(address)
        return value, address - self._mapping_start


def _start_of_mapping(address: int) -> int:
    """The address that offset 0 of the mapped file has."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, _, offset = line.split()[:3]
        start, stop = (int(end, 16) for end in span.split(b"-"))
        if start <= address < stop:
            return start - int(offset, 16)
    raise AssertionError("a value lies outside every mapping")


def _check_whole(file: Path, environment: lmdb.Environment) -> None:
    """A truncated file opens, and then kills its reader with SIGBUS."""
    size, expected = file.stat().st_size, (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    if size >= expected:
        return
    # A healthy file is short too if its last pages were freed before they were ever written.
    with contextlib.suppress(lmdb.verify.VerifyError):
        if not lmdb.verify.verify(str(file), subdir=False):
            return
    raise DatasetError(f"{file} is truncated: it has {size:,} of {expected:,} bytes; copy it again")


@contextlib.contextmanager
def open_database(file: Path) -> Iterator[Database]:
    try:
        with lmdb.open(os.fspath(file), subdir=False, readonly=True, lock=False, create=False) as environment:
            _check_whole(file, environment)
            with environment.begin(buffers=True) as transaction:
                yield Database(file, transaction)
    except lmdb.Error as error:
        raise DatasetError(f"{file} is truncated or damaged ({error}); copy it again") from None
