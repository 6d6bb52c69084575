import os
import pickle

import numpy as np
import pytest

from feedline import BadRecordError, DatasetError, UsageError
from feedline_daemon import Dataset
from feedline_daemon.store.opening import open_store
from support import ROOT, Daemon, cli, decoded, flip_a_bit, photos, write_files, write_images

FROZEN = ROOT / "tests" / "frozen"


def test_records_and_columns_agree_with_the_source(tmp_path):
    images = photos(9)
    data = Dataset(write_images(tmp_path / "data", images))
    assert (len(data), len(data.sequences), list(data.fields)) == (9, 0, ["image", "label", "path"])
    for number, record in enumerate(data):
        assert np.array_equal(record["image"], decoded(images[number])) and record["label"] == number % 7
    assert data[-1]["path"] == "8.jpg" and data[[8, -9]]["path"] == ["8.jpg", "0.jpg"]
    assert data[7:2:-2]["label"].tolist() == [0, 5, 3] and data[3:3]["image"] == []
    assert pickle.loads(pickle.dumps(Dataset(data.path, fields=["image"], decode=False)))[2] == {
        "image": images[2]
    }
    for key in (9, -10, [0, 9]):
        with pytest.raises(IndexError):
            data[key]
    for key in ("label", 1.5, None):
        with pytest.raises(UsageError, match="by number"):
            data[key]
    with pytest.raises(UsageError, match="label"):
        Dataset(data.path, fields=["lable"])


def test_a_bad_record_raises_when_it_is_reached(tmp_path):
    images = [*photos(3), b"no image"]
    path = write_images(tmp_path / "data", images, unchecked=[3])
    flip_a_bit(path, images[1])
    data = Dataset(path)
    records = iter(data)
    assert next(records)["label"] == 0
    for read in (lambda: next(records), lambda: data[:2], lambda: data[3]):
        with pytest.raises(BadRecordError, match=r"[13]\.jpg"):
            read()
    assert len(list(Dataset(path, fields=["label"]))) == 4


@pytest.mark.parametrize("cached_records", [0, 3, 9])
def test_records_are_whole_wherever_the_page_cache_misses(tmp_path, cached_records):
    path = write_images(tmp_path / "data", images := photos(9))
    flip_a_bit(path, images[7])
    with next(path.glob("*.mdb")).open("rb") as shard:
        missing_from = (
            shard.read().index(images[cached_records][:2000]) + 100 if cached_records < 7 else 1 << 30
        )
        os.fsync(shard.fileno())
        os.posix_fadvise(shard.fileno(), missing_from, 0, os.POSIX_FADV_DONTNEED)
    store = open_store(path)
    values, faults = store.read([store.manifest.field("image")], np.arange(9))
    assert list(faults) == [7] and values["image"][:7] + values["image"][8:] == images[:7] + images[8:]


def test_a_database_is_read_in_place():
    data = Dataset(FROZEN / "index-1" / "data.mdb")
    assert len(list(data)) == len(data) and data[0]["image"].shape[2] == 3
    with pytest.raises(UsageError, match="layout"):
        Dataset(data.path, layout="cafe")


def test_frozen_sequences_open_whole():
    data = Dataset(FROZEN / "sequences-1")
    assert [(each.name, each.records) for each in data.sequences] == [("é", range(2)), ("1", range(2, 5))]
    assert data.sequences["1"]["x"].tolist() == data.sequences[-1]["x"].tolist() == [[4, 5], [6, 7], [8, 9]]
    assert open_store(data.path).manifest.longest == {"tags": 3}


def test_a_python_built_for_an_old_libc_packs_and_streams(tmp_path, monkeypatch):
    """As conda's is."""
    (tmp_path / "sitecustomize.py").write_text(
        "import fcntl, os\n"
        "for module in (os, fcntl):\n"
        "    for name in dir(module):\n"
        "        if name.startswith(('memfd_', 'MFD_', 'RWF_', 'F_SEAL', 'F_ADD_SEALS')):\n"
        "            delattr(module, name)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    source = write_files(tmp_path / "photos", {f"{n}.jpg": jpeg for n, jpeg in enumerate(photos(3))})
    cli("pack", "folder", source, tmp_path / "data", "--workers", 1)
    with (
        Daemon({"data": tmp_path / "data"}, "--decoders", 1) as daemon,
        daemon.connect() as feed,
    ):
        images = feed.stream("data", batch_size=3, layout="nhwc").peek()["image"]
        assert np.array_equal(images, list(map(decoded, photos(3))))


@pytest.mark.parametrize("name", ["image", "label", "path"])
@pytest.mark.parametrize("index", [-1, 3, 1 << 40])
def test_a_record_that_a_column_lacks_is_an_error(tmp_path, name, index):
    store = open_store(write_images(tmp_path / "data", photos(3)))
    fields = [store.manifest.field(name)]
    store.read(fields, np.arange(3))
    with pytest.raises(DatasetError, match=r"field-\d\.\w+ has no row"):
        store.read(fields, np.array([0, index]))
