import json
import os
import threading

import pytest

import feedline
from feedline.protocol.private_daemon import PrivateDaemon, dataset_settings
from feedline_daemon.common.processes import usable_memory
from support import digests, is_running, start_python, wait_until

UNGUARDED = """
import json, sys, feedline
feed = feedline.local({"data": sys.argv[1]})
status = feed.status()
print(json.dumps([status["pid"], *(worker["pid"] for worker in status["workers"])]), flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [False, True])
def test_a_private_daemon_ends_with_its_caller(datasets, killed):
    with start_python(UNGUARDED, datasets["n8"]) as caller:
        pids = json.loads(caller.stdout.readline())
        assert len(pids) >= 3 and all(map(is_running, pids))
        if killed:
            caller.kill()
    wait_until(lambda: not any(map(is_running, pids)))


def test_it_outlives_the_thread_and_the_feed_object_that_made_it(datasets):
    streams = []
    thread = threading.Thread(
        target=lambda: streams.append(feedline.local({"data": datasets["n8"]}).stream("data", batch_size=4))
    )
    thread.start()
    thread.join(60)
    assert len(digests(streams.pop())) == 2


def test_the_ranks_of_a_node_divide_its_cores(datasets, monkeypatch):
    cores = str(len(os.sched_getaffinity(0)))
    for name, value in {"RANK": "0", "WORLD_SIZE": cores, "LOCAL_WORLD_SIZE": cores}.items():
        monkeypatch.setenv(name, value)
    with feedline.local({"data": datasets["n8"]}) as feed:
        assert [worker["role"] for worker in feed.status()["workers"]] == ["reader", "decoder"]
        described = feed.dataset("data")
    assert (len(described), described.fields) == (8, {"image": "image", "label": "int", "path": "text"})


def test_a_missing_dataset_is_named(tmp_path):
    with pytest.raises(feedline.DatasetError, match="'train'.*absent does not exist"):
        feedline.local({"train": tmp_path / "absent"})


def test_the_ranks_of_a_node_divide_its_memory(datasets, monkeypatch):
    def limit(**options):
        with feedline.local({"data": datasets["n8"]}, decoders=1, **options) as feed:
            return feed.status()["memory"]["batch_limit_bytes"]

    for name, value in {"RANK": "0", "WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}.items():
        monkeypatch.setenv(name, value)
    assert limit() == usable_memory() // 16
    assert limit(memory="64 MiB", worker_timeout=90) == 64 << 20


@pytest.mark.parametrize("option", [{"memory": "lots"}, {"memory": 0}, {"worker_timeout": 0}])
def test_settings_reach_the_daemon_and_are_checked(datasets, option):
    with pytest.raises(feedline.UsageError, match=next(iter(option))):
        feedline.local({"data": datasets["n8"]}, **option)


def test_the_orders_of_a_released_client_start_a_daemon(datasets):
    daemon = PrivateDaemon({"datasets": dataset_settings({"data": datasets["n8"]}), "decoders": None})
    daemon._orders = {
        name: daemon._orders[name]
        for name in ("settings", "directory", "owner", "sharing_ranks", "own_cores")
    }
    try:
        daemon.start()
        assert len(feedline.connect(daemon.endpoint).dataset("data")) == 8
    finally:
        daemon.stop()


WITHOUT_LINUX = """
import os, socket, sys, numpy, zmq.auth
for name in ("sched_getaffinity", "register_at_fork", "fork", "getuid", "getpgid", "memfd_create"):
    delattr(os, name)
del socket.AF_UNIX, socket.recv_fds
import feedline
print(len(list(feedline.connect(sys.argv[1]).stream("n8", batch_size=4))))
sys.platform = "win32"
for call in (feedline.connect, lambda: feedline.local({"data": "."})):
    try:
        call()
    except feedline.UsageError as error:
        print("tcp://" in str(error))
"""


def test_other_systems_connect_over_tcp_and_are_told_so(daemon):
    with start_python(WITHOUT_LINUX, daemon.tcp) as client:
        assert client.communicate(timeout=60)[0].split() == ["2", "True", "True"]
