"""Ops that keep an image's shape and draw its scale."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op, Size

__all__ = ["RandomResize", "RandomShortestSize", "ScaleJitter"]


class Resampling(Op):
    interpolation: str
    antialias: bool

    def _store_filter(self) -> None:
        name = type(self).__name__
        self._store(
            interpolation=arguments.filter_name(name, self.interpolation),
            antialias=checks.flag(f"{name}'s antialias", self.antialias),
        )

    def size_after(self, size: Size) -> Size:
        return None


@dataclass(frozen=True)
class ScaleJitter(Resampling):
    """Scale the image to fit `target_size`, times a factor drawn evenly from `scale_range`.

    `target_size` is (width, height), as torchvision reads it.
    """

    target_size: int | Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._store(
            target_size=arguments.height_and_width("ScaleJitter's target_size", self.target_size),
            scale_range=arguments.number_range(
                "ScaleJitter's scale_range", self.scale_range, *arguments.SCALES
            ),
        )
        self._store_filter()


@dataclass(frozen=True)
class RandomShortestSize(Resampling):
    """Make the shorter side one of `min_size`, or less where the longer side would pass `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        name, most = "RandomShortestSize's min_size", arguments.MAX_SIDE
        given = tuple(self.min_size[: most + 1]) if isinstance(self.min_size, range) else self.min_size
        sides = arguments.items(name, given, range(1, most + 1), "one integer, or several to draw from")
        self._store(min_size=tuple(checks.integer(name, side, 1, most) for side in sides))
        if self.max_size is not None:
            self._store(max_size=checks.integer("RandomShortestSize's max_size", self.max_size, 1, most))
        self._store_filter()


@dataclass(frozen=True)
class RandomResize(Resampling):
    """Make the shorter side a number drawn evenly from `min_size` up to, but not including, `max_size`."""

    min_size: int
    max_size: int
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._store(
            min_size=checks.integer("RandomResize's min_size", self.min_size, 1, arguments.MAX_SIDE),
            max_size=checks.integer("RandomResize's max_size", self.max_size, 1, arguments.MAX_SIDE),
        )
        if self.max_size <= self.min_size:
            raise UsageError(
                f"RandomResize's max_size must be above its min_size {self.min_size}, not {self.max_size}; "
                f"for one size, use Resize({self.min_size})"
            )
        self._store_filter()
