"""Code reaches a daemon only in files that its owner wrote."""

import os
import pickle
from pathlib import Path

import msgpack
import pytest

import feedline
from feedline import DaemonError, UsageError, ops
from feedline.protocol import code
from feedline.protocol.encoding import PROTOCOL
from feedline.protocol.private_daemon import PrivateDaemon, dataset_settings
from released.replay import answers_to
from support import cli, free_port, needs_root


class Touch:
    """Leaves a file where it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def answers_to_naming(endpoint, file):
    """To opening a stream with this code in each place that a spec has for it, and fetching a batch."""
    call = {"op": "Call", "name": "step", "code": file}
    for spec in (
        {"transform": [call]},
        {"transform": [call | {"op": "Custom"}]},
        {"transform": [{"op": "RandomApply", "p": 1, "transforms": [call]}]},
        {"views": {"a": [[call]]}},
    ):
        requests = [
            {"type": "open", "stream_id": os.urandom(16), "dataset": "n8", "spec": spec | {"batch_size": 2}},
            {"type": "fetch", "slot": 0, "epoch": 0, "history": [], "step": 0},
        ]
        packed = [msgpack.packb(request | {"protocol": PROTOCOL}) for request in requests]
        yield tuple(answer.get("kind", answer["type"]) for answer in answers_to(endpoint, packed))


@pytest.fixture
def start(datasets):
    started = []

    def start(**options):
        settings = {"datasets": dataset_settings({"n8": datasets["n8"]}), "decoders": 1}
        started.append(daemon := PrivateDaemon(settings, **options))
        daemon.start()
        return daemon, Path(daemon.endpoint.removeprefix("ipc://")).parent

    yield start
    for daemon in started:
        daemon.stop()


@pytest.mark.parametrize(
    "options",
    [{"transform": [abs]}, {"transform": [ops.Custom(abs)]}, {"views": {"a": [[ops.RandomApply([abs])]]}}],
)
def test_a_shared_daemon_refuses_code_and_says_how_to_register_it(feed, options):
    with pytest.raises(UsageError, match=r"abs is Python code.*feedline.local\(\).*\[ops\].*ops.Custom"):
        feed.stream("n8", batch_size=2, **options)


def test_no_request_names_a_file_that_the_owner_did_not_write(daemon, start, tmp_path):
    private, folder = start()
    packed = pickle.dumps(Touch(tmp_path / "ran"))
    name = code.file_name(packed)
    for place in (tmp_path, daemon.directory):
        (place / name).write_bytes(packed)
    for endpoint in (daemon.endpoint, private.endpoint):
        for file in (
            name,
            str(tmp_path / name),
            os.path.relpath(tmp_path / name, folder),
            "socket",
            "",
            packed,
        ):
            assert set(answers_to_naming(endpoint, file)) == {("usage", "no_stream")}

    sent = private.send_code("step", code.Code(lambda value, *_: value))
    assert set(answers_to_naming(private.endpoint, sent)) == {("opened", "batch")}
    (folder / sent).write_bytes(packed)
    assert set(answers_to_naming(private.endpoint, sent)) == {("opened", "usage")}
    assert not (tmp_path / "ran").exists() and folder.stat().st_mode & 0o077 == 0


def test_a_private_daemon_that_others_can_reach_takes_no_code(start):
    private, _ = start(more_endpoints=[tcp := f"tcp://127.0.0.1:{free_port()}"])
    sent = private.send_code("step", code.Code(abs))
    assert set(answers_to_naming(tcp, sent)) == {("usage", "no_stream")}
    assert feedline.connect(tcp).stream("n8", batch_size=2).peek().valid.all()


def test_a_config_cannot_name_a_folder_of_code(datasets, tmp_path):
    (config := tmp_path / "config.toml").write_text(f'owners_folder = "{tmp_path}"')
    arguments = f"n8={datasets['n8']}", "--endpoint", f"ipc://{tmp_path}/socket", "--config", config
    assert "owners_folder" in cli("serve", *arguments, "--check", code=1).stderr


@needs_root
def test_another_users_file_or_folder_is_not_used(start):
    private, folder = start()
    sent = private.send_code("step", code.Code(lambda value, *_: value))
    os.chown(folder / sent, 65534, -1)
    assert set(answers_to_naming(private.endpoint, sent)) == {("opened", "usage")}
    os.chown(folder, 65534, -1)
    with pytest.raises(DaemonError, match="another user"):
        private.send_code("step", code.Code(abs))
