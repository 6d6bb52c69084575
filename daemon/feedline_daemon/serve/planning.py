"""From a client's spec to its plan."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash

from feedline import UsageError, samplers
from feedline._selection import sampler_from_wire, sampler_to_wire
from feedline._wire import Message

from ..plan import ORDER_VERSION, samples, structured
from ..plan.population import Population
from ..plan.shuffle import ChunkShuffle, chunking
from ..plan.steps import Deal
from ..plan.stream import DealtPlan, FixedSteps, Plan
from .catalog import Served
from .requests import Spec
from .selecting import where_key

_MAX_RECORDS_IN_BATCH = 1 << 24
_WHERE_SHOWN = 200
_CAN_PIN = (type(None), samplers.Groups, samplers.Windows)


@dataclass
class Planner:
    """Builds the plan, and notes on the way what the rest of the stream must know of it."""

    served: Served
    spec: Spec
    reads_shards: bool = False
    # All that decides which records a batch holds, besides the data and the shape. Saved state carries it.
    order: Message = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    # The most samples in a batch, the records in each, and the one of them that a field takes.
    batch_samples: int = 0
    width: int = 1
    picks: dict[str, int] = field(default_factory=dict)
    added_fields: tuple[str, ...] = ()
    # For a plain stream of all records, the order that says which of them each node reads.
    assignment: ChunkShuffle | None = None

    def plan(self) -> Plan:
        spec = self.spec
        sampler = sampler_from_wire(spec.sampler) if spec.sampler else None
        if spec.partition == "pinned" and (spec.replacement or not isinstance(sampler, _CAN_PIN)):
            what = "replacement=True" if spec.replacement else type(sampler).__name__
            raise UsageError(f'{what} may read any shard, so it cannot have partition="pinned"')
        self._where = where_key(spec.where)
        self._population = self.served.selector.population(self._where)
        self.order = {"version": ORDER_VERSION, "shuffle": spec.shuffle, "seed": spec.seed, "last": spec.last}
        shown = repr({name: list(values) for name, values in self._where})
        optional = {
            "sampler": sampler and sampler_to_wire(sampler),
            "where": self._where
            and (shown if len(shown) <= _WHERE_SHOWN else xxhash.xxh3_64_hexdigest(shown.encode())),
            "steps": spec.steps,
            "replacement": spec.replacement,
        }
        self.order |= {name: value for name, value in optional.items() if value}
        self.counts = {"records": len(self._population)}
        self.batch_samples = spec.batch_size
        plan = self._build(sampler)
        if self.batch_samples * self.width > _MAX_RECORDS_IN_BATCH:
            raise UsageError(f"a batch may have {_MAX_RECORDS_IN_BATCH:,} records at most; lower batch_size")
        return FixedSteps(plan, spec.steps) if spec.steps else plan

    def _shuffle(self, length: int, records_each: int = 1) -> ChunkShuffle:
        spec, item_bytes = self.spec, self.served.manifest.mean_record_bytes * records_each
        chunk, window = chunking(length, item_bytes, spec.chunk_bytes, spec.shuffle_window)
        if spec.shuffle:
            self.order |= {"partition": spec.partition, "chunk_records": chunk, "window_records": window}
        return ChunkShuffle(length, spec.shuffle, spec.seed, chunk, window, spec.partition == "pinned")

    def _dealt(self, dealt: samples.Samples) -> Plan:
        spec, self.width = self.spec, dealt.width
        self.counts["samples"] = dealt.length
        self.batch_samples = spec.batch_size if spec.last == "pad" else min(spec.batch_size, dealt.length)
        return DealtPlan(dealt, spec.shape, spec.rank, spec.last, read_ahead=self.reads_shards)

    def _build(self, sampler: Any) -> Plan:
        spec, population = self.spec, self._population
        identities = functools.partial(
            self.served.selector.identities, getattr(sampler, "by", ""), self._where
        )
        deal = Deal(len(population), spec.shape, spec.last)
        match sampler:
            case None:
                order = self._shuffle(len(population))
                self.assignment = None if self._where or spec.replacement or spec.steps else order
                return self._dealt(samples.Items(order, population, replacement=spec.replacement))
            case samplers.Pairs():
                self.added_fields = ("same",)
                options = {"replacement": spec.replacement, "share_draws": sampler.share_draws}
                order = self._shuffle(len(population))
                return self._dealt(
                    samples.Pairs(order, population, identities(), sampler.positive, **options)
                )
            case samplers.Balanced():
                return self._dealt(samples.Balanced(spec.seed, population, identities()))
            case samplers.Weighted():
                weights = self.served.selector.weights(sampler.by, self._where)
                return self._dealt(samples.Weighted(spec.seed, population, weights))
            case samplers.Groups():
                return self._windows(self._groups(sampler.k), sampler.share_draws)
            case samplers.Windows():
                return self._windows(self._sliding(sampler), sampler.share_draws)
            case samplers.PK():
                return structured.PKPlan(sampler.k, spec.seed, population, identities(), deal, spec.rank)
            case samplers.ByGroup():
                groups = identities()
                self.batch_samples = int(groups.sizes.max())
                order = ChunkShuffle(len(groups), spec.shuffle, spec.seed, 1, len(groups))
                each = samples.Items(order, Population(len(groups)), replacement=spec.replacement)
                inner = DealtPlan(each, spec.shape._replace(batch_size=1), spec.rank, spec.last)
                return structured.ByGroupPlan(inner, population, groups)
        if spec.replacement:
            raise UsageError("ProxyWindows repeats its records in its own way; leave out replacement=True")
        self.added_fields = ("local_label", "window", "identities")
        return structured.ProxyWindowsPlan(sampler, spec.seed, population, identities(), deal, spec.rank)

    def _windows(self, windows: samples.WindowStarts, share_draws: bool) -> Plan:
        order = self._shuffle(int(windows.counts.sum()), min(windows.stride, 1 << 20))
        options = {"replacement": self.spec.replacement, "share_draws": share_draws}
        return self._dealt(samples.Windows(order, self._population, windows, **options))

    def _groups(self, k: int) -> samples.WindowStarts:
        starts, lengths = self._population.runs(np.array([0, self._population.records]))
        if len(broken := np.flatnonzero((starts % k) | (lengths % k))):
            start, length = starts[broken[0]], lengths[broken[0]]
            raise UsageError(
                f"Groups({k}) needs whole groups, and the records {start} to {start + length - 1} of "
                f"{self.served.name!r} are not; check k" + (" and where" if self._where else "")
            )
        return samples.WindowStarts(starts, lengths, k, k)

    def _sliding(self, sampler: samplers.Windows) -> samples.WindowStarts:
        """Without sequences, all the records are one."""
        self.picks = {
            self.served.selector.field(name).name: offset for name, offset in (sampler.offsets or {}).items()
        }
        edges = self.served.store.sequence_edges()
        starts, lengths = self._population.runs(
            np.array([0, self._population.records]) if edges is None else edges
        )
        self.counts |= {"sequences": len(lengths), "short_sequences": int((lengths < sampler.length).sum())}
        if lengths.max() < sampler.length:
            raise UsageError(
                f"no sequence of {self.served.name!r} has the {sampler.length} rows of a window; "
                f"the longest has {lengths.max()}"
            )
        return samples.WindowStarts(starts, lengths, sampler.length, sampler.stride)
