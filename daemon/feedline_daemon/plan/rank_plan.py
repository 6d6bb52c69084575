"""One rank's plan: the rows of the batch at any address."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline import StateError, UsageError
from feedline.protocol.address import Address, History, Shape
from feedline_daemon.common.hashing import draw_keys

from .sample_orders import SampleOrder
from .steps import Deal

# Steps are planned many at a time, because numpy's cost for each call outweighs a small batch.
_ROWS_AT_ONCE = 8192
_BLOCKS_KEPT = 3


@dataclass(frozen=True)
class BatchRows:
    # [samples], or [samples, k] where a sample has k records.
    index: np.ndarray
    valid: np.ndarray
    # What each row's random draws are keyed by, besides its record.
    seed: int
    epoch: int
    occurrence: np.ndarray | int = 0
    share_draws: bool = False
    # Records that are needed soon, in the order to read them from disk.
    ahead: np.ndarray | None = None
    # Fields that the sampler adds: with a value for each row, and with one for the whole batch.
    row_extras: dict[str, np.ndarray] = field(default_factory=dict)
    batch_extras: dict[str, Any] = field(default_factory=dict)
    # What the draws are keyed by in place of `index`, where a subset repeats records.
    drawn_as: np.ndarray | None = None
    # The (height, width) that FitBucket gives its images.
    bucket: tuple[int, int] | None = None
    # The rows that these were planned among, and their place there. Keys are worked out for all at once.
    among: "tuple[BatchRows, slice] | None" = None

    def keys(self) -> np.ndarray:
        return self.among[0]._keys[self.among[1]] if self.among else self._keys

    @functools.cached_property
    def _keys(self) -> np.ndarray:
        index = self.index if self.drawn_as is None else self.drawn_as
        index = index[:, :1] if self.share_draws else index
        return np.broadcast_to(draw_keys(self.seed, self.epoch, index, self.occurrence), self.index.shape)


def no_step(samples: int, shape: Shape) -> UsageError:
    return UsageError(
        f'last="drop" leaves no step: {samples} samples do not fill one batch of {shape.batch_size} on '
        f'each of {shape.world_size} ranks; use last="short" or a smaller batch'
    )


def dealt_positions(
    deal: Deal, step: int, rank: int, *, interleaved: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A batch's positions in what remains, and which are valid. Fillers go round its own rows again."""
    if deal.last == "fill":
        return deal.filled(step, rank, interleaved=interleaved)
    start, count = deal.run(step, rank)
    stride = 1
    if interleaved and count:
        stride = deal.shape.world_size // deal.shape.nodes
        start = deal.run(step, rank - rank % stride)[0] + rank % stride
    if count == deal.shape.batch_size:
        return np.arange(start, start + count * stride, stride), np.ones(count, bool)
    rows = np.arange(deal.shape.batch_size if deal.last == "pad" else max(count, 1))
    return start + rows % max(count, 1) * stride, rows < count


class Plan:
    def steps(self, history: History = ()) -> int:
        """Of an epoch with this history. Raises StateError where it cannot go on from that."""
        raise NotImplementedError

    def _rows(self, address: Address) -> BatchRows:
        raise NotImplementedError

    def rows(self, address: Address) -> BatchRows:
        first, end = sum(segment[3] for segment in address.history), self.steps(address.history)
        if not first <= address.step < end:
            raise UsageError(f"step {address.step} is outside this epoch's steps, {first} to {end - 1}")
        return self._rows(address)


def refuse_history(what: str, history: History) -> None:
    if history:
        world_size, nodes, batch_size, _ = history[0]
        raise StateError(
            f"{what} cannot resume within an epoch on another shape; resume with world_size={world_size}, "
            f"nodes={nodes} and batch_size={batch_size}, or start the next epoch with set_epoch()"
        )


def _deal_for(samples: SampleOrder, shape: Shape, last: str, history: History) -> Deal:
    if samples.pinned and any(segment[1] != shape.nodes for segment in history):
        raise StateError(
            'partition="pinned" cannot resume within an epoch on another number of nodes; resume on '
            f"{history[0][1]}, or start the next epoch with set_epoch()"
        )
    return Deal(samples.length, shape, last, history)


class DealtPlan(Plan):
    def __init__(
        self, samples: SampleOrder, shape: Shape, rank: int, last: str, *, read_ahead: bool = False
    ) -> None:
        self._samples = samples
        self._read_ahead = read_ahead
        self._steps_planned = 0
        self._rank = rank
        self._block_steps = max(
            1, min(64, _ROWS_AT_ONCE // shape.batch_size, 2**20 // shape.batch_size // samples.width)
        )
        self._deal = functools.lru_cache(4)(functools.partial(_deal_for, samples, shape, last))
        self._blocks: dict[tuple[int, History, int], list[BatchRows]] = {}
        if not self.steps():
            raise no_step(samples.length, shape)

    def steps(self, history: History = ()) -> int:
        return self._deal(history).steps

    def _rows(self, address: Address) -> BatchRows:
        epoch, history, step = address
        deal = self._deal(history)
        place = (step - deal.first_step) % self._block_steps
        block = (epoch, history, step - place)
        if block not in self._blocks:
            if len(self._blocks) >= _BLOCKS_KEPT:
                del self._blocks[next(iter(self._blocks))]
            steps = range(step - place, min(step - place + self._block_steps, deal.steps))
            self._blocks[block] = self._plan(epoch, deal, steps)
        return self._blocks[block][place]

    def _reads_ahead(self, deal: Deal) -> bool:
        """Data that fits one window is in the page cache after an epoch, unless nodes trade their parts."""
        stays_cached = self._samples.fits_one_window and (deal.shape.nodes == 1 or self._samples.pinned)
        return self._read_ahead and not (stays_cached and self._steps_planned >= deal.steps)

    def lead_in(self, address: Address) -> Iterator[np.ndarray]:
        """In pieces, the records that earlier steps would have read ahead for this one and those after it."""
        deal = self._deal(address.history)
        positions, _ = dealt_positions(deal, address.step, self._rank, interleaved=self._samples.interleaved)
        own_epoch, first = self._start_of(address.epoch, deal)
        return self._samples.lead_in(
            own_epoch, deal.first_nodes, first + int(deal.in_epoch(positions[:1])[0])
        )

    def _start_of(self, epoch: int, deal: Deal) -> tuple[int, int]:
        """The epoch of the samples, and the position in it, at which this one begins."""
        return epoch, 0

    def _plan(self, epoch: int, deal: Deal, steps: range) -> list[BatchRows]:
        samples = self._samples
        dealt = [dealt_positions(deal, step, self._rank, interleaved=samples.interleaved) for step in steps]
        own_epoch, first = self._start_of(epoch, deal)
        positions = first + deal.in_epoch(np.concatenate([positions for positions, _ in dealt]))
        drawn = samples.at(own_epoch, deal.first_nodes, positions)
        ahead = samples.ahead(own_epoch, deal.first_nodes, positions) if self._reads_ahead(deal) else None
        self._steps_planned += len(steps)
        common, all_valid = (samples.seed, epoch), np.concatenate([valid for _, valid in dealt])
        block = BatchRows(drawn.index, all_valid, *common, drawn.occurrence, samples.share_draws)
        planned, start = [], 0
        for _, valid in dealt:
            batch = slice(start, start := start + len(valid))
            occurrence = drawn.occurrence if isinstance(drawn.occurrence, int) else drawn.occurrence[batch]
            planned.append(
                BatchRows(
                    *(drawn.index[batch], valid, *common, occurrence, samples.share_draws),
                    ahead=None if ahead is None else ahead[batch],
                    row_extras={name: values[batch] for name, values in drawn.extras.items()},
                    among=(block, batch),
                )
            )
        return planned


class MixedPlan(DealtPlan):
    """Deals a mixture. All ranks take batches in turn, as on one node, so that no pass overtakes another."""

    def __init__(
        self, samples: SampleOrder, shape: Shape, rank: int, last: str, *, read_ahead: bool = False
    ) -> None:
        super().__init__(samples, shape._replace(nodes=1), rank, last, read_ahead=read_ahead)

    @staticmethod
    def _on_one_node(history: History) -> History:
        return tuple((world_size, 1, batch_size, steps) for world_size, _, batch_size, steps in history)

    def steps(self, history: History = ()) -> int:
        return super().steps(self._on_one_node(history))

    def _rows(self, address: Address) -> BatchRows:
        return super()._rows(address._replace(history=self._on_one_node(address.history)))

    def lead_in(self, address: Address) -> Iterator[np.ndarray]:
        return super().lead_in(address._replace(history=self._on_one_node(address.history)))

    def _start_of(self, epoch: int, deal: Deal) -> tuple[int, int]:
        """A tail that is dropped begins the next epoch."""
        world_size, _, batch_size = deal.history[0][:3] if deal.history else deal.shape
        tail = deal.length % (world_size * batch_size) if deal.last == "drop" else 0
        return divmod(epoch * (deal.length - tail), deal.length)


class CopiesPlan(Plan):
    """For another plan whose population has its copies apart."""

    def __init__(self, inner: Plan, records: int) -> None:
        self._inner, self._records = inner, records

    def steps(self, history: History = ()) -> int:
        return self._inner.steps(history)

    def _rows(self, address: Address) -> BatchRows:
        rows = self._inner.rows(address)
        ahead = None if rows.ahead is None else rows.ahead % self._records
        return replace(rows, index=rows.index % self._records, ahead=ahead, drawn_as=rows.index)


class FixedSteps(Plan):
    """Epochs of a fixed length, which run on through another plan's epochs."""

    def __init__(self, inner: Plan, steps: int) -> None:
        self._inner = inner
        self._steps = steps

    def steps(self, history: History = ()) -> int:
        refuse_history("a stream with steps=", history)
        return self._steps

    def _rows(self, address: Address) -> BatchRows:
        epoch, step = divmod(address.epoch * self._steps + address.step, self._inner.steps())
        return self._inner.rows(Address(epoch, (), step))
