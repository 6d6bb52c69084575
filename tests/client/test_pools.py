import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest

import feedline
from faults.rigs import SPEC, Proxy, flawed_workers, on_record
from feedline import DatasetError
from support import Daemon, cli, digest, digests, free_port, wait_until

SMALL = SPEC | {"batch_size": 4, "prefetch": 3}


@pytest.fixture(scope="module")
def trio(datasets):
    port = free_port()
    with ExitStack() as stack:
        endpoints = [f"tcp://127.0.0.{host}:{port}" for host in (1, 2, 3)]
        yield [
            stack.enter_context(Daemon({"data": datasets["n101"]}, "--decoders", 1, "--endpoint", each))
            for each in endpoints
        ]


@pytest.fixture(scope="module")
def alone(trio):
    with trio[0].connect() as feed:
        return digests(feed.stream("data", **SMALL), 3)


def made(daemon):
    return max((stream["samples"] for stream in daemon.status()["streams"]), default=0)


def endless(stream):
    return (batch for _ in range(10**6) for batch in stream)


def test_a_pool_with_one_killed_and_one_slowed_gives_the_bytes_of_one_daemon(trio, alone):
    with (
        Proxy(trio[0].tcp) as proxy,
        feedline.connect([proxy.endpoint, trio[1].tcp, trio[2].endpoint]) as feed,
    ):
        batches = endless(feed.stream("data", **SMALL))
        seen = [digest(next(batches)) for _ in range(10)]
        assert all(map(made, trio))
        trio[1].kill()
        proxy.bytes_per_second = 300_000
        before = made(trio[0])
        seen += [digest(next(batches)) for _ in range(len(alone) - 10)]
        assert seen == alone and made(trio[0]) - before < made(trio[2]) / 2
        trio[1].start()
        wait_until(lambda: next(batches) and made(trio[1]), 60)


def test_a_frozen_daemon_and_one_that_never_answers_hold_up_nothing(trio, alone):
    with feedline.connect([f"tcp://127.0.0.1:{free_port()}", trio[0].endpoint, trio[1].endpoint]) as feed:
        stream = feed.stream("data", **SMALL)
        seen = digests(stream)
        os.kill(trio[0].process.pid, signal.SIGSTOP)
        try:
            assert seen + digests(stream, 2) == alone
        finally:
            os.kill(trio[0].process.pid, signal.SIGCONT)


def test_a_batch_that_is_slow_on_every_daemon_is_finished(datasets, alone, tmp_path):
    environment = flawed_workers(tmp_path, "decoder", on_record("decoder", 100, "time.sleep(1.5)"))
    with ExitStack() as stack:
        pair = [
            stack.enter_context(Daemon({"data": datasets["n101"]}, "--decoders", 1, env=environment))
            for _ in range(2)
        ]
        with feedline.connect([daemon.endpoint for daemon in pair]) as feed:
            assert digests(feed.stream("data", **SMALL)) == alone[:26]


def test_a_name_with_several_addresses_is_a_pool(trio, alone, monkeypatch):
    found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (f"127.0.0.{host}", 0)) for host in (1, 2, 3)]
    port, real = trio[0].tcp.rpartition(":")[2], socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: found if host == "pool.test" else real(host, *a, **k)
    )
    wait_until(lambda: not any(map(made, trio)))
    with feedline.connect(f"tcp://pool.test:{port}") as feed:
        stream = feed.stream("data", **SMALL)
        assert digests(stream, 3) == alone and all(map(made, trio))


def test_a_pool_that_holds_different_data_is_refused(trio, datasets):
    with (
        Daemon({"data": datasets["n9"]}, "--decoders", 1) as other,
        feedline.connect([trio[0].endpoint, other.endpoint]) as feed,
        pytest.raises(DatasetError, match="another fingerprint"),
    ):
        digests(feed.stream("data", **SMALL), 50)


@pytest.mark.parametrize(
    "change",
    [
        "from feedline_daemon.imaging import codecs; codecs.PIXEL_VERSION += 1",
        "import PIL.Image; PIL.__version__ = '9.9'",
    ],
)
def test_a_pool_that_decodes_to_different_pixels_is_refused(trio, datasets, tmp_path, change):
    environment = flawed_workers(tmp_path, "decoder", change)
    with (
        Daemon({"data": datasets["n101"]}, "--decoders", 1, env=environment) as other,
        feedline.connect([trio[0].endpoint, other.endpoint]) as feed,
        pytest.raises(DatasetError, match="another pixels"),
    ):
        digests(feed.stream("data", **SMALL), 50)


def test_a_newcomer_that_refuses_the_stream_does_not_stop_the_pool(trio, alone, datasets, caplog):
    late = f"tcp://127.0.0.1:{free_port()}"
    with feedline.connect([trio[0].endpoint, late]) as feed:
        stream = feed.stream("data", **SMALL)
        assert digests(stream) == alone[:26]
        with Daemon({"other": datasets["n1"]}, "--decoders", 1, "--endpoint", late):
            batches = endless(stream)
            wait_until(lambda: next(batches) and "refuses the stream" in caplog.text)
            stream.set_epoch(1)
            assert digests(stream, 2) == alone[26:]


def test_status_takes_several_endpoints(trio, tmp_path):
    flags = [word for daemon in trio for word in ("--endpoint", daemon.endpoint)]
    report = json.loads(cli("status", *flags, "--json").stdout)
    assert [each["pid"] for each in report["daemons"]] == [daemon.process.pid for daemon in trio]
    shown = cli("status", *flags, "--endpoint", f"ipc://{tmp_path}/none", "--timeout", 2, code=1).stdout
    assert shown.count("Workers") == 3 and "no answer" in shown
