import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

import feedline
from faults.rigs import SPEC, Proxy, flawed_workers
from feedline import UsageError, ops
from feedline_daemon.common import processes
from feedline_daemon.serve import config
from support import FEEDLINE, Daemon, cli, digest, digests, wait_until


def test_a_config_is_read_with_paths_from_its_own_folder(tmp_path):
    text = (
        '\ufeffmemory = "2 GiB"\r\ndecoders = 3\r\n[datasets]\r\na = "x"\r\nb = {path = "/y", layout = "ocr"}'
    )
    (tmp_path / "c.toml").write_text(text)
    settings = config.load(tmp_path / "c.toml")
    assert (settings.memory, settings.decoders) == (2 << 30, 3)
    assert [(each.path, each.layout) for each in settings.datasets.values()] == [
        (f"{tmp_path}/x", None),
        ("/y", "ocr"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("decoder = 2", "did you mean 'decoders'"),
        ("Memory = 2", "did you mean 'memory'"),
        ("decoders = 0", "decoders = 0 is wrong"),
        ("decoders = true", "decoders = True is wrong"),
        ('memory = "lots"', "memory = 'lots' is wrong.*512MiB"),
        ('[datasets.a]\npth = "x"', "datasets.a.pth.*did you mean 'path'"),
        ('[datasets.a]\npath = "x"\nlayout = "cafe"', "datasets.a.layout.*caffe"),
        ('[datasets.a]\npath = "x"\ndecoders = 2', "belongs at the top"),
        ('[datasets]\na = "x"\ndecoders = 2', "belongs at the top"),
        ("[datasets.a]", "needs a path"),
        ("decoders = ", "not valid TOML"),
    ],
)
def test_a_wrong_config_names_the_key(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=f"c.toml.*{message}"):
        config.load(tmp_path / "c.toml")


def test_a_reload_adds_and_removes_datasets_and_disturbs_no_stream(datasets):
    with Daemon({}, config=f'[datasets]\nold = "{datasets["n101"]}"') as daemon, daemon.connect() as feed:

        def reload(text, outcome):
            daemon.config.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: outcome in daemon.log)

        expected, stream, workers = (
            digests(feed.stream("old", **SPEC), 3),
            feed.stream("old", **SPEC),
            daemon.workers(),
        )
        loop = iter(stream)
        seen = [digest(next(loop))]
        reload('[datasets]\nnew = "missing"', "not reloaded")
        assert len(feed.dataset("old")) == 101
        reload(f'[datasets]\nnew = "{datasets["n9"]}"', "INFO reloaded")
        assert len(digests(feed.stream("new", batch_size=3))) == 3
        with pytest.raises(UsageError, match="no dataset 'old'"):
            feed.stream("old", batch_size=3)
        assert ([*seen, *map(digest, loop), *digests(stream, 2)], daemon.workers()) == (expected, workers)


def test_worker_defaults_respect_affinity_and_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert processes.usable_cores() == 16
    (tmp_path / "cpu").mkdir()
    for name, text in {
        "cpu.max": "550000 100000",
        "cpu/cpu.cfs_quota_us": "550000",
        "cpu/cpu.cfs_period_us": "100000",
    }.items():
        (tmp_path / name).write_text(text + "\n")
    assert (
        processes.usable_cores(),
        processes.usable_cores(4),
        processes.usable_cores(2, own_affinity=True),
    ) == (6, 2, 3)


SLOW_DISK = """
from feedline_daemon.store.io.file_set import FileSet
FileSet._read_cached = lambda *_: 0
read = os.preadv
os.preadv = lambda *arguments: (time.sleep(0.01), read(*arguments))[1]
"""


@pytest.mark.parametrize("cause", ["disk", "decoding", "network", "trainer"])
def test_the_verdict_names_the_bottleneck(datasets, tmp_path, cause):
    environment = flawed_workers(tmp_path, "reader", SLOW_DISK) if cause == "disk" else {}
    heavy = [ops.Resize((1200, 1200), "lanczos"), ops.Resize((32, 32))]
    with (
        Daemon({"data": datasets["n101"]}, "--endpoint", "tcp://127.0.0.1:*", env=environment) as daemon,
        Proxy(daemon.tcp, bytes_per_second=4e6) as proxy,
        feedline.connect(proxy.endpoint if cause == "network" else daemon.endpoint) as feed,
    ):
        stream = feed.stream(
            "data", prefetch=4, **SPEC | ({"transform": heavy} if cause == "decoding" else {})
        )
        batches, verdicts = (batch for _ in range(10**6) for batch in stream), []

        def is_settled():
            # More than are prefetched, so that it waits for decoders however fast they are.
            for _ in range(12 if cause == "decoding" else 1):
                next(batches)
            time.sleep(0.2 if cause == "trainer" else 0)  # the training step
            verdicts.append(daemon.status())
            return [status["bottleneck"] for status in verdicts[-10:]] == [cause] * 10

        wait_until(is_settled, 60)
    assert re.match(f"limited by (the )?{cause}: ", verdicts[-1]["verdict"])


def test_watching_prints_a_report_each_second(daemon):
    command = [*FEEDLINE, "status", "--endpoint", daemon.endpoint, "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watching:
        reports = [json.loads(watching.stdout.readline()) for _ in range(2)]
        watching.terminate()
    assert all(report["healthy"] and report["memory"]["heap_bytes"] > 0 for report in reports)


def test_metrics_follow_the_status_and_keep_names_as_text(datasets):
    with Daemon({'a"b\\': datasets["n9"]}, config="metrics = 0") as daemon, daemon.connect() as feed:
        stream = feed.stream('a"b\\', batch_size=9, prefetch=1)
        list(stream)

        def samples():
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(re.search(r"http://\S+", daemon.log)[0], timeout=10) as page:
                families = text_string_to_metric_families(page.read().decode())
                return {
                    (s.name, s.labels.get("dataset")): s.value for family in families for s in family.samples
                }

        wait_until(lambda: samples().get(("feedline_stream_samples_total", 'a"b\\')) == 18)
        assert samples()["feedline_healthy", None] == 1


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_ready_watchdog_and_stopping(datasets, tmp_path, abstract):
    name = f"@feedline-test-{os.getpid()}" if abstract else str(tmp_path / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name.replace("@", "\0"))
        systemd.settimeout(30)
        with Daemon({"a": datasets["n1"]}, env={"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "2000000"}) as daemon:
            wait_until(lambda: systemd.recv(256) == b"READY=1")
            assert [systemd.recv(256), systemd.recv(256)] == [b"WATCHDOG=1"] * 2
            daemon.process.terminate()
            wait_until(lambda: systemd.recv(256) == b"STOPPING=1")


def test_logs_for_journald_have_priorities_and_no_times(datasets, tmp_path):
    with (tmp_path / "journal").open("w") as journal:
        identity = os.fstat(journal.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{identity.st_dev}:{identity.st_ino}"}
        command = [*FEEDLINE, "serve", f"a\n<0>b={datasets['n1']}", "--endpoint", "tcp://127.0.0.1:*"]
        with subprocess.Popen(command, stderr=journal, env=environment) as serving:
            try:
                wait_until(lambda: "serving on" in (tmp_path / "journal").read_text())
            finally:
                serving.terminate()
    assert [line[:10] for line in (tmp_path / "journal").read_text().splitlines()] == [
        "<6>dataset",
        "<6>serving",
        "<6>stoppin",
    ]


def test_bench_reports_a_rate(datasets):
    report = json.loads(cli("bench", datasets["n101"], "--seconds", 0.2, "--batch-size", 16, "--json").stdout)
    assert report["samples_per_second"] > 0 and report["decoders"] == processes.usable_cores()
