"""The work that every contestant is asked to do."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class RandomResizedCrop:
    size: int
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)


@dataclass(frozen=True)
class RandomHorizontalFlip:
    p: float = 0.5


@dataclass(frozen=True)
class Resize:
    size: int


@dataclass(frozen=True)
class CenterCrop:
    size: int


@dataclass(frozen=True)
class RandomCrop:
    size: int
    padding: int


@dataclass(frozen=True)
class ColorJitter:
    brightness: float
    contrast: float
    saturation: float
    hue: float


@dataclass(frozen=True)
class RandAugment:
    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31


@dataclass(frozen=True)
class Normalize:
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


# A step has the name and arguments of torchvision's transform, and so of feedline's op.
Step = (
    RandomResizedCrop
    | RandomHorizontalFlip
    | Resize
    | CenterCrop
    | RandomCrop
    | ColorJitter
    | RandAugment
    | Normalize
)


@dataclass(frozen=True)
class Workload:
    description: str
    steps: tuple[Step, ...]
    side: int  # of the square images that come out
    data: Literal["originals", "reencoded", "pixels"] = "originals"
    batch_size: int = 256

    @property
    def normalize(self) -> Normalize | None:
        return self.steps[-1] if isinstance(self.steps[-1], Normalize) else None

    @property
    def dtype(self) -> str:
        return "float32" if self.normalize else "uint8"

    def batch_shape(self, layout: str) -> tuple[int, ...]:
        sizes = {"n": self.batch_size, "c": 3, "h": self.side, "w": self.side}
        return tuple(sizes[axis] for axis in layout)


_CROP_AND_FLIP = (RandomResizedCrop(224), RandomHorizontalFlip())
_TRAIN = Workload("RandomResizedCrop(224) and flip", _CROP_AND_FLIP, 224)

WORKLOADS = {
    "train": _TRAIN,
    "normalize": Workload("RandomResizedCrop(224), flip and Normalize", (*_CROP_AND_FLIP, Normalize()), 224),
    "evaluate": Workload("Resize(256) and CenterCrop(224)", (Resize(256), CenterCrop(224)), 224),
    "reencoded": replace(_TRAIN, data="reencoded"),
    "augment": Workload(
        "RandomResizedCrop(224), flip, ColorJitter and RandAugment",
        (*_CROP_AND_FLIP, ColorJitter(0.4, 0.4, 0.4, 0.1), RandAugment()),
        224,
    ),
    "tiny": Workload(
        "RandomCrop(32, padding=4) and flip", (RandomCrop(32, 4), RandomHorizontalFlip()), 32, "pixels"
    ),
}
