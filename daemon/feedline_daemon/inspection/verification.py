"""Reading and decoding everything in a dataset."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline_daemon.common import parallel
from feedline_daemon.common.processes import usable_cores
from feedline_daemon.imaging import masks
from feedline_daemon.imaging.decode import BadImage, decode_image
from feedline_daemon.store.records import Record, each_record, in_blocks
from feedline_daemon.store.schema import Schema
from feedline_daemon.store.store import Store
from feedline_daemon.transform import record_fit


def _fault_in(values: dict[str, Any], schema: Schema, max_pixels: int) -> str | None:
    try:
        for field in (field for field in schema.fields if field.kind == "image" and values):
            for cell in values[field.name] if field.many else [values[field.name]]:
                (masks.decode if field.role == "mask" else decode_image)(cell, max_pixels=max_pixels)
        if values:
            record_fit.checked_size(schema, values)
    except BadImage as error:
        return str(error)
    return None


def _with_seek_faults(store: Store) -> Iterator[Record]:
    """A block's seek indexes are checked right after it, since they lie between its images."""
    fields = store.manifest.fields
    indexed = [field for field in fields if field.kind == "image" and store.has_seek_index(field)]
    records = each_record(store, fields, np.arange(store.manifest.records))
    for indices in in_blocks(store):
        block = list(itertools.islice(records, len(indices)))
        damaged = {row for field in indexed for row in store.damaged_seek_indexes(field, indices)}
        for row, record in enumerate(block):
            is_damaged = row in damaged and not record.fault
            yield record._replace(fault="its seek index fails its checksum") if is_damaged else record


def check_each(store: Store, *, workers: int | None, max_pixels: int) -> Iterator[str | None]:
    """For each record in turn, None or what is wrong with it."""
    fields = store.manifest.fields
    checked = [field for field in fields if field.kind == "image" or field.role]

    def checked_values(record: Record) -> dict[str, Any]:
        return {} if record.fault else {field.name: record.values[field.name] for field in checked}

    results = parallel.in_order(
        functools.partial(_fault_in, schema=Schema(checked), max_pixels=max_pixels),
        _with_seek_faults(store),
        argument=checked_values,
        name=lambda record: store.name_record(record.index),
        workers=workers or usable_cores(),
    )
    with contextlib.closing(results):
        for record, decode_fault in results:
            fault = record.fault or decode_fault
            yield fault and f"{store.name_record(record.index)}: {fault}"
