"""Whatever happens to the cache, the batches stay the same."""

import itertools
import os
import resource
import shutil
import signal
import socket
from concurrent.futures import Future
from types import SimpleNamespace

import lmdb
import numpy as np
import pytest

from feedline import DatasetError
from feedline_daemon.serve.monitoring.file_watch import FileWatch
from feedline_daemon.store.in_place import claims
from feedline_daemon.store.in_place.files import IndexFile
from feedline_daemon.store.opening import open_store
from store.in_place.staging import Staging, staged_indexes
from store.sources.lmdb.databases import datum, write_database
from support import AUGMENT, Daemon, cli, digest, digests, photos, wait_until

IMAGES = photos(40)
ENTRIES = {f"{n:08d}_{n}.jpg": datum(None, image, n % 5, encoded=True) for n, image in enumerate(IMAGES)}


@pytest.fixture
def database(tmp_path, cache):
    return write_database(tmp_path / "db", ENTRIES)


def flip(file):
    with file.open("r+b") as opened:
        content = opened.read()
        opened.seek(0)
        if file.name == "manifest.json":  # still JSON
            opened.write(content.replace(b'"records": 40', b'"records": 30'))
        else:
            opened.write(bytes(byte ^ 1 for byte in content))


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


def contents(store):
    values, faults = store.read(store.manifest.fields, np.arange(store.manifest.records))
    labels = store.load_column(store.manifest.field("label"))
    return values["image"], values["label"].tolist(), labels.tolist(), values["key"], faults


LABELS = [n % 5 for n in range(40)]
EXPECTED = IMAGES, LABELS, LABELS, list(ENTRIES), {}


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("manifest.json", flip),
        ("manifest.json", truncate),
        ("field-0.cells", os.unlink),
        ("field-0.cells", flip),
        ("field-1.values", flip),
        ("field-2.edges", truncate),
    ],
)
def test_a_harmed_file_is_built_again_for_new_and_open_stores(database, name, harm):
    store = open_store(database)
    assert contents(store) == EXPECTED
    sound = (file := store.directory / name).read_bytes()
    harm(file)
    assert contents(open_store(database)) == contents(store) == EXPECTED
    assert file.read_bytes() == sound


@pytest.mark.parametrize("name", ["field-0.cells", "field-0.inner", "field-1.values", "field-2.values"])
def test_a_write_that_overtakes_a_read_of_the_index_is_noticed(database, name, monkeypatch):
    def harm_after_the_check(file):
        stamp = check(file)
        if file.path.endswith(name):
            monkeypatch.setattr(IndexFile, "check", check)
            flip(store.directory / name)
        return stamp

    def read():
        staging, faults = Staging(), {}
        spans = store.read_images(store.manifest.fields[0], np.arange(40), staging.allocate, faults)
        return staging.cut(spans[:, :2]), faults, contents(store)

    store, check = open_store(database), IndexFile.check
    assert read() == (IMAGES, {}, EXPECTED)
    monkeypatch.setattr(IndexFile, "check", harm_after_the_check)
    assert read() == (IMAGES, {}, EXPECTED) and IndexFile.check is check


def test_streams_outlast_every_harm_and_both_indexes_come_back(database, cache):
    def harm_each(pattern, harm):
        for file in list(cache.glob(pattern)):
            harm(file)

    def is_whole():
        status = daemon.status()
        assert status["healthy"]
        return not status["advice"] and list(cache.glob("*/*-keys-*/manifest.json"))

    cli("index", database, "--workers", 1)
    with Daemon({"data": database}, "--decoders", 1) as daemon, daemon.connect() as feed:
        options = {"batch_size": 4, "shuffle": True, "transform": AUGMENT, "prefetch": 1}
        expected = digests(feed.stream("data", **options), 4)
        stream, reader = feed.stream("data", **options), daemon.workers("reader")[0]
        batches = (digest(batch) for _ in range(4) for batch in stream)
        seen = list(itertools.islice(batches, 2))
        harm_each("*/*-keys-*/field-1.values", flip)
        seen += itertools.islice(batches, 8)
        harm_each("*/seek1/*", flip)
        seen += itertools.islice(batches, 8)
        shutil.rmtree(cache, ignore_errors=True)  # a decoder may be adding to it
        os.kill(reader, signal.SIGKILL)
        assert [*seen, *batches] == expected
        wait_until(is_whole, 60)
        assert digests(feed.stream("data", **options)) == expected[:10] and "bad record" not in daemon.log
        assert all(staged_indexes(open_store(database)))


def test_the_index_command_mends_a_seek_index(database, cache):
    cli("index", database, "--workers", 1)
    expected = staged_indexes(open_store(database))
    truncate(next(cache.glob("*/seek1/log.*")))
    assert staged_indexes(open_store(database)) != expected
    cli("index", database, "--workers", 1)
    assert staged_indexes(open_store(database)) == expected and all(expected)


def test_a_cache_with_no_room_says_so(database, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    said = cli("index", database, code=1, preexec_fn=limit).stderr
    assert f"in {cache}" in said and "File too large; set FEEDLINE_CACHE" in said


def test_an_open_store_says_when_its_index_cannot_be_built_again(database, cache):
    store = open_store(database)
    shutil.rmtree(cache)
    cache.touch()
    with pytest.raises(DatasetError, match="set FEEDLINE_CACHE"):
        contents(store)
    cache.unlink()
    assert contents(store) == EXPECTED


def test_an_index_goes_only_when_no_process_and_no_other_node_uses_it(database, monkeypatch):
    def as_another_copy():
        os.utime(database / "data.mdb", (stamp := next(times), stamp))
        return open_store(database)

    times = itertools.count(1)
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "another-node")
        foreign = as_another_copy().directory
    unused, used = as_another_copy().directory, as_another_copy()
    assert (foreign.exists(), unused.exists()) == (True, False)
    monkeypatch.setattr(claims, "_KEPT_SECONDS", 0)
    as_another_copy()
    assert (foreign.exists(), used.directory.exists()) == (False, True)


def test_opening_with_writemap_changes_nothing_and_a_write_does(database):
    store = open_store(database)
    with lmdb.open(str(database), writemap=True, map_size=1 << 26) as environment:
        assert (database / "data.mdb").stat().st_size == 1 << 26
        shutil.rmtree(store.cache_folder)
        assert contents(store) == EXPECTED
        with environment.begin(write=True) as transaction:
            transaction.put(b"00000040_40.jpg", datum(None, IMAGES[0], 1, encoded=True))
        with pytest.raises(DatasetError, match="changed while in use, as by adding records"):
            contents(store)
    assert open_store(database).manifest.records == 41


def test_bytes_written_into_a_record_stop_the_reading(database):
    store = open_store(database)
    with (database / "data.mdb").open("r+b") as file:
        file.seek(int(store.locations(store.manifest.fields[0], np.array([39]))["offset"][0]) + 99)
        file.write(b"other")
    with pytest.raises(DatasetError, match="changed"):
        contents(store)


def test_a_look_that_fails_is_reported_and_the_next_dataset_is_looked_at(caplog):
    def in_background(work, then):
        (future := Future()).set_result(work())
        then(future)

    seen = []
    broken = SimpleNamespace(name="a", fault=None, check_files=lambda: 1 / 0)
    catalog = SimpleNamespace(
        datasets={"a": broken, "b": SimpleNamespace(check_files=lambda: seen.append("b"))}
    )
    watch = FileWatch(SimpleNamespace(clock=0, in_background=in_background), catalog)
    watch.after_a_look(lambda: seen.append("done"))
    assert seen == ["b", "done"] and "ZeroDivisionError" in broken.fault and "Traceback" in caplog.text
