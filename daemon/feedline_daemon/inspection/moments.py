"""Means and deviations of values that arrive in blocks."""

from dataclasses import dataclass

import numpy as np

_NARROW = 16


@dataclass
class Moments:
    """Squares are taken about the mean, and merged by Chan's formula, so a large mean costs no precision."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, block: np.ndarray) -> "Moments":
        """Over the first axis, leaving out NaN and infinity."""
        # numpy sums a long contiguous axis far faster than many short rows.
        values = block.astype(np.float64, order="F" if block[0].size < _NARROW else "C")
        count, missing = np.array(float(len(block))), None
        if block.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
            count, missing = finite.sum(0, np.float64), ~finite
            values[missing] = 0
        mean = values.sum(0) / np.maximum(count, 1)
        values -= mean
        if missing is not None:
            values[missing] = 0
        return cls(count, mean, np.square(values, out=values).sum(0))

    def merge(self, other: "Moments") -> None:
        count, distance = self.count + other.count, other.mean - self.mean
        shift = distance * (other.count / np.maximum(count, 1))
        self.squares = self.squares + other.squares + distance * shift * self.count
        self.count, self.mean = count, self.mean + shift

    def pooled(self, axes_kept: int) -> "Moments":
        """Over all but the last axes."""
        axes = tuple(range(self.mean.ndim - axes_kept))
        counts = np.broadcast_to(self.count, self.mean.shape)
        count = counts.sum(axes)
        mean = (counts * self.mean).sum(axes) / np.maximum(count, 1)
        return Moments(count, mean, (self.squares + counts * (self.mean - mean) ** 2).sum(axes))

    def mean_and_deviation(self) -> tuple[np.ndarray, np.ndarray]:
        """NaN where there was no value."""
        count = np.where(self.count > 0, self.count, np.nan)
        return np.where(self.count > 0, self.mean, np.nan), np.sqrt(self.squares / count)


class FieldMoments:
    """For each element while all values have one shape; else for each channel; else one for all."""

    def __init__(self) -> None:
        self._moments: Moments | None = None
        self._has_one_shape = True

    def add(self, block: np.ndarray) -> None:
        """Values of one shape, stacked."""
        if not block.size:
            return
        if self._moments is None:
            self._moments = Moments.of(block)
            return
        shape = self._moments.mean.shape
        self._has_one_shape &= block.shape[1:] == shape
        if not self._has_one_shape:
            axes_kept = int(bool(shape) and block.shape[-1:] == shape[-1:])
            self._moments = self._moments.pooled(axes_kept)
            block = block.reshape(-1, *self._moments.mean.shape)
        self._moments.merge(Moments.of(block))

    def results(self) -> dict[str, np.ndarray]:
        if (moments := self._moments) is None:
            return {}
        levels = {"": moments.pooled(0)}
        if moments.mean.ndim:
            levels["channel_"] = moments.pooled(1)
            if self._has_one_shape:
                levels["pixel_"] = moments
        return {
            level + name: value
            for level, pooled in levels.items()
            for name, value in zip(("mean", "std"), pooled.mean_and_deviation(), strict=True)
        }
