"""Sharding as accelerate does it: ranks take whole batches in turn, and the epoch's start fills its end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .order import Listing, Order


@dataclass(frozen=True)
class Dealing:
    rank: int = 0
    world_size: int = 1
    # Whether the loader's batch is that of all ranks together.
    splits: bool = False
    fills: bool = True
    # Whether a DistributedSampler's sharding gives way to this one.
    undoes_sampler: bool = False

    def __call__(self, order: Order) -> Order:
        order = replace(order, look=2)  # accelerate takes a batch ahead
        if self.world_size == 1:
            return order
        dealt = replace(
            order, rank=self.rank, world_size=self.world_size, batch_size=self.share(order.batch_size)
        )
        if order.listing is None:
            return replace(dealt, even="drop" if order.drop_last else "fill" if self.fills else "none")
        listing = order.listing
        if self.undoes_sampler:
            listing = lambda *_: Listing(np.arange(len(order.sampler.dataset)))  # noqa: E731
        return replace(dealt, listing=partial(self._own, order, listing))

    def share(self, batch_size: int) -> int:
        return batch_size // self.world_size if self.splits else batch_size

    def _own(self, order: Order, listing: Callable[[int, int], Listing], seed: int, epoch: int) -> Listing:
        places, listed_size = listing(seed, epoch)
        size = self.share(listed_size or order.batch_size)
        whole = size * self.world_size
        if order.drop_last:
            places = places[: len(places) // whole * whole]
        elif self.fills:
            places = np.resize(places, -(-len(places) // whole) * whole)
        return Listing(places[np.arange(len(places)) // size % self.world_size == self.rank], size)
