"""The actor that keeps one daemon running on its node."""

import logging
import os
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from feedline import DaemonError, FeedlineError, connect
from feedline.protocol import answers
from feedline.protocol.private_daemon import PrivateDaemon
from feedline_daemon.common import memfd

_log = logging.getLogger("feedline")
_POLL_SECONDS = 0.2
_PORT_SECONDS = 5.0
_STATUS_SECONDS = 30.0
_MAX_PAUSE_SECONDS = 30.0


@dataclass(frozen=True)
class Orders:
    """Ray gives a restarted actor the same ones, which is how it finds its port again."""

    settings: dict[str, Any]
    port: int
    port_is_fixed: bool
    public_key: bytes
    secret_key: bytes = field(repr=False)


def _key_file(orders: Orders) -> str:
    """In memory, so that a node that dies leaves no key on its disk."""
    descriptor = memfd.create("key")
    os.fchmod(descriptor, 0o600)
    os.write(descriptor, b'public-key = "%s"\nsecret-key = "%s"\n' % (orders.public_key, orders.secret_key))
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _comes_free(host: str, port: int) -> bool:
    """The daemon of an actor that has just died holds its port a moment longer."""
    deadline = time.monotonic() + _PORT_SECONDS
    while time.monotonic() < deadline:
        try:
            with socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ):
                return True
        except OSError:
            time.sleep(_POLL_SECONDS)
    return False


class FeedlineDaemon:
    """Ray restarts the actor, and the actor restarts its daemon."""

    def __init__(self, orders: Orders) -> None:
        import ray

        self._orders = orders
        self._host: str = ray.util.get_node_ip_address()
        self._settings = {**orders.settings, "secret_key": _key_file(orders)}
        self._daemon: PrivateDaemon | None = None
        self._report: str | answers.Failed = ""
        self._stopping = threading.Event()
        # A failure is reported and not raised, since Ray never restarts an actor whose constructor raised.
        self._start()
        self._keeper = threading.Thread(target=self._keep_running, daemon=True)
        self._keeper.start()

    def report(self) -> str | answers.Failed:
        """The daemon's endpoint, or why it could not start."""
        return self._report

    def stop(self) -> None:
        self._stopping.set()
        self._keeper.join(_PORT_SECONDS)
        self._stop_daemon()

    def _stop_daemon(self) -> None:
        daemon, self._daemon = self._daemon, None
        if daemon:
            daemon.stop()

    def _start(self) -> None:
        self._stop_daemon()
        host, port = f"[{self._host}]" if ":" in self._host else self._host, self._orders.port
        chosen = port if _comes_free(self._host, port) or self._orders.port_is_fixed else "*"
        try:
            daemon = self._daemon = PrivateDaemon(self._settings, more_endpoints=[f"tcp://{host}:{chosen}"])
            daemon.start()
            self._report = connect(daemon.endpoint, timeout=_STATUS_SECONDS).status()["endpoints"][-1]
        except (FeedlineError, OSError) as error:
            self._stop_daemon()
            kind = type(error) if isinstance(error, FeedlineError) else DaemonError
            self._report = answers.Failed.of(kind(f"on the Ray node {self._host}: {error}"))

    def _keep_running(self) -> None:
        pause = _POLL_SECONDS
        while not self._stopping.wait(pause):
            if self._daemon and self._daemon.is_running():
                pause = _POLL_SECONDS
                continue
            cause = self._report.message if isinstance(self._report, answers.Failed) else "it has ended"
            _log.warning("starting the daemon again: %s", cause)
            self._start()
            pause = min(4 * pause, _MAX_PAUSE_SECONDS)
