"""Packing a source: its images are checked and indexed in parallel, and written in order."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from feedline import DatasetError, UsageError
from feedline_daemon.common import parallel
from feedline_daemon.common.hashing import key_of
from feedline_daemon.common.processes import usable_cores
from feedline_daemon.imaging.decode import BadImage, check_image
from feedline_daemon.plan.permutation import permute
from feedline_daemon.store.manifest import Manifest
from feedline_daemon.store.packed.shards import DEFAULT_SHARD_BYTES
from feedline_daemon.store.packed.writer import StoreWriter
from feedline_daemon.store.schema import Schema, make_field
from feedline_daemon.transform import record_fit

from .images import ImageOptions, Unprepared, prepare_record
from .reencoding import Changes
from .source import Entry, Source, column_blocks
from .spool import spooled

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


def _lack(entry: Entry) -> str | None:
    if entry.images and all(image is None for image in entry.images.values()):
        return "it has no image"
    return entry.gaps[0] if entry.gaps else None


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
    out: Path,
    options: PackOptions,
    advance: Callable[[], None],
    on_skip: Callable[[str], None],
    on_note: Callable[[str, str], None],
) -> set[str]:
    """Returns the masks that have ids of 16 bits."""
    schema = Schema(source.fields, keypoint_pairs=source.keypoint_pairs)
    with_role, wide_masks = {field.name for field in source.fields if field.role}, set()

    def unprepared(entry: Entry) -> Unprepared:
        values = {name: entry.values[name] for name in with_role & entry.values.keys()}
        return Unprepared({}) if entry.fault else Unprepared(entry.images, values, entry.annotate)

    runs = _runs(source, options.shuffle_seed)
    order = np.concatenate([_as_array(places) for _, places in runs]).tolist()
    needs_spool = source.is_sequential and options.shuffle_seed is not None
    prepared = parallel.in_order(
        functools.partial(prepare_record, options=options.images, annotated=schema if with_role else None),
        spooled(source, order, out.parent) if needs_spool else source.entries(order),
        argument=unprepared,
        held=lambda entry: (entry.images, entry.values),
        name=lambda entry: entry.origin,
        workers=options.workers or usable_cores(),
    )

    def end_part(name: str | None, parts: Iterator[int]) -> None:
        if name is not None and writer.records > writer.records_in_sequences:
            writer.end_sequence(name if (part := next(parts)) == 1 else f"{name}#{part}")

    with contextlib.closing(prepared):
        for name, places in runs:
            parts = itertools.count(1)
            for place, (entry, result) in zip(places, itertools.islice(prepared, len(places)), strict=True):
                images, notes = result
                fault = entry.fault or (images if isinstance(images, str) else None)
                if fault and not options.skip_bad:
                    raise _stop_at(entry, fault)
                if options.skip_bad and (fault := fault or _lack(entry)):
                    on_skip(f"{entry.origin}: {fault}")
                    end_part(name, parts)  # so that no window spans the gap
                else:
                    for note in [*notes, *entry.gaps]:
                        on_note(entry.origin, note)
                    cells = {field: cell for field, (cell, _) in images.items()}
                    seek_indexes = {field: index for field, (_, index) in images.items()}
                    writer.append({_PLACE: place} | entry.values | cells, seek_indexes)
                    wide_masks |= record_fit.wide_masks(schema, cells)
                advance()
            end_part(name, parts)
    return wide_masks


def _check_changes(source: Source, changes: Changes) -> None:
    if changes != Changes() and not any(field.kind == "image" for field in source.fields):
        raise UsageError(
            "the source has no image field to resize or re-encode; for arrays, see --pixel-order"
        )
    if (changes.resize or changes.pad) and (names := [field.name for field in source.fields if field.role]):
        raise UsageError(
            f"--resize and --pad would change the image and not {', '.join(names)}; pack without them, "
            "and resize in the stream with ops.Resize, which moves them all"
        )
    if changes.quality and (names := [field.name for field in source.fields if field.role == "target"]):
        raise UsageError(
            f"--quality would change the pixels that {names[0]!r} is meant to teach; pack without it"
        )


def change_notes(source: Source, changes: Changes) -> list[str]:
    """Masks and coordinates are labels too."""
    notes = []
    images = [field.name for field in source.fields if field.kind == "image" and not field.role]
    if len(images) > 1 and (changes.resize or changes.quality):
        notes.append(f"each of {', '.join(images)} is changed as a photo is, which blends a mask's values")
    arrays = [f.name for f in source.fields if f.kind == "array" and f.name != "captions" and not f.role]
    if images and arrays and (changes.resize or changes.pad):
        notes.append(
            f"only images change size; any coordinates or masks in {', '.join(arrays)} stay as they are"
        )
    return notes


def pack(
    source: Source,
    out: Path,
    options: PackOptions,
    *,
    on_entry: Callable[..., None],
    on_skip: Callable[[str], None],
    on_note: Callable[[str, str], None] = lambda origin, note: None,
) -> Manifest:
    if source.folder and out.resolve().is_relative_to(source.folder.resolve()):
        raise UsageError(f"{out} lies inside the source {source.folder}; write the dataset somewhere else")
    _check_changes(source, options.images.changes)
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
        wide_masks: set[str] = set()
        if source.columns and options.images.changes in (Changes(), Changes(raw=True)):
            _write_columns(source, writer, options, on_entry)
        else:
            wide_masks = _write_entries(source, writer, out, options, on_entry, on_skip, on_note)
        return writer.finish(
            classes=source.classes,
            vocabulary=source.vocabulary,
            wide_masks=sorted(wide_masks),
            keypoint_pairs=source.keypoint_pairs,
            annotated_upright=source.annotated_upright or any(field.role == "mask" for field in fields),
        )
