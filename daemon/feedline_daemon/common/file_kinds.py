"""Saying what a file is, when it was given to a command that reads something else."""

import contextlib
import re
from pathlib import Path

from feedline import DatasetError
from feedline_daemon.common.image_signatures import is_image

HEAD_BYTES = 512
_UNPACK = "unpack it first"
_WRITER = "read it in Python, into a feedline_daemon.DatasetWriter"
_TABLE = f"export it as CSV for `feedline pack list`, or {_WRITER}"
_ARRAYS = "`feedline pack arrays` reads it"
_KINDS = [
    (
        rb".{257}ustar[\0 ]",
        "a tar archive",
        "a WebDataset is served in place as *.tar, or as **/*.tar from subfolders, or read by "
        f"`feedline pack webdataset`; else {_UNPACK}",
    ),
    (rb"PAR1[\0\x15]", "a Parquet file", "`feedline pack parquet` reads it"),
    (rb"ARROW1\0|FEA1.*\0|\xff{4}..\0\0", "an Arrow file", f"it is served in place as *.arrow; or {_TABLE}"),
    (rb"SQLite format 3\0", "an SQLite database", _TABLE),
    (rb"PK\x03\x04.*\.npy", "an .npz file", _ARRAYS),
    (rb"PK\x03\x04.*data\.pkl", "a PyTorch file", _WRITER),
    (
        rb"PK\x03\x04.*(Content_Types|_rels/|docProps/|xl/|opendocument)|\xd0\xcf\x11\xe0",
        "a spreadsheet or another office document",
        "save it as CSV for `feedline pack list`",
    ),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (
        rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
        "a compressed file",
        f"`feedline pack webdataset` reads a compressed WebDataset; otherwise {_UNPACK}",
    ),
    (rb"\x93NUMPY", "a .npy file", _ARRAYS),
    (rb"\x89HDF", "an HDF5 file", "`feedline pack arrays` and `feedline pack hdf5` read it"),
    (rb"MATLAB \d\.\d MAT", "a MATLAB file", f"save it with -v7.3 for `feedline pack arrays`, or {_WRITER}"),
    (rb"\x80[\x02-\x05]", "a pickle", _WRITER),
    (rb"\x0a\x23\xd7\xce", "an MXNet RecordIO file", "it is served in place as *.rec"),
    (rb".{12}(.{4})?\xde\xc0\xef\xbe", "an LMDB database", "serve it as it is, or use `feedline pack lmdb`"),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page", "if it was downloaded, fetch the raw file instead"),
    (rb"(\xef\xbb\xbf)?\s*<(\?xml|annotations?>)", "an XML document", _TABLE),
    (rb"%PDF-", "a PDF document", "export the table as CSV"),
    (rb"\{\\rtf", "a rich text document", "save it as plain text"),
]


def refuse_known_kind(file: Path, head: bytes, wanted: str) -> None:
    """`head` is the start of the file, and `wanted` what it should have been, as in "a list"."""
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, head[:HEAD_BYTES], re.DOTALL):
            raise DatasetError(f"{file} is {kind}, not {wanted}; {remedy}")
    if is_image(head) and b"\0" in head:  # a list may begin with "P1 3"
        raise DatasetError(
            f"{file} is an image, not {wanted}; name its folder, to serve or for `feedline pack folder`"
        )


def refuse_known_file(path: Path, wanted: str) -> None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                refuse_known_kind(path, file.read(HEAD_BYTES), wanted)
