"""Writing tar, RecordIO and Arrow files, and reading them back as served and as packed."""

import io
import re
import shlex
import struct
import tarfile

import numpy as np
import pytest

from feedline import DatasetError
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.registry import find_source, format_named
from support import cli

MAGIC = b"\x0a\x23\xd7\xce"


class Bad(str):
    """In place of a value that makes its record bad. One that is expected is part of the cause."""


def tar(members, format=tarfile.PAX_FORMAT, mtime=1.5):
    """`members` maps names to contents, or is a list of such pairs."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=format) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            header = tarfile.TarInfo(name)
            header.mtime, header.size = mtime, len(content or b"")
            header.type = tarfile.SYMTYPE if content is None else tarfile.REGTYPE
            archive.addfile(header, io.BytesIO(content or b""))
    return stream.getvalue()


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def record(key, label, image):
    labels = label if isinstance(label, list) else []
    data = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0 if labels else label, key, 0, *labels) + image
    cuts = [place for place in range(0, len(data), 4) if data[place : place + 4] == MAGIC]
    pieces = [data[start + 4 : stop] for start, stop in zip([-4, *cuts], [*cuts, len(data)], strict=True)]
    flags = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for flag, piece in zip(flags, pieces, strict=True)
    )


def recordio(records):
    """The files of `records`, which maps keys to a label and an image."""
    data, index = b"", ""
    for key, (label, image) in records.items():
        index += f"{key}\t{len(data)}\n"
        data += record(key, label, image)
    return {"train.rec": data, "train.idx": index.encode()}


def arrow(table, rows=2, opener="new_stream", **options):
    import pyarrow as pa

    stream = io.BytesIO()
    with getattr(pa.ipc, opener)(stream, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return stream.getvalue()


def parquet(table, **options):
    import pyarrow.parquet as pq

    pq.write_table(table, stream := io.BytesIO(), **options)
    return stream.getvalue()


def _plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list):
        return list(map(_plain, value))
    return "NaN" if value != value else value


def stored(path):
    """A source's or a dataset's manifest, and each field's values as plain Python."""
    store = open_store(path)
    columns = {}
    for field in store.manifest.fields:
        values, faults = store.read([field], np.arange(store.manifest.records))
        columns[field.name] = [
            Bad(faults[row]) if row in faults else _plain(value)
            for row, value in enumerate(values[field.name])
        ]
    return store.manifest, columns


def to_pack(source):
    """What packing would store, without its check of the images."""
    columns = {field.name: [] for field in source.fields}
    for entry in source.entries(list(range(source.count))):
        for field in source.fields:
            value = (entry.values | entry.images).get(field.name)
            if entry.fault or value is None:
                columns[field.name].append(Bad(entry.fault or "it has no image"))
            else:
                stays = field.kind == "image"  # which may be a path
                columns[field.name].append(value if stays else _plain(field.decode(field.encode(value))))
    return columns


def assert_columns(found, expected):
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert len(found[name]) == len(values), name
        for got, value in zip(found[name], values, strict=True):
            if isinstance(value, Bad):
                assert isinstance(got, Bad) and value in got, (name, got)
            else:
                assert got == value and not isinstance(got, Bad), (name, got)


def scan(path):
    """The format's records, in this process."""
    name, found = find_source(path)
    with format_named(name).scan(found, SourceOptions(), None) as opened:
        return opened, [opened.records(part, 0) for part in range(opened.parts)]


def refusal(path):
    with pytest.raises(DatasetError) as caught:
        scan(path)
    return str(caught.value)


def packed_as_told(path, folder, *flags):
    """Runs the command that the refusal to serve `path` gives."""
    words = shlex.split(re.search(r"`feedline (pack .* OUT)`", refusal(path))[1])
    return folder / "OUT", cli(*words, "--workers", 1, *flags, cwd=folder).stderr
