"""Whether an index in the cache is still as it was written."""

import contextlib
from pathlib import Path

import xxhash

from feedline import DatasetError

from .. import manifest
from ..manifest import Manifest
from ..store import Store

_CHECKSUM_NAME = "manifest.checksum"


def _checksum(directory: Path) -> bytes:
    return xxhash.xxh3_64_hexdigest((directory / manifest.MANIFEST_NAME).read_bytes()).encode()


def seal(directory: Path) -> None:
    """The manifest has the checksums of all other files, and this adds its own."""
    (directory / _CHECKSUM_NAME).write_bytes(_checksum(directory))


def open_index(directory: Path) -> Store | None:
    """If it has a sound manifest, and every file at its size."""
    try:
        with contextlib.suppress(FileNotFoundError):  # the first release wrote none
            if (directory / _CHECKSUM_NAME).read_bytes() != _checksum(directory):
                return None
        index = Store(directory, described := manifest.load(directory))
        has_shards = all((directory / shard.file).exists() for shard in described.shards)
        return index if has_shards and described.origin else None
    except (OSError, ValueError, DatasetError):
        return None


def read_through(directory: Path) -> Manifest | None:
    """Its manifest, if every byte is sound."""
    if not (index := open_index(directory)):
        return None
    try:
        index.check_columns()
    except DatasetError:
        return None
    return index.manifest
