"""Which records each node reads in an epoch, as runs."""

import numpy as np

from .parts import Parts
from .shuffle import ChunkShuffle


def runs_of_node(order: ChunkShuffle, epoch: int, nodes: int, node: int) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops, in stored order. Found by asking the order itself where each of its chunks lies."""
    parts = Parts(order.length, nodes)
    first, end = parts.start(node), parts.start(node + 1)
    if order.pinned or not order.shuffle or first == end:
        return np.array([first][: end - first], np.int64), np.array([end][: end - first], np.int64)
    # A chunk begins at a multiple of the chunk length, or that much earlier once the short chunk has passed.
    multiples = np.arange(first // order.chunk, end // order.chunk + 2) * order.chunk
    edges = np.unique(np.concatenate([multiples, multiples - -order.length % order.chunk]).clip(first, end))
    starts = order.in_chunk_order(epoch, nodes, edges[:-1])
    stops, stored = starts + np.diff(edges), np.argsort(starts)
    return starts[stored], stops[stored]
