"""An epoch's order: permuted chunks, cut into a part for each node, and mixed within shuffle windows."""

from dataclasses import dataclass

import numpy as np

from ..hashing import key_of
from .parts import Parts
from .permutation import permute

DEFAULT_CHUNK_BYTES = 2 << 20
DEFAULT_SHUFFLE_WINDOW = 1024

_CHUNKS, _WINDOWS = 1, 2


def chunking(length: int, item_bytes: int, chunk_bytes: int | None, window: int | None) -> tuple[int, int]:
    """The items in a chunk and in a shuffle window."""
    chunk = max(1, (chunk_bytes or DEFAULT_CHUNK_BYTES) // item_bytes)
    window_items = chunk * (window or DEFAULT_SHUFFLE_WINDOW)
    if chunk_bytes is None:
        # A small dataset gets small chunks, so that each node's part is still a fair sample of it.
        chunk = min(chunk, max(1, length // DEFAULT_SHUFFLE_WINDOW))
    return min(chunk, length), min(window_items, length)


def _through_chunks(positions: np.ndarray, length: int, chunk: int, key: int) -> np.ndarray:
    """The items at these positions once the chunks are permuted. The last chunk may be short."""
    count = -(-length // chunk)
    missing = count * chunk - length
    short_place = int(permute(np.array([count - 1]), count, key, inverse=True)[0])
    past_short = positions >= (short_place + 1) * chunk - missing
    places, offsets = np.divmod(positions + missing * past_short, chunk)
    return permute(places, count, key) * chunk + offsets


@dataclass(frozen=True)
class ChunkShuffle:
    """Maps positions in an epoch to items. Node n's items are the n-th of `nodes` equal parts."""

    length: int
    shuffle: bool
    seed: int
    chunk: int
    window: int
    pinned: bool = False

    def _windows(self, part_size: int) -> Parts:
        # Equal windows, since a small last one would mix few chunks.
        return Parts(part_size, -(-part_size // self.window))

    def in_chunk_order(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray:
        """The order before the windows are mixed, which is the one to read from disk."""
        if not self.shuffle:
            return positions
        key = key_of(self.seed, epoch, _CHUNKS)
        if not self.pinned:
            return _through_chunks(positions, self.length, self.chunk, key)
        parts, items = Parts(self.length, nodes), np.empty_like(positions)
        for node, in_node, offsets in parts.group(positions):
            items[in_node] = parts.start(node) + _through_chunks(
                offsets, parts.size(node), self.chunk, key + node
            )
        return items

    def at(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray:
        if not self.shuffle:
            return positions
        parts, mixed = Parts(self.length, nodes), np.empty_like(positions)
        for node, in_node, offsets in parts.group(positions):
            windows = self._windows(parts.size(node))
            for window, in_window, places in windows.group(offsets):
                key = key_of(self.seed, epoch, _WINDOWS, node, window)
                offsets[in_window] = windows.start(window) + permute(places, windows.size(window), key)
            mixed[in_node] = parts.start(node) + offsets
        return self.in_chunk_order(epoch, nodes, mixed)

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray:
        """The items to read from disk while these positions are served: one window on, in chunk order."""
        parts, items = Parts(self.length, nodes), np.empty_like(positions)
        for node, in_node, offsets in parts.group(positions):
            size = parts.size(node)
            lead = self._windows(size).size(0) if self.shuffle else min(size, 64 * self.chunk)
            wrapped, offsets = np.divmod(offsets + lead, size)
            for later in np.unique(wrapped).tolist():
                mask = wrapped == later
                offsets[mask] = self.in_chunk_order(epoch + later, nodes, parts.start(node) + offsets[mask])
            items[in_node] = offsets
        return items
