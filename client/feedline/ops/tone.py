"""Ops that change an image's tones or its sharpness, each with probability `p`."""

from dataclasses import dataclass

from ..protocol import checks
from .base import Op

__all__ = ["RandomAdjustSharpness", "RandomAutocontrast", "RandomEqualize", "RandomInvert", "RandomPosterize"]

_MAX_FACTOR = 1000


class Sometimes(Op):
    p: float

    def __post_init__(self) -> None:
        self._store(p=checks.number(f"{type(self).__name__}'s p", self.p, 0, 1))


@dataclass(frozen=True)
class RandomInvert(Sometimes):
    """With probability `p`, turn each value into 255 minus it."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomEqualize(Sometimes):
    """With probability `p`, flatten each channel's histogram."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomAutocontrast(Sometimes):
    """With probability `p`, stretch each channel to span 0-255."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomPosterize(Sometimes):
    """With probability `p`, keep only the highest `bits` of each value."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(bits=checks.integer("RandomPosterize's bits", self.bits, 0, 8))


@dataclass(frozen=True)
class RandomAdjustSharpness(Sometimes):
    """With probability `p`, smooth the image (a factor of 0), keep it (1) or sharpen it (more)."""

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        name = "RandomAdjustSharpness's sharpness_factor"
        self._store(sharpness_factor=checks.number(name, self.sharpness_factor, 0, _MAX_FACTOR))
