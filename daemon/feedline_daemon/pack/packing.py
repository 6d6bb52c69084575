"""Packing a source: its images are checked and indexed in parallel, and written in order."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from feedline import DatasetError, UsageError

from .. import pool
from ..hashing import key_of
from ..plan.permutation import permute
from ..processes import usable_cores
from ..store.fields import make_field
from ..store.manifest import Manifest
from ..store.shards import DEFAULT_SHARD_BYTES
from ..store.writer import StoreWriter
from .images import ImageOptions, prepare_record
from .reencoding import Changes
from .source import Entry, Source

_PLACE = "source_index"


@dataclass(frozen=True)
class PackOptions:
    images: ImageOptions
    skip_bad: bool = False
    workers: int | None = None
    shard_bytes: int = DEFAULT_SHARD_BYTES
    shuffle_seed: int | None = None


def _stop_at(entry: Entry, fault: object) -> DatasetError:
    return DatasetError(f"{entry.origin}: {fault}. Repair it, or leave it out with --on-error skip")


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
    if options.images.changes != Changes() and not any(
        f.kind == "image" and not f.many for f in source.fields
    ):
        raise UsageError(
            "the source has no image field to resize or re-encode; for arrays, see --pixel-order"
        )
    if source.first_fault and not options.skip_bad:
        raise _stop_at(source.first_fault, source.first_fault.fault)
    order, fields = np.arange(source.count), source.fields
    if options.shuffle_seed is not None:
        order = permute(order, source.count, key_of(options.shuffle_seed))
    # Otherwise a record's index is its place in the source.
    if (options.shuffle_seed is not None or options.skip_bad) and _PLACE not in (
        field.name for field in fields
    ):
        fields = [*fields, make_field(_PLACE, "int")]
    prepared = pool.in_order(
        functools.partial(prepare_record, options=options.images),
        source.entries(order.tolist()),
        argument=lambda entry: {} if entry.fault else entry.images,
        name=lambda entry: entry.origin,
        workers=options.workers or usable_cores(),
    )
    with StoreWriter(out, shard_bytes=options.shard_bytes) as writer, contextlib.closing(prepared):
        writer.declare(fields)
        for place, (entry, images) in zip(order, prepared, strict=True):
            if entry.fault or isinstance(images, str):
                if not options.skip_bad:
                    raise _stop_at(entry, entry.fault or images)
                on_skip(f"{entry.origin}: {entry.fault or images}")
            else:
                values = {_PLACE: place} | entry.values | {name: cell for name, (cell, _) in images.items()}
                writer.append(values, {name: index for name, (_, index) in images.items()})
            on_entry()
        return writer.finish(classes=source.classes, vocabulary=source.vocabulary)
