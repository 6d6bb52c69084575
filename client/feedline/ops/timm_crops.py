"""timm's resizing and cropping, which round and pad in their own way. Only translation makes these."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from . import arguments, fills
from .base import Op, Size
from .fills import FillArgument, Filling


@dataclass(frozen=True)
class ResizeKeepRatio(Op):
    """Resize to cover `size`, or with `longest=1` to fit within it, to the nearest pixel.

    With probability `scale_p` the sides grow by a factor from `scale`, or with `scale_is_area` as they would
    for a crop of that share. With probability `ratio_p` width / height grows by a factor from `ratio`.
    """

    size: int | Sequence[int]
    longest: float = 0.0
    interpolation: str | Sequence[str] = "bilinear"
    scale_p: float = 0.0
    scale: Sequence[float] = (0.85, 1.05)
    scale_is_area: bool = False
    ratio_p: float = 0.0
    ratio: Sequence[float] = (0.9, 1.11)

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("ResizeKeepRatio's size", self.size),
            longest=checks.number("ResizeKeepRatio's longest", self.longest, 0, 1),
            interpolation=arguments.filter_names("ResizeKeepRatio", self.interpolation),
            scale_p=checks.number("ResizeKeepRatio's scale_p", self.scale_p, 0, 1),
            scale=arguments.number_range("ResizeKeepRatio's scale", self.scale, *arguments.SCALES),
            scale_is_area=checks.flag("ResizeKeepRatio's scale_is_area", self.scale_is_area),
            ratio_p=checks.number("ResizeKeepRatio's ratio_p", self.ratio_p, 0, 1),
            ratio=arguments.number_range("ResizeKeepRatio's ratio", self.ratio, *arguments.SCALES),
        )

    def size_after(self, size: Size) -> Size:
        return None


@dataclass(frozen=True)
class CropOrPad(Filling):
    """Crop each side that is longer than `size` and pad each that is shorter, evenly or at random."""

    size: int | Sequence[int]
    is_random: bool = False
    fill: FillArgument = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("CropOrPad's size", self.size),
            is_random=checks.flag("CropOrPad's is_random", self.is_random),
            fill=fills.checked("CropOrPad's fill", self.fill),
            padding_mode=checks.choice(
                "CropOrPad's padding_mode", self.padding_mode, arguments.PADDING_MODES
            ),
        )

    def size_after(self, size: Size) -> Size:
        return arguments.height_and_width("size", self.size)


@dataclass(frozen=True)
class TrimBorder(Op):
    """Take `border` pixels off each side."""

    border: int

    def __post_init__(self) -> None:
        self._store(border=checks.integer("TrimBorder's border", self.border, 0, arguments.MAX_SIDE))

    def size_after(self, size: Size) -> Size:
        return None
