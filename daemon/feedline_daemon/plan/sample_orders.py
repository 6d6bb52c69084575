"""Samplers in which each position of an epoch has its sample, whatever the batch size or the ranks.

The plain stream is one. They are all dealt to steps in the same way, so all can resume on another shape.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from feedline import UsageError
from feedline_daemon.common.hashing import derive, key_of, uniform

from .mixture import Mixture
from .parts import Parts
from .permutation import permute, permute_each
from .population import Identities, Population
from .shuffle import ChunkShuffle

_REPLACEMENT, _PARTNERS, _BALANCED, _WEIGHTED = 4, 5, 6, 7

ItemOrder = ChunkShuffle | Mixture


@dataclass(frozen=True)
class Drawn:
    """Records, [samples] or [samples, k], and what tells apart the times that one occurs in an epoch."""

    index: np.ndarray
    occurrence: np.ndarray | int = 0
    extras: dict[str, np.ndarray] = field(default_factory=dict)


def _below(keys: np.ndarray, limits: np.ndarray | int) -> np.ndarray:
    return (keys % np.asarray(limits, np.uint64)).astype(np.int64)


class SampleOrder:
    length: int
    seed: int
    width = 1  # records in a sample
    share_draws = False
    pinned = False
    fits_one_window = False
    # Whether a node's ranks take single samples in turn, and not whole batches.
    interleaved = False

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        raise NotImplementedError

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray | None:
        """Records worth reading from disk while these positions are served."""
        return None

    def lead_in(self, epoch: int, nodes: int, position: int) -> Iterator[np.ndarray]:
        """In pieces, those that `ahead` would have given before a stream that begins here."""
        return iter(())


class Items(SampleOrder):
    """Each item once an epoch in the chunk shuffle's order; or as many from a mixture, or drawn at random."""

    def __init__(self, order: ItemOrder, population: Population, *, replacement: bool = False) -> None:
        self.length, self.seed, self.pinned = order.length, order.seed, order.pinned
        self.fits_one_window = order.fits_one_window
        self.interleaved = isinstance(order, Mixture) and order.repeats > 1
        self._order = order
        self._population = population
        self._replacement = replacement

    def _records(self, items: np.ndarray) -> np.ndarray:
        return self._population.records_of(items)

    def _items(self, epoch: int, nodes: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
        if self._replacement:
            return _below(derive(key_of(self.seed, epoch, _REPLACEMENT), positions), self.length), positions
        if isinstance(self._order, Mixture):
            return self._order.draws(epoch, positions)
        return self._order.at(epoch, nodes, positions), 0

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        items, occurrence = self._items(epoch, nodes, positions)
        return Drawn(self._records(items), occurrence)

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray | None:
        return None if self._replacement else self._records(self._order.ahead(epoch, nodes, positions))

    def lead_in(self, epoch: int, nodes: int, position: int) -> Iterator[np.ndarray]:
        return map(self._records, self._order.lead_in(epoch, nodes, position))


class RepeatedOrder(Items):
    """Each node's part has the start of the plain stream's part, with every record `n` times in a row."""

    def __init__(self, order: ChunkShuffle, population: Population, n: int, *, shuffle: bool) -> None:
        super().__init__(order, population)
        self.interleaved = True
        self.fits_one_window = False  # an epoch leaves most records unread
        self._n, self._shuffle = n, shuffle

    def _plain_positions(
        self, epoch: int, nodes: int, positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = Parts(self.length, nodes)
        part, offsets = parts.locate(positions)
        starts = parts.starts(part)
        sizes = parts.starts(part + 1) - starts
        # Without a shuffle, epochs take their turns, or most records would never come.
        skipped = 0 if self._shuffle else epoch % self._n * -(-sizes // self._n)
        return starts + (skipped + offsets // self._n) % sizes, offsets % self._n

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        plain, copy = self._plain_positions(epoch, nodes, positions)
        return Drawn(super().at(epoch, nodes, plain).index, copy)

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray | None:
        return super().ahead(epoch, nodes, self._plain_positions(epoch, nodes, positions)[0])

    def lead_in(self, epoch: int, nodes: int, position: int) -> Iterator[np.ndarray]:
        plain, _ = self._plain_positions(epoch, nodes, np.array([position]))
        return super().lead_in(epoch, nodes, int(plain[0]))


@dataclass(frozen=True)
class WindowStarts:
    """Every window of `width` records that lies inside one run, numbered without being listed."""

    starts: np.ndarray
    lengths: np.ndarray
    width: int
    stride: int

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """Run n has the windows from edges[n] up to edges[n + 1]."""
        return np.append(0, np.cumsum(np.maximum(0, (self.lengths - self.width) // self.stride + 1)))


class WindowOrder(Items):
    def __init__(
        self,
        order: ItemOrder,
        population: Population,
        windows: WindowStarts,
        *,
        replacement: bool,
        share_draws: bool,
    ) -> None:
        super().__init__(order, population, replacement=replacement)
        self.width, self.share_draws = windows.width, share_draws
        self._windows = windows
        self._firsts = windows.edges[:-1]

    def _records(self, items: np.ndarray) -> np.ndarray:
        runs = np.searchsorted(self._firsts, items, side="right") - 1
        starts = self._windows.starts[runs] + (items - self._firsts[runs]) * self._windows.stride
        # Flat, since numpy broadcasts slowly along a short axis.
        return (starts.repeat(self.width) + np.tile(np.arange(self.width), len(starts))).reshape(
            -1, self.width
        )

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        items, occurrence = self._items(epoch, nodes, positions)
        return Drawn(self._records(items), (items + occurrence * self._windows.edges[-1])[:, None])


class PairOrder(Items):
    width = 2

    def __init__(
        self,
        order: ItemOrder,
        population: Population,
        identities: Identities,
        positive: float,
        *,
        replacement: bool,
        share_draws: bool,
    ) -> None:
        super().__init__(order, population, replacement=replacement)
        if positive > 0 and identities.sizes.max() < 2:
            raise UsageError("Pairs finds no identity with two records, so no pair can be positive")
        if positive < 1 and len(identities) < 2:
            raise UsageError("Pairs finds only one identity, so no pair can be negative")
        self.share_draws = share_draws
        self._identities = identities
        self._positive = positive

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        leaders, occurrence = self._items(epoch, nodes, positions)
        keys = derive(derive(key_of(self.seed, epoch, _PARTNERS), leaders), occurrence)
        identity = self._identities.of_member[leaders]
        start, size = self._identities.starts[identity], self._identities.sizes[identity]
        same = (uniform(derive(keys, 0)) < self._positive) & (size > 1)
        # Count on from the leader within its identity, or from its identity's end through all the others.
        steps = _below(derive(keys, 1), np.where(same, size - 1, self.length - size))
        inside = start + (self._identities.places[leaders] - start + 1 + steps) % size
        partners = self._identities.members[np.where(same, inside, (start + size + steps) % self.length)]
        pair = (leaders + occurrence * self.length)[:, None]
        return Drawn(self._records(np.stack([leaders, partners], axis=1)), pair, {"same": same})


class BalancedOrder(SampleOrder):
    """The classes take turns, and each goes round its own records; that sequence is then permuted."""

    def __init__(self, seed: int, population: Population, classes: Identities) -> None:
        self.length, self.seed = len(population), seed
        self._population = population
        self._classes = classes

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        key, classes = key_of(self.seed, epoch, _BALANCED), self._classes
        rounds, turns = np.divmod(permute(positions, self.length, key), len(classes))
        chosen = permute(turns, len(classes), key_of(key, 0))
        occurrence, places = np.divmod(rounds, classes.sizes[chosen])
        places = permute_each(places, classes.sizes[chosen], derive(key_of(key, 1), chosen))
        return Drawn(
            self._population.records_of(classes.members[classes.starts[chosen] + places]), occurrence
        )


class WeightedOrder(SampleOrder):
    def __init__(self, seed: int, population: Population, totals: np.ndarray) -> None:
        """`totals` has the running sums of the weights."""
        self.length, self.seed = len(population), seed
        self._population = population
        self._totals = totals

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        draws = uniform(derive(key_of(self.seed, epoch, _WEIGHTED), positions)) * self._totals[-1]
        members = np.searchsorted(
            self._totals, np.minimum(draws, np.nextafter(self._totals[-1], 0)), side="right"
        )
        return Drawn(self._population.records_of(members), positions)
