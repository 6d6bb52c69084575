"""Image ops for `transform=`, with torchvision's names, arguments, defaults and rounding.

An op is an immutable declaration; the daemon runs it. Ops see RGB, and sizes are (height, width).
"""

from collections.abc import Sequence
from dataclasses import dataclass

from . import _checks, _op_base
from ._errors import UsageError
from ._field_ops import Captions, Custom, FixLength, Whiten
from ._geometric_ops import Pad, RandomAffine, RandomRotation, RandomScale
from ._op_base import FinalOp, Op
from ._pixel_ops import (
    ColorJitter,
    Cutout,
    GaussianBlur,
    GaussianNoise,
    RandomErasing,
    RandomGrayscale,
    Standardize,
)
from ._policy_ops import RandAugment, RandomApply, TrivialAugmentWide

__all__ = [
    "Captions",
    "CenterCrop",
    "ColorJitter",
    "Custom",
    "Cutout",
    "FixLength",
    "GaussianBlur",
    "GaussianNoise",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomScale",
    "RandomVerticalFlip",
    "Resize",
    "Standardize",
    "TrivialAugmentWide",
    "Whiten",
]


@dataclass(frozen=True)
class RandomResizedCrop(Op):
    """Crop a random share `scale` of the area, with width / height in `ratio`, and resize it to `size`.

    After ten tries that do not fit, it takes the largest central crop within `ratio`.
    """

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        ratio = _op_base.positive_range("RandomResizedCrop's ratio", self.ratio)
        _checks.number("RandomResizedCrop's ratio", ratio[0], 1e-6, 1e6)
        self._store(
            size=_op_base.height_and_width("RandomResizedCrop's size", self.size),
            scale=_op_base.positive_range("RandomResizedCrop's scale", self.scale),
            ratio=ratio,
            interpolation=_op_base.filter_name("RandomResizedCrop", self.interpolation, self.antialias),
            antialias=True,
        )


@dataclass(frozen=True)
class Resize(Op):
    """Resize to (height, width), or keep the shape and make the shorter side one integer `size`.

    `max_size` caps the longer side. With `size=None` the longer side becomes `max_size`.
    """

    size: int | Sequence[int] | None
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        if self.size is None and self.max_size is None:
            raise UsageError("Resize needs a size, or size=None with a max_size for the longer side")
        sides = () if self.size is None else _op_base.sides("Resize's size", self.size)
        if self.max_size is not None:
            if len(sides) == 2:
                raise UsageError(f"Resize's size {sides} fixes both sides: leave out max_size")
            max_size = _checks.integer("Resize's max_size", self.max_size, 1, _op_base.MAX_SIDE)
            if sides and max_size <= sides[0]:
                raise UsageError(
                    f"Resize's max_size must be above its size {sides[0]}, not {max_size}; "
                    f"to set the longer side, use Resize(None, max_size={max_size})"
                )
            self._store(max_size=max_size)
        self._store(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=_op_base.filter_name("Resize", self.interpolation, self.antialias),
            antialias=True,
        )


@dataclass(frozen=True)
class CenterCrop(Op):
    """Crop the middle. An image smaller than `size` is padded with black."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._store(size=_op_base.height_and_width("CenterCrop's size", self.size))


@dataclass(frozen=True)
class RandomCrop(Op):
    """Pad by `padding`, then crop at a random place.

    An image that is still too small is an error, unless `pad_if_needed` is set.
    `fill` is the colour, in 0-255, of the "constant" `padding_mode`.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._store(
            size=_op_base.height_and_width("RandomCrop's size", self.size),
            padding=_op_base.borders("RandomCrop's padding", self.padding),
            pad_if_needed=_checks.flag("RandomCrop's pad_if_needed", self.pad_if_needed),
            fill=_op_base.fill_color("RandomCrop's fill", self.fill),
            padding_mode=_checks.choice(
                "RandomCrop's padding_mode", self.padding_mode, _op_base.PADDING_MODES
            ),
        )


@dataclass(frozen=True)
class RandomHorizontalFlip(Op):
    """Mirror left and right with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(p=_checks.number("RandomHorizontalFlip's p", self.p, 0, 1))


@dataclass(frozen=True)
class RandomVerticalFlip(Op):
    """Mirror top and bottom with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(p=_checks.number("RandomVerticalFlip's p", self.p, 0, 1))


@dataclass(frozen=True)
class Normalize(FinalOp):
    """Turn each uint8 value into `(value / 255 - mean) / std`, as float32 or float16.

    `mean` and `std` are in 0-1 units and in RGB order, whatever the stream's `color`.
    Only flips, RandomErasing and Cutout may follow. `inplace` has no effect.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False
    dtype: object = "float32"

    def __post_init__(self) -> None:
        _checks.flag("Normalize's inplace", self.inplace)
        self._store(
            mean=_unit_values("mean", self.mean, 0),
            std=_unit_values("std", self.std, 1e-6),
            inplace=False,
            dtype=_checks.choice("Normalize's dtype", _dtype_name(self.dtype), ("float32", "float16")),
        )


def _unit_values(name: str, given: object, low: float) -> tuple[float, ...]:
    name = f"Normalize's {name}"
    values = tuple(_checks.number(name, value, low) for value in _op_base.per_channel(name, given))
    if max(values) > 1:
        raise UsageError(f"{name} is in 0-1 units, so {values} is too large: divide it by 255")
    return values


def _dtype_name(dtype: object) -> object:
    """Accept numpy's and torch's spellings without importing torch."""
    if type(dtype).__module__.startswith(("numpy", "torch")):
        return str(dtype).removeprefix("torch.")
    return dtype.__name__ if isinstance(dtype, type) else dtype
