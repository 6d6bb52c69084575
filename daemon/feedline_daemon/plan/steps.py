"""Dealing an epoch's positions to steps and ranks, after any history of other shapes."""

import functools
from dataclasses import dataclass

import numpy as np

from feedline import StateError
from feedline.protocol.address import History, Shape

from .parts import Parts


@dataclass(frozen=True)
class Deal:
    """What is left of an epoch is cut into a part for each node, whose ranks take batches in turn."""

    length: int
    shape: Shape
    last: str
    history: History = ()

    def __post_init__(self) -> None:
        remaining = self.length
        for world_size, nodes, batch_size, steps in self.history:
            remaining -= world_size * batch_size * steps
            if world_size % nodes or remaining <= 0:
                raise StateError(
                    f"the state's history {list(self.history)} does not fit an epoch of this data"
                )

    @functools.cached_property
    def first_nodes(self) -> int:
        """The number of nodes that the epoch's order was made for."""
        return self.history[0][1] if self.history else self.shape.nodes

    @functools.cached_property
    def first_step(self) -> int:
        return sum(segment[3] for segment in self.history)

    @functools.cached_property
    def remaining(self) -> int:
        return self.length - sum(world * batch * steps for world, _, batch, steps in self.history)

    @functools.cached_property
    def steps(self) -> int:
        """Of the whole epoch, its history included."""
        full, tail = divmod(self.remaining, self.shape.world_size * self.shape.batch_size)
        return self.first_step + full + (tail > 0 and self.last != "drop")

    def run(self, step: int, rank: int) -> tuple[int, int]:
        """A rank's batch, as a start and a count in what remains. The tail is spread over a node's ranks."""
        world_size, nodes, batch_size = self.shape
        node_ranks = world_size // nodes
        node, local_rank = divmod(rank, node_ranks)
        parts = Parts(self.remaining, nodes)
        taken = (step - self.first_step) * node_ranks * batch_size
        if step < self.steps - 1:  # only the last step can be short
            return parts.start(node) + taken + local_rank * batch_size, batch_size
        shares = Parts(min(node_ranks * batch_size, parts.size(node) - taken), node_ranks)
        if count := shares.size(local_rank):
            return parts.start(node) + taken + shares.start(local_rank), count
        # Nothing is left for this rank. Its filler is a record that its node reads anyway.
        return max(parts.start(node + 1) - 1, 0), 0

    def filled(self, step: int, rank: int, *, interleaved: bool) -> tuple[np.ndarray, np.ndarray]:
        """A rank's batch as positions, and which are valid, where a node's part begins again as filler."""
        world_size, nodes, batch_size = self.shape
        node_ranks = world_size // nodes
        node, local_rank = divmod(rank, node_ranks)
        parts, rows = Parts(self.remaining, nodes), np.arange(batch_size)
        offsets = rows * node_ranks + local_rank if interleaved else rows + local_rank * batch_size
        offsets += (step - self.first_step) * node_ranks * batch_size
        positions = parts.start(node) + offsets % max(parts.size(node), 1)
        return np.minimum(positions, self.remaining - 1), offsets < parts.size(node)

    def in_epoch(self, positions: np.ndarray) -> np.ndarray:
        """From positions in what remains to positions in the whole epoch."""
        remaining = self.remaining
        for world_size, nodes, batch_size, steps in reversed(self.history):
            taken = world_size // nodes * batch_size * steps
            parts, offsets = Parts(remaining, nodes).locate(positions)
            remaining += taken * nodes
            positions = Parts(remaining, nodes).starts(parts) + taken + offsets
        return positions
