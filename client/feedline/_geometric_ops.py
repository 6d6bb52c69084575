"""Ops that pad, scale and warp."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import _checks, _op_base
from ._op_base import Op

_MAX_DEGREES = 3600
_MAX_SHEAR_DEGREES = 89
_SCALES = (1e-3, 1e3)


@dataclass(frozen=True)
class Pad(Op):
    """Add a border: one width, (left and right, top and bottom) or (left, top, right, bottom).

    `fill` is the colour, in 0-255, of the "constant" `padding_mode`.
    """

    padding: int | Sequence[int]
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._store(
            padding=_op_base.borders("Pad's padding", self.padding),
            fill=_op_base.fill_color("Pad's fill", self.fill),
            padding_mode=_checks.choice("Pad's padding_mode", self.padding_mode, _op_base.PADDING_MODES),
        )


@dataclass(frozen=True)
class RandomScale(Op):
    """Resize both sides by one factor, drawn evenly from `scale`."""

    scale: Sequence[float] = (0.5, 2.0)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._store(
            scale=_op_base.number_range("RandomScale's scale", self.scale, *_SCALES),
            interpolation=_op_base.filter_name("RandomScale", self.interpolation, self.antialias),
            antialias=True,
        )


@dataclass(frozen=True)
class RandomRotation(Op):
    """Turn anticlockwise by an angle from `degrees`: (low, high), or one number for either way.

    `center` is (x, y). With `expand` the result grows to hold the whole image, and `center` has no effect.
    """

    degrees: float | Sequence[float]
    interpolation: str = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: int | Sequence[int] = 0

    def __post_init__(self) -> None:
        self._store(
            degrees=_op_base.spread("RandomRotation's degrees", self.degrees, 0, -_MAX_DEGREES, _MAX_DEGREES),
            interpolation=_op_base.warp_filter_name("RandomRotation", self.interpolation),
            expand=_checks.flag("RandomRotation's expand", self.expand),
            center=_pair("RandomRotation's center", self.center, -1e6, 1e6),
            fill=_op_base.fill_color("RandomRotation's fill", self.fill),
        )


@dataclass(frozen=True)
class RandomAffine(Op):
    """Shear, turn clockwise and scale about `center`, then shift. The size stays.

    `translate` is the largest shift, as shares of (width, height). `shear` is in degrees: one number
    or (low, high) along x, or (x low, x high, y low, y high).
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: str = "nearest"
    fill: int | Sequence[int] = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        scale = (1, 1) if self.scale is None else self.scale
        self._store(
            degrees=_op_base.spread("RandomAffine's degrees", self.degrees, 0, -_MAX_DEGREES, _MAX_DEGREES),
            translate=_pair("RandomAffine's translate", self.translate, 0, 1) or (0.0, 0.0),
            scale=_op_base.number_range("RandomAffine's scale", scale, *_SCALES),
            shear=_shear_ranges(0 if self.shear is None else self.shear),
            interpolation=_op_base.warp_filter_name("RandomAffine", self.interpolation),
            fill=_op_base.fill_color("RandomAffine's fill", self.fill),
            center=_pair("RandomAffine's center", self.center, -1e6, 1e6),
        )


def _pair(name: str, value: object, low: float, high: float) -> tuple[float, ...] | None:
    if value is None:
        return None
    return tuple(
        _checks.number(name, item, low, high) for item in _op_base.items(name, value, (2,), "(x, y)")
    )


def _shear_ranges(shear: object) -> tuple[float, ...]:
    name, limits = "RandomAffine's shear", (-_MAX_SHEAR_DEGREES, _MAX_SHEAR_DEGREES)
    found = _op_base.items(name, shear, (1, 2, 4), "one number, (low, high), or two such ranges in a row")
    return _op_base.spread(name, found[:2], 0, *limits) + _op_base.spread(name, found[2:] or 0, 0, *limits)
