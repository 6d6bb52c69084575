"""Keeps a stream's next batches on order with its daemons, and orders them again after any fault."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator

from ..protocol import answers, encoding
from ..protocol.address import Address
from ..protocol.choice import Choice
from ..protocol.errors import DaemonError, DatasetError, FeedlineError
from ..protocol.limits import MAX_BURST, SMALL_BATCH_BYTES
from ..protocol.route import POLL_SECONDS, Route
from .deliveries import Delivery
from .link import LinkLostError, Outcome
from .members import Member
from .sockets import explaining_descriptors, poll, unreachable

_log = logging.getLogger("feedline")

# A daemon that comes back this often without finishing one batch is in a crash loop.
_MAX_FRUITLESS_OPENS = 30
_IDENTITY = ("fingerprint", "order", "pixels")
_LEAST_BURST = 4
# A daemon loses its steps once it is this much later than another would be.
_LATE_SECONDS, _LATE_FACTOR = 0.5, 3
_LOOKUP_SECONDS = 10.0


class Fetcher:
    """There is no thread: requests go out and answers are read only while the trainer asks for a batch."""

    def __init__(self, route: Route, choice: Choice, spec: encoding.Message) -> None:
        self._route = route
        self._name, self._dataset = choice.label, choice.to_wire()
        self._spec = spec
        self._pid = 0
        self._members: dict[str, Member] = {}
        self._answers: dict[Address, Outcome] = {}
        self._clock = self._reported = 0.0  # seconds waited, and those that a daemon was told of
        self._next_lookup = 0.0
        self._has_delivered = False
        self._burst = 1
        self._moves = 0  # of steps from a late daemon, since the trainer last got a batch
        self._first_opened: answers.Opened | None = None
        try:
            self._wait(lambda: self._first_opened is not None, [])
            # The others get a moment too, so that a pool that disagrees is refused before training starts.
            until = self._clock + 4 * POLL_SECONDS
            self._wait(lambda: len(self._open_members()) == len(self._members) or self._clock > until, [])
        except BaseException:
            self.close()
            raise

    @property
    def opened(self) -> answers.Opened:
        assert self._first_opened is not None
        return self._first_opened

    def close(self) -> None:
        while self._members:
            self._members.popitem()[1].link.close()
        self._answers.clear()

    def take(self, upcoming: Iterator[Address], *, consume: bool) -> Delivery:
        """The answer for the first of these addresses. Those after it are prefetched."""
        address = next(upcoming)
        try:
            if self._pid != os.getpid() or address not in self._answers:
                wanted = [address, *itertools.islice(upcoming, self._depth() - 1)]
                upcoming = itertools.chain(wanted[1:], upcoming)
                self._wait(lambda: address in self._answers, wanted)
            answer, self._moves = self._answers[address], 0
            if isinstance(answer, answers.Failed):
                raise answer.error()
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
        return sum(member.link.prefetch for member in self._members.values()) or self.opened.prefetch

    def _top_up(self, upcoming: Iterator[Address], batch_bytes: int) -> None:
        depth = self._depth()
        in_bursts = batch_bytes < SMALL_BATCH_BYTES and depth >= 2 * _LEAST_BURST
        self._burst = min(depth // 2, MAX_BURST) if in_bursts else 1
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
            if (taker := self._taker(members, is_needed_now=address == wanted[0])) is None:
                break
            taker.note_order(self._clock)
            taker.link.order(address)
        for member in members:
            member.link.send_orders(self._report_waiting)

    def _taker(self, members: list[Member], *, is_needed_now: bool) -> Member | None:
        able = [member for member in members if member.link.has_credit()]
        if len(members) == 1 or not able:
            return able[0] if able else None
        best, taker = (
            min(each, key=lambda one: one.seconds_to_deliver(self._clock)) for each in (members, able)
        )
        # A much slower daemon would only hold up the steps behind this one.
        is_late = self._is_late(taker.seconds_to_deliver(self._clock), best)
        return None if is_late and not is_needed_now else taker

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
                self._members[endpoint] = Member(
                    self._route, endpoint, self._dataset, self._spec, self._clock
                )

    @explaining_descriptors()
    def _wait(self, done: Callable[[], bool], wanted: list[Address]) -> None:
        self._find_members()
        last_sign = self._clock
        while not done():
            self._order(wanted and wanted[: self._depth()])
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
                raise unreachable(self._route)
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
            for address, outcome in finished:
                self._answers[address] = outcome
                member.note_batch(self._clock)
                self._has_delivered = True
                if isinstance(outcome, answers.Failed) and len(self._members) > 1:
                    outcome.message += f" (from {link.endpoint})"
            if link.opened and not was_open:
                was_open = True
                self._admit(member, link.opened)
            more = self._burst > 1 and link.has_message()

    def _admit(self, member: Member, opened: answers.Opened) -> None:
        endpoint, self._first_opened = member.link.endpoint, self._first_opened or opened
        for key in _IDENTITY:
            if (theirs := getattr(opened, key)) != (ours := getattr(self.opened, key)):
                raise DatasetError(
                    f"{endpoint} serves {self._name!r} with another {key} ({theirs}) than this stream "
                    f"began with ({ours}); serve the same data with the same feedline, OpenCV and Pillow"
                )
        member.fruitless_opens += 1
        if all(each.fruitless_opens > _MAX_FRUITLESS_OPENS for each in self._open_members()):
            raise DaemonError(f"{endpoint} keeps dropping the stream before a batch is done; see its log")
