"""One rank's plan: the rows of the batch at any address."""

from dataclasses import dataclass

import numpy as np

from feedline import StateError, UsageError
from feedline._answers import Address, History, Shape

from ..hashing import derive, key_of
from .shuffle import ChunkShuffle
from .steps import Deal

_DRAWS = 3
# Steps are planned many at a time, because numpy's cost for each call outweighs a small batch.
_ROWS_AT_ONCE = 8192
_BLOCKS_KEPT = 3


@dataclass(frozen=True)
class Rows:
    index: np.ndarray
    # The source of every random draw for each row.
    keys: np.ndarray
    valid: np.ndarray
    # Records that are needed soon, in the order to read them from disk.
    ahead: np.ndarray


def draw_keys(seed: int, epoch: int, index: np.ndarray, occurrence: np.ndarray | int = 0) -> np.ndarray:
    return derive(derive(key_of(seed, epoch, _DRAWS), index), occurrence)


class Plan:
    def __init__(self, order: ChunkShuffle, shape: Shape, rank: int, last: str) -> None:
        self._order = order
        self._shape = shape
        self._rank = rank
        self._last = last
        self._block_steps = max(1, min(64, _ROWS_AT_ONCE // shape.batch_size))
        self._blocks: dict[tuple[int, History, int], list[Rows]] = {}
        if not self.steps():
            raise UsageError(
                f'last="drop" leaves no step: {order.length} samples do not fill one batch of '
                f'{shape.batch_size} on each of {shape.world_size} ranks; use last="short" or a smaller batch'
            )

    def _deal(self, history: History) -> Deal:
        if self._order.pinned and any(segment[1] != self._shape.nodes for segment in history):
            raise StateError(
                'partition="pinned" cannot resume within an epoch on another number of nodes; resume on '
                f"{history[0][1]}, or start the next epoch with set_epoch()"
            )
        return Deal(self._order.length, self._shape, self._last, history)

    def steps(self, history: History = ()) -> int:
        return self._deal(history).steps

    def rows(self, address: Address) -> Rows:
        epoch, history, step = address
        deal = self._deal(history)
        if not deal.first_step <= step < deal.steps:
            raise UsageError(
                f"step {step} is outside this epoch's steps, {deal.first_step} to {deal.steps - 1}"
            )
        place = (step - deal.first_step) % self._block_steps
        block = (epoch, history, step - place)
        if block not in self._blocks:
            if len(self._blocks) >= _BLOCKS_KEPT:
                del self._blocks[next(iter(self._blocks))]
            steps = range(step - place, min(step - place + self._block_steps, deal.steps))
            self._blocks[block] = self._plan(epoch, deal, steps)
        return self._blocks[block][place]

    def _plan(self, epoch: int, deal: Deal, steps: range) -> list[Rows]:
        runs = [deal.run(step, self._rank) for step in steps]
        offsets = [np.arange(self._shape.batch_size if self._last == "pad" else max(n, 1)) for _, n in runs]
        # Fillers go round the batch's own rows again, with the same draws, so they are copies.
        dealt = [start + rows % max(count, 1) for (start, count), rows in zip(runs, offsets, strict=True)]
        positions = deal.in_epoch(np.concatenate(dealt))
        index = self._order.at(epoch, deal.first_nodes, positions)
        keys = draw_keys(self._order.seed, epoch, index)
        ahead = self._order.ahead(epoch, deal.first_nodes, positions)
        planned, start = [], 0
        for (_, count), rows in zip(runs, offsets, strict=True):
            batch = slice(start, start := start + len(rows))
            planned.append(Rows(index[batch], keys[batch], rows < count, ahead[batch]))
        return planned
