"""Pools on Ray. Ray runs only inside namespaces, where this file is also the program that drives it."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import feedline
from feedline_daemon.ray import start_pool
from support import AUGMENT, ROOT, TESTS_ON_PATH, digest, digests, is_running, needs_namespaces, wait_until

SPEC = {"batch_size": 2, "shuffle": True, "transform": AUGMENT}
NODES = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]


def run_isolated(*arguments):
    """With no network but loopback, and as the first process of its namespace, which the others end with."""
    unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    # Ray's socket paths are too long for pytest's folders.
    with tempfile.TemporaryDirectory(prefix="fl-", dir="/tmp") as home, tempfile.TemporaryFile("w+") as log:
        # Without this file, Ray asks the clouds' metadata services where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        environment = {
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes Ray keep to loopback
            "GLOO_SOCKET_IFNAME": "lo",
            "RAY_worker_niceness": "0",  # or other tests would starve its workers
            "OMP_NUM_THREADS": "1",
        }
        done = subprocess.run(
            [*unshare, "sh", "-c", 'ip link set lo up && "$@"', "sh", sys.executable, *map(str, arguments)],
            env=os.environ | TESTS_ON_PATH | environment,
            stdout=log,
            stderr=log,
            timeout=170,
        )
        log.seek(0)
        output = log.read()
    assert done.returncode == 0, output
    return output


def daemon_processes():
    """Each daemon by the endpoint that it listens on."""
    found = {}
    for connection in psutil.net_connections("tcp"):
        if connection.status == psutil.CONN_LISTEN and connection.pid:
            try:
                if "feedline_daemon.cli.private" in (process := psutil.Process(connection.pid)).cmdline():
                    found["tcp://{}:{}".format(*connection.laddr)] = process
            except psutil.NoSuchProcess:
                continue
    return found


def hosts(endpoints):
    return sorted(re.match(r"tcp://(.*):", endpoint)[1] for endpoint in endpoints)


def check_refusals(dataset):
    with pytest.raises(feedline.DatasetError, match=r"on the Ray node 127.*missing"):
        start_pool({"data": f"{dataset}-missing"}, daemons=1, decoders=1)
    with pytest.raises(feedline.UsageError, match="no Ray node has"):
        start_pool({"data": dataset}, decoders=99)
    with pytest.raises(feedline.DaemonError, match="1 of 1 daemons did not start"):
        start_pool({"data": dataset}, daemons=1, decoders=99, timeout=0.2)


def check_keys(pool):
    with pytest.raises(feedline.DaemonError, match="key"):
        feedline.connect(pool.endpoints, timeout=5).status()
    secrets = [pool._keys.secret]
    for process in daemon_processes().values():
        (key,) = (
            link for link in Path(f"/proc/{process.ppid()}/fd").iterdir() if "-key" in os.path.realpath(link)
        )
        secrets.append(re.search(rb'secret-key = "(.*)"', key.read_bytes())[1])
    files = [path for path in Path.home().rglob("*") if path.is_file()]
    texts = [path.read_bytes() for path in files] + [repr(pool).encode()]
    texts += [" ".join(each.info["cmdline"] or ()).encode() for each in psutil.process_iter(["cmdline"])]
    assert files and not any(secret in text for secret in secrets for text in texts)


def check_restarts(pool):
    """A killed daemon, and then a killed actor, come back at the same address."""
    endpoint = pool.endpoints[0]
    for victim in (lambda daemon: daemon, psutil.Process.parent):
        old = daemon_processes()[endpoint]
        victim(old).kill()
        wait_until(lambda old=old: not is_running(old.pid) and endpoint in daemon_processes(), 60)


def drive_cluster(dataset, *expected):
    from ray.cluster_utils import Cluster

    import ray

    small = {"object_store_memory": 80 << 20, "include_dashboard": False}
    alert = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "_system_config": alert, **small})
    nodes = {host: cluster.add_node(num_cpus=1, node_ip_address=host, **small) for host in NODES[:2]}
    ray.init(cluster.address)
    check_refusals(dataset)

    pool = start_pool({"data": dataset})
    assert hosts(pool.endpoints) == NODES[:2] and sorted(daemon_processes()) == sorted(pool.endpoints)
    assert len(pickle.dumps(pool)) < 1000
    check_keys(pool)
    check_restarts(pool)

    with pickle.loads(pickle.dumps(pool)).connect(timeout=90) as feed:
        seen = []
        for batch in feed.stream("data", prefetch=2, **SPEC):
            seen.append(digest(batch))
            if batch.step in (10, 30):
                host = NODES[batch.step == 30]
                (lost,) = (each for endpoint, each in daemon_processes().items() if f"/{host}:" in endpoint)
                cluster.remove_node(nodes[host], allow_graceful=False)
                wait_until(lambda lost=lost: not is_running(lost.pid))
            # No daemon is left where it began, so the stream must follow one to a new node.
            if batch.step == 30:
                cluster.add_node(num_cpus=1, node_ip_address=NODES[2], wait=False, **small)
    assert seen == list(expected)
    wait_until(lambda: NODES[2] in hosts(pool.endpoints))

    pool.stop()
    pool.stop()
    wait_until(lambda: not daemon_processes())
    ray.shutdown()  # before its nodes go, or Ray exits with 1


@needs_namespaces
def test_a_pool_that_loses_its_nodes_gives_the_bytes_of_one_daemon(feed, datasets):
    run_isolated(__file__, datasets["n101"], *digests(feed.stream("n101", **SPEC)))


@needs_namespaces
def test_the_example_learns_from_each_image_once_an_epoch():
    output = run_isolated(ROOT / "examples" / "ray_train.py")
    first, *_, last = map(float, re.findall(r"epoch \d+: loss (\S+) over 480 images", output))
    assert last < 0.7 * first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": {}}, "datasets must map"),
        ({"daemons": 0}, "daemons must be"),
        ({"settings": {"insecure": True}}, "cannot hold insecure"),
        ({"settings": {"memory": "much"}}, "memory"),
        ({}, r"call ray.init\(\) first"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(arguments, message):
    with pytest.raises(feedline.UsageError, match=message):
        start_pool(**{"datasets": {"data": "data"}, **arguments})


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(feedline.UsageError, match=r"\[ray\]"):
        start_pool({"data": "data"})


if __name__ == "__main__":
    drive_cluster(*sys.argv[1:])
