"""Opening whatever a path or URL holds: a packed dataset, or a source that is served in place."""

import contextlib
import os
from pathlib import Path

from feedline import DatasetError
from feedline.protocol.urls import as_url

from . import manifest
from .in_place.cache import Indexes
from .in_place.indexed_store import first_opened
from .in_place.store import InPlaceStore
from .remote.store import open_remote
from .sources.options import SourceOptions
from .sources.pairing import check_options
from .sources.partners import resolved, with_partners
from .sources.registry import find_source, format_named
from .store import Store


def open_store(location: str | Path, options: SourceOptions | None = None, *, cached: bool = True) -> Store:
    """The first time for a source that is served in place, this indexes it.

    Unless it is `cached`, all that is read from an object store is downloaded.
    """
    options = resolved(options or SourceOptions())
    check_options(options)
    if url := as_url(location):
        _refuse_options(url, options)
        return open_remote(url, cached=cached)
    path = Path(location)
    try:
        is_packed = _is_packed(path)
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None
    if is_packed:
        return _open_packed(path, options)
    name, found = find_source(path)
    if options.describes_database and not format_named(name).takes_options:
        raise DatasetError(
            f"{path} is not an LMDB database, so layout, pixel_order and resolution do not apply"
        )
    found = with_partners(name, found, options)
    return InPlaceStore(first_opened(Indexes.of(name, found, options), found))


def _is_packed(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):  # a format may take it as a pattern
        os.stat(path)
    file = path / manifest.MANIFEST_NAME
    if not file.is_file() or (path / "data.mdb").exists():
        return False
    # Somebody else's folder may hold a manifest.json of its writer's own.
    with file.open("rb") as opened:
        return b'"fingerprint"' in opened.read(64) or any(path.glob(manifest.column_name(0, "*")))


def _refuse_options(path: str | Path, options: SourceOptions) -> None:
    for role in options.partners:
        raise DatasetError(
            f"{path} is a packed dataset, so {role}s does not apply; if one of its fields holds them, name "
            f"it in a stream, as with roles={{'seg': {role!r}}}"
        )
    if options.describes_database:
        raise DatasetError(f"{path} is a packed dataset, so layout, pixel_order and resolution do not apply")


def _open_packed(path: Path, options: SourceOptions) -> Store:
    _refuse_options(path, options)
    described = manifest.load(path)
    if described.origin is not None:
        raise DatasetError(f"{path} is the index of a database or of other files; name the database itself")
    return Store(path.absolute(), described)
