"""One stream's connection to one daemon."""

import dataclasses
import logging
import os
import socket
import time
from collections.abc import Callable

import zmq

from ..protocol import answers, encoding
from ..protocol.address import Address, History
from ..protocol.endpoints import MEMORY_SUFFIX, ipc_path
from ..protocol.limits import SPARE_SLOTS
from ..protocol.route import Route
from ..protocol.selection import comparable_order
from .deliveries import Delivery
from .slots import Slots
from .sockets import Call

Outcome = Delivery | answers.Failed

_log = logging.getLogger("feedline")
_SECONDS_BETWEEN_NOTICES = 15
_FETCH_KEYS = ("slot", "epoch", "step", "history", "renew")

# As plain integers, since the arithmetic of enums is slow.
_EVENTS, _READABLE = int(zmq.EVENTS), int(zmq.POLLIN)


class LinkLostError(Exception):
    """The daemon no longer knows this stream: it restarted, or the connection dropped."""


@dataclasses.dataclass
class _Request:
    address: Address
    slot: int
    cancelled: bool = False
    # Its payload may still be coming over the socket; `received` is how much of it is here.
    delivery: Delivery | None = None
    received: int = 0


class Link(Call):
    """Each request names a slot and gets exactly one answer, so the free slots are the stream's credits."""

    def __init__(self, route: Route, endpoint: str, stream_id: bytes, opening: bytes, *, share: bool) -> None:
        super().__init__(route, endpoint)
        self.opened: answers.Opened | None = None
        self.share = share
        self.prefetch = 0
        self._stream_id = stream_id
        self._slots = Slots()
        self._requests: dict[int, _Request] = {}
        self._unsent: list[tuple[int, int, int, History, bool]] = []
        self._memory_socket: socket.socket | None = None
        self._next_notice = 0.0
        self.socket.send(opening)

    def close(self) -> None:
        super().close()
        self._slots.close()
        if self._memory_socket:
            self._memory_socket.close()

    def ping(self, *, waited: float) -> None:
        self.socket.send(encoding.pack_request("ping", waited=waited))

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

    def order(self, address: Address) -> None:
        """Set a slot aside for it. The daemon hears of it at `send_orders`."""
        slot, renew = self._slots.take()
        self._requests[slot] = _Request(address, slot)
        self._unsent.append((slot, address.epoch, address.step, address.history, renew))

    def send_orders(self, report_waiting: Callable[[], float]) -> None:
        assert self.opened is not None
        wanted, self._unsent = self._unsent, []
        revision = min(self.opened.revision, encoding.REVISION)
        if len(wanted) > 1 and revision >= 3:
            self.socket.send(
                encoding.pack_request("fetches", wanted=wanted, waited=report_waiting(), revision=revision)
            )
            return
        offered = {"revision": revision} if revision else {}
        for each in wanted:
            keys = dict(zip(_FETCH_KEYS, each, strict=True))
            self.socket.send(encoding.pack_request("fetch", **keys, waited=report_waiting(), **offered))

    def cancel(self, address: Address) -> None:
        for request in self._requests.values():
            if request.address == address and not request.cancelled:
                request.cancelled = True
                self.socket.send(encoding.pack_request("cancel", slot=request.slot))

    def receive(self) -> list[tuple[Address, Outcome]]:
        """Read the message that is waiting. Returns the outcomes of the fetches that it completes."""
        answer = self.read()
        each = map(answers.from_wire, answer.answers) if isinstance(answer, answers.Several) else [answer]
        return list(filter(None, map(self._handle, each)))

    def _handle(self, answer: answers.Answer) -> tuple[Address, Outcome] | None:
        if isinstance(answer, answers.Opened | answers.BatchHeader | answers.Cancelled) and answer.prefetch:
            self.prefetch = answer.prefetch
            self._slots.resize(self.prefetch + SPARE_SLOTS)
        match answer:
            case answers.BatchHeader():
                self._begin(self._requests[answer.slot], answer)
                return self._outcome(answer.slot)
            case answers.Piece():
                request = self._requests[answer.slot]
                assert request.delivery is not None
                request.received += self.socket.recv_into(request.delivery.payload[request.received :].data)
                return self._outcome(answer.slot)
            case answers.Failed(slot=None):
                raise answer.error()
            case answers.Failed(slot=int(slot)) | answers.Cancelled(slot=slot):
                self._slots.give_back(slot)
                request = self._requests.pop(slot)
                if isinstance(answer, answers.Failed) and not request.cancelled:
                    return request.address, answer
            case answers.Opened():
                self.opened = dataclasses.replace(answer, order=comparable_order(answer.order))
                self._offer_to_share()
            case answers.Pong(progress=str(progress)) if time.monotonic() >= self._next_notice:
                self._next_notice = time.monotonic() + _SECONDS_BETWEEN_NOTICES
                _log.warning("%s", progress)
            case answers.NoStream():
                raise LinkLostError
        return None

    def _begin(self, request: _Request, header: answers.BatchHeader) -> None:
        try:
            if header.new_memory:
                self._slots.adopt(header.slot, self._receive_descriptor())
            payload = self._slots.lease(header.slot, header.bytes, shared=header.shared)
        except BufferError:  # another thread is only just letting go of a mapping that has to grow
            raise LinkLostError from None
        request.delivery = Delivery(header, payload, self._slots)
        request.received = header.bytes if header.shared else 0

    def _outcome(self, slot: int) -> tuple[Address, Delivery] | None:
        request = self._requests[slot]
        assert request.delivery is not None
        if request.received < len(request.delivery.payload):
            return None
        del self._requests[slot]
        return None if request.cancelled else (request.address, request.delivery)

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
            _, descriptors, flags, _ = socket.recv_fds(self._memory_socket, 1, 1)
        except OSError:
            descriptors, flags = [], 0
        if not descriptors:
            if flags & socket.MSG_CTRUNC:
                os.close(os.dup(self._memory_socket.fileno()))  # raises, if no descriptor is free
            self.share = False
            raise LinkLostError
        return descriptors[0]
