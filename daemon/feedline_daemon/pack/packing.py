"""Packing a source: its images are checked and indexed in parallel, and written in order."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from feedline import DatasetError, UsageError

from ..processes import usable_cores
from ..store.manifest import Manifest
from ..store.shards import DEFAULT_SHARD_BYTES
from ..store.writer import StoreWriter
from . import pool
from .images import ImageOptions, prepare_record
from .source import Source


@dataclass(frozen=True)
class PackOptions:
    images: ImageOptions
    skip_bad: bool = False
    workers: int | None = None
    shard_bytes: int = DEFAULT_SHARD_BYTES


def pack(
    source: Source,
    out: Path,
    options: PackOptions,
    *,
    on_entry: Callable[[], None],
    on_skip: Callable[[str], None],
) -> Manifest:
    if source.folder and out.resolve().is_relative_to(source.folder.resolve()):
        raise UsageError(f"{out} lies inside the source {source.folder}; write the dataset somewhere else")
    prepared = pool.in_order(
        functools.partial(prepare_record, options=options.images),
        source.entries,
        argument=lambda entry: {} if entry.fault else entry.images,
        name=lambda entry: entry.origin,
        workers=options.workers or usable_cores(),
    )
    with StoreWriter(out, shard_bytes=options.shard_bytes) as writer, contextlib.closing(prepared):
        writer.declare(source.fields)
        for entry, images in prepared:
            if entry.fault or isinstance(images, str):
                fault = f"{entry.origin}: {entry.fault or images}"
                if not options.skip_bad:
                    raise DatasetError(f"{fault}. Repair it, or leave it out with --on-error skip")
                on_skip(fault)
            else:
                cells = {name: cell for name, (cell, _) in images.items()}
                writer.append(entry.values | cells, {name: index for name, (_, index) in images.items()})
            on_entry()
        return writer.finish(classes=source.classes)
