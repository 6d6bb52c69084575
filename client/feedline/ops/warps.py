"""Rotations and other affine maps."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from . import arguments, fills
from .base import Size
from .fills import FillArgument, Filling

__all__ = ["RandomAffine", "RandomRotation"]

_MAX_DEGREES = 3600
_MAX_SHEAR_DEGREES = 89


@dataclass(frozen=True)
class RandomRotation(Filling):
    """Turn anticlockwise by an angle from `degrees`: (low, high), or one number for either way.

    `center` is (x, y). With `expand` the result grows to hold the whole image, and `center` has no effect.
    """

    degrees: float | Sequence[float]
    interpolation: str = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: FillArgument = 0

    def __post_init__(self) -> None:
        self._store(
            degrees=arguments.spread(
                "RandomRotation's degrees", self.degrees, 0, -_MAX_DEGREES, _MAX_DEGREES
            ),
            interpolation=arguments.warp_filter_name("RandomRotation", self.interpolation),
            expand=checks.flag("RandomRotation's expand", self.expand),
            center=_pair("RandomRotation's center", self.center, -1e6, 1e6),
            fill=fills.checked("RandomRotation's fill", self.fill),
        )

    def size_after(self, size: Size) -> Size:
        return None if self.expand else size


@dataclass(frozen=True)
class RandomAffine(Filling):
    """Shear, turn clockwise and scale about `center`, then shift. The size stays.

    `translate` is the largest shift, as shares of (width, height). `shear` is in degrees: one number
    or (low, high) along x, or (x low, x high, y low, y high).
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: str = "nearest"
    fill: FillArgument = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        scale = (1, 1) if self.scale is None else self.scale
        self._store(
            degrees=arguments.spread("RandomAffine's degrees", self.degrees, 0, -_MAX_DEGREES, _MAX_DEGREES),
            translate=_pair("RandomAffine's translate", self.translate, 0, 1) or (0.0, 0.0),
            scale=arguments.number_range("RandomAffine's scale", scale, *arguments.SCALES),
            shear=_shear_ranges(0 if self.shear is None else self.shear),
            interpolation=arguments.warp_filter_name("RandomAffine", self.interpolation),
            fill=fills.checked("RandomAffine's fill", self.fill),
            center=_pair("RandomAffine's center", self.center, -1e6, 1e6),
        )


def _pair(name: str, value: object, low: float, high: float) -> tuple[float, ...] | None:
    if value is None:
        return None
    return tuple(
        checks.number(name, item, low, high) for item in arguments.items(name, value, (2,), "(x, y)")
    )


def _shear_ranges(shear: object) -> tuple[float, ...]:
    name, limits = "RandomAffine's shear", (-_MAX_SHEAR_DEGREES, _MAX_SHEAR_DEGREES)
    found = arguments.items(name, shear, (1, 2, 4), "one number, (low, high), or two such ranges in a row")
    return arguments.spread(name, found[:2], 0, *limits) + arguments.spread(name, found[2:] or 0, 0, *limits)
