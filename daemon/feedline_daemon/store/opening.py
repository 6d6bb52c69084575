"""Opening whatever a path holds: a packed dataset, or somebody else's LMDB."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from feedline import DatasetError

from . import manifest
from .dataset import Store
from .files import Stamp
from .foreign.cache import Indexes
from .foreign.database import data_file
from .foreign.options import Reading
from .manifest import Manifest


def store_for(directory: Path, described: Manifest, stamps: Mapping[str, Stamp] | None = None) -> Store:
    if described.origin is None:
        return Store(directory, described, stamps)
    from .foreign.store import ForeignStore  # protobuf is slow to import, and packed data needs none

    return ForeignStore(directory, described, stamps)


def open_store(path: Path, reading: Reading | None = None) -> Store:
    """The first time for a database, this indexes it, which reads all of it."""
    try:
        os.stat(path)
        is_packed = (path / manifest.MANIFEST_NAME).is_file() and not (path / "data.mdb").exists()
    except FileNotFoundError:
        raise DatasetError(f"{path} does not exist") from None
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None
    if not is_packed:
        store = _open_foreign(data_file(path), reading or Reading())
    elif reading not in (None, Reading()):
        raise DatasetError(f"{path} is a packed dataset, so layout, pixel_order and resolution do not apply")
    else:
        described = manifest.load(path)
        if described.origin is not None:
            raise DatasetError(f"{path} is the index of a database; name the database itself")
        store = Store(path.absolute(), described)
    store.check_files()
    return store


def _open_foreign(file: Path, reading: Reading) -> Store:
    indexes = Indexes(file, reading)
    indexes.build_keys()
    directory = indexes.keys
    described = manifest.load(directory)
    if (fuller := indexes.with_seek_index(described.fingerprint)).exists():
        directory, described = fuller, manifest.load(fuller)
    assert described.origin is not None
    origin = replace(described.origin, file=bytes(file))
    return store_for(directory, replace(described, origin=origin))
