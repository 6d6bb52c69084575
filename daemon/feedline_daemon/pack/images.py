"""Preparing one image for the store. This runs in the packing processes."""

import os
import stat
from dataclasses import dataclass

from ..imaging.decode import BadImage, check_image
from ..store.shards import MAX_CELL_BYTES
from . import reencoding


@dataclass(frozen=True)
class ImageOptions:
    max_pixels: int
    changes: reencoding.Changes


def _read(path: str) -> bytes:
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
    cell = _read(image) if isinstance(image, str) else image
    cell = reencoding.apply(cell, options.changes, options.max_pixels)
    return cell, check_image(cell, max_pixels=options.max_pixels)


def prepare_record(
    images: dict[str, str | bytes], options: ImageOptions
) -> dict[str, tuple[bytes, bytes]] | str:
    """Each of a record's images, or why one of them is bad."""
    try:
        return {name: prepare(image, options) for name, image in images.items()}
    except BadImage as error:
        return str(error)
