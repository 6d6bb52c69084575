"""Samplers that decide each batch as a whole."""

import functools
import math
from fractions import Fraction

import numpy as np

from feedline import UsageError, samplers
from feedline.protocol.address import Address, History
from feedline_daemon.common.hashing import derive, key_of

from .permutation import permute, permute_each
from .population import Identities, Population
from .rank_plan import BatchRows, DealtPlan, Plan, dealt_positions, no_step, refuse_history
from .steps import Deal

_IDENTITIES, _MEMBERS, _PROXY_EPOCH, _PROXY_PASS = 8, 9, 10, 11


class PKPlan(Plan):
    """Batches go round the identities in cycles, and in each cycle an identity gives its next k records."""

    def __init__(
        self, k: int, seed: int, population: Population, identities: Identities, deal: Deal, rank: int
    ) -> None:
        batch_size = deal.shape.batch_size
        if batch_size % k:
            raise UsageError(f"PK needs a batch_size that k={k} divides, not {batch_size}")
        if batch_size // k > len(identities):
            raise UsageError(
                f"PK needs {batch_size // k} identities for each batch, and there are {len(identities)}; "
                "lower batch_size, or raise k"
            )
        if not deal.steps:
            raise no_step(deal.length, deal.shape)
        self._k, self._seed, self._deal, self._rank = k, seed, deal, rank
        self._population, self._identities = population, identities

    def steps(self, history: History = ()) -> int:
        refuse_history("PK", history)
        return self._deal.steps

    def _rows(self, address: Address) -> BatchRows:
        identities, (world_size, _, batch_size) = self._identities, self._deal.shape
        count, number = batch_size // self._k, address.step * world_size + self._rank
        cycle, turn = divmod(number, len(identities) // count)
        key = key_of(self._seed, address.epoch, _IDENTITIES, cycle)
        chosen = permute(turn * count + np.arange(count), len(identities), key).repeat(self._k)
        sizes, rows = identities.sizes[chosen], np.arange(batch_size)
        keys = derive(key_of(self._seed, address.epoch, _MEMBERS), chosen)
        places = permute_each((cycle * self._k + rows % self._k) % sizes, sizes, keys)
        index = self._population.records_of(identities.members[identities.starts[chosen] + places])
        return BatchRows(
            index, np.ones(batch_size, bool), self._seed, address.epoch, number * batch_size + rows
        )


class ByGroupPlan(Plan):
    """`inner` deals the identities themselves, one to a batch."""

    def __init__(self, inner: DealtPlan, population: Population, identities: Identities) -> None:
        self._inner, self._population, self._identities = inner, population, identities

    @staticmethod
    def _in_identities(history: History) -> History:
        return tuple((world_size, nodes, 1, steps) for world_size, nodes, _, steps in history)

    def steps(self, history: History = ()) -> int:
        return self._inner.steps(self._in_identities(history))

    def _rows(self, address: Address) -> BatchRows:
        dealt = self._inner.rows(address._replace(history=self._in_identities(address.history)))
        start, size = self._identities.starts[dealt.index[0]], self._identities.sizes[dealt.index[0]]
        members = self._identities.members[start : start + (size if dealt.valid[0] else 1)]
        valid = dealt.valid.repeat(len(members))
        return BatchRows(
            self._population.records_of(members), valid, dealt.seed, dealt.epoch, dealt.occurrence
        )


class ProxyWindowsPlan(Plan):
    def __init__(
        self,
        sampler: samplers.ProxyWindows,
        seed: int,
        population: Population,
        identities: Identities,
        deal: Deal,
        rank: int,
    ) -> None:
        self._sampler, self._seed, self._rank = sampler, seed, rank
        self._population, self._identities = population, identities
        # By its decimal digits, so that 0.3 of 10 windows is 3 and not 4.
        self._used = math.ceil(Fraction(str(sampler.fraction)) * -(-len(population) // sampler.size))
        last_size = min(sampler.size, len(population) - (self._used - 1) * sampler.size)
        self._full, self._final = (Deal(size, deal.shape, deal.last) for size in (sampler.size, last_size))
        self._window = functools.lru_cache(maxsize=2)(self._make_window)
        if not self.steps():
            raise no_step(min(sampler.size, len(population)), deal.shape)

    def steps(self, history: History = ()) -> int:
        refuse_history("ProxyWindows", history)
        return self._sampler.repeats * ((self._used - 1) * self._full.steps + self._final.steps)

    def _make_window(self, epoch: int, window: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its members, its identities' values, and each member's place among those."""
        positions = window * self._sampler.size + np.arange(size)
        members = permute(positions, len(self._population), key_of(self._seed, epoch, _PROXY_EPOCH))
        present, local_labels = np.unique(self._identities.of_member[members], return_inverse=True)
        return members, self._identities.values[present], local_labels

    def _rows(self, address: Address) -> BatchRows:
        window_steps = self._sampler.repeats * self._full.steps
        window = min(address.step // window_steps, self._used - 1) if window_steps else 0
        deal = self._final if window == self._used - 1 else self._full
        repeat, step = divmod(address.step - window * window_steps, deal.steps)
        members, identities, local_labels = self._window(address.epoch, window, deal.length)
        positions, valid = dealt_positions(deal, step, self._rank)
        places = permute(
            positions, deal.length, key_of(self._seed, address.epoch, _PROXY_PASS, window, repeat)
        )
        return BatchRows(
            *(self._population.records_of(members[places]), valid, self._seed, address.epoch, repeat),
            row_extras={"local_label": local_labels[places]},
            batch_extras={
                "window": window,
                "identities": identities.tolist() if identities.dtype == object else identities,
            },
        )
