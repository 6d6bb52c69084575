"""What names a batch within a stream."""

from typing import NamedTuple


class Shape(NamedTuple):
    world_size: int
    nodes: int
    batch_size: int


# The shapes that an epoch already ran on, each as (world size, nodes, batch size, steps taken).
History = tuple[tuple[int, int, int, int], ...]


class Address(NamedTuple):
    """A batch of one stream. `step` counts from the start of the epoch, through its history."""

    epoch: int
    history: History = ()
    step: int = 0
