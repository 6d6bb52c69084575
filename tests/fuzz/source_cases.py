"""Damaged source files. A case's first byte says which file the rest is.

As a program, it writes the sound ones into a folder.
"""

import contextlib
import gzip
import io
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from feedline import DatasetError
from feedline_daemon.pack.parquet import read_tables
from feedline_daemon.pack.webdataset import read_webdataset
from feedline_daemon.store.in_place.index_writer import IndexWriter
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.records import Ranges
from feedline_daemon.store.sources.registry import find_source, format_named
from feedline_daemon.store.sources.webdataset.archive import compression_of, open_archive
from store.sources.source_files import MAGIC, arrow, npy, parquet, recordio, tar, to_pack
from support import write_files

_JPEG = b"\xff\xd8\xff\xe0"
_MEMBERS = {
    "a.jpg": _JPEG,
    "a.cls": b"1",
    "a.npy": npy(np.ones((2, 2), "<f4")),
    "a.txt.gz": gzip.compress(b"a", mtime=0),
    "é/" * 40 + "b.png": _JPEG,
    "link.jpg": None,
    "c.n.npy": npy(np.int8(1)),
    "c.json": b"{}",
}
_RECORDS = recordio({1: (1, _JPEG), 2: ([2, 3], _JPEG + MAGIC + b"x"), 0: ([3, 4], b""), 3: ([1, 3], b"")})
_IMAGE = {"bytes": _JPEG, "path": "a.jpg"}
_TABLE = pa.table(
    {
        "image": [_IMAGE, None, {"bytes": None, "path": "b.jpg"}],
        "pages": [[_IMAGE], [], None],
        "label": [1, None, 0],
        "kind": pa.array(["a", "b", None]).dictionary_encode(),
        "boxes": [[[1.0, 2.0]], [], [[3.0, 4.0]]],
        "meta": [{"a": ["x"]}, None, {"a": []}],
    },
    metadata={"huggingface": '{"info":{"features":{"label":{"_type":"ClassLabel","names":["a","b"]}}}}'},
)
_SAVED = {
    "0.arrow": arrow(_TABLE),
    "state.json": b'{"_data_files": [{"filename": "0.arrow"}]}',
    "dataset_info.json": b'{"features": {"label": {"_type": "Value"}}, "splits": {"train": {}}}',
}
# The name of the file that is damaged, among all files of its source.
SOURCES = [
    *(
        ("0.tar", {"0.tar": tar(_MEMBERS, format).rstrip(b"\0") + bytes(1534)})
        for format in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT)
    ),
    ("0.tar", {"0.tar": gzip.compress(tar(_MEMBERS), mtime=0)}),
    ("train.rec", _RECORDS),
    ("train.idx", _RECORDS),
    ("train.rec", {"train.rec": _RECORDS["train.rec"]}),
    *((name, _SAVED) for name in _SAVED),
    ("0.arrow", {"0.arrow": arrow(_TABLE, opener="new_file")}),
    ("0.arrow", {"0.arrow": arrow(_TABLE, compression="lz4")}),
    ("0.parquet", {"0.parquet": parquet(_TABLE)}),
    ("0.parquet", {"0.parquet": parquet(_TABLE, compression="none", store_schema=False)}),
]
SEEDS = [bytes([number]) + files[name] for number, (name, files) in enumerate(SOURCES)]


def with_sound_checksums(case):
    """Or nearly every change to a tar header would end at its checksum."""
    data = bytearray(case)
    for start in range(1, len(data) - 512, 512):
        if data[start + 257 : start + 262] == b"ustar":
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
    return bytes(data)


def _index(folder, target):
    name, found = find_source(folder)
    with format_named(name).scan(found, SourceOptions(), None) as scan:
        writer = IndexWriter(name, found, scan)
        for part in range(scan.parts):
            records = scan.records(part, 0)
            for column in records.columns.values():
                if isinstance(column, Ranges):
                    assert np.all(
                        (column.offsets >= 0) & (column.offsets + column.lengths <= found.files.size(part))
                    )
            writer.add(part, records)
        writer.finish(target)


def _compare_with_tarfile(file):
    with open_archive(file) as archive:
        ours = [
            (member.name, member.offset, member.size) for member in archive.members() if not member.is_link
        ]
    # It also reads numbers that we do not need, and stops at a bad one. It keeps global headers in force.
    with (
        contextlib.suppress(tarfile.ReadError),
        tarfile.open(fileobj=io.BytesIO(file.read_bytes())) as archive,
    ):
        theirs = [(member.name, member.offset_data, member.size) for member in archive if member.isreg()]
        assert archive.pax_headers or ours[: len(theirs)] == theirs


def run_case(case):
    """Returns how many of the ways to read it did not refuse it. Anything but a DatasetError is a finding."""
    name, files = SOURCES[case[0] % len(SOURCES) if case else 0]
    with tempfile.TemporaryDirectory() as work:
        folder = write_files(Path(work, "source"), files | {name: case[1:]})
        ways = [lambda: _index(folder, Path(work))]
        if name == "0.tar":
            ways.append(lambda: to_pack(read_webdataset([folder])))
            ways.append(lambda: compression_of(folder / name) or _compare_with_tarfile(folder / name))
        elif "train.rec" not in files:
            ways.append(lambda: to_pack(read_tables([folder])))
        passed = 0
        for way in ways:
            with contextlib.suppress(DatasetError), contextlib.redirect_stderr(io.StringIO()):
                way()
                passed += 1
        return passed


if __name__ == "__main__":
    write_files(Path(sys.argv[1]), {str(number): seed for number, seed in enumerate(SEEDS)})
