"""Listing a folder's files in the order of their paths."""

import bisect
import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from feedline import DatasetError

from .listing import Listing, Subfolder

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "__pycache__", "lost+found"}
_FILES_AT_ONCE = 2048
_NAME_BYTES_AT_ONCE = 32 << 10
# On a network disk, looking at a file is mostly waiting.
_THREADS = 8
_ENTRIES_AT_A_GLANCE = 2000


def _entries(folder: str | int, most: int | None = None) -> tuple[list[str], list[str]]:
    """The names of its files and of its folders, without hidden ones and the system's own."""
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as found:
        for item in itertools.islice(found, most):
            if (name := item.name)[0] != "." and name.lower() not in _SYSTEM_NAMES:
                (folders if item.is_dir() else files).append(name)
    return files, folders


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield folder
        finally:
            os.close(folder)
    except OSError as error:
        raise DatasetError(f"cannot list the folder {path}: {error.strerror}") from None


def subfolders(folder: Path) -> list[str]:
    with _opened(str(folder)) as opened:
        return sorted(_entries(opened)[1])


def glance_at(folder: Path) -> tuple[list[str], list[str]]:
    """Its files and folders, sorted. Only some of them, if it has very many."""
    with _opened(str(folder)) as opened:
        files, folders = _entries(opened, _ENTRIES_AT_A_GLANCE)
    return sorted(files), sorted(folders)


class _Walk:
    """It gathers names, and threads look at those files meanwhile."""

    def __init__(self, stamp: Callable[[bytes], Future[bytes]]) -> None:
        self._stamp = stamp
        self._count = self._stamped_bytes = 0
        self._names = bytearray()
        self._stamps: list[Future[bytes]] = []
        self._subfolders: list[Subfolder] = []

    def add_folder(self, path: str, prefix: str = "", above: tuple[tuple[int, int], ...] = ()) -> None:
        """Links are followed, except back to a folder above."""
        with _opened(path) as folder:
            status = os.fstat(folder)
            if (identity := (status.st_dev, status.st_ino)) in above:
                return
            files, folders = _entries(folder)
        files.sort()
        done = 0
        # With its slash, a folder sorts among its neighbours as the paths in it do.
        for name in sorted(f"{name}/" for name in folders):
            before = bisect.bisect(files, name)
            self._add_files(prefix, files[done:before])
            done, first = before, self._count
            self.add_folder(os.path.join(path, name[:-1]), prefix + name, (*above, identity))
            if not above:
                self._subfolders.append(Subfolder(os.fsencode(name[:-1]), first, self._count))
        self._add_files(prefix, files[done:])

    def _add_files(self, prefix: str, names: list[str]) -> None:
        self._count += len(names)
        for start in range(0, len(names), _FILES_AT_ONCE):
            self._names += os.fsencode(
                prefix + f"\0{prefix}".join(names[start : start + _FILES_AT_ONCE]) + "\0"
            )
            if len(self._names) - self._stamped_bytes > _NAME_BYTES_AT_ONCE:
                self._stamp_latest()

    def add_names(self, names: bytes) -> None:
        """Each with a zero byte after it."""
        while (start := len(self._names)) < len(names):
            self._names += names[start : names.find(0, start + _NAME_BYTES_AT_ONCE) + 1 or None]
            self._stamp_latest()

    def _stamp_latest(self) -> None:
        self._stamps.append(self._stamp(bytes(self._names[self._stamped_bytes :])))
        self._stamped_bytes = len(self._names)

    def finish(self, root: Path) -> Listing:
        self._stamp_latest()
        try:
            stamps = b"".join(future.result() for future in self._stamps)
        except OSError as error:
            raise DatasetError(f"cannot read {root / error.filename}: {error.strerror}") from None
        return Listing(bytes(root), bytes(self._names), stamps, self._subfolders)


def list_folder(folder: Path) -> Listing:
    return _listing(folder, lambda walk: walk.add_folder(str(folder)))


def list_files(folder: Path, names: bytes) -> Listing:
    """Only these, which are as in a Listing."""
    return _listing(folder, lambda walk: walk.add_names(names))


def _listing(folder: Path, gather: Callable[[_Walk], None]) -> Listing:
    from ..io._stamps import stamps

    with _opened(str(folder)) as root:
        threads = ThreadPoolExecutor(_THREADS)
        try:
            walk = _Walk(lambda names: threads.submit(stamps, root, names))
            gather(walk)
            return walk.finish(folder)
        finally:
            threads.shutdown(cancel_futures=True)
