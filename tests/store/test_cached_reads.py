"""The two ways in which C reads ranges that the page cache has, against xxhash and the files' own bytes."""

import mmap
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import xxhash

from feedline import DatasetError
from feedline_daemon.store.io import _cached, mappings
from feedline_daemon.store.io.byte_source import LOCATION
from feedline_daemon.store.io.file_set import FileSet

CONTENT = np.random.default_rng(0).bytes(1 << 17)
WAYS = pytest.mark.parametrize("way", ["read", "copy"])


class Opened:
    def __init__(self, path: Path) -> None:
        path.write_bytes(CONTENT)
        self.file = path.open("r+b")
        self.mapping = mmap.mmap(self.file.fileno(), 0, prot=mmap.PROT_READ)

    def take(self, way, ranges, starts, out, *, simd=True):
        source = self.mapping if way == "copy" else np.full(len(ranges), self.file.fileno(), np.int32)
        return getattr(_cached, way)(source, ranges, out.data, np.array(starts, np.int64), simd)


@pytest.fixture
def opened(tmp_path, way):
    made = Opened(tmp_path / "file")
    with made.file, made.mapping:
        if not made.take(way, ranges_of([(0, 1)]), [0], np.empty(1, np.uint8)) and way == "read":
            skip_unless_reads_never_wait(made.file.fileno())
        yield made


def skip_unless_reads_never_wait(descriptor):
    try:
        os.preadv(descriptor, [bytearray(1)], 0, 8)
    except (OSError, NotImplementedError):
        pytest.skip("this file system cannot tell what is cached")


def ranges_of(spans):
    digests = (xxhash.xxh3_64_intdigest(CONTENT[start : start + length]) for start, length in spans)
    return np.array([(0, length, start, next(digests)) for start, length in spans], LOCATION)


@WAYS
@pytest.mark.parametrize("simd", [True, False])
def test_the_checksum_is_xxh3_at_every_length(opened, way, simd):
    spans = [(length % 61, length) for length in [*range(2200), 65536, 100_001]]
    ranges = ranges_of(spans)
    stops = ranges["length"].cumsum()
    out = np.zeros(stops[-1], np.uint8)
    assert opened.take(way, ranges, stops - ranges["length"], out, simd=simd) == len(spans)
    assert out.tobytes() == b"".join(CONTENT[start : start + length] for start, length in spans)


@WAYS
@pytest.mark.parametrize(
    ("column", "value", "start"),
    [
        ("checksum", 1, 200),
        ("offset", len(CONTENT) - 99, 200),
        ("offset", 2**64 - 1, 200),
        ("length", 2**32 - 1, 200),
        ("shard", 0, 301),
        ("shard", 0, -1),
    ],
)
def test_it_stops_at_a_range_that_is_unsound_or_does_not_fit(opened, way, column, value, start):
    ranges, room = ranges_of([(at, 100) for at in (0, 100, 200, 300)]), np.zeros(600, np.uint8)
    ranges[column][2] = value
    assert opened.take(way, ranges, [0, 100, start, 300], room[100:500]) == 2
    assert not room[:100].any() and not room[400:].any()


@WAYS
@pytest.mark.parametrize("blocked", [[], [signal.SIGBUS]])
def test_a_file_that_is_cut_short_raises_no_signal(opened, way, blocked):
    ranges, out = ranges_of([(0, 100), (70_000, 100)]), np.zeros(200, np.uint8)
    opened.file.truncate(1000)
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    try:
        assert [opened.take(way, ranges, [0, 100], out) for _ in range(2)] == [1, 1]
    finally:
        assert signal.pthread_sigmask(signal.SIG_SETMASK, earlier) == earlier | set(blocked)


def test_a_mapped_file_that_is_cut_short_during_a_read_is_named(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_bytes(CONTENT)
    copy, files = _cached.copy, FileSet([(str(path), len(CONTENT))])
    monkeypatch.setattr(mappings, "_is_allowed", True)
    monkeypatch.setattr(_cached, "copy", lambda *arguments: os.truncate(path, 1000) or copy(*arguments))
    with pytest.raises(DatasetError, match="file has 1,000 bytes .* truncated"):
        files.read(ranges_of([(0, 100), (70_000, 100)]), np.zeros(200, np.uint8).data, np.array([0, 100]))
