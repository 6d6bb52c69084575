"""The boxes and keypoints of all rows, each in one array that moves as soon as an op is recorded."""

from collections.abc import Sequence

import numpy as np

from .moves import Move, as_points
from .warp import Warp

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]


class _Objects:
    def __init__(self, values: Sequence[np.ndarray]) -> None:
        counts = list(map(len, values))
        self._values = np.ascontiguousarray(np.concatenate(values, dtype=np.float32))
        self._rows = np.arange(len(values)).repeat(counts)
        self._edges = np.cumsum([0, *counts]).tolist()

    def _span(self, row: int) -> slice:
        return slice(self._edges[row], self._edges[row + 1])


class Boxes(_Objects):
    def move(self, move: Move) -> None:
        rows, boxes = self._rows, self._values.reshape(-1, 2, 2)
        # Two corners say all, unless the box is turned.
        corners = move.points(self._values[:, _CORNERS] if isinstance(move, Warp) else boxes, rows, 0)
        if move.cuts:
            corners = np.minimum(np.maximum(corners, 0), as_points(move.after, rows))
        moved = np.sort(corners, axis=1)[:, :: corners.shape[1] - 1]
        np.copyto(boxes, moved, where=move.rows[rows, None, None])

    turn = move

    def of(self, row: int) -> np.ndarray:
        """A view."""
        return self._values[self._span(row)]


class Keypoints(_Objects):
    """`mirror_order` is that of an object's points in a mirror image, if it is known."""

    def __init__(self, values: Sequence[np.ndarray], mirror_order: list[int] | None) -> None:
        super().__init__(values)
        self._mirror_order = mirror_order
        self._mirrored = np.zeros(len(values), bool)
        # A point without a label has no place, so it keeps the numbers that it came with.
        self._labelled = self._values[..., 2:] != 0

    def move(self, move: Move) -> None:
        self._mirrored ^= move.mirrored
        moving = move.rows[self._rows]
        rows, values = self._rows[moving], self._values[moving]
        points = move.points(values[..., :2], rows, 1)
        inside = ((points >= 0) & (points < as_points(move.after, rows))).all(axis=2, keepdims=True)
        moved = np.concatenate([points, np.where(inside, values[..., 2:], 0)], axis=2)
        self._values[moving] = np.where(self._labelled[moving], moved, values)

    def turn(self, move: Move) -> None:
        """To the image's other orientation. No point leaves the image."""
        self._mirrored ^= move.mirrored
        points = self._values[..., :2]
        moving = move.rows[self._rows, None, None] & self._labelled
        np.copyto(points, move.points(points.copy(), self._rows, 0), where=moving)

    @property
    def unordered_rows(self) -> np.ndarray:
        """Those that are mirrored, while the order is unknown."""
        return self._mirrored & (self._mirror_order is None)

    def of(self, row: int) -> np.ndarray:
        values = self._values[self._span(row)]
        return values[:, self._mirror_order] if self._mirrored[row] and self._mirror_order else values
