"""Paths that stand for many files."""

import json
import subprocess
import tarfile

import numpy as np
import pytest

import feedline
from feedline import DatasetError
from feedline_daemon.serve import config
from feedline_daemon.store.sources.patterns import expand, files_named, real_path
from support import cli, photos, write_files


def test_braces_and_globs_give_what_a_shell_does(tmp_path):
    names = [
        f"{split}/{number}.tar" for split in "ab" for number in {*range(12), *map("{:03}".format, range(12))}
    ]
    folder, rng = write_files(tmp_path / "set[1]{a,b}", dict.fromkeys(names, b"")), np.random.default_rng(0)
    for _ in range(30):
        first, last = rng.integers(12, size=2)
        numbers = [f"{{{first}..{last}}}", f"{{{first:03}..{last:03}}}", "00?", "[2-5]", "{7,003}", "*"]
        pattern = f"{rng.choice(['a', '{b,a}', '*'])}/{rng.choice(numbers)}.tar"
        shell = subprocess.check_output(["bash", "-c", f"echo {pattern}"], cwd=folder, env={"LC_ALL": "C"})
        assert expand(real_path(folder / pattern)) == [folder / name for name in shell.decode().split()]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{0..2}.tar", "2.tar does not exist"),
        ("x*.tar", "no file matches"),
        ("{0..9999}{0..9999}", "more than"),
    ],
)
def test_a_pattern_must_name_files_that_exist(tmp_path, pattern, message):
    with pytest.raises(DatasetError, match=message):
        expand(write_files(tmp_path, {"0.tar": b"", "1.tar": b""}) / pattern)


def test_archives_in_a_folder_of_images_are_strays(tmp_path):
    folder = write_files(
        tmp_path / "data", dict.fromkeys(["a.TAR", "._a.tar", "cover.jpg", "a.json", "samples/0.jpg"], b"")
    )
    assert files_named(folder, (".tar",)) == [folder / "a.TAR"]
    assert files_named(write_files(folder, {"a/0.jpg": b""}), (".tar",)) == []


def test_a_pattern_survives_local_a_config_and_the_command_line(tmp_path, monkeypatch):
    (folder := tmp_path / "run [1]").mkdir()
    image = write_files(tmp_path, {"image": photos(1)[0]}) / "image"
    for number in range(3):
        with tarfile.open(folder / f"{number:03}.tar", "w") as archive:
            archive.add(image, f"{number}.jpg")
    monkeypatch.chdir(folder)
    with feedline.local({"data": "{002..001}.tar"}, decoders=1) as feed:
        assert feed.stream("data", batch_size=2).peek()["key"] == ["2", "1"]
    write_files(folder, {"feedline.toml": b'[datasets]\ndata = "00[01].tar"'})
    path = config.load(folder / "feedline.toml").datasets["data"].path
    assert json.loads(cli("inspect", path, "--json").stdout)["records"] == 2


def test_a_backup_beside_a_database_is_a_stray(tmp_path):
    assert files_named(write_files(tmp_path, {"data.mdb": b"", "old.tar": b""}), (".tar",)) == []


@pytest.mark.parametrize(
    "names",
    [
        ["a/images/0.jpg", "a/boxes.txt", "b/images/0.jpg"],
        ["a/0.jpg", "a/0.txt", "b/0.jpg", "b/0.xml"],
        ["0.jpg", "0.json", "1.jpg", "1.json"],
    ],
)
def test_an_archive_is_a_stray_beside_images_that_lie_deeper_or_have_captions(tmp_path, names):
    assert files_named(write_files(tmp_path, dict.fromkeys([*names, "old.tar"], b"")), (".tar",)) == []
