"""What fits at the least prefetch opens, whatever came before, and the limits hold while it runs."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from feedline import UsageError, ops
from feedline_daemon import DatasetWriter
from feedline_daemon.serve.scheduling.budget import Budget
from support import Daemon, digest, digests, encoded, wait_until, write_images

MIB = 1 << 20
# Each of its batches takes a little less than a mebibyte, and a stream needs four.
SPEC = {"batch_size": 20, "shuffle": True, "transform": [ops.Resize((128, 128))]}


@pytest.fixture(scope="module")
def daemon(datasets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("budget")
    with DatasetWriter(folder / "pixels") as writer:
        writer.write_many(image=[np.full((128, 128, 3), level, np.uint8) for level in range(100)])
    with DatasetWriter(folder / "skewed") as writer:
        writer.write_many(note=["x" * (4 * MIB if number == 150 else 4000) for number in range(200)])
    paths = {"data": datasets["n101"], "pixels": folder / "pixels", "skewed": folder / "skewed"}
    with Daemon(paths, "--decoders", 2, config='memory = "31MiB"') as running:
        yield running


@pytest.fixture
def feed(daemon):
    with daemon.left_as_found(), daemon.connect() as connected:
        yield connected


def mapped_bytes():
    """Of the slots that this process has."""
    lines = Path("/proc/self/smaps").read_text().split("\nVmFlags")
    return sum(
        int(each.split("Rss:")[1].split()[0]) << 10 for each in lines if "memfd:feedline-batch" in each
    )


@pytest.mark.parametrize("prefetch", [None, 20])
def test_earlier_streams_give_back_what_later_ones_need(feed, prefetch):
    first = feed.stream("data", prefetch=prefetch, **SPEC)
    alone = digests(first, 6)
    assert feed.status()["streams"][0]["prefetch"] > 10
    first.set_epoch(0)
    others = [feed.stream("data", seed=seed, **SPEC) for seed in range(1, 8)]
    with pytest.raises(UsageError, match="memory limit left"):
        feed.stream("data", seed=8, prefetch=1, **SPEC)
    seen = [digest(step[0]) for _ in range(6) for step in zip(first, *others, strict=True)]
    assert seen == alone
    assert max(mapped_bytes(), feed.status()["memory"]["batch_bytes"]) <= 31 * MIB
    for stream in others:
        stream.close()
    wait_until(lambda: digests(first) and feed.status()["streams"][0]["prefetch"] > 10)
    first.set_epoch(0)
    assert digests(first, 6) == alone


def test_streams_of_unknown_size_that_start_together_keep_to_the_limit(feed):
    streams, running = [feed.stream("pixels", batch_size=20, seed=seed) for seed in range(12)], []
    for stream in streams:
        batches = stream._batches
        batches._fetcher._top_up(batches._onwards(stream._position), MIB)  # all order before any takes
    for stream in streams:
        try:
            running.append(stream.peek() and stream)
        except UsageError as error:
            assert "has room for" in str(error)
    assert len(running) >= 8
    assert all(len(digests(stream, 2)) == 10 for stream in running[:8])
    assert feed.status()["memory"]["batch_bytes"] <= 31 * MIB


def test_one_long_text_lowers_the_prefetch_and_is_delivered(feed):
    lengths = [len(note) for batch in feed.stream("skewed", batch_size=4) for note in batch["note"]]
    assert len(lengths) == 200 and lengths[150] == 4 * MIB


def test_sharing_a_decode_takes_nothing_that_a_stream_needs(feed):
    twins = [feed.stream("data", **SPEC) for _ in range(2)]
    assert all(digest(one) == digest(other) for one, other in zip(*twins, strict=True))
    others = [feed.stream("data", seed=seed, **SPEC) for seed in range(1, 7)]
    for stream in twins + others:
        digests(stream, 2)
    wait_until(lambda: feed.status()["memory"]["batch_bytes"] <= 31 * MIB)


def test_a_users_op_on_large_images_holds_few_at_once(tmp_path):
    small, large = (encoded(np.zeros((side, side, 3), np.uint8)) for side in (16, 3000))
    data = write_images(tmp_path / "data", [small] * 160 + [large] * 16, unchecked=range(176))
    (tmp_path / "mine.py").write_text("def same(sample, rng):\n    return sample\n")
    config = f'python_path = ["{tmp_path}"]\n[ops]\nsame = "mine:same"'
    with Daemon({"data": data}, "--decoders", 1, config=config) as daemon, daemon.connect() as feed:
        stream = feed.stream(
            "data", batch_size=16, prefetch=1, transform=[ops.Custom("same"), ops.Resize((8, 8))]
        )
        assert [index for batch in stream for index in batch.index] == list(range(176))
        status = Path(f"/proc/{daemon.workers('decoder')[0]}/status").read_text()
        assert int(status.split("VmHWM:")[1].split()[0]) << 10 < 16 * 27_000_000


MANY_LINKS = """
import sys, feedline
feed, streams = feedline.connect(sys.argv[1:]), []
try:
    while True:
        streams.append(feed.stream("data", batch_size=4, fields=["label"], prefetch=1))
        next(iter(streams[-1]))
except feedline.UsageError as error:
    print(len(streams), error)
"""


def test_a_trainer_with_few_descriptors_gets_far_and_is_told_what_to_raise(datasets):
    endpoints = [f"tcp://127.0.0.{host}:*" for host in range(1, 26)]
    arguments = itertools.chain.from_iterable(("--endpoint", each) for each in endpoints)
    with Daemon({"data": datasets["n101"]}, *arguments, prefix=["prlimit", "--nofile=4096"]) as daemon:
        pool = [endpoint for endpoint in daemon.status()["endpoints"] if endpoint.startswith("tcp")]
        for limit in (256, 257, 258):  # a link takes three at first, and any of them may be one too many
            command = ["prlimit", f"--nofile={limit}", sys.executable, "-c", MANY_LINKS, *pool]
            opened, message = subprocess.check_output(command, text=True, timeout=120).split(maxsplit=1)
            assert int(opened) >= 3 and "ulimit -n" in message


def test_only_the_first_streams_of_small_batches_get_the_deepest_prefetch():
    budget = Budget(1 << 30, 1 << 30, decoders=2)
    assert [budget.admit(1000, None, is_sized=True).most - 3 for _ in range(4)] == [48, 48, 32, 32]


@pytest.mark.parametrize(
    ("config", "words"), [('memory = "8MiB"', "memory limit left"), ("max_streams = 2", "limit of 2 streams")]
)
def test_the_room_of_a_closed_stream_goes_to_the_next(datasets, config, words):
    with Daemon({"data": datasets["n101"]}, config=config) as daemon, daemon.connect() as feed:
        streams = [feed.stream("data", seed=seed, **SPEC) for seed in range(2)]
        expected = digests(streams[0])
        for _ in range(5):
            streams[0].close()
            streams[0] = feed.stream("data", seed=0, **SPEC)
        with pytest.raises(UsageError, match=words):
            feed.stream("data", **SPEC)
        assert digests(streams[0]) == expected
