"""Batches from an object store equal those from disk, whatever goes wrong on the way."""

import hashlib
import itertools
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import feedline
from feedline import ops, samplers
from feedline_daemon import DatasetWriter
from remote.proxy import error
from support import Daemon, needs_namespaces, wait_until

# Six windows of 2 MB.
WINDOWS = {"chunk_bytes": 128 << 10, "shuffle_window": 16}
STREAM = {"batch_size": 24, "shuffle": True, "transform": [ops.RandomResizedCrop(16)], **WINDOWS}


def digest(batch):
    def as_bytes(value):
        return b"".join(map(as_bytes, value)) if isinstance(value, list) else np.asarray(value).tobytes()

    return hashlib.sha256(as_bytes([batch.index, *batch.values()])).hexdigest()


def epoch_of(feed, dataset="train", **options):
    with feed.stream(dataset, **STREAM | options) as stream:
        return list(map(digest, stream))


@pytest.fixture(scope="module")
def expected(disk):
    return epoch_of(disk)


def shard_bytes(packed):
    return sum(file.stat().st_size for file in packed.glob("*.mdb"))


def settled(feed):
    """The counts, once nothing more is being downloaded."""

    def idle():
        counts = feed.status()["object_store"]
        looks.append(counts["requests"] if not counts["in_flight"] + counts["queued_bytes"] else -len(looks))
        return len(looks) > 20 and len(set(looks[-20:])) == 1 and counts

    looks = []
    return wait_until(idle)


def test_every_sampler_gives_the_batches_of_the_disk_and_reads_ahead(proxy, url, disk, packed, tmp_path):
    cases = [
        {},
        {"shuffle": False},
        {"replacement": True},
        {"where": {"label": [1, 2, 3]}},
        {"sampler": samplers.Balanced(by="label")},
        {"sampler": samplers.Weighted(by="weight")},
        {"sampler": samplers.PK(by="label", k=4)},
        {"sampler": samplers.Pairs(by="label")},
        {"sampler": samplers.Repeated(3)},
        {"sampler": samplers.Groups(2)},
        {"dataset": {"train": 1, "local": 1}},
        {"dataset": ["local", "train"], "rank": 1, "world_size": 2, "nodes": 2},
    ]
    datasets = {"train": url, "local": packed}
    with (
        feedline.local(datasets, decoders=1) as feed,
        feedline.local(datasets | {"train": packed}, decoders=1) as same,
    ):
        for case in cases:
            assert epoch_of(feed, **case) == epoch_of(same, **case), case
            settled(feed)
            shutil.rmtree(next((tmp_path / "cache").glob("*/*-ranges-*")))
            # After one batch, far more is on its way than the client has asked for.
            proxy.sent.clear()
            options = STREAM | {"prefetch": 1, "batch_size": 8} | case
            with feed.stream(options.pop("dataset", "train"), **options) as stream:
                next(iter(stream))
                wait_until(lambda: proxy.bytes_of("shard") > 1 << 20)


@pytest.mark.parametrize(
    "fault", ["cut", error(503, "SlowDown"), error(500, "InternalError")], ids=["cut", "503", "500"]
)
def test_failed_requests_are_made_again(proxy, url, expected, fault):
    numbers = itertools.count()
    proxy.fault = lambda name: None if next(numbers) % 4 else fault
    with feedline.local({"train": url}, decoders=1) as feed:
        assert epoch_of(feed) == expected
        assert settled(feed)["retries"] >= 10


def test_a_restart_of_the_server_is_waited_out_and_the_client_is_told(proxy, server, url, expected, caplog):
    with Daemon({"train": url}, "--decoders", 1) as daemon, ThreadPoolExecutor(1) as pool:
        stream = iter(daemon.connect().stream("train", **STREAM))
        made = [digest(next(stream))]
        server.kill()
        try:
            rest = pool.submit(lambda: list(map(digest, stream)))
            wait_until(lambda: "has been unavailable" in caplog.text)
            status = daemon.status()
            assert status["bottleneck"] == "object store" and url in status["verdict"] and status["healthy"]
        finally:
            server.start()
        assert made + rest.result(60) == expected


def test_a_slow_request_is_no_hung_worker_and_holds_up_no_other_stream(proxy, url, packed, expected):
    gate = threading.Event()
    proxy.fault = lambda name: name.startswith("shard") and not gate.wait(60)
    with (
        feedline.local({"train": url, "local": packed}, decoders=1, readers=1, worker_timeout=2) as feed,
        ThreadPoolExecutor(1) as pool,
    ):
        slow = pool.submit(epoch_of, feed)
        try:
            wait_until(lambda: sum(each["waiting_seconds"] for each in feed.status()["streams"]) > 3)
            assert feed.status()["verdict"].startswith("limited by the object store")
            assert epoch_of(feed, "local") == expected
        finally:
            gate.set()
        assert slow.result(60) == expected
        assert not any(worker["restarts"] for worker in feed.status()["workers"])


def test_kills_and_a_spoilt_cache_change_nothing(proxy, url, expected, tmp_path):
    def extents():
        return list((tmp_path / "cache").glob("*/*-ranges-*/*"))

    def spoil():
        for file in extents():
            with file.open("r+b") as opened:  # the marks stay
                opened.seek(4096)
                opened.write(os.urandom(max(file.stat().st_size - 4096, 0)))

    def restart():
        daemon.kill()
        daemon.start()

    with Daemon({"train": url}, "--decoders", 1) as daemon:
        faults = {
            5: lambda: os.kill(daemon.status()["object_store"]["pid"], signal.SIGKILL),
            12: lambda: os.kill(daemon.workers("reader")[0], signal.SIGKILL),
            20: spoil,
            28: restart,
            36: lambda: [file.unlink() for file in extents()],
        }
        made = []
        for batch in daemon.connect().stream("train", **STREAM):
            made.append(digest(batch))
            faults.get(len(made), lambda: None)()
        assert made == expected


@needs_namespaces
def test_a_full_cache_disk_changes_nothing_and_is_named(proxy, url, expected, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    full = f'mount -t tmpfs -o size=1m none {cache} && {{ cat /dev/zero > {cache}/other 2>&-; exec "$@"; }}'
    with Daemon(
        {"train": url}, "--decoders", 1, prefix=["unshare", "--mount", "sh", "-c", full, "sh"]
    ) as daemon:
        assert epoch_of(daemon.connect()) == expected
        assert "the cache takes no more of 'train'" in wait_until(lambda: daemon.status()["advice"])[0]


@pytest.mark.parametrize(("limit", "has_note"), [(7 << 20, False), (1 << 20, True)])
def test_a_small_cache_keeps_to_its_limit(
    proxy, url, expected, tmp_path, monkeypatch, caplog, limit, has_note
):
    monkeypatch.setenv("FEEDLINE_CACHE_LIMIT", str(limit))
    with feedline.local({"train": url}, decoders=1) as feed:
        assert epoch_of(feed) == expected
        settled(feed)
    used = int(subprocess.check_output(["du", "-sB1", tmp_path / "cache"]).split()[0])
    assert 0 < used <= limit + (16 << 10)  # the folders above the ranges
    assert ("Raise FEEDLINE_CACHE_LIMIT" in caplog.text and "shuffle_window" in caplog.text) == has_note


def test_a_pinned_node_transfers_its_share_once_for_all_its_daemons(proxy, url, packed):
    node = {"world_size": 4, "nodes": 2, "partition": "pinned", "batch_size": 12}
    with (
        feedline.local({"train": url}, decoders=1) as one,
        feedline.local({"train": url}, decoders=1) as other,
    ):
        streams = [feed.stream("train", **STREAM | node, rank=rank) for rank, feed in enumerate([one, other])]
        assert sum(1 for _ in zip(*streams, strict=True)) == 25
        counts = settled(one), settled(other)
        assert sum(each["bytes"] for each in counts) == proxy.bytes_of() - sum(
            s.bytes for s in proxy.sent if not s.name
        )
        # With real sizes, what two daemons need at the same moment is a far smaller share.
        assert 0.95 < proxy.bytes_of("shard") / (shard_bytes(packed) / 2) < 1.25
        proxy.sent.clear()
        assert sum(1 for _ in zip(*streams, strict=True)) == 25
        assert settled(one)["cache_hits"] > counts[0]["cache_hits"] and not proxy.sent


def test_a_resumed_stream_reads_its_window_in_long_runs(proxy, url, disk, expected, packed):
    with disk.stream("train", **STREAM) as stream:
        list(itertools.islice(stream, 28))
        state = stream.state_dict()
    with (
        feedline.local({"train": url}, decoders=1) as feed,
        feed.stream("train", **STREAM, prefetch=1) as stream,
    ):
        stream.load_state_dict(state)
        batches = iter(stream)
        made = [digest(next(batches))]
        before = settled(feed)["cache_misses"]
        assert made + list(map(digest, itertools.islice(batches, 2))) == expected[28:31]
        assert settled(feed)["cache_misses"] == before
        assert proxy.bytes_of("shard") < 0.5 * shard_bytes(packed)


def test_the_first_batch_needs_only_some_blocks_of_a_column(proxy, server, tmp_path):
    labels = np.arange(count := 400_000) // 400
    with DatasetWriter(tmp_path / "rows") as writer:
        writer.write_many({"label": labels})
    with feedline.local({"train": server.upload(tmp_path / "rows", "rows")}, decoders=1) as feed:
        batch = next(
            iter(feed.stream("train", batch_size=8, shuffle=True, chunk_bytes=4096, shuffle_window=4))
        )
        assert batch["label"].tolist() == labels[batch.index].tolist()
        assert settled(feed)["bytes"] < 8 * count / 2
        # Parts that are large enough to be halved while they wait.
        batches = [(b.index.copy(), b["label"].copy()) for b in feed.stream("train", batch_size=50_000)]
        assert np.array_equal(np.concatenate(batches, axis=1), [np.arange(count), labels])
