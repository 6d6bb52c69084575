"""The Unix sockets over which clients on this machine get the descriptors of their slots."""

import contextlib
import socket

from feedline.protocol.endpoints import MEMORY_SUFFIX

from ..event_loop import EventLoop
from .endpoints import creating_socket

_UNCLAIMED_SECONDS = 10.0


class DescriptorPassing:
    """A client connects and sends its stream's id. Nothing else is ever read from it."""

    def __init__(self, loop: EventLoop, cleanup: contextlib.ExitStack) -> None:
        self._loop = loop
        self._cleanup = cleanup
        self._listeners: list[socket.socket] = []
        self._unnamed: dict[socket.socket, float] = {}
        self._named: dict[bytes, socket.socket] = {}

    def listen(self, path: str, group: int | None) -> None:
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        with creating_socket(path + MEMORY_SUFFIX, group):
            listener.bind(path + MEMORY_SUFFIX)
        listener.listen(1024)
        listener.setblocking(False)
        self._listeners.append(listener)

    def _collect(self) -> None:
        for listener in self._listeners:
            with contextlib.suppress(OSError):
                while True:
                    connection, _ = listener.accept()
                    connection.setblocking(False)
                    self._unnamed[connection] = self._loop.clock + _UNCLAIMED_SECONDS
        for connection, deadline in list(self._unnamed.items()):
            with contextlib.suppress(OSError):
                stream_id = connection.recv(64)
                self.discard(stream_id)
                self._named[stream_id] = connection
                del self._unnamed[connection]
                continue
            if self._loop.clock > deadline:
                del self._unnamed[connection]
                connection.close()

    def claim(self, stream_id: bytes) -> socket.socket | None:
        self._collect()
        return self._named.pop(stream_id, None)

    def discard(self, stream_id: bytes) -> None:
        if connection := self._named.pop(stream_id, None):
            connection.close()

    def tick(self, open_streams: set[bytes]) -> None:
        self._collect()
        for stream_id in self._named.keys() - open_streams:
            self.discard(stream_id)
