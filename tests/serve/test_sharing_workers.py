import json

from feedline import ops
from support import AUGMENT, Daemon, cli, digest, digests, wait_until

BIG = [ops.RandomResizedCrop(224)]


def test_a_trainer_that_stops_reading_holds_up_nobody_and_memory_stays_flat(datasets):
    with Daemon({"data": datasets["n101"]}, "--decoders", 2) as daemon, daemon.connect() as feed:
        options = {"batch_size": 20, "shuffle": True, "transform": BIG, "last": "drop", "prefetch": 3}
        paused = iter(feed.stream("data", **options))
        first = digest(next(paused))
        busy = feed.stream("data", seed=1, **options)
        digests(busy, 5)
        before = daemon.memory()
        digests(busy, 20)
        assert daemon.memory() < before + (24 << 20)  # 300 MB went by
        assert daemon.status()["streams"][0]["samples"] == 4 * 20
        assert [first, *map(digest, paused)] == digests(feed.stream("data", **options))


def test_a_light_stream_does_not_queue_behind_a_heavy_one(datasets):
    with Daemon({"data": datasets["n101"]}, "--decoders", 1) as daemon, daemon.connect() as feed:
        slow = [ops.Resize((1500, 1500), interpolation="lanczos"), ops.Resize((8, 8))]
        heavy = feed.stream("data", batch_size=20, last="drop", transform=slow, prefetch=64)
        heavy.peek()
        assert len(digests(feed.stream("data", batch_size=32, transform=AUGMENT))) == 4
        assert daemon.status()["streams"][0]["samples"] < 32 * 20


def test_prefetch_runs_into_the_next_epoch(feed, daemon):
    stream = feed.stream("n7", batch_size=7, prefetch=2)
    list(stream)
    # Not the last epoch delivered, since two decoders may finish in either order.
    wait_until(lambda: any(s["dataset"] == "n7" and s["samples"] == 21 for s in daemon.status()["streams"]))


def test_status_names_the_processes(daemon):
    report = json.loads(cli("status", "--endpoint", daemon.endpoint, "--json").stdout)
    assert report["pid"] == daemon.process.pid
    assert sorted(worker["role"] for worker in report["workers"]) == ["decoder", "decoder", "reader"]
    assert "n101" in cli("status", "--endpoint", daemon.endpoint).stdout


def test_mistakes_get_a_message_and_an_exit_code(tmp_path, datasets):
    socket = f"ipc://{tmp_path}/s"
    assert "NAME=PATH" in cli("serve", "data", code=2).stderr
    assert "does not exist" in cli("serve", f"a={tmp_path}/none", "--endpoint", socket, code=1).stderr
    assert (
        "beyond this machine" in cli("serve", f"a={datasets['n1']}", "--endpoint", "tcp://*:0", code=1).stderr
    )
    assert "no answer" in cli("status", "--endpoint", socket, "--timeout", 0.3, code=1).stderr
