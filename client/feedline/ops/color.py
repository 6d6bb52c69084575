"""Ops that change the values of pixels and leave them in place."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op

__all__ = [
    "ColorJitter",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "PillowBlur",
    "RandomGrayscale",
    "RandomPhotometricDistort",
    "RandomSolarize",
]

_MAX_FACTOR = 1000
_MAX_BLUR_SIDE = 1023
_MAX_BLUR_RADIUS = 1000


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
            self._store(**{name: arguments.spread(f"ColorJitter's {name}", given, *limit)})


@dataclass(frozen=True)
class RandomPhotometricDistort(Op):
    """SSD's changes of colour, each made with probability `p`. The ranges are ColorJitter's.

    Brightness comes first, then saturation and hue, with contrast before or after those two.
    Last, the channels are shuffled.
    """

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    def __post_init__(self) -> None:
        factor = (0.0, _MAX_FACTOR)
        limits = {"brightness": factor, "contrast": factor, "saturation": factor, "hue": (-0.5, 0.5)}
        for name, limit in limits.items():
            ends = arguments.number_range(f"RandomPhotometricDistort's {name}", getattr(self, name), *limit)
            self._store(**{name: ends})
        self._store(p=checks.number("RandomPhotometricDistort's p", self.p, 0, 1))


@dataclass(frozen=True)
class RandomGrayscale(Op):
    """With probability `p`, put the luma in all three channels."""

    p: float = 0.1

    def __post_init__(self) -> None:
        self._store(p=checks.number("RandomGrayscale's p", self.p, 0, 1))


@dataclass(frozen=True)
class Grayscale(Op):
    """Keep the luma, in 1 channel or in 3 equal ones."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        name = "Grayscale's num_output_channels"
        self._store(num_output_channels=checks.integer(name, self.num_output_channels, 1, 3))
        if self.num_output_channels == 2:
            raise UsageError(f"{name} must be 1 or 3, not 2")

    @property
    def leaves_one_channel(self) -> bool:
        return self.num_output_channels == 1

    def check_pixels(self, *, floats: bool, gray: bool) -> None:
        if gray and not self.leaves_one_channel:
            raise UsageError(
                "Grayscale(3) cannot give three channels after Grayscale(1) or with color='gray': keep one"
            )


@dataclass(frozen=True)
class RandomSolarize(Op):
    """With probability `p`, invert each value that is at least `threshold`, in levels of 0-255."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(
            threshold=checks.number("RandomSolarize's threshold", self.threshold, 0, 256),
            p=checks.number("RandomSolarize's p", self.p, 0, 1),
        )


@dataclass(frozen=True)
class GaussianBlur(Op):
    """Blur with a deviation drawn from `sigma`. `kernel_size` is one odd integer, or (width, height)."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        name = "GaussianBlur's kernel_size"
        found = arguments.items(name, self.kernel_size, (1, 2), "one integer or (width, height)")
        sides = tuple(checks.integer(name, side, 1, _MAX_BLUR_SIDE) for side in (found[0], found[-1]))
        if not all(side % 2 for side in sides):
            raise UsageError(f"{name} must be odd, not {self.kernel_size}")
        name = "GaussianBlur's sigma"
        sigma = arguments.items(name, self.sigma, (1, 2), "one number or a pair (low, high)")
        self._store(kernel_size=sides, sigma=arguments.number_range(name, (sigma[0], sigma[-1]), 1e-6, 1e6))


@dataclass(frozen=True)
class PillowBlur(Op):
    """With probability `p`, apply Pillow's GaussianBlur with a `radius`: one number, or drawn evenly."""

    radius: float | Sequence[float] = (0.1, 2.0)
    p: float = 1.0

    def __post_init__(self) -> None:
        name = "PillowBlur's radius"
        ends = arguments.items(name, self.radius, (1, 2), "one number or a pair (low, high)")
        self._store(
            radius=arguments.number_range(name, (ends[0], ends[-1]), 0, _MAX_BLUR_RADIUS),
            p=checks.number("PillowBlur's p", self.p, 0, 1),
        )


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
            mean=checks.number("GaussianNoise's mean, in 0-1 units,", self.mean, -1, 1),
            sigma=checks.number("GaussianNoise's sigma, in 0-1 units,", self.sigma, 0, 1),
            clip=checks.flag("GaussianNoise's clip", self.clip),
        )
