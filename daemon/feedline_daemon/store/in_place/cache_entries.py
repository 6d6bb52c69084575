"""What the cache holds for each source. Only names that feedline writes count, whatever lies beside them."""

import contextlib
import fcntl
import functools
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import xxhash

from .claims import belongs_to_a_state, claim_file, remove, state_of
from .seek_files import FOLDER_NAME

_SOURCE_NAME = "feedline-source"
_OTHER_NAMES = (_SOURCE_NAME, FOLDER_NAME, f"{FOLDER_NAME}.lock")
_RELEASED_LOCK_NAME = "lock"
_FOLDER = re.compile(r"[0-9a-f]{16}")
_PATH_BYTES = 1 << 16
# Locks may not reach other nodes, so their claims stand for this long after they were last renewed.
_FOREIGN_USE_SECONDS = 3600


def folder_name(source: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(source)


def _recorded_source(folder: Path) -> bytes:
    with contextlib.suppress(OSError), (folder / _SOURCE_NAME).open("rb") as file:
        return file.read(_PATH_BYTES)
    return b""


def record_source(folder: Path, source: bytes) -> bool:
    """The folder's name is only a hash of it. Returns whether this is news."""
    if _recorded_source(folder) != source:
        with contextlib.suppress(OSError):
            (folder / _SOURCE_NAME).write_bytes(source)
            return True
    return False


def _statuses(path: Path | str) -> Iterator[os.stat_result]:
    try:  # suppress() costs as much as lstat, and ranges of an object store are many files
        yield (status := os.lstat(path))
        if stat.S_ISDIR(status.st_mode):
            for name in os.listdir(path):
                yield from _statuses(f"{path}/{name}")
    except OSError:
        return


def _files_of_processes() -> Iterator[bytes]:
    """What each process that we may look at has mapped or open."""
    for process in Path("/proc").glob("[0-9]*"):
        if process.name != str(os.getpid()):
            with contextlib.suppress(OSError):
                yield (process / "maps").read_bytes()
                for descriptor in (process / "fd").iterdir():
                    with contextlib.suppress(OSError):
                        yield os.readlink(bytes(descriptor))


def _open_parts(cache: Path) -> set[bytes]:
    """As FOLDER/PART, those in which another process has a file."""
    inside = re.compile(
        re.escape(os.fsencode(os.path.join(os.path.realpath(cache), ""))) + rb"(\w+/[\w.-]+)/"
    )
    return {part for text in _files_of_processes() for part in inside.findall(text)}


@dataclass(frozen=True)
class CacheEntry:
    folder: Path
    parts: list[Path]
    # On the disk, where a table's holes take nothing.
    size: int
    last_use: float
    # Slow, so the entries of one listing share it, and call it only if they must.
    open_parts: Callable[[], set[bytes]]

    @property
    def source(self) -> str | None:
        """Earlier releases did not record it."""
        return os.fsdecode(_recorded_source(self.folder)) or None

    def _is_claimed(self, locks: contextlib.ExitStack, files: set[Path]) -> bool:
        """If not, nobody can claim these files for as long as `locks` lasts."""
        foreign = {part for part in files if part.suffix == ".claim"}
        foreign -= {claim_file(self.folder, state_of(part)) for part in foreign}
        # A long indexing renews no claim, but writes its progress into its lock.
        by_age = foreign | {part for part in files if foreign and part.suffix == ".lock"}
        for path in files:
            try:
                file = locks.enter_context(path.open("r+b" if os.access(path, os.W_OK) else "rb"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            except OSError:
                by_age.add(path)
        ages = (time.time() - status.st_mtime for path in by_age for status in _statuses(path))
        return any(age < _FOREIGN_USE_SECONDS for age in ages)

    def _lock_files(self) -> set[Path]:
        return {part for part in _parts(self.folder) if part.name.endswith((".claim", "lock"))}

    def is_in_use(self) -> bool:
        with contextlib.ExitStack() as locks:
            if self._is_claimed(locks, self._lock_files()):
                return True
        # The first release makes no claims, and nor does a process that cannot write to the cache.
        return any(f"{self.folder.name}/{part.name}".encode() in self.open_parts() for part in self.parts)

    def remove(self) -> bool:
        """Unless it is in use. Raises OSError."""
        if self.is_in_use():
            return False
        own = {claim_file(self.folder, state_of(part)) for part in filter(belongs_to_a_state, self.parts)}
        for path in own - set(self.parts):  # for one who comes now to wait on
            with contextlib.suppress(OSError):
                path.touch()
        with contextlib.ExitStack() as locks:
            if self._is_claimed(locks, files := self._lock_files()):
                return False
            remove({*self.parts, *files})
        with contextlib.suppress(OSError):
            self.folder.rmdir()
        return True


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _parts(folder: Path) -> list[Path]:
    listed = _listing(folder)
    parts = [part for part in listed if part.name in _OTHER_NAMES or belongs_to_a_state(part)]
    # Anybody might use this name, so it counts only where it is empty and lies beside an index.
    lock = folder / _RELEASED_LOCK_NAME
    has_lock = parts and lock in listed and not any(status.st_size for status in _statuses(lock))
    return [*parts, lock] if has_lock else parts


def cache_entries(cache: Path) -> list[CacheEntry]:
    """The least recently used first."""
    entries, open_parts = [], functools.cache(functools.partial(_open_parts, cache))
    for folder in _listing(cache):
        parts = _parts(folder) if _FOLDER.fullmatch(folder.name) and not folder.is_symlink() else []
        if statuses := [status for part in parts for status in _statuses(part)]:
            size = sum(status.st_blocks * 512 for status in statuses)
            last_use = max(status.st_mtime for status in statuses)
            entries.append(CacheEntry(folder, parts, size, last_use, open_parts))
    return sorted(entries, key=lambda entry: entry.last_use)
