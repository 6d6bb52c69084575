"""Building the JPEG seek index of somebody else's LMDB, into the user's cache."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import lmdb
import numpy as np
from msgspec.structs import replace

from feedline import DatasetError

from .. import pool
from ..imaging.decode import BadImage, check_image
from ..processes import usable_cores
from ..store.columns import ColumnWriter
from ..store.dataset import Store
from ..store.fields import Field
from ..store.foreign.cache import Indexes
from ..store.manifest import Manifest
from ..store.records import each_record
from ..store.shards import DEFAULT_SHARD_BYTES, ShardWriter
from ..store.staging import StagedDirectory
from ..store.writer import publish


def _seek_index(image: bytes, max_pixels: int) -> bytes:
    """A bad image gets none, and is reported when it is served."""
    with contextlib.suppress(BadImage):
        if image.startswith(b"\xff\xd8"):
            return check_image(image, max_pixels=max_pixels)
    return b""


def _seek_indexes(images: list[bytes], max_pixels: int) -> list[bytes]:
    return [_seek_index(image, max_pixels) for image in images]


def _indexed(
    store: Store, fields: list[Field], workers: int | None, max_pixels: int
) -> Iterator[list[bytes]]:
    results = pool.in_order(
        functools.partial(_seek_indexes, max_pixels=max_pixels),
        each_record(store, fields, np.arange(store.manifest.records)),
        argument=lambda record: list(record.values.values()),
        name=lambda record: store.name_record(record.index),
        workers=workers or usable_cores(),
    )
    with contextlib.closing(results):
        yield from (indexes for _, indexes in results)


def build(store: Store, *, workers: int | None, max_pixels: int, advance: Callable[[], None]) -> Manifest:
    """A second, fuller index beside the first, which a running daemon may still be using."""
    described = store.manifest
    assert described.origin is not None
    indexes = Indexes(Path(os.fsdecode(described.origin.file)), described.origin.reading)
    fields = [field for field in described.fields if field.kind == "image" and not field.many]
    staged = StagedDirectory(indexes.with_seek_index(described.fingerprint))
    shards = ShardWriter(staged.path, DEFAULT_SHARD_BYTES)
    try:
        columns = [ColumnWriter(staged.path / described.column_name(field, "seek")) for field in fields]
        count = size = 0
        for seek_indexes in _indexed(store, fields, workers, max_pixels):
            for field, column, seek_index in zip(fields, columns, seek_indexes, strict=True):
                shards.add(field.name, column, seek_index)
                count, size = count + bool(seek_index), size + len(seek_index)
            shards.end_record()
            advance()
        shards.end_shard()
        for name in described.columns:
            shutil.copyfile(store.directory / name, staged.path / name)
        all_columns = described.columns | {column.path.name: column.finish() for column in columns}
        fuller = replace(
            described, shards=shards.shards, columns=all_columns, indexed_images=count, seek_bytes=size
        )
        publish(staged, replace(fuller, origin=replace(described.origin, file=b"")))
        return fuller
    except (OSError, lmdb.Error) as error:
        raise DatasetError(
            f"cannot write {staged.target}: {error}; make room, or set FEEDLINE_CACHE"
        ) from None
    finally:
        shards.close()
        staged.discard()
