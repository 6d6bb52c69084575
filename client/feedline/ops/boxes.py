"""Ops that read a sample's boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol import checks
from ..protocol.errors import UsageError
from . import arguments
from .base import Op, Size

__all__ = ["ClampBoundingBoxes", "RandomIoUCrop", "SanitizeBoundingBoxes"]

_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_MAX_OPTIONS = 64
_MAX_TRIALS = 1000


@dataclass(frozen=True)
class RandomIoUCrop(Op):
    """SSD's crop. It holds the centre of a box whose IoU with it reaches one of `sampler_options`.

    An option of 1 or more leaves the image whole. If `trials` crops fail, another option is drawn.
    Boxes whose centre is left out become zeros, so SanitizeBoundingBoxes should follow.
    """

    needs_boxes = True
    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    def __post_init__(self) -> None:
        scale = arguments.number_range(
            "RandomIoUCrop's (min_scale, max_scale)", (self.min_scale, self.max_scale), 0, 1
        )
        ratio = arguments.positive_range(
            "RandomIoUCrop's (min_aspect_ratio, max_aspect_ratio)",
            (self.min_aspect_ratio, self.max_aspect_ratio),
        )
        name = "RandomIoUCrop's sampler_options"
        given = _OVERLAPS if self.sampler_options is None else self.sampler_options
        options = arguments.items(name, given, range(1, _MAX_OPTIONS + 1), f"1 to {_MAX_OPTIONS} numbers")
        self._store(
            min_scale=scale[0],
            max_scale=scale[1],
            min_aspect_ratio=ratio[0],
            max_aspect_ratio=ratio[1],
            sampler_options=tuple(checks.number(name, option, 0) for option in options),
            trials=checks.integer("RandomIoUCrop's trials", self.trials, 1, _MAX_TRIALS),
        )

    def size_after(self, size: Size) -> Size:
        return None


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Op):
    """Drop each object whose box leaves the image, or has a side under `min_size` or area under `min_area`.

    It goes from all its fields, which the dataset knows, so that no `labels_getter` has to name them.
    """

    domain = "any"
    needs_boxes = True
    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: object = "default"

    def __post_init__(self) -> None:
        if not isinstance(self.labels_getter, str) or self.labels_getter != "default":
            raise UsageError(
                "SanitizeBoundingBoxes drops an object from all its fields: leave out labels_getter"
            )
        self._store(
            min_size=checks.number("SanitizeBoundingBoxes' min_size", self.min_size, 1),
            min_area=checks.number("SanitizeBoundingBoxes' min_area", self.min_area, 1),
        )


@dataclass(frozen=True)
class ClampBoundingBoxes(Op):
    """Move each corner of a box that lies outside the image to its edge."""

    domain = "any"
    needs_boxes = True
