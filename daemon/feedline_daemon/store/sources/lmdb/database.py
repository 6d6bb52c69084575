"""Opening an LMDB file read-only, with nothing written beside it."""

import bisect
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import lmdb
import lmdb.verify
import numpy as np

from feedline import DatasetError
from feedline_daemon.common.file_kinds import refuse_known_file

from ..format import KeyLister
from .tree32 import Tree32

_LFS_POINTER = b"version https://git-lfs"
_LMDB_MAGIC = (0xBEEFC0DE).to_bytes(4, "little")
_RELOAD = "run mdb_dump on it there, and mdb_load here"


def data_file(path: Path) -> Path | None:
    """The file behind a database's directory or single file, checked as far as its first bytes allow."""
    file = path / "data.mdb" if path.is_dir() else path
    try:
        if not file.is_file():
            return None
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
    if _LMDB_MAGIC[::-1] in head:
        raise DatasetError(f"{file} was written on a big-endian machine; {_RELOAD}")
    if head.startswith(_LMDB_MAGIC):
        raise DatasetError(f"{file} is an LMDB's lock file; name the database beside it, or its folder")
    if _LMDB_MAGIC not in head[8:]:
        refuse_known_file(file, "a dataset that is served in place")
        raise DatasetError(
            f"{file} is not an LMDB file; for lists and other sources, see `feedline pack --help`"
        )
    return file.resolve()


class Tree(Protocol):
    def keys_after(self, key: bytes | None) -> Iterator[bytes]: ...

    def locate(self, key: bytes) -> tuple[memoryview, int]:
        """A value, good while the database is open, and its offset in the file. Empty for a missing key."""


class Database:
    def __init__(self, tree: Tree, list_keys: KeyLister) -> None:
        self.locate = tree.locate
        self.keys = list_keys(tree.keys_after)

    def __contains__(self, key: bytes) -> bool:
        place = bisect.bisect_left(self.keys, key)
        return self.keys[place : place + 1] == [key]

    def get(self, key: bytes) -> bytes:
        return bytes(self.locate(key)[0])


class _LibraryTree:
    def __init__(self, transaction: lmdb.Transaction) -> None:
        self._transaction = transaction
        self._mapping_start: int | None = None

    def keys_after(self, key: bytes | None) -> Iterator[bytes]:
        cursor = self._transaction.cursor()
        if key is None or (cursor.set_key(key) and cursor.next()):
            yield from map(bytes, cursor.iternext(values=False))

    def locate(self, key: bytes) -> tuple[memoryview, int]:
        value = self._transaction.get(key)
        if not value:
            return memoryview(b""), 0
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
def open_database(file: Path, list_keys: KeyLister) -> Iterator[Database]:
    with file.open("rb") as opened:
        if opened.read(16)[12:] == _LMDB_MAGIC:
            yield Database(Tree32(file), list_keys)
            return
    try:
        with lmdb.open(os.fspath(file), subdir=False, readonly=True, lock=False, create=False) as environment:
            _check_whole(file, environment)
            with environment.begin(buffers=True) as transaction:
                yield Database(_LibraryTree(transaction), list_keys)
    except lmdb.VersionMismatchError:
        raise DatasetError(
            f"{file} has a version of LMDB's format that the lmdb package cannot read; run its writer's "
            "mdb_dump on it, and then mdb_load"
        ) from None
    except (lmdb.MemoryError, lmdb.DiskError, lmdb.LockError) as error:
        raise DatasetError(f"cannot open {file} ({error}); check its disk, and `ulimit -v`") from None
    except lmdb.Error as error:
        raise DatasetError(f"{file} is truncated or damaged ({error}); copy it again") from None
