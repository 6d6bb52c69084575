"""Where a database's indexes are kept, and building the first of them once."""

import contextlib
import fcntl
import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import xxhash

from feedline import DatasetError

from .options import Reading

# LMDB's two meta pages, which every commit rewrites, at any page size.
_META_BYTES = 128 << 10
_SILENCE_SECONDS = 1800
_OTHERS_SECONDS = 24 * 3600


class Orders(msgspec.Struct):
    file: bytes
    target: bytes
    reading: Reading
    parent: int


def cache_directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("FEEDLINE_CACHE") or os.path.join(base, "feedline")).absolute()


class Indexes:
    """Each is named for the file's state, so a changed file has none."""

    def __init__(self, file: Path, reading: Reading) -> None:
        self._file = file
        self._reading = reading
        self._folder = cache_directory() / xxhash.xxh3_64_hexdigest(bytes(file))
        self._state = self._current_state()
        self.keys = (
            self._folder / f"{self._state}-keys-{xxhash.xxh3_64_hexdigest(msgspec.json.encode(reading))}"
        )

    def with_seek_index(self, fingerprint: str) -> Path:
        """Named for the content, so that it serves however the layout was chosen."""
        return self._folder / f"{self._state}-seek-{fingerprint}"

    def _current_state(self) -> str:
        with self._file.open("rb") as opened:
            status = os.fstat(opened.fileno())
            return xxhash.xxh3_64_hexdigest(
                b"%d %d " % (status.st_size, status.st_mtime_ns) + opened.read(_META_BYTES)
            )

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """The ranks of a job start together, and one of them builds for all."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "lock").open("a") as lock:
            deadline = time.monotonic() + _OTHERS_SECONDS
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise DatasetError(f"another process has been indexing {self._file} for a day; end it")
                time.sleep(0.1)
            yield

    def build_keys(self) -> None:
        if self.keys.exists():
            return
        try:
            with self._alone():
                for entry in self._folder.iterdir():
                    if entry.is_dir() and not entry.name.startswith(self._state):
                        shutil.rmtree(entry, ignore_errors=True)
                if not self.keys.exists():
                    self._run_indexer()
        except OSError as error:
            raise DatasetError(
                f"cannot keep the index of {self._file} in {self._folder}: {error.strerror}; "
                "set FEEDLINE_CACHE to a directory that you can write to"
            ) from None
        if self._current_state() != self._state:
            raise DatasetError(f"{self._file} changed while it was indexed; wait until its writer is done")

    def _run_indexer(self) -> None:
        command = [sys.executable, "-P", "-m", "feedline_daemon.store.foreign.indexer"]
        orders = Orders(bytes(self._file), bytes(self.keys), self._reading, os.getpid())
        with subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        ) as indexer:
            assert indexer.stdin and indexer.stdout
            try:
                indexer.stdin.write(msgspec.json.encode(orders))
                indexer.stdin.close()
                said = b""
                while select.select([indexer.stdout], [], [], _SILENCE_SECONDS)[0]:
                    if not (more := indexer.stdout.read(1 << 16)):
                        indexer.wait(_SILENCE_SECONDS)
                        break
                    said = (said + more).lstrip()
            finally:
                indexer.kill()
        if indexer.returncode:
            raise DatasetError(
                os.fsdecode(said)
                or f"{self._file} is damaged, or memory ran out: its indexer crashed or hung"
            )
