"""One stream's connection to one daemon."""

import os
import socket
from dataclasses import dataclass

import zmq

from . import _wire
from ._answers import Address, Answer
from ._endpoints import MEMORY_SUFFIX, ipc_path
from ._slots import SPARE_SLOTS, Slots
from ._sockets import Call, Route

# As plain integers, since the arithmetic of enums is slow.
_EVENTS, _READABLE = int(zmq.EVENTS), int(zmq.POLLIN)


class LinkLostError(Exception):
    """The daemon no longer knows this stream: it restarted, or the connection dropped."""


@dataclass
class _Request:
    address: Address
    slot: int
    cancelled: bool = False
    # An answer whose payload is still coming over the socket, and how much of it is here.
    partial: Answer | None = None
    received: int = 0


class Link(Call):
    """Each request names a slot and gets exactly one answer, so the free slots are the stream's credits."""

    def __init__(self, route: Route, endpoint: str, stream_id: bytes, opening: bytes, *, share: bool) -> None:
        super().__init__(route, endpoint)
        self.opened: _wire.Message | None = None
        self.share = share
        self.prefetch = 0
        self._stream_id = stream_id
        self._slots = Slots(0)
        self._requests: dict[int, _Request] = {}
        self._memory_socket: socket.socket | None = None
        self.socket.send(opening)

    def close(self) -> None:
        super().close()
        self._slots.close()
        if self._memory_socket:
            self._memory_socket.close()

    def ping(self, *, waited: float) -> None:
        self.socket.send(_wire.pack_request("ping", waited=waited))

    @property
    def backlog(self) -> int:
        """Requests that are not answered yet."""
        return len(self._requests)

    def has_message(self) -> bool:
        return bool(self.socket.get(_EVENTS) & _READABLE)  # type: ignore[operator]

    def addresses(self) -> list[Address]:
        return [request.address for request in self._requests.values() if not request.cancelled]

    def has_credit(self) -> bool:
        return self._slots.available()

    def is_starved(self) -> bool:
        """No slot is free, and no answer will free one."""
        return self.opened is not None and not self._requests and not self.has_credit()

    def fetch(self, address: Address, *, waited: float) -> None:
        slot, renew = self._slots.take()
        self._requests[slot] = _Request(address, slot)
        self.socket.send(
            _wire.pack_request("fetch", slot=slot, renew=renew, waited=waited, **address._asdict())
        )

    def cancel(self, address: Address) -> None:
        for request in self._requests.values():
            if request.address == address and not request.cancelled:
                request.cancelled = True
                self.socket.send(_wire.pack_request("cancel", slot=request.slot))

    def receive(self) -> tuple[Address, Answer] | None:
        """Read the message that is waiting. Returns the answer that it completes, if any."""
        header = _wire.unpack(self.socket.recv())
        kind = header["type"]
        if "slot" in header:
            return self._advance(self._requests[header["slot"]], header)
        if kind == "opened":
            self.opened = header
            self.prefetch = header["prefetch"]
            self._slots = Slots(self.prefetch + SPARE_SLOTS)
            self._offer_to_share()
        elif kind == "no_stream":
            raise LinkLostError
        elif kind == "error":
            raise _wire.error_from(header)
        return None

    def _advance(self, request: _Request, header: _wire.Message) -> tuple[Address, Answer] | None:
        if header["type"] == "batch":
            if header["new_memory"]:
                self._slots.adopt(request.slot, self._receive_descriptor())
            payload = self._slots.lease(request.slot, header["bytes"], shared=header["shared"])
            request.partial = Answer(header, payload, self._slots, request.slot)
            request.received = header["bytes"] if header["shared"] else 0
        elif header["type"] != "piece":
            self._slots.give_back(request.slot)
            request.partial = Answer(header)
        answer = request.partial
        assert answer is not None
        if answer.payload is not None:
            if header["type"] == "piece":
                request.received += self.socket.recv_into(answer.payload[request.received :].data)
            if request.received < len(answer.payload):
                return None
        del self._requests[request.slot]
        return None if request.cancelled else (request.address, answer)

    def _offer_to_share(self) -> None:
        """Where this fails, the daemon finds no such connection and sends pixels over the socket."""
        if not self.share or not (path := ipc_path(self.endpoint)):
            return
        try:
            self._memory_socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self._memory_socket.setblocking(False)
            self._memory_socket.connect(path + MEMORY_SUFFIX)
            self._memory_socket.send(self._stream_id)
        except OSError:
            pass

    def _receive_descriptor(self) -> int:
        """It was sent before the answer that announces it, so there is nothing to wait for."""
        assert self._memory_socket is not None
        try:
            _, (descriptor,), _, _ = socket.recv_fds(self._memory_socket, 1, 1)
        except (OSError, ValueError):
            self.share = False
            raise LinkLostError from None
        os.set_inheritable(descriptor, False)
        return descriptor
