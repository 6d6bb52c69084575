"""Batches whose images have about one aspect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline import UsageError
from feedline.protocol.address import Address, History
from feedline.protocol.spec import Spec
from feedline_daemon.common.hashing import key_of

from .permutation import permute
from .population import Identities, Population
from .rank_plan import BatchRows, Plan, refuse_history

_STEPS, _MEMBERS, _LEFTOVERS = 32, 33, 34


def nearest_buckets(sizes: np.ndarray, buckets: Sequence[Sequence[int]]) -> np.ndarray:
    """For each (height, width), the bucket whose aspect differs by the least factor.

    Among equals it is the nearest in area, and then the first. No logarithm is taken, whose last bit could
    differ between machines.
    """
    distinct, places = np.unique(np.maximum(sizes, 1).astype(np.int64) @ [1 << 32, 1], return_inverse=True)
    heights, widths = (side.astype(np.float64) for side in np.divmod(distinct, 1 << 32))
    nearest = np.zeros(len(distinct), np.int64)
    least_aspect, least_area = np.full((2, len(distinct)), np.inf)
    for number, (height, width) in enumerate(buckets):
        aspect, area = _factor(heights * width, widths * height), _factor(heights * widths, height * width)
        better = (aspect < least_aspect) | ((aspect == least_aspect) & (area < least_area))
        nearest[better], least_aspect[better], least_area[better] = number, aspect[better], area[better]
    return nearest[places]


def _factor(one: np.ndarray, other: np.ndarray | int) -> np.ndarray:
    return np.maximum(one, other) / np.minimum(one, other)


class _Run(NamedTuple):
    """A batch, as positions in its bucket's order. With a length of 0, it is one filler."""

    group: int
    start: int
    length: int


class BucketPlan(Plan):
    """Most steps give all ranks one bucket. So does a bucket's last, where it has a record for each rank.

    The other leftovers are cut into batches, which share a few mixed steps. `groups` has the members of each
    bucket that has any.
    """

    def __init__(
        self,
        buckets: Sequence[Sequence[int]],
        groups: Identities,
        population: Population,
        spec: Spec,
    ) -> None:
        self._buckets, self._groups, self._population = buckets, groups, population
        self._spec = spec
        world_size, batch_size, drops = spec.world_size, spec.batch_size, spec.last == "drop"
        full, left = np.divmod(groups.sizes, world_size * batch_size)
        has_short_step = (left >= world_size) & (not drops)
        # Group n has the steps from edges[n] up to edges[n + 1]. The mixed steps follow them all.
        self._edges = np.append(0, np.cumsum(full + has_short_step))
        self._leftovers = [
            _Run(group, start, min(batch_size, size - start))
            for group, size in enumerate(groups.sizes.tolist())
            if not has_short_step[group]
            for start in range(size - int(left[group]), size, batch_size)
            if not drops or size - start >= batch_size
        ]
        mixed, rest = divmod(len(self._leftovers), world_size)
        self._steps = int(self._edges[-1]) + mixed + (rest > 0 and not drops)
        if not self._steps:
            raise UsageError(
                f'last="drop" leaves no step: the buckets do not fill a batch of {batch_size} for each of '
                f'{world_size} ranks; use last="short", fewer buckets or a smaller batch'
            )

    def steps(self, history: History = ()) -> int:
        refuse_history("Buckets", history)
        return self._steps

    def _shuffled(self, positions: np.ndarray, length: int, epoch: int, *purpose: int) -> np.ndarray:
        spec = self._spec
        return permute(positions, length, key_of(spec.seed, epoch, *purpose)) if spec.shuffle else positions

    def _run(self, epoch: int, step: int) -> _Run:
        world_size, rank, batch_size = self._spec.world_size, self._spec.rank, self._spec.batch_size
        number = int(self._shuffled(np.array([step]), self._steps, epoch, _STEPS)[0])
        if number >= self._edges[-1]:
            place, count = (number - int(self._edges[-1])) * world_size + rank, len(self._leftovers)
            run = self._leftovers[self._shuffled(np.array([place % count]), count, epoch, _LEFTOVERS)[0]]
            return run if place < count else run._replace(length=0)
        group = int(np.searchsorted(self._edges, number, side="right")) - 1
        start = (number - int(self._edges[group])) * world_size * batch_size
        share, more = divmod(min(int(self._groups.sizes[group]) - start, world_size * batch_size), world_size)
        return _Run(group, start + rank * share + min(rank, more), share + (rank < more))

    def _rows(self, address: Address) -> BatchRows:
        epoch, _, step = address
        spec, groups, (group, start, length) = self._spec, self._groups, self._run(epoch, step)
        rows = np.arange(spec.batch_size if spec.last in ("pad", "fill") else max(length, 1))
        size = int(groups.sizes[group])
        positions = (start + rows) % size if spec.last == "fill" else start + rows % max(length, 1)
        members = groups.members[
            groups.starts[group] + self._shuffled(positions, size, epoch, _MEMBERS, group)
        ]
        height, width = self._buckets[groups.values[group]]
        return BatchRows(
            self._population.records_of(members), rows < length, spec.seed, epoch, bucket=(height, width)
        )
