import json
import os
import threading

import pytest

import feedline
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
