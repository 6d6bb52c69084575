"""An ImageFolder's list of samples as a source."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from feedline import BadRecordError, DatasetError, UsageError, ops
from feedline._shared_daemon import Hold
from feedline.protocol.image_list import SUFFIX, ImageList
from feedline_daemon.store.opening import open_store
from support import decoded, encoded, photos, picture, write_files

pytestmark = pytest.mark.usefixtures("own_shared_daemon")

FILES = {f"{'ab'[n % 2]}/{n}.jpg": photo for n, photo in enumerate(photos(6))}


@pytest.fixture
def root(tmp_path):
    write_files(tmp_path / "root", FILES)
    return tmp_path / "root"


@pytest.fixture
def opened(tmp_path_factory):
    def open_list(*arguments):
        (file := tmp_path_factory.mktemp("list") / f"0{SUFFIX}").write_bytes(ImageList(*arguments).packed)
        return open_store(file)

    return open_list


def samples_in(root):
    return [(f"{root}/{name}", number % 2) for number, name in enumerate(FILES)]


def test_each_record_is_what_its_sample_names(root, monkeypatch):
    odd = os.fsdecode(b"a/\xff no suffix")
    write_files(
        root.parent, {"else/where/x.jpg": encoded(picture(7)), "else/y.png": encoded(picture(8), ".png")}
    )
    write_files(root, {odd: encoded(picture(9))})
    (root / "link").symlink_to(root.parent / "else/where")
    monkeypatch.chdir(root.parent)
    samples = [
        ("root/b/5.jpg", 1),
        (root / "a/0.jpg", np.int32(-1)),
        (b"./root//b/5.jpg", 2**40),
        (f"{root.parent}/else/where/x.jpg", 0),
        ("root/link/../y.png", 7),
        (f"root/{odd}", 1),
    ]
    images = [decoded(Path(os.fsdecode(path)).read_bytes()) for path, _ in samples]
    before = sorted(root.parent.rglob("*"))
    holds = [Hold(ImageList(each, samples, ["a", "b"])) for each in ("root", "absent")]
    monkeypatch.chdir("/")
    for hold in holds:
        (batch,) = hold.feed.stream(hold.name, batch_size=8, layout="nhwc")
        np.testing.assert_array_equal(batch["image"], images)
        assert batch["label"].tolist() == [label for _, label in samples]
        assert hold.feed.dataset(hold.name).classes == ["a", "b"]
    assert sorted(root.parent.rglob("*")) == before


def test_errors_name_the_file(root):
    write_files(root, {"a/text.jpg": b"no image"})
    hold = Hold(ImageList(root, [(root / "a/0.jpg", 0), (root / "a/text.jpg", 0), (root / "a/gone.jpg", 0)]))
    whole = hold.feed.dataset(hold.name)
    for place, words in [(1, "a/text.jpg"), (2, f"{root}/a/gone.jpg is missing")]:
        with pytest.raises(BadRecordError, match=words):
            list(hold.feed.stream(whole.subset([0, place]), batch_size=2))
    with pytest.raises(DatasetError, match=f"{root}/a/0.jpg/inner"):
        Hold(ImageList(root, [(root / "a/0.jpg/inner", 0)]))


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        (("x", 0.5), "sample 1 is"),
        (("x", "cat"), "sample 1 is"),
        ((5, 0), "sample 1 is"),
        (("x", 2**63), "sample 1 is"),
        (("x", 0, 1), "sample 1 is"),
        (("x\0y", 0), "zero byte"),
    ],
)
def test_other_samples_are_refused(sample, words):
    with pytest.raises(UsageError, match=words):
        ImageList("root", [("root/a.jpg", 0), sample])


def test_the_fingerprint_follows_the_content_and_not_the_place(root, opened, monkeypatch):
    copy, samples = shutil.copytree(root, root.parent / "copy"), samples_in(root)
    monkeypatch.chdir(copy)
    lists = [
        (root, samples),
        (root, samples),
        (copy, samples_in(copy)),
        (".", [(name, number % 2) for number, name in enumerate(FILES)]),
        (root, samples[::-1]),
        (root, [(path, 0) for path, _ in samples]),
    ]
    with ThreadPoolExecutor() as ranks:
        found = [store.manifest.fingerprint for store in ranks.map(lambda each: opened(*each), lists)]
    assert len(set(found[:4])) == 1 and len(set(found)) == 3


def test_all_lists_of_a_folder_share_its_place_in_the_cache(root, opened):
    large = {f"{'ab'[n % 2]}/{n}.jpg": encoded(picture(n, 400, 400)) for n in range(6)}
    write_files(root, large)
    hold = Hold(ImageList(root, samples_in(root)))
    list(hold.feed.stream(hold.name, batch_size=6, transform=[ops.RandomResizedCrop(32)]))
    edited = opened(root, samples_in(root)[::-1])
    assert edited.manifest.shuffle == "full" and edited.indexes.folder == open_store(root).indexes.folder
    assert edited.seek_index_totals()[0] == 6
    shutil.rmtree(edited.directory)
    edited.mend()
    assert edited.load_column(edited.manifest.field("label")).tolist() == [1, 0] * 3
