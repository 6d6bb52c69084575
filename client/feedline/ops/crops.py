"""Ops that crop, pad, resize and flip, which the kernel folds into one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments, fills
from .base import Op, Size
from .fills import FillArgument, Filling

__all__ = [
    "CenterCrop",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomScale",
    "RandomTranspose",
    "RandomVerticalFlip",
    "Resize",
]


class _FixedSize(Op):
    size: int | Sequence[int]

    def size_after(self, size: Size) -> Size:
        return arguments.height_and_width("size", self.size)


@dataclass(frozen=True)
class Pad(Filling):
    """Add a border: one width, (left and right, top and bottom) or (left, top, right, bottom).

    `fill` is the colour, in 0-255, of the "constant" `padding_mode`, or a dict by role: {"mask": 255}.
    """

    padding: int | Sequence[int]
    fill: FillArgument = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._store(
            padding=arguments.borders("Pad's padding", self.padding),
            fill=fills.checked("Pad's fill", self.fill),
            padding_mode=checks.choice("Pad's padding_mode", self.padding_mode, arguments.PADDING_MODES),
        )

    def size_after(self, size: Size) -> Size:
        left, top, right, bottom = arguments.borders("padding", self.padding)
        return size and (size[0] + top + bottom, size[1] + left + right)


@dataclass(frozen=True)
class RandomScale(Op):
    """Resize both sides by one factor, drawn evenly from `scale`."""

    scale: Sequence[float] = (0.5, 2.0)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._store(
            scale=arguments.number_range("RandomScale's scale", self.scale, *arguments.SCALES),
            interpolation=arguments.filter_name("RandomScale", self.interpolation),
            antialias=checks.flag("RandomScale's antialias", self.antialias),
        )

    def size_after(self, size: Size) -> Size:
        return None


@dataclass(frozen=True)
class RandomResizedCrop(_FixedSize):
    """Crop a random share `scale` of the area, with width / height in `ratio`, and resize it to `size`.

    After ten tries that do not fit, it takes the largest central crop within `ratio`.
    Given several filters as `interpolation`, each image draws one evenly.
    """

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: str | Sequence[str] = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        ratio = arguments.positive_range("RandomResizedCrop's ratio", self.ratio)
        checks.number("RandomResizedCrop's ratio", ratio[0], 1e-6, 1e6)
        self._store(
            size=arguments.height_and_width("RandomResizedCrop's size", self.size),
            scale=arguments.positive_range("RandomResizedCrop's scale", self.scale),
            ratio=ratio,
            interpolation=arguments.filter_names("RandomResizedCrop", self.interpolation),
            antialias=checks.flag("RandomResizedCrop's antialias", self.antialias),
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
        sides = () if self.size is None else arguments.sides("Resize's size", self.size)
        if self.max_size is not None:
            if len(sides) == 2:
                raise UsageError(f"Resize's size {sides} fixes both sides: leave out max_size")
            max_size = checks.integer("Resize's max_size", self.max_size, 1, arguments.MAX_SIDE)
            if sides and max_size <= sides[0]:
                raise UsageError(
                    f"Resize's max_size must be above its size {sides[0]}, not {max_size}; "
                    f"to set the longer side, use Resize(None, max_size={max_size})"
                )
            self._store(max_size=max_size)
        self._store(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=arguments.filter_name("Resize", self.interpolation),
            antialias=checks.flag("Resize's antialias", self.antialias),
        )

    def fitted_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """What it makes of each (height, width), rounding down as torchvision does."""
        if isinstance(self.size, tuple):
            return np.broadcast_to(self.size, sizes.shape)
        if isinstance(self.size, int):
            sizes = sizes * self.size // sizes.min(axis=1, keepdims=True)
        if self.max_size is not None:
            longer = sizes.max(axis=1, keepdims=True)
            capped = np.maximum(sizes * self.max_size // longer, 1)
            sizes = capped if self.size is None else np.where(longer > self.max_size, capped, sizes)
        return sizes

    def size_after(self, size: Size) -> Size:
        if size is None:
            return arguments.height_and_width("size", self.size) if isinstance(self.size, tuple) else None
        height, width = self.fitted_sizes(np.array([size]))[0].tolist()
        if height * width > arguments.MAX_SIDE**2:
            raise UsageError(f"{self} would give {height} x {width} pixels: set its max_size")
        return height, width


@dataclass(frozen=True)
class CenterCrop(_FixedSize):
    """Crop the middle. An image smaller than `size` is padded with black."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._store(size=arguments.height_and_width("CenterCrop's size", self.size))


@dataclass(frozen=True)
class RandomCrop(_FixedSize, Filling):
    """Pad by `padding`, then crop at a random place.

    An image that is still too small is an error, unless `pad_if_needed` is set.
    `fill` is the colour, in 0-255, of the "constant" `padding_mode`, or a dict by role: {"mask": 255}.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: FillArgument = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("RandomCrop's size", self.size),
            padding=arguments.borders("RandomCrop's padding", self.padding),
            pad_if_needed=checks.flag("RandomCrop's pad_if_needed", self.pad_if_needed),
            fill=fills.checked("RandomCrop's fill", self.fill),
            padding_mode=checks.choice(
                "RandomCrop's padding_mode", self.padding_mode, arguments.PADDING_MODES
            ),
        )


@dataclass(frozen=True)
class RandomHorizontalFlip(Op):
    """Mirror left and right with probability `p`."""

    domain = "any"
    mirrors = True
    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(p=checks.number("RandomHorizontalFlip's p", self.p, 0, 1))


@dataclass(frozen=True)
class RandomVerticalFlip(Op):
    """Mirror top and bottom with probability `p`."""

    domain = "any"
    mirrors = True
    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(p=checks.number("RandomVerticalFlip's p", self.p, 0, 1))


@dataclass(frozen=True)
class RandomTranspose(Op):
    """Swap rows and columns with probability `p`. With both flips, it gives all eight symmetries."""

    mirrors = True
    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(p=checks.number("RandomTranspose's p", self.p, 0, 1))

    def size_after(self, size: Size) -> Size:
        if size is None or self.p == 0 or size[0] == size[1]:
            return size
        return (size[1], size[0]) if self.p == 1 else None
