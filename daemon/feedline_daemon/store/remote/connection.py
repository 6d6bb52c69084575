"""Asking the downloader, from any thread of any process."""

import contextlib
import os
import socket
import threading

import msgspec

from feedline import DatasetError

from . import messages

_ANSWER_SECONDS = 3.0
_MOST_FAILURES = 20

_decode = msgspec.msgpack.Decoder(messages.Answer).decode


class Connection(threading.local):
    """Each thread has a socket of its own, and so has a fork."""

    def __init__(self, address: bytes) -> None:
        self._address = address
        self._socket: socket.socket | None = None
        self._pid = 0
        self._failures = 0

    def _close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _send(self, request: messages.Request, seconds: float) -> socket.socket:
        if not self._socket or self._pid != os.getpid():
            self._close()
            self._socket, self._pid = socket.socket(socket.AF_UNIX), os.getpid()
            self._socket.settimeout(seconds)
            self._socket.connect(self._address)
        self._socket.settimeout(seconds)
        self._socket.sendall(messages.framed(request))
        return self._socket

    def tell(self, request: messages.Advise | messages.CountReads) -> None:
        """Neither is worth an error."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_sent:
            unless_sent.callback(self._close)
            self._send(request, _ANSWER_SECONDS)
            unless_sent.pop_all()

    def ask(
        self, request: messages.Open | messages.Want, seconds: float = _ANSWER_SECONDS
    ) -> messages.Answer | None:
        """None if it is to be asked again, as when the downloader is being replaced."""
        try:
            # Also after Ctrl-C, or the next question would get this one's answer.
            with contextlib.ExitStack() as unless_answered:
                unless_answered.callback(self._close)
                with self._send(request, seconds).makefile("rb") as file:
                    (length,) = messages.LENGTH.unpack(
                        file.read(messages.LENGTH.size).ljust(messages.LENGTH.size, b"\0")
                    )
                    answer = _decode(file.read(length))
                unless_answered.pop_all()
        except (OSError, msgspec.DecodeError) as error:
            self._failures += 1
            if self._failures < _MOST_FAILURES:
                return None
            self._failures = 0
            cause = getattr(error, "strerror", None) or "it keeps ending or hanging"
            raise DatasetError(f"the downloader does not answer ({cause}); is memory running out?") from None
        self._failures = 0
        if isinstance(answer, messages.Failed):
            raise DatasetError(answer.message)
        return answer
