"""A folder of images, served in place."""

import json
import os
import resource
import shutil

import numpy as np
import pytest

import feedline
from feedline import BadRecordError, DatasetError
from feedline_daemon import Dataset
from feedline_daemon.pack.folder import read_folder
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.references import reopen
from feedline_daemon.store.sources.folder_walk import list_folder
from feedline_daemon.store.sources.options import SourceOptions
from support import ROOT, cli, decoded, photos, write_files

IMAGES = photos(6)
NAMES = [f"{name}/{number}.jpg" for name in ("cat", "dog") for number in range(3)]


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "train", dict(zip(NAMES, IMAGES, strict=True)))


def read_all(store):
    return store.read(store.manifest.fields, np.arange(store.manifest.records))


@pytest.mark.parametrize("seed", range(3))
def test_it_has_the_order_labels_classes_and_notes_of_pack_folder(tmp_path, seed):
    rng, folder = np.random.default_rng(seed), tmp_path / "photos [1]"
    words = ["a", "a-b", "a b", "A", "10", "9", "e\u0301", "\udcff", ".hidden", "__MACOSX", "z\n"]
    files = {"notes.txt": b"text", "manifest.json": b"{}"}
    for _ in range(60):
        name = "/".join(words[n] for n in rng.integers(len(words), size=rng.integers(2, 4)))
        files[name + rng.choice([".jpg", ".JPEG", ".png", ".bin"])] = IMAGES[0] + rng.bytes(5)
    write_files(folder, files)
    (folder / "empty").mkdir()
    (folder / "a" / "up").symlink_to(folder)
    (folder / "linked").symlink_to(write_files(tmp_path / "elsewhere", {"x.jpg": IMAGES[1]}))
    store, packed = open_store(folder), read_folder(folder)
    values, faults = read_all(store)
    shown = [name for name in files if "/" in name and ".hidden" not in name and "__MACOSX/" not in name]
    assert (values["path"], faults) == (sorted([*shown, "linked/x.jpg"]), {})
    assert values["image"] == [(folder / path).read_bytes() for path in values["path"]]
    entries = list(packed.entries(list(range(packed.count))))
    assert [(e.values["path"], e.values["label"]) for e in entries] == list(
        zip(values["path"], values["label"], strict=True)
    )
    described = store.manifest
    assert (described.fields, described.classes, described.notes) == (
        packed.fields,
        packed.classes,
        packed.notes,
    )
    assert "empty" in described.classes and "ignored 2 file(s)" in described.notes[0]


def test_a_listing_has_what_stat_says(folder):
    write_files(folder, {f"many/{number:040}.png": b"x" * (number % 7) for number in range(2500)})
    os.utime(folder / NAMES[0], ns=(0, -5))
    files = list_folder(folder)
    statuses = map(os.stat, sorted(filter(os.path.isfile, map(str, folder.rglob("*")))))
    assert files.stamps.tolist() == [(each.st_ino, each.st_size, each.st_mtime_ns) for each in statuses]


def test_without_subfolders_there_are_no_labels_and_a_stray_image_is_left_out(folder):
    assert [field.name for field in open_store(folder / "cat").manifest.fields] == ["image", "path"]
    store = open_store(write_files(folder, {"cover.png": IMAGES[0]}))
    assert read_all(store)[0]["path"] == NAMES
    assert store.manifest.notes == ["left out 1 image(s) beside the class folders, such as cover.png"]


def test_every_command_takes_it_and_nothing_is_written_beside_it(folder):
    before = sorted(folder.parent.rglob("*/*.*"))
    summary = json.loads(cli("inspect", folder, "--json").stdout)
    assert (summary["layout"], summary["labels"]["counts"]) == ("folder", {"cat": 3, "dog": 3})
    assert "in 6 file(s)" in cli("inspect", folder).stdout
    assert "all 6 records are sound" in cli("verify", folder, "--workers", 1).stdout
    assert "6 images" in cli("index", folder, "--workers", 1).stdout
    assert cli("shards", folder, "--nodes", 1, "--node", 0, "--files").stdout.split() == NAMES
    assert np.array_equal(Dataset(folder)[4]["image"], decoded(IMAGES[4]))
    assert sorted(folder.rglob("*.*")) == [file for file in before if folder in file.parents]


def test_copies_have_one_fingerprint_and_changes_are_found_on_opening(folder, tmp_path):
    def fingerprint():
        return open_store(folder).manifest.fingerprint

    seen = {fingerprint()}
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    assert open_store(write_files(copy, {"README": b"text"})).manifest.fingerprint in seen
    for change in (
        lambda: (folder / NAMES[0]).write_bytes(IMAGES[0][:-3] + b"abc"),
        lambda: (folder / NAMES[1]).rename(folder / "cat/7.jpg"),
        (folder / "bird").mkdir,
    ):
        change()
        seen.add(fingerprint())
    assert len(seen) == 4 and len(list(open_store(folder).cache_folder.glob("*-keys-*/"))) == 1


def replace_with_a_twin(file):
    """Of the same size and time."""
    os.replace(shutil.copy2(file, file.with_name(".twin")), file)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (os.unlink, "is missing"),
        (lambda file: os.truncate(file, 9), "was truncated to 9 of"),
        (lambda file: os.utime(file, (1, 1)), "was changed or replaced"),
        (replace_with_a_twin, "was changed or replaced"),
        (lambda file: (file.unlink(), os.mkfifo(file)), "Illegal seek"),
        (lambda file: (file.unlink(), file.mkdir()), "Is a directory"),
    ],
)
def test_a_changed_file_is_its_records_fault(folder, change, cause):
    store = reopen(open_store(folder).reference())
    change(folder / NAMES[4])
    store.advise(store.manifest.fields, np.arange(6))
    store.check_files()
    values, faults = read_all(store)
    assert list(faults) == [4] and cause in faults[4] and str(folder / NAMES[4]) in faults[4]
    assert values["image"] == [*IMAGES[:4], b"", IMAGES[5]]


def test_a_stream_skips_bad_files_but_not_a_folder_that_has_gone(folder, capfd):
    (folder / "notes.txt").touch()
    (folder / "dog/empty.jpg").touch()
    (folder / "dog/link.jpg").symlink_to("nowhere")
    with feedline.local({"data": folder}, decoders=1) as feed:
        assert "ignored 1 file(s) that are not images, such as notes.txt" in capfd.readouterr().err
        (folder / NAMES[1]).unlink()
        with pytest.raises(BadRecordError, match="cat/1.jpg is missing"):
            feed.stream("data", batch_size=2).peek()
        batch = feed.stream("data", batch_size=8, layout="nhwc", on_error="skip").peek()
        assert batch.valid.tolist() == [True, False, True, True, True, True, False, False]
        assert np.array_equal(batch["image"][2:6], list(map(decoded, IMAGES[2:])))
        folder.rename(folder.with_name("moved"))
        with pytest.raises(DatasetError, match="train/? is missing"):
            feed.stream("data", batch_size=3, on_error="skip").peek()


def test_a_lost_index_is_built_again_and_cold_files_are_read(folder):
    reference = (store := open_store(folder)).reference()
    shutil.rmtree(store.cache_folder)
    for name in NAMES:
        with (folder / name).open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert read_all(reopen(reference))[0]["image"] == IMAGES


def test_many_files_take_no_descriptors_and_no_room_in_a_reference(tmp_path):
    folder = write_files(tmp_path / "many", {f"a/{number}.jpg": b"%d" % number for number in range(3000)})
    store, limits = open_store(folder), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 40, limits[1]))
    try:
        values, _ = read_all(store)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert values["image"] == [path[2:-4].encode() for path in values["path"]]
    assert len(store.reference()) < 2000


def images(*names):
    return {f"{name}.jpg": IMAGES[0] for name in names}


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        (images("train/a/0", "val/a/0"), "", r"holds the splits .*\(train, val\).* such as .*data/train"),
        (images("train2017/0", "val2017/0") | {"annotations/a.json": b""}, "", "holds the splits"),
        (images("goods_train/0", "night_train/0"), "", "If they are classes, use `feedline pack folder`"),
        (images("a/0"), "s3://bucket/{0..3}.tar", "^s3:/bucket/.* is a URL"),
        ({"a/0.tar": bytes(257) + b"ustar\0"}, "", r"as \*\*/\*.tar from subfolders"),
        ({".hidden": b""}, "", "no images in .*data: it holds no files"),
        ({"a.txt": b"text"}, "", "only 1 other file.*a.txt"),
        ({"0.parquet": b"PAR1\x15\x04"}, "", "feedline pack parquet"),
        ({"0.parquet": b"PAR1\x15\x04"}, "*.parquet", "feedline pack parquet"),
        ({"0.tar.gz": b"\x1f\x8b\x08\0"}, "", "feedline pack webdataset"),
        (images("0", "1", "a/0"), "", "2 image.s. beside the class folders"),
        (images("train/a/0"), "trian/a", "does not exist; did you mean .*data/train/a"),
        (images("a/0"), "a/0.jpg", "is an image.*name its folder"),
        (images("a/0"), "a/*.jpg", "is an image.*name its folder"),
        (images("a/0"), "*.tar", r"no file matches .*data/\*.tar"),
    ],
)
def test_a_wrong_path_gets_a_way_out(tmp_path, files, path, message):
    with pytest.raises(DatasetError, match=message):
        open_store(write_files(tmp_path / "data", files) / path)


def test_an_empty_path_is_not_the_working_directory():
    with pytest.raises(feedline.UsageError, match="the path of the dataset 'train' is empty"):
        feedline.local({"train": ""})


def test_a_class_whose_link_leads_nowhere_does_not_move_the_others(folder, tmp_path):
    (folder / "notes.txt").symlink_to("nowhere")
    (folder / "ant").symlink_to(elsewhere := write_files(tmp_path / "disk", images("0")))
    assert open_store(folder).manifest.classes == ["ant", "cat", "dog"]
    shutil.rmtree(elsewhere)
    with pytest.raises(DatasetError, match="train/ant is a link that leads nowhere, and may be a class"):
        open_store(folder)


def test_folders_that_number_a_class_differently_get_advice_that_needs_no_packing(folder, tmp_path, capfd):
    val = write_files(tmp_path / "val", images("dog/0"))
    with feedline.local({"train": folder, "val": val}, decoders=1) as feed:
        advice = capfd.readouterr().err
        assert "add the missing class folders, empty" in advice
        assert "stream(['train', 'val'], where={'source': 1})" in advice
        assert feed.stream(["train", "val"], batch_size=1, where={"source": 1}).peek()["label"] == [1]


def test_a_class_may_be_called_train_and_a_databases_options_are_refused(tmp_path):
    folder = write_files(tmp_path / "data", images("bus/0", "train/0"))
    assert open_store(folder).manifest.classes == ["bus", "train"]
    with pytest.raises(DatasetError, match="not an LMDB database, so layout"):
        open_store(folder, SourceOptions(layout="caffe"))


def test_a_frozen_index_of_version_2_is_what_is_written_and_read(tmp_path):
    """Only the files' stamps belong to one copy, so the sample gets those of this one."""
    frozen = ROOT / "tests" / "frozen" / "index-2"
    fresh = open_store(folder := shutil.copytree(frozen / "folder", tmp_path / "folder"))
    old = json.loads((frozen / "keys" / "manifest.json").read_text())
    old["columns"]["files.stamps"]["checksum"] = fresh.manifest.columns["files.stamps"].checksum
    assert old["fingerprint"] == fresh.manifest.fingerprint
    shutil.copytree(frozen / "keys", fresh.directory, dirs_exist_ok=True)
    (fresh.directory / "manifest.json").write_text(json.dumps(old))
    (fresh.directory / "manifest.checksum").unlink()
    values, faults = read_all(open_store(folder))
    assert not (fresh.directory / "manifest.checksum").exists()
    assert (values["path"], values["label"].tolist(), faults) == (["a/0.pgm", "b/1.pgm"], [0, 1], {})
    assert values["image"] == [b"P2 1 1 255 0\n", b"P2 1 1 255 100\n"]
