"""Keeps a stream's next batches on order, and orders them again after any fault."""

import itertools
import os
import time
from collections.abc import Callable, Iterator

from . import _wire
from ._answers import Address, Answer
from ._errors import DaemonError, DatasetError
from ._link import Link, LinkLostError
from ._sockets import POLL_SECONDS, Route, poll

# A daemon that comes back this often without finishing one batch is in a crash loop.
_MAX_FRUITLESS_OPENS = 30
_IDENTITY = ("fingerprint", "order", "pixels")


class Fetcher:
    """There is no thread: requests go out and answers are read only while the trainer asks for a batch."""

    def __init__(self, route: Route, name: str, spec: _wire.Message) -> None:
        self._route = route
        self._name = name
        self._spec = spec
        self._endpoints = itertools.cycle(route.endpoints)
        self._pid = 0
        self._stream_id = b""
        self._link: Link | None = None
        self._answers: dict[Address, Answer] = {}
        self._waited = 0.0
        self._fruitless_opens = 0
        self.opened: _wire.Message = {}
        try:
            self._wait(lambda: bool(self.opened), [])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._hang_up()
        self._answers.clear()

    def take(self, upcoming: Iterator[Address], *, consume: bool) -> Answer:
        """The answer for the first of these addresses. Those after it are prefetched."""
        address, *later = itertools.islice(upcoming, self.opened["prefetch"] + 1)
        wanted = [address, *later[:-1]]
        try:
            self._wait(lambda: address in self._answers, wanted)
            answer, self._fruitless_opens = self._answers[address], 0
            if answer.payload is None:
                raise _wire.error_from(answer.header)
            if consume:
                del self._answers[address]
                self._order(later)
        except BaseException:
            # Start afresh next time: the fault may be mended by then, and an interrupt may have come
            # between a message and its bookkeeping.
            self.close()
            raise
        return answer

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
        self._link = None

    def _dial(self) -> Link:
        share = self._link.share if self._link else True
        self._hang_up()
        if self._pid != os.getpid():
            # A forked child is a stream of its own, and leaves the parent's slots alone.
            self._pid, self._stream_id = os.getpid(), os.urandom(16)
            self._answers.clear()
        opening = _wire.pack_request("open", stream_id=self._stream_id, dataset=self._name, spec=self._spec)
        self._link = Link(self._route, next(self._endpoints), self._stream_id, opening, share=share)
        return self._link

    def _order(self, wanted: list[Address]) -> None:
        link = self._link
        assert link is not None
        for address in [address for address in self._answers if address not in wanted]:
            del self._answers[address]
        on_order = link.addresses()
        for address in on_order:
            if address not in wanted:
                link.cancel(address)
        for address in wanted:
            if address not in self._answers and address not in on_order and link.has_credit():
                link.fetch(address, waited=self._report_waiting())

    def _report_waiting(self) -> float:
        """The seconds waited since the daemon was last told, from which it judges the bottleneck."""
        waited, self._waited = self._waited, 0.0
        return waited

    def _wait(self, done: Callable[[], bool], wanted: list[Address]) -> None:
        link = self._link if self._link and self._pid == os.getpid() else self._dial()
        link.silence = silence = 0.0
        while not done():
            self._order(wanted)
            if link.is_starved():  # as when kept exceptions keep answers alive; a new link has new slots
                link = self._dial()
            ready, seconds = poll([link])
            self._waited += seconds
            if ready:
                silence = 0.0
                began = time.monotonic()
                link = self._receive(link)
                self._waited += min(time.monotonic() - began, POLL_SECONDS)
                if self._waited >= 2 * POLL_SECONDS:  # a slow link is never silent
                    link.ping(waited=self._report_waiting())
                continue
            silence += seconds
            link.silence += seconds
            if silence >= max(self._route.timeout, 2 * POLL_SECONDS):
                raise self._route.unreachable()
            self._route.on_silence()
            if link.silence >= self._route.patience:
                link = self._dial()
            else:
                link.ping(waited=self._report_waiting())

    def _receive(self, link: Link) -> Link:
        was_open = link.opened is not None
        try:
            finished = link.receive()
        except LinkLostError:
            return self._dial()
        if finished:
            self._answers[finished[0]] = finished[1]
        elif link.opened and not was_open:
            self._check_same(link.endpoint, link.opened)
        return link

    def _check_same(self, endpoint: str, opened: _wire.Message) -> None:
        self.opened = self.opened or opened
        for key in _IDENTITY:
            if opened[key] != self.opened[key]:
                raise DatasetError(
                    f"{endpoint} serves {self._name!r} with another {key} ({opened[key]}) than this stream "
                    f"began with ({self.opened[key]}); serve the same data with the same feedline and OpenCV"
                )
        self._fruitless_opens += 1
        if self._fruitless_opens > _MAX_FRUITLESS_OPENS:
            self._fruitless_opens = 0
            raise DaemonError(f"{endpoint} keeps dropping the stream before a batch is done; see its log")
