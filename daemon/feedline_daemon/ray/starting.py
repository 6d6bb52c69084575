"""Starting a pool: its size, its keys and its actors."""

import os
import secrets
import time
from collections.abc import Mapping
from typing import Any

import zmq

from feedline import DaemonError, UsageError
from feedline.protocol import answers
from feedline.protocol.checks import integer, number
from feedline.protocol.keys import ClientKeys
from feedline.protocol.limits import MAX_WORKERS
from feedline.protocol.private_daemon import dataset_settings
from feedline_daemon.serve import config

from .actor import FeedlineDaemon, Orders
from .actor_route import NAMESPACE
from .pool import Pool, owned_actors, stop_actors

# Above the ports of Ray's workers, and below those that Linux hands out.
_PORTS = range(20_000, 31_000)
_MAX_DAEMONS = 1024
_OWN_SETTINGS = {"datasets", "decoders", "endpoints", "secret_key", "allowed_keys", "insecure"}


def start_pool(
    datasets: Mapping[str, str | os.PathLike[str] | Mapping[str, Any]],
    *,
    daemons: int | None = None,
    decoders: int | None = None,
    resources: Mapping[str, float] | None = None,
    port: int | None = None,
    settings: Mapping[str, Any] | None = None,
    timeout: float = 600.0,
) -> Pool:
    """Start daemons as restartable actors, spread over the Ray cluster, and wait until all of them serve.

    `datasets` is as for `feedline.local`, and each node needs them at these paths. An actor reserves a CPU
    for each of its decoders, and `resources`. By default there is a daemon for each node that has those, with
    half the CPUs of the smallest. Daemon i listens on `port` + i. `settings` holds more keys of the daemon's
    config. The pool ends with `stop()`, or with the process that called this.

    For an object store, a daemon has the keys of its actor's environment. This process's are not sent.
    """
    table = _settings(datasets, settings or {})
    needs = {name: number(f"resources[{name!r}]", amount, 0) for name, amount in (resources or {}).items()}
    timeout = number("timeout", timeout, 0.001)
    decoders = None if decoders is None else integer("decoders", decoders, 1, MAX_WORKERS)
    daemons = None if daemons is None else integer("daemons", daemons, 1, _MAX_DAEMONS)
    ray = _ray()
    if daemons is None or decoders is None:
        cpus = _cpus_of_nodes(ray, {**needs, "CPU": decoders or 1})
        daemons, decoders = daemons or len(cpus), decoders or max(1, min(cpus) // 2)
    first_port = secrets.choice(_PORTS) if port is None else integer("port", port, 1, 65536 - daemons)

    server_public, server_secret = zmq.curve_keypair()
    keys = ClientKeys(*zmq.curve_keypair(), server_public)
    table |= {"decoders": decoders, "allowed_keys": [keys.public.decode()]}
    actor = ray.remote(
        num_cpus=decoders, resources=needs, scheduling_strategy="SPREAD", max_restarts=-1, max_task_retries=-1
    )(FeedlineDaemon)
    pool_id = secrets.token_hex(6)
    names = [f"feedline-{pool_id}-{place}" for place in range(daemons)]
    try:
        for place, name in enumerate(names):
            orders = Orders(table, first_port + place, port is not None, server_public, server_secret)
            owned_actors[name] = actor.options(name=name, namespace=NAMESPACE).remote(orders)
        return Pool(_await_endpoints(ray, names, timeout, {**needs, "CPU": decoders}), keys)
    except BaseException:
        stop_actors(ray, names, 0)
        raise


def _ray() -> Any:
    try:
        import ray
    except ImportError:
        raise UsageError("a pool on Ray needs Ray; install feedline with its extra, as in '.[ray]'") from None
    if not ray.is_initialized():
        raise UsageError("this process is in no Ray cluster; call ray.init() first")
    return ray


def _settings(datasets: object, more: Mapping[str, Any]) -> dict[str, Any]:
    if taken := sorted(_OWN_SETTINGS & more.keys()):
        raise UsageError(f"settings cannot hold {', '.join(taken)}, which the pool sets; leave that out")
    table = {**more, "datasets": dataset_settings(datasets)}
    config.from_table(table)
    return table


def _cpus_of_nodes(ray: Any, needs: Mapping[str, float]) -> list[int]:
    """Of those that are large enough."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [int(has["CPU"]) for has in nodes if all(has.get(name, 0) >= needs[name] for name in needs)]
    if not cpus:
        raise UsageError(
            f"no Ray node has {needs}; ask for less, or pass daemons and decoders to wait for one"
        )
    return cpus


def _await_endpoints(
    ray: Any, names: list[str], timeout: float, needs: Mapping[str, float]
) -> dict[str, str]:
    deadline = time.monotonic() + timeout
    waiting = {owned_actors[name].report.remote(): name for name in names}
    endpoints = {}
    while waiting:
        ready, _ = ray.wait(list(waiting), timeout=max(0.0, deadline - time.monotonic()))
        if not ready:
            raise DaemonError(
                f"{len(waiting)} of {len(names)} daemons did not start within {timeout:g} s. Each needs "
                f"{needs} free on one node (see `ray status`); if they are indexing a database, raise timeout"
            )
        try:
            report = ray.get(ready[0], timeout=timeout)
        except ray.exceptions.RayError as error:
            raise DaemonError(f"an actor failed; is feedline installed on every node? {error}") from None
        if isinstance(report, answers.Failed):
            raise report.error()
        endpoints[waiting.pop(ready[0])] = report
    return {name: endpoints[name] for name in names}
