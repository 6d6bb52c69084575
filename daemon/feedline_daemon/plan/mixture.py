"""Several datasets mixed by weight: one endless sequence of draws, which the epochs take in turn."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feedline_daemon.common.hashing import derive, key_of, uniform

from .parts import Parts
from .permutation import permute_each
from .shuffle import ChunkShuffle

_TURNS, _PASSES = 13, 14
_BLOCK_DRAWS = 4096
# A batch may hold many passes of a member this small, so it is shuffled fully, which does them all at once.
_SMALL_MEMBER = 1024
_PASS_NUMBERS = 1 << 48


def member_seed(seed: int, member: int) -> int:
    """So that members of one length do not come in one order."""
    return key_of(seed, member, _PASSES)


@dataclass(frozen=True)
class Mixture:
    """Each member goes through its items pass after pass. Items are numbered through all members.

    The sequence does not depend on ranks or nodes. Positions may lie past `length`, in the epochs after.
    """

    # A member's pass is an epoch of its order. None for one that has no share.
    orders: tuple[ChunkShuffle | None, ...]
    firsts: tuple[int, ...]
    shares: tuple[int, ...]
    shuffle: bool
    seed: int
    # How often each draw comes in a row.
    repeats: int = 1
    # Where others read parts of each chunk too: how far on the positions lie that are to be read ahead.
    lead: int = 0
    pinned = False

    @property
    def length(self) -> int:
        return sum(order.length for order in self.orders if order)

    @property
    def fits_one_window(self) -> bool:
        """Never, since an epoch need not read all of any member."""
        return False

    def _counts(self, draws: int) -> list[int]:
        """Each member's among the first draws. No count ever falls as `draws` rises."""
        counts, shares_left = [], sum(self.shares)
        for share in self.shares:
            counts.append((2 * draws * share + shares_left) // (2 * shares_left) if share else 0)
            draws, shares_left = draws - counts[-1], shares_left - share
        return counts

    def _block(self, start: int, size: int) -> tuple[list[int], np.ndarray, np.ndarray]:
        """Each member's draws before it; and for each of its own, the member and that member's count in it.

        A member's draws are spread evenly, so any batch is close to the weights. A shuffle jitters them,
        or a small batch size would give a rank one member for good.
        """
        before = self._counts(start)
        counts = np.array(
            [after - first for after, first in zip(self._counts(start + size), before, strict=True)]
        )
        members = np.arange(len(counts)).repeat(counts)
        turns = np.arange(size) - (np.cumsum(counts) - counts)[members]
        jitter = uniform(derive(key_of(self.seed, start, _TURNS), np.arange(size))) if self.shuffle else 0.5
        order = np.argsort((turns + jitter) / counts[members], kind="stable")
        return before, members[order], turns[order]

    def _places(self, epoch: int, positions: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each member that is drawn: which positions are its own, their passes, and places in those."""
        length = self.length
        first_draw, first_copy = divmod(epoch * length, self.repeats)
        first_round, skipped = divmod(first_draw, length)
        # Blocks tile each round of `length` draws, so that a whole epoch has the weights exactly.
        rounds, draws = np.divmod((positions + first_copy) // self.repeats + skipped, length)
        blocks = Parts(length, -(-length // _BLOCK_DRAWS))
        members, passes, places = (np.empty_like(positions) for _ in range(3))
        lengths = np.array([order.length if order else 1 for order in self.orders])
        for later in np.unique(rounds).tolist():
            in_round = np.flatnonzero(rounds == later)
            for block, in_block, offsets in blocks.group(draws[in_round]):
                start, rows = (first_round + later) * length + blocks.start(block), in_round[in_block]
                before, drawn, turns = self._block(start, blocks.size(block))
                done = [divmod(count, size) for count, size in zip(before, lengths.tolist(), strict=True)]
                whole, rest = np.array([(number % _PASS_NUMBERS, place) for number, place in done]).T
                members[rows] = member = drawn[offsets]
                more, places[rows] = np.divmod(rest[member] + turns[offsets], lengths[member])
                passes[rows] = whole[member] + more
        for member in np.unique(members).tolist():
            rows = np.flatnonzero(members == member)
            yield member, rows, np.stack([passes[rows], places[rows]])

    def _items(self, member: int, passes: np.ndarray, places: np.ndarray, *, ahead: bool) -> np.ndarray:
        order = self.orders[member]
        assert order is not None
        if order.length <= _SMALL_MEMBER:  # which is not worth reading ahead
            lengths = np.full_like(places, order.length)
            items = permute_each(places, lengths, derive(order.seed, passes)) if self.shuffle else places
            return self.firsts[member] + items
        items = np.empty_like(places)
        for number in np.unique(passes).tolist():
            rows = passes == number
            items[rows] = (order.ahead if ahead else order.at)(number, 1, places[rows])
        return self.firsts[member] + items

    def draws(
        self, epoch: int, positions: np.ndarray, *, ahead: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The items at these positions, and what tells apart the times that one comes."""
        items, occurrence = np.empty_like(positions), np.empty_like(positions)
        for member, rows, (passes, places) in self._places(epoch, positions):
            items[rows], occurrence[rows] = self._items(member, passes, places, ahead=ahead), passes
        return items, occurrence * self.repeats + (
            positions + epoch * self.length % self.repeats
        ) % self.repeats

    def items_held(self, nodes: int) -> int:
        return sum(order.items_held(1) for order in self.orders if order)

    def lead_in(self, epoch: int, nodes: int, position: int) -> Iterator[np.ndarray]:
        """Of each member that is drawn soon, a piece in turn."""

        def of_member(member: int, number: int, place: int) -> Iterator[np.ndarray]:
            order = self.orders[member]
            assert order is not None
            is_small = order.length <= _SMALL_MEMBER
            for items in [np.arange(order.length)] if is_small else order.lead_in(number, 1, place):
                yield self.firsts[member] + items

        soon = self._places(epoch, position + np.arange(_BLOCK_DRAWS))
        members = [of_member(member, *places[:, 0].tolist()) for member, _, places in soon]
        for pieces in itertools.zip_longest(*members):
            yield from (piece for piece in pieces if piece is not None)

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray:
        return self.draws(epoch, positions + self.lead, ahead=not self.lead)[0]
