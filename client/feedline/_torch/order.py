"""From torch's samplers to which records come, in what order, for which rank."""

import copy
import itertools
from collections.abc import Callable, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data

from ..protocol.errors import UsageError
from .datasets import as_indices


class Listing(NamedTuple):
    """One epoch's indices. A batch sampler shows its batch size only here."""

    places: np.ndarray
    batch_size: int | None = None


@dataclass(frozen=True, eq=False)
class Order:
    """Either the daemon shuffles `places` and deals them to the ranks, or `listing` gives this rank's own."""

    batch_size: int
    drop_last: bool
    places: np.ndarray | None = None
    # From the loader's seed and an epoch to indices.
    listing: Callable[[int, int], Listing] | None = None
    # Without a seed, the loader draws one, from `generator` if there is one.
    seed: int | None = None
    generator: torch.Generator | None = None
    rank: int = 0
    world_size: int = 1
    # How the daemon's shuffle gives all ranks as many rows: "pad" with fillers, or "drop" the rest.
    # Or it deals whole batches in turn, and then does "fill" the last step, or does "none" of these.
    even: str = "pad"
    # The DistributedSampler whose `set_epoch` the loader follows.
    sampler: Any = None
    # Whether every epoch has the same order.
    is_fixed: bool = False
    # The batches that a look at the first one takes.
    look: int = 1

    @property
    def is_shared(self) -> bool:
        """Whether ranks would overlap if they were in different epochs."""
        return self.world_size > 1 and not self.is_fixed


Reader = Callable[[Any, Order], Order]
_READERS: dict[str, Reader] = {}


def reads(*kinds: type | str) -> Callable[[Reader], Reader]:
    """For samplers of exactly these classes. A framework's is named as "module.Class", to import nothing."""

    def register(reader: Reader) -> Reader:
        _READERS.update({kind if isinstance(kind, str) else _name(kind): reader for kind in kinds})
        return reader

    return register


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def check_batch_sampler(batches: Any) -> None:
    if batches is None:
        raise UsageError(
            "batch_size=None asks for single samples, and feedline makes batches; pass batch_size=1"
        )
    sampler = batches.sampler if type(batches) is data.BatchSampler else batches
    if not isinstance(sampler, Sized):
        raise UsageError(
            f"feedline lists an epoch before it begins, so {type(sampler).__name__} needs a __len__; give it "
            "one, and for endless training loop over the loader again"
        )


def order_of(batches: Any) -> Order:
    """`batches` is a loader's `batch_sampler`."""
    if type(batches) is not data.BatchSampler:
        order = Order(0, drop_last=False, listing=partial(_run, batches, _batches_of))
        return _with_ranks_of(getattr(batches, "sampler", None), order)
    return read(batches.sampler, Order(batches.batch_size, batches.drop_last))


def read(sampler: Any, order: Order) -> Order:
    return _READERS.get(_name(type(sampler)), _any_other)(sampler, order)


def _any_other(sampler: Any, order: Order) -> Order:
    return _with_ranks_of(sampler, replace(order, listing=partial(_run, sampler, _indices_of)))


def _with_ranks_of(sampler: Any, order: Order) -> Order:
    if not isinstance(sampler, data.DistributedSampler):
        return order
    ranks = {"rank": sampler.rank, "world_size": sampler.num_replicas}
    return replace(order, seed=getattr(sampler, "seed", None), sampler=sampler, **ranks)


@reads(data.SequentialSampler)
def _sequential(sampler: Any, order: Order) -> Order:
    return replace(order, listing=lambda *_: Listing(np.arange(len(sampler))), is_fixed=True)


@reads(data.RandomSampler)
def _random(sampler: Any, order: Order) -> Order:
    if sampler.replacement or len(sampler) != len(sampler.data_source):
        return _drawn(sampler, order)
    return replace(order, places=np.arange(len(sampler)), generator=sampler.generator)


@reads(data.SubsetRandomSampler)
def _subset_random(sampler: Any, order: Order) -> Order:
    places = as_indices(sampler.indices, "a SubsetRandomSampler")
    return replace(order, places=places, generator=sampler.generator)


@reads(data.WeightedRandomSampler)
def _drawn(sampler: Any, order: Order) -> Order:
    """Its generator gives only the loader's seed, so that any epoch can be drawn again."""
    unseeded = copy.copy(sampler)
    unseeded.generator = None
    return replace(_any_other(unseeded, order), generator=sampler.generator)


@reads(data.DistributedSampler)
def _distributed(sampler: Any, order: Order) -> Order:
    if not sampler.shuffle:
        return replace(_any_other(sampler, order), is_fixed=True)
    records, ranks = len(sampler.dataset), sampler.num_replicas
    if len(sampler) != (records // ranks if sampler.drop_last else -(-records // ranks)):
        return _any_other(sampler, order)  # it was edited, and only its own code knows what that means
    even = "drop" if sampler.drop_last else "pad"
    return _with_ranks_of(sampler, replace(order, places=np.arange(records), even=even))


def _run(sampler: Any, listed: Callable[[Any], Listing], seed: int, epoch: int) -> Listing:
    """With torch's global generator seeded for this epoch, and then put back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(mixed(seed, epoch))
        return listed(sampler)


def mixed(seed: int, *numbers: int) -> int:
    return int(
        np.random.SeedSequence([seed % 2**64, *numbers]).generate_state(1, np.uint64)[0] >> np.uint64(1)
    )


def _items_of(sampler: Any) -> list[Any]:
    # A length may be only a hint, but a sampler without an end must not hang us.
    items = list(itertools.islice(sampler, (most := 2 * len(sampler) + 1024) + 1))
    if len(items) > most:
        raise UsageError(
            f"{type(sampler).__name__} goes on far past its length of {len(sampler):,}; let it end with the "
            "epoch, and loop over the loader again"
        )
    return items


def _indices_of(sampler: Any) -> Listing:
    return Listing(as_indices(_items_of(sampler), type(sampler).__name__))


def _batches_of(sampler: Any) -> Listing:
    name = type(sampler).__name__
    batches = [as_indices(batch, f"each batch of {name}") for batch in _items_of(sampler)]
    sizes = [len(batch) for batch in batches] or [1]
    if len(set(sizes[:-1])) > 1 or not 0 < sizes[-1] <= sizes[0]:
        raise UsageError(
            f"{name} makes batches of {min(sizes)} to {max(sizes)} samples, and only a loader's last may be "
            "smaller than the others; pass a stream with one of feedline.samplers, or keep torch's DataLoader"
        )
    return Listing(np.concatenate([np.arange(0), *batches]), sizes[0])
