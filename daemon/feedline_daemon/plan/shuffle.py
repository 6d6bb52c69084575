"""An epoch's order: permuted chunks, cut into a part for each node, and mixed within shuffle windows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feedline_daemon.common.hashing import key_of

from .parts import Parts
from .permutation import permute

# A chunk's bytes and a window's chunks, for each kind of source. "full" has its own only if neither is given.
DEFAULTS = {"coarse": (2 << 20, 1024), "fine": (512 << 10, 4096), "full": (512 << 10, 4096)}

_CHUNKS, _WINDOWS = 1, 2
LEAD_IN_PIECE = 1 << 16


def chunking(
    length: int, item_bytes: int, chunk_bytes: int | None, window: int | None, default: str = "coarse"
) -> tuple[int, int]:
    """The items in a chunk and in a shuffle window."""
    if default == "full" and chunk_bytes is None and window is None:
        return 1, length
    usual_bytes, usual_window = DEFAULTS[default]
    chunk = max(1, (chunk_bytes or usual_bytes) // item_bytes)
    window_items = chunk * (window or usual_window)
    if chunk_bytes is None:
        # A small dataset gets small chunks, so that each node's part is still a fair sample of it.
        chunk = min(chunk, max(1, length // usual_window))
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
    # Where chunk order saves the disk nothing: how far on the positions lie that are to be read ahead.
    lead: int = 0
    # Whether the items are too many to stay in the page cache, though one window holds them.
    is_large: bool = False
    # The share of a node's part of the next epoch that may be read ahead in this one.
    next_epoch_share: float = 1.0

    @property
    def fits_one_window(self) -> bool:
        return self.length <= self.window and not self.is_large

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

    def _distance_ahead(self, part_size: int) -> int:
        in_chunks = self._windows(part_size).size(0) if self.shuffle else min(part_size, 64 * self.chunk)
        return min(self.lead, part_size) or in_chunks

    def items_held(self, nodes: int) -> int:
        """The most that a node has read ahead and still needs, with the rest of their chunks."""
        size = Parts(self.length, nodes).size(0)
        return min(size, 2 * self._distance_ahead(size))

    def lead_in(self, epoch: int, nodes: int, position: int) -> Iterator[np.ndarray]:
        """In pieces and in chunk order, what `ahead` would have given before a stream that begins here."""
        parts = Parts(self.length, nodes)
        node, offset = (int(each[0]) for each in parts.locate(np.array([position])))
        size = parts.size(node)
        windows, stop = self._windows(size), min(offset + self._distance_ahead(size), size)
        start = windows.start(int(windows.locate(np.array([offset]))[0][0])) if self.shuffle else offset
        for first in range(start, stop, LEAD_IN_PIECE):
            offsets = np.arange(first, min(first + LEAD_IN_PIECE, stop))
            yield self.in_chunk_order(epoch, nodes, parts.start(node) + offsets)

    def ahead(self, epoch: int, nodes: int, positions: np.ndarray) -> np.ndarray:
        """The items to read from disk while these positions are served: one window on, in chunk order.

        With a `lead`, they are simply those that come that much later.
        """
        parts, items = Parts(self.length, nodes), np.empty_like(positions)
        order = self.at if self.lead else self.in_chunk_order
        for node, in_node, offsets in parts.group(positions):
            size = parts.size(node)
            last = size - 1 + int(size * self.next_epoch_share)
            wrapped, offsets = np.divmod(np.minimum(offsets + self._distance_ahead(size), last), size)
            for later in np.unique(wrapped).tolist():
                mask = wrapped == later
                offsets[mask] = order(epoch + later, nodes, parts.start(node) + offsets[mask])
            items[in_node] = offsets
        return items
