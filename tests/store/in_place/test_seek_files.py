"""The stored seek indexes against a dictionary: an entry is right, or it is missing."""

import os
import random
import shutil
import socket

import lmdb
import pytest

from feedline_daemon.imaging.decode import check_image
from feedline_daemon.imaging.seek_index import NO_INDEX
from feedline_daemon.store.in_place.seek_files import SeekFiles
from store.in_place.staging import Staging
from support import ROOT, TESTS_ON_PATH, start_python


def pairs(count, seed=0):
    rng = random.Random(seed)
    return {rng.randbytes(100): rng.randbytes(rng.randint(1, 200)) for _ in range(count)}


def add(folder, entries, room=None):
    SeekFiles(folder).add(list(entries), list(entries.values()), room or len(entries))


def found(folder, images):
    staging = Staging()
    indexes = staging.cut(SeekFiles(folder).read(list(images), staging.allocate))
    return {image: index for image, index in zip(images, indexes, strict=True) if index}


def log_bytes(folder):
    return sum(log.stat().st_size for log in folder.glob("seek1/log.*"))


def test_a_refusal_by_older_rules_is_absent_and_is_replaced(tmp_path):
    add(tmp_path, {b"progressive": b"\0", b"cmyk": NO_INDEX})
    assert found(tmp_path, [b"progressive", b"cmyk"]) == {b"cmyk": NO_INDEX}
    add(tmp_path, {b"progressive": b"a copy"})
    assert found(tmp_path, [b"progressive"]) == {b"progressive": b"a copy"}


@pytest.mark.parametrize("can_read_without_waiting", [True, False])
def test_entries_outlast_a_larger_table_and_come_from_any_host(
    tmp_path, monkeypatch, can_read_without_waiting
):
    if not can_read_without_waiting:
        monkeypatch.delattr(os, "RWF_NOWAIT", raising=False)
    entries = {}
    for count in (1, 16, 300, 2000):
        monkeypatch.setattr(socket, "gethostname", f"node-{count}".lower)
        entries |= pairs(count, count)
        add(tmp_path, entries)
        assert found(tmp_path, [*entries, *pairs(50, -1 << 20)]) == entries
    assert log_bytes(tmp_path) == sum(8 + len(index) for index in entries.values())
    assert sum(len(lengths) for lengths in SeekFiles(tmp_path).index_lengths()) == len(entries)


def scribble(content, rng):
    for _ in range(rng.randint(1, 300)):
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    return content


HARMS = [
    scribble,
    lambda content, rng: content[: rng.randrange(len(content))],
    lambda content, rng: content[rng.randrange(len(content)) :],
    lambda content, rng: rng.randbytes(len(content)),
    lambda content, _: bytes(len(content)),
]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["table.*", "log.*"])
def test_damage_gives_no_wrong_entry_and_is_mended_by_adding(tmp_path, name, harm):
    entries = pairs(200)
    for seed in range(8):
        add(folder := tmp_path / str(seed), entries)
        (file,) = folder.glob(f"seek1/{name}")
        file.write_bytes(harm(bytearray(file.read_bytes()), random.Random(seed)))
        assert found(folder, entries).items() <= entries.items()
        for _ in range(3):  # a damaged slot that looks taken may cost another entry its place
            add(folder, entries)
        assert found(folder, entries) == entries


def test_an_entry_is_not_given_to_another_image_with_its_address(tmp_path, monkeypatch):
    monkeypatch.setattr("xxhash.xxh3_128_digest", lambda image: bytes(image[:8]) + b"the same")
    add(tmp_path, {b"one image": b"its index"})
    assert found(tmp_path, [b"one image", b"its twin!"]) == {b"one image": b"its index"}


def test_a_table_full_of_images_that_have_gone_takes_the_new_ones(tmp_path):
    for generation in range(6):
        add(tmp_path, entries := pairs(256, generation))
    for _ in range(20):
        add(tmp_path, entries)
    assert found(tmp_path, entries) == entries


WRITER = """
import pathlib, sys
from store.in_place.test_seek_files import add, pairs
print(flush=True)
input()
for part in range(50):
    add(pathlib.Path(sys.argv[1]), pairs(20, 100 * int(sys.argv[2]) + part), 4000)
"""


def test_processes_write_at_once(tmp_path):
    writers = [start_python(WRITER, tmp_path, seed, env=os.environ | TESTS_ON_PATH) for seed in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    for writer in writers:
        writer.communicate(timeout=60)
        assert writer.returncode == 0
    entries = dict(item for n in range(150) for item in pairs(20, n // 50 * 100 + n % 50).items())
    kept = found(tmp_path, entries)
    # Two may take one slot in the same microseconds.
    assert kept.items() <= entries.items() and len(kept) >= len(entries) - 10


def test_the_frozen_sample_of_version_1_is_read(tmp_path):
    frozen = ROOT / "tests" / "frozen"
    database = lmdb.open(str(frozen / "index-1/data.mdb"), subdir=False, readonly=True, lock=False)
    with database, database.begin() as transaction:
        values = [value for _, value in transaction.cursor()]
    images = [value[value.index(b"\xff\xd8") : value.rindex(b"\xff\xd9") + 2] for value in values]
    shutil.copytree(frozen / "seek-1", tmp_path / "seek1")
    assert found(tmp_path, images) == {image: check_image(image) for image in images} and len(images) == 3
