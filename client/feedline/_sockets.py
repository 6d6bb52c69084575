"""Dialling a daemon, and asking it one question."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import zmq

from . import _wire
from ._errors import DaemonError, UsageError

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Route:
    """How to reach the daemons of one feed."""

    endpoints: Sequence[str]
    timeout: float
    # Called while the daemon is silent; a private daemon's owner restarts it here.
    on_silence: Callable[[], None] = lambda: None

    @property
    def patience(self) -> float:
        """Seconds of silence after which a connection counts as stalled, and is made anew."""
        return min(5.0, max(self.timeout / 3, 3 * POLL_SECONDS))

    def dial(self, endpoint: str) -> zmq.Socket:
        # instance() makes a new context after a fork, whose inherited one would lose messages.
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.DEALER)
        socket.linger = 0
        socket.hwm = 0  # credits bound what is in flight
        socket.ipv6 = "[" in endpoint
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise UsageError(f"cannot connect to {endpoint}: {error.strerror}") from None
        return socket

    def unreachable(self) -> DaemonError:
        return DaemonError(
            f"no answer from {', '.join(self.endpoints)} for {self.timeout:g} s; check that `feedline serve` "
            "runs there, and that this user may open its socket"
        )

    def ask(self, kind: str, **arguments: object) -> _wire.Message:
        """The first answer that any of the daemons gives."""
        request = _wire.pack_request(kind, **arguments)
        waited = 0.0
        while waited < self.timeout:
            with contextlib.ExitStack() as stack:
                poller = zmq.Poller()
                for endpoint in self.endpoints:
                    socket = stack.enter_context(self.dial(endpoint))
                    socket.send(request)
                    poller.register(socket, zmq.POLLIN)
                redial_at = min(waited + self.patience, self.timeout)
                while waited < redial_at:
                    ready, seconds = poll(poller)
                    if ready:
                        answer = _wire.unpack(ready[0].recv())
                        if answer["type"] == "error":
                            raise _wire.error_from(answer)
                        if answer["type"] != "wait":
                            return answer
                        # The daemon is starting. That is a sign of life, and the question is put again.
                        waited, redial_at = 0.0, POLL_SECONDS / 2
                        continue
                    waited += seconds
                    self.on_silence()
        raise self.unreachable()


def poll(poller: zmq.Poller) -> tuple[list[zmq.Socket], float]:
    """Wait briefly. The time returned leaves out a pause of this process, which is no fault of the daemon."""
    began = time.monotonic()
    ready = [socket for socket, _ in poller.poll(int(POLL_SECONDS * 1000))]
    return ready, min(time.monotonic() - began, 2 * POLL_SECONDS)
