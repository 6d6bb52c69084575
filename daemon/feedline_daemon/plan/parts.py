"""Cutting a sequence into parts whose lengths differ by at most one, the longer ones first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Parts(NamedTuple):
    length: int
    number: int

    def start(self, part: int) -> int:
        size, longer = divmod(self.length, self.number)
        return part * size + min(part, longer)

    def size(self, part: int) -> int:
        return self.start(part + 1) - self.start(part)

    def locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part that holds each position, and its offset there."""
        size, longer = divmod(self.length, self.number)
        parts = np.maximum(positions // (size + 1), (positions - longer) // size) if size else positions
        return parts, positions - parts * size - np.minimum(parts, longer)

    def starts(self, parts: np.ndarray) -> np.ndarray:
        size, longer = divmod(self.length, self.number)
        return parts * size + np.minimum(parts, longer)

    def group(self, positions: np.ndarray) -> Iterator[tuple[int, np.ndarray | slice, np.ndarray]]:
        """For each part that holds some of the positions: its number, which they are, and their offsets."""
        first, last = self.locate(np.array([positions.min(), positions.max()]))[0].tolist()
        if first == last:  # as is usual, and sorting would take longer than the rest of a shuffle
            yield first, slice(None), positions - self.start(first)
            return
        parts, offsets = self.locate(positions)
        order = np.argsort(parts, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
            yield int(parts[places[0]]), places, offsets[places]
