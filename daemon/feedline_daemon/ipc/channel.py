"""Messages, with descriptors, between the supervisor and one worker. Neither end can wedge the other."""

import array
import socket
from collections import deque
from collections.abc import Iterator
from typing import Any

from . import messages

_LENGTH_BYTES = 8
_RECEIVE_BYTES = 120 << 10  # below the size at which malloc maps fresh pages
_ANCILLARY_BYTES = socket.CMSG_SPACE(16 * 4)


class Channel:
    """On a non-blocking socket, what does not fit waits for the next `flush`."""

    def __init__(self, connection: socket.socket, incoming_kinds: Any) -> None:
        self._decode = messages.decoder(incoming_kinds)
        self.socket = connection
        self.descriptors: deque[int | None] = deque()  # None for one that this process had no room for
        self._incoming = bytearray()
        # The owner is kept so that its descriptor stays open until it is sent.
        self._outgoing: deque[tuple[bytes, object]] = deque()

    @property
    def has_backlog(self) -> bool:
        return bool(self._outgoing)

    def send(self, message: messages.Message, attachment: object = None) -> None:
        """`attachment` is anything with a `fileno`."""
        data = messages.encode(message)
        self._outgoing.append((len(data).to_bytes(_LENGTH_BYTES, "little") + data, attachment))
        self.flush()

    def flush(self) -> None:
        while self._outgoing:
            data, attachment = self._outgoing[0]
            try:
                if attachment is None:
                    sent = self.socket.send(data)
                else:
                    sent = socket.send_fds(self.socket, [data], [attachment.fileno()])  # type: ignore[attr-defined]
            except ConnectionError:  # the receiving side reports it
                self._outgoing.clear()
                return
            except OSError:  # no room just now, for bytes or for descriptors in flight
                return
            self._outgoing.popleft()
            if sent < len(data):
                self._outgoing.appendleft((data[sent:], None))

    def receive(self) -> Iterator[Any]:
        """Read once, and yield the messages that are whole. Raises EOFError when the other end is gone."""
        try:
            data, ancillary, flags, _ = self.socket.recvmsg(_RECEIVE_BYTES, _ANCILLARY_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        for _, _, numbers in ancillary:
            self.descriptors.extend(array.array("i", numbers))
        if flags & socket.MSG_CTRUNC:
            self.descriptors.append(None)
        self._incoming += data
        while len(self._incoming) >= _LENGTH_BYTES:
            end = _LENGTH_BYTES + int.from_bytes(self._incoming[:_LENGTH_BYTES], "little")
            if len(self._incoming) < end:
                return
            message = self._decode(self._incoming[_LENGTH_BYTES:end])
            del self._incoming[:end]
            yield message
