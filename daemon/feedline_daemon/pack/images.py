"""Preparing one image for the store. This runs in the packing processes."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline_daemon.imaging import masks, notes
from feedline_daemon.imaging.decode import BadImage, check_image
from feedline_daemon.imaging.seek_index import holds_copy
from feedline_daemon.store.packed.shards import MAX_CELL_BYTES
from feedline_daemon.store.schema import Schema
from feedline_daemon.transform import record_fit

from . import large_photos, reencoding
from .source import Annotate, Image

HAS_COPY = (
    "a progressive JPEG is stored with a lossless baseline copy of about its own size, "
    "so that it streams as fast as other JPEGs"
)


@dataclass(frozen=True)
class ImageOptions:
    max_pixels: int
    changes: reencoding.Changes


class Unprepared(NamedTuple):
    """What a worker needs of a record."""

    images: Mapping[str, Image | list[Image]]
    # Those that have a role.
    values: Mapping[str, Any] = {}
    annotate: Annotate | None = None


def read_file(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise BadImage("it is not a file")
        if status.st_size > MAX_CELL_BYTES:
            raise BadImage("the file is larger than the limit of 1 GiB")
        with open(path, "rb") as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise BadImage(getattr(error, "strerror", None) or str(error)) from None


def prepare(image: str | bytes, options: ImageOptions) -> tuple[bytes, bytes]:
    """The cell to store and its seek index. Raises BadImage."""
    cell = read_file(image) if isinstance(image, str) else image
    cell = reencoding.apply(cell, options.changes, options.max_pixels)
    return cell, check_image(cell, max_pixels=options.max_pixels)


def _prepare_field(
    name: str, value: Image | list[Image], options: ImageOptions, found: list[str]
) -> tuple[Any, bytes]:
    """Lists have no seek indexes."""
    if isinstance(value, list):
        return [_prepare_field(name, item, options, found)[0] for item in value], b""
    if value is None:
        found.append(
            f"it has no image in {name!r}, so it is a bad record for streams that ask for that field"
        )
        return b"", b""
    cell, index = prepare(value, options)
    if holds_copy(index):
        found.append(HAS_COPY)
    if index and large_photos.is_large(cell, options.max_pixels):
        found.append(large_photos.LARGE_PHOTO)
    return cell, index


def _loaded(name: str, value: Any) -> bytes:
    if value is None:
        raise BadImage(f"it has no {name!r}")
    try:
        return read_file(value) if isinstance(value, str) else value
    except BadImage as error:
        raise BadImage(f"cannot read {value}: {error}") from None


def _prepare_annotated(
    record: Unprepared, schema: Schema, options: ImageOptions, found: list[str]
) -> dict[str, tuple[Any, bytes]]:
    """Annotations are made upright first, since re-encoding drops the EXIF that they are turned by."""
    image, size = schema.annotated_image, None
    assert image
    values = {**record.values, **record.images}
    for field in schema.fields:
        if field.name in record.images and (field.role or field == image):
            values[field.name] = _loaded(field.name, values[field.name])
        if field.name in record.images and field.role == "mask":
            values[field.name] = masks.for_packing(values[field.name], options.max_pixels)
    if record.annotate:
        made, size = record.annotate(masks.header_of(values[image.name], options.max_pixels))
        values |= made
    values = record_fit.made_upright(schema, values, size)
    pictures = {field.name for field in schema.fields if field.is_picture}
    prepared = {
        name: _prepare_field(name, value, options, found) if name in pictures else (value, b"")
        for name, value in values.items()
    }
    if options.changes != reencoding.Changes():
        record_fit.checked_size(schema, {name: value for name, (value, _) in prepared.items()})
    return prepared


def prepare_record(
    record: Unprepared, options: ImageOptions, annotated: Schema | None = None
) -> tuple[dict[str, tuple[Any, bytes]] | str, set[str]]:
    """Each of a record's images, or why one of them is bad; and the notes on what their pixels lose.

    `annotated` is the schema if it has roles, and then their fields come too.
    """
    try:
        with notes.collecting() as found:
            if annotated and record.images:
                prepared = _prepare_annotated(record, annotated, options, found)
            else:
                prepared = {
                    name: _prepare_field(name, each, options, found) for name, each in record.images.items()
                }
        return prepared, set(found)
    except BadImage as error:
        return str(error), set()
