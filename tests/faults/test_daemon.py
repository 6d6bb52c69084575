import os
import shutil
import signal

import numpy as np
import psutil
import pytest

import feedline
from faults.rigs import SPEC, Proxy
from feedline import BadRecordError, DaemonError, DatasetError
from support import (
    Daemon,
    cli,
    digest,
    digests,
    free_port,
    is_running,
    needs_namespaces,
    photos,
    wait_until,
)


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_clients_carry_on_after_the_daemon_is_killed_and_started_again(data, unbroken, transport):
    with Daemon({"data": data}, "--endpoint", f"tcp://127.0.0.1:{free_port()}") as daemon:
        with daemon.left_as_found(), feedline.connect(getattr(daemon, transport)) as feed:
            stream, kept = feed.stream("data", **SPEC), []
            for batch in (batch for _ in range(3) for batch in stream):
                kept.append(batch)
                if len(kept) == 2:
                    workers = daemon.workers()
                    os.kill(workers[-1], signal.SIGSTOP)
                    daemon.kill()
                    wait_until(lambda workers=workers: not any(map(is_running, workers)), 2)
                    daemon.start()
        assert list(map(digest, kept)) == unbroken


@pytest.mark.also_on("folder", "tars")
def test_a_private_daemon_is_started_again(data, unbroken):
    with feedline.local({"data": data}) as feed:
        stream = feed.stream("data", **SPEC)
        seen = digests(stream)
        os.kill(feed.status()["pid"], signal.SIGKILL)
        assert seen + digests(stream, 2) == unbroken


def test_a_daemon_that_stays_away_raises_and_is_no_end_of_epoch(data, unbroken):
    with Daemon({"data": data}) as daemon, daemon.connect(timeout=3) as feed:
        loop = iter(feed.stream("data", prefetch=1, **SPEC))
        seen = [digest(next(loop))]
        daemon.kill()
        with pytest.raises(DaemonError, match="no answer.* 3 s"):
            for batch in loop:
                seen.append(digest(batch))
        daemon.start()
        assert len(seen) < 10 and seen + list(map(digest, loop)) == unbroken[:10]


def test_a_daemon_that_returns_with_other_data_is_refused(data, datasets, tmp_path):
    (tmp_path / "link").symlink_to(data)
    with Daemon({"data": tmp_path / "link"}) as daemon, daemon.connect() as feed:
        stream = feed.stream("data", **SPEC)
        daemon.kill()
        (tmp_path / "link").unlink()
        (tmp_path / "link").symlink_to(datasets["n101"])
        daemon.start()
        for _ in range(2):
            with pytest.raises(DatasetError, match="another fingerprint"):
                list(stream)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("as_pid_1", [False, pytest.param(True, marks=needs_namespaces)])
def test_a_signal_under_load_ends_it_cleanly(data, number, as_pid_1):
    prefix = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"] * as_pid_1
    with Daemon({"data": data}, prefix=prefix) as daemon, daemon.connect() as feed:
        next(iter(feed.stream("data", batch_size=50, transform=[feedline.ops.Resize((900, 900), "lanczos")])))
        family = psutil.Process(daemon.process.pid).children(recursive=True)
        assert (daemon.status()["pid"] == 1) == as_pid_1
        os.kill(family[0].pid if as_pid_1 else daemon.process.pid, number)
        assert daemon.process.wait(5) == 0
        assert not any(is_running(process.pid) for process in family)
        assert [path.name for path in daemon.directory.iterdir()] == ["log"]


@pytest.mark.parametrize("stall", [False, True])
def test_tcp_that_is_cut_or_stalled_in_mid_batch_leaves_no_gap_or_repeat(sturdy, unbroken, stall):
    with (
        sturdy.left_as_found(),
        # The three epochs are 46 MB, so all of these are spent however far the client reads ahead.
        Proxy(sturdy.tcp, budgets=[4_000_000, 14_000_000, 14_000_000], stall=stall) as proxy,
        feedline.connect(proxy.endpoint, timeout=6) as feed,
    ):
        stream = feed.stream("data", **SPEC)
        assert (digests(stream, 3), proxy.budgets) == (unbroken, [])
        assert len(sturdy.status()["streams"]) == 1


def truncate(shard, _):
    os.truncate(shard, shard.stat().st_size // 2)


def replace(shard, _):
    shard.with_name("new").write_bytes(bytes(shard.stat().st_size))
    shard.with_name("new").replace(shard)


def overwrite(shard, image):
    with shard.open("r+b") as file:
        os.pwrite(file.fileno(), b"??", shard.read_bytes().index(image) + len(image) // 2)


@pytest.mark.only_on("packed", "tars")
@pytest.mark.parametrize("damage", [truncate, replace, overwrite])
def test_a_shard_damaged_while_served_is_an_error_for_that_dataset_alone(
    source, data, unbroken, tmp_path, damage
):
    copy = shutil.copytree(data, tmp_path / "copy")
    with Daemon({"data": data, "copy": copy}) as daemon, daemon.left_as_found():
        with daemon.connect() as feed:
            stream, other = (
                feed.stream("copy", on_error="skip", prefetch=2, **SPEC),
                feed.stream("data", **SPEC),
            )
            seen = digests(stream)
            damage(copy / source.first_file, photos(1)[0])
            with pytest.raises(DatasetError, match=f"'copy'.*{source.first_file}") as raised:
                seen.extend(map(digest, stream))
            assert not isinstance(raised.value, BadRecordError) and seen == unbroken[: len(seen)]
            assert digests(other, 3) == unbroken
        assert "problem: dataset 'copy'" in cli("status", "--endpoint", daemon.endpoint, code=1).stdout
        shutil.copy(data / source.first_file, copy / source.first_file)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.status()["healthy"])
        with daemon.connect() as feed:
            assert digests(feed.stream("copy", **SPEC)) == unbroken[:10]


@pytest.mark.only_on("folder")
def test_files_damaged_while_served_are_bad_records_by_name(source, data, unbroken, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    damages = [truncate, replace, overwrite, lambda file, _: file.unlink()]
    with Daemon({"data": copy}) as daemon, daemon.left_as_found(), daemon.connect() as feed:
        assert digests(feed.stream("data", **SPEC)) == unbroken[:10]
        for number, (damage, image) in enumerate(zip(damages, photos(4), strict=True)):
            damage(copy / source.key(number), image)
        with pytest.raises(BadRecordError, match=f"{source.key(0)} was truncated"):
            feed.stream("data", batch_size=1).peek()
        served = [batch.index[batch.valid] for batch in feed.stream("data", on_error="skip", **SPEC)]
        assert sorted(np.concatenate(served)) == list(range(4, 200))
        assert all(source.key(number) in daemon.log for number in range(4))


def test_a_taken_endpoint_is_left_alone(sturdy, data, unbroken, tmp_path):
    def refusal(endpoint, code=1):
        return cli("serve", f"data={data}", "--endpoint", endpoint, code=code).stderr

    with sturdy.left_as_found(), sturdy.connect() as feed:
        assert "already serving" in refusal(sturdy.endpoint) and "in use" in refusal(sturdy.tcp)
        assert digests(feed.stream("data", **SPEC)) == unbroken[:10]
    (tmp_path / "file").write_text("mine")
    assert (
        "is not a socket" in refusal(f"ipc://{tmp_path}/file") and (tmp_path / "file").read_text() == "mine"
    )
    assert "too long" in refusal(f"ipc:///tmp/{'x' * 110}", code=2)
