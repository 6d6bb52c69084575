"""Reading and decoding everything in a dataset."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from .. import pool
from ..imaging.decode import BadImage, decode_image
from ..processes import usable_cores
from ..store.dataset import Store
from ..store.records import Record, each_record

_INDEXES_AT_ONCE = 4096


def _fault_in(images: list[bytes], max_pixels: int) -> str | None:
    try:
        for image in images:
            decode_image(image, max_pixels=max_pixels)
    except BadImage as error:
        return str(error)
    return None


def check_each(store: Store, *, workers: int | None, max_pixels: int) -> Iterator[str | None]:
    """For each record in turn, None or what is wrong with it."""
    fields = store.manifest.fields
    image_fields = [field for field in fields if field.kind == "image"]
    indices = np.arange(store.manifest.records)
    bad_indexes: dict[int, str] = {}
    for field in filter(store.has_seek_index, image_fields):
        for start in range(0, len(indices), _INDEXES_AT_ONCE):
            for row in store.damaged_seek_indexes(field, indices[start : start + _INDEXES_AT_ONCE]):
                bad_indexes[start + row] = "its seek index fails its checksum"

    def images_of(record: Record) -> list[bytes]:
        lists = (
            record.values[field.name] if field.many else [record.values[field.name]] for field in image_fields
        )
        return [] if record.fault else [image for images in lists for image in images]

    results = pool.in_order(
        functools.partial(_fault_in, max_pixels=max_pixels),
        each_record(store, fields, indices),
        argument=images_of,
        name=lambda record: store.name_record(record.index),
        workers=workers or usable_cores(),
    )
    with contextlib.closing(results):
        for record, decode_fault in results:
            fault = record.fault or decode_fault or bad_indexes.get(record.index)
            yield fault and f"{store.name_record(record.index)}: {fault}"
