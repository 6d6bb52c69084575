"""Datasets of more shards than may be open, or checked, at once."""

import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from feedline import DatasetError
from feedline_daemon import Dataset
from feedline_daemon.common import raw_image
from feedline_daemon.store.io.file_set import FILES_PER_CHECK
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.references import reopen
from support import cli, flip_a_bit, write_images

SHARDS = FILES_PER_CHECK + 44
LIMIT = 256
IMAGES = [
    raw_image.encode(np.random.default_rng(n).integers(0, 256, (4, 4, 3), np.uint8)) for n in range(SHARDS)
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("many") / "data", IMAGES, shard_bytes=1)


@pytest.fixture
def path(original, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (LIMIT, limits[1]))
    yield shutil.copytree(original, tmp_path / "data")
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def read(store, indices):
    field = store.manifest.field("image")
    store.advise([field], np.array(indices))
    values, faults = store.read([field], np.array(indices))
    return values["image"], list(faults)


def open_shards():
    return sum(file.path.endswith(".mdb") for file in psutil.Process().open_files())


def test_one_read_may_span_more_shards_than_can_be_open(path):
    flip_a_bit(path, IMAGES[200])
    stores = [open_store(path) for _ in range(5)]
    for store in stores:
        assert read(store, range(SHARDS)) == ([*IMAGES[:200], b"", *IMAGES[201:]], [200])
    assert open_shards() == LIMIT // 4
    del stores, store
    assert open_shards() == 0


def test_the_dataset_class_and_the_commands_read_more_shards_than_can_be_open(path):
    assert sum(1 for _ in Dataset(path)) == SHARDS
    assert str(SHARDS) in cli("verify", path, "--workers", 1).stdout
    assert str(SHARDS) in cli("inspect", path, "--stats").stdout


def test_threads_never_close_a_file_under_each_other(path):
    store = open_store(path)
    batches = np.random.default_rng(0).integers(0, SHARDS, (200, 30))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: read(store, batch), batches, timeout=60))
    assert results == [([IMAGES[index] for index in batch], []) for batch in batches]


def replace(file):
    os.replace(shutil.copy(file, file.with_name("copy")), file)


CHANGES = [
    (replace, "was changed"),
    (os.unlink, "is missing"),
    (lambda file: os.truncate(file, 9), "has 9 bytes"),
]


@pytest.mark.parametrize(("change", "message"), CHANGES)
@pytest.mark.parametrize("earlier", [[], [7], range(SHARDS)], ids=["never opened", "open", "closed again"])
def test_a_changed_shard_is_named_when_it_is_read(path, change, message, earlier):
    store = reopen(open_store(path).reference())
    read(store, [0, *earlier])
    change(path / "shard-00007.mdb")
    with pytest.raises(DatasetError, match=f"shard-00007.mdb {message}"):
        read(store, [6, 7])
    assert read(store, [8]) == ([IMAGES[8]], [])


def test_checks_take_shards_in_turn_and_stay_with_a_changed_one(path):
    store, last = open_store(path), path / f"shard-{SHARDS - 1:05d}.mdb"
    last.rename(path / "away")
    store.check_files()
    for _ in range(3):
        with pytest.raises(DatasetError, match=f"{last.name} is missing"):
            store.check_files()
    (path / "away").rename(last)
    store.check_files()
