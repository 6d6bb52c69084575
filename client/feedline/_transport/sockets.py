"""Dialling a daemon, and asking it one question."""

import contextlib
import errno
import functools
import os
import socket
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import zmq

from ..protocol import answers, encoding
from ..protocol.endpoints import ipc_path
from ..protocol.errors import DaemonError, UsageError
from ..protocol.keys import ClientKeys
from ..protocol.route import POLL_SECONDS, Route

A = TypeVar("A", bound=answers.Answer)

_HANDSHAKES = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
# A daemon hangs up without a word on a client that has the wrong server key. So does a proxy with nothing
# behind it yet, hence the patience: ZeroMQ dials about seven times a second.
_HANG_UPS_TO_BLAME_KEY = 20
# ZeroMQ's default of 1,023 is too few for a large pool.
_MAX_SOCKETS = 1 << 16


@functools.cache
def _context(_process: int) -> zmq.Context:
    """One for each process, since a context that a fork inherits would lose messages."""
    context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, _MAX_SOCKETS)
    return context


@contextlib.contextmanager
def explaining_descriptors() -> Iterator[None]:
    try:
        yield
    except (OSError, zmq.ZMQError) as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE):
            raise
        raise UsageError(
            "this process is out of file descriptors: a stream takes two for each daemon, and one for each "
            "batch of its prefetch; raise `ulimit -n`, lower prefetch, or close other streams"
        ) from None


def unreachable(route: Route) -> DaemonError:
    causes = "; ".join(dict.fromkeys(_likely_cause(route, each) for each in route.addresses()))
    return DaemonError(f"no answer from {', '.join(route.endpoints)} for {route.timeout:g} s: {causes}")


def _likely_cause(route: Route, endpoint: str) -> str:
    if route.hang_ups.get(endpoint):
        return _hang_up_cause(route.keys)
    if path := ipc_path(endpoint):
        with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
            probe.setblocking(False)
            try:
                probe.connect(path)
            except PermissionError:
                return "permission to open the socket is denied; join the daemon's `group`"
    return "check that `feedline serve` runs there"


@explaining_descriptors()
def ask(route: Route, kind: str, expected: type[A], **arguments: object) -> A:
    """The first answer that any of the daemons gives."""
    request = encoding.pack_request(kind, **arguments)
    waited = 0.0
    while waited < route.timeout:
        with contextlib.ExitStack() as stack:
            calls = [stack.enter_context(contextlib.closing(Call(route, each))) for each in route.addresses()]
            for call in calls:
                call.socket.send(request)
            # Later calls get longer, in case the answer itroute is slow.
            redial_at = min(2 * waited + route.patience, route.timeout)
            while waited < redial_at:
                ready, seconds = poll(calls)
                if not ready:
                    waited += seconds
                    route.on_silence()
                elif isinstance(answer := ready[0].read(), answers.Failed):
                    raise answer.error()
                elif isinstance(answer, expected):
                    return answer
                else:  # the daemon is starting, which is a sign of life; ask again shortly
                    waited, redial_at = 0.0, POLL_SECONDS / 2
    raise unreachable(route)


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
        self._pid = os.getpid()
        self.socket: zmq.Socket = _context(self._pid).socket(zmq.DEALER)
        self.socket.set(zmq.LINGER, 0)
        self.socket.set_hwm(0)  # credits bound what is in flight
        self.socket.set(zmq.IPV6, "[" in endpoint)
        options = zmq.CURVE_PUBLICKEY, zmq.CURVE_SECRETKEY, zmq.CURVE_SERVERKEY
        for option, key in zip(options, self._keys or (), strict=False):
            self.socket.set(option, key)
        self._monitor: zmq.Socket | None = None
        try:
            if not ipc_path(endpoint):
                address = f"inproc://feedline-{os.urandom(8).hex()}"
                self._monitor = self.socket.get_monitor_socket(_HANDSHAKES, address)
            self.socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.socket.disable_monitor()
            Call.close(self)  # a subclass has nothing of its own yet
            if error.errno == errno.EMFILE:
                raise
            raise UsageError(f"cannot connect to {endpoint}: {error.strerror}") from None

    def close(self) -> None:
        self._close_monitor()
        self.socket.close()

    def _close_monitor(self) -> None:
        if self._monitor and self._pid == os.getpid() and not self.socket.closed:
            self.socket.disable_monitor()  # first, or ZeroMQ's thread would block on the next event
            self._monitor.close(0)
        self._monitor = None

    def read(self) -> answers.Answer:
        if self._monitor:  # it has done its work, and takes two descriptors
            self._route.hang_ups[self.endpoint] = None
            self._close_monitor()
        return answers.from_wire(encoding.unpack(self.socket.recv()))

    def check_handshake(self) -> None:
        hang_ups = self._route.hang_ups
        while self._monitor and self._monitor.poll(0):
            event, _ = encoding.MONITOR_EVENT.unpack(self._monitor.recv_multipart()[0])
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
