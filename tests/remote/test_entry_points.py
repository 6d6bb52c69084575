"""Whatever takes a dataset's path either reads a URL or refuses it, and never takes it for a folder."""

import json
import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import feedline
from feedline import UsageError
from feedline_daemon import Dataset, DatasetWriter
from feedline_daemon.cli import main
from feedline_daemon.serve import config
from support import Daemon, cli, wait_until

LOADER = """
import sys
from feedline.torch import DataLoader

print(next(iter(DataLoader(sys.argv[1], batch_size=3, fields=["label"])))[0].tolist())
"""


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


@pytest.mark.parametrize(
    "command",
    [
        "pack folder URL out",
        "pack folder . URL",
        "pack webdataset URL out",
        "pack parquet URL out",
        "pack list list.txt out --root URL",
        "pack lmdb . URL",
        "inspect . --preview URL",
        "serve --config URL",
        "demo URL",
    ],
)
def test_a_command_refuses_a_url_for_what_is_local(command):
    done = CliRunner().invoke(main, command.replace("URL", "s3://bucket/a").split())
    assert done.exit_code == 2 and "must be a local path, not s3://bucket/a;" in done.output


def test_partners_and_new_datasets_are_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, file = "s3://bucket/a", tmp_path / "config.toml"
    file.write_text(f'[datasets]\ntrain = {{ path = ".", masks = "{url}" }}')
    for refused in (
        lambda: DatasetWriter(url),
        lambda: Dataset(".", masks=url),
        lambda: feedline.local({"train": {"path": ".", "targets": url}}),
        lambda: config.load(file),
    ):
        with pytest.raises(UsageError, match=f"must be a local path, not {url};"):
            refused()
    assert (
        f"masks must be a local path, not {url};"
        in cli("pack", "folder", ".", "out", "--masks", url, code=1).stderr
    )
    assert "hidden" not in cli("serve", "s3://key:hidden@bucket/a", code=1).stderr
    assert os.listdir() == [file.name]


def test_packing_reads_records_classes_and_words_from_a_url(proxy, server, packed, tmp_path):
    image, words = Dataset(packed, decode=False)[0]["image"], ["<pad>", "<start>", "<end>", "<unk>", "cat"]
    with DatasetWriter(first := tmp_path / "first", classes=["dog", "cat"], vocabulary=words) as writer:
        writer.write(image=image, label=1)
    url = server.upload(first, "first")
    (tmp_path / "photos/cat").mkdir(parents=True)
    (tmp_path / "photos/cat/0.jpg").write_bytes(image)
    (captions := tmp_path / "photos/train.json").write_text(
        '{"images": [{"id": 0, "file_name": "cat/0.jpg"}],'
        ' "annotations": [{"image_id": 0, "caption": "a cat"}]}'
    )
    for key, command in {
        "fingerprint": ["lmdb", url],
        "classes": ["folder", tmp_path / "photos", "--classes-from", url],
        "vocabulary": ["captions", captions, "--vocabulary-from", url],
    }.items():
        cli("pack", *command, tmp_path / key, "--workers", 1)
        assert manifest(tmp_path / key)[key] == manifest(first)[key]


def test_bench_and_index_take_a_url(proxy, url, packed):
    assert cli("index", url).stdout == cli("index", packed).stdout.replace(str(packed), url)
    assert not proxy.bytes_of("shard")
    done = cli("bench", url, "--seconds", 0.1, "--batch-size", 8, "--size", 16, "--decoders", 1, "--json")
    assert json.loads(done.stdout)["samples_per_second"] > 0


def test_a_reload_adds_a_url_and_takes_a_new_upload(proxy, server, url, tmp_path):
    with Daemon({}, "--decoders", 1, config=f'[datasets]\ntrain = "{url}"') as daemon:
        for label in (3, 4):
            with DatasetWriter(folder := tmp_path / str(label)) as writer:
                writer.write(label=label)
            daemon.config.write_text(f'[datasets]\nadded = "{server.upload(folder, "reloaded")}"')
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda label=label: daemon.log.count("dataset 'added': 1 records") == label - 2)
            assert next(iter(daemon.connect().stream("added", batch_size=1)))["label"].tolist() == [label]


def test_the_dataloader_takes_a_url(proxy, url):
    """In a process of its own, since this one's loaders may have a daemon outside the namespace."""
    pytest.importorskip("torch")
    done = subprocess.run([sys.executable, "-c", LOADER, url], capture_output=True, text=True, timeout=120)
    assert done.stdout == "[0, 1, 2]\n", done.stderr
