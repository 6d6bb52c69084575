import errno
import os
import pickle

import numpy as np
import pytest

from feedline import BadRecordError, UsageError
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


@pytest.mark.parametrize("miss", ["part of it", "none of it", "cannot tell"])
def test_records_are_whole_wherever_the_page_cache_misses(tmp_path, monkeypatch, miss):
    images, read = photos(9), os.preadv
    path = write_images(tmp_path / "data", images)
    flip_a_bit(path, images[7])

    def read_with_a_gap(descriptor, buffers, offset, flags=0):
        if not flags or len(buffers[0]) != len(images[3]):
            return read(descriptor, buffers, offset)
        if miss == "part of it":
            return read(descriptor, [buffers[0][:100]], offset)
        raise OSError(errno.EAGAIN if miss == "none of it" else errno.EOPNOTSUPP, miss)

    monkeypatch.setattr(os, "preadv", read_with_a_gap)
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


def test_a_python_built_for_an_old_libc_packs_and_streams(tmp_path):
    """As conda's is."""
    (tmp_path / "sitecustomize.py").write_text(
        "import fcntl, os\n"
        "for module in (os, fcntl):\n"
        "    for name in dir(module):\n"
        "        if name.startswith(('memfd_', 'MFD_', 'RWF_', 'F_SEAL', 'F_ADD_SEALS')):\n"
        "            delattr(module, name)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    source = write_files(tmp_path / "photos", {f"{n}.jpg": jpeg for n, jpeg in enumerate(photos(3))})
    cli("pack", "folder", source, tmp_path / "data", "--workers", 1, env=environment)
    with (
        Daemon({"data": tmp_path / "data"}, "--decoders", 1, env=environment) as daemon,
        daemon.connect() as feed,
    ):
        images = feed.stream("data", batch_size=3, layout="nhwc").peek()["image"]
        assert np.array_equal(images, list(map(decoded, photos(3))))
