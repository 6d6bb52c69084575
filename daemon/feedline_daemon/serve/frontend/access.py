"""Who may connect: the owner or a group on Unix sockets, and listed keys beyond this machine."""

import grp
import ipaddress
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import zmq
from zmq.utils import z85

from feedline import UsageError
from feedline.protocol.endpoints import check_endpoint, default_endpoints, ipc_path, tcp_address
from feedline.protocol.keys import key_pair, public_key

from ..event_loop import EventLoop
from ..settings import Settings

_log = logging.getLogger("feedline")
_REFUSAL_LOG_SECONDS = 10.0


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _allowed_keys(sources: list[str]) -> frozenset[bytes]:
    keys: set[bytes] = set()
    for source in sources:
        if Path(source).is_dir():
            keys.update(map(public_key, Path(source).glob("[!.]*.key")))
        else:
            keys.add(public_key(source))
    return frozenset(keys)


def _group_id(group: str | int | None) -> int | None:
    try:
        return grp.getgrnam(group).gr_gid if isinstance(group, str) else group
    except (KeyError, ValueError):
        raise UsageError(f"group = {group!r} is wrong: this machine has no such group") from None


@dataclass(frozen=True)
class Access:
    endpoints: list[str]
    group: int | None
    key_pair: tuple[bytes, bytes] | None
    allowed: frozenset[bytes]

    @classmethod
    def checked(cls, settings: Settings) -> Self:
        if bool(settings.secret_key) != (settings.allowed_keys is not None):
            raise UsageError(
                "secret_key and allowed_keys go together: without a list, CURVE would admit any key"
            )
        endpoints = list(dict.fromkeys(map(check_endpoint, settings.endpoints or default_endpoints())))
        for endpoint in endpoints:
            path, address = ipc_path(endpoint), tcp_address(endpoint)
            if path and path.startswith(("@", "*")):
                raise UsageError(f"{endpoint} has no file, so anybody could connect to it; name a path")
            if address and not (is_loopback(address[0]) or settings.secret_key or settings.insecure):
                raise UsageError(
                    f"{endpoint} reaches beyond this machine, so it needs secret_key and allowed_keys in the "
                    "config (see `feedline keygen`), or insecure = true"
                )
        pair = key_pair(settings.secret_key) if settings.secret_key else None
        return cls(endpoints, _group_id(settings.group), pair, _allowed_keys(settings.allowed_keys or []))


class KeyChecker:
    """Answers ZeroMQ's question about each CURVE client (RFC 27, ZAP)."""

    def __init__(self, context: zmq.Context, loop: EventLoop, allowed: frozenset[bytes]) -> None:
        self.allowed = allowed
        self._loop = loop
        self._quiet_until = 0.0
        self._socket = context.socket(zmq.REP)
        self._socket.bind("inproc://zeromq.zap.01")
        loop.watch(self._socket, self._decide)

    def _decide(self) -> None:
        version, request_id, _, address, _, mechanism, *credentials = self._socket.recv_multipart()
        key = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
        admitted = key in self.allowed
        self._socket.send_multipart([version, request_id, b"200" if admitted else b"400", b"", key, b""])
        if not admitted and self._loop.clock >= self._quiet_until:
            self._quiet_until = self._loop.clock + _REFUSAL_LOG_SECONDS
            _log.warning(
                "refused the unlisted key %s from %s", key.decode(), address.decode(errors="replace")
            )
