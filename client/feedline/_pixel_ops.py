"""Ops that change the values of pixels and leave them in place."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import _checks, _op_base
from ._errors import UsageError
from ._op_base import FinalOp, Op

_MAX_FACTOR = 1000
_MAX_BLUR_SIDE = 1023
_MAX_HOLES = 64
_FLOAT16_MAX = 65504


@dataclass(frozen=True)
class ColorJitter(Op):
    """Change brightness, contrast, saturation and hue, in a random order.

    Each is (low, high), or one distance to either side of no change. The first three are factors.
    `hue` is a share of the colour circle, at most 0.5.
    """

    brightness: float | Sequence[float] | None = None
    contrast: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    hue: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        factor = (1.0, 0.0, _MAX_FACTOR)
        limits = {"brightness": factor, "contrast": factor, "saturation": factor, "hue": (0.0, -0.5, 0.5)}
        for name, limit in limits.items():
            given = 0 if getattr(self, name) is None else getattr(self, name)
            self._store(**{name: _op_base.spread(f"ColorJitter's {name}", given, *limit)})


@dataclass(frozen=True)
class RandomGrayscale(Op):
    """With probability `p`, put the luma in all three channels."""

    p: float = 0.1

    def __post_init__(self) -> None:
        self._store(p=_checks.number("RandomGrayscale's p", self.p, 0, 1))


@dataclass(frozen=True)
class GaussianBlur(Op):
    """Blur with a deviation drawn from `sigma`. `kernel_size` is one odd integer, or (width, height)."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        name = "GaussianBlur's kernel_size"
        found = _op_base.items(name, self.kernel_size, (1, 2), "one integer or (width, height)")
        sides = tuple(_checks.integer(name, side, 1, _MAX_BLUR_SIDE) for side in (found[0], found[-1]))
        if not all(side % 2 for side in sides):
            raise UsageError(f"{name} must be odd, not {self.kernel_size}")
        name = "GaussianBlur's sigma"
        sigma = _op_base.items(name, self.sigma, (1, 2), "one number or a pair (low, high)")
        self._store(kernel_size=sides, sigma=_op_base.number_range(name, (sigma[0], sigma[-1]), 1e-6, 1e6))


@dataclass(frozen=True)
class GaussianNoise(Op):
    """Add normal noise to every value. `mean` and `sigma` are in 0-1 units.

    Without `clip`, values wrap around at 0 and 255.
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        self._store(
            mean=_checks.number("GaussianNoise's mean, in 0-1 units,", self.mean, -1, 1),
            sigma=_checks.number("GaussianNoise's sigma, in 0-1 units,", self.sigma, 0, 1),
            clip=_checks.flag("GaussianNoise's clip", self.clip),
        )


@dataclass(frozen=True)
class RandomErasing(Op):
    """With probability `p`, overwrite a share `scale` of the area, with height / width in `ratio`.

    `value` is one number, three, or "random". It is in levels of 0-255 before Normalize or Standardize,
    and in their units after. After ten tries that do not fit, nothing is erased. `inplace` has no effect.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        _checks.flag("RandomErasing's inplace", self.inplace)
        self._store(
            p=_checks.number("RandomErasing's p", self.p, 0, 1),
            scale=_op_base.number_range("RandomErasing's scale", self.scale, 0, 1),
            ratio=_op_base.number_range("RandomErasing's ratio", self.ratio, 1e-6, 1e6),
            value=_erased_value("RandomErasing's value", self.value),
            inplace=False,
        )


@dataclass(frozen=True)
class Cutout(Op):
    """With probability `p`, overwrite `holes` boxes of `size`, each centred on a random pixel.

    A box may reach past the edge. `value` is as for RandomErasing.
    """

    size: int | Sequence[int]
    holes: int = 1
    value: float | Sequence[float] | str = 0
    p: float = 1.0

    def __post_init__(self) -> None:
        self._store(
            size=_op_base.height_and_width("Cutout's size", self.size),
            holes=_checks.integer("Cutout's holes", self.holes, 1, _MAX_HOLES),
            value=_erased_value("Cutout's value", self.value),
            p=_checks.number("Cutout's p", self.p, 0, 1),
        )


@dataclass(frozen=True)
class Standardize(FinalOp):
    """Give each image zero mean and unit deviation over all its channels, as float32.

    A flat image becomes zeros. Only flips, RandomErasing and Cutout may follow.
    """


def _erased_value(name: str, value: object) -> tuple[float, ...] | str:
    if isinstance(value, str):
        return _checks.choice(f"{name}, if not numbers,", value, ("random",))
    found = _op_base.per_channel(name, value)
    return tuple(_checks.number(name, item, -_FLOAT16_MAX, _FLOAT16_MAX) for item in found)
