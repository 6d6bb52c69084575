"""Seek indexes as a by-product of reading."""

import os
import shutil

import cv2
import numpy as np
import pytest

import feedline
from feedline_daemon.imaging.decode import check_image
from feedline_daemon.imaging.seek_index import NO_INDEX
from feedline_daemon.store import manifest
from feedline_daemon.store.in_place.cache import Indexes
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.registry import find_source
from store.in_place.staging import staged_indexes
from store.sources.lmdb.databases import datum, write_database
from support import (
    AUGMENT,
    ROOT,
    UNPRIVILEGED,
    Daemon,
    cli,
    encoded,
    photos,
    picture,
    wait_until,
    write_files,
    write_images,
)

PROGRESSIVE = cv2.imencode(".jpg", picture(0), [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes()
UNREFINED = PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")] + b"\xff\xd9"
IMAGES = [*photos(29), PROGRESSIVE, UNREFINED, encoded(picture(0), ".png")]
INDEXES = [*map(check_image, IMAGES[:30]), NO_INDEX, b""]


def write(path, images, first=0):
    return write_database(
        path, {f"{n:08d}": datum(None, image, n % 7, encoded=True) for n, image in enumerate(images, first)}
    )


@pytest.fixture
def database(tmp_path, cache):
    return write(tmp_path / "db", IMAGES)


def pixels(feed, name="data"):
    return np.concatenate([batch["image"] for batch in feed.stream(name, batch_size=8, transform=AUGMENT)])


def log_bytes(cache):
    return sum(log.stat().st_size for log in cache.glob("*/seek1/log.*"))


def test_the_first_epoch_leaves_what_the_index_command_would(database, cache, tmp_path):
    assert not any(staged_indexes(open_store(database)))
    sources = {"data": database, "packed": write_images(tmp_path / "packed", IMAGES)}
    with feedline.local(sources, decoders=1) as feed:
        expected = pixels(feed, "packed")
        assert (pixels(feed) == expected).all()
        assert staged_indexes(open_store(database)) == INDEXES
        size = log_bytes(cache)
        assert (pixels(feed) == expected).all() and not feed.status()["advice"]
    assert "30 images have a seek index" in cli("index", database, "--workers", 1).stdout
    assert log_bytes(cache) == size
    shutil.rmtree(cache)
    cli("index", database, "--workers", 1)
    assert staged_indexes(open_store(database)) == INDEXES

    write(database, [encoded(picture(99))], first=3)
    assert staged_indexes(open_store(database)) == [*INDEXES[:3], b"", *INDEXES[4:]]


def test_a_folder_that_changes_keeps_those_of_its_unchanged_files(cache, tmp_path):
    folder = write_files(tmp_path / "photos", {f"a/{n:02}.jpg": IMAGES[n] for n in range(10)})
    other = write_files(tmp_path / "other", {f"a/{n}.jpg": IMAGES[n] for n in range(10, 13)})
    with feedline.local({"data": folder, "other": other}, decoders=1) as feed:
        pixels(feed, ["data", "other"])  # each index goes to its own source
    assert staged_indexes(open_store(other)) == INDEXES[10:13]
    status = (folder / "a/03.jpg").stat()
    (folder / "a/00.jpg").rename(folder / "a/10.jpg")
    write_files(folder, {"a/03.jpg": IMAGES[3].replace(b"JFIF\0\1\1", b"JFIF\0\1\2")})
    os.utime(folder / "a/03.jpg", ns=(status.st_atime_ns, status.st_mtime_ns))
    write_files(folder, {f"b/{n}.jpg": IMAGES[n] for n in range(10, 30)})
    expected = [*INDEXES[1:3], b"", *INDEXES[4:10], INDEXES[0], *[b""] * 20]
    assert staged_indexes(open_store(folder)) == expected


@pytest.mark.parametrize("cause", ["it cannot be written", "has reached FEEDLINE_CACHE_LIMIT"])
def test_a_cache_that_takes_nothing_costs_only_speed(database, cache, tmp_path, cause):
    open_store(database)
    env = {"FEEDLINE_CACHE_LIMIT": "1" if "LIMIT" in cause else ""}
    if "written" in cause:
        for path in [cache, *cache.rglob("*")]:
            path.chmod(0o555)
    sources = {"data": database, "packed": write_images(tmp_path / "packed", IMAGES)}
    with Daemon(sources, "--decoders", 1, prefix=UNPRIVILEGED, env=env) as daemon, daemon.connect() as feed:
        assert (pixels(feed) == pixels(feed, "packed")).all()
        assert cause in wait_until(lambda: feed.status()["advice"])[0] and feed.status()["healthy"]
    assert not log_bytes(cache)
    if "LIMIT" in cause:
        assert cause in cli("index", database, "--workers", 1, code=1, env=os.environ | env).stderr


def test_those_of_the_first_release_are_used_and_replaced_where_damaged(tmp_path, cache):
    frozen = ROOT / "tests" / "frozen" / "index-1"
    file = tmp_path / "data.mdb"
    shutil.copy(frozen / "data.mdb", file)
    indexes = Indexes.of(*find_source(file), SourceOptions())
    shutil.copytree(frozen / "keys", indexes.keys)
    released = indexes.folder / f"{indexes.state}-seek-{manifest.load(indexes.keys).fingerprint}"
    shutil.copytree(frozen / "seek", released)
    store = open_store(file)
    expected = list(map(check_image, store.read(store.manifest.fields, np.arange(3))[0]["image"]))
    assert staged_indexes(store) == expected and store.seek_index_totals() == (3, 63)

    shard = released / "shard-00000.mdb"
    shard.write_bytes(shard.read_bytes().replace(expected[1], bytes(len(expected[1]))))
    assert staged_indexes(open_store(file))[1] == b""
    cli("index", file, "--workers", 1)
    assert staged_indexes(open_store(file)) == expected
