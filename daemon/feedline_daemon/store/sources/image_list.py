"""A list of image files and their labels as a format. A loader writes one for an ImageFolder's `samples`."""

import contextlib
import os
from pathlib import Path

import msgspec
import numpy as np

from feedline import DatasetError
from feedline.protocol.image_list import SUFFIX
from feedline_daemon.common.terminal import as_utf8

from .folder import FileScan
from .folder_walk import list_files
from .format import Found, SourceFormat
from .listing import Listing


class _Labels(msgspec.Struct):
    labels: bytes
    classes: list[bytes]


class _List(_Labels):
    root: bytes
    # As in a Listing.
    names: bytes


def _find(path: Path) -> Found | None:
    """The source's path is the root, so all lists of it, and the folder itself, share their seek indexes."""
    if path.suffix != SUFFIX or not path.is_file():
        return None
    try:
        listed = msgspec.msgpack.decode(path.read_bytes(), type=_List)
    except msgspec.DecodeError as error:
        raise DatasetError(f"{path} is damaged: {error}") from None
    if not listed.names.endswith(b"\0") or 8 * listed.names.count(0) != len(listed.labels):
        raise DatasetError(f"{path} is damaged: it does not have one label for each file")
    root = Path(os.fsdecode(listed.root)).resolve()
    labels = msgspec.msgpack.encode(_Labels(listed.labels, listed.classes))
    return Found(root, msgspec.structs.replace(list_files(root, listed.names), for_scan=labels), path)


class _ListScan(FileScan):
    how_missing = "is missing"

    def __init__(self, files: Listing) -> None:
        given = msgspec.msgpack.decode(files.for_scan, type=_Labels)
        self._files, self._images = files, np.arange(len(files))
        self._labels = np.frombuffer(given.labels, "<i8")
        self.classes = [as_utf8(os.fsdecode(name)) for name in given.classes] or None
        self.total = len(files)


FORMAT = SourceFormat(
    find=_find,
    scan=lambda found, *_: contextlib.nullcontext(_ListScan(found.files)),
    shuffle="full",
    has_file_per_record=True,
)
