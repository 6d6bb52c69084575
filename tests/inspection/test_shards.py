import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import feedline
from feedline import DatasetError
from feedline_daemon import DatasetWriter
from feedline_daemon.common import raw_image
from feedline_daemon.plan.assignment import runs_of_node
from feedline_daemon.plan.parts import Parts
from feedline_daemon.plan.shuffle import ChunkShuffle
from feedline_daemon.store.opening import open_store
from support import Daemon, cli, digests, write_images

RECORDS, NODES = 2001, 4


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    cells = [raw_image.encode(rng.integers(0, 256, (64, 64, 3), np.uint8)) for _ in range(RECORDS)]
    return write_images(tmp_path_factory.mktemp("shards") / "data", cells, shard_bytes=2 << 20)


def node_stream(feed, node, **options):
    return feed.stream(
        "data", batch_size=50, shuffle=True, rank=node, world_size=NODES, nodes=NODES, **options
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_nodes_runs_are_the_records_that_it_is_dealt(seed):
    rng = np.random.default_rng(seed)
    length, chunk, nodes = (int(rng.integers(1, top)) for top in (200, 12, 6))
    order, parts = (
        ChunkShuffle(length, seed % 5 > 0, seed, chunk, 3 * chunk, seed % 3 == 0),
        Parts(length, nodes),
    )
    for node in range(nodes):
        positions = np.arange(parts.start(node), parts.start(node + 1))
        dealt = sorted(order.at(2, nodes, positions).tolist()) if len(positions) else []
        assert [
            n for run in zip(*runs_of_node(order, 2, nodes, node), strict=True) for n in range(*run)
        ] == dealt


@pytest.mark.parametrize("partition", ["rotate", "pinned"])
def test_shards_and_status_show_what_is_served(data, partition):
    arguments = "--nodes", NODES, "--partition", partition, "--seed", 5, "--epoch", 3, "--json"
    shown = json.loads(cli("shards", data, *arguments).stdout)["nodes"]
    shards = open_store(data).manifest.shards
    with feedline.local({"data": data}, decoders=1) as feed:
        for node in range(NODES):
            stream = node_stream(feed, node, partition=partition, seed=5, fields=[], prefetch=1)
            stream.set_epoch(3)
            stream.peek()
            live = feed.status()["streams"][-1]
            index = np.concatenate([batch.index[batch.valid] for batch in stream])
            read = [
                shard.file
                for shard in shards
                if ((index >= shard.first) & (index < shard.first + shard.records)).any()
            ]
            assert (shown[node]["records"], shown[node]["shards"], live["shards"]) == (len(index), read, read)
            assert shown[node]["bytes"] == pytest.approx(len(index) * 64 * 64 * 3, rel=0.01)


def test_a_pinned_node_runs_on_its_own_files_alone(data, tmp_path):
    listed = cli(
        "shards", data, "--nodes", NODES, "--partition", "pinned", "--node", 1, "--files"
    ).stdout.split()
    for name in listed:
        shutil.copy(data / name, tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 0.4 * sum(
        path.stat().st_size for path in data.iterdir()
    )
    with feedline.local({"data": tmp_path, "whole": data}, decoders=1) as feed:
        options = {
            "batch_size": 50,
            "shuffle": True,
            "rank": 1,
            "world_size": NODES,
            "nodes": NODES,
            "partition": "pinned",
        }
        assert digests(feed.stream("data", **options), 2) == digests(feed.stream("whole", **options), 2)
        with pytest.raises(DatasetError, match=r"shard-000\d\d.mdb is missing"):
            list(node_stream(feed, 3, partition="pinned"))
        assert feed.status()["healthy"]


def test_pinning_sorted_classes_is_warned_of(data, tmp_path):
    with DatasetWriter(tmp_path / "sorted") as writer:
        for number in range(40):
            writer.write(label=number // 10)
    assert (
        "different classes"
        in cli("shards", tmp_path / "sorted", "--nodes", 2, "--partition", "pinned").stderr
    )
    assert not cli("shards", data, "--nodes", 2, "--partition", "pinned").stderr


def bytes_read(pid):
    counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return np.array([int(counts["rchar"]), int(counts["read_bytes"])])


@pytest.mark.parametrize("partition", ["rotate", "pinned"])
def test_each_of_four_nodes_reads_at_most_three_tenths_of_the_bytes(data, partition):
    size = sum(path.stat().st_size for path in data.iterdir())
    with Daemon({"data": data}, "--decoders", 1) as daemon, daemon.connect() as feed:
        (reader,) = daemon.workers("reader")
        for node in range(NODES):
            for path in data.glob("*.mdb"):
                with ExitStack() as stack:
                    os.posix_fadvise(
                        stack.enter_context(path.open("rb")).fileno(), 0, 0, os.POSIX_FADV_DONTNEED
                    )
            before = bytes_read(reader)
            with node_stream(
                feed, node, partition=partition, chunk_bytes=120_000, shuffle_window=4, prefetch=1
            ) as stream:
                loop = iter(stream)
                for _ in range(
                    len(stream) - 1
                ):  # so the last batch is on order, and nothing of the next epoch
                    next(loop)
                stream.peek()
            asked, from_disk = (bytes_read(reader) - before) / size
            print(f"node {node}: {asked:.3f} by read calls, {from_disk:.3f} from disk")
            assert 0.24 < asked <= 0.3 and from_disk <= 0.3
