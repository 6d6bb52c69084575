"""The ZeroMQ socket that clients talk to. It never blocks, and it notices clients that have gone."""

import contextlib
from collections.abc import Callable

import numpy as np
import zmq
from zmq.utils.monitor import recv_monitor_message

from feedline import _wire

from . import endpoints
from .access import Access
from .loop import Loop

# Past the request limit, so that a client hears what it did wrong. A larger frame just ends its connection.
_MAX_FRAME_BYTES = 8 * _wire.MAX_REQUEST_BYTES
# More than a client that keeps to its credits can have waiting.
_SEND_QUEUE_MESSAGES = 8192
_RECEIVE_QUEUE_MESSAGES = 64
_PIECE_BYTES = 1 << 20
_MAX_PIECES = 64
_REQUESTS_AT_ONCE = 64
# ZeroMQ reports a lost connection a little before it stops routing to it.
_SUSPECT_SECONDS = 2.0


class Transport:
    def __init__(self, loop: Loop, cleanup: contextlib.ExitStack) -> None:
        self._loop = loop
        self._cleanup = cleanup
        self.context = zmq.Context()
        cleanup.callback(self.context.destroy, linger=0)
        self.router = self.context.socket(zmq.ROUTER)
        for option, value in {
            zmq.ROUTER_MANDATORY: 1,
            zmq.SNDHWM: _SEND_QUEUE_MESSAGES,
            zmq.RCVHWM: _RECEIVE_QUEUE_MESSAGES,
            zmq.MAXMSGSIZE: _MAX_FRAME_BYTES,
            zmq.BACKLOG: 1024,
            # Unlike ZeroMQ's heartbeats, these spare a trainer that is merely paused.
            zmq.TCP_KEEPALIVE: 1,
            zmq.TCP_KEEPALIVE_IDLE: 30,
            zmq.TCP_KEEPALIVE_INTVL: 10,
        }.items():
            self.router.set(option, value)
        self._monitor = self.router.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._connections: dict[bytes, int] = {}  # the descriptor of each watched peer
        self._suspects: dict[int, float] = {}
        self._gone: set[bytes] = set()
        # The request in hand. This first value also starts pyzmq's thread for zero-copy sends, while
        # descriptors are plentiful.
        self._frame = zmq.Frame(bytes(_PIECE_BYTES), copy=False)
        self.endpoints: list[str] = []
        self.on_request: Callable[[bytes, memoryview], None] = lambda *_: None
        self.on_gone: Callable[[bytes], None] = lambda _: None
        loop.watch(self.router, self._receive)
        loop.watch(self._monitor, self._note_disconnect)

    def bind(self, endpoint: str, access: Access) -> None:
        self.endpoints.append(endpoints.bind(self.router, endpoint, access, self._cleanup))

    def _receive(self) -> None:
        for _ in range(_REQUESTS_AT_ONCE):
            try:
                peer = self.router.recv(zmq.NOBLOCK)
            except zmq.Again:
                return
            self._frame = frame = self.router.recv(copy=False)
            whole = not frame.more
            while frame.more:
                frame = self.router.recv(copy=False)
            # A request is one frame; several are as malformed as an empty one.
            self.on_request(peer, frame.buffer if whole else memoryview(b""))

    def watch_sender(self, peer: bytes) -> None:
        """Have `on_gone` called for the sender of the request in hand."""
        self._connections[peer] = int(self._frame.get(zmq.SRCFD))

    def unwatch(self, peer: bytes) -> None:
        self._connections.pop(peer, None)

    def _note_disconnect(self) -> None:
        self._suspects[int(recv_monitor_message(self._monitor)["value"])] = (
            self._loop.clock + _SUSPECT_SECONDS
        )

    def tick(self) -> None:
        if self._suspects:
            # The descriptor may belong to a new connection by now; only a failed send tells.
            for peer, descriptor in self._connections.items():
                if descriptor in self._suspects:
                    self.send(peer, {"type": "pong"})
            self._suspects = {key: until for key, until in self._suspects.items() if until > self._loop.clock}
        while self._gone:
            self.on_gone(self._gone.pop())

    def send(self, peer: bytes, message: _wire.Message, payload: np.ndarray | None = None) -> None:
        data = _wire.pack(message)
        try:
            self.router.send(peer, zmq.NOBLOCK | zmq.SNDMORE)
            self.router.send(data, zmq.NOBLOCK | (0 if payload is None else zmq.SNDMORE))
            if payload is not None:
                self.router.send(payload.data, zmq.NOBLOCK, copy=False)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            self._gone.add(peer)

    def send_pieces(self, peer: bytes, slot: int, payload: np.ndarray) -> None:
        """In pieces, so that a slow link still shows life. The slot's next request frees its memory."""
        size = max(_PIECE_BYTES, -(-len(payload) // _MAX_PIECES))
        for start in range(0, len(payload), size):
            self.send(peer, {"type": "piece", "slot": slot}, payload[start : start + size])
