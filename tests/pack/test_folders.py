import os
import resource
import shutil
import signal
import subprocess

import lmdb
import numpy as np
import pytest

import feedline
from feedline_daemon.store.opening import open_store
from support import FEEDLINE, cli, decoded, encoded, photos, picture, wait_until, write_files

NAMES = ["cat/b.jpg", "cat/deep/a.JPG", "cat/no ending", "dog/é.png", "dog/z.jpg"]


@pytest.fixture
def folder(tmp_path):
    images = {name: encoded(picture(n), ".png" if "png" in name else ".jpg") for n, name in enumerate(NAMES)}
    clutter = dict.fromkeys(
        [".DS_Store", "cat/._b.jpg", "dog/Thumbs.db", "README.txt", ".git/x.jpg"], b"junk"
    )
    return write_files(tmp_path / "source", images | clutter)


def everything(path):
    with feedline.local({"data": path}, decoders=1) as feed:
        return feed.dataset("data"), feed.stream("data", batch_size=1000, layout="nhwc").peek()


def test_a_folder_is_packed_in_sorted_order_with_its_bytes_untouched(folder, tmp_path):
    before = sorted(folder.rglob("*"))
    assert "README.txt" in cli("pack", "folder", folder, tmp_path / "out", "--shard-size", "3KB").stderr
    described, batch = everything(tmp_path / "out")
    assert (described.classes, batch["path"]) == (["cat", "dog"], sorted(NAMES))
    assert batch["label"].tolist() == [0, 0, 0, 1, 1]
    stored = b""
    shards = list((tmp_path / "out").glob("*.mdb"))
    for shard in shards:
        with (
            lmdb.open(str(shard), subdir=False, readonly=True, lock=False) as shard,
            shard.begin() as reading,
        ):
            stored += b"".join(reading.cursor().iternext(keys=False))
    for path, image in zip(batch["path"], batch["image"], strict=True):
        assert (folder / path).read_bytes() in stored
        assert np.array_equal(image, decoded((folder / path).read_bytes()))
    assert len(shards) > 1 and sorted(folder.rglob("*")) == before


def test_the_fingerprint_follows_content_alone(folder, tmp_path):
    def fingerprint(source, name, *options):
        cli("pack", "folder", source, tmp_path / name, *options)
        return open_store(tmp_path / name).manifest.fingerprint

    moved = shutil.copytree(folder, tmp_path / "moved")
    original = fingerprint(folder, "a")
    assert fingerprint(moved, "b", "--shard-size", "1", "--workers", 1) == original
    (moved / NAMES[0]).write_bytes(encoded(picture(99)))
    assert fingerprint(moved, "c") != original


def test_a_list_keeps_its_order_and_labels(folder, tmp_path):
    (tmp_path / "list.txt").write_text("dog/z.jpg 7\ncat/no ending -1\n")
    cli("pack", "list", tmp_path / "list.txt", tmp_path / "out", "--root", folder)
    _, batch = everything(tmp_path / "out")
    assert (batch["path"], batch["label"].tolist()) == (["dog/z.jpg", "cat/no ending"], [7, -1])


def test_a_bad_image_stops_the_pack_or_is_left_out_and_listed(folder, tmp_path):
    (folder / "dog/cut\x1b[2J.jpg").write_bytes(encoded(picture(1))[:-200])
    os.mkfifo(folder / "dog/pipe.jpg")
    assert (
        "dog/cut\\x1b[2J.jpg: the JPEG is truncated"
        in cli("pack", "folder", folder, tmp_path / "out", code=1).stderr
    )
    assert list(tmp_path.iterdir()) == [folder]
    listed = cli("pack", "folder", folder, tmp_path / "out", "--on-error", "skip").stderr
    assert "dog/cut" in listed and "dog/pipe.jpg" in listed and "\x1b" not in listed
    assert everything(tmp_path / "out")[1]["path"] == sorted(NAMES)


def test_an_empty_source_and_a_taken_or_misplaced_output_are_refused(folder, tmp_path):
    write_files(tmp_path, {"empty/class/.keep": b"", "empty.txt": b"\n", "taken/mine": b"kept"})
    assert "no images" in cli("pack", "folder", tmp_path / "empty", tmp_path / "out", code=1).stderr
    assert "no images" in cli("pack", "list", tmp_path / "empty.txt", tmp_path / "out", code=1).stderr
    assert "already exists" in cli("pack", "folder", folder, tmp_path / "taken", code=1).stderr
    assert "inside the source" in cli("pack", "folder", folder, folder / "out", code=1).stderr
    assert (tmp_path / "taken/mine").read_bytes() == b"kept" and not (tmp_path / "out").exists()


def test_a_killed_pack_leaves_no_dataset_and_a_rerun_works(tmp_path):
    source = write_files(tmp_path / "source", {f"{n}.jpg": image for n, image in enumerate(photos(20) * 100)})
    command = [*FEEDLINE, "pack", "folder", source, tmp_path / "out", "--shard-size", "20KB"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as packing:
        wait_until(lambda: list(tmp_path.glob(".out*/*.mdb")))
        packing.kill()
    assert not (tmp_path / "out").exists()
    cli("pack", "folder", source, tmp_path / "out")
    assert open_store(tmp_path / "out").manifest.records == 2000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]


def test_a_full_disk_leaves_nothing(folder, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    assert (
        "has room"
        in cli("pack", "folder", folder, tmp_path / "out", code=1, preexec_fn=limit_file_size).stderr
    )
    assert list(tmp_path.iterdir()) == [folder]
