"""Samplers in which each position of an epoch has its sample, whatever the batch size or the ranks.

The plain stream is one. They are all dealt to steps in the same way, so all can resume on another shape.
"""

from dataclasses import dataclass, field

import numpy as np

from feedline import UsageError

from ..hashing import derive, key_of, uniform
from .permutation import permute, permute_each
from .population import Identities, Population
from .shuffle import ChunkShuffle

_REPLACEMENT, _PARTNERS, _BALANCED, _WEIGHTED = 4, 5, 6, 7


@dataclass(frozen=True)
class Drawn:
    """Records, [samples] or [samples, k], and what tells apart the times that one occurs in an epoch."""

    index: np.ndarray
    occurrence: np.ndarray | int = 0
    extras: dict[str, np.ndarray] = field(default_factory=dict)


def _below(keys: np.ndarray, limits: np.ndarray | int) -> np.ndarray:
    return (keys % np.asarray(limits, np.uint64)).astype(np.int64)


class Samples:
    length: int
    seed: int
    width = 1  # records in a sample
    share_draws = False
    pinned = False
    fits_one_window = False

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        raise NotImplementedError

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray | None:
        """Records worth reading from disk while these positions are served."""
        return None


class Items(Samples):
    """Each item once an epoch in the chunk shuffle's order or, with replacement, as many drawn at random."""

    def __init__(self, order: ChunkShuffle, population: Population, *, replacement: bool = False) -> None:
        self.length, self.seed, self.pinned = order.length, order.seed, order.pinned
        self.fits_one_window = order.length <= order.window
        self._order = order
        self._population = population
        self._replacement = replacement

    def _records(self, items: np.ndarray) -> np.ndarray:
        return self._population.records_of(items)

    def _items(self, epoch: int, nodes: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
        if self._replacement:
            return _below(derive(key_of(self.seed, epoch, _REPLACEMENT), positions), self.length), positions
        return self._order.at(epoch, nodes, positions), 0

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        items, occurrence = self._items(epoch, nodes, positions)
        return Drawn(self._records(items), occurrence)

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray | None:
        return None if self._replacement else self._records(self._order.ahead(epoch, nodes, positions))


@dataclass(frozen=True)
class WindowStarts:
    """Every window of `width` records that lies inside one run, numbered without being listed."""

    starts: np.ndarray
    lengths: np.ndarray
    width: int
    stride: int

    @property
    def counts(self) -> np.ndarray:
        return np.maximum(0, (self.lengths - self.width) // self.stride + 1)


class Windows(Items):
    def __init__(
        self,
        order: ChunkShuffle,
        population: Population,
        windows: WindowStarts,
        *,
        replacement: bool,
        share_draws: bool,
    ) -> None:
        super().__init__(order, population, replacement=replacement)
        self.width, self.share_draws = windows.width, share_draws
        self._windows = windows
        self._firsts = np.cumsum(windows.counts) - windows.counts

    def _records(self, items: np.ndarray) -> np.ndarray:
        runs = np.searchsorted(self._firsts, items, side="right") - 1
        starts = self._windows.starts[runs] + (items - self._firsts[runs]) * self._windows.stride
        # Flat, since numpy broadcasts slowly along a short axis.
        return (starts.repeat(self.width) + np.tile(np.arange(self.width), len(starts))).reshape(
            -1, self.width
        )

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        items, occurrence = self._items(epoch, nodes, positions)
        return Drawn(self._records(items), (items + occurrence * self.length)[:, None])


class Pairs(Items):
    width = 2

    def __init__(
        self,
        order: ChunkShuffle,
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
        self._places = np.argsort(identities.members)

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        leaders, occurrence = self._items(epoch, nodes, positions)
        keys = derive(derive(key_of(self.seed, epoch, _PARTNERS), leaders), occurrence)
        identity = self._identities.of_member[leaders]
        start, size = self._identities.starts[identity], self._identities.sizes[identity]
        same = (uniform(derive(keys, 0)) < self._positive) & (size > 1)
        # Count on from the leader within its identity, or from its identity's end through all the others.
        steps = _below(derive(keys, 1), np.where(same, size - 1, self.length - size))
        inside = start + (self._places[leaders] - start + 1 + steps) % size
        partners = self._identities.members[np.where(same, inside, (start + size + steps) % self.length)]
        pair = (leaders + occurrence * self.length)[:, None]
        return Drawn(self._records(np.stack([leaders, partners], axis=1)), pair, {"same": same})


class Balanced(Samples):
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


class Weighted(Samples):
    def __init__(self, seed: int, population: Population, weights: np.ndarray) -> None:
        self.length, self.seed = len(population), seed
        self._population = population
        self._totals = np.cumsum(weights / weights.max(), dtype=np.float64)

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> Drawn:
        draws = uniform(derive(key_of(self.seed, epoch, _WEIGHTED), positions)) * self._totals[-1]
        members = np.searchsorted(
            self._totals, np.minimum(draws, np.nextafter(self._totals[-1], 0)), side="right"
        )
        return Drawn(self._population.records_of(members), positions)
