"""Keeps a stream's next batches on order with its daemons, and orders them again after any fault."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator

from . import _wire
from ._answers import Address, Answer
from ._errors import DaemonError, DatasetError, FeedlineError
from ._link import LinkLostError
from ._members import Member
from ._sockets import POLL_SECONDS, Route, poll

_log = logging.getLogger("feedline")

# A daemon that comes back this often without finishing one batch is in a crash loop.
_MAX_FRUITLESS_OPENS = 30
_IDENTITY = ("fingerprint", "order", "pixels")
# Small batches are ordered many at a time, since waking the daemon costs more than making one.
_SMALL_BATCH_BYTES = 1 << 20
_LEAST_BURST = 4
# A daemon loses its steps once it is this much later than another would be.
_LATE_SECONDS, _LATE_FACTOR = 0.5, 3
_LOOKUP_SECONDS = 10.0


class Fetcher:
    """There is no thread: requests go out and answers are read only while the trainer asks for a batch."""

    def __init__(self, route: Route, name: str, spec: _wire.Message) -> None:
        self._route = route
        self._name = name
        self._spec = spec
        self._pid = 0
        self._members: dict[str, Member] = {}
        self._answers: dict[Address, Answer] = {}
        self._clock = self._reported = 0.0  # seconds waited, and those that a daemon was told of
        self._next_lookup = 0.0
        self._has_delivered = False
        self._burst = 1
        self._moves = 0  # of steps from a late daemon, since the trainer last got a batch
        self.opened: _wire.Message = {}
        try:
            self._wait(lambda: bool(self.opened), [])
            # The others get a moment too, so that a pool that disagrees is refused before training starts.
            until = self._clock + 4 * POLL_SECONDS
            self._wait(lambda: len(self._open_members()) == len(self._members) or self._clock > until, [])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        while self._members:
            self._members.popitem()[1].link.close()
        self._answers.clear()

    def take(self, upcoming: Iterator[Address], *, consume: bool) -> Answer:
        """The answer for the first of these addresses. Those after it are prefetched."""
        address = next(upcoming)
        try:
            if self._pid != os.getpid() or address not in self._answers:
                wanted = [address, *itertools.islice(upcoming, self._depth() - 1)]
                upcoming = itertools.chain(wanted[1:], upcoming)
                self._wait(lambda: address in self._answers, wanted)
            answer, self._moves = self._answers[address], 0
            if answer.payload is None:
                raise _wire.error_from(answer.header)
            if consume:
                del self._answers[address]
                self._top_up(upcoming, len(answer.payload))
        except BaseException:
            # Start afresh next time: the fault may be mended by then, and an interrupt may have come
            # between a message and its bookkeeping.
            self.close()
            raise
        return answer

    def _open_members(self) -> list[Member]:
        return [member for member in self._members.values() if member.link.opened]

    def _depth(self) -> int:
        return sum(member.link.prefetch for member in self._members.values()) or self.opened["prefetch"]

    def _top_up(self, upcoming: Iterator[Address], batch_bytes: int) -> None:
        depth = self._depth()
        self._burst = depth // 2 if batch_bytes < _SMALL_BATCH_BYTES and depth >= 2 * _LEAST_BURST else 1
        in_hand = len(self._answers) + sum(member.link.backlog for member in self._members.values())
        if self._burst == 1 or in_hand <= depth - self._burst:
            self._order(list(itertools.islice(upcoming, depth)))

    def _order(self, wanted: list[Address]) -> None:
        members, chosen = self._open_members(), set(wanted)
        for address in self._answers.keys() - chosen:
            del self._answers[address]
        covered = set(self._answers)
        for member in members:
            for address in member.link.addresses():
                if address in chosen and address not in covered:
                    covered.add(address)
                else:
                    member.link.cancel(address)
        if not members or (wanted and wanted[0] in covered and len(wanted) - len(covered) < self._burst):
            return
        for address in (address for address in wanted if address not in covered):
            able = [member for member in members if member.link.has_credit()]
            best = min(members, key=lambda member: member.seconds_to_deliver(self._clock))
            taker = min(able, key=lambda member: member.seconds_to_deliver(self._clock), default=None)
            # A much slower daemon would only hold up the steps behind this one.
            if taker is None or (
                address != wanted[0] and self._is_late(taker.seconds_to_deliver(self._clock), best)
            ):
                return
            taker.note_order(self._clock)
            taker.link.fetch(address, waited=self._report_waiting())

    def _is_late(self, seconds: float, other: Member) -> bool:
        return seconds > _LATE_SECONDS + _LATE_FACTOR * other.seconds_to_deliver(self._clock)

    def _relieve_the_late(self) -> None:
        members = self._open_members()
        for member in members:
            others = (other for other in members if other is not member and other.seconds_each)
            # Each move doubles the patience, or a batch that is slow everywhere would never be finished.
            overdue = (self._clock - member.working_since) / 2**self._moves
            if member.link.addresses() and any(self._is_late(overdue, other) for other in others):
                self._moves += 1
                for address in member.link.addresses():
                    member.link.cancel(address)

    def _report_waiting(self) -> float:
        """The seconds waited since a daemon was last told, from which it judges the bottleneck."""
        waited, self._reported = self._clock - self._reported, self._clock
        return waited

    def _find_members(self) -> None:
        if self._pid != os.getpid():
            # A forked child is a stream of its own, and leaves the parent's slots alone.
            self._pid = os.getpid()
            self.close()
        if self._members and time.monotonic() < self._next_lookup:
            return
        endpoints, self._next_lookup = self._route.addresses(), time.monotonic() + _LOOKUP_SECONDS
        for endpoint in self._members.keys() - endpoints:
            if (
                self._members[endpoint].link.opened is None
            ):  # a name may fail to resolve while its daemon works
                self._members.pop(endpoint).link.close()
        for endpoint in endpoints:
            if endpoint not in self._members:
                self._members[endpoint] = Member(self._route, endpoint, self._name, self._spec, self._clock)

    def _wait(self, done: Callable[[], bool], wanted: list[Address]) -> None:
        self._find_members()
        last_sign = self._clock
        while not done():
            self._order(wanted)
            if wanted and self._is_starved(wanted[0]):
                self._open_members()[0].redial(self._clock)
            ready, seconds = poll([member.link for member in self._members.values()])
            began = time.monotonic()
            self._clock += seconds
            for link in ready:
                self._receive(self._members[link.endpoint])
            self._clock += min(time.monotonic() - began, POLL_SECONDS)
            if ready:
                last_sign = self._clock
            elif self._clock - last_sign >= max(self._route.timeout, 2 * POLL_SECONDS):
                raise self._route.unreachable()
            else:
                self._route.on_silence()
                self._find_members()
            self._look_after_members()

    def _is_starved(self, address: Address) -> bool:
        """As when kept exceptions keep answers alive until no slot is left. A new link has new slots."""
        links = [member.link for member in self._open_members()]
        return bool(links) and all(link.is_starved() for link in links) and address not in self._answers

    def _look_after_members(self) -> None:
        for member in self._members.values():
            is_silent = member.is_awaited() and self._clock - member.heard >= self._route.patience
            if is_silent:
                member.redial(self._clock)
            elif member.is_awaited() and member.needs_ping(self._clock):
                member.link.ping(waited=self._report_waiting() if member.link.opened else 0.0)
        if len(self._members) > 1:
            self._relieve_the_late()

    def _receive(self, member: Member) -> None:
        link, member.heard = member.link, self._clock
        was_open, more = link.opened is not None, True
        while more:
            try:
                finished = link.receive()
            except LinkLostError:
                member.redial(self._clock)
                return
            except FeedlineError as error:
                if not self._has_delivered or was_open or not self._open_members():
                    raise
                # A newcomer's refusal is no reason to stop a pool that works. The next lookup tries it again.
                _log.warning("%s refuses the stream: %s", link.endpoint, error)
                self._members.pop(link.endpoint).link.close()
                return
            if finished:
                self._answers[finished[0]] = finished[1]
                member.note_batch(self._clock)
                self._has_delivered = True
                if finished[1].payload is None and len(self._members) > 1:
                    finished[1].header["message"] += f" (from {link.endpoint})"
            elif link.opened and not was_open:
                was_open = True
                self._admit(member, link.opened)
            more = self._burst > 1 and link.has_message()

    def _admit(self, member: Member, opened: _wire.Message) -> None:
        endpoint, self.opened = member.link.endpoint, self.opened or opened
        for key in _IDENTITY:
            if opened[key] != self.opened[key]:
                raise DatasetError(
                    f"{endpoint} serves {self._name!r} with another {key} ({opened[key]}) than this stream "
                    f"began with ({self.opened[key]}); serve the same data with the same feedline and OpenCV"
                )
        member.fruitless_opens += 1
        if all(each.fruitless_opens > _MAX_FRUITLESS_OPENS for each in self._open_members()):
            raise DaemonError(f"{endpoint} keeps dropping the stream before a batch is done; see its log")
