import json
import os
import shutil
from pathlib import Path

import lmdb
import pytest

import feedline
from feedline import DatasetError
from feedline_daemon.store import manifest
from feedline_daemon.store.in_place.cache import Indexes
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.sources.options import SourceOptions
from feedline_daemon.store.sources.registry import find_source
from store.sources.lmdb.databases import datum, write_database
from support import AUGMENT, ROOT, UNPRIVILEGED, Daemon, cli, digests, encoded, photos, picture


def caffe(images):
    return {f"{n:08d}_{n}.jpg": datum(None, image, n % 5, encoded=True) for n, image in enumerate(images)}


@pytest.fixture
def database(tmp_path):
    return write_database(tmp_path / "db", caffe(photos(40)))


def epoch(feed, name="data"):
    return digests(feed.stream(name, batch_size=8, shuffle=True, transform=AUGMENT))


def test_a_read_only_database_is_served_also_through_a_link_and_stays_as_it_was(database, tmp_path):
    def listing():
        return [(path, path.stat().st_mtime_ns) for path in (database, *database.iterdir())]

    (tmp_path / "link").symlink_to(database)
    (database / "data.mdb").chmod(0o444)
    database.chmod(0o555)
    before = listing()
    with (
        Daemon({"data": database, "link": tmp_path / "link"}, prefix=UNPRIVILEGED) as daemon,
        daemon.connect() as feed,
    ):
        assert epoch(feed) == epoch(feed, "link")
        assert daemon.log.count("indexing") == 1
    assert listing() == before and len(before) == 2


def test_the_seek_index_changes_neither_pixels_nor_state(database):
    with Daemon({"data": database}) as daemon, daemon.connect() as feed:
        expected, state = epoch(feed), feed.stream("data", batch_size=8).state_dict()
        assert "40 images have a seek index" in cli("index", database).stdout
        assert epoch(feed) == expected
    assert json.loads(cli("inspect", database, "--json").stdout)["images"]["fast_path_share"] == 1
    with feedline.local({"data": database}) as feed:
        assert (epoch(feed), feed.status()["advice"]) == (expected, [])
        assert feed.stream("data", batch_size=8).state_dict() == state


def test_an_index_is_built_once_and_again_when_the_file_changes(database, tmp_path):
    assert "indexing" in cli("index", database).stderr
    assert "indexing" not in cli("inspect", database).stderr
    before, status = open_store(database), (database / "data.mdb").stat()
    assert (
        open_store(shutil.copytree(database, tmp_path / "copy")).manifest.fingerprint
        == before.manifest.fingerprint
    )
    write_database(database, {"00000003_3.jpg": datum(None, photos(1)[0], 1, encoded=True)})
    os.utime(database / "data.mdb", ns=(status.st_atime_ns, status.st_mtime_ns))
    old, fingerprint = before.directory, before.manifest.fingerprint
    del before
    after = open_store(database)
    assert after.manifest.fingerprint != fingerprint
    assert not old.exists()


@pytest.mark.parametrize("kept", [0.5, 0.97, 0.01, 0.0001, 0])
def test_a_half_copied_file_is_refused_by_name(tmp_path, kept):
    file = (
        write_database(tmp_path / "db", caffe([encoded(picture(n, 400, 400)) for n in range(30)]))
        / "data.mdb"
    )
    os.truncate(file, int(file.stat().st_size * kept))
    with pytest.raises(DatasetError, match=r"db/data.mdb is (truncated|empty)"):
        open_store(file.parent)


def test_a_healthy_file_that_had_deletes_is_served(tmp_path):
    with lmdb.open(str(tmp_path / "db"), lib_version=0) as environment:
        for batch in (caffe(photos(3)), {f"z{n}": bytes(100) for n in range(3000)}):
            with environment.begin(write=True) as transaction:
                for key, value in batch.items():
                    transaction.put(key.encode(), value)
                for key in batch:
                    assert key[0] != "z" or transaction.delete(key.encode())
    assert open_store(tmp_path / "db").manifest.records == 3


def test_an_unwritable_cache_names_the_setting(database, tmp_path):
    (tmp_path / "file").touch()
    done = cli("inspect", database, code=1, env=os.environ | {"FEEDLINE_CACHE": str(tmp_path / "file")})
    assert "set FEEDLINE_CACHE" in done.stderr


def test_options_on_the_command_line_go_to_the_dataset_named(tmp_path, datasets):
    path = write_database(tmp_path / "db", {"0": datum((3, 1, 1), b"\1\2\3", 0)})
    with Daemon({"a": path, "b": datasets["n1"]}, "--pixel-order", "a=chw-bgr") as daemon:
        assert daemon.connect().stream("a", batch_size=1).peek()["image"].ravel().tolist() == [3, 2, 1]
        assert "caffe (pixel_order chw-bgr)" in daemon.log


def test_a_frozen_index_of_format_1_is_used_as_it_is(tmp_path):
    frozen = ROOT / "tests" / "frozen" / "index-1"
    file = Path(shutil.copy(frozen / "data.mdb", tmp_path))
    indexes = Indexes.of(*find_source(file), SourceOptions())
    shutil.copytree(frozen / "keys", indexes.keys)
    shutil.copytree(
        frozen / "seek", indexes.folder / f"{indexes.state}-seek-{manifest.load(indexes.keys).fingerprint}"
    )
    assert "indexing" not in cli("verify", file).stderr
    with feedline.local({"data": file}, decoders=1) as feed:
        batch = feed.stream("data", batch_size=3).peek()
        assert feed.status()["advice"] == []
    assert (batch["key"], batch["label"].tolist()) == ([f"0000000{n}_{n}.jpg" for n in range(3)], [0, 1, 2])
    assert batch["image"][:, 0, 0, 0].tolist() == [0, 100, 200]
