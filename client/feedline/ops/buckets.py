"""The op that goes with `samplers.Buckets`."""

from dataclasses import dataclass

from ..protocol import checks
from . import arguments
from .base import Op, Size

__all__ = ["FitBucket"]


@dataclass(frozen=True)
class FitBucket(Op):
    """Resize to cover the batch's bucket, keeping the aspect, and crop at the "center" or at "random"."""

    crop: str = "center"
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        self._store(
            crop=checks.choice("FitBucket's crop", self.crop, ("center", "random")),
            interpolation=arguments.filter_name("FitBucket", self.interpolation),
            antialias=checks.flag("FitBucket's antialias", self.antialias),
        )

    def size_after(self, size: Size) -> Size:
        return None
