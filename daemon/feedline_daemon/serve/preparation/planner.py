"""From a client's spec to its plan."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash

from feedline import UsageError, samplers
from feedline.protocol.cuts import Split
from feedline.protocol.encoding import Message
from feedline.protocol.spec import Spec
from feedline_daemon.plan import ORDER_VERSION, batch_samplers, sample_orders
from feedline_daemon.plan.buckets import BucketPlan, nearest_buckets
from feedline_daemon.plan.mixture import Mixture
from feedline_daemon.plan.population import Identities, Population
from feedline_daemon.plan.rank_plan import CopiesPlan, DealtPlan, FixedSteps, MixedPlan, Plan
from feedline_daemon.plan.read_ahead import WithLeadIn, WithStepsAhead
from feedline_daemon.plan.shuffle import ChunkShuffle
from feedline_daemon.plan.steps import Deal

from . import item_orders
from .chosen import Chosen, shortened
from .image_sizes import image_sizes, measured_field
from .read_ahead import NEXT_EPOCH_SHARE, RemoteReading
from .selection import Selection, where_key

_MAX_RECORDS_IN_BATCH = 1 << 24
_QUICKLY_PLANNED_RECORDS = 1 << 17
_QUICKLY_MIXED_DATASETS = 8
_BUCKET_STEPS_AHEAD = 4
_CAN_PIN = (type(None), samplers.Groups, samplers.Repeated, samplers.Windows)
_CAN_MIX = _CAN_PIN


@dataclass
class Planner:
    """Builds the plan, and notes on the way what the rest of the stream must know of it."""

    chosen: Chosen
    spec: Spec
    reads_shards: bool = False
    remote: RemoteReading | None = None
    # All that decides which records a batch holds, besides the data, the shape and the sampler.
    order: Message = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    # The most samples in a batch, and the records in each.
    batch_samples: int = 0
    width: int = 1
    added_fields: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    # For a plain stream of all records, the order that says which of them each node reads.
    assignment: ChunkShuffle | None = None
    population: Population = field(init=False)
    # Where the stream goes through its items chunk by chunk, their order.
    item_order: sample_orders.ItemOrder | None = None
    _records_each: int = 1
    _reads_windows: bool = False

    def _check(self) -> None:
        spec, chosen, sampler = self.spec, self.chosen, self.spec.sampler
        if not chosen.records:
            raise UsageError(f"this part of {chosen.served.name!r} has no records")
        strata = [cut.stratify for cut in chosen.choice.cuts if isinstance(cut, Split) and cut.stratify]
        chosen.check_fields([*(spec.where or ()), *strata, getattr(sampler, "by", "")])
        if chosen.choice.weights and (spec.replacement or not isinstance(sampler, _CAN_MIX)):
            what = "replacement=True" if spec.replacement else type(sampler).__name__
            raise UsageError(
                f"{what} decides itself how often a record comes, so it cannot go with weights; "
                "join the datasets with a list"
            )
        if chosen.choice.weights and spec.partition == "pinned":
            raise UsageError('a mix may read any shard, so it cannot have partition="pinned"')
        if spec.partition == "pinned" and (spec.replacement or not isinstance(sampler, _CAN_PIN)):
            what = "replacement=True" if spec.replacement else type(sampler).__name__
            raise UsageError(f'{what} may read any shard, so it cannot have partition="pinned"')

    def plan(self) -> Plan:
        self._check()
        spec, self._served = self.spec, self.chosen.served
        self._selection = Selection(self.chosen.choice.cuts, where := where_key(spec.where))
        self.population = self._served.selector.population(self._selection)
        self.order = {"version": ORDER_VERSION, "shuffle": spec.shuffle, "seed": spec.seed, "last": spec.last}
        optional = {
            "where": where and shortened(repr({name: list(values) for name, values in where})),
            "steps": spec.steps,
            "replacement": spec.replacement,
        }
        self.order |= {name: value for name, value in optional.items() if value} | self.chosen.order
        self.counts = {"records": len(self.population)}
        self.batch_samples = spec.batch_size
        apart = self.population.with_copies_apart
        plan = self._reading_ahead(self._build(spec.sampler, apart or self.population))
        plan = CopiesPlan(plan, apart.records) if apart else plan
        if self.batch_samples * self.width > _MAX_RECORDS_IN_BATCH:
            raise UsageError(f"a batch may have {_MAX_RECORDS_IN_BATCH:,} records at most; lower batch_size")
        return FixedSteps(plan, spec.steps) if spec.steps else plan

    def _reading_ahead(self, plan: Plan) -> Plan:
        if self.remote is None:
            is_scattered = self.reads_shards and isinstance(plan, BucketPlan)
            return WithStepsAhead(plan, _BUCKET_STEPS_AHEAD) if is_scattered else plan
        if self._reads_windows and isinstance(plan, DealtPlan):
            return WithLeadIn(plan)
        return WithStepsAhead(plan, self.remote.lead_steps(self.batch_samples * self.width))

    @property
    def is_slow(self) -> bool:
        """Whether planning one batch could hold up the event loop."""
        window = self.spec.sampler.size if isinstance(self.spec.sampler, samplers.ProxyWindows) else 0
        mixes_many = len(self.chosen.choice.weights) > _QUICKLY_MIXED_DATASETS
        return mixes_many or max(window, self.batch_samples * self.width) > _QUICKLY_PLANNED_RECORDS

    def _item_order(
        self, windows: sample_orders.WindowStarts | None = None, records_each: int = 1
    ) -> sample_orders.ItemOrder:
        """The items are the windows or, without any, the population."""
        chosen, spec, self._records_each = self.chosen, self.spec, records_each
        if chosen.choice.weights:
            # A mix has no cuts of its own, so its members' items follow one another.
            starts = windows.starts if windows else self.population.selected
            edges = chosen.edges
            if starts is not None:
                edges = np.searchsorted(
                    np.searchsorted(edges, starts, side="right") - 1, np.arange(len(edges))
                )
            edges = windows.edges[edges] if windows else edges
            self.item_order = item_orders.mixture(chosen, spec, edges, records_each)
        else:
            length = int(windows.edges[-1]) if windows else len(self.population)
            order = item_orders.chunk_shuffle(chosen, spec, length, records_each)
            self.item_order = replace(order, next_epoch_share=NEXT_EPOCH_SHARE) if self.remote else order
        self.order |= item_orders.for_state(self.item_order, spec)
        return self.item_order

    def _dealt(self, dealt: sample_orders.SampleOrder) -> Plan:
        spec, self.width = self.spec, dealt.width
        self.counts["samples"] = dealt.length
        self.batch_samples = (
            spec.batch_size if spec.last in ("pad", "fill") else min(spec.batch_size, dealt.length)
        )
        kind = MixedPlan if self.chosen.choice.weights else DealtPlan
        self._reads_windows = (
            self.remote.by_windows(self.item_order, self._records_each, self.notes)
            if self.remote
            else self.reads_shards
        )
        return kind(dealt, spec.shape, spec.rank, spec.last, read_ahead=self._reads_windows)

    def _build(self, sampler: Any, population: Population) -> Plan:
        spec, selector, selection = self.spec, self._served.selector, self._selection
        identities = functools.partial(selector.identities, getattr(sampler, "by", ""), selection)
        deal = Deal(len(population), spec.shape, spec.last)
        match sampler:
            case None:
                order = self._item_order()
                is_plain = population.selected is None and not self.chosen.choice.members
                if isinstance(order, ChunkShuffle) and is_plain and not (spec.replacement or spec.steps):
                    self.assignment = order
                return self._dealt(sample_orders.Items(order, population, replacement=spec.replacement))
            case samplers.Pairs():
                self.added_fields = ("same",)
                options = {"replacement": spec.replacement, "share_draws": sampler.share_draws}
                order = self._item_order()
                return self._dealt(
                    sample_orders.PairOrder(order, population, identities(), sampler.positive, **options)
                )
            case samplers.Repeated() if not spec.replacement:
                if isinstance(order := self._item_order(), Mixture):
                    return self._dealt(sample_orders.Items(replace(order, repeats=sampler.n), population))
                return self._dealt(
                    sample_orders.RepeatedOrder(order, population, sampler.n, shuffle=spec.shuffle)
                )
            case samplers.Balanced():
                return self._dealt(sample_orders.BalancedOrder(spec.seed, population, identities()))
            case samplers.Weighted():
                totals = selector.weight_totals(sampler.by, selection)
                return self._dealt(sample_orders.WeightedOrder(spec.seed, population, totals))
            case samplers.Groups():
                groups_of_k = selector.once(("groups", sampler.k, selection), lambda: self._groups(sampler.k))
                return self._windows(groups_of_k, sampler.share_draws)
            case samplers.Windows():
                key = "windows", sampler.length, sampler.stride, selection
                windows = selector.once(key, lambda: self._sliding(sampler))
                short = int((windows.lengths < sampler.length).sum())
                self.counts |= {"sequences": len(windows.lengths), "short_sequences": short}
                return self._windows(windows, sampler.share_draws)
            case samplers.PK():
                return batch_samplers.PKPlan(sampler.k, spec.seed, population, identities(), deal, spec.rank)
            case samplers.Buckets() if not spec.replacement:
                return self._buckets(sampler, population)
            case samplers.ByGroup():
                groups = identities()
                self.batch_samples = int(groups.sizes.max())
                order = ChunkShuffle(len(groups), spec.shuffle, spec.seed, 1, len(groups))
                each = sample_orders.Items(order, Population(len(groups)), replacement=spec.replacement)
                inner = DealtPlan(each, spec.shape._replace(batch_size=1), spec.rank, spec.last)
                return batch_samplers.ByGroupPlan(inner, population, groups)
        if spec.replacement:
            raise UsageError(
                f"{type(sampler).__name__} repeats its records in its own way; leave out replacement=True"
            )
        self.added_fields = ("local_label", "window", "identities")
        return batch_samplers.ProxyWindowsPlan(sampler, spec.seed, population, identities(), deal, spec.rank)

    def _buckets(self, sampler: samplers.Buckets, population: Population) -> Plan:
        spec, name = self.spec, measured_field(self.chosen, self.spec)

        def sort() -> tuple[Identities, str]:
            sizes, selected = image_sizes(self.chosen, name, exif=spec.exif), self.population.selected
            nearest = nearest_buckets(sizes if selected is None else sizes[selected], sampler.sizes)
            return Identities.of(nearest), xxhash.xxh3_64_hexdigest(nearest.astype("<u2").tobytes())

        # A saved state has the digest, since `exif`, `fields` and a mended image all move records.
        key = "buckets", sampler, name, spec.exif, self._selection
        groups, self.order["buckets"] = self._served.selector.once(key, sort)
        self.counts["buckets"] = len(groups)
        if spec.last == "drop" and (lost := int(groups.sizes[groups.sizes < spec.batch_size].sum())):
            self.notes.append(
                f'with last="drop", {lost:,} records of {self._served.name!r} never come, since their '
                'buckets cannot fill a batch; use last="short" or fewer buckets'
            )
        return BucketPlan(sampler.sizes, groups, population, spec)

    def _windows(self, windows: sample_orders.WindowStarts, share_draws: bool) -> Plan:
        order = self._item_order(windows, min(windows.stride, 1 << 20))
        options = {"replacement": self.spec.replacement, "share_draws": share_draws}
        return self._dealt(sample_orders.WindowOrder(order, self.population, windows, **options))

    def _groups(self, k: int) -> sample_orders.WindowStarts:
        starts, lengths = self.population.runs(edges := self.chosen.edges)
        own_starts = starts - edges[np.searchsorted(edges, starts, side="right") - 1]
        if len(broken := np.flatnonzero((own_starts % k) | (lengths % k))):
            served, start = self.chosen.dataset_of(int(starts[broken[0]]))
            last = start + lengths[broken[0]] - 1
            others = " and where" if self._selection.where else ", and subset whole groups"
            raise UsageError(
                f"Groups({k}) needs whole groups, and the records {start} to {last} of "
                f"{served.name!r} are not; check k" + others * (self.population.selected is not None)
            )
        return sample_orders.WindowStarts(starts, lengths, k, k)

    def _sliding(self, sampler: samplers.Windows) -> sample_orders.WindowStarts:
        """Without sequences, all the records are one."""
        edges = self._served.store.sequence_edges()
        starts, lengths = self.population.runs(self.chosen.edges if edges is None else edges)
        if lengths.max() < sampler.length:
            raise UsageError(
                f"no sequence of {self._served.name!r} has the {sampler.length} rows of a window; "
                f"the longest has {lengths.max()}"
            )
        return sample_orders.WindowStarts(starts, lengths, sampler.length, sampler.stride)
