"""The ZeroMQ socket that clients talk to. It never blocks, and it notices clients that have gone."""

import contextlib
from collections.abc import Callable

import numpy as np
import zmq

from feedline.protocol import answers, encoding

from ..event_loop import EventLoop
from . import endpoints
from .access import Access

# More than a client that keeps to its credits can have waiting.
_SEND_QUEUE_MESSAGES = 8192
_RECEIVE_QUEUE_MESSAGES = 64
_PIECE_BYTES = 1 << 20
_MAX_PIECES = 64
_REQUESTS_AT_ONCE = 64
# ZeroMQ reports a lost connection a little before it stops routing to it.
_SUSPECT_SECONDS = 2.0
_VANISHED_SECONDS = 90
# As plain integers, since the arithmetic of enums is slow.
_LAST_FRAME, _EARLIER_FRAME = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)


class Transport:
    def __init__(self, loop: EventLoop, cleanup: contextlib.ExitStack) -> None:
        self._loop = loop
        self._cleanup = cleanup
        self.context = zmq.Context()
        cleanup.callback(self.context.destroy, linger=0)
        self.router = self.context.socket(zmq.ROUTER)
        for option, value in {
            zmq.ROUTER_MANDATORY: 1,
            zmq.SNDHWM: _SEND_QUEUE_MESSAGES,
            zmq.RCVHWM: _RECEIVE_QUEUE_MESSAGES,
            # Past the request limit, so that a client hears what it did wrong. A larger one is hung up on.
            zmq.MAXMSGSIZE: encoding.MAX_FRAME_BYTES,
            zmq.BACKLOG: 1024,
            # Unlike ZeroMQ's heartbeats, these spare a trainer that is merely paused.
            zmq.TCP_KEEPALIVE: 1,
            zmq.TCP_KEEPALIVE_IDLE: 30,
            zmq.TCP_KEEPALIVE_INTVL: 10,
            # Keepalive does not run while data is unacknowledged.
            zmq.TCP_MAXRT: 1000 * _VANISHED_SECONDS,
        }.items():
            self.router.set(option, value)
        self._monitor = self.router.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._connections: dict[bytes, int] = {}  # the descriptor of each watched peer
        self._suspects: dict[int, float] = {}
        self._gone: set[bytes] = set()
        self._gathered: dict[bytes, list[answers.Answer]] = {}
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
        _, descriptor = encoding.MONITOR_EVENT.unpack(self._monitor.recv_multipart()[0])
        self._suspects[descriptor] = self._loop.clock + _SUSPECT_SECONDS

    def tick(self) -> None:
        if self._suspects:
            # The descriptor may belong to a new connection by now; only a failed send tells.
            for peer, descriptor in self._connections.items():
                if descriptor in self._suspects:
                    self.send(peer, answers.Pong())
            self._suspects = {key: until for key, until in self._suspects.items() if until > self._loop.clock}
        while self._gone:
            self.on_gone(self._gone.pop())

    def gather(self, peer: bytes, answer: answers.Answer) -> None:
        """It goes in one message with the peer's others, at the next `flush` or before any later answer."""
        self._gathered.setdefault(peer, []).append(answer)

    def flush(self) -> None:
        for peer in list(self._gathered):
            self._send_gathered(peer)

    def _send_gathered(self, peer: bytes) -> None:
        if waiting := self._gathered.pop(peer, None):
            several = len(waiting) > 1
            self.send(peer, answers.Several([each.to_wire() for each in waiting]) if several else waiting[0])

    def send(self, peer: bytes, answer: answers.Answer, payload: np.ndarray | None = None) -> None:
        self._send_gathered(peer)
        data = encoding.pack(answer.to_wire())
        try:
            self.router.send(peer, _EARLIER_FRAME)
            self.router.send(data, _LAST_FRAME if payload is None else _EARLIER_FRAME)
            if payload is not None:
                self.router.send(payload.data, _LAST_FRAME, copy=False)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            self._gone.add(peer)

    def send_pieces(self, peer: bytes, slot: int, payload: np.ndarray) -> None:
        """In pieces, so that a slow link still shows life. The slot's next request frees its memory."""
        size = max(_PIECE_BYTES, -(-len(payload) // _MAX_PIECES))
        for start in range(0, len(payload), size):
            self.send(peer, answers.Piece(slot), payload[start : start + size])
