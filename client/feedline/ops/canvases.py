"""Ops that place an image on a canvas, and fill the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from . import arguments, fills
from .base import Size
from .fills import FillArgument, Filling
from .scales import Resampling

__all__ = ["FixedSizeCrop", "Letterbox", "PadIfSmaller", "RandomZoomOut"]

_LETTERBOX_GRAY = 114


@dataclass(frozen=True)
class RandomZoomOut(Filling):
    """With probability `p`, put the image anywhere on a canvas whose sides are `side_range` times its own."""

    fill: FillArgument = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._store(
            fill=fills.checked("RandomZoomOut's fill", self.fill),
            side_range=arguments.number_range(
                "RandomZoomOut's side_range", self.side_range, 1, arguments.SCALES[1]
            ),
            p=checks.number("RandomZoomOut's p", self.p, 0, 1),
        )

    def size_after(self, size: Size) -> Size:
        return None


@dataclass(frozen=True)
class FixedSizeCrop(Filling):
    """Crop what exceeds `size`, and pad what is missing on the right and at the bottom.

    As in torchvision's detection references, one draw places the crop along both axes, and an object
    whose box the crop leaves empty is dropped.
    """

    size: int | Sequence[int]
    fill: FillArgument = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("FixedSizeCrop's size", self.size),
            fill=fills.checked("FixedSizeCrop's fill", self.fill),
            padding_mode=checks.choice(
                "FixedSizeCrop's padding_mode", self.padding_mode, arguments.PADDING_MODES
            ),
        )

    def size_after(self, size: Size) -> Size:
        return arguments.height_and_width("size", self.size)


@dataclass(frozen=True)
class PadIfSmaller(Filling):
    """Pad on the right and at the bottom until the image is at least `size`."""

    size: int | Sequence[int]
    fill: FillArgument = 0

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("PadIfSmaller's size", self.size),
            fill=fills.checked("PadIfSmaller's fill", self.fill),
        )

    def size_after(self, size: Size) -> Size:
        height, width = arguments.height_and_width("size", self.size)
        return size and (max(size[0], height), max(size[1], width))


@dataclass(frozen=True)
class Letterbox(Filling, Resampling):
    """Keep the shape, resize to the largest size within `size`, and pad to `size`.

    The image lies in the middle, or without `center` at the top left. Without `upscale`, one that fits
    already is only padded.
    """

    size: int | Sequence[int]
    fill: FillArgument = _LETTERBOX_GRAY
    interpolation: str = "bilinear"
    antialias: bool = True
    center: bool = True
    upscale: bool = True

    def __post_init__(self) -> None:
        self._store(
            size=arguments.height_and_width("Letterbox's size", self.size),
            fill=fills.checked("Letterbox's fill", self.fill, _LETTERBOX_GRAY),
            center=checks.flag("Letterbox's center", self.center),
            upscale=checks.flag("Letterbox's upscale", self.upscale),
        )
        self._store_filter()

    def size_after(self, size: Size) -> Size:
        return arguments.height_and_width("size", self.size)
