"""Packing a source: its images are checked and indexed in parallel, and written in order."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from feedline import DatasetError, UsageError

from .. import pool
from ..hashing import key_of
from ..imaging.decode import BadImage, check_image
from ..plan.permutation import permute
from ..processes import usable_cores
from ..store.fields import make_field
from ..store.manifest import Manifest
from ..store.shards import DEFAULT_SHARD_BYTES
from ..store.writer import StoreWriter
from .images import ImageOptions, prepare_record
from .reencoding import Changes
from .source import Entry, Source, column_blocks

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


def _runs(source: Source, seed: int | None) -> list[tuple[str | None, range | np.ndarray]]:
    """The places in the order of packing: each sequence's with its name, or else all as one run."""

    def order(count: int) -> np.ndarray:
        return np.arange(count) if seed is None else permute(np.arange(count), count, key_of(seed))

    if source.sequences:
        names, edges = source.sequences
        return [(names[n], range(edges[n], edges[n + 1])) for n in order(len(names)).tolist()]
    size = source.group_size
    return [(None, (order(source.count // size)[:, None] * size + np.arange(size)).ravel())]


def _as_array(places: range | np.ndarray) -> np.ndarray:
    return np.arange(places.start, places.stop) if isinstance(places, range) else places


def _write_columns(
    source: Source, writer: StoreWriter, options: PackOptions, advance: Callable[[int], None]
) -> None:
    assert source.columns
    images = [field.name for field in source.fields if field.kind == "image"]
    for name, places in _runs(source, options.shuffle_seed):
        for block, columns in column_blocks(source.columns, _as_array(places), source.fields):
            try:
                for image in images:  # those of one block have one size
                    check_image(columns[image][0], max_pixels=options.images.max_pixels)
            except BadImage as error:
                raise DatasetError(f"{name or 'the source'}, field {image!r}: {error}") from None
            writer.append_many({_PLACE: block} | columns)
            advance(len(block))
        if name is not None:
            writer.end_sequence(name)


def _write_entries(
    source: Source,
    writer: StoreWriter,
    options: PackOptions,
    advance: Callable[[], None],
    on_skip: Callable[[str], None],
) -> None:
    runs = _runs(source, options.shuffle_seed)
    prepared = pool.in_order(
        functools.partial(prepare_record, options=options.images),
        source.entries(np.concatenate([_as_array(places) for _, places in runs]).tolist()),
        argument=lambda entry: {} if entry.fault else entry.images,
        name=lambda entry: entry.origin,
        workers=options.workers or usable_cores(),
    )

    def end_part(name: str | None, parts: Iterator[int]) -> None:
        if name is not None and writer.records > writer.records_in_sequences:
            writer.end_sequence(name if (part := next(parts)) == 1 else f"{name}#{part}")

    with contextlib.closing(prepared):
        for name, places in runs:
            parts = itertools.count(1)
            for place, (entry, images) in zip(places, itertools.islice(prepared, len(places)), strict=True):
                if entry.fault or isinstance(images, str):
                    if not options.skip_bad:
                        raise _stop_at(entry, entry.fault or images)
                    on_skip(f"{entry.origin}: {entry.fault or images}")
                    end_part(name, parts)  # so that no window spans the gap
                else:
                    cells = {field: cell for field, (cell, _) in images.items()}
                    seek_indexes = {field: index for field, (_, index) in images.items()}
                    writer.append({_PLACE: place} | entry.values | cells, seek_indexes)
                advance()
            end_part(name, parts)


def pack(
    source: Source,
    out: Path,
    options: PackOptions,
    *,
    on_entry: Callable[..., None],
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
    fields = source.fields
    # Otherwise a record's index is its place in the source.
    if (options.shuffle_seed is not None or options.skip_bad) and _PLACE not in (
        field.name for field in fields
    ):
        fields = [*fields, make_field(_PLACE, "int")]
    with StoreWriter(out, shard_bytes=options.shard_bytes) as writer:
        writer.declare(fields)
        if source.columns and options.images.changes in (Changes(), Changes(raw=True)):
            _write_columns(source, writer, options, on_entry)
        else:
            _write_entries(source, writer, options, on_entry, on_skip)
        return writer.finish(classes=source.classes, vocabulary=source.vocabulary)
