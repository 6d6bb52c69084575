"""Dialling a daemon, and asking it one question."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import zmq
from zmq.utils.monitor import parse_monitor_message

from . import _wire
from ._endpoints import ipc_path, resolve
from ._errors import DaemonError, UsageError
from ._keys import ClientKeys

POLL_SECONDS = 0.25

_HANDSHAKES = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
# A daemon hangs up without a word on a client that has the wrong server key. So does a proxy with nothing
# behind it yet, hence the patience: ZeroMQ dials about seven times a second.
_HANG_UPS_TO_BLAME_KEY = 20


@dataclass
class Route:
    """How to reach the daemons of one feed."""

    endpoints: Sequence[str]
    timeout: float
    keys: ClientKeys | None = None
    # Called while the daemon is silent; a private daemon's owner restarts it here.
    on_silence: Callable[[], None] = lambda: None
    # For each endpoint, its hang-ups so far; None once a handshake with it has succeeded.
    hang_ups: dict[str, int | None] = field(default_factory=dict)

    @property
    def patience(self) -> float:
        """Seconds of silence after which a connection counts as stalled, and is made anew."""
        return min(5.0, max(self.timeout / 3, 3 * POLL_SECONDS))

    def addresses(self) -> list[str]:
        return list(dict.fromkeys(address for endpoint in self.endpoints for address in resolve(endpoint)))

    def unreachable(self) -> DaemonError:
        causes = "; ".join(dict.fromkeys(map(self._likely_cause, self.addresses())))
        return DaemonError(f"no answer from {', '.join(self.endpoints)} for {self.timeout:g} s: {causes}")

    def _likely_cause(self, endpoint: str) -> str:
        if self.hang_ups.get(endpoint):
            return _hang_up_cause(self.keys)
        if path := ipc_path(endpoint):
            with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
                probe.setblocking(False)
                try:
                    probe.connect(path)
                except PermissionError:
                    return "permission to open the socket is denied; join the daemon's `group`"
        return "check that `feedline serve` runs there"

    def ask(self, kind: str, **arguments: object) -> _wire.Message:
        """The first answer that any of the daemons gives."""
        request = _wire.pack_request(kind, **arguments)
        waited = 0.0
        while waited < self.timeout:
            with contextlib.ExitStack() as stack:
                calls = [
                    stack.enter_context(contextlib.closing(Call(self, each))) for each in self.addresses()
                ]
                for call in calls:
                    call.socket.send(request)
                # Later calls get longer, in case the answer itself is slow.
                redial_at = min(2 * waited + self.patience, self.timeout)
                while waited < redial_at:
                    ready, seconds = poll(calls)
                    if not ready:
                        waited += seconds
                        self.on_silence()
                    elif (answer := _wire.unpack(ready[0].socket.recv()))["type"] == "error":
                        raise _wire.error_from(answer)
                    elif answer["type"] != "wait":
                        return answer
                    else:  # the daemon is starting, which is a sign of life; ask again shortly
                        waited, redial_at = 0.0, POLL_SECONDS / 2
        raise self.unreachable()


def _hang_up_cause(keys: ClientKeys | None) -> str:
    if keys:
        return "it hangs up during the handshake, as it does when server_key is not its public key"
    return "it hangs up during the handshake; if it requires keys, pass key= and server_key="


class Call:
    """One connection. A refused key shows only on its monitor."""

    def __init__(self, route: Route, endpoint: str) -> None:
        self.endpoint = endpoint
        self._route = route
        self._keys = None if ipc_path(endpoint) else route.keys
        # instance() makes a new context after a fork, whose inherited one would lose messages.
        self.socket: zmq.Socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.set(zmq.LINGER, 0)
        self.socket.set_hwm(0)  # credits bound what is in flight
        self.socket.set(zmq.IPV6, "[" in endpoint)
        options = zmq.CURVE_PUBLICKEY, zmq.CURVE_SECRETKEY, zmq.CURVE_SERVERKEY
        for option, key in zip(options, self._keys or (), strict=False):
            self.socket.set(option, key)
        self._monitor: zmq.Socket | None = None
        if not ipc_path(endpoint):
            self._monitor = self.socket.get_monitor_socket(
                _HANDSHAKES, f"inproc://feedline-{os.urandom(8).hex()}"
            )
        self._pid = os.getpid()
        try:
            self.socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise UsageError(f"cannot connect to {endpoint}: {error.strerror}") from None

    def close(self) -> None:
        if self._monitor and self._pid == os.getpid() and not self.socket.closed:
            self.socket.disable_monitor()  # first, or ZeroMQ's thread would block on the next event
            self._monitor.close(0)
        self.socket.close()

    def check_handshake(self) -> None:
        hang_ups = self._route.hang_ups
        while self._monitor and self._monitor.poll(0):
            event = parse_monitor_message(self._monitor.recv_multipart())["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                hang_ups[self.endpoint] = None
            elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH and self._keys:
                raise self._refused(
                    f"the key {self._keys.public.decode()} is not among its allowed_keys; add it"
                )
            elif event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                uses = (
                    "does not use keys; pass none"
                    if self._keys
                    else "requires a key; pass key= and server_key="
                )
                raise self._refused(f"it {uses}")
            elif (count := hang_ups.get(self.endpoint, 0)) is not None:
                hang_ups[self.endpoint] = count + 1
                if self._keys and count >= _HANG_UPS_TO_BLAME_KEY:
                    hang_ups[self.endpoint] = 0
                    raise self._refused(_hang_up_cause(self._keys))

    def _refused(self, cause: str) -> DaemonError:
        return DaemonError(f"{self.endpoint} refuses this client: {cause}")


def poll(calls: Sequence[Call]) -> tuple[list[Call], float]:
    """Wait briefly. The time returned leaves out a pause of this process, which is no fault of the daemon."""
    began = time.monotonic()
    readable = dict(zmq.zmq_poll([(call.socket, zmq.POLLIN) for call in calls], int(POLL_SECONDS * 1000)))
    seconds = min(time.monotonic() - began, 2 * POLL_SECONDS)
    if not readable:
        for call in calls:
            call.check_handshake()
    return [call for call in calls if call.socket in readable], seconds
